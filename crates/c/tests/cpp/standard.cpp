// Recurrences, loops and the standard library.
#include "kallitype/standard.h"
#include "check.h"

using namespace Halide;
using namespace Kallitype;

static float at(const Func &func, int place) { return evaluate<float>(func(place)); }

TEST(a_func_calls_itself) {
    Var x, xo, xi;
    Func total("total");
    total(x) = select(x <= 0, 0, total(x - 1) + x);
    auto [totals, carry] = total.split_scan(x, xo, xi, 8);
    total.parallel(xo);
    totals.compute_root();
    CHECK(Buffer<int>(total.realize({101}))(100) == 5050);

    Func endless("endless");
    CHECK_REFUSED(CompileError, "may never end", endless(x) = endless(x - 1) + 1);
}

TEST(a_step_repeats) {
    Var x;
    Buffer<float> rod(5);
    rod.fill(0)(2) = 16;
    const auto spread = [&](const Func &heat, const Expr &) {
        return lambda(x, (heat(x - 1) + 2 * heat(x) + heat(x + 1)) / 4);
    };
    CHECK(at(iterate(spread, rod, 2), 2) == 6);

    const Steps steps(100);
    const Func twice = lambda(x, 2 * steps.carry(rod)(x));
    const std::vector<Func> results = steps.finish({twice}, twice(2) > 100);
    CHECK(at(results[0], 2) == 128 && evaluate<int>(results[1]()) == 3);
}

TEST(a_loop_ends_by_its_values) {
    const auto goes_on = [](const Tuple &now) { return now[0] > 1; };
    const auto halve = [](const Tuple &now) { return Tuple(now[0] / 2, now[1] + 1); };
    CHECK(evaluate<int>(while_loop(goes_on, halve, Tuple(40, 0), 32)[1]) == 5);
}

TEST(the_library_has_functions_of_values) {
    const RDom r(0, 4);
    CHECK(evaluate<float>(log2(Expr(8.0f)) + copysign(Expr(2.0f), Expr(-1.0f)) + mean(r + 0)) == 2.5f);
    CHECK(evaluate<int>(median({7, 1, 4}) + sort({3, 9, 2})[0]) == 6);
    CHECK(evaluate<float>((Complex(0.0f, 1.0f) * Complex(0.0f, 2.0f)).real) == -2);
}

TEST(the_library_has_filters) {
    Buffer<float> spike(4);
    spike.fill(0)(1) = 3;
    CHECK(at(Along(spike, {0}).box_blur(1), 2) == 1 && at(Along(spike, {0}).cumsum(), 3) == 3);
    CHECK(evaluate<float>(Complex(Along(spike, {0}).fft({4})(1)).imag) == -3);
    CHECK(evaluate<float>(interpolate(spike, {1.5f})) == 1.5f);
}

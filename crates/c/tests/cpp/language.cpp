// Expressions, definitions and schedules, as C++ spells them.
#include "Halide.h"
#include "check.h"

using namespace Halide;

static const Var x("x"), y("y");

TEST(literals_take_the_type_of_the_other_operand) {
    const Expr byte = cast<uint8_t>(x);
    CHECK((byte + 1).type() == UInt(8));
    CHECK((byte + 1.5f).type() == Float(32));
    CHECK((byte + Expr(1)).type() == Int(32));
    CHECK((byte + cast<int16_t>(x)).type() == Int(16));
    CHECK(Expr(0.1).type() == Float(64));
    CHECK(ConciseCasts::u16_sat(x).type() == UInt(16));
    CHECK_REFUSED(CompileError, "300", (void)(byte + 300));
}

TEST(division_rounds_down_and_is_total) {
    CHECK(evaluate<int>(Expr(-7) / 2) == -4);
    CHECK(evaluate<int>(Expr(-7) % 2) == 1);
    CHECK(evaluate<int>(div_round_to_zero(Expr(-7), Expr(2))) == -3);
    Param<int> zero(0);
    CHECK(evaluate<int>(5 / zero) == 0);
}

TEST(a_scheduled_blur_has_the_values_of_its_algorithm) {
    Buffer<int> ramp(37, 21);
    ramp.for_each_element([&](int i, int j) { ramp(i, j) = i * i + 3 * j; });
    const Func edge = BoundaryConditions::repeat_edge(ramp);
    Func across, blur;
    across(x, y) = edge(x - 1, y) + edge(x + 1, y);
    blur(x, y) = across(x, y - 1) + across(x, y + 1);
    const Var yi("yi");
    blur.split(y, y, yi, 8).parallel(y).vectorize(x, 8);
    across.store_at(blur, y).compute_at(blur, yi).vectorize(x, 4);

    const Buffer<int> result = blur.realize({37, 21});
    const auto at = [&](int i, int j) { return ramp(std::clamp(i, 0, 36), std::clamp(j, 0, 20)); };
    result.for_each_element([&](int i, int j) {
        CHECK(result(i, j) == at(i - 1, j - 1) + at(i + 1, j - 1) + at(i - 1, j + 1) + at(i + 1, j + 1));
    });
}

TEST(updates_domains_and_tuples) {
    RDom r(0, 10);
    r.where(r % 2 == 0);
    Func histogram;
    histogram(x) = 0;
    histogram(r / 4) += 1;
    const Buffer<int> counts = histogram.realize({3});
    CHECK(counts(0) == 2 && counts(1) == 2 && counts(2) == 1);

    Func pair;
    pair(x) = Tuple(x + 1, x * 0.5f);
    const Realization both = pair.realize({4});
    CHECK(both[0].as<int>()(3) == 4 && both[1].as<float>()(3) == 1.5f);

    const RDom all(-3, 7);
    const Tuple best = argmin((all - 1) * (all - 1));
    CHECK(evaluate<int>(best[0]) == 1);
}

TEST(placeholders_stand_for_the_remaining_dimensions) {
    const Func table = lambda(x, y, x + 10 * y);
    Func doubled;
    doubled(_) = 2 * table(_);
    CHECK(doubled.dimensions() == 2);
    CHECK(Buffer<int>(doubled.realize({3, 3}))(1, 2) == 42);
}

TEST(a_second_func_of_one_name_is_told_apart) {
    const Func first("twin"), second("twin");
    CHECK(first.name() == "twin" && second.name() == "twin$1");
}

TEST(errors_name_the_users_line) {
    Func f("defined_twice");
    CHECK_REFUSED(CompileError, "y", f(x) = x + y);
    f(x) = x;
    CHECK_REFUSED(CompileError, "y", f.vectorize(y, 4));
    CHECK_REFUSED(CompileError, "undefined", (void)(Expr() + x));

    ImageParam image(Int(32), 1, "short_image");
    image.set(Buffer<int>(4));
    const Func reader = lambda(x, image(x));
    CHECK_REFUSED(RuntimeError, "short_image", reader.realize({5}));
}

TEST(a_callable_takes_its_arguments_in_each_call) {
    const ImageParam image(Float(32), 1);
    const Param<float> gain;
    const Callable scale = lambda(x, image(x) * gain).compile_to_callable({image, gain});
    Buffer<float> ones(8), result(8);
    ones.fill(1);
    CHECK(scale(ones, 2.5f, result) == 0 && result.all_equal(2.5f));
    CHECK(scale.make_std_function<Buffer<float>, float, Buffer<float>>()(ones, 4, result) == 0 && result.all_equal(4));
}

TEST(an_output_may_have_a_stride_of_zero) {
    Buffer<int> rows(4, 3);
    rows.raw_buffer()->dim[1].stride = 0;
    lambda(x, y, x + 10 * y).realize(rows);
    CHECK(rows(3, 0) == 23);
}

TEST(bounds_are_inferred_for_an_input) {
    const ImageParam image(UInt(8), 1);
    lambda(x, image(x - 2) + image(2 * x)).infer_input_bounds({10});
    CHECK(image.get().dim(0).min() == -2 && image.get().dim(0).max() == 18);
}

TEST(gradients_come_from_adjoints) {
    Buffer<float> values(3);
    values.for_each_element([&](int i) { values(i) = float(i + 1); });
    const RDom r(values);
    Func loss;
    loss() += values(r) * values(r);
    const Buffer<float> gradient = propagate_adjoints(loss)(values).realize({3});
    CHECK(gradient(0) == 2 && gradient(1) == 4 && gradient(2) == 6);
}

TEST(an_autoscheduler_answers_to_halides_names) {
    Func squares;
    squares(x, y) = x * x + y;
    squares.set_estimates({{0, 512}, {0, 512}});
    const Pipeline pipeline(squares);
    const AutoSchedulerResults results = pipeline.apply_autoscheduler(get_host_target(), {"Adams2019"});
    CHECK(has(results.schedule_source, "vectorize"));
    CHECK(Buffer<int>(pipeline.realize({9, 2}))(8, 1) == 65);
}

TEST(a_program_can_add_an_autoscheduler) {
    const auto schedule = [](const Pipeline &pipeline, const Target &, const AutoschedulerParams &params,
                             AutoSchedulerResults *results) {
        results->schedule_source = params.name + " saw " + pipeline.outputs()[0].name();
    };
    Pipeline::add_autoscheduler("Mine", schedule);
    const Func ramp = lambda(x, x);
    CHECK(Pipeline(ramp).apply_autoscheduler(get_host_target(), {"Mine"}).schedule_source == "Mine saw " + ramp.name());
    CHECK_REFUSED(CompileError, "already", Pipeline::add_autoscheduler("Mine", schedule));
}

TEST(a_common_runtime_needs_the_oldest_arm) {
    Target common;
    CHECK(Target("arm-64-linux-armv87a").get_runtime_compatible_target(Target("arm-64-linux-armv82a-armv83a"), common));
    CHECK(common.to_string() == "arm-64-linux-armv82a");
}

TEST(targets_are_parsed_and_printed) {
    const Target target("arm-64-linux");
    CHECK(target.arch == Target::ARM && target.bits == 64 && target.natural_vector_size<float>() == 4);
    CHECK(target.with_feature(Target::NoAsserts).to_string() == "arm-64-linux-no_asserts");
    CHECK(!Target::validate_target_string("arm-64-linux-no_such_feature"));
}

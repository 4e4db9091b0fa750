// Generators, which libraries.cpp calls as libraries and generators.cpp through the JIT.
#include "Halide.h"

using namespace Halide;

namespace signs::detail {
class Tally;
}
HALIDE_DECLARE_EXTERN_CLASS_TYPE(signs::detail::Tally);

namespace {

const Var x("x"), y("y");

class Scale : public Generator<Scale> {
  public:
    enum class Sign { Plus, Minus };

    GeneratorParam<int> offset{"offset", 0, -10, 10};
    GeneratorParam<Sign> sign{"sign", Sign::Plus, {{"plus", Sign::Plus}, {"minus", Sign::Minus}}};
    GeneratorParam<bool> traced{"traced", false};
    Input<Buffer<float, 2>> input{"input"};
    Input<float> gain{"gain", 1, 0, 100};
    Output<Buffer<float, 2>> output{"output"};

    void generate() {
        const Expr scaled = input(x, y) * gain;
        output(x, y) = (sign == Sign::Plus ? scaled : -scaled) + offset;
    }

    void schedule() {
        input.set_estimates({{0, 640}, {0, 480}});
        gain.set_estimate(2);
        output.set_estimates({{0, 640}, {0, 480}});
        if (traced) trace_pipeline();
        if (!using_autoscheduler())
            output.vectorize(x, natural_vector_size<float>(), TailStrategy::GuardWithIf).parallel(y);
    }
};

/// The types and the count of its terms are settings, and one more input exists only if it is asked for.
class Total : public Generator<Total> {
  public:
    GeneratorParam<bool> biased{"biased", false};
    Input<Buffer<void, 1>[]> terms{"terms"};
    Output<Buffer<void, 1>> total{"total"};

    void configure() {
        if (biased) bias = add_input<int>("bias");
    }

    void generate() {
        Expr value = bias ? cast(terms.type(), *bias) : cast(terms.type(), 0);
        for (size_t i = 0; i < terms.size(); i++) value += terms[i](x);
        total(x) = value;
    }

  private:
    Input<int> *bias = nullptr;
};

/// An output that has a gradient, beside one that has none.
class Square : public Generator<Square> {
  public:
    Input<Buffer<float, 1>> values{"values"};
    Input<Buffer<uint8_t, 1>> labels{"labels"};
    Output<Buffer<float, 1>> squares{"squares"};
    Output<Buffer<uint8_t, 1>> next_labels{"next_labels"};

    void generate() {
        squares(x) = values(x) * values(x);
        next_labels(x) = labels(x) + 1;
    }
};

/// Hands typed pointers to a C++ function, and adds a random number that every target must agree on.
class Pointers : public Generator<Pointers> {
  public:
    Input<const signs::detail::Tally *> tally{"tally"};
    Input<const char *const *> words{"words"};
    Output<Buffer<int, 1>> output{"output"};

    void generate() {
        using Internal::Call;
        const Expr count = Call::make(Int(32), "signs::count_of", {tally, words, tally}, Call::ExternCPlusPlus);
        output(x) = select(x == 0, count, random_int());
        output.bound(x, 0, 2);
    }
};

} // namespace

HALIDE_REGISTER_GENERATOR(Pointers, pointers)
HALIDE_REGISTER_GENERATOR(Scale, scale)
HALIDE_REGISTER_GENERATOR(Total, total)
HALIDE_REGISTER_GENERATOR(Square, square)

// A generator's inputs. Each derives from what it stands for, and becomes that just before `generate` runs.
#pragma once

#include <optional>

#include "port.h"

namespace Halide {
namespace Internal {

/// What another pipeline gives for one input, in each form that it can take.
struct Given {
    Given(const Expr &value) : scalar(value) {}
    Given(const Func &value) : func(value) {}
    Given(const ImageParam &value) : func(value), image(value) {}
    Given(const SharedBuffer &value) : Given(ImageParam(value.input({}).raw())) {}
    template <typename Number, std::enable_if_t<is_scalar<Number>, int> = 0>
    Given(Number number) : scalar(value_of(number), {}), is_number(true) {}
    template <typename Value, typename = decltype(&Value::as_expr)> Given(const Value &value) : scalar(value) {}

    Expr scalar;
    std::optional<Func> func;
    ImageParam image;
    /// A number takes the type of the input.
    bool is_number = false;
};

/// The same for an input that may be an array.
struct Supplied {
    Supplied() = default;
    Supplied(std::initializer_list<Given> each) : elements(each) {}
    template <typename Value> Supplied(const std::vector<Value> &each) : elements(each.begin(), each.end()) {}
    template <typename Value, typename = std::enable_if_t<std::is_convertible_v<const Value &, Given>>>
    Supplied(const Value &only) : elements(1, Given(only)) {}

    std::vector<Given> elements;
};

class InputPort : public Port {
  public:
    /// Makes it an argument of the pipeline, or else what another pipeline has `supplied`.
    void open(const Instance &instance, const Supplied *supplied) {
        if (supplied && length == UNKNOWN) length = is_array ? int(supplied->elements.size()) : 1;
        const size_t count = is_array ? known_length() : 1;
        if (supplied && supplied->elements.size() != count)
            refuse(here, "the input " + label + " takes " + std::to_string(count) + " values, but is given " +
                             std::to_string(supplied->elements.size()));
        for (size_t i = 0; i < count; i++)
            open_element(instance, element_name(i), supplied ? &supplied->elements[i] : nullptr);
    }

  protected:
    InputPort(const std::string &name, const std::vector<Type> &types, int rank, Here here)
        : Port(name, types, rank, here) {
        Parts::join(&Parts::inputs, this, name);
    }

    virtual void open_element(const Instance &instance, const std::string &name, const Given *given) = 0;

    /// These give a new element, and learn from it what the declaration left open.
    ImageParam opened_buffer(const Instance &instance, const std::string &name, const Given *given) {
        if (given && !given->image.defined()) refuse(here, "the input " + name + " needs a Buffer or an ImageParam");
        auto image = call<ImageParam>(here, kallitype_generator_open_buffer, instance, name, described(),
                                      given ? given->image.parameter() : Parameter());
        declared_types = {image.type()};
        rank = image.dimensions();
        return image;
    }

    Func opened_func(const std::string &name, const Given &given) {
        if (!given.func) refuse(here, "the input " + name + " needs a Func, a Buffer or an ImageParam");
        call(here, kallitype_check_func_input, name, described(), *given.func);
        declared_types = given.func->types();
        rank = given.func->dimensions();
        return *given.func;
    }

    Expr value_given(const std::string &name, const Given &given) const {
        if (!given.scalar.defined()) refuse(here, "the input " + name + " needs a number or an Expr");
        return given.is_number && !declared_types.empty() ? cast(declared_types[0], given.scalar) : given.scalar;
    }

    Parameter opened_scalar(const Instance &instance, const std::string &name, const Expr &given) {
        auto scalar = call<Parameter>(here, kallitype_generator_open_scalar, instance, name, described(), given);
        declared_types = {scalar.type()};
        return scalar;
    }
};

/// Sets the estimate of the dimension that a Var of `func` names.
inline void set_input_estimate(const ImageParam &image, const Func &func, const Var &var, const Expr &min,
                               const Expr &extent, Here here) {
    const std::vector<Var> vars = func.args();
    const auto found = std::find_if(vars.begin(), vars.end(), [&](const Var &each) { return each.same_as(var); });
    if (found == vars.end()) refuse(here, image.name() + " has no dimension " + var.name());
    image.dim(int(found - vars.begin()), here).set_estimate(min, extent);
}

class ScalarInput : public Expr {
  public:
    ScalarInput() = default;
    ScalarInput(const Expr &value, Parameter scalar) : Expr(value), scalar(std::move(scalar)) {}

    Parameter parameter() const { return scalar; }
    operator Argument() const { return Argument(scalar.raw()); }

    template <typename Value> void set_estimate(const Value &typical, Internal::Here where = Internal::Here::now()) {
        if constexpr (is_scalar<Value>) {
            scalar.set_estimate(cast(scalar.type(), Expr(value_of(typical), where)), where);
        } else {
            scalar.set_estimate(typical, where);
        }
    }

  private:
    Parameter scalar;
};

/// It reads an ImageParam, unless another pipeline has supplied it.
class FuncInput : public Func {
  public:
    FuncInput() = default;
    FuncInput(const Func &func, ImageParam image) : Func(func), image(std::move(image)) {}

    FuncInput &set_estimate(const Var &var, const Expr &min, const Expr &extent,
                            Internal::Here here = Internal::Here::now()) {
        if (image.defined()) set_input_estimate(image, *this, var, min, extent, here);
        return *this;
    }

    FuncInput &set_estimates(const Region &estimates, Internal::Here here = Internal::Here::now()) {
        if (image.defined()) image.set_estimates(estimates, here);
        return *this;
    }

  private:
    ImageParam image;
};

class BufferInput : public ImageParam {
  public:
    BufferInput() = default;
    explicit BufferInput(const ImageParam &image) : ImageParam(image) {}

    BufferInput &set_estimate(const Var &var, const Expr &min, const Expr &extent,
                              Internal::Here here = Internal::Here::now()) {
        set_input_estimate(*this, *this, var, min, extent, here);
        return *this;
    }
};

template <typename T> class ShapedInputPort : public ShapedPort<T, InputPort> {
    static constexpr bool is_func = std::is_same_v<std::remove_extent_t<T>, Func>;

  public:
    using ShapedPort<T, InputPort>::ShapedPort;
    using Element = std::conditional_t<is_func, FuncInput, BufferInput>;

  protected:
    Element opened(const Instance &instance, const std::string &name, const Given *given) {
        if constexpr (!is_func) {
            return BufferInput(this->opened_buffer(instance, name, given));
        } else if (given) {
            return {this->opened_func(name, *given), given->image};
        } else {
            const ImageParam image = this->opened_buffer(instance, name, nullptr);
            return {image, image};
        }
    }
};

/// A scalar can be declared with a default, and with its least and greatest values.
template <typename T> class ScalarInputPort : public ShapedPort<T, InputPort> {
    using Base = ShapedPort<T, InputPort>;
    using Scalar = std::remove_extent_t<T>;
    /// An `Input<Expr>` takes its type in that place.
    using Initial = std::conditional_t<std::is_same_v<Scalar, Expr>, Type, Scalar>;

  public:
    using Element = ScalarInput;

    explicit ScalarInputPort(const std::string &name, Here here = Here::now()) : Base(name, here) {}
    ScalarInputPort(const std::string &name, const Initial &value, Here here = Here::now()) : Base(name, here) {
        if constexpr (std::is_same_v<Scalar, Expr>) {
            this->set_type(value);
        } else {
            initial = value;
        }
    }
    ScalarInputPort(const std::string &name, const Initial &value, const Initial &min, const Initial &max,
                    Here here = Here::now())
        : ScalarInputPort(name, value, here) {
        least = Expr(value_of(min), here);
        greatest = Expr(value_of(max), here);
    }
    template <typename... Rest>
    ScalarInputPort(size_t length, const std::string &name, const Rest &...rest) : ScalarInputPort(name, rest...) {
        this->length = int(length);
    }

  protected:
    Element opened(const Instance &instance, const std::string &name, const Given *given) {
        const Expr value = given ? this->value_given(name, *given) : Expr();
        Parameter scalar = this->opened_scalar(instance, name, value);
        scalar.declare_as<Scalar>(this->here);
        if constexpr (!std::is_same_v<Scalar, Expr>) {
            if (initial) scalar.set_scalar(*initial);
        }
        scalar.set_min_value(least);
        scalar.set_max_value(greatest);
        return {given ? value : ask<Expr>(kallitype_param_expr, scalar), scalar};
    }

  private:
    std::optional<Initial> initial;
    Expr least, greatest;
};

template <typename T, typename Element = std::remove_extent_t<T>>
using InputPortOf = std::conditional_t<std::is_same_v<Element, Func> || is_buffer_type<Element>, ShapedInputPort<T>,
                                       ScalarInputPort<T>>;

} // namespace Internal

/// `T` is a scalar type, `Expr`, `Func` or a `Buffer`.
template <typename T, bool IsArray = std::is_array_v<T>>
class GeneratorInput : public Internal::InputPortOf<T>, public Internal::InputPortOf<T>::Element {
    using Port = Internal::InputPortOf<T>;

  public:
    using Port::Port;

    const std::string &name() const { return this->label; }
    Type type() const { return this->known_types()[0]; }
    int dimensions() const { return this->known_rank(); }

  private:
    void open_element(const Internal::Instance &instance, const std::string &name,
                      const Internal::Given *given) override {
        static_cast<typename Port::Element &>(*this) = this->opened(instance, name, given);
    }
};

/// An array of those, as in `Input<Func[3]>` or `Input<float[]>`.
template <typename T>
class GeneratorInput<T, true> : public Internal::InputPortOf<T>,
                                public Internal::Elements<typename Internal::InputPortOf<T>::Element> {
    using Port = Internal::InputPortOf<T>;

  public:
    using Port::Port;

    const std::string &name() const { return this->label; }
    Type type() const { return this->known_types()[0]; }
    int dimensions() const { return this->known_rank(); }

    template <typename Value> void set_estimate(size_t index, const Value &typical) {
        this->at(index).set_estimate(typical);
    }

  private:
    void open_element(const Internal::Instance &instance, const std::string &name,
                      const Internal::Given *given) override {
        this->all.push_back(this->opened(instance, name, given));
    }
};

} // namespace Halide

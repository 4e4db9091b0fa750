// What a pipeline is given: scalars and buffers, with what must hold of them.
#pragma once

#include "buffer.h"
#include "operators.h"

namespace Halide {

class Func;

/// Any scalar, input or output.
class Parameter {
    using Here = Internal::Here;

  public:
    Parameter() = default;
    Parameter(const Type &type, bool is_buffer, int dimensions, const std::string &name = "", Here here = Here::now())
        : Parameter(is_buffer ? Internal::call<Parameter>(here, kallitype_new_input, name, type, dimensions)
                              : Internal::call<Parameter>(here, kallitype_new_param, name, type)) {}
    explicit Parameter(const kallitype_parameter *raw) : handle(raw) {}

    const kallitype_parameter *raw() const { return handle.raw(); }
    bool defined() const { return bool(handle); }
    bool same_as(const Parameter &other) const {
        return defined() && other.defined() ? Internal::ask<bool>(kallitype_parameters_are_same, *this, other)
                                            : raw() == other.raw();
    }

    std::string name() const { return Internal::ask<std::string>(kallitype_parameter_name, *this); }
    Type type() const { return Internal::ask<Type>(kallitype_parameter_type, *this); }
    int dimensions() const { return Internal::ask<int>(kallitype_parameter_rank, *this); }
    bool is_buffer() const { return Internal::ask<int>(kallitype_parameter_kind, *this) != 0; }

    template <typename T> T scalar(Here here = Here::now()) const {
        return Internal::from_value<T>(Internal::call<kallitype_value>(here, kallitype_param_value, *this), here);
    }
    template <typename T> void set_scalar(T value, Here here = Here::now()) {
        Internal::call(here, kallitype_param_set, *this, Internal::value_of(value));
    }
    bool has_scalar_value() const { return Internal::ask<bool>(kallitype_param_has_value, *this); }
    Expr scalar_expr() const {
        return has_scalar_value() ? Expr(Internal::ask<kallitype_value>(kallitype_param_value, *this), {}) : Expr();
    }

    /// If `T` is a pointer, compiled functions declare the handle as one.
    template <typename T> void declare_as(Here here) {
        if constexpr (std::is_pointer_v<T>)
            Internal::call(here, kallitype_param_set_pointer_type, *this,
                           Internal::declaration_of<std::remove_const_t<T>>());
    }

    Expr min_value() const { return Internal::ask<Expr>(kallitype_param_limit, *this, false); }
    Expr max_value() const { return Internal::ask<Expr>(kallitype_param_limit, *this, true); }
    Expr estimate() const { return Internal::ask<Expr>(kallitype_param_estimate, *this); }
    void set_min_value(const Expr &least, Here here = Here::now()) {
        Internal::call(here, kallitype_param_set_limit, *this, false, least);
    }
    void set_max_value(const Expr &greatest, Here here = Here::now()) {
        Internal::call(here, kallitype_param_set_limit, *this, true, greatest);
    }
    void set_estimate(const Expr &typical, Here here = Here::now()) {
        Internal::call(here, kallitype_param_set_estimate, *this, typical);
    }

    void set_buffer(const Internal::SharedBuffer &buffer, Here here = Here::now()) const {
        Internal::call(here, kallitype_bind, *this, buffer);
    }

    Buffer<> buffer() const {
        const auto bound = Internal::ask<Internal::Handle<kallitype_buffer>>(kallitype_bound_buffer, *this);
        Buffer<> found(bound.raw(), Target());
        // If the library made it, the program's changes to it must count from now on.
        set_buffer(found);
        return found;
    }

  private:
    Internal::Handle<kallitype_parameter> handle;
};

namespace Internal {

/// One dimension of an input or output. Its setters can be chained, also through `dim`.
class Dimension {
  public:
    Dimension(Parameter buffer, int index, Here here) : buffer(std::move(buffer)), index(index), here(here) {
        (void)min();
    }

    Expr min() const { return field(Field::Min); }
    Expr extent() const { return field(Field::Extent); }
    Expr stride() const { return field(Field::Stride); }
    Expr max() const { return call<Expr>(here, kallitype_shape_max, buffer, index); }
    Expr min_estimate() const { return estimate(0); }
    Expr extent_estimate() const { return estimate(1); }

    /// An undefined Expr lifts the constraint.
    Dimension set_min(const Expr &value) const { return constrain(Field::Min, value); }
    Dimension set_extent(const Expr &value) const { return constrain(Field::Extent, value); }
    Dimension set_stride(const Expr &value) const { return constrain(Field::Stride, value); }
    Dimension set_bounds(const Expr &min, const Expr &extent) const { return set_min(min).set_extent(extent); }

    Dimension set_estimate(const Expr &min, const Expr &extent) const {
        call(here, kallitype_shape_set_estimate, buffer, index, Range(min, extent));
        return *this;
    }

    Dimension dim(int other) const { return {buffer, other, here}; }

  private:
    Expr field(Field which) const { return call<Expr>(here, kallitype_shape_field, buffer, index, which); }

    Expr estimate(size_t part) const {
        const auto both = call<std::vector<int64_t>>(here, kallitype_shape_estimate, buffer, index);
        return both.empty() ? Expr() : Expr(int(both[part]));
    }

    Dimension constrain(Field which, const Expr &value) const {
        call(here, kallitype_shape_constrain, buffer, index, which, value);
        return *this;
    }

    Parameter buffer;
    int index;
    Here here;
};

/// The methods of whatever has a `parameter()` that is a buffer.
template <typename Self> class Shaped {
  public:
    Dimension dim(int index, Here here = Here::now()) const { return {shape(), index, here}; }
    Expr left(Here here = Here::now()) const { return dim(0, here).min(); }
    Expr right(Here here = Here::now()) const { return dim(0, here).max(); }
    Expr top(Here here = Here::now()) const { return dim(1, here).min(); }
    Expr bottom(Here here = Here::now()) const { return dim(1, here).max(); }
    Expr width(Here here = Here::now()) const { return dim(0, here).extent(); }
    Expr height(Here here = Here::now()) const { return dim(1, here).extent(); }
    Expr channels(Here here = Here::now()) const { return dim(2, here).extent(); }

    int host_alignment() const { return ask<int>(kallitype_shape_alignment, shape()); }
    Self &set_host_alignment(int bytes, Here here = Here::now()) {
        call(here, kallitype_shape_set_alignment, shape(), bytes);
        return static_cast<Self &>(*this);
    }

  private:
    Parameter shape() const { return static_cast<const Self &>(*this).parameter(); }
};

} // namespace Internal

/// The buffer of an output, which can be constrained and asked about as an input can.
class OutputImageParam : public Internal::Shaped<OutputImageParam> {
  public:
    OutputImageParam() = default;
    explicit OutputImageParam(const kallitype_parameter *raw) : buffer(raw) {}

    Parameter parameter() const { return buffer; }
    bool defined() const { return buffer.defined(); }
    std::string name() const { return buffer.name(); }
    Type type() const { return buffer.type(); }
    int dimensions() const { return buffer.dimensions(); }

    OutputImageParam &set_estimates(const Region &estimates, Internal::Here here = Internal::Here::now()) {
        Internal::call(here, kallitype_shape_set_estimates, buffer, estimates);
        return *this;
    }

    OutputImageParam &store_in(MemoryType memory, Internal::Here here = Internal::Here::now()) {
        Internal::call(here, kallitype_shape_store_in, buffer, memory);
        return *this;
    }

  protected:
    Parameter buffer;
};

/// An input whose buffer is given later.
class ImageParam : public OutputImageParam {
    using Here = Internal::Here;

  public:
    ImageParam() = default;
    ImageParam(Type type, int dimensions, const std::string &name = "", Here here = Here::now())
        : OutputImageParam(Parameter(type, true, dimensions, name, here).raw()) {}
    explicit ImageParam(const kallitype_parameter *raw) : OutputImageParam(raw) {}

    void set(const Buffer<const void> &given, Here here = Here::now()) { buffer.set_buffer(given, here); }
    Buffer<> get() const { return buffer.buffer(); }
    void reset() { set(Buffer<>()); }

    template <typename... Rest, typename = Internal::IfExprs<Rest...>>
    Expr operator()(Expr first, Rest &&...rest) const {
        return (*this)(Internal::exprs(first, rest...), first.here);
    }
    Expr operator()(Here here = Here::now()) const { return (*this)(Internal::exprs(), here); }
    Expr operator()(const std::vector<Var> &point, Here here = Here::now()) const {
        return (*this)(std::vector<Expr>(point.begin(), point.end()), here);
    }
    Expr operator()(const std::vector<Expr> &point, Here here = Here::now()) const {
        return Internal::call<Expr>(here, kallitype_input_at, buffer, point);
    }

    /// A Func of the implicit variables that reads the input.
    operator Func() const;

    /// A Func that copies the input, which these consumers, or else all, read in its place.
    Func in(const Func &consumer, Here here = Here::now()) const;
    Func in(const std::vector<Func> &consumers, Here here = Here::now()) const;
    Func in(Here here = Here::now()) const;

    void trace_loads(Here here = Here::now()) { Internal::call(here, kallitype_input_trace_loads, buffer); }
    ImageParam &add_trace_tag(const std::string &tag, Here here = Here::now()) {
        Internal::call(here, kallitype_input_add_trace_tag, buffer, tag);
        return *this;
    }
};

/// A scalar that is given when the pipeline runs. If `T` is `void`, its type is given when it is made.
template <typename T = void> class Param {
    using Here = Internal::Here;
    static constexpr bool has_static_type = !std::is_void_v<T>;
    struct NoValue {};
    /// A pointer to `char` that is given to a constructor is a name.
    using Initial = std::conditional_t<has_static_type && !std::is_pointer_v<T>, T, NoValue>;
    using Value = std::conditional_t<has_static_type, T, NoValue>;

  public:
    Param(Here here = Here::now()) : Param(std::string(), here) {}
    explicit Param(const char *name, Here here = Here::now()) : Param(std::string(name), here) {}
    explicit Param(const std::string &name, Here here = Here::now()) : scalar(type_of<T>(), false, 0, name, here) {
        scalar.declare_as<T>(here);
    }
    explicit Param(Type type, const std::string &name = "", Here here = Here::now())
        : scalar(type, false, 0, name, here) {
        static_assert(!has_static_type, "only a Param<void> is given its type");
    }
    explicit Param(Initial value, Here here = Here::now()) : Param(std::string(), value, here) {}
    Param(const std::string &name, Value value, Here here = Here::now()) : Param(name, here) { set(value, here); }
    Param(Initial value, const Expr &least, const Expr &greatest, Here here = Here::now())
        : Param(std::string(), value, least, greatest, here) {}
    Param(const std::string &name, Value value, const Expr &least, const Expr &greatest, Here here = Here::now())
        : Param(name, value, here) {
        set_range(least, greatest, here);
    }

    template <typename Other> Param(const Param<Other> &other, Here here = Here::now()) : scalar(other.parameter()) {
        if constexpr (has_static_type) {
            if (type() != type_of<T>()) Internal::refuse(here, name() + " is taken for a Param of another type");
        }
    }

    std::string name() const { return scalar.name(); }
    Type type() const { return scalar.type(); }
    const Parameter &parameter() const { return scalar; }
    Parameter &parameter() { return scalar; }
    Expr as_expr(Here here) const { return Internal::call<Expr>(here, kallitype_param_expr, scalar); }

    template <typename Wanted = T> Wanted get(Here here = Here::now()) const { return scalar.scalar<Wanted>(here); }

    /// A value of another type must stay the same in the parameter's.
    template <typename Given> void set(const Given &value, Here here = Here::now()) {
        if constexpr (std::is_pointer_v<T>) {
            scalar.set_scalar<T>(value, here);
        } else if constexpr (std::is_enum_v<Given>) {
            scalar.set_scalar(std::underlying_type_t<Given>(value), here);
        } else {
            scalar.set_scalar(value, here);
        }
    }

    Expr min_value() const { return scalar.min_value(); }
    Expr max_value() const { return scalar.max_value(); }
    void set_min_value(const Expr &least, Here here = Here::now()) { scalar.set_min_value(least, here); }
    void set_max_value(const Expr &greatest, Here here = Here::now()) { scalar.set_max_value(greatest, here); }
    void set_range(const Expr &least, const Expr &greatest, Here here = Here::now()) {
        set_min_value(least, here);
        set_max_value(greatest, here);
    }
    template <typename Given> void set_estimate(const Given &typical, Here here = Here::now()) {
        scalar.set_estimate(Expr(Internal::value_of(typical), here), here);
    }

  private:
    Parameter scalar;
};

/// The pointer that a library's function takes first, or the `JITUserContext` of a run.
inline Expr user_context_value() {
    return Internal::ask<Expr>(kallitype_param_expr, Internal::ask<Parameter>(kallitype_user_context));
}

struct ArgumentEstimates {
    Expr scalar_def, scalar_min, scalar_max, scalar_estimate;
    Region buffer_estimates;
};

/// A place in the list of a compiled function's arguments.
struct Argument {
    enum Kind { InputScalar = halide_argument_kind_input_scalar, InputBuffer, OutputBuffer };

    std::string name;
    Kind kind = InputScalar;
    uint8_t dimensions = 0;
    Type type;
    ArgumentEstimates argument_estimates;
    /// If it is undefined, the pipeline's parameter of this name is meant.
    Parameter parameter;

    Argument() = default;
    Argument(std::string name, Kind kind, const Type &type, int dimensions, ArgumentEstimates estimates = {})
        : name(std::move(name)), kind(kind), dimensions(uint8_t(dimensions)), type(type),
          argument_estimates(std::move(estimates)) {}
    template <typename T> Argument(const Param<T> &param) : Argument(param.parameter().raw()) {}
    Argument(const OutputImageParam &image) : Argument(image.parameter().raw()) {}
    Argument(const Internal::SharedBuffer &buffer) : Argument(buffer.input({}).raw()) {}

    explicit Argument(const kallitype_parameter *raw) : parameter(raw) {
        name = parameter.name();
        kind = Internal::ask<Kind>(kallitype_parameter_kind, raw);
        dimensions = uint8_t(parameter.dimensions());
        type = parameter.type();
        if (is_scalar())
            argument_estimates = {parameter.has_scalar_value() ? parameter.scalar_expr()
                                                               : Expr(kallitype_value{type.raw(), 0}, {}),
                                  parameter.min_value(),
                                  parameter.max_value(),
                                  parameter.estimate(),
                                  {}};
        for (int d = 0; d < dimensions; d++) {
            const Internal::Dimension dimension(parameter, d, {});
            argument_estimates.buffer_estimates.emplace_back(dimension.min_estimate(), dimension.extent_estimate());
        }
    }

    bool is_scalar() const { return kind == InputScalar; }
    bool is_buffer() const { return !is_scalar(); }
    bool is_output() const { return kind == OutputBuffer; }
    bool is_input() const { return !is_output(); }
};

} // namespace Halide

// Functions that make Funcs: lambdas, inline reductions, boundary conditions and derivatives.
#pragma once

#include "func.h"

namespace Halide {

namespace Internal {

inline Func lambda_of(const std::vector<Var> &vars, const Expr &value) {
    return call<Func>(value.here, kallitype_lambda, vars, exprs(value));
}

inline std::vector<Expr> reduce(Reduction kind, const RDom &domain, const Expr &term, const Func &func) {
    return call<std::vector<Expr>>(term.here, kallitype_reduce, kind, domain, term, func);
}

inline Region paired(const std::vector<Expr> &mins_and_extents) {
    Region region;
    for (size_t i = 0; i + 1 < mins_and_extents.size(); i += 2)
        region.emplace_back(mins_and_extents[i], mins_and_extents[i + 1]);
    return region;
}

template <typename... Bounds> using IfPairs = std::enable_if_t<sizeof...(Bounds) % 2 == 0, IfExprs<Bounds...>>;

template <typename... Results>
void evaluate_into(const std::vector<Expr> &values, bool may_use_gpu, Here here, Results *...results) {
    const auto found = call<std::vector<kallitype_value>>(here, kallitype_evaluate, values, may_use_gpu);
    if (found.size() != sizeof...(results)) refuse(here, "evaluate needs a place for each value of the Tuple");
    size_t next = 0;
    ((*results = from_value<Results>(found[next++], here)), ...);
}

} // namespace Internal

/// A Func of these Vars, followed by any implicit ones that the value uses.
inline Func lambda(Expr value) { return Internal::lambda_of({}, value); }
inline Func lambda(const Var &x, Expr value) { return Internal::lambda_of({x}, value); }
inline Func lambda(const Var &x, const Var &y, Expr value) { return Internal::lambda_of({x, y}, value); }
inline Func lambda(const Var &x, const Var &y, const Var &z, Expr value) {
    return Internal::lambda_of({x, y, z}, value);
}
inline Func lambda(const Var &x, const Var &y, const Var &z, const Var &w, Expr value) {
    return Internal::lambda_of({x, y, z, w}, value);
}
inline Func lambda(const Var &x, const Var &y, const Var &z, const Var &w, const Var &v, Expr value) {
    return Internal::lambda_of({x, y, z, w, v}, value);
}

/// Each reduces over a domain, or else over the one that its term mentions. It defines a Func, which can be given.
#define KALLITYPE_REDUCTION(Result, name, result_of) \
    inline Result name(const RDom &domain, Expr term, const Func &func) { \
        const std::vector<Expr> values = Internal::reduce(Internal::Reduction::name, domain, term, func); \
        return Result(result_of, term.here); \
    } \
    inline Result name(const RDom &domain, Expr term, const std::string &label = #name) { \
        return name(domain, {term, term.here}, Func(label, term.here)); \
    } \
    inline Result name(Expr term, const Func &func) { return name(RDom(), {term, term.here}, func); } \
    inline Result name(Expr term, const std::string &label = #name) { return name(RDom(), {term, term.here}, label); }

KALLITYPE_REDUCTION(Expr, sum, values[0])
KALLITYPE_REDUCTION(Expr, saturating_sum, values[0])
KALLITYPE_REDUCTION(Expr, product, values[0])
KALLITYPE_REDUCTION(Expr, minimum, values[0])
KALLITYPE_REDUCTION(Expr, maximum, values[0])
KALLITYPE_REDUCTION(Tuple, argmin, values)
KALLITYPE_REDUCTION(Tuple, argmax, values)
#undef KALLITYPE_REDUCTION

/// Compiles and runs expressions that have no variables.
template <typename T> T evaluate(Expr value) {
    T result;
    Internal::evaluate_into({value}, false, value.here, &result);
    return result;
}
template <typename T> T evaluate_may_gpu(Expr value) {
    T result;
    Internal::evaluate_into({value}, true, value.here, &result);
    return result;
}
template <typename... Results> void evaluate(const Tuple &values, Results *...results) {
    Internal::evaluate_into(values.as_vector(), false, values.here, results...);
}
template <typename... Results> void evaluate_may_gpu(const Tuple &values, Results *...results) {
    Internal::evaluate_into(values.as_vector(), true, values.here, results...);
}

/// Each extends a Func, an input or a buffer past its bounds. These are a Region, or a min and an extent for each
/// dimension. A range of undefined Exprs leaves a dimension unbounded.
namespace BoundaryConditions {

#define KALLITYPE_BOUNDARY(name) \
    inline Func name(const Internal::Source &source, const Region &bounds, \
                     Internal::Here here = Internal::Here::now()) { \
        return Internal::call<Func>(here, kallitype_extend, source, Internal::BoundaryCondition::name, \
                                    Internal::exprs(), true, bounds); \
    } \
    inline Func name(const Internal::Source &source, Internal::Here here = Internal::Here::now()) { \
        return Internal::call<Func>(here, kallitype_extend, source, Internal::BoundaryCondition::name, \
                                    Internal::exprs(), false, Region()); \
    } \
    template <typename... Bounds, typename = Internal::IfPairs<Bounds...>> \
    Func name(const Internal::Source &source, Expr min, const Expr &extent, const Bounds &...bounds) { \
        return name(source, Internal::paired(Internal::exprs(min, extent, bounds...)), min.here); \
    }

KALLITYPE_BOUNDARY(repeat_edge)
KALLITYPE_BOUNDARY(repeat_image)
KALLITYPE_BOUNDARY(mirror_image)
KALLITYPE_BOUNDARY(mirror_interior)
#undef KALLITYPE_BOUNDARY

inline Func constant_exterior(const Internal::Source &source, const Tuple &values, const Region &bounds,
                              Internal::Here here = Internal::Here::now()) {
    return Internal::call<Func>(here, kallitype_extend, source, Internal::BoundaryCondition::constant_exterior,
                                values.as_vector(), true, bounds);
}
inline Func constant_exterior(const Internal::Source &source, const Tuple &values,
                              Internal::Here here = Internal::Here::now()) {
    return Internal::call<Func>(here, kallitype_extend, source, Internal::BoundaryCondition::constant_exterior,
                                values.as_vector(), false, Region());
}
inline Func constant_exterior(const Internal::Source &source, const Expr &value, const Region &bounds,
                              Internal::Here here = Internal::Here::now()) {
    return constant_exterior(source, Tuple(value), bounds, here);
}
inline Func constant_exterior(const Internal::Source &source, const Expr &value,
                              Internal::Here here = Internal::Here::now()) {
    return constant_exterior(source, Tuple(value), here);
}
template <typename Value, typename... Bounds, typename = Internal::IfPairs<Bounds...>>
Func constant_exterior(const Internal::Source &source, const Value &value, Expr min, const Expr &extent,
                       const Bounds &...bounds) {
    return constant_exterior(source, value, Internal::paired(Internal::exprs(min, extent, bounds...)), min.here);
}

} // namespace BoundaryConditions

/// The gradients of a loss. That of something which holds no floats, or is no part of the pipeline, is undefined.
class Derivative {
    using Here = Internal::Here;

  public:
    explicit Derivative(const kallitype_derivative *raw) : handle(raw) {}

    /// Of a Func as an update leaves it, where -1 is its pure definition.
    Func operator()(const Func &func, int update = -1, Here here = Here::now()) const {
        return or_undefined(Internal::call<Func>(here, kallitype_func_gradient, handle, func, update));
    }
    Func operator()(const Internal::SharedBuffer &buffer, Here here = Here::now()) const {
        return of(buffer.input(here).raw(), here);
    }
    Func operator()(const ImageParam &input, Here here = Here::now()) const {
        return of(input.parameter().raw(), here);
    }
    template <typename T> Func operator()(const Param<T> &param, Here here = Here::now()) const {
        return of(param.parameter().raw(), here);
    }

  private:
    static Func or_undefined(const Func &found) { return found.raw() ? found : Func(); }
    Func of(const kallitype_parameter *parameter, Here here) const {
        return or_undefined(Internal::call<Func>(here, kallitype_parameter_gradient, handle, parameter));
    }

    Internal::Handle<kallitype_derivative> handle;
};

/// `adjoint` is the gradient of the loss with respect to `output`, over `region`.
inline Derivative propagate_adjoints(const Func &output, const Func &adjoint, const Region &region,
                                     Internal::Here here = Internal::Here::now()) {
    return Internal::call<Derivative>(here, kallitype_differentiate, output, Internal::Source(adjoint), true, region);
}
inline Derivative propagate_adjoints(const Func &output, const Internal::SharedBuffer &adjoint,
                                     Internal::Here here = Internal::Here::now()) {
    return Internal::call<Derivative>(here, kallitype_differentiate, output, Internal::Source(adjoint), false,
                                      Region());
}
/// The Func has one element, which is the loss.
inline Derivative propagate_adjoints(const Func &loss, Internal::Here here = Internal::Here::now()) {
    return Internal::call<Derivative>(here, kallitype_differentiate_loss, loss);
}

} // namespace Halide

// The standard library's functions of values: maths, statistics, sorting, colour and complex numbers.
#pragma once

#include "loops.h"

namespace Kallitype {

namespace Internal {

using namespace Halide::Internal;

inline Tuple routine(Routine kind, const Tuple &values) {
    return Tuple(call<std::vector<Expr>>(values.here, kallitype_apply_routine, kind, values.as_vector()), values.here);
}

} // namespace Internal

#define KALLITYPE_MATH(name) \
    inline Expr name(Expr a) { return Internal::operate(Internal::Operation::name, a); }
/// Each is over a domain, or else over the one that its term mentions.
#define KALLITYPE_STATISTIC(name) \
    inline Expr name(const Halide::RDom &domain, Expr term) { \
        return Internal::call<Expr>(term.here, kallitype_statistic, Internal::Statistic::name, domain, term); \
    } \
    inline Expr name(Expr term) { return name(Halide::RDom(), {term, term.here}); }
#define KALLITYPE_ROUTINE(name) \
    inline Tuple name(const Tuple &values) { return Internal::routine(Internal::Routine::name, values); }

// clang-format off
KALLITYPE_MATH(log1p) KALLITYPE_MATH(expm1) KALLITYPE_MATH(log2) KALLITYPE_MATH(log10) KALLITYPE_MATH(exp2)
KALLITYPE_MATH(cbrt) KALLITYPE_MATH(sign)

KALLITYPE_STATISTIC(mean) KALLITYPE_STATISTIC(variance) KALLITYPE_STATISTIC(any) KALLITYPE_STATISTIC(all)

KALLITYPE_ROUTINE(sort) KALLITYPE_ROUTINE(rgb_to_ycbcr) KALLITYPE_ROUTINE(ycbcr_to_rgb) KALLITYPE_ROUTINE(rgb_to_hsv)
KALLITYPE_ROUTINE(hsv_to_rgb)
#undef KALLITYPE_MATH
#undef KALLITYPE_STATISTIC
#undef KALLITYPE_ROUTINE

inline Expr copysign(Expr size, Expr of) { return Internal::operate(Internal::Operation::copysign, size, of); }
// clang-format on

/// The middle one of an odd number of values.
inline Expr median(const Tuple &values) {
    return Internal::call<Expr>(values.here, kallitype_apply, Internal::Operation::median, values.as_vector());
}

inline Expr rgb_to_gray(const Tuple &colour) { return Internal::routine(Internal::Routine::rgb_to_gray, colour)[0]; }
inline Expr srgb_to_linear(Expr value) { return Internal::routine(Internal::Routine::srgb_to_linear, Tuple(value))[0]; }
inline Expr linear_to_srgb(Expr value) { return Internal::routine(Internal::Routine::linear_to_srgb, Tuple(value))[0]; }

/// A pair of floats. A Func holds one as two values: `Complex(f(x))`.
struct Complex {
    Complex(Expr real, Expr imag) : real(std::move(real)), imag(std::move(imag)) {}
    explicit Complex(const Tuple &parts) : real(parts[0]), imag(parts[1]) {}

    operator Tuple() const { return {real, imag}; }

    Complex operator+(const Complex &other) const { return with(Internal::Routine::complex_add, other); }
    Complex operator-(const Complex &other) const { return with(Internal::Routine::complex_sub, other); }
    Complex operator*(const Complex &other) const { return with(Internal::Routine::complex_mul, other); }
    Complex operator/(const Complex &other) const { return with(Internal::Routine::complex_div, other); }

    Complex conjugate() const { return {real, -imag}; }
    Complex exp() const { return Complex(Internal::routine(Internal::Routine::complex_exp, *this)); }
    Expr abs() const { return Internal::routine(Internal::Routine::complex_polar, *this)[0]; }
    Expr angle() const { return Internal::routine(Internal::Routine::complex_polar, *this)[1]; }

    Expr real;
    Expr imag;

  private:
    Complex with(Internal::Routine kind, const Complex &other) const {
        return Complex(Internal::routine(kind, {real, imag, other.real, other.imag}));
    }
};

} // namespace Kallitype

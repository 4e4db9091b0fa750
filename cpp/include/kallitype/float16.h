// The two floats of 16 bits, as values of the program's own.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "../HalideRuntime.h"

namespace Halide {
namespace Internal {

/// A sign, an exponent and `FractionBits` of fraction. Each operation is done on doubles, and rounded to even once.
template <typename Self, int FractionBits> class ShortFloat {
    static constexpr int BIAS = (1 << (14 - FractionBits)) - 1;

  public:
    static constexpr int mantissa_bits = FractionBits;
    static constexpr uint16_t sign_mask = 0x8000;
    static constexpr uint16_t mantissa_mask = (1 << FractionBits) - 1;
    static constexpr uint16_t exponent_mask = 0x7fff & ~mantissa_mask;

    ShortFloat() = default;
    explicit ShortFloat(double value) : bits(rounded(value)) {}
    explicit ShortFloat(float value) : ShortFloat(double(value)) {}
    explicit ShortFloat(int value) : ShortFloat(double(value)) {}

    explicit operator double() const {
        const int exponent = (bits & exponent_mask) >> FractionBits;
        const int significand = (bits & mantissa_mask) | (exponent ? 1 << FractionBits : 0);
        double magnitude = std::ldexp(significand, std::max(exponent, 1) - BIAS - FractionBits);
        if (is_infinity()) magnitude = std::numeric_limits<double>::infinity();
        if (is_nan()) magnitude = std::numeric_limits<double>::quiet_NaN();
        return is_negative() ? -magnitude : magnitude;
    }
    explicit operator float() const { return float(double(*this)); }
    explicit operator int() const { return int(double(*this)); }

    static Self make_from_bits(uint16_t bits) {
        Self value;
        value.bits = bits;
        return value;
    }
    static Self make_zero() { return make_from_bits(0); }
    static Self make_negative_zero() { return make_from_bits(sign_mask); }
    static Self make_infinity() { return make_from_bits(exponent_mask); }
    static Self make_negative_infinity() { return make_from_bits(sign_mask | exponent_mask); }
    static Self make_nan() { return make_from_bits(exponent_mask | mantissa_mask); }

    uint16_t to_bits() const { return bits; }
    bool is_negative() const { return bits & sign_mask; }
    bool is_zero() const { return (bits & ~sign_mask) == 0; }
    bool is_infinity() const { return (bits & ~sign_mask) == exponent_mask; }
    bool is_nan() const { return (bits & ~sign_mask) > exponent_mask; }

    Self operator-() const { return make_from_bits(bits ^ sign_mask); }
    Self operator+(Self other) const { return Self(double(*this) + double(other)); }
    Self operator-(Self other) const { return Self(double(*this) - double(other)); }
    Self operator*(Self other) const { return Self(double(*this) * double(other)); }
    Self operator/(Self other) const { return Self(double(*this) / double(other)); }
    Self operator+=(Self other) { return become(*this + other); }
    Self operator-=(Self other) { return become(*this - other); }
    Self operator*=(Self other) { return become(*this * other); }
    Self operator/=(Self other) { return become(*this / other); }

    bool operator==(Self other) const { return double(*this) == double(other); }
    bool operator!=(Self other) const { return double(*this) != double(other); }
    bool operator<(Self other) const { return double(*this) < double(other); }
    bool operator<=(Self other) const { return double(*this) <= double(other); }
    bool operator>(Self other) const { return double(*this) > double(other); }
    bool operator>=(Self other) const { return double(*this) >= double(other); }

  private:
    static uint16_t rounded(double value) {
        const uint16_t sign = std::signbit(value) ? sign_mask : 0;
        if (std::isnan(value)) return sign | exponent_mask | mantissa_mask;
        if (std::isinf(value)) return sign | exponent_mask;
        const int exponent = value == 0 ? 1 - BIAS : std::max(std::ilogb(value), 1 - BIAS);
        const int significand = int(std::nearbyint(std::ldexp(std::abs(value), FractionBits - exponent)));
        // The leading bit of the significand, and any carry out of it, add to the exponent.
        return sign | uint16_t(std::min(((exponent + BIAS - 1) << FractionBits) + significand, int(exponent_mask)));
    }

    Self become(Self value) {
        bits = value.to_bits();
        return value;
    }

    uint16_t bits = 0;
};

} // namespace Internal

struct float16_t : Internal::ShortFloat<float16_t, 10> {
    using ShortFloat::ShortFloat;

#ifdef HALIDE_CPP_COMPILER_HAS_FLOAT16
    explicit float16_t(_Float16 value) : ShortFloat(double(value)) {}
    explicit operator _Float16() const { return _Float16(double(*this)); }
#endif
};

struct bfloat16_t : Internal::ShortFloat<bfloat16_t, 7> {
    using ShortFloat::ShortFloat;
};

} // namespace Halide

template <> constexpr halide_type_t halide_type_of<Halide::float16_t>() { return {halide_type_float, 16}; }
template <> constexpr halide_type_t halide_type_of<Halide::bfloat16_t>() { return {halide_type_bfloat, 16}; }

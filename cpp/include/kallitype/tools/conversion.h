// Converts images between types. An integer's range of bit patterns stands for that from 0 to 1, as a float.
#pragma once

#include <cmath>
#include <limits>
#include <ostream>

#include "../../HalideBuffer.h"

namespace Halide::Tools {
namespace Internal {

/// A signed integer counts as the unsigned one that has its bits.
template <typename T> struct Unsigned {
    using type = std::make_unsigned_t<T>;
};
template <> struct Unsigned<bool> {
    using type = bool;
};

template <typename To, typename From> To convert(const From &value) {
    if constexpr (std::is_same_v<To, From>) {
        return value;
    } else if constexpr (std::is_same_v<To, bool>) {
        return value != From(0);
    } else if constexpr (std::is_integral_v<From>) {
        using Bits = typename Unsigned<From>::type;
        using Real = std::conditional_t<sizeof(From) == 8 && std::is_integral_v<To>, long double, double>;
        return convert<To>(Real(Bits(value)) / Real(std::numeric_limits<Bits>::max()));
    } else if constexpr (std::is_integral_v<To>) {
        using Bits = typename Unsigned<To>::type;
        using Real = std::conditional_t<sizeof(To) == 8, long double, double>;
        constexpr Bits GREATEST = std::numeric_limits<Bits>::max();
        if (!(Real(value) > 0)) return 0;
        return To(Real(value) < 1 ? Bits(std::round(Real(value) * Real(GREATEST))) : GREATEST);
    } else {
        return To(value);
    }
}

/// Calls `visit` with a zero of the type, if C++ has that.
template <typename Visit> bool with_type(halide_type_t type, Visit visit) {
    const auto among = [&](auto... zeros) {
        return ((type == halide_type_of<decltype(zeros)>() && (visit(zeros), true)) || ...);
    };
#ifdef HALIDE_CPP_COMPILER_HAS_FLOAT16
    if (among(_Float16())) return true;
#endif
    return among(false, int8_t(), int16_t(), int32_t(), int64_t(), uint8_t(), uint16_t(), uint32_t(), uint64_t(), 0.0F,
                 0.0);
}

using Pixels = Runtime::Buffer<>;
using ConstPixels = Runtime::Buffer<const void>;

/// The newest values of either kind of Buffer, for as long as it lives.
template <typename Image> ConstPixels pixels_of(const Image &image) {
    image.data();
    const halide_buffer_t &raw = *image.raw_buffer();
    return ConstPixels(raw.type, raw.host, raw.dimensions, raw.dim);
}

/// Converting by way of `double`s keeps the number of instances small, and loses only the low bits of 64-bit integers.
inline Pixels converted(const ConstPixels &source, halide_type_t type) {
    if (source.type() == type) return source.copy();
    auto reals = Runtime::Buffer<double>::make_with_shape_of(source);
    const bool can_read = with_type(source.type(), [&](auto zero) {
        using From = decltype(zero);
        reals.for_each_value([](double &to, From from) { to = convert<double>(from); }, source.as<const From>());
    });
    Pixels result;
    const bool can_write = with_type(type, [&](auto zero) {
        using To = decltype(zero);
        auto typed = Runtime::Buffer<To>::make_with_shape_of(source);
        result = typed.for_each_value([](To &to, double from) { to = convert<To>(from); }, reals.as_const());
    });
    Runtime::Internal::require(can_read && can_write, "convert_image is given a type that C++ lacks");
    return result;
}

} // namespace Internal

struct ImageTypeConversion {
    template <typename T, typename Image> static auto convert_image(const Image &source) {
        return
            typename Image::template Holding<T>(Internal::converted(Internal::pixels_of(source), halide_type_of<T>()));
    }

    template <typename Image> static auto convert_image(const Image &source, const halide_type_t &type) {
        return typename Image::template Holding<void>(Internal::converted(Internal::pixels_of(source), type));
    }
};

} // namespace Halide::Tools

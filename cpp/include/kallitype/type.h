// Types, and values of C++'s as those of kallitype.h.
#pragma once

#include <cstring>
#include <ostream>

#include "call.h"
#include "float16.h"

namespace Halide {

class Expr;

class Type {
  public:
    static constexpr halide_type_code_t Int = halide_type_int;
    static constexpr halide_type_code_t UInt = halide_type_uint;
    static constexpr halide_type_code_t Float = halide_type_float;
    static constexpr halide_type_code_t BFloat = halide_type_bfloat;
    static constexpr halide_type_code_t Handle = halide_type_handle;

    Type() = default;
    Type(halide_type_code_t code, int bits, int lanes) : type(code, uint8_t(bits), uint16_t(lanes)) {
        if (bits != type.bits || lanes != type.lanes)
            Internal::refuse({},
                             "no type has " + std::to_string(bits) + " bits and " + std::to_string(lanes) + " lanes");
    }
    Type(const halide_type_t &type) : type(type) {}
    explicit Type(kallitype_type raw) : Type(halide_type_code_t(raw.code), raw.bits, raw.lanes) {}

    operator halide_type_t() const { return type; }
    kallitype_type raw() const { return {code(), bits(), lanes()}; }

    halide_type_code_t code() const { return type.code; }
    int bits() const { return type.bits; }
    int bytes() const { return type.bytes(); }
    int lanes() const { return type.lanes; }

    Type with_code(halide_type_code_t other) const { return {other, bits(), lanes()}; }
    Type with_bits(int other) const { return {code(), other, lanes()}; }
    Type with_lanes(int other) const { return {code(), bits(), other}; }
    Type element_of() const { return with_lanes(1); }
    Type widen() const { return with_bits(is_bool() ? 8 : 2 * bits()); }
    Type narrow() const { return with_bits(bits() == 8 ? 1 : bits() / 2); }

    bool is_bool() const { return is_uint() && bits() == 1; }
    bool is_int() const { return code() == Int; }
    bool is_uint() const { return code() == UInt; }
    bool is_int_or_uint() const { return is_int() || is_uint(); }
    bool is_float() const { return code() == Float || is_bfloat(); }
    bool is_bfloat() const { return code() == BFloat; }
    bool is_handle() const { return code() == Handle; }
    bool is_scalar() const { return lanes() == 1; }
    bool is_vector() const { return lanes() != 1; }

    bool operator==(const Type &other) const { return type == other.type; }
    bool operator!=(const Type &other) const { return type != other.type; }
    bool operator==(const halide_type_t &other) const { return type == other; }
    bool operator!=(const halide_type_t &other) const { return type != other; }
    bool operator<(const Type &other) const { return type < other.type; }

    /// Whether every value of `other` is one of this type, or whether one number is.
    bool can_represent(Type other) const { return Internal::ask<bool>(kallitype_type_can_represent, *this, other); }
    template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
    bool can_represent(Number number) const;

    Expr min() const;
    Expr max() const;

  private:
    halide_type_t type{Handle, 0, 0};
};

inline Type Int(int bits, int lanes = 1) { return {Type::Int, bits, lanes}; }
inline Type UInt(int bits, int lanes = 1) { return {Type::UInt, bits, lanes}; }
inline Type Float(int bits, int lanes = 1) { return {Type::Float, bits, lanes}; }
inline Type BFloat(int bits, int lanes = 1) { return {Type::BFloat, bits, lanes}; }
inline Type Bool(int lanes = 1) { return UInt(1, lanes); }
inline Type Handle(int lanes = 1) { return {Type::Handle, 64, lanes}; }

template <typename T> Type type_of() {
    using Plain = std::remove_cv_t<std::remove_reference_t<T>>;
    if constexpr (std::is_integral_v<Plain> && !std::is_same_v<Plain, bool>) {
        return {std::is_signed_v<Plain> ? Type::Int : Type::UInt, 8 * sizeof(Plain), 1};
    } else {
        return halide_type_of<Plain>();
    }
}

inline std::ostream &operator<<(std::ostream &stream, const Type &type) {
    return stream << Internal::ask<std::string>(kallitype_type_name, type);
}

namespace Internal {

template <typename T> constexpr bool is_short_float = std::is_same_v<T, float16_t> || std::is_same_v<T, bfloat16_t>;

/// Whether a `Param<T>` can be.
template <typename T>
constexpr bool is_scalar =
    std::is_arithmetic_v<T> || std::is_pointer_v<T> || std::is_null_pointer_v<T> || is_short_float<T>;

template <typename T> std::string declaration_of() {
    if constexpr (std::is_const_v<T>) {
        return declaration_of<std::remove_const_t<T>>() + " const";
    } else if constexpr (std::is_pointer_v<T>) {
        return declaration_of<std::remove_pointer_t<T>>() + " *";
    } else {
        return kallitype_extern_type<T>::spelling;
    }
}

/// The unsigned integer that has the size of a `T`.
template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <typename T> kallitype_value value_of(T value) {
    if constexpr (std::is_integral_v<T>) {
        return {type_of<T>().raw(), uint64_t(value)};
    } else if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
        return {Halide::Handle().raw(), uintptr_t(value)};
    } else {
        BitsOf<T> bits;
        std::memcpy(&bits, static_cast<const void *>(&value), sizeof bits);
        return {type_of<T>().raw(), bits};
    }
}

/// The value must have the type that is asked for.
template <typename T> T from_value(kallitype_value value, Here here = {}) {
    if (Type(value.ty) != type_of<T>()) {
        std::ostringstream message;
        message << "a value of type " << Type(value.ty) << " is taken for a " << type_of<T>();
        refuse(here, message.str());
    }
    if constexpr (std::is_integral_v<T> || std::is_pointer_v<T>) {
        return T(value.slot); // NOLINT(performance-no-int-to-ptr)
    } else {
        const auto bits = BitsOf<T>(value.slot);
        T result;
        std::memcpy(static_cast<void *>(&result), &bits, sizeof bits);
        return result;
    }
}

} // namespace Internal

template <typename Number, typename> bool Type::can_represent(Number number) const {
    return Internal::ask<bool>(kallitype_type_holds, *this, Internal::value_of(number));
}

} // namespace Halide

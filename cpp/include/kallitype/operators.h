// The operators and functions of the language.
#pragma once

#include "expr.h"
#include "target.h"

namespace Halide {
namespace Internal {

inline Expr apply_list(Here here, Operation operation, const std::vector<Expr> &operands) {
    return call<Expr>(here, kallitype_apply, operation, operands);
}

template <typename... Rest> Expr operate(Operation operation, const Expr &first, const Rest &...rest) {
    return call<Expr>(first.here, kallitype_apply, operation,
                      RawList<const kallitype_expr *>{first.raw(), rest.raw()...});
}

/// A whole number that takes the type of `other`.
inline Expr literal(int number, const Expr &other) { return call<Expr>(other.here, kallitype_literal, number); }

inline Expr truth(bool value, Here here = Here::now()) { return Expr(value_of(value), here); }

/// `select` or `mux` among tuples, with some arguments that are single values.
class TupleChoice {
  public:
    void add(const Expr &value) { add({value}, false); }
    void add(const Tuple &tuple) { add(tuple.as_vector(), true); }

    template <typename Function> Tuple result(Here here, Function function) const {
        const auto values = raw_of(kept);
        RawList<kallitype_values> arguments;
        size_t first = 0;
        for (const Argument &argument : given) {
            arguments.push_back({{values.begin() + first, argument.count}, argument.is_tuple});
            first += argument.count;
        }
        return Tuple(call<std::vector<Expr>>(here, function, arguments), here);
    }

  private:
    void add(const std::vector<Expr> &values, bool is_tuple) {
        given.push_back({values.size(), is_tuple});
        for (const Expr &value : values) kept.push_back(value);
    }

    struct Argument {
        size_t count;
        bool is_tuple;
    };

    RawList<Argument> given;
    std::vector<Expr> kept;
};

inline void add_cases(TupleChoice &choice, const Tuple &otherwise) { choice.add(otherwise); }

template <typename Condition, typename... Rest>
void add_cases(TupleChoice &choice, const Condition &condition, const Tuple &value, const Rest &...rest) {
    choice.add(std::conditional_t<std::is_same_v<Condition, Tuple>, Tuple, Expr>(condition));
    choice.add(value);
    add_cases(choice, rest...);
}

template <typename Condition, typename... Rest> Tuple select_tuples(const Condition &condition, const Rest &...rest) {
    TupleChoice choice;
    add_cases(choice, condition, rest...);
    return choice.result(condition.here, kallitype_select_tuples);
}

template <typename... Values> using IfAnyTuple = std::enable_if_t<(std::is_same_v<std::decay_t<Values>, Tuple> || ...)>;

} // namespace Internal

/// An `int` takes the type of the other operand. A `float` is a `float32`, and is here so that it does not become an
/// `int`.
#define KALLITYPE_BINARY(function, operation) \
    inline Expr function(Expr a, Expr b) { return Internal::operate(Internal::Operation::operation, a, b); } \
    inline Expr function(Expr a, int b) { \
        return Internal::operate(Internal::Operation::operation, a, Internal::literal(b, a)); \
    } \
    inline Expr function(int a, Expr b) { \
        return Internal::operate(Internal::Operation::operation, Internal::literal(a, b), b); \
    } \
    inline Expr function(Expr a, float b) { return Internal::operate(Internal::Operation::operation, a, Expr(b)); } \
    inline Expr function(float a, Expr b) { \
        return Internal::operate(Internal::Operation::operation, Expr(a, b.here), b); \
    }

KALLITYPE_BINARY(operator+, add)
KALLITYPE_BINARY(operator-, sub)
KALLITYPE_BINARY(operator*, mul)
KALLITYPE_BINARY(operator/, div)
KALLITYPE_BINARY(operator%, modulo)
KALLITYPE_BINARY(operator<, lt)
KALLITYPE_BINARY(operator<=, le)
KALLITYPE_BINARY(operator>, gt)
KALLITYPE_BINARY(operator>=, ge)
KALLITYPE_BINARY(operator==, eq)
KALLITYPE_BINARY(operator!=, ne)
KALLITYPE_BINARY(min, min)
KALLITYPE_BINARY(max, max)
#undef KALLITYPE_BINARY

#define KALLITYPE_BITWISE(function, operation) \
    inline Expr function(Expr a, Expr b) { return Internal::operate(Internal::Operation::operation, a, b); } \
    inline Expr function(Expr a, int b) { \
        return Internal::operate(Internal::Operation::operation, a, Internal::literal(b, a)); \
    } \
    inline Expr function(int a, Expr b) { \
        return Internal::operate(Internal::Operation::operation, Internal::literal(a, b), b); \
    }

KALLITYPE_BITWISE(operator&, bitwise_and)
KALLITYPE_BITWISE(operator|, bitwise_or)
KALLITYPE_BITWISE(operator^, bitwise_xor)
#undef KALLITYPE_BITWISE

inline Expr operator<<(Expr a, Expr b) { return Internal::operate(Internal::Operation::shl, a, b); }
inline Expr operator>>(Expr a, Expr b) { return Internal::operate(Internal::Operation::shr, a, b); }
inline Expr operator<<(Expr a, int b) {
    return Internal::operate(Internal::Operation::shl, a, Internal::literal(b, a));
}
inline Expr operator>>(Expr a, int b) {
    return Internal::operate(Internal::Operation::shr, a, Internal::literal(b, a));
}

inline Expr operator&&(Expr a, Expr b) { return Internal::operate(Internal::Operation::logical_and, a, b); }
inline Expr operator||(Expr a, Expr b) { return Internal::operate(Internal::Operation::logical_or, a, b); }
inline Expr operator&&(Expr a, bool b) {
    return Internal::operate(Internal::Operation::logical_and, a, Internal::truth(b));
}
inline Expr operator||(Expr a, bool b) {
    return Internal::operate(Internal::Operation::logical_or, a, Internal::truth(b));
}
inline Expr operator&&(bool a, Expr b) {
    return Internal::operate(Internal::Operation::logical_and, b, Internal::truth(a));
}
inline Expr operator||(bool a, Expr b) {
    return Internal::operate(Internal::Operation::logical_or, b, Internal::truth(a));
}

inline Expr operator-(Expr a) { return Internal::operate(Internal::Operation::neg, a); }
inline Expr operator!(Expr a) { return Internal::operate(Internal::Operation::logical_not, a); }
inline Expr operator~(Expr a) { return Internal::operate(Internal::Operation::bitwise_not, a); }

inline Expr cast(Type type, Expr value) { return Internal::call<Expr>(value.here, kallitype_cast, type, value); }
inline Expr saturating_cast(Type type, Expr value) {
    return Internal::call<Expr>(value.here, kallitype_saturating_cast, type, value);
}
inline Expr reinterpret(Type type, Expr value) {
    return Internal::call<Expr>(value.here, kallitype_reinterpret, type, value);
}
inline Expr extract_bits(Type type, Expr value, const Expr &lowest) {
    return Internal::call<Expr>(value.here, kallitype_extract_bits, type, value, lowest);
}
inline Expr undef(Type type, Internal::Here here = Internal::Here::now()) {
    return Internal::call<Expr>(here, kallitype_undef, type);
}

template <typename T> Expr cast(Expr value) { return cast(type_of<T>(), {value, value.here}); }
template <typename T> Expr saturating_cast(Expr value) { return saturating_cast(type_of<T>(), {value, value.here}); }
template <typename T> Expr reinterpret(Expr value) { return reinterpret(type_of<T>(), {value, value.here}); }
template <typename T> Expr extract_bits(Expr value, const Expr &lowest) {
    return extract_bits(type_of<T>(), {value, value.here}, lowest);
}
template <typename T> Expr undef(Internal::Here here = Internal::Here::now()) { return undef(type_of<T>(), here); }

/// The right side takes the type of the left.
#define KALLITYPE_ASSIGNMENT(function, operation) \
    inline Expr &function(Expr &a, Expr b) { \
        return a = Internal::operate(Internal::Operation::operation, Expr(a, b.here), cast(a.type(), {b, b.here})); \
    }

KALLITYPE_ASSIGNMENT(operator+=, add)
KALLITYPE_ASSIGNMENT(operator-=, sub)
KALLITYPE_ASSIGNMENT(operator*=, mul)
KALLITYPE_ASSIGNMENT(operator/=, div)
#undef KALLITYPE_ASSIGNMENT

#define KALLITYPE_OF_ONE(name) \
    inline Expr name(Expr a) { return Internal::operate(Internal::Operation::name, a); }
#define KALLITYPE_OF_TWO(name) \
    inline Expr name(Expr a, Expr b) { return Internal::operate(Internal::Operation::name, a, b); }
#define KALLITYPE_OF_THREE(name) \
    inline Expr name(Expr a, Expr b, Expr c) { return Internal::operate(Internal::Operation::name, a, b, c); }
#define KALLITYPE_SHIFT(name) \
    KALLITYPE_OF_TWO(name) \
    inline Expr name(Expr a, int b) { return Internal::operate(Internal::Operation::name, a, Internal::literal(b, a)); }
#define KALLITYPE_PRODUCT_SHIFT(name) \
    KALLITYPE_OF_THREE(name) \
    inline Expr name(Expr a, Expr b, int c) { \
        return Internal::operate(Internal::Operation::name, a, b, Internal::literal(c, a)); \
    }
#define KALLITYPE_RANDOM(name) \
    inline Expr name(Expr seed = Expr()) { \
        return Internal::apply_list(seed.here, Internal::Operation::name, \
                                    seed.defined() ? Internal::exprs(seed) : Internal::exprs()); \
    }

// clang-format off
KALLITYPE_OF_ONE(abs) KALLITYPE_OF_ONE(sqrt) KALLITYPE_OF_ONE(floor) KALLITYPE_OF_ONE(ceil) KALLITYPE_OF_ONE(round)
KALLITYPE_OF_ONE(trunc) KALLITYPE_OF_ONE(fract) KALLITYPE_OF_ONE(exp) KALLITYPE_OF_ONE(log) KALLITYPE_OF_ONE(erf)
KALLITYPE_OF_ONE(sin) KALLITYPE_OF_ONE(cos) KALLITYPE_OF_ONE(tan) KALLITYPE_OF_ONE(asin) KALLITYPE_OF_ONE(acos)
KALLITYPE_OF_ONE(atan) KALLITYPE_OF_ONE(sinh) KALLITYPE_OF_ONE(cosh) KALLITYPE_OF_ONE(tanh) KALLITYPE_OF_ONE(asinh)
KALLITYPE_OF_ONE(acosh) KALLITYPE_OF_ONE(atanh) KALLITYPE_OF_ONE(fast_exp) KALLITYPE_OF_ONE(fast_log)
KALLITYPE_OF_ONE(fast_sin) KALLITYPE_OF_ONE(fast_cos) KALLITYPE_OF_ONE(fast_inverse)
KALLITYPE_OF_ONE(fast_inverse_sqrt) KALLITYPE_OF_ONE(is_nan) KALLITYPE_OF_ONE(is_inf) KALLITYPE_OF_ONE(is_finite)
KALLITYPE_OF_ONE(popcount) KALLITYPE_OF_ONE(count_leading_zeros) KALLITYPE_OF_ONE(count_trailing_zeros)
KALLITYPE_OF_ONE(likely) KALLITYPE_OF_ONE(strict_float)

KALLITYPE_OF_TWO(pow) KALLITYPE_OF_TWO(fast_pow) KALLITYPE_OF_TWO(atan2) KALLITYPE_OF_TWO(hypot) KALLITYPE_OF_TWO(absd)
KALLITYPE_OF_TWO(div_round_to_zero) KALLITYPE_OF_TWO(mod_round_to_zero) KALLITYPE_OF_TWO(saturating_add)
KALLITYPE_OF_TWO(saturating_sub) KALLITYPE_OF_TWO(halving_add) KALLITYPE_OF_TWO(halving_sub)
KALLITYPE_OF_TWO(rounding_halving_add) KALLITYPE_OF_TWO(widening_add) KALLITYPE_OF_TWO(widening_sub)
KALLITYPE_OF_TWO(widening_mul) KALLITYPE_OF_TWO(widen_right_add) KALLITYPE_OF_TWO(widen_right_sub)
KALLITYPE_OF_TWO(widen_right_mul)

KALLITYPE_OF_THREE(clamp) KALLITYPE_OF_THREE(lerp) KALLITYPE_OF_THREE(fma)
KALLITYPE_OF_THREE(select)

KALLITYPE_SHIFT(widening_shift_left) KALLITYPE_SHIFT(widening_shift_right)
KALLITYPE_SHIFT(rounding_shift_left) KALLITYPE_SHIFT(rounding_shift_right)
KALLITYPE_PRODUCT_SHIFT(mul_shift_right) KALLITYPE_PRODUCT_SHIFT(rounding_mul_shift_right)
KALLITYPE_RANDOM(random_float) KALLITYPE_RANDOM(random_int) KALLITYPE_RANDOM(random_uint)
// clang-format on

#undef KALLITYPE_OF_ONE
#undef KALLITYPE_OF_TWO
#undef KALLITYPE_OF_THREE
#undef KALLITYPE_SHIFT
#undef KALLITYPE_PRODUCT_SHIFT
#undef KALLITYPE_RANDOM

    /// An undefined bound promises nothing.
    inline Expr unsafe_promise_clamped(Expr value, const Expr &least, const Expr &greatest) {
    return Internal::operate(Internal::Operation::unsafe_promise_clamped, value,
                             least.defined() ? least : value.type().min(),
                             greatest.defined() ? greatest : value.type().max());
}

namespace Internal {

/// The divisor is a `uint8`, of which 0 stands for 256.
inline Expr by_byte(Operation division, const Expr &dividend, const Expr &divisor) {
    const Type wide = dividend.type().with_bits(std::max(dividend.type().bits(), 16));
    if (divisor.type() != UInt(8)) refuse(dividend.here, "the divisor of a fast integer division must be a uint8");
    return cast(dividend.type(), operate(division, cast(wide, dividend), cast(wide, divisor - 1) + 1));
}

} // namespace Internal

/// These are hints in Halide, for what Kallitype finds or does by itself.
inline Expr likely_if_innermost(Expr value) { return Internal::operate(Internal::Operation::likely, value); }
inline Expr fast_integer_divide(Expr a, const Expr &b) { return Internal::by_byte(Internal::Operation::div, a, b); }
inline Expr fast_integer_divide_round_to_zero(Expr a, const Expr &b) {
    return Internal::by_byte(Internal::Operation::div_round_to_zero, a, b);
}
inline Expr fast_integer_modulo(Expr a, const Expr &b) { return Internal::by_byte(Internal::Operation::modulo, a, b); }

template <typename A, typename B, typename C, typename... Rest, typename = Internal::IfExprs<A, B, C, Rest...>>
Expr min(A &&a, B &&b, C &&c, Rest &&...rest) {
    return min(std::forward<A>(a), min(std::forward<B>(b), std::forward<C>(c), std::forward<Rest>(rest)...));
}

template <typename A, typename B, typename C, typename... Rest, typename = Internal::IfExprs<A, B, C, Rest...>>
Expr max(A &&a, B &&b, C &&c, Rest &&...rest) {
    return max(std::forward<A>(a), max(std::forward<B>(b), std::forward<C>(c), std::forward<Rest>(rest)...));
}

/// The value after the first condition that holds, or else the last.
template <typename... Rest, typename = Internal::IfExprs<Rest...>>
Expr select(Expr condition, Expr value, Expr next_condition, Expr next_value, Rest &&...rest) {
    return Internal::apply_list(condition.here, Internal::Operation::select,
                                Internal::exprs(condition, value, next_condition, next_value, rest...));
}

inline Tuple select(Expr condition, const Tuple &value, const Tuple &otherwise) {
    return Internal::select_tuples(condition, value, otherwise);
}
inline Tuple select(const Tuple &conditions, const Tuple &value, const Tuple &otherwise) {
    return Internal::select_tuples(conditions, value, otherwise);
}

template <typename... Rest, typename = Internal::IfAnyTuple<Rest...>>
Tuple select(Expr condition, const Tuple &value, const Expr &next_condition, const Tuple &next_value,
             const Rest &...rest) {
    return Internal::select_tuples(condition, value, next_condition, next_value, rest...);
}

template <typename... Rest, typename = Internal::IfAnyTuple<Rest...>>
Tuple select(const Tuple &conditions, const Tuple &value, const Tuple &next_conditions, const Tuple &next_value,
             const Rest &...rest) {
    return Internal::select_tuples(conditions, value, next_conditions, next_value, rest...);
}

/// `choices[selector]`, or the last choice if that is out of range.
inline Expr mux(Expr selector, const std::vector<Expr> &choices) {
    std::vector<Expr> operands = choices;
    operands.insert(operands.begin(), selector);
    return Internal::apply_list(selector.here, Internal::Operation::mux, operands);
}
inline Expr mux(Expr selector, std::initializer_list<Expr> choices) {
    return mux({selector, selector.here}, std::vector<Expr>(choices));
}
inline Expr mux(Expr selector, const Tuple &choices) { return mux({selector, selector.here}, choices.as_vector()); }

inline Tuple mux(Expr selector, const std::vector<Tuple> &choices) {
    Internal::TupleChoice choice;
    choice.add(selector);
    for (const Tuple &tuple : choices) choice.add(tuple);
    return choice.result(selector.here, kallitype_mux_tuples);
}
inline Tuple mux(Expr selector, std::initializer_list<Tuple> choices) {
    return mux({selector, selector.here}, std::vector<Tuple>(choices));
}

inline Expr concat_bits(const std::vector<Expr> &parts, Internal::Here here = Internal::Here::now()) {
    return Internal::apply_list(here, Internal::Operation::concat_bits, parts);
}

/// An update with these stores once for each value, after it has computed them all.
inline Expr scatter(const std::vector<Expr> &values, Internal::Here here = Internal::Here::now()) {
    return Internal::apply_list(here, Internal::Operation::bundle, values);
}
inline Expr gather(const std::vector<Expr> &values, Internal::Here here = Internal::Here::now()) {
    return scatter(values, here);
}
template <typename... Rest, typename = Internal::IfExprs<Rest...>> Expr scatter(Expr first, Rest &&...rest) {
    return scatter(Internal::exprs(first, rest...), first.here);
}
template <typename... Rest, typename = Internal::IfExprs<Rest...>> Expr gather(Expr first, Rest &&...rest) {
    return scatter(Internal::exprs(first, rest...), first.here);
}

/// These give the first value, and print a line when that is computed.
inline Expr print_when(Expr condition, const std::vector<Expr> &words) {
    return Internal::call<Expr>(condition.here, kallitype_print_when, condition, words);
}
template <typename... Words> Expr print_when(Expr condition, Expr first, const Words &...rest) {
    return print_when({condition, condition.here}, Internal::words(first, rest...));
}
inline Expr print(const std::vector<Expr> &words, Internal::Here here = Internal::Here::now()) {
    return print_when(Internal::truth(true, here), words);
}
template <typename... Words> Expr print(Expr first, const Words &...rest) {
    return print(Internal::words(first, rest...), first.here);
}

/// Gives `value` if `condition` holds. Otherwise the pipeline fails with the words.
template <typename... Words> Expr require(Expr condition, const Expr &value, const Words &...words) {
    return Internal::call<Expr>(condition.here, kallitype_require, condition, value, Internal::words(words...));
}
inline Expr require(Expr condition, const std::vector<Expr> &value_and_words) {
    if (value_and_words.empty()) Internal::refuse(condition.here, "require needs a value");
    const std::vector<Expr> words(value_and_words.begin() + 1, value_and_words.end());
    return Internal::call<Expr>(condition.here, kallitype_require, condition, value_and_words[0], words);
}

/// A memoized Func is found again by all that it depends on, so it needs no tag.
template <typename... Keys> Expr memoize_tag(Expr value, const Keys &...keys) {
    return Internal::apply_list(value.here, Internal::Operation::memoize_tag, Internal::words(value, keys...));
}

/// These become constants when a pipeline is compiled.
inline Expr target_arch_is(Target::Arch arch) { return Internal::ask<Expr>(kallitype_ask_arch, arch); }
inline Expr target_os_is(Target::OS os) { return Internal::ask<Expr>(kallitype_ask_os, os); }
inline Expr target_has_feature(Target::Feature feature) { return Internal::ask<Expr>(kallitype_ask_feature, feature); }
inline Expr target_bits() { return Internal::ask<Expr>(kallitype_ask_bits); }
inline Expr target_natural_vector_size(Type type) { return Internal::ask<Expr>(kallitype_ask_vector_size, type); }
template <typename T> Expr target_natural_vector_size() { return target_natural_vector_size(type_of<T>()); }

} // namespace Halide

// Calls of C functions in expressions.
//
//     HalideExtern_2(float, blend, int, float);      now blend(x, 0.5f) is an Expr, if x is one
#pragma once

#include "operators.h"

namespace Halide::Internal {

/// Of Halide's node for calls, only the way to make one of a C function.
struct Call {
    enum CallType { Extern, PureExtern, ExternCPlusPlus };

    static Expr make(Type type, const std::string &name, const std::vector<Expr> &arguments, CallType kind,
                     Here here = Here::now()) {
        const NameMangling mangling = kind == ExternCPlusPlus ? NameMangling::CPlusPlus : NameMangling::C;
        return call<Expr>(here, kallitype_call_extern, type, name, arguments, kind == PureExtern, mangling);
    }
};

/// Nothing converts an argument of a C function, so each must have the type that is declared.
inline void check_argument(const char *function, size_t number, Type declared, const Expr &given,
                           Here here = Here::now()) {
    if (given.type() == declared) return;
    std::ostringstream message;
    message << function << " takes a " << declared << " as argument " << number << ", but is given a " << given.type();
    refuse(here, message.str());
}

template <typename Result, typename... Parameters>
Expr call_declared(const char *name, Call::CallType kind, const std::vector<Expr> &arguments, Here here) {
    const std::vector<Type> types = {type_of<Parameters>()...};
    for (size_t i = 0; i < types.size(); i++) check_argument(name, i + 1, types[i], arguments[i], here);
    return Call::make(type_of<Result>(), name, arguments, kind, here);
}

} // namespace Halide::Internal

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists.
#define KALLITYPE_LIST(...) __VA_ARGS__
#define KALLITYPE_EXTERN(kind, name, types, parameters, arguments) \
    inline Halide::Expr name(KALLITYPE_LIST parameters, Halide::Internal::Here here = Halide::Internal::Here::now()) { \
        return Halide::Internal::call_declared<KALLITYPE_LIST types>(#name, Halide::Internal::Call::kind, \
                                                                     {KALLITYPE_LIST arguments}, here); \
    }

#define KALLITYPE_EXTERN_1(kind, R, name, A) KALLITYPE_EXTERN(kind, name, (R, A), (const Halide::Expr &a), (a))
#define KALLITYPE_EXTERN_2(kind, R, name, A, B) \
    KALLITYPE_EXTERN(kind, name, (R, A, B), (const Halide::Expr &a, const Halide::Expr &b), (a, b))
#define KALLITYPE_EXTERN_3(kind, R, name, A, B, C) \
    KALLITYPE_EXTERN(kind, name, (R, A, B, C), (const Halide::Expr &a, const Halide::Expr &b, const Halide::Expr &c), \
                     (a, b, c))
#define KALLITYPE_EXTERN_4(kind, R, name, A, B, C, D) \
    KALLITYPE_EXTERN(kind, name, (R, A, B, C, D), \
                     (const Halide::Expr &a, const Halide::Expr &b, const Halide::Expr &c, const Halide::Expr &d), \
                     (a, b, c, d))
#define KALLITYPE_EXTERN_5(kind, R, name, A, B, C, D, E) \
    KALLITYPE_EXTERN(kind, name, (R, A, B, C, D, E), \
                     (const Halide::Expr &a, const Halide::Expr &b, const Halide::Expr &c, const Halide::Expr &d, \
                      const Halide::Expr &e), \
                     (a, b, c, d, e))
// NOLINTEND(bugprone-macro-parentheses)

#define HalideExtern_1(...) KALLITYPE_EXTERN_1(Extern, __VA_ARGS__)
#define HalideExtern_2(...) KALLITYPE_EXTERN_2(Extern, __VA_ARGS__)
#define HalideExtern_3(...) KALLITYPE_EXTERN_3(Extern, __VA_ARGS__)
#define HalideExtern_4(...) KALLITYPE_EXTERN_4(Extern, __VA_ARGS__)
#define HalideExtern_5(...) KALLITYPE_EXTERN_5(Extern, __VA_ARGS__)

/// Two calls of a pure function with the same arguments may be merged.
#define HalidePureExtern_1(...) KALLITYPE_EXTERN_1(PureExtern, __VA_ARGS__)
#define HalidePureExtern_2(...) KALLITYPE_EXTERN_2(PureExtern, __VA_ARGS__)
#define HalidePureExtern_3(...) KALLITYPE_EXTERN_3(PureExtern, __VA_ARGS__)
#define HalidePureExtern_4(...) KALLITYPE_EXTERN_4(PureExtern, __VA_ARGS__)
#define HalidePureExtern_5(...) KALLITYPE_EXTERN_5(PureExtern, __VA_ARGS__)

/// For a program's own macro, with more arguments than those have.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _halide_check_arg_type(type, name, given, number) Halide::Internal::check_argument(#name, number, type, given);

// The few helpers of `Halide::Internal` that ordinary programs use.
#pragma once

#include <atomic>
#include <cstring>
#include <fstream>
#include <functional>
#include <optional>

#include "operators.h"

namespace Halide::Internal {

// ---- Constants. An expression counts as one if it folds to one.

template <typename Number> Expr make_const(Type type, Number number) { return cast(type, Expr(value_of(number), {})); }
inline Expr make_zero(Type type) { return make_const(type, 0); }
inline Expr make_one(Type type) { return make_const(type, 1); }
inline Expr make_two(Type type) { return make_const(type, 2); }
inline Expr make_bool(bool value) { return truth(value); }
inline Expr const_true() { return truth(true); }
inline Expr const_false() { return truth(false); }

inline bool is_const(const Expr &expr) {
    return expr.defined() && ask<kallitype_value>(kallitype_expr_value, expr).ty.bits != 0;
}

template <typename T> std::optional<T> constant_as(const Expr &expr, bool (Type::*is_of_kind)() const) {
    if (!is_const(expr) || !(expr.type().*is_of_kind)()) return std::nullopt;
    return from_value<T>(ask<kallitype_value>(kallitype_expr_value, cast<T>(expr)));
}

inline std::optional<int64_t> as_const_int(const Expr &expr) { return constant_as<int64_t>(expr, &Type::is_int); }
inline std::optional<uint64_t> as_const_uint(const Expr &expr) { return constant_as<uint64_t>(expr, &Type::is_uint); }
inline std::optional<double> as_const_float(const Expr &expr) { return constant_as<double>(expr, &Type::is_float); }

inline bool is_const(const Expr &expr, int64_t number) {
    return is_const(expr) && as_const_float(cast<double>(expr)) == double(number);
}
inline bool is_const_zero(const Expr &expr) { return is_const(expr, 0); }
inline bool is_const_one(const Expr &expr) { return is_const(expr, 1); }

/// Only folds constants.
inline Expr simplify(const Expr &expr) {
    return is_const(expr) ? Expr(ask<kallitype_value>(kallitype_expr_value, expr), expr.here) : expr;
}
inline bool can_prove(const Expr &condition) { return is_const_one(condition); }
inline bool equal(const Expr &a, const Expr &b) { return a.same_as(b); }

// ---- Numbers.

template <typename To, typename From> To reinterpret_bits(const From &from) {
    static_assert(sizeof(To) == sizeof(From), "the types differ in size");
    To to;
    std::memcpy(static_cast<void *>(&to), static_cast<const void *>(&from), sizeof to);
    return to;
}

/// As the language's cast, under which a float that is out of range saturates.
template <typename To, typename From> To safe_numeric_cast(From from) {
    return from_value<To>(ask<kallitype_value>(kallitype_expr_value, make_const(type_of<To>(), from)));
}

/// As the language's `/` and `%`.
template <typename T> T div_imp(T a, T b) {
    return from_value<T>(ask<kallitype_value>(kallitype_expr_value, Expr(a) / Expr(b)));
}
template <typename T> T mod_imp(T a, T b) {
    return from_value<T>(ask<kallitype_value>(kallitype_expr_value, Expr(a) % Expr(b)));
}

// ---- Text.

inline std::string unique_name(const std::string &prefix) {
    static std::atomic<int> count;
    return prefix + "$" + std::to_string(count++);
}
inline std::string unique_name(char prefix) { return unique_name(std::string(1, prefix)); }

inline bool starts_with(const std::string &text, const std::string &start) {
    return text.compare(0, start.size(), start) == 0;
}
inline bool ends_with(const std::string &text, const std::string &end) {
    return text.size() >= end.size() && text.compare(text.size() - end.size(), end.size(), end) == 0;
}

inline std::vector<std::string> split_string(const std::string &text, const std::string &separator) {
    std::vector<std::string> parts;
    size_t start = 0;
    for (size_t found = 0; !separator.empty() && (found = text.find(separator, start)) != std::string::npos;
         start = found + separator.size())
        parts.push_back(text.substr(start, found - start));
    parts.push_back(text.substr(start));
    return parts;
}

inline std::string join_strings(const std::vector<std::string> &parts, const std::string &separator) {
    std::string text;
    for (size_t i = 0; i < parts.size(); i++) text += (i == 0 ? "" : separator) + parts[i];
    return text;
}

inline std::string replace_all(const std::string &text, const std::string &old, const std::string &replacement) {
    return join_strings(split_string(text, old), replacement);
}

inline std::string get_env_variable(const char *name) {
    const char *value = std::getenv(name);
    return value ? value : "";
}

// ---- Files.

inline bool file_exists(const std::string &path) { return std::ifstream(path).is_open(); }
inline void file_unlink(const std::string &path) { std::remove(path.c_str()); }

inline void assert_file_exists(const std::string &path, Here here = Here::now()) {
    if (!file_exists(path)) refuse(here, "there is no file " + path);
}

inline void assert_no_file_exists(const std::string &path, Here here = Here::now()) {
    if (file_exists(path)) refuse(here, "there is a file " + path);
}

inline void ensure_no_file_exists(const std::string &path, Here here = Here::now()) {
    file_unlink(path);
    assert_no_file_exists(path, here);
}

/// The compiler grows its own stack when it needs to.
inline void run_with_large_stack(const std::function<void()> &work) { work(); }

} // namespace Halide::Internal

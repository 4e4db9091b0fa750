// Expressions, variables, ranges and tuples.
#pragma once

#include "type.h"

namespace Halide {

namespace Internal {

/// As a base, it lets a program call `is_const` and the like on an Expr with no `Internal::`.
struct ExprBase {};

} // namespace Internal

/// It remembers the line at which it was made or last copied, which an error in an operation on it names.
class Expr : Internal::ExprBase {
    using Here = Internal::Here;

  public:
    Expr(Here here = Here::now()) : here(here) {}
    Expr(const Expr &other, Here here = Here::now()) : here(here), handle(other.handle) {}
    Expr(Expr &&other, Here here = Here::now()) noexcept : here(here), handle(std::move(other.handle)) {}
    Expr &operator=(const Expr &) = default;
    Expr &operator=(Expr &&) = default;
    ~Expr() = default;

    /// Of the numbers, only an `int` and the floats of up to 32 bits become an Expr unasked. Others keep their types if
    /// they are asked to.
    Expr(int32_t number, Here here = Here::now()) : Expr(Internal::value_of(number), here) {}
    Expr(float number, Here here = Here::now()) : Expr(Internal::value_of(number), here) {}
    Expr(float16_t number, Here here = Here::now()) : Expr(Internal::value_of(number), here) {}
    Expr(bfloat16_t number, Here here = Here::now()) : Expr(Internal::value_of(number), here) {}
    template <typename Number, std::enable_if_t<std::is_arithmetic_v<Number> && !std::is_same_v<Number, bool>, int> = 0>
    explicit Expr(Number number, Here here = Here::now()) : Expr(Internal::value_of(number), here) {}
#ifdef HALIDE_CPP_COMPILER_HAS_FLOAT16
    explicit Expr(_Float16 number, Here here = Here::now()) : Expr(float16_t(number), here) {}
#endif

    /// Text can only be part of a message.
    Expr(const std::string &text, Here here = Here::now())
        : Expr(Internal::call<Expr>(here, kallitype_word, text), here) {}

    /// A Var, a Param, a call and so on.
    template <typename Value, typename = decltype(&Value::as_expr)>
    Expr(const Value &value, Here here = Here::now()) : Expr(value.as_expr(here), here) {}

    template <typename Raw, std::enable_if_t<std::is_same_v<Raw, kallitype_expr>, int> = 0>
    explicit Expr(const Raw *raw, Here here) : here(here), handle(raw) {}
    explicit Expr(const kallitype_value &value, Here here)
        : Expr(Internal::call<Expr>(here, kallitype_constant, value), here) {}

    bool defined() const { return bool(handle); }
    Type type() const { return Internal::call<Type>(here, kallitype_expr_type, *this); }

    /// Expressions that have the same structure are the same.
    bool same_as(const Expr &other) const {
        return raw() == other.raw() ||
               (defined() && other.defined() && Internal::ask<bool>(kallitype_exprs_are_equal, *this, other));
    }

    const kallitype_expr *raw() const { return handle.raw(); }

    Here here;

  private:
    Internal::Handle<kallitype_expr> handle;
};

inline std::ostream &operator<<(std::ostream &stream, const Expr &expr) {
    return stream << (expr.defined() ? Internal::ask<std::string>(kallitype_expr_text, expr) : "(undefined)");
}

inline Expr Type::min() const { return Internal::ask<Expr>(kallitype_type_limit, *this, false); }
inline Expr Type::max() const { return Internal::ask<Expr>(kallitype_type_limit, *this, true); }

namespace Internal {

template <typename Wanted, typename... Given>
struct all_are_convertible : std::conjunction<std::is_convertible<Given, Wanted>...> {};

template <typename... Values> using IfExprs = std::enable_if_t<all_are_convertible<Expr, Values...>::value>;

template <typename... Values> std::vector<Expr> exprs(Values &&...values) {
    std::vector<Expr> list;
    list.reserve(sizeof...(values));
    (list.push_back(std::forward<Values>(values)), ...);
    return list;
}

/// The words of a message, among which any text or number will do.
template <typename... Words> std::vector<Expr> words(const Words &...each) {
    [[maybe_unused]] const auto word = [](const auto &value) {
        if constexpr (std::is_convertible_v<decltype(value), const char *>) {
            return Expr(std::string(value));
        } else {
            return Expr(value);
        }
    };
    return {word(each)...};
}

/// What a Var and an RVar share.
class Variable {
  public:
    const std::string &name() const { return label; }
    Expr as_expr(Here here) const { return {variable, here}; }
    const kallitype_expr *raw() const { return variable.raw(); }

  protected:
    explicit Variable(Expr given) : variable(std::move(given)), label(ask<std::string>(kallitype_var_name, variable)) {}
    explicit Variable(const std::string &name) : Variable(ask<Expr>(kallitype_var, name)) {}

    Expr variable;

  private:
    std::string label;
};

} // namespace Internal

/// Two with the same name are the same, and one with none is unlike any other.
class Var : public Internal::Variable {
  public:
    Var() : Variable(std::string()) {}
    Var(const std::string &name) : Variable(name) {}
    explicit Var(const kallitype_expr *raw) : Variable(Expr(raw, {})) {}

    static Var implicit(int index) { return Internal::ask<Var>(kallitype_implicit_var, index); }
    static Var outermost() { return Internal::ask<Var>(kallitype_outermost_var); }

    bool same_as(const Var &other) const { return variable.same_as(other.variable); }
    int implicit_index() const { return Internal::ask<int>(kallitype_var_implicit_index, *this); }
    bool is_implicit() const { return implicit_index() >= 0; }
    bool is_placeholder() const { return same_as(Internal::ask<Var>(kallitype_placeholder_var)); }
    static int implicit_index(const std::string &name) { return Var(name).implicit_index(); }
    static bool is_implicit(const std::string &name) { return Var(name).is_implicit(); }
    static bool is_placeholder(const std::string &name) { return Var(name).is_placeholder(); }
};

// NOLINTBEGIN(bugprone-reserved-identifier): the names are Halide's.
/// Stands for as many implicit variables as a call or a definition lacks.
inline const Var _ = Internal::ask<Var>(kallitype_placeholder_var);
inline const Var _0 = Var::implicit(0), _1 = Var::implicit(1), _2 = Var::implicit(2), _3 = Var::implicit(3),
                 _4 = Var::implicit(4), _5 = Var::implicit(5), _6 = Var::implicit(6), _7 = Var::implicit(7),
                 _8 = Var::implicit(8), _9 = Var::implicit(9);
// NOLINTEND(bugprone-reserved-identifier)

struct Range {
    Expr min, extent;

    Range() = default;
    Range(Expr min, Expr extent) : min(std::move(min)), extent(std::move(extent)) {}

    kallitype_range raw() const { return {min.raw(), extent.raw()}; }
};

using Region = std::vector<Range>;

class FuncRef;

/// The values of a Func that has several at each point.
class Tuple {
  public:
    explicit Tuple(Expr only) : Tuple(Internal::exprs(std::move(only))) {}
    template <typename... Rest, typename = Internal::IfExprs<Rest...>>
    Tuple(Expr first, Expr second, Rest &&...rest)
        : here(first.here), values(Internal::exprs(first, second, rest...)) {}
    explicit Tuple(const std::vector<Expr> &values, Internal::Here here = Internal::Here::now())
        : here(here), values(values) {
        if (values.empty()) Internal::refuse(here, "a Tuple needs at least one value");
    }
    Tuple(const FuncRef &call, Internal::Here here = Internal::Here::now());

    size_t size() const { return values.size(); }
    Expr &operator[](size_t index) { return values[checked(index)]; }
    Expr operator[](size_t index) const { return {values[checked(index)], here}; }
    const std::vector<Expr> &as_vector() const { return values; }

    Internal::Here here;

  private:
    size_t checked(size_t index) const {
        if (index >= size())
            Internal::refuse(here, "a Tuple of " + std::to_string(size()) + " has no value " + std::to_string(index));
        return index;
    }

    std::vector<Expr> values;
};

inline std::ostream &operator<<(std::ostream &stream, const Tuple &tuple) {
    for (size_t i = 0; i < tuple.size(); i++) stream << (i == 0 ? "(" : ", ") << tuple[i];
    return stream << ")";
}

} // namespace Halide

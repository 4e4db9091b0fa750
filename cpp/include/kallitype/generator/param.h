// `GeneratorParam`: a setting that is fixed when a generator runs.
#pragma once

#include <iomanip>
#include <limits>
#include <optional>

#include "part.h"

namespace Halide {
namespace Internal {

/// How the stub of a generator declares a setting.
struct SettingInStub {
    std::string type, initial;
    /// For an enumeration of its own, the names.
    std::vector<std::string> members;
};

class Setting {
  public:
    Setting(const Setting &) = delete;
    Setting &operator=(const Setting &) = delete;
    virtual ~Setting() = default;

    const std::string &name() const { return label; }

    /// The only texts that it takes, or none if it takes any.
    virtual std::vector<std::string> choices() const { return {}; }
    virtual void set_from_string(const std::string &text) = 0;
    virtual SettingInStub in_stub() const = 0;

  protected:
    explicit Setting(std::string name) : label(std::move(name)) { Parts::join(&Parts::settings, this, label); }
    explicit Setting(std::nullptr_t) {}

  private:
    std::string label;
};

/// Text that a setting takes for the value.
template <typename T> std::string setting_text(const T &value) {
    std::ostringstream text;
    if constexpr (std::is_arithmetic_v<T>) {
        text << std::setprecision(std::numeric_limits<double>::max_digits10) << +value;
    } else if constexpr (std::is_same_v<T, Target>) {
        text << value.to_string();
    } else if constexpr (std::is_same_v<T, Type>) {
        text << (value.is_bool() ? "bool" : ask<std::string>(kallitype_type_name, value));
    } else {
        text << value;
    }
    return text.str();
}

/// The name of a scalar type in C++.
inline std::string spelling_of(Type type) {
    if (type.is_bool()) return "bool";
    if (type.is_float()) return type.bits() == 32 ? "float" : "double";
    return setting_text(type) + "_t";
}

inline std::string quoted(const std::string &text) { return "R\"setting(" + text + ")setting\""; }

} // namespace Internal

/// `T` is a number, a `bool`, an enumeration, `std::string`, `Type`, `Target` or `LoopLevel`.
template <typename T> class GeneratorParam : public Internal::Setting {
    static constexpr bool is_number = std::is_arithmetic_v<T>;

  public:
    GeneratorParam(const std::string &name, const T &initial) : Setting(name), current(initial) {
        if constexpr (std::is_same_v<T, LoopLevel>) {
            // A level of its own, so that moving it does not move the one that it started as.
            current = LoopLevel();
            current.set(initial);
        }
    }
    GeneratorParam(const std::string &name, const T &initial, const T &least, const T &greatest)
        : Setting(name), current(initial), range({least, greatest}) {
        set(initial);
    }
    GeneratorParam(const std::string &name, const T &initial, const std::map<std::string, T> &names)
        : Setting(name), current(initial), names(names) {}

    /// One that the command line cannot name.
    explicit GeneratorParam(std::nullptr_t, const T &initial) : Setting(nullptr), current(initial) {}

    const T &value() const { return current; }
    operator T() const { return current; }

    Expr as_expr(Internal::Here here) const {
        static_assert(is_number, "only a number or a bool can be an Expr");
        return Expr(Internal::value_of(current), here);
    }

    void set(const T &changed) {
        if constexpr (is_number) {
            if (range && (changed < range->first || changed > range->second))
                Internal::refuse({}, "the GeneratorParam " + name() + " goes from " +
                                         Internal::setting_text(range->first) + " to " +
                                         Internal::setting_text(range->second) + ", so cannot be " +
                                         Internal::setting_text(changed));
        }
        if constexpr (std::is_same_v<T, LoopLevel>) {
            current.set(changed);
        } else {
            current = changed;
        }
    }

    std::vector<std::string> choices() const override {
        if constexpr (std::is_same_v<T, LoopLevel>) return {"root", "inlined"};
        std::vector<std::string> all;
        all.reserve(names.size());
        for (const auto &named : names) all.push_back(named.first);
        return all;
    }

    void set_from_string(const std::string &text) override {
        if (!names.empty()) {
            set(names.at(text));
        } else if constexpr (is_number) {
            const auto constant = Internal::ask<Expr>(kallitype_parse_setting, name(), type_of<T>(), text);
            set(Internal::from_value<T>(Internal::ask<kallitype_value>(kallitype_expr_value, constant)));
        } else if constexpr (std::is_same_v<T, Type>) {
            set(Internal::ask<Type>(kallitype_parse_type, text));
        } else if constexpr (std::is_same_v<T, LoopLevel>) {
            set(text == "root" ? LoopLevel::root() : LoopLevel::inlined());
        } else if constexpr (!std::is_enum_v<T>) {
            set(T(text));
        }
    }

    Internal::SettingInStub in_stub() const override {
        if constexpr (std::is_enum_v<T>) {
            const std::string type = "Enum_" + name();
            const auto is_current = [&](const auto &named) { return named.second == current; };
            const auto named = std::find_if(names.begin(), names.end(), is_current);
            return {type, named == names.end() ? "{}" : type + "::" + named->first, choices()};
        } else if constexpr (is_number) {
            return {Internal::spelling_of(type_of<T>()), Internal::setting_text(current), {}};
        } else if constexpr (std::is_same_v<T, LoopLevel>) {
            return {"Halide::LoopLevel",
                    current.is_root() ? "Halide::LoopLevel::root()" : "Halide::LoopLevel::inlined()",
                    {}};
        } else if constexpr (std::is_same_v<T, Type>) {
            return {"Halide::Type",
                    "Halide::Type(halide_type_code_t(" + std::to_string(current.code()) + "), " +
                        std::to_string(current.bits()) + ", 1)",
                    {}};
        } else {
            const std::string type = std::is_same_v<T, Target> ? "Halide::Target" : "std::string";
            return {type, type + "(" + Internal::quoted(Internal::setting_text(current)) + ")", {}};
        }
    }

  private:
    T current;
    std::optional<std::pair<T, T>> range;
    std::map<std::string, T> names;
};

namespace Internal {

template <typename T> constexpr bool is_setting = std::is_base_of_v<Setting, T>;

template <typename A, typename B>
using IfAnySetting = std::enable_if_t<(is_setting<A> || is_setting<B>) && !std::is_base_of_v<std::ios_base, A>>;

/// What an operand stands for. Beside an Expr, a setting is a literal as any number is.
template <typename T> const T &plain(const GeneratorParam<T> &setting) { return setting.value(); }
// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is used within the same expression.
template <typename T, typename = std::enable_if_t<!is_setting<T>>> const T &plain(const T &operand) { return operand; }

} // namespace Internal

// A setting becomes both a number and an Expr, so these say which is meant.
#define KALLITYPE_ON_SETTINGS(op) \
    template <typename A, typename B, typename = Internal::IfAnySetting<A, B>> \
    auto operator op(const A &a, const B &b)->decltype(Internal::plain(a) op Internal::plain(b)) { \
        return Internal::plain(a) op Internal::plain(b); \
    }

// clang-format off
KALLITYPE_ON_SETTINGS(+) KALLITYPE_ON_SETTINGS(-) KALLITYPE_ON_SETTINGS(*) KALLITYPE_ON_SETTINGS(/)
KALLITYPE_ON_SETTINGS(%) KALLITYPE_ON_SETTINGS(<) KALLITYPE_ON_SETTINGS(<=) KALLITYPE_ON_SETTINGS(>)
KALLITYPE_ON_SETTINGS(>=) KALLITYPE_ON_SETTINGS(==) KALLITYPE_ON_SETTINGS(!=) KALLITYPE_ON_SETTINGS(&&)
KALLITYPE_ON_SETTINGS(||) KALLITYPE_ON_SETTINGS(&) KALLITYPE_ON_SETTINGS(|) KALLITYPE_ON_SETTINGS(^)
KALLITYPE_ON_SETTINGS(<<) KALLITYPE_ON_SETTINGS(>>)
// clang-format on
#undef KALLITYPE_ON_SETTINGS

                template <typename T>
                auto operator!(const GeneratorParam<T> &setting) -> decltype(!setting.value()) {
    return !setting.value();
}
template <typename T> auto operator-(const GeneratorParam<T> &setting) -> decltype(-setting.value()) {
    return -setting.value();
}

template <typename T> std::ostream &operator<<(std::ostream &stream, const GeneratorParam<T> &setting) {
    return stream << setting.value();
}

template <typename A, typename B, typename = Internal::IfAnySetting<A, B>> auto min(const A &a, const B &b) {
    using std::min;
    return min(Internal::plain(a), Internal::plain(b));
}

template <typename A, typename B, typename = Internal::IfAnySetting<A, B>> auto max(const A &a, const B &b) {
    using std::max;
    return max(Internal::plain(a), Internal::plain(b));
}

} // namespace Halide

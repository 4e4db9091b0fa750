// Errors and warnings, and the place in the user's program that they name.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <sstream>
#include <string>

#if defined(__cpp_exceptions) && !defined(HALIDE_WITH_EXCEPTIONS)
#define HALIDE_WITH_EXCEPTIONS 1
#endif

namespace Halide {

class Error : public std::exception {
  public:
    explicit Error(std::string message) : message(std::move(message)) {}
    const char *what() const noexcept override { return message.c_str(); }

  private:
    std::string message;
};

/// A definition, a schedule or a target is at fault.
struct CompileError : Error {
    using Error::Error;
};

/// A pipeline has failed while running, or has refused its arguments.
struct RuntimeError : Error {
    using Error::Error;
};

/// A fault of Kallitype's.
struct InternalError : Error {
    using Error::Error;
};

inline bool exceptions_enabled() {
#ifdef __cpp_exceptions
    return true;
#else
    return false;
#endif
}

/// Takes the place of exceptions and of printing, for all but a `RuntimeError`.
class CompileTimeErrorReporter {
  public:
    virtual ~CompileTimeErrorReporter() = default;
    virtual void warning(const char *message) = 0;
    /// It must not return.
    virtual void error(const char *message) = 0;
};

namespace Internal {

/// A line of the user's program. As a default argument, `now()` is that of the call.
///
/// An operator can have no such argument. It takes an `Expr` by value, whose constructors have one.
struct Here {
    const char *file = nullptr;
    int line = 0;

    static constexpr Here now(const char *file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

    std::string prefix() const { return file ? std::string(file) + ":" + std::to_string(line) + ": " : ""; }
};

inline CompileTimeErrorReporter *error_reporter = nullptr;

template <typename Kind> [[noreturn]] void raise(const std::string &message) {
    if (error_reporter && !std::is_same_v<Kind, RuntimeError>) error_reporter->error(message.c_str());
#ifdef __cpp_exceptions
    throw Kind(message);
#else
    std::fprintf(stderr, "Error: %s\n", message.c_str());
    std::abort();
#endif
}

[[noreturn]] inline void refuse(Here here, const std::string &message) { raise<CompileError>(here.prefix() + message); }

/// `lines` ends in a newline.
inline void warn(const char *lines) {
    if (error_reporter) return error_reporter->warning(lines);
    std::fprintf(stderr, "Warning: %s", lines);
}

/// What follows `user_error`, `user_assert` or `user_warning`.
class Message {
  public:
    explicit Message(const char *start = "", Here here = Here::now()) { stream << here.prefix() << start; }

    template <typename Value> Message &operator<<(const Value &value) {
        stream << value;
        return *this;
    }

    std::string text() const { return stream.str(); }

  private:
    std::ostringstream stream;
};

/// `&` binds more loosely than `<<`, so these get the whole message.
template <typename Kind> struct Raise {
    [[noreturn]] void operator&(const Message &message) const { raise<Kind>(message.text()); }
};

struct Warn {
    void operator&(const Message &message) const { warn((message.text() + "\n").c_str()); }
};

} // namespace Internal

inline void set_custom_compile_time_error_reporter(CompileTimeErrorReporter *reporter) {
    Internal::error_reporter = reporter;
}

} // namespace Halide

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier): each ends where the user's `<<` begins.
#define KALLITYPE_ASSERT(Kind, condition) \
    (condition) \
        ? (void)0 \
        : ::Halide::Internal::Raise<::Halide::Kind>() & ::Halide::Internal::Message(#condition " does not hold: ")
#define user_error ::Halide::Internal::Raise<::Halide::CompileError>() & ::Halide::Internal::Message()
#define internal_error ::Halide::Internal::Raise<::Halide::InternalError>() & ::Halide::Internal::Message()
#define user_warning ::Halide::Internal::Warn() & ::Halide::Internal::Message()
#define user_assert(condition) KALLITYPE_ASSERT(CompileError, condition)
#define internal_assert(condition) KALLITYPE_ASSERT(InternalError, condition)
#define _halide_user_assert(condition) user_assert(condition)
#define _halide_user_error user_error
#define _halide_internal_assert(condition) internal_assert(condition)
#define _halide_internal_error internal_error
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

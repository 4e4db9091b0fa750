// What the tests of the C++ interface are written with.
#pragma once

#include <map>
#include <stdexcept>
#include <string>

inline std::map<std::string, void (*)()> tests;

#define TEST(name) \
    static void name(); \
    static const bool name##_is_listed = tests.emplace(#name, name).second; \
    static void name()

inline void check(bool holds, const std::string &claim, const char *file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
    if (!holds) throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": " + claim);
}

#define CHECK(...) check(bool(__VA_ARGS__), #__VA_ARGS__)

inline bool has(const std::string &text, const std::string &part) { return text.find(part) != std::string::npos; }

/// The statement throws `Error`, whose message has the words and names this very line.
#define CHECK_REFUSED(Error, words, ...) \
    do { \
        std::string message = "nothing is thrown"; \
        try { \
            __VA_ARGS__; \
        } catch (const Error &error) { \
            message = error.what(); \
        } \
        check(has(message, words) && has(message, __FILE_NAME__ ":" + std::to_string(__LINE__)), message); \
    } while (false)

// Calls a function of kallitype.h with C++ values, and turns its failure into an exception.
//
//     call<std::string>(here, kallitype_func_name, func)
//
// A class is passed as what its `raw()` gives, and a result is made by the constructor that takes what C gave.
#pragma once

#include <cstdlib>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../kallitype.h"
#include "enums.h"
#include "error.h"

namespace Halide::Internal {

/// Owns one reference to an object of the library's, or is null.
template <typename Object> class Handle {
  public:
    Handle() = default;
    explicit Handle(const Object *borrowed) : object(borrowed) { kallitype_retain(object); }
    Handle(const Handle &other) : Handle(other.object) {}
    Handle(Handle &&other) noexcept : object(std::exchange(other.object, nullptr)) {}
    ~Handle() { kallitype_release(object); }

    Handle &operator=(Handle other) noexcept {
        std::swap(object, other.object);
        return *this;
    }

    const Object *raw() const { return object; }
    explicit operator bool() const { return object != nullptr; }

  private:
    const Object *object = nullptr;
};

inline void *grown(void *memory, size_t bytes) {
    void *larger = std::realloc(memory, bytes);
    if (!larger) refuse({}, "out of memory");
    return larger;
}

/// Plain values, which become the list of kallitype.h that has such items. Each kind of `std::vector` would cost every
/// file that uses it some eighty functions to compile.
template <typename Item> class RawList {
  public:
    RawList() = default;
    RawList(std::initializer_list<Item> given) {
        for (const Item &item : given) push_back(item);
    }
    RawList(RawList &&other) noexcept { *this = std::move(other); }
    ~RawList() { std::free(static_cast<void *>(items)); }

    RawList &operator=(RawList &&other) noexcept {
        std::swap(items, other.items);
        std::swap(count, other.count);
        return *this;
    }

    void push_back(Item item) {
        // The room doubles at each power of two.
        if ((count & (count - 1)) == 0) {
            items = static_cast<Item *>(grown(static_cast<void *>(items), 2 * (count + 1) * sizeof(Item[1])));
        }
        items[count++] = item;
    }

    size_t size() const { return count; }
    const Item &operator[](size_t index) const { return items[index]; }
    const Item *begin() const { return items; }
    const Item *end() const { return items + count; }

    template <typename List, typename = decltype(List::items)> operator List() const { return {items, count}; }

  private:
    Item *items = nullptr;
    size_t count = 0;
};

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the result is an argument of the same call.
template <typename Item> const RawList<Item> &raw_of(const RawList<Item> &list) { return list; }

inline kallitype_text raw_of(const std::string &text) { return {text.data(), text.size()}; }

inline RawList<kallitype_setting> raw_of(const std::map<std::string, std::string> &settings) {
    RawList<kallitype_setting> list;
    for (const auto &[key, value] : settings) list.push_back({raw_of(key), raw_of(value)});
    return list;
}

template <typename Value, typename = void> constexpr bool has_raw = false;
template <typename Value> constexpr bool has_raw<Value, std::void_t<decltype(&Value::raw)>> = true;

template <typename Value> auto raw_of(const Value &value) {
    if constexpr (std::is_enum_v<Value>) {
        return int32_t(value);
    } else if constexpr (has_raw<Value>) {
        return value.raw();
    } else {
        return value;
    }
}

template <typename Item> auto raw_of(const std::vector<Item> &items) {
    RawList<decltype(raw_of(items[0]))> list;
    for (const Item &item : items) list.push_back(raw_of(item));
    return list;
}

template <typename Result> struct Cook {
    template <typename Raw> static Result from(const Raw &raw, Here here) {
        if constexpr (std::is_class_v<Result> && std::is_constructible_v<Result, Raw, Here>) {
            return Result(raw, here);
        } else {
            return Result(raw);
        }
    }
};

template <> struct Cook<std::string> {
    static std::string from(kallitype_text text, Here) { return {text.bytes, text.count}; }
};

template <typename Item> struct Cook<std::vector<Item>> {
    template <typename List> static std::vector<Item> from(List list, Here here) {
        std::vector<Item> items;
        items.reserve(list.count);
        for (size_t i = 0; i < list.count; i++) items.push_back(Cook<Item>::from(list.items[i], here));
        return items;
    }
};

template <> struct Cook<std::map<std::string, std::string>> {
    static std::map<std::string, std::string> from(kallitype_setting_list list, Here here) {
        std::map<std::string, std::string> settings;
        for (size_t i = 0; i < list.count; i++)
            settings[Cook<std::string>::from(list.items[i].key, here)] =
                Cook<std::string>::from(list.items[i].value, here);
        return settings;
    }
};

/// One call, whose result is alive for as long as this is.
class Caller {
  public:
    explicit Caller(Here here) : state{here.file, here.line, kallitype_while_compiling, nullptr, nullptr, nullptr} {}
    Caller(const Caller &) = delete;
    Caller &operator=(const Caller &) = delete;
    ~Caller() { kallitype_end(&state); }

    /// Reports any warnings, and throws any error.
    void check() const {
        if (state.warnings) warn(state.warnings);
        if (!state.error) return;
        if (state.stage == kallitype_while_running) raise<RuntimeError>(state.error);
        if (state.stage == kallitype_internal_fault) raise<InternalError>(state.error);
        raise<CompileError>(state.error);
    }

    kallitype_caller state;
};

template <typename Result = void, typename Function, typename... Arguments>
Result call(Here here, Function function, const Arguments &...arguments) {
    Caller caller(here);
    if constexpr (std::is_void_v<Result>) {
        function(&caller.state, raw_of(arguments)...);
        caller.check();
    } else {
        const auto raw = function(&caller.state, raw_of(arguments)...);
        caller.check();
        return Cook<Result>::from(raw, here);
    }
}

/// For a question, whose answer does not depend on who asks.
template <typename Result, typename Function, typename... Arguments>
Result ask(Function function, const Arguments &...arguments) {
    return call<Result>(Here(), function, arguments...);
}

} // namespace Halide::Internal

// What a run takes and gives: handlers, C functions, buffers, and compiled pipelines that take arguments.
#pragma once

#include <functional>

#include "parameter.h"

namespace Halide {

class Pipeline;

/// Functions of the program's that serve a run in place of Kallitype's own.
struct JITHandlers {
    using Task = int (*)(JITUserContext *, int, uint8_t *);

    void (*custom_print)(JITUserContext *, const char *) = nullptr;
    void *(*custom_malloc)(JITUserContext *, size_t) = nullptr;
    void (*custom_free)(JITUserContext *, void *) = nullptr;
    int (*custom_do_task)(JITUserContext *, Task, int, uint8_t *) = nullptr;
    int (*custom_do_par_for)(JITUserContext *, Task, int, int, uint8_t *) = nullptr;
    /// With this, a run that fails throws nothing.
    void (*custom_error)(JITUserContext *, const char *) = nullptr;
    int32_t (*custom_trace)(JITUserContext *, const halide_trace_event_t *) = nullptr;

    /// Kallitype loads the drivers and owns their contexts, so a run with any of these is refused.
    void *(*custom_get_symbol)(const char *) = nullptr;
    void *(*custom_load_library)(const char *) = nullptr;
    void *(*custom_get_library_symbol)(void *, const char *) = nullptr;
    int32_t (*custom_cuda_acquire_context)(JITUserContext *, void **, bool) = nullptr;
    int32_t (*custom_cuda_release_context)(JITUserContext *) = nullptr;
    int32_t (*custom_cuda_get_stream)(JITUserContext *, void *, void **) = nullptr;
};

/// Given to each handler. Derive from it to pass them more. Its own handlers come before those of the pipeline.
struct JITUserContext {
    JITHandlers handlers;
};

/// The results of a run: a buffer for each value of each output.
class Realization {
  public:
    template <typename T, int Dims, typename... Rest,
              typename = std::enable_if_t<Internal::all_are_convertible<Buffer<>, Rest &...>::value>>
    Realization(Buffer<T, Dims> &first, Rest &&...rest) : buffers{first, rest...} {}
    explicit Realization(const Buffer<> &only) : buffers{only} {}
    explicit Realization(std::initializer_list<Buffer<>> buffers) : buffers(buffers) {}
    explicit Realization(std::vector<Buffer<>> buffers) : buffers(std::move(buffers)) {}

    size_t size() const { return buffers.size(); }
    const Buffer<> &operator[](size_t index) const { return buffers[checked(index)]; }
    Buffer<> &operator[](size_t index) { return buffers[checked(index)]; }

    template <typename T, int Dims> operator Buffer<T, Dims>() const {
        if (size() != 1)
            Internal::refuse({}, "a Realization of " + std::to_string(size()) +
                                     " buffers is taken for one; pick it by its index");
        return buffers[0].as<T, Dims>();
    }

    int device_sync(void *context = nullptr) {
        for (Buffer<> &buffer : buffers)
            if (const int status = buffer.device_sync(context)) return status;
        return 0;
    }

  private:
    size_t checked(size_t index) const {
        if (index >= size())
            Internal::refuse({},
                             "a Realization of " + std::to_string(size()) + " has no buffer " + std::to_string(index));
        return index;
    }

    std::vector<Buffer<>> buffers;
};

/// What a pipeline calls by a name: a C function, or as an extern stage another pipeline.
class JITExtern {
  public:
    template <typename Result, typename... Parameters>
    explicit JITExtern(Result (*function)(Parameters...)) : function(reinterpret_cast<void *>(function)) {}
    explicit JITExtern(const Pipeline &pipeline);

    kallitype_extern named(const std::string &name) const { return {Internal::raw_of(name), function, stage.raw()}; }

  private:
    void *function = nullptr;
    Internal::Handle<kallitype_callable> stage;
};

namespace Internal {

/// Settings of the whole process.
class JITSharedRuntime {
  public:
    /// These serve where a context and a pipeline have none. It gives the earlier ones.
    static JITHandlers set_default_handlers(const JITHandlers &handlers) {
        return std::exchange(default_handlers, handlers);
    }

    /// Fills the gaps among the context's handlers.
    static void populate_jit_handlers(JITUserContext *context, const JITHandlers &handlers) {
        context->handlers = first_of(context->handlers, first_of(handlers, default_handlers));
    }

    /// Zero stands for the default.
    static void memoization_cache_set_size(int64_t bytes) {
        call({}, kallitype_set_memoization_limit, uint64_t(bytes ? bytes : DEFAULT_CACHE_BYTES));
    }
    static void memoization_cache_evict(uint64_t key) { call({}, kallitype_evict_memoized, key); }
    /// Memory that is freed on a device is always kept for reuse, so this can only give back what is kept now.
    static void reuse_device_allocations(bool reuses) {
        if (!reuses) release_all();
    }
    static void release_all() { call({}, kallitype_release_cached_memory); }

    static int get_num_threads() { return ask<int>(kallitype_thread_count); }
    static int set_num_threads(int count, Here here = Here::now()) {
        const int earlier = get_num_threads();
        call(here, kallitype_set_thread_count, count);
        return earlier;
    }

  private:
    static constexpr int64_t DEFAULT_CACHE_BYTES = 64 << 20;

    static JITHandlers first_of(JITHandlers preferred, const JITHandlers &others) {
        if (preferred.custom_get_symbol || preferred.custom_load_library || preferred.custom_get_library_symbol ||
            preferred.custom_cuda_acquire_context || preferred.custom_cuda_release_context ||
            preferred.custom_cuda_get_stream)
            refuse(
                {},
                "the JIT takes no handlers for libraries, symbols or CUDA contexts; compile ahead of time to use one");
        const auto fill = [&](auto handler) {
            if (!(preferred.*handler)) preferred.*handler = others.*handler;
        };
        fill(&JITHandlers::custom_print);
        fill(&JITHandlers::custom_malloc);
        fill(&JITHandlers::custom_free);
        fill(&JITHandlers::custom_do_task);
        fill(&JITHandlers::custom_do_par_for);
        fill(&JITHandlers::custom_error);
        fill(&JITHandlers::custom_trace);
        return preferred;
    }

    static inline JITHandlers default_handlers;
};

/// The handlers and the functions that belong to a pipeline.
struct JITSettings {
    JITHandlers handlers;
    std::map<std::string, JITExtern> externs;
};

/// One compile or run, with all that serves it.
class Run {
  public:
    Run(const JITSettings &settings, JITUserContext *given, const Target &target)
        : context(given ? given : &own_context), target(target) {
        if (given) own_context.handlers = given->handlers;
        JITSharedRuntime::populate_jit_handlers(&own_context, settings.handlers);
        const JITHandlers &all = own_context.handlers;
        // The two kinds of function differ only in what their first parameter points to.
        const auto untyped = [](auto &to, auto handler) {
            to = reinterpret_cast<std::remove_reference_t<decltype(to)>>(handler);
        };
        handlers.user_context = context;
        untyped(handlers.print, all.custom_print);
        untyped(handlers.malloc, all.custom_malloc);
        untyped(handlers.free, all.custom_free);
        untyped(handlers.do_task, all.custom_do_task);
        untyped(handlers.do_par_for, all.custom_do_par_for);
        untyped(handlers.trace, all.custom_trace);
        for (const auto &[name, function] : settings.externs) externs.push_back(function.named(name));
    }
    Run(const Run &) = delete;
    Run &operator=(const Run &) = delete;
    ~Run() = default;

    kallitype_setup raw() const { return {target.raw(), externs, &handlers}; }

    /// Says whether the call has succeeded. A failure of the run goes to the handler of errors, or else is thrown.
    bool succeeded(const Caller &caller) const {
        if (!caller.state.error || caller.state.stage != kallitype_while_running ||
            !own_context.handlers.custom_error) {
            caller.check();
            return true;
        }
        own_context.handlers.custom_error(context, caller.state.error);
        return false;
    }

    template <typename Function, typename Subject, typename... Arguments>
    bool attempt(Here here, Function function, const Subject *subject, const Arguments &...arguments) const {
        Caller caller(here);
        function(&caller.state, subject, raw(), raw_of(arguments)...);
        return succeeded(caller);
    }

  private:
    JITUserContext own_context;
    JITUserContext *context;
    Target target;
    kallitype_handlers handlers = {};
    RawList<kallitype_extern> externs;
};

/// Any form of buffer, lent for one call.
template <typename Given> kallitype_loan loan_of_any(const Given &buffer) {
    if constexpr (std::is_base_of_v<SharedBuffer, Given>) {
        return buffer.loan();
    } else if constexpr (std::is_base_of_v<Runtime::Internal::Storage, Given>) {
        return loan_of(buffer);
    } else {
        return {const_cast<halide_buffer_t *>(buffer), nullptr, nullptr, nullptr};
    }
}

template <typename Given>
constexpr bool is_buffer =
    std::is_base_of_v<SharedBuffer, Given> || std::is_base_of_v<Runtime::Internal::Storage, Given> ||
    std::is_same_v<Given, halide_buffer_t *> || std::is_same_v<Given, const halide_buffer_t *>;

/// The buffers that a run fills.
class Outputs {
  public:
    template <typename... Buffers, typename = std::enable_if_t<(sizeof...(Buffers) > 0) && (is_buffer<Buffers> && ...)>>
    Outputs(const Buffers &...buffers) : loans{loan_of_any(buffers)...} {}

    Outputs(const Realization &realization) {
        for (size_t i = 0; i < realization.size(); i++) loans.push_back(realization[i].loan());
    }

    RawList<kallitype_loan> loans;
};

} // namespace Internal

/// A compiled pipeline that takes its arguments in each call, and then its outputs. It gives zero for success.
class Callable {
  public:
    Callable() = default;
    Callable(Internal::Handle<kallitype_callable> handle, Internal::JITSettings settings, Internal::Here here)
        : handle(std::move(handle)), settings(std::make_shared<Internal::JITSettings>(std::move(settings))),
          here(here) {}

    bool defined() const { return bool(handle); }
    const kallitype_callable *raw() const { return handle.raw(); }

    template <typename... Arguments> int operator()(const Arguments &...arguments) const {
        return call_in(nullptr, arguments...);
    }

    template <typename Context, typename... Arguments,
              typename = std::enable_if_t<std::is_base_of_v<JITUserContext, Context>>>
    int operator()(Context *context, const Arguments &...arguments) const {
        return call_in(context, arguments...);
    }

    template <typename... Arguments> std::function<int(Arguments...)> make_std_function() const {
        return [callable = *this](Arguments... arguments) { return callable(arguments...); };
    }

  private:
    template <typename Given> static kallitype_argument argument_of(const Given &given) {
        if constexpr (Internal::is_buffer<Given>) {
            return {{}, Internal::loan_of_any(given)};
        } else {
            return {Internal::value_of(given), {}};
        }
    }

    template <typename... Arguments> int call_in(JITUserContext *context, const Arguments &...arguments) const {
        if (!defined()) Internal::refuse({}, "an undefined Callable is called");
        const kallitype_argument list[] = {argument_of(arguments)..., {}};
        const Internal::Run run(*settings, context, Target());
        const bool succeeded =
            run.attempt(here, kallitype_call, raw(), kallitype_argument_list{list, sizeof...(arguments)});
        return succeeded ? halide_error_code_success : halide_error_code_generic_error;
    }

    Internal::Handle<kallitype_callable> handle;
    std::shared_ptr<const Internal::JITSettings> settings;
    Internal::Here here;
};

} // namespace Halide

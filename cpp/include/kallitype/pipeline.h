// Pipelines, and the methods for running and compiling that a Func has too.
#pragma once

#include <fstream>
#include <functional>

#include "jit.h"
#include "module.h"

namespace Halide {

struct AutoschedulerParams {
    std::string name;
    std::map<std::string, std::string> extra;

    AutoschedulerParams() = default;
    AutoschedulerParams(std::string name, std::map<std::string, std::string> extra = {})
        : name(std::move(name)), extra(std::move(extra)) {}
};

struct AutoSchedulerResults {
    Target target;
    AutoschedulerParams autoscheduler_params;
    /// It is Python.
    std::string schedule_source;
};

class Pipeline;

using AutoSchedulerFn =
    std::function<void(const Pipeline &, const Target &, const AutoschedulerParams &, AutoSchedulerResults *)>;

/// Accepts the name of any of Halide's autoschedulers, which one that is built in answers to.
inline void load_plugin(const std::string &library, Internal::Here here = Internal::Here::now()) {
    Internal::call(here, kallitype_load_plugin, library);
}

namespace Internal {

/// What the copies of a Pipeline share.
struct PipelineState {
    Handle<kallitype_pipeline> handle;
    JITSettings settings;
};

/// `Self::state(here)` is that of the pipeline.
template <typename Self> class Compilable {
    using Arguments = std::vector<Argument>;
    using Sizes = std::vector<int32_t>;

  public:
    using RealizationArg = Outputs;

    /// Computes each output from zero up to `sizes`, into new buffers.
    Realization realize(const Sizes &sizes = {}, const Target &target = Target(), Here here = Here::now()) const {
        return realize(nullptr, sizes, target, here);
    }
    Realization realize(JITUserContext *context, const Sizes &sizes = {}, const Target &target = Target(),
                        Here here = Here::now()) const {
        const Run run(state(here).settings, context, target);
        Caller caller(here);
        const kallitype_buffer_list made = kallitype_realize(&caller.state, handle(here), run.raw(), raw_of(sizes));
        if (!run.succeeded(caller)) return blank_results(sizes, here);
        const auto used = ask<Target>(kallitype_last_target, handle(here));
        std::vector<Buffer<>> buffers;
        buffers.reserve(made.count);
        for (size_t i = 0; i < made.count; i++) buffers.emplace_back(made.items[i], used);
        return Realization(buffers);
    }

    /// Fills buffers of the program's. If any has no memory, nothing is computed, and it takes the shape that it needs.
    void realize(const Outputs &outputs, const Target &target = Target(), Here here = Here::now()) const {
        realize(nullptr, outputs, target, here);
    }
    void realize(JITUserContext *context, const Outputs &outputs, const Target &target = Target(),
                 Here here = Here::now()) const {
        Run(state(here).settings, context, target).attempt(here, kallitype_fill, handle(here), outputs.loans);
    }

    /// Binds each input that has no buffer to a new one, as large as those outputs need.
    void infer_input_bounds(const Sizes &sizes, const Target &target = Target(), Here here = Here::now()) const {
        infer_input_bounds(nullptr, sizes, target, here);
    }
    void infer_input_bounds(const Outputs &outputs, const Target &target = Target(), Here here = Here::now()) const {
        infer_input_bounds(nullptr, outputs, target, here);
    }
    void infer_input_bounds(JITUserContext *context, const Sizes &sizes, const Target &target = Target(),
                            Here here = Here::now()) const {
        Run(state(here).settings, context, target)
            .attempt(here, kallitype_infer_input_bounds, handle(here), kallitype_loan_list{}, sizes);
    }
    void infer_input_bounds(JITUserContext *context, const Outputs &outputs, const Target &target = Target(),
                            Here here = Here::now()) const {
        Run(state(here).settings, context, target)
            .attempt(here, kallitype_infer_input_bounds, handle(here), outputs.loans, Sizes());
    }

    void compile_jit(const Target &target = get_jit_target_from_environment(), Here here = Here::now()) const {
        Run(state(here).settings, nullptr, target).attempt(here, kallitype_compile, handle(here));
    }

    Callable compile_to_callable(const Arguments &arguments, const Target &target = get_jit_target_from_environment(),
                                 Here here = Here::now()) const {
        const Run run(state(here).settings, nullptr, target);
        return {call<Handle<kallitype_callable>>(here, kallitype_new_callable, handle(here), run,
                                                 parameters(arguments, here)),
                state(here).settings, here};
    }

    JITHandlers &jit_handlers(Here here = Here::now()) { return state(here).settings.handlers; }
    void invalidate_cache(Here here = Here::now()) { call(here, kallitype_pipeline_invalidate, handle(here)); }

    /// The inputs and then the parameters, each in the order of their names.
    Arguments infer_arguments(Here here = Here::now()) const {
        return call<Arguments>(here, kallitype_pipeline_arguments, handle(here));
    }

    void print_loop_nest(Here here = Here::now()) const {
        std::fputs(call<std::string>(here, kallitype_pipeline_loop_nest, handle(here)).c_str(), stderr);
    }

    Module compile_to_module(const Arguments &arguments, const std::string &name = "", const Target &target = Target(),
                             LinkageType linkage = LinkageType::ExternalPlusMetadata, Here here = Here::now()) const {
        return call<Module>(here, kallitype_pipeline_module, handle(here), parameters(arguments, here), name, target,
                            linkage);
    }

    void compile_to(const OutputFiles &files, const Arguments &arguments, const std::string &name,
                    const Target &target = Target(), Here here = Here::now()) const {
        module_for(arguments, name, target, here).compile(files, here);
    }

/// Writes one kind of file. The function's name is that of the first output, unless it is given.
#define KALLITYPE_COMPILE_TO(method, kind) \
    void method(const std::string &path, const Arguments &arguments, const std::string &name, \
                const Target &target = Target(), Here here = Here::now()) const { \
        compile_to({{OutputFileType::kind, path}}, arguments, name, target, here); \
    } \
    void method(const std::string &path, const Arguments &arguments, const Target &target = Target(), \
                Here here = Here::now()) const { \
        compile_to({{OutputFileType::kind, path}}, arguments, "", target, here); \
    }

    KALLITYPE_COMPILE_TO(compile_to_assembly, assembly)
    KALLITYPE_COMPILE_TO(compile_to_bitcode, bitcode)
    KALLITYPE_COMPILE_TO(compile_to_c, c_source)
    KALLITYPE_COMPILE_TO(compile_to_header, c_header)
    KALLITYPE_COMPILE_TO(compile_to_llvm_assembly, llvm_assembly)
    KALLITYPE_COMPILE_TO(compile_to_object, object)
#undef KALLITYPE_COMPILE_TO

    /// These write a header too. The names of the files start with `prefix`.
    void compile_to_file(const std::string &prefix, const Arguments &arguments, const std::string &name = "",
                         const Target &target = Target(), Here here = Here::now()) const {
        write_with_header(OutputFileType::object, prefix, arguments, name, {target}, {}, here);
    }
    void compile_to_static_library(const std::string &prefix, const Arguments &arguments, const std::string &name = "",
                                   const Target &target = Target(), Here here = Here::now()) const {
        write_with_header(OutputFileType::static_library, prefix, arguments, name, {target}, {}, here);
    }
    void compile_to_multitarget_static_library(const std::string &prefix, const Arguments &arguments,
                                               const std::vector<Target> &targets, Here here = Here::now()) const {
        write_with_header(OutputFileType::static_library, prefix, arguments, "", targets, {}, here);
    }
    void compile_to_multitarget_object_files(const std::string &prefix, const Arguments &arguments,
                                             const std::vector<Target> &targets,
                                             const std::vector<std::string> &suffixes, Here here = Here::now()) const {
        write_with_header(OutputFileType::object, prefix, arguments, "", targets, suffixes, here);
    }

    void compile_to_lowered_stmt(const std::string &path, const Arguments &, StmtOutputFormat format = Text,
                                 const Target &target = Target(), Here here = Here::now()) const {
        const auto text = call<std::string>(here, kallitype_pipeline_lowered, handle(here), format, target);
        if (!(std::ofstream(path) << text << std::flush)) refuse(here, path + " cannot be written");
    }

  private:
    PipelineState &state(Here here) const { return static_cast<const Self &>(*this).state(here); }
    const kallitype_pipeline *handle(Here here) const { return state(here).handle.raw(); }

    /// An argument that was only described is the pipeline's of that name, or else one that it does not use.
    std::vector<Parameter> parameters(const Arguments &arguments, Here here) const {
        std::vector<Parameter> all;
        for (const Argument &argument : arguments) {
            Parameter found = argument.parameter;
            for (const Argument &used : found.defined() ? Arguments() : infer_arguments(here))
                if (used.name == argument.name) found = used.parameter;
            all.push_back(found.defined() ? found
                                          : Parameter(argument.type, argument.is_buffer(), argument.dimensions,
                                                      argument.name, here));
        }
        return all;
    }

    Module module_for(const Arguments &arguments, const std::string &name, const Target &target, Here here) const {
        return compile_to_module(arguments, name, target, LinkageType::ExternalPlusMetadata, here);
    }

    void write_with_header(OutputFileType kind, const std::string &prefix, const Arguments &arguments,
                           const std::string &name, const std::vector<Target> &targets,
                           const std::vector<std::string> &suffixes, Here here) const {
        std::vector<Module> modules;
        for (const Target &target : targets) modules.push_back(module_for(arguments, name, target, here));
        call(here, kallitype_write_with_header, modules, kind, prefix, suffixes);
    }

    /// What a run gives after the handler of errors has heard of its failure. The buffers have no memory.
    Realization blank_results(const Sizes &sizes, Here here) const {
        std::vector<Buffer<>> buffers;
        for (const auto &output : ask<std::vector<Handle<kallitype_func>>>(kallitype_pipeline_outputs, handle(here)))
            for (const Type &type : ask<std::vector<Type>>(kallitype_func_types, output))
                buffers.emplace_back(type, nullptr, sizes);
        return Realization(buffers);
    }
};

} // namespace Internal

/// Some output Funcs. Its copies are the same pipeline.
class Pipeline : public Internal::Compilable<Pipeline> {
    using Here = Internal::Here;

  public:
    Pipeline() = default;
    Pipeline(const Func &output, Here here = Here::now());
    Pipeline(const std::vector<Func> &outputs, Here here = Here::now());
    explicit Pipeline(const kallitype_pipeline *raw) : shared(std::make_shared<Internal::PipelineState>()) {
        shared->handle = Internal::Handle<kallitype_pipeline>(raw);
    }

    bool defined() const { return shared != nullptr; }
    const kallitype_pipeline *raw() const { return shared ? shared->handle.raw() : nullptr; }

    Internal::PipelineState &state(Here here) const {
        if (!shared) Internal::refuse(here, "an undefined Pipeline is used");
        return *shared;
    }

    std::vector<Func> outputs() const;
    /// Producers are numbered before their consumers.
    Func get_func(size_t index, Here here = Here::now()) const;

    /// Lets `apply_autoscheduler` find one of the program's own.
    static void add_autoscheduler(const std::string &name, const AutoSchedulerFn &schedule, Here here = Here::now()) {
        if (!own_autoschedulers().emplace(name, schedule).second)
            Internal::refuse(here, "there is already an autoscheduler named " + name);
    }

    AutoSchedulerResults apply_autoscheduler(const Target &target, const AutoschedulerParams &params,
                                             Here here = Here::now()) const {
        AutoSchedulerResults results{target, params, ""};
        if (const auto own = own_autoschedulers().find(params.name); own != own_autoschedulers().end()) {
            own->second(*this, target, params, &results);
        } else {
            results.schedule_source =
                Internal::call<std::string>(here, kallitype_autoschedule, *this, target, params.name, params.extra);
        }
        return results;
    }

    /// Makes a run fail with the words unless `condition` holds of its arguments.
    void add_requirement(const Expr &condition, const std::vector<Expr> &words, Here here = Here::now()) {
        Internal::call(here, kallitype_pipeline_require, *this, condition, words);
    }
    template <typename... Words> void add_requirement(Expr condition, const Words &...words) {
        add_requirement(condition, Internal::words(words...), condition.here);
    }

    /// Has the start and the end of each run traced, even if no Func is.
    void trace_pipeline(Here here = Here::now()) { Internal::call(here, kallitype_pipeline_trace, *this); }

    void set_jit_externs(const std::map<std::string, JITExtern> &externs, Here here = Here::now()) {
        state(here).settings.externs = externs;
        invalidate_cache(here);
    }
    const std::map<std::string, JITExtern> &get_jit_externs(Here here = Here::now()) const {
        return state(here).settings.externs;
    }

  private:
    static std::map<std::string, AutoSchedulerFn> &own_autoschedulers() {
        static std::map<std::string, AutoSchedulerFn> all;
        return all;
    }

    std::shared_ptr<Internal::PipelineState> shared;
};

inline JITExtern::JITExtern(const Pipeline &pipeline)
    : stage(pipeline.compile_to_callable(pipeline.infer_arguments()).raw()) {}

} // namespace Halide

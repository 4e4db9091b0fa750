// Generators: classes that build a pipeline from settings, for a build system, for the JIT or for one another.
#pragma once

#include "../library.h"
#include "input.h"
#include "output.h"
#include "param.h"

namespace Halide {

/// The target and the autoscheduler that a generator builds for.
class GeneratorContext {
  public:
    GeneratorContext() = default;
    explicit GeneratorContext(const Target &target, AutoschedulerParams autoscheduler = {})
        : own_target(target), autoscheduler(std::move(autoscheduler)) {}

    const Target &target() const { return own_target; }
    const AutoschedulerParams &autoscheduler_params() const { return autoscheduler; }
    GeneratorContext with_target(const Target &other) const { return GeneratorContext(other, autoscheduler); }

    template <typename Class> std::unique_ptr<Class> create() const { return Class::create(*this); }

    /// Makes a generator part of the caller's pipeline, with a value for each of its inputs.
    template <typename Class, typename... Arguments> std::unique_ptr<Class> apply(const Arguments &...arguments) const {
        auto generator = create<Class>();
        generator->apply(arguments...);
        return generator;
    }

  private:
    Target own_target;
    AutoschedulerParams autoscheduler;
};

namespace Internal {

/// So that a generator can use these names with no `Halide::`.
struct GeneratorNames {
    using EvictionKey = Halide::EvictionKey;
    using Expr = Halide::Expr;
    using ExternFuncArgument = Halide::ExternFuncArgument;
    using Func = Halide::Func;
    using GeneratorContext = Halide::GeneratorContext;
    using ImageParam = Halide::ImageParam;
    using LoopLevel = Halide::LoopLevel;
    using MemoryType = Halide::MemoryType;
    using NameMangling = Halide::NameMangling;
    using Partition = Halide::Partition;
    using Pipeline = Halide::Pipeline;
    using PrefetchBoundStrategy = Halide::PrefetchBoundStrategy;
    using RDom = Halide::RDom;
    using RVar = Halide::RVar;
    using Stage = Halide::Stage;
    using TailStrategy = Halide::TailStrategy;
    using Target = Halide::Target;
    using Tuple = Halide::Tuple;
    using Type = Halide::Type;
    using Var = Halide::Var;
    template <typename T = void, int Dims = AnyDims> using Buffer = Halide::Buffer<T, Dims>;
    template <typename T> using GeneratorParam = Halide::GeneratorParam<T>;
    template <typename T> using Input = GeneratorInput<T>;
    template <typename T> using Output = GeneratorOutput<T>;
    template <typename T> using Param = Halide::Param<T>;

    template <typename T> static Expr cast(Expr value) { return Halide::cast<T>({value, value.here}); }
    static Expr cast(Type type, Expr value) { return Halide::cast(type, {value, value.here}); }
    static Type Bool(int lanes = 1) { return Halide::Bool(lanes); }
    static Type Float(int bits, int lanes = 1) { return Halide::Float(bits, lanes); }
    static Type Int(int bits, int lanes = 1) { return Halide::Int(bits, lanes); }
    static Type UInt(int bits, int lanes = 1) { return Halide::UInt(bits, lanes); }
};

/// A generator, whatever its class. It builds one pipeline, and does so when that is first wanted.
class AbstractGenerator : private Parts, public GeneratorNames {
  public:
    virtual ~AbstractGenerator() = default;

    /// Says what it is to be called in messages, and what it builds for.
    void introduce(const std::string &name, const GeneratorContext &context) {
        label = name;
        target.set(context.target());
        autoscheduler = context.autoscheduler_params();
    }

    void set_generatorparam_value(const std::string &name, const std::string &text) { given_settings[name] = text; }
    void set_generatorparam_values(const GeneratorParamsMap &texts) {
        for (const auto &[name, text] : texts) set_generatorparam_value(name, text);
    }
    void set_generatorparam_value(const std::string &name, const LoopLevel &level) {
        for (Setting *setting : Parts::settings)
            if (setting->name() == name) return dynamic_cast<GeneratorParam<LoopLevel> &>(*setting).set(level);
        refuse({}, label + " has no GeneratorParam named " + name);
    }

    const std::string &name() const { return label; }
    GeneratorContext context() const { return GeneratorContext(target, autoscheduler); }
    operator GeneratorContext() const { return context(); }
    Target get_target() const { return target; }
    bool using_autoscheduler() const { return !autoscheduler.name.empty(); }
    int natural_vector_size(Type type) const { return get_target().natural_vector_size(type); }
    template <typename T> int natural_vector_size() const { return natural_vector_size(type_of<T>()); }

    template <typename T, typename... Rest> GeneratorInput<T> *add_input(const std::string &name, const Rest &...rest) {
        return add_port<GeneratorInput<T>>("add_input", name, rest...);
    }
    template <typename T, typename... Rest>
    GeneratorOutput<T> *add_output(const std::string &name, const Rest &...rest) {
        return add_port<GeneratorOutput<T>>("add_output", name, rest...);
    }
    template <typename T, typename... Rest>
    GeneratorOutput<T> *add_output(const std::string &name, std::initializer_list<Type> types, const Rest &...rest) {
        return add_output<T>(name, std::vector<Type>(types), rest...);
    }

    /// Makes a run fail with the words unless `condition` holds of its arguments.
    void add_requirement(const Expr &condition, const std::vector<Expr> &words, Here here = Here::now()) {
        call(here, kallitype_generator_require, instance, condition, words);
    }
    template <typename... Words> void add_requirement(Expr condition, const Words &...words) {
        add_requirement(condition, Internal::words(words...), condition.here);
    }

    void trace_pipeline(Here here = Here::now()) { call(here, kallitype_generator_trace, instance); }

    /// Builds with a value for each input, in place of arguments.
    template <typename... Arguments> void apply(const Arguments &...arguments) {
        build(std::vector<Supplied>{Supplied(arguments)...});
    }

    /// Runs `configure`, after which all the parts are known.
    const Parts &configured() {
        if (instance) return *this;
        instance = ask<Instance>(kallitype_new_generator, label, get_target(), autoscheduler.name, autoscheduler.extra,
                                 given_settings);
        autoscheduler.extra = ask<GeneratorParamsMap>(kallitype_generator_autoscheduler, instance);
        autoscheduler.name = autoscheduler.extra.extract("").mapped();
        for (Setting *setting : Parts::settings) {
            const auto text = ask<Expr>(kallitype_generator_setting, instance, setting->name(), setting->choices());
            if (text.defined()) setting->set_from_string(ask<std::string>(kallitype_expr_text, text));
        }
        for (Port *port : Parts::inputs) port->complete(instance);
        for (Port *port : Parts::outputs) port->complete(instance);
        call({}, kallitype_generator_begin_configure, instance);
        call_configure();
        call({}, kallitype_generator_end_configure, instance);
        return *this;
    }

    /// Runs `generate` and `schedule`, unless they have run. It gives the library's handle.
    const Instance &build(const std::optional<std::vector<Supplied>> &supplied = std::nullopt) {
        if (is_built && supplied)
            refuse({}, "this instance of the generator " + label + " has been used; make another");
        if (std::exchange(is_built, true)) return instance;
        const Parts &parts = configured();
        if (supplied && supplied->size() != parts.inputs.size())
            refuse({}, "the generator " + label + " has " + std::to_string(parts.inputs.size()) +
                           " inputs, but is given " + std::to_string(supplied->size()));
        for (size_t i = 0; i < parts.inputs.size(); i++)
            parts.inputs[i]->open(instance, supplied ? &(*supplied)[i] : nullptr);
        for (OutputPort *output : parts.outputs) output->open();
        call_generate();
        for (const OutputPort *output : parts.outputs) output->close(instance);
        return instance;
    }

    /// The Funcs of the output of a name, which are several if it is an array.
    std::vector<Func> output_func(const std::string &name) {
        build();
        for (const OutputPort *output : Parts::outputs)
            if (output->label == name) return output->funcs();
        refuse({}, label + " has no output named " + name);
    }

    Pipeline get_pipeline() {
        if (!built_pipeline.defined()) built_pipeline = ask<Pipeline>(kallitype_generator_pipeline, build());
        return built_pipeline;
    }
    Pipeline build_pipeline() { return get_pipeline(); }

    Realization realize(const std::vector<int32_t> &sizes = {}, Here here = Here::now()) {
        return get_pipeline().realize(sizes, get_target(), here);
    }
    void realize(const Internal::Outputs &buffers, Here here = Here::now()) {
        get_pipeline().realize(buffers, get_target(), here);
    }

    Callable compile_to_callable(const JITHandlers *handlers = nullptr,
                                 const std::map<std::string, JITExtern> *externs = nullptr, Here here = Here::now()) {
        Pipeline pipeline = get_pipeline();
        if (handlers) pipeline.jit_handlers() = *handlers;
        if (externs) pipeline.set_jit_externs(*externs);
        return pipeline.compile_to_callable(ask<std::vector<Argument>>(kallitype_generator_arguments, instance),
                                            get_target(), here);
    }

  protected:
    explicit AbstractGenerator(size_t bytes) : Parts(bytes) {}

    virtual void call_configure() = 0;
    virtual void call_generate() = 0;

    GeneratorParam<Target> target{nullptr, Target()};

  private:
    template <typename Kind, typename... Arguments>
    Kind *add_port(const std::string &method, const Arguments &...arguments) {
        call({}, kallitype_generator_check_configuring, instance, method);
        Kind *port = add<Kind>(arguments...);
        port->complete(instance);
        return port;
    }

    std::string label;
    AutoschedulerParams autoscheduler;
    GeneratorParamsMap given_settings;
    Instance instance;
    bool is_built = false;
    Pipeline built_pipeline;
};

using AbstractGeneratorPtr = std::unique_ptr<AbstractGenerator>;

template <typename Class, typename = void> constexpr bool has_configure = false;
template <typename Class>
constexpr bool has_configure<Class, std::void_t<decltype(std::declval<Class &>().configure())>> = true;
template <typename Class, typename = void> constexpr bool has_schedule = false;
template <typename Class>
constexpr bool has_schedule<Class, std::void_t<decltype(std::declval<Class &>().schedule())>> = true;

} // namespace Internal

/// `Class` derives from this, and has a method `generate`. It may also have `configure` and `schedule`.
template <typename Class> class Generator : public Internal::AbstractGenerator {
  public:
    Generator() : AbstractGenerator(sizeof(Class)) {}

    static std::unique_ptr<Class> create(const Halide::GeneratorContext &context,
                                         const std::string &name = "generator") {
        auto generator = std::make_unique<Class>();
        static_cast<AbstractGenerator &>(*generator).introduce(name, context);
        return generator;
    }

    /// These make another generator with this one's context, and the second also builds it.
    template <typename Other> std::unique_ptr<Other> create() const { return context().template create<Other>(); }
    template <typename Other, typename... Arguments> std::unique_ptr<Other> apply(const Arguments &...arguments) const {
        return context().template apply<Other>(arguments...);
    }
    using AbstractGenerator::apply;

  private:
    void call_configure() override {
        if constexpr (Internal::has_configure<Class>) static_cast<Class &>(*this).configure();
    }

    void call_generate() override {
        static_cast<Class &>(*this).generate();
        if constexpr (Internal::has_schedule<Class>) static_cast<Class &>(*this).schedule();
    }
};

} // namespace Halide

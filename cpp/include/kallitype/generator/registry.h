// Generators by name, and the command line of a program that has some.
#pragma once

#include <iostream>

#include "stub.h"

namespace Halide {
namespace Internal {

using GeneratorFactory = std::function<AbstractGeneratorPtr(const GeneratorContext &)>;

class GeneratorRegistry {
  public:
    struct Entry {
        GeneratorFactory factory;
        /// That of the class in its stub.
        std::string stub_name;
    };

    static void register_factory(const std::string &name, const GeneratorFactory &factory,
                                 const std::string &stub_name = "") {
        if (!entries().emplace(name, Entry{factory, stub_name.empty() ? name : stub_name}).second)
            refuse({}, "two generators are named " + name);
    }

    static std::vector<std::string> enumerate() {
        std::vector<std::string> names;
        for (const auto &entry : entries()) names.push_back(entry.first);
        return names;
    }

    /// For a message.
    static std::string listed() {
        std::string text;
        for (const std::string &name : enumerate()) text += (text.empty() ? "" : ", ") + name;
        return text.empty() ? "none" : text;
    }

    static const Entry &find(const std::string &name) {
        const auto found = entries().find(name);
        if (found == entries().end()) refuse({}, "no generator is named " + name + "; there are: " + listed());
        return found->second;
    }

    static AbstractGeneratorPtr create(const std::string &name, const GeneratorContext &context) {
        return find(name).factory(context);
    }

  private:
    static std::map<std::string, Entry> &entries() {
        static std::map<std::string, Entry> all;
        return all;
    }
};

/// The one parameter of a function's type. So a macro can take a class in parentheses, or not.
template <typename Function> struct OnlyParameter;
template <typename Class> struct OnlyParameter<void(Class)> {
    using type = Class;
};

/// What the library calls back while it follows a command line. No exception may pass through it.
class CommandLine {
  public:
    int run(int count, char **words) {
        Caller caller({});
        const std::vector<std::string> arguments(words + 1, words + count);
        const kallitype_text printed =
            kallitype_run_generators(&caller.state, raw_of(std::string(words[0])), raw_of(arguments),
                                     raw_of(GeneratorRegistry::listed()), generate, write_stub, this);
        if (caller.state.warnings) warn(caller.state.warnings);
        if (caller.state.error) std::cerr << "Error: " << (failure.empty() ? caller.state.error : failure) << "\n";
        std::cout.write(printed.bytes, std::streamsize(printed.count));
        return caller.state.error ? EXIT_FAILURE : EXIT_SUCCESS;
    }

  private:
    template <typename Work> auto guarded(Work work) -> decltype(work()) {
#ifdef __cpp_exceptions
        try {
            return work();
        } catch (const std::exception &error) {
            failure = error.what();
            return {};
        }
#else
        return work();
#endif
    }

    static const kallitype_generator *generate(void *context, kallitype_text name, kallitype_target target,
                                               kallitype_setting_list settings) {
        auto &self = *static_cast<CommandLine *>(context);
        return self.guarded([&] {
            self.generators.push_back(
                GeneratorRegistry::create(Cook<std::string>::from(name, {}), GeneratorContext(Target(target))));
            self.generators.back()->set_generatorparam_values(Cook<GeneratorParamsMap>::from(settings, {}));
            return self.generators.back()->build().raw();
        });
    }

    static bool write_stub(void *context, kallitype_text name, kallitype_text path) {
        return static_cast<CommandLine *>(context)->guarded([&] {
            const GeneratorRegistry::Entry &entry = GeneratorRegistry::find(Cook<std::string>::from(name, {}));
            const AbstractGeneratorPtr generator = entry.factory(GeneratorContext(get_host_target()));
            return bool(std::ofstream(Cook<std::string>::from(path, {}))
                        << StubWriter(*generator, entry.stub_name).text() << std::flush);
        });
    }

    std::vector<AbstractGeneratorPtr> generators;
    std::string failure;
};

inline int generate_filter_main(int count, char **words) { return CommandLine().run(count, words); }

/// Registers a generator when the program starts.
struct RegisterGenerator {
    RegisterGenerator(const char *name, const GeneratorFactory &factory, const char *stub_name = "") {
        GeneratorRegistry::register_factory(name, factory, stub_name);
    }
};

} // namespace Internal

inline Callable create_callable_from_generator(const GeneratorContext &context, const std::string &name,
                                               const GeneratorParamsMap &settings = {},
                                               Internal::Here here = Internal::Here::now()) {
    const auto generator = Internal::GeneratorRegistry::create(name, context);
    generator->set_generatorparam_values(settings);
    return generator->compile_to_callable(nullptr, nullptr, here);
}

inline Callable create_callable_from_generator(const Target &target, const std::string &name,
                                               const GeneratorParamsMap &settings = {},
                                               Internal::Here here = Internal::Here::now()) {
    return create_callable_from_generator(GeneratorContext(target), name, settings, here);
}

} // namespace Halide

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define KALLITYPE_REGISTER(Class, name, stub_name, ...) \
    namespace halide_register_generator::name##_ns { \
        Halide::Internal::AbstractGeneratorPtr factory(const Halide::GeneratorContext &context); \
        Halide::Internal::AbstractGeneratorPtr factory(const Halide::GeneratorContext &context) { \
            return Halide::Internal::OnlyParameter<void(Class)>::type::create(context, #name); \
        } \
        const Halide::Internal::RegisterGenerator registered(#name, factory, #stub_name); \
    }

/// Takes a class, its name on the command line, and perhaps the name of the class in its stub.
#define HALIDE_REGISTER_GENERATOR(...) KALLITYPE_REGISTER(__VA_ARGS__, , )

/// Gives a generator another name, with other defaults for its settings.
#define HALIDE_REGISTER_GENERATOR_ALIAS(name, original, ...) \
    namespace halide_register_generator::original##_ns { \
        Halide::Internal::AbstractGeneratorPtr factory(const Halide::GeneratorContext &context); \
        const Halide::Internal::RegisterGenerator registered_##name( \
            #name, [](const Halide::GeneratorContext &context) { \
                auto generator = factory(context); \
                generator->set_generatorparam_values(__VA_ARGS__); \
                return generator; \
            }); \
    }
// NOLINTEND(bugprone-macro-parentheses)

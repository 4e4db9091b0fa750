// Writes the header through which one generator calls another whose class it cannot see.
#pragma once

#include "generator.h"

namespace Halide::Internal {

class StubWriter {
  public:
    /// `qualified_name` is that of the class to declare, with any namespaces.
    StubWriter(AbstractGenerator &generator, std::string qualified_name)
        : name(generator.name()), qualified_name(std::move(qualified_name)), parts(generator.configured()) {}

    std::string text() {
        const size_t last_scope = qualified_name.rfind("::");
        const bool has_namespace = last_scope != std::string::npos;
        out << "// The interface of the generator " << name
            << ", written by Kallitype.\n#pragma once\n\n#include \"Halide.h\"\n\n"
            << "namespace halide_register_generator::" << name << "_ns {\n"
            << "Halide::Internal::AbstractGeneratorPtr factory(const Halide::GeneratorContext &context);\n}\n\n";
        if (has_namespace) out << "namespace " << qualified_name.substr(0, last_scope) << " {\n";
        out << "struct " << qualified_name.substr(has_namespace ? last_scope + 2 : 0) << " {\n";
        write_inputs();
        write_settings();
        write_outputs();
        write_generate();
        out << "};\n" << (has_namespace ? "}\n" : "");
        return out.str();
    }

  private:
    void write_inputs() {
        out << "    struct Inputs {\n";
        for (const Port *input : parts.inputs) out << "        Halide::Internal::Supplied " << input->label << ";\n";
        out << "    };\n\n";
    }

    void write_settings() {
        for (const Setting *setting : parts.settings) {
            const SettingInStub declared = setting->in_stub();
            if (declared.members.empty()) continue;
            out << "    enum class " << declared.type << " {";
            for (const std::string &member : declared.members) out << " " << member << ",";
            out << " };\n";
        }
        out << "    struct GeneratorParams {\n";
        for (const Setting *setting : parts.settings)
            out << "        " << setting->in_stub().type << " " << setting->name() << " = "
                << setting->in_stub().initial << ";\n";
        out << "    };\n\n";
    }

    void write_outputs() {
        out << "    struct Outputs {\n";
        for (const Port *output : parts.outputs)
            out << "        " << (output->is_array ? "std::vector<Halide::Func> " : "Halide::Internal::OutputFunc ")
                << output->label << ";\n";
        out << "        Halide::Target target;\n        Halide::Pipeline pipeline;\n\n"
            << "        Halide::Pipeline get_pipeline() const { return pipeline; }\n"
            << "        Halide::Realization realize(const std::vector<int32_t> &sizes) const { return "
               "pipeline.realize(sizes, target); }\n";
        if (parts.outputs.size() == 1 && !parts.outputs[0]->is_array) {
            const std::string &only = parts.outputs[0]->label;
            out << "        operator Halide::Func() const { return " << only << "; }\n"
                << "        template <typename... Point> Halide::FuncRef operator()(const Point &...point) const { "
                   "return "
                << only << "(point...); }\n";
        }
        out << "    };\n\n";
    }

    void write_generate() {
        out << "    static Outputs generate(const Halide::GeneratorContext &context, const Inputs &inputs) {\n"
            << "        return generate(context, inputs, GeneratorParams());\n    }\n\n"
            << "    template <typename... Rest> static Outputs generate(const Halide::Internal::AbstractGenerator "
               "*caller, const Inputs &inputs, const Rest &...rest) {\n"
            << "        return generate(caller->context(), inputs, rest...);\n    }\n\n"
            << "    static Outputs generate(const Halide::GeneratorContext &context, [[maybe_unused]] const Inputs "
               "&inputs, [[maybe_unused]] const GeneratorParams &params) {\n"
            << "        const auto generator = halide_register_generator::" << name << "_ns::factory(context);\n";
        for (const Setting *setting : parts.settings)
            out << "        generator->set_generatorparam_value(\"" << setting->name() << "\", " << value_of(*setting)
                << ");\n";
        out << "        generator->build(std::vector<Halide::Internal::Supplied>{";
        for (const Port *input : parts.inputs) out << "inputs." << input->label << ", ";
        out << "});\n        Outputs outputs;\n        std::vector<Halide::Func> all;\n";
        for (const Port *output : parts.outputs) {
            const std::string funcs = "generator->output_func(\"" + output->label + "\")";
            out << "        outputs." << output->label << " = " << funcs << (output->is_array ? "" : "[0]") << ";\n"
                << "        for (const Halide::Func &func : " << funcs << ") all.push_back(func);\n";
        }
        out << "        outputs.target = context.target();\n        outputs.pipeline = all;\n        return outputs;\n "
               "   }\n";
    }

    /// An expression for what the generator is given.
    static std::string value_of(const Setting &setting) {
        const SettingInStub declared = setting.in_stub();
        std::string field = "params." + setting.name();
        if (declared.type == "Halide::LoopLevel") return field;
        if (declared.members.empty()) return "Halide::Internal::setting_text(" + field + ")";
        std::string names;
        for (const std::string &member : declared.members) names += "\"" + member + "\", ";
        return "std::vector<const char *>{" + names + "}[int(" + field + ")]";
    }

    std::string name;
    std::string qualified_name;
    const Parts &parts;
    std::ostringstream out;
};

} // namespace Halide::Internal

// Runs any pipeline that was compiled ahead of time, with arguments that are given as text. See RunGenMain.cpp.
#pragma once

#include <functional>
#include <random>

#include "halide_benchmark.h"
#include "halide_image_io.h"

namespace Halide::RunGen {

/// `fail` must not return.
struct Logger {
    using LogFn = std::function<void(const std::string &)>;
    LogFn out, info, warn, fail;
};

/// The program defines this.
Logger log();

template <typename... Words> std::string line(const Words &...words) {
    std::ostringstream text;
    (text << ... << words) << "\n";
    return text.str();
}

template <typename... Words> [[noreturn]] void fail(const Words &...words) {
    log().fail(line(words...));
    std::abort();
}

inline double number_in(const std::string &text) {
    std::istringstream stream(text);
    double number = 0;
    if (!(stream >> number) || !stream.eof()) fail(text, " is not a number");
    return number;
}

using Shape = std::vector<halide_dimension_t>;

/// An argument of the pipeline, with the text that stands for its value.
class Argument {
  public:
    explicit Argument(const halide_filter_argument_t &declared) : declared(declared) {}

    bool is_scalar() const { return declared.kind == halide_argument_kind_input_scalar; }
    bool is_output() const { return declared.kind == halide_argument_kind_output_buffer; }
    void *address() { return is_scalar() ? static_cast<void *>(&scalar) : buffer.raw_buffer(); }

    void read_scalar() {
        std::istringstream choices(text);
        for (std::string choice; std::getline(choices, choice, ',');) {
            if (choice != "default" && choice != "estimate") return parse_scalar(choice);
            if (const auto *known = choice == "default" ? declared.scalar_def : declared.scalar_estimate) {
                scalar = *known;
                return;
            }
        }
        fail(declared.name, " has no ", text, "; give it a value");
    }

    /// Loads a file, or fills a buffer of a known shape. One of shape `auto` is left for `fill` after a bounds query.
    void read_buffer() {
        const std::string sizes = text.substr(text.rfind(':') + 1);
        if (!is_made_up()) return load();
        const Shape estimated = estimated_shape();
        if (sizes == "auto" || (sizes == "estimate_then_auto" && int(estimated.size()) < declared.dimensions))
            return become_query(Shape(declared.dimensions));
        become_query(shape_named(sizes == "estimate_then_auto" ? "estimate" : sizes));
        allocate_densely();
        fill();
    }

    /// `[WIDTH,HEIGHT,...]` or `estimate`.
    Shape shape_named(const std::string &sizes) const {
        Shape shape = sizes == "estimate" ? estimated_shape() : Shape();
        std::istringstream list(sizes);
        char mark = 0;
        for (int extent = 0; sizes != "estimate" && list >> mark >> extent;) shape.emplace_back(0, extent, 0);
        if (int(shape.size()) != declared.dimensions)
            fail(declared.name, " has ", declared.dimensions, " dimensions, for which ", sizes, " does not give sizes");
        return shape;
    }

    void become_query(const Shape &shape) { buffer = Runtime::Buffer<>(declared.type, nullptr, shape); }

    /// Keeps the order of any strides that a bounds query has asked for.
    void allocate_densely() { buffer = Runtime::Buffer<>::make_with_shape_of(buffer); }

    void fill() {
        const std::string kind = text.substr(0, text.find(':'));
        const size_t start = kind.size() + 1;
        const bool has_number = kind == "constant" || kind == "random";
        const double number = has_number ? number_in(text.substr(start, text.find(':', start) - start)) : 0;
        std::mt19937_64 random{kind == "random" ? uint64_t(number) : 0};
        const bool is_known = Tools::Internal::with_type(declared.type, [&](auto zero) {
            using T = decltype(zero);
            buffer.as<T>().fill([&](const int *point) {
                if (kind == "random")
                    return Tools::Internal::convert<T>(random() >> (std::is_same_v<T, bool> ? 63 : 0));
                return kind == "identity" ? T(buffer.dimensions() < 2 || point[0] == point[1]) : T(number);
            });
        });
        if (!is_known) fail("values of type ", declared.type, " cannot be made up for ", declared.name);
    }

    const halide_filter_argument_t &declared;
    std::string text;
    Runtime::Buffer<> buffer;

  private:
    bool is_made_up() const {
        const std::set<std::string> kinds = {"zero:", "constant:", "identity:", "random:"};
        return kinds.count(text.substr(0, text.find(':') + 1)) > 0;
    }

    Shape estimated_shape() const {
        Shape shape;
        for (const int64_t *const *pair = declared.buffer_estimates;
             pair && int(shape.size()) < declared.dimensions && pair[0] && pair[1]; pair += 2)
            shape.emplace_back(int(*pair[0]), int(*pair[1]), 0);
        return shape;
    }

    void parse_scalar(const std::string &word) {
        if (declared.type.code == halide_type_handle && word == "nullptr") return;
        std::istringstream stream(word == "true" ? "1" : word == "false" ? "0" : word);
        bool is_valid = false;
        Tools::Internal::with_type(declared.type, [&](auto zero) {
            using T = decltype(zero);
            std::conditional_t<!std::is_integral_v<T>, double,
                               std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>>
                number = 0;
            is_valid =
                stream >> number && stream.eof() && (!std::is_integral_v<T> || decltype(number)(T(number)) == number);
            const T value = T(number);
            std::memcpy(&scalar.u, &value, sizeof value);
        });
        if (!is_valid) fail(declared.name, " is of type ", declared.type, ", so cannot be ", word);
    }

    void load() {
        const auto check = [](bool holds, const char *fault) {
            if (!holds) fail(fault);
            return true;
        };
        Tools::Internal::read_file(text, buffer, check);
        if (buffer.type() != declared.type || buffer.dimensions() != declared.dimensions)
            log().warn(line(text, " has ", buffer.type(), " in ", buffer.dimensions(),
                            " dimensions, and is converted for ", declared.name));
        while (buffer.dimensions() < declared.dimensions) buffer.add_dimension();
        while (buffer.dimensions() > declared.dimensions) buffer.slice(buffer.dimensions() - 1);
        buffer = Tools::ImageTypeConversion::convert_image(buffer, declared.type);
    }

    halide_scalar_value_t scalar;
};

class RunGen {
  public:
    using ArgvCall = int (*)(void **);

    RunGen(ArgvCall call, const halide_filter_metadata_t *metadata)
        : call(call), metadata(metadata),
          arguments(metadata->arguments, metadata->arguments + metadata->num_arguments) {}

    ArgvCall get_halide_argv_call() const { return call; }
    const halide_filter_metadata_t *get_halide_metadata() const { return metadata; }
    const char *name() const { return metadata->name; }

    void describe() const {
        log().out(line("Filter name: \"", name(), "\""));
        for (const Argument &argument : arguments) {
            const auto &declared = argument.declared;
            log().out(argument.is_output() ? "  Output \"" : "  Input \"");
            log().out(argument.is_scalar() ? line(declared.name, "\" is of type ", declared.type)
                                           : line(declared.name, "\" is of type Buffer<", declared.type, "> with ",
                                                  declared.dimensions, " dimensions"));
        }
    }

    void parse_one(const std::string &argument_name, const std::string &text) {
        for (Argument &argument : arguments) {
            if (argument.declared.name != argument_name) continue;
            argument.text = text;
            return;
        }
        fail(name(), " has no argument named ", argument_name, "; see --describe");
    }

    /// The two defaults stand for inputs that were not given. With no `output_extents`, the first input's serve.
    void prepare(const std::string &default_buffers, const std::string &default_scalars,
                 const std::string &output_extents) {
        for (Argument &input : arguments) {
            if (input.is_output()) continue;
            if (input.text.empty())
                input.text = input.declared.type.code == halide_type_handle ? "nullptr"
                             : input.is_scalar()                            ? default_scalars
                                                                            : default_buffers;
            if (input.text.empty()) fail("give a value, as ", input.declared.name, "=VALUE");
            input.is_scalar() ? input.read_scalar() : input.read_buffer();
        }
        for (Argument &output : arguments)
            if (output.is_output())
                output.become_query(output_extents.empty() ? guessed_shape(output)
                                                           : output.shape_named(output_extents));
        fit_buffers();
    }

    void run() {
        std::vector<void *> addresses;
        addresses.reserve(arguments.size());
        for (Argument &argument : arguments) addresses.push_back(argument.address());
        if (const int status = call(addresses.data())) fail(name(), " has failed with the code ", status);
        for (Argument &argument : arguments) argument.buffer.device_sync();
    }

    void save_outputs() const {
        for (const Argument &argument : arguments)
            if (argument.is_output() && !argument.text.empty())
                Tools::convert_and_save_image(argument.buffer, argument.text);
    }

    /// In units of 2^20, with the first two dimensions of each output counted.
    double megapixels_out() const {
        double pixels = 0;
        for (const Argument &argument : arguments)
            if (argument.is_output()) pixels += double(argument.buffer.width()) * argument.buffer.height();
        return pixels / (1 << 20);
    }

  private:
    Shape guessed_shape(const Argument &output) const {
        const auto has_values = [](const Argument &input) { return !input.buffer.is_bounds_query(); };
        const auto first = std::find_if(arguments.begin(), arguments.end(), has_values);
        if (first == arguments.end() && output.declared.dimensions > 0)
            fail("no input has a size; give --output_extents");
        Shape shape(output.declared.dimensions, {0, 1, 0});
        for (int d = 0; d < int(shape.size()) && d < first->buffer.dimensions(); d++)
            shape[d].extent = first->buffer.extent(d);
        return shape;
    }

    /// Asks the pipeline for the layout of every buffer, and for the sizes of those that have none yet.
    void fit_buffers() {
        std::vector<Runtime::Buffer<>> given;
        for (Argument &argument : arguments) {
            given.push_back(argument.buffer);
            if (!argument.is_scalar()) argument.buffer.deallocate();
        }
        run();
        for (size_t i = 0; i < arguments.size(); i++) {
            Argument &argument = arguments[i];
            if (argument.is_scalar()) continue;
            const bool has_values = !given[i].is_bounds_query();
            for (int d = 0; has_values && d < given[i].dimensions(); d++) {
                argument.buffer.raw_buffer()->dim[d].min = given[i].min(d);
                argument.buffer.raw_buffer()->dim[d].extent = given[i].extent(d);
            }
            argument.allocate_densely();
            if (has_values) argument.buffer.copy_from(given[i]);
            if (!has_values && !argument.is_output()) argument.fill();
            log().info(line(argument.declared.name, " has ", argument.buffer.number_of_elements(), " elements"));
        }
    }

    ArgvCall call;
    const halide_filter_metadata_t *metadata;
    std::vector<Argument> arguments;
};

} // namespace Halide::RunGen

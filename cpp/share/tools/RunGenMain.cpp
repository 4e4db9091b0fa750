// A `main` that runs or times the pipelines whose registration files are linked with it.

#include <iostream>
#include <mutex>

#include "RunGen.h"

namespace {

using Halide::RunGen::fail;
using Halide::RunGen::line;
using Halide::RunGen::RunGen;

constexpr const char *USAGE = R"(NAME=VALUE... [OPTION...]

A scalar is a number, default or estimate. An output is a file to save. An input is a file, or else zero:SIZES,
constant:VALUE:SIZES, identity:SIZES or random:SEED:SIZES, where SIZES is [WIDTH,HEIGHT,...], auto, estimate or
estimate_then_auto.

  --describe                       list the arguments
  --name=PIPELINE                  which to run, if the program has several
  --output_extents=SIZES           default: those of the first input
  --default_input_buffers[=INPUT]  stands for each that is not given (default: zero:auto)
  --default_input_scalars[=VALUE]  the same (default: estimate,default)
  --estimate_all                   take whatever is not given from the estimates
  --benchmarks=all                 time it
  --benchmark_min_time=SECONDS     default: 0.1
  --parsable_output                give figures as lines of three words
  --track_memory                   report the most that it has allocated at once
  --success                        end with "Success!"
  --verbose, --quiet               say more, or give no warnings
)";

std::map<std::string, std::string> options;

bool has(const std::string &option) { return options.count(option) > 0; }

/// `bare` stands for an option that has no value.
std::string value_of(const std::string &option, const std::string &absent = "", const std::string &bare = "") {
    if (!has(option)) return absent;
    return options[option].empty() ? bare : options[option];
}

std::map<std::string, RunGen> &pipelines() {
    static std::map<std::string, RunGen> all;
    return all;
}

RunGen &chosen_pipeline() {
    std::string names;
    for (auto &[name, pipeline] : pipelines()) {
        if (has("--name") ? name == value_of("--name") : pipelines().size() == 1) return pipeline;
        names += " " + name;
    }
    if (names.empty()) fail("no registration file is linked with this program");
    fail("choose a pipeline with --name; there are:", names);
}

struct Allocations {
    std::mutex mutex;
    std::map<void *, size_t> sizes;
    size_t live = 0, peak = 0;
} allocations;

void track_memory() {
    halide_set_custom_malloc([](void *context, size_t bytes) {
        void *block = halide_default_malloc(context, bytes);
        const std::lock_guard<std::mutex> lock(allocations.mutex);
        allocations.live += allocations.sizes[block] = bytes;
        allocations.peak = std::max(allocations.peak, allocations.live);
        return block;
    });
    halide_set_custom_free([](void *context, void *block) {
        const std::lock_guard<std::mutex> lock(allocations.mutex);
        allocations.live -= std::exchange(allocations.sizes[block], 0);
        halide_default_free(context, block);
    });
}

void benchmark(RunGen &pipeline) {
    if (value_of("--benchmarks", "", "all") != "all") fail("--benchmarks can only be all");
    Halide::Tools::BenchmarkConfig config;
    config.min_time = Halide::RunGen::number_in(value_of("--benchmark_min_time", "0.1"));
    config.max_time = 4 * config.min_time;
    const auto result = Halide::Tools::benchmark([&] { pipeline.run(); }, config);
    const double throughput = pipeline.megapixels_out() / result;
    if (has("--parsable_output")) {
        const std::pair<const char *, double> figures[] = {
            {"BEST_TIME_MSEC_PER_ITER", 1000 * result}, {"SAMPLES", result.samples},
            {"ITERATIONS", result.iterations},          {"TIMING_ACCURACY", result.accuracy},
            {"THROUGHPUT_MPIX_PER_SEC", throughput},
        };
        for (const auto &[key, figure] : figures) std::cout << line(pipeline.name(), "  ", key, "  ", figure);
    } else {
        std::cout << line("Benchmark for ", pipeline.name(), " produces best case of ", result.wall_time,
                          " sec/iter (over ", result.samples, " samples, ", result.iterations, " iterations).")
                  << line("Best output throughput is ", throughput, " mpix/sec.");
    }
}

} // namespace

Halide::RunGen::Logger Halide::RunGen::log() {
    return {
        [](const std::string &text) { std::cout << text; },
        [](const std::string &text) { std::cerr << (has("--verbose") ? text : ""); },
        [](const std::string &text) { std::cerr << (has("--quiet") ? "" : "Warning: " + text); },
        [](const std::string &text) {
            std::cerr << "Error: " << text;
            std::exit(EXIT_FAILURE);
        },
    };
}

void halide_register_argv_and_metadata(int (*call)(void **), const halide_filter_metadata_t *metadata,
                                       const char *const *) {
    pipelines().try_emplace(metadata->name, call, metadata);
}

int main(int count, char **words) {
    std::map<std::string, std::string> values;
    for (const std::string word : std::vector<const char *>(words + 1, words + count)) {
        const size_t sign = word.find('=');
        const std::string key = word.substr(0, sign);
        const bool is_option = key.rfind("--", 0) == 0;
        const auto is_listed = [&](const char *next) {
            return std::strstr(USAGE, (" " + key + next).c_str()) != nullptr;
        };
        if (is_option && key != "--help" && !is_listed(" ") && !is_listed("=") && !is_listed("[") && !is_listed(","))
            fail("there is no option ", key);
        (is_option ? options : values)[key] = sign == std::string::npos ? "" : word.substr(sign + 1);
    }
    if (count == 1 || has("--help")) {
        std::cout << "usage: " << words[0] << " " << USAGE;
        return EXIT_SUCCESS;
    }

    RunGen &pipeline = chosen_pipeline();
    if (has("--describe")) {
        pipeline.describe();
        return EXIT_SUCCESS;
    }
    for (const auto &[name, text] : values) pipeline.parse_one(name, text);
    const bool estimates = has("--estimate_all");
    pipeline.prepare(value_of("--default_input_buffers", estimates ? "random:0:estimate_then_auto" : "", "zero:auto"),
                     value_of("--default_input_scalars", estimates ? "estimate" : "", "estimate,default"),
                     value_of("--output_extents", estimates ? "estimate" : ""));
    if (has("--track_memory")) track_memory();
    has("--benchmarks") ? benchmark(pipeline) : pipeline.run();
    if (has("--track_memory"))
        std::cout << line("Maximum Halide memory: ", allocations.peak, " bytes for output of ",
                          pipeline.megapixels_out(), " mpix.");
    pipeline.save_outputs();
    if (has("--success")) std::cout << "Success!\n";
}

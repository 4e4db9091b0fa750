// Times a function, as the best of several samples.
#pragma once

#include <algorithm>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>

namespace Halide::Tools {

using BenchmarkTime = std::chrono::steady_clock::time_point;

inline BenchmarkTime benchmark_now() { return std::chrono::steady_clock::now(); }

inline double benchmark_duration_seconds(BenchmarkTime start, BenchmarkTime end) {
    return std::chrono::duration<double>(end - start).count();
}

/// The seconds that one call takes, in the quickest of `samples` runs of `iterations` calls.
inline double benchmark(uint64_t samples, uint64_t iterations, const std::function<void()> &work) {
    double best = std::numeric_limits<double>::infinity();
    for (uint64_t sample = 0; sample < samples; sample++) {
        const BenchmarkTime start = benchmark_now();
        for (uint64_t iteration = 0; iteration < iterations; iteration++) work();
        best = std::min(best, benchmark_duration_seconds(start, benchmark_now()));
    }
    return best / double(iterations);
}

struct BenchmarkConfig {
    /// Sampling takes at least this many seconds.
    double min_time = 0.1;
    /// It then goes on for up to this many in all, while the best samples disagree.
    double max_time = 0.4;
    uint64_t max_iters_per_sample = 1000000;
    /// How much slower than the best sample the third best may be.
    double accuracy = 0.03;
};

struct BenchmarkResult {
    /// The seconds that one call takes.
    double wall_time = 0;
    uint64_t samples = 0;
    /// The calls in all the samples.
    uint64_t iterations = 0;
    double accuracy = 0;

    operator double() const { return wall_time; }
};

/// Chooses the numbers of samples and of calls itself.
inline BenchmarkResult benchmark(const std::function<void()> &work, const BenchmarkConfig &config = {}) {
    constexpr uint64_t LEAST_SAMPLES = 3;
    const double sample_seconds = config.min_time / (4 * LEAST_SAMPLES);
    uint64_t calls = 1;
    while (calls < config.max_iters_per_sample && benchmark(1, calls, work) * double(calls) < sample_seconds / 2)
        calls = std::min(2 * calls, config.max_iters_per_sample);

    double best[LEAST_SAMPLES + 1];
    std::fill(std::begin(best), std::end(best), std::numeric_limits<double>::infinity());
    BenchmarkResult result;
    const BenchmarkTime start = benchmark_now();
    while (true) {
        best[LEAST_SAMPLES] = benchmark(1, calls, work);
        std::sort(std::begin(best), std::end(best));
        result = {best[0], result.samples + 1, result.iterations + calls, best[LEAST_SAMPLES - 1] / best[0] - 1};
        const double spent = benchmark_duration_seconds(start, benchmark_now());
        const bool is_settled = result.accuracy <= config.accuracy || spent >= config.max_time;
        if (result.samples >= LEAST_SAMPLES && spent >= config.min_time && is_settled) return result;
    }
}

} // namespace Halide::Tools

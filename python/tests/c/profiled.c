/* Runs a profiled pipeline until each of its Funcs has been sampled, and prints what the profiler counted. */
#include <stdio.h>

#include "profiled.h"

int main(void) {
    static float values[1 << 16];
    halide_dimension_t dim = {0, 1 << 16, 1, 0};
    halide_buffer_t out = {0, NULL, (uint8_t *)values, 0, {halide_type_float, 32, 1}, 1, &dim, NULL};
    struct halide_profiler_state *state = halide_profiler_get_state();
    if (halide_profiler_get_pipeline_state("profiled") || profiled(&out)) return 1;
    struct halide_profiler_pipeline_stats *stats = halide_profiler_get_pipeline_state("profiled");
    for (bool is_sampled = false; !is_sampled; profiled(&out)) {
        halide_mutex_lock(&state->lock);
        is_sampled = stats->funcs[0].time && stats->funcs[1].time;
        halide_mutex_unlock(&state->lock);
    }
    halide_profiler_reset();
    if (profiled(&out) || profiled(&out)) return 1;
    printf("%d %s %s %d %d", stats->runs, stats->funcs[0].name, stats->funcs[1].name, stats->funcs[0].num_allocs,
           (int)stats->memory_peak);
    return 0;
}

/* Prints the best time, in microseconds, of one call of the pipeline `scaled` on a 4 by 4 buffer. */
#include <stdio.h>
#include <time.h>

#include "scaled.h"

enum { ROUNDS = 2000, BATCH = 1000 };

int main(void) {
    static float values[16] = {1}, results[16];
    halide_dimension_t dims[] = {{0, 4, 1, 0}, {0, 4, 4, 0}};
    halide_buffer_t source = {.host = (uint8_t *)values, .type = {halide_type_float, 32, 1}, .dimensions = 2, .dim = dims};
    halide_buffer_t sink = source;
    sink.host = (uint8_t *)results;
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int call = 0; call < BATCH; call++)
            if (scaled(&source, 2, &sink) != 0) return 1;
        clock_gettime(CLOCK_MONOTONIC, &end);
        double taken = 1e6 * (end.tv_sec - start.tv_sec) + 1e-3 * (end.tv_nsec - start.tv_nsec);
        if (taken < best) best = taken;
    }
    printf("%f\n", best / BATCH);
    return results[0] != 2;
}

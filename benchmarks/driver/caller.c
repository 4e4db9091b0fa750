/* Calls the pipeline `workload` on dense arrays, for at least SECONDS, and prints its best time in seconds.
   Usage: caller SECONDS {FILE EXTENT...}..., with a file for each input and then for the output. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "workload.h"

enum { MOST = 8, PAGE = 4096 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int count, char **words) {
    static halide_buffer_t buffers[MOST];
    static halide_dimension_t dims[MOST][MOST];
    const struct halide_filter_metadata_t *function = workload_metadata();
    double budget = atof(*++words), best = 1e9;
    void *arguments[MOST];
    FILE *file = NULL;
    size_t bytes = 0;
    for (int at = 0; at < function->num_arguments; at++) {
        const struct halide_filter_argument_t *declared = &function->arguments[at];
        file = fopen(*++words, "r+b");
        int32_t stride = 1;
        for (int d = 0; d < declared->dimensions; stride *= dims[at][d++].extent)
            dims[at][d] = (halide_dimension_t){.extent = atoi(*++words), .stride = stride};
        bytes = (size_t)stride * declared->type.bits / 8;
        uint8_t *host = aligned_alloc(PAGE, bytes / PAGE * PAGE + PAGE);
#ifdef MADV_HUGEPAGE
        /* As NumPy does for the arrays that the JIT is given. */
        if (bytes >= 4 << 20) madvise(host, bytes, MADV_HUGEPAGE);
#endif
        if (!file || fread(host, 1, bytes, file) != bytes) return perror("reading an array"), 1;
        buffers[at] = (halide_buffer_t){.host = host, .type = declared->type, .dim = dims[at]};
        buffers[at].dimensions = declared->dimensions;
        arguments[at] = &buffers[at];
    }
    double deadline = now() + budget;
    for (int runs = 0; runs < 3 || now() < deadline; runs++) {
        double start = now();
        if (workload_argv(arguments) != 0) return 1;
        double taken = now() - start;
        if (taken < best) best = taken;
    }
    rewind(file);
    fwrite(buffers[function->num_arguments - 1].host, 1, bytes, file);
    printf("%.9f\n", best);
    return fclose(file);
}

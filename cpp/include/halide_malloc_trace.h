// Prints each allocation that a pipeline which was compiled ahead of time makes.
#pragma once

#include <cstdio>

#include "HalideRuntime.h"

namespace Halide::Tools {

inline void halide_enable_malloc_trace() {
    halide_set_custom_malloc([](void *context, size_t bytes) {
        void *block = halide_default_malloc(context, bytes);
        std::printf("halide_malloc => %p, %zu bytes\n", block, bytes);
        return block;
    });
    halide_set_custom_free([](void *context, void *block) {
        std::printf("halide_free => %p\n", block);
        halide_default_free(context, block);
    });
}

} // namespace Halide::Tools

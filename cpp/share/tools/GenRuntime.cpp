// A program with no generators, which `add_halide_runtime` runs.

#include "Halide.h"

int main(int count, char **words) { return Halide::Internal::generate_filter_main(count, words); }

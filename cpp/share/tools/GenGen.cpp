// The `main` of a program that is made of generators.

#include <cstdio>
#include <cstdlib>

#include "kallitype/generator/main.h"

int main(int count, char **words) {
    if (Halide::Internal::generator_main) return Halide::Internal::generator_main(count, words);
    std::fputs("Error: this program has no generator; add one with HALIDE_REGISTER_GENERATOR\n", stderr);
    return EXIT_FAILURE;
}

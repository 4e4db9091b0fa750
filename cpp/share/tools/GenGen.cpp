// The `main` of a program that is made of generators.

#include "kallitype/generator/registry.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
int main(int count, char **words) { return Halide::Internal::generate_filter_main(count, words); }

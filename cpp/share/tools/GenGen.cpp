// The `main` of a program that is made of generators.

#include "kallitype/generator/registry.h"

int main(int count, char **words) { return Halide::Internal::generate_filter_main(count, words); }

// Lets a `main` run the generators of a program without compiling Halide.h again.
#pragma once

namespace Halide::Internal {

/// Registering a generator sets it.
inline int (*generator_main)(int count, char **words) = nullptr;

} // namespace Halide::Internal

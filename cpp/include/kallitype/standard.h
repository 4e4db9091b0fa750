// What Halide lacks: iterations, loops at a point, and the standard library. docs/library.md describes them.
//
// Halide.h leaves this out, so that these names cannot clash with those of a program written for Halide.
#pragma once

#include "../Halide.h"
#include "standard/filters.h"
#include "standard/loops.h"
#include "standard/values.h"

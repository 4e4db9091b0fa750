/* What a program can do with the CUDA runtime of a library. */
#include "HalideRuntime.h"
#include "kallitype/cuda.h"

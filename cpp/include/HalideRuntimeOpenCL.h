/* What a program can do with the OpenCL runtime of a library. */
#include "HalideRuntime.h"
#include "kallitype/opencl.h"

/* No library of Kallitype's uses Metal. Portable programs include this header whatever their target, so it exists. */
#include "HalideRuntime.h"

struct halide_metal_command_buffer;

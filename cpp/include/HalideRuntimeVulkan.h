/* What a program can do with the Vulkan runtime of a library. */
#include "HalideRuntime.h"
#include "kallitype/vulkan.h"

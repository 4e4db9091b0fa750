// `Halide::Runtime::Buffer`: an array that owns or shares its memory. It needs no library.
#pragma once

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <vector>

#include "kallitype/runtime/buffer.h"

// Halide's C++ interface, over Kallitype. docs/cpp.md says what differs.
//
// These headers hold spelling, templates and ownership. Every rule of the language is behind kallitype.h.
#pragma once
#define HALIDE_H

// Programs count on Halide.h to bring these.
#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <sstream>
#include <stack>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "HalideBuffer.h"
#include "kallitype/casts.h"
#include "kallitype/extern.h"
#include "kallitype/generator/registry.h"
#include "kallitype/helpers.h"
#include "kallitype/library.h"
#include "kallitype/stored.h"
#include "kallitype/tools/type_name.h"

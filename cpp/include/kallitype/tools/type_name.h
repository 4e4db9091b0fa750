// The name of a type, for programs that have no Halide.h.
#pragma once

#include <ostream>

#include "../../HalideRuntime.h"

inline std::ostream &operator<<(std::ostream &stream, const halide_type_t &type) {
    constexpr const char *KINDS[] = {"int", "uint", "float", "handle", "bfloat"};
    if (type == halide_type_of<bool>()) return stream << "bool";
    stream << KINDS[type.code] << int(type.bits);
    return type.lanes > 1 ? stream << "x" << type.lanes : stream;
}

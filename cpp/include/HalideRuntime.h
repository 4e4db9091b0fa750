/* What a C or C++ program needs to call a pipeline that was compiled ahead of time. */
#ifndef KALLITYPE_HALIDE_RUNTIME_H
#define KALLITYPE_HALIDE_RUNTIME_H

#include "kallitype/abi.h"
#include "kallitype/features.h"

/* Lets the JIT find a function of the program by its name. */
#ifdef _MSC_VER
#define HALIDE_EXPORT_SYMBOL __declspec(dllexport)
#else
#define HALIDE_EXPORT_SYMBOL __attribute__((visibility("default")))
#endif

#ifndef HALIDE_FUNCTION_ATTRS
#define HALIDE_FUNCTION_ATTRS
#endif

#ifdef __cplusplus
template <> constexpr halide_type_t halide_type_of<char>() {
    return {'\xff' < 0 ? halide_type_int : halide_type_uint, 8};
}

#if defined(__FLT16_MAX__) && (defined(__SSE2__) || defined(__aarch64__))
#define HALIDE_CPP_COMPILER_HAS_FLOAT16
template <> constexpr halide_type_t halide_type_of<_Float16>() { return {halide_type_float, 16}; }
#endif

/* Every pointer is a plain handle, so these have nothing to tell. */
#define HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(T) static_assert(sizeof(T *) > 0, "")
#define HALIDE_DECLARE_EXTERN_STRUCT_TYPE(T) HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(T)
#define HALIDE_DECLARE_EXTERN_CLASS_TYPE(T) HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(T)
#define HALIDE_DECLARE_EXTERN_UNION_TYPE(T) HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(T)
#endif

#endif

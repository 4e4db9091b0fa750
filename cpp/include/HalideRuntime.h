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

/* A handle that points to a type which has no such declaration is a pointer to void. */
template <typename T> struct kallitype_extern_type {
    static constexpr const char *spelling = "void";
};

#define KALLITYPE_DECLARE_EXTERN_TYPE(T, text) \
    template <> struct kallitype_extern_type<T> { \
        static constexpr const char *spelling = text; \
    }
#define HALIDE_DECLARE_EXTERN_STRUCT_TYPE(T) KALLITYPE_DECLARE_EXTERN_TYPE(T, "struct " #T)
#define HALIDE_DECLARE_EXTERN_CLASS_TYPE(T) KALLITYPE_DECLARE_EXTERN_TYPE(T, "class " #T)
#define HALIDE_DECLARE_EXTERN_UNION_TYPE(T) KALLITYPE_DECLARE_EXTERN_TYPE(T, "union " #T)
#define HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(T) KALLITYPE_DECLARE_EXTERN_TYPE(T, #T)

HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(bool);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(char);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(int8_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(int16_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(int32_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(int64_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(uint8_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(uint16_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(uint32_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(uint64_t);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(float);
HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(double);
HALIDE_DECLARE_EXTERN_STRUCT_TYPE(halide_buffer_t);
#endif

#endif

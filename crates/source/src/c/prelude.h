#ifndef KALLITYPE_C_PRELUDE
#define KALLITYPE_C_PRELUDE
#include <stdbool.h>
#include <stdint.h>

/* Vectors of up to 64 bytes, each also as it lies in a buffer. */
#define KT_C_VECTOR(name, lane, n) \
  typedef lane kt_c_##name##x##n __attribute__((vector_size(n * sizeof(lane)))); \
  typedef lane kt_c_##name##x##n##_at __attribute__((vector_size(n * sizeof(lane)), aligned(1), may_alias));
#define KT_C_VECTORS4(name, lane) KT_C_VECTOR(name, lane, 2) KT_C_VECTOR(name, lane, 4)
#define KT_C_VECTORS8(name, lane) KT_C_VECTORS4(name, lane) KT_C_VECTOR(name, lane, 8)
#define KT_C_VECTORS16(name, lane) KT_C_VECTORS8(name, lane) KT_C_VECTOR(name, lane, 16)
#define KT_C_VECTORS32(name, lane) KT_C_VECTORS16(name, lane) KT_C_VECTOR(name, lane, 32)
#define KT_C_VECTORS64(name, lane) KT_C_VECTORS32(name, lane) KT_C_VECTOR(name, lane, 64)
KT_C_VECTORS64(i8, int8_t) KT_C_VECTORS64(u8, uint8_t) KT_C_VECTORS32(i16, int16_t) KT_C_VECTORS32(u16, uint16_t)
KT_C_VECTORS16(i32, int32_t) KT_C_VECTORS16(u32, uint32_t) KT_C_VECTORS16(f32, float)
KT_C_VECTORS8(i64, int64_t) KT_C_VECTORS8(u64, uint64_t) KT_C_VECTORS8(f64, double)

#define KT_C_SPLAT(type, lane) ((lane) - __extension__(type){0})
#define KT_C_SELECT(type, bits, mask, a, b) (type)(((mask) & (bits)(a)) | (~(mask) & (bits)(b)))
#if defined(__clang__) || __GNUC__ >= 12
#define KT_C_SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define KT_C_SHUFFLE(type, a, b, ...) __extension__({ \
  static const unsigned char picks[] = {__VA_ARGS__}, n = sizeof a / sizeof a[0]; \
  type picked = {0}; \
  _Pragma("GCC unroll 64") for (unsigned i = 0; i < sizeof picks; i++) picked[i] = (picks[i] < n ? a : b)[picks[i] % n]; \
  picked; })
#endif

#define KT_C_BITS(name, to, from) \
  static inline to kt_c_as_##name(from bits) { to value; __builtin_memcpy(&value, &bits, sizeof value); return value; }
KT_C_BITS(f32, float, uint32_t) KT_C_BITS(u32, uint32_t, float) KT_C_BITS(f64, double, uint64_t) KT_C_BITS(u64, uint64_t, double)

static inline uint32_t kt_c_leading_zeros(uint32_t a) { return a ? (uint32_t)__builtin_clz(a) : 32u; }
#define KT_C_ATOMIC(how) \
  static inline void kt_c_atomic_##how(uint32_t *cell, uint32_t a) { __atomic_fetch_##how(cell, a, __ATOMIC_RELAXED); }
KT_C_ATOMIC(add) KT_C_ATOMIC(and) KT_C_ATOMIC(or) KT_C_ATOMIC(xor)

/* The size of an allocation with one more dimension, or UINT64_MAX. */
static inline uint64_t kt_c_times(uint64_t bytes, int64_t extent) {
  bool fits = bytes != UINT64_MAX && (uint64_t)extent <= INT32_MAX;
  return fits && !__builtin_mul_overflow(bytes, (uint64_t)extent, &bytes) ? bytes : UINT64_MAX;
}

#define KT_C_QUOTE(text) #text
#define KT_C_SYMBOL(prefix, name) __asm__(KT_C_QUOTE(prefix) name)

/* KT_C_EXACT functions round as written. Neither kind may assume that there is no NaN, whatever the command line. */
#if defined(__clang__)
#define KT_C_EXACT
#define KT_C_FUSED
#define KT_C_EXACT_BODY _Pragma("clang fp contract(off)")
#define KT_C_FUSED_BODY _Pragma("clang fp contract(fast)")
#else
#define KT_C_EXACT __attribute__((optimize("no-fast-math", "fp-contract=off")))
#define KT_C_FUSED __attribute__((optimize("no-fast-math", "fp-contract=fast")))
#define KT_C_EXACT_BODY
#define KT_C_FUSED_BODY
#endif
#if defined(__clang__) && defined(__FAST_MATH__)
#error "compile this file without -ffast-math, which changes its results"
#endif
#endif

// Short names for casts, such as `u8` and `u8_sat`.
#pragma once

#include "operators.h"

namespace Halide::ConciseCasts {

#define KALLITYPE_CAST(name, T) \
    inline Expr name(Expr value) { return cast<T>({value, value.here}); }
#define KALLITYPE_INTEGER_CASTS(name, T) \
    KALLITYPE_CAST(name, T) \
    inline Expr name##_sat(Expr value) { return saturating_cast<T>({value, value.here}); }

KALLITYPE_CAST(f64, double)
KALLITYPE_CAST(f32, float)
KALLITYPE_CAST(f16, float16_t)
KALLITYPE_CAST(bf16, bfloat16_t)
KALLITYPE_INTEGER_CASTS(i64, int64_t)
KALLITYPE_INTEGER_CASTS(i32, int32_t)
KALLITYPE_INTEGER_CASTS(i16, int16_t)
KALLITYPE_INTEGER_CASTS(i8, int8_t)
KALLITYPE_INTEGER_CASTS(u64, uint64_t)
KALLITYPE_INTEGER_CASTS(u32, uint32_t)
KALLITYPE_INTEGER_CASTS(u16, uint16_t)
KALLITYPE_INTEGER_CASTS(u8, uint8_t)

#undef KALLITYPE_CAST
#undef KALLITYPE_INTEGER_CASTS

} // namespace Halide::ConciseCasts

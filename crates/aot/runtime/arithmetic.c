/* What LLVM calls for arithmetic that a 32-bit processor lacks. Each object has its own copy, so that it needs
   neither libgcc nor compiler-rt. This is not in C source output, whose compiler sees to such things. */

#if defined(__mips__) || defined(__powerpc__)
/* There these calls reach only global symbols. */
#define KT_HELPER __attribute__((weak))
#else
#define KT_HELPER static __attribute__((used))
#endif

#ifdef __wasm__
KT_HELPER __uint128_t __multi3(__uint128_t a, __uint128_t b) {
    uint64_t a0 = (uint32_t)a, a1 = (uint64_t)a >> 32, b0 = (uint32_t)b, b1 = (uint64_t)b >> 32;
    uint64_t middle = a1 * b0 + (a0 * b0 >> 32), other = a0 * b1 + (uint32_t)middle;
    uint64_t high = a1 * b1 + (middle >> 32) + (other >> 32);
    high += (uint64_t)(a >> 64) * (uint64_t)b + (uint64_t)a * (uint64_t)(b >> 64);
    return (__uint128_t)high << 64 | (uint64_t)a * (uint64_t)b;
}
#else

static uint64_t kt_divide(uint64_t a, uint64_t b) {
    if (!((a | b) >> 32)) return (uint32_t)a / (uint32_t)b;
    uint64_t quotient = 0, bit = 1;
    while (b < a && !(b >> 63)) b <<= 1, bit <<= 1;
    for (; bit; b >>= 1, bit >>= 1)
        if (a >= b) a -= b, quotient |= bit;
    return quotient;
}

static double kt_unsigned_to_double(uint64_t x) { return (uint32_t)(x >> 32) * 4294967296.0 + (uint32_t)x; }

static double kt_signed_to_double(int64_t x) { return (int32_t)(x >> 32) * 4294967296.0 + (uint32_t)x; }

/* Bits that a double would round away are gathered into one that it keeps, so that there is only one rounding. */
static float kt_unsigned_to_float(uint64_t x) {
    return (float)kt_unsigned_to_double(x >> 53 && x & 2047 ? (x | 2048) & ~2047ull : x);
}

static float kt_signed_to_float(int64_t x) {
    return x < 0 ? -kt_unsigned_to_float(0 - (uint64_t)x) : kt_unsigned_to_float((uint64_t)x);
}

static uint64_t kt_to_unsigned(double x) {
    uint32_t high = (uint32_t)(x / 4294967296.0);
    return (uint64_t)high << 32 | (uint32_t)(x - high * 4294967296.0);
}

static int64_t kt_to_signed(double x) { return (int64_t)(x < 0 ? 0 - kt_to_unsigned(-x) : kt_to_unsigned(x)); }

#ifdef __arm__
/* These pass floats in integer registers, and return a remainder after the quotient. */
#define KT_FROM_INTEGER(name, arm_name, from, to, bits, convert) \
    KT_HELPER bits arm_name(from x) { \
        to value = convert(x); \
        return *(bits *)&value; \
    }
#define KT_TO_INTEGER(name, arm_name, from, to, bits, convert) \
    KT_HELPER to arm_name(bits x) { return convert(*(from *)&x); }

KT_HELPER uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return (uint32_t)((double)a / b); }

KT_HELPER uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) {
    uint32_t quotient = __aeabi_uidiv(a, b);
    return (uint64_t)(a - quotient * b) << 32 | quotient;
}

KT_HELPER __uint128_t __aeabi_uldivmod(uint64_t a, uint64_t b) {
    uint64_t quotient = kt_divide(a, b);
    return (__uint128_t)(a - quotient * b) << 64 | quotient;
}
#else
#define KT_FROM_INTEGER(name, arm_name, from, to, bits, convert) \
    KT_HELPER to name(from x) { return convert(x); }
#define KT_TO_INTEGER(name, arm_name, from, to, bits, convert) \
    KT_HELPER to name(from x) { return convert(x); }

KT_HELPER uint64_t __udivdi3(uint64_t a, uint64_t b) { return kt_divide(a, b); }

KT_HELPER uint64_t __umoddi3(uint64_t a, uint64_t b) { return a - kt_divide(a, b) * b; }
#endif

#ifndef __i386__
KT_FROM_INTEGER(__floatundidf, __aeabi_ul2d, uint64_t, double, uint64_t, kt_unsigned_to_double)
KT_FROM_INTEGER(__floatdidf, __aeabi_l2d, int64_t, double, uint64_t, kt_signed_to_double)
KT_FROM_INTEGER(__floatundisf, __aeabi_ul2f, uint64_t, float, uint32_t, kt_unsigned_to_float)
KT_FROM_INTEGER(__floatdisf, __aeabi_l2f, int64_t, float, uint32_t, kt_signed_to_float)
KT_TO_INTEGER(__fixunsdfdi, __aeabi_d2ulz, double, uint64_t, uint64_t, kt_to_unsigned)
KT_TO_INTEGER(__fixdfdi, __aeabi_d2lz, double, int64_t, uint64_t, kt_to_signed)
KT_TO_INTEGER(__fixunssfdi, __aeabi_f2ulz, float, uint64_t, uint32_t, kt_to_unsigned)
KT_TO_INTEGER(__fixsfdi, __aeabi_f2lz, float, int64_t, uint32_t, kt_to_signed)
#endif
#endif

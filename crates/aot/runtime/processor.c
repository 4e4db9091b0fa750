/* What the processor can do, for libraries with several targets. KT_sse41 and the like are Halide's numbers. */

/* A feature needs each row that names it: the bits of one of the words that the processor or the system reports. */
typedef struct {
    uint8_t feature, word;
    uint32_t bits;
} kt_need;

#if defined(__x86_64__) || defined(__i386__)
/* The registers that the system saves, and then what CPUID gives: a register, a leaf, and a part of that. */
enum { KT_SAVED, KT_C_1, KT_C_EXTENDED, KT_B_7, KT_C_7, KT_D_7, KT_A_7_1, KT_D_7_1, KT_WORDS };

static const kt_need kt_needs[] = {
    {KT_sse41, KT_C_1, 1u << 19},
    {KT_avx, KT_C_1, 1u << 28 | 1u << 23},
    {KT_avx, KT_SAVED, 0x6},
    {KT_fma, KT_C_1, 1u << 12},
    {KT_fma4, KT_C_EXTENDED, 1u << 16},
    {KT_f16c, KT_C_1, 1u << 29},
    {KT_avx2, KT_B_7, 1u << 3 | 1u << 5 | 1u << 8},
    {KT_avx2, KT_C_EXTENDED, 1u << 5},
    {KT_avxvnni, KT_A_7_1, 1u << 4},
    {KT_avx512, KT_B_7, 1u << 16 | 1u << 28},
    {KT_avx512, KT_SAVED, 0xe0},
    {KT_avx512_knl, KT_B_7, 1u << 26 | 1u << 27},
    {KT_avx512_skylake, KT_B_7, 1u << 17 | 1u << 30 | 1u << 31},
    {KT_avx512_cannonlake, KT_B_7, 1u << 21},
    {KT_avx512_cannonlake, KT_C_7, 1u << 1},
    {KT_avx512_zen4, KT_C_7, 1u << 6 | 1u << 11 | 1u << 12 | 1u << 14},
    {KT_avx512_zen5, KT_D_7, 1u << 8},
    {KT_avx512_sapphirerapids, KT_D_7, 1u << 23},
    {KT_avx10_1, KT_D_7_1, 1u << 19},
    {KT_x86apx, KT_D_7_1, 1u << 21},
    {KT_x86apx, KT_SAVED, 1u << 19},
};

static void kt_ask_processor(uint32_t *words) {
    uint32_t leaves, parts, a, b, c, d;
    __asm__ volatile("cpuid" : "=a"(leaves), "=b"(b), "=c"(c), "=d"(d) : "a"(0), "c"(0));
    __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(words[KT_C_1]), "=d"(d) : "a"(1), "c"(0));
    __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(words[KT_C_EXTENDED]), "=d"(d) : "a"(0x80000001), "c"(0));
    if (words[KT_C_1] & 1u << 27) __asm__ volatile("xgetbv" : "=a"(words[KT_SAVED]), "=d"(d) : "c"(0));
    if (leaves < 7) return;
    __asm__ volatile("cpuid"
                     : "=a"(parts), "=b"(words[KT_B_7]), "=c"(words[KT_C_7]), "=d"(words[KT_D_7])
                     : "a"(7), "c"(0));
    if (parts)
        __asm__ volatile("cpuid" : "=a"(words[KT_A_7_1]), "=b"(b), "=c"(c), "=d"(words[KT_D_7_1]) : "a"(7), "c"(1));
}
#else
/* As Linux reports them. */
enum { KT_HWCAP, KT_HWCAP2, KT_WORDS };

static const kt_need kt_needs[] = {
#ifdef __aarch64__
    {KT_arm_fp16, KT_HWCAP, 1u << 10},
    {KT_arm_dot_prod, KT_HWCAP, 1u << 20},
    {KT_sve, KT_HWCAP, 1u << 22},
    {KT_sve2, KT_HWCAP2, 1u << 1},
#elif defined(__arm__)
    {KT_arm_fp16, KT_HWCAP, 1u << 23},
    {KT_arm_dot_prod, KT_HWCAP, 1u << 24},
#elif defined(__powerpc__)
    {KT_vsx, KT_HWCAP, 1u << 7},
    {KT_power_arch_2_07, KT_HWCAP2, 1u << 31},
#else
    {KT_rvv, KT_HWCAP, 1u << ('V' - 'A')},
#endif
};

static void kt_ask_processor(uint32_t *words) {
#ifdef __linux__
    words[KT_HWCAP] = (uint32_t)getauxval(16), words[KT_HWCAP2] = (uint32_t)getauxval(26);
#elif defined(__APPLE__)
    uint32_t has_fp16 = 0, has_dot_product = 0;
    size_t size = sizeof has_fp16;
    sysctlbyname("hw.optional.arm.FEAT_FP16", &has_fp16, &size, NULL, 0);
    sysctlbyname("hw.optional.arm.FEAT_DotProd", &has_dot_product, &size, NULL, 0);
    words[KT_HWCAP] = has_fp16 << 10 | has_dot_product << 20;
#elif defined(_WIN32)
    words[KT_HWCAP] = IsProcessorFeaturePresent(43) ? 1u << 20 : 0;
#else
    (void)words;
#endif
}
#endif

KT_WEAK int halide_default_can_use_target_features(int count, const uint64_t *features) {
    uint32_t words[KT_WORDS] = {0};
    kt_ask_processor(words);
    for (const kt_need *need = kt_needs; need != kt_needs + sizeof kt_needs / sizeof *need; need++) {
        bool is_asked = need->feature / 64 < count && features[need->feature / 64] >> need->feature % 64 & 1;
        if (is_asked && (words[need->word] & need->bits) != need->bits) return 0;
    }
    return 1;
}

//! The words that a target string is made of. They are Halide 21's, and each enum has the order of Halide's.

macro_rules! words {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $enum {
            $($variant,)+
        }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// Its spelling in a target string.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|word| word.name() == name)
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

words! {
    /// `Mips` is not in Halide 21.
    Arch {
        Unknown = "arch_unknown", X86 = "x86", Arm = "arm", Hexagon = "hexagon", PowerPc = "powerpc", Wasm = "wasm",
        RiscV = "riscv", Mips = "mips",
    }
}

words! {
    Os {
        Unknown = "os_unknown", Linux = "linux", Windows = "windows", Osx = "osx", Android = "android", Ios = "ios",
        Qurt = "qurt", NoOs = "noos", Fuchsia = "fuchsia", WasmRt = "wasmrt",
    }
}

words! {
    /// The processor that instructions are ordered for. It never changes which ones are used.
    Processor {
        Generic = "tune_generic", K8 = "tune_k8", K8Sse3 = "tune_k8_sse3", AmdFam10 = "tune_amdfam10",
        BtVer1 = "tune_btver1", BdVer1 = "tune_bdver1", BdVer2 = "tune_bdver2", BdVer3 = "tune_bdver3",
        BdVer4 = "tune_bdver4", BtVer2 = "tune_btver2", ZnVer1 = "tune_znver1", ZnVer2 = "tune_znver2",
        ZnVer3 = "tune_znver3", ZnVer4 = "tune_znver4", ZnVer5 = "tune_znver5",
    }
}

words! {
    /// `OpenGlCompute` and those after it are not in Halide 21.
    Feature {
        Jit = "jit", Debug = "debug", EnableBacktraces = "enable_backtraces", NoAsserts = "no_asserts",
        NoBoundsQuery = "no_bounds_query", Sse41 = "sse41", Avx = "avx", Avx2 = "avx2", AvxVnni = "avxvnni",
        Fma = "fma", Fma4 = "fma4", F16c = "f16c", ArmV7s = "armv7s", NoNeon = "no_neon", Vsx = "vsx",
        PowerArch207 = "power_arch_2_07", Cuda = "cuda", CudaCapability30 = "cuda_capability_30",
        CudaCapability32 = "cuda_capability_32", CudaCapability35 = "cuda_capability_35",
        CudaCapability50 = "cuda_capability_50", CudaCapability61 = "cuda_capability_61",
        CudaCapability70 = "cuda_capability_70", CudaCapability75 = "cuda_capability_75",
        CudaCapability80 = "cuda_capability_80", CudaCapability86 = "cuda_capability_86", OpenCl = "opencl",
        ClDoubles = "cl_doubles", ClAtomics64 = "cl_atomics64", UserContext = "user_context", Profile = "profile",
        NoRuntime = "no_runtime", Metal = "metal", CPlusPlusMangling = "c_plus_plus_name_mangling",
        LargeBuffers = "large_buffers", Hvx = "hvx", HvxV62 = "hvx_v62", FuzzFloatStores = "fuzz_float_stores",
        SoftFloatAbi = "soft_float_abi", Msan = "msan", Avx512 = "avx512", Avx512Knl = "avx512_knl",
        Avx512Skylake = "avx512_skylake", Avx512Cannonlake = "avx512_cannonlake", Avx512Zen4 = "avx512_zen4",
        Avx512Zen5 = "avx512_zen5", Avx512SapphireRapids = "avx512_sapphirerapids", TraceLoads = "trace_loads",
        TraceStores = "trace_stores", TraceRealizations = "trace_realizations", TracePipeline = "trace_pipeline",
        HvxV65 = "hvx_v65", HvxV66 = "hvx_v66", HvxV68 = "hvx_v68", ClHalf = "cl_half", StrictFloat = "strict_float",
        Tsan = "tsan", Asan = "asan", D3d12Compute = "d3d12compute", CheckUnsafePromises = "check_unsafe_promises",
        HexagonDma = "hexagon_dma", EmbedBitcode = "embed_bitcode", EnableLlvmLoopOpt = "enable_llvm_loop_opt",
        WasmMvpOnly = "wasm_mvponly", WasmSimd128 = "wasm_simd128", WasmThreads = "wasm_threads",
        WasmBulkMemory = "wasm_bulk_memory", WebGpu = "webgpu", Sve = "sve", Sve2 = "sve2", Egl = "egl",
        ArmDotProd = "arm_dot_prod", ArmFp16 = "arm_fp16", LlvmLargeCodeModel = "llvm_large_code_model", Rvv = "rvv",
        ArmV8a = "armv8a", ArmV81a = "armv81a", ArmV82a = "armv82a", ArmV83a = "armv83a", ArmV84a = "armv84a",
        ArmV85a = "armv85a", ArmV86a = "armv86a", ArmV87a = "armv87a", ArmV88a = "armv88a", ArmV89a = "armv89a",
        SanitizerCoverage = "sanitizer_coverage", ProfileByTimer = "profile_by_timer", Spirv = "spirv",
        Vulkan = "vulkan", VulkanInt8 = "vk_int8", VulkanInt16 = "vk_int16", VulkanInt64 = "vk_int64",
        VulkanFloat16 = "vk_float16", VulkanFloat64 = "vk_float64", VulkanV10 = "vk_v10", VulkanV12 = "vk_v12",
        VulkanV13 = "vk_v13", Semihosting = "semihosting", Avx10_1 = "avx10_1", X86Apx = "x86apx",
        Simulator = "simulator", OpenGlCompute = "openglcompute", CudaCapability89 = "cuda_capability_89",
        CudaCapability90 = "cuda_capability_90", CudaCapability90a = "cuda_capability_90a", CudaTf32 = "cuda_tf32",
    }
}

//! Halide's enumerations, with its names and numbers. Where the compiler has such a type, they are names for its values.

use kallitype_ir::{self as ir, Arch, Code, DeviceApi, Feature, Os, Processor};
use kallitype_lang::plan::{LoopAlign, Tail};
use kallitype_lang::{algorithm, ops};
use kallitype_library::{resample, statistics};

use crate::enumeration::{Description, Enumeration, enumeration};
use crate::operation::Operation;

/// Every enumeration that a binding needs.
pub fn descriptions() -> Vec<Description> {
    vec![
        Accumulate::description(),
        ArgInfoDirection::description(),
        ArgInfoKind::description(),
        ArgumentKind::description(),
        BoundaryCondition::description(),
        DeviceAPI::description(),
        Field::description(),
        LinkageType::description(),
        LoopAlignStrategy::description(),
        MemoryType::description(),
        NameMangling::description(),
        Operation::description(),
        OutputFileType::description(),
        Partition::description(),
        PrefetchBoundStrategy::description(),
        Reduction::description(),
        Routine::description(),
        Statistic::description(),
        Filter::description(),
        Interpolation::description(),
        RemarkKind::description(),
        StmtOutputFormat::description(),
        TailStrategy::description(),
        TargetArch::description(),
        TargetFeature::description(),
        TargetOS::description(),
        TargetProcessorTune::description(),
        TypeCode::description(),
    ]
}

/// The values of [`DeviceAPI`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    None,
    Host,
    /// The first GPU API of the target.
    DefaultGpu,
    Gpu(DeviceApi),
    Hexagon,
}

enumeration! {
    /// Whether an argument of a generator is read or written.
    ArgInfoDirection {
        Input, Output,
    }
}

enumeration! {
    /// What an argument of a generator is.
    ArgInfoKind {
        Scalar, Function, Buffer,
    }
}

enumeration! {
    /// What an argument of a pipeline is.
    ArgumentKind {
        InputScalar, InputBuffer, OutputBuffer,
    }
}

enumeration! {
    /// Where a loop runs.
    DeviceAPI = Device {
        None = 0 => Device::None, Host = 1 => Device::Host, Default_GPU = 2 => Device::DefaultGpu,
        CUDA = 3 => Device::Gpu(DeviceApi::Cuda), OpenCL = 4 => Device::Gpu(DeviceApi::OpenCl),
        Metal = 5 => Device::Gpu(DeviceApi::Metal), Hexagon = 6 => Device::Hexagon,
        D3D12Compute = 8 => Device::Gpu(DeviceApi::D3d12), Vulkan = 9 => Device::Gpu(DeviceApi::Vulkan),
        WebGPU = 10 => Device::Gpu(DeviceApi::WebGpu), OpenGLCompute = 11 => Device::Gpu(DeviceApi::OpenGl),
    }
}

enumeration! {
    /// Which symbols ahead-of-time output exports.
    LinkageType {
        External, ExternalPlusMetadata, ExternalPlusArgv, Internal,
    }
}

enumeration! {
    /// How `compute_with` lines up two loops.
    LoopAlignStrategy = LoopAlign {
        AlignStart = 0 => LoopAlign::AlignStart, AlignEnd = 1 => LoopAlign::AlignEnd, NoAlign = 2 => LoopAlign::NoAlign,
        Auto = 3 => LoopAlign::Auto,
    }
}

enumeration! {
    /// Where a Func is stored.
    MemoryType {
        Auto, Heap, Stack, Register, GPUShared, GPUTexture, LockedCache, VTCM, AMXTile, GPUSharedAsync, GPUFragment,
    }
}

enumeration! {
    /// How an extern function's symbol is spelt.
    NameMangling {
        Default, C, CPlusPlus,
    }
}

enumeration! {
    /// What `compile_to` writes.
    OutputFileType {
        assembly, bitcode, c_header, c_source, compiler_log, cpp_stub, featurization, function_info_header, hlpipe,
        llvm_assembly, object, python_extension, pytorch_wrapper, registration, schedule, static_library, stmt,
        conceptual_stmt, stmt_html, conceptual_stmt_html, device_code,
    }
}

enumeration! {
    /// Whether a loop is split into borders and an interior.
    Partition = ir::Partition {
        Auto = 0 => ir::Partition::Auto, Never = 1 => ir::Partition::Never, Always = 2 => ir::Partition::Always,
    }
}

enumeration! {
    /// What a prefetch does at a buffer's edge.
    PrefetchBoundStrategy {
        Clamp, GuardWithIf, NonFaulting,
    }
}

enumeration! {
    /// How a lowered statement is written.
    StmtOutputFormat {
        Text, HTML,
    }
}

enumeration! {
    /// What a split does when its factor does not divide the extent.
    TailStrategy = Option<Tail> {
        RoundUp = 0 => Some(Tail::RoundUp), GuardWithIf = 1 => Some(Tail::GuardWithIf),
        Predicate = 2 => Some(Tail::Predicate), PredicateLoads = 3 => Some(Tail::PredicateLoads),
        PredicateStores = 4 => Some(Tail::PredicateStores), ShiftInwards = 5 => Some(Tail::ShiftInwards),
        ShiftInwardsAndBlend = 6 => Some(Tail::ShiftInwardsAndBlend),
        RoundUpAndBlend = 7 => Some(Tail::RoundUpAndBlend), Auto = 8 => None,
    }
}

enumeration! {
    /// An instruction set.
    TargetArch = Arch {
        ArchUnknown = 0 => Arch::Unknown, X86 = 1 => Arch::X86, ARM = 2 => Arch::Arm, Hexagon = 3 => Arch::Hexagon,
        POWERPC = 4 => Arch::PowerPc, WebAssembly = 5 => Arch::Wasm, RISCV = 6 => Arch::RiscV, MIPS = 7 => Arch::Mips,
    }
}

enumeration! {
    /// An option of a target.
    TargetFeature = Option<Feature> {
        JIT = 0 => Some(Feature::Jit), Debug = 1 => Some(Feature::Debug),
        EnableBacktraces = 2 => Some(Feature::EnableBacktraces), NoAsserts = 3 => Some(Feature::NoAsserts),
        NoBoundsQuery = 4 => Some(Feature::NoBoundsQuery), SSE41 = 5 => Some(Feature::Sse41),
        AVX = 6 => Some(Feature::Avx), AVX2 = 7 => Some(Feature::Avx2), AVXVNNI = 8 => Some(Feature::AvxVnni),
        FMA = 9 => Some(Feature::Fma), FMA4 = 10 => Some(Feature::Fma4), F16C = 11 => Some(Feature::F16c),
        ARMv7s = 12 => Some(Feature::ArmV7s), NoNEON = 13 => Some(Feature::NoNeon), VSX = 14 => Some(Feature::Vsx),
        POWER_ARCH_2_07 = 15 => Some(Feature::PowerArch207), CUDA = 16 => Some(Feature::Cuda),
        CUDACapability30 = 17 => Some(Feature::CudaCapability30),
        CUDACapability32 = 18 => Some(Feature::CudaCapability32),
        CUDACapability35 = 19 => Some(Feature::CudaCapability35),
        CUDACapability50 = 20 => Some(Feature::CudaCapability50),
        CUDACapability61 = 21 => Some(Feature::CudaCapability61),
        CUDACapability70 = 22 => Some(Feature::CudaCapability70),
        CUDACapability75 = 23 => Some(Feature::CudaCapability75),
        CUDACapability80 = 24 => Some(Feature::CudaCapability80),
        CUDACapability86 = 25 => Some(Feature::CudaCapability86), OpenCL = 26 => Some(Feature::OpenCl),
        CLDoubles = 27 => Some(Feature::ClDoubles), CLAtomics64 = 28 => Some(Feature::ClAtomics64),
        UserContext = 29 => Some(Feature::UserContext), Profile = 30 => Some(Feature::Profile),
        NoRuntime = 31 => Some(Feature::NoRuntime), Metal = 32 => Some(Feature::Metal),
        CPlusPlusMangling = 33 => Some(Feature::CPlusPlusMangling), LargeBuffers = 34 => Some(Feature::LargeBuffers),
        HVX_128 = 35 => Some(Feature::Hvx), HVX = 35 => Some(Feature::Hvx), HVX_v62 = 36 => Some(Feature::HvxV62),
        FuzzFloatStores = 37 => Some(Feature::FuzzFloatStores), SoftFloatABI = 38 => Some(Feature::SoftFloatAbi),
        MSAN = 39 => Some(Feature::Msan), AVX512 = 40 => Some(Feature::Avx512),
        AVX512_KNL = 41 => Some(Feature::Avx512Knl), AVX512_Skylake = 42 => Some(Feature::Avx512Skylake),
        AVX512_Cannonlake = 43 => Some(Feature::Avx512Cannonlake), AVX512_Zen4 = 44 => Some(Feature::Avx512Zen4),
        AVX512_Zen5 = 45 => Some(Feature::Avx512Zen5),
        AVX512_SapphireRapids = 46 => Some(Feature::Avx512SapphireRapids), TraceLoads = 47 => Some(Feature::TraceLoads),
        TraceStores = 48 => Some(Feature::TraceStores), TraceRealizations = 49 => Some(Feature::TraceRealizations),
        TracePipeline = 50 => Some(Feature::TracePipeline), HVX_v65 = 51 => Some(Feature::HvxV65),
        HVX_v66 = 52 => Some(Feature::HvxV66), HVX_v68 = 53 => Some(Feature::HvxV68),
        CLHalf = 54 => Some(Feature::ClHalf), StrictFloat = 55 => Some(Feature::StrictFloat),
        TSAN = 56 => Some(Feature::Tsan), ASAN = 57 => Some(Feature::Asan),
        D3D12Compute = 58 => Some(Feature::D3d12Compute),
        CheckUnsafePromises = 59 => Some(Feature::CheckUnsafePromises), HexagonDma = 60 => Some(Feature::HexagonDma),
        EmbedBitcode = 61 => Some(Feature::EmbedBitcode), EnableLLVMLoopOpt = 62 => Some(Feature::EnableLlvmLoopOpt),
        WasmMvpOnly = 63 => Some(Feature::WasmMvpOnly), WasmSimd128 = 64 => Some(Feature::WasmSimd128),
        WasmThreads = 65 => Some(Feature::WasmThreads), WasmBulkMemory = 66 => Some(Feature::WasmBulkMemory),
        WebGPU = 67 => Some(Feature::WebGpu), SVE = 68 => Some(Feature::Sve), SVE2 = 69 => Some(Feature::Sve2),
        EGL = 70 => Some(Feature::Egl), ARMDotProd = 71 => Some(Feature::ArmDotProd),
        ARMFp16 = 72 => Some(Feature::ArmFp16), LLVMLargeCodeModel = 73 => Some(Feature::LlvmLargeCodeModel),
        RVV = 74 => Some(Feature::Rvv), ARMv8a = 75 => Some(Feature::ArmV8a), ARMv81a = 76 => Some(Feature::ArmV81a),
        ARMv82a = 77 => Some(Feature::ArmV82a), ARMv83a = 78 => Some(Feature::ArmV83a),
        ARMv84a = 79 => Some(Feature::ArmV84a), ARMv85a = 80 => Some(Feature::ArmV85a),
        ARMv86a = 81 => Some(Feature::ArmV86a), ARMv87a = 82 => Some(Feature::ArmV87a),
        ARMv88a = 83 => Some(Feature::ArmV88a), ARMv89a = 84 => Some(Feature::ArmV89a),
        SanitizerCoverage = 85 => Some(Feature::SanitizerCoverage),
        ProfileByTimer = 86 => Some(Feature::ProfileByTimer), SPIRV = 87 => Some(Feature::Spirv),
        Vulkan = 88 => Some(Feature::Vulkan), VulkanInt8 = 89 => Some(Feature::VulkanInt8),
        VulkanInt16 = 90 => Some(Feature::VulkanInt16), VulkanInt64 = 91 => Some(Feature::VulkanInt64),
        VulkanFloat16 = 92 => Some(Feature::VulkanFloat16), VulkanFloat64 = 93 => Some(Feature::VulkanFloat64),
        VulkanV10 = 94 => Some(Feature::VulkanV10), VulkanV12 = 95 => Some(Feature::VulkanV12),
        VulkanV13 = 96 => Some(Feature::VulkanV13), Semihosting = 97 => Some(Feature::Semihosting),
        AVX10_1 = 98 => Some(Feature::Avx10_1), X86APX = 99 => Some(Feature::X86Apx),
        Simulator = 100 => Some(Feature::Simulator), OpenGLCompute = 101 => Some(Feature::OpenGlCompute),
        CUDACapability89 = 102 => Some(Feature::CudaCapability89),
        CUDACapability90 = 103 => Some(Feature::CudaCapability90),
        CUDACapability90a = 104 => Some(Feature::CudaCapability90a), CUDATF32 = 105 => Some(Feature::CudaTf32),
        FeatureEnd = 106 => None,
    }
}

enumeration! {
    /// An operating system.
    TargetOS = Os {
        OSUnknown = 0 => Os::Unknown, Linux = 1 => Os::Linux, Windows = 2 => Os::Windows, OSX = 3 => Os::Osx,
        Android = 4 => Os::Android, IOS = 5 => Os::Ios, QuRT = 6 => Os::Qurt, NoOS = 7 => Os::NoOs,
        Fuchsia = 8 => Os::Fuchsia, wasmrt = 9 => Os::WasmRt,
    }
}

enumeration! {
    /// The processor that instructions are ordered for.
    TargetProcessorTune = Processor {
        TuneGeneric = 0 => Processor::Generic, TuneK8 = 1 => Processor::K8, TuneK8_SSE3 = 2 => Processor::K8Sse3,
        TuneAMDFam10 = 3 => Processor::AmdFam10, TuneBtVer1 = 4 => Processor::BtVer1,
        TuneBdVer1 = 5 => Processor::BdVer1, TuneBdVer2 = 6 => Processor::BdVer2, TuneBdVer3 = 7 => Processor::BdVer3,
        TuneBdVer4 = 8 => Processor::BdVer4, TuneBtVer2 = 9 => Processor::BtVer2, TuneZnVer1 = 10 => Processor::ZnVer1,
        TuneZnVer2 = 11 => Processor::ZnVer2, TuneZnVer3 = 12 => Processor::ZnVer3,
        TuneZnVer4 = 13 => Processor::ZnVer4, TuneZnVer5 = 14 => Processor::ZnVer5,
    }
}

enumeration! {
    /// How the bits of a value are read.
    TypeCode = Code {
        Int = 0 => Code::Int, UInt = 1 => Code::UInt, Float = 2 => Code::Float, Handle = 3 => Code::Handle,
        BFloat = 4 => Code::BFloat,
    }
}

// Halide has no names for the rest.

enumeration! {
    /// How an update combines a value with the old one.
    Accumulate = algorithm::Accumulate {
        Add = 0 => algorithm::Accumulate::Add, Sub = 1 => algorithm::Accumulate::Sub,
        Mul = 2 => algorithm::Accumulate::Mul, Div = 3 => algorithm::Accumulate::Div,
    }
}

enumeration! {
    /// What is found past the edges of a source.
    BoundaryCondition {
        constant_exterior, repeat_edge, repeat_image, mirror_image, mirror_interior,
    }
}

enumeration! {
    /// A part of the shape of one dimension.
    Field = ir::Field {
        Min = 0 => ir::Field::Min, Extent = 1 => ir::Field::Extent, Stride = 2 => ir::Field::Stride,
    }
}

enumeration! {
    /// How an inline reduction combines its terms.
    Reduction = ops::Reduction {
        sum = 0 => ops::Reduction::Sum, saturating_sum = 1 => ops::Reduction::SaturatingSum,
        product = 2 => ops::Reduction::Product, minimum = 3 => ops::Reduction::Minimum,
        maximum = 4 => ops::Reduction::Maximum, argmin = 5 => ops::Reduction::Argmin,
        argmax = 6 => ops::Reduction::Argmax,
    }
}

enumeration! {
    /// Which optimisation a remark says was given up.
    RemarkKind = ir::RemarkKind {
        NotVectorized = 0 => ir::RemarkKind::NotVectorized, Gathered = 1 => ir::RemarkKind::Gathered,
        NotPartitioned = 2 => ir::RemarkKind::NotPartitioned, NotSlid = 3 => ir::RemarkKind::NotSlid,
        NotFolded = 4 => ir::RemarkKind::NotFolded, NotParallel = 5 => ir::RemarkKind::NotParallel,
        NotUnrolled = 6 => ir::RemarkKind::NotUnrolled,
        NotFilledAhead = 7 => ir::RemarkKind::NotFilledAhead,
    }
}

enumeration! {
    /// A reduction that is built from others.
    Statistic = statistics::Statistic {
        mean = 0 => statistics::Statistic::Mean, variance = 1 => statistics::Statistic::Variance,
        any = 2 => statistics::Statistic::Any, all = 3 => statistics::Statistic::All,
    }
}

enumeration! {
    /// How an image is read between its points.
    Interpolation = resample::Interpolation {
        Nearest = 0 => resample::Interpolation::Nearest, Linear = 1 => resample::Interpolation::Linear,
        Cubic = 2 => resample::Interpolation::Cubic, Area = 3 => resample::Interpolation::Area,
    }
}

enumeration! {
    /// A function from some values to others.
    Routine {
        sort, complex_add, complex_sub, complex_mul, complex_div, complex_exp, complex_polar, rgb_to_gray, rgb_to_ycbcr,
        ycbcr_to_rgb, rgb_to_hsv, hsv_to_rgb, srgb_to_linear, linear_to_srgb,
    }
}

enumeration! {
    /// A function from Funcs to others.
    Filter {
        cumsum, fft, ifft, rfft, irfft, separable, gaussian, box_blur, erode, dilate, median_filter, convolve, resize,
        warp_affine, downsample, upsample, gaussian_pyramid, laplacian_pyramid, collapse,
    }
}

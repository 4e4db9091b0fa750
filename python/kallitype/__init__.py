"""Kallitype compiles image and array pipelines. Its API is that of Halide 21: `import kallitype as hl`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

from . import BoundaryConditions as BoundaryConditions, _library, _native, fft as fft, image as image
from ._autoschedule import (
    AutoschedulerParams as AutoschedulerParams,
    AutoSchedulerResults as AutoSchedulerResults,
    load_plugin as load_plugin,
)
from ._buffer import Buffer as Buffer, BufferDimension as BufferDimension
from ._command import main as main
from ._compile import Callable as Callable
from ._derivative import (
    Derivative as Derivative,
    propagate_adjoints as propagate_adjoints,
    propagate_tangents as propagate_tangents,
)
from ._enums import (
    ArgInfoDirection as ArgInfoDirection,
    ArgInfoKind as ArgInfoKind,
    ArgumentKind as ArgumentKind,
    DeviceAPI as DeviceAPI,
    LinkageType as LinkageType,
    LoopAlignStrategy as LoopAlignStrategy,
    MemoryType as MemoryType,
    NameMangling as NameMangling,
    OutputFileType as OutputFileType,
    Partition as Partition,
    PrefetchBoundStrategy as PrefetchBoundStrategy,
    RemarkKind as RemarkKind,
    StmtOutputFormat as StmtOutputFormat,
    TailStrategy as TailStrategy,
    TargetArch as TargetArch,
    TargetFeature as TargetFeature,
    TargetOS as TargetOS,
    TargetProcessorTune as TargetProcessorTune,
    TypeCode as TypeCode,
)
from ._errors import HalideError as HalideError
from ._expr import EvictionKey as EvictionKey, Expr as Expr, Range as Range, Tuple as Tuple, Type as Type
from ._func import (
    ExternFuncArgument as ExternFuncArgument,
    Func as Func,
    Stage as Stage,
    funcs as funcs,
    lambda_func as lambda_func,
)
from ._generator import (
    Generator as Generator,
    GeneratorContext as GeneratorContext,
    active_generator_context as active_generator_context,
    alias as alias,
    create_callable_from_generator as create_callable_from_generator,
    generator as generator,
)
from ._image import ImageParam as ImageParam
from ._inspect import Explanation as Explanation, FuncProfile as FuncProfile, Profile as Profile, Remark as Remark
from ._library import (
    Complex as Complex,
    cumsum as cumsum,
    mean as mean,
    median as median,
    sort as sort,
    variance as variance,
)
from ._loops import iterate as iterate, while_loop as while_loop
from ._math import (
    abs as abs,
    absd as absd,
    acos as acos,
    acosh as acosh,
    argmax as argmax,
    argmin as argmin,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    cast as cast,
    cbrt as cbrt,
    ceil as ceil,
    clamp as clamp,
    concat_bits as concat_bits,
    copysign as copysign,
    cos as cos,
    cosh as cosh,
    count_leading_zeros as count_leading_zeros,
    count_trailing_zeros as count_trailing_zeros,
    div_round_to_zero as div_round_to_zero,
    erf as erf,
    evaluate as evaluate,
    evaluate_may_gpu as evaluate_may_gpu,
    exp as exp,
    exp2 as exp2,
    expm1 as expm1,
    extract_bits as extract_bits,
    f32 as f32,
    f64 as f64,
    fast_cos as fast_cos,
    fast_exp as fast_exp,
    fast_inverse as fast_inverse,
    fast_inverse_sqrt as fast_inverse_sqrt,
    fast_log as fast_log,
    fast_pow as fast_pow,
    fast_sin as fast_sin,
    floor as floor,
    fma as fma,
    fract as fract,
    gather as gather,
    halving_add as halving_add,
    halving_sub as halving_sub,
    hypot as hypot,
    i8 as i8,
    i8_sat as i8_sat,
    i16 as i16,
    i16_sat as i16_sat,
    i32 as i32,
    i32_sat as i32_sat,
    i64 as i64,
    i64_sat as i64_sat,
    is_finite as is_finite,
    is_inf as is_inf,
    is_nan as is_nan,
    lerp as lerp,
    likely as likely,
    likely_if_innermost as likely_if_innermost,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    logical_not as logical_not,
    max as max,
    maximum as maximum,
    memoize_tag as memoize_tag,
    min as min,
    minimum as minimum,
    mod_round_to_zero as mod_round_to_zero,
    mul_shift_right as mul_shift_right,
    mux as mux,
    popcount as popcount,
    pow as pow,
    print as print,
    print_when as print_when,
    product as product,
    random_float as random_float,
    random_int as random_int,
    random_uint as random_uint,
    reinterpret as reinterpret,
    require as require,
    round as round,
    rounding_halving_add as rounding_halving_add,
    rounding_mul_shift_right as rounding_mul_shift_right,
    rounding_shift_left as rounding_shift_left,
    rounding_shift_right as rounding_shift_right,
    saturating_add as saturating_add,
    saturating_cast as saturating_cast,
    saturating_sub as saturating_sub,
    scatter as scatter,
    select as select,
    sign as sign,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    strict_float as strict_float,
    sum as sum,
    tan as tan,
    tanh as tanh,
    target_arch_is as target_arch_is,
    target_bits as target_bits,
    target_has_feature as target_has_feature,
    target_natural_vector_size as target_natural_vector_size,
    target_os_is as target_os_is,
    trunc as trunc,
    u8 as u8,
    u8_sat as u8_sat,
    u16 as u16,
    u16_sat as u16_sat,
    u32 as u32,
    u32_sat as u32_sat,
    u64 as u64,
    u64_sat as u64_sat,
    undef as undef,
    unsafe_promise_clamped as unsafe_promise_clamped,
    widen_right_add as widen_right_add,
    widen_right_mul as widen_right_mul,
    widen_right_sub as widen_right_sub,
    widening_add as widening_add,
    widening_mul as widening_mul,
    widening_shift_left as widening_shift_left,
    widening_shift_right as widening_shift_right,
    widening_sub as widening_sub,
)
from ._module import (
    Module as Module,
    compile_standalone_runtime as compile_standalone_runtime,
    link_modules as link_modules,
)
from ._native import (
    evict_memoized as evict_memoized,
    release_cached_memory as release_cached_memory,
    set_memoization_limit as set_memoization_limit,
)
from ._parameter import (
    Argument as Argument,
    ArgumentEstimates as ArgumentEstimates,
    Param as Param,
    Parameter as Parameter,
    user_context_value as user_context_value,
)
from ._pipeline import Pipeline as Pipeline
from ._ports import (
    ArgInfo as ArgInfo,
    GeneratorParam as GeneratorParam,
    InputBuffer as InputBuffer,
    InputScalar as InputScalar,
    OutputBuffer as OutputBuffer,
    OutputScalar as OutputScalar,
)
from ._reference import FuncRef as FuncRef, FuncTupleElementRef as FuncTupleElementRef
from ._serialize import (
    deserialize_parameters as deserialize_parameters,
    deserialize_pipeline as deserialize_pipeline,
    serialize_pipeline as serialize_pipeline,
)
from ._shape import Dimension as Dimension, OutputImageParam as OutputImageParam
from ._stage import LoopLevel as LoopLevel
from ._target import (
    Target as Target,
    get_host_target as get_host_target,
    get_jit_target_from_environment as get_jit_target_from_environment,
    get_target_from_environment as get_target_from_environment,
    host_supports_target_device as host_supports_target_device,
    target_feature_for_device_api as target_feature_for_device_api,
)
from ._types import (
    BFloat as BFloat,
    Bool as Bool,
    Float as Float,
    Handle as Handle,
    Int as Int,
    UInt as UInt,
)
from ._variables import RDom as RDom, RVar as RVar, Var as Var, VarOrRVar as VarOrRVar, vars as vars

if _TYPE_CHECKING:
    from ._jit import Jitted as Jitted, jit as jit

__version__ = _native.version

_ = Var("_")
_0, _1, _2, _3, _4, _5, _6, _7, _8, _9 = map(Var.implicit, range(10))


def __getattr__(name: str) -> _Any:
    # NumPy takes longer to import than all of this package, and only `jit` needs it.
    if name in ("jit", "Jitted"):
        from . import _jit

        return getattr(_jit, name)
    # These two would hide Python's own after `from kallitype import *`.
    if name in ("all", "any"):
        return getattr(_library, f"{name}_of")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def install_dir() -> str:
    """The prefix for C++ programs, with `include`, `lib` and the CMake package."""
    from ._prefix import laid_out

    return str(laid_out())

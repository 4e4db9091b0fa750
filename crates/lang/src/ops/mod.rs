//! Everything that builds an expression from others, with the language's rules of typing and coercion.
//!
//! Errors from here have no location; the front end adds its caller's.

mod arithmetic;
mod bits;
pub mod boundary;
mod choice;
mod coerce;
mod contest;
mod effects;
mod fixed;
mod iterate;
mod lerp;
mod math;
mod operand;
pub(crate) mod random;
mod reduce;
mod target;

pub use arithmetic::{
    abs, absd, add, clamp, div, div_round_to_zero, eq, floor_div, ge, gt, le, lt, max, min, mod_round_to_zero, modulo,
    mul, ne, neg, sub, unsafe_promise_clamped,
};
pub use bits::{
    and, concat_bits, count_leading_zeros, count_trailing_zeros, extract_bits, logical_not, not, or, popcount, shl,
    shr, xor,
};
pub use choice::{bundle, likely, mux, mux_tuple, select, select_first, select_tuple, undef};
pub use coerce::{cast, check_type, convert, lossless_cast, match_types, reinterpret};
pub(crate) use contest::Contest;
pub(crate) use effects::call_c;
pub use effects::{Shown, call_extern, call_impure_extern, message, print, print_when, print_words_when, require};
pub use fixed::{
    halving_add, halving_sub, mul_shift_right, rounding_halving_add, rounding_mul_shift_right, rounding_shift_left,
    rounding_shift_right, saturating_add, saturating_cast, saturating_sub, widen_right_add, widen_right_mul,
    widen_right_sub, widening_add, widening_mul, widening_shift_left, widening_shift_right, widening_sub,
};
pub use iterate::{Steps, WhileLoop};
pub use lerp::lerp;
pub use math::{atan2, fast_pow, fma, fract, hypot, math, pow, strict_float};
pub use operand::Operand;
pub use random::{RandomMark, random_float, random_int, random_uint};
pub use reduce::{Reduction, domain_of, lambda, reduce};
pub use target::{TargetQuery, USER_CONTEXT, is_absent_context, resolve_target};

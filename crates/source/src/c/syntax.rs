//! Types, literals and operations in C. The names that start with `kt_c_` or `KT_C_` are from `prelude.h`.

use kallitype_ir::{Combiner, Expr, MathFn, Op, Symbol, Type};
use rustc_hash::FxHashSet;

use crate::dialect::{Array, Cell, Dialect};
use crate::native::stored;
use crate::printer::operator;

/// The functions of one module, for one size of register.
#[derive(Default)]
pub struct C {
    pub name: String,
    pub register_bytes: u16,
    /// The functions that are finished, callees first.
    pub text: String,
    pub tasks: usize,
    /// Whether the function being printed must round exactly as written.
    pub is_exact: bool,
    pub all_exact: bool,
    pub on_heap: FxHashSet<Symbol>,
}

fn short_name(ty: Type) -> String {
    let kind = match ty {
        _ if ty.is_float() => 'f',
        _ if ty.is_signed() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", ty.bits)
}

pub fn type_name(ty: Type) -> String {
    match ty {
        Type::BOOL => "bool".to_owned(),
        Type::F32 => "float".to_owned(),
        Type::F64 => "double".to_owned(),
        _ if ty.is_vector() => format!("kt_c_{}x{}", short_name(ty), ty.lanes),
        _ => format!("{}int{}_t", if ty.is_signed() { "" } else { "u" }, ty.bits),
    }
}

/// Consecutive elements, as something to read or assign to.
fn place(array: &Array, offset: &str, lanes: u16) -> String {
    let ty = stored(array.ty);
    let name = &array.name;
    match lanes {
        1 => format!("(({} *){name})[{offset}]", type_name(ty)),
        _ => format!("*({}_at *)(({} *){name} + {offset})", type_name(ty.with_lanes(lanes)), type_name(ty)),
    }
}

fn vector_of(ty: Type, lanes: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", lanes.map(|lane| C::convert(ty.element(), &lane)).collect::<Vec<_>>().join(", "))
}

fn lanes_of(ty: Type, vector: &str) -> impl Iterator<Item = String> {
    (0..ty.lanes).map(move |lane| format!("{vector}[{lane}]"))
}

/// In the forms that GCC makes the least of: it finds AVX2's widening only in a list of lanes, and otherwise goes
/// lane by lane unless each step halves or doubles the width.
fn convert_vector(from: Type, to: Type, value: &str) -> String {
    let integers = from.is_integer() && to.is_integer();
    if integers && from.bits < to.bits && to.bytes() * usize::from(to.lanes) == 32 {
        return vector_of(to, lanes_of(from, value));
    }
    let step = if integers { from.with_bits(to.bits.clamp(from.bits / 2, from.bits * 2)) } else { to };
    let converted = |ty| format!("__builtin_convertvector({value}, {})", type_name(ty));
    if step.bits == to.bits { converted(to) } else { convert_vector(step, to, &converted(step)) }
}

impl Dialect for C {
    const IS_HOST: bool = true;
    const WIDE_ACCESSES: bool = true;
    const COMPARES_NAN: bool = true;
    const FLOAT_ABS: &str = "__builtin_fabs";
    const POP_COUNT: &str = "(uint32_t)__builtin_popcount";
    const LEADING_ZEROS: &str = "kt_c_leading_zeros";

    fn literal(ty: Type, bits: u64) -> String {
        let float = f64::from_bits(bits);
        let text = match ty {
            Type::BOOL => (bits != 0).to_string(),
            Type::F32 if float.is_finite() => format!("{:e}f", float as f32),
            Type::F64 if float.is_finite() => format!("{float:e}"),
            Type::F32 => format!("kt_c_as_f32({:#x}u)", (float as f32).to_bits()),
            Type::F64 => format!("kt_c_as_f64({bits:#x}u)"),
            Type::U64 => format!("UINT64_C({bits})"),
            _ if !ty.is_signed() => format!("{bits}u"),
            _ if ty.bits >= 32 && i128::from(bits as i64) == ty.range().0 => format!("INT{}_MIN", ty.bits),
            _ if ty.bits == 64 => format!("INT64_C({})", bits as i64),
            _ => (bits as i64).to_string(),
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }

    fn type_name(ty: Type) -> String {
        type_name(ty)
    }

    fn reinterpret(ty: Type, value: &str) -> String {
        if ty.is_vector() { Self::convert(ty, value) } else { format!("kt_c_as_{}({value})", short_name(ty)) }
    }

    fn function(function: MathFn, ty: Type) -> Option<&'static str> {
        let names = match function {
            MathFn::Sqrt => ["__builtin_sqrtf", "__builtin_sqrt"],
            MathFn::Fma => ["__builtin_fmaf", "__builtin_fma"],
            // The expansion loses up to five bits at extreme powers.
            MathFn::Pow if ty.bits == 64 => return Some("__builtin_pow"),
            _ if ty.is_vector() => return None,
            MathFn::Floor => ["__builtin_floorf", "__builtin_floor"],
            MathFn::Ceil => ["__builtin_ceilf", "__builtin_ceil"],
            MathFn::Round => ["__builtin_rintf", "__builtin_rint"],
            MathFn::Trunc => ["__builtin_truncf", "__builtin_trunc"],
            _ => return None,
        };
        Some(names[usize::from(ty.bits == 64)])
    }

    fn load(array: &Array, offset: &str, lanes: u16) -> String {
        place(array, offset, lanes)
    }

    fn store(array: &Array, offset: &str, lanes: u16, value: &[String]) -> String {
        format!("{} = {};", place(array, offset, lanes), Self::convert(stored(array.ty).with_lanes(lanes), &value[0]))
    }

    fn atomic_cell(array: &Array, offset: &str) -> Option<Cell> {
        let bits = Array { ty: Type::uint(array.ty.bits), ..array.clone() };
        Some(Cell::whole(format!("&{}", place(&bits, offset, 1))))
    }

    fn atomic_function(how: Combiner) -> Option<String> {
        (!matches!(how, Combiner::Min | Combiner::Max)).then(|| format!("kt_c_atomic_{how:?}").to_lowercase())
    }

    fn atomic_load(cell: &str) -> String {
        format!("__atomic_load_n({cell}, __ATOMIC_RELAXED)")
    }

    fn exchange(_: Type, cell: &str, old: &str, new: &str, failed: &str) -> String {
        let exchange =
            format!("__atomic_compare_exchange_n({cell}, &seen, {new}, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)");
        format!("__typeof__(*{cell}) seen = {old}; {failed} = !{exchange}; {old} = seen;")
    }

    fn own_operation(&mut self, expr: &Expr, args: &[String]) -> Option<String> {
        let ty = expr.ty();
        let of = expr.args().first().map_or(ty, Expr::ty);
        self.is_exact |= expr.is_strict() && matches!(expr.op(), Op::Add | Op::Sub | Op::Mul);
        let name = type_name(ty);
        Some(match (expr.op(), args) {
            (Op::Extern(function), _) => format!("{}({})", function.name, args.join(", ")),
            (Op::Min, [a, b]) => format!("{a} < {b} ? {a} : {b}"),
            (Op::Max, [a, b]) => format!("{a} > {b} ? {a} : {b}"),
            (Op::Abs, [a]) if ty == Type::F32 => format!("__builtin_fabsf({a})"),
            (Op::Reinterpret, [a]) if ty == Type::I32 || ty == Type::I64 => {
                Self::convert(ty, &Self::reinterpret(Type::uint(ty.bits), a))
            }
            (Op::Broadcast, [a]) => format!("KT_C_SPLAT({name}, {})", Self::convert(ty.element(), a)),
            (Op::Shuffle(_), _) if !of.is_vector() => vector_of(ty, args.iter().cloned()),
            (Op::Shuffle(picks), [a]) if !ty.is_vector() => format!("{a}[{}]", picks[0]),
            (Op::Shuffle(picks), [a, rest @ ..]) => {
                let picks: Vec<_> = picks.iter().map(u32::to_string).collect();
                format!("KT_C_SHUFFLE({name}, {a}, {}, {})", rest.first().unwrap_or(a), picks.join(", "))
            }
            (Op::Reduce(_), [mask]) => format!("({}) != 0", lanes_of(of, mask).collect::<Vec<_>>().join(" | ")),
            _ if !of.is_vector() => return None,
            (Op::Cast, [a]) => convert_vector(of, ty, a),
            (Op::Select, [mask, a, b]) => format!("KT_C_SELECT({name}, {}, {mask}, {a}, {b})", type_name(of)),
            (Op::Shr, [a, b]) => format!("{a} >> ({name}){b}"),
            (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) => format!("({name})({a} {} {b})", operator(op)?),
            _ => return None,
        })
    }
}

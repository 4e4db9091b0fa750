//! OpenCL C 1.2. The parameters of a kernel are each buffer and its byte offset, each scalar's slot, the first block
//! of the launch and a zero as a `uint4`, and the block's shared memory.

use kallitype_ir::{Combiner, Expr, Kernel, MathFn, Result, Stmt, Type};

use crate::dialect::{Array, Cell, Dialect, Space};
use crate::native::word;
use crate::printer::{Printer, Statements};

struct OpenCl;

const PREAMBLE: &str = "#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
";

/// PoCL's optimiser can copy a barrier that is in a loop or a branch into paths that it then takes to diverge, and the
/// kernel gives wrong values. Only PoCL defines this macro.
const NOT_OPTIMIZED_BY_POCL: &str = "#ifdef POCL_DEVICE_ADDRESS_BITS\n__attribute__((optnone))\n#endif\n";
/// Without its optimiser, PoCL takes many minutes over a kernel of tens of thousands of lines.
const MOST_UNOPTIMIZED_LINES: usize = 5_000;

/// One program with each kernel under its name. A kernel that needs one of `missing_types` is refused.
pub fn opencl(names: &[&str], kernels: &[&Kernel], missing_types: &[Type]) -> Result<String> {
    let mut program = PREAMBLE.to_owned();
    for (name, kernel) in names.iter().zip(kernels) {
        program += &function(name, kernel, missing_types)?;
    }
    Ok(program)
}

fn function(name: &str, kernel: &Kernel, missing_types: &[Type]) -> Result<String> {
    let mut printer = Printer::new(OpenCl, &kernel.label, missing_types);
    let parameters = bind_parameters(&mut printer, kernel)?;
    for axis in 0..3 {
        printer.bind(&kernel.block_ids[axis], Type::INDEX, &format!("get_group_id({axis}) + first_block.s{axis}"));
        printer.bind(&kernel.thread_ids[axis], Type::INDEX, &format!("get_local_id({axis})"));
    }
    for (index, buffer) in kernel.shared.iter().enumerate() {
        let element = memory_type(buffer.ty, 1);
        let offset = printer.scalar(&buffer.offset)?;
        printer.line(&format!("local {element} *s{index} = (local {element} *)(shared + {offset} / 16);"));
        printer.add_array(&buffer.symbol, Array::new(format!("s{index}"), buffer.ty, Space::Shared))?;
    }
    let size = match kernel.threads {
        [Some(x), Some(y), Some(z)] => format!("__attribute__((reqd_work_group_size({x}, {y}, {z}))) "),
        _ => String::new(),
    };
    let strict = Stmt::any(&kernel.body, &mut |stmt| stmt.exprs().iter().any(|expr| expr.any(Expr::is_strict)));
    let contract = if strict { "OFF" } else { "ON" };

    let body = printer.finish(&kernel.body)?.text;
    let is_cautious = has_nested_barrier(kernel) && body.lines().count() <= MOST_UNOPTIMIZED_LINES;
    let caution = if is_cautious { NOT_OPTIMIZED_BY_POCL } else { "" };
    Ok(format!("#pragma OPENCL FP_CONTRACT {contract}\n{caution}kernel {size}void {name}({parameters}) {{\n{body}}}\n"))
}

fn has_nested_barrier(kernel: &Kernel) -> bool {
    kernel.body.iter().flat_map(Stmt::bodies).any(|inner| Stmt::any(inner, &mut |stmt| *stmt == Stmt::Barrier))
}

/// Gives the list of the kernel's parameters.
fn bind_parameters(printer: &mut Printer<OpenCl>, kernel: &Kernel) -> Result<String> {
    let mut parameters = Vec::new();
    for (index, buffer) in kernel.buffers.iter().enumerate() {
        let constness = if buffer.written { "" } else { "const " };
        let element = memory_type(buffer.ty, 1);
        let size = buffer.ty.bytes();
        // Threads of a block may pass values through a buffer, which `restrict` would let a compiler miss.
        let restrict = if buffer.written { "" } else { "restrict " };
        parameters.push(format!("global {constness}{element} *{restrict}b{index}, ulong offset{index}"));
        printer.line(&format!("b{index} += offset{index} / {size};"));
        printer.add_array(&buffer.symbol, Array::new(format!("b{index}"), buffer.ty, Space::Global))?;
    }
    for (index, (symbol, ty)) in kernel.scalars.iter().enumerate() {
        parameters.push(format!("ulong slot{index}"));
        printer.bind_slot(symbol, *ty, &OpenCl::convert(word(*ty), &format!("slot{index}")))?;
    }
    parameters.push("uint4 first_block, local uint4 *shared".to_owned());
    Ok(parameters.join(", "))
}

fn type_name(ty: Type) -> String {
    let element = match ty.bits {
        1 => "bool",
        8 => "uchar",
        16 => "ushort",
        32 if ty.is_float() => "float",
        32 if ty.is_signed() => "int",
        32 => "uint",
        _ if ty.is_float() => "double",
        _ if ty.is_signed() => "long",
        _ => "ulong",
    };
    if ty.is_vector() { format!("{element}{}", ty.lanes) } else { element.to_owned() }
}

fn memory_type(ty: Type, lanes: u16) -> String {
    type_name(Type::uint(ty.bits.max(8)).with_lanes(lanes))
}

fn space(array: &Array) -> &'static str {
    if array.space == Space::Shared { "local" } else { "global" }
}

impl Statements for OpenCl {}

impl Dialect for OpenCl {
    const WIDE_ACCESSES: bool = true;
    const COMPARES_NAN: bool = true;
    const HIDDEN_ZERO: &str = "first_block.s3";
    const BARRIER: &str = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);";
    const FLOAT_ABS: &str = "fabs";
    const POP_COUNT: &str = "popcount";
    const LEADING_ZEROS: &str = "clz";

    fn literal(ty: Type, bits: u64) -> String {
        match ty {
            Type::BOOL => (bits != 0).to_string(),
            Type::U32 => format!("{bits}u"),
            Type::U64 => format!("{bits}ul"),
            Type::F32 => Self::reinterpret(ty, &format!("{:#x}u", (f64::from_bits(bits) as f32).to_bits())),
            Type::F64 => Self::reinterpret(ty, &format!("{bits:#x}ul")),
            _ if ty.bits == 64 => format!("(long){bits}ul"),
            _ if bits as i32 >= 0 => (bits as i32).to_string(),
            _ => format!("(int)({}l)", bits as i32),
        }
    }

    fn type_name(ty: Type) -> String {
        type_name(ty)
    }

    fn reinterpret(ty: Type, value: &str) -> String {
        format!("as_{}({value})", type_name(ty))
    }

    fn function(function: MathFn, ty: Type) -> Option<&'static str> {
        Some(match function {
            // Some drivers round a tie the wrong way.
            MathFn::Round if ty == Type::F64 => return None,
            MathFn::Sqrt => "sqrt",
            MathFn::Fma => "fma",
            MathFn::Floor => "floor",
            MathFn::Ceil => "ceil",
            MathFn::Round => "rint",
            MathFn::Trunc => "trunc",
            MathFn::Exp | MathFn::FastExp => "exp",
            MathFn::Log | MathFn::FastLog => "log",
            MathFn::Pow | MathFn::FastPow => "pow",
            MathFn::Sin | MathFn::FastSin => "sin",
            MathFn::Cos | MathFn::FastCos => "cos",
            MathFn::Tan => "tan",
            MathFn::Asin => "asin",
            MathFn::Acos => "acos",
            MathFn::Atan => "atan",
            MathFn::Atan2 => "atan2",
            MathFn::Sinh => "sinh",
            MathFn::Cosh => "cosh",
            MathFn::Tanh => "tanh",
            MathFn::Asinh => "asinh",
            MathFn::Acosh => "acosh",
            MathFn::Atanh => "atanh",
            MathFn::Erf => "erf",
            MathFn::FastInverseSqrt => "rsqrt",
            MathFn::FastInverse | MathFn::IsNan | MathFn::IsInf | MathFn::IsFinite => return None,
        })
    }

    fn load(array: &Array, offset: &str, lanes: u16) -> String {
        if lanes == 1 {
            return array.element(offset);
        }
        let wide = type_name(word(array.ty).with_lanes(lanes));
        let stored = memory_type(array.ty, lanes);
        format!("convert_{wide}(*({} const {stored} *)({} + {offset}))", space(array), array.name)
    }

    fn store(array: &Array, offset: &str, lanes: u16, bits: &[String]) -> String {
        if let [bits] = bits {
            return format!("{} = {bits};", array.element(offset));
        }
        let stored = memory_type(array.ty, lanes);
        format!("*({} {stored} *)({} + {offset}) = ({stored})({});", space(array), array.name, bits.join(", "))
    }

    fn atomic_cell(array: &Array, offset: &str) -> Option<Cell> {
        let space = space(array);
        let address = format!("({} + {offset})", array.name);
        if array.ty.bits >= 32 {
            return Some(Cell::whole(format!("(volatile {space} {} *){address}", memory_type(array.ty, 1))));
        }
        let past = format!("((size_t){address} & 3)");
        let pointer = format!("(volatile {space} uint *)(({space} uchar *){address} - {past})");
        Some(Cell { pointer, shift: format!("{past} * 8") })
    }

    fn atomic_function(how: Combiner) -> Option<String> {
        Some(format!("atomic_{how:?}").to_lowercase())
    }

    fn atomic_load(cell: &str) -> String {
        format!("*{cell}")
    }

    fn exchange(word: Type, cell: &str, old: &str, new: &str, failed: &str) -> String {
        let ty = type_name(word);
        let exchange = if word.bits == 64 { "atom_cmpxchg" } else { "atomic_cmpxchg" };
        format!("{ty} seen = {exchange}({cell}, {old}, {new}); {failed} = seen != {old}; {old} = seen;")
    }
}

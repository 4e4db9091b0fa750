//! WGSL, with naga's 64-bit types. Its memory has no bytes, so a buffer is an array of 32-bit words, or of 16-bit
//! elements if the device has those. In shared memory each element has at least a word to itself.
//!
//! Binding 0 holds 64-bit slots, two to a `vec4<u32>`: a zero word and the first block of the launch, each buffer's
//! byte offset, then the scalars. The buffers are bindings 1 and up. Whoever launches the kernel puts the `u32`
//! constants `THREADS_X`, `THREADS_Y`, `THREADS_Z` and `SHARED_WORDS` after the source, and the function
//! `after_loops`, which a kernel with loops calls last.

use kallitype_ir::{Combiner, Kernel, MathFn, Result, Stmt, StoreMode, Symbol, Type};

use crate::dialect::{Array, Cell, Dialect, Space, Unit};
use crate::native::held;
use crate::printer::{Printed, Printer, Statements};

struct Wgsl {
    /// Whether barriers must also order accesses to buffers, which takes a trip to the device's last cache.
    shares_through_buffers: bool,
    /// A variable takes up memory for the whole function, and is zeroed where it is declared. So a thread's arrays are
    /// declared once, at the top, and serve one allocation after another.
    private: Vec<PrivateArray>,
}

struct PrivateArray {
    ty: Type,
    len: u64,
    tenant: Option<Symbol>,
}

const ZERO: &str = "zero";
/// lavapipe compiles in the values of uniforms at constant places, so the place is one that it cannot know.
const ZERO_DEFINITION: &str = "  let zero = slots[block.z >> 30u].x;\n";

/// A module whose entry point is `name`. A kernel that needs one of `missing_types` is refused.
pub fn wgsl(name: &str, kernel: &Kernel, missing_types: &[Type], has_16_bit_memory: bool) -> Result<String> {
    let dialect = Wgsl { shares_through_buffers: has_barrier_after_store(kernel), private: Vec::new() };
    let mut printer = Printer::new(dialect, &kernel.label, missing_types);
    let mut head = bind_parameters(&mut printer, kernel, has_16_bit_memory)?;
    for axis in 0..3 {
        printer.bind(&kernel.block_ids[axis], Type::INDEX, &format!("i32(block[{axis}] + slots[0][{}])", axis + 1));
        printer.bind(&kernel.thread_ids[axis], Type::INDEX, &format!("i32(thread[{axis}])"));
    }
    head += &bind_shared_memory(&mut printer, kernel)?;
    let ids = "@builtin(workgroup_id) block: vec3<u32>, @builtin(local_invocation_id) thread: vec3<u32>";
    let Printed { text, dialect } = printer.finish(&kernel.body)?;
    let mut body = ZERO_DEFINITION.to_owned();
    for (index, PrivateArray { ty, len, .. }) in dialect.private.into_iter().enumerate() {
        body += &format!("  var own{index}: array<{}, {len}>;\n", type_name(ty));
    }
    body += &text;
    if body.contains("for (") || body.contains("while (") {
        body += "  after_loops();\n";
    }
    let enable_f64 = if body.contains("f64") { "enable wgpu_f64;\n" } else { "" };
    let enable_u16 = if head.contains("<u16>") { "enable wgpu_int16;\n" } else { "" };
    Ok(format!(
        "{enable_f64}{enable_u16}{head}@compute @workgroup_size(THREADS_X, THREADS_Y, THREADS_Z)\nfn {name}({ids}) {{\n{body}}}\n"
    ))
}

/// Whether a thread can come to a barrier after it has stored to a buffer.
fn has_barrier_after_store(kernel: &Kernel) -> bool {
    let is_store = |stmt: &Stmt| matches!(stmt, Stmt::Store(store) if kernel.buffers.iter().any(|buffer| buffer.symbol == store.buffer));
    let mut has_stored = false;
    Stmt::any(&kernel.body, &mut |stmt| {
        has_stored |= match stmt {
            Stmt::For(nest) => Stmt::any(&nest.body, &mut |stmt| is_store(stmt)),
            _ => is_store(stmt),
        };
        has_stored && *stmt == Stmt::Barrier
    })
}

/// Gives the declarations of the bindings.
fn bind_parameters(printer: &mut Printer<Wgsl>, kernel: &Kernel, has_16_bit_memory: bool) -> Result<String> {
    let slot = |index: usize, half: usize| format!("slots[{}][{}]", 1 + index / 2, index % 2 * 2 + half);
    let slots = 1 + (kernel.buffers.len() + kernel.scalars.len()).div_ceil(2);
    let mut head = format!("@group(0) @binding(0) var<uniform> slots: array<vec4<u32>, {slots}>;\n");
    for (index, buffer) in kernel.buffers.iter().enumerate() {
        let is_contended = is_updated_atomically(kernel, &buffer.symbol);
        let unit = match buffer.ty.bits {
            16 if has_16_bit_memory && !is_contended => Unit::HalfWord,
            bits if is_contended || buffer.written && bits < 32 => Unit::AtomicWord,
            _ => Unit::Word,
        };
        let access = if buffer.written { "read_write" } else { "read" };
        head += &format!(
            "@group(0) @binding({}) var<storage, {access}> b{index}: array<{}>;\n",
            index + 1,
            unit_type(unit)
        );
        let origin = printer.declare(Type::I32, &format!("i32({} / {}u)", slot(index, 0), buffer.ty.bytes()));
        let array = Array { origin, unit, ..Array::new(format!("b{index}"), buffer.ty, Space::Global) };
        printer.add_array(&buffer.symbol, array)?;
    }
    for (index, (symbol, ty)) in (kernel.buffers.len()..).zip(&kernel.scalars) {
        let bits = if ty.bits == 64 { joined(&slot(index, 0), &slot(index, 1)) } else { slot(index, 0) };
        printer.bind_slot(symbol, *ty, &bits)?;
    }
    Ok(head)
}

/// Gives the declaration of the one array that holds all of it.
fn bind_shared_memory(printer: &mut Printer<Wgsl>, kernel: &Kernel) -> Result<String> {
    if kernel.shared.is_empty() {
        return Ok(String::new());
    }
    let is_contended = kernel.shared.iter().any(|buffer| is_updated_atomically(kernel, &buffer.symbol));
    let unit = if is_contended { Unit::AtomicWord } else { Unit::Word };
    for buffer in &kernel.shared {
        let offset = printer.scalar(&buffer.offset)?;
        let origin = printer.declare(Type::I32, &format!("i32({offset}) / {}", buffer.ty.bytes().max(4)));
        printer
            .add_array(&buffer.symbol, Array { origin, unit, ..Array::new("pool".into(), buffer.ty, Space::Shared) })?;
    }
    Ok(format!("var<workgroup> pool: array<{}, SHARED_WORDS>;\n", unit_type(unit)))
}

fn unit_type(unit: Unit) -> &'static str {
    match unit {
        Unit::Word => "u32",
        Unit::AtomicWord => "atomic<u32>",
        Unit::HalfWord => "u16",
    }
}

fn is_updated_atomically(kernel: &Kernel, buffer: &Symbol) -> bool {
    Stmt::any(
        &kernel.body,
        &mut |stmt| matches!(stmt, Stmt::Store(store) if store.buffer == *buffer && store.mode != StoreMode::Plain),
    )
}

fn type_name(ty: Type) -> String {
    match ty {
        Type::BOOL => "bool".to_owned(),
        _ if ty.is_float() => format!("f{}", ty.bits),
        _ if ty.is_signed() => format!("i{}", ty.bits),
        _ => format!("u{}", ty.bits),
    }
}

fn joined(low: &str, high: &str) -> String {
    format!("(u64({low}) | (u64({high}) << 32u))")
}

/// A word of memory.
struct Place {
    word: String,
    /// The position of an element's lowest bit, if others share the word.
    shift: Option<String>,
}

/// The `part`th word of an element.
fn locate(array: &Array, offset: &str, part: u8) -> Place {
    let element = format!("u32({} + {offset})", array.origin);
    match array.ty.bytes() {
        8 => Place { word: array.element(&format!("{element} * 2u + {part}u")), shift: None },
        bytes if bytes == 4 || array.space == Space::Shared || array.unit == Unit::HalfWord => {
            Place { word: array.element(&element), shift: None }
        }
        bytes => {
            let shift = format!("({element} % {}u * {}u)", 4 / bytes, bytes * 8);
            Place { word: array.element(&format!("{element} / {}u", 4 / bytes)), shift: Some(shift) }
        }
    }
}

fn mask(array: &Array) -> String {
    format!("{:#x}u", (1u32 << (array.ty.bytes() * 8)) - 1)
}

impl Statements for Wgsl {
    fn own_statement(printer: &mut Printer<Self>, stmt: &Stmt) -> Result<bool> {
        match stmt {
            Stmt::Barrier if printer.dialect.shares_through_buffers => printer.line("storageBarrier();"),
            Stmt::Allocate(allocation) if let Some(len) = allocation.constant_len() => {
                let index = printer.dialect.occupy(&allocation.buffer, held(allocation.ty), len.max(1));
                let array = Array::new(format!("own{index}"), allocation.ty, Space::Private);
                printer.add_array(&allocation.buffer, Array { last: Some(len.saturating_sub(1)), ..array })?;
                return Ok(true);
            }
            Stmt::Free(buffer) => {
                for array in &mut printer.dialect.private {
                    array.tenant.take_if(|tenant| tenant == buffer);
                }
            }
            _ => {}
        }
        Ok(false)
    }
}

impl Wgsl {
    /// Gives `buffer` a private array that is free, and tells which.
    fn occupy(&mut self, buffer: &Symbol, ty: Type, len: u64) -> usize {
        let suits = |array: &PrivateArray| array.tenant.is_none() && array.ty == ty && array.len == len;
        let index = self.private.iter().position(suits).unwrap_or_else(|| {
            self.private.push(PrivateArray { ty, len, tenant: None });
            self.private.len() - 1
        });
        self.private[index].tenant = Some(buffer.clone());
        index
    }
}

impl Dialect for Wgsl {
    const WIDE_ACCESSES: bool = false;
    const COMPARES_NAN: bool = false;
    const HIDDEN_ZERO: &str = ZERO;
    const BARRIER: &str = "workgroupBarrier();";
    const FLOAT_ABS: &str = "abs";
    const POP_COUNT: &str = "countOneBits";
    const LEADING_ZEROS: &str = "countLeadingZeros";

    fn literal(ty: Type, bits: u64) -> String {
        let float = f64::from_bits(bits);
        // No constant can be infinite or NaN, and compilers drop the sign of a zero.
        let plain = (float as f32).is_normal() || bits == 0;
        match ty {
            Type::BOOL => (bits != 0).to_string(),
            Type::U32 => format!("{bits}u"),
            Type::U64 => format!("{bits}lu"),
            Type::F32 if plain => format!("f32({float:e})"),
            Type::F32 => Self::reinterpret(ty, &format!("{:#x}u ^ {ZERO}", (float as f32).to_bits())),
            Type::F64 => Self::reinterpret(ty, &format!("{bits:#x}lu ^ u64({ZERO})")),
            _ if ty.bits == 64 => format!("i64({} - {})", bits as i64 / 2, -(bits as i64 / 2) - bits as i64 % 2),
            _ => format!("i32({})", bits as i32),
        }
    }

    fn type_name(ty: Type) -> String {
        type_name(ty)
    }

    fn declaration(ty: Type, name: &str, value: &str, mutable: bool) -> String {
        format!("{} {name}: {} = {value}", if mutable { "var" } else { "let" }, type_name(ty))
    }

    fn convert(ty: Type, value: &str) -> String {
        format!("{}({value})", type_name(ty))
    }

    fn reinterpret(ty: Type, value: &str) -> String {
        format!("bitcast<{}>({value})", type_name(ty))
    }

    fn select(condition: &str, if_true: &str, if_false: &str) -> String {
        format!("select({if_false}, {if_true}, {condition})")
    }

    fn function(function: MathFn, ty: Type) -> Option<&'static str> {
        match function {
            MathFn::Sqrt => Some("sqrt"),
            MathFn::Fma => Some("fma"),
            MathFn::Floor => Some("floor"),
            MathFn::Ceil => Some("ceil"),
            MathFn::Round if ty != Type::F64 => Some("round"),
            MathFn::Trunc => Some("trunc"),
            MathFn::FastInverseSqrt => Some("inverseSqrt"),
            _ => None,
        }
    }

    fn opaque(ty: Type, value: &str) -> String {
        let word = Type::uint(ty.bits);
        Self::reinterpret(ty, &format!("{} | {}", Self::reinterpret(word, value), Self::convert(word, ZERO)))
    }

    fn load(array: &Array, offset: &str, _: u16) -> String {
        let read = |word: String| match array.unit {
            Unit::Word => word,
            Unit::AtomicWord => Self::atomic_load(&format!("&{word}")),
            Unit::HalfWord => format!("u32({word})"),
        };
        match locate(array, offset, 0) {
            Place { word: low, .. } if array.ty.bits == 64 => joined(&read(low), &read(locate(array, offset, 1).word)),
            Place { word, shift: Some(shift) } => format!("({} >> {shift}) & {}", read(word), mask(array)),
            Place { word, shift: None } => read(word),
        }
    }

    fn store(array: &Array, offset: &str, _: u16, bits: &[String]) -> String {
        let bits = &bits[0];
        let write = |word, bits| match array.unit {
            Unit::Word => format!("{word} = {bits};"),
            Unit::AtomicWord => format!("atomicStore(&{word}, {bits});"),
            Unit::HalfWord => format!("{word} = u16({bits});"),
        };
        match locate(array, offset, 0) {
            Place { word: low, .. } if array.ty.bits == 64 => {
                write(low, format!("u32({bits} & 0xfffffffflu)"))
                    + &write(locate(array, offset, 1).word, format!("u32({bits} >> 32u)"))
            }
            // No bit of the value is ever cleared, so threads that overlap and write the same value cannot disturb it.
            Place { word, shift: Some(shift) } => {
                format!(
                    "atomicAnd(&{word}, ~(({bits} ^ {}) << {shift})); atomicOr(&{word}, {bits} << {shift});",
                    mask(array)
                )
            }
            Place { word, shift: None } => write(word, bits.clone()),
        }
    }

    fn atomic_cell(array: &Array, offset: &str) -> Option<Cell> {
        let Place { word, shift } = locate(array, offset, 0);
        (array.ty.bits <= 32)
            .then(|| Cell { pointer: format!("&{word}"), shift: shift.unwrap_or_else(|| "0u".to_owned()) })
    }

    fn atomic_function(how: Combiner) -> Option<String> {
        Some(format!("atomic{how:?}"))
    }

    fn atomic_load(cell: &str) -> String {
        format!("atomicLoad({cell})")
    }

    fn exchange(_: Type, cell: &str, old: &str, new: &str, failed: &str) -> String {
        let exchange = format!("atomicCompareExchangeWeak({cell}, {old}, {new})");
        format!("let seen = {exchange}; {failed} = !seen.exchanged; {old} = seen.old_value;")
    }
}

//! C for the host, with the vector extensions of GCC and Clang. It is C++ too.
//!
//! This file has the functions and what they ask of the context; `syntax` has the dialect's expressions.

mod syntax;

use std::fmt::Write;

use kallitype_ir::{
    Allocation, CFunction, Code, Expr, ExprSet, Feature, Instruction, Loop, LoopKind, Memory, Module, Op, Request,
    Result, Rewriter, Stmt, Store, StoreMode, Symbol, Type, error,
};
use rustc_hash::FxHashSet;

use crate::dialect::{Array, Space};
use crate::native::stored;
use crate::printer::{Printed, Printer, Statements};
use syntax::{C, type_name};

/// What machine-made code cannot help.
const QUIET: [&str; 7] = [
    "pragmas",
    "unknown-warning-option",
    "unused-variable",
    "unused-parameter",
    "unused-function",
    "type-limits",
    "tautological-compare",
];

/// What compilers guess about paths that are never taken.
const GUESSES: [&str; 4] = ["array-bounds", "maybe-uninitialized", "uninitialized", "stringop-overflow"];

/// The sizes of register past 16 bytes, shortest first, each with the macro by which the C compiler says that it has them.
const LONGER_REGISTERS: [(u16, &str); 2] = [(32, "__AVX2__"), (64, "__AVX512BW__")];

/// For each name and module, defines the entry point `static int32_t name(kallitype_context *, const uint64_t *slots)`.
/// The type of the context must be declared before. All other names start with `name_`, `kt_c_` or `KT_C_`.
pub fn c(modules: &[(String, &Module)]) -> Result<String> {
    let mut text = "#pragma GCC diagnostic push\n".to_owned();
    for warning in QUIET.iter().chain(&GUESSES) {
        text += &format!("#pragma GCC diagnostic ignored \"-W{warning}\"\n");
    }
    text += include_str!("prelude.h");
    for (name, module) in modules {
        let body = with_declared_externs(&module.body, name, &mut text)?;
        let version = |register_bytes| {
            let all_exact = module.target.has(Feature::StrictFloat);
            let c = C { name: name.clone(), register_bytes, all_exact, ..C::default() };
            c.function(name, None, &module.slots(), &body).map(|c| c.text)
        };
        // Vectors longer than the C compiler's registers are slow, and only its command line tells how long those are.
        let mut shorter = version(16)?;
        let mut choice = shorter.clone();
        for (bytes, condition) in
            LONGER_REGISTERS.iter().filter(|(bytes, _)| usize::from(*bytes) <= module.target.vector_bytes())
        {
            let longer = version(*bytes)?;
            if longer != shorter {
                choice = format!("#ifdef {condition}\n{longer}#else\n{choice}#endif\n");
                shorter = longer;
            }
        }
        text += &choice;
    }
    Ok(text + "#pragma GCC diagnostic pop\n")
}

#[derive(PartialEq)]
struct Signature {
    function: String,
    /// The result, then the parameters.
    types: Vec<Type>,
}

/// Calls each C function by a name of ours, so that its declaration clashes with no header's and no macro.
fn with_declared_externs(body: &[Stmt], name: &str, text: &mut String) -> Result<Vec<Stmt>> {
    let mut declared: Vec<Signature> = Vec::new();
    let rename = |expr: Expr| {
        let Op::Extern(function) = expr.op() else { return expr };
        let types = std::iter::once(&expr).chain(expr.args()).map(|value| value.ty().element());
        let signature = Signature { function: function.name.clone(), types: types.collect() };
        let number = declared.iter().position(|known| *known == signature).unwrap_or_else(|| {
            declared.push(signature);
            declared.len() - 1
        });
        let renamed = CFunction { name: format!("{name}_extern{number}"), call_site: function.call_site };
        Expr::new(expr.ty(), Op::Extern(renamed.into()), expr.args().iter().cloned())
    };
    let mut body = body.to_vec();
    let mut rewriter = Rewriter::new(|_| true, rename);
    Stmt::map_exprs(&mut body, |expr| rewriter.apply(expr));
    drop(rewriter);
    // Portable C has no AMX, so it takes the way that is there for a system that refuses it.
    Stmt::edit_all(&mut body, &mut |stmt| {
        if let Stmt::Instruction(Instruction { results, .. }) = stmt {
            let refused = results.iter().map(|(granted, _)| Stmt::Let(granted.clone(), Expr::bool(false))).next();
            *stmt = refused.unwrap_or(Stmt::when(Expr::bool(false), Vec::new()));
        }
    });

    for (number, Signature { function, types }) in declared.iter().enumerate() {
        if function.is_empty() || !function.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
            return Err(error!(Algorithm, "{function:?} cannot be the name of a C function"));
        }
        if let Some(ty) = types.iter().find(|ty| ty.is_float() && ty.bits == 16) {
            return Err(error!(
                Target,
                "C source cannot pass {ty} to or from `{function}`; use float32, or an object file"
            ));
        }
        let passed = |ty: &Type| if ty.code == Code::Handle { "uintptr_t".to_owned() } else { type_name(*ty) };
        let parameters = types[1..].iter().map(passed).reduce(|list, next| list + ", " + &next);
        let result = passed(&types[0]);
        let parameters = parameters.unwrap_or("void".to_owned());
        let symbol = format!("KT_C_SYMBOL(__USER_LABEL_PREFIX__, \"{function}\")");
        let _ = writeln!(text, "extern {result} {name}_extern{number}({parameters}) {symbol};");
    }
    Ok(body)
}

impl C {
    /// Adds the entry point or, given its loop's variable, a task. A task's closure is slots too, one for each lane.
    fn function(
        mut self,
        name: &str,
        index: Option<&Symbol>,
        inputs: &[(Symbol, Type)],
        body: &[Stmt],
    ) -> Result<Self> {
        let outer_is_exact = std::mem::replace(&mut self.is_exact, self.all_exact);
        let register_bytes = self.register_bytes;
        let mut printer = Printer::new(self, name, &[]).with_registers(register_bytes);
        let slots = Symbol::unique("slots");
        printer.add_array(&slots, pointer("slots"))?;
        if let Some(index) = index {
            printer.bind(index, Type::I64, "index");
        }

        // Compilers heed `restrict` only on parameters, so an outer function passes the buffers to an inner one.
        // It does not hold where the context or another thread may change what this function reads.
        let is_shared = Stmt::any(body, &mut |stmt| match stmt {
            Stmt::Request(request) => request.args.iter().any(|arg| arg.ty() == Type::HANDLE),
            Stmt::Store(store) => store.mode != StoreMode::Plain,
            _ => false,
        });
        let mut parameters = String::new();
        let mut arguments = String::new();
        let mut slot = 0;
        let buffers = Mentions::of(body).buffers;
        for (symbol, ty) in inputs {
            if buffers.contains(symbol) {
                parameters += &format!(", void *{}b{slot}", if is_shared { "" } else { "__restrict " });
                arguments += &format!(", (void *)(uintptr_t)slots[{slot}]");
                printer.add_array(symbol, pointer(&format!("b{slot}")))?;
            } else {
                printer.body(&[Stmt::Let(symbol.clone(), from_slots(&slots, slot, *ty))])?;
            }
            slot += usize::from(ty.lanes);
        }
        let Printed { text: lines, dialect: mut c } = printer.finish(body)?;

        let kind = if std::mem::replace(&mut c.is_exact, outer_is_exact) { "KT_C_EXACT" } else { "KT_C_FUSED" };
        let (head, start, position) = match index {
            Some(_) => (
                "int64_t index, const void *closure",
                "  const uint64_t *slots = (const uint64_t *)closure;\n",
                "index",
            ),
            None => ("const uint64_t *slots", "", "0"),
        };
        let _ = write!(
            c.text,
            "\nstatic {kind} int32_t {name}_body(kallitype_context *context, int64_t index, const uint64_t *slots{parameters}) {{\n  \
             {kind}_BODY\n{lines}  return 0;\n}}\n\n\
             static int32_t {name}(kallitype_context *context, {head}) {{\n\
             {start}  return {name}_body(context, {position}, slots{arguments});\n}}\n"
        );
        Ok(c)
    }
}

impl Statements for C {
    fn own_statement(printer: &mut Printer<Self>, stmt: &Stmt) -> Result<bool> {
        match stmt {
            Stmt::For(parallel @ Loop { kind: LoopKind::Parallel, .. }) => parallel_loop(printer, parallel)?,
            Stmt::Request(Request { service, args, results }) => {
                let Slots { symbol: slots, name } = fill_slots(printer, args, results.len())?;
                printer.line(&checked(&format!("request(context, {}u, {name})", service.0)));
                for (slot, (symbol, ty)) in results.iter().enumerate() {
                    printer.body(&[Stmt::Let(symbol.clone(), from_slots(&slots, slot, *ty))])?;
                }
            }
            Stmt::Allocate(allocation) => allocate(printer, allocation)?,
            Stmt::Free(buffer) if printer.dialect.on_heap.remove(buffer) => {
                let array = printer.array(buffer, Type::U8)?;
                printer.line(&format!("(context->free)(context, {});", array.name));
            }
            Stmt::Prefetch { buffer, ty, index } => {
                // It may lie outside the buffer, where no pointer may be moved.
                let array = printer.array(buffer, *ty)?;
                let offset = printer.scalar(&index[0])?;
                let address = format!("(uintptr_t){} + (uintptr_t){offset} * {}", array.name, ty.bytes());
                printer.line(&format!("__builtin_prefetch((void *)({address}));"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn pointer(name: &str) -> Array {
    Array::new(name.to_owned(), Type::U8, Space::Global)
}

/// A call into the context whose failure is passed on.
fn checked(call: &str) -> String {
    format!("{{ int32_t status = context->{call}; if (status) return status; }}")
}

/// The value whose lanes are in the slots from `first` on.
fn from_slots(slots: &Symbol, first: usize, ty: Type) -> Expr {
    let load = Op::Load { buffer: slots.clone(), align: 0 };
    let bits = Expr::new(Type::U64.with_lanes(ty.lanes), load, [Expr::index(first as i64)]);
    if ty.is_integer() { bits.cast(ty) } else { Expr::new(ty, Op::Reinterpret, [bits.cast(Type::uint(ty.bits))]) }
}

/// An array of slots on the stack.
struct Slots {
    symbol: Symbol,
    name: String,
}

/// Declares at least `room` slots, with the lanes of `values` in the first.
fn fill_slots(printer: &mut Printer<C>, values: &[Expr], room: usize) -> Result<Slots> {
    let slots = Symbol::unique("slots");
    let name = printer.fresh_name();
    let mut stores = Vec::new();
    let mut slot = 0;
    for value in values {
        let ty = value.ty();
        let bits = Expr::new(Type::uint(ty.bits).with_lanes(ty.lanes), Op::Reinterpret, [value.clone()]);
        let widened = if ty.is_integer() { value } else { &bits }.cast(Type::U64);
        stores.push(Stmt::Store(Store::plain(&slots, vec![Expr::index(slot as i64)], widened)));
        slot += usize::from(ty.lanes);
    }
    printer.line(&format!("uint64_t {name}[{}];", slot.max(room).max(1)));
    printer.add_array(&slots, pointer(&name))?;
    printer.body(&stores)?;
    Ok(Slots { symbol: slots, name })
}

fn allocate(printer: &mut Printer<C>, allocation: &Allocation) -> Result<()> {
    let name = printer.fresh_name();
    let buffer = &allocation.buffer;
    let ty = allocation.ty;
    if let Some(len) = allocation.constant_len().filter(|_| allocation.memory == Memory::Stack) {
        printer.line(&format!("{} {name}[{}] __attribute__((aligned(64)));", type_name(stored(ty)), len.max(1)));
    } else {
        let mut bytes = format!("{}u", ty.bytes());
        for extent in &allocation.extents {
            bytes = format!("kt_c_times({bytes}, {})", printer.scalar(extent)?);
        }
        printer.line(&format!("void *{name} = context->allocate(context, {bytes}, {}u);", buffer.id()));
        printer.line(&format!("if (!{name}) return 1;"));
        printer.dialect.on_heap.insert(buffer.clone());
    }
    printer.add_array(buffer, pointer(&name))
}

fn parallel_loop(printer: &mut Printer<C>, parallel: &Loop) -> Result<()> {
    let Mentions { mut variables, bound, .. } = Mentions::of(&parallel.body);
    variables.retain(|(symbol, _)| !bound.contains(symbol) && *symbol != parallel.var);
    let mut c = std::mem::take(&mut printer.dialect);
    c.tasks += 1;
    let task = format!("{}_task{}", c.name, c.tasks);
    printer.dialect = c.function(&task, Some(&parallel.var), &variables, &parallel.body)?;

    let begin = printer.scalar(&parallel.begin)?;
    let end = printer.scalar(&parallel.end)?;
    let values: Vec<_> = variables.iter().map(|(symbol, ty)| Expr::var(*ty, symbol)).collect();
    let closure = fill_slots(printer, &values, 0)?.name;
    printer.line(&checked(&format!("parallel_for(context, {task}, {begin}, {end}, {closure})")));
    Ok(())
}

/// The symbols in a body.
#[derive(Default)]
struct Mentions {
    /// In order, with each buffer as a handle.
    variables: Vec<(Symbol, Type)>,
    buffers: FxHashSet<Symbol>,
    bound: FxHashSet<Symbol>,
}

impl Mentions {
    fn of(body: &[Stmt]) -> Self {
        let mut all = Self::default();
        let mut seen = ExprSet::default();
        Stmt::visit_all(body, &mut |stmt| {
            match stmt {
                Stmt::Let(symbol, _)
                | Stmt::For(Loop { var: symbol, .. })
                | Stmt::Allocate(Allocation { buffer: symbol, .. }) => {
                    all.bound.insert(symbol.clone());
                }
                Stmt::Request(request) => all.bound.extend(request.results.iter().map(|(symbol, _)| symbol.clone())),
                Stmt::Store(Store { buffer, .. }) | Stmt::Prefetch { buffer, .. } => all.add_buffer(buffer),
                _ => {}
            }
            for expr in stmt.exprs() {
                expr.visit_unseen(&mut seen, |node| {
                    match node.op() {
                        Op::Var(symbol) => all.variables.push((symbol.clone(), node.ty())),
                        Op::Load { buffer, .. } => all.add_buffer(buffer),
                        _ => {}
                    }
                    true
                });
            }
        });
        let mut listed = FxHashSet::default();
        all.variables.retain(|(symbol, _)| listed.insert(symbol.clone()));
        all
    }

    fn add_buffer(&mut self, buffer: &Symbol) {
        self.buffers.insert(buffer.clone());
        self.variables.push((buffer.clone(), Type::HANDLE));
    }
}

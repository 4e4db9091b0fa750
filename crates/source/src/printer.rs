//! Prints a function's body in any dialect: one declaration for each operation, so that shared subexpressions stay
//! shared. Every name is made up here, so nothing of the user's reaches the source.

use kallitype_ir::{
    Combiner, Expr, ExprMap, Loop, Op, Result, Stmt, Store, StoreMode, Symbol, Traits, Type, deep, error,
};
use rustc_hash::FxHashMap;

use crate::dialect::{Array, Cell, Dialect, Space};
use crate::lanes::{Lanes, Piece, Registers, pieces};
use crate::masks;
use crate::native::{Native, from_bits, held, to_bits, word};

pub struct Printer<'a, D> {
    pub dialect: D,
    /// What the function computes, for messages.
    label: &'a str,
    missing_types: &'a [Type],
    text: String,
    names: usize,
    lanes: Lanes,
    native: Native<D>,
    arrays: FxHashMap<Symbol, Array>,
    /// What has a name in each block that is open, innermost last.
    scopes: Vec<ExprMap<String>>,
    /// The same for what reads memory, which holds only within one statement.
    reads: ExprMap<String>,
}

/// The statements that a dialect has besides those of a kernel.
pub trait Statements: Dialect {
    /// Prints a statement that the dialect writes in its own way, and says whether this is one.
    fn own_statement(_printer: &mut Printer<Self>, _stmt: &Stmt) -> Result<bool> {
        Ok(false)
    }
}

/// The body of a function, and the dialect with what it has noted on the way.
pub struct Printed<D> {
    pub text: String,
    pub dialect: D,
}

/// One piece of a store, with all its operands printed.
struct Write {
    offset: String,
    lanes: u16,
    values: Vec<String>,
    mask: Option<String>,
}

impl<'a, D: Statements> Printer<'a, D> {
    pub fn new(dialect: D, label: &'a str, missing_types: &'a [Type]) -> Self {
        Self {
            dialect,
            label,
            missing_types,
            text: String::new(),
            names: 0,
            lanes: Lanes::default(),
            native: Native::new(),
            arrays: FxHashMap::default(),
            scopes: vec![ExprMap::default()],
            reads: ExprMap::default(),
        }
    }

    /// Keeps vectors, in pieces that fit registers of this size.
    pub fn with_registers(mut self, bytes: u16) -> Self {
        self.lanes.registers = Some(Registers { bytes, expansion: Native::<D>::expansion });
        self
    }

    /// The lines so far, then those of `body`.
    pub fn finish(mut self, body: &[Stmt]) -> Result<Printed<D>> {
        self.body(body)?;
        Ok(Printed { text: self.text, dialect: self.dialect })
    }

    pub fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.scopes.len().min(16)).chain([line, "\n"]));
    }

    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// Refuses a type that the device lacks.
    pub fn require(&self, ty: Type) -> Result<()> {
        let ty = if ty.is_index() { Type::int(ty.bits) } else { ty.element() };
        if !self.missing_types.contains(&ty) {
            return Ok(());
        }
        let label = self.label;
        Err(error!(
            Target,
            "{label} needs {ty}, which this device lacks; use a narrower type, or compute it on the host"
        ))
    }

    pub fn declare(&mut self, ty: Type, value: &str) -> String {
        let name = self.fresh_name();
        self.line(&format!("{};", D::declaration(ty, &name, value, false)));
        name
    }

    fn declare_mutable(&mut self, ty: Type, value: &str) -> String {
        let name = self.fresh_name();
        self.line(&format!("{};", D::declaration(ty, &name, value, true)));
        name
    }

    fn remember(&mut self, expr: Expr, name: String) {
        let known = if expr.has(Traits::READ) { Some(&mut self.reads) } else { self.scopes.last_mut() };
        known.expect("a block is open").insert(expr, name);
    }

    /// Binds a variable to text of the type that holds it.
    pub fn bind(&mut self, symbol: &Symbol, ty: Type, value: &str) {
        let name = self.declare(held(ty), value);
        self.remember(Expr::var(held(ty), symbol), name);
    }

    /// Binds a parameter, given the text of its slot as the type that holds its bits.
    pub fn bind_slot(&mut self, symbol: &Symbol, ty: Type, bits: &str) -> Result<()> {
        self.require(ty)?;
        let slot = Symbol::unique("slot");
        self.bind(&slot, word(ty), bits);
        let value = self.print(&from_bits(ty, &Expr::var(word(ty), &slot)))?;
        self.remember(Expr::var(held(ty), symbol), value);
        Ok(())
    }

    pub fn add_array(&mut self, symbol: &Symbol, array: Array) -> Result<()> {
        self.require(array.ty)?;
        if D::IS_HOST {
            self.bind(symbol, Type::HANDLE, &format!("(uintptr_t){}", array.name));
        } else if array.space == Space::Private {
            self.native.private.insert(symbol.clone());
        } else if D::WIDE_ACCESSES {
            self.lanes.wide_buffers.insert(symbol.clone());
        }
        self.arrays.insert(symbol.clone(), array);
        Ok(())
    }

    /// On the host any handle is an array, of whichever type it is used at.
    pub fn array(&mut self, buffer: &Symbol, ty: Type) -> Result<Array> {
        match self.arrays.get(buffer) {
            Some(array) if D::IS_HOST => Ok(Array { ty: ty.element(), ..array.clone() }),
            Some(array) => Ok(array.clone()),
            None if D::IS_HOST => {
                let address = self.scalar(&Expr::var(Type::HANDLE, buffer))?;
                Ok(Array::new(format!("(uintptr_t){address}"), ty.element(), Space::Global))
            }
            None => Err(error!(Internal, "a kernel uses {buffer}, which it was not given")),
        }
    }

    /// Text for the value of a scalar expression.
    pub fn scalar(&mut self, expr: &Expr) -> Result<String> {
        let native = self.lane(expr, 0);
        self.print(&native)
    }

    fn lane(&mut self, expr: &Expr, lane: u16) -> Expr {
        self.slice(expr, lane, 1)
    }

    fn slice(&mut self, expr: &Expr, first: u16, count: u16) -> Expr {
        self.native.apply(&self.lanes.slice(expr, first, count))
    }

    fn print(&mut self, expr: &Expr) -> Result<String> {
        if let Some(name) = self.scopes.iter().rev().chain([&self.reads]).find_map(|known| known.get(expr)) {
            return Ok(name.clone());
        }
        self.require(expr.ty())?;
        if let Op::Const(bits) = expr.op() {
            return Ok(D::literal(expr.ty(), *bits));
        }
        if let (Op::Select, [condition, rare, usual]) = expr.parts()
            && let (Op::Likely, [usual]) = usual.parts()
        {
            let name = deep(|| self.rarely(condition, rare, usual))?;
            self.remember(expr.clone(), name.clone());
            return Ok(name);
        }
        if D::IS_HOST
            && let Some(simpler) = masks::spelled_out(expr)
        {
            let name = deep(|| self.print(&simpler))?;
            self.remember(expr.clone(), name.clone());
            return Ok(name);
        }
        let args = deep(|| expr.args().iter().map(|arg| self.print(arg)).collect::<Result<Vec<_>>>())?;
        let name = match (expr.op(), &args[..]) {
            (Op::Load { buffer, .. }, [offset, mask]) => {
                let name = self.declare_mutable(expr.ty(), &D::literal(expr.ty(), 0));
                let value = self.load(buffer, offset, expr.ty())?;
                self.line(&format!("if ({mask}) {{ {name} = {value}; }}"));
                name
            }
            (Op::Reinterpret, [a]) if D::IS_HOST && is_change_of_sign(expr) => D::convert(expr.ty(), a),
            _ => {
                let value = self.operation(expr, args)?;
                self.declare(expr.ty(), &value)
            }
        };
        self.remember(expr.clone(), name.clone());
        Ok(name)
    }

    /// A choice that computes `rare` only if a lane needs it.
    fn rarely(&mut self, condition: &Expr, rare: &Expr, usual: &Expr) -> Result<String> {
        let value = self.print(usual)?;
        let needed = self.print(&masks::any(condition))?;
        let name = self.declare_mutable(usual.ty(), &value);
        let reads = self.reads.clone();
        self.block(&format!("if ({needed})"), |this| {
            let chosen = this.print(&Expr::select(condition, rare, usual))?;
            this.line(&format!("{name} = {chosen};"));
            Ok(())
        })?;
        self.reads = reads;
        Ok(name)
    }

    fn load(&mut self, buffer: &Symbol, offset: &str, ty: Type) -> Result<String> {
        let array = self.array(buffer, ty)?;
        Ok(if array.space == Space::Private { array.element(offset) } else { D::load(&array, offset, ty.lanes) })
    }

    fn operation(&mut self, expr: &Expr, mut args: Vec<String>) -> Result<String> {
        if let Some(text) = self.dialect.own_operation(expr, &args) {
            return Ok(text);
        }
        let ty = expr.ty();
        let strict = is_strict_arithmetic(expr);
        if strict {
            // A strict result is opaque already.
            for (text, _) in args.iter_mut().zip(expr.args()).filter(|(_, arg)| !is_strict_arithmetic(arg)) {
                *text = D::opaque(ty, text);
            }
        }
        // NVIDIA's assembler can lose a negation that feeds a three-way minimum or maximum, and gets wrong some
        // comparisons of one that has a constant.
        if !D::IS_HOST && matches!(expr.op(), Op::Min | Op::Max) && ty.is_integer() && ty.bits == 32 {
            for (text, _) in args.iter_mut().zip(expr.args()).filter(|(_, arg)| is_negation(arg) || arg.is_const()) {
                *text = format!("{text} | {}", D::convert(ty, D::HIDDEN_ZERO));
            }
        }
        let label = self.label;
        let unknown = || error!(Internal, "{label} has an operation that cannot be printed: {:?}", expr.op());
        let text = match (expr.op(), &args[..]) {
            (Op::Load { buffer, .. }, [offset]) => self.load(buffer, offset, ty)?,
            (Op::Shuffle(picks), [vector]) => format!("{vector}.s{:x}", picks[0]),
            (Op::Cast, [a]) => D::convert(ty, a),
            (Op::Reinterpret, [a]) => D::reinterpret(ty, a),
            (Op::Select, [condition, a, b]) => D::select(condition, a, b),
            (Op::Neg, [a]) => format!("-{a}"),
            (Op::Not, [a]) => format!("{}{a}", if ty.is_bool() { '!' } else { '~' }),
            (Op::Min, [a, b]) => format!("min({a}, {b})"),
            (Op::Max, [a, b]) => format!("max({a}, {b})"),
            (Op::Abs, [a]) => format!("{}({a})", D::FLOAT_ABS),
            (Op::PopCount, [a]) => format!("{}({a})", D::POP_COUNT),
            (Op::LeadingZeros, [a]) => format!("{}({a})", D::LEADING_ZEROS),
            (Op::Math(function), _) => {
                format!("{}({})", D::function(*function, ty).ok_or_else(unknown)?, args.join(", "))
            }
            (op, [a, b]) => format!("{a} {} {b}", operator(op).ok_or_else(unknown)?),
            _ => return Err(unknown()),
        };
        Ok(if strict { D::opaque(ty, &text) } else { text })
    }

    pub fn block(&mut self, head: &str, inside: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.line(&format!("{head} {{"));
        self.scopes.push(ExprMap::default());
        deep(|| inside(self))?;
        self.scopes.pop();
        self.reads.clear();
        self.line("}");
        Ok(())
    }

    pub fn body(&mut self, body: &[Stmt]) -> Result<()> {
        for stmt in body {
            self.reads.clear();
            self.statement(stmt)?;
        }
        Ok(())
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<()> {
        if D::own_statement(self, stmt)? {
            return Ok(());
        }
        match stmt {
            Stmt::Let(symbol, value) => {
                let variable = Expr::var(value.ty(), symbol);
                for Piece { first, count } in self.lanes.pieces(&variable) {
                    let [piece, value] = [&variable, value].map(|side| masks::kept(&self.slice(side, first, count)));
                    let text = self.print(&value)?;
                    let name = self.declare(piece.ty(), &text);
                    self.remember(piece, name);
                }
            }
            Stmt::For(Loop { var, begin, end, body, .. }) => {
                let begin = self.scalar(begin)?;
                let end = self.scalar(end)?;
                let name = self.fresh_name();
                let counter = self.lane(&Expr::var(Type::INDEX, var), 0);
                let start = D::declaration(counter.ty(), &name, &begin, true);
                self.block(&format!("for ({start}; {name} < {end}; {name}++)"), |this| {
                    this.remember(counter, name.clone());
                    this.body(body)
                })?;
            }
            Stmt::If { condition, then, otherwise } => {
                let condition = self.scalar(condition)?;
                self.block(&format!("if ({condition})"), |this| this.body(then))?;
                if !otherwise.is_empty() {
                    self.block("else", |this| this.body(otherwise))?;
                }
            }
            Stmt::Store(store) => self.store(store)?,
            Stmt::BreakUnless(condition) => {
                let condition = self.scalar(condition)?;
                self.line(&format!("if (!({condition})) {{ break; }}"));
            }
            Stmt::Allocate(allocation) => {
                let len =
                    allocation.constant_len().ok_or_else(|| error!(Internal, "a thread's array has no fixed size"))?;
                let array = Array::new(self.fresh_name(), allocation.ty, Space::Private);
                self.line(&format!("{};", D::private_array(held(array.ty), &array.name, len.max(1))));
                self.add_array(&allocation.buffer, array)?;
            }
            Stmt::Barrier => self.line(D::BARRIER),
            Stmt::Free(_) | Stmt::Prefetch { .. } | Stmt::AwaitCopies { .. } => {}
            Stmt::Request(_) | Stmt::Instruction(_) => {
                return Err(error!(Internal, "the kernel of {} has a statement that cannot be there", self.label));
            }
        }
        Ok(())
    }

    /// Reads for all lanes come before any write.
    fn store(&mut self, store: &Store) -> Result<()> {
        let ty = store.value.ty();
        let array = self.array(&store.buffer, self.lanes.in_memory(ty))?;
        let dense = store.mask.is_none() && store.mode == StoreMode::Plain && !store.index[0].ty().is_vector();
        let width = if dense { self.lanes.width(&store.buffer, ty, store.align) } else { 1 };
        let mut writes = Vec::new();
        for Piece { first, count } in pieces(ty.lanes, width) {
            let offset = self.native.apply(&self.lanes.offset(&store.index[0], first));
            let mask = store.mask.as_ref().map(|mask| self.lane(mask, first));
            let at_once = if D::IS_HOST { count } else { 1 };
            let as_bits =
                if D::IS_HOST { ty.is_bool() || store.mode != StoreMode::Plain } else { array.space != Space::Private };
            let values = (first..first + count).step_by(at_once.into()).map(|lane| {
                let value = self.slice(&store.value, lane, at_once);
                self.print(&if as_bits { to_bits(array.ty.with_lanes(at_once), &value) } else { value })
            });
            let values = values.collect::<Result<Vec<_>>>()?;
            let offset = self.print(&offset)?;
            let mask = mask.map(|mask| self.print(&mask)).transpose()?;
            writes.push(Write { offset, lanes: count, values, mask });
        }
        for write in writes {
            match &write.mask {
                Some(mask) => self.block(&format!("if ({mask})"), |this| this.write(&array, &write, store.mode))?,
                None => self.write(&array, &write, store.mode)?,
            }
        }
        Ok(())
    }

    fn write(&mut self, array: &Array, write: &Write, mode: StoreMode) -> Result<()> {
        let Write { offset, lanes, values, .. } = write;
        match (mode, array.space) {
            (StoreMode::Plain, Space::Private) => self.line(&format!("{} = {};", array.element(offset), values[0])),
            (StoreMode::Plain, _) => self.line(&D::store(array, offset, *lanes, values)),
            (StoreMode::Atomic(how), Space::Global | Space::Shared) => self.atomic(array, offset, &values[0], how)?,
            _ => return Err(error!(Internal, "{} has a combining store left", self.label)),
        }
        Ok(())
    }

    /// One instruction where there is one, and otherwise a loop that exchanges the word that holds the element.
    fn atomic(&mut self, array: &Array, offset: &str, bits: &str, how: Combiner) -> Result<()> {
        let ty = array.ty;
        let word = word(array.ty);
        let Some(Cell { pointer: cell, shift }) = D::atomic_cell(array, offset) else {
            let label = self.label;
            return Err(error!(
                Target,
                "{label} updates {ty} atomically, which this device cannot; use a 32-bit type, or rfactor"
            ));
        };
        let ordered = matches!(how, Combiner::Min | Combiner::Max);
        let is_simple = ty.is_integer() && ty.bits == 32 && how != Combiner::Mul && !(ordered && ty.is_signed());
        if let Some(function) = D::atomic_function(how).filter(|_| is_simple) {
            self.line(&format!("{function}({cell}, {bits});"));
            return Ok(());
        }
        let old = self.declare_mutable(word, &D::atomic_load(&cell));
        // PoCL takes a loop that ends by `break` to be one that all threads go round together.
        let again = self.declare_mutable(Type::BOOL, "true");
        self.block(&format!("while ({again})"), |this| {
            let mut operand = |text: &str, ty| {
                let symbol = Symbol::unique("operand");
                this.bind(&symbol, ty, text);
                Expr::var(ty, &symbol)
            };
            let seen = operand(&old, word);
            let term = operand(bits, word);
            let shift = operand(&shift, Type::U32).cast(word);
            let in_memory = Type::uint(ty.bits);
            let value = |bits: &Expr| Expr::new(ty, Op::Reinterpret, [bits.cast(in_memory)]);
            let current = value(&Expr::binary(Op::Shr, &seen, &shift));
            let bits = |value: Expr| Expr::new(in_memory, Op::Reinterpret, [value]).cast(word);
            let change = Expr::binary(Op::Xor, &bits(Expr::binary(how.op(), &current, &value(&term))), &bits(current));
            let new = this.scalar(&Expr::binary(Op::Xor, &seen, &Expr::binary(Op::Shl, &change, &shift)))?;
            this.line(&D::exchange(word, &cell, &old, &new, &again));
            Ok(())
        })
    }
}

/// Such a cast is written where it is used, since wrapping arithmetic is mostly these.
fn is_change_of_sign(expr: &Expr) -> bool {
    !expr.ty().is_vector() && expr.ty().is_integer() && expr.args()[0].ty().is_integer()
}

fn is_strict_arithmetic(expr: &Expr) -> bool {
    expr.is_strict() && expr.ty().is_float() && matches!(expr.op(), Op::Add | Op::Sub | Op::Mul | Op::Div)
}

fn is_negation(expr: &Expr) -> bool {
    match expr.parts() {
        (Op::Reinterpret, [inner]) => is_negation(inner),
        (Op::Sub, [first, _]) => first.as_int() == Some(0),
        (Op::Mul, [_, factor]) => factor.as_int().is_some_and(|factor| factor as i32 == -1),
        _ => false,
    }
}

pub fn operator(op: &Op) -> Option<&'static str> {
    Some(match op {
        Op::Add => "+",
        Op::Sub => "-",
        Op::Mul => "*",
        Op::Div => "/",
        Op::Mod => "%",
        Op::Eq => "==",
        Op::Ne => "!=",
        Op::Lt => "<",
        Op::Le => "<=",
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Shl => "<<",
        Op::Shr => ">>",
        _ => return None,
    })
}

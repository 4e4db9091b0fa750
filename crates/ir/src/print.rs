//! Writes IR as text for people to read.
//!
//! The text grows linearly with the graph: a large subexpression that occurs twice is written once, as `%1`, and
//! means the same wherever that name is used. Distinct symbols with one label come out as `x`, `x'2`, `x'3`.
//! Constants of type `int32`, `index` and `float32` have no suffix.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use crate::{
    Allocation, Code, Constraint, Expr, ExprMap, Kernel, LoopKind, Module, Op, Partition, Piece, Stmt, Store,
    StoreMode, Symbol, Type, deep,
};

/// A shared subexpression with more nodes than this gets a name.
const REPEATED_NODES: usize = 6;
const TIGHTEST: u8 = 9;

#[derive(Default)]
struct Printer {
    uses: ExprMap<usize>,
    /// How many nodes each expression met so far takes to write.
    sizes: ExprMap<usize>,
    abbreviations: ExprMap<usize>,
    /// Each symbol's place among those with its label.
    ranks: FxHashMap<Symbol, usize>,
    labels: FxHashMap<String, usize>,
    text: String,
}

/// Appends to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)+) => {{ let _ = write!($out, $($format)+); }};
}

fn infix(op: &Op) -> Option<(&'static str, u8)> {
    Some(match op {
        Op::Mul => ("*", 7),
        Op::Div => ("/", 7),
        Op::Mod => ("%", 7),
        Op::Add => ("+", 6),
        Op::Sub => ("-", 6),
        Op::Shl => ("<<", 5),
        Op::Shr => (">>", 5),
        Op::And => ("&", 4),
        Op::Xor => ("^", 3),
        Op::Or => ("|", 2),
        Op::Eq => ("==", 1),
        Op::Ne => ("!=", 1),
        Op::Lt => ("<", 1),
        Op::Le => ("<=", 1),
        _ => return None,
    })
}

/// The name of an enum's variant, in snake case.
fn word(variant: &impl fmt::Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && word.ends_with(char::is_alphanumeric) {
            word.push('_');
        }
        word.push(letter.to_ascii_lowercase());
    }
    word
}

fn number(ty: Type, bits: u64) -> String {
    match ty.element() {
        Type::BOOL => (bits != 0).to_string(),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        ty if ty.is_float() => format!("{:?}", f64::from_bits(bits) as f32),
        ty if ty.is_signed() => (bits as i64).to_string(),
        _ => bits.to_string(),
    }
}

fn suffix(ty: Type) -> String {
    let letter = match ty.code {
        _ if matches!(ty.element(), Type::BOOL | Type::I32 | Type::F32) => return String::new(),
        Code::Index => return String::new(),
        Code::Int => "i",
        Code::UInt => "u",
        Code::Float => "f",
        Code::BFloat => "bf",
        Code::Handle => "ptr",
    };
    format!("{letter}{}", ty.bits)
}

/// Lists lanes, with each long run of equal steps cut short: `0, 2, .., 14`.
fn runs(lanes: &[i128]) -> String {
    let mut parts = Vec::new();
    let mut rest = lanes;
    while let [first, ..] = rest {
        let run = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == rest[1] - first).count();
        let taken = if run > 4 && rest[1] != *first { run } else { 1 };
        parts.push(if taken > 1 { format!("{first}, {}, .., {}", rest[1], rest[run - 1]) } else { first.to_string() });
        rest = &rest[taken..];
    }
    parts.join(", ")
}

fn message(pieces: &[Piece]) -> String {
    let parts = pieces.iter().map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "{}" });
    format!("{:?}", parts.collect::<String>())
}

impl Printer {
    fn count(&mut self, root: &Expr) {
        let mut pending = vec![root];
        while let Some(expr) = pending.pop() {
            let uses = self.uses.entry(expr.clone()).or_default();
            *uses += 1;
            if *uses == 1 {
                pending.extend(expr.args());
            }
        }
    }

    /// Chooses abbreviations inside `expr`, adds the definitions of new ones, and gives the size of what is left.
    fn abbreviate(&mut self, expr: &Expr, definitions: &mut Vec<String>) -> usize {
        if let Some(size) = self.sizes.get(expr) {
            return *size;
        }
        let mut size = 1 + deep(|| expr.args().iter().map(|arg| self.abbreviate(arg, definitions)).sum::<usize>());
        if size > REPEATED_NODES && self.uses.get(expr).is_some_and(|uses| *uses > 1) {
            let id = self.abbreviations.len() + 1;
            definitions.push(format!("%{id} = {}", self.expr(expr)));
            self.abbreviations.insert(expr.clone(), id);
            size = 1;
        }
        self.sizes.insert(expr.clone(), size);
        size
    }

    fn name(&mut self, symbol: &Symbol) -> String {
        let rank = *self.ranks.entry(symbol.clone()).or_insert_with(|| {
            let count = self.labels.entry(symbol.name().to_owned()).or_default();
            *count += 1;
            *count
        });
        if rank == 1 { symbol.name().to_owned() } else { format!("{symbol}'{rank}") }
    }

    fn expr(&mut self, expr: &Expr) -> String {
        self.list(std::slice::from_ref(expr))
    }

    fn list(&mut self, exprs: &[Expr]) -> String {
        let mut out = String::new();
        self.put_list(&mut out, exprs);
        out
    }

    fn put_list(&mut self, out: &mut String, exprs: &[Expr]) {
        for (position, expr) in exprs.iter().enumerate() {
            out.push_str(if position > 0 { ", " } else { "" });
            self.put_operand(out, expr, 0);
        }
    }

    /// Writes `expr`, in parentheses if it binds less tightly than `context`.
    fn put_operand(&mut self, out: &mut String, expr: &Expr, context: u8) {
        if let Some(id) = self.abbreviations.get(expr) {
            return put!(out, "%{id}");
        }
        let operator = if matches!(expr.op(), Op::Linear { .. }) { infix(&Op::Add) } else { infix(expr.op()) };
        let wrapped = expr.is_strict() || operator.is_some_and(|(_, level)| level < context);
        out.push_str(if expr.is_strict() { "strict" } else { "" });
        out.push_str(if wrapped { "(" } else { "" });
        deep(|| self.put_node(out, expr));
        out.push_str(if wrapped { ")" } else { "" });
    }

    fn put_node(&mut self, out: &mut String, expr: &Expr) {
        let ty = expr.ty();
        let args = expr.args();
        if let (Some((sign, level)), [a, b]) = (infix(expr.op()), args) {
            self.put_operand(out, a, level.max(2));
            put!(out, " {sign} ");
            return self.put_operand(out, b, level + 1);
        }
        let head = match (expr.op(), args) {
            (Op::Const(bits), _) => return put!(out, "{}{}", number(ty, *bits), suffix(ty)),
            (Op::Var(symbol), _) => return out.push_str(&self.name(symbol)),
            (Op::Linear { coefficients, constant }, _) => return self.put_linear(out, coefficients, args, *constant),
            (Op::Neg | Op::Not, [a]) => {
                out.push(if *expr.op() == Op::Neg { '-' } else { '!' });
                return self.put_operand(out, a, TIGHTEST);
            }
            (Op::Lanes(lanes), _) if ty.is_float() => {
                let lanes: Vec<_> = lanes.iter().map(|bits| number(ty, *bits)).collect();
                return put!(out, "{ty}<{}>", lanes.join(", "));
            }
            (Op::Lanes(lanes), _) => {
                let lanes: Vec<_> = lanes.iter().map(|bits| ty.wrap(i128::from(*bits))).collect();
                return put!(out, "{ty}<{}>", runs(&lanes));
            }
            (Op::Element(buffer) | Op::Load { buffer, .. }, _) => {
                put!(out, "{}[", self.name(buffer));
                self.put_list(out, args);
                if ty.is_vector() {
                    put!(out, "; {}", ty.lanes);
                }
                if let Op::Load { align: align @ 1.., .. } = expr.op() {
                    put!(out, "; align {align}");
                }
                return out.push(']');
            }
            (Op::Call { callee, value: 0 }, _) => self.name(callee),
            (Op::Call { callee, value }, _) => format!("{}.{value}", self.name(callee)),
            (Op::Cast, _) => ty.to_string(),
            (op @ (Op::Reinterpret | Op::Undef), _) => format!("{}<{ty}>", word(op)),
            (Op::Broadcast, _) => format!("x{}", ty.lanes),
            (Op::Math(function), _) => word(function),
            (Op::Fixed(op @ crate::FixedOp::SaturatingCast), _) => format!("{}<{ty}>", word(op)),
            (Op::Fixed(op), _) => word(op),
            (Op::Extern(function), _) => format!("extern {}", function.name),
            (Op::Print(pieces), _) => format!("print<{}>", message(pieces)),
            (Op::Require(pieces), _) => format!("require<{}>", message(pieces)),
            (Op::Shuffle(picks), _) => {
                format!("shuffle<{}>", runs(&picks.iter().map(|pick| i128::from(*pick)).collect::<Vec<_>>()))
            }
            (Op::Reduce(combiner), _) => format!("reduce_{}", word(combiner)),
            (op, _) => word(op),
        };
        put!(out, "{head}(");
        self.put_list(out, args);
        out.push(')');
    }

    fn put_linear(&mut self, out: &mut String, coefficients: &[i64], terms: &[Expr], constant: i64) {
        let sign = |is_first: bool, value: i64| match (is_first, value < 0) {
            (true, true) => "-",
            (true, false) => "",
            (false, true) => " - ",
            (false, false) => " + ",
        };
        for (position, (coefficient, term)) in coefficients.iter().zip(terms).enumerate() {
            out.push_str(sign(position == 0, *coefficient));
            if coefficient.unsigned_abs() != 1 {
                put!(out, "{}*", coefficient.unsigned_abs());
            }
            self.put_operand(out, term, if *coefficient == 1 { 7 } else { TIGHTEST });
        }
        if constant != 0 || terms.is_empty() {
            put!(out, "{}{}", sign(terms.is_empty(), constant), constant.unsigned_abs());
        }
    }

    fn line(&mut self, depth: usize, line: &str) {
        put!(self.text, "{}{line}\n", "  ".repeat(depth));
    }

    /// Writes the abbreviations that `exprs` need and that have not been written yet.
    fn prepare<'a>(&mut self, depth: usize, exprs: impl IntoIterator<Item = &'a Expr>) {
        let mut definitions = Vec::new();
        for expr in exprs {
            self.abbreviate(expr, &mut definitions);
        }
        for definition in definitions.iter() {
            self.line(depth, definition);
        }
    }

    fn typed<'a>(&mut self, symbols: impl IntoIterator<Item = &'a (Symbol, Type)>) -> Vec<String> {
        symbols.into_iter().map(|(symbol, ty)| format!("{}: {ty}", self.name(symbol))).collect()
    }

    fn whole_body(&mut self, depth: usize, body: &[Stmt]) {
        Stmt::visit_all(body, &mut |stmt| {
            for expr in stmt.exprs() {
                self.count(expr);
            }
        });
        self.body(depth, body);
    }

    fn body(&mut self, depth: usize, body: &[Stmt]) {
        for stmt in body {
            self.prepare(depth, stmt.exprs());
            let head = self.head(stmt);
            self.line(depth, &head);
            for (position, inner) in stmt.bodies().enumerate() {
                if position > 0 && !inner.is_empty() {
                    self.line(depth, "else:");
                }
                deep(|| self.body(depth + 1, inner));
            }
        }
    }

    fn head(&mut self, stmt: &Stmt) -> String {
        match stmt {
            Stmt::Let(symbol, value) => format!("let {} = {}", self.name(symbol), self.expr(value)),
            Stmt::For(nest) => {
                let kind = if nest.kind == LoopKind::Serial { "for".to_owned() } else { word(&nest.kind) };
                let partition =
                    (nest.partition != Partition::Auto).then(|| format!(" partition {}", word(&nest.partition)));
                let var = self.name(&nest.var);
                let begin = self.expr(&nest.begin);
                let end = self.expr(&nest.end);
                format!("{kind} {var} in {begin} .. {end}{}:", partition.unwrap_or_default())
            }
            Stmt::If { condition, .. } => format!("if {}:", self.expr(condition)),
            Stmt::Store(store) => self.store(store),
            Stmt::Allocate(Allocation { buffer, ty, extents, memory }) => {
                format!("allocate {}: {ty}[{}] in {}", self.name(buffer), self.list(extents), word(memory))
            }
            Stmt::Free(buffer) => format!("free {}", self.name(buffer)),
            Stmt::Request(request) => {
                let results = self.typed(&request.results).join(", ");
                let binding = if results.is_empty() { results } else { format!("let {results} = ") };
                format!("{binding}request {}({})", request.service.0, self.list(&request.args))
            }
            Stmt::Instruction(instruction) => {
                let results = self.typed(&instruction.results).join(", ");
                let binding = if results.is_empty() { results } else { format!("let {results} = ") };
                let tiles: String = instruction.tiles.iter().map(|tile| format!(" [{}]", self.name(tile))).collect();
                format!("{binding}{}{tiles} ({})", instruction.operation, self.list(&instruction.args))
            }
            Stmt::Prefetch { buffer, index, .. } => format!("prefetch {}[{}]", self.name(buffer), self.list(index)),
            Stmt::BreakUnless(condition) => format!("break unless {}", self.expr(condition)),
            Stmt::Barrier => "barrier".to_owned(),
            Stmt::AwaitCopies { pending } => format!("await copies, but for {pending} groups"),
        }
    }

    fn store(&mut self, store: &Store) -> String {
        let align = if store.align > 0 { format!("; align {}", store.align) } else { String::new() };
        let mode = match store.mode {
            StoreMode::Plain => String::new(),
            StoreMode::Scan => "scan".to_owned(),
            StoreMode::Combine(combiner) => word(&combiner),
            StoreMode::Atomic(combiner) => format!("atomic {}", word(&combiner)),
        };
        let buffer = self.name(&store.buffer);
        let index = self.list(&store.index);
        let value = self.expr(&store.value);
        let mask = store.mask.as_ref().map(|mask| format!(" if {}", self.expr(mask))).unwrap_or_default();
        let streamed: String = store.streamed.iter().map(|each| format!(", streaming {}", self.name(each))).collect();
        format!("{buffer}[{index}{align}] {mode}= {value}{mask}{streamed}")
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let mut parameters = Vec::new();
        for buffer in &kernel.buffers {
            let access = if buffer.written { "mut " } else { "" };
            parameters.push(format!("{}: {access}{}[]", self.name(&buffer.symbol), buffer.ty));
        }
        parameters.extend(self.typed(&kernel.scalars));
        self.line(0, &format!("{:?} kernel {}({}):", kernel.api, kernel.label, parameters.join(", ")));
        let [blocks, threads] =
            [&kernel.block_ids, &kernel.thread_ids].map(|ids| ids.each_ref().map(|id| self.name(id)).join(", "));
        let size = kernel.threads.map(|count| count.map_or("?".to_owned(), |count| count.to_string())).join(" x ");
        self.line(1, &format!("block ({blocks}), thread ({threads}) of {size}"));
        for shared in &kernel.shared {
            let name = self.name(&shared.symbol);
            let len = self.expr(&shared.len);
            let offset = self.expr(&shared.offset);
            self.line(1, &format!("shared {name}: {}[{len}] at byte {offset}", shared.ty));
        }
        self.whole_body(1, &kernel.body);
    }

    fn signature(&mut self, module: &Module) {
        let conditions = module.buffers.iter().flat_map(|buffer| {
            let required = buffer.required.iter().flatten().flat_map(|interval| [&interval.min, &interval.max]);
            buffer.constraints.iter().map(|constraint| &constraint.value).chain(required)
        });
        let checks = module.checks.iter().flat_map(|check| check.args.iter().chain([&check.condition]));
        let exprs: Vec<_> = conditions.chain(checks).collect();
        for expr in exprs.iter() {
            self.count(expr);
        }
        for scalar in &module.scalars {
            let line = format!("param {}: {}", self.name(&scalar.symbol), scalar.ty);
            self.line(0, &line);
        }
        self.prepare(0, exprs);
        for buffer in &module.buffers {
            let role = if buffer.is_output { "output" } else { "input" };
            let mut line = format!("{role} {}: {}, rank {}", self.name(&buffer.symbol), buffer.ty, buffer.dims.len());
            for Constraint { dim, field, value } in &buffer.constraints {
                put!(line, "\n  {} {dim} == {}", word(field), self.expr(value));
            }
            for (dim, interval) in buffer.required.iter().flatten().enumerate() {
                put!(line, "\n  dim {dim} needs {} ..= {}", self.expr(&interval.min), self.expr(&interval.max));
            }
            self.line(0, &line);
        }
        for check in &module.checks {
            let condition = self.expr(&check.condition);
            let args = self.list(&check.args);
            self.line(0, &format!("check {condition} else request {}({args})", check.failure.0));
        }
    }
}

fn print(f: &mut fmt::Formatter<'_>, write: impl FnOnce(&mut Printer)) -> fmt::Result {
    let mut printer = Printer::default();
    write(&mut printer);
    f.write_str(&printer.text)
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(f, |printer| {
            let mut definitions = Vec::new();
            printer.count(self);
            printer.abbreviate(self, &mut definitions);
            printer.text = printer.expr(self);
            if !definitions.is_empty() {
                put!(printer.text, " where {}", definitions.join("; "));
            }
        })
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Stmt {
    /// A list of statements as text, one to a line.
    pub fn show(body: &[Stmt]) -> impl fmt::Display {
        fmt::from_fn(|f| print(f, |printer| printer.whole_body(0, body)))
    }
}

impl fmt::Display for Stmt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::show(std::slice::from_ref(self)).fmt(f)
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(f, |printer| printer.kernel(self))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(f, |printer| {
            printer.line(0, &format!("target {}", self.target));
            printer.signature(self);
            for (id, service) in self.services.iter().enumerate() {
                let text = match service {
                    crate::Service::Fail { message: pieces, .. } => format!("Fail {}", message(pieces)),
                    other => format!("{other:?}"),
                };
                printer.line(0, &format!("service {id}: {text}"));
            }
            printer.line(0, "body:");
            printer.whole_body(1, &self.body);
            for (id, kernel) in self.kernels.iter().enumerate() {
                put!(printer.text, "{id}: ");
                printer.kernel(kernel);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Loop, Memory};

    fn var(name: &str) -> Expr {
        Expr::var(Type::INDEX, &Symbol::unique(name))
    }

    #[test]
    fn parentheses_are_only_where_needed() {
        let a = var("a");
        let b = var("b");
        let difference = Expr::binary(Op::Sub, &a, &b);
        let nested = Expr::binary(Op::Sub, &difference, &difference);
        let linear = Op::Linear { coefficients: [-1, 4].into(), constant: -3 };
        let linear = Expr::new(Type::INDEX, linear, [a, Expr::binary(Op::Div, &b, &Expr::index(2))]);
        assert_eq!(Expr::binary(Op::Mul, &nested, &linear).to_string(), "(a - b - (a - b)) * (-a + 4*(b / 2) - 3)");
    }

    #[test]
    fn symbols_with_one_label_are_told_apart() {
        let x = var("x");
        let other = var("x");
        assert_eq!(Expr::binary(Op::Min, &x, &Expr::binary(Op::Add, &other, &x)).to_string(), "min(x, x'2 + x)");
    }

    #[test]
    fn text_is_linear_in_the_graph() {
        let doubled = |times| (0..times).fold(var("x"), |sum, _| Expr::binary(Op::Add, &sum, &sum));
        assert_eq!(doubled(3).to_string(), "%1 + %1 where %1 = x + x + (x + x)");
        assert!(doubled(100).to_string().len() < 2000);
        let chain = (0..100_000).fold(var("x"), |sum, _| Expr::binary(Op::Add, &sum, &Expr::index(1)));
        assert_eq!(chain.to_string().len(), 400_001);
    }

    #[test]
    fn statements_are_indented() {
        let x = Symbol::unique("x");
        let buffer = Symbol::unique("f");
        let lanes = Expr::new(Type::U8.with_lanes(8), Op::Lanes((0..8).collect()), []);
        let store = Stmt::Store(Store::plain(&buffer, vec![Expr::var(Type::INDEX, &x)], lanes));
        let begin = Expr::index(0);
        let end = Expr::index(4);
        let kind = LoopKind::Parallel;
        let extents = vec![Expr::index(16)];
        let body = [
            Stmt::Allocate(Allocation { buffer: buffer.clone(), ty: Type::U8, extents, memory: Memory::Stack }),
            Stmt::For(Loop { partition: Partition::Auto, ..Loop::new(&x, &begin, &end, kind, vec![store]) }),
            Stmt::Free(buffer),
        ];
        let text = "allocate f: uint8[16] in stack\nparallel x in 0 .. 4:\n  f[x] = uint8x8<0, 1, .., 7>\nfree f\n";
        assert_eq!(Stmt::show(&body).to_string(), text);
    }
}

//! Replaces the reads of inlined Funcs by their values.
//!
//! An inlined Func is prepared once, with its own reads of inlined Funcs left standing. A stored Func then expands
//! them from the top down, once for each distinct place:
//!
//! ```text
//! g[x] = f[x] + f[x + 1]
//! h[x] = g[x] + g[x + 1]
//! ```
//!
//! copies `g` twice and `f` three times. So the work is in proportion to the result, however long the chain. The
//! result itself can be exponential, as in a pyramid, and past a limit it is refused.

use kallitype_arith::Simplifier;
use kallitype_ir::{Expr, ExprMap, ExprSet, Op, Result, Symbol, Traits, deep, error};
use rustc_hash::FxHashMap;

/// How many operations the second and later copies of inlined Funcs may add to one definition.
const MAX_COPIED_OPERATIONS: usize = 250_000;

#[derive(Default)]
pub struct Inliner {
    /// The variables that stand for each Func's coordinates.
    pure: Vec<Symbol>,
    funcs: Vec<InlinedFunc>,
    reads: FxHashMap<Symbol, Read>,
    /// The values of a Func at some coordinates, before what they read is expanded.
    copies: FxHashMap<Call, Vec<Expr>>,
    expanded: ExprMap<Expr>,
    /// For the definition at hand, how often each Func has been copied.
    copy_counts: FxHashMap<usize, usize>,
    copied_operations: usize,
}

struct InlinedFunc {
    name: Symbol,
    values: Vec<Expr>,
    /// Counted when it is first needed.
    operations: Option<usize>,
}

/// What a read of some buffer stands for.
#[derive(Clone, Copy)]
struct Read {
    func: usize,
    value: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Call {
    func: usize,
    coordinates: Vec<Expr>,
}

impl Inliner {
    pub fn new(pure: &[Symbol]) -> Self {
        Self { pure: pure.to_vec(), ..Self::default() }
    }

    /// From now on a read of one of `buffers` stands for the matching one of `values`.
    pub fn define(&mut self, name: &Symbol, buffers: &[Symbol], values: &[Expr]) {
        for (value, buffer) in buffers.iter().enumerate() {
            self.reads.insert(buffer.clone(), Read { func: self.funcs.len(), value });
        }
        self.funcs.push(InlinedFunc { name: name.clone(), values: values.to_vec(), operations: None });
    }

    /// A simplified expression, whose coordinates are expanded already, with no read of an inlined Func left. Past
    /// the limit some are left, and [`Inliner::finish_definition`] fails.
    pub fn expand(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if !expr.has(Traits::READ) || !self.has_room() {
            return expr.clone();
        }
        if let Some(done) = self.expanded.get(expr) {
            return done.clone();
        }
        let result = deep(|| self.expand_node(arith, expr));
        self.expanded.insert(expr.clone(), result.clone());
        result
    }

    fn expand_node(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if let Op::Element(buffer) = expr.op() {
            let Some(&read) = self.reads.get(buffer) else { return expr.clone() };
            let value = self.copy(arith, read, expr.args());
            return self.expand(arith, &value);
        }
        let rebuilt = expr.with_args(expr.args().iter().map(|arg| self.expand(arith, arg)));
        if rebuilt == *expr { rebuilt } else { arith.node(rebuilt) }
    }

    fn copy(&mut self, arith: &mut Simplifier, read: Read, coordinates: &[Expr]) -> Expr {
        let call = Call { func: read.func, coordinates: coordinates.to_vec() };
        if let Some(values) = self.copies.get(&call) {
            return values[read.value].clone();
        }
        self.count_copy(read.func);
        let mut moved = Vec::new();
        for (symbol, coordinate) in self.pure.iter().zip(coordinates) {
            if coordinate.as_var() != Some(symbol) {
                moved.push((symbol.clone(), coordinate.clone()));
            }
        }
        let values = arith.substitute_all(&self.funcs[read.func].values, &moved);
        let value = values[read.value].clone();
        self.copies.insert(call, values);
        value
    }

    /// Counts a copy that the caller makes of the Func with this buffer.
    pub fn count_copy_of(&mut self, buffer: &Symbol) {
        self.count_copy(self.reads[buffer].func);
    }

    fn count_copy(&mut self, func: usize) {
        let count = self.copy_counts.entry(func).or_default();
        *count += 1;
        if *count > 1 {
            let func = &mut self.funcs[func];
            self.copied_operations += *func.operations.get_or_insert_with(|| count_operations(&func.values));
        }
    }

    /// Whether the definition at hand is still within the limit.
    pub fn has_room(&self) -> bool {
        self.copied_operations <= MAX_COPIED_OPERATIONS
    }

    /// Refuses the definition of `consumer` that has just been expanded, if it grew past the limit.
    pub fn finish_definition(&mut self, consumer: &Symbol) -> Result<()> {
        let counts = std::mem::take(&mut self.copy_counts);
        if std::mem::take(&mut self.copied_operations) <= MAX_COPIED_OPERATIONS {
            return Ok(());
        }
        let (func, count) = counts.into_iter().max_by_key(|(func, count)| (*count, *func)).unwrap_or_default();
        Err(error!(
            Limit,
            "inlining would add more than {MAX_COPIED_OPERATIONS} operations to {consumer}, because each of its \
             points computes {} in at least {count} places; give the Funcs that lead from one to the other a place \
             with compute_root or compute_at, or call autoschedule",
            self.funcs[func].name
        ))
    }
}

fn count_operations(values: &[Expr]) -> usize {
    let mut seen = ExprSet::default();
    for value in values {
        value.visit_unseen(&mut seen, |_| true);
    }
    seen.iter().filter(|node| !node.args().is_empty()).count()
}

//! What is known at a point of a loop nest, and the caches that are valid there.
//!
//! A fact is filed under its innermost atom, so it bears only on expressions at least as new as that atom. Each
//! assumption opens a cache for those alone; older expressions keep using the caches of the enclosing scopes. Where
//! [`Simplifier::assume_equal`] puts a newer variable in place of an older, facts about the newer count as that old.

use kallitype_ir::{Expr, ExprMap, Op, Symbol, Traits, Type};
use rustc_hash::FxHashMap;

use crate::{Alignment, FloatRange, Linear, Range, conjuncts};

/// A bound on a `min` or `max` that is taller than this is not passed on to its operands.
const MAX_SPLIT_HEIGHT: u32 = 7;

pub struct Simplifier {
    /// In the order of the oldest variable that each serves.
    frames: Vec<Frame>,
    /// For each atom, linear forms that are known to be at most zero.
    pub(crate) inequalities: ExprMap<Vec<Linear>>,
    /// Expressions that are known to equal simpler ones.
    pub(crate) known: ExprMap<Expr>,
    pub(crate) declared: ExprMap<Range>,
    pub(crate) alignments: ExprMap<Alignment>,
    undo: Vec<Undo>,
    /// For a variable that has been put in place of older ones, the oldest of those. All are ids.
    replaced: FxHashMap<u64, u64>,
    /// Whether every float operation is to be treated as strict.
    pub(crate) strict_float: bool,
    /// An expression no newer than this is known before the pipeline starts. A newer `int32` variable holds data.
    pub last_argument: u64,
    /// While loops are being unrolled, the source of new variables.
    pub(crate) unrolling: Option<kallitype_ir::Symbols>,
}

#[derive(Default)]
pub(crate) struct Frame {
    oldest: u64,
    pub simplified: ExprMap<Expr>,
    pub ranges: ExprMap<Range>,
    pub float_ranges: ExprMap<FloatRange>,
}

enum Undo {
    Frame,
    /// The frames whose expressions the innermost has taken over.
    Hidden(Vec<Frame>),
    Inequality(Expr),
    Known(Expr, Option<Expr>),
    Declared(Expr, Option<Range>),
}

/// A state of knowledge to go back to.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Default for Simplifier {
    fn default() -> Self {
        Self::new(false)
    }
}

fn restore<T>(map: &mut ExprMap<T>, key: Expr, old: Option<T>) {
    match old {
        Some(old) => map.insert(key, old),
        None => map.remove(&key),
    };
}

impl Simplifier {
    pub fn new(strict_float: bool) -> Self {
        Self {
            frames: vec![Frame::default()],
            inequalities: ExprMap::default(),
            known: ExprMap::default(),
            declared: ExprMap::default(),
            alignments: ExprMap::default(),
            undo: Vec::new(),
            replaced: FxHashMap::default(),
            strict_float,
            last_argument: u64::MAX,
            unrolling: None,
        }
    }

    /// Whether every float operation must round exactly as it is written.
    pub fn is_strict(&self) -> bool {
        self.strict_float
    }

    pub(crate) fn frame(&mut self, expr: &Expr) -> &mut Frame {
        let serving = self.frames.partition_point(|frame| frame.oldest <= expr.newest());
        &mut self.frames[serving - 1]
    }

    /// Starts the caches for a new assumption. They serve no expression until a fact is recorded.
    fn open_frame(&mut self) {
        self.frames.push(Frame { oldest: u64::MAX, ..Frame::default() });
        self.undo.push(Undo::Frame);
    }

    /// Keeps whatever follows from a fact about `subject` out of the enclosing scopes' caches.
    fn record(&mut self, subject: &Expr, undo: Undo) {
        let oldest = self.frames.pop().map_or(0, |frame| frame.oldest).min(self.oldest_affected(subject));
        let in_use = self.frames.partition_point(|frame| frame.oldest <= oldest);
        if in_use < self.frames.len() {
            self.undo.push(Undo::Hidden(self.frames.split_off(in_use)));
        }
        self.frames.push(Frame { oldest, ..Frame::default() });
        self.undo.push(undo);
    }

    /// No expression that is older than this can simplify to one that has `subject` in it.
    fn oldest_affected(&self, subject: &Expr) -> u64 {
        self.replaced.get(&subject.newest()).copied().unwrap_or(subject.newest())
    }

    pub fn mark(&self) -> Mark {
        Mark(self.undo.len())
    }

    /// Forgets all that was assumed since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        for undo in self.undo.drain(mark.0..).rev() {
            match undo {
                Undo::Frame => {
                    self.frames.pop();
                }
                Undo::Hidden(frames) => {
                    let innermost = self.frames.pop();
                    self.frames.extend(frames.into_iter().chain(innermost));
                }
                Undo::Inequality(atom) => {
                    if let Some(facts) = self.inequalities.get_mut(&atom) {
                        facts.pop();
                    }
                }
                Undo::Known(expr, old) => restore(&mut self.known, expr, old),
                Undo::Declared(expr, old) => restore(&mut self.declared, expr, old),
            }
        }
    }

    /// Assumes that the index `var` lies in `begin..end`, both simplified.
    pub fn assume_loop(&mut self, var: &Symbol, begin: &Expr, end: &Expr) {
        let var = Expr::var(Type::INDEX, var);
        self.open_frame();
        self.assume_at_most_zero(Linear::difference(begin, &var));
        self.assume_at_most_zero(Linear::difference(&var, end).shifted(1));
    }

    /// Assumes that `var` has the simplified `value`, and replaces it wherever it occurs.
    pub fn assume_equal(&mut self, var: &Expr, value: &Expr) {
        let original = self.oldest_affected(var);
        value.visit(|part| {
            let is_newer = part.newest() > original;
            if is_newer && part.as_var().is_some() {
                let oldest = self.replaced.entry(part.newest()).or_insert(original);
                *oldest = original.min(*oldest);
            }
            is_newer
        });
        self.open_frame();
        self.learn(var, value.clone());
    }

    /// Assumes that the integer `var` lies in `range`.
    pub fn assume_range(&mut self, var: &Expr, range: Range) {
        self.open_frame();
        self.declare(var, range);
    }

    /// Assumes a simplified condition. What depends on memory is left out, since memory changes.
    pub fn assume(&mut self, condition: &Expr) {
        self.open_frame();
        for fact in conjuncts(condition).iter().filter(|fact| !fact.has(Traits::READ) && !fact.is_const()) {
            self.learn(fact, Expr::bool(true));
            match fact.parts() {
                (Op::Not, [inner]) => self.learn(inner, Expr::bool(false)),
                (Op::Le, [a, b]) if a.ty().is_index() => self.assume_at_most_zero(Linear::difference(a, b)),
                (Op::Le, [a, b]) => self.learn(&Expr::binary(Op::Lt, b, a), Expr::bool(false)),
                (Op::Lt, [a, b]) => self.learn(&Expr::binary(Op::Le, b, a), Expr::bool(false)),
                (Op::Eq, [a, b]) if a.ty().is_integer() && b.is_const() => {
                    self.learn_constant(a, b);
                    if a.ty().is_index() && matches!(a.op(), Op::Linear { .. }) {
                        self.assume_at_most_zero(Linear::difference(a, b));
                        self.assume_at_most_zero(Linear::difference(b, a));
                    }
                }
                _ => {}
            }
        }
    }

    /// An index that is known also tells the value of the `int32` that it was made from.
    fn learn_constant(&mut self, expr: &Expr, constant: &Expr) {
        self.learn(expr, constant.clone());
        if let (Op::Cast, [inner]) = expr.parts()
            && expr.ty().is_index()
            && inner.ty() == Type::I32
            && let Some(value) = constant.as_int()
        {
            self.learn(inner, Expr::int(Type::I32, value));
        }
    }

    fn learn(&mut self, expr: &Expr, value: Expr) {
        let old = self.known.insert(expr.clone(), value);
        self.record(expr, Undo::Known(expr.clone(), old));
    }

    fn declare(&mut self, expr: &Expr, range: Range) {
        let old = self.declared.get(expr).copied();
        self.declared.insert(expr.clone(), old.map_or(range, |old| old.intersect(range)));
        self.record(expr, Undo::Declared(expr.clone(), old));
    }

    /// Files the fact under its innermost atom.
    fn assume_at_most_zero(&mut self, form: Linear) {
        let form = form.unmarked();
        let Some((atom, coefficient)) = form.terms.last().cloned() else { return };
        let rest = form.without(form.terms.len() - 1);
        let limit = self.upper_bound(&rest.clone().times(-1)).div_euclid(coefficient.unsigned_abs().into());
        let widest = Range::of_type(Type::OFFSET);
        let range = if coefficient > 0 { Range { high: limit, ..widest } } else { Range { low: -limit, ..widest } };
        self.declare(&atom, range);
        if !rest.terms.is_empty() {
            self.inequalities.entry(atom.clone()).or_default().push(form);
            self.record(&atom, Undo::Inequality(atom.clone()));
        }
        // A bound on the greater of two bounds both.
        let bounds_both = if coefficient > 0 { Op::Max } else { Op::Min };
        if *atom.op() == bounds_both && atom.height() <= MAX_SPLIT_HEIGHT {
            for side in atom.args() {
                self.assume_at_most_zero(rest.clone().plus(side, coefficient));
            }
        }
    }
}

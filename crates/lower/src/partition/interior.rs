//! Finds what must hold for every likely side in some statements to win, and what they become when it does.

use kallitype_arith::{Linear, Simplifier, conjuncts, sub};
use kallitype_ir::{Expr, ExprMap, Interval, LoopKind, Op, Partition, RemarkKind, Stmt, Symbol, Traits, Type, deep};

use super::place::Place;
use crate::exprs::loop_range;
use crate::remarks::{Explanation, Remarks};
use crate::walk::{is_guard, variables_bound_by};

/// Statements without their clamps and guards.
pub struct Interior {
    pub body: Vec<Stmt>,
    /// Where `body` does the same as the original.
    pub condition: Expr,
    /// Whether any clamp or guard has gone on that condition.
    pub differs: bool,
    /// The inner loops that the condition was made to hold for.
    pub involved: Vec<Symbol>,
    /// Those of them that a clamp depends on, and not only a guard.
    pub clamped: Vec<Symbol>,
    /// Whether a clamp or guard would otherwise spoil vectors or register tiles.
    pub frees_vectors: bool,
    pub has_select: bool,
    /// Whether a `select`, or a clamp at both ends, has gone. The shift of a tail is neither.
    pub has_boundary: bool,
    /// Whether anything but guards has gone.
    pub has_clamps: bool,
    kept_clamps: Vec<KeptClamp>,
}

/// A clamp that changes from one iteration to the next, and that no range of iterations is known to be free of.
struct KeptClamp {
    /// The variable of the innermost loop around it.
    loop_var: Symbol,
    reads_memory: bool,
}

pub fn find_interior(arith: &mut Simplifier, mut body: Vec<Stmt>, place: &Place) -> Interior {
    let found = Interior {
        body: Vec::new(),
        condition: Expr::bool(true),
        differs: false,
        involved: Vec::new(),
        clamped: Vec::new(),
        frees_vectors: false,
        has_select: false,
        has_boundary: false,
        has_clamps: false,
        kept_clamps: Vec::new(),
    };
    let mut resolver = Resolver {
        arith,
        place,
        inner: Vec::new(),
        bound_inside: Vec::new(),
        in_store: false,
        excesses: Vec::new(),
        found,
    };
    resolver.resolve_body(&mut body);
    let condition = tightest(resolver.arith, &resolver.excesses);
    Interior { body, condition, differs: !resolver.excesses.is_empty(), ..resolver.found }
}

impl Interior {
    pub fn remark_on_kept_clamps(&self, remarks: &mut Remarks) {
        for clamp in &self.kept_clamps {
            let explanation = if clamp.reads_memory {
                Explanation::new(
                    "a boundary condition or likely value depends on data, so every point tests it",
                    "clamp the data to a small range, and compute the Func that has the boundary condition first",
                )
            } else {
                Explanation::new(
                    "the condition for a likely value is not a range of coordinates, so every point tests it",
                    "write it with < and <= on coordinates, joined by &&",
                )
            };
            remarks.add_at_definition(RemarkKind::NotPartitioned, &clamp.loop_var, explanation);
        }
    }
}

struct Resolver<'a> {
    arith: &'a mut Simplifier,
    place: &'a Place,
    /// The loops between the list and the statement at hand.
    inner: Vec<InnerLoop>,
    /// The other variables that are not yet bound where the test goes.
    bound_inside: Vec<Symbol>,
    /// Whether the statement at hand is a store.
    in_store: bool,
    /// In the interior, each is at most zero.
    excesses: Vec<Linear>,
    found: Interior,
}

struct InnerLoop {
    var: Symbol,
    kind: LoopKind,
    /// Known only if the loop is small.
    range: Option<Interval>,
}

/// What an expression is in the interior.
#[derive(Clone)]
struct Resolved {
    value: Expr,
    mark: Mark,
}

/// Whether a value is the likely side of what it is an operand of.
#[derive(Clone, PartialEq)]
enum Mark {
    Plain,
    Likely,
    /// It won a `Min` or `Max`, and is also likely to win the opposite one, as in a clamp.
    Won(Op),
}

impl Resolver<'_> {
    fn resolve_body(&mut self, body: &mut [Stmt]) {
        let mut done = ExprMap::default();
        for stmt in body {
            let is_guard = is_guard(stmt);
            self.in_store = matches!(stmt, Stmt::Store(_));
            for expr in stmt.exprs_mut() {
                let Resolved { value, mark } = self.resolve(expr, &mut done);
                *expr = if is_guard && self.assume(&value, true) { Expr::bool(true) } else { marked(value, &mark) };
            }
            self.bound_inside.extend(variables_bound_by(stmt).into_iter().cloned());
            if let Stmt::For(nest) = stmt {
                let in_lanes = self.inner.iter().any(|inner| inner.kind == LoopKind::Vectorized);
                let range = (self.place.keeps_whole(nest) || in_lanes).then(|| loop_range(&nest.begin, &nest.end));
                self.inner.push(InnerLoop { var: nest.var.clone(), kind: nest.kind, range });
                deep(|| self.resolve_body(&mut nest.body));
                self.inner.pop();
            } else {
                for inner in stmt.bodies_mut() {
                    deep(|| self.resolve_body(inner));
                }
            }
        }
    }

    fn resolve(&mut self, expr: &Expr, done: &mut ExprMap<Resolved>) -> Resolved {
        if !expr.has(Traits::LIKELY) {
            return Resolved { value: expr.clone(), mark: Mark::Plain };
        }
        if let Some(known) = done.get(expr) {
            return known.clone();
        }
        let args: Vec<Resolved> = deep(|| expr.args().iter().map(|arg| self.resolve(arg, done)).collect());
        let found = self.resolve_node(expr, &args).unwrap_or_else(|| {
            let passes_mark_on = matches!(expr.op(), Op::Linear { .. } | Op::Cast);
            let is_likely = passes_mark_on && args.iter().any(|arg| arg.mark == Mark::Likely);
            let args = args.iter().map(
                |Resolved { value: arg, mark }| if passes_mark_on { arg.clone() } else { marked(arg.clone(), mark) },
            );
            Resolved {
                value: self.arith.node(expr.with_args(args)),
                mark: if is_likely { Mark::Likely } else { Mark::Plain },
            }
        });
        done.insert(expr.clone(), found.clone());
        found
    }

    fn resolve_node(&mut self, expr: &Expr, args: &[Resolved]) -> Option<Resolved> {
        let is_likely = |mark: &Mark| match mark {
            Mark::Plain => false,
            Mark::Likely => true,
            Mark::Won(op) => op != expr.op() && *expr.op() != Op::Select,
        };
        match (expr.op(), args) {
            (Op::Likely, [operand]) => Some(Resolved { value: operand.value.clone(), mark: Mark::Likely }),
            (op @ (Op::Min | Op::Max), [a, b]) if is_likely(&a.mark) != is_likely(&b.mark) => {
                let (winner, loser) = if is_likely(&a.mark) { (&a.value, &b.value) } else { (&b.value, &a.value) };
                let wins = if *op == Op::Min { self.arith.le(winner, loser) } else { self.arith.le(loser, winner) };
                let is_resolved = self.assume(&wins, false);
                self.found.has_boundary |= is_resolved && [a, b].iter().any(|side| matches!(side.mark, Mark::Won(_)));
                is_resolved.then(|| Resolved { value: winner.clone(), mark: Mark::Won(op.clone()) })
            }
            (Op::Select, [Resolved { value: test, mark: test_mark }, a, b])
                if is_likely(&a.mark) != is_likely(&b.mark) || is_likely(test_mark) =>
            {
                let first = is_likely(&a.mark) || !is_likely(&b.mark);
                let (winner, wins) = if first { (&a.value, test.clone()) } else { (&b.value, self.arith.not(test)) };
                let is_resolved = self.assume(&wins, false);
                self.found.has_select |= is_resolved;
                self.found.has_boundary |= is_resolved;
                is_resolved.then(|| Resolved { value: winner.clone(), mark: Mark::Plain })
            }
            _ => None,
        }
    }

    /// Adds `condition` to those of the interior, if it can be tested here and belongs here.
    fn assume(&mut self, condition: &Expr, is_guard: bool) -> bool {
        if let Some(holds) = condition.as_bool() {
            return holds;
        }
        let mut forms = Vec::new();
        let mut involved = Vec::new();
        for part in conjuncts(condition) {
            let mut excess = match part.parts() {
                (Op::Le, [a, b]) if a.ty() == Type::INDEX && !part.has(Traits::READ) => sub(a, b),
                _ => {
                    self.note_kept_clamp(&part);
                    return false;
                }
            };
            for InnerLoop { var, kind, range } in self.inner.iter().rev() {
                if excess.mentions(var) {
                    let Some(range) = range else { return false };
                    excess = self.arith.bounds(&excess, &[(var.clone(), range.clone())]).max;
                    involved.push((var.clone(), *kind));
                }
            }
            // Threads that ran side by side but chose differently would each wait through both copies.
            if self.place.is_whole_thread && !is_guard {
                excess = self.arith.bounds(&excess, &self.place.threads).max;
            }
            if self.bound_inside.iter().any(|var| excess.mentions(var)) || self.arith.range(&excess).low > 0 {
                return false;
            }
            forms.push(Linear::of(&excess));
        }
        let involves = |kind: LoopKind| involved.iter().any(|(_, other)| *other == kind);
        let is_here = forms.iter().flat_map(|form| &form.terms).any(|(atom, _)| self.place.varies(atom));
        // A guard between unrolled copies would make a GPU thread wait for each copy's loads in turn.
        let is_required =
            is_guard && (involves(LoopKind::Vectorized) || self.place.on_gpu && involves(LoopKind::Unrolled));
        let frees_vectors = involves(LoopKind::Vectorized) || (is_guard && involves(LoopKind::Unrolled));
        if !is_required && (self.place.policy == Partition::Never || !(is_here || frees_vectors)) {
            return false;
        }
        self.found.frees_vectors |= frees_vectors;
        self.excesses.extend(forms);
        self.found.has_clamps |= !is_guard;
        self.found.clamped.extend(involved.iter().filter(|_| !is_guard).map(|(var, _)| var.clone()));
        self.found.involved.extend(involved.into_iter().map(|(var, _)| var));
        true
    }

    fn note_kept_clamp(&mut self, condition: &Expr) {
        // A GPU has no vectors for a clamp to spoil.
        let is_unwanted = self.in_store && !self.place.on_gpu && self.place.policy != Partition::Never;
        let innermost = self.inner.last().map(|inner| &inner.var).or(self.place.loop_var.as_ref());
        if let Some(loop_var) = innermost.filter(|_| is_unwanted && self.place.varies(condition)) {
            let reads_memory = condition.has(Traits::READ);
            self.found.kept_clamps.push(KeptClamp { loop_var: loop_var.clone(), reads_memory });
        }
    }
}

fn marked(value: Expr, mark: &Mark) -> Expr {
    if *mark == Mark::Plain || value.is_const() { value } else { Expr::unary(Op::Likely, &value) }
}

/// The conjunction of `form <= 0` over all forms, without those that differ from a stricter one by a constant.
fn tightest(arith: &mut Simplifier, forms: &[Linear]) -> Expr {
    let mut kept: Vec<Linear> = Vec::new();
    for form in forms {
        match kept.iter_mut().find(|other| other.terms == form.terms) {
            Some(other) => other.constant = other.constant.max(form.constant),
            None => kept.push(form.clone()),
        }
    }
    kept.into_iter().fold(Expr::bool(true), |all, form| {
        let one = arith.not_above_zero(form, Type::INDEX);
        arith.and(&all, &one)
    })
}

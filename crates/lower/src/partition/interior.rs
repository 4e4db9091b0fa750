//! Finds what must hold for every likely side in some statements to win, and what they become when it does.

use kallitype_arith::{Linear, Simplifier, conjuncts, offset, sub};
use kallitype_ir::{Expr, ExprMap, Interval, LoopKind, Op, Partition, Stmt, Symbol, Traits, Type, deep};

use super::{Place, is_small};

/// Statements without their clamps and guards.
pub struct Resolved {
    pub body: Vec<Stmt>,
    /// Each must be at most zero.
    pub conditions: Vec<Linear>,
    /// The inner loops that the conditions vary with.
    pub involved: Vec<Symbol>,
    /// Whether a clamp or guard would otherwise spoil vectors or register tiles.
    pub is_worthwhile: bool,
    pub has_select: bool,
}

pub fn resolve(arith: &mut Simplifier, mut body: Vec<Stmt>, place: Place) -> Resolved {
    let found = Resolved {
        body: Vec::new(),
        conditions: Vec::new(),
        involved: Vec::new(),
        is_worthwhile: false,
        has_select: false,
    };
    let mut interior = Interior { arith, place, inner: Vec::new(), bound_inside: Vec::new(), found };
    interior.resolve_body(&mut body);
    Resolved { body, ..interior.found }
}

struct Interior<'a> {
    arith: &'a mut Simplifier,
    place: Place,
    /// The loops between the list and the statement at hand, with their ranges if they are small.
    inner: Vec<(Symbol, LoopKind, Option<Interval>)>,
    /// The other variables that are not yet bound where the test goes.
    bound_inside: Vec<Symbol>,
    found: Resolved,
}

/// Whether a value is the likely side of what it is an operand of.
#[derive(Clone, PartialEq)]
enum Mark {
    Plain,
    Likely,
    /// It won a `Min` or `Max`, and is also likely to win the opposite one, as in a clamp.
    Won(Op),
}

impl Interior<'_> {
    fn resolve_body(&mut self, body: &mut [Stmt]) {
        let mut done = ExprMap::default();
        for stmt in body {
            let is_guard = matches!(stmt, Stmt::If { condition, .. } if *condition.op() == Op::Likely);
            for expr in stmt.exprs_mut() {
                let (value, mark) = self.resolve(expr, &mut done);
                *expr = if is_guard && self.assume(&value, true) { Expr::bool(true) } else { marked(value, &mark) };
            }
            match stmt {
                Stmt::Let(symbol, _) => self.bound_inside.push(symbol.clone()),
                Stmt::Request(request) => {
                    self.bound_inside.extend(request.results.iter().map(|(symbol, _)| symbol.clone()))
                }
                _ => {}
            }
            if let Stmt::For(nest) = stmt {
                let in_lanes = self.inner.iter().any(|(_, kind, _)| *kind == LoopKind::Vectorized);
                let range = (is_small(nest) || in_lanes)
                    .then(|| Interval { min: nest.begin.clone(), max: offset(&nest.end, -1) });
                self.inner.push((nest.var.clone(), nest.kind, range));
                deep(|| self.resolve_body(&mut nest.body));
                self.inner.pop();
            } else {
                stmt.bodies_mut().for_each(|inner| deep(|| self.resolve_body(inner)));
            }
        }
    }

    fn resolve(&mut self, expr: &Expr, done: &mut ExprMap<(Expr, Mark)>) -> (Expr, Mark) {
        if !expr.has(Traits::LIKELY) {
            return (expr.clone(), Mark::Plain);
        }
        if let Some(known) = done.get(expr) {
            return known.clone();
        }
        let args: Vec<(Expr, Mark)> = deep(|| expr.args().iter().map(|arg| self.resolve(arg, done)).collect());
        let found = self.resolve_node(expr, &args).unwrap_or_else(|| {
            let passes_mark_on = matches!(expr.op(), Op::Linear { .. } | Op::Cast);
            let is_likely = passes_mark_on && args.iter().any(|(_, mark)| *mark == Mark::Likely);
            let args =
                args.iter().map(|(arg, mark)| if passes_mark_on { arg.clone() } else { marked(arg.clone(), mark) });
            (self.arith.node(expr.with_args(args)), if is_likely { Mark::Likely } else { Mark::Plain })
        });
        done.insert(expr.clone(), found.clone());
        found
    }

    fn resolve_node(&mut self, expr: &Expr, args: &[(Expr, Mark)]) -> Option<(Expr, Mark)> {
        let is_likely = |mark: &Mark| match mark {
            Mark::Plain => false,
            Mark::Likely => true,
            Mark::Won(op) => op != expr.op() && *expr.op() != Op::Select,
        };
        match (expr.op(), args) {
            (Op::Likely, [(value, _)]) => Some((value.clone(), Mark::Likely)),
            (op @ (Op::Min | Op::Max), [a, b]) if is_likely(&a.1) != is_likely(&b.1) => {
                let (winner, loser) = if is_likely(&a.1) { (&a.0, &b.0) } else { (&b.0, &a.0) };
                let wins = if *op == Op::Min { self.arith.le(winner, loser) } else { self.arith.le(loser, winner) };
                self.assume(&wins, false).then(|| (winner.clone(), Mark::Won(op.clone())))
            }
            (Op::Select, [(test, test_mark), a, b]) if is_likely(&a.1) != is_likely(&b.1) || is_likely(test_mark) => {
                let first = is_likely(&a.1) || !is_likely(&b.1);
                let (winner, wins) = if first { (&a.0, test.clone()) } else { (&b.0, self.arith.not(test)) };
                let is_resolved = self.assume(&wins, false);
                self.found.has_select |= is_resolved;
                is_resolved.then(|| (winner.clone(), Mark::Plain))
            }
            _ => None,
        }
    }

    /// Adds `condition` to those of the interior, if it can be tested here and belongs here.
    fn assume(&mut self, condition: &Expr, is_guard: bool) -> bool {
        if let Some(holds) = condition.as_bool() {
            return holds;
        }
        let (mut forms, mut involved) = (Vec::new(), Vec::new());
        for part in conjuncts(condition) {
            let (Op::Le, [a, b]) = part.parts() else { return false };
            if a.ty() != Type::INDEX || part.has(Traits::READ) {
                return false;
            }
            let mut excess = sub(a, b);
            for (var, kind, range) in self.inner.iter().rev() {
                if excess.mentions(var) {
                    let Some(range) = range else { return false };
                    excess = self.arith.bounds(&excess, &[(var.clone(), range.clone())]).max;
                    involved.push((var.clone(), *kind));
                }
            }
            if self.bound_inside.iter().any(|var| excess.mentions(var)) || self.arith.range(&excess).low > 0 {
                return false;
            }
            forms.push(Linear::of(&excess));
        }
        let involves = |kind: LoopKind| involved.iter().any(|(_, other)| *other == kind);
        let is_here = forms.iter().flat_map(|form| &form.terms).any(|(atom, _)| atom.newest() >= self.place.home);
        // A guard between unrolled copies would make a GPU thread wait for each copy's loads in turn.
        let must = is_guard && (involves(LoopKind::Vectorized) || self.place.on_gpu && involves(LoopKind::Unrolled));
        let should = involves(LoopKind::Vectorized) || (is_guard && involves(LoopKind::Unrolled));
        if !must && (self.place.policy == Partition::Never || !(is_here || should)) {
            return false;
        }
        self.found.is_worthwhile |= should;
        self.found.conditions.extend(forms);
        self.found.involved.extend(involved.into_iter().map(|(var, _)| var));
        true
    }
}

fn marked(value: Expr, mark: &Mark) -> Expr {
    if *mark == Mark::Plain || value.is_const() { value } else { Expr::unary(Op::Likely, &value) }
}

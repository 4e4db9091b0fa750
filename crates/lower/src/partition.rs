//! Loop partitioning: gives loops an interior in which every `Likely` side wins, so it has no clamps or guards.
//!
//! A condition is first made to hold for all iterations of the small loops inside (lanes, unrolled copies, taps),
//! and then tested just inside the innermost loop that it still depends on. If that loop is serial and the
//! condition is linear, the test becomes the loop's bounds. Clamps that are invariant in the innermost loop are
//! left alone, because hoisting makes them free. The border is one copy of the body, with scalar loops.

use kallitype_arith::{Linear, Simplifier, conjuncts, offset, strip_hints, sub};
use kallitype_ir::{
    Expr, ExprMap, Interval, Loop, LoopKind, Op, Partition, Result, Stmt, Symbol, Symbols, Traits, Type, deep,
};

use crate::context::Context;

/// A serial loop this short belongs to the interior or the border as a whole.
const SHORT_LOOP: i64 = 16;
/// An allocation this small may live in registers, if the border has a separate one.
const REGISTER_BYTES: u64 = 4096;

pub fn partition_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let place = Place { home: 0, newest: cx.last_argument, policy: Partition::Auto, on_gpu: false, in_lanes: false };
    partition_list(&mut cx.arith, body, place);
    Ok(())
}

/// Where a list of statements is.
#[derive(Clone, Copy)]
struct Place {
    /// The id of the variable of the innermost loop around it.
    home: u64,
    /// The id of the newest variable that is bound.
    newest: u64,
    policy: Partition,
    on_gpu: bool,
    in_lanes: bool,
}

fn partition_list(arith: &mut Simplifier, body: &mut Vec<Stmt>, mut place: Place) {
    let mark = arith.mark();
    let mut rest = std::mem::take(body).into_iter().collect::<std::collections::VecDeque<Stmt>>();
    while let Some(Stmt::Let(symbol, value)) =
        rest.front().filter(|stmt| !stmt.exprs().iter().any(|expr| expr.has(Traits::READ)))
    {
        place.newest = place.newest.max(symbol.id()).max(value.newest());
        arith.assume_binding(&rest[0]);
        body.extend(rest.pop_front());
    }
    let rest = Vec::from(rest);
    let is_register = |stmt: &Stmt| matches!(stmt, Stmt::Allocate(allocation) if allocation.constant_len().is_some_and(|len| len.saturating_mul(allocation.ty.bytes() as u64) <= REGISTER_BYTES));
    let is_tile = !Stmt::any(&rest, &mut |stmt| matches!(stmt, Stmt::For(nest) if !is_small(nest)));
    let binds = rest.iter().any(|stmt| {
        matches!(stmt, Stmt::Let(..)) || matches!(stmt, Stmt::Request(request) if !request.results.is_empty())
    });
    let as_one = is_tile || (place.home != 0 && !binds && rest.iter().any(is_register));
    let groups: Vec<Vec<Stmt>> = if as_one { vec![rest] } else { rest.into_iter().map(|stmt| vec![stmt]).collect() };
    for group in groups {
        let is_whole = as_one || matches!(group[0], Stmt::For(_) | Stmt::If { .. });
        let (mut group, is_split) =
            if is_whole && !place.in_lanes { version(arith, group, place, is_tile) } else { (group, false) };
        for stmt in &mut group {
            match stmt {
                Stmt::If { condition, then, .. } if is_split => {
                    let mark = arith.mark();
                    arith.assume(condition);
                    then.iter_mut().for_each(|stmt| partition_inside(arith, stmt, place));
                    arith.rewind(mark);
                }
                _ => partition_inside(arith, stmt, place),
            }
        }
        body.append(&mut group);
    }
    arith.rewind(mark);
    *body = std::mem::take(body).into_iter().flat_map(|stmt| split_range(arith, stmt)).collect();
}

fn partition_inside(arith: &mut Simplifier, stmt: &mut Stmt, outer: Place) {
    let place = match stmt {
        Stmt::For(nest) => Place {
            home: nest.var.id(),
            newest: nest.var.id(),
            policy: nest.partition,
            on_gpu: outer.on_gpu || matches!(nest.kind, LoopKind::GpuBlock(..)),
            in_lanes: outer.in_lanes || nest.kind == LoopKind::Vectorized,
        },
        _ => outer,
    };
    if !place.in_lanes {
        let Ok(()) = arith.within(stmt, |arith, body| {
            partition_list(arith, body, place);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

fn is_small(nest: &Loop) -> bool {
    match nest.kind {
        LoopKind::Vectorized | LoopKind::Unrolled => true,
        LoopKind::Serial => sub(&nest.end, &nest.begin).as_i64().is_some_and(|extent| extent <= SHORT_LOOP),
        _ => false,
    }
}

/// Replaces `body` by a choice between its interior and border forms, if that is worth a second copy.
fn version(arith: &mut Simplifier, body: Vec<Stmt>, place: Place, is_innermost: bool) -> (Vec<Stmt>, bool) {
    let is_marked = Stmt::any(&body, &mut |stmt| stmt.exprs().iter().any(|expr| expr.has(Traits::LIKELY)));
    if !is_marked || Stmt::any(&body, &mut |stmt| *stmt == Stmt::Barrier) {
        return (body, false);
    }
    let mut interior = Interior {
        arith,
        place,
        inner: Vec::new(),
        conditions: Vec::new(),
        involved: Vec::new(),
        is_worthwhile: false,
        clamps: 0,
    };
    let mut fast = body.clone();
    interior.resolve_body(&mut fast);
    let Interior { conditions, involved, is_worthwhile, clamps, .. } = interior;
    // A lone clamp is the shift of a tail, which costs less than a second copy.
    let has_scalar_clamps = is_innermost && !place.on_gpu && place.home != 0 && clamps > 1;
    if conditions.is_empty() && involved.is_empty()
        || !(is_worthwhile || has_scalar_clamps || place.policy == Partition::Always)
    {
        return (body, false);
    }
    let condition = tightest(arith, conditions);
    if condition.as_bool() == Some(false) {
        return (body, false);
    }
    let mut slow = body;
    let mut strip = strip_hints(Traits::LIKELY);
    Stmt::map_exprs(&mut slow, |expr| strip.apply(expr));
    Stmt::edit_all(&mut slow, &mut |stmt| {
        if let Stmt::For(nest) = stmt
            && involved.contains(&nest.var)
            && nest.kind != LoopKind::Serial
        {
            // On a GPU only constant indices keep an array in registers.
            nest.kind = if place.on_gpu { LoopKind::Unrolled } else { LoopKind::Serial };
        }
    });
    let mark = arith.mark();
    arith.assume(&condition);
    let fast = arith.simplify_body(fast);
    arith.rewind(mark);
    (vec![Stmt::If { condition: Expr::unary(Op::Likely, &condition), then: fast, otherwise: slow }], true)
}

/// The conjunction of `form <= 0` over all forms, without those that differ from a stricter one by a constant.
fn tightest(arith: &mut Simplifier, forms: Vec<Linear>) -> Expr {
    let mut kept: Vec<Linear> = Vec::new();
    for form in forms {
        match kept.iter_mut().find(|other| other.terms == form.terms) {
            Some(other) => other.constant = other.constant.max(form.constant),
            None => kept.push(form),
        }
    }
    kept.into_iter().fold(Expr::bool(true), |all, form| {
        let one = arith.not_above_zero(form, Type::INDEX);
        arith.and(&all, &one)
    })
}

/// Rewrites statements on the assumption that likely sides win, and collects what that takes.
struct Interior<'a> {
    arith: &'a mut Simplifier,
    place: Place,
    /// The loops between the list and the statement at hand, with their ranges if they are small.
    inner: Vec<(Symbol, LoopKind, Option<Interval>)>,
    /// Each must be at most zero.
    conditions: Vec<Linear>,
    /// The inner loops that the conditions vary with.
    involved: Vec<Symbol>,
    is_worthwhile: bool,
    clamps: usize,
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
                self.clamps += 1;
                self.assume(&wins, false).then(|| (winner.clone(), Mark::Plain))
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
            if excess.newest() > self.place.newest || self.arith.range(&excess).low > 0 {
                return false;
            }
            forms.push(Linear::of(&excess));
        }
        let involves = |kind: LoopKind| involved.iter().any(|(_, other)| *other == kind);
        let is_here = forms.iter().flat_map(|form| &form.terms).any(|(atom, _)| atom.newest() >= self.place.home);
        let must = is_guard && involves(LoopKind::Vectorized);
        let should = involves(LoopKind::Vectorized) || (is_guard && involves(LoopKind::Unrolled));
        if !must && (self.place.policy == Partition::Never || !(is_here || should)) {
            return false;
        }
        self.is_worthwhile |= should;
        self.clamps += 1;
        self.conditions.extend(forms);
        self.involved.extend(involved.into_iter().map(|(var, _)| var));
        true
    }
}

fn marked(value: Expr, mark: &Mark) -> Expr {
    if *mark == Mark::Plain || value.is_const() { value } else { Expr::unary(Op::Likely, &value) }
}

/// Turns a serial loop that only chooses between interior and border into a loop over each.
fn split_range(arith: &mut Simplifier, stmt: Stmt) -> Vec<Stmt> {
    let Stmt::For(nest) = &stmt else { return vec![stmt] };
    let ([Stmt::If { condition, then, otherwise }], LoopKind::Serial) = (nest.body.as_slice(), nest.kind) else {
        return vec![stmt];
    };
    if *condition.op() != Op::Likely || otherwise.is_empty() {
        return vec![stmt];
    }
    let (mut first, mut last) = (nest.begin.clone(), nest.end.clone());
    let mut invariant = Expr::bool(true);
    for part in conjuncts(condition) {
        if part.newest() < nest.var.id() {
            invariant = arith.and(&invariant, &part);
        } else if !arith.narrow(&nest.var, &part, &mut first, &mut last) {
            return vec![stmt];
        }
    }
    let over = |begin: &Expr, end: &Expr, body: &Vec<Stmt>| {
        let (var, begin, end) = (nest.var.clone(), begin.clone(), end.clone());
        Stmt::For(Loop { var, begin, end, kind: LoopKind::Serial, partition: Partition::Never, body: body.clone() })
    };
    let has_prologue = first != nest.begin;
    if has_prologue {
        first = arith.min(&first, &nest.end);
    }
    let last = arith.max(&last, &first);
    let last = arith.select(&invariant, &last, &first);
    if !has_prologue {
        return vec![over(&first, &last, then), over(&last, &nest.end, otherwise)];
    }
    // Two turns of one loop run the border before and after the interior, in order and from one copy.
    let side = Symbols::just_before(&nest.var, "side");
    let is_before = arith.le(&Expr::var(Type::INDEX, &side), &Expr::index(0));
    let border =
        over(&arith.select(&is_before, &nest.begin, &last), &arith.select(&is_before, &first, &nest.end), otherwise);
    let body = vec![border, Stmt::when(is_before, vec![over(&first, &last, then)])];
    vec![Stmt::For(Loop {
        var: side,
        begin: Expr::index(0),
        end: Expr::index(2),
        kind: LoopKind::Serial,
        partition: Partition::Never,
        body,
    })]
}

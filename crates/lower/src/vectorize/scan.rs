//! Takes a vector of consecutive steps of a scan at once, in a number of rounds that grows with the log of its length.
//!
//! Each lane starts with its own step, and in each round composes that with the steps of a lane further back:
//!
//! ```text
//! a    b        c            d
//! a    a + b    b + c        c + d
//! a    a + b    a + b + c    a + b + c + d       and then the value before the vector is added to all
//! ```
//!
//! Where overflow or a NaN could make that differ from steps taken in turn, the result is tested, and a loop stands by.

use kallitype_arith::{Linear, ScanStep};
use kallitype_ir::{Combiner, Expr, Loop, LoopKind, MathFn, Op, Stmt, Store, StoreMode, Symbol, Type};

use super::divergence::Divergence;
use super::neighbourhood::Neighbourhood;
use super::store::PendingStores;
use super::vectorizer::{LaneLoop, Vectorizer};
use crate::exprs::{buffer_read_by, index_var};
use crate::lanes::{LaneValues, shuffle};
use crate::walk::{constant_trip_count, elements_in};

/// Whether the loop directly around `body` may be one whose lanes depend on one another.
pub fn takes_steps_of_a_scan(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match stmt {
        Stmt::Store(store) => store.mode == StoreMode::Scan,
        Stmt::If { then, otherwise, .. } => takes_steps_of_a_scan(then) || takes_steps_of_a_scan(otherwise),
        _ => false,
    })
}

impl Vectorizer<'_> {
    /// Translates such a loop, or else says that its lanes must run in turn.
    pub(super) fn scan(&mut self, nest: &Loop, out: &mut Vec<Stmt>) -> Result<bool, Divergence> {
        let ([Stmt::Store(store)], Some(lanes @ 2..)) = (&nest.body[..], constant_trip_count(nest)) else {
            return Ok(false);
        };
        let Some(previous) = previous_element(store, &nest.var).filter(|_| self.lanes.is_empty() && !self.on_gpu)
        else {
            return Ok(false);
        };
        let Some(step) = ScanStep::of(&store.value, &previous) else { return Ok(false) };
        if self.arith.is_strict() && store.value.ty().is_float() {
            return Ok(false);
        }
        let in_turn = self.serial_loop(nest, LoopKind::Serial)?;
        let first = self.arith.substitute(&previous, &[(nest.var.clone(), Expr::index(0))]);

        let mark = self.arith.mark();
        self.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        self.lanes.push(LaneLoop { var: nest.var.clone(), extent: lanes as u32, role: nest.role });
        self.nearby = Neighbourhood::default();
        self.forget();
        let mut in_lanes = |expr: &Expr| self.value(expr).pick(0..lanes as usize);
        let steps = ScanStep { scale: step.scale.as_ref().map(&mut in_lanes), term: in_lanes(&step.term), ..step };
        let carry = in_lanes(&first);
        let results = self.settle(apply(&prefixes(steps.clone()), &carry), out);

        let test = if steps.combine != Op::Add && steps.scale.is_some() && !results.ty().is_float() {
            Some(self.takes_each_step(&store.value, &previous, &carry, &results))
        } else {
            lanes_are_right(&steps, &carry, &results)
        };
        let symbol = self.symbols.fresh("scanned");
        self.varying.insert(symbol.clone(), LaneValues::new(results.clone(), (0..lanes as u32).collect()));
        let value = Expr::var(store.value.ty(), &symbol);
        let mut stores = Vec::new();
        let mut pending = PendingStores::default();
        self.streamed.clone_from(&store.streamed);
        self.store(&Store { value, mode: StoreMode::Plain, ..store.clone() }, &mut pending, &mut stores);
        self.flush(&mut pending, &mut stores);
        self.lanes.pop();
        self.forget();
        self.arith.rewind(mark);

        match test {
            Some(test) => {
                let condition = Expr::new(Type::BOOL, Op::Reduce(Combiner::And), [test]);
                out.push(Stmt::If { condition, then: stores, otherwise: vec![in_turn] });
            }
            None => out.extend(stores),
        }
        Ok(true)
    }

    /// Whether each lane has what `value` gives from the lane before. Adding to an extremum is adding to both of its
    /// sides only while neither wraps, so the test is of the definition itself, and not of its step.
    fn takes_each_step(&mut self, value: &Expr, previous: &Expr, carry: &Expr, results: &Expr) -> Expr {
        let lanes = u32::from(results.ty().lanes);
        let picks = (0..lanes).map(|lane| if lane == 0 { 0 } else { lanes + lane - 1 }).collect();
        let before = self.symbols.fresh("before");
        let shifted = shuffle(&[carry.clone(), results.clone()], picks);
        self.varying.insert(before.clone(), LaneValues::new(shifted, (0..lanes).collect()));
        let before = Expr::var(previous.ty(), &before);
        let stepped = value.rewrite(|node| if node == *previous { before.clone() } else { node });
        Expr::binary(Op::Eq, results, &self.value(&stepped).pick(0..lanes as usize))
    }
}

/// The read in a store's value of the element that the lane before stores.
fn previous_element(store: &Store, lane: &Symbol) -> Option<Expr> {
    let moves: Vec<i64> = store.index.iter().map(|at| Linear::of(at).coefficient(&index_var(lane))).collect();
    let is_previous = |read: &Expr| {
        let distances = store.index.iter().zip(read.args()).map(|(at, own)| Linear::difference(at, own).as_constant());
        buffer_read_by(read) == Some(&store.buffer) && distances.eq(moves.iter().copied().map(Some))
    };
    elements_in([&store.value]).into_iter().find(is_previous).filter(|_| moves.iter().any(|by| *by != 0))
}

/// The value after `step`, in each lane.
fn apply(step: &ScanStep, before: &Expr) -> Expr {
    let scaled = step.scale.as_ref().map_or(before.clone(), |scale| Expr::binary(step.scale_by(), before, scale));
    Expr::binary(step.combine.clone(), &scaled, &step.term)
}

/// In each lane, the one step that does what all do up to that lane.
fn prefixes(mut steps: ScanStep) -> ScanStep {
    let lanes = u32::from(steps.term.ty().lanes);
    for distance in (0..).map(|round| 1 << round).take_while(|distance| *distance < lanes) {
        let earlier = |all: &Expr| {
            shuffle(std::slice::from_ref(all), (0..lanes).map(|lane| (lane + lanes - distance) % lanes).collect())
        };
        let unless_first = |old: &Expr, new: Expr| {
            let picks = (0..lanes).map(|lane| if lane < distance { lane } else { lanes + lane });
            Expr::new(old.ty(), Op::Shuffle(picks.collect()), [old.clone(), new])
        };
        let compose = |scale: &Expr| unless_first(scale, Expr::binary(steps.scale_by(), &earlier(scale), scale));
        let term = unless_first(&steps.term, apply(&steps, &earlier(&steps.term)));
        steps = ScanStep { scale: steps.scale.as_ref().map(compose), term, combine: steps.combine.clone() };
    }
    steps
}

/// For any other step, a test that holds in all lanes only if `results` can stand for steps taken in turn from `carry`.
/// None if they always can.
fn lanes_are_right(steps: &ScanStep, carry: &Expr, results: &Expr) -> Option<Expr> {
    let ty = results.ty();
    let test = |function: MathFn, value: &Expr| {
        Expr::new(Type::BOOL.with_lanes(ty.lanes), Op::Math(function), [value.clone()])
    };
    match (&steps.combine, &steps.scale) {
        (Op::Add, Some(_)) if ty.is_float() => Some(test(MathFn::IsFinite, results)),
        (Op::Add, _) => None,
        _ if ty.is_float() => {
            let all = steps
                .scale
                .iter()
                .fold(Expr::binary(Op::Add, carry, &steps.term), |sum, scale| Expr::binary(Op::Add, &sum, scale));
            Some(Expr::unary(Op::Not, &test(MathFn::IsNan, &all)))
        }
        _ => None,
    }
}

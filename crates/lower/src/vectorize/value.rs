//! Translates scalar expressions of the lane variables into vector expressions.

use std::rc::Rc;

use kallitype_arith::Linear;
use kallitype_ir::{Expr, Op, Traits, Type, deep};

use super::vectorizer::Vectorizer;
use crate::lanes::{Distinct, LaneValues, constant_lanes, distinct, first_lanes, shuffle};

impl Vectorizer<'_> {
    /// Whether the value of `expr` can differ among lanes.
    pub(super) fn varies(&mut self, expr: &Expr) -> bool {
        let Some(outermost) = self.lanes.first() else { return false };
        if expr.newest() < outermost.var.id() && !expr.has(Traits::READ) {
            return false;
        }
        if let Some(known) = self.varies.get(expr) {
            return *known;
        }
        let found = match expr.op() {
            Op::Var(symbol) => self.lanes.iter().any(|lane| lane.var == *symbol) || self.varying.contains_key(symbol),
            Op::Element(buffer) if !self.layouts[buffer].own_lanes.terms.is_empty() => true,
            _ => deep(|| expr.args().iter().any(|arg| self.varies(arg))),
        };
        self.varies.insert(expr.clone(), found);
        found
    }

    pub(super) fn value(&mut self, expr: &Expr) -> LaneValues {
        if !expr.has(Traits::READ) && !self.varies(expr) {
            return LaneValues::uniform(expr.clone());
        }
        if let Some(done) = self.values.get(expr) {
            return done.clone();
        }
        let result = deep(|| self.translate(expr));
        self.values.insert(expr.clone(), result.clone());
        result
    }

    fn translate(&mut self, expr: &Expr) -> LaneValues {
        match expr.parts() {
            (Op::Var(symbol), _) => match self.lanes.iter().position(|lane| lane.var == *symbol) {
                Some(at) => {
                    let extent = self.lanes[at].extent;
                    let step: usize = self.lanes[at + 1..].iter().map(|lane| lane.extent as usize).product();
                    let steps =
                        Expr::new(Type::INDEX.with_lanes(extent as u16), Op::Lanes((0..extent.into()).collect()), []);
                    LaneValues::new(steps, (0..self.lane_count()).map(|lane| (lane / step) as u32 % extent).collect())
                }
                None => self.varying[symbol].stretched(self.lane_count()),
            },
            (Op::Element(buffer), coordinates) => self.load(buffer, coordinates, expr.ty()),
            (Op::Promise, [value, ..]) => self.value(value),
            (Op::Linear { .. }, _) if self.varies(expr) => self.sum(&Linear::of(expr), expr.ty()),
            (_, args) => {
                let args: Vec<LaneValues> = args.iter().map(|arg| self.value(arg)).collect();
                self.lanewise(expr, &args)
            }
        }
    }

    pub(super) fn sum(&mut self, form: &Linear, ty: Type) -> LaneValues {
        let (varying, fixed) = form.split(|atom, _| self.varies(atom));
        let fixed = fixed.to_expr(ty);
        let mut sum = (fixed.as_i64() != Some(0)).then(|| self.value(&fixed));
        for (atom, coefficient) in &varying.terms {
            let mut term = self.value(atom);
            if *coefficient != 1 {
                term = self.binary(Op::Mul, &term, &LaneValues::uniform(Expr::int(ty, *coefficient)));
            }
            sum = Some(sum.map_or(term.clone(), |sum| self.binary(Op::Add, &sum, &term)));
        }
        sum.unwrap_or(LaneValues::uniform(fixed))
    }

    pub(super) fn binary(&self, op: Op, a: &LaneValues, b: &LaneValues) -> LaneValues {
        let template = Expr::new(a.expr.ty().element(), op, []);
        self.lanewise(&template, &[a.clone(), b.clone()])
    }

    /// The operation of the scalar `template`, applied to `args` in each lane.
    pub(super) fn lanewise(&self, template: &Expr, args: &[LaneValues]) -> LaneValues {
        let mut vectors = args.iter().filter(|arg| !arg.map.is_empty());
        let Some(first) = vectors.next() else {
            return LaneValues::uniform(template.with_args(args.iter().map(|arg| arg.expr.clone())));
        };
        if let Some(blend) = self.constant_choice(template, args) {
            return blend;
        }
        if vectors.all(|other| other.map == first.map) {
            let lanes = first.expr.ty().lanes;
            let widen =
                |arg: &LaneValues| if arg.map.is_empty() { arg.expr.broadcast(lanes) } else { arg.expr.clone() };
            return apply_to_vectors(template, args.iter().map(widen).collect(), first.map.clone());
        }
        // The result has a lane for each distinct combination of the operands' lanes.
        let total = self.lane_count();
        let sources = |lane: usize| args.iter().map(|arg| arg.source(lane)).collect::<Vec<u32>>();
        let mut kept = distinct((0..total).map(sources));
        if !total.is_multiple_of(kept.firsts.len()) {
            kept = Distinct { firsts: (0..total).collect(), numbers: (0..total as u32).collect() };
        }
        apply_to_vectors(template, args.iter().map(|arg| arg.pick(kept.firsts.iter().copied())).collect(), kept.numbers)
    }

    /// A `Select` or `Mux` whose choice is a constant in each lane, as a shuffle.
    fn constant_choice(&self, template: &Expr, args: &[LaneValues]) -> Option<LaneValues> {
        let (Op::Select | Op::Mux, [selector, choices @ ..]) = (template.op(), args) else { return None };
        let selections = constant_lanes(&selector.expr)?;
        let sources: Vec<Expr> = choices.iter().map(|choice| choice.expr.clone()).collect();
        let starts = first_lanes(&sources);
        let pick = |lane: usize| {
            let selection = selections[selector.source(lane) as usize];
            let at = if *template.op() == Op::Select {
                usize::from(selection == 0)
            } else {
                selection.min(choices.len() as u64 - 1) as usize
            };
            starts[at] + choices[at].source(lane)
        };
        let Distinct { firsts: lanes, numbers: map } = distinct((0..self.lane_count()).map(pick));
        // Left end to end, the choices are interleaved only when they must be, and perhaps after they are narrowed.
        let all_lanes: u32 = sources.iter().map(|source| u32::from(source.ty().lanes)).sum();
        if lanes.len() == all_lanes as usize && sources.iter().all(|source| source.ty() == sources[0].ty()) {
            let map = (0..self.lane_count()).map(pick).collect();
            return Some(LaneValues::new(shuffle(&sources, (0..all_lanes).collect()), map));
        }
        Some(LaneValues::new(shuffle(&sources, lanes.into_iter().map(pick).collect()), map))
    }
}

/// The operation of the scalar `template` on vectors whose lanes correspond.
fn apply_to_vectors(template: &Expr, operands: Vec<Expr>, map: Rc<[u32]>) -> LaneValues {
    let width = operands[0].ty().lanes;
    let in_lane = |lane: u32| {
        template.with_args(operands.iter().map(|operand| shuffle(std::slice::from_ref(operand), vec![lane])))
    };
    let folded: Option<Vec<Expr>> = operands
        .iter()
        .all(|operand| constant_lanes(operand).is_some())
        .then(|| (0..width.into()).map(|lane| in_lane(lane).fold()).collect())
        .flatten();
    if let Some(constants) = folded {
        let Distinct { firsts, numbers: narrow } = distinct(map.iter().map(|source| &constants[*source as usize]));
        return LaneValues::new(shuffle(&constants, firsts.iter().map(|lane| map[*lane]).collect()), narrow);
    }
    if matches!(template.op(), Op::Extern(_)) {
        let calls: Vec<Expr> = (0..width.into()).map(in_lane).collect();
        return LaneValues::new(shuffle(&calls, (0..width.into()).collect()), map);
    }
    let vector = Expr::new(template.ty().with_lanes(width), template.op().clone(), operands);
    LaneValues::new(vector.with_strict(template.is_strict()), map)
}

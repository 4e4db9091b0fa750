//! Applies a stage's splits and fuses: finds the extent of each loop, and each iterator in terms of the loops.
//!
//! ```text
//! split(x, xo, xi, 8)    gives    xo in 0..(w + 7) / 8,  xi in 0..8,  and by its tail
//!     RoundUp:         x = min + 8 * xo + xi
//!     ShiftInwards:    x = min + min(likely(8 * xo), w - 8) + xi
//!     any other:       x = min + 8 * xo + xi, under the guard 8 * xo + xi < w
//! ```

use kallitype_arith::{Inequalities, Linear, add, conjuncts, offset, scale, strip_hints, sub};
use kallitype_ir::{Expr, Interval, LoopKind, Op, RemarkKind, Result, Stmt, Symbol, Traits, Type, deep, error};
use kallitype_lang::plan::{self, AxisId, Blocks, LoopAlign, Node, Skew, Split, StageId, Tail};

use super::builder::{Builder, NamedLoop, RunningStage};
use crate::exprs::{all_of, extent, index_var};
use crate::prepare::Definition;
use crate::remarks::{Explanation, LoopOrigin};

/// A stage between finding its extents and its iterators.
struct StageAxes {
    stage: StageId,
    mins: Vec<Expr>,
    extents: Vec<Expr>,
    values: Vec<Option<Expr>>,
    running: RunningStage,
}

fn from_zero(end: &Expr) -> Interval {
    Interval { min: Expr::index(0), max: offset(end, -1) }
}

/// The loops from `nodes` down to the point of `stage`, innermost first.
fn loops_around<'a>(nodes: &'a [Node], stage: StageId, found: &mut Vec<&'a plan::Loop>) {
    for node in nodes.iter().rev() {
        match node {
            Node::Loop(nest) if nest.axes.iter().any(|(member, _)| *member == stage) => {
                deep(|| loops_around(&nest.inside.body, stage, found));
                return found.push(nest);
            }
            Node::Branch { then, otherwise, .. } => {
                loops_around(then, stage, found);
                loops_around(otherwise, stage, found);
            }
            _ => {}
        }
    }
}

impl Builder<'_> {
    /// Starts stages that share their outermost loop. Returns checks on their split factors.
    pub(super) fn begin_stages(&mut self, stages: &[StageId], outermost: Option<&plan::Loop>) -> Result<Vec<Stmt>> {
        let mut checks = Vec::new();
        let mut members: Vec<StageAxes> = stages.iter().map(|stage| self.extents(*stage, &mut checks)).collect();
        let mut named: Vec<&plan::Loop> = Vec::new();
        for stage in stages {
            self.check_streamed_sources(*stage)?;
            let mut loops = Vec::new();
            if let Some(nest) = outermost {
                loops_around(&nest.inside.body, *stage, &mut loops);
                loops.push(nest);
            }
            for nest in loops.into_iter().rev() {
                if !named.iter().any(|other| std::ptr::eq(*other, nest)) {
                    named.push(nest);
                    let variables = self.name_loop(nest, &mut members)?;
                    self.variables.insert(std::ptr::from_ref(nest), variables);
                }
            }
        }
        for axes in members {
            let stage = axes.stage;
            let running = self.solve_iterators(axes);
            self.running.insert(stage, running);
        }
        Ok(checks)
    }

    fn extents(&mut self, id: StageId, checks: &mut Vec<Stmt>) -> StageAxes {
        let stage = &self.plan.stages[id.0];
        let definition = &self.algorithm.sources[stage.func.0].definitions[stage.definition];
        let mut mins = Vec::new();
        let mut extents = vec![Expr::index(1); stage.axes.len()];
        for (at, iterator) in definition.iterators.iter().enumerate() {
            let range = iterator.range_in(&self.regions[&stage.func.0][stage.definition]);
            mins.push(self.cx.arith.simplify(&range.min));
            extents[at] = self.cx.arith.simplify(&extent(range));
            if !extents[at].is_const()
                && let Some(value) = self.cx.arith.constant_value(&extents[at])
            {
                extents[at] = Expr::index(value);
            }
        }
        if let Some(Skew { inner, outer, factor }) = stage.skew {
            let [inner, outer] = [inner, outer].map(|dim| definition.iterator_of(dim));
            extents[outer] = add(&extents[outer], &scale(&offset(&extents[inner], -1), factor));
        }
        if let Some(blocks) = &stage.blocks {
            let at = definition.iterator_of(blocks.dim);
            extents[at] = add(&extents[at], &self.steps_into_block(stage, blocks));
        }
        for split in &stage.splits {
            match split {
                Split::Split { old, outer, inner, factor, location, .. } => {
                    let name = &self.plan.funcs[stage.func.0].symbol;
                    let what = format!("the factor that splits {} of {name}", stage.axes[old.0]);
                    extents[inner.0] = self.positive(factor, &what, Some(location), checks);
                    extents[outer.0] = self.cx.arith.div_up(&extents[old.0], &extents[inner.0]);
                }
                Split::Fuse { inner, outer, fused } => {
                    // Two empty axes must not multiply to a full one.
                    let [a, b] = [inner, outer].map(|axis| self.cx.arith.max(&extents[axis.0], &Expr::index(0)));
                    extents[fused.0] = self.cx.arith.mul(&a, &b);
                }
            }
        }
        let running = RunningStage {
            iterators: Vec::new(),
            loops: Vec::new(),
            axes: Vec::new(),
            guards: Vec::new(),
            predicate: Expr::bool(true),
            has_effect: Inequalities::default(),
        };
        StageAxes { stage: id, mins, values: vec![None; extents.len()], extents, running }
    }

    fn name_loop(&mut self, nest: &plan::Loop, members: &mut [StageAxes]) -> Result<NamedLoop> {
        let axis_of =
            |axes: &StageAxes| nest.axes.iter().find(|(stage, _)| *stage == axes.stage).map(|(_, axis)| *axis);
        let mut sharing: Vec<(AxisId, &mut StageAxes)> =
            members.iter_mut().filter_map(|axes| Some((axis_of(axes)?, axes))).collect();
        let (axis, first) = &sharing[0];
        let label = self.label(first.stage, *axis);
        let origin = LoopOrigin {
            func: self.plan.funcs[self.plan.stages[first.stage.0].func.0].symbol.clone(),
            definition: self.location_of(first.stage).clone(),
            directive: nest.location.clone(),
        };
        let delays = self.delays(nest.align, &sharing);
        let ends = sharing.iter().zip(&delays).map(|((axis, axes), delay)| add(&axes.extents[axis.0], delay));
        let longest = ends.reduce(|a, b| self.cx.arith.max(&a, &b)).unwrap_or(Expr::index(0));

        let outer_var = self.cx.symbols.fresh("side");
        let var = self.cx.symbols.fresh(&label);
        self.cx.remarks.declare_loop(&var, origin);
        let kind = self.feasible_kind(nest.kind, &var, &longest);
        let end = if kind == nest.kind { self.fixed_extent(nest, &label, &longest)? } else { longest };
        let scope = vec![(var.clone(), from_zero(&end))];
        let mut variables = NamedLoop {
            kind,
            scope,
            var,
            outer_var,
            end,
            held_back: None,
            has_first_apart: false,
            bindings: Vec::new(),
        };
        let value = if variables.is_single() { Expr::index(0) } else { index_var(&variables.var) };
        let is_plain = sharing.len() == 1 && !matches!(kind, LoopKind::Vectorized | LoopKind::Unrolled);
        for ((axis, axes), delay) in sharing.iter_mut().zip(&delays) {
            let own = axes.extents[axis.0].clone();
            let step = sub(&value, delay);
            let mut limited =
                if add(&own, delay) == variables.end { step.clone() } else { self.guard_below(&step, &own, axes) };
            if delay.as_i64() != Some(0) {
                axes.running.guards.push(self.cx.arith.le(delay, &value));
                limited = Expr::new(Type::INDEX, Op::Promise, [limited, Expr::index(0), step]);
            }
            axes.values[axis.0] = Some(limited);
            if is_plain && !variables.is_single() {
                self.name_fused_axes(*axis, axes, &mut variables);
            }
            axes.running.loops.extend(variables.scope.iter().cloned());
            axes.running.axes.push((*axis, variables.var.clone()));
        }
        Ok(variables)
    }

    /// How many iterations of a shared loop each stage waits before it starts.
    fn delays(&mut self, align: LoopAlign, sharing: &[(AxisId, &mut StageAxes)]) -> Vec<Expr> {
        let place = |(axis, axes): &(AxisId, &mut StageAxes)| match align {
            LoopAlign::AlignStart => None,
            LoopAlign::AlignEnd => Some(scale(&axes.extents[axis.0], -1)),
            // Loops that come from a split count from zero, so they line up at their starts.
            LoopAlign::Auto | LoopAlign::NoAlign => axes.mins.get(axis.0).cloned(),
        };
        let places: Option<Vec<Expr>> = sharing.iter().map(place).collect();
        let Some(places) = places.filter(|places| places.len() > 1) else { return vec![Expr::index(0); sharing.len()] };
        let earliest = places[1..].iter().fold(places[0].clone(), |least, place| self.cx.arith.min(&least, place));
        places.iter().map(|place| sub(place, &earliest)).collect()
    }

    fn label(&self, stage: StageId, axis: AxisId) -> String {
        let stage = &self.plan.stages[stage.0];
        format!("{}.{}", self.plan.funcs[stage.func.0].symbol, stage.axes[axis.0])
    }

    /// `asked`, unless the loop has no constant extent and may then run serially.
    fn feasible_kind(&mut self, asked: LoopKind, var: &Symbol, extent: &Expr) -> LoopKind {
        let may_fail = match asked {
            LoopKind::Unrolled => self.cx.switches.permits_failed_unroll || self.cx.lacks_expected_constants,
            LoopKind::Vectorized => self.cx.lacks_expected_constants,
            _ => false,
        };
        if !may_fail || self.cx.arith.constant_max(extent).is_some() {
            return asked;
        }
        let explanation =
            Explanation::new(format!("no constant bounds the extent of {var}"), "give unroll a factor, or use bound");
        self.cx.remarks.add_at_directive(RemarkKind::NotUnrolled, var, explanation);
        LoopKind::Serial
    }

    /// The extent to give a loop: a constant bound on `extent`, if its kind needs one.
    fn fixed_extent(&mut self, nest: &plan::Loop, label: &str, extent: &Expr) -> Result<Expr> {
        let (verb, limit) = match nest.kind {
            LoopKind::Vectorized => ("vectorize", plan::MAX_LANES),
            LoopKind::Unrolled => ("unroll", plan::MAX_UNROLL),
            // The variable of a loop that runs at most once is simplified to zero, which would lose that it may not run.
            // A guard keeps that.
            _ if self.cx.arith.constant_max(extent) == Some(1) => return Ok(Expr::index(1)),
            _ => return Ok(extent.clone()),
        };
        let error = match self.cx.arith.constant_max(extent) {
            Some(most) if most <= limit => return Ok(Expr::index(most.max(0))),
            Some(most) => {
                error!(Limit, "cannot {verb} {label}: its extent is {most}, and the limit is {limit}. Split it first")
            }
            None => error!(
                Schedule,
                "cannot {verb} {label}, because no constant bounds its extent. Give {verb} a factor, or use bound"
            ),
        };
        Err(match &nest.location {
            Some(location) => error.at(location),
            None => error,
        })
    }

    /// Guards a stage against `value` reaching `end`, and returns `value` with that promise.
    fn guard_below(&mut self, value: &Expr, end: &Expr, axes: &mut StageAxes) -> Expr {
        let plain = self.cx.arith.simplify(&strip_hints(Traits::PROMISE).apply(value));
        let last = offset(end, -1);
        axes.running.guards.push(self.cx.arith.le(&plain, &last));
        Expr::new(Type::INDEX, Op::Promise, [value.clone(), value.clone(), last])
    }

    /// Gives the parts of a fused axis variables of their own, since a division by an unknown hides their ranges.
    fn name_fused_axes(&mut self, axis: AxisId, axes: &mut StageAxes, variables: &mut NamedLoop) {
        let parts = self.plan.stages[axes.stage.0].splits.iter().find_map(|split| match split {
            Split::Fuse { inner, outer, fused } if *fused == axis => Some((*inner, *outer)),
            _ => None,
        });
        let (Some((inner, outer)), Some(fused)) = (parts, axes.values[axis.0].clone()) else { return };
        let divisor = axes.extents[inner.0].clone();
        for (part, op) in [(outer, Op::Div), (inner, Op::Mod)] {
            let extent = axes.extents[part.0].clone();
            if !extent.is_const() && self.cx.arith.constant_max(&extent) == Some(1) {
                // As for a loop that runs at most once.
                axes.values[part.0] = Some(self.guard_below(&Expr::index(0), &extent, axes));
                continue;
            }
            let symbol = self.cx.symbols.fresh(&self.label(axes.stage, part));
            let range = from_zero(&extent);
            let value = [Expr::binary(op, &fused, &divisor), range.min.clone(), range.max.clone()];
            variables.bindings.push(Stmt::Let(symbol.clone(), Expr::new(Type::INDEX, Op::Promise, value)));
            axes.values[part.0] = Some(index_var(&symbol));
            variables.scope.push((symbol, range));
            self.name_fused_axes(part, axes, variables);
        }
    }

    /// Undoes the splits and fuses, last first, to find each iterator in terms of the loops.
    fn solve_iterators(&mut self, mut axes: StageAxes) -> RunningStage {
        let stage = &self.plan.stages[axes.stage.0];
        let value = |axes: &StageAxes, axis: &AxisId| axes.values[axis.0].clone().unwrap_or(Expr::index(0));
        let mut may_overrun = vec![false; axes.extents.len()];
        for split in stage.splits.iter().rev() {
            match split {
                Split::Split { old, outer, inner, tail, .. } => {
                    let whole = axes.extents[old.0].clone();
                    let factor = axes.extents[inner.0].clone();
                    let start = self.cx.arith.mul(&value(&axes, outer), &factor);
                    let within = value(&axes, inner);
                    let divides = self.cx.arith.rem(&whole, &factor).as_i64() == Some(0);
                    let is_unguarded = !divides && matches!(tail, Tail::RoundUp | Tail::ShiftInwards);
                    may_overrun[old.0] = is_unguarded || may_overrun[outer.0] || may_overrun[inner.0];
                    axes.values[old.0] = Some(match tail {
                        _ if divides || *tail == Tail::RoundUp => add(&start, &within),
                        Tail::ShiftInwards => {
                            let start = self.cx.arith.node(Expr::unary(Op::Likely, &start));
                            add(&self.cx.arith.min(&start, &sub(&whole, &factor)), &within)
                        }
                        _ => self.guard_below(&add(&start, &within), &whole, &mut axes),
                    });
                }
                Split::Fuse { inner, outer, fused } if axes.values[inner.0].is_none() => {
                    may_overrun[outer.0] = may_overrun[fused.0];
                    // An empty axis never runs, and a divisor of known sign gives tighter bounds.
                    let fused = value(&axes, fused);
                    let divisor = &self.cx.arith.max(&axes.extents[inner.0], &Expr::index(1));
                    let parts =
                        [(inner, self.cx.arith.rem(&fused, divisor)), (outer, self.cx.arith.div(&fused, divisor))];
                    for (part, mut value) in parts {
                        if !axes.extents[inner.0].is_const() && !may_overrun[outer.0] {
                            // Bounds would otherwise divide the greatest product by the least divisor.
                            let range = from_zero(&axes.extents[part.0]);
                            value = Expr::new(Type::INDEX, Op::Promise, [value, range.min, range.max]);
                        }
                        axes.values[part.0] = Some(value);
                    }
                }
                Split::Fuse { .. } => {}
            }
        }
        let definition = &self.algorithm.sources[stage.func.0].definitions[stage.definition];
        let mut steps: Vec<Expr> = (0..axes.mins.len()).map(|at| value(&axes, &AxisId(at))).collect();
        if let Some(skew) = stage.skew {
            let [inner, outer] = [skew.inner, skew.outer].map(|dim| definition.iterator_of(dim));
            let added = scale(&offset(&axes.extents[inner], -1), skew.factor);
            steps[outer] =
                self.guarded_step(sub(&steps[outer], &scale(&steps[inner], skew.factor)), outer, &added, &mut axes);
        }
        if let Some(blocks) = &stage.blocks {
            let at = definition.iterator_of(blocks.dim);
            let added = self.steps_into_block(stage, blocks);
            steps[at] = self.guarded_step(sub(&steps[at], &added), at, &added, &mut axes);
        }
        let recurrence = self.plan.funcs[stage.func.0].recurrence.as_ref();
        for ((iterator, min), step) in definition.iterators.iter().zip(&axes.mins).zip(&steps) {
            let descends = |dim: &usize| recurrence.is_some_and(|recurrence| recurrence.is_descending[*dim]);
            axes.running.iterators.push(match iterator.pure_dim().filter(descends) {
                Some(dim) => sub(&self.cx.arith.simplify(&self.regions[&stage.func.0][0][dim].max), step),
                None => Linear::of(min).plus(step, 1).to_index(),
            });
        }

        let bindings = self.iterator_values(definition, &axes.running);
        for condition in conjuncts(&definition.predicate) {
            if condition.has(Traits::READ | Traits::EFFECT) {
                axes.running.predicate = self.cx.arith.and(&axes.running.predicate, &condition);
            } else {
                axes.running.guards.push(self.cx.arith.substitute(&condition, &bindings));
            }
        }
        let has_effect = self.cones.get(&stage.func.0).unwrap_or(&definition.has_effect);
        let has_effect = Inequalities::implied_by(&self.cx.arith.substitute(has_effect, &bindings));
        axes.running.has_effect.forms.extend(has_effect.forms);
        axes.running.guards.retain(|guard| guard.as_bool() != Some(true));
        axes.running
    }

    /// How far into its block the first point of a stage is. Its loop starts that much earlier.
    fn steps_into_block(&mut self, stage: &plan::Stage, Blocks { dim, origin, size }: &Blocks) -> Expr {
        let origin = self.index(origin);
        let Interval { min, max } = &self.regions[&stage.func.0][0][*dim];
        let descends = self.plan.funcs[stage.func.0].recurrence.as_ref().is_some_and(|each| each.is_descending[*dim]);
        let position = self.cx.arith.simplify(&if descends { sub(&origin, max) } else { sub(min, &origin) });
        sub(&position, &scale(&self.cx.arith.div(&position, &Expr::index(*size)), *size))
    }

    /// A `step` of the iterator `at`, under guards that leave out the iterations that were `added` to its loop.
    fn guarded_step(&mut self, step: Expr, at: usize, added: &Expr, axes: &mut StageAxes) -> Expr {
        let known = axes.running.guards.len();
        let plain = self.cx.arith.simplify(&strip_hints(Traits::PROMISE).apply(&step));
        axes.running.guards.push(self.cx.arith.le(&Expr::index(0), &plain));
        let below = self.guard_below(&step, &sub(&axes.extents[at], added), axes);
        axes.running.has_effect = Inequalities::implied_by(&all_of(&mut self.cx.arith, &axes.running.guards[known..]));
        Expr::new(Type::INDEX, Op::Promise, [below.clone(), Expr::index(0), below])
    }

    /// What to substitute for each iterator of a definition, where its guards have been tested.
    pub(super) fn iterator_values(&mut self, definition: &Definition, running: &RunningStage) -> Vec<(Symbol, Expr)> {
        let mut strip = strip_hints(Traits::PROMISE);
        let values = running.iterators.iter().map(|value| self.cx.arith.simplify(&strip.apply(value)));
        definition.iterators.iter().map(|iterator| iterator.symbol.clone()).zip(values).collect()
    }
}

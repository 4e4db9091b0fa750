//! Factors a reduction in two: a new Func of partial results, and an update that merges them.
//!
//! ```text
//! total[] += in[r.x, r.y]
//! ```
//!
//! becomes, with `rfactor(r.y, row)`,
//!
//! ```text
//! partial[row] = 0
//! partial[row] += in[r.x, row]      the rows are independent, so they can run in parallel
//! total[] += partial[r.y]
//! ```
//!
//! The splits and fuses of reduction variables become part of the new definitions. Those of pure variables, and the
//! order of the loops, carry over to both schedules.

use kallitype_ir::{Expr, Location, Op, Partition, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashMap;

use super::LoopVar;
use super::legality::Legality;
use super::stage::{Kind, Loop, Prefetch, StageSchedule, Step};
use crate::plan::{AxisId, Definition, Domain, IterVar};

pub(super) struct Factored {
    /// The intermediate Func's variables.
    pub args: Vec<Symbol>,
    /// Its pure definition and its update.
    pub definitions: Vec<Definition>,
    /// The schedule of each.
    pub stages: Vec<StageSchedule>,
    /// What takes the place of the original stage.
    pub merge: StageSchedule,
}

/// An update that is to be factored.
pub(super) struct Update<'a> {
    pub func: &'a Symbol,
    pub args: &'a [Symbol],
    pub definition: &'a Definition,
    pub stage: &'a StageSchedule,
}

/// A reduction loop, as an iterator of its own.
struct Leaf {
    axis: AxisId,
    iterator: IterVar,
    /// The pure variable that stands for it in the intermediate Func, if it is preserved.
    pure: Option<Symbol>,
}

/// The original reduction variables in terms of the leaves.
#[derive(Default)]
struct Coordinates {
    plain: FxHashMap<Symbol, Expr>,
    /// With the promise, true where the guards hold, that each is inside its domain.
    promised: FxHashMap<Symbol, Expr>,
    clamped: FxHashMap<Symbol, Expr>,
    /// The conditions under which a point of the leaves is a point of the domain.
    guards: Vec<Expr>,
}

fn int(value: i64) -> Expr {
    Expr::int(Type::I32, value)
}

fn var(symbol: &Symbol) -> Expr {
    Expr::var(Type::I32, symbol)
}

fn op(op: Op, a: &Expr, b: &Expr) -> Expr {
    Expr::binary(op, a, b)
}

fn at_least(expr: &Expr, least: i64) -> Expr {
    expr.as_i64().map_or_else(|| op(Op::Max, expr, &int(least)), |value| int(value.max(least)))
}

impl Update<'_> {
    pub fn factor(&self, preserved: &[(LoopVar, LoopVar)], partial: &Symbol, location: &Location) -> Result<Factored> {
        let legality = Legality::new(self.func, self.definition, true, self.stage);
        let reduction = legality.reduction().ok_or_else(|| {
            error!(
                Schedule,
                "the update is not known to be associative; it must combine the old value, read only at the point \
                 that is written, with a term by +, *, min, max, &, |, ^, argmin, argmax or a product of tuples"
            )
        })?;
        let extents = self.extents()?;
        let leaves = self.leaves(preserved, &extents)?;
        if !reduction.is_commutative() {
            self.check_outermost(&leaves, &legality.ordered_iterators())?;
        }

        let mut kept: Vec<&Leaf> = Vec::new();
        for place in self.stage.find_all(preserved.iter().map(|(rvar, _)| rvar))? {
            if let Some(leaf) = leaves.iter().find(|leaf| leaf.axis == self.stage.loops[place].axis) {
                kept.push(leaf);
            }
        }
        let args: Vec<Symbol> = self.args.iter().chain(kept.iter().flat_map(|leaf| &leaf.pure)).cloned().collect();
        let mut start = reduction.identity();
        let mut steps = self.definition.values.clone();
        if let Some(counts) = reduction.counts_term() {
            let flag = Op::Call { callee: self.func.clone(), value: steps.len() as u32 };
            let has_seen_term = Expr::new(Type::BOOL, flag, self.definition.site.iter().cloned());
            start.push(Expr::bool(false));
            steps.push(op(Op::Or, &has_seen_term, &counts));
        }
        let start = Definition::pure(&args, start, location);
        let update = self.partial_update(partial, &args, &steps, &leaves, &extents);

        let mut merge = Definition::pure(self.args, self.definition.values.clone(), location);
        merge.iterators.splice(..0, leaves.iter().filter(|leaf| leaf.pure.is_some()).map(|leaf| leaf.iterator.clone()));
        let slice: Vec<_> =
            merge.site.iter().cloned().chain(kept.iter().map(|leaf| var(&leaf.iterator.symbol))).collect();
        let parts = Definition { site: slice, ..start.clone() }.old_values(partial);
        let old = merge.old_values(self.func);
        merge.values = reduction.combine(&old, &parts);

        let in_partial = |leaf: &Leaf| Some(leaf.pure.clone().unwrap_or_else(|| leaf.iterator.symbol.clone()));
        let update_stage = self.carry_over(&update, &leaves, in_partial, true);
        let in_merge = |leaf: &Leaf| leaf.pure.is_some().then(|| leaf.iterator.symbol.clone());
        let merge_stage = StageSchedule {
            with: self.stage.with.clone(),
            specializations: self.stage.specializations.clone(),
            failure: self.stage.failure.clone(),
            factored: Some(merge.clone()),
            ..self.carry_over(&merge, &leaves, in_merge, false)
        };
        Legality::new(partial, &update, true, &update_stage).check()?;
        let stages = vec![StageSchedule::new(&start), update_stage];
        Ok(Factored { args, definitions: vec![start, update], stages, merge: merge_stage })
    }

    /// The extent of each reduction axis.
    fn extents(&self) -> Result<FxHashMap<AxisId, Expr>> {
        let mut extents = FxHashMap::default();
        for (index, iterator) in self.definition.iterators.iter().enumerate() {
            if let Domain::Reduction { extent, .. } = &iterator.domain {
                extents.insert(AxisId(index), extent.clone());
            }
        }
        let known = |axis: AxisId, extent: Expr| match self.stage.axes[axis.0].extent.map(i32::try_from) {
            Some(Ok(extent)) => Ok((axis, int(extent.into()))),
            Some(Err(_)) => Err(error!(Limit, "a fused loop has more than 2^31 iterations")),
            None => Ok((axis, extent)),
        };
        for step in &self.stage.steps {
            match step {
                Step::Split(split) => {
                    let Some(extent) = extents.get(&split.old) else { continue };
                    let factor = at_least(&split.factor, 1);
                    let tiles = op(Op::Add, &op(Op::Div, &op(Op::Sub, extent, &int(1)), &factor), &int(1));
                    extents.extend([known(split.outer, tiles)?, (split.inner, factor)]);
                }
                Step::Fuse { inner, outer, fused } => match (extents.get(inner), extents.get(outer)) {
                    (Some(a), Some(b)) => {
                        extents.extend([known(*fused, op(Op::Mul, &at_least(a, 0), &at_least(b, 0)))?])
                    }
                    (None, None) => {}
                    _ => return Err(error!(Schedule, "a Var has been fused with an RVar; fuse them after rfactor")),
                },
            }
        }
        Ok(extents)
    }

    /// The reduction loops, innermost first.
    fn leaves(&self, preserved: &[(LoopVar, LoopVar)], extents: &FxHashMap<AxisId, Expr>) -> Result<Vec<Leaf>> {
        for (index, (rvar, pure)) in preserved.iter().enumerate() {
            if !self.stage.axis(&self.stage.loops[self.stage.find(rvar)?]).reduction || pure.reduction {
                return Err(error!(Schedule, "each pair must be an RVar and a Var, which ({rvar}, {pure}) is not"));
            }
            let repeated = preserved[..index].iter().any(|(_, earlier)| earlier == pure);
            if repeated || self.args.contains(&pure.symbol) || self.stage.position(pure).is_some() {
                return Err(error!(Schedule, "{pure} is already in use; give {rvar} a new Var"));
            }
        }
        let leaf = |each: &Loop| {
            let extent = extents.get(&each.axis)?.clone();
            let whole = self.definition.iterators.get(each.axis.0).map(|iterator| iterator.domain.clone());
            let named = each.var.as_ref().map(|var| var.symbol.clone());
            let symbol = named.unwrap_or_else(|| Symbol::unique(&self.stage.axis(each).label));
            let pure = preserved.iter().find(|(rvar, _)| rvar.symbol == symbol).map(|(_, pure)| pure.symbol.clone());
            let domain = whole.unwrap_or(Domain::Reduction { min: int(0), extent });
            Some(Leaf { axis: each.axis, iterator: IterVar { symbol, domain }, pure })
        };
        Ok(self.stage.loops.iter().filter_map(leaf).collect())
    }

    /// Terms that do not commute must stay in order, so each partial result must take a consecutive run of them.
    fn check_outermost(&self, leaves: &[Leaf], ordered: &[bool]) -> Result<()> {
        let matters = |leaf: &&Leaf| {
            let axis = &self.stage.axes[leaf.axis.0];
            axis.extent != Some(1) && axis.iterators.iter().any(|iterator| ordered[*iterator])
        };
        let mut outwards = leaves.iter().filter(matters).skip_while(|leaf| leaf.pure.is_none());
        match (outwards.next(), outwards.find(|leaf| leaf.pure.is_none())) {
            (Some(inner), Some(outer)) => Err(error!(
                Schedule,
                "the update is not commutative, and keeping {} but not {}, which is outside it, would change the \
                 order of its terms; factor over the outermost RVars",
                inner.iterator.symbol,
                outer.iterator.symbol
            )),
            _ => Ok(()),
        }
    }

    /// The original update with these `values`, made to run over the `leaves` and to accumulate into `partial`.
    fn partial_update(
        &self,
        partial: &Symbol,
        args: &[Symbol],
        values: &[Expr],
        leaves: &[Leaf],
        extents: &FxHashMap<AxisId, Expr>,
    ) -> Definition {
        let Coordinates { plain, promised, clamped, guards } = self.coordinates(leaves, extents);
        let slice: Vec<Expr> = args[self.args.len()..].iter().map(var).collect();
        let redirect = |node: Expr| match node.op() {
            Op::Call { callee, value } if callee == self.func => {
                let call = Op::Call { callee: partial.clone(), value: *value };
                Expr::new(node.ty(), call, node.args().iter().chain(&slice).cloned())
            }
            _ => node,
        };
        // The old predicate is evaluated whatever the guards say, so what it reads must be in range by itself.
        let reads_at_a_step = |node: &Expr| {
            let is_read = node.has(Traits::EFFECT) || matches!(node.op(), Op::Call { .. });
            is_read && clamped.keys().any(|step| node.mentions(step))
        };
        let tests = self.definition.predicate.iter().flat_map(kallitype_arith::conjuncts);
        let predicate = tests.map(|test| test.substitute(if test.any(reads_at_a_step) { &clamped } else { &plain }));
        let pure =
            self.definition.iterators.iter().filter(|iterator| matches!(iterator.domain, Domain::Pure(_))).cloned();
        let new = (args.iter().enumerate().skip(self.args.len()))
            .map(|(dim, symbol)| IterVar { symbol: symbol.clone(), domain: Domain::Pure(dim) });
        let rest = leaves.iter().filter(|leaf| leaf.pure.is_none()).map(|leaf| leaf.iterator.clone());
        Definition {
            site: self.definition.site.iter().map(|at| at.substitute(&promised)).chain(slice.clone()).collect(),
            values: values.iter().map(|e| e.substitute(&promised).rewrite(redirect)).collect(),
            iterators: rest.chain(pure).chain(new).collect(),
            predicate: guards.into_iter().chain(predicate).reduce(|a, b| op(Op::And, &a, &b)),
            location: self.definition.location.clone(),
        }
    }

    fn coordinates(&self, leaves: &[Leaf], extents: &FxHashMap<AxisId, Expr>) -> Coordinates {
        let mut positions: FxHashMap<AxisId, Expr> =
            leaves.iter().map(|leaf| (leaf.axis, var(leaf.pure.as_ref().unwrap_or(&leaf.iterator.symbol)))).collect();
        let mut guards = Vec::new();
        let mut guarded = Vec::new();
        for step in self.stage.steps.iter().rev() {
            match step {
                Step::Split(split) if extents.contains_key(&split.old) => {
                    let start = op(Op::Mul, &positions[&split.outer], &extents[&split.inner]);
                    let position = op(Op::Add, &start, &positions[&split.inner]);
                    if !split.exact {
                        guards.push(op(Op::Lt, &position, &extents[&split.old]));
                        guarded.extend(&self.stage.axes[split.old.0].iterators);
                    }
                    positions.insert(split.old, position);
                }
                Step::Fuse { inner, outer, fused } if extents.contains_key(fused) => {
                    let whole = positions[fused].clone();
                    let size = at_least(&extents[inner], 1);
                    positions.insert(*inner, op(Op::Mod, &whole, &size));
                    positions.insert(*outer, op(Op::Div, &whole, &size));
                }
                _ => {}
            }
        }
        let mut values = Coordinates::default();
        for (index, iterator) in self.definition.iterators.iter().enumerate() {
            let Domain::Reduction { min, extent } = &iterator.domain else { continue };
            let position = &positions[&AxisId(index)];
            let is_leaf = leaves.iter().any(|leaf| leaf.axis.0 == index);
            let plain = if is_leaf { position.clone() } else { op(Op::Add, min, position) };
            let mut promised = plain.clone();
            let mut clamped = plain.clone();
            // A schedule can compute slices on either side of those that are needed, where no promise holds.
            let sliced = leaves.iter().flat_map(|leaf| &leaf.pure).any(|pure| position.mentions(pure));
            if guarded.contains(&index) || sliced && self.definition.exprs().any(|expr| expr.has(Traits::PROMISE)) {
                let position = &if is_leaf { op(Op::Sub, position, min) } else { position.clone() };
                let ends = [op(Op::Le, &int(0), position), op(Op::Lt, position, extent)];
                let missing: Vec<_> = ends.into_iter().filter(|end| sliced && !guards.contains(end)).collect();
                guards.extend(missing);
                let max = op(Op::Add, min, &op(Op::Sub, extent, &int(1)));
                promised = Expr::new(Type::I32, Op::Promise, [plain.clone(), min.clone(), max.clone()]);
                clamped = op(Op::Max, &op(Op::Min, &plain, &max), min);
            }
            values.plain.insert(iterator.symbol.clone(), plain);
            values.promised.insert(iterator.symbol.clone(), promised);
            values.clamped.insert(iterator.symbol.clone(), clamped);
        }
        Coordinates { guards, ..values }
    }

    /// The old schedule, on a new definition in which `root_of` names the root for each reduction loop that stays.
    fn carry_over(
        &self,
        definition: &Definition,
        leaves: &[Leaf],
        root_of: impl Fn(&Leaf) -> Option<Symbol>,
        is_partial: bool,
    ) -> StageSchedule {
        let mut stage = StageSchedule::new(definition);
        let axis_of =
            |symbol: &Symbol| definition.iterators.iter().position(|iterator| iterator.symbol == *symbol).map(AxisId);
        // For each old axis that stays, the new one. The outermost loop's follows those of the iterators.
        let mut axes: FxHashMap<AxisId, AxisId> = FxHashMap::default();
        for (index, iterator) in self.definition.iterators.iter().enumerate() {
            if matches!(iterator.domain, Domain::Pure(_))
                && let Some(axis) = axis_of(&iterator.symbol)
            {
                axes.insert(AxisId(index), axis);
            }
        }
        axes.insert(AxisId(self.definition.iterators.len()), AxisId(definition.iterators.len()));
        for step in &self.stage.steps {
            match step {
                Step::Split(split) => {
                    let Some(old) = axes.get(&split.old) else { continue };
                    let (outer, inner) = stage.split_axis(*old, split.factor.clone(), split.tail, &split.location);
                    axes.extend([(split.outer, outer), (split.inner, inner)]);
                }
                Step::Fuse { inner, outer, fused } => {
                    let Some((inner, outer)) = axes.get(inner).zip(axes.get(outer)) else { continue };
                    axes.insert(*fused, stage.fuse_axes(*inner, *outer));
                }
            }
        }
        for (old, new) in &axes {
            stage.axes[new.0].label.clone_from(&self.stage.axes[old.0].label);
        }
        for leaf in leaves {
            if let Some(axis) = root_of(leaf).as_ref().and_then(axis_of) {
                axes.insert(leaf.axis, axis);
            }
        }

        let defaults = std::mem::take(&mut stage.loops);
        for old in &self.stage.loops {
            let Some(&axis) = axes.get(&old.axis) else { continue };
            let mut each = Loop { axis, ..old.clone() };
            if self.stage.axis(old).reduction {
                each.var = defaults.iter().find(|default| default.axis == axis).and_then(|default| default.var.clone());
                if !is_partial && !each.kind.is_ordered() && self.stage.atomic.is_none() {
                    each = Loop { kind: Kind::Serial, partition: Partition::Auto, location: None, ..each };
                }
            }
            stage.loops.push(each);
        }
        // The merge covers the dimensions that the update scattered over.
        for mut each in defaults.into_iter().filter(|each| !axes.values().any(|axis| *axis == each.axis)) {
            each.var = each.var.filter(|var| stage.position(var).is_none());
            let place = stage.loops.iter().rposition(|other| !stage.axis(other).iterators.is_empty());
            stage.loops.insert(place.map_or(0, |place| place + 1), each);
        }
        let stays = |prefetch: &&Prefetch| {
            is_partial && stage.position(&prefetch.at).is_some() && stage.position(&prefetch.from).is_some()
        };
        let prefetches = self.stage.prefetches.iter().filter(stays).cloned().collect();
        StageSchedule {
            atomic: self.stage.atomic.clone(),
            allow_races: self.stage.allow_races,
            prefetches,
            streaming: self.stage.streaming.clone(),
            touched: true,
            ..stage
        }
    }
}

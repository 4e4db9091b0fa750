//! Sizes, folds and allocates each Func's storage, and makes its coordinates count from its first element.

use kallitype_arith::{offset, scale, sub};
use kallitype_ir::{Allocation, Expr, Fault, Interval, LoopKind, Op, Result, Rewriter, Stmt, Symbol, Traits};
use kallitype_lang::plan::{FuncId, Level, Node, StorageDim};
use rustc_hash::FxHashMap;

use super::sliding::Slide;
use super::{Builder, Built, CACHE_LINE, Executed, Region, extent, visit};
use crate::context::Failure;
use crate::prepare::SourceId;

/// Storage of up to this many bytes is given a constant size when one bounds it, so that strides are constants.
const MAX_ROUNDED_BYTES: i64 = 64 << 10;

/// A Func whose storage level is being built.
pub struct Storage {
    /// How many loops are open at that level.
    pub depth: usize,
    /// In how many places it is computed.
    pub productions: usize,
    /// Innermost first.
    pub slides: Vec<Slide>,
    /// For each dimension, the size of the circular buffer that it becomes.
    folds: Vec<Option<Expr>>,
}

/// How one dimension of a buffer is addressed.
#[derive(Clone)]
enum Addressing {
    From(Expr),
    Folded(Expr),
}

/// For each buffer, innermost first, the dimension of the Func and how it is addressed.
type Layouts = FxHashMap<Symbol, Vec<(usize, Addressing)>>;

impl Builder<'_> {
    pub(super) fn open_storage(&mut self, level: &Level) {
        if level.stored.is_empty() {
            return;
        }
        let mut productions: FxHashMap<FuncId, usize> = level.computed.iter().map(|func| (*func, 1)).collect();
        visit(&level.body, &mut |node| {
            if let Node::Loop(nest) = node {
                nest.inside.computed.iter().for_each(|func| *productions.entry(*func).or_default() += 1);
            }
        });
        for func in &level.stored {
            let (depth, productions) = (self.loops.len(), productions.get(func).copied().unwrap_or(0));
            let folds = vec![None; self.plan.funcs[func.0].args.len()];
            self.storage.insert(func.0, Storage { depth, productions, slides: Vec::new(), folds });
        }
    }

    pub(super) fn is_stored_outside(&self, func: SourceId) -> bool {
        self.storage.get(&func).is_some_and(|storage| storage.depth < self.loops.len())
    }

    /// Joins the parts of a level, with each allocation live only from its first use to its last.
    pub(super) fn close_storage(&mut self, level: &Level, parts: Vec<Built>) -> Result<Built> {
        let mut uses: FxHashMap<SourceId, (usize, usize)> = FxHashMap::default();
        let (mut built, mut bodies) = (Built::default(), Vec::new());
        for (at, mut part) in parts.into_iter().enumerate() {
            for source in part.executed.iter().flat_map(|executed| self.sources_of(executed)) {
                uses.entry(source).or_insert((at, at)).1 = at;
            }
            bodies.push(std::mem::take(&mut part.body));
            built.append(part);
        }
        // The first part binds the answers of extern Funcs, which sizes and their checks may mention.
        built.body.append(&mut bodies[0]);
        let mut windows: Vec<SourceId> = self
            .storage
            .iter()
            .filter(|(func, storage)| match storage.slides.last() {
                Some(slide) => slide.depth == self.loops.len(),
                None => level.computed.contains(&FuncId(**func)),
            })
            .map(|(func, _)| *func)
            .collect();
        windows.sort_unstable();
        let has_vectors = || {
            bodies.iter().any(|body| {
                Stmt::any(body, &mut |stmt| matches!(stmt, Stmt::For(nest) if nest.kind == LoopKind::Vectorized))
            })
        };
        let has_vectors = windows.iter().any(|func| !self.storage[func].slides.is_empty()) && has_vectors();
        for func in windows {
            self.fold(func, &built.executed, has_vectors, &mut built.body)?;
        }

        let mut layouts = Layouts::default();
        for func in &level.stored {
            let allocations = self.lay_out(func.0, &built.executed, &mut layouts, &mut built.body)?;
            built.rising.extend(allocations);
        }
        let owner = |allocation: &Allocation| FuncId(self.algorithm.owners[&allocation.buffer]);
        let (here, rising): (Vec<_>, Vec<_>) =
            built.rising.drain(..).partition(|allocation| level.allocated.contains(&owner(allocation)));
        built.rising = rising;
        let mut starts: Vec<Vec<Stmt>> = vec![Vec::new(); bodies.len()];
        for allocation in self.merged(here) {
            let func = FuncId(self.algorithm.owners[&allocation.buffer]);
            let lifetime = uses.get(&func.0).filter(|_| level.stored.contains(&func));
            let (first, last) = lifetime.copied().unwrap_or((0, bodies.len() - 1));
            bodies[last].push(Stmt::Free(allocation.buffer.clone()));
            starts[first].push(Stmt::Allocate(self.with_constant_size(allocation)));
        }
        built.body.extend(starts.into_iter().zip(bodies).flat_map(|(start, body)| start.into_iter().chain(body)));
        self.address(&layouts, &mut built.body);

        let is_open =
            |source: SourceId| self.storage.contains_key(&source) || self.algorithm.sources[source].argument.is_some();
        let is_checked = |executed: &Executed| {
            !self.algorithm.sources[executed.func].definitions[executed.definition].sums_with_parameters.is_empty()
        };
        built.executed.retain(|executed| self.sources_of(executed).any(is_open) || is_checked(executed));
        Ok(built)
    }

    fn sources_of(&self, executed: &Executed) -> impl Iterator<Item = SourceId> {
        let definition = &self.algorithm.sources[executed.func].definitions[executed.definition];
        definition.reads.iter().map(|access| access.source).chain([executed.func])
    }

    /// The box of `source` that is read or written.
    pub(super) fn touched(&mut self, source: SourceId, executed: &[Executed]) -> Result<Option<Region>> {
        let mut all: Option<Region> = None;
        for Executed { func, definition, roots } in executed {
            let definition = &self.algorithm.sources[*func].definitions[*definition];
            for access in definition.reads.iter().chain([&definition.writes]).filter(|access| access.source == source) {
                let region = access.region(&mut self.cx.arith, &definition.scope(roots));
                self.refuse_unbounded(&region, source, *func)?;
                all = Some(match all {
                    Some(all) => self.union(&all, &region),
                    None => region,
                });
            }
        }
        Ok(all)
    }

    /// Chooses or checks the folds of a Func, given all that runs while one window of it is live.
    fn fold(&mut self, func: SourceId, executed: &[Executed], has_vectors: bool, checks: &mut Vec<Stmt>) -> Result<()> {
        let (planned, sliding) =
            (&self.plan.funcs[func], self.storage[&func].slides.last().and_then(|slide| slide.dim));
        if sliding.is_none() && planned.storage.iter().all(|storage| storage.fold.is_none()) {
            return Ok(());
        }
        let Some(live) = self.touched(func, executed)? else { return Ok(()) };
        for (place, StorageDim { dim, fold, location, bound, .. }) in planned.storage.iter().enumerate() {
            let needed = extent(&live[*dim]);
            let factor = match fold {
                Some(factor) => {
                    let what = format!("the fold_storage factor of {} of {}", planned.args[*dim], planned.symbol);
                    let mut factor = self.positive(factor, &what, location.as_ref(), checks);
                    // The first iteration fills the windows of a whole chain at once, which takes more room.
                    if self.feeds_sliding_func(func)
                        && let Some(most) = self.cx.arith.constant_max(&needed)
                    {
                        factor = self.cx.arith.max(&factor, &Expr::index(most));
                    }
                    let parts = [&format!("{what} is "), ", but ", " are needed at once. Use a larger factor"];
                    let fits = self.cx.arith.le(&needed, &factor);
                    checks.extend(self.ensure(
                        fits,
                        Failure::of_schedule(Fault::FoldTooSmall, &parts, &[&factor, &needed], location.as_ref()),
                    ));
                    factor
                }
                // Folding the dimension that vectors run along would turn their loads into gathers.
                None if sliding == Some(*dim) && bound.is_none() && !(place == 0 && has_vectors) => {
                    let Some(most) = self.cx.arith.constant_max(&needed).filter(|most| *most > 0) else { continue };
                    let power = (most as u64).next_power_of_two() as i64;
                    Expr::index(if place == 0 || 3 * power <= 4 * most { power } else { most })
                }
                None => continue,
            };
            let so_far = self.storage.get_mut(&func).and_then(|storage| storage.folds[*dim].take());
            let factor = so_far.map_or(factor.clone(), |other| self.cx.arith.max(&other, &factor));
            if let Some(storage) = self.storage.get_mut(&func) {
                storage.folds[*dim] = Some(factor);
            }
        }
        Ok(())
    }

    fn feeds_sliding_func(&self, func: SourceId) -> bool {
        self.storage
            .iter()
            .filter(|(other, storage)| **other != func && !storage.slides.is_empty())
            .any(|(other, _)| *other > func)
    }

    fn lay_out(
        &mut self,
        func: SourceId,
        executed: &[Executed],
        layouts: &mut Layouts,
        checks: &mut Vec<Stmt>,
    ) -> Result<Vec<Allocation>> {
        let (Some(storage), Some(region)) = (self.storage.remove(&func), self.touched(func, executed)?) else {
            return Ok(Vec::new());
        };
        let planned = &self.plan.funcs[func];
        let (mut layout, mut extents) = (Vec::new(), Vec::new());
        for StorageDim { dim, alignment, bound, location, .. } in &planned.storage {
            let whole = extent(&region[*dim]);
            let (addressing, mut size) = match &storage.folds[*dim] {
                Some(factor) if !self.cx.arith.proves_le(&whole, factor) => {
                    (Addressing::Folded(factor.clone()), factor.clone())
                }
                _ => (Addressing::From(region[*dim].min.clone()), self.cx.arith.max(&whole, &Expr::index(0))),
            };
            let name = format!("{} of {}", planned.args[*dim], planned.symbol);
            if let Some(bound) = bound {
                let bound =
                    self.positive(bound, &format!("the bound_storage size of {name}"), location.as_ref(), checks);
                let parts = [&format!("bound_storage gives {name} room for "), ", but ", " are needed"];
                let fits = self.cx.arith.le(&size, &bound);
                checks.extend(self.ensure(
                    fits,
                    Failure::of_schedule(Fault::StorageTooSmall, &parts, &[&bound, &size], location.as_ref()),
                ));
                size = bound;
            }
            if let Some(alignment) = alignment {
                let multiple =
                    self.positive(alignment, &format!("the storage alignment of {name}"), location.as_ref(), checks);
                let steps = self.cx.arith.div_up(&size, &multiple);
                size = self.cx.arith.mul(&steps, &multiple);
            }
            layout.push((*dim, addressing));
            extents.push(size);
        }
        if planned.storage.iter().all(|dim| dim.alignment.is_none() && dim.bound.is_none())
            && !planned.definitions.is_empty()
        {
            self.pad_rows(&mut extents, &layout, planned.types[0].bytes() as i64);
        }
        let buffers = self.algorithm.sources[func].buffers.iter().zip(&planned.types);
        layouts.extend(buffers.clone().map(|(buffer, _)| (buffer.clone(), layout.clone())));
        Ok(buffers
            .map(|(buffer, ty)| Allocation {
                buffer: buffer.clone(),
                ty: *ty,
                extents: extents.clone(),
                memory: planned.memory,
            })
            .collect())
    }

    /// Pads long rows to an odd number of cache lines, so that they start aligned and spread over the cache's sets.
    fn pad_rows(&mut self, extents: &mut [Expr], layout: &[(usize, Addressing)], element_bytes: i64) {
        let Some(place) = extents.iter().position(|extent| self.cx.arith.constant_max(extent).is_none()) else {
            return;
        };
        let bytes =
            extents[..place].iter().try_fold(element_bytes, |bytes, extent| bytes.checked_mul(extent.as_i64()?));
        let has_rows = extents[place + 1..].iter().any(|extent| extent.as_i64() != Some(1));
        let on_gpu = self.cx.module.target.default_gpu_api().is_some();
        let Some(bytes) =
            bytes.filter(|bytes| *bytes > 0 && has_rows && !on_gpu && matches!(layout[place].1, Addressing::From(_)))
        else {
            return;
        };
        let (arith, length) = (&mut self.cx.arith, &extents[place]);
        let line = CACHE_LINE >> (bytes | CACHE_LINE).trailing_zeros();
        let pairs = arith.div(&offset(length, line - 1), &Expr::index(2 * line));
        let is_long = arith.le(&Expr::index(16 * line), length);
        extents[place] = arith.select(&is_long, &offset(&scale(&pairs, 2 * line), line), length);
    }

    /// One allocation for each buffer, big enough for all the places that it was hoisted from.
    fn merged(&mut self, allocations: Vec<Allocation>) -> Vec<Allocation> {
        let mut merged: Vec<Allocation> = Vec::new();
        for allocation in allocations {
            match merged.iter_mut().find(|other| other.buffer == allocation.buffer) {
                Some(other) => {
                    other.extents.iter_mut().zip(&allocation.extents).for_each(|(a, b)| *a = self.cx.arith.max(a, b))
                }
                None => merged.push(allocation),
            }
        }
        merged
    }

    fn with_constant_size(&mut self, mut allocation: Allocation) -> Allocation {
        for extent in &mut allocation.extents {
            // Hoisting out of a loop that never runs can leave a negative size.
            *extent = self.cx.arith.max(extent, &Expr::index(0));
        }
        let most: Option<Vec<i64>> =
            allocation.extents.iter().map(|extent| self.cx.arith.constant_max(extent)).collect();
        let bytes = |most: &Vec<i64>| {
            most.iter().fold(allocation.ty.bytes() as i64, |size, extent| size.saturating_mul(*extent))
        };
        if let Some(most) = most.filter(|most| bytes(most) <= MAX_ROUNDED_BYTES) {
            allocation.extents = most.into_iter().map(|extent| Expr::index(extent.max(0))).collect();
        }
        allocation
    }

    /// Records what the pipeline touches of its inputs and outputs, and addresses them from their first elements.
    pub(super) fn bind_arguments(&mut self, built: &mut Built) -> Result<()> {
        let mut layouts = Layouts::default();
        for (id, source) in self.algorithm.sources.iter().enumerate() {
            let Some(first) = source.argument else { continue };
            let required: Option<Vec<Interval>> = self.touched(id, &built.executed)?;
            for (at, buffer) in (first..).zip(&source.buffers) {
                self.cx.module.buffers[at].required.clone_from(&required);
                let mins = self.algorithm.arguments.shapes[at].iter().map(|span| Addressing::From(span.min.clone()));
                layouts.insert(buffer.clone(), mins.enumerate().collect());
            }
        }
        self.address(&layouts, &mut built.body);
        Ok(())
    }

    /// The caller checks that a lone output covers what is touched of it, so its tails need not allow for less.
    pub(super) fn assume_output_is_large_enough(&mut self) {
        let ([_], first) = (self.plan.outputs.as_slice(), self.plan.inputs.len()) else { return };
        let required = self.cx.module.buffers[first].required.clone().unwrap_or_default();
        if required.iter().all(|interval| self.cx.arith.proves_le(&interval.min, &interval.max)) {
            for (interval, span) in required.iter().zip(&self.algorithm.arguments.shapes[first]) {
                let covers = self.cx.arith.le(&span.min, &interval.min);
                self.cx.arith.assume(&covers);
            }
        }
    }

    fn address(&mut self, layouts: &Layouts, body: &mut [Stmt]) {
        if layouts.is_empty() {
            return;
        }
        let relative = |buffer: &Symbol, coordinates: &[Expr]| {
            let place = |(dim, addressing): &(usize, Addressing)| match addressing {
                Addressing::From(min) => sub(&coordinates[*dim], min),
                Addressing::Folded(factor) => Expr::binary(Op::Mod, &coordinates[*dim], factor),
            };
            layouts.get(buffer).map(|layout| layout.iter().map(place).collect::<Vec<Expr>>())
        };
        let readdress = |expr: Expr| match expr.parts() {
            (Op::Element(buffer), coordinates) => {
                relative(buffer, coordinates).map_or(expr.clone(), |at| expr.with_args(at))
            }
            _ => expr,
        };
        let mut reads = Rewriter::new(|expr| expr.has(Traits::READ), readdress);
        Stmt::edit_all(body, &mut |stmt| {
            stmt.exprs_mut().into_iter().for_each(|expr| *expr = reads.apply(expr));
            if let Stmt::Store(kallitype_ir::Store { buffer, index, .. }) | Stmt::Prefetch { buffer, index, .. } = stmt
                && let Some(at) = relative(buffer, index)
            {
                *index = at;
            }
        });
    }
}

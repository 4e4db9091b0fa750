//! Allocates each Func's storage, as large as what is executed touches, and only for as long as it is used.
//!
//! ```text
//! compute f;  compute g from f;  compute h from g
//! ```
//!
//! becomes
//!
//! ```text
//! allocate f;  compute f;  allocate g;  compute g;  free f;  compute h;  free g
//! ```

use kallitype_ir::{Allocation, Expr, Result, Stmt};
use kallitype_lang::plan::{FuncId, Level};
use rustc_hash::FxHashMap;

use super::builder::{Builder, CACHE_LINE_BYTES, Storage};
use super::built::{Built, Executed};
use super::layout::{Layouts, apply_layouts};
use super::patches::shrink;
use super::tree::count_productions;
use crate::conditions::ConditionalRegion;
use crate::exprs::Region;
use crate::prepare::SourceId;

/// Storage of up to this many bytes is given a constant size when one bounds it, so that strides are constants.
const MAX_ROUNDED_BYTES: i64 = 64 << 10;

/// The first and last parts of a level that use a Func.
#[derive(Clone, Copy)]
struct Lifetime {
    first: usize,
    last: usize,
}

impl Builder<'_> {
    pub(super) fn open_storage(&mut self, level: &Level) {
        let mut counts = FxHashMap::default();
        for func in &level.stored {
            counts.extend(level.computed.binary_search(func).is_err().then_some((*func, 0)));
        }
        if !counts.is_empty() {
            count_productions(&level.body, &mut counts);
        }
        for func in &level.stored {
            let is_shared = counts.get(func).is_some_and(|count| *count > 1);
            self.storage.insert(
                func.0,
                Storage {
                    depth: self.loops.len(),
                    is_shared,
                    productions: Vec::new(),
                    unfolded: None,
                    checked_needs: Vec::new(),
                },
            );
        }
    }

    /// Joins the parts of a level, with each allocation live only from its first use to its last.
    pub(super) fn close_storage(&mut self, level: &Level, parts: Vec<Built>) -> Result<Built> {
        let mut uses: FxHashMap<SourceId, Lifetime> = FxHashMap::default();
        let mut built = Built::default();
        let mut bodies = Vec::new();
        for (at, mut part) in parts.into_iter().enumerate() {
            for source in part.executed.iter().flat_map(|executed| self.sources_of(executed)) {
                uses.entry(source).or_insert(Lifetime { first: at, last: at }).last = at;
            }
            bodies.push(std::mem::take(&mut part.body));
            built.append(part);
        }
        // The first part binds the answers of extern Funcs, which sizes and their checks may mention.
        built.body.append(&mut bodies[0]);
        self.fold_windows(&bodies, &mut built)?;

        let mut layouts = Layouts::default();
        for func in &level.stored {
            let allocations = self.lay_out(func.0, &built.executed, &mut layouts, &mut built.body)?;
            built.hoisting.extend(allocations);
        }
        self.add_allocations(level, &uses, bodies, &mut built);
        apply_layouts(&layouts, &mut built.body);

        // The levels outside need to hear only of what touches their own buffers, or has to be checked.
        let is_open =
            |source: SourceId| self.storage.contains_key(&source) || self.algorithm.sources[source].argument.is_some();
        let is_checked = |executed: &Executed| {
            !self.algorithm.sources[executed.func].definitions[executed.definition].sums_with_parameters.is_empty()
        };
        built.executed.retain(|executed| self.sources_of(executed).any(is_open) || is_checked(executed));
        Ok(built)
    }

    /// Appends `bodies` to `built`, with the allocations that belong to this level around the parts that use them.
    fn add_allocations(
        &mut self,
        level: &Level,
        uses: &FxHashMap<SourceId, Lifetime>,
        mut bodies: Vec<Vec<Stmt>>,
        built: &mut Built,
    ) {
        let owner = |allocation: &Allocation| FuncId(self.algorithm.owners[&allocation.buffer]);
        let here = built.hoisting.extract_if(.., |allocation| level.allocated.contains(&owner(allocation))).collect();
        let mut openings: Vec<Vec<Stmt>> = vec![Vec::new(); bodies.len()];
        for allocation in self.merged(here) {
            let func = FuncId(self.algorithm.owners[&allocation.buffer]);
            let lifetime = match uses.get(&func.0) {
                Some(lifetime) if level.stored.contains(&func) => *lifetime,
                _ => Lifetime { first: 0, last: bodies.len() - 1 },
            };
            bodies[lifetime.last].push(Stmt::Free(allocation.buffer.clone()));
            openings[lifetime.first].push(Stmt::Allocate(self.with_constant_size(allocation)));
        }
        for (opening, body) in openings.into_iter().zip(bodies) {
            built.body.extend(opening);
            built.body.extend(body);
        }
    }

    fn sources_of(&self, executed: &Executed) -> impl Iterator<Item = SourceId> {
        let definition = &self.algorithm.sources[executed.func].definitions[executed.definition];
        definition.reads.iter().map(|access| access.source).chain([executed.func])
    }

    /// The box of `source` that is read or written, in the cases where any of it is.
    pub(super) fn touched(&mut self, source: SourceId, executed: &[Executed]) -> Result<Option<Region>> {
        Ok(self.touched_when(source, executed)?.map(|touched| touched.region))
    }

    /// The same, with those cases.
    pub(super) fn touched_when(
        &mut self,
        source: SourceId,
        executed: &[Executed],
    ) -> Result<Option<ConditionalRegion>> {
        let mut all: Option<ConditionalRegion> = None;
        for Executed { func, definition, ranges, case, loads, must_meet } in executed {
            let definition = &self.algorithm.sources[*func].definitions[*definition];
            for (access, is_made) in definition.accesses().zip(loads.iter().chain([case])) {
                if access.source != source || is_made.as_bool() == Some(false) {
                    continue;
                }
                let mut region = access.region(&mut self.cx.arith, &definition.scope(ranges));
                self.refuse_unbounded(&region, source, *func)?;
                shrink(&mut self.cx.arith, &mut region, definition, must_meet);
                let one = ConditionalRegion { region, condition: self.cx.arith.and(case, is_made) };
                all = Some(match all {
                    Some(all) => all.union(&mut self.cx.arith, &one),
                    None => one,
                });
            }
        }
        Ok(all)
    }

    /// One allocation for each buffer, big enough for all the places that it was hoisted from.
    fn merged(&mut self, allocations: Vec<Allocation>) -> Vec<Allocation> {
        let mut merged: Vec<Allocation> = Vec::new();
        for allocation in allocations {
            match merged.iter_mut().find(|other| other.buffer == allocation.buffer) {
                Some(other) => {
                    for (a, b) in other.extents.iter_mut().zip(&allocation.extents) {
                        *a = self.cx.arith.max(a, b);
                    }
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
        if !self.cx.has_gpu() && self.has_free_layout(self.algorithm.owners[&allocation.buffer]) {
            align_rows(&mut allocation);
        }
        allocation
    }
}

/// Pads rows of a constant length to whole cache lines, so that vectors which are aligned in one row are so in all.
fn align_rows(allocation: &mut Allocation) {
    let line = CACHE_LINE_BYTES / allocation.ty.bytes() as i64;
    if let [row, outer @ ..] = allocation.extents.as_mut_slice()
        && let Some(length) = row.as_i64().filter(|length| *length > line)
        && outer.iter().any(|extent| extent.as_i64() != Some(1))
    {
        *row = Expr::index((length + line - 1) / line * line);
    }
}

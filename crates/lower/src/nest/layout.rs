//! Lays out each buffer in memory, and makes its coordinates count from its first element, innermost first.
//!
//! ```text
//! f over (x in 10..20, c in 0..3), with reorder_storage(c, x):    allocate f[3, 10];  f[x, c] becomes f[c, x - 10]
//! ```

use kallitype_arith::{add, offset, scale, sub};
use kallitype_ir::{Allocation, Expr, Fault, Interval, Op, RemarkKind, Result, Stmt, Symbol};
use kallitype_lang::plan::StorageDim;
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::{Builder, CACHE_LINE_BYTES, Production, Unfolded};
use super::built::{Built, Executed};
use crate::conditions::ConditionalRegion;
use crate::exprs::extent;
use crate::failure::Failure;
use crate::prepare::SourceId;
use crate::walk::{readdress, visit_nodes};

/// Rows of at least this many cache lines are padded.
const LONG_ROW_LINES: i64 = 16;

/// How one dimension of a buffer is addressed.
#[derive(Clone)]
pub enum Addressing {
    From(Expr),
    /// Modulo `size`. With a `slope`, so many times the coordinate in another dimension is added first.
    Folded {
        size: Expr,
        slope: Option<(usize, i64)>,
    },
}

/// For each buffer, innermost first, the dimension of the Func and how it is addressed.
pub type Layouts = FxHashMap<Symbol, Vec<(usize, Addressing)>>;

impl Builder<'_> {
    /// Ends the storage of a Func, and gives an allocation for each of its values.
    pub(super) fn lay_out(
        &mut self,
        func: SourceId,
        executed: &[Executed],
        layouts: &mut Layouts,
        checks: &mut Vec<Stmt>,
    ) -> Result<Vec<Allocation>> {
        let storage = self.storage.remove(&func);
        let touched = match self.touched_of_state(func, executed)? {
            Some(region) => Some(ConditionalRegion { region, condition: Expr::bool(true) }),
            None => self.touched_when(func, executed)?,
        };
        let (Some(storage), Some(ConditionalRegion { mut region, condition })) = (storage, touched) else {
            return Ok(Vec::new());
        };
        self.keep_to_bounds(func, &storage, executed, &mut region)?;
        let folds = self.common_folds(func, &storage);
        let planned = &self.plan.funcs[func];
        if let ([Production { first: Some(first), .. }], [innermost, _, ..]) =
            (&storage.productions[..], &planned.storage[..])
            && self.has_free_layout(func)
            && !self.cx.has_gpu()
            && planned
                .recurrence
                .as_ref()
                .is_some_and(|own| !own.order.contains(&innermost.dim) && !own.is_independent(innermost.dim))
            && self.cx.arith.constant_max(&extent(&region[innermost.dim])).is_none_or(|most| most > CACHE_LINE_BYTES)
        {
            let dim = innermost.dim;
            region[dim] = self.in_whole_lines(&region[dim], &first[dim], planned.types[0].bytes() as i64);
        }
        // Storage of a constant size is small, so a fold would gain little.
        if let Some(Unfolded { dim, explanation }) = storage.unfolded
            && self.cx.arith.constant_max(&extent(&region[dim])).is_none()
        {
            self.remark_on_storage(RemarkKind::NotFolded, func, explanation);
        }
        let mut layout = Vec::new();
        let mut extents = Vec::new();
        for StorageDim { dim, alignment, bound, location, .. } in &planned.storage {
            let whole = extent(&region[*dim]);
            let (addressing, mut size) = match &folds[*dim] {
                Some(factor) if !self.cx.arith.proves_le(&whole, factor) => {
                    (Addressing::Folded { size: factor.clone(), slope: self.slope(func, *dim) }, factor.clone())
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
        if self.has_free_layout(func) {
            self.pad_rows(&mut extents, &layout, planned.types[0].bytes() as i64);
        }
        // A Func that is not touched in some case takes no memory then, unless it takes little anyway.
        if condition.as_bool() != Some(true)
            && extents.iter().any(|extent| self.cx.arith.constant_max(extent).is_none())
            && let Some(outermost) = extents.last_mut()
        {
            *outermost = self.cx.arith.select(&condition, outermost, &Expr::index(0));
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

    /// Whether neither the schedule nor an extern function expects anything of a Func's strides.
    pub(super) fn has_free_layout(&self, func: SourceId) -> bool {
        let planned = &self.plan.funcs[func];
        planned.storage.iter().all(|dim| dim.alignment.is_none() && dim.bound.is_none())
            && !planned.definitions.is_empty()
    }

    /// A row of a recurrence, which reads around the points that it stores from `first` on. Their vectors then do not
    /// straddle cache lines.
    fn in_whole_lines(&mut self, row: &Interval, first: &Expr, element_bytes: i64) -> Interval {
        let line = CACHE_LINE_BYTES / element_bytes;
        let mut rounded_up = |length: Expr| scale(&self.cx.arith.div_up(&length, &Expr::index(line)), line);
        let min = sub(first, &rounded_up(sub(first, &row.min)));
        Interval { min, max: offset(&add(first, &rounded_up(offset(&sub(&row.max, first), 1))), -1) }
    }

    /// Pads long rows to an odd number of cache lines, so that they start aligned and spread over the cache's sets.
    fn pad_rows(&mut self, extents: &mut [Expr], layout: &[(usize, Addressing)], element_bytes: i64) {
        let Some(place) = extents.iter().position(|extent| self.cx.arith.constant_max(extent).is_none()) else {
            return;
        };
        let bytes =
            extents[..place].iter().try_fold(element_bytes, |bytes, extent| bytes.checked_mul(extent.as_i64()?));
        let has_rows = extents[place + 1..].iter().any(|extent| extent.as_i64() != Some(1));
        let on_gpu = self.cx.has_gpu();
        let Some(bytes) =
            bytes.filter(|bytes| *bytes > 0 && has_rows && !on_gpu && matches!(layout[place].1, Addressing::From(_)))
        else {
            return;
        };
        let arith = &mut self.cx.arith;
        let length = &extents[place];
        let line = CACHE_LINE_BYTES >> (bytes | CACHE_LINE_BYTES).trailing_zeros();
        let pairs = arith.div(&offset(length, line - 1), &Expr::index(2 * line));
        let is_long = arith.le(&Expr::index(LONG_ROW_LINES * line), length);
        extents[place] = arith.select(&is_long, &offset(&scale(&pairs, 2 * line), line), length);
    }

    /// Records what the pipeline touches of its inputs and outputs, and addresses them from their first elements.
    pub(super) fn bind_arguments(&mut self, built: &mut Built) -> Result<()> {
        let mut layouts = Layouts::default();
        for (id, source) in self.algorithm.sources.iter().enumerate() {
            let Some(first) = source.argument else { continue };
            let is_input = id >= self.plan.funcs.len();
            let touched = self.touched_when(id, &built.executed)?;
            let required =
                touched.map(|touched| if is_input { touched.or_empty(&mut self.cx.arith) } else { touched.region });
            for (at, buffer) in (first..).zip(&source.buffers) {
                self.cx.module.buffers[at].required.clone_from(&required);
                let mins = self.algorithm.arguments.shapes[at].iter().map(|span| Addressing::From(span.min.clone()));
                layouts.insert(buffer.clone(), mins.enumerate().collect());
            }
        }
        apply_layouts(&layouts, &mut built.body);
        Ok(())
    }

    /// The caller checks that a lone output covers what is touched of it, so its tails need not allow for less.
    pub(super) fn assume_output_is_large_enough(&mut self) {
        if self.plan.outputs.len() != 1 {
            return;
        }
        let first = self.plan.inputs.len();
        let required = self.cx.module.buffers[first].required.clone().unwrap_or_default();
        if required.iter().all(|interval| self.cx.arith.proves_le(&interval.min, &interval.max)) {
            for (interval, span) in required.iter().zip(&self.algorithm.arguments.shapes[first]) {
                let covers = self.cx.arith.le(&span.min, &interval.min);
                self.cx.arith.assume(&covers);
            }
        }
    }

    /// Notes which strides of arguments `body` mentions, while its coordinates are not yet offsets.
    pub(super) fn note_strides_used_as_values(&mut self, body: &[Stmt]) {
        if !self.cx.has_gpu() {
            return;
        }
        let dims = self.cx.module.buffers.iter().flat_map(|buffer| &buffer.dims);
        let strides: FxHashSet<&Symbol> = dims.map(|dim| &dim.stride).collect();
        visit_nodes(body, |node| {
            if let Some(stride) = node.as_var().filter(|var| strides.contains(var)) {
                self.cx.strides_used_as_values.insert(stride.clone());
            }
            true
        });
    }
}

/// Restates each access in `body` to a buffer of `layouts` as a position in its memory.
pub fn apply_layouts(layouts: &Layouts, body: &mut [Stmt]) {
    if layouts.is_empty() {
        return;
    }
    readdress(body, |buffer, coordinates| {
        let position = |(dim, addressing): &(usize, Addressing)| match addressing {
            Addressing::From(min) => sub(&coordinates[*dim], min),
            Addressing::Folded { size, slope: None } => Expr::binary(Op::Mod, &coordinates[*dim], size),
            Addressing::Folded { size, slope: Some((other, factor)) } => {
                Expr::binary(Op::Mod, &add(&coordinates[*dim], &scale(&coordinates[*other], *factor)), size)
            }
        };
        Some(layouts.get(buffer)?.iter().map(position).collect())
    });
}

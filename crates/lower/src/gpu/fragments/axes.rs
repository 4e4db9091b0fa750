//! Works out which dimensions of a kernel's Funcs run together, and which of those are the rows.
//!
//! Two dimensions are one *axis* if some nest has one counter in both. In `peak[i] = max(peak[i], score[j, i])`, the
//! dimension of `peak` is the second of `score`.

use kallitype_ir::{Allocation, Expr, Op, Result, Symbol, Type, error};
use rustc_hash::FxHashMap;

use super::nest::{Item, Nest};
use super::product::Product;
use super::span::{Digit, Span};
use crate::context::Context;

pub type Axis = usize;

pub struct Axes {
    of_counter: FxHashMap<Symbol, Axis>,
    sizes: Vec<i64>,
    /// Innermost first, like `Local::columns`.
    pub rows: Vec<Axis>,
    pub locals: Vec<Local>,
}

/// A buffer of the kernel.
pub struct Local {
    pub buffer: Symbol,
    pub ty: Type,
    /// For each dimension that has more than one element.
    dims: Vec<Option<Axis>>,
    /// None if all of a row's values are the same.
    pub columns: Vec<Axis>,
    /// How far along each axis it is computed.
    pub extents: FxHashMap<Axis, Expr>,
}

impl Axes {
    pub fn of(cx: &Context, label: &str, items: &[Item], allocations: &[Allocation]) -> Result<Self> {
        let local = |Allocation { buffer, ty, extents, .. }: &Allocation| Local {
            buffer: buffer.clone(),
            ty: *ty,
            dims: vec![None; extents.len()],
            columns: Vec::new(),
            extents: FxHashMap::default(),
        };
        let locals = allocations.iter().map(local).collect();
        let mut axes = Self { of_counter: FxHashMap::default(), sizes: Vec::new(), rows: Vec::new(), locals };
        let nests = Item::nests(items);
        for nest in &nests {
            let stored = nest.stores.iter().map(|store| (store.buffer.clone(), store.index.clone()));
            let read =
                nest.reads().into_iter().filter_map(|read| Some((read.op().symbol()?.clone(), read.args().to_vec())));
            for (buffer, coordinates) in stored.chain(read) {
                axes.link(nest, &buffer, &coordinates).ok_or_else(|| misplaced(cx, nest, &buffer))?;
            }
        }
        // What is a product only for the expected shapes is otherwise summed element by element.
        let any_rows = || Some(axes.locals.first()?.dims.iter().flatten().skip(1).copied().collect());
        let rows = axes.find_rows(&nests).or_else(|| any_rows().filter(|_| cx.lacks_expected_constants));
        axes.rows = rows.ok_or_else(|| {
            error!(Schedule, "the kernel of {label} has fragments, but no product of two matrices in a tile's loops")
        })?;
        axes.find_columns(&nests);
        for nest in &nests {
            axes.check(cx, nest)?;
        }
        Ok(axes)
    }

    pub fn local(&self, buffer: &Symbol) -> Option<&Local> {
        self.locals.iter().find(|local| local.buffer == *buffer)
    }

    pub fn axis_of(&self, counter: &Symbol) -> Option<Axis> {
        self.of_counter.get(counter).copied()
    }

    pub fn is_row(&self, counter: &Symbol) -> bool {
        self.axis_of(counter).is_some_and(|axis| self.rows.contains(&axis))
    }

    pub fn reads_locals(&self, expr: &Expr) -> bool {
        expr.any(|node| matches!(node.op(), Op::Element(buffer) if self.local(buffer).is_some()))
    }

    pub fn reads_globals(&self, expr: &Expr) -> bool {
        expr.any(|node| matches!(node.op(), Op::Element(buffer) if self.local(buffer).is_none()))
    }

    pub fn size(&self, axes: &[Axis]) -> i64 {
        axes.iter().map(|axis| self.sizes[*axis]).product()
    }

    /// The columns of the buffers that a nest reads, if it reads any that have some.
    pub fn columns_read_by(&self, nest: &Nest) -> Option<Vec<Axis>> {
        let reads = nest.reads();
        let mut locals = reads.iter().filter_map(|read| self.local(read.op().symbol()?));
        locals.rfind(|local| !local.columns.is_empty() && local.buffer != *nest.target()).map(|it| it.columns.clone())
    }

    /// Those that it goes through: of what it stores, or else of what it reads.
    pub fn columns_of(&self, nest: &Nest) -> Vec<Axis> {
        let mut stored = nest.stores.iter().filter_map(|store| self.local(&store.buffer));
        let own = stored.find(|local| !local.columns.is_empty()).map(|local| local.columns.clone());
        own.or_else(|| self.columns_read_by(nest)).unwrap_or_default()
    }

    /// Some axes, as `nest` counts along them.
    pub fn span(&self, nest: &Nest, axes: &[Axis], multiple: i64) -> Span {
        let counter = |axis: Axis| nest.counters.iter().find(|each| self.axis_of(&each.var) == Some(axis)).cloned();
        Span::new(
            axes.iter().map(|axis| Digit { size: self.sizes[*axis], counter: counter(*axis) }).collect(),
            multiple,
        )
    }

    /// Makes one axis of each coordinate of an access and its dimension. Fails unless each is a counter or zero.
    fn link(&mut self, nest: &Nest, buffer: &Symbol, coordinates: &[Expr]) -> Option<()> {
        let Some(local) = self.locals.iter().position(|local| local.buffer == *buffer) else { return Some(()) };
        for (dim, coordinate) in coordinates.iter().enumerate().filter(|(_, at)| at.as_i64() != Some(0)) {
            let counter = nest.counter(coordinate.as_var()?)?;
            let known = [self.locals[local].dims[dim], self.axis_of(&counter.var)];
            let axis = known.into_iter().flatten().min().unwrap_or_else(|| {
                self.sizes.push(1);
                self.sizes.len() - 1
            });
            for other in known.into_iter().flatten() {
                self.sizes[axis] = self.sizes[axis].max(self.sizes[other]);
                let dims = self.locals.iter_mut().flat_map(|local| local.dims.iter_mut().flatten());
                for each in dims.chain(self.of_counter.values_mut()).filter(|each| **each == other) {
                    *each = axis;
                }
            }
            self.sizes[axis] = self.sizes[axis].max(counter.most);
            self.locals[local].dims[dim] = Some(axis);
            self.of_counter.insert(counter.var.clone(), axis);
        }
        Some(())
    }

    /// A factor that is made from other Funcs of the kernel must be a left one. With none, the innermost dimension of
    /// the first product is a column.
    fn find_rows(&self, nests: &[&Nest]) -> Option<Vec<Axis>> {
        let is_local = |nest: &&&Nest| self.local(nest.target()).is_some();
        let products: Vec<_> =
            nests.iter().filter(is_local).filter_map(|nest| Some((nest, Product::of(nest)?))).collect();
        let is_chained = |product: &Product| product.factors.iter().any(|factor| self.reads_locals(factor));
        let (nest, product) = products.iter().find(|(_, product)| is_chained(product)).or(products.first())?;
        let counters: Vec<&Symbol> = nest.stores[0].index.iter().filter_map(Expr::as_var).collect();
        let is_left = |factor: &&Expr| {
            if is_chained(product) { self.reads_locals(factor) } else { !factor.mentions(counters[0]) }
        };
        let left = product.factors.iter().find(is_left)?;
        counters.iter().filter(|counter| left.mentions(counter)).map(|counter| self.axis_of(counter)).collect()
    }

    /// A buffer has its columns only if some value differs along them. A tuple's other values often do not.
    fn find_columns(&mut self, nests: &[&Nest]) {
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (nest, store) in nests.iter().flat_map(|nest| nest.stores.iter().map(move |store| (nest, store))) {
                let Some(at) = self.locals.iter().position(|local| local.buffer == store.buffer) else { continue };
                let counters = || store.index.iter().filter_map(Expr::as_var);
                for counter in counters().filter_map(|var| nest.counter(var)) {
                    self.locals[at].extents.entry(self.of_counter[&counter.var]).or_insert(counter.extent.clone());
                }
                let differs_along = |var: &Symbol| {
                    let is_part =
                        self.locals[at].extents.get(&self.of_counter[var]) != nest.counter(var).map(|it| &it.extent);
                    is_part || nest.conditions.iter().chain([&store.value]).any(|expr| self.depends_on(expr, var))
                };
                if self.locals[at].columns.is_empty() && counters().any(|var| !self.is_row(var) && differs_along(var)) {
                    let dims = self.locals[at].dims.iter().flatten().copied();
                    let mut columns: Vec<Axis> = dims.filter(|axis| !self.rows.contains(axis)).collect();
                    columns.sort_unstable();
                    self.locals[at].columns = columns;
                    has_grown = true;
                }
            }
        }
    }

    pub fn depends_on(&self, expr: &Expr, column: &Symbol) -> bool {
        let mut found = false;
        expr.visit(|node| {
            found |= node.as_var() == Some(column);
            !matches!(node.op(), Op::Element(buffer) if self.local(buffer).is_some_and(|it| it.columns.is_empty()))
        });
        found
    }

    /// Refuses a nest in which a thread would need another's registers.
    fn check(&self, cx: &Context, nest: &Nest) -> Result<()> {
        let mut axes: Vec<Axis> = nest.counters.iter().filter_map(|counter| self.axis_of(&counter.var)).collect();
        let count = axes.len();
        axes.sort_unstable();
        axes.dedup();
        let is_pure = |var: &Symbol| nest.is_pure(var) || !self.is_row(var);
        let mut accesses: Vec<_> = nest.stores.iter().map(|store| (&store.buffer, &store.index[..])).collect();
        let reads = nest.reads();
        accesses.extend(reads.iter().filter_map(|read| Some((read.op().symbol()?, read.args()))));
        for (buffer, coordinates) in accesses {
            let Some(local) = self.local(buffer) else { continue };
            let is_whole = local.dims.iter().zip(coordinates).all(|(axis, at)| axis.is_none() || !at.is_const());
            if !is_whole || axes.len() < count || !nest.counters.iter().all(|counter| is_pure(&counter.var)) {
                return Err(misplaced(cx, nest, buffer));
            }
        }
        Ok(())
    }
}

pub fn misplaced(cx: &Context, nest: &Nest, buffer: &Symbol) -> kallitype_ir::Error {
    let error = error!(
        Schedule,
        "{buffer} is a fragment, so {} can use it only element by element, reduce it along its rows, or multiply it by \
         a matrix on its right; compute one of them in another kernel",
        nest.target()
    );
    cx.funcs.blame(buffer, error)
}

//! What is known of a kernel while its threads' code is written, and the registers that stand for its buffers.

use kallitype_ir::{
    Allocation, Cell, DeviceApi, Expr, Instruction, MathFn, Memory, Op, Operation, Result, Stmt, Store, Symbol, Traits,
    Type,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{Axes, Axis};
use super::nest::{Item, Nest};
use super::product::Product;
use super::registers::Layout;
use super::span::{Bindings, Span};
use super::tile::Tile;
use crate::context::Context;
use crate::gpu::grid::Grid;

pub struct Block<'a> {
    pub cx: &'a mut Context,
    pub api: DeviceApi,
    pub axes: Axes,
    pub layout: Layout,
    /// The buffers outside the kernel that it writes.
    pub written: FxHashSet<Symbol>,
    /// Whether the weights of a softmax come from the card's own `exp`. They do where factors have 16 bits, whose rounding is far coarser.
    approximates_exp: bool,
    /// The host's variables are older.
    oldest_id: u64,
    arrays: FxHashMap<Symbol, Registers>,
    shared: Vec<Allocation>,
    exchanges: Vec<Tile>,
}

/// A thread's part of a buffer.
struct Registers {
    array: Allocation,
    rows: Vec<i64>,
    /// Empty if it has none.
    columns: Vec<i64>,
}

impl<'a> Block<'a> {
    pub fn new(cx: &'a mut Context, grid: &Grid, axes: Axes, layout: Layout, items: &[Item]) -> Result<Self> {
        let mut arrays = FxHashMap::default();
        for local in &axes.locals {
            let padded = super::span::rounded_up(axes.size(&local.columns), layout.column_multiple());
            let columns = if local.columns.is_empty() { Vec::new() } else { layout.own_columns(padded) };
            let rows = layout.own_rows();
            let extents = vec![Expr::index((rows.len() * columns.len().max(1)) as i64)];
            let array = Allocation {
                buffer: cx.symbols.fresh(local.buffer.name()),
                ty: local.ty,
                extents,
                memory: Memory::Stack,
            };
            arrays.insert(local.buffer.clone(), Registers { array, rows, columns });
        }
        let nests = Item::nests(items);
        let stored = nests.iter().flat_map(|nest| &nest.stores).map(|store| store.buffer.clone());
        let written = stored.filter(|buffer| axes.local(buffer).is_none()).collect();
        let has_16_bits = |product: Product| product.instruction(cx, grid.api).is_some_and(|(_, it)| it[0].bits == 16);
        let approximates_exp = nests.iter().filter_map(|nest| Product::of(nest)).all(has_16_bits);
        Ok(Self {
            cx,
            api: grid.api,
            axes,
            layout,
            written,
            approximates_exp,
            oldest_id: grid.blocks.ids[2].id(),
            arrays,
            shared: Vec::new(),
            exchanges: Vec::new(),
        })
    }

    /// Those of a thread, and those in shared memory.
    pub fn into_allocations(mut self) -> (Vec<Allocation>, Vec<Allocation>) {
        let own = self.axes.locals.iter().filter_map(|local| self.arrays.remove(&local.buffer));
        (own.map(|registers| registers.array).collect(), self.shared)
    }

    pub fn new_tile(&mut self, ty: Type, [width, height]: [i64; 2], slots: i64, is_async: bool) -> Tile {
        let tile = Tile { buffer: self.cx.symbols.fresh("tile"), ty, width, height, slots };
        let is_async = is_async && self.api == DeviceApi::Cuda;
        self.shared.push(tile.allocation(if is_async { Memory::GpuSharedAsync } else { Memory::GpuShared }));
        tile
    }

    /// An array in shared memory with an element for each thread, where there are no shuffles.
    pub fn exchange(&mut self, ty: Type) -> Symbol {
        if let Some(known) = self.exchanges.iter().find(|tile| tile.ty == ty) {
            return known.buffer.clone();
        }
        let tile = self.new_tile(ty, [self.layout.threads(), 1], 1, false);
        self.exchanges.push(tile.clone());
        tile.buffer
    }

    pub fn is_known_at_launch(&self, expr: &Expr) -> bool {
        expr.newest() < self.oldest_id && !expr.has(Traits::READ)
    }

    pub fn rows_of(&self, nest: &Nest) -> Span {
        self.axes.span(nest, &self.axes.rows, self.layout.rows())
    }

    pub fn columns(&self, nest: &Nest, axes: &[Axis]) -> Span {
        if axes.is_empty() { Span::default() } else { self.axes.span(nest, axes, self.layout.column_multiple()) }
    }

    /// The thread's elements of a matrix that has these columns, if any, from its first.
    pub fn own_cells(&self, columns: &Span) -> Vec<Cell> {
        let across = if columns.size == 0 { vec![0] } else { self.layout.own_columns(columns.size) };
        let rows = self.layout.own_rows();
        rows.into_iter().flat_map(|row| across.iter().map(move |column| Cell { row, column: *column })).collect()
    }

    pub fn register(&self, buffer: &Symbol, own: Cell) -> Expr {
        let Registers { array, rows, columns } = &self.arrays[buffer];
        let find = |all: &[i64], one: i64| all.binary_search(&one).expect("the thread has that element");
        let column = if columns.is_empty() { 0 } else { find(columns, own.column) };
        let index = find(rows, own.row) * columns.len().max(1) + column;
        Expr::new(array.ty, Op::Element(array.buffer.clone()), [Expr::index(index as i64)])
    }

    pub fn assign(&self, buffer: &Symbol, own: Cell, value: Expr) -> Stmt {
        let index = self.register(buffer, own).args().to_vec();
        Stmt::Store(Store::plain(&self.arrays[buffer].array.buffer, index, value))
    }

    /// What the counters of some rows and columns are at one of the thread's elements.
    pub fn counters_at(&mut self, [rows, columns]: [&Span; 2], own: Cell, is_clamped: bool) -> Bindings {
        let arith = &mut self.cx.arith;
        let place = self.layout.place(arith, own);
        let mut bindings = Vec::new();
        for (span, position) in [rows, columns].into_iter().zip(&place) {
            bindings.extend(if is_clamped { span.clamped_at(arith, position) } else { span.at(arith, position) });
        }
        bindings
    }

    /// An expression of a nest at one of the thread's elements. Past an edge it reads memory that is inside.
    pub fn value_at(&mut self, expr: &Expr, sides: [&Span; 2], own: Cell) -> Expr {
        let bindings = self.counters_at(sides, own, self.axes.reads_globals(expr));
        self.with_registers(expr, &bindings, own)
    }

    pub fn with_registers(&mut self, expr: &Expr, bindings: &Bindings, own: Cell) -> Expr {
        let expr = expr.rewrite(|node| match node.parts() {
            (Op::Element(buffer), _) if self.arrays.contains_key(buffer) => self.register(buffer, own),
            (Op::Math(MathFn::Exp), args @ [power])
                if self.approximates_exp && !node.is_strict() && is_below_a_peak(power) =>
            {
                Expr::new(node.ty(), Op::Math(MathFn::FastExp), args.iter().cloned())
            }
            _ => node,
        });
        self.cx.arith.simplify(&expr.substitute(&bindings.iter().cloned().collect()))
    }

    /// Adds to `out` a variable for `value`, which it gives.
    pub fn bind(&mut self, value: Expr, out: &mut Vec<Stmt>) -> Expr {
        if value.is_const() {
            return value;
        }
        let symbol = self.cx.symbols.fresh("value");
        let var = Expr::var(value.ty(), &symbol);
        out.push(Stmt::Let(symbol, value));
        var
    }

    /// Adds an instruction to `out`, and gives its results.
    pub fn issue(
        &mut self,
        operation: Operation,
        operands: Operands,
        results: &[Type],
        out: &mut Vec<Stmt>,
    ) -> Vec<Expr> {
        let results: Vec<_> = results.iter().map(|ty| (self.cx.symbols.fresh("r"), *ty)).collect();
        let values = results.iter().map(|(symbol, ty)| Expr::var(*ty, symbol)).collect();
        let (tiles, mut args): (Vec<_>, Vec<_>) = operands.places.into_iter().unzip();
        args.extend(operands.values);
        out.push(Stmt::Instruction(Instruction { operation, tiles, args, results }));
        values
    }
}

/// Whether a power is a gap below a peak, as `fuse_reductions` makes it. A denormal weight is then beside one of 1.
fn is_below_a_peak(power: &Expr) -> bool {
    match power.parts() {
        (Op::Mul, [gap, rate]) => rate.is_const() && is_below_a_peak(gap),
        (Op::Sub, [_, peak]) => {
            matches!(peak.parts(), (Op::Maximum, [_, least]) if *least == Expr::float(Type::F32, f32::MIN.into()))
        }
        _ => false,
    }
}

/// Of an instruction.
#[derive(Default)]
pub struct Operands {
    /// Tiles, and an offset into each.
    pub places: Vec<(Symbol, Expr)>,
    pub values: Vec<Expr>,
}

impl From<Vec<Expr>> for Operands {
    fn from(values: Vec<Expr>) -> Self {
        Self { places: Vec::new(), values }
    }
}

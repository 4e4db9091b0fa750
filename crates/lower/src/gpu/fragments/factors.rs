//! Decides where the factors of a product are kept, and fills their tiles.

use kallitype_arith::conjuncts;
use kallitype_ir::{Expr, Issuer, MatrixInstruction, Op, Result, Stmt, Symbol, Traits, Type, error};

use super::block::Block;
use super::nest::{Counter, Nest};
use super::product::{Product, is_dense_along};
use super::span::Span;
use super::tile::{CHUNK_BYTES, Tile};
use super::transfer::{Direction, Transfer};
use super::whole::all_false;
use crate::exprs::index_var;

/// A product, with a place for each factor.
#[derive(Clone)]
pub struct Multiplication {
    pub instruction: Option<&'static MatrixInstruction>,
    /// Of the two factors.
    pub types: [Type; 2],
    /// None if the left factor stays in the registers that it is made from.
    pub left: Option<Staged>,
    pub right: Staged,
}

/// A factor in shared memory.
#[derive(Clone)]
pub struct Staged {
    pub tile: Tile,
    /// Whether the depth runs down the tile.
    pub is_transposed: bool,
    /// The slot that the product reads.
    pub slot: Expr,
    /// Unless it is made from registers.
    pub source: Option<Source>,
}

/// How a tile is filled from global memory.
#[derive(Clone)]
pub struct Source {
    pub value: Expr,
    pub conditions: Vec<Expr>,
    /// The rows or the columns.
    pub side: Span,
    pub depth: Span,
    pub is_dense_in_depth: bool,
}

/// A nest's product, arranged as the kernel's rows and columns are.
pub struct Oriented {
    pub product: Product,
    pub rows: Span,
    pub columns: Span,
    pub depth: Span,
}

impl Block<'_> {
    /// The product of a nest with its left factor first, if threads can share it out.
    pub fn oriented(&mut self, nest: &Nest) -> Option<Oriented> {
        let mut product = Product::of(nest)?;
        let local = self.axes.local(nest.target())?;
        let rows = self.rows_of(nest);
        let columns = self.columns(nest, &local.columns);
        if columns.moves(&product.factors[0]) {
            product.factors.reverse();
        }
        let [left, right] = &product.factors;
        let is_read_only =
            |factor: &Expr| !factor.any(|it| it.op().symbol().is_some_and(|it| self.written.contains(it)));
        let is_apart = !columns.moves(left) && !rows.moves(right) && !self.axes.reads_locals(right);
        let has_plain_conditions = !nest.conditions.iter().any(|condition| self.axes.reads_locals(condition));
        if !is_apart || !has_plain_conditions || !product.factors.iter().all(is_read_only) {
            return None;
        }
        let depth = match self.axes.columns_read_by(nest) {
            Some(axes) => self.columns(nest, &axes),
            None => self.padded_depth(&product),
        };
        let is_all_of_depth = depth.counters().count() == product.depth.len();
        (is_all_of_depth && self.unmet_limits(nest).is_empty()).then_some(Oriented { product, rows, columns, depth })
    }

    /// An instruction takes 32 bytes of each row.
    fn padded_depth(&self, product: &Product) -> Span {
        let types = product.instruction(self.cx, self.api).map_or(product.types(), |(_, types)| types);
        let bytes = types.iter().map(|ty| ty.bytes() as i64).min().unwrap_or(1);
        Span::of(
            product.depth.iter().cloned(),
            if self.axes.reads_locals(&product.factors[0]) { self.layout.column_multiple() } else { 1 }
                .max(2 * CHUNK_BYTES / bytes),
        )
    }

    /// Gives each factor a tile. One that changes with the loop `around` gets so many `slots`. `conditions` must hold for
    /// the nest to run.
    pub fn place_factors(
        &mut self,
        nest: &Nest,
        conditions: &[Expr],
        around: Option<&Symbol>,
        slots: i64,
    ) -> Option<Multiplication> {
        let Oriented { product, rows, columns, depth } = self.oriented(nest)?;
        let found = product.instruction(self.cx, self.api).filter(|(it, _)| depth.size % i64::from(it.depth) == 0);
        let (instruction, types) = (found.map(|(it, _)| it), found.map_or(product.types(), |(_, types)| types));
        let is_made_here = self.axes.reads_locals(&product.factors[0]);
        let stays = is_made_here && instruction.is_some_and(|it| it.left.lane_bits == self.layout.of_warp.lane_bits);

        let mut stage = |factor: &Expr, ty: Type, side: &Span| {
            let all = [conditions, &nest.conditions].concat();
            let source =
                (!self.axes.reads_locals(factor)).then(|| self.source(nest, &factor.cast(ty), all, side, &depth));
            let is_transposed =
                source.as_ref().is_some_and(|it| !it.is_dense_in_depth) && instruction.is_none_or(|it| it.transposes);
            let changes = source.as_ref().zip(around).is_some_and(|(source, var)| source.mentions(var));
            let slots = if changes { slots } else { 1 };
            let size = if is_transposed { [side.size, depth.size] } else { [depth.size, side.size] };
            let tile = self.new_tile(ty, size, slots, source.is_some());
            Staged { tile, is_transposed, slot: Expr::index(0), source }
        };
        let left = (!stays).then(|| stage(&product.factors[0], types[0], &rows));
        Some(Multiplication { instruction, types, left, right: stage(&product.factors[1], types[1], &columns) })
    }

    /// Zeros that a boundary condition gives are left out, as those past an edge are. Its clamps then have nothing to do.
    fn source(&mut self, nest: &Nest, value: &Expr, mut conditions: Vec<Expr>, side: &Span, depth: &Span) -> Source {
        let arith = &mut self.cx.arith;
        let mut value = arith.simplify(value);
        let is_zero = |side: &Expr| *side.op() == Op::Const(0);
        while let (Op::Select, [condition, a, b]) = value.parts()
            && !condition.has(Traits::READ)
            && (is_zero(a) || is_zero(b))
        {
            conditions.extend(if is_zero(b) { conjuncts(condition) } else { all_false(arith, condition) });
            value = if is_zero(b) { a } else { b }.clone();
        }
        let mark = arith.mark();
        for Counter { var, most, .. } in nest.counters.iter().rev() {
            arith.assume_loop(var, &Expr::index(0), &Expr::index(*most));
        }
        for condition in &conditions {
            arith.assume(condition);
        }
        let value = arith.simplify(&value);
        arith.rewind(mark);
        let is_dense =
            |span: &Span| span.counters().next().is_some_and(|it| is_dense_along(self.cx, nest, &value, &it.var));
        let is_dense_in_depth = is_dense(depth) || !is_dense(side);
        Source { value, conditions, side: side.clone(), depth: depth.clone(), is_dense_in_depth }
    }

    /// Starts to fill a slot of a tile. `iteration` has the value to use for the variable of the loop around it.
    pub fn fill(&mut self, staged: &Staged, slot: Expr, iteration: Option<(&Symbol, &Expr)>) -> Vec<Stmt> {
        let Some(mut source) = staged.source.clone() else { return Vec::new() };
        if let Some((var, value)) = iteration.filter(|(var, value)| index_var(var) != **value) {
            for expr in source.exprs_mut() {
                *expr = self.cx.arith.substitute(expr, &[(var.clone(), value.clone())]);
            }
        }
        let Source { value, conditions, side, depth, is_dense_in_depth } = source;
        let (across, down) = if staged.is_transposed { (&side, &depth) } else { (&depth, &side) };
        let runs_down = !staged.is_transposed && !is_dense_in_depth;
        let direction = Direction::In(value);
        self.transfer(Transfer { tile: &staged.tile, slot, across, down, runs_down, conditions, direction })
    }

    /// How many slots a nest's Func asks for.
    pub fn slots_wanted(&self, nest: &Nest) -> Result<i64> {
        const USUAL: i64 = 2;
        const MOST: i64 = 16;
        let buffer = nest.target();
        match self.cx.funcs.owner_of(buffer).and_then(|func| func.ring.as_ref()).map(|ring| ring.slots) {
            None => Ok(USUAL),
            Some(Some(slots @ USUAL..=MOST)) => Ok(slots),
            Some(_) => {
                let error = error!(
                    Schedule,
                    "the ring_buffer of the fragment {buffer} must be a constant from {USUAL} to {MOST}"
                );
                Err(self.cx.funcs.blame(buffer, error))
            }
        }
    }
}

impl Multiplication {
    pub fn tiles_mut(&mut self) -> impl Iterator<Item = &mut Staged> {
        self.left.iter_mut().chain([&mut self.right])
    }

    pub fn is_by_groups(&self) -> bool {
        self.instruction.is_some_and(|instruction| instruction.issuer == Issuer::WarpGroup)
    }
}

impl Source {
    fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let digits = self.side.digits.iter_mut().chain(&mut self.depth.digits);
        let extents = digits.flat_map(|digit| &mut digit.counter).map(|counter| &mut counter.extent);
        extents.chain(&mut self.conditions).chain([&mut self.value])
    }

    fn mentions(&self, var: &Symbol) -> bool {
        self.clone().exprs_mut().any(|expr| expr.mentions(var))
    }
}

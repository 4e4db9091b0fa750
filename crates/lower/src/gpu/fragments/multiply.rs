//! The code of a product, once its factors are in place: for warp groups, for warps, or with no instruction.

use kallitype_arith::{add, offset, scale};
use kallitype_ir::{
    Cell, Expr, FragmentLayout, Issuer, MatrixInstruction, Op, Operation, Step, Stmt, Store, Symbol, Type,
};

use super::block::{Block, Operands};
use super::factors::{Multiplication, Oriented, Staged};
use super::nest::Nest;
use super::registers::{ROWS_OF_A_WARP, WARP, WARPS_IN_A_GROUP, moved_by};
use crate::exprs::{all_of, index_var};

/// The most that one instruction of a warp group takes.
const MOST_GROUP_COLUMNS: i64 = 256;
/// Without an instruction, a loop takes so much of the depth at a time, which one load can fetch.
const STEPS_IN_A_TURN: i64 = 4;

/// How a product stands to the code around it.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// Its sums have just been set to zero.
    pub starts_at_zero: bool,
    /// It may still be under way when the next iteration starts.
    pub may_lag: bool,
}

struct Job<'a> {
    nest: &'a Nest,
    oriented: Oriented,
    factors: &'a Multiplication,
}

impl Block<'_> {
    pub fn multiply(&mut self, nest: &Nest, factors: &Multiplication, around: Surroundings, out: &mut Vec<Stmt>) {
        let job = Job { nest, oriented: self.oriented(nest).expect("it has been placed"), factors };
        if let Some(left @ Staged { source: None, .. }) = &factors.left {
            out.push(Stmt::Barrier);
            for own in self.own_cells(&job.oriented.depth) {
                let [row, column] = self.layout.place(&mut self.cx.arith, own);
                let place = left.tile.offset(&mut self.cx.arith, &left.slot, &column, &row);
                let value = self.left_factor(&job, own).cast(left.tile.ty);
                out.push(Stmt::Store(Store::plain(&left.tile.buffer, vec![place], value)));
            }
            self.publish(factors.is_by_groups(), out);
        }
        match factors.instruction {
            Some(instruction) if instruction.issuer == Issuer::Warp => self.by_warps(&job, instruction, out),
            Some(instruction) => self.by_groups(&job, instruction, around, out),
            None => self.by_threads(&job, out),
        }
    }

    /// A barrier, after which products can read what was stored in their tiles.
    pub fn publish(&mut self, is_for_groups: bool, out: &mut Vec<Stmt>) {
        if is_for_groups {
            self.issue(Operation::PublishTiles, Operands::default(), &[], out);
        }
        out.push(Stmt::Barrier);
    }

    /// Waits for the products that a loop has left under way.
    pub fn finish_products(&mut self, nest: &Nest, out: &mut Vec<Stmt>) {
        let cells = self.own_cells(&self.columns(nest, &self.axes.columns_of(nest)));
        let sums = cells.iter().map(|own| self.register(nest.target(), *own)).collect();
        let sums = self.pass_through(Operation::AwaitProducts { pending: 0 }, sums, out);
        out.extend(cells.iter().zip(sums).map(|(own, sum)| self.assign(nest.target(), *own, sum)));
    }

    fn pass_through(&mut self, operation: Operation, values: Vec<Expr>, out: &mut Vec<Stmt>) -> Vec<Expr> {
        let types: Vec<Type> = values.iter().map(Expr::ty).collect();
        self.issue(operation, values.into(), &types, out)
    }

    /// One of the thread's elements of a left factor that is made from registers, with zero for junk.
    fn left_factor(&mut self, job: &Job<'_>, own: Cell) -> Expr {
        let Oriented { product, rows, depth, .. } = &job.oriented;
        let value = self.value_at(&product.factors[0], [rows, depth], own);
        let counters = self.counters_at([rows, depth], own, false);
        let limits = depth.limits().into_iter().chain(job.nest.conditions.iter().cloned());
        let limits: Vec<Expr> = limits.map(|limit| self.with_registers(&limit, &counters, own)).collect();
        let is_real = all_of(&mut self.cx.arith, &limits);
        // Rounding comes last, so that it can take two values at once.
        let unrounded = match value.parts() {
            (Op::Cast, [wide]) if wide.ty() == Type::F32 && value.ty() == job.factors.types[0] => wide,
            _ => &value,
        };
        self.cx.arith.select(&is_real, unrounded, &Expr::number(unrounded.ty(), 0))
    }

    /// The thread's words of the piece of such a factor that starts at `corner`.
    fn packed(&mut self, job: &Job<'_>, layout: &FragmentLayout, corner: Cell, out: &mut Vec<Stmt>) -> Vec<Expr> {
        let mut words = Vec::new();
        for pair in cells_of(layout, corner).chunks(2) {
            let values: Vec<Expr> = pair.iter().map(|own| self.left_factor(job, *own).cast(Type::F32)).collect();
            words.extend(self.issue(Operation::Pack(job.factors.types[0]), values.into(), &[Type::U32], out));
        }
        words
    }

    fn by_groups(
        &mut self,
        job: &Job<'_>,
        instruction: &'static MatrixInstruction,
        around: Surroundings,
        out: &mut Vec<Stmt>,
    ) {
        let Job { nest, oriented: Oriented { columns, depth, .. }, factors } = job;
        let steps: Vec<i64> = (0..depth.size).step_by(instruction.depth.into()).collect();
        let mut pieces = Vec::new();
        for row in self.bands() {
            for column in (0..columns.size).step_by(MOST_GROUP_COLUMNS as usize) {
                let across = (column..columns.size.min(column + MOST_GROUP_COLUMNS))
                    .step_by(instruction.sums.size().column as usize);
                let cells: Vec<Cell> =
                    across.flat_map(|column| cells_of(&instruction.sums, Cell { row, column })).collect();
                pieces.push(cells);
            }
        }
        let cells = pieces.concat();
        let mut registers = Vec::new();
        for (row, column) in pieces.iter().flat_map(|cells| steps.iter().map(|step| (cells[0].row, *step))) {
            if factors.left.is_none() {
                registers.extend(self.packed(job, &instruction.left, Cell { row, column }, out));
            }
        }
        let word_count = registers.len();
        if !around.starts_at_zero {
            registers.extend(cells.iter().map(|own| self.register(nest.target(), *own)));
        }
        let mut words = self.pass_through(Operation::OfferRegisters, registers, out);
        let mut old_sums = words.split_off(word_count).into_iter();
        let mut words = words.into_iter();

        let group = self.cx.arith.div(&self.layout.thread, &Expr::index(WARP * WARPS_IN_A_GROUP));
        let group_row = scale(&group, ROWS_OF_A_WARP * WARPS_IN_A_GROUP);
        let shared: Vec<_> =
            factors.left.iter().chain([&factors.right]).map(|it| it.tile.description(it.is_transposed)).collect();
        let mut all_sums = Vec::new();
        for piece in &pieces {
            let mut sums: Vec<Expr> = old_sums.by_ref().take(piece.len()).collect();
            for step in &steps {
                let left = factors.left.iter().map(|left| (left, offset(&group_row, piece[0].row)));
                let sides = left.chain([(&factors.right, Expr::index(piece[0].column))]);
                let places = sides.map(|(staged, side)| {
                    let [across, down] = staged.position(side, Expr::index(*step));
                    (
                        staged.tile.buffer.clone(),
                        staged.tile.plain_offset(&mut self.cx.arith, &staged.slot, &across, &down),
                    )
                });
                let places = places.collect();
                let values = words.by_ref().take(word_count / pieces.len() / steps.len()).chain(sums).collect();
                let operation = Operation::StartProduct { instruction, factors: factors.types, shared: shared.clone() };
                sums = self.issue(operation, Operands { places, values }, &vec![instruction.sum; piece.len()], out);
            }
            all_sums.extend(sums);
        }
        self.issue(Operation::CommitProducts, Operands::default(), &[], out);
        let sums = self.pass_through(Operation::AwaitProducts { pending: around.may_lag.into() }, all_sums, out);
        out.extend(cells.iter().zip(sums).map(|(own, sum)| self.assign(nest.target(), *own, sum)));
    }

    fn by_warps(&mut self, job: &Job<'_>, instruction: &'static MatrixInstruction, out: &mut Vec<Stmt>) {
        let Job { nest, oriented: Oriented { columns, depth, .. }, factors } = job;
        let width = instruction.sums.size().column;
        let operation = Operation::Multiply { instruction, factors: factors.types };
        for step in (0..depth.size).step_by(instruction.depth.into()) {
            let mut lefts = Vec::new();
            for row in self.bands() {
                let first_row = offset(&self.layout.warp_row(&mut self.cx.arith), row);
                let words = match &factors.left {
                    Some(left) => self.load_blocks(left, instruction.left.element_bits, first_row, step, out),
                    None => self.packed(job, &instruction.left, Cell { row, column: step }, out),
                };
                lefts.push((row, words));
            }
            // One load has the right factors of two instructions.
            let bits = [instruction.right.element_bits, &[Step::Down(width as u16)]].concat();
            for first in (0..columns.size).step_by(2 * width as usize) {
                let rights = self.load_blocks(&factors.right, &bits, Expr::index(first), step, out);
                for (column, right) in [first, first + width].into_iter().zip(rights.chunks(2)) {
                    for (row, left) in &lefts {
                        let cells = cells_of(&instruction.sums, Cell { row: *row, column });
                        let old = cells.iter().map(|own| self.register(nest.target(), *own));
                        let values: Vec<Expr> = left.iter().chain(right).cloned().chain(old).collect();
                        let sums =
                            self.issue(operation.clone(), values.into(), &vec![instruction.sum; cells.len()], out);
                        out.extend(cells.iter().zip(sums).map(|(own, sum)| self.assign(nest.target(), *own, sum)));
                    }
                }
            }
        }
    }

    /// Four words of a factor, which the last two of `element_bits` tell apart.
    fn load_blocks(
        &mut self,
        staged: &Staged,
        element_bits: &[Step],
        side: Expr,
        depth: i64,
        out: &mut Vec<Stmt>,
    ) -> Vec<Expr> {
        const BLOCK_ROWS: i64 = 8;
        let arith = &mut self.cx.arith;
        let block = arith.div(&self.layout.thread, &Expr::index(BLOCK_ROWS));
        let [down, across] = moved_by(arith, &block, &element_bits[element_bits.len() - 2..]);
        let [across, down] = staged.position(add(&side, &down), offset(&across, depth));
        let down = add(&down, &arith.rem(&self.layout.thread, &Expr::index(BLOCK_ROWS)));
        let places = vec![(staged.tile.buffer.clone(), staged.tile.offset(arith, &staged.slot, &across, &down))];
        let operation = Operation::LoadBlocks { element: staged.tile.ty, transposed: staged.is_transposed };
        self.issue(operation, Operands { places, values: Vec::new() }, &[Type::U32; 4], out)
    }

    fn by_threads(&mut self, job: &Job<'_>, out: &mut Vec<Stmt>) {
        let Job { nest, oriented: Oriented { product, columns, depth, .. }, factors } = job;
        let left = factors.left.as_ref().expect("only an instruction takes it from registers");
        let turn = self.cx.symbols.fresh("turn");
        let [begin, end] = [0, depth.size / STEPS_IN_A_TURN].map(Expr::index);
        let mark = self.cx.arith.mark();
        self.cx.arith.assume_loop(&turn, &begin, &end);
        let rows = self.layout.own_rows();
        let own_columns = self.layout.own_columns(columns.size);
        let mut body = Vec::new();
        let lefts = self.load_chunks(left, &rows, 0, &turn, &mut body);
        let rights = self.load_chunks(&factors.right, &own_columns, 1, &turn, &mut body);
        for step in 0..STEPS_IN_A_TURN as usize {
            for (row, left) in rows.iter().zip(&lefts) {
                for (column, right) in own_columns.iter().zip(&rights) {
                    let own = Cell { row: *row, column: *column };
                    let term = Expr::binary(Op::Mul, &left[step].cast(product.sum), &right[step].cast(product.sum));
                    body.push(self.assign(
                        nest.target(),
                        own,
                        Expr::binary(Op::Add, &self.register(nest.target(), own), &term),
                    ));
                }
            }
        }
        self.cx.arith.rewind(mark);
        out.push(Stmt::serial(&turn, &begin, &end, body));
    }

    /// For each of the thread's rows (`side` 0) or columns (1), a factor's values in one turn.
    fn load_chunks(
        &mut self,
        staged: &Staged,
        own: &[i64],
        side: usize,
        turn: &Symbol,
        out: &mut Vec<Stmt>,
    ) -> Vec<Vec<Expr>> {
        let first = self.layout.place(&mut self.cx.arith, Cell::default())[side].clone();
        let mut all = Vec::new();
        for position in own {
            let mut values = Vec::new();
            for step in 0..STEPS_IN_A_TURN {
                let [across, down] =
                    staged.position(offset(&first, *position), offset(&scale(&index_var(turn), STEPS_IN_A_TURN), step));
                let value = staged.tile.read(&mut self.cx.arith, &staged.slot, &across, &down);
                values.push(self.bind(value, out));
            }
            all.push(values);
        }
        all
    }

    /// The first row of each repeat of the warps.
    fn bands(&self) -> Vec<i64> {
        (0..self.layout.bands).map(|band| band * self.layout.band_rows()).collect()
    }
}

impl Staged {
    /// Where an element is, across and down the tile.
    fn position(&self, side: Expr, depth: Expr) -> [Expr; 2] {
        if self.is_transposed { [side, depth] } else { [depth, side] }
    }
}

/// A thread's elements of a piece that has this layout, in the order of an instruction's operands.
fn cells_of(layout: &FragmentLayout, corner: Cell) -> Vec<Cell> {
    let moved = |cell: Cell| Cell { row: corner.row + cell.row, column: corner.column + cell.column };
    (0..layout.elements()).map(|element| moved(layout.cell(0, element))).collect()
}

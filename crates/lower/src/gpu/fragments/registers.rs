//! Which elements of a kernel's matrices each thread has.

use kallitype_arith::{Linear, Simplifier, offset};
use kallitype_ir::{Cell, Expr, FragmentLayout, Issuer, MATRIX_INSTRUCTIONS, Result, Step, error};

use super::axes::Axes;
use super::nest::Item;
use super::product::{Product, is_dense_along};
use super::span::rounded_up;
use crate::context::Context;
use crate::exprs::index_var;
use crate::gpu::grid::Grid;

pub const WARP: i64 = 32;
pub const WARPS_IN_A_GROUP: i64 = 4;
const MOST_WARPS: i64 = 8;
/// Of each layout.
pub const ROWS_OF_A_WARP: i64 = 16;
/// Any matrix can then be a left factor.
const COLUMN_MULTIPLE: i64 = 16;
/// With more of a matrix than this, a thread has too few registers for the rest.
const USUAL_ELEMENTS: i64 = 128;

/// Without an instruction, a thread does best with as many rows as columns. In this layout it has runs of four of each,
/// which it loads whole if the factors have their depth outermost.
const IN_RUNS: FragmentLayout = FragmentLayout {
    lane_bits: &[Step::Across(4), Step::Across(8), Step::Across(16), Step::Across(32), Step::Down(4)],
    element_bits: &[Step::Across(1), Step::Across(2), Step::Down(1), Step::Down(2), Step::Down(8)],
};
/// In this one, neighbouring lanes have neighbouring columns, whose runs along the depth are in different banks.
const INTERLEAVED: FragmentLayout = FragmentLayout {
    lane_bits: &[Step::Across(1), Step::Across(2), Step::Across(4), Step::Across(8), Step::Down(1)],
    element_bits: &[Step::Down(2), Step::Down(4), Step::Down(8)],
};

/// A warp's layout, repeated across, down the warps, and then down again.
pub struct Layout {
    pub of_warp: FragmentLayout,
    pub warps: i64,
    /// How many times the warps are repeated.
    pub bands: i64,
    pub thread: Expr,
}

impl Layout {
    pub fn choose(cx: &Context, grid: &Grid, axes: &Axes, items: &[Item]) -> Result<Self> {
        let products: Vec<_> = Item::nests(items).into_iter().filter_map(|it| Some((it, Product::of(it)?))).collect();
        let instructions: Vec<_> =
            products.iter().filter_map(|(_, it)| Some(it.instruction(cx, grid.api)?.0)).collect();
        let columns = axes.locals.iter().filter(|local| !local.columns.is_empty()).map(|it| axes.size(&it.columns));
        let columns: Vec<i64> = columns.collect();
        let has_runs = products.iter().all(|(nest, product)| {
            let mut across = nest.counters.iter().filter(|it| nest.is_pure(&it.var) && !axes.is_row(&it.var));
            across.any(|counter| product.factors.iter().any(|factor| is_dense_along(cx, nest, factor, &counter.var)))
        });
        let of_warp = match instructions.first() {
            Some(instruction) => instruction.sums,
            None if has_runs && columns.iter().all(|count| count % IN_RUNS.size().column == 0) => IN_RUNS,
            None => INTERLEAVED,
        };
        debug_assert!(MATRIX_INSTRUCTIONS.iter().all(|each| each.sums == MATRIX_INSTRUCTIONS[0].sums));

        let has_groups = instructions.iter().any(|instruction| instruction.issuer == Issuer::WarpGroup);
        let least = if has_groups { WARPS_IN_A_GROUP } else { 1 };
        let strips = rounded_up(axes.size(&axes.rows), ROWS_OF_A_WARP * least) / ROWS_OF_A_WARP;
        let elements = |warps: i64| strips / warps * columns.iter().sum::<i64>() * ROWS_OF_A_WARP / WARP;
        let most = if has_groups && strips == 3 * WARPS_IN_A_GROUP { strips } else { MOST_WARPS };
        let mut warps = (1..=most).rev().find(|warps| strips % warps == 0 && warps % least == 0).unwrap_or(least);
        // Each warp loads all of the right factor, so fewer of them load less.
        if !instructions.is_empty() && !has_groups && warps == MOST_WARPS && elements(warps / 2) <= USUAL_ELEMENTS {
            warps /= 2;
        }
        if elements(warps) > 4 * USUAL_ELEMENTS {
            let (label, count) = (&grid.label, elements(warps));
            return Err(error!(
                Schedule,
                "the fragments of {label} need {count} registers of a thread; use smaller tiles"
            ));
        }
        Ok(Self { of_warp, warps, bands: strips / warps, thread: index_var(&grid.threads.ids[0]) })
    }

    pub fn threads(&self) -> i64 {
        WARP * self.warps
    }

    pub fn band_rows(&self) -> i64 {
        ROWS_OF_A_WARP * self.warps
    }

    pub fn rows(&self) -> i64 {
        self.band_rows() * self.bands
    }

    pub fn column_multiple(&self) -> i64 {
        self.of_warp.size().column.max(COLUMN_MULTIPLE)
    }

    /// A thread's rows, from its first.
    pub fn own_rows(&self) -> Vec<i64> {
        self.repeated(|cell| cell.row, self.band_rows(), self.rows())
    }

    /// Its columns of so many.
    pub fn own_columns(&self, columns: i64) -> Vec<i64> {
        self.repeated(|cell| cell.column, self.of_warp.size().column, columns)
    }

    fn repeated(&self, pick: impl Fn(Cell) -> i64, period: i64, end: i64) -> Vec<i64> {
        let mut once: Vec<i64> = (0..self.of_warp.elements()).map(|at| pick(self.of_warp.cell(0, at))).collect();
        once.sort_unstable();
        once.dedup();
        (0..end / period).flat_map(|turn| once.iter().map(move |at| turn * period + at)).collect()
    }

    /// The first row of the thread's warp.
    pub fn warp_row(&self, arith: &mut Simplifier) -> Expr {
        kallitype_arith::scale(&arith.div(&self.thread, &Expr::index(WARP)), ROWS_OF_A_WARP)
    }

    /// The row and the column of one of the thread's elements.
    pub fn place(&self, arith: &mut Simplifier, own: Cell) -> [Expr; 2] {
        let [row, column] = moved_by(arith, &self.thread, self.of_warp.lane_bits);
        [offset(&kallitype_arith::add(&row, &self.warp_row(arith)), own.row), offset(&column, own.column)]
    }

    /// The bits of a lane's number in which those that share a row differ.
    pub fn bits_along_a_row(&self) -> impl Iterator<Item = usize> {
        let steps = self.of_warp.lane_bits.iter().enumerate();
        steps.filter(|(_, step)| matches!(step, Step::Across(_))).map(|(bit, _)| bit)
    }
}

/// How far down and across the low bits of `number` move.
pub fn moved_by(arith: &mut Simplifier, number: &Expr, bits: &[Step]) -> [Expr; 2] {
    let doubles = |a: &Step, b: &Step| match (*a, *b) {
        (Step::Down(a), Step::Down(b)) | (Step::Across(a), Step::Across(b)) => b == 2 * a,
        _ => false,
    };
    let [mut down, mut across] = [Linear::default(), Linear::default()];
    let mut unit = 1;
    for field in bits.chunk_by(doubles) {
        let values = 1 << field.len();
        let above = arith.div(number, &Expr::index(unit));
        let value = arith.rem(&above, &Expr::index(values));
        match field[0] {
            Step::Down(step) => down = down.plus(&value, step.into()),
            Step::Across(step) => across = across.plus(&value, step.into()),
        }
        unit *= values;
    }
    [down.to_index(), across.to_index()]
}

//! Chooses the tile of a product that a block computes.
//!
//! A large tile loads each factor least often. A small one keeps every multiprocessor busy, wastes less past the edges,
//! and leaves room for a second block to work while the first starts or ends.

use kallitype_ir::Issuer;

use crate::analysis::{ceil_div, ceil_power_of_two};
use crate::machine::{Card, KIB};

const ROWS: [i64; 4] = [32, 64, 128, 256];
const COLUMNS: [i64; 5] = [16, 32, 64, 128, 256];
/// Of one step, where an instruction takes it: a row of a tile that covers all the banks.
const DEPTH_BYTES: i64 = 128;
const PLAIN_DEPTH: i64 = 32;
/// Steps of half the depth are taken if they leave no more than this share of the terms, counting the padding.
const WORTHWHILE_SHARE: f64 = 0.8;
/// The 16-bit results in a vector.
const ALIGNED_RUN: i64 = 8;
const MOST_SLOTS: i64 = 4;
const MOST_THREADS: i64 = 256;
/// What a thread needs beside its sums, and the most of those.
const OTHER_REGISTERS: f64 = 56.0;
/// Without an instruction it also holds some steps of each factor.
const FACTOR_REGISTERS: f64 = 48.0;
const MOST_SUMS: i64 = 128;
/// The driver keeps this of each block's shared memory.
const RESERVED_BYTES: f64 = KIB;

/// What a multiprocessor gets from the second cache in a cycle, when all ask.
const CACHE_BYTES_PER_CYCLE: f64 = 56.0;
const OPERATIONS_PER_CYCLE: f64 = 128.0;
/// From a block's start to its first product, and from its last to its end.
const LATENCY_CYCLES: f64 = 3000.0;
/// A block by itself takes at least this long for a step, divided by how many are fetched ahead.
const FETCH_CYCLES: f64 = 1600.0;

/// The sizes of a batch of products. A side may have several dimensions, innermost first.
pub struct Shape {
    pub rows: Vec<i64>,
    pub columns: Vec<i64>,
    pub depth: Vec<i64>,
    /// Whether the result is dense along its first row dimension, and not its first column dimension.
    pub is_turned: bool,
    pub batch: f64,
    pub issuer: Option<Issuer>,
    pub factor_bytes: i64,
    /// How many products each point of the result has, what it costs after them, and its size.
    pub products: i64,
    pub final_operations: f64,
    pub result_bytes: f64,
    /// The most shared memory that a block may take.
    pub block_bytes: f64,
}

/// How much of each dimension a block takes at once.
pub struct Tiling {
    pub rows: Vec<i64>,
    pub columns: Vec<i64>,
    pub depth: Vec<i64>,
    pub slots: i64,
    /// Into how many sums of their own the steps are divided, so that there are enough blocks.
    pub strips: i64,
    pub cycles: f64,
}

impl Shape {
    pub fn best_tiling(&self, card: &Card, may_divide: bool) -> Option<Tiling> {
        let mut all = Vec::new();
        for rows in ROWS {
            for columns in COLUMNS {
                for slots in (2..=MOST_SLOTS).rev() {
                    let strips = (0..if may_divide { 8 } else { 1 }).map(|power| 1 << power);
                    all.extend(strips.filter_map(|strips| self.tiling(card, [rows, columns], slots, strips)));
                }
            }
        }
        all.into_iter().min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }

    /// The same products, transposed.
    pub fn turned(&self) -> Self {
        Self {
            rows: self.columns.clone(),
            columns: self.rows.clone(),
            depth: self.depth.clone(),
            is_turned: !self.is_turned,
            ..*self
        }
    }

    /// Of one multiprocessor.
    fn products_per_cycle(&self, rows: i64, columns: i64) -> f64 {
        match self.issuer {
            Some(Issuer::WarpGroup) => 4096.0 / self.factor_bytes as f64,
            Some(Issuer::Warp) => 1536.0 / self.factor_bytes as f64,
            // The rest of the time goes on loading the factors.
            None => OPERATIONS_PER_CYCLE / (1.0 + 24.0 / columns as f64 + 8.0 / rows as f64),
        }
    }

    /// How many terms of each sum one step has.
    fn step_depth(&self) -> i64 {
        let whole = self.depth.iter().fold(1u64, |all, extent| all.saturating_mul(extent.unsigned_abs()));
        let least = 32 / self.factor_bytes;
        let most = if self.issuer.is_some() { DEPTH_BYTES / self.factor_bytes } else { PLAIN_DEPTH };
        let usual = (whole.min(1024).next_power_of_two() as i64).clamp(least, most.max(least));
        let padded = |depth: i64| shared_out(&self.depth, depth).1 * depth as f64;
        let half = usual / 2;
        if half > least && padded(half) <= WORTHWHILE_SHARE * padded(usual) { half } else { usual }
    }

    fn tiling(&self, card: &Card, [rows, columns]: [i64; 2], slots: i64, strips: i64) -> Option<Tiling> {
        let threads = (2 * rows).min(MOST_THREADS);
        let sums = rows * columns * self.products / threads;
        if sums > MOST_SUMS || rows < 64 && self.issuer == Some(Issuer::WarpGroup) {
            return None;
        }
        let depth = self.step_depth();
        let [of_rows, of_columns] = if self.is_turned { [in_runs, shared_out] } else { [shared_out, in_runs] };
        let sides = [of_rows(&self.rows, rows), of_columns(&self.columns, columns), shared_out(&self.depth, depth)];
        let [row_tiles, column_tiles, steps] = sides.each_ref().map(|(_, count)| *count);
        let steps = (steps / strips as f64).ceil();
        let step_bytes = ((rows + columns) * depth * self.factor_bytes) as f64;
        let larger_ring = (rows.max(columns) * depth * self.factor_bytes * slots) as f64;
        let result_bytes = (rows * columns) as f64 * if strips > 1 { 4.0 } else { self.result_bytes };
        let shared_bytes = step_bytes * slots as f64 + (result_bytes - larger_ring).max(0.0) + RESERVED_BYTES;
        let registers = sums as f64 + OTHER_REGISTERS + if self.issuer.is_some() { 0.0 } else { FACTOR_REGISTERS };
        let by_registers = card.registers / (threads as f64 * registers);
        let room = (card.shared_bytes / shared_bytes).min(by_registers).floor();
        if room < 1.0 || shared_bytes > self.block_bytes || strips > 1 && steps < 2.0 * MOST_SLOTS as f64 {
            return None;
        }

        let blocks = row_tiles * column_tiles * self.batch * strips as f64;
        let blocks_each = (blocks / card.multiprocessors).ceil();
        let together = room.min(blocks_each);
        let multiplying = (rows * columns * depth) as f64 / self.products_per_cycle(rows, columns);
        let step =
            multiplying.max(step_bytes / CACHE_BYTES_PER_CYCLE).max(FETCH_CYCLES / (slots - 1) as f64 / together);
        let finishing = (rows * columns) as f64 * self.final_operations / OPERATIONS_PER_CYCLE
            + result_bytes / CACHE_BYTES_PER_CYCLE;
        let mut cycles = blocks_each * (self.products as f64 * steps * step + (finishing + LATENCY_CYCLES) / together);
        if strips > 1 {
            cycles += 2.0 * LATENCY_CYCLES + blocks * result_bytes / card.memory_bytes_per_cycle;
        }
        let [rows, columns, depth] = sides.map(|(parts, _)| parts);
        Some(Tiling { rows, columns, depth, slots, strips, cycles })
    }
}

/// Powers of two, one for each of `extents`, whose product is the power of two `size`; and how many such tiles cover
/// those. Of the ways that need the fewest, it gives the one with the most in the inner dimensions.
pub fn shared_out(extents: &[i64], size: i64) -> (Vec<i64>, f64) {
    let [first, rest @ ..] = extents else { return (Vec::new(), 1.0) };
    let powers = if rest.is_empty() { size.ilog2() } else { 0 }..=size.ilog2();
    let ways = powers.rev().map(|power| {
        let (mut parts, count) = shared_out(rest, size >> power);
        parts.insert(0, 1 << power);
        (parts, count * ceil_div(*first, 1 << power) as f64)
    });
    ways.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a way")
}

/// The same, with so much of the first that a store is a whole vector, or else covers a whole sector of the cache.
fn in_runs(extents: &[i64], size: i64) -> (Vec<i64>, f64) {
    let run = if extents[0] % ALIGNED_RUN == 0 { ALIGNED_RUN } else { 2 * ALIGNED_RUN };
    let run = run.min(size).min(ceil_power_of_two(extents[0]));
    let (mut parts, count) = shared_out(&[&[ceil_div(extents[0], run)], &extents[1..]].concat(), size / run);
    parts[0] *= run;
    (parts, count)
}

/// The columns of a block, where `width` of them are shared evenly among the fewest blocks that have at `most` so many.
pub fn block_width(width: i64, most: i64) -> i64 {
    let share = ceil_div(width, ceil_div(width, most));
    ceil_power_of_two(share).max(COLUMNS[0])
}

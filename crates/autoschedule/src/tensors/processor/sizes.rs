//! Chooses the block of sums that the registers hold, and the tile of blocks that a task computes.

use crate::analysis::ceil_div;
use crate::machine::Machine;

/// Vector multiplications and loads that a core starts in a cycle, and how many cycles the first take.
const PRODUCTS_PER_CYCLE: f64 = 2.0;
const LOADS_PER_CYCLE: f64 = 2.0;
const PRODUCT_LATENCY: f64 = 5.0;
/// What a step's loads take from its multiplications, though they have ports of their own.
const CYCLES_PER_LOAD: f64 = 0.05;
const MOST_VECTORS: i64 = 4;
const MOST_ROWS: i64 = 14;

/// To read a vector from memory and pack it, into the second cache or beyond.
const NEAR_PACKING_CYCLES: f64 = 8.0;
const FAR_PACKING_CYCLES: f64 = 16.0;
/// The share of a task that the other cores are expected to wait for the last.
const STRAGGLING: f64 = 0.2;
const TASK_CYCLES: f64 = 2000.0;

#[derive(Clone, Copy)]
pub struct Block {
    pub lanes: i64,
    pub vectors: i64,
    pub rows: i64,
}

impl Block {
    /// The fastest for so many `columns` and `rows`, with one of these counts of `vectors`.
    pub fn best(machine: &Machine, lanes: i64, [columns, rows]: [i64; 2], vectors: Option<i64>) -> Self {
        let mut all = Vec::new();
        for vectors in vectors.map_or(1..=MOST_VECTORS, |only| only..=only) {
            // Beside the sums are a step of the panel, a value of the left factor, and a product.
            let most_rows = (machine.vector_registers as i64 - vectors - 2) / vectors;
            all.extend((1..=most_rows.min(MOST_ROWS).min(rows)).map(|rows| Self { lanes, vectors, rows }));
        }
        // A block that is wider than the result has masks.
        let cycles = |it: &Self| {
            let masking = if it.columns() > columns { 1.5 } else { 1.0 };
            (ceil_div(columns, it.columns()) * ceil_div(rows, it.rows)) as f64 * it.step_cycles() * masking
        };
        all.into_iter().min_by(|a, b| cycles(a).total_cmp(&cycles(b))).expect("there is one of a single row")
    }

    pub fn columns(&self) -> i64 {
        self.lanes * self.vectors
    }

    fn step_cycles(&self) -> f64 {
        let loads = (self.rows + self.vectors) as f64;
        let products = (self.rows * self.vectors) as f64;
        (products / PRODUCTS_PER_CYCLE).max(loads / LOADS_PER_CYCLE).max(PRODUCT_LATENCY) + loads * CYCLES_PER_LOAD
    }
}

/// The sizes of a batch of products. A side may have several dimensions, of which the first is counted in blocks.
pub struct Shape {
    pub block: Block,
    pub columns: Vec<i64>,
    pub rows: Vec<i64>,
    pub batch: f64,
    /// Those of one strip, and how many strips there are.
    pub steps: f64,
    pub strips: f64,
    /// Whether each task packs its own part of each factor.
    pub packs: [bool; 2],
}

/// How much of each dimension of one side a task takes, how many blocks that is, and how many such parts there are.
#[derive(Clone)]
pub struct Part {
    pub sizes: Vec<i64>,
    blocks: f64,
    count: f64,
}

impl Shape {
    /// The columns and the rows of a task. Large tiles pack least, and small ones share the work out evenly.
    pub fn best_tile(&self, machine: &Machine) -> [Part; 2] {
        let all_rows = parts(&self.rows, machine.cores as i64);
        let mut tiles = Vec::new();
        for columns in parts(&self.columns, machine.cores as i64) {
            tiles.extend(
                all_rows.iter().map(|rows| (self.cycles(machine, &columns, rows), [columns.clone(), rows.clone()])),
            );
        }
        tiles.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("each side has a part").1
    }

    fn cycles(&self, machine: &Machine, columns: &Part, rows: &Part) -> f64 {
        let caches = &machine.caches;
        let left_vectors = rows.blocks * self.block.rows as f64 * self.steps / self.block.lanes as f64;
        let left_bytes = left_vectors * machine.vector_bytes as f64;
        if left_bytes > (caches.l3_bytes / machine.cores).max(caches.l2_bytes) / 2.0 && rows.blocks > 1.0 {
            return f64::INFINITY;
        }
        let left =
            left_vectors * if left_bytes > caches.l2_bytes / 2.0 { FAR_PACKING_CYCLES } else { NEAR_PACKING_CYCLES };
        let right = columns.blocks * self.block.vectors as f64 * self.steps * FAR_PACKING_CYCLES;
        let packing: f64 = [left, right].iter().zip(self.packs).filter(|(_, packs)| *packs).map(|(it, _)| it).sum();
        let multiplying = columns.blocks * rows.blocks * self.steps * self.block.step_cycles();
        let turns = (columns.count * rows.count * self.batch / machine.cores).ceil();
        (turns + STRAGGLING) * (self.strips * (multiplying + packing) + TASK_CYCLES)
    }
}

/// Each way to take the inner dimensions whole, a share of the next, and one of the rest.
fn parts(extents: &[i64], cores: i64) -> Vec<Part> {
    let mut found = Vec::new();
    for (dim, extent) in extents.iter().copied().enumerate() {
        let shares = (0..=extent.max(1).ilog2() + 1).flat_map(|power| [1, 3, cores].map(|odd| odd << power));
        let mut sizes: Vec<i64> = shares.map(|shares| ceil_div(extent.max(1), shares)).collect();
        sizes.sort_unstable();
        sizes.dedup();
        for size in sizes {
            let sizes: Vec<i64> = [&extents[..dim], &[size], &vec![1; extents.len() - dim - 1]].concat();
            let count = extents.iter().zip(&sizes).map(|(extent, size)| ceil_div(*extent, *size) as f64).product();
            found.push(Part { blocks: sizes.iter().map(|size| *size as f64).product(), count, sizes });
        }
    }
    found
}

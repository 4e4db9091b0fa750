//! The distinct operations and accesses of one block of a stage.

use smallvec::SmallVec;

use super::affine::Affine;
use super::span::{Region, Span};
use super::var_set::{VarId, VarSet};

/// From this many gathers on, a block may be better off with no more lanes than 32-bit elements have.
const MANY_GATHERS: usize = 4;

#[derive(Debug, Default)]
pub struct Work {
    pub operations: Vec<Operations>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    /// The loads of each source, merged where they move together.
    pub reads: Vec<Access>,
    pub distinct_values: usize,
    /// How many nodes of expressions were looked at to find those.
    pub visited_nodes: usize,
    /// How many values are live at once on average, if they are computed in order.
    pub mean_live_values: f64,
    /// The values that go long between uses, and those uses: the stores and loads if no register can keep them.
    pub spill_stores: f64,
    pub spill_loads: f64,
    /// The variables along which something is clamped, so that their loops have borders.
    pub clamped: VarSet,
    pub has_64_bit_types: bool,
}

/// The operations that depend on the same variables.
#[derive(Debug, Default)]
pub struct Operations {
    pub varies: VarSet,
    /// As [`Access::divided`].
    pub divided: VarSet,
    /// Instructions, for elements of 1, 2, 4 and 8 bytes.
    pub by_width: [f64; 4],
    /// Those of them that are on floats.
    pub floats: f64,
    /// Those of these that make up a division or a function.
    pub functions: f64,
    /// Instructions on coordinates, which a processor mostly folds into addresses.
    pub indexing: f64,
}

/// A load or a store.
#[derive(Clone, Debug)]
pub struct Access {
    /// A position in [`Graph::nodes`](super::Graph::nodes).
    pub source: usize,
    pub is_store: bool,
    pub element_bytes: i64,
    pub coordinates: SmallVec<[Affine; 4]>,
    /// The variables that its address depends on.
    pub varies: VarSet,
    /// Those that it depends on only through a division, so that neighbouring lanes share a value.
    pub divided: VarSet,
    /// Those along which it follows no pattern, as in a gather.
    pub irregular: VarSet,
    /// For each dimension, how many loads of the block differ from this one only there, itself included.
    pub neighbours: SmallVec<[u16; 4]>,
}

impl Access {
    /// What it touches while the variables run over `ranges`, away from any boundary that wraps.
    pub fn touched(&self, ranges: &[Span]) -> Region {
        self.coordinates.iter().map(|coordinate| coordinate.span(ranges)).collect()
    }

    /// What the compiler has to compute for it while the variables run over `ranges`.
    pub fn required(&self, ranges: &[Span]) -> Region {
        self.coordinates.iter().map(|coordinate| coordinate.required_span(ranges)).collect()
    }

    /// Whether the two are of one source, and differ only by constants and slack.
    pub fn moves_with(&self, other: &Self) -> bool {
        self.source == other.source && self.coordinates.iter().zip(&other.coordinates).all(|(a, b)| a.terms == b.terms)
    }

    /// The first dimension whose coordinate is linear in `var`.
    pub fn dim_along(&self, var: VarId) -> Option<usize> {
        self.coordinates.iter().position(|coordinate| coordinate.moves_with(var))
    }
}

impl Operations {
    /// The instructions on values, of all widths.
    pub fn arithmetic(&self) -> f64 {
        self.by_width.iter().sum()
    }
}

impl Work {
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.loads.iter().chain(&self.stores)
    }

    /// The reads of everything but `own`.
    pub fn reads_of_others(&self, own: usize) -> impl Iterator<Item = &Access> + Clone {
        self.reads.iter().filter(move |read| read.source != own)
    }

    /// Whether some load depends on `var` only through a division, as in upsampling.
    pub fn divides(&self, var: VarId) -> bool {
        self.loads.iter().any(|load| load.divided.contains(var))
    }

    /// Whether the place that it stores to depends on `var`.
    pub fn stores_along(&self, var: VarId) -> bool {
        self.stores.iter().any(|store| store.varies.contains(var))
    }

    /// The size of the narrowest element that varies along `var`, which decides how many lanes fill a vector.
    pub fn narrowest_element_bytes(&self, var: VarId) -> i64 {
        let dense_loads = self.loads.iter().filter(|load| load.varies.contains(var) && !load.irregular.contains(var));
        let narrowest = dense_loads.chain(&self.stores).map(|access| access.element_bytes).min().unwrap_or(4);
        // Gathers go lane by lane, so where they are most of the work, more lanes only make the code longer.
        let gathers = self.loads.iter().filter(|load| load.irregular.contains(var)).count();
        let mostly_gathers = gathers >= MANY_GATHERS && gathers >= self.loads.len() / 2;
        narrowest.max(if mostly_gathers { 4 } else { 1 })
    }
}

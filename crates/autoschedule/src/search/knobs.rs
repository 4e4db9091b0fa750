//! The changes to one Func's loops that the search tries.

use crate::analysis::{Node, NodeId, Stage, ceil_div};
use crate::model::{Choice, Chunking, Level, Model, Placement, WHOLE_DIMENSION};

/// The most points or vectors in a block.
const MAX_BLOCK: i64 = 32;
/// A dimension this short is unrolled wholly or not at all.
const SHORT_EXTENT: i64 = 9;
const VECTOR_PARTS: [i64; 3] = [1, 2, 4];
const REDUCTION_UNROLLS: [i64; 5] = [1, 4, 9, 16, 32];
const CPU_CHUNK_STEPS: &[i64] = &[1, 4, 256];
const GPU_CHUNK_STEPS: &[i64] = &[1, 8, 16, 32];
/// The blocks of a tile that are enough to slide along.
const SLIDING_TILE_BLOCKS: i64 = 32;
/// With more tiles than this along a dimension, it does not matter that the last is smaller.
const MAX_EVENED_TILES: i64 = 64;
/// The threads along one dimension. Fewer along the vectors would not coalesce their loads.
const MIN_THREADS_ALONG_VECTORS: i64 = 16;
const MAX_THREADS_ALONG_A_DIM: i64 = 256;

/// A part of a choice that is varied by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Knob {
    Block,
    Lanes,
    Reduction,
    Threads,
    Row,
    Tile,
}

impl Knob {
    pub const ALL: &[Self] =
        &[Self::Reduction, Self::Lanes, Self::Block, Self::Threads, Self::Row, Self::Tile, Self::Reduction];
    pub const AFTER_A_MOVE: &[Self] = &[Self::Threads, Self::Reduction, Self::Block, Self::Tile];

    /// How often it is varied while that helps.
    pub fn max_rounds(self) -> usize {
        match self {
            Self::Tile => 6,
            Self::Block | Self::Lanes | Self::Reduction => 2,
            Self::Threads | Self::Row => 1,
        }
    }

    /// The choices that differ from `current` in this knob.
    pub fn alternatives(self, model: &Model<'_>, placement: &Placement, id: NodeId, current: &Choice) -> Vec<Choice> {
        let on_gpu = model.machine.has_gpu();
        let is_root = placement.is_at_root(id);
        let node = &model.graph.nodes[id];
        let mut alternatives = Alternatives { model, node, on_gpu, current, found: Vec::new() };
        match self {
            Self::Block | Self::Reduction | Self::Threads if current.is_pinned => {}
            Self::Block if placement.level(id) != Some(Level::Block) => alternatives.vary_block(),
            Self::Lanes if !on_gpu => alternatives.vary_lanes(),
            Self::Reduction if reduction_count(node) > 0 => alternatives.vary_reduction(placement.is_private(id)),
            Self::Threads if on_gpu && !placement.is_private(id) => alternatives.vary_threads(is_root),
            Self::Row if is_root && !on_gpu => alternatives.vary_row(),
            Self::Tile if is_root => {
                let shares_tile =
                    |other| !placement.is_inlined(other) && placement.head(other) == id && !placement.is_private(other);
                alternatives.vary_tile((0..id).any(shares_tile));
            }
            _ => {}
        }
        alternatives.found
    }
}

struct Alternatives<'a> {
    model: &'a Model<'a>,
    node: &'a Node,
    on_gpu: bool,
    current: &'a Choice,
    found: Vec<Choice>,
}

impl<'a> Alternatives<'a> {
    /// Adds the current choice as `change` leaves it, unless that is known.
    fn offer(&mut self, change: impl FnOnce(&mut Choice)) {
        let mut choice = self.current.clone();
        change(&mut choice);
        if choice != *self.current && !self.found.contains(&choice) {
            self.found.push(choice);
        }
    }

    fn long_dims(&self) -> impl Iterator<Item = usize> + use<'a> {
        let node = self.node;
        (0..node.rank()).filter(move |dim| node.region[*dim].extent > 1)
    }

    fn vary_block(&mut self) {
        let block = &self.current.block;
        let on_gpu = self.on_gpu;
        for dim in self.long_dims() {
            let other_points = block.iter().product::<i64>() / block[dim].max(1);
            for size in self.block_sizes(dim) {
                if size > block[dim] && other_points * size > MAX_BLOCK {
                    continue;
                }
                self.offer(|choice| {
                    // On a processor the tile keeps its size; on a GPU, its threads.
                    if !on_gpu {
                        let length = choice.tile[dim].saturating_mul(block[dim]);
                        choice.tile[dim] = (length / size.max(1)).clamp(1, WHOLE_DIMENSION);
                    }
                    choice.block[dim] = size;
                });
            }
        }
    }

    fn vary_lanes(&mut self) {
        let current = self.current;
        if let Some(dim) = self.node.channel_dim(current.vector_dim) {
            let channels = self.node.region[dim].extent;
            self.offer(|choice| {
                choice.packed_dim = current.packed_dim.xor(Some(dim));
                choice.block[dim] = channels;
            });
        }
        for parts in VECTOR_PARTS.into_iter().filter(|_| current.block.get(current.vector_dim) == Some(&1)) {
            self.offer(|choice| {
                let length = choice.tile[choice.vector_dim].saturating_mul(parts);
                choice.tile[choice.vector_dim] = (length / choice.vector_parts).clamp(1, WHOLE_DIMENSION);
                choice.vector_parts = parts;
            });
        }
    }

    fn block_sizes(&self, dim: usize) -> Vec<i64> {
        let extent = self.node.region[dim].extent;
        if dim != self.current.vector_dim {
            if extent <= SHORT_EXTENT {
                vec![1, extent]
            } else if self.on_gpu {
                vec![1, 2, 4, 8, 16]
            } else {
                vec![1, 2, 3, 4, 6, 8]
            }
        } else if self.on_gpu {
            if extent == 3 { vec![1, 3] } else { vec![1, 2, 4, 8] }
        } else if self.node.has_updates() {
            vec![0, 1, 2, 4]
        } else {
            vec![1, 2, 4]
        }
    }

    fn vary_reduction(&mut self, is_private: bool) {
        for steps in REDUCTION_UNROLLS {
            self.offer(|choice| choice.reduction_unroll = steps);
        }
        self.offer(|choice| choice.chunking = None);
        if !is_private {
            for chunking in chunkings(self.node, self.on_gpu) {
                self.offer(|choice| choice.chunking = Some(chunking));
            }
        }
    }

    fn vary_threads(&mut self, is_root: bool) {
        if !is_root {
            self.offer(|choice| choice.is_flat = !choice.is_flat);
        }
        if self.node.stages.iter().any(Stage::can_be_atomic) {
            self.offer(|choice| choice.is_atomic = !choice.is_atomic);
        }
    }

    fn vary_row(&mut self) {
        for dim in self.long_dims() {
            if dim != self.current.vector_dim {
                self.offer(|choice| choice.row_dim = dim);
                self.offer(|choice| {
                    choice.row_dim = dim;
                    choice.tile[dim] = choice.tile[dim].max(SLIDING_TILE_BLOCKS);
                });
            }
        }
    }

    /// `has_producers` says that other Funcs are computed for each tile.
    fn vary_tile(&mut self, has_producers: bool) {
        let current = self.current;
        for dim in self.long_dims() {
            let sizes = if self.on_gpu { self.thread_counts(dim, has_producers) } else { self.tile_sizes(dim) };
            for size in sizes {
                self.offer(|choice| choice.tile[dim] = size);
            }
            // Another shape of the same size.
            for other in self.long_dims() {
                let least = if self.on_gpu && other == current.vector_dim { MIN_THREADS_ALONG_VECTORS } else { 1 };
                if other == dim || current.tile[other] <= least {
                    continue;
                }
                let halved = ceil_div(current.tile[other].min(self.blocks_along(other)), 2);
                self.offer(|choice| {
                    choice.tile[dim] = choice.tile[dim].saturating_mul(2).min(WHOLE_DIMENSION);
                    choice.tile[other] = halved;
                });
            }
        }
    }

    /// Sizes for a processor's tile, in blocks.
    fn tile_sizes(&self, dim: usize) -> Vec<i64> {
        let all_blocks = self.blocks_along(dim);
        let near = self.rounded_tile(dim);
        // Equal tiles, so that the last is not a sliver.
        let evened = |size: i64| match ceil_div(all_blocks, size) {
            1 => WHOLE_DIMENSION,
            tiles if tiles > MAX_EVENED_TILES => size,
            tiles => ceil_div(all_blocks, tiles),
        };
        [1, (near / 8).max(1), (near / 2).max(1), near * 2, near * 8, all_blocks].into_iter().map(evened).collect()
    }

    fn thread_counts(&self, dim: usize, has_producers: bool) -> Vec<i64> {
        let near = self.rounded_tile(dim);
        let mut counts = vec![near / 2, near * 2, near];
        if has_producers {
            // A few threads short of a power of two leaves room for a producer's margin.
            counts.extend([near - 1, near - 2]);
        }
        let least =
            if dim == self.current.vector_dim { self.blocks_along(dim).min(MIN_THREADS_ALONG_VECTORS) } else { 1 };
        counts.retain(|count| (least..=MAX_THREADS_ALONG_A_DIM).contains(count));
        counts
    }

    /// The blocks that the current tile really has along a dimension, rounded up to a power of two.
    fn rounded_tile(&self, dim: usize) -> i64 {
        (self.current.tile[dim].min(self.blocks_along(dim)) as u64).next_power_of_two() as i64
    }

    /// About how many blocks cover a dimension.
    fn blocks_along(&self, dim: usize) -> i64 {
        let has_lanes = dim == self.current.vector_dim && !self.on_gpu;
        let lanes = if has_lanes { self.model.machine.vector_bytes / self.node.types[0].bytes() as i64 } else { 1 };
        let parts = if has_lanes { self.current.vector_parts } else { 1 };
        ceil_div(self.node.region[dim].extent, (self.current.block[dim] * lanes / parts).max(1))
    }
}

/// The ways to tile a Func's reduction that give it at least two chunks.
pub fn chunkings(node: &Node, on_gpu: bool) -> Vec<Chunking> {
    let mut all = Vec::new();
    for first in 0..reduction_count(node) {
        for &steps in if on_gpu { GPU_CHUNK_STEPS } else { CPU_CHUNK_STEPS } {
            let has_two =
                |stage: &Stage| stage.reductions().nth(first).is_some_and(|var| stage.ranges[var].extent >= 2 * steps);
            if steps == 1 || node.stages.iter().any(has_two) {
                all.push(Chunking { first, steps });
            }
        }
    }
    all
}

fn reduction_count(node: &Node) -> usize {
    node.stages.iter().map(|stage| stage.reductions().count()).max().unwrap_or(0)
}

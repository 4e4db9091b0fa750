//! What the search decides for each Func. A choice means something whatever the others are.

use smallvec::SmallVec;

/// A [`Choice::tile`] that covers any extent.
pub const WHOLE_DIMENSION: i64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    pub place: Place,
    /// The dimension that lanes or neighbouring GPU threads run along, and that is innermost in memory.
    pub vector_dim: usize,
    /// On a processor, a short dimension that shares the lanes with `vector_dim`, and is then inside it in memory.
    pub packed_dim: Option<usize>,
    /// The dimension of a tile's outermost loop.
    pub row_dim: usize,
    /// For each dimension, the points that the innermost loop computes at once. Along a processor's `vector_dim`, whole
    /// vectors are counted instead, and zero means scalar code.
    pub block: SmallVec<[i64; 6]>,
    /// What a processor's vectors are divided by. They fill a register with the narrowest elements, and so several with
    /// the widest, which can be too many.
    pub vector_parts: i64,
    /// At the root, the blocks in a tile along each dimension. On a GPU each has a thread.
    pub tile: SmallVec<[i64; 6]>,
    pub chunking: Option<Chunking>,
    /// The most steps of a reduction that are unrolled.
    pub reduction_unroll: i64,
    /// On a GPU, whether the steps of a reduction are shared among threads with atomic updates.
    pub is_atomic: bool,
    /// On a GPU, whether its loops are fused into one that the threads stride over, whatever their shape.
    pub is_flat: bool,
    /// Whether it is part of a form that is known to beat whatever the model prefers. Only its tile may change.
    pub is_pinned: bool,
}

/// A place relative to the loops that are around all of a Func's uses. Where there are none, each means the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Inline,
    Root,
    /// Once for each task, or block of GPU threads.
    Tile,
    /// For each row of a tile, sliding down it where rows overlap.
    Row,
    /// For each chunk of a consumer's reduction.
    Chunk,
    /// In the innermost loop.
    Block,
}

/// How a reduction is tiled. The loops over its chunks go outside the other loops of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chunking {
    /// The first reduction variable that is not wholly inside a chunk, counted from the innermost.
    pub first: usize,
    /// How many of its steps one chunk has.
    pub steps: i64,
}

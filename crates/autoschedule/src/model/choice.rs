//! What the search decides for each Func. A choice means something whatever the others are.

use smallvec::SmallVec;

/// A place relative to the loops that are around all of a Func's uses. Where there are none, each means the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Inline,
    Root,
    /// Once for each task, or block of GPU threads.
    Tile,
    /// For each row of a tile, sliding down it where rows overlap.
    Row,
    /// For each turn of a consumer's outer reduction loops.
    Turn,
    /// In the innermost loop.
    Block,
}

/// Which reduction loops go outside the other loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Turn {
    /// The first reduction root that is not wholly inside, counted from the innermost.
    pub first: usize,
    /// How many of its steps one turn takes.
    pub steps: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    pub place: Place,
    /// The dimension that lanes or neighbouring GPU threads run along, and that is innermost in memory.
    pub vector: usize,
    /// The dimension of a tile's outermost loop.
    pub row: usize,
    /// For each dimension, the points that the innermost loop computes at once. Along a processor's `vector`, whole
    /// vectors are counted instead, and zero means scalar code.
    pub block: SmallVec<[i64; 6]>,
    /// At the root, the blocks in a tile along each dimension. On a GPU each has a thread.
    pub tile: SmallVec<[i64; 6]>,
    pub turn: Option<Turn>,
    /// The most steps of a reduction that are unrolled.
    pub taps: i64,
    /// On a GPU, whether the steps of a reduction are shared among threads with atomic updates.
    pub is_atomic: bool,
    /// On a GPU, whether a block's threads take its points in turn, whatever their shape.
    pub is_flat: bool,
    /// Whether it is part of a form that is known to beat whatever the model prefers. Only its tile may change.
    pub is_settled: bool,
}

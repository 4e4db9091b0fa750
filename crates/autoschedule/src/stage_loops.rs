//! The names of a stage's loops, while its directives are being written.

use kallitype_lang::schedule::LoopVar;
use rustc_hash::FxHashMap;

use crate::analysis::VarId;
use crate::model::Level;

/// The loops of a stage once its block and its chunks are split off. Each list is innermost first.
#[derive(Default)]
pub struct BlockLoops {
    /// Lanes and unrolled copies.
    pub within_block: Vec<LoopVar>,
    /// The steps of a reduction within one chunk.
    pub within_chunk: Vec<LoopVar>,
    pub over_chunks: Vec<LoopVar>,
    /// One for each independent variable.
    pub over_blocks: Vec<LoopVar>,
    /// On a GPU, the loop over the tiles of each variable that has threads.
    pub over_tiles: FxHashMap<VarId, LoopVar>,
}

/// The loop that a producer is computed at, for each [`Level`].
pub struct LevelLoops {
    pub tile: LoopVar,
    pub row: LoopVar,
    pub chunk: LoopVar,
    pub block: LoopVar,
}

impl LevelLoops {
    pub fn at(&self, level: Level) -> &LoopVar {
        match level {
            Level::Tile => &self.tile,
            Level::Row => &self.row,
            Level::Chunk => &self.chunk,
            Level::Block => &self.block,
        }
    }
}

/// The first loop in `lists`, or else the one of extent one that is around every stage.
pub fn innermost_of(lists: &[&[LoopVar]]) -> LoopVar {
    lists.iter().copied().flatten().next().cloned().unwrap_or_else(LoopVar::outermost)
}

//! Why the lanes of a loop cannot run as one vector.

use kallitype_ir::Symbol;

use crate::remarks::Explanation;

/// A vectorised loop inside another runs serially past this many lanes, which no longer fit in registers.
pub const MAX_NESTED_LANES: usize = 256;

const NO_MASKS: &str = "and the target has no masks for these types";

#[derive(Clone, Copy)]
pub enum Divergence {
    ConditionOnData,
    ConditionOnLane,
    LoopBounds,
    ScatteredUnderMask,
    AllocationSize,
    Effect,
    ParallelLoop,
    TooManyLanes,
    Scan,
}

impl Divergence {
    pub fn explain(self, var: &Symbol) -> Explanation {
        let move_out = "compute that Func outside the vectorized loop";
        match self {
            Self::ConditionOnData => Explanation::new(
                format!("data decides which lanes of {var} store, through a where clause or undef, {NO_MASKS}"),
                "use select, with the old value for the other lanes",
            ),
            Self::ConditionOnLane => Explanation::new(
                format!("a where clause, undef or tail holds in only some lanes of {var}, {NO_MASKS}"),
                "use select, or vectorize a loop that the condition does not depend on",
            ),
            Self::LoopBounds => Explanation::new(
                format!("the bounds of a loop inside {var} differ among its lanes, {NO_MASKS}"),
                "make the vectorized loop the innermost, and compute producers outside it",
            ),
            Self::ScatteredUnderMask => Explanation::new(
                format!("only some lanes of {var} store, and not to neighbouring elements"),
                "use select, or vectorize along the innermost dimension of what is stored",
            ),
            Self::AllocationSize => Explanation::new(
                format!("each lane of {var} needs a different amount of a Func computed in it"),
                move_out,
            ),
            Self::Effect => Explanation::new(
                format!("{var} has a print, a trace, a check or a call to the runtime, which lanes make one by one"),
                "remove that, or move it to a Func that is computed outside the loop",
            ),
            Self::ParallelLoop => {
                Explanation::new(format!("{var} has a parallel loop inside it"), "put the parallel loop outside")
            }
            Self::Scan => Explanation::new(
                format!("{var} takes steps of a scan, which lanes share only if they are alone and all take one"),
                "vectorize no other loop of it, and compute its producers outside",
            ),
            Self::TooManyLanes => Explanation::new(
                format!("{var} and the vectorized loops around it have more than {MAX_NESTED_LANES} lanes in all"),
                "use fewer lanes, or unroll one of the loops",
            ),
        }
    }
}

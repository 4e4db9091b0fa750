//! Notes on the optimisations that lowering gave up on.

use std::fmt;

use crate::Location;

/// Says why some of a pipeline's code is slower than its schedule suggests. The result is the same either way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub kind: RemarkKind,
    /// The name of the Func whose code it is.
    pub func: String,
    /// The directive, or else the definition, that it is about.
    pub location: Location,
    pub reason: String,
    /// What would help.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RemarkKind {
    /// A vectorised loop runs one lane at a time.
    NotVectorized,
    /// A vector is read element by element.
    Gathered,
    /// A loop keeps its clamps in every iteration.
    NotPartitioned,
    /// A Func that is stored outside a loop is still computed afresh in each iteration.
    NotSlid,
    /// A Func that slides keeps storage for all that it has ever computed.
    NotFolded,
    /// A parallel loop runs in one thread.
    NotParallel,
    /// An unrolled loop has no constant extent, and `HL_PERMIT_FAILED_UNROLL` lets it run serially.
    NotUnrolled,
    /// A ring buffer in a kernel is filled only as each iteration needs it.
    NotFilledAhead,
}

impl RemarkKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotVectorized => "not vectorized",
            Self::Gathered => "gathered",
            Self::NotPartitioned => "not partitioned",
            Self::NotSlid => "not slid",
            Self::NotFolded => "not folded",
            Self::NotParallel => "not parallel",
            Self::NotUnrolled => "not unrolled",
            Self::NotFilledAhead => "not filled ahead",
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, func, location, reason, advice } = self;
        write!(f, "{location}: {func}, {}: {reason}; {advice}", kind.name())
    }
}

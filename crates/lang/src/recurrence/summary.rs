//! What is known of a recurrence, as a plan holds it.

use kallitype_ir::Expr;

/// For each dimension, how far a call goes back in the direction that points are computed, if that is a constant.
pub type Distance = Vec<Option<i64>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Recurrence {
    /// Each point is in one. The first is the usual one, with the most calls.
    pub cases: Vec<Case>,
    /// Of each call, without repeats.
    pub distances: Vec<Distance>,
    /// Dimensions, outermost first, such that each call goes back along the first in which it moves.
    pub order: Vec<usize>,
    /// For each dimension, whether it is computed from its greatest coordinate down.
    pub is_descending: Vec<bool>,
    /// For each dimension, how far the calls lead below and above a point.
    pub reaches: Vec<(Reach, Reach)>,
}

/// What a Func is at some of its points.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// Reads no memory.
    pub guard: Expr,
    pub values: Vec<Expr>,
}

/// What holds on one side of one dimension. The default is that calls lead nowhere. With both parts, both hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// No call passes this, unless the point that makes it is further out still.
    pub limit: Option<Expr>,
    pub cone: Option<Cone>,
}

/// Calls go at most `drift` further out for each step back along the outermost dimension of the order.
#[derive(Clone, Debug, PartialEq)]
pub struct Cone {
    pub drift: i64,
    /// A coordinate that they can also jump to, and go on from.
    pub start: Option<Expr>,
}

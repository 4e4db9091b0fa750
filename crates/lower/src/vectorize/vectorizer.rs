//! The state of the pass. Each other file of this folder adds the methods for one kind of statement or expression.

use kallitype_arith::{Linear, Simplifier};
use kallitype_ir::{Expr, ExprMap, LoopRole, Symbol, Symbols};
use rustc_hash::FxHashMap;

use super::neighbourhood::Neighbourhood;
use crate::lanes::LaneValues;
use crate::remarks::Remarks;

pub struct Vectorizer<'a> {
    pub arith: &'a mut Simplifier,
    pub symbols: &'a mut Symbols,
    pub remarks: &'a mut Remarks,
    pub services: &'a mut Vec<kallitype_ir::Service>,
    pub on_gpu: bool,
    pub has_wide_multiply: bool,
    /// As [`Target::narrowest_masked_lane`](kallitype_ir::Target::narrowest_masked_lane) gives it.
    pub narrowest_masked_lane: Option<u8>,
    /// Whether a store under a mask is as quick as one without.
    pub has_free_masks: bool,
    /// As [`Target::narrowest_permuted_lane`](kallitype_ir::Target::narrowest_permuted_lane) gives it.
    pub narrowest_permuted_lane: Option<u8>,
    /// Whether one instruction loads up to four interleaved channels into a register each.
    pub has_interleaving_loads: bool,
    /// Which lanes are active, unless all are. At least one always is.
    pub mask: Option<LaneValues>,
    /// That of the store at hand, which its vector forms keep.
    pub streamed: Vec<Symbol>,
    pub layouts: FxHashMap<Symbol, Layout>,
    /// The vectorised loops around the statement at hand, outermost first.
    pub lanes: Vec<LaneLoop>,
    /// The variables that differ among lanes.
    pub varying: FxHashMap<Symbol, LaneValues>,
    pub nearby: Neighbourhood,
    /// Valid for one list of statements.
    pub values: ExprMap<LaneValues>,
    pub varies: ExprMap<bool>,
}

pub struct LaneLoop {
    pub var: Symbol,
    pub extent: u32,
    pub role: LoopRole,
}

/// How a buffer's coordinates become an offset.
pub struct Layout {
    /// Of type `OFFSET`, one for each coordinate.
    pub strides: Vec<Expr>,
    /// The offset of a lane's own copy, for a buffer that is allocated inside vectorised loops.
    pub own_lanes: Linear,
    /// Of the first element, in bytes.
    pub alignment: u32,
}

impl Vectorizer<'_> {
    pub fn lane_count(&self) -> usize {
        self.lanes.iter().map(|lane| lane.extent as usize).product()
    }
}

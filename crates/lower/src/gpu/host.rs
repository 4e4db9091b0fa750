//! What the host knows where it launches a kernel.

use kallitype_ir::{Expr, Symbol};
use rustc_hash::FxHashMap;

/// What the host has bound at a launch.
#[derive(Default)]
pub struct Host {
    pub values: FxHashMap<Symbol, Expr>,
    /// The extents of each allocation.
    pub extents: FxHashMap<Symbol, Vec<Expr>>,
}

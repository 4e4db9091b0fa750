//! Gives an extern Func a definition that says only what it touches, so that bounds treat it like any other.

use kallitype_ir::Symbols;
use kallitype_lang::plan::{External, ExternalArg};

use super::access::{Access, SourceId};
use super::algorithm::{Algorithm, Definition, Domain, IterVar};
use crate::exprs::{empty_interval, index_var};

/// The definition has an iterator for each dimension of the Func, and then of each buffer among its arguments, which
/// `reads` lists in order. Bounds queries give the iterators their ranges.
pub fn stand_in(symbols: &mut Symbols, algorithm: &Algorithm, func: SourceId, external: &External) -> Definition {
    let mut iterators = Vec::new();
    let mut access_to = |source: SourceId| {
        let mut coordinates = Vec::new();
        for _ in 0..algorithm.sources[source].rank {
            let symbol = symbols.fresh("asked");
            coordinates.push(index_var(&symbol));
            iterators.push(IterVar { symbol, domain: Domain::Reduction(empty_interval()) });
        }
        let mut access = Access::new(source);
        access.include(&coordinates);
        access
    };
    let writes = access_to(func);
    let mut reads = Vec::new();
    for arg in &external.args {
        if let ExternalArg::Buffer(callee) = arg {
            reads.push(access_to(algorithm.callees[callee]));
        }
    }
    Definition { writes, reads, ..Definition::new(func, iterators) }
}

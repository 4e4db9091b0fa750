//! A definition as reverse mode sees it: its loops with their ranges, and its coordinates as indices.

use kallitype_ir::{Expr, Interval, Location, Symbol};

use crate::build::Store;
use crate::index::{Loop, Region};

#[derive(Clone)]
pub struct Stage {
    /// A variable for each dimension. Those in which the definition is pure are among `loops`.
    pub args: Vec<Symbol>,
    /// Innermost first, with the reductions before the pure ones.
    pub loops: Vec<Loop>,
    pub stores: Vec<Store>,
    pub predicate: Expr,
    /// Where the Func is needed after this definition.
    pub needed_after: Region,
    /// Where it is needed before.
    pub needed_before: Region,
    /// All of `needed_before`, and all that is stored to.
    pub touched: Region,
    pub location: Location,
}

impl Stage {
    /// Loops over a region of the Func, which share the definition's pure variables.
    pub fn loops_over(&self, region: &[Interval]) -> Vec<Loop> {
        let mut loops = Vec::new();
        for (symbol, range) in self.args.iter().zip(region) {
            loops.push(Loop { symbol: symbol.clone(), range: range.clone(), is_pure: true });
        }
        loops
    }

    pub fn is_pure_in(&self, dim: usize) -> bool {
        self.loops.iter().any(|each| each.symbol == self.args[dim])
    }

    pub fn reduction_loops(&self) -> &[Loop] {
        &self.loops[..self.loops.partition_point(|each| !each.is_pure)]
    }

    pub fn pure_loops(&self) -> &[Loop] {
        &self.loops[self.reduction_loops().len()..]
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.stores.iter().flat_map(Store::exprs).chain([&self.predicate])
    }

    /// The same stage, with each expression of its stores and its predicate replaced.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let stores = self.stores.iter().map(|store| store.map(&mut replace)).collect();
        Self { stores, predicate: replace(&self.predicate), ..self.clone() }
    }
}

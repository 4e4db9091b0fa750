//! Gives an extern Func a definition that says only what it touches, so that bounds treat it like any other.

use kallitype_ir::{Expr, Interval, Type};
use kallitype_lang::plan::{External, ExternalArg};

use super::{Access, Definition, Preparation, Root, RootRange, SourceId};

impl Preparation<'_> {
    /// It has a root for each dimension of the Func, and then of each buffer among its arguments, which `reads` lists
    /// in order. Bounds queries give the roots their ranges.
    pub(super) fn stand_in(&mut self, id: SourceId, external: &External) -> Definition {
        let mut roots = Vec::new();
        let mut access = |source: SourceId| {
            let rank = match self.plan.funcs.get(source) {
                Some(func) => func.args.len(),
                None => self.plan.inputs[source - self.plan.funcs.len()].dims.len(),
            };
            let symbols: Vec<_> = (0..rank).map(|_| self.cx.symbols.fresh("asked")).collect();
            let mut access = Access { source, coordinates: Vec::new() };
            access.include(&symbols.iter().map(|symbol| Expr::var(Type::INDEX, symbol)).collect::<Vec<_>>());
            let unknown = || RootRange::Reduction(Interval { min: Expr::index(0), max: Expr::index(-1) });
            roots.extend(symbols.into_iter().map(|symbol| Root { symbol, range: unknown() }));
            access
        };
        let writes = access(id);
        let reads = external.args.iter().filter_map(|arg| match arg {
            ExternalArg::Buffer(symbol) => Some(access(self.callees[symbol])),
            ExternalArg::Scalar(_) => None,
        });
        let reads = reads.collect();
        Definition {
            roots,
            stores: 1,
            site: vec![],
            values: vec![],
            combiners: vec![],
            predicate: Expr::bool(true),
            writes,
            reads,
            sums_with_parameters: Vec::new(),
        }
    }
}

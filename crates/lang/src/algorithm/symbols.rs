//! The owners of symbols: finding them in expressions, and adding and removing them.

use std::sync::Arc;

use kallitype_ir::{Expr, Op, Symbol};

pub(crate) fn owner_of<T: Send + Sync + 'static>(symbol: &Symbol) -> Option<Arc<T>> {
    symbol.owner()?.clone().downcast().ok()
}

/// Replaces the symbols for which `replace` gives another.
pub(super) fn map_symbols(expr: &Expr, mut replace: impl FnMut(&Symbol) -> Option<Symbol>) -> Expr {
    expr.rewrite(|node| {
        let Some(symbol) = node.op().symbol().and_then(&mut replace) else { return node };
        let op = if let Op::Call { value, .. } = node.op() {
            Op::Call { callee: symbol, value: *value }
        } else {
            Op::Var(symbol)
        };
        Expr::new(node.ty(), op, node.args().iter().cloned())
    })
}

/// The same expression, no longer keeping alive the symbols that `release` picks.
pub(super) fn disown(expr: &Expr, mut release: impl FnMut(&Symbol) -> bool) -> Expr {
    map_symbols(expr, |symbol| (symbol.owner().is_some() && release(symbol)).then(|| symbol.with_owner(None)))
}

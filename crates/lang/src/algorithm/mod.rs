//! Algorithms: the handles that users define Funcs with, the rules of definitions, and pipelines.
//!
//! Expressions are plain [`Expr`](kallitype_ir::Expr)s. The owner of a symbol keeps what it stands for alive, so a
//! pipeline finds its parts by walking. An expression that is stored inside an object loses the owners that would
//! lead back to that object; nothing here forms a reference cycle.

mod define;
mod domain;
mod extrema;
mod family;
mod func;
mod input;
mod param;
mod pipeline;
mod shape;
mod var;
mod weak;

pub use define::Accumulate;
pub(crate) use define::Survey;
pub use domain::{RDom, RVar};
pub use func::{Body, Func};
pub use input::{Binding, Input, WeakInput};
pub use param::Param;
pub use pipeline::{Arguments, InputEntry, Node, Pipeline};
pub use shape::{Shape, check_uniform};
pub use var::Var;
pub(crate) use weak::WeakFunc;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kallitype_ir::{Expr, Op, Result, Symbol, error};

/// The most dimensions that a Func, a buffer or a reduction domain may have.
pub const MAX_RANK: usize = 32;

/// The most distinct operations in one definition.
pub const MAX_NODES: usize = 2_000_000;

fn check_rank(name: &str, rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(error!(Limit, "{name} has {rank} dimensions; the limit is {MAX_RANK}"));
    }
    Ok(())
}

/// Every change under these locks is one assignment or push, so a panic elsewhere leaves nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn owner_of<T: Send + Sync + 'static>(symbol: &Symbol) -> Option<Arc<T>> {
    symbol.owner()?.clone().downcast().ok()
}

/// Replaces the symbols for which `replace` gives another.
fn map_symbols(expr: &Expr, mut replace: impl FnMut(&Symbol) -> Option<Symbol>) -> Expr {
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
fn disown(expr: &Expr, mut release: impl FnMut(&Symbol) -> bool) -> Expr {
    map_symbols(expr, |symbol| (symbol.owner().is_some() && release(symbol)).then(|| symbol.with_owner(None)))
}

//! Two passes that only tidy up, so that the passes after them meet fewer forms.

use kallitype_arith::strip_hints;
use kallitype_ir::{Result, Stmt, Traits};

use crate::context::Context;

/// Simplifies each expression with what the loops and conditions around it imply. Loops of one iteration go, and a
/// guard around the whole body of a serial loop becomes its bounds.
///
/// ```text
/// for y in 0..1 { for x in 0..8 { if x < w { out[x, y] = min(x, 9) } } }
/// ```
///
/// becomes
///
/// ```text
/// for x in 0..min(w, 8) { out[x, 0] = x }
/// ```
pub fn simplify(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    *body = cx.arith.simplify_body(std::mem::take(body));
    Ok(())
}

/// Removes the `Likely` marks once partitioning has used them, since they hide terms from one another:
/// `min(likely(x), x + 1)` becomes `min(x, x + 1)`. Unrolling simplifies what this leaves.
pub fn drop_hints(_: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let mut strip = strip_hints(Traits::LIKELY);
    Stmt::map_exprs(body, |expr| strip.apply(expr));
    Ok(())
}

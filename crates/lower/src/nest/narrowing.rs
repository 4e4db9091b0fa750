//! Narrows what is computed of a producer to where a `select` on the coordinates uses it.
//!
//! ```text
//! h[x] = select(x < 100, f[x], g[x])     over 0..200 needs     f over 0..100,  and g over 100..200
//! ```
//!
//! Storage still covers all that is loaded, so the side that is not chosen reads junk, and nothing else.

use kallitype_arith::{Inequalities, Scope, Simplifier, scale};
use kallitype_ir::{Expr, Interval, Symbol};

use crate::exprs::{depends_only_on_arguments, index_var};

/// Part of `scope` that has every point where `condition` holds. A range that had points keeps at least one.
pub fn where_it_holds(arith: &mut Simplifier, scope: &Scope, condition: &Expr) -> Vec<(Symbol, Interval)> {
    let mut narrowed = scope.to_vec();
    for form in Inequalities::implied_by(condition).forms {
        let last_argument = arith.last_argument;
        let (moving, fixed) = form.split(|atom, _| !depends_only_on_arguments(atom, last_argument));
        let [(atom, factor)] = &moving.terms[..] else { continue };
        let Some((_, range)) = narrowed.iter_mut().find(|(symbol, _)| index_var(symbol) == *atom) else { continue };
        let limit = arith.div(&fixed.times(-1).to_index(), &Expr::index(factor.saturating_abs()));
        if *factor > 0 {
            let limit = arith.max(&limit, &range.min);
            range.max = arith.min(&range.max, &limit);
        } else {
            let limit = arith.min(&scale(&limit, -1), &range.max);
            range.min = arith.max(&range.min, &limit);
        }
    }
    narrowed
}

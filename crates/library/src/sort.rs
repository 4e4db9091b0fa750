//! Sorts a few values with a network of minima and maxima, which has no branch and so vectorises.

use kallitype_ir::{Expr, Op, Result, error};
use kallitype_lang::ops::{self, Operand};

/// A network has about `n log² n / 4` comparisons.
const MAX_VALUES: usize = 256;

/// The values, from the least. If one is NaN, all are.
pub fn sort(values: &[Operand]) -> Result<Vec<Expr>> {
    if !(1..=MAX_VALUES).contains(&values.len()) {
        return Err(error!(Limit, "from 1 to {MAX_VALUES} values can be sorted, not {}", values.len()));
    }
    let typed = values.iter().find(|value| matches!(value, Operand::Expr(_))).unwrap_or(&values[0]).expr();
    let ty = values.iter().try_fold(typed, |widest, value| ops::match_types(widest, value).map(|both| both.0))?.ty();
    let mut values = values.iter().map(|value| ops::cast(ty, value)).collect::<Result<Vec<_>>>()?;
    let [least, greatest] = if ty.is_float() { [Op::Minimum, Op::Maximum] } else { [Op::Min, Op::Max] };
    for (low, high) in comparisons(values.len()) {
        [values[low], values[high]] =
            [&least, &greatest].map(|op| Expr::binary(op.clone(), &values[low], &values[high]));
    }
    Ok(values)
}

/// The middle one of an odd number of values.
pub fn median(values: &[Operand]) -> Result<Expr> {
    if values.len().is_multiple_of(2) {
        return Err(error!(Algorithm, "median takes an odd number of values, not {}; use sort", values.len()));
    }
    Ok(sort(values)?.swap_remove(values.len() / 2))
}

/// Batcher's odd-even merges, of sorted runs that double in length.
fn comparisons(count: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for run in (0..).map(|round| 1 << round).take_while(|run| *run < count) {
        for gap in (0..=usize::ilog2(run)).rev().map(|round| 1 << round) {
            for start in (gap % run..count - gap).step_by(2 * gap) {
                let lows =
                    (start..(start + gap).min(count - gap)).filter(|low| low / (2 * run) == (low + gap) / (2 * run));
                pairs.extend(lows.map(|low| (low, low + gap)));
            }
        }
    }
    pairs
}

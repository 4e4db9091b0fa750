//! Keeps an update of a few fixed points from stretching each tile of its Func all the way to them.
//!
//! ```text
//! f[x] = ...;  f[0] = 9     for a tile that needs first..=last, becomes     if first <= 0 <= last { f[0] = 9 }
//! ```

use kallitype_arith::{Simplifier, add, sub};
use kallitype_ir::{Expr, Interval};

use super::builder::Builder;
use crate::exprs::{Region, extent};
use crate::prepare::Definition;

/// A region that is stretched no further than this stays as it is, with fixed bounds and no test.
const HARMLESS_EXTENT: i64 = 64;

impl Builder<'_> {
    /// The dimensions in which `definition` is to run only if its patch meets `region`, each with that interval.
    pub(super) fn must_meet(&mut self, definition: &Definition, region: &Region) -> Vec<(usize, Interval)> {
        let mut found = Vec::new();
        if self.sharing_loops.contains(&definition.writes.source) || self.loops.is_empty() {
            return found;
        }
        let arith = &mut self.cx.arith;
        for (dim, (patch, needed)) in definition.patch.iter().zip(region).enumerate() {
            let Some(patch) = patch else { continue };
            if needed.min.newest().max(needed.max.newest()) <= arith.last_argument {
                continue;
            }
            let stretched = extent(&arith.hull(patch, needed));
            if arith.constant_max(&stretched).is_none_or(|most| most > HARMLESS_EXTENT) {
                found.push((dim, needed.clone()));
            }
        }
        found
    }
}

/// The condition under which a patch runs.
pub fn meets(arith: &mut Simplifier, definition: &Definition, must_meet: &[(usize, Interval)]) -> Expr {
    let mut all = Expr::bool(true);
    for (dim, needed) in must_meet {
        let Some(patch) = &definition.patch[*dim] else { continue };
        for test in [arith.le(&needed.min, &patch.max), arith.le(&patch.min, &needed.max)] {
            all = arith.and(&all, &test);
        }
    }
    all
}

/// Moves the ends of what a patch touches inwards by as much as the patch misses the region. That changes nothing where
/// it runs, and elsewhere keeps `touched` within a fixed distance of the region, which bounds can prove.
pub fn shrink(arith: &mut Simplifier, touched: &mut Region, definition: &Definition, must_meet: &[(usize, Interval)]) {
    let zero = Expr::index(0);
    for (dim, needed) in must_meet {
        let (Some(patch), Some(touched)) = (&definition.patch[*dim], touched.get_mut(*dim)) else { continue };
        touched.min = add(&touched.min, &arith.max(&sub(&needed.min, &patch.max), &zero));
        touched.max = sub(&touched.max, &arith.max(&sub(&patch.min, &needed.max), &zero));
    }
}

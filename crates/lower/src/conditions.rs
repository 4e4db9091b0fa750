//! The conditions under which something is needed or runs, and regions that count only under one.
//!
//! A *case* is a condition on the arguments alone, so it is the same throughout a run and the caller can evaluate it.

use kallitype_arith::Simplifier;
use kallitype_ir::{Expr, Interval, Op, Traits, deep};

use crate::exprs::Region;

/// Taller conditions are not looked into.
pub const MAX_CONDITION_HEIGHT: u32 = 24;

/// Where `condition` is false the region is of no use, though its ends are still real coordinates.
#[derive(Clone)]
pub struct ConditionalRegion {
    pub region: Region,
    pub condition: Expr,
}

impl ConditionalRegion {
    /// The box around those of the two whose conditions hold.
    pub fn union(&self, arith: &mut Simplifier, other: &Self) -> Self {
        let mut region = Vec::new();
        for (own, others) in self.region.iter().zip(&other.region) {
            region.push(conditional_hull(arith, [own, others], [&self.condition, &other.condition]));
        }
        Self { region, condition: either(arith, &self.condition, &other.condition) }
    }

    /// The region, with no points where the condition is false. One with no dimensions always has its one point.
    pub fn or_empty(mut self, arith: &mut Simplifier) -> Region {
        if let Some(last) = self.region.last_mut() {
            last.max = arith.select(&self.condition, &last.max, &kallitype_arith::offset(&last.min, -1));
        }
        self.region
    }
}

fn conditional_hull(arith: &mut Simplifier, [a, b]: [&Interval; 2], [has_a, has_b]: [&Expr; 2]) -> Interval {
    if has_a == has_b || a == b {
        return arith.hull(a, b);
    }
    let with_a = if are_opposite(arith, has_a, has_b) {
        a.clone()
    } else {
        let both = arith.hull(a, b);
        choose(arith, has_b, &both, a)
    };
    choose(arith, has_a, &with_a, b)
}

pub fn choose(arith: &mut Simplifier, condition: &Expr, if_true: &Interval, if_false: &Interval) -> Interval {
    let min = arith.select(condition, &if_true.min, &if_false.min);
    let max = arith.select(condition, &if_true.max, &if_false.max);
    Interval { min, max }
}

/// The simplified disjunction.
pub fn either(arith: &mut Simplifier, a: &Expr, b: &Expr) -> Expr {
    if a == b {
        a.clone()
    } else if are_opposite(arith, a, b) {
        Expr::bool(true)
    } else {
        arith.binary(Op::Or, a, b)
    }
}

fn are_opposite(arith: &mut Simplifier, a: &Expr, b: &Expr) -> bool {
    arith.not(a) == *b || arith.not(b) == *a
}

/// Whether a condition gives the same answer wherever it is evaluated. Float arithmetic need not, as it may be fused.
pub fn is_reproducible(condition: &Expr) -> bool {
    !condition.has(Traits::READ) && is_reproducible_given_memory(condition)
}

/// The same, while what it reads stays as it is.
pub fn is_reproducible_given_memory(condition: &Expr) -> bool {
    let may_differ = |node: &Expr| match node.op() {
        Op::Extern(_) => true,
        Op::Var(_) | Op::Const(_) | Op::Element(_) | Op::Abs | Op::Neg => false,
        _ => node.ty().is_float(),
    };
    !condition.has(Traits::EFFECT | Traits::UNDEF) && !condition.any(may_differ)
}

/// The strongest case that a reproducible `condition` is seen to imply.
pub fn case_of(arith: &mut Simplifier, condition: &Expr) -> Expr {
    match condition.parts() {
        _ if condition.newest() <= arith.last_argument => condition.clone(),
        (op @ (Op::And | Op::Or), [a, b]) if condition.height() <= MAX_CONDITION_HEIGHT => {
            let a = deep(|| case_of(arith, a));
            let b = deep(|| case_of(arith, b));
            arith.binary(op.clone(), &a, &b)
        }
        _ => Expr::bool(true),
    }
}

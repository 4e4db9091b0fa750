//! Finds the products of 16-bit values in a sum of 32-bit vectors, which some processors can take two at a time.
//!
//! ```text
//! int32(a) * 441 - int32(b) * 148 + c     has the products   [a, 441], [b, -148]   and the other term   c
//! ```

use kallitype_ir::{Expr, Op, Type};

use crate::low_bits::free_cast;
use crate::range::Ranges;

/// How many additions and terms of a sum are looked at.
const MOST_NODES: usize = 64;
/// Fewer lanes do not fill the smallest register.
const FEWEST_LANES: u16 = 4;

/// A sum, taken apart.
pub struct DotProduct {
    /// The `int16` factors of each of at least two products.
    pub products: Vec<[Expr; 2]>,
    pub others: Vec<Summand>,
}

pub struct Summand {
    pub value: Expr,
    pub is_subtracted: bool,
}

impl DotProduct {
    /// A partial sum that `is_computed` already is kept whole.
    pub fn of(sum: &Expr, ranges: &mut Ranges, is_computed: impl Fn(&Expr) -> bool) -> Option<Self> {
        let ty = sum.ty();
        if ty.bits != 32 || ty.lanes < FEWEST_LANES {
            return None;
        }
        let mut pending = vec![Summand { value: sum.clone(), is_subtracted: false }];
        let mut products = Vec::new();
        let mut widened = Vec::new();
        let mut others = Vec::new();
        for _ in 0..MOST_NODES {
            let Some(term) = pending.pop() else { break };
            let is_subtracted = term.is_subtracted;
            match term.value.parts() {
                (op @ (Op::Add | Op::Sub), [a, b]) if !is_computed(&term.value) => {
                    pending.push(Summand { value: a.clone(), is_subtracted });
                    pending.push(Summand { value: b.clone(), is_subtracted: is_subtracted != (*op == Op::Sub) });
                }
                (Op::Mul, [a, b]) if let Some(factors) = narrow_factors(a, b, is_subtracted, ranges) => {
                    products.push(factors);
                }
                (Op::Cast, _)
                    if let Some(factors) = narrow_factors(&term.value, &Expr::number(ty, 1), is_subtracted, ranges) =>
                {
                    widened.push((factors, term));
                }
                _ => others.push(term),
            }
        }
        // A widened term is a product with one, and worth taking only to complete a pair.
        if products.len() % 2 == 1
            && let Some((factors, _)) = widened.pop()
        {
            products.push(factors);
        }
        if products.len() < 2 {
            return None;
        }
        others.extend(widened.into_iter().map(|(_, term)| term));
        others.extend(pending);
        Some(Self { products, others })
    }
}

/// The factors of `a * b`, or of its negation, as `int16`, if they are that already.
fn narrow_factors(a: &Expr, b: &Expr, is_negated: bool, ranges: &mut Ranges) -> Option<[Expr; 2]> {
    let ty = Type::I16.with_lanes(a.ty().lanes);
    let mut narrow = |factor: &Expr| free_cast(factor, ty).filter(|_| ranges.of(factor).fits(ty));
    let b = match b.as_uniform_int() {
        Some(weight) => Expr::number(ty, i16::try_from(if is_negated { -weight } else { weight }).ok()?.into()),
        None if is_negated => return None,
        None => narrow(b)?,
    };
    Some([narrow(a)?, b])
}

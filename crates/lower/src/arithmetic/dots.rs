//! Turns the sums that a vectorised reduction makes of narrow products into dot-product instructions.
//!
//! ```text
//! p = int32(a) * int32(b);  sum + p[0, 4, ..] + p[1, 5, ..] + p[2, 6, ..] + p[3, 7, ..]     becomes     dot(sum, a, b)
//! ```

use kallitype_arith::Ranges;
use kallitype_ir::{Combiner, DotInstruction, Expr, Op, Type, deep};

use crate::lanes::shuffle;

/// How many terms of a sum are looked at.
const MOST_TERMS: usize = 65;
/// A result of fewer lanes would waste most of the smallest register.
const FEWEST_LANES: usize = 2;

pub struct DotFinder<'a> {
    pub instructions: &'a [&'static DotInstruction],
    pub ranges: &'a mut Ranges,
}

impl DotFinder<'_> {
    /// The same value with a `Dot` in it, if `expr` adds up lanes of a product that an instruction takes.
    pub fn rewrite(&mut self, expr: &Expr) -> Option<Expr> {
        if expr.ty().bits != 32 || self.instructions.is_empty() {
            return None;
        }
        match expr.parts() {
            (Op::Reduce(Combiner::Add), [products]) => {
                let all: Vec<u32> = (0..products.ty().lanes.into()).collect();
                let sums = self.sums_of_groups(products, &all, all.len())?;
                Some(expr.with_args([sums]))
            }
            (Op::Add, _) if expr.ty().is_vector() && !expr.is_strict() => self.sum_of_layers(expr),
            _ => None,
        }
    }

    fn sum_of_layers(&mut self, sum: &Expr) -> Option<Expr> {
        // The vectoriser adds the layers to one another first, and then the old value to their sum.
        let [left, right] = sum.args() else { return None };
        let (old, Layers { products, picks }) = match Layers::of(right) {
            Some(layers) => (Some(left), layers),
            None => (None, Layers::of(sum)?),
        };
        let lanes = usize::from(sum.ty().lanes);
        let by_lane: Vec<u32> = (0..lanes).flat_map(|lane| picks.iter().map(move |layer| layer[lane])).collect();
        let sums = self.sums_of_groups(products, &by_lane, picks.len())?;
        let depth = usize::from(sums.ty().lanes) / lanes;
        if let (Some(old), 1) = (old, depth) {
            let [start, a, b] = sums.args() else { return None };
            let start = if start.unbroadcast().is_const() { old.clone() } else { Expr::binary(Op::Add, old, start) };
            return Some(sums.with_args([start, a.clone(), b.clone()]));
        }
        let layer = |first: usize| {
            shuffle(std::slice::from_ref(&sums), (0..lanes).map(|lane| (lane * depth + first) as u32).collect())
        };
        old.cloned().into_iter().chain((0..depth).map(layer)).reduce(|a, b| Expr::binary(Op::Add, &a, &b))
    }

    /// A `Dot` of the lanes `picks` of `products`, whose groups do not straddle any run of `depth` of them.
    fn sums_of_groups(&mut self, products: &Expr, picks: &[u32], depth: usize) -> Option<Expr> {
        let [a, b] = self.factors(products)?;
        let mut roundabout = None;
        for instruction in self.instructions {
            let group = usize::from(instruction.group);
            if !depth.is_multiple_of(group) || picks.len() / group < FEWEST_LANES {
                continue;
            }
            let zero = Expr::number(products.ty().with_lanes((picks.len() / group) as u16), 0);
            if let Some([a, b]) = self.narrowed_pair([a, b], instruction.factors, picks) {
                return Some(dot(&zero, &a, &b));
            }
            if instruction.factors == [Type::I8; 2] {
                let mixed = self.narrowed_pair([a, b], [Type::U8, Type::I8], picks);
                roundabout = mixed.map(|[unsigned, signed]| by_signed_dots(&zero, &unsigned, &signed));
            }
        }
        roundabout
    }

    /// The lanes `picks` of both factors, in whichever order gives them these types.
    fn narrowed_pair(&mut self, [a, b]: [&Expr; 2], types: [Type; 2], picks: &[u32]) -> Option<[Expr; 2]> {
        for [first, second] in [[a, b], [b, a]] {
            if let Some(first) = self.narrowed(first, types[0])
                && let Some(second) = self.narrowed(second, types[1])
            {
                return Some([first, second].map(|factor| shuffle(&[factor], picks.to_vec())));
            }
        }
        None
    }

    /// Those of a product that is exact in its own type, or in that of the sum.
    fn factors<'e>(&mut self, product: &'e Expr) -> Option<[&'e Expr; 2]> {
        match product.parts() {
            (Op::Mul, [a, b]) if !product.is_strict() => Some([a, b]),
            (Op::Cast, [narrow]) if product.ty().is_integer() && narrow.ty().is_integer() => {
                self.factors(narrow).filter(|_| self.ranges.is_exact(narrow))
            }
            _ => None,
        }
    }

    /// `factor` in lanes of the type `to`, if it was widened from one that fits.
    fn narrowed(&mut self, factor: &Expr, to: Type) -> Option<Expr> {
        let ty = to.with_lanes(factor.ty().lanes);
        let are_integers = factor.ty().is_integer() && to.is_integer();
        match factor.parts() {
            _ if factor.ty() == ty => Some(factor.clone()),
            (Op::Shuffle(_) | Op::Broadcast, sources) => {
                let sources: Option<Vec<Expr>> = sources.iter().map(|each| deep(|| self.narrowed(each, to))).collect();
                Some(Expr::new(ty, factor.op().clone(), sources?))
            }
            (Op::Cast, [inner]) if inner.ty() == ty && !are_integers && factor.ty().is_float() => Some(inner.clone()),
            _ if !are_integers || !self.ranges.of(factor).fits(ty) => None,
            (Op::Cast, [inner]) if inner.ty().is_integer() && self.ranges.of(inner).fits(ty) => {
                self.narrowed(inner, to).or_else(|| Some(inner.cast(ty)))
            }
            _ => Some(factor.cast(ty)),
        }
    }
}

fn dot(start: &Expr, a: &Expr, b: &Expr) -> Expr {
    Expr::new(start.ty(), Op::Dot, [start, a, b].map(Expr::clone))
}

/// `u * s` is `(u - 128) * s - (-128) * s`, in which every factor is a signed byte.
fn by_signed_dots(zero: &Expr, unsigned: &Expr, signed: &Expr) -> Expr {
    let least = Expr::number(signed.ty(), -128);
    let centred = Expr::binary(Op::Xor, &unsigned.cast(signed.ty()), &least);
    dot(&Expr::binary(Op::Sub, zero, &dot(zero, &least, signed)), &centred, signed)
}

/// A sum of several shuffles of one vector.
struct Layers<'e> {
    products: &'e Expr,
    picks: Vec<&'e [u32]>,
}

impl<'e> Layers<'e> {
    fn of(sum: &'e Expr) -> Option<Self> {
        let mut terms = Vec::new();
        let mut rest = sum;
        while let (Op::Add, [earlier, last]) = rest.parts()
            && matches!(last.op(), Op::Shuffle(_))
            && terms.len() < MOST_TERMS
        {
            terms.push(last);
            rest = earlier;
        }
        terms.push(rest);
        let products = rest.args().first().filter(|_| terms.len() > 1)?;
        let picks_of = |term: &'e Expr| match term.parts() {
            (Op::Shuffle(picks), [source]) if source == products => Some(&picks[..]),
            _ => None,
        };
        Some(Self { products, picks: terms.into_iter().rev().map(picks_of).collect::<Option<_>>()? })
    }
}

//! `pack_factors`: copies the two factors of a product of matrices into the form that dot-product instructions read.
//!
//! With groups of 4, `f[x, y] += int32(a[r, y]) * int32(b[x, r])` becomes
//!
//! ```text
//! left[i, step, y]  = a[4 * step + i, y], or zero past the end of r
//! right[i, x, step] = b[x, 4 * step + i], likewise
//! f[x, y] += int32(left[ri, r, y]) * int32(right[ri, x, r])
//! ```
//!
//! Some instructions want one factor signed and the other not. A factor may then be stored with a bias, and the sum
//! starts lower by what that adds: `(a + 128) * b` is `a * b + 128 * b`.

use kallitype_arith::{Ranges, matrix_factors_along};
use kallitype_ir::{Code, Expr, ExprSet, Location, Op, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashMap;

use super::dependent::{formula_of, pure_body};
use super::time_tiles::{calls, number, plus};
use super::{LoopVar, Packing};
use crate::algorithm::{Body, Var, calls_in};
use crate::plan::{Definition, Domain, IterVar};

/// A Func whose only update adds up the products of two factors.
pub struct SumOfProducts<'a> {
    body: &'a Body,
    column: &'a Symbol,
    /// The call to its own value so far.
    old: &'a Expr,
    /// Only the second varies along `column`.
    factors: [Expr; 2],
}

/// The new body of the Func that was given the directive, and those of the factors and of any total.
pub(super) struct Packed {
    pub own: Body,
    pub made: Vec<Body>,
}

/// What the Funcs that it makes are called after that Func. The last exists only beside a bias.
pub(super) const ROLES: [&str; 3] = ["left", "right", "total"];

impl<'a> SumOfProducts<'a> {
    pub fn of(func: &Symbol, body: &'a Body, column: &'a Symbol) -> Option<Self> {
        let [start, update] = &body.definitions[..] else { return None };
        let [value] = &update.values[..] else { return None };
        let is_old = |expr: &Expr| expr.op().symbol() == Some(func) && expr.args() == start.site;
        let (old, term) = match value.parts() {
            (Op::Add, [old, term] | [term, old]) if is_old(old) && !value.is_strict() => (old, term),
            _ => return None,
        };
        let is_plain = |expr: &Expr| !expr.has(Traits::EFFECT | Traits::UNDEF) && !calls_in([expr]).contains(func);
        let is_even = |iterator: &IterVar| match &iterator.domain {
            Domain::Reduction { min, extent } => !body.args.iter().any(|arg| min.mentions(arg) || extent.mentions(arg)),
            Domain::Pure(_) => true,
        };
        let has_every_term = update.predicate.is_none() && update.iterators.iter().all(is_even);
        if update.site != start.site || !has_every_term || !is_plain(term) || !is_plain(&start.values[0]) {
            return None;
        }
        Some(Self { body, column, old, factors: matrix_factors_along(&formula_of(term), column)? })
    }

    /// What must be added to each factor for these types to hold all its values. At most one needs anything.
    pub fn biases(&self, types: [Type; 2]) -> Option<[i64; 2]> {
        let sum = self.body.types[0];
        let bias = |factor: &Expr, ty: Type| {
            if ty.is_float() != sum.is_float() || ty.is_bool() || ty.bits > sum.bits {
                return None;
            }
            if holds(ty, factor) {
                return Some(0);
            }
            let (other, sign) = if ty.is_signed() { (Code::UInt, -1) } else { (Code::Int, 1) };
            let fits = ty.is_integer() && ty.bits < sum.bits && holds(Type::scalar(other, ty.bits), factor);
            fits.then(|| sign << (ty.bits - 1))
        };
        let biases = [bias(&self.factors[0], types[0])?, bias(&self.factors[1], types[1])?];
        biases.contains(&0).then_some(biases)
    }

    /// `names` has those of the Funcs to make, and `sizes` the group and the multiple.
    pub(super) fn pack(&self, packing: &Packing, sizes: [i64; 2], names: &[Symbol], at: &Location) -> Result<Packed> {
        let types = [packing.left, packing.right];
        let biases = self.checked_biases(types)?;
        let packer = Packer::new(self, packing, sizes, at)?;
        let stored = [0, 1].map(|side| packer.factor(side, types[side], biases[side]));
        let sum = self.body.types[0];
        let read = |side: usize| {
            let site: Vec<Expr> = stored[side].args.iter().map(|arg| packer.position_of(arg)).collect();
            calls(&names[side], &[types[side]], &site)[0].cast(sum)
        };

        let [start, update] = &self.body.definitions[..] else { unreachable!("a sum of products has one update") };
        let mut start = start.clone();
        let mut made = stored.to_vec();
        if let Some(biased) = biases.iter().position(|bias| *bias != 0) {
            let other = &self.factors[1 - biased];
            let args: Vec<Symbol> = self.body.args.iter().filter(|arg| other.mentions(arg)).cloned().collect();
            let zero = Definition::pure(&args, vec![Expr::number(sum, 0)], at);
            let total = zero.old_values(&names[2]).remove(0);
            let reductions = update.iterators.iter().filter(|it| !matches!(it.domain, Domain::Pure(_)));
            let iterators = reductions.chain(&zero.iterators).cloned().collect();
            let values = vec![Expr::binary(Op::Add, &total, &other.cast(sum))];
            let excess = Expr::binary(Op::Mul, &total, &Expr::number(sum, biases[biased]));
            start.values[0] = Expr::binary(Op::Sub, &start.values[0], &excess);
            made.push(Body::new(args, vec![sum], vec![zero.clone(), Definition { values, iterators, ..zero }]));
        }
        let product = Expr::binary(Op::Mul, &read(0), &read(1));
        let update = packer.summing(update, Expr::binary(Op::Add, self.old, &product));
        Ok(Packed { own: Body::new(self.body.args.clone(), vec![sum], vec![start, update]), made })
    }

    pub(super) fn checked_biases(&self, types @ [left, right]: [Type; 2]) -> Result<[i64; 2]> {
        self.biases(types).ok_or_else(|| {
            let [a, b] = self.factors.each_ref().map(Expr::ty);
            let sum = self.body.types[0];
            error!(Schedule, "{left} and {right} cannot stand for factors of {a} and {b} in a sum of {sum}")
        })
    }
}

struct Packer<'a> {
    product: &'a SumOfProducts<'a>,
    /// The new reduction variables, each with the pure one that stands for it in the factors. The first runs through a
    /// group, and the second counts groups.
    reductions: Vec<(IterVar, Symbol)>,
    /// The old range of that.
    min: &'a Expr,
    extent: &'a Expr,
    group: i64,
    location: &'a Location,
}

impl<'a> Packer<'a> {
    fn new(product: &'a SumOfProducts<'a>, packing: &Packing, sizes: [i64; 2], location: &'a Location) -> Result<Self> {
        let Packing { depth, within, .. } = packing;
        let [group, multiple] = sizes;
        let iterators = &product.body.definitions[1].iterators;
        let Some(Domain::Reduction { min, extent }) =
            iterators.iter().find(|it| it.symbol == depth.symbol).map(|it| &it.domain)
        else {
            return Err(error!(Schedule, "{depth} is not a reduction variable of the update"));
        };
        let others = iterators.iter().filter(|it| it.symbol != depth.symbol && !matches!(it.domain, Domain::Pure(_)));
        let rounded_up = plus(extent, &number(group * multiple - 1), 1);
        let turns = Expr::binary(Op::Div, &rounded_up, &number(group * multiple));
        let from_zero = |var: &LoopVar, extent: Expr| IterVar {
            symbol: var.symbol.clone(),
            domain: Domain::Reduction { min: number(0), extent },
        };
        let new = [from_zero(within, number(group)), from_zero(depth, plus(&number(0), &turns, multiple))];
        // A saved schedule finds these again by their names.
        let names = (0..).map(|index| Var::named(&format!("_r{index}")).symbol());
        let reductions: Vec<(IterVar, Symbol)> = new.into_iter().chain(others.cloned()).zip(names).collect();
        let is_taken = |symbol: &Symbol| iterators.iter().any(|it| it.symbol == *symbol);
        if !within.reduction || is_taken(&within.symbol) {
            return Err(error!(Schedule, "{within} must be a new RVar"));
        }
        if let Some((_, taken)) = reductions.iter().find(|(_, pure)| is_taken(pure)) {
            return Err(error!(Schedule, "the packed factors need the name {taken}; give that Var another"));
        }
        Ok(Self { product, reductions, min, extent, group, location })
    }

    fn factor(&self, side: usize, ty: Type, bias: i64) -> Body {
        let SumOfProducts { body, column, factors, .. } = self.product;
        let factor = &factors[side];
        let pure = |index: usize| Expr::var(Type::I32, &self.reductions[index].1);
        let step = plus(&pure(0), &pure(1), self.group);
        let likely = |expr: &Expr| Expr::unary(Op::Likely, expr);
        let last = plus(self.extent, &number(1), -1);
        let clamped = Expr::binary(Op::Max, &Expr::binary(Op::Min, &likely(&step), &last), &number(0));
        let mut positions: FxHashMap<Symbol, Expr> =
            (2..self.reductions.len()).map(|index| (self.reductions[index].0.symbol.clone(), pure(index))).collect();
        positions.insert(self.reductions[1].0.symbol.clone(), Expr::binary(Op::Add, self.min, &clamped));

        let mut value = factor.substitute(&positions).cast(ty);
        if bias != 0 {
            value = Expr::binary(Op::Add, &value, &Expr::number(ty, bias));
        }
        // Adding minus zero changes no float.
        let padding = if ty.is_float() && side == 0 { Expr::float(ty, -0.0) } else { Expr::number(ty, 0) };
        let value = Expr::select(&Expr::binary(Op::Lt, &step, self.extent), &likely(&value), &padding);
        // An empty sum reads nothing, which bounds inference would not see through the clamp.
        let value = Expr::select(&Expr::binary(Op::Lt, &number(0), self.extent), &value, &padding);

        let varies =
            |(index, (iterator, _)): &(usize, &(IterVar, Symbol))| *index < 2 || factor.mentions(&iterator.symbol);
        let mut args: Vec<Symbol> =
            self.reductions.iter().enumerate().filter(varies).map(|(_, it)| it.1.clone()).collect();
        args.extend(body.args.iter().filter(|arg| factor.mentions(arg) && arg != column).cloned());
        if side == 1 {
            args.insert(1, (*column).clone());
        }
        Body::new(args.clone(), vec![ty], vec![Definition::pure(&args, vec![value], self.location)])
    }

    /// Where a sum reads one dimension of a factor.
    fn position_of(&self, arg: &Symbol) -> Expr {
        let reduction = self.reductions.iter().find(|(_, pure)| pure == arg);
        Expr::var(Type::I32, reduction.map_or(arg, |(iterator, _)| &iterator.symbol))
    }

    /// The update `like`, over the new reduction variables.
    fn summing(&self, like: &Definition, value: Expr) -> Definition {
        let pure = like.iterators.iter().filter(|it| matches!(it.domain, Domain::Pure(_)));
        let iterators = self.reductions.iter().map(|(iterator, _)| iterator).chain(pure).cloned().collect();
        Definition { values: vec![value], iterators, ..like.clone() }
    }
}

/// Whether each value that `expr` can have is one of the type `ty`.
fn holds(ty: Type, expr: &Expr) -> bool {
    let mut ranges = Ranges::default();
    let mut seen = ExprSet::default();
    let mut pending = vec![expr.clone()];
    while let Some(value) = pending.pop() {
        let is_in_range = value.ty().is_integer() && ty.is_integer() && ranges.of(&value).fits(ty);
        if ty.holds_all_of(value.ty()) || is_in_range || !seen.insert(value.clone()) {
            continue;
        }
        match value.parts() {
            (Op::Cast, [inner]) if value.ty().holds_all_of(inner.ty()) => pending.push(inner.clone()),
            (Op::Likely, sides) | (Op::Select, [_, sides @ ..]) => pending.extend_from_slice(sides),
            (Op::Call { callee, value }, _) if let Some(body) = pure_body(callee) => {
                pending.push(body.definitions[0].values[*value as usize].clone());
            }
            _ if value.cast(ty).fold().and_then(|it| it.cast(value.ty()).fold()).as_ref() == Some(&value) => {}
            _ => return false,
        }
    }
    true
}

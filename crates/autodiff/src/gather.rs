//! Sums all that is owed to one Func, input or parameter into its adjoint.

use kallitype_arith::offset;
use kallitype_ir::{Expr, ExprMap, Interval, Op, Result, Symbol};
use kallitype_lang::algorithm::Func;
use rustc_hash::FxHashMap;

use crate::build::{Builder, Limit, Store, read, store_whole};
use crate::chain::add;
use crate::index::{Loop, extent, is_zero, loops_over, mentions_any, ordered, vars};
use crate::invert::Inverse;

/// A sum with no more terms than this is written out, so that its Func stays pure and can be fused.
const MAX_WRITTEN_OUT: i64 = 16;

/// At each iteration of `loops`, `value` is owed to the point `at`.
#[derive(Clone)]
pub struct Term {
    pub loops: Vec<Loop>,
    pub at: Vec<Expr>,
    pub value: Expr,
}

impl Term {
    /// Each point of `region` is owed what one value of a padded Func has there.
    pub fn whole(func: &Func, value: usize, region: &[Interval]) -> Result<Self> {
        let loops = loops_over(region);
        Ok(Self { value: read(func, value, &vars(&loops))?, at: vars(&loops), loops })
    }
}

impl Builder {
    /// The padded Func that has the sum of `terms`, of which there is at least one, over `region`.
    pub fn gather(&mut self, name: &str, region: &[Interval], terms: &[Term]) -> Result<Func> {
        let pure = loops_over(region);
        let targets = vars(&pure);
        let (mut taps, mut updates) = (Vec::new(), Vec::<Term>::new());
        for Term { loops, at, value } in terms {
            let mut inverse = Inverse::new(&mut self.arith, loops, at, &targets);
            let scatters = inverse.unsolved.iter().flatten().any(|index| mentions_any(index, &inverse.free));
            if let Some(points) = few_points(&inverse.free).filter(|_| !scatters) {
                inverse.test_unsolved(&targets);
                for point in points {
                    let mut tap = inverse.clone();
                    tap.substitute(&mut self.arith, &point);
                    taps.push((self.arith.substitute(value, &tap.values), tap.limits));
                }
                continue;
            }
            // Terms with the same loops and site share an update, and so its reads.
            let loops = updates.iter().map(|update| &update.loops).find(|loops| has_same_ranges(loops, &inverse.free));
            let loops = loops.unwrap_or(&inverse.free).clone();
            let renamed: Vec<_> = inverse.free.iter().map(|each| each.symbol.clone()).zip(vars(&loops)).collect();
            inverse.substitute(&mut self.arith, &renamed);
            let value = self.arith.substitute(value, &inverse.values);
            let value = self.counted(&value, &inverse.limits, &[&loops[..], &pure].concat());
            let at: Vec<Expr> =
                inverse.unsolved.into_iter().zip(&targets).map(|(index, own)| index.unwrap_or(own.clone())).collect();
            match updates.iter_mut().find(|update| update.at == at && has_same_ranges(&update.loops, &loops)) {
                Some(update) => update.value = add(&update.value, &value),
                None => updates.push(Term { loops, at, value }),
            }
        }

        let mut open = vec![false; pure.len()];
        if updates.is_empty() {
            taps.iter().for_each(|(value, _)| self.find_open(value, &pure, &mut open));
        }
        let widen = |(each, is_open): (&Loop, &bool)| if *is_open { each.endless() } else { each.clone() };
        let widened: Vec<Loop> = pure.iter().zip(&open).map(widen).collect();
        let mut taps: Vec<Expr> = taps.iter().map(|(value, limits)| self.counted(value, limits, &widened)).collect();
        taps.retain(|tap| !is_zero(tap));
        let sum = factored_sum(&taps).unwrap_or(Expr::number(terms[0].value.ty(), 0));
        let func = self.define(name, &widened, &[sum])?;
        self.regions.insert(func.symbol().clone(), region.to_vec());
        if taps.len() > 1 && updates.is_empty() {
            store_whole(&func, &self.location)?;
        }
        for Term { loops, at, value } in updates {
            let store = Store { values: vec![add(&read(&func, 0, &at)?, &value)], site: at };
            self.update(&func, &[loops, pure.clone()].concat(), &[store], &Expr::bool(true))?;
        }
        self.pad_unless(func, open)
    }

    /// `value` where `limits` are kept, and elsewhere zero.
    fn counted(&mut self, value: &Expr, limits: &[Limit], loops: &[Loop]) -> Expr {
        let condition = self.within(limits, loops);
        let is_range =
            !condition.is_const() && !condition.any(|node| matches!(node.op(), Op::Eq | Op::Mod | Op::Call { .. }));
        let value = if is_range { self.arith.node(Expr::unary(Op::Likely, value)) } else { value.clone() };
        self.when(&condition, &value)
    }
}

/// The sum of `taps`, in which those with the same factor, as the taps of a window have, are multiplied by it once.
fn factored_sum(taps: &[Expr]) -> Option<Expr> {
    let times =
        |part: Expr, factor: Option<&Expr>| factor.map_or(part.clone(), |factor| Expr::binary(Op::Mul, &part, factor));
    let mut counts = ExprMap::<f64>::default();
    taps.iter().for_each(|tap| *counts.entry(tap.clone()).or_default() += 1.0);
    for sum in ordered(taps, |node| *node.op() == Op::Add).iter().rev() {
        let count = counts.remove(sum).unwrap_or_default();
        sum.args().iter().for_each(|part| *counts.entry(part.clone()).or_default() += count);
    }
    let (mut seen, mut places, mut groups) = (Default::default(), FxHashMap::default(), Vec::new());
    for tap in taps {
        tap.visit_unseen(&mut seen, |node| {
            let Some(count) = counts.get(node) else { return true };
            let (part, factor) = if let (Op::Mul, [a, b]) = node.parts() { (a, Some(b.clone())) } else { (node, None) };
            match *places.entry((factor.clone(), count.to_bits())).or_insert(groups.len()) {
                at if at == groups.len() => groups.push((part.clone(), factor, *count)),
                at => groups[at].0 = add(&groups[at].0, part),
            }
            false
        });
    }
    let product = |(part, factor, count): (Expr, Option<Expr>, f64)| {
        let count = (count != 1.0).then(|| Expr::float(part.ty(), count));
        times(times(part, factor.as_ref()), count.as_ref())
    };
    groups.into_iter().map(product).reduce(|a, b| add(&a, &b))
}

fn has_same_ranges(a: &[Loop], b: &[Loop]) -> bool {
    a.iter().map(|each| &each.range).eq(b.iter().map(|each| &each.range))
}

/// Every iteration of `loops`, if they are few.
fn few_points(loops: &[Loop]) -> Option<Vec<Vec<(Symbol, Expr)>>> {
    let mut points = vec![Vec::new()];
    for each in loops {
        let count = extent(&each.range).as_i64().filter(|count| count * points.len() as i64 <= MAX_WRITTEN_OUT)?;
        let values = (0..count).map(|step| [(each.symbol.clone(), offset(&each.range.min, step))]);
        points = values.flat_map(|value| points.iter().map(move |point| [&point[..], &value].concat())).collect();
    }
    Some(points)
}

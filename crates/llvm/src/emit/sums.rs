//! Sums of products in integer vectors, which wrap and so can be regrouped to need fewer multiplications.

use std::collections::BTreeMap;

use kallitype_ir::{Code, Expr, Op, Type};

use super::Emitter;
use super::narrow::freely_cast;
use super::range::{uniform_int, within};
use super::value::Value;
use crate::machine::Family;

/// How many terms of a sum are looked at together.
const MOST_TERMS: usize = 32;

impl Emitter<'_> {
    /// Emits `sum` if there is a better way than term by term.
    pub(super) fn regrouped(&mut self, sum: &Expr) -> Option<Value> {
        if self.machine.is_gpu() || !sum.ty().is_vector() {
            return None;
        }
        self.dot_product(sum).or_else(|| self.factored(sum))
    }

    /// Multiplies once for each run of equal or consecutive weights: `4a + 3b + 3c` is `a + 3(a + b + c)`.
    fn factored(&mut self, sum: &Expr) -> Option<Value> {
        let (mut rest, mut terms) = (sum, Vec::new());
        while let (op @ (Op::Add | Op::Sub), [a, b]) = rest.parts()
            && terms.len() < MOST_TERMS
            && !self.is_emitted(rest)
        {
            terms.push((b, if *op == Op::Add { 1 } else { -1 }));
            rest = a;
        }
        terms.push((rest, 1));
        let (mut groups, mut products) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (term, sign) in terms.into_iter().rev() {
            let (term, weight) = match term.parts() {
                (Op::Mul, [a, weight] | [weight, a])
                    if let Some(weight) = uniform_int(weight)
                        && !self.is_emitted(term) =>
                {
                    (a, sum.ty().with_code(Code::Int).wrap(weight * sign))
                }
                _ => (term, sign),
            };
            products += usize::from(weight.abs() != 1);
            groups.entry(weight.abs()).or_default().push((term, weight));
        }
        let ends_run = |weight: i128| weight <= 1 || !groups.contains_key(&(weight - 1));
        if groups.keys().filter(|&&weight| weight != 1 && ends_run(weight)).count() + 2 > products {
            return None;
        }
        let (mut total, mut running) = (None, None);
        for (&weight, group) in groups.iter().rev() {
            for (term, signed_weight) in group {
                let term = self.expr(term);
                running = Some(self.accumulate(running, &term, *signed_weight < 0));
            }
            let mut part = if ends_run(weight) { running.take() } else { running.clone() }?;
            if weight != 1 && ends_run(weight) {
                part = self.code.with_int("mul", &part, weight);
            }
            total = Some(self.accumulate(total, &part, false));
        }
        total
    }

    fn accumulate(&mut self, total: Option<Value>, term: &Value, subtract: bool) -> Value {
        match total {
            Some(total) => self.code.binary(if subtract { "sub" } else { "add" }, &total, term),
            None if subtract => self.code.negate(term),
            None => term.clone(),
        }
    }

    /// Takes products of 16-bit values two at a time, with x86's `pmaddwd`.
    fn dot_product(&mut self, sum: &Expr) -> Option<Value> {
        let ty = sum.ty();
        if self.machine.family != Family::X86 || ty.bits != 32 || ty.lanes < 4 {
            return None;
        }
        let (mut pending, mut products, mut plain, mut others) = (vec![(sum, 1)], Vec::new(), Vec::new(), Vec::new());
        for _ in 0..2 * MOST_TERMS {
            let Some((term, sign)) = pending.pop() else { break };
            match term.parts() {
                (Op::Add | Op::Sub, _) if self.is_emitted(term) => others.push((term, sign)),
                (Op::Add, [a, b]) => pending.extend([(a, sign), (b, sign)]),
                (Op::Sub, [a, b]) => pending.extend([(a, sign), (b, -sign)]),
                (Op::Mul, [a, b]) if let Some(factors) = self.word_factors(a, b, sign) => products.push(factors),
                (Op::Cast, _) if let Some(factors) = self.word_factors(term, &Expr::number(ty, 1), sign) => {
                    plain.push((factors, (term, sign)));
                }
                _ => others.push((term, sign)),
            }
        }
        // A widened term is a product with one, and worth taking only to complete a pair.
        products.extend(plain.pop_if(|_| products.len() % 2 == 1).map(|entry| entry.0));
        if products.len() < 2 {
            return None;
        }
        others.extend(plain.into_iter().map(|entry| entry.1).chain(pending));

        // Unpacking works within 128 bits, so lanes are summed in the order it leaves them and put right once.
        let (lanes, per_register) = (u32::from(ty.lanes), self.machine.int_bits / 16);
        let mut order: Vec<_> = (0..lanes).collect();
        if lanes.is_multiple_of(per_register) {
            order.sort_by_key(|lane| (lane / per_register, lane / 4 % 2));
        }
        let interleaved: Vec<_> = order.iter().flat_map(|&lane| [(0, lane), (1, lane)]).collect();
        let zero = Expr::number(Type::I16.with_lanes(ty.lanes), 0);
        let mut total = None;
        for pair in products.chunks(2) {
            let [a, b] = [0, 1].map(|side| {
                let sources =
                    [&pair[0][side], pair.get(1).map_or(&zero, |second| &second[side])].map(|factor| self.expr(factor));
                self.code.shuffle(&sources, &interleaved)
            });
            let two = self.x86_words(32, "sse2", "pmadd.wd", &[&a, &b]);
            total = Some(self.accumulate(total, &two, false));
        }
        let mut back = vec![(0, 0); order.len()];
        (0..).zip(order).for_each(|(place, lane)| back[lane as usize].1 = place);
        let mut total = self.code.shuffle(&[total?], &back);
        for (term, sign) in others {
            let term = self.expr(term);
            total = self.accumulate(Some(total), &term, sign < 0);
        }
        Some(total)
    }

    /// The factors of `sign * a * b` as signed 16-bit values, if they are that already.
    fn word_factors(&mut self, a: &Expr, b: &Expr, sign: i64) -> Option<[Expr; 2]> {
        let word = Type::I16.with_lanes(a.ty().lanes);
        let mut narrow =
            |factor: &Expr| freely_cast(factor, word).filter(|_| within(self.ranges.of(factor), word.range()));
        let b = match uniform_int(b) {
            Some(constant) => Expr::number(word, i16::try_from(constant * i128::from(sign)).ok()?.into()),
            None => narrow(b).filter(|_| sign > 0)?,
        };
        Some([narrow(a)?, b])
    }
}

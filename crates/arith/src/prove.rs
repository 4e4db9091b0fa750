//! Bounds on linear forms, found by eliminating atoms from the innermost outwards until only a constant is left.
//!
//! ```text
//! min(x + 5, n) - min(x, n)     is at most   5, whichever operand of the second `min` is the lesser
//! ```
//!
//! The search branches on each `min`, `max` and fact, so it runs on a budget. Running out gives a weaker bound,
//! never a wrong one.

use kallitype_ir::{Expr, Op};

use crate::{Linear, Magnitude, Range, Simplifier};

/// Steps for a question that only decides whether an expression gets simpler.
const QUICK: u32 = 40;
/// Steps for a question that decides whether a schedule is possible.
const THOROUGH: u32 = 600;
/// Larger coefficients could saturate when they are multiplied.
const MAX_COEFFICIENT: u64 = 1 << 31;

/// A way to bound a form: `factor × form <= bound`.
struct Candidate {
    bound: Linear,
    factor: i64,
}

/// How the branches of an atom bound it from above.
#[derive(PartialEq)]
enum Branches {
    /// Each branch is a bound.
    Any,
    /// The greatest branch is a bound.
    All,
}

impl Simplifier {
    /// Whether `form <= 0` can be shown quickly.
    pub fn at_most_zero(&mut self, form: &Linear) -> bool {
        self.search(form.clone(), Some(0), &mut { QUICK }) <= 0
    }

    /// Whether `a <= b` can be shown, for simplified integers.
    pub fn proves_le(&mut self, a: &Expr, b: &Expr) -> bool {
        if a.ty().is_index() {
            self.at_most_zero(&Linear::difference(a, b))
        } else {
            a == b || self.range(a).high <= self.range(b).low
        }
    }

    /// The least constant upper bound that a quick search finds.
    pub(crate) fn upper_bound(&mut self, form: &Linear) -> i128 {
        self.search(form.clone(), None, &mut { QUICK })
    }

    /// The least constant upper bound on a simplified index that a thorough search finds, if it is of any use.
    pub fn constant_max(&mut self, index: &Expr) -> Option<i64> {
        let bound = self.search(Linear::of(index), None, &mut { THOROUGH });
        Magnitude::of(bound).is_moderate().then_some(bound as i64)
    }

    /// The value of a simplified index that is constant without looking so.
    pub fn constant_value(&mut self, index: &Expr) -> Option<i64> {
        let form = Linear::of(index);
        let most = i64::try_from(self.upper_bound(&form)).ok().filter(|most| Magnitude::of(*most).is_moderate())?;
        self.at_most_zero(&form.times(-1).shifted(most)).then_some(most)
    }

    /// Bounds on a simplified index that take the relations among its atoms into account.
    pub fn tight_range(&mut self, index: &Expr) -> Range {
        let form = Linear::of(index);
        Range { high: self.upper_bound(&form), low: -self.upper_bound(&form.times(-1)) }
    }

    /// An upper bound on `form`. With a `goal`, only whether the bound reaches it matters.
    fn search(&mut self, form: Linear, goal: Option<i128>, fuel: &mut u32) -> i128 {
        let form = form.unmarked();
        let range = self.linear_range(&form);
        let mut best = range.high;
        let settled = |best: i128| best <= range.low || goal.is_some_and(|goal| best <= goal || range.low > goal);
        if form.terms.is_empty() || *fuel == 0 || settled(best) || !is_modest(&form) {
            return best;
        }
        *fuel -= 1;
        let content = form.content();
        if content > 1 {
            let remainder = i128::from(form.constant.rem_euclid(content));
            let goal = goal.map(|goal| (goal - remainder).div_euclid(content.into()));
            return best.min(self.search(form.divided(content), goal, fuel) * i128::from(content) + remainder);
        }

        let at = next_to_eliminate(&form);
        let (atom, coefficient) = &form.terms[at];
        let rest = form.without(at);
        let mut candidates = self.bounds_from_facts(&form, atom, *coefficient);
        match branches(atom, *coefficient)
            .filter(|(_, choices)| choices.iter().all(|choice| is_modest(&Linear::of(choice))))
        {
            Some((Branches::Any, choices)) => {
                for choice in choices {
                    candidates.push(Candidate { bound: rest.clone().plus(choice, *coefficient), factor: 1 });
                }
                candidates.sort_by_key(|candidate| candidate.bound.terms.len());
            }
            Some((Branches::All, choices)) => {
                let mut worst = i128::MIN;
                for (side, choice) in choices.iter().enumerate() {
                    if worst < best && goal.is_none_or(|goal| worst <= goal) {
                        let chosen = with_same_choice(&rest, atom, side).plus(choice, *coefficient);
                        worst = worst.max(self.search(chosen, goal, fuel));
                    } else {
                        worst = best;
                    }
                }
                best = best.min(worst);
            }
            None => candidates.extend(self.bound_from_division(&rest, atom, *coefficient)),
        }
        let alone = self.range(atom);
        let extreme = if *coefficient > 0 { alone.high } else { alone.low };
        if Magnitude::of(extreme).is_moderate() && (!rest.terms.is_empty() || atom.height() > 0) {
            candidates.push(Candidate { bound: rest.shifted(extreme as i64 * coefficient), factor: 1 });
        }
        for Candidate { bound, factor } in candidates {
            if settled(best) {
                break;
            }
            let factor = i128::from(factor);
            let goal = goal.map(|goal| goal.saturating_mul(factor).saturating_add(factor - 1));
            best = best.min(self.search(bound, goal, fuel).div_euclid(factor));
        }
        best
    }

    /// What is left of `form` when each fact about `atom` cancels it, newest fact first.
    fn bounds_from_facts(&self, form: &Linear, atom: &Expr, coefficient: i64) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for fact in self.inequalities.get(atom).into_iter().flatten().rev() {
            let other = fact.coefficient(atom);
            if is_modest(fact) && (other > 0) == (coefficient > 0) {
                let bound = form.clone().times(other.abs()).plus_linear(fact, -coefficient.abs());
                candidates.push(Candidate { bound, factor: other.abs() });
            }
        }
        candidates
    }

    /// A bound on `rest + coefficient × atom`, where `atom` is a quotient or a remainder.
    fn bound_from_division(&mut self, rest: &Linear, atom: &Expr, coefficient: i64) -> Option<Candidate> {
        match atom.parts() {
            (Op::Div, [a, b]) if is_modest(&Linear::of(a)) => {
                let divisor = b.as_i64().filter(|divisor| *divisor > 0 && Magnitude::of(*divisor).is_moderate())?;
                let slack = if coefficient > 0 { 0 } else { -coefficient * (divisor - 1) };
                let bound = rest.clone().times(divisor).plus(a, coefficient).shifted(slack);
                Some(Candidate { bound, factor: divisor })
            }
            (Op::Mod, [_, b]) if coefficient > 0 && !b.is_const() && self.range(b).low > 0 => {
                Some(Candidate { bound: rest.clone().plus(b, coefficient).shifted(-coefficient), factor: 1 })
            }
            _ => None,
        }
    }
}

/// Whether two such forms can be multiplied and added without saturating.
fn is_modest(form: &Linear) -> bool {
    form.terms.iter().all(|(_, coefficient)| coefficient.unsigned_abs() < MAX_COEFFICIENT)
        && form.constant.unsigned_abs() < MAX_COEFFICIENT * 2
}

fn branches(atom: &Expr, coefficient: i64) -> Option<(Branches, &[Expr])> {
    match atom.parts() {
        (Op::Select, [_, choices @ ..]) => Some((Branches::All, choices)),
        (op @ (Op::Min | Op::Max), both) => {
            Some((if (*op == Op::Min) == (coefficient > 0) { Branches::Any } else { Branches::All }, both))
        }
        _ => None,
    }
}

/// `form`, given that `choice` takes this `side`. Any `Select` on the same condition then does so too.
fn with_same_choice(form: &Linear, choice: &Expr, side: usize) -> Linear {
    if *choice.op() != Op::Select {
        return form.clone();
    }
    let is_tied = |atom: &Expr| {
        *atom.op() == Op::Select && atom.args()[0] == choice.args()[0] && is_modest(&Linear::of(&atom.args()[1 + side]))
    };
    let (tied, mut chosen) = form.split(|atom, _| is_tied(atom));
    for (atom, coefficient) in &tied.terms {
        chosen = chosen.plus(&atom.args()[1 + side], *coefficient);
    }
    chosen
}

/// The term to eliminate first, among those with the innermost variable.
fn next_to_eliminate(form: &Linear) -> usize {
    let last = form.terms.len() - 1;
    let newest = form.terms[last].0.newest();
    let innermost = || (0..=last).rev().take_while(|at| form.terms[*at].0.newest() == newest);
    let holds_another = |choice: &Expr| {
        let atoms = if matches!(choice.op(), Op::Linear { .. }) { choice.args() } else { std::slice::from_ref(choice) };
        atoms.iter().any(|atom| atom.height() > 0 && atom.newest() == newest && form.coefficient(atom) != 0)
    };
    let branching = |at: &usize| branches(&form.terms[*at].0, form.terms[*at].1);
    innermost()
        .find(|at| branching(at).is_some_and(|(_, choices)| choices.iter().any(holds_another)))
        // A choice among `Any` branches can depend on the `All` branch only if it is made afterwards.
        .or_else(|| innermost().find(|at| branching(at).is_some_and(|(kind, _)| kind == Branches::All)))
        .unwrap_or(last)
}

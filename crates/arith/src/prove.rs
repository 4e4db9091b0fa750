//! Bounds on linear forms, found by eliminating atoms from the innermost outwards until only a constant is left.
//!
//! The search branches on each `min`, `max` and fact, so it runs on a budget. Running out gives a weaker bound,
//! never a wrong one.

use kallitype_ir::{Expr, Op};

use crate::{Linear, Range, Simplifier};

/// Steps for a question that only decides whether an expression gets simpler.
const QUICK: u32 = 40;
/// Steps for a question that decides whether a schedule is possible.
const THOROUGH: u32 = 600;
/// A bound this large says no more than the type does.
const HOPELESS: i128 = 1 << 30;
/// Larger coefficients could saturate when they are multiplied.
const MAX_COEFFICIENT: u64 = 1 << 31;

/// How the branches of an atom bound it from above.
#[derive(PartialEq)]
enum Branches {
    /// Each branch is a bound.
    Any,
    /// The greatest branch is a bound.
    All,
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

/// The term to eliminate first, among those with the innermost variable.
fn choose(form: &Linear) -> usize {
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
        (bound.abs() < HOPELESS).then_some(bound as i64)
    }

    /// The value of a simplified index that is constant without looking so.
    pub fn constant_value(&mut self, index: &Expr) -> Option<i64> {
        let form = Linear::of(index);
        let most = i64::try_from(self.upper_bound(&form)).ok().filter(|most| i128::from(*most).abs() < HOPELESS)?;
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
        let modest = |form: &Linear| {
            form.terms.iter().all(|(_, coefficient)| coefficient.unsigned_abs() < MAX_COEFFICIENT)
                && form.constant.unsigned_abs() < MAX_COEFFICIENT * 2
        };
        if form.terms.is_empty() || *fuel == 0 || settled(best) || !modest(&form) {
            return best;
        }
        *fuel -= 1;
        let content = form.content();
        if content > 1 {
            let remainder = i128::from(form.constant.rem_euclid(content));
            let goal = goal.map(|goal| (goal - remainder).div_euclid(content.into()));
            return best.min(self.search(form.divided(content), goal, fuel) * i128::from(content) + remainder);
        }

        let at = choose(&form);
        let (atom, coefficient) = &form.terms[at];
        let rest = form.without(at);
        // Each candidate is `(f, k)` with `k × form <= f`.
        let mut candidates: Vec<(Linear, i64)> = Vec::new();
        for fact in self.inequalities.get(atom).into_iter().flatten().rev().filter(|fact| modest(fact)) {
            let other = fact.coefficient(atom);
            if (other > 0) == (*coefficient > 0) {
                candidates.push((form.clone().times(other.abs()).plus_linear(fact, -coefficient.abs()), other.abs()));
            }
        }
        match (branches(atom, *coefficient), atom.parts()) {
            (Some((kind, choices)), _) if choices.iter().all(|choice| modest(&Linear::of(choice))) => {
                let forms = choices.iter().map(|choice| rest.clone().plus(choice, *coefficient));
                if kind == Branches::Any {
                    candidates.extend(forms.map(|form| (form, 1)));
                    candidates.sort_by_key(|(form, _)| form.terms.len());
                } else {
                    let mut worst = i128::MIN;
                    for form in forms {
                        if worst < best && goal.is_none_or(|goal| worst <= goal) {
                            worst = worst.max(self.search(form, goal, fuel));
                        } else {
                            worst = best;
                        }
                    }
                    best = best.min(worst);
                }
            }
            (_, (Op::Div, [a, b])) if modest(&Linear::of(a)) => {
                if let Some(divisor) = b.as_i64().filter(|divisor| (1..1 << 30).contains(divisor)) {
                    let slack = if *coefficient > 0 { 0 } else { -coefficient * (divisor - 1) };
                    candidates.push((rest.clone().times(divisor).plus(a, *coefficient).shifted(slack), divisor));
                }
            }
            (_, (Op::Mod, [_, b])) if *coefficient > 0 && !b.is_const() && self.range(b).low > 0 => {
                candidates.push((rest.clone().plus(b, *coefficient).shifted(-coefficient), 1));
            }
            _ => {}
        }
        let alone = self.range(atom);
        let extreme = if *coefficient > 0 { alone.high } else { alone.low };
        if extreme.abs() < HOPELESS && rest.terms.len() + usize::from(atom.height() > 0) > 0 {
            candidates.push((rest.shifted(extreme as i64 * coefficient), 1));
        }
        for (candidate, factor) in candidates {
            if settled(best) {
                break;
            }
            let factor = i128::from(factor);
            let goal = goal.map(|goal| goal.saturating_mul(factor).saturating_add(factor - 1));
            best = best.min(self.search(candidate, goal, fuel).div_euclid(factor));
        }
        best
    }
}

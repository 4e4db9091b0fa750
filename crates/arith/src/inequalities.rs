//! Systems of linear inequalities, each of the form `form <= 0`, and the elimination of their variables.
//!
//! ```text
//! x < y,  y < n     without y is     x < n - 1
//! ```

use kallitype_ir::{Expr, Interval, Op, Symbol, Traits, Type};

use crate::{Linear, conjuncts};

/// Elimination can square the number of inequalities, so those past this many are left out.
const MAX_INEQUALITIES: usize = 32;
/// So are those whose numbers could overflow when they are multiplied together.
const MAX_COEFFICIENT: u64 = 1 << 12;
const MAX_CONSTANT: u64 = 1 << 40;

/// Every step can only lose information, so what is left is always implied by what was put in.
#[derive(Clone, Debug, Default)]
pub struct Inequalities {
    pub forms: Vec<Linear>,
}

impl Inequalities {
    /// The comparisons of indices that a simplified condition requires. Those that read memory are left out.
    pub fn implied_by(condition: &Expr) -> Self {
        let mut system = Self::default();
        for part in conjuncts(condition) {
            if let (op @ (Op::Le | Op::Eq), [a, b]) = part.parts()
                && a.ty() == Type::INDEX
                && !part.has(Traits::READ | Traits::EFFECT | Traits::UNDEF)
            {
                system.forms.push(Linear::difference(a, b).unmarked());
                if *op == Op::Eq {
                    system.forms.push(Linear::difference(b, a).unmarked());
                }
            }
        }
        system
    }

    /// What follows for the other variables, if `var` is anywhere in `range` (Fourier-Motzkin elimination).
    pub fn without(&self, var: &Symbol, range: &Interval) -> Self {
        let atom = Expr::var(Type::INDEX, var);
        let mut kept = Vec::new();
        // The first of each is an end of the range.
        let mut lower = vec![Linear::difference(&range.min, &atom)];
        let mut upper = vec![Linear::difference(&atom, &range.max)];
        for form in &self.forms {
            let is_linear = form.terms.iter().all(|(other, _)| *other == atom || !other.mentions(var));
            match form.coefficient(&atom) {
                _ if !is_linear => {}
                0 => kept.push(form.clone()),
                ..0 => lower.push(form.clone()),
                1.. => upper.push(form.clone()),
            }
        }
        let pairs = lower.iter().flat_map(|below| upper.iter().map(move |above| [below, above]));
        // The two ends of the range say only that it is not empty.
        for [below, above] in pairs.skip(1).filter(|pair| pair.iter().all(|form| is_small(form))) {
            let sum = below.clone().times(above.coefficient(&atom)).plus_linear(above, -below.coefficient(&atom));
            if !sum.terms.is_empty() && !kept.contains(&sum) {
                kept.push(sum);
            }
        }
        kept.truncate(MAX_INEQUALITIES);
        Self { forms: kept }
    }
}

fn is_small(form: &Linear) -> bool {
    form.terms.iter().all(|(_, coefficient)| coefficient.unsigned_abs() <= MAX_COEFFICIENT)
        && form.constant.unsigned_abs() <= MAX_CONSTANT
}

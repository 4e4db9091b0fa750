//! Rewrite rules for values, as a table. Each is tested by evaluation on every 8-bit input.

use kallitype_ir::{Expr, Op, Type};

pub(crate) enum Pattern {
    /// Any expression; the same one wherever the number is the same.
    Any(usize),
    /// Any constant, numbered along with `Any`.
    Constant(usize),
    Literal(i64),
    Apply(Op, &'static [Pattern]),
}

/// The types that a rule holds for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Domain {
    /// Every type, strict floats included.
    All,
    /// Integers, and floats that need not be strict.
    Loose,
    Integer,
    Bool,
}

pub(crate) struct Rule {
    pub domain: Domain,
    pub before: Pattern,
    pub after: Pattern,
}

macro_rules! pattern {
    (x) => { Pattern::Any(0) };
    (y) => { Pattern::Any(1) };
    (cond) => { Pattern::Any(2) };
    (c) => { Pattern::Constant(3) };
    (d) => { Pattern::Constant(4) };
    ($value:literal) => { Pattern::Literal($value) };
    (($op:ident $($arg:tt)+)) => { Pattern::Apply(Op::$op, &[$(pattern!($arg)),+]) };
}

macro_rules! rules {
    ($($domain:ident: $before:tt => $after:tt;)+) => {
        &[$(Rule { domain: Domain::$domain, before: pattern!($before), after: pattern!($after) }),+]
    };
}

/// A constant operand of a commutative operation is on the right before these are tried.
pub(crate) static RULES: &[Rule] = rules! {
    Loose: (Add x 0) => x;
    Loose: (Sub x 0) => x;
    All: (Mul x 1) => x;
    All: (Div x 1) => x;
    All: (Min x x) => x;
    All: (Max x x) => x;
    All: (Select cond x x) => x;
    All: (Select (Not cond) x y) => (Select cond y x);
    Loose: (Mul (Mul x c) d) => (Mul x (Mul c d));
    Integer: (Mul x 0) => 0;
    Integer: (Sub x x) => 0;
    Integer: (Sub x c) => (Add x (Sub 0 c));
    Integer: (Add (Add x c) d) => (Add x (Add c d));
    Integer: (Sub (Add x y) y) => x;
    Integer: (Sub (Add x y) x) => y;
    Integer: (Add (Sub x y) y) => x;
    Integer: (Add (Mul x c) (Mul y c)) => (Mul (Add x y) c);
    Integer: (Sub (Mul x c) (Mul y c)) => (Mul (Sub x y) c);
    Integer: (Min (Min x c) d) => (Min x (Min c d));
    Integer: (Max (Max x c) d) => (Max x (Max c d));
    Integer: (Shl x 0) => x;
    Integer: (Shr x 0) => x;
    Integer: (And x 0) => 0;
    Integer: (And x x) => x;
    Integer: (Or x 0) => x;
    Integer: (Or x x) => x;
    Integer: (Xor x 0) => x;
    Integer: (Xor x x) => 0;
    Integer: (Not (Not x)) => x;
    Bool: (And x 1) => x;
    Bool: (Or x 1) => 1;
    Bool: (Eq x 1) => x;
    Bool: (Eq x 0) => (Not x);
    Bool: (Select x 1 0) => x;
    Bool: (Select x y 0) => (And x y);
    Bool: (Select x 1 y) => (Or x y);
    Bool: (And x (Not x)) => 0;
    Bool: (Or x (Not x)) => 1;
};

pub(crate) type Bindings = [Option<Expr>; 5];

impl Domain {
    pub(crate) fn holds(self, ty: Type, strict: bool) -> bool {
        match self {
            Self::All => true,
            Self::Loose => ty.is_integer() || (ty.is_float() && !strict),
            Self::Integer => ty.is_integer(),
            Self::Bool => ty.is_bool(),
        }
    }
}

impl Pattern {
    fn matches(&self, expr: &Expr, bindings: &mut Bindings) -> bool {
        match self {
            Self::Constant(_) if !expr.is_const() => false,
            Self::Any(slot) | Self::Constant(slot) => bindings[*slot].get_or_insert_with(|| expr.clone()) == expr,
            Self::Literal(value) => expr.as_i64() == Some(*value) || expr.as_float() == Some(*value as f64),
            Self::Apply(op, args) => {
                expr.op() == op
                    && args.iter().zip(expr.args()).all(|(pattern, arg)| {
                        !(arg.is_strict() && matches!(pattern, Self::Apply(..))) && pattern.matches(arg, bindings)
                    })
            }
        }
    }

    pub(crate) fn build(&self, ty: Type, bindings: &Bindings) -> Expr {
        match self {
            Self::Any(slot) | Self::Constant(slot) => bindings[*slot].clone().expect("a rule uses only what it binds"),
            Self::Literal(value) => Expr::number(ty, *value),
            Self::Apply(op, args) => {
                let args: Vec<Expr> = args.iter().map(|arg| arg.build(ty, bindings)).collect();
                Expr::new(args[args.len() - 1].ty(), op.clone(), args)
            }
        }
    }
}

/// The result of the first rule that fits, not yet simplified.
pub(crate) fn apply(expr: &Expr, strict: bool) -> Option<Expr> {
    let ty = expr.args().last()?.ty();
    let applicable = |rule: &&Rule| matches!(&rule.before, Pattern::Apply(op, _) if op == expr.op());
    RULES.iter().filter(applicable).filter(|rule| rule.domain.holds(ty, strict)).find_map(|rule| {
        let mut bindings = Bindings::default();
        rule.before.matches(expr, &mut bindings).then(|| rule.after.build(ty, &bindings))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(pattern: &Pattern, found: &mut Vec<usize>) {
        match pattern {
            Pattern::Any(slot) | Pattern::Constant(slot) if !found.contains(slot) => found.push(*slot),
            Pattern::Apply(_, args) => {
                for arg in *args {
                    slots(arg, found);
                }
            }
            _ => {}
        }
    }

    /// Evaluates a pattern on plain integers, independently of the expression machinery.
    fn evaluate(pattern: &Pattern, ty: Type, values: &[i128; 5]) -> i128 {
        let Pattern::Apply(op, args) = pattern else {
            return match pattern {
                Pattern::Any(slot) | Pattern::Constant(slot) => values[*slot],
                Pattern::Literal(value) => (*value).into(),
                Pattern::Apply(..) => unreachable!(),
            };
        };
        let arg = |at: usize| evaluate(&args[at], ty, values);
        ty.wrap(match op {
            Op::Select if evaluate(&args[0], Type::BOOL, values) != 0 => arg(1),
            Op::Select => arg(2),
            Op::Not => !arg(0),
            Op::Add => arg(0) + arg(1),
            Op::Sub => arg(0) - arg(1),
            Op::Mul => arg(0) * arg(1),
            Op::Div => arg(0).checked_div_euclid(arg(1)).unwrap_or(0),
            Op::Min => arg(0).min(arg(1)),
            Op::Max => arg(0).max(arg(1)),
            Op::Shl => arg(0) << arg(1),
            Op::Shr => arg(0) >> arg(1),
            Op::And => arg(0) & arg(1),
            Op::Or => arg(0) | arg(1),
            Op::Xor => arg(0) ^ arg(1),
            Op::Eq => (arg(0) == arg(1)).into(),
            other => panic!("the test cannot evaluate {other:?}"),
        })
    }

    #[test]
    fn every_rule_holds_on_every_8_bit_input() {
        for (number, rule) in RULES.iter().enumerate() {
            let mut used = Vec::new();
            slots(&rule.before, &mut used);
            for ty in [Type::BOOL, Type::I8, Type::U8].into_iter().filter(|ty| rule.domain.holds(*ty, true)) {
                let type_of = |slot: usize| if slot == 2 { Type::BOOL } else { ty };
                for mut case in 0..1i128 << used.iter().map(|slot| type_of(*slot).bits).sum::<u8>() {
                    let mut values = [0; 5];
                    for slot in &used {
                        values[*slot] = type_of(*slot).wrap(case);
                        case >>= type_of(*slot).bits;
                    }
                    let before = evaluate(&rule.before, ty, &values);
                    let after = evaluate(&rule.after, ty, &values);
                    assert_eq!(before, after, "rule {number} on {ty} {values:?}");
                }
            }
        }
    }
}

//! Monotonicity: which way an index moves as a variable grows.
//!
//! ```text
//! min(y / 2, height) + 1     rises with y
//! height - y                 falls
//! y % 2                      does neither
//! ```

use kallitype_ir::{Expr, ExprMap, Op, Symbol, deep};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Constant,
    /// Never falls.
    Rising,
    /// Never rises.
    Falling,
    Unknown,
}

impl Direction {
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant, only) | (only, Self::Constant) => only,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }

    fn times(self, factor: i64) -> Self {
        match self {
            Self::Rising if factor < 0 => Self::Falling,
            Self::Falling if factor < 0 => Self::Rising,
            _ => self,
        }
    }
}

/// How a simplified index that reads no memory moves as `var` grows.
pub fn direction(index: &Expr, var: &Symbol) -> Direction {
    walk(index, var, &mut ExprMap::default())
}

fn walk(expr: &Expr, var: &Symbol, done: &mut ExprMap<Direction>) -> Direction {
    if expr.newest() < var.id() {
        return Direction::Constant;
    }
    if let Some(known) = done.get(expr) {
        return *known;
    }
    let args: Vec<Direction> = deep(|| expr.args().iter().map(|arg| walk(arg, var, done)).collect());
    let found = match (expr.op(), args.as_slice()) {
        (Op::Var(symbol), _) if symbol == var => Direction::Rising,
        _ if args.iter().all(|arg| *arg == Direction::Constant) => Direction::Constant,
        _ if !expr.ty().is_index() => Direction::Unknown,
        (Op::Linear { coefficients, .. }, _) => {
            args.iter().zip(coefficients).fold(Direction::Constant, |sum, (arg, factor)| sum.with(arg.times(*factor)))
        }
        (Op::Likely | Op::Promise, [a, ..]) => *a,
        (Op::Min | Op::Max, [a, b]) | (Op::Select, [Direction::Constant, a, b]) => a.with(*b),
        (Op::Div, [a, _]) => expr.args()[1].as_i64().map_or(Direction::Unknown, |divisor| a.times(divisor)),
        _ => Direction::Unknown,
    };
    done.insert(expr.clone(), found);
    found
}

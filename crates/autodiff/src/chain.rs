//! The chain rule within one definition: from the adjoints of its values to those of what it reads. Tangents go the
//! other way through the same rules.
//!
//! ```text
//! a(x) * sin(b(x)), with the adjoint d      gives      a(x): d * sin(b(x))      b(x): d * a(x) * cos(b(x))
//! ```

use std::f64::consts::FRAC_2_SQRT_PI;

use kallitype_ir::{Expr, ExprMap, ExprSet, FixedOp, MathFn, Op, Symbol, Traits, Type};
use kallitype_lang::algorithm::Param;
use rustc_hash::FxHashMap;

use crate::index::{post_order, wide};

/// An expression and its adjoint, which has the [`wide`] type.
pub struct WithAdjoint {
    pub expr: Expr,
    pub adjoint: Expr,
}

#[derive(Default)]
pub struct Gradient {
    /// Each read or parameter, with its adjoint.
    pub leaves: Vec<WithAdjoint>,
    /// Variables that stand, in the adjoints, for costly factors that several have in common. Each may use earlier ones.
    shared: Vec<(Symbol, Expr)>,
    /// The operations that have no known derivative.
    pub opaque: Vec<Expr>,
}

/// Passes the adjoints of `values` down to the reads and parameters in them.
pub fn backpropagate(values: &[WithAdjoint]) -> Gradient {
    let activity = Activity::of(values.iter().map(|value| &value.expr));
    let mut adjoints = ExprMap::default();
    for WithAdjoint { expr, adjoint } in values {
        if activity.active.contains(expr) {
            accumulate(&mut adjoints, expr, Change::new(adjoint.clone()));
        }
    }
    let mut gradient = Gradient::default();
    for node in activity.nodes.iter().rev() {
        let Some(mut adjoint) = adjoints.remove(node) else { continue };
        match node.op() {
            Op::Call { .. } | Op::Var(_) => {
                gradient.leaves.push(WithAdjoint { expr: node.clone(), adjoint: adjoint.value })
            }
            Op::Reinterpret | Op::Extern(_) => gradient.opaque.push(node.clone()),
            _ => {
                let positions = activity.active_operands(node);
                let fans_out = positions.iter().any(|position| node.args()[*position] != node.args()[positions[0]]);
                if adjoint.is_costly && fans_out {
                    adjoint = gradient.share(adjoint);
                }
                for position in positions {
                    let operand = &node.args()[position];
                    let part = activity.pass(&adjoint, node, position).cast(wide(operand.ty()));
                    accumulate(&mut adjoints, operand, part);
                }
            }
        }
    }
    gradient.leaves.reverse();
    gradient
}

impl Gradient {
    /// Gives `adjoint` a variable, and returns that.
    fn share(&mut self, adjoint: Change) -> Change {
        let symbol = Symbol::unique("shared");
        let variable = Expr::var(adjoint.value.ty(), &symbol);
        self.shared.push((symbol, adjoint.value));
        Change { value: variable, is_costly: false, is_masked: adjoint.is_masked }
    }

    /// What each shared variable stands for, in full.
    pub fn expansions(&self) -> FxHashMap<Symbol, Expr> {
        let mut all = FxHashMap::default();
        for (symbol, value) in &self.shared {
            all.insert(symbol.clone(), value.substitute(&all));
        }
        all
    }

    /// The leaves, with nothing shared.
    pub fn into_expanded_leaves(mut self) -> Vec<WithAdjoint> {
        let expansions = self.expansions();
        for leaf in &mut self.leaves {
            leaf.adjoint = leaf.adjoint.substitute(&expansions);
        }
        self.leaves
    }
}

/// What is known of the float nodes of some values.
pub struct Activity {
    /// Operands first.
    nodes: Vec<Expr>,
    /// Those that change smoothly with a read or a parameter.
    active: ExprSet,
    /// Those for which [`is_singular`] holds.
    singular: ExprSet,
}

impl Activity {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Self {
        let nodes = post_order(values, |node| node.ty().is_float());
        let mut active = ExprSet::default();
        let mut singular = ExprSet::default();
        for node in &nodes {
            let is_active = match node.op() {
                Op::Reinterpret => !is_power_of_two(node),
                Op::Call { .. } | Op::Extern(_) => true,
                Op::Var(symbol) => Param::of(symbol).is_some(),
                Op::Math(MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc) => false,
                _ => node.args().iter().any(|arg| active.contains(arg)),
            };
            if is_active {
                active.insert(node.clone());
            }
            if is_singular(node, &singular) {
                singular.insert(node.clone());
            }
        }
        Self { nodes, active, singular }
    }

    pub fn is_active(&self, node: &Expr) -> bool {
        self.active.contains(node)
    }

    pub fn is_singular(&self, node: &Expr) -> bool {
        self.singular.contains(node)
    }

    /// The nodes through which a change can reach `values`, operands first.
    pub fn differentiable(&self, values: &[Expr]) -> Vec<Expr> {
        post_order(values, |node| self.active.contains(node))
    }

    fn active_operands(&self, node: &Expr) -> Vec<usize> {
        (0..node.args().len()).filter(|position| self.active.contains(&node.args()[*position])).collect()
    }

    /// `change` times the derivative of `node` with respect to one operand. Both have the node's [`wide`] type.
    pub fn pass(&self, change: &Change, node: &Expr, position: usize) -> Change {
        match flow(node, position, self.active_operands(node).len() == 1) {
            Flow::Same => change.clone(),
            Flow::When(condition) => change.when(&condition, node, &node.args()[position]),
            Flow::Times(factor) => change.times(&factor, self.singular.contains(node)),
        }
    }
}

/// Whether a float is made of bits that leave its fraction zero, so that it changes only in steps.
fn is_power_of_two(float: &Expr) -> bool {
    let fraction_bits = if float.ty() == Type::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS } - 1;
    matches!(float.args()[0].parts(), (Op::Shl, [_, by]) if by.as_int() == Some(fraction_bits.into()))
}

/// Whether finite reads can make this node, or one of its derivatives, infinite or NaN.
fn is_singular(node: &Expr, known: &ExprSet) -> bool {
    use MathFn::*;
    match node.parts() {
        (Op::Call { .. }, _) => false,
        (Op::Div | Op::Mod, [_, divisor]) if !divisor.is_const() => true,
        (Op::Math(function), _)
            if !matches!(function, Floor | Ceil | Round | Trunc | Sin | Cos | Atan | Tanh | Erf | Fma) =>
        {
            true
        }
        (_, args) => args.iter().any(|arg| known.contains(arg)),
    }
}

fn accumulate(adjoints: &mut ExprMap<Change>, node: &Expr, part: Change) {
    let sum = match adjoints.remove(node) {
        Some(other) => other.plus(&part),
        None => part,
    };
    adjoints.insert(node.clone(), sum);
}

/// An adjoint or a tangent.
#[derive(Clone)]
pub struct Change {
    pub value: Expr,
    /// Whether it reads more than a seed or a shared factor.
    is_costly: bool,
    /// Whether a `select` can make it zero.
    is_masked: bool,
}

impl Change {
    pub fn new(value: Expr) -> Self {
        Self { value, is_costly: false, is_masked: false }
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self {
            value: add(&self.value, &other.value),
            is_costly: self.is_costly || other.is_costly,
            is_masked: self.is_masked || other.is_masked,
        }
    }

    pub fn cast(&self, ty: Type) -> Self {
        Self { value: self.value.cast(ty), ..*self }
    }

    fn when(&self, condition: &Expr, node: &Expr, operand: &Expr) -> Self {
        let value = if *operand.op() == Op::Likely { Expr::unary(Op::Likely, &self.value) } else { self.value.clone() };
        Self {
            value: Expr::select(condition, &value, &Expr::number(value.ty(), 0)),
            is_costly: self.is_costly || condition.has(Traits::READ),
            is_masked: self.is_masked || matches!(node.op(), Op::Select | Op::Mux),
        }
    }

    /// A value that does not count must not spoil the gradient by being infinite or NaN, so zero times that is zero.
    fn times(&self, factor: &Expr, is_singular: bool) -> Self {
        let zero = Expr::number(factor.ty(), 0);
        let reads = factor.has(Traits::READ);
        let factor = if !factor.is_const() && (is_singular || self.is_masked && reads) {
            let is_finite = Expr::new(Type::BOOL, Op::Math(MathFn::IsFinite), [factor.clone()]);
            let counts = Expr::binary(Op::Ne, &self.value, &zero);
            Expr::select(&Expr::binary(Op::Or, &counts, &is_finite), factor, &zero)
        } else {
            factor.clone()
        };
        Self { value: mul(&self.value, &factor), is_costly: self.is_costly || reads, is_masked: self.is_masked }
    }
}

/// How a change passes between a node and one of its operands.
enum Flow {
    Same,
    When(Expr),
    Times(Expr),
}

/// `is_alone` says that no other operand has an adjoint. A tie then goes to this one, and otherwise to the first.
fn flow(node: &Expr, position: usize, is_alone: bool) -> Flow {
    let ty = wide(node.ty());
    let args = node.args();
    let operand = |position: usize| args[position].cast(ty);
    let number = |value: i64| Expr::number(ty, value);
    let not = |condition: &Expr| Expr::unary(Op::Not, condition);
    match (node.op(), position) {
        (Op::Add | Op::Cast | Op::Likely, _) | (Op::Sub | Op::Mod, 0) | (Op::Math(MathFn::Fma), 2) => Flow::Same,
        (Op::Sub | Op::Neg, _) => Flow::Times(number(-1)),
        (Op::Mul | Op::Math(MathFn::Fma), _) => Flow::Times(operand(1 - position)),
        (Op::Div, 0) => Flow::Times(inverse(&operand(1))),
        (Op::Div, _) => Flow::Times(neg(&mul(&node.cast(ty), &inverse(&operand(1))))),
        (Op::Mod, _) => Flow::Times(neg(&math(MathFn::Floor, &Expr::binary(Op::Div, &args[0], &args[1])).cast(ty))),
        (Op::Abs, _) => {
            let is_below = |a: &Expr, b: &Expr| Expr::binary(Op::Lt, a, b);
            let negative = Expr::select(&is_below(&operand(0), &number(0)), &number(-1), &number(0));
            Flow::Times(Expr::select(&is_below(&number(0), &operand(0)), &number(1), &negative))
        }
        (op @ (Op::Min | Op::Max | Op::Minimum | Op::Maximum), _) => {
            let [low, high] =
                if matches!(op, Op::Min | Op::Minimum) { [&args[0], &args[1]] } else { [&args[1], &args[0]] };
            let first_wins = Expr::binary(if is_alone && position == 1 { Op::Lt } else { Op::Le }, low, high);
            Flow::When(if position == 0 { first_wins } else { not(&first_wins) })
        }
        (Op::Select, _) => Flow::When(if position == 1 { args[0].clone() } else { not(&args[0]) }),
        (Op::Mux, _) => {
            let is_this = (1..args.len()).map(|choice| Expr::bool(choice == position));
            Flow::When(Expr::new(Type::BOOL, Op::Mux, [args[0].clone()].into_iter().chain(is_this)))
        }
        (Op::Fixed(FixedOp::SaturatingCast), _) => Flow::When(Expr::binary(Op::Eq, node, &args[0].cast(node.ty()))),
        (Op::Math(function), _) => {
            Flow::Times(slope(*function, position, &node.cast(ty), &operand(0), &operand(args.len() - 1)))
        }
        (op, _) => unreachable!("{op:?} is not an operation on floats"),
    }
}

/// The derivative of `y = function(x)`, or of `y = function(x, z)` with respect to operand `position`.
fn slope(function: MathFn, position: usize, y: &Expr, x: &Expr, z: &Expr) -> Expr {
    use MathFn::*;
    let number = |value: f64| Expr::float(y.ty(), value);
    let zero = number(0.0);
    let one = number(1.0);
    let square = mul(x, x);
    let unless_zero = |test: &Expr, value: Expr| Expr::select(&Expr::binary(Op::Eq, test, &zero), &zero, &value);
    match (function, position) {
        (Sqrt, _) => mul(&number(0.5), &inverse(y)),
        (Exp | FastExp, _) => y.clone(),
        (Log | FastLog, _) => inverse(x),
        (Pow | FastPow, 0) => unless_zero(z, mul(z, &Expr::binary(Op::Math(Pow), x, &sub(z, &one)))),
        (Pow | FastPow, _) => unless_zero(x, mul(y, &math(Log, x))),
        (Sin, _) => math(Cos, x),
        (Cos, _) => neg(&math(Sin, x)),
        (FastSin, _) => math(FastCos, x),
        (FastCos, _) => neg(&math(FastSin, x)),
        (Tan, _) => add(&one, &mul(y, y)),
        (Asin, _) => inverse(&math(Sqrt, &sub(&one, &square))),
        (Acos, _) => neg(&slope(Asin, position, y, x, z)),
        (Atan, _) => inverse(&add(&one, &square)),
        (Atan2, _) => mul(&if position == 0 { z.clone() } else { neg(x) }, &inverse(&add(&square, &mul(z, z)))),
        (Sinh, _) => math(Cosh, x),
        (Cosh, _) => math(Sinh, x),
        (Tanh, _) => sub(&one, &mul(y, y)),
        (Asinh, _) => inverse(&math(Sqrt, &add(&square, &one))),
        (Acosh, _) => inverse(&math(Sqrt, &sub(&square, &one))),
        (Atanh, _) => inverse(&sub(&one, &square)),
        (Erf, _) => mul(&number(FRAC_2_SQRT_PI), &math(Exp, &neg(&square))),
        (FastInverse, _) => neg(&mul(y, y)),
        (FastInverseSqrt, _) => mul(&number(-0.5), &mul(y, &mul(y, y))),
        (Floor | Ceil | Round | Trunc | IsNan | IsInf | IsFinite, _) => zero,
        (Fma, _) => unreachable!("it is differentiated as a product and a sum"),
    }
}

pub fn add(a: &Expr, b: &Expr) -> Expr {
    Expr::binary(Op::Add, a, b)
}

fn sub(a: &Expr, b: &Expr) -> Expr {
    Expr::binary(Op::Sub, a, b)
}

fn mul(a: &Expr, b: &Expr) -> Expr {
    Expr::binary(Op::Mul, a, b)
}

fn neg(a: &Expr) -> Expr {
    Expr::unary(Op::Neg, a)
}

fn inverse(a: &Expr) -> Expr {
    let quotient = Expr::binary(Op::Div, &Expr::number(a.ty(), 1), a);
    if a.is_const() { quotient.fold().unwrap_or(quotient) } else { quotient }
}

fn math(function: MathFn, a: &Expr) -> Expr {
    Expr::unary(Op::Math(function), a)
}

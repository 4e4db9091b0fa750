//! What the engine evaluates from tapes before a call, as code: a module that only stores values in an array.
//!
//! The values are made of indices, which a back end assumes not to overflow, but here they come from arguments that
//! nothing has checked yet. So they are computed in 64 bits, and what could overflow even that is tested in floats.
//!
//! ```text
//! a * b * c    becomes    demands[0] = 2^61 < abs(float64(a * b) * float64(c))
//!                         demands[1] = int64(a) * int64(b) * int64(c)
//! ```

use kallitype_ir::{BufferArgument, Expr, ExprMap, Location, Module, Op, Request, Stmt, Store, Symbol, Type, deep};

/// An index that stays below this has not overflowed, and neither has the sum of two.
const LIMIT: f64 = (1u64 << 61) as f64;

/// A module with the slots of `module` and then the address of the array. Its first element says whether a value
/// overflowed, and `values` follow as slots. It first makes the bounds `queries`, whose results they may mention.
pub fn evaluator(module: &Module, queries: &[Request], values: &[Expr]) -> Module {
    let array = Symbol::unique("demands");
    let mut widener = Widener::default();
    let mut body = Vec::new();
    for query in queries {
        let mut query = query.clone();
        for arg in &mut query.args {
            *arg = widener.widen(arg).expr;
        }
        body.push(Stmt::Request(query));
    }
    let values: Vec<_> = values.iter().map(|value| widener.widen(value).expr).collect();
    let overflowed = widener.overflows.iter().fold(Expr::bool(false), |any, this| Expr::binary(Op::Or, &any, this));
    for (at, value) in (0..).zip([overflowed].into_iter().chain(values)) {
        let is_integer = value.ty().is_integer();
        let bits = if is_integer { value } else { Expr::new(Type::uint(value.ty().bits), Op::Reinterpret, [value]) };
        body.push(Stmt::Store(Store::plain(&array, vec![Expr::index(at)], bits.cast(Type::I64))));
    }
    let mut buffers = module.buffers.clone();
    buffers.push(BufferArgument {
        symbol: array,
        ty: Type::I64,
        is_output: true,
        dims: Vec::new(),
        constraints: Vec::new(),
        alignment: 0,
        required: None,
        location: Location::caller(),
    });
    Module {
        target: module.target.clone(),
        scalars: module.scalars.clone(),
        buffers,
        queries: Vec::new(),
        checks: Vec::new(),
        body,
        kernels: Vec::new(),
        services: module.services.clone(),
        remarks: Vec::new(),
    }
}

#[derive(Clone)]
struct Widened {
    expr: Expr,
    /// Its magnitude is at most this.
    bound: f64,
}

/// Turns indices into `int64`s, and collects a test for each that could overflow.
#[derive(Default)]
struct Widener {
    widened: ExprMap<Widened>,
    overflows: Vec<Expr>,
}

impl Widener {
    fn widen(&mut self, expr: &Expr) -> Widened {
        if let Some(known) = self.widened.get(expr) {
            return known.clone();
        }
        let args: Vec<_> = deep(|| expr.args().iter().map(|arg| self.widen(arg)).collect());
        let wide = self.widen_node(expr, args);
        self.widened.insert(expr.clone(), wide.clone());
        wide
    }

    fn widen_node(&mut self, expr: &Expr, mut args: Vec<Widened>) -> Widened {
        let constant = |value: i64| Widened { expr: Expr::int(Type::I64, value), bound: (value as f64).abs() };
        let is_index = expr.ty().is_index();
        let bound_of_type = 2f64.powi(expr.ty().bits.into());
        let ty = if is_index { Type::I64 } else { expr.ty() };
        match expr.op() {
            Op::Likely | Op::Promise => args.swap_remove(0),
            Op::Const(bits) if is_index => constant(*bits as i64),
            Op::Linear { coefficients, constant: start } => {
                let mut sum = constant(*start);
                for (factor, arg) in coefficients.iter().zip(args) {
                    let term = self.checked(Op::Mul, &arg, &constant(*factor));
                    sum = self.checked(Op::Add, &sum, &term);
                }
                sum
            }
            op @ (Op::Add | Op::Sub | Op::Mul) if is_index => self.checked(op.clone(), &args[0], &args[1]),
            Op::Cast => {
                let keeps_value = is_index && expr.args()[0].ty().is_integer();
                Widened { expr: args[0].expr.cast(ty), bound: if keeps_value { args[0].bound } else { bound_of_type } }
            }
            op @ (Op::Div | Op::Mod | Op::Min | Op::Max | Op::Select | Op::Mux | Op::Eq | Op::Ne | Op::Lt | Op::Le) => {
                let bound = if is_index { args.iter().map(|arg| arg.bound).fold(0.0, f64::max) } else { bound_of_type };
                let wide = Expr::new(ty, op.clone(), args.into_iter().map(|arg| arg.expr));
                Widened { expr: wide.with_strict(expr.is_strict()), bound }
            }
            _ => {
                let narrowed = args.iter().zip(expr.args()).map(|(wide, original)| wide.expr.cast(original.ty()));
                Widened { expr: expr.with_args(narrowed).cast(ty), bound: bound_of_type }
            }
        }
    }

    fn checked(&mut self, op: Op, a: &Widened, b: &Widened) -> Widened {
        let mut bound = if op == Op::Mul { a.bound * b.bound } else { a.bound + b.bound };
        if bound > 2.0 * LIMIT {
            let roughly = Expr::binary(op.clone(), &a.expr.cast(Type::F64), &b.expr.cast(Type::F64));
            self.overflows.push(Expr::binary(Op::Lt, &Expr::float(Type::F64, LIMIT), &Expr::unary(Op::Abs, &roughly)));
            bound = LIMIT;
        }
        Widened { expr: Expr::binary(op, &a.expr, &b.expr), bound }
    }
}

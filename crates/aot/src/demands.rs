//! What the engine evaluates from tapes before a call, as code: a module that only stores values in an array.

use kallitype_ir::{BufferArgument, Expr, ExprMap, Location, Module, Op, Stmt, Store, Symbol, Type, deep};

/// An index that stays below this has not overflowed, and neither has the sum of two.
const LIMIT: f64 = (1u64 << 61) as f64;

/// A module with the slots of `module` and then the address of the array. Its first element says whether a value
/// overflowed, and `values` follow as slots. With `queries` it first makes those of the module.
pub fn evaluator(module: &Module, queries: bool, values: &[Expr]) -> Module {
    let array = Symbol::unique("demands");
    let (mut widener, mut body) = (Widener::default(), Vec::new());
    for query in module.queries.iter().filter(|_| queries) {
        let mut query = query.clone();
        query.args.iter_mut().for_each(|arg| *arg = widener.widen(arg).0);
        body.push(Stmt::Request(query));
    }
    let values: Vec<_> = values.iter().map(|value| widener.widen(value).0).collect();
    let overflowed = widener.overflows.iter().fold(Expr::bool(false), |any, this| Expr::binary(Op::Or, &any, this));
    for (at, value) in (0..).zip([overflowed].into_iter().chain(values)) {
        let is_number = value.ty().is_integer();
        let bits = if is_number { value } else { Expr::new(Type::uint(value.ty().bits), Op::Reinterpret, [value]) };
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
    let (target, scalars, services) = (module.target.clone(), module.scalars.clone(), module.services.clone());
    Module {
        target,
        scalars,
        buffers,
        queries: Vec::new(),
        checks: Vec::new(),
        body,
        kernels: Vec::new(),
        services,
        remarks: Vec::new(),
    }
}

/// An expression, and a bound on its magnitude.
type Bounded = (Expr, f64);

/// Turns indices, which a back end assumes not to overflow, into `int64`s, and tests those that could.
#[derive(Default)]
struct Widener {
    done: ExprMap<Bounded>,
    overflows: Vec<Expr>,
}

impl Widener {
    fn widen(&mut self, expr: &Expr) -> Bounded {
        if let Some(known) = self.done.get(expr) {
            return known.clone();
        }
        let args: Vec<_> = deep(|| expr.args().iter().map(|arg| self.widen(arg)).collect());
        let wide = self.node(expr, args);
        self.done.insert(expr.clone(), wide.clone());
        wide
    }

    fn node(&mut self, expr: &Expr, mut args: Vec<Bounded>) -> Bounded {
        let constant = |value: i64| (Expr::int(Type::I64, value), (value as f64).abs());
        let (is_index, of_type) = (expr.ty().is_index(), 2f64.powi(expr.ty().bits.into()));
        let ty = if is_index { Type::I64 } else { expr.ty() };
        match expr.op() {
            Op::Likely | Op::Promise => args.swap_remove(0),
            Op::Const(bits) if is_index => constant(*bits as i64),
            Op::Linear { coefficients, constant: start } => {
                coefficients.iter().zip(args).fold(constant(*start), |sum, (factor, term)| {
                    let term = self.checked(Op::Mul, &term, &constant(*factor));
                    self.checked(Op::Add, &sum, &term)
                })
            }
            op @ (Op::Add | Op::Sub | Op::Mul) if is_index => self.checked(op.clone(), &args[0], &args[1]),
            Op::Cast => {
                (args[0].0.cast(ty), if is_index && expr.args()[0].ty().is_integer() { args[0].1 } else { of_type })
            }
            op @ (Op::Div | Op::Mod | Op::Min | Op::Max | Op::Select | Op::Mux | Op::Eq | Op::Ne | Op::Lt | Op::Le) => {
                let bound = if is_index { args.iter().map(|arg| arg.1).fold(0.0, f64::max) } else { of_type };
                (Expr::new(ty, op.clone(), args.into_iter().map(|arg| arg.0)).with_strict(expr.is_strict()), bound)
            }
            _ => {
                (expr.with_args(args.iter().zip(expr.args()).map(|(new, old)| new.0.cast(old.ty()))).cast(ty), of_type)
            }
        }
    }

    fn checked(&mut self, op: Op, (a, most_a): &Bounded, (b, most_b): &Bounded) -> Bounded {
        let bound = if op == Op::Mul { most_a * most_b } else { most_a + most_b };
        if bound > 2.0 * LIMIT {
            let roughly = Expr::unary(Op::Abs, &Expr::binary(op.clone(), &a.cast(Type::F64), &b.cast(Type::F64)));
            self.overflows.push(Expr::binary(Op::Lt, &Expr::float(Type::F64, LIMIT), &roughly));
        }
        (Expr::binary(op, a, b), if bound > 2.0 * LIMIT { LIMIT } else { bound })
    }
}

//! Works out what must hold of a kernel's parameters for a vector access to be aligned.
//!
//! For four floats at `4 * t + y * stride - min`, that is that `stride` and `min` are multiples of 4.

use kallitype_arith::{Linear, gcd};
use kallitype_ir::{Expr, ExprMap, Kernel, Module, Op, Symbol, Type, Value, deep};
use rustc_hash::FxHashMap;

use super::host::Host;

/// That a sum of parameters is a multiple of a power of two.
#[derive(Clone, PartialEq)]
pub struct Demand {
    sum: Linear,
    modulus: i64,
}

/// A sum of parameters that an offset is congruent to, provided that the demands are met.
#[derive(Clone, Default)]
struct Residue {
    sum: Linear,
    demands: Vec<Demand>,
}

/// Adds those of `more` that are new.
pub fn add_demands(all: &mut Vec<Demand>, more: Vec<Demand>) {
    for demand in more {
        if !all.contains(&demand) {
            all.push(demand);
        }
    }
}

impl Demand {
    pub fn condition(&self) -> Expr {
        let number = |value: i64| Expr::int(Type::U32, value);
        let add = |sum, (atom, factor): &(Expr, i64)| {
            Expr::binary(Op::Add, &sum, &Expr::binary(Op::Mul, &atom.cast(Type::U32), &number(*factor)))
        };
        let sum = self.sum.terms.iter().fold(number(self.sum.constant), add);
        Expr::binary(Op::Eq, &Expr::binary(Op::And, &sum, &number(self.modulus - 1)), &number(0))
    }
}

pub struct Aligner<'a> {
    module: &'a Module,
    host: &'a Host,
    kernel: &'a Kernel,
    /// The kernel's own bindings so far.
    values: FxHashMap<Symbol, Expr>,
    residues: FxHashMap<(Expr, i64), Option<Residue>>,
    guesses: ExprMap<Option<Value>>,
}

impl<'a> Aligner<'a> {
    pub fn new(module: &'a Module, host: &'a Host, kernel: &'a Kernel) -> Self {
        Self {
            module,
            host,
            kernel,
            values: FxHashMap::default(),
            residues: FxHashMap::default(),
            guesses: ExprMap::default(),
        }
    }

    pub fn bind(&mut self, symbol: &Symbol, value: &Expr) {
        if self.values.insert(symbol.clone(), value.clone()).is_some() {
            self.residues.clear();
        }
    }

    /// What makes `offset` a multiple of `modulus` in every thread, if ordinary arguments would meet it.
    pub fn demands(&mut self, offset: &Expr, modulus: i64) -> Option<Vec<Demand>> {
        let Residue { sum, mut demands } = self.residue(offset, modulus)?;
        self.demand(sum, modulus, &mut demands)?;
        Some(demands)
    }

    /// Adds the demand that `sum` is a multiple of `modulus`. Fails if ordinary arguments would not meet it.
    fn demand(&mut self, sum: Linear, modulus: i64, demands: &mut Vec<Demand>) -> Option<()> {
        let (_, mut sum) = sum.split(|_, factor| factor % modulus == 0);
        sum.constant = sum.constant.rem_euclid(modulus);
        let mut guess = i128::from(sum.constant);
        for (atom, factor) in &sum.terms {
            guess += self.guess(atom)?.as_int() * i128::from(factor % modulus);
        }
        let demand = Demand { sum, modulus };
        if !demand.sum.terms.is_empty() && !demands.contains(&demand) {
            demands.push(demand);
        }
        (guess % i128::from(modulus) == 0).then_some(())
    }

    fn residue(&mut self, expr: &Expr, modulus: i64) -> Option<Residue> {
        if modulus == 1 {
            return Some(Default::default());
        }
        let key = (expr.clone(), modulus);
        if let Some(known) = self.residues.get(&key) {
            return known.clone();
        }
        let found = deep(|| self.find_residue(expr, modulus));
        self.residues.insert(key, found.clone());
        found
    }

    fn find_residue(&mut self, expr: &Expr, modulus: i64) -> Option<Residue> {
        let unconditional = |sum: Linear| Some(Residue { sum, demands: Vec::new() });
        match expr.parts() {
            _ if !expr.ty().is_integer() || expr.ty().is_bool() => None,
            (Op::Const(bits), _) => unconditional(Linear::constant((*bits as i64).rem_euclid(modulus))),
            (Op::Var(symbol), _) => match self.values.get(symbol).cloned() {
                Some(value) => self.residue(&value, modulus),
                None if self.kernel.scalars.iter().any(|(known, _)| known == symbol) => unconditional(Linear::of(expr)),
                None => None,
            },
            (Op::Cast, [a]) => self.residue(a, modulus),
            (op @ (Op::Add | Op::Sub), [a, b]) => {
                let mut left = self.residue(a, modulus)?;
                let right = self.residue(b, modulus)?;
                add_demands(&mut left.demands, right.demands);
                Some(Residue { sum: left.sum.plus_linear(&right.sum, if *op == Op::Add { 1 } else { -1 }), ..left })
            }
            (Op::Min | Op::Max, [a, b]) | (Op::Select, [_, a, b]) => {
                // Either may be chosen, so the two must be congruent.
                let mut left = self.residue(a, modulus)?;
                let right = self.residue(b, modulus)?;
                add_demands(&mut left.demands, right.demands);
                self.demand(right.sum.plus_linear(&left.sum, -1), modulus, &mut left.demands)?;
                Some(left)
            }
            (Op::Mul, [a, b]) if let Some(factor) = b.as_i64() => {
                let factor = factor.rem_euclid(modulus);
                let residue = self.residue(a, modulus / gcd(factor, modulus))?;
                Some(Residue { sum: residue.sum.times(factor), ..residue })
            }
            (Op::Mul, [a, b]) => {
                // It is enough that one factor is a multiple.
                let options = [a, b].map(|factor| self.demands(factor, modulus));
                Some(Residue { sum: Linear::default(), demands: options.into_iter().flatten().min_by_key(Vec::len)? })
            }
            _ => None,
        }
    }

    /// The value on the host if buffers start at zero and have round sizes.
    fn guess(&mut self, expr: &Expr) -> Option<Value> {
        const ROUND: i128 = 1024;
        if let Some(known) = self.guesses.get(expr) {
            return *known;
        }
        let found = deep(|| match (expr.as_var(), expr.as_var().and_then(|symbol| self.host.values.get(symbol))) {
            (_, Some(value)) => self.guess(value),
            (Some(symbol), _) => {
                let dims = self.module.buffers.iter().flat_map(|buffer| buffer.dims.iter().enumerate());
                let sizes =
                    dims.flat_map(|(at, dim)| [(&dim.extent, ROUND), (&dim.stride, if at == 0 { 1 } else { ROUND })]);
                let size = sizes.filter(|(field, _)| *field == symbol).map(|(_, size)| size).sum::<i128>();
                Some(Value::int(Type::I32, size).cast(expr.ty()))
            }
            _ => {
                expr.op().apply(expr.ty(), &expr.args().iter().map(|arg| self.guess(arg)).collect::<Option<Vec<_>>>()?)
            }
        });
        self.guesses.insert(expr.clone(), found);
        found
    }
}

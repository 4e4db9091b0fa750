//! Every answer of the simplifier and of bounds analysis is compared with what evaluation gives.

mod coordinates;
mod floats;
mod indices;
mod intervals;
mod values;

use kallitype_ir::{Expr, Symbol, Tape, Type, Value};

/// Evaluates expressions of some variables.
struct Evaluator {
    tape: Tape,
    types: Vec<Type>,
    count: usize,
}

impl Evaluator {
    fn new(variables: &[Expr], exprs: &[&Expr]) -> Self {
        let declared: Vec<(Symbol, Type)> =
            variables.iter().map(|var| (var.as_var().unwrap().clone(), var.ty())).collect();
        let tape = Tape::new(&declared, exprs.iter().copied()).unwrap();
        Self { tape, types: variables.iter().map(Expr::ty).collect(), count: exprs.len() }
    }

    fn at(&self, point: &[i64]) -> Vec<i128> {
        let slots: Vec<u64> =
            self.types.iter().zip(point).map(|(ty, value)| Value::int(*ty, *value).to_slot()).collect();
        let mut registers = Vec::new();
        assert!(self.tape.run(&slots, &mut registers).is_ok());
        (0..self.count).map(|at| self.tape.result(&registers, at).as_int()).collect()
    }
}

fn variables<const N: usize>(names: [(&str, Type); N]) -> [Expr; N] {
    let mut symbols = kallitype_ir::Symbols::default();
    names.map(|(name, ty)| Expr::var(ty, &symbols.fresh(name)))
}

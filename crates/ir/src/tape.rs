//! Scalar expressions flattened once into steps that can be run many times with no allocation.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Expr, ExprMap, Op, Result, Symbol, Type, Value, deep, error};

/// Computes a list of expressions from a list of variables. What they share is computed once.
#[derive(Clone, Debug)]
pub struct Tape {
    variables: Vec<Type>,
    /// Registers hold the variables, then the constants, then one result for each step.
    constants: Vec<u64>,
    steps: Vec<Step>,
    operands: Vec<Operand>,
    results: Vec<Operand>,
}

#[derive(Clone, Debug)]
struct Step {
    op: Op,
    ty: Type,
    operands: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Operand {
    register: u32,
    ty: Type,
}

/// Arithmetic on indices, which is done in 64 bits, did not fit in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

impl Tape {
    /// Fails if an expression is not a scalar function of `variables` alone.
    pub fn new<'a>(variables: &[(Symbol, Type)], exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Self> {
        let tape = Self::open(variables, exprs)?;
        for Step { op, ty, operands } in &tape.steps {
            let zeros: Vec<_> = tape.operands[operands.clone()].iter().map(|operand| Value::zero(operand.ty)).collect();
            if op.apply(*ty, &zeros).is_none() {
                return Err(error!(Internal, "{op:?} cannot be computed from the arguments alone"));
            }
        }
        Ok(tape)
    }

    /// As [`Tape::new`], but allows reads and effects, which [`Tape::run_with`] leaves to its caller.
    pub fn open<'a>(variables: &[(Symbol, Type)], exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Self> {
        let exprs: Vec<&Expr> = exprs.into_iter().collect();
        let types = variables.iter().map(|(_, ty)| *ty).collect();
        let mut tape = Self { variables: types, constants: vec![], steps: vec![], operands: vec![], results: vec![] };
        let mut registers: ExprMap<u32> =
            variables.iter().map(|(symbol, ty)| Expr::var(*ty, symbol)).zip(0..).collect();
        let mut seen = Default::default();
        for expr in &exprs {
            expr.visit_unseen(&mut seen, |node| {
                if let Op::Const(bits) = node.op() {
                    registers.insert(node.clone(), (variables.len() + tape.constants.len()) as u32);
                    tape.constants.push(*bits);
                }
                true
            });
        }
        tape.results = exprs.iter().map(|expr| tape.record(expr, &mut registers)).collect::<Result<_>>()?;
        Ok(tape)
    }

    fn record(&mut self, expr: &Expr, registers: &mut ExprMap<u32>) -> Result<Operand> {
        let ty = expr.ty();
        if let Some(&register) = registers.get(expr) {
            return Ok(Operand { register, ty });
        }
        let operands: Vec<_> =
            deep(|| expr.args().iter().map(|arg| self.record(arg, registers)).collect::<Result<_>>())?;
        if ty.is_vector() || expr.as_var().is_some() {
            return Err(error!(Internal, "{:?} of type {ty} cannot be computed from the arguments alone", expr.op()));
        }
        let register = (self.variables.len() + self.constants.len() + self.steps.len()) as u32;
        let first = self.operands.len();
        self.operands.extend(operands);
        self.steps.push(Step { op: expr.op().clone(), ty, operands: first..self.operands.len() });
        registers.insert(expr.clone(), register);
        Ok(Operand { register, ty })
    }

    /// Fills `registers`, from which [`Tape::result`] reads. `slots` holds the variables as [`Value::to_slot`] does.
    pub fn run(&self, slots: &[u64], registers: &mut Vec<u64>) -> Result<(), Overflow> {
        self.run_with(slots, registers, |_, _, _| Err(Overflow))
    }

    /// As [`Tape::run`], but asks `other` for each result that the operands do not decide, or that overflows.
    pub fn run_with<E>(
        &self,
        slots: &[u64],
        registers: &mut Vec<u64>,
        mut other: impl FnMut(&Op, Type, &[Value]) -> Result<Value, E>,
    ) -> Result<(), E> {
        assert!(slots.len() >= self.variables.len());
        registers.clear();
        let widen =
            |(ty, slot): (&Type, &u64)| if ty.is_index() { *slot } else { Value::from_slot(*ty, *slot).to_const() };
        registers.extend(self.variables.iter().zip(slots).map(widen));
        registers.extend_from_slice(&self.constants);
        for step in &self.steps {
            let operands = &self.operands[step.operands.clone()];
            let result = match step.run(operands, registers) {
                Some(result) => result,
                None => other(&step.op, step.ty, &read_all(operands, registers))?.to_const(),
            };
            registers.push(result);
        }
        Ok(())
    }

    /// The value of the expression at `position` in the list that the tape was made from.
    #[inline]
    pub fn result(&self, registers: &[u64], position: usize) -> Value {
        self.results[position].read(registers)
    }
}

impl Operand {
    #[inline]
    fn read(self, registers: &[u64]) -> Value {
        Value::from_const(self.ty, registers[self.register as usize])
    }
}

fn read_all(operands: &[Operand], registers: &[u64]) -> SmallVec<[Value; 4]> {
    operands.iter().map(|operand| operand.read(registers)).collect()
}

impl Step {
    /// Nothing if an index overflows, or if the operands do not decide the result.
    #[inline]
    fn run(&self, operands: &[Operand], registers: &[u64]) -> Option<u64> {
        let index = |position: usize| registers[operands[position].register as usize] as i64;
        let is_on_indices = operands.first().is_some_and(|operand| operand.ty.is_index());
        let result = match (&self.op, is_on_indices) {
            (Op::Linear { coefficients, constant }, _) => {
                let mut sum = *constant;
                for (position, coefficient) in coefficients.iter().enumerate() {
                    sum = sum.checked_add(coefficient.checked_mul(index(position))?)?;
                }
                sum
            }
            (Op::Add, true) => index(0).checked_add(index(1))?,
            (Op::Sub, true) => index(0).checked_sub(index(1))?,
            (Op::Mul, true) => index(0).checked_mul(index(1))?,
            (Op::Div | Op::Mod, true) if index(1) == 0 => 0,
            (Op::Div, true) => index(0).checked_div_euclid(index(1))?,
            (Op::Mod, true) => index(0).wrapping_rem_euclid(index(1)),
            (Op::Min, true) => index(0).min(index(1)),
            (Op::Max, true) => index(0).max(index(1)),
            (Op::Eq, true) => (index(0) == index(1)).into(),
            (Op::Lt, true) => (index(0) < index(1)).into(),
            (Op::Le, true) => (index(0) <= index(1)).into(),
            (Op::Call { .. }, _) => return None,
            (op, _) => return op.apply(self.ty, &read_all(operands, registers)).map(Value::to_const),
        };
        Some(result as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_have_64_bits_and_report_overflow() {
        let variables = [(Symbol::unique("x"), Type::INDEX), (Symbol::unique("gain"), Type::F32)];
        let [x, gain] = variables.each_ref().map(|(symbol, ty)| Expr::var(*ty, symbol));
        let linear = Expr::new(Type::INDEX, Op::Linear { coefficients: [3].into(), constant: -1 }, [x]);
        let square = Expr::binary(Op::Mul, &linear, &Expr::unary(Op::Likely, &linear));
        let scaled = Expr::binary(Op::Mul, &gain, &Expr::float(Type::F32, 2.0));
        let tape = Tape::new(&variables, [&square, &scaled]).unwrap();
        let mut registers = Vec::new();
        tape.run(&[100_000, 1.5f32.to_bits().into()], &mut registers).unwrap();
        assert_eq!(tape.result(&registers, 0).as_int(), 299_999 * 299_999);
        assert_eq!(tape.result(&registers, 1).as_float(), 3.0);
        assert_eq!(tape.run(&[1 << 31, 0], &mut registers), Err(Overflow));
        assert!(Tape::new(&variables[..1], [&scaled]).is_err());
    }
}

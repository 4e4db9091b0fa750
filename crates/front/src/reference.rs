//! What `f(x, y)` gives: a Func at a point, to be read or updated.

use kallitype_ir::{Expr, Result, error};
use kallitype_lang::algorithm::Accumulate;
use kallitype_lang::ops::{self, Operand};

use crate::operation::Operation;
use crate::{Caller, Func, literal};

/// It can be made before the Func has a definition, since that is how one is given.
#[derive(Clone, Debug)]
pub struct FuncRef {
    func: Func,
    site: Vec<Expr>,
    /// The calls, if the Func was defined when this was made.
    calls: Option<Vec<Expr>>,
}

impl FuncRef {
    pub fn new(func: &Func, site: &[Operand], caller: impl Caller) -> Result<Self> {
        let site = literal::each_alone(site, caller)?;
        let calls = if func.0.is_defined() { Some(func.0.call(&site)?) } else { None };
        Ok(Self { func: func.clone(), site, calls })
    }

    pub fn func(&self) -> &Func {
        &self.func
    }

    pub fn site(&self) -> &[Expr] {
        &self.site
    }

    /// Whether the Func has no types yet, so that only its own definition can use this.
    pub fn is_untyped(&self) -> bool {
        self.calls.is_none() && self.func.0.types().is_err()
    }

    pub fn values(&self) -> Result<Vec<Expr>> {
        self.calls.clone().map_or_else(|| self.func.0.call(&self.site), Ok)
    }

    /// The value of a Func that has only one.
    pub fn value(&self) -> Result<Expr> {
        if self.is_untyped() {
            return self.func.0.untyped_call(&self.site, None);
        }
        let mut values = self.values()?;
        if values.len() != 1 {
            let name = self.func.0.name();
            return Err(error!(
                Algorithm,
                "{name} has a tuple of {} values at each point; pick one by its index",
                values.len()
            ));
        }
        Ok(values.remove(0))
    }

    /// One value of a Func that has a tuple.
    pub fn element(&self, index: i64) -> Result<Expr> {
        if let Ok(index) = usize::try_from(index)
            && self.is_untyped()
        {
            return self.func.0.untyped_call(&self.site, Some(index));
        }
        let mut values = self.values()?;
        Ok(values.swap_remove(self.position(index, values.len())?))
    }

    /// Adds an update that sets one value of a tuple, and leaves the others.
    pub fn set_element(&self, index: i64, value: &Operand, caller: impl Caller) -> Result<()> {
        let mut values = self.values()?.iter().map(|old| ops::undef(old.ty())).collect::<Result<Vec<_>>>()?;
        let position = self.position(index, values.len())?;
        values[position] = literal::alone(value, caller)?;
        self.func.0.define(&self.site, &values, caller.location())
    }

    fn position(&self, index: i64, count: usize) -> Result<usize> {
        let name = self.func.0.name();
        match usize::try_from(index) {
            _ if count == 1 => {
                Err(error!(Algorithm, "{name} has one value at each point, not a tuple; use it with no index"))
            }
            Ok(position) if position < count => Ok(position),
            _ => Err(error!(Algorithm, "the index {index} is out of range: {name} has a tuple of {count} values")),
        }
    }

    /// Each of its values, combined with one of `others`.
    pub fn combined(&self, operator: Accumulate, others: Vec<Operand>, caller: impl Caller) -> Result<Vec<Expr>> {
        let values = if self.is_untyped() && others.len() == 1 { vec![self.value()?] } else { self.values()? };
        if others.len() != values.len() {
            let name = self.func.0.name();
            return Err(error!(
                Algorithm,
                "{name} has {} values at each point, but meets {} here",
                values.len(),
                others.len()
            ));
        }
        let operation = match operator {
            Accumulate::Add => Operation::add,
            Accumulate::Sub => Operation::sub,
            Accumulate::Mul => Operation::mul,
            Accumulate::Div => Operation::div,
        };
        values
            .into_iter()
            .zip(others)
            .map(|(value, other)| operation.apply(vec![value.into(), other], caller))
            .collect()
    }

    /// `+=` and the like. A Func with no definition starts from zero, or from one.
    pub fn accumulate(&self, operator: Accumulate, values: &[Operand], caller: impl Caller) -> Result<()> {
        literal::check_digits(values, caller)?;
        self.func.0.accumulate(&self.site, operator, values, caller.location())
    }
}

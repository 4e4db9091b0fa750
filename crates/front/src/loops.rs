//! Iterations and loops at a point, as a binding gives them: first their states, and then what a step makes of those.

use std::sync::Mutex;

use kallitype_ir::{Expr, Result, error};
use kallitype_lang::ops::{self, Operand};
use kallitype_lang::schedule::Producer;

use crate::{Caller, Func, Range, literal, names};

/// An iteration whose step is being defined.
pub struct Steps {
    index: Expr,
    /// Until it is finished.
    open: Mutex<Option<ops::Steps>>,
}

impl Steps {
    pub fn new(count: &Operand, caller: impl Caller) -> Result<Self> {
        let steps = ops::Steps::new(&literal::count(count, caller)?, caller.location())?;
        Ok(Self { index: steps.index(), open: Mutex::new(Some(steps)) })
    }

    pub fn index(&self) -> Expr {
        self.index.clone()
    }

    /// Adds a state, and gives it as a step finds it. An input's own region serves by default.
    pub fn carry(&self, start: &Producer, region: Option<&[Range]>, caller: impl Caller) -> Result<Func> {
        let region = match (region, start) {
            (_, Producer::Func(func)) if func.rank()? == 0 => Vec::new(),
            (Some(region), _) => literal::region(region, caller)?,
            (None, Producer::Input(input)) => input.shape().ranges(),
            (None, Producer::Func(func)) => {
                return Err(error!(
                    Algorithm,
                    "the state {} needs a region: a min and an extent for each dimension",
                    func.name()
                ));
            }
        };
        let start = Func::of_source(start, caller)?;
        self.while_open(|open| open.as_mut().map(|steps| steps.carry(&start.0, &region))).map(Func)
    }

    /// As [`ops::Steps::finish`].
    pub fn finish(&self, afters: &[Func], until: Option<&Expr>) -> Result<Vec<Func>> {
        let afters: Vec<_> = afters.iter().map(|after| after.0.clone()).collect();
        let results = self.while_open(|open| open.take().map(|steps| steps.finish(&afters, until)))?;
        Ok(results.into_iter().map(Func).collect())
    }

    fn while_open<T>(&self, work: impl FnOnce(&mut Option<ops::Steps>) -> Option<Result<T>>) -> Result<T> {
        let done = self.open.lock().ok().and_then(|mut open| work(&mut open));
        done.unwrap_or_else(|| Err(error!(Algorithm, "this iteration is finished already")))
    }
}

/// A loop at one point, whose condition and step are being defined.
pub struct WhileLoop(ops::WhileLoop);

impl WhileLoop {
    pub fn new(start: &[Operand], caller: impl Caller) -> Result<Self> {
        Ok(Self(ops::WhileLoop::new(&literal::each_alone(start, caller)?)))
    }

    pub fn values(&self) -> Vec<Expr> {
        self.0.values().to_vec()
    }

    /// As [`ops::WhileLoop::finish`].
    pub fn finish(
        &self,
        condition: &Operand,
        next: &[Operand],
        limit: &Operand,
        caller: impl Caller,
    ) -> Result<Vec<Expr>> {
        let func = Func::declare(&names::or_fresh("", "while_loop"), Vec::new(), None, caller)?;
        self.0.finish(&condition.expr(), next, &literal::count(limit, caller)?, &func.0, caller.location())
    }
}

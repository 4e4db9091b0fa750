//! Loops in an algorithm: over whole Funcs, and at each point by itself.

use kallitype_ir::Location;
use kallitype_lang::algorithm as lang;
use kallitype_lang::ops;

use crate::error::Blame;
use crate::expr::{exprs, nth, operands, ranges};
use crate::{Expr, Func, Result};

/// Takes the same step again and again, each time from what the last one gave.
///
/// Neither the code nor the memory grows with the count of steps.
///
/// ```
/// # use kallitype::*;
/// let [x] = vars(["x"]);
/// let mut steps = Steps::new(10)?;
/// let heat = steps.carry(&Func::new("start", [x], select(x.eq(0), 1024.0, 0.0)), [(0, 64)]);
/// let [end] = steps.finish([&Func::new("cooler", [x], (heat.at(x) + heat.at(x + 1)) / 2)])?;
/// # let pipeline = Pipeline::new([&end])?;
/// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let values: Buffer<f32, 1> = compiled.call().run([2])?;
/// assert_eq!(values.as_slice()?, [1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Steps(Result<ops::Steps>, Expr);

impl Steps {
    /// `count` may use parameters, and the index of an iteration that this one is a step of.
    #[track_caller]
    pub fn new(count: impl Into<Expr>) -> Result<Self> {
        let steps = ops::Steps::new(&count.into().ir()?, Location::caller()).blame()?;
        let index = Expr::wrap(Ok(steps.index()));
        Ok(Self(Ok(steps), index))
    }

    /// The number of the step, from zero.
    pub fn index(&self) -> Expr {
        self.1.clone()
    }

    /// Adds a state, and gives it as a step finds it. It is kept over a box, and beyond that repeats its edge.
    #[track_caller]
    pub fn carry(
        &mut self,
        start: &Func,
        min_and_extent: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
    ) -> Func {
        let carry = || {
            let steps = self.0.as_mut().map_err(|fault| fault.clone())?;
            steps.carry(&start.0.clone()?, &ranges(min_and_extent)?).blame()
        };
        let state = carry();
        if let Err(fault) = &state {
            self.0 = Err(fault.clone());
        }
        Func(state)
    }

    /// Each state after the last step. `afters` are what one step makes of them.
    #[track_caller]
    pub fn finish<const N: usize>(self, afters: [&Func; N]) -> Result<[Func; N]> {
        let results = self.results(&afters, None)?;
        Ok(std::array::from_fn(|state| results[state].clone()))
    }

    /// As [`finish`](Self::finish), where the first step for which `condition` holds is the last. Also gives a Func of
    /// no dimensions, which counts the steps that were taken.
    #[track_caller]
    pub fn finish_when<const N: usize>(self, afters: [&Func; N], condition: Expr) -> Result<([Func; N], Func)> {
        let results = self.results(&afters, Some(&condition.ir()?))?;
        Ok((std::array::from_fn(|state| results[state].clone()), results[N].clone()))
    }

    #[track_caller]
    fn results(self, afters: &[&Func], until: Option<&kallitype_ir::Expr>) -> Result<Vec<Func>> {
        let afters = afters.iter().map(|after| after.0.clone()).collect::<Result<Vec<_>>>()?;
        Ok(self.0?.finish(&afters, until).blame()?.into_iter().map(|result| Func(Ok(result))).collect())
    }
}

/// Replaces the values `start` by what `step` makes of them while `condition` holds, at most `limit` times.
///
/// ```
/// # use kallitype::*;
/// let [x] = vars(["x"]);
/// let [_, halvings] = while_loop([x.into(), 0.into()], 32, |[n, _]| n.gt(1), |[n, count]| [n / 2, count + 1]);
/// # let pipeline = Pipeline::new([&Func::new("halvings", [x], halvings)])?;
/// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let counts: Buffer<i32, 1> = compiled.call().run([9])?;
/// assert_eq!(counts.as_slice()?, [0, 0, 1, 1, 2, 2, 2, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn while_loop<const N: usize>(
    start: [Expr; N],
    limit: impl Into<Expr>,
    condition: impl FnOnce([Expr; N]) -> Expr,
    step: impl FnOnce([Expr; N]) -> [Expr; N],
) -> [Expr; N] {
    let location = Location::caller();
    let ends = exprs(start).and_then(|start| {
        let open = ops::WhileLoop::new(&start);
        let values = std::array::from_fn(|index| Expr::wrap(Ok(open.values()[index].clone())));
        let condition = condition(values.clone()).ir()?;
        let func = lang::Func::new("while_loop", location.clone());
        open.finish(&condition, &operands(step(values))?, &limit.into().ir()?, &func, location).blame()
    });
    std::array::from_fn(|index| nth(&ends, index))
}

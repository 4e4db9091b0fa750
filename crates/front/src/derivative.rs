//! Automatic differentiation, in the forms that Halide offers it.

use kallitype_autodiff::{self as autodiff, Motion, Seed};
use kallitype_ir::{Result, Symbol, error};
use kallitype_lang::algorithm::{Input, Param};
use kallitype_lang::ops::{self, Operand};
use kallitype_lang::schedule::Producer;

use crate::{Caller, Func, Range, literal};

/// The gradients of a loss with respect to all that some outputs depend on.
pub struct Derivative(autodiff::Derivative);

/// The gradient of the loss with respect to one output.
pub struct Adjoint {
    pub output: Func,
    pub source: Producer,
    /// What `source` covers. An input's own bounds serve by default.
    pub region: Option<Vec<Range>>,
}

impl Derivative {
    /// Of a Func that has one element.
    pub fn of_loss(loss: &Func, caller: impl Caller) -> Result<Self> {
        Self::of_seeds(&[Seed::loss(&loss.0, &caller.location())?], caller)
    }

    pub fn new(adjoints: Vec<Adjoint>, caller: impl Caller) -> Result<Self> {
        let mut seeds = Vec::new();
        for Adjoint { output, source, region } in adjoints {
            let region = match (region, &source) {
                (Some(region), _) => literal::region(&region, caller)?,
                (None, Producer::Input(input)) => input.shape().ranges(),
                (None, Producer::Func(func)) => {
                    let name = func.name();
                    return Err(error!(
                        Argument,
                        "the adjoint {name} is a Func, so it needs a (min, extent) for each dimension"
                    ));
                }
            };
            seeds.push(Seed { output: output.0, adjoint: as_func(source, caller)?.0, region });
        }
        Self::of_seeds(&seeds, caller)
    }

    fn of_seeds(seeds: &[Seed], caller: impl Caller) -> Result<Self> {
        let location = caller.location();
        caller.wait(|| autodiff::Derivative::new(seeds, &location)).map(Self)
    }

    /// That of a parameter or an input, or of a Func as an update leaves it, where -1 is its pure definition. What
    /// holds no floats, or is no part of the pipeline, has none.
    pub fn gradient(&self, subject: &Symbol, update: i64) -> Result<Option<Func>> {
        let Ok(definition) = usize::try_from(update.saturating_add(1)) else { return Ok(None) };
        Ok(self.0.of(subject, definition)?.map(Func))
    }
}

/// How fast one argument of a pipeline moves.
pub enum Rate {
    Input(Input, Producer),
    Param(Param, Operand),
}

/// How fast each of `outputs` changes, as a Func like it.
pub fn tangents(outputs: &[Func], rates: Vec<Rate>, caller: impl Caller) -> Result<Vec<Func>> {
    let mut motions = Vec::new();
    for rate in rates {
        motions.push(match rate {
            Rate::Input(input, source) => Motion::Input(input, as_func(source, caller)?.0),
            Rate::Param(param, value) => Motion::Param(param.clone(), ops::cast(param.ty(), value)?),
        });
    }
    let outputs: Vec<_> = outputs.iter().map(|output| output.0.clone()).collect();
    let location = caller.location();
    Ok(caller.wait(|| autodiff::tangents(&outputs, &motions, &location))?.into_iter().map(Func).collect())
}

fn as_func(source: Producer, caller: impl Caller) -> Result<Func> {
    match source {
        Producer::Func(func) => Ok(Func(func)),
        Producer::Input(input) => input.to_func(caller.location()).map(Func),
    }
}

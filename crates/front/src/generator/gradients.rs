//! Puts a generator's gradients in the place of its outputs.

use kallitype_ir::{Expr, Result, Type};
use kallitype_lang::algorithm::{Input, Shape, Var};
use kallitype_lang::schedule::Producer;

use crate::derivative::{Adjoint, Derivative};
use crate::parameter::new_input;
use crate::{Caller, Func, Parameter, Pipeline};

/// For each of `outputs`, its gradient for each input buffer. An adjoint for each output is added to `inputs`.
pub(super) fn gradients(inputs: &mut Vec<Parameter>, outputs: &[Func], caller: impl Caller) -> Result<Vec<Func>> {
    let images: Vec<Input> = inputs.iter().flat_map(Parameter::input).cloned().collect();
    let mut gradients = Vec::new();
    for output in outputs {
        let name = output.0.name();
        let ty = output.only_type()?;
        let adjoint = new_input(&format!("_grad_loss_for_{name}"), ty, output.0.rank()?, caller)?;
        set_estimates(&adjoint.shape(), &output.0.schedule().estimates(&output.0)?)?;
        inputs.push(Parameter::Input(adjoint.clone()));
        let seed = Adjoint { output: output.clone(), source: Producer::Input(adjoint), region: None };
        let derivative = ty.is_float().then(|| Derivative::new(vec![seed], caller)).transpose()?;
        let inputs_read = Pipeline::new(vec![output.clone()], caller).inputs()?;
        for image in &images {
            let site: Vec<Expr> = Var::implicits(image.rank()).iter().map(|var| var.expr()).collect();
            let is_read = inputs_read.iter().any(|input| input.symbol() == image.symbol());
            let found = derivative.as_ref().map_or(Ok(None), |derivative| derivative.gradient(image.symbol(), -1))?;
            let values = match found {
                Some(found) => found.0.call(&site)?,
                // The types of these zeros are those that Halide's callers pass.
                None if is_read && !image.ty().is_float() => vec![Expr::number(image.ty(), 0)],
                None => vec![Expr::number(if ty.is_float() { ty } else { Type::F32 }, 0)],
            };
            let gradient = Func::declare(&format!("_grad_loss_{name}_wrt_{}", image.name()), Vec::new(), None, caller)?;
            gradient.0.define(&site, &values, caller.location())?;
            set_estimates(&gradient.only_output()?, &image.shape().estimates())?;
            gradients.push(gradient);
        }
    }
    Ok(gradients)
}

fn set_estimates(shape: &Shape, estimates: &[Option<(i64, i64)>]) -> Result<()> {
    for (dim, estimate) in estimates.iter().enumerate() {
        if let Some((min, extent)) = *estimate {
            shape.set_estimate(dim, min, extent)?;
        }
    }
    Ok(())
}

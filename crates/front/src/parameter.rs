//! What a pipeline is given and what it gives: parameters, inputs and the shapes of outputs.

use std::sync::{Arc, LazyLock};

use kallitype_engine::{self as engine, scalar_type};
use kallitype_ir::{Location, Result, Symbol, Type, Value, error};
use kallitype_lang::algorithm::{Input, Param, Shape};
use kallitype_lang::ops::USER_CONTEXT;

use crate::enums::ArgumentKind;
use crate::{Buffer, Caller, names};

pub fn new_param(name: &str, ty: Type, caller: impl Caller) -> Result<Param> {
    Param::new(&names::or_fresh(name, "p"), ty, caller.location())
}

pub fn new_input(name: &str, ty: Type, rank: usize, caller: impl Caller) -> Result<Input> {
    Input::new(&names::or_fresh(name, "p"), ty, rank, caller.location())
}

/// The first argument of a function that is compiled with the feature `user_context`. Otherwise it is null.
pub fn user_context() -> Param {
    static CONTEXT: LazyLock<Param> = LazyLock::new(|| {
        let location = Location { file: "<built in>".into(), line: 0 };
        let param = Param::new(USER_CONTEXT, Type::HANDLE, location).expect("a handle is a value");
        param.set(Value::zero(Type::HANDLE)).expect("null is a handle");
        param
    });
    CONTEXT.clone()
}

/// Gives `input` a buffer for later runs, and keeps that alive. An undefined buffer is none.
pub fn bind(input: &Input, buffer: Option<&Buffer>) -> Result<()> {
    let Some(buffer) = buffer.filter(|buffer| buffer.is_defined()) else {
        input.bind(None);
        return Ok(());
    };
    let held = scalar_type(buffer.view()?.ty());
    if held != input.ty() {
        return Err(error!(
            Argument,
            "the input {} has type {}, but the buffer holds {held}",
            input.name(),
            input.ty()
        ));
    }
    input.bind(Some(Arc::new(buffer.handle().clone())));
    Ok(())
}

/// Any argument of a pipeline.
#[derive(Clone, Debug)]
pub enum Parameter {
    Scalar(Param),
    Input(Input),
    Output(Shape),
}

impl Parameter {
    pub fn symbol(&self) -> &Symbol {
        match self {
            Self::Scalar(param) => param.symbol(),
            Self::Input(input) => input.symbol(),
            Self::Output(shape) => shape.symbol(),
        }
    }

    pub fn name(&self) -> &str {
        self.symbol().name()
    }

    pub fn kind(&self) -> ArgumentKind {
        match self {
            Self::Scalar(_) => ArgumentKind::InputScalar,
            Self::Input(_) => ArgumentKind::InputBuffer,
            Self::Output(_) => ArgumentKind::OutputBuffer,
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Scalar(param) => param.ty(),
            Self::Input(input) => input.ty(),
            Self::Output(shape) => shape.ty(),
        }
    }

    pub fn rank(&self) -> usize {
        self.shape().map_or(0, |shape| shape.rank())
    }

    pub fn scalar(&self) -> Result<&Param> {
        let Self::Scalar(param) = self else { return Err(error!(Argument, "{} is not a scalar", self.name())) };
        Ok(param)
    }

    /// The value that a scalar was set to.
    pub fn value(&self) -> Result<Value> {
        self.scalar()?.value().ok_or_else(|| error!(Argument, "the parameter {} has no value; set it", self.name()))
    }

    pub fn input(&self) -> Result<&Input> {
        let Self::Input(input) = self else { return Err(error!(Argument, "{} is not an input buffer", self.name())) };
        Ok(input)
    }

    pub fn shape(&self) -> Result<Shape> {
        match self {
            Self::Scalar(param) => Err(error!(Argument, "{} is not a buffer", param.name())),
            Self::Input(input) => Ok(input.shape()),
            Self::Output(shape) => Ok(shape.clone()),
        }
    }

    /// As an item of a list of arguments, which has no outputs.
    pub(crate) fn listed(&self) -> Result<engine::Parameter> {
        match self {
            Self::Scalar(param) => Ok(engine::Parameter::Scalar(param.clone())),
            Self::Input(input) => Ok(engine::Parameter::Buffer(input.clone())),
            Self::Output(_) => Err(error!(
                Argument,
                "list only the Params and ImageParams as arguments; the outputs follow them by themselves"
            )),
        }
    }
}

//! An executable together with the parameters and inputs that the user knows it by.

use std::sync::Arc;

use kallitype_ir::{Result, Target, Type, Value, error};
use kallitype_lang::algorithm::{Arguments, Input, Param};
use kallitype_lang::ops::USER_CONTEXT;
use kallitype_lang::plan::Plan;
use kallitype_runtime::{Buffer, Dim, Dims, View, dense_dims};
use smallvec::SmallVec;

use crate::admit;
use crate::convert::{IntoCompilerError, element_type};
use crate::executable::{Executable, compile};
use crate::handlers::Handlers;

pub type Scalars = SmallVec<[Value; 8]>;
pub type Views = SmallVec<[Arc<View>; 8]>;

/// Takes its arguments from the handles: [`Param::value`], and the [`Buffer`] that is each [`Input::binding`].
pub struct Program {
    executable: Executable,
    params: Vec<Param>,
    inputs: Vec<Input>,
}

/// The buffer that is bound to an input, if any.
pub fn bound_buffer(input: &Input) -> Option<Arc<Buffer>> {
    input.binding()?.downcast().ok()
}

fn bound_view(input: &Input) -> Result<Arc<View>> {
    let unbound =
        || error!(Argument, "the input {} is not bound to a buffer; set it", input.name()).at(input.location());
    Ok(bound_buffer(input).ok_or_else(unbound)?.view())
}

fn is_user_context(param: &Param) -> bool {
    param.ty() == Type::HANDLE && param.name() == USER_CONTEXT
}

fn user_context() -> Value {
    Value::from_slot(Type::HANDLE, Handlers::current().user_context.expose_provenance() as u64)
}

impl Program {
    /// `arguments` has a handle for each of the plan's parameters and inputs.
    pub fn compile(plan: &Plan, arguments: &Arguments, target: &Target) -> Result<Self> {
        let no_handle = || error!(Internal, "an argument of the plan has no handle");
        let mut params = Vec::new();
        for wanted in &plan.params {
            let mut handles = arguments.params.iter().map(|(param, _)| param);
            params.push(handles.find(|param| *param.symbol() == wanted.symbol).ok_or_else(no_handle)?.clone());
        }
        let mut inputs = Vec::new();
        for wanted in &plan.inputs {
            let mut handles = arguments.inputs.iter().map(|entry| &entry.input);
            inputs.push(handles.find(|input| *input.symbol() == wanted.symbol).ok_or_else(no_handle)?.clone());
        }
        Ok(Self { executable: compile(plan, target)?, params, inputs })
    }

    pub fn executable(&self) -> &Executable {
        &self.executable
    }

    /// In the order that the executable takes them, like [`Program::inputs`].
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The values that the parameters have now.
    pub fn scalars(&self) -> Result<Scalars> {
        let unset = |param: &Param| error!(Argument, "the parameter {} has no value; set it", param.name());
        let value = |param: &Param| if is_user_context(param) { Some(user_context()) } else { param.value() };
        self.params.iter().map(|param| value(param).ok_or_else(|| unset(param).at(param.location()))).collect()
    }

    /// The buffers that are bound to the inputs now.
    pub fn input_views(&self) -> Result<Views> {
        self.inputs.iter().map(bound_view).collect()
    }

    /// As [`Executable::run`].
    pub fn run(&self, outputs: impl IntoIterator<Item = Arc<View>>) -> Result<()> {
        let mut views = self.input_views()?;
        views.extend(outputs);
        admit::check_count("output buffers", self.executable.outputs().len(), views.len() - self.inputs.len())?;
        self.executable.run(&self.scalars()?, &views)
    }

    /// As [`Executable::realize`].
    pub fn realize(&self, sizes: &[i32]) -> Result<Vec<Buffer>> {
        self.executable.realize(&self.scalars()?, &self.input_views()?, sizes)
    }

    /// Outputs of these sizes that have no memory, for a bounds query.
    pub fn output_shapes(&self, sizes: &[i32]) -> Result<Vec<Arc<View>>> {
        let dims = dense_dims(sizes, 0..sizes.len()).lift()?;
        let shape = |ty| Ok(Buffer::unallocated(element_type(ty), &dims).lift()?.view());
        self.executable.outputs().iter().map(|output| shape(output.ty)).collect()
    }

    /// Binds each unbound input to a new buffer that covers what computing `outputs` reads of it. Gives the shape
    /// that each output must have.
    pub fn infer_input_bounds(&self, outputs: &[Arc<View>]) -> Result<Vec<Dims>> {
        let mut views = Views::new();
        let mut unbound = Vec::new();
        for (position, input) in self.inputs.iter().enumerate() {
            if input.binding().is_some() {
                views.push(bound_view(input)?);
            } else {
                let dims = vec![Dim::default(); input.rank()];
                views.push(Buffer::unallocated(element_type(input.ty()), &dims).lift()?.view());
                unbound.push(position);
            }
        }
        views.extend(outputs.iter().cloned());
        let mut shapes = self.executable.answer_query(&self.scalars()?, &views)?;
        for position in unbound {
            let input = &self.inputs[position];
            let buffer = Buffer::with_dims(element_type(input.ty()), &shapes[position]).about(input.name())?;
            buffer.set_name(input.name());
            input.bind(Some(Arc::new(buffer)));
        }
        Ok(shapes.split_off(self.inputs.len()))
    }
}

/// A place in a callable's list of arguments.
#[derive(Clone, Debug)]
pub enum Parameter {
    Scalar(Param),
    Buffer(Input),
}

/// What is passed for a [`Parameter`], or for an output.
#[derive(Clone, Debug)]
pub enum Argument {
    Scalar(Value),
    Buffer(Arc<View>),
}

/// Takes its arguments in an order that the user chose, followed by the outputs.
pub struct Callable {
    program: Arc<Program>,
    parameters: Vec<Parameter>,
    /// Where in the list each of the program's scalars is; the user context may be nowhere.
    scalars: Vec<Option<usize>>,
    /// Likewise each of its buffers; an embedded one is nowhere.
    buffers: Vec<Option<usize>>,
}

impl Parameter {
    fn symbol(&self) -> &kallitype_ir::Symbol {
        match self {
            Self::Scalar(param) => param.symbol(),
            Self::Buffer(input) => input.symbol(),
        }
    }
}

impl Callable {
    /// The list has every parameter and every input that is not embedded, and may have others.
    pub fn new(program: Arc<Program>, parameters: Vec<Parameter>) -> Result<Self> {
        let position = |symbol| parameters.iter().position(|parameter| parameter.symbol() == symbol);
        for (at, parameter) in parameters.iter().enumerate() {
            if position(parameter.symbol()) != Some(at) {
                return Err(error!(Argument, "{} is in the list of arguments twice", parameter.symbol()));
            }
        }
        let listed = |symbol, location| {
            let missing = || error!(Argument, "the pipeline uses {symbol}, which is not in the list of arguments");
            position(symbol).ok_or_else(|| missing().at(location))
        };
        let mut scalars = Vec::new();
        for param in &program.params {
            if is_user_context(param) {
                scalars.push(position(param.symbol()));
            } else {
                scalars.push(Some(listed(param.symbol(), param.location())?));
            }
        }
        let mut buffers = Vec::new();
        for input in &program.inputs {
            if input.is_embedded() {
                buffers.push(position(input.symbol()));
            } else {
                buffers.push(Some(listed(input.symbol(), input.location())?));
            }
        }
        for output in 0..program.executable.outputs().len() {
            buffers.push(Some(parameters.len() + output));
        }
        Ok(Self { program, parameters, scalars, buffers })
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// Puts arguments in the order that [`Executable::run`] and [`Executable::infer_bounds`] take them.
    pub fn arrange(&self, arguments: &[Argument]) -> Result<(Scalars, Views)> {
        let executable = &self.program.executable;
        admit::check_count("arguments", self.parameters.len() + executable.outputs().len(), arguments.len())?;
        // Plain loops, because collecting results costs a small call a tenth of its time.
        let mut scalars = Scalars::new();
        let mut views = Views::new();
        for &at in &self.scalars {
            let Some(at) = at else {
                scalars.push(user_context());
                continue;
            };
            let Argument::Scalar(value) = arguments[at] else {
                return Err(error!(Argument, "the parameter {} was given a buffer", self.parameters[at].symbol()));
            };
            scalars.push(value);
        }
        for (index, at) in self.buffers.iter().enumerate() {
            views.push(match at.map(|at| &arguments[at]) {
                None => bound_view(&self.program.inputs[index])?,
                Some(Argument::Buffer(view)) => view.clone(),
                Some(Argument::Scalar(_)) => {
                    return Err(admit::refuse(&executable.module().buffers[index], "was given a scalar"));
                }
            });
        }
        Ok((scalars, views))
    }

    pub fn call(&self, arguments: &[Argument]) -> Result<()> {
        let (scalars, views) = self.arrange(arguments)?;
        self.program.executable.run(&scalars, &views)
    }
}

//! Saving and loading pipelines with the schedules in their handles.

use std::collections::HashMap;

use kallitype_engine::{self as engine, embed, embedded_contents};
use kallitype_ir::{Location, Result, Type};
use kallitype_lang::algorithm::{Input, Param};
use kallitype_lang::schedule::{Attached, Schedule};
use kallitype_lang::stored::{self, Contents, Linker};

use crate::{Caller, Func, Parameter, Pipeline};

pub struct Loaded {
    pub pipeline: Pipeline,
    /// In the order of [`saved_inputs`].
    pub inputs: Vec<Input>,
}

pub fn save(pipeline: &Pipeline, caller: impl Caller) -> Result<Vec<u8>> {
    caller.wait(|| {
        let algorithm = pipeline.algorithm()?;
        stored::save(&algorithm, &Schedule::attached_to(&algorithm), embedded_contents)
    })
}

/// The inputs that [`save`] writes without their values. Their order tells apart those that share a name.
pub fn saved_inputs(pipeline: &Pipeline, caller: impl Caller) -> Result<Vec<Input>> {
    caller.wait(|| {
        let algorithm = pipeline.algorithm()?;
        stored::saved_inputs(&algorithm, &Schedule::attached_to(&algorithm)).map(bindable)
    })
}

/// Each of `replacements` takes the place of the saved parameter or input of that name.
pub fn load(file: &[u8], replacements: &HashMap<String, Parameter>, caller: impl Caller) -> Result<Loaded> {
    let mut linker = Replacements::default();
    for (name, parameter) in replacements {
        linker.0.insert(name.clone(), parameter.listed()?);
    }
    let location = caller.location();
    let loaded = caller.wait(|| stored::load(file, &mut Attached, &mut linker, &location))?;
    let algorithm = &loaded.pipeline;
    let outputs = algorithm.outputs().iter().map(|output| Func(algorithm.funcs()[output.func.0].func.clone()));
    let pipeline = Pipeline::with_requirements(outputs.collect(), algorithm.requirements().to_vec(), caller);
    Ok(Loaded { pipeline, inputs: bindable(loaded.inputs) })
}

fn bindable(mut inputs: Vec<Input>) -> Vec<Input> {
    inputs.retain(|input| !input.is_embedded());
    inputs
}

/// What the caller gives in place of saved arguments, by name.
#[derive(Default)]
pub struct Replacements(HashMap<String, engine::Parameter>);

impl Linker for Replacements {
    fn embed(&mut self, name: &str, ty: Type, contents: Contents, location: Location) -> Result<Input> {
        embed(name, ty, contents, location)
    }

    fn param(&mut self, name: &str) -> Option<Param> {
        if let engine::Parameter::Scalar(param) = self.0.get(name)? { Some(param.clone()) } else { None }
    }

    fn input(&mut self, name: &str) -> Option<Input> {
        if let engine::Parameter::Buffer(input) = self.0.get(name)? { Some(input.clone()) } else { None }
    }
}

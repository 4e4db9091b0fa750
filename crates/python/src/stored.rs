//! Saving and loading pipelines with their schedules.

use std::collections::HashMap;

use kallitype_engine::{embed, embedded_contents};
use kallitype_ir::{self as ir, Location, Type};
use kallitype_lang::algorithm;
use kallitype_lang::schedule::{Attached, Schedule};
use kallitype_lang::stored::{self, Contents, Linker};
use pyo3::prelude::*;

use crate::argument::Input;
use crate::call::Declared;
use crate::error::{Result, detached, user_line};
use crate::pipeline::Pipeline;

/// What the caller gives in place of saved arguments, by name.
struct Given(HashMap<String, Declared>);

impl Linker for Given {
    fn embed(&mut self, name: &str, ty: Type, contents: Contents, at: Location) -> ir::Result<algorithm::Input> {
        embed(name, ty, contents, at)
    }

    fn param(&mut self, name: &str) -> Option<algorithm::Param> {
        if let Declared::Scalar(param) = self.0.get(name)? { Some(param.0.clone()) } else { None }
    }

    fn input(&mut self, name: &str) -> Option<algorithm::Input> {
        if let Declared::Buffer(input) = self.0.get(name)? { Some(input.0.clone()) } else { None }
    }
}

#[pyfunction]
pub fn save(py: Python<'_>, pipeline: &Pipeline) -> Result<Vec<u8>> {
    detached(py, || {
        let algorithm = pipeline.algorithm()?;
        stored::save(&algorithm, &Schedule::attached_to(&algorithm), embedded_contents)
    })
}

#[pyfunction]
pub fn load(py: Python<'_>, file: &[u8], given: HashMap<String, Declared>) -> Result<Pipeline> {
    let location = user_line(py);
    let loaded = detached(py, || stored::load(file, &mut Attached, &mut Given(given), &location))?;
    Ok(Pipeline::of(py, &loaded.pipeline))
}

/// The inputs that [`save`] writes without their values, in the order in which [`load_with_inputs`] gives them.
#[pyfunction]
pub fn saved_inputs(py: Python<'_>, pipeline: &Pipeline) -> Result<Vec<Input>> {
    detached(py, || {
        let algorithm = pipeline.algorithm()?;
        let inputs = stored::saved_inputs(&algorithm, &Schedule::attached_to(&algorithm))?;
        Ok(bindable(inputs))
    })
}

#[pyfunction]
pub fn load_with_inputs(py: Python<'_>, file: &[u8]) -> Result<(Pipeline, Vec<Input>)> {
    let location = user_line(py);
    let loaded = detached(py, || stored::load(file, &mut Attached, &mut Given(HashMap::new()), &location))?;
    Ok((Pipeline::of(py, &loaded.pipeline), bindable(loaded.inputs)))
}

fn bindable(inputs: Vec<algorithm::Input>) -> Vec<Input> {
    inputs.into_iter().filter(|input| !input.is_embedded()).map(Input).collect()
}

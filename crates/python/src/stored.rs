//! Saving and loading pipelines with their schedules.

use std::collections::HashMap;

use kallitype_front::stored;
use pyo3::prelude::*;

use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::parameter::{Input, Parameter};
use crate::pipeline::Pipeline;

#[pyfunction]
pub fn save(pipeline: &Pipeline) -> Result<Vec<u8>> {
    Ok(stored::save(&pipeline.0, Interpreter)?)
}

#[pyfunction]
pub fn saved_inputs(pipeline: &Pipeline) -> Result<Vec<Input>> {
    Ok(stored::saved_inputs(&pipeline.0, Interpreter)?.into_iter().map(Input).collect())
}

/// The pipeline, and its inputs in the order of [`saved_inputs`].
#[pyfunction]
pub fn load(file: &[u8], replacements: HashMap<String, Parameter>) -> Result<(Pipeline, Vec<Input>)> {
    let replacements = replacements.into_iter().map(|(name, parameter)| (name, parameter.0)).collect();
    let loaded = stored::load(file, &replacements, Interpreter)?;
    Ok((Pipeline(loaded.pipeline), loaded.inputs.into_iter().map(Input).collect()))
}

//! Saving and loading pipelines with their schedules.

use std::collections::HashMap;
use std::sync::Arc;

use kallitype_engine::{IntoCompilerError, bound_buffer, element_type};
use kallitype_ir::{self as ir, Location, Type, error};
use kallitype_lang::algorithm;
use kallitype_lang::schedule::{Attached, Schedule};
use kallitype_lang::stored::{self, Contents, Linker};
use kallitype_runtime::{Access, Buffer, dense_dims};
use pyo3::prelude::*;

use crate::call::Declared;
use crate::error::{Result, detached, user_line};
use crate::pipeline::Pipeline;

fn contents(input: &algorithm::Input) -> ir::Result<Contents> {
    let view = bound_buffer(input).ok_or_else(|| error!(Argument, "{} has no buffer", input.name()))?.view();
    let dense = view.copy_in_order(0..view.dims().len()).about(input.name())?;
    // SAFETY: the copy is ours alone, and has no gaps.
    let bytes = unsafe { std::slice::from_raw_parts(dense.address(), dense.span().len()) }.to_vec();
    Ok(Contents { region: view.dims().iter().map(|dim| (dim.min, dim.extent)).collect(), bytes })
}

/// What the caller gives in place of saved arguments, by name.
struct Given(HashMap<String, Declared>);

impl Linker for Given {
    fn embed(&mut self, name: &str, ty: Type, contents: Contents, at: Location) -> ir::Result<algorithm::Input> {
        let extents: Vec<i32> = contents.region.iter().map(|range| range.1).collect();
        let mut dims = dense_dims(&extents, 0..extents.len()).lift()?;
        dims.iter_mut().zip(&contents.region).for_each(|(dim, range)| dim.min = range.0);
        let buffer = Buffer::with_dims(element_type(ty), &dims).about(name)?;
        let first = buffer.view().on_host(Access::Write).lift()?;
        // SAFETY: the new buffer is dense, and the loader has checked that the bytes fill it.
        unsafe { first.copy_from_nonoverlapping(contents.bytes.as_ptr(), contents.bytes.len()) };
        algorithm::Input::embedded(name, ty, dims.len(), Arc::new(buffer), at)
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
        stored::save(&algorithm, &Schedule::attached_to(&algorithm), contents)
    })
}

#[pyfunction]
pub fn load(py: Python<'_>, file: &[u8], given: HashMap<String, Declared>) -> Result<Pipeline> {
    let location = user_line(py);
    let loaded = detached(py, || stored::load(file, &mut Attached, &mut Given(given), &location))?;
    Ok(Pipeline::of(py, &loaded.pipeline))
}

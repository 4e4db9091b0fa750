//! Pipelines on their way to files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kallitype_front::ahead::{self, Output};
use kallitype_front::enums::{LinkageType, OutputFileType};
use pyo3::prelude::*;

use crate::buffer::{Buffer, Shared};
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::member::Member;
use crate::parameter::{Parameter, parameters_of};
use crate::pipeline::Pipeline;
use crate::target::{Target, given};

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Module(ahead::Module);

fn modules_of(modules: Vec<Module>) -> Vec<ahead::Module> {
    modules.into_iter().map(|module| module.0).collect()
}

#[pymethods]
impl Module {
    #[new]
    fn new(name: &str, target: &Target) -> Self {
        Self(ahead::Module::new(name, target.0.clone()))
    }

    #[getter]
    fn identity(&self) -> usize {
        self.0.identity()
    }

    #[staticmethod]
    fn of_pipeline(
        pipeline: &Pipeline,
        inputs: Vec<Parameter>,
        name: &str,
        target: Option<&Target>,
        linkage: Member<LinkageType>,
    ) -> Result<Self> {
        let inputs = parameters_of(inputs);
        Ok(Self(ahead::Module::of_pipeline(&pipeline.0, &inputs, name, given(target), linkage.0, Interpreter)?))
    }

    #[staticmethod]
    fn linked(name: &str, modules: Vec<Module>) -> Result<Self> {
        Ok(Self(ahead::Module::linked(name, &modules_of(modules))?))
    }

    /// Writes a header, and a file of `kind`, for one function that has a module for each target.
    #[staticmethod]
    fn write_with_header(
        modules: Vec<Module>,
        kind: Member<OutputFileType>,
        prefix: PathBuf,
        suffixes: Vec<String>,
    ) -> Result<()> {
        Ok(ahead::write_with_header(&modules_of(modules), kind.0, &prefix, &suffixes, Interpreter)?)
    }

    fn write(&self, outputs: Vec<(Member<OutputFileType>, PathBuf)>) -> Result<()> {
        let outputs: Vec<_> = outputs.into_iter().map(|(kind, path)| Output { kind: kind.0, path }).collect();
        ahead::write_files(std::slice::from_ref(&self.0), &outputs, &[], Interpreter)?;
        Ok(())
    }

    fn object_code(&self) -> Result<Shared> {
        Ok(Shared(self.0.object_code(Interpreter)?))
    }

    fn with_submodules_resolved(&self) -> Result<Self> {
        Ok(Self(self.0.with_submodules_resolved(Interpreter)?))
    }

    #[getter]
    fn name(&self) -> String {
        self.0.name()
    }

    #[getter]
    fn target(&self) -> Target {
        Target(self.0.target())
    }

    #[getter]
    fn buffers(&self) -> Vec<Shared> {
        self.0.buffers().into_iter().map(Shared).collect()
    }

    #[getter]
    fn submodules(&self) -> Vec<Module> {
        self.0.submodules().into_iter().map(Module).collect()
    }

    #[getter]
    fn metadata_names(&self) -> BTreeMap<String, String> {
        self.0.metadata_names()
    }

    fn append_buffer(&self, buffer: &Buffer) {
        self.0.append_buffer(buffer.handle());
    }

    fn append_submodule(&self, module: Module) {
        self.0.append_submodule(module.0);
    }

    fn rename_in_metadata(&self, old: String, new: String) {
        self.0.rename_in_metadata(old, new);
    }

    fn set_schedule_source(&self, source: Option<String>) {
        self.0.set_schedule_source(source);
    }
}

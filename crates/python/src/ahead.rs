//! Pipelines on their way to files.

use std::collections::HashMap;

use kallitype_aot::{self as aot, Argument, Output};
use kallitype_ir::{self as ir, error};
use kallitype_lang::check::Checked;
use pyo3::prelude::*;

use crate::argument::Input;
use crate::buffer::Shared;
use crate::call::Declared;
use crate::error::{Result, detached, warn_of};
use crate::pipeline::Pipeline;
use crate::target::Target;

/// A pipeline as it was scheduled at one time, with the name and arguments of its C function.
#[pyclass(frozen)]
pub struct Function {
    name: String,
    arguments: Vec<Argument>,
    checked: Checked,
    target: ir::Target,
}

#[pymethods]
impl Function {
    #[new]
    fn new(py: Python<'_>, pipeline: &Pipeline, name: String, inputs: Vec<Declared>, target: &Target) -> Result<Self> {
        let checked = detached(py, || pipeline.check(&target.0))?;
        warn_of(&checked.plan.warnings)?;
        let input = |declared: &Declared| match declared {
            Declared::Scalar(param) => Argument::scalar(&param.0),
            Declared::Buffer(input) => Argument::input(&input.0),
        };
        let mut arguments: Vec<_> = inputs.iter().map(input).collect();
        for output in &pipeline.outputs {
            arguments.extend(output.0.output_shapes()?.iter().map(Argument::output));
        }
        Ok(Self { name, arguments, checked, target: target.0.clone() })
    }

    /// The names and contents of the buffers whose values are compiled in.
    fn buffers(&self) -> Vec<(&str, Option<Shared>)> {
        let inputs = self.checked.arguments.inputs.iter().map(|entry| &entry.input);
        let inputs = inputs.filter(|input| self.arguments.iter().all(|argument| argument.symbol != *input.symbol()));
        inputs.filter(|input| input.is_embedded()).map(|input| (input.name(), Input(input.clone()).bound())).collect()
    }
}

impl Function {
    fn module(&self, names: &HashMap<String, String>) -> ir::Result<aot::Module> {
        let renamed =
            |each: &Argument| Argument { name: names.get(&each.name).unwrap_or(&each.name).clone(), ..each.clone() };
        aot::Module::new(
            &self.name,
            self.arguments.iter().map(renamed).collect(),
            &self.checked,
            &self.target,
            kallitype_engine::embedded_contents,
        )
    }
}

#[pyclass(frozen)]
pub struct Library(aot::Module);

#[pymethods]
impl Library {
    /// Each of `functions` comes with new names for its metadata. They are one function for several targets if
    /// `choose`, and else separate. With none, the library is a standalone runtime.
    #[new]
    fn new(
        py: Python<'_>,
        functions: Vec<(Py<Function>, HashMap<String, String>)>,
        target: &Target,
        choose: bool,
    ) -> Result<Self> {
        detached(py, || {
            let modules = functions.iter().map(|(function, names)| function.get().module(names));
            let modules = modules.collect::<ir::Result<Vec<_>>>()?;
            Ok(Self(if choose { aot::Module::multi_target(modules) } else { aot::Module::linked(modules, &target.0) }?))
        })
    }

    /// `output` is the name of an `OutputFileType`.
    fn emit(&self, py: Python<'_>, output: &str) -> Result<Vec<u8>> {
        let output = match output {
            "assembly" => Output::Assembly,
            "bitcode" => Output::Bitcode,
            "c_header" => Output::Header,
            "c_source" => Output::CSource,
            "function_info_header" => Output::FunctionInfo,
            "llvm_assembly" => Output::LlvmIr,
            "object" => Output::Object,
            "python_extension" => Output::PythonExtension,
            "registration" => Output::Registration,
            "static_library" => Output::StaticLibrary,
            "stmt" | "conceptual_stmt" => Output::Statement,
            _ => return Err(error!(Argument, "the output {output} is not supported; leave it out").into()),
        };
        detached(py, || self.0.emit(output))
    }

    /// An object for each target, then the wrapper, then the runtime if there is one.
    fn objects(&self, py: Python<'_>) -> Result<Vec<Vec<u8>>> {
        let aot::Objects { targets, wrapper, runtime } = detached(py, || self.0.objects())?;
        Ok(targets.into_iter().chain([wrapper]).chain(runtime).collect())
    }
}

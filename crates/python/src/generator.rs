//! Handles to an instance of a generator, to the registry of classes, and to a command line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kallitype_front::generator::{self, Port, Setting, SettingKind};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use crate::automatic::AutoschedulerParams;
use crate::error::Result;
use crate::expr::{Node, Term, Word, shown};
use crate::func::Func;
use crate::interpreter::{Interpreter, call_back};
use crate::parameter::{Input, Param};
use crate::target::Target;
use crate::value::{AnyType, types_of};

#[pyclass]
pub struct Generator(pub generator::Generator);

fn port(types: Option<Vec<AnyType>>, rank: Option<usize>) -> Port {
    Port { types: types.map(types_of), rank }
}

/// The kind of a `GeneratorParam` that has this default.
fn kind_of(default: &Bound<'_, PyAny>) -> PyResult<SettingKind> {
    let class = default.get_type();
    if let Some(members) = class.getattr_opt("__members__")? {
        let members = members.try_iter()?.map(|name| name?.extract()).collect::<PyResult<_>>()?;
        return Ok(SettingKind::Choice { name: class.name()?.to_string(), members });
    }
    Ok(match default {
        _ if default.is_instance_of::<PyBool>() => SettingKind::Bool,
        _ if default.is_instance_of::<PyInt>() => SettingKind::Int,
        _ if default.is_instance_of::<PyFloat>() => SettingKind::Float,
        _ if default.is_instance_of::<PyString>() => SettingKind::Text,
        _ => SettingKind::Type,
    })
}

#[pymethods]
impl Generator {
    #[new]
    fn new(
        name: &str,
        target: &Target,
        autoscheduler: &AutoschedulerParams,
        settings: BTreeMap<String, String>,
    ) -> Result<Self> {
        Ok(Self(generator::Generator::new(name, target.0.clone(), autoscheduler.0.clone(), settings)?))
    }

    #[getter]
    fn autoscheduler(&self) -> AutoschedulerParams {
        AutoschedulerParams(self.0.autoscheduler().clone())
    }

    /// The value of a `GeneratorParam`, which has the class of its `default`.
    fn setting<'py>(&mut self, name: &str, default: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = default.py();
        let class = default.get_type();
        let kind = kind_of(&default)?;
        Ok(match self.0.setting(name, &kind)? {
            None => default,
            Some(Setting::Text(member)) if matches!(kind, SettingKind::Choice { .. }) => class.get_item(member)?,
            Some(Setting::Text(text)) => class.call1((text,))?,
            Some(Setting::Bool(flag)) => class.call1((flag,))?,
            Some(Setting::Int(number)) => class.call1((number,))?,
            Some(Setting::Float(number)) => class.call1((number,))?,
            Some(Setting::Type(ty)) => AnyType(ty).into_bound_py_any(py)?,
        })
    }

    fn expect_call(&mut self, positional: usize, keywords: Vec<String>) {
        self.0.expect_call(positional, keywords);
    }

    fn begin(&mut self) -> Result<()> {
        Ok(self.0.begin()?)
    }

    fn begin_configure(&mut self) {
        self.0.begin_configure();
    }

    fn check_configuring(&self, method: &str) -> Result<()> {
        Ok(self.0.check_configuring(method)?)
    }

    fn end_configure(&mut self) -> Result<()> {
        Ok(self.0.end_configure()?)
    }

    fn has_port(&self, name: &str) -> bool {
        self.0.has_port(name)
    }

    fn take_argument(&mut self, name: &str) -> Result<Option<usize>> {
        Ok(self.0.take_argument(name)?)
    }

    fn open_buffer(
        &mut self,
        name: &str,
        types: Option<Vec<AnyType>>,
        rank: Option<usize>,
        given: Option<Input>,
    ) -> Result<Input> {
        Ok(Input(self.0.open_buffer(name, port(types, rank), given.map(|input| input.0), Interpreter)?))
    }

    /// The parameter, and the value that stands in for it if one is `given`.
    fn open_scalar(
        &mut self,
        name: &str,
        types: Option<Vec<AnyType>>,
        given: Option<Term>,
    ) -> Result<(Param, Option<Node>)> {
        let input = self.0.open_scalar(name, port(types, Some(0)), given.map(|term| term.0), Interpreter)?;
        Ok((Param(input.param), input.value.map(Node)))
    }

    fn open_output(&mut self, name: &str, types: Option<Vec<AnyType>>, rank: Option<usize>) -> Result<Func> {
        Ok(Func(self.0.open_output(name, port(types, rank), Interpreter)?))
    }

    fn require(&mut self, condition: Term, message: Vec<Word>) -> Result<()> {
        Ok(self.0.require(&condition.0, &shown(message), Interpreter)?)
    }

    fn called_outputs(&self) -> Result<Vec<Func>> {
        Ok(self.0.called_outputs()?.into_iter().map(Func).collect())
    }
}

#[pyclass]
pub struct Registry(generator::Registry<Py<PyAny>>);

#[pymethods]
impl Registry {
    #[new]
    fn new() -> Self {
        Self(generator::Registry::default())
    }

    fn register(&mut self, name: &str, class_name: &str, factory: Py<PyAny>) -> Result<()> {
        Ok(self.0.register(name, class_name, factory)?)
    }

    fn find(&self, py: Python<'_>, name: &str) -> Result<Py<PyAny>> {
        Ok(self.0.find(name)?.clone_ref(py))
    }

    fn usage(&self, program: &str) -> String {
        generator::Command::usage(program, &self.0.names())
    }
}

#[pyclass(frozen)]
pub struct Command(generator::Command);

#[pymethods]
impl Command {
    #[new]
    fn new(arguments: Vec<String>) -> Result<Self> {
        Ok(Self(generator::Command::parse(&arguments)?))
    }

    #[getter]
    fn is_help(&self) -> bool {
        self.0.is_help
    }

    #[getter]
    fn is_verbose(&self) -> bool {
        self.0.is_verbose
    }

    #[getter]
    fn seconds(&self) -> u64 {
        self.0.seconds
    }

    /// `generate` takes a name, a target and settings, and gives a `Generator` that has defined its outputs.
    fn run(&self, generate: &Bound<'_, PyAny>) -> Result<Vec<PathBuf>> {
        let generate = |name: &str, target: &kallitype_ir::Target, settings: &generator::Settings| {
            call_back(|_| {
                let generated = generate.call1((name, Target(target.clone()), settings))?;
                Ok(generated.cast::<Generator>()?.try_borrow()?.0.clone())
            })
        };
        Ok(self.0.run(generate, Interpreter)?)
    }
}

//! Automatic schedules, and the settings for them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kallitype_autoschedule::Language;
use kallitype_front::automatic;
use pyo3::prelude::*;

use crate::error::Result;
use crate::target::Target;

#[pyclass(frozen)]
pub struct Automatic(pub automatic::Automatic);

#[pymethods]
impl Automatic {
    #[getter]
    fn target(&self) -> Target {
        Target(self.0.target.clone())
    }

    fn python_source(&self) -> String {
        self.0.source(Language::Python)
    }

    fn rust_source(&self) -> String {
        self.0.source(Language::Rust)
    }
}

#[pyclass(frozen)]
pub struct AutoschedulerParams(pub automatic::AutoschedulerParams);

#[pymethods]
impl AutoschedulerParams {
    #[new]
    fn new(name: String, extra: BTreeMap<String, String>) -> Self {
        Self(automatic::AutoschedulerParams { name, extra })
    }

    #[staticmethod]
    fn own() -> Self {
        Self::new(automatic::OWN_NAME.into(), BTreeMap::new())
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn extra(&self) -> BTreeMap<String, String> {
        self.0.extra.clone()
    }
}

#[pyfunction]
pub fn load_plugin(library: PathBuf) -> Result<()> {
    Ok(automatic::load_plugin(&library)?)
}

//! Values of the compiler as members of the enumerations in `kallitype._enums`.

use kallitype_front::enumeration::Enumeration;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

#[derive(Clone, Copy)]
pub struct Member<T>(pub T);

fn class_of<T: Enumeration>(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE.get_or_try_init(py, || py.import("kallitype._enums").map(Bound::unbind))?.bind(py).getattr(T::NAME)
}

impl<T: Enumeration> FromPyObject<'_, '_> for Member<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if object.get_type().is(class_of::<T>(py)?)
            && let Some(value) = T::numbered(object.getattr(intern!(py, "_value_"))?.extract()?)
        {
            return Ok(Self(value));
        }
        Err(PyTypeError::new_err(format!("expected a {}, not {:?}", T::NAME, *object)))
    }
}

impl<'py, T: Enumeration> IntoPyObject<'py> for Member<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        class_of::<T>(py)?.getattr(self.0.member_name())
    }
}

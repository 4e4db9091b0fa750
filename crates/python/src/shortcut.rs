//! The quick way into a traced function, for NumPy arrays and numbers that are like those of an earlier call.
//!
//! It decides nothing. Whatever it does not recognise goes the long way, through `kallitype._jit`.

use std::sync::Arc;

use kallitype_engine::{self as engine, Argument, element_type};
use kallitype_runtime::View;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use crate::call::Arguments;
use crate::error::Result;
use crate::jit::{Jit, usual};
use crate::protocol::import_buffer;
use crate::value::value_of;

#[pyclass(frozen)]
pub struct Shortcut {
    jit: Py<Jit>,
    slots: Vec<Slot>,
    results: Results,
}

/// What one argument must be.
#[derive(FromPyObject)]
struct Slot {
    /// Its class.
    of: Py<PyType>,
    is_static: bool,
    /// Only of one that is static.
    value: Py<PyAny>,
    /// The axes of an array whose extents the trace relies on, and those.
    pins: Vec<(usize, i32)>,
}

/// How to make what is returned.
#[derive(FromPyObject)]
struct Results {
    /// `numpy.ndarray`.
    of: Py<PyType>,
    /// `numpy.empty`.
    allocate: Py<PyAny>,
    dtypes: Vec<Py<PyAny>>,
    /// Gives the shapes from the tuple of arguments and `out`. Without it, all have the shape of the first array.
    shapes: Option<Py<PyAny>>,
    is_tuple: bool,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(jit: Py<Jit>, slots: Vec<Slot>, results: Results) -> Self {
        Self { jit, slots, results }
    }

    /// None if the arguments are not of this kind.
    fn call<'py>(&self, args: &Bound<'py, PyTuple>, out: &Bound<'py, PyAny>) -> Result<Option<Bound<'py, PyAny>>> {
        let py = args.py();
        let Some(mut arguments) = self.recognise(args) else { return Ok(None) };
        let is_new = out.is_none();
        if !is_new && (self.results.is_tuple || !out.get_type().is(&self.results.of)) {
            return Ok(None);
        }
        let shapes = self.shapes(args, out, &arguments)?;
        let mut results = SmallVec::<[_; 2]>::new();
        for (shape, dtype) in shapes.iter().zip(&self.results.dtypes) {
            let result = if is_new { self.results.allocate.bind(py).call1((shape, dtype))? } else { out.clone() };
            let Some(view) = view_of(&result) else { return Ok(None) };
            if !is_new && (shape.ne(shape_of(py, &view)?)? || out.getattr(intern!(py, "dtype"))?.ne(dtype)?) {
                return Ok(None);
            }
            arguments.push(Argument::Buffer(view));
            results.push(result);
        }
        self.jit.get().run(py, usual(&arguments))?;
        Ok(if self.results.is_tuple { Some(PyTuple::new(py, results)?.into_any()) } else { results.pop() })
    }
}

impl Shortcut {
    fn recognise(&self, args: &Bound<'_, PyTuple>) -> Option<Arguments> {
        let mut pairs = args.iter_borrowed().zip(&self.slots);
        if args.len() != self.slots.len() || !pairs.all(|(given, slot)| slot.may_take(&given)) {
            return None;
        }
        let pairs = args.iter_borrowed().zip(&self.slots).filter(|(_, slot)| !slot.is_static);
        let mut arguments = Arguments::new();
        for ((given, slot), parameter) in pairs.zip(self.jit.get().front.parameters()) {
            arguments.push(match parameter {
                engine::Parameter::Scalar(param) => Argument::Scalar(value_of(param.ty(), &given).ok()?),
                engine::Parameter::Buffer(input) => {
                    let view = view_of(&given)?;
                    let is_alike = view.ty() == element_type(input.ty())
                        && view.dims().len() == input.rank()
                        && slot.pins.iter().all(|&(axis, extent)| view.dims()[axis].extent == extent);
                    is_alike.then_some(Argument::Buffer(view))?
                }
            });
        }
        Some(arguments)
    }

    fn shapes<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        out: &Bound<'py, PyAny>,
        arguments: &[Argument],
    ) -> PyResult<SmallVec<[Bound<'py, PyAny>; 2]>> {
        let py = args.py();
        if let Some(rule) = &self.results.shapes {
            return rule.bind(py).call1((args, out))?.try_iter()?.collect();
        }
        let first = arguments.iter().find_map(|argument| match argument {
            Argument::Buffer(view) if !view.dims().is_empty() => Some(view),
            _ => None,
        });
        let shape = first.map_or(Ok(PyTuple::empty(py)), |view| shape_of(py, view))?.into_any();
        Ok(self.results.dtypes.iter().map(|_| shape.clone()).collect())
    }
}

impl Slot {
    fn may_take(&self, given: &Bound<'_, PyAny>) -> bool {
        // Other values can be equal and yet differ, as 0.0 and -0.0 do.
        let is_plain = || given.is_exact_instance_of::<PyInt>() || given.is_exact_instance_of::<PyString>();
        let is_same = || given.is(&self.value) || is_plain() && given.eq(&self.value).unwrap_or(false);
        given.get_type().is(&self.of) && (!self.is_static || is_same())
    }
}

fn view_of(array: &Bound<'_, PyAny>) -> Option<Arc<View>> {
    import_buffer(array).ok().map(View::reversed)
}

fn shape_of<'py>(py: Python<'py>, view: &View) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, view.dims().iter().map(|dim| dim.extent))
}

//! The runtime's buffers: a handle that Python's `Buffer` extends, and the immutable views that it stands for.

use std::ffi::c_int;
use std::sync::Arc;

use kallitype_engine::{self as engine, IntoCompilerError, element_type, scalar_type};
use kallitype_front::enums::DeviceAPI;
use kallitype_front::{self as front, buffer, names, target};
use kallitype_ir::{Type, Value, error};
use kallitype_runtime::{self as runtime, Access, Dim, dense_dims, faithful_layout, strides_of};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, ffi, intern};

use crate::error::{Result, detached};
use crate::holder::Holder;
use crate::member::Member;
use crate::target::{Target, given};
use crate::value::{AnyType, Number, value_of};
use crate::{dlpack, protocol};

/// Python's `Buffer` extends this.
#[pyclass(frozen, subclass)]
pub struct Buffer(pub front::Buffer);

/// A handle on its way to becoming a Python `Buffer`.
#[pyclass(frozen)]
pub struct Shared(pub runtime::Buffer);

#[pyclass(frozen)]
pub struct View(pub Arc<runtime::View>);

fn wrap(view: runtime::Result<runtime::View>) -> Result<View> {
    Ok(View(Arc::new(view?)))
}

impl Buffer {
    pub fn handle(&self) -> runtime::Buffer {
        self.0.handle().clone()
    }

    pub fn view(&self) -> Result<Arc<runtime::View>> {
        let view = self.0.view()?;
        dlpack::check_unmoved(&view)?;
        Ok(view)
    }

    pub fn check_unmoved(&self) -> Result<()> {
        dlpack::check_unmoved(&self.0.handle().view())
    }

    /// The element that `key` names, or none if it is not made of integers.
    fn element(view: &runtime::View, key: &Bound<'_, PyAny>) -> PyResult<Option<Vec<i32>>> {
        let single = if key.is_instance_of::<PyTuple>() { None } else { key.extract::<i64>().ok() };
        let Some(given) = single.map(|index| vec![index]).or_else(|| key.extract().ok()) else { return Ok(None) };
        let rank = view.dims().len();
        if given.len() != rank {
            let message = format!("wrong number of dimensions: the Buffer has {rank}, not {}", given.len());
            return Err(PyValueError::new_err(message));
        }
        let mut coordinates = Vec::new();
        for (axis, (&at, dim @ Dim { min, extent, .. })) in given.iter().zip(view.dims()).enumerate() {
            match i32::try_from(at) {
                Ok(at) if dim.contains(at) => coordinates.push(at),
                _ => {
                    let message =
                        format!("index {at} is out of bounds for axis {axis} with min={min}, extent={extent}");
                    return Err(PyIndexError::new_err(message));
                }
            }
        }
        Ok(Some(coordinates))
    }
}

#[pymethods]
impl Buffer {
    #[new]
    #[pyo3(signature = (*args, **_kwargs))]
    fn new(args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Result<Self> {
        match args.iter().next().and_then(|first| first.cast_into::<Shared>().ok()) {
            Some(shared) => Ok(Self(shared.get().0.clone().into())),
            None => Ok(Self(front::Buffer::undefined()?)),
        }
    }

    /// Whether the two are one buffer, so that reshaping either in place reshapes both.
    fn same_as(&self, other: &Buffer) -> bool {
        self.0.handle().same_as(other.0.handle())
    }

    #[getter(_name)]
    fn get_name(&self) -> String {
        self.0.handle().name()
    }

    #[setter(_name)]
    fn set_name(&self, name: &str) {
        self.0.handle().set_name(name);
    }

    fn defined(&self) -> bool {
        self.0.is_defined()
    }

    #[getter(_view)]
    fn get_view(&self) -> Result<View> {
        self.view().map(View)
    }

    /// Makes a new Buffer stand for `view`.
    fn _start(&self, view: &View, name: &str) {
        self.0.handle().assign(view.0.clone());
        self.0.handle().set_name(&names::or_fresh(name, "b"));
    }

    /// Changes only the memory.
    fn _assign(&self, view: &View) {
        self.0.handle().assign(view.0.clone());
    }

    fn _reshape(&self, view: &View) -> Result<()> {
        Ok(self.0.reshape(view.0.clone())?)
    }

    fn _transposed(&self, places: Vec<i64>) -> Result<View> {
        wrap(Ok(self.0.transposed(&places)?))
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = this.py();
        let view = this.get().view()?;
        Ok(match Self::element(&view, key)? {
            Some(at) => Number(Value::from_slot(scalar_type(view.ty()), view.get_bits(&at)?)).into_bound_py_any(py),
            None => this.call_method1(intern!(py, "_call"), (key,)),
        }?)
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> Result<()> {
        let view = self.view()?;
        let at = Self::element(&view, key)?.ok_or_else(|| {
            error!(Argument, "a Buffer is written at integer coordinates; only a Func can be defined")
        })?;
        dlpack::prepare_write(key.py(), &view)?;
        Ok(view.set_bits(&at, value_of(scalar_type(view.ty()), value)?.to_slot())?)
    }

    /// The memory as a DLPack capsule, with no copy. It is CUDA's if that has newer values than the host.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        dlpack::export(py, self.view()?, stream, max_version, dl_device, copy)
    }

    fn __dlpack_device__(&self) -> Result<(i32, i32)> {
        Ok(dlpack::device_of(&*self.view()?))
    }

    unsafe fn __getbuffer__(this: Bound<'_, Self>, raw: *mut ffi::Py_buffer, flags: c_int) -> Result<()> {
        let view = this.get().view()?;
        let ty = scalar_type(view.ty());
        // SAFETY: Python passes a description to fill in, and releases it below.
        unsafe { protocol::export(this.into_any(), view, ty, raw, flags) }
    }

    unsafe fn __releasebuffer__(&self, raw: *mut ffi::Py_buffer) {
        // SAFETY: Python releases once each description that was filled in.
        unsafe { protocol::release(raw) }
    }
}

#[pymethods]
impl View {
    #[staticmethod]
    #[pyo3(signature = (object, is_bare = false))]
    fn of(object: &Bound<'_, PyAny>, is_bare: bool) -> Result<Self> {
        Ok(Self(protocol::import(object, if is_bare { Holder::Bare } else { Holder::Buffer })?))
    }

    /// Gives the bits of its elements as unsigned integers, so it serves for types that the protocol lacks.
    unsafe fn __getbuffer__(this: Bound<'_, Self>, raw: *mut ffi::Py_buffer, flags: c_int) -> Result<()> {
        let view = Arc::clone(&this.get().0);
        let bits = Type::uint(8 * view.ty().bytes() as u8);
        // SAFETY: Python passes a description to fill in, and releases it below.
        unsafe { protocol::export(this.into_any(), view, bits, raw, flags) }
    }

    unsafe fn __releasebuffer__(&self, raw: *mut ffi::Py_buffer) {
        // SAFETY: Python releases once each description that was filled in.
        unsafe { protocol::release(raw) }
    }

    /// A shape with no gaps and no memory; `order` starts with the innermost dimension.
    #[staticmethod]
    fn dense(ty: AnyType, sizes: Vec<i32>, order: Vec<usize>) -> Result<Self> {
        Ok(Self(runtime::Buffer::unallocated(element_type(ty.scalar()?), &dense_dims(&sizes, order)?)?.view()))
    }

    #[getter]
    fn ty(&self) -> AnyType {
        AnyType(scalar_type(self.0.ty()))
    }

    #[getter]
    fn dims(&self) -> Vec<(i32, i32, i64)> {
        self.0.dims().iter().map(|dim| (dim.min, dim.extent, dim.stride)).collect()
    }

    #[getter]
    fn span(&self) -> usize {
        self.0.span().len()
    }

    #[getter]
    fn host_dirty(&self) -> Result<bool> {
        Ok(self.0.host_dirty()?)
    }

    #[getter]
    fn device_dirty(&self) -> Result<bool> {
        Ok(self.0.device_dirty()?)
    }

    #[getter]
    fn has_device_memory(&self) -> Result<bool> {
        Ok(!self.0.devices()?.is_empty())
    }

    /// How often the memory went to a device, and to the host.
    #[getter]
    fn copies(&self) -> Result<(u64, u64)> {
        let copies = self.0.storage()?.copies()?;
        Ok((copies.to_device, copies.to_host))
    }

    /// How many bytes did.
    #[getter]
    fn bytes_copied(&self) -> Result<(u64, u64)> {
        let copies = self.0.storage()?.copies()?;
        Ok((copies.bytes_to_device, copies.bytes_to_host))
    }

    #[staticmethod]
    fn from_bytes(ty: AnyType, sizes: Vec<i32>, data: &[u8]) -> Result<Self> {
        Ok(Self(runtime::Buffer::from_bytes(element_type(ty.scalar()?), data, &sizes)?.view()))
    }

    /// The strides for a copy that is to serve wherever this does.
    #[getter]
    fn faithful_strides(&self) -> Result<Vec<i64>> {
        Ok(strides_of(&faithful_layout(self.0.dims())?).to_vec())
    }

    fn with_strides(&self, strides: Vec<i64>) -> Result<Self> {
        Ok(Self(buffer::with_strides(&self.0, &strides)?))
    }

    fn with_mins(&self, mins: Vec<i32>) -> Result<Self> {
        wrap(Ok(buffer::with_mins(&self.0, &mins)?))
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.to_bytes()?)
    }

    fn allocated(&self) -> Result<Self> {
        Ok(Self(runtime::Buffer::with_dims(self.0.ty(), self.0.dims())?.view()))
    }

    fn deallocated(&self) -> Result<Self> {
        wrap(Ok(self.0.deallocated()))
    }

    fn blank(&self) -> Result<Self> {
        wrap(self.0.with_same_shape(self.0.ty()))
    }

    fn cropped(&self, dim: usize, min: i32, extent: i32) -> Result<Self> {
        wrap(self.0.cropped(dim, min, extent))
    }

    fn sliced(&self, dim: usize, at: i32) -> Result<Self> {
        wrap(self.0.sliced(dim, at))
    }

    fn embedded(&self, dim: usize, at: i32) -> Result<Self> {
        wrap(self.0.embedded(dim, at))
    }

    fn translated(&self, dim: usize, delta: i32) -> Result<Self> {
        wrap(self.0.translated(dim, delta))
    }

    fn transposed(&self, a: usize, b: usize) -> Result<Self> {
        wrap(self.0.transposed(a, b))
    }

    fn permuted(&self, order: Vec<usize>) -> Result<Self> {
        wrap(self.0.permuted(&order))
    }

    fn copy(&self, py: Python<'_>) -> Result<Self> {
        wrap(py.detach(|| self.0.copy()))
    }

    fn copy_from(&self, py: Python<'_>, source: &View) -> Result<()> {
        dlpack::prepare_write(py, &self.0)?;
        Ok(py.detach(|| self.0.copy_from(&source.0))?)
    }

    fn fill(&self, value: &Bound<'_, PyAny>) -> Result<()> {
        dlpack::prepare_write(value.py(), &self.0)?;
        Ok(self.0.fill_bits(value_of(scalar_type(self.0.ty()), value)?.to_slot())?)
    }

    fn all_equal(&self, value: &Bound<'_, PyAny>) -> Result<bool> {
        Ok(buffer::all_equal(&self.0, value_of(scalar_type(self.0.ty()), value)?)?)
    }

    fn set_dirty(&self, on_device: bool, dirty: bool) -> Result<()> {
        Ok(if on_device { self.0.set_device_dirty(dirty) } else { self.0.set_host_dirty(dirty) }?)
    }

    fn to_host(&self, py: Python<'_>) -> Result<()> {
        if self.0.storage().is_ok_and(|storage| storage.is_borrowed()) {
            return Ok(());
        }
        detached(py, || self.0.on_host(Access::Read).map(drop).lift())
    }

    /// Makes a mirror on `device`, and fills it if asked.
    fn to_device(&self, py: Python<'_>, device: Member<DeviceAPI>, target: Option<&Target>, fill: bool) -> Result<()> {
        let api = target::gpu_api(given(target), device.0)?;
        detached(py, || {
            let device = engine::device(api)?;
            if fill { self.0.copy_to_device(&device) } else { self.0.device_malloc(&device) }.lift()
        })
    }

    fn device_sync(&self, py: Python<'_>) -> Result<()> {
        detached(py, || self.0.device_sync().lift())
    }

    fn device_free(&self, py: Python<'_>) -> Result<()> {
        detached(py, || self.0.device_free().lift())
    }
}

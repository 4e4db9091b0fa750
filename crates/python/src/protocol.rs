//! Python's buffer protocol, both ways and with no copy. Dimension 0 is an array's last axis.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::Arc;

use kallitype_engine::element_type;
use kallitype_ir::{Code, Type, error};
use kallitype_runtime::{Dim, Dims, Exposure, View};
use pyo3::buffer::ElementType as Format;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::{ffi, intern};

use crate::array::{Array, narrow, view_of_array};
use crate::error::Result;
use crate::holder::Holder;

/// An object's memory, which can be neither freed nor resized while this lives.
struct Imported(ffi::Py_buffer);

// SAFETY: the description is not changed after it is filled in, and is released while attached.
unsafe impl Send for Imported {}
// SAFETY: as for `Send`.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the description is one that was filled in, or has no object.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&raw mut self.0) });
    }
}

fn type_of(format: &CStr, item_bytes: usize) -> PyResult<Type> {
    let swapped = if cfg!(target_endian = "little") { [b'>', b'!'] } else { [b'<'; 2] };
    let bits = u8::try_from(8 * item_bytes).unwrap_or(0);
    match Format::from_format(format) {
        _ if item_bytes > 1 && format.to_bytes().first().is_some_and(|order| swapped.contains(order)) => {
            Err(PyValueError::new_err("the array's bytes are not in this machine's order; convert it with astype()"))
        }
        // ctypes describes a union or a packed structure as one byte, whatever its size.
        Format::UnsignedInteger { bytes: 1 } if item_bytes != 1 => Err(PyValueError::new_err(format!(
            "a Buffer holds integers, floats or bools, not records of {item_bytes} bytes"
        ))),
        Format::Bool => Ok(Type::BOOL),
        Format::SignedInteger { .. } => Ok(Type::int(bits)),
        Format::UnsignedInteger { .. } => Ok(Type::uint(bits)),
        Format::Float { .. } => Ok(Type::float(bits)),
        Format::Unknown => Err(PyValueError::new_err(format!(
            "a Buffer holds integers, floats or bools, not elements of the format {format:?}"
        ))),
    }
}

/// A view of any object that has this protocol or DLPack, which keeps the object alive.
pub fn import(object: &Bound<'_, PyAny>, holder: Holder) -> Result<Arc<View>> {
    let unfit = || PyTypeError::new_err(format!("a Buffer is made from an array or a tensor, not from {object:?}"));
    Ok(try_import(object, holder)?.ok_or_else(unfit)?)
}

/// As [`import`], but none if the object has neither.
pub fn try_import(object: &Bound<'_, PyAny>, holder: Holder) -> Result<Option<Arc<View>>> {
    refuse_masked(object)?;
    // SAFETY: the object is alive.
    let direct = (unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } != 0).then(|| import_buffer(object));
    // An array on a GPU may offer the protocol and then refuse.
    if matches!(direct, Some(Ok(_))) || !object.hasattr(intern!(object.py(), "__dlpack__"))? {
        return direct.transpose();
    }
    match (crate::dlpack::import(object, holder), direct) {
        // Of two refusals, the one that counts is that of the protocol which suits the array.
        (Err(_), Some(refusal)) if !object.hasattr("__cuda_array_interface__")? => refusal.map(Some),
        (result, _) => result.map(Some),
    }
}

/// Refuses an array or a scalar of `numpy.ma` or its like, which offers its values with no word of the mask.
#[pyfunction]
pub fn refuse_masked(object: &Bound<'_, PyAny>) -> Result<()> {
    let py = object.py();
    let class = object.get_type();
    // SAFETY: the class is alive.
    let flags = unsafe { ffi::PyType_GetFlags(class.as_type_ptr()) };
    // Plain arrays and numbers have classes that are written in C, and are spared the slow look-ups.
    let is_subclass = flags & ffi::Py_TPFLAGS_HEAPTYPE != 0
        // SAFETY: the object is alive.
        && unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } != 0;
    if is_subclass && class.hasattr(intern!(py, "mask"))? && class.hasattr(intern!(py, "filled"))? {
        return Err(error!(
            Argument,
            "the array is masked, and a pipeline would not see the mask; fill it first, as with array.filled(0), and \
             pass the mask as another input if it is needed"
        )
        .into());
    }
    Ok(())
}

/// A view of an object that has this protocol.
pub fn import_buffer(object: &Bound<'_, PyAny>) -> Result<Arc<View>> {
    import_as(object, None).or_else(|refusal| match object.getattr("dtype").and_then(|dtype| dtype.str()) {
        // The protocol has no format for the type that `ml_dtypes` adds to NumPy.
        Ok(name) if name == "bfloat16" && !object.hasattr("__cuda_array_interface__")? => {
            import_as(&object.call_method1("view", ("uint16",))?, Some(Type::BF16))
        }
        _ => Err(refusal),
    })
}

fn import_as(object: &Bound<'_, PyAny>, ty: Option<Type>) -> Result<Arc<View>> {
    // Boxed first, since an exporter may point into the description.
    let mut imported = Box::new(Imported(ffi::Py_buffer::new()));
    // SAFETY: the object is alive, and the description can be written.
    if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut imported.0, ffi::PyBUF_RECORDS_RO) } != 0 {
        return Err(PyErr::fetch(object.py()).into());
    }
    let raw = &imported.0;
    // SAFETY: a format is a C string, and none means bytes.
    let format = if raw.format.is_null() { c"B" } else { unsafe { CStr::from_ptr(raw.format) } };
    let ty = ty.map_or_else(|| type_of(format, raw.itemsize as usize), Ok)?;
    let mut dims = Dims::new();
    let mut dense = raw.itemsize;
    for axis in (0..raw.ndim as usize).rev() {
        // SAFETY: the shape has an entry for each axis, as do the strides, which ctypes leaves out.
        let extent = unsafe { *raw.shape.add(axis) };
        // SAFETY: as above.
        let stride = if raw.strides.is_null() { dense } else { unsafe { *raw.strides.add(axis) } };
        dense = dense.saturating_mul(extent);
        if extent > 1 && stride % raw.itemsize != 0 {
            return Err(error!(Argument, "the array's strides are not whole elements; pass a copy of it").into());
        }
        dims.push(Dim { min: 0, extent: narrow(extent as i64)?, stride: (stride / raw.itemsize) as i64 });
    }
    let first = raw.buf.cast::<u8>();
    let read_only = raw.readonly != 0;
    // SAFETY: the exporter vouches for this layout until `imported` is dropped.
    unsafe { view_of_array(first, element_type(ty), &dims, read_only, Array { _memory: imported, torch: None }) }
}

/// What an exported description points to.
struct Exported {
    host: Exposure,
    shape: Vec<isize>,
    strides: Vec<isize>,
}

fn format_of(ty: Type) -> PyResult<&'static CStr> {
    let width = ty.bytes().ilog2() as usize;
    match ty.code {
        _ if ty.is_bool() => Ok(c"?"),
        Code::Int => Ok([c"b", c"h", c"i", c"q"][width]),
        Code::UInt | Code::Handle => Ok([c"B", c"H", c"I", c"Q"][width]),
        Code::Float => Ok([c"e", c"f", c"d"][width - 1]),
        _ => Err(PyBufferError::new_err(format!("a memoryview cannot hold {ty}; use numpy.asarray"))),
    }
}

/// Describes `view`, with its newest values, on behalf of `owner`. One that a tensor has on a device is copied.
/// Its elements are said to be of type `ty`, which is as wide as they are.
///
/// # Safety
/// `raw` can be written, and on success is later passed to [`release`].
pub unsafe fn export(
    owner: Bound<'_, PyAny>,
    view: Arc<View>,
    ty: Type,
    raw: *mut ffi::Py_buffer,
    flags: c_int,
) -> Result<()> {
    let asks = |flag| flags & flag == flag;
    let is_copied = view.is_shared();
    let read_only = is_copied || view.is_read_only();
    let view = if is_copied { Arc::new(view.copy()?) } else { view };
    let item = view.ty().bytes() as isize;
    let format = format_of(ty)?;
    if read_only && asks(ffi::PyBUF_WRITABLE) {
        return Err(PyBufferError::new_err("the Buffer is read-only").into());
    }
    let axes = view.dims().iter().rev();
    let (shape, strides) = axes.map(|dim| (dim.extent as isize, dim.stride as isize * item)).unzip();
    let mut exported = Box::new(Exported { host: view.expose()?, shape, strides });
    let view = exported.host.view();
    let mut described = ffi::Py_buffer::new();
    described.buf = view.address().cast();
    described.len = (view.len() as isize).saturating_mul(item);
    described.itemsize = item;
    described.readonly = read_only.into();
    described.ndim = view.dims().len() as c_int;
    described.shape = exported.shape.as_mut_ptr();
    described.strides = exported.strides.as_mut_ptr();
    let needs_c_order = asks(ffi::PyBUF_C_CONTIGUOUS) || !asks(ffi::PyBUF_STRIDES);
    let orders =
        [(needs_c_order, b'C'), (asks(ffi::PyBUF_F_CONTIGUOUS), b'F'), (asks(ffi::PyBUF_ANY_CONTIGUOUS), b'A')];
    // SAFETY: the description has a shape and strides.
    let is_in_order = |order: u8| unsafe { ffi::PyBuffer_IsContiguous(&described, order as _) } != 0;
    if orders.into_iter().any(|(needed, order)| needed && !is_in_order(order)) {
        return Err(PyBufferError::new_err("the Buffer is not contiguous; pass a copy of it").into());
    }
    described.format = if asks(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { null_mut() };
    if !asks(ffi::PyBUF_STRIDES) {
        described.strides = null_mut();
    }
    if !asks(ffi::PyBUF_ND) {
        described.shape = null_mut();
        described.ndim = 1;
    }
    described.obj = owner.into_ptr();
    described.internal = Box::into_raw(exported).cast();
    // SAFETY: by the contract.
    unsafe { raw.write(described) };
    Ok(())
}

/// # Safety
/// `raw` was filled in by [`export`], and is not used again.
pub unsafe fn release(raw: *mut ffi::Py_buffer) {
    // SAFETY: `export` left this box there.
    drop(unsafe { Box::from_raw((*raw).internal.cast::<Exported>()) });
}

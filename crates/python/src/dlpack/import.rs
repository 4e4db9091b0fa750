//! Views of other libraries' tensors, on the host or in CUDA memory.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use kallitype_ir::{DeviceApi, error};
use kallitype_runtime::{self as runtime, Buffer, Device, Dim, Dims, Sharer, Turn, View, failure, streams_of};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};

use super::{
    CPU, CUDA, CUDA_HOST, CUDA_MANAGED, Legacy, Managed, NO_STREAM, READ_ONLY, Tensor, TorchTensor, VERSION, Versioned,
    delete,
};
use crate::array::{Array, narrow, view_of_array};
use crate::error::Result;
use crate::holder::Holder;

/// The C functions that a tensor's class may offer. They are much faster than `__dlpack__`, and tell its stream.
#[repr(C)]
struct Exchange {
    version: [u32; 2],
    older: *const Exchange,
    _allocate: *const c_void,
    export: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    _import: *const c_void,
    _describe: *const c_void,
    current_stream: CurrentStream,
}

type CurrentStream = unsafe extern "C" fn(i32, i32, *mut u64) -> c_int;

/// A tensor's memory, which lives while this does.
struct Lease<M: Managed>(*mut M);

// SAFETY: the description is not changed, and is deleted while attached.
unsafe impl<M: Managed> Send for Lease<M> {}
// SAFETY: as for `Send`.
unsafe impl<M: Managed> Sync for Lease<M> {}

impl<M: Managed> Drop for Lease<M> {
    fn drop(&mut self) {
        // SAFETY: the tensor was handed over, and this is its only owner.
        Python::try_attach(|_| unsafe { delete(self.0) });
    }
}

/// The way to order our work with that of a tensor's library.
enum Ordering {
    Ask(CurrentStream),
    /// `__cuda_array_interface__` names the stream, as CuPy's does.
    ReadInterface(Py<PyAny>),
    /// `__dlpack__` makes a given stream wait, so it is called again for each use.
    ExportAgain(Py<PyAny>),
}

/// What is known of a tensor beside its description.
struct Origin {
    holder: Holder,
    ordering: Ordering,
    torch: Option<TorchTensor>,
}

/// A tensor in CUDA memory.
pub struct Lender {
    _lease: runtime::Owner,
    device: Arc<dyn Device>,
    ordinal: i32,
    origin: Origin,
}

pub fn lender_of(view: &View) -> Option<&Lender> {
    let lender: &dyn Any = &**view.storage().ok()?.lender()?;
    lender.downcast_ref()
}

impl Lender {
    pub fn torch(&self) -> Option<&TorchTensor> {
        self.origin.torch.as_ref()
    }

    /// Where the library now queues its work, if it tells.
    pub fn current_stream(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        match &self.origin.ordering {
            Ordering::Ask(current_stream) => {
                let mut stream = 0;
                // SAFETY: the pointer is to a local.
                let status = unsafe { current_stream(CUDA, self.ordinal, &mut stream) };
                if status == 0 { Ok(Some(stream)) } else { Err(PyErr::fetch(py)) }
            }
            Ordering::ReadInterface(object) => Ok(stream_in_interface(object.bind(py))),
            Ordering::ExportAgain(_) => Ok(None),
        }
    }

    fn take_turn(&self, py: Python<'_>, own_stream: u64) -> PyResult<Turn> {
        if let Some(stream) = self.current_stream(py)? {
            if let Some(tensor) = self.torch() {
                tensor.record_stream(py, self.ordinal, stream)?;
            }
            return Ok(Turn::On(stream));
        }
        if let Ordering::ExportAgain(object) | Ordering::ReadInterface(object) = &self.origin.ordering {
            capsule_of(object.bind(py), Some(own_stream as i64))?;
        }
        Ok(Turn::Yielded)
    }
}

// SAFETY: a library keeps its current stream alive, and only this thread can change which that is.
unsafe impl Sharer for Lender {
    fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    fn turn(&self) -> runtime::Result<Turn> {
        let own_stream = streams_of(&self.device)?.own();
        let turn = Python::attach(|py| self.take_turn(py, own_stream));
        turn.map_err(|cause| failure!(Argument, "the tensor's library could not order its work with ours: {cause}"))
    }
}

/// The stream that an array's `__cuda_array_interface__` names, if any. Its 1 and 2 are the driver's own handles for
/// the default streams, and its 0 is forbidden.
fn stream_in_interface(object: &Bound<'_, PyAny>) -> Option<u64> {
    let interface = object.getattr(intern!(object.py(), "__cuda_array_interface__")).ok()?;
    interface.get_item(intern!(object.py(), "stream")).ok()?.extract().ok().filter(|stream| *stream != 0)
}

fn exchange_of(object: &Bound<'_, PyAny>) -> PyResult<Option<&'static Exchange>> {
    let capsule = object.get_type().getattr_opt(intern!(object.py(), "__dlpack_c_exchange_api__"))?;
    let mut table =
        capsule.and_then(|capsule| pointer::<Exchange>(&capsule, c"dlpack_exchange_api")).map(<*mut _>::cast_const);
    // SAFETY: a table lasts as long as the process, and begins with its version and an older table, or null.
    unsafe {
        while let Some(newer) = table.filter(|table| (**table).version[0] != VERSION[0]) {
            table = Some((*newer).older).filter(|older| !older.is_null());
        }
        Ok(table.map(|table| &*table))
    }
}

fn pointer<T>(capsule: &Bound<'_, PyAny>, name: &std::ffi::CStr) -> Option<*mut T> {
    let capsule = capsule.as_ptr();
    let name = name.as_ptr();
    // SAFETY: the object is alive, and the first call accepts any.
    unsafe { (ffi::PyCapsule_IsValid(capsule, name) != 0).then(|| ffi::PyCapsule_GetPointer(capsule, name).cast()) }
}

fn capsule_of<'py>(object: &Bound<'py, PyAny>, stream: Option<i64>) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let options = PyDict::new(object.py());
    let export = || object.call_method(intern!(py, "__dlpack__"), (), Some(&options));
    let set_stream = || stream.map_or(Ok(()), |stream| options.set_item("stream", stream));
    set_stream()?;
    options.set_item("max_version", (VERSION[0], VERSION[1]))?;
    options.set_item("copy", false)?;
    match export() {
        // A library from before version 1 knows only `stream`.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.clear();
            set_stream().and_then(|()| export())
        }
        result => result,
    }
}

fn take<M: Managed>(capsule: &Bound<'_, PyAny>) -> Option<Lease<M>> {
    let managed = pointer(capsule, M::NAMES[0])?;
    // SAFETY: this is a capsule, and the name is static.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), M::NAMES[1].as_ptr()) };
    Some(Lease(managed))
}

/// A view of an object that has `__dlpack__`, which keeps its memory alive.
pub fn import(given: &Bound<'_, PyAny>, holder: Holder) -> Result<Arc<View>> {
    let py = given.py();
    let torch = TorchTensor::of(given, holder)?;
    let object = &torch.as_ref().map_or(given, |torch| torch.tensor(py)).clone();
    if let Some(exchange) = exchange_of(object)? {
        let mut managed = null_mut();
        // SAFETY: the object is of the table's class, and the pointer is to a local.
        if unsafe { (exchange.export)(object.as_ptr(), &mut managed) } != 0 {
            return Err(PyErr::fetch(py).into());
        }
        return versioned(Lease(managed), Origin { holder, ordering: Ordering::Ask(exchange.current_stream), torch });
    }
    // Given no stream, a library makes the default one wait for its own, which spoils a graph that it is capturing.
    let (stream, ordering) = match stream_in_interface(object) {
        Some(_) => (Some(NO_STREAM), Ordering::ReadInterface(object.clone().unbind())),
        None => (None, Ordering::ExportAgain(object.clone().unbind())),
    };
    let capsule = capsule_of(object, stream)?;
    let origin = Origin { holder, ordering, torch };
    if let Some(lease) = take::<Versioned>(&capsule) {
        return versioned(lease, origin);
    }
    let lease = take::<Legacy>(&capsule)
        .ok_or_else(|| PyTypeError::new_err("__dlpack__ did not give a fresh DLPack capsule"))?;
    // SAFETY: the lease keeps the description alive.
    unsafe { view_of(&(*lease.0).tensor, false, Box::new(lease), origin) }
}

fn versioned(lease: Lease<Versioned>, origin: Origin) -> Result<Arc<View>> {
    // SAFETY: the lease keeps the description alive. Every version begins alike, and the rest is read only in ours.
    unsafe {
        let managed = lease.0;
        if let [major, minor] = (*managed).version
            && major != VERSION[0]
        {
            return Err(error!(Argument, "the tensor is in DLPack {major}.{minor}, but only version 1 is known").into());
        }
        view_of(&(*managed).tensor, (*managed).flags & READ_ONLY != 0, Box::new(lease), origin)
    }
}

/// # Safety
/// `tensor`, and the memory that it describes, live as long as `lease`.
unsafe fn view_of(tensor: *const Tensor, read_only: bool, lease: runtime::Owner, origin: Origin) -> Result<Arc<View>> {
    // SAFETY: by the contract.
    let Tensor { data, device, rank, ty, shape, strides, byte_offset } = unsafe { tensor.read() };
    let ty = ty.element().ok_or_else(|| {
        let code = ty.code;
        let bits = ty.bits;
        PyValueError::new_err(format!(
            "a Buffer holds integers, floats or bools, not DLPack's type {code} of {bits} bits"
        ))
    })?;
    let mut dims = Dims::new();
    let mut dense = 1i64;
    for axis in (0..rank.max(0) as usize).rev() {
        // SAFETY: the shape has an entry for each axis, as do the strides if there are any.
        let (extent, stride) =
            unsafe { (*shape.add(axis), if strides.is_null() { dense } else { *strides.add(axis) }) };
        dims.push(Dim { min: 0, extent: narrow(extent)?, stride });
        dense = dense.saturating_mul(extent);
    }
    if data.is_null() && dense != 0 {
        return Err(error!(Argument, "the tensor has a shape but no memory").into());
    }
    let first = data.wrapping_add(byte_offset as usize);
    match device {
        [CPU | CUDA_HOST, _] => {
            let Origin { holder, torch, .. } = origin;
            if let (Some(tensor), Holder::Buffer) = (&torch, holder) {
                Python::attach(|py| tensor.fix_size(py))?;
            }
            // SAFETY: the exporter vouches for this layout until the lease is dropped.
            unsafe { view_of_array(first, ty, &dims, read_only, Array { _memory: lease, torch }) }
        }
        [CUDA | CUDA_MANAGED, ordinal] => {
            let device = kallitype_engine::device(DeviceApi::Cuda)?;
            let ours = streams_of(&device)?.ordinal();
            if ordinal != ours {
                let way_out = format!("move it, or start the process with HL_GPU_DEVICE={ordinal}");
                return Err(error!(
                    Argument,
                    "the tensor is on GPU {ordinal}, but pipelines run on GPU {ours}; {way_out}"
                )
                .into());
            }
            let lender = Arc::new(Lender { _lease: lease, device, ordinal, origin });
            // SAFETY: as on the host.
            Ok(unsafe { Buffer::from_device(first.addr() as u64, ty, &dims, read_only, lender) }?.view())
        }
        [kind, _] => {
            Err(error!(Argument, "the tensor is on a device of DLPack's kind {kind}; move it to the CPU or to CUDA")
                .into())
        }
    }
}

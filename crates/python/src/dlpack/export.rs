//! Buffers as other libraries' tensors.

use std::ffi::c_void;
use std::sync::Arc;

use kallitype_engine::IntoCompilerError;
use kallitype_runtime::{self as runtime, Device, Exposure, Sharer, Turn, Turns, View, streams_of};
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

use super::{
    CPU, CUDA, DEFAULT_STREAM, DataType, IS_COPIED, Legacy, Managed, NO_STREAM, PER_THREAD_STREAM, READ_ONLY, Tensor,
    VERSION, Versioned, delete,
};
use crate::error::{Result, detached};
use crate::neighbours::owner_of_stream;

/// What an exported description points to.
struct Exported {
    shape: Vec<i64>,
    strides: Vec<i64>,
    _host: Option<Exposure>,
    _device: Option<DeviceExport>,
}

struct DeviceExport {
    view: Arc<View>,
    consumer: Arc<dyn Sharer>,
}

impl Drop for DeviceExport {
    fn drop(&mut self) {
        // This fails only once the device is lost, which its next use reports.
        let _ = self.view.storage().and_then(|storage| storage.unshare(&self.consumer));
    }
}

struct Consumer {
    device: Arc<dyn Device>,
    turn: Turn,
    _stream_owner: Option<Py<PyAny>>,
}

// SAFETY: a stream that is named is the default one, which is never destroyed, or one that its owner keeps alive.
unsafe impl Sharer for Consumer {
    fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    fn turn(&self) -> runtime::Result<Turn> {
        Ok(self.turn)
    }
}

/// The CUDA device that has the newest values of `view`, if one does and the host does not.
fn cuda_device(view: &View) -> Option<Arc<dyn Device>> {
    view.newer_device().ok()?.filter(|device| device.streams().is_some())
}

/// `__dlpack_device__`.
pub fn device_of(view: &View) -> (i32, i32) {
    cuda_device(view).and_then(|device| Some((CUDA, device.streams()?.ordinal()))).unwrap_or((CPU, 0))
}

/// `__dlpack__`.
pub fn export<'py>(
    py: Python<'py>,
    mut view: Arc<View>,
    stream: Option<i64>,
    max_version: Option<(u32, u32)>,
    wanted: Option<(i32, i32)>,
    copy: Option<bool>,
) -> Result<Bound<'py, PyAny>> {
    let refuse = |why: String| Err(PyBufferError::new_err(why).into());
    let Some(ty) = DataType::of(view.ty()) else { return refuse(format!("DLPack has no {} tensors", view.ty())) };
    let own = device_of(&view);
    let is_versioned = max_version.is_some_and(|(major, _)| major >= VERSION[0]);
    let place = wanted.unwrap_or(own);
    let device = cuda_device(&view).filter(|_| place == own);
    if place != own && place != (CPU, 0) {
        return refuse(format!(
            "the Buffer is on the device {own:?}, and can go only there or to the CPU, not to {place:?}"
        ));
    }
    let is_copied = copy == Some(true) || place != own && view.is_shared();
    if is_copied && copy == Some(false) {
        return refuse(
            "the Buffer is in CUDA memory that a tensor has too, so it cannot go to the CPU without a copy".into(),
        );
    }
    if is_copied {
        view = Arc::new(detached(py, || view.copy().lift())?);
    }
    if view.is_read_only() && !is_versioned {
        return refuse("the Buffer is read-only, which DLPack can say only from version 1; pass a copy".into());
    }
    let (shape, strides) = view.dims().iter().rev().map(|dim| (i64::from(dim.extent), dim.stride)).unzip();
    let mut exported = Box::new(Exported { shape, strides, _host: None, _device: None });
    let data = match (device, stream.unwrap_or(DEFAULT_STREAM)) {
        (None, _) if stream.is_some_and(|stream| stream != NO_STREAM) => {
            return Err(PyValueError::new_err("the Buffer is on the CPU, which has no streams").into());
        }
        (None, _) => {
            exported._host = Some(view.clone().expose()?);
            view.address()
        }
        (Some(_), stream) if stream == 0 || stream < NO_STREAM => {
            return Err(PyValueError::new_err(format!("{stream} is not a CUDA stream")).into());
        }
        (Some(device), stream) => {
            // Any other stream may be gone by the time that the memory is used again.
            let owner = if stream > PER_THREAD_STREAM { owner_of_stream(py, place.1, stream as u64)? } else { None };
            let turn =
                if stream == DEFAULT_STREAM || owner.is_some() { Turn::On(stream as u64) } else { Turn::Unknown };
            let consumer: Arc<dyn Sharer> = Arc::new(Consumer { device: device.clone(), turn, _stream_owner: owner });
            let share = || {
                let streams = streams_of(&device)?;
                let turns = Turns::take([&**view.storage()?])?;
                let shared = view.share(consumer.clone())?;
                let export = DeviceExport { view: view.clone(), consumer: consumer.clone() };
                if stream != NO_STREAM {
                    // SAFETY: the consumer vouches for its stream during this call.
                    unsafe { streams.order(streams.own(), stream as u64)? };
                }
                turns.finish()?;
                runtime::Result::Ok((shared, export))
            };
            let (shared, export) = detached(py, || share().lift())?;
            exported._device = Some(export);
            exported.strides = shared.strides.into_iter().rev().collect();
            let address = shared.place.memory.0 + shared.place.offset;
            std::ptr::without_provenance_mut(address as usize)
        }
    };
    let rank = exported.shape.len() as i32;
    let shape = exported.shape.as_ptr();
    let strides = exported.strides.as_ptr();
    let tensor = Tensor { data, device: place.into(), rank, ty, shape, strides, byte_offset: 0 };
    let context = Box::into_raw(exported).cast();
    if !is_versioned {
        return capsule(py, Legacy { tensor, context, deleter: Some(delete_legacy) });
    }
    let flags = if view.is_read_only() { READ_ONLY } else { 0 } | if is_copied { IS_COPIED } else { 0 };
    capsule(py, Versioned { version: VERSION, context, deleter: Some(delete_versioned), flags, tensor })
}

fn capsule<M: Managed>(py: Python<'_>, managed: M) -> Result<Bound<'_, PyAny>> {
    unsafe extern "C" fn delete_unless_taken<M: Managed>(capsule: *mut ffi::PyObject) {
        // SAFETY: a capsule that still has this name still owns its tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) != 0 {
                delete(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast::<M>());
            }
        }
    }
    let managed = Box::into_raw(Box::new(managed));
    // SAFETY: the name is static. The tensor belongs to the capsule, if there is one.
    unsafe {
        let capsule = ffi::PyCapsule_New(managed.cast(), M::NAMES[0].as_ptr(), Some(delete_unless_taken::<M>));
        Ok(Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(managed))?)
    }
}

/// # Safety
/// Both are boxes that `export` made, and are not used again.
unsafe fn free<M>(managed: *mut M, context: *mut c_void) {
    // SAFETY: by the contract.
    drop(unsafe { (Box::from_raw(managed), Box::from_raw(context.cast::<Exported>())) });
}

unsafe extern "C" fn delete_legacy(managed: *mut Legacy) {
    // SAFETY: a consumer deletes a tensor once.
    unsafe { free(managed, (*managed).context) }
}

unsafe extern "C" fn delete_versioned(managed: *mut Versioned) {
    // SAFETY: as in `delete_legacy`.
    unsafe { free(managed, (*managed).context) }
}

//! Views of other libraries' arrays on the host, whichever protocol they came by.

use std::sync::Arc;

use kallitype_runtime::{Buffer, Dim, ElementType, Owner, View};
use pyo3::exceptions::PyValueError;

use crate::dlpack::TorchTensor;
use crate::error::Result;

/// What owns the memory of an array or tensor on the host.
pub struct Array {
    pub _memory: Owner,
    pub torch: Option<TorchTensor>,
}

/// # Safety
/// As for [`Buffer::from_raw`].
pub unsafe fn view_of_array(
    first: *mut u8,
    ty: ElementType,
    dims: &[Dim],
    read_only: bool,
    array: Array,
) -> Result<Arc<View>> {
    // SAFETY: by the contract.
    Ok(unsafe { Buffer::from_raw(first, ty, dims, read_only, Some(Box::new(array))) }?.view())
}

pub fn narrow(extent: i64) -> Result<i32> {
    let too_long =
        |_| PyValueError::new_err(format!("the array has an axis of {extent} elements, past 2**31 - 1; reshape it"));
    Ok(i32::try_from(extent).map_err(too_long)?)
}

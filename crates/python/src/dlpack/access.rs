//! What has to be done before a view is used, if it is of a PyTorch tensor.

use std::sync::Arc;

use kallitype_ir::error;
use kallitype_runtime::View;
use pyo3::prelude::*;

use super::{TorchTensor, lender_of};
use crate::array::Array;
use crate::error::Result;

/// To be called before a pipeline runs on `views`, of which the last `output_count` are written.
pub fn prepare_run(py: Python<'_>, views: &[Arc<View>], output_count: usize) -> Result<()> {
    for view in views {
        check_unmoved(view)?;
    }
    for view in views.iter().rev().take(output_count) {
        prepare_write(py, view)?;
    }
    Ok(())
}

/// Refuses a view of memory that PyTorch has since freed.
pub fn check_unmoved(view: &View) -> Result<()> {
    if let Some(tensor) = tensor_of(view)
        && tensor.has_moved()?
    {
        let cause = "the tensor's memory has moved since the Buffer was made, as resize_ and share_memory_ move it";
        return Err(error!(Argument, "{cause}; make the Buffer again").into());
    }
    Ok(())
}

/// Does what PyTorch's own operations do before they write in place, if `view` is of a tensor.
pub fn prepare_write(py: Python<'_>, view: &View) -> PyResult<()> {
    tensor_of(view).map_or(Ok(()), |tensor| tensor.prepare_write(py))
}

fn tensor_of(view: &View) -> Option<&TorchTensor> {
    match lender_of(view) {
        Some(lender) => lender.torch(),
        None => view.storage().ok()?.owner()?.downcast_ref::<Array>()?.torch.as_ref(),
    }
}

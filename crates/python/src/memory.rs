//! The memory that all pipelines of the process keep between runs.

use kallitype_engine as engine;
use kallitype_ir::error;
use pyo3::prelude::*;

use crate::error::{Result, detached};

/// Gives back the memory that the host and each device keep between runs. Memoized values stay.
#[pyfunction]
pub fn release_cached_memory(py: Python<'_>) -> Result<()> {
    detached(py, || {
        engine::release_cached_memory();
        Ok(())
    })
}

/// Sets how many bytes of memoized values are kept; 64 MiB at first. Those used least recently go first.
#[pyfunction]
pub fn set_memoization_limit(bytes: i128) -> Result<()> {
    if bytes < 0 {
        return Err(error!(Argument, "the limit on memoized values is {bytes} bytes, but cannot be negative").into());
    }
    engine::set_memoization_limit(bytes.try_into().unwrap_or(usize::MAX));
    Ok(())
}

/// Forgets the values that were memoized with `EvictionKey(key)`.
#[pyfunction]
pub fn evict_memoized(key: i128) -> Result<()> {
    // Running code passes a signed key sign-extended.
    let bits = u64::try_from(key).or_else(|_| i64::try_from(key).map(i64::cast_unsigned));
    engine::evict_memoized(bits.map_err(|_| error!(Argument, "the eviction key {key} does not fit in 64 bits"))?);
    Ok(())
}

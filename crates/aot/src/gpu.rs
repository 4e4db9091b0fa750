//! What a pipeline with kernels needs besides its host code.

use kallitype_ir::{Module, Result, Target, error};

use crate::parts::Part;

/// C that goes before a variant's server, and its `finish` function or `NULL`.
pub fn declarations(_variant: usize, _module: &Module) -> Result<(String, String)> {
    Ok((String::new(), "NULL".into()))
}

/// C that serves one of the module's mirrors or launches, from `kt_call` and `kt_slots`, and returns.
pub fn statements(_variant: usize, module: &Module, _service: usize) -> Result<String> {
    Err(error!(Target, "kernels cannot be compiled ahead of time for {}", module.target))
}

/// The parts of the runtime that the target's devices need.
pub fn parts(_target: &Target) -> Result<Vec<&'static Part>> {
    Ok(Vec::new())
}

//! The buffers that an algorithm names directly, as they go into a saved pipeline and come out of one.

use std::sync::Arc;

use kallitype_ir::{Location, Result, Type, error};
use kallitype_lang::algorithm::Input;
use kallitype_lang::stored::Contents;
use kallitype_runtime::{Access, Buffer, dense_dims};

use crate::{IntoCompilerError, bound_buffer, element_type};

/// The values of an embedded input, for [`save`](kallitype_lang::stored::save).
pub fn embedded_contents(input: &Input) -> Result<Contents> {
    let view = bound_buffer(input).ok_or_else(|| error!(Argument, "{} has no buffer", input.name()))?.view();
    let dense = view.copy_in_order(0..view.dims().len()).about(input.name())?;
    // SAFETY: the copy is ours alone, and has no gaps.
    let bytes = unsafe { std::slice::from_raw_parts(dense.address(), dense.span().len()) }.to_vec();
    Ok(Contents { region: view.dims().iter().map(|dim| (dim.min, dim.extent)).collect(), bytes })
}

/// An embedded input with these values, for [`Linker::embed`](kallitype_lang::stored::Linker::embed).
pub fn embed(name: &str, ty: Type, contents: Contents, location: Location) -> Result<Input> {
    let extents: Vec<i32> = contents.region.iter().map(|range| range.1).collect();
    let mut dims = dense_dims(&extents, 0..extents.len()).lift()?;
    dims.iter_mut().zip(&contents.region).for_each(|(dim, range)| dim.min = range.0);
    let buffer = Buffer::with_dims(element_type(ty), &dims).about(name)?;
    let view = buffer.view();
    // SAFETY: the new buffer is ours alone, and has no gaps.
    let bytes = unsafe { std::slice::from_raw_parts_mut(view.on_host(Access::Write).lift()?, view.span().len()) };
    bytes.copy_from_slice(&contents.bytes);
    Input::embedded(name, ty, dims.len(), Arc::new(buffer), location)
}

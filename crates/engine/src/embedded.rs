//! The buffers that an algorithm names directly, as they go into a saved pipeline and come out of one.

use std::sync::Arc;

use kallitype_ir::{Location, Result, Type, error};
use kallitype_lang::algorithm::Input;
use kallitype_lang::stored::Contents;
use kallitype_runtime::Buffer;

use crate::convert::{IntoCompilerError, element_type};
use crate::program::bound_buffer;

/// The values of an embedded input, for [`save`](kallitype_lang::stored::save).
pub fn embedded_contents(input: &Input) -> Result<Contents> {
    let view = bound_buffer(input).ok_or_else(|| error!(Argument, "{} has no buffer", input.name()))?.view();
    let bytes = view.to_bytes().about(input.name())?;
    Ok(Contents { region: view.dims().iter().map(|dim| (dim.min, dim.extent)).collect(), bytes })
}

/// An embedded input with these values, for [`Linker::embed`](kallitype_lang::stored::Linker::embed).
pub fn embed(name: &str, ty: Type, contents: Contents, location: Location) -> Result<Input> {
    let extents: Vec<i32> = contents.region.iter().map(|(_, extent)| *extent).collect();
    let buffer = Buffer::from_bytes(element_type(ty), &contents.bytes, &extents).about(name)?;
    for (dim, (min, _)) in contents.region.into_iter().enumerate() {
        buffer.assign(buffer.view().with_min(dim, min).about(name)?);
    }
    Input::embedded(name, ty, extents.len(), Arc::new(buffer), location)
}

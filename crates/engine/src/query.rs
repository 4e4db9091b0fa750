//! Bounds queries: the shapes that buffers must have for a pipeline to accept them.

use kallitype_ir::{BufferArgument, Field, Result, Value};
use kallitype_runtime::{Dim, Dims};
use smallvec::{SmallVec, smallvec};

use crate::admit::refuse;
use crate::signature::{Demands, Signature, slots};

/// Demands can mention the shapes that they decide, so the answer is found by repetition. Should that not settle,
/// the last attempt stands, and the pipeline says what is wrong with it when called.
const MOST_ROUNDS: usize = 16;

/// Changes each of `shapes` for which `is_open` holds: an output's grows from what it is, and an input's becomes what
/// is read. The last buffers also grow to whole `tiles`, if any are given. Returns whether the shapes settled.
pub(crate) fn solve(
    signature: &Signature,
    scalars: &[Value],
    shapes: &mut [Dims],
    is_open: impl Fn(usize) -> bool,
    tiles: &[Vec<i32>],
) -> Result<bool> {
    let mut registers = Vec::new();
    let first_tiled = shapes.len() - tiles.len();
    for _ in 0..MOST_ROUNDS {
        let demands = signature.evaluate(&slots(scalars, shapes.iter().map(|dims| &dims[..])), &mut registers)?;
        let mut settled = true;
        for (index, buffer) in signature.module.buffers.iter().enumerate().filter(|(index, _)| is_open(*index)) {
            let tile = index.checked_sub(first_tiled).map(|output| &tiles[output][..]);
            let shape = meet_demands(&demands, index, buffer, &shapes[index], tile.unwrap_or_default())?;
            settled &= shape == shapes[index];
            shapes[index] = shape;
        }
        if settled {
            return Ok(true);
        }
    }
    Ok(false)
}

fn meet_demands(
    demands: &Demands<'_>,
    index: usize,
    buffer: &BufferArgument,
    old: &[Dim],
    tile: &[i32],
) -> Result<Dims> {
    let narrow = |value: i64| {
        i32::try_from(value)
            .map_err(|_| refuse(buffer, format!("would need a shape past 32 bits, with a bound of {value}")))
    };
    let mut shape = Dims::from(old);
    for (dim, needed) in shape.iter_mut().zip(demands.required(index).into_iter().flatten()) {
        let (mut min, mut max) = needed.into_inner();
        if buffer.is_output {
            (min, max) = (min.min(dim.min.into()), max.max(dim.max()));
        }
        (dim.min, dim.extent) = (narrow(min)?, narrow(max.saturating_sub(min).saturating_add(1))?);
    }
    for (dim, &tile) in shape.iter_mut().zip(tile) {
        let (extent, tile) = (i64::from(dim.extent), i64::from(tile));
        dim.extent = narrow((extent + tile - 1) / tile * tile)?;
    }
    // Constraints were evaluated on the old shape. One that held there may still hold, so it waits a round.
    let grew = shape.iter().zip(old).any(|(new, old)| (new.min, new.extent) != (old.min, old.extent));
    let mut fixed: SmallVec<[bool; 8]> = smallvec![false; shape.len()];
    for ((dim, field, value), constraint) in demands.constraints(index).zip(&buffer.constraints) {
        let waits = grew && constraint.value.mentions(buffer.dims[dim].field(field));
        match field {
            Field::Stride => (shape[dim].stride, fixed[dim]) = (value, true),
            _ if waits => {}
            Field::Min => {
                let max = shape[dim].max();
                shape[dim].min = narrow(value)?;
                shape[dim].extent = narrow((max - value + 1).max(shape[dim].extent.into()))?;
            }
            Field::Extent => {}
        }
    }
    for ((dim, field, value), constraint) in demands.constraints(index).zip(&buffer.constraints) {
        if field == Field::Extent && !(grew && constraint.value.mentions(&buffer.dims[dim].extent)) {
            shape[dim].extent = narrow(value.max(0))?;
        }
    }
    for dim in &shape {
        narrow(dim.max() + 1)?;
    }
    choose_strides(&mut shape, &fixed);
    Ok(shape)
}

/// Puts each dimension whose stride is free just outside the earlier ones, and outside any fixed one in the way.
fn choose_strides(shape: &mut [Dim], fixed: &[bool]) {
    let reach = |dim: &Dim| dim.stride.saturating_abs().saturating_mul(dim.extent.into());
    for free in (0..shape.len()).filter(|&dim| !fixed[dim]) {
        let mut stride = shape[..free].iter().map(reach).fold(1, i64::max);
        let later = || (free + 1..shape.len()).filter(|&dim| fixed[dim]).map(|dim| &shape[dim]);
        while let Some(dim) = later().find(|dim| dim.stride.saturating_abs() <= stride && reach(dim) > stride) {
            stride = reach(dim);
        }
        shape[free].stride = stride;
    }
}

//! Bounds queries: the shapes that buffers must have for a pipeline to accept them.

use kallitype_ir::{BufferArgument, Constraint, Field, Result, Value};
use kallitype_runtime::{Dim, Dims};
use smallvec::{SmallVec, smallvec};

use crate::admit::refuse;
use crate::signature::{Demands, FieldDemand, Signature, slots};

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
        for (index, buffer) in signature.module.buffers.iter().enumerate() {
            if !is_open(index) {
                continue;
            }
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

/// One round for the buffer at `index`: its `old` shape, changed to what is demanded given the old shapes.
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
    for (dim, needed) in shape.iter_mut().zip(demands.required(index)) {
        let (mut min, mut max) = needed.into_inner();
        if buffer.is_output {
            min = min.min(dim.min.into());
            max = max.max(dim.max());
        }
        dim.min = narrow(min)?;
        dim.extent = narrow(max.saturating_sub(min).saturating_add(1))?;
    }
    for (dim, &tile) in shape.iter_mut().zip(tile) {
        let tile = i64::from(tile);
        dim.extent = narrow((i64::from(dim.extent) + tile - 1) / tile * tile)?;
    }

    // Constraints were evaluated on the old shape. One that held there may still hold, so it waits a round.
    let grew = shape.iter().zip(old).any(|(new, old)| new.min != old.min || new.extent != old.extent);
    let must_wait = |constraint: &Constraint| {
        grew && constraint.value.mentions(buffer.dims[constraint.dim].field(constraint.field))
    };
    let mut has_fixed_stride: SmallVec<[bool; 8]> = smallvec![false; shape.len()];
    for (FieldDemand { dim, field, value }, constraint) in demands.constraints(index).zip(&buffer.constraints) {
        if field == Field::Stride {
            shape[dim].stride = value;
            has_fixed_stride[dim] = true;
        } else if field == Field::Min && !must_wait(constraint) {
            let max = shape[dim].max();
            shape[dim].min = narrow(value)?;
            shape[dim].extent = narrow((max - value + 1).max(shape[dim].extent.into()))?;
        }
    }
    // Extents go last, because moving a min changes one.
    for (FieldDemand { dim, field, value }, constraint) in demands.constraints(index).zip(&buffer.constraints) {
        if field == Field::Extent && !must_wait(constraint) {
            shape[dim].extent = narrow(value.max(0))?;
        }
    }
    for dim in &shape {
        narrow(dim.max() + 1)?;
    }
    choose_strides(&mut shape, &has_fixed_stride);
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

//! Deciding whether arguments suit a pipeline. Once they are admitted, its code can touch nothing outside them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kallitype_ir::{BufferArgument, Constraint, Error, Field, Result, ScalarArgument, Value, error};
use kallitype_runtime::{Buffer, Dim, Dims, View, may_overlap_itself};

use crate::convert::{IntoCompilerError, element_type};
use crate::signature::{Demands, FieldDemand, Signature, Slots};

const OVERLAPS_ITSELF: &str = "was given a buffer whose strides make its elements overlap";

/// "the input photo", for messages.
pub(crate) fn title(buffer: &BufferArgument) -> impl Display {
    std::fmt::from_fn(|f| write!(f, "the {} {}", if buffer.is_output { "output" } else { "input" }, buffer.symbol))
}

#[cold]
pub(crate) fn refuse(buffer: &BufferArgument, fault: impl Display) -> Error {
    error!(Argument, "{} {fault}", title(buffer)).at(&buffer.location)
}

pub(crate) fn check_count(what: &str, wanted: usize, given: usize) -> Result<()> {
    if given == wanted { Ok(()) } else { Err(error!(Argument, "the pipeline takes {wanted} {what}, but got {given}")) }
}

pub(crate) fn check_scalars(wanted: &[ScalarArgument], scalars: &[Value]) -> Result<()> {
    check_count("parameters", wanted.len(), scalars.len())?;
    for (scalar, value) in wanted.iter().zip(scalars) {
        let given = value.ty();
        if given != scalar.ty {
            return Err(error!(Argument, "the parameter {} has type {}, but got {given}", scalar.symbol, scalar.ty));
        }
    }
    Ok(())
}

pub(crate) fn check_rank(buffer: &BufferArgument, given: usize) -> Result<()> {
    let rank = buffer.dims.len();
    if given == rank { Ok(()) } else { Err(refuse(buffer, format!("has {rank} dimensions, but was given {given}"))) }
}

/// Checks the type and rank of each view. One with no memory is a question, to which the type is part of the answer.
pub(crate) fn check_kinds(buffers: &[BufferArgument], views: &[Arc<View>]) -> Result<()> {
    check_count("buffers", buffers.len(), views.len())?;
    for (buffer, view) in buffers.iter().zip(views) {
        if view.ty() != element_type(buffer.ty) && view.is_allocated() {
            return Err(refuse(buffer, format!("has type {}, but was given a buffer of {}", buffer.ty, view.ty())));
        }
        check_rank(buffer, view.dims().len())?;
    }
    Ok(())
}

/// Checks what depends on where a view is.
pub(crate) fn check_memory(buffer: &BufferArgument, view: &View) -> Result<()> {
    if !view.is_allocated() {
        return Err(refuse(buffer, "was given a buffer that has a shape but no memory; allocate it"));
    }
    if buffer.is_output && view.is_read_only() {
        return Err(refuse(buffer, "was given a read-only buffer"));
    }
    let repeats = |dim: &Dim| dim.stride == 0 && dim.extent > 1;
    if buffer.is_output && view.dims().iter().any(repeats) && !view.may_repeat && !view.is_empty() {
        return Err(refuse(buffer, OVERLAPS_ITSELF));
    }
    let address = view.address().addr();
    let alignment = buffer.ty.bytes().max(buffer.alignment as usize);
    if !address.is_multiple_of(alignment) && !view.is_empty() {
        let fault = format!("must be aligned to {alignment} bytes, but is at {address:#x}; pass a copy");
        return Err(refuse(buffer, fault));
    }
    Ok(())
}

/// Refuses outputs that overlap. If inputs overlap outputs, gives the views with those inputs replaced by copies:
/// a pipeline run in place then reads the old values, whatever its schedule.
pub(crate) fn separate(buffers: &[BufferArgument], views: &[Arc<View>]) -> Result<Option<Vec<Arc<View>>>> {
    let mut separated: Option<Vec<_>> = None;
    for (index, (buffer, view)) in buffers.iter().zip(views).enumerate() {
        let mut later = buffers.iter().zip(views).skip(index + 1);
        let overlapped = later.find(|(other, other_view)| other.is_output && other_view.may_overlap(view));
        let Some((output, _)) = overlapped else { continue };
        if buffer.is_output {
            return Err(refuse(buffer, format!("overlaps {} in memory; give each its own", title(output))));
        }
        // Whether an input is admitted must not depend on what lies beside it.
        check_memory(buffer, view)?;
        let copy = Buffer::with_dims(view.ty(), view.dims()).about(title(buffer))?.view();
        copy.copy_from(view).about(title(buffer))?;
        separated.get_or_insert_with(|| views.to_vec())[index] = copy;
    }
    Ok(separated)
}

/// Checks all that depends only on shapes and scalars, which `slots` holds. Strides that do not matter, because no
/// step is taken along them, are set in it to what the code expects.
pub(crate) fn check_shapes(
    signature: &Signature,
    shapes: &[&[Dim]],
    slots: &mut Slots,
    registers: &mut Vec<u64>,
) -> Result<()> {
    let buffers = &signature.module.buffers;
    // One constraint may mention a stride that another sets.
    let mut rounds_left = buffers.iter().map(|buffer| buffer.constraints.len()).sum::<usize>();
    loop {
        let demands = signature.evaluate(slots, registers)?;
        let mut changed_a_stride = false;
        let mut first_unmet = None;
        for (index, shape) in shapes.iter().enumerate() {
            for demand in demands.constraints(index) {
                let slot = &mut slots[signature.field_slot(index, demand.dim, demand.field)];
                let given = *slot as i64;
                if given == demand.value {
                    continue;
                }
                if demand.field == Field::Stride && !stride_matters(shape, demand.dim) && rounds_left > 0 {
                    *slot = demand.value as u64;
                    changed_a_stride = true;
                } else if first_unmet.is_none() {
                    first_unmet = Some(unmet(&buffers[index], demand, given));
                }
            }
        }
        if changed_a_stride {
            rounds_left -= 1;
            continue;
        }
        // These come first, since a constraint may be unmet only because a parameter is out of range.
        demands.pass_checks()?;
        return match first_unmet {
            Some(error) => Err(error),
            None => check_regions(buffers, shapes, &demands),
        };
    }
}

pub(crate) fn check_expected(buffer: &BufferArgument, expected: &[Constraint], shape: &[Dim]) -> Result<()> {
    for &Constraint { dim, field, ref value } in expected {
        let given = match field {
            Field::Min => shape[dim].min.into(),
            Field::Extent => shape[dim].extent.into(),
            Field::Stride if stride_matters(shape, dim) => shape[dim].stride,
            Field::Stride => continue,
        };
        if let Some(value) = value.as_i64().filter(|value| *value != given) {
            return Err(unmet(buffer, FieldDemand { dim, field, value }, given));
        }
    }
    Ok(())
}

fn stride_matters(shape: &[Dim], dim: usize) -> bool {
    shape[dim].extent != 1 && shape.iter().all(|dim| dim.extent != 0)
}

fn unmet(buffer: &BufferArgument, demand: FieldDemand, given: i64) -> Error {
    let FieldDemand { dim, field, value } = demand;
    let (name, advice) = match field {
        Field::Min => ("min", ""),
        Field::Extent => ("extent", ""),
        Field::Stride => ("stride", "; pass a copy with that layout, or lift the constraint with set_stride"),
    };
    refuse(buffer, format!("is constrained to {name} {value} in dimension {dim}, but was given {given}{advice}"))
}

/// Checks that each buffer has an element of its own for all the coordinates that may be touched.
fn check_regions(buffers: &[BufferArgument], shapes: &[&[Dim]], demands: &Demands<'_>) -> Result<()> {
    for (index, (buffer, shape)) in buffers.iter().zip(shapes).enumerate() {
        // Whether a stride may be zero is up to the view.
        let stepping: Dims = shape.iter().copied().filter(|dim| dim.stride != 0 || dim.extent == 0).collect();
        if buffer.is_output && may_overlap_itself(&stepping) {
            return Err(refuse(buffer, OVERLAPS_ITSELF));
        }
        for (dim, (needed, given)) in demands.required(index).into_iter().zip(*shape).enumerate() {
            if *needed.start() < given.min.into() || *needed.end() > given.max() {
                return Err(too_small(buffer, dim, needed, given));
            }
        }
    }
    Ok(())
}

fn too_small(buffer: &BufferArgument, dim: usize, needed: RangeInclusive<i64>, given: &Dim) -> Error {
    let (verb, advice) = if buffer.is_output {
        ("written", "pass a larger buffer, or split with the tail strategy GuardWithIf")
    } else {
        ("read", "pass a larger buffer, ask for a smaller output or add a boundary condition")
    };
    let needed = format!("{} to {}", needed.start(), needed.end());
    let given = format!("{} to {}", given.min, given.max());
    let fault =
        format!("is {verb} from {needed} in dimension {dim}, which is beyond the {given} that it was given; {advice}");
    refuse(buffer, fault)
}

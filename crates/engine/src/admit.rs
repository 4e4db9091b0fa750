//! Deciding whether arguments suit a pipeline. Once they are admitted, its code can touch nothing outside them.

use std::fmt::Display;
use std::sync::Arc;

use kallitype_ir::{BufferArgument, Error, Field, Result, ScalarArgument, Value, error};
use kallitype_runtime::{Buffer, Dim, View, may_overlap_itself};

use crate::signature::{Signature, Slots};
use crate::{IntoCompilerError, element_type};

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
    match wanted.iter().zip(scalars).find(|(scalar, value)| scalar.ty != value.ty()) {
        None => Ok(()),
        Some((scalar, value)) => {
            Err(error!(Argument, "the parameter {} has type {}, but got {}", scalar.symbol, scalar.ty, value.ty()))
        }
    }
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
    let (address, alignment) = (view.address().addr(), buffer.ty.bytes().max(buffer.alignment as usize));
    if !address.is_multiple_of(alignment) && !view.is_empty() {
        return Err(refuse(
            buffer,
            format!("must be aligned to {alignment} bytes, but is at {address:#x}; pass a copy"),
        ));
    }
    Ok(())
}

/// Refuses outputs that overlap. If inputs overlap outputs, gives the views with those inputs replaced by copies:
/// a pipeline run in place then reads the old values, whatever its schedule.
pub(crate) fn separate(buffers: &[BufferArgument], views: &[Arc<View>]) -> Result<Option<Vec<Arc<View>>>> {
    let mut separated: Option<Vec<_>> = None;
    for (index, (buffer, view)) in buffers.iter().zip(views).enumerate() {
        let mut later = buffers.iter().zip(views).skip(index + 1);
        let Some((output, _)) = later.find(|(other, seen)| other.is_output && seen.may_overlap(view)) else { continue };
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
    let demands = loop {
        let demands = signature.evaluate(slots, registers)?;
        let (mut adjusted, mut broken) = (false, None);
        for (index, shape) in shapes.iter().enumerate() {
            for (dim, field, wanted) in demands.constraints(index) {
                let slot = &mut slots[signature.field_slot(index, dim, field)];
                let idle =
                    field == Field::Stride && (shape[dim].extent == 1 || shape.iter().any(|dim| dim.extent == 0));
                if *slot as i64 != wanted && idle && rounds_left > 0 {
                    (*slot, adjusted) = (wanted as u64, true);
                } else if *slot as i64 != wanted {
                    broken.get_or_insert((index, dim, field, wanted, *slot as i64));
                }
            }
        }
        match broken {
            _ if adjusted => rounds_left -= 1,
            Some((index, dim, field, wanted, given)) => {
                // A constraint may be unmet only because a parameter is out of range.
                demands.pass_checks()?;
                return Err(unmet(&buffers[index], dim, field, wanted, given));
            }
            None => break demands,
        }
    };
    demands.pass_checks()?;
    for (index, (buffer, shape)) in buffers.iter().zip(shapes).enumerate() {
        if buffer.is_output && may_overlap_itself(shape) {
            return Err(refuse(buffer, "was given a buffer whose strides make its elements overlap"));
        }
        for (dim, (needed, given)) in demands.required(index).into_iter().flatten().zip(*shape).enumerate() {
            if *needed.start() < given.min.into() || *needed.end() > given.max() {
                let (verb, advice) = match buffer.is_output {
                    true => ("written", "pass a larger buffer, or split with the tail strategy GuardWithIf"),
                    false => ("read", "pass a larger buffer, ask for a smaller output or add a boundary condition"),
                };
                let ((from, to), min, max) = (needed.into_inner(), given.min, given.max());
                return Err(refuse(
                    buffer,
                    format!(
                        "is {verb} from {from} to {to} in dimension {dim}, which is beyond the {min} to {max} that \
                         it was given; {advice}"
                    ),
                ));
            }
        }
    }
    Ok(())
}

fn unmet(buffer: &BufferArgument, dim: usize, field: Field, wanted: i64, given: i64) -> Error {
    let (name, advice) = match field {
        Field::Min => ("min", ""),
        Field::Extent => ("extent", ""),
        Field::Stride => ("stride", "; pass a copy with that layout, or lift the constraint with set_stride"),
    };
    refuse(buffer, format!("is constrained to {name} {wanted} in dimension {dim}, but was given {given}{advice}"))
}

//! The strides with which kernels see each argument, so that a strip of a large image takes on a device only the memory
//! that its elements need.
//!
//! An argument with wide gaps gets the tightest layout that the pipeline admits, unless its values are on the device
//! already. Compiled code has one set of strides for both sides, so if stages on the host use the argument too, they
//! work on a copy with that layout.

use std::sync::Arc;

use kallitype_ir::{Field, Module, Result, Service};
use kallitype_runtime::{Buffer, Dim, Dims, Strides, View, has_wide_gaps, strides_of, tighter_layouts};
use smallvec::SmallVec;

use crate::admit::{self, title};
use crate::convert::IntoCompilerError;
use crate::gpu::Kernels;
use crate::signature::{Signature, Slots};

/// What a [`Service::MirrorArgument`] says of an argument that a device uses.
pub(crate) struct DeviceArgument {
    pub buffer: usize,
    overwritten: bool,
    on_host: bool,
    fixed_strides: Vec<usize>,
}

/// A copy that takes the place of an argument for one run.
pub(crate) struct StandIn {
    pub buffer: usize,
    pub view: Arc<View>,
}

impl DeviceArgument {
    pub fn all_of(module: &Module) -> Vec<Self> {
        let mut arguments = Vec::new();
        for service in &module.services {
            if let Service::MirrorArgument { buffer, overwritten, on_host, fixed_strides } = service {
                let fixed_strides = fixed_strides.clone();
                arguments.push(Self { buffer: *buffer, overwritten: *overwritten, on_host: *on_host, fixed_strides });
            }
        }
        arguments
    }
}

/// Changes the strides in `slots`, which have been admitted and stay so, and gives the copies that this calls for.
pub(crate) fn tighten(
    signature: &Signature,
    arguments: &[DeviceArgument],
    kernels: &Kernels,
    views: &[Arc<View>],
    slots: &mut Slots,
) -> Result<Vec<StandIn>> {
    let mut stand_ins = Vec::new();
    for argument in arguments {
        let view = &views[argument.buffer];
        if !has_wide_gaps(view.dims()) {
            continue;
        }
        let buffer = &signature.module.buffers[argument.buffer];
        let resident = view.resident_strides(|device| kernels.uses(device)).about(title(buffer))?;
        if resident == Some(strides_of(view.dims())) {
            continue;
        }
        let mut candidates: Vec<Strides> = Vec::new();
        if !argument.on_host {
            candidates.extend(resident);
        }
        candidates.extend(tighter_layouts(view.dims()).iter().map(|dims| strides_of(dims)));
        let admit = |strides: Strides| Some((admitted(signature, argument, views, slots, &strides)?, strides));
        let Some((tightened, strides)) = candidates.into_iter().find_map(admit) else { continue };
        if argument.on_host {
            let dims: Dims = view.dims().iter().zip(strides).map(|(dim, stride)| Dim { stride, ..*dim }).collect();
            let copy = Buffer::with_dims(view.ty(), &dims).about(title(buffer))?.view();
            if admit::check_memory(buffer, &copy).is_err() {
                continue;
            }
            if !argument.overwritten {
                copy.copy_from(view).about(title(buffer))?;
            }
            stand_ins.push(StandIn { buffer: argument.buffer, view: copy });
        }
        *slots = tightened;
    }
    Ok(stand_ins)
}

/// `slots` with these strides for one argument, if the pipeline computes the same with them.
fn admitted(
    signature: &Signature,
    argument: &DeviceArgument,
    views: &[Arc<View>],
    slots: &Slots,
    strides: &[i64],
) -> Option<Slots> {
    let mut changed = slots.clone();
    for (index, (dim, &stride)) in views[argument.buffer].dims().iter().zip(strides).enumerate() {
        if stride != dim.stride {
            if argument.fixed_strides.contains(&index) {
                return None;
            }
            changed[signature.field_slot(argument.buffer, index, Field::Stride)] = stride as u64;
        }
    }
    let shapes: SmallVec<[&[Dim]; 16]> = views.iter().map(|view| view.dims()).collect();
    admit::check_shapes(signature, &shapes, &mut changed, &mut Vec::new()).ok()?;
    Some(changed)
}

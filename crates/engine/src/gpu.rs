//! A pipeline's kernels: compiled once for their devices, checked against those devices' limits, and launched.

use std::sync::Arc;

use kallitype_compile::{Capabilities, kernel_source, timed};
use kallitype_ir::{self as ir, DeviceApi, Module, Result, Service, Target, error};
use kallitype_runtime::{BufferArgument, Device, DeviceInfo, Kernel, Launch, ScalarArgument, TensorMapArgument};
use smallvec::{SmallVec, smallvec};

use crate::convert::{IntoCompilerError, scalar_type};
use crate::devices;
use crate::exchange::Exchange;
use crate::mirror::{Mirror, Mirrors};
use crate::once::CompiledOnce;

pub(crate) struct Kernels {
    devices: Vec<UsedDevice>,
    /// In the order of [`Module::kernels`].
    loaded: Vec<CompiledOnce<Box<dyn Kernel>>>,
}

struct UsedDevice {
    api: DeviceApi,
    device: Arc<dyn Device>,
}

impl Kernels {
    /// Compiles the usual form of each launch. A module with no kernels touches no driver.
    pub fn new(module: &Module) -> Result<Self> {
        let mut apis: Vec<_> = module.kernels.iter().map(|kernel| kernel.api).collect();
        apis.extend(module.services.iter().filter_map(Service::device));
        apis.sort();
        apis.dedup();
        let mut devices = Vec::new();
        let mut loaded: Vec<_> = module.kernels.iter().map(|_| CompiledOnce::new()).collect();
        for api in apis {
            let device = devices::device(api)?;
            // A driver might choke on what is past its limits. That is refused if it is ever launched.
            let wanted = |&form: &usize| module.kernels[form].api == api && may_fit(&module.kernels[form], &*device);
            let forms: Vec<usize> = usual_forms(module).filter(wanted).collect();
            // A module of WGSL holds one kernel.
            let batch_size = if api.uses_wgsl() { 1 } else { forms.len().max(1) };
            for batch in forms.chunks(batch_size) {
                let sources: Vec<_> = batch.iter().map(|&form| &module.kernels[form]).collect();
                for (&form, kernel) in batch.iter().zip(load(&*device, &sources, &module.target)?) {
                    loaded[form] = CompiledOnce::ready(kernel);
                }
            }
            devices.push(UsedDevice { api, device });
        }
        Ok(Self { devices, loaded })
    }

    pub fn device(&self, api: DeviceApi) -> &Arc<dyn Device> {
        &self.devices.iter().find(|used| used.api == api).expect("every API has a device").device
    }

    pub fn uses(&self, device: &Arc<dyn Device>) -> bool {
        self.devices.iter().any(|used| Arc::ptr_eq(&used.device, device))
    }

    pub fn is_one_device(&self) -> bool {
        self.devices.len() <= 1
    }

    pub fn synchronize(&self) -> Result<()> {
        for used in &self.devices {
            used.device.synchronize().lift()?;
        }
        Ok(())
    }

    /// Calls `after_copies` once the buffers are on their way to the device.
    ///
    /// # Safety
    /// The arguments are as [`Service::Launch`] describes.
    pub unsafe fn launch(
        &self,
        module: &Module,
        forms: &[usize],
        live: &Mirrors<'_>,
        mut args: Exchange,
        after_copies: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let first = &module.kernels[forms[0]];
        let is_allowed: SmallVec<[bool; 8]> = forms.iter().map(|_| args.next() & 1 != 0).collect();
        let blocks = [args.count(), args.count(), args.count()];
        let threads = [args.count(), args.count(), args.count()];
        let shared_bytes = args.count();
        if blocks.contains(&0) || threads.contains(&0) {
            return Ok(());
        }
        let device = self.device(first.api);
        device.info().check_block(threads, shared_bytes).about(&first.label)?;
        if let Some(count) = blocks.into_iter().find(|&count| count > i32::MAX as u64) {
            return Err(error!(Limit, "{}: a grid has {count} blocks along one axis, past 32 bits", first.label));
        }

        // SAFETY: these arguments are live mirrors.
        let mirrors = first.buffers.iter().map(|_| unsafe { Mirror::from_handle(args.next()) });
        let mirrors: SmallVec<[&Mirror; 16]> = mirrors.collect();

        // What is only read comes first, so that a failure to fetch it leaves the outputs as they were.
        let mut work = live.begin_work(device);
        let mut buffers: SmallVec<[BufferArgument; 16]> = smallvec![BufferArgument::default(); mirrors.len()];
        for written in [false, true] {
            for (position, buffer) in first.buffers.iter().enumerate() {
                if buffer.written == written {
                    buffers[position] = work.add(mirrors[position], written)?;
                }
            }
        }

        let form = choose_form(module, forms, &is_allowed, &buffers);
        let load_form = || Ok(load(&**device, &[&module.kernels[form]], &module.target)?.remove(0));
        let kernel = self.loaded[form].get_or_compile(load_form)?;
        after_copies()?;
        let scalars = first.scalars.iter().map(|(_, ty)| ScalarArgument { bits: args.next(), bytes: ty.bytes() as u8 });
        let scalars: SmallVec<[ScalarArgument; 32]> = scalars.collect();
        let chosen = &module.kernels[form];
        let tensor_maps: SmallVec<[_; 2]> =
            chosen.tensor_maps.iter().map(|map| tensor_map(map, chosen, &buffers, &mut args)).collect();
        let threads = threads.map(|count| count as u32);
        let grid = blocks.map(|count| count as u32);
        for GridPart { first_block, blocks } in parts(grid, device.info().limits.blocks) {
            let launch = Launch {
                first_block,
                blocks,
                threads,
                shared_bytes,
                buffers: &buffers,
                scalars: &scalars,
                tensor_maps: &tensor_maps,
            };
            // SAFETY: these are the kernel's parameters, and lowering keeps it within its buffers.
            unsafe { kernel.launch(&launch) }.about(&first.label)?;
        }
        work.queued()
    }
}

/// Takes a map's arguments. `buffers` are those of its kernel.
fn tensor_map(
    map: &ir::TensorMap,
    kernel: &ir::Kernel,
    buffers: &[BufferArgument],
    args: &mut Exchange,
) -> TensorMapArgument {
    let position = kernel.buffers.iter().position(|buffer| buffer.symbol == map.buffer);
    let mut first_element = buffers[position.expect("a kernel has the buffers that it maps")];
    let bytes = map.ty.bytes() as u64;
    first_element.offset = first_element.offset.wrapping_add(args.next().wrapping_mul(bytes));
    let mut argument = TensorMapArgument {
        first_element,
        element_bytes: bytes as u32,
        rank: map.dims.len() as u32,
        ..Default::default()
    };
    for (at, dim) in map.dims.iter().enumerate() {
        argument.extents[at] = args.next();
        argument.byte_strides[at] = args.next() * bytes;
        argument.box_extents[at] = dim.count * dim.step;
        argument.steps[at] = dim.step;
    }
    argument
}

/// The first form of each launch, as a position in [`Module::kernels`].
fn usual_forms(module: &Module) -> impl Iterator<Item = usize> {
    module.services.iter().filter_map(|service| match service {
        Service::Launch { forms } => forms.first().copied(),
        _ => None,
    })
}

/// The first form that is allowed, and whose buffers are aligned as it asks; or else the last.
fn choose_form(module: &Module, forms: &[usize], is_allowed: &[bool], places: &[BufferArgument]) -> usize {
    for (&form, &is_allowed) in forms.iter().zip(is_allowed) {
        let mut buffers = module.kernels[form].buffers.iter().zip(places);
        let is_aligned =
            buffers.all(|(buffer, place)| buffer.align == 0 || place.offset.is_multiple_of(buffer.align.into()));
        if is_allowed && is_aligned {
            return form;
        }
    }
    forms[forms.len() - 1]
}

/// Has a device's driver compile kernels of its API, as one module.
fn load(device: &dyn Device, kernels: &[&ir::Kernel], target: &Target) -> Result<Vec<Box<dyn Kernel>>> {
    let info = device.info();
    let missing_types: Vec<_> = info.missing_types.iter().copied().map(scalar_type).collect();
    let cuda_capability = if kernels[0].api == DeviceApi::Cuda { cuda_capability(info, target)? } else { 0 };
    let capabilities =
        Capabilities { cuda_capability, missing_types: &missing_types, has_16_bit_memory: device.has_16_bit_memory() };
    let source = kernel_source(kernels, target, capabilities)?;
    ir::interrupt::check()?;
    let names: Vec<&str> = source.names.iter().map(String::as_str).collect();
    timed("driver", || device.load(&source.text, &names)).lift()
}

/// That of the card, which must have at least what the target names.
fn cuda_capability(card: &DeviceInfo, target: &Target) -> Result<u32> {
    let DeviceInfo { name, version: (major, minor), .. } = card;
    let capability = major * 10 + minor;
    match target.cuda_capability() {
        Some(asked) if asked > capability => Err(error!(
            Target,
            "the target has cuda_capability_{asked}, but {name} has compute capability {major}.{minor}; leave it out"
        )),
        _ => Ok(capability),
    }
}

/// Whether what is known of a kernel's blocks before launch is within the device's limits.
fn may_fit(kernel: &ir::Kernel, device: &dyn Device) -> bool {
    let known = |expr: &ir::Expr| expr.as_i64().unwrap_or(0) as u64;
    let mut shared_bytes = 0;
    for array in &kernel.shared {
        let end = known(&array.len).saturating_mul(array.ty.bytes() as u64).saturating_add(known(&array.offset));
        shared_bytes = shared_bytes.max(end);
    }
    let threads = kernel.threads.map(|count| count.unwrap_or(1).into());
    device.info().check_block(threads, shared_bytes).is_ok()
}

/// As much of a grid as one launch can take.
#[derive(Debug, PartialEq)]
struct GridPart {
    first_block: [u32; 3],
    blocks: [u32; 3],
}

/// Cuts a grid into parts of at most `most` blocks along each axis.
fn parts(grid: [u32; 3], most: [u32; 3]) -> impl Iterator<Item = GridPart> {
    let starts = move |axis: usize| (0..grid[axis]).step_by(most[axis] as usize);
    let corners = starts(2).flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])));
    corners.map(move |first_block| GridPart {
        first_block,
        blocks: [0, 1, 2].map(|axis| most[axis].min(grid[axis] - first_block[axis])),
    })
}

#[cfg(test)]
mod tests {
    use super::{GridPart, parts};

    #[test]
    fn a_large_grid_is_cut_into_parts() {
        let parts: Vec<_> = parts([7, 70_000, 1], [i32::MAX as u32, 65_535, 65_535]).collect();
        let first = GridPart { first_block: [0, 0, 0], blocks: [7, 65_535, 1] };
        let rest = GridPart { first_block: [0, 65_535, 0], blocks: [7, 4465, 1] };
        assert_eq!(parts, [first, rest]);
    }
}

//! A pipeline's kernels: compiled once for their devices, checked against those devices' limits, and launched.

use std::sync::Arc;

use kallitype_ir::{self as ir, DeviceApi, Module, Result, Service, error};
use kallitype_runtime::{BufferArgument, Device, Kernel, Launch, ScalarArgument};
use smallvec::SmallVec;

use crate::context::Exchange;
use crate::mirror::{Mirror, Mirrors};
use crate::once::CompiledOnce;
use crate::{IntoCompilerError, backend};

pub(crate) struct Kernels {
    devices: Vec<(DeviceApi, Arc<dyn Device>)>,
    /// In the order of [`Module::kernels`].
    loaded: Vec<CompiledOnce<Box<dyn Kernel>>>,
}

impl Kernels {
    /// Compiles the usual form of each launch. A module with no kernels touches no driver.
    pub fn new(module: &Module) -> Result<Self> {
        let mut kernels =
            Self { devices: Vec::new(), loaded: module.kernels.iter().map(|_| CompiledOnce::new()).collect() };
        let mut apis: Vec<_> = module.kernels.iter().map(|kernel| kernel.api).collect();
        apis.extend(module.services.iter().filter_map(Service::device));
        apis.sort();
        apis.dedup();
        for api in apis {
            let device = backend::device(api)?;
            let usual = module.services.iter().filter_map(|service| match service {
                Service::Launch { forms } => forms.first().copied(),
                _ => None,
            });
            // A driver might choke on what is past its limits. That is refused if it is ever launched.
            let wanted = |&index: &usize| module.kernels[index].api == api && may_fit(&module.kernels[index], &*device);
            let usual: Vec<_> = usual.filter(wanted).collect();
            if !usual.is_empty() {
                let sources: Vec<_> = usual.iter().map(|&index| &module.kernels[index]).collect();
                for (index, kernel) in usual.into_iter().zip(backend::load(&*device, &sources, &module.target)?) {
                    kernels.loaded[index] = CompiledOnce::ready(kernel);
                }
            }
            kernels.devices.push((api, device));
        }
        Ok(kernels)
    }

    pub fn device(&self, api: DeviceApi) -> &Arc<dyn Device> {
        &self.devices.iter().find(|(known, _)| *known == api).expect("every API has a device").1
    }

    pub fn uses(&self, device: &Arc<dyn Device>) -> bool {
        self.devices.iter().any(|(_, own)| Arc::ptr_eq(own, device))
    }

    pub fn is_one_device(&self) -> bool {
        self.devices.len() <= 1
    }

    pub fn synchronize(&self) -> Result<()> {
        self.devices.iter().try_for_each(|(_, device)| device.synchronize()).lift()
    }

    /// Calls `staged` once the buffers are on their way to the device.
    ///
    /// # Safety
    /// The arguments are as [`Service::Launch`] describes.
    pub unsafe fn launch(
        &self,
        module: &Module,
        forms: &[usize],
        live: &Mirrors<'_>,
        mut args: Exchange,
        staged: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let first = &module.kernels[forms[0]];
        let flags: SmallVec<[bool; 8]> = forms.iter().map(|_| args.next() & 1 != 0).collect();
        let [blocks, threads] = [(); 2].map(|()| [(); 3].map(|()| args.integer().max(0) as u64));
        let shared_bytes = args.integer().max(0) as u64;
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
        let mut buffers: SmallVec<[BufferArgument; 16]> = smallvec::smallvec![BufferArgument::default(); mirrors.len()];
        for written in [false, true] {
            for (position, _) in first.buffers.iter().enumerate().filter(|(_, buffer)| buffer.written == written) {
                buffers[position] = work.add(mirrors[position], written)?;
            }
        }

        let suits = |form: usize| {
            let mut demands = module.kernels[form].buffers.iter().zip(&buffers);
            demands.all(|(buffer, place)| buffer.align == 0 || place.offset.is_multiple_of(buffer.align.into()))
        };
        let chosen = forms.iter().zip(flags).find(|(form, flag)| *flag && suits(**form)).map(|(form, _)| form);
        let form = *chosen.unwrap_or(&forms[forms.len() - 1]);
        let load = || Ok(backend::load(&**device, &[&module.kernels[form]], &module.target)?.remove(0));
        let kernel = self.loaded[form].get_or_compile(load)?;
        staged()?;
        let scalars = first.scalars.iter().map(|(_, ty)| ScalarArgument { bits: args.next(), bytes: ty.bytes() as u8 });
        let scalars: SmallVec<[ScalarArgument; 32]> = scalars.collect();
        let threads = threads.map(|count| count as u32);
        for (first_block, blocks) in parts(blocks.map(|count| count as u32), device.info().limits.blocks) {
            let launch = Launch { first_block, blocks, threads, shared_bytes, buffers: &buffers, scalars: &scalars };
            // SAFETY: these are the kernel's parameters, and lowering keeps it within its buffers.
            unsafe { kernel.launch(&launch) }.about(&first.label)?;
        }
        work.queued()
    }
}

/// Whether what is known of a kernel's blocks before launch is within the device's limits.
fn may_fit(kernel: &ir::Kernel, device: &dyn Device) -> bool {
    let known = |expr: &ir::Expr| expr.as_i64().unwrap_or(0) as u64;
    let ends = kernel
        .shared
        .iter()
        .map(|array| known(&array.len).saturating_mul(array.ty.bytes() as u64).saturating_add(known(&array.offset)));
    device.info().check_block(kernel.threads.map(|count| count.unwrap_or(1).into()), ends.max().unwrap_or(0)).is_ok()
}

/// Cuts a grid into parts of at most `most` blocks along each axis, each given by its first block and its size.
fn parts(grid: [u32; 3], most: [u32; 3]) -> impl Iterator<Item = ([u32; 3], [u32; 3])> {
    let starts = move |axis: usize| (0..grid[axis]).step_by(most[axis] as usize);
    let firsts = starts(2).flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])));
    firsts.map(move |first| (first, [0, 1, 2].map(|axis| most[axis].min(grid[axis] - first[axis]))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_large_grid_is_cut_into_parts() {
        let parts: Vec<_> = super::parts([7, 70_000, 1], [i32::MAX as u32, 65_535, 65_535]).collect();
        assert_eq!(parts, [([0, 0, 0], [7, 65_535, 1]), ([0, 65_535, 0], [7, 4465, 1])]);
    }
}

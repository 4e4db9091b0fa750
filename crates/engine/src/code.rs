//! A module's machine code, and what its calls share.

use std::sync::Arc;

use kallitype_compile::{JitCode, Lowered};
use kallitype_ir::Result;

use crate::gpu::Kernels;
use crate::layout::DeviceArgument;
use crate::memoize::Memoized;

pub(crate) struct Code {
    pub host: Arc<JitCode>,
    pub kernels: Kernels,
    pub memoized: Memoized,
    /// The positions of the arguments that no kernel touches.
    pub host_buffers: Vec<usize>,
    pub device_arguments: Vec<DeviceArgument>,
}

impl Code {
    pub fn compile(lowered: &Lowered) -> Result<Self> {
        let module = lowered.module();
        let host = lowered.host_code()?;
        let kernels = Kernels::new(module)?;
        let device_arguments = DeviceArgument::all_of(module);
        let is_on_device = |index: usize| device_arguments.iter().any(|argument| argument.buffer == index);
        let host_buffers = (0..module.buffers.len()).filter(|index| !is_on_device(*index)).collect();
        Ok(Self { host, kernels, memoized: Memoized::new(), host_buffers, device_arguments })
    }
}

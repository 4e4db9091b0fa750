//! The kinds of GPU, and the axes of their grids.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DeviceApi {
    Cuda,
    OpenCl,
    Vulkan,
    Metal,
    D3d12,
    WebGpu,
    OpenGl,
}

impl DeviceApi {
    /// Whether its kernels are written in WGSL, which has only 32-bit offsets, and no memory narrower than a word.
    pub fn uses_wgsl(self) -> bool {
        !matches!(self, Self::Cuda | Self::OpenCl)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum GpuAxis {
    X,
    Y,
    Z,
}

//! What a pipeline is compiled for.

use std::fmt;
use std::str::FromStr;

use kallitype_ir as ir;

use crate::error::{Blame, refuse};
use crate::types::type_of;
use crate::{Element, Error, Result};

/// A processor, its instruction sets, and any GPU APIs and options, spelled as in Halide.
///
/// ```
/// use kallitype::{GpuApi, Target};
///
/// let target: Target = "x86-64-linux-avx2-cuda".parse()?;
/// assert_eq!(target.natural_vector_size::<f32>(), 8);
/// assert_eq!(target.gpu(), Some(GpuApi::Cuda));
/// assert_eq!(Target::host().gpu(), None);
/// # Ok::<(), kallitype::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target(pub(crate) ir::Target);

/// A way to reach a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GpuApi {
    /// The feature `cuda`.
    Cuda,
    /// The feature `opencl`.
    OpenCl,
    /// The feature `vulkan`.
    Vulkan,
    /// The feature `metal`.
    Metal,
    /// The feature `d3d12compute`.
    D3d12,
    /// The feature `webgpu`.
    WebGpu,
    /// The feature `openglcompute`.
    OpenGl,
}

impl GpuApi {
    pub(crate) fn ir(self) -> ir::DeviceApi {
        match self {
            Self::Cuda => ir::DeviceApi::Cuda,
            Self::OpenCl => ir::DeviceApi::OpenCl,
            Self::Vulkan => ir::DeviceApi::Vulkan,
            Self::Metal => ir::DeviceApi::Metal,
            Self::D3d12 => ir::DeviceApi::D3d12,
            Self::WebGpu => ir::DeviceApi::WebGpu,
            Self::OpenGl => ir::DeviceApi::OpenGl,
        }
    }
}

impl Target {
    /// This machine's processor. It never has a GPU feature.
    pub fn host() -> Self {
        Self(ir::Target::host())
    }

    /// The target that `HL_JIT_TARGET` names, or else the host. One that cannot run here is refused.
    #[track_caller]
    pub fn from_environment() -> Result<Self> {
        ir::Target::jit_from_environment().map(Self).blame()
    }

    /// The same target with one more feature, such as `"cuda"` or `"strict_float"`.
    #[track_caller]
    pub fn with(&self, feature: &str) -> Result<Self> {
        let Some(feature) = ir::Feature::from_name(feature) else {
            refuse!(Target, "{feature:?} is not a target feature")
        };
        Ok(Self(self.0.with(feature)))
    }

    /// Whether the target has a feature, or one that implies it as `avx2` does `sse41`.
    pub fn has(&self, feature: &str) -> bool {
        ir::Feature::from_name(feature).is_some_and(|feature| self.0.has(feature))
    }

    /// The API that GPU directives use unless they name another.
    pub fn gpu(&self) -> Option<GpuApi> {
        use GpuApi::*;
        let default = self.0.default_gpu_api()?;
        [Cuda, OpenCl, Vulkan, Metal, D3d12, WebGpu, OpenGl].into_iter().find(|api| api.ir() == default)
    }

    /// How many values of `T` fill one of the processor's vector registers.
    pub fn natural_vector_size<T: Element>(&self) -> i32 {
        self.0.natural_vector_size(type_of::<T>()) as i32
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(Error::unlocated)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

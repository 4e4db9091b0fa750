//! Targets and devices. Python's enumerations number their members as the compiler lists them.

use kallitype_engine as engine;
use kallitype_ir::{self as ir, Arch, DeviceApi, Feature, Os, Processor, error};
use pyo3::prelude::*;

use crate::error::Result;
use crate::value::AnyType;

#[pyclass(frozen, eq, str = "{0}")]
#[derive(PartialEq)]
pub struct Target(pub ir::Target);

/// The member of an enumeration that has a number.
pub fn member<T: Copy>(all: &[T], number: usize) -> Result<T> {
    Ok(*all.get(number).ok_or_else(|| error!(Argument, "no member of this enumeration has the number {number}"))?)
}

/// The API that a feature of this name turns on.
pub fn api_named(name: &str) -> Result<DeviceApi> {
    let target = Feature::from_name(name).map(|feature| ir::Target::host().with(feature));
    Ok(target.and_then(|target| target.default_gpu_api()).ok_or_else(|| error!(Target, "{name} is not a GPU API"))?)
}

#[pymethods]
impl Target {
    #[staticmethod]
    fn parse(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }

    #[staticmethod]
    fn from_environment(jit: bool) -> Result<Self> {
        Ok(Self(if jit { ir::Target::jit_from_environment() } else { ir::Target::from_environment() }?))
    }

    #[getter]
    fn os(&self) -> usize {
        self.0.os as usize
    }

    #[getter]
    fn arch(&self) -> usize {
        self.0.arch as usize
    }

    #[getter]
    fn bits(&self) -> u8 {
        self.0.bits
    }

    #[getter]
    fn processor(&self) -> usize {
        self.0.processor as usize
    }

    #[pyo3(signature = (os=None, arch=None, bits=None, processor=None))]
    fn replace(
        &self,
        os: Option<usize>,
        arch: Option<usize>,
        bits: Option<u8>,
        processor: Option<usize>,
    ) -> Result<Self> {
        let mut target = self.0.clone();
        target.os = member(Os::ALL, os.unwrap_or(self.os()))?;
        target.arch = member(Arch::ALL, arch.unwrap_or(self.arch()))?;
        target.bits = bits.unwrap_or(target.bits);
        target.processor = member(Processor::ALL, processor.unwrap_or(self.processor()))?;
        Ok(Self(target))
    }

    fn lists(&self, feature: usize) -> Result<bool> {
        Ok(self.0.lists(member(Feature::ALL, feature)?))
    }

    fn with_feature(&self, feature: usize, on: bool) -> Result<Self> {
        let feature = member(Feature::ALL, feature)?;
        Ok(Self(if on { self.0.with(feature) } else { self.0.without(feature) }))
    }

    fn gpu_apis(&self) -> Vec<&'static str> {
        self.0.gpu_apis().map(|api| Feature::of_api(api).name()).collect()
    }

    fn natural_vector_size(&self, ty: AnyType) -> usize {
        self.0.natural_vector_size(ty.0)
    }

    fn supported(&self) -> bool {
        self.0.check_supported().is_ok()
    }
}

#[pyfunction]
pub fn has_device(py: Python<'_>, api: &str) -> Result<bool> {
    let api = api_named(api)?;
    Ok(py.detach(|| engine::device(api).is_ok()))
}

/// For each back end, its devices and their limits, or why it has none.
#[pyfunction]
pub fn describe_devices() -> String {
    let mut lines = Vec::new();
    for driver in engine::drivers() {
        let api = driver.api();
        match driver.list() {
            Err(why) => lines.push(format!("{api}: unavailable: {why}")),
            Ok(devices) => {
                for (index, device) in devices.iter().enumerate() {
                    let (limits, (major, minor)) = (&device.limits, device.version);
                    lines.extend([
                        format!("{api} {index}: {} ({:?}, version {major}.{minor})", device.name, device.kind),
                        format!("  multiprocessors:   {}", limits.multiprocessors),
                        format!("  threads per block: {}, within {:?}", limits.threads_per_block, limits.threads),
                        format!("  blocks per launch: {:?}", limits.blocks),
                        format!("  shared memory:     {} bytes", limits.shared_bytes),
                        format!("  largest buffer:    {} bytes", limits.buffer_bytes),
                    ]);
                    lines.extend(device.missing_types.iter().map(|ty| format!("  lacks:             {ty}")));
                }
            }
        }
    }
    lines.join("\n")
}

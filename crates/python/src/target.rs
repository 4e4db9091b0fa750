//! Targets and devices.

use kallitype_front::enums::{DeviceAPI, TargetArch, TargetFeature, TargetOS, TargetProcessorTune};
use kallitype_front::target;
use kallitype_ir as ir;
use pyo3::prelude::*;

use crate::error::Result;
use crate::member::Member;
use crate::value::AnyType;

/// It never changes; Python's `Target` takes a new one instead.
#[pyclass(frozen, eq, str = "{0}", from_py_object)]
#[derive(Clone, PartialEq)]
pub struct Target(pub ir::Target);

pub fn given(target: Option<&Target>) -> Option<&ir::Target> {
    target.map(|target| &target.0)
}

impl Target {
    fn changed(&self, change: impl FnOnce(&mut ir::Target)) -> Self {
        let mut target = self.0.clone();
        change(&mut target);
        Self(target)
    }
}

#[pymethods]
impl Target {
    #[new]
    fn new() -> Self {
        Self(target::UNSPECIFIED)
    }

    #[staticmethod]
    fn parse(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }

    #[staticmethod]
    fn or_jit(target: Option<&Target>) -> Result<Self> {
        Ok(Self(target::or_jit(given(target))?))
    }

    #[staticmethod]
    fn or_ahead(target: Option<&Target>) -> Result<Self> {
        Ok(Self(target::or_ahead(given(target))?))
    }

    #[getter]
    fn os(&self) -> Member<TargetOS> {
        Member(self.0.os)
    }

    #[getter]
    fn arch(&self) -> Member<TargetArch> {
        Member(self.0.arch)
    }

    #[getter]
    fn bits(&self) -> u8 {
        self.0.bits
    }

    #[getter]
    fn processor(&self) -> Member<TargetProcessorTune> {
        Member(self.0.processor)
    }

    fn with_os(&self, os: Member<TargetOS>) -> Self {
        self.changed(|target| target.os = os.0)
    }

    fn with_arch(&self, arch: Member<TargetArch>) -> Self {
        self.changed(|target| target.arch = arch.0)
    }

    fn with_bits(&self, bits: u8) -> Self {
        self.changed(|target| target.bits = bits)
    }

    fn with_processor(&self, processor: Member<TargetProcessorTune>) -> Self {
        self.changed(|target| target.processor = processor.0)
    }

    fn with_feature(&self, feature: Member<TargetFeature>, on: bool) -> Self {
        feature.0.map_or(self.clone(), |feature| self.changed(|target| target.set(feature, on)))
    }

    fn has_feature(&self, feature: Member<TargetFeature>) -> bool {
        feature.0.is_some_and(|feature| self.0.lists(feature))
    }

    fn supports_device(&self, device: Member<DeviceAPI>) -> bool {
        target::supports_device(&self.0, device.0)
    }

    fn supports_type(&self, ty: AnyType, device: Member<DeviceAPI>) -> bool {
        target::supports_type(&self.0, ty.0, device.0)
    }

    fn natural_vector_size(&self, ty: AnyType) -> Result<usize> {
        Ok(target::natural_vector_size(&self.0, ty.0)?)
    }

    fn has_large_buffers(&self) -> bool {
        target::has_large_buffers(&self.0)
    }

    fn maximum_buffer_size(&self) -> i64 {
        target::maximum_buffer_size(&self.0)
    }

    fn supported(&self) -> bool {
        self.0.check_supported().is_ok()
    }

    fn host_has_device(&self, py: Python<'_>) -> bool {
        py.detach(|| target::host_has_device(&self.0))
    }
}

#[pyfunction]
pub fn feature_for_device(device: Member<DeviceAPI>) -> Member<TargetFeature> {
    Member(target::feature_for(device.0))
}

#[pyfunction]
pub fn describe_devices() -> String {
    target::describe_devices()
}

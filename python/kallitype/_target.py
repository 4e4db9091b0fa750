"""Targets: the machine and the devices that a pipeline is compiled for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from . import _native
from ._enums import DeviceAPI, TargetArch, TargetFeature, TargetOS, TargetProcessorTune
from ._errors import HalideError, error
from ._types import Type

_GPU_FEATURES = {
    DeviceAPI.CUDA: TargetFeature.CUDA,
    DeviceAPI.OpenCL: TargetFeature.OpenCL,
    DeviceAPI.Metal: TargetFeature.Metal,
    DeviceAPI.Vulkan: TargetFeature.Vulkan,
    DeviceAPI.D3D12Compute: TargetFeature.D3D12Compute,
    DeviceAPI.WebGPU: TargetFeature.WebGPU,
    DeviceAPI.OpenGLCompute: TargetFeature.OpenGLCompute,
}

# The feature that an API needs for floats, or else integers, of a width. No target has `FeatureEnd`.
_NEEDS = {
    (DeviceAPI.OpenCL, True, 64): TargetFeature.CLDoubles,
    (DeviceAPI.Vulkan, True, 64): TargetFeature.VulkanFloat64,
    (DeviceAPI.Vulkan, False, 64): TargetFeature.VulkanInt64,
    (DeviceAPI.Metal, True, 64): TargetFeature.FeatureEnd,
    **{
        (api, is_float, 64): TargetFeature.FeatureEnd
        for api in (DeviceAPI.D3D12Compute, DeviceAPI.WebGPU, DeviceAPI.OpenGLCompute)
        for is_float in (False, True)
    },
}


class Target:
    """`Target("host-cuda")`, or `Target(os, arch, bits[, processor_tune][, features])`.

    `Target()` stands for the one that the environment names.
    """

    # The native target is immutable, so a compiled pipeline can tell by identity that it has not changed.
    __slots__ = ("_handle",)

    def __init__(self, *args: Any) -> None:
        self._handle: _native.Target = UNSPECIFIED
        match args:
            case ():
                pass
            case (str(text),):
                self._handle = _native.Target.parse(text)
            case (Target() as other,):
                self._handle = other._handle
            case (TargetOS() as system, TargetArch() as arch, bits, *rest) if len(rest) <= 2:
                self.os, self.arch, self.bits = system, arch, bits
                if rest and isinstance(rest[0], TargetProcessorTune):
                    self.processor_tune = rest.pop(0)
                for features in rest:
                    self.set_features(features)
            case _:
                raise TypeError("Target takes a string, or an OS, an architecture, bits and a list of features")

    @property
    def os(self) -> TargetOS:
        return TargetOS(self._handle.os)

    @os.setter
    def os(self, os: TargetOS) -> None:
        self._handle = self._handle.replace(os=os.value)

    @property
    def arch(self) -> TargetArch:
        return TargetArch(self._handle.arch)

    @arch.setter
    def arch(self, arch: TargetArch) -> None:
        self._handle = self._handle.replace(arch=arch.value)

    @property
    def bits(self) -> int:
        return self._handle.bits

    @bits.setter
    def bits(self, bits: int) -> None:
        self._handle = self._handle.replace(bits=bits)

    @property
    def processor_tune(self) -> TargetProcessorTune:
        return TargetProcessorTune(self._handle.processor)

    @processor_tune.setter
    def processor_tune(self, tune: TargetProcessorTune) -> None:
        self._handle = self._handle.replace(processor=tune.value)

    def has_feature(self, feature: TargetFeature) -> bool:
        return feature is not TargetFeature.FeatureEnd and self._handle.lists(_number(feature))

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        return any(map(self.has_feature, features))

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        return all(map(self.has_feature, features))

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        if f is not TargetFeature.FeatureEnd:
            self._handle = self._handle.with_feature(_number(f), bool(value))

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        for feature in features:
            self.set_feature(feature, value)

    def with_feature(self, feature: TargetFeature) -> Target:
        changed = Target(self)
        changed.set_feature(feature)
        return changed

    def without_feature(self, feature: TargetFeature) -> Target:
        changed = Target(self)
        changed.set_feature(feature, False)
        return changed

    def has_gpu_feature(self) -> bool:
        return bool(self._handle.gpu_apis())

    def supports_device_api(self, device: DeviceAPI) -> bool:
        if device is DeviceAPI.Default_GPU:
            return self.has_gpu_feature()
        feature = target_feature_for_device_api(device)
        return feature is TargetFeature.FeatureEnd or self.has_feature(feature)

    def supports_type(self, type: Type, device: DeviceAPI = DeviceAPI.Host) -> bool:
        """Whether the target's features allow `type` on `device`; by default, on every device that it has."""
        if device is DeviceAPI.Default_GPU and self.has_gpu_feature():
            device = next(api for api in _GPU_FEATURES if api.name.lower() == gpu_api(self, device))
        apis = [device] if device in _GPU_FEATURES else filter(self.supports_device_api, _GPU_FEATURES)
        needs = (_NEEDS.get((api, type.is_float(), type.bits())) for api in apis)
        return self.features_all_of(need for need in needs if need is not None)

    def natural_vector_size(self, type: Type) -> int:
        """How many lanes of `type` fill a vector register."""
        if self.arch is TargetArch.ArchUnknown:
            raise error(f"the target {self} has no vector size; start from get_host_target() or Target('host')")
        return self._handle.natural_vector_size(type)

    def has_large_buffers(self) -> bool:
        """What the features say. Buffers over 2 GiB work either way."""
        return self.bits == 64 and self.has_feature(TargetFeature.LargeBuffers)

    def maximum_buffer_size(self) -> int:
        """What the features promise. Buffers over 2 GiB work either way."""
        return 2**63 - 1 if self.has_large_buffers() else 2**31 - 1

    def supported(self) -> bool:
        """Whether Kallitype implements every feature named."""
        return self._handle.supported()

    @staticmethod
    def validate_target_string(name: str) -> bool:
        try:
            Target(name)
        except HalideError:
            return False
        return True

    def to_string(self) -> str:
        return str(self._handle)

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<halide.Target {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self._handle == other._handle

    def __reduce__(self) -> tuple[type[Target], tuple[str, ...]]:
        return Target, (() if self._handle == UNSPECIFIED else (str(self),))


UNSPECIFIED = _native.Target.parse("arch_unknown-64-os_unknown").replace(bits=0)


def _number(feature: TargetFeature) -> int:
    if not isinstance(feature, TargetFeature):
        raise TypeError(f"expected a TargetFeature, not {feature!r}")
    return feature.value


def target_of(handle: _native.Target) -> Target:
    made = Target()
    made._handle = handle
    return made


def is_specified(target: Target | None) -> bool:
    if target is not None and not isinstance(target, Target):
        raise TypeError(f"expected a Target, such as Target('host'), not {target!r}")
    return target is not None and target.arch is not TargetArch.ArchUnknown


def or_jit_target(target: Target | None) -> Target:
    return target if target is not None and is_specified(target) else get_jit_target_from_environment()


def gpu_api(target: Target | None, device: DeviceAPI) -> str:
    """The name of the driver that `device` means on `target`."""
    if device in _GPU_FEATURES:
        return device.name.lower()
    target = or_jit_target(target)
    if device is not DeviceAPI.Default_GPU or not target.has_gpu_feature():
        raise error(f"{device} names no GPU on the target {target}; use a target such as host-cuda")
    return target._handle.gpu_apis()[0]


def get_host_target() -> Target:
    """This machine's processor, and never an accelerator."""
    return Target("host")


def get_target_from_environment() -> Target:
    """What `HL_TARGET` names, or else the host."""
    return target_of(_native.Target.from_environment(jit=False))


def get_jit_target_from_environment() -> Target:
    """What `HL_JIT_TARGET` names, or else the host."""
    return target_of(_native.Target.from_environment(jit=True))


def target_feature_for_device_api(device: DeviceAPI, /) -> TargetFeature:
    """The feature that turns on `device`, or `FeatureEnd` if it needs none."""
    return TargetFeature.HVX if device is DeviceAPI.Hexagon else _GPU_FEATURES.get(device, TargetFeature.FeatureEnd)


def host_supports_target_device(target: Target, /) -> bool:
    """Whether this machine can open the target's default GPU, if it names one."""
    return all(map(_native.has_device, target._handle.gpu_apis()[:1]))

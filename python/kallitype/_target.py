"""Targets: the machine and the devices that a pipeline is compiled for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from . import _native
from ._enums import DeviceAPI, TargetArch, TargetFeature, TargetOS, TargetProcessorTune
from ._errors import HalideError
from ._expr import Type

UNSPECIFIED = _native.Target()


class Target:
    """`Target("host-cuda")`, or `Target(os, arch, bits[, processor_tune][, features])`.

    `Target()` stands for the one that the environment names.
    """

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
                self._handle = UNSPECIFIED.with_os(system).with_arch(arch).with_bits(bits)
                if rest and isinstance(rest[0], TargetProcessorTune):
                    self.processor_tune = rest.pop(0)
                for features in rest:
                    self.set_features(features)
            case _:
                raise TypeError("Target takes a string, or an OS, an architecture, bits and a list of features")

    @property
    def os(self) -> TargetOS:
        return self._handle.os

    @os.setter
    def os(self, os: TargetOS) -> None:
        self._handle = self._handle.with_os(os)

    @property
    def arch(self) -> TargetArch:
        return self._handle.arch

    @arch.setter
    def arch(self, arch: TargetArch) -> None:
        self._handle = self._handle.with_arch(arch)

    @property
    def bits(self) -> int:
        return self._handle.bits

    @bits.setter
    def bits(self, bits: int) -> None:
        self._handle = self._handle.with_bits(bits)

    @property
    def processor_tune(self) -> TargetProcessorTune:
        return self._handle.processor

    @processor_tune.setter
    def processor_tune(self, tune: TargetProcessorTune) -> None:
        self._handle = self._handle.with_processor(tune)

    def has_feature(self, feature: TargetFeature) -> bool:
        return self._handle.has_feature(feature)

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        return any(map(self.has_feature, features))

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        return all(map(self.has_feature, features))

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        self._handle = self._handle.with_feature(f, bool(value))

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        for feature in features:
            self.set_feature(feature, value)

    def with_feature(self, feature: TargetFeature) -> Target:
        return target_of(self._handle.with_feature(feature, True))

    def without_feature(self, feature: TargetFeature) -> Target:
        return target_of(self._handle.with_feature(feature, False))

    def has_gpu_feature(self) -> bool:
        return self._handle.supports_device(DeviceAPI.Default_GPU)

    def supports_device_api(self, device: DeviceAPI) -> bool:
        return self._handle.supports_device(device)

    def supports_type(self, type: Type, device: DeviceAPI = DeviceAPI.Host) -> bool:
        """Whether the target's features allow `type` on `device`; by default, on every device that it has."""
        return self._handle.supports_type(type, device)

    def natural_vector_size(self, type: Type) -> int:
        """How many lanes of `type` fill a vector register."""
        return self._handle.natural_vector_size(type)

    def has_large_buffers(self) -> bool:
        """What the features say. Buffers over 2 GiB work either way."""
        return self._handle.has_large_buffers()

    def maximum_buffer_size(self) -> int:
        """What the features promise. Buffers over 2 GiB work either way."""
        return self._handle.maximum_buffer_size()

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


def target_of(handle: _native.Target) -> Target:
    made = Target()
    made._handle = handle
    return made


def target_handle(target: Target | None) -> _native.Target | None:
    if target is not None and not isinstance(target, Target):
        raise TypeError(f"expected a Target, such as Target('host'), not {target!r}")
    return None if target is None else target._handle


def or_jit_target(target: Target | None) -> Target:
    return target_of(_native.Target.or_jit(target_handle(target)))


def get_host_target() -> Target:
    """This machine's processor, and never an accelerator."""
    return Target("host")


def get_target_from_environment() -> Target:
    """What `HL_TARGET` names, or else the host."""
    return target_of(_native.Target.or_ahead(None))


def get_jit_target_from_environment() -> Target:
    """What `HL_JIT_TARGET` names, or else the host."""
    return or_jit_target(None)


def target_feature_for_device_api(device: DeviceAPI, /) -> TargetFeature:
    """The feature that turns on `device`, or `FeatureEnd` if it needs none."""
    return _native.feature_for_device(device)


def host_supports_target_device(target: Target, /) -> bool:
    """Whether this machine can open the target's default GPU, if it names one."""
    return target._handle.host_has_device()

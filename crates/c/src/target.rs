//! Types and targets, which C holds by value.

use kallitype_front::enumeration::Enumeration;
use kallitype_front::enums::{DeviceAPI, TargetArch, TargetFeature, TargetOS, TargetProcessorTune};
use kallitype_front::{target, types};
use kallitype_ir::{Expr, Feature, Result, Target, Type, Value, error};
use kallitype_lang::ops::{TargetQuery, lossless_cast};

use crate::abi::records;
use crate::caller::Program;
use crate::convert::{IntoC, member, number_of};
use crate::export::functions;
use crate::records::from_records;

records! {
    /// The numbers are those of Halide's `Target`. Each feature has the bit of its number.
    struct RawTarget as "kallitype_target" {
        os: i32,
        arch: i32,
        bits: i32,
        vector_bits: i32,
        processor: i32,
        low_features: u64,
        high_features: u64,
    }
}

from_records! {
    Target: RawTarget {
        os: TargetOS, arch: TargetArch, bits: i32, vector_bits: i32, processor: i32, low_features: u64, high_features: u64
    } => {
        let (Ok(bits), Ok(vector_bits)) = (bits.try_into(), vector_bits.try_into()) else {
            return Err(error!(Target, "no target has {bits} bits, with vectors of {vector_bits}"));
        };
        let mut target = Target::new(arch, bits, os);
        target.vector_bits = vector_bits;
        target.processor = member::<TargetProcessorTune>(processor)?;
        let features = u128::from(high_features) << 64 | u128::from(low_features);
        for member in TargetFeature::MEMBERS.iter().filter(|member| features >> member.number & 1 == 1) {
            // A program that changes `arch` keeps the features of the old one, which say nothing of the new.
            let is_relevant = |feature: &Feature| feature.arch().is_none_or(|own| own == target.arch);
            target = member.value.filter(is_relevant).map_or(target.clone(), |feature| target.with(feature));
        }
        Ok(target)
    };
}

impl IntoC for Target {
    type Raw = RawTarget;

    fn into_c(self, _: Program<'_>) -> Result<RawTarget> {
        let listed = TargetFeature::MEMBERS.iter().filter(|member| member.value.is_some_and(|each| self.lists(each)));
        let features = listed.fold(0u128, |bits, member| bits | 1 << member.number);
        Ok(RawTarget {
            os: number_of(self.os),
            arch: number_of(self.arch),
            bits: self.bits.into(),
            vector_bits: self.vector_bits.into(),
            processor: number_of(self.processor),
            low_features: features as u64,
            high_features: (features >> 64) as u64,
        })
    }
}

functions!(
    fn kallitype_type_name(_: Program, ty: Type) -> String {
        if ty.is_bool() && !ty.is_vector() { "uint1".into() } else { ty.to_string() }
    }

    fn kallitype_parse_type(_: Program, name: String) -> Result<Type> {
        types::parse(&name)
    }

    /// Whether every value of `other` is one of `ty`.
    fn kallitype_type_can_represent(_: Program, ty: Type, other: Type) -> Result<bool> {
        types::can_represent(ty, other)
    }

    fn kallitype_type_holds(_: Program, ty: Type, value: Value) -> bool {
        lossless_cast(ty.element(), &value.into()).is_some()
    }

    fn kallitype_type_limit(_: Program, ty: Type, is_greatest: bool) -> Result<Expr> {
        if is_greatest { types::greatest(ty) } else { types::least(ty) }.map(Expr::from)
    }

    fn kallitype_parse_target(_: Program, text: String) -> Result<Target> {
        text.parse()
    }

    fn kallitype_is_target(_: Program, text: String) -> bool {
        text.parse::<Target>().is_ok_and(|parsed| target::specified(Some(&parsed)).is_some())
    }

    /// The one that `HL_JIT_TARGET` names, or else `HL_TARGET`. By default it is the host.
    fn kallitype_environment_target(_: Program, is_for_jit: bool) -> Result<Target> {
        if is_for_jit { target::or_jit(None) } else { target::or_ahead(None) }
    }

    fn kallitype_target_name(_: Program, target: Target) -> String {
        target.to_string()
    }

    /// One whose runtime serves the libraries of all.
    fn kallitype_common_target(_: Program, targets: Vec<Target>) -> Result<Target> {
        target::common(&targets)
    }

    fn kallitype_target_is_supported(_: Program, target: Target) -> bool {
        target.check_supported().is_ok()
    }

    fn kallitype_target_supports_device(_: Program, target: Target, device: DeviceAPI) -> bool {
        target::supports_device(&target, device)
    }

    fn kallitype_target_supports_type(_: Program, target: Target, ty: Type, device: DeviceAPI) -> bool {
        target::supports_type(&target, ty, device)
    }

    fn kallitype_target_vector_size(_: Program, target: Target, ty: Type) -> Result<usize> {
        target::natural_vector_size(&target, ty)
    }

    fn kallitype_target_has_large_buffers(_: Program, target: Target) -> bool {
        target::has_large_buffers(&target)
    }

    fn kallitype_target_maximum_buffer_size(_: Program, target: Target) -> i64 {
        target::maximum_buffer_size(&target)
    }

    /// The GPU API that a schedule gets if it names none, or else the host.
    fn kallitype_target_default_device(_: Program, target: Target) -> DeviceAPI {
        target.default_gpu_api().map_or(DeviceAPI::Host, DeviceAPI::Gpu)
    }

    /// As in 86 for 8.6, or -1 without CUDA.
    fn kallitype_target_cuda_capability(_: Program, target: Target) -> Option<usize> {
        target.cuda_capability().map(|capability| capability as usize)
    }

    fn kallitype_host_has_device(_: Program, target: Target) -> bool {
        target::host_has_device(&target)
    }

    fn kallitype_feature_for_device(_: Program, device: DeviceAPI) -> TargetFeature {
        target::feature_for(device)
    }

    /// This and the next four become constants when a pipeline is compiled.
    fn kallitype_ask_arch(_: Program, arch: TargetArch) -> Expr {
        TargetQuery::ArchIs(arch).expr()
    }

    fn kallitype_ask_os(_: Program, os: TargetOS) -> Expr {
        TargetQuery::OsIs(os).expr()
    }

    fn kallitype_ask_feature(_: Program, feature: TargetFeature) -> Expr {
        feature.map_or(Expr::bool(false), |feature| TargetQuery::HasFeature(feature).expr())
    }

    fn kallitype_ask_bits(_: Program) -> Expr {
        TargetQuery::Bits.expr()
    }

    fn kallitype_ask_vector_size(_: Program, ty: Type) -> Result<Expr> {
        kallitype_lang::ops::check_type(ty).map(|()| TargetQuery::NaturalVectorSize(ty).expr())
    }
);

//! Profiles and remarks as dictionaries, with the fields of the classes in `kallitype._inspect`.

use kallitype_engine::{FuncProfile, Profile};
use kallitype_front::enums::RemarkKind;
use kallitype_ir::Remark;
use pyo3::prelude::*;

use crate::member::Member;

#[derive(IntoPyObject)]
pub struct ProfileFields {
    name: String,
    time: f64,
    copy_time: f64,
    samples: u64,
    threads: f64,
    peak_bytes: u64,
    funcs: Vec<FuncFields>,
    _report: String,
}

#[derive(IntoPyObject)]
struct FuncFields {
    name: String,
    time: f64,
    threads: f64,
    peak_bytes: u64,
    allocations: u64,
    allocated_bytes: u64,
    stack_bytes: u64,
}

#[derive(IntoPyObject)]
pub struct RemarkFields {
    kind: Member<RemarkKind>,
    func: String,
    file: String,
    line: u32,
    reason: String,
    advice: String,
    _text: String,
}

impl From<Profile> for ProfileFields {
    fn from(profile: Profile) -> Self {
        Self {
            _report: profile.to_string(),
            name: profile.name,
            time: profile.time.as_secs_f64(),
            copy_time: profile.copy_time.as_secs_f64(),
            samples: profile.samples,
            threads: profile.threads,
            peak_bytes: profile.peak_bytes,
            funcs: profile.funcs.into_iter().map(FuncFields::from).collect(),
        }
    }
}

impl From<FuncProfile> for FuncFields {
    fn from(func: FuncProfile) -> Self {
        let FuncProfile { name, time, threads, peak_bytes, allocations, allocated_bytes, stack_bytes, .. } = func;
        Self { name, time: time.as_secs_f64(), threads, peak_bytes, allocations, allocated_bytes, stack_bytes }
    }
}

impl From<Remark> for RemarkFields {
    fn from(remark: Remark) -> Self {
        Self {
            _text: remark.to_string(),
            kind: Member(remark.kind),
            func: remark.func,
            file: remark.location.file.to_string(),
            line: remark.location.line,
            reason: remark.reason,
            advice: remark.advice,
        }
    }
}

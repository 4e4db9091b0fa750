//! A profile as Python's values.

use kallitype_engine::{FuncProfile, Profile};

type FuncFields = (String, f64, f64, u64, u64, u64, u64);
pub type ProfileFields = ((String, f64, f64, u64, f64, u64), Vec<FuncFields>, String);

/// In the order of the fields of the Python classes, and then the report.
pub fn fields(profile: Profile) -> ProfileFields {
    let report = profile.to_string();
    let Profile { name, time, copy_time, samples, threads, peak_bytes, funcs, .. } = profile;
    let func = |FuncProfile { name, time, threads, peak_bytes, allocations, allocated_bytes, stack_bytes, .. }| {
        (name, time.as_secs_f64(), threads, peak_bytes, allocations, allocated_bytes, stack_bytes)
    };
    let whole = (name, time.as_secs_f64(), copy_time.as_secs_f64(), samples, threads, peak_bytes);
    (whole, funcs.into_iter().map(func).collect(), report)
}

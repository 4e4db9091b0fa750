//! Asks the compiler whether what a schedule stores inside kernels has a constant size. The model's own bounds can be
//! tighter than those that the compiler proves, and a size that grows with the image would not fit some device.

use kallitype_ir::{DeviceApi, ErrorKind, Loop, LoopKind, Memory, Result, Stmt, Symbol, Target};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::check;
use kallitype_lang::plan::Plan;
use kallitype_lang::schedule::Schedule;

/// The Funcs whose storage or threads in a kernel have no constant bound.
pub fn unbounded_funcs(plan: &Plan, target: &Target) -> Result<Vec<Symbol>> {
    let mut found = Vec::new();
    let is_inside_a_loop = plan.funcs.iter().filter(|func| !func.inlined).count() > plan.root.computed.len();
    if target.default_gpu_api().is_none() || !is_inside_a_loop {
        return Ok(found);
    }
    let (module, owners) = kallitype_lower::outline(plan, target)?;
    Stmt::visit_all(&module.body, &mut |stmt| {
        let Stmt::For(Loop { kind: LoopKind::GpuBlock(..), body, .. }) = stmt else { return };
        Stmt::visit_all(body, &mut |inner| {
            if let Stmt::Allocate(allocation) = inner
                && allocation.constant_len().is_none()
            {
                found.extend(owners.get(&allocation.buffer).map(|func| plan.funcs[func.0].symbol.clone()));
            }
        });
    });
    Ok(found)
}

/// Whether a kernel of fragments cannot be lowered, as when a `select` on coordinates has shifted a tile's region.
pub fn has_refused_fragments(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<bool> {
    if !target.has_api(DeviceApi::Cuda) {
        return Ok(false);
    }
    let plan = check(pipeline, schedule, target)?.plan;
    if plan.funcs.iter().all(|func| func.memory != Memory::GpuFragment) {
        return Ok(false);
    }
    match plan.general().iter().chain([&plan]).try_for_each(|plan| kallitype_lower::check_kernels(plan, target)) {
        Err(error) if error.kind == ErrorKind::Schedule => Ok(true),
        other => other.map(|()| false),
    }
}

//! Asks the compiler whether what a schedule stores inside kernels has a constant size. The model's own bounds can be
//! tighter than those that the compiler proves, and a size that grows with the image would not fit some device.

use kallitype_ir::{Loop, LoopKind, Result, Stmt, Symbol, Target};
use kallitype_lang::plan::Plan;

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

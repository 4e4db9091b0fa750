//! Takes the loops around a kernel into its grid, where a schedule has left them on the host.
//!
//! `f.gpu_tile(x, y, ...)` of a Func with channels launches a kernel for each channel. Each costs the time of a
//! launch, and fills less of the card.
//!
//! ```text
//! for c { gpu_block y { gpu_block x { ... } } }     becomes     gpu_block c { gpu_block y { gpu_block x { ... } } }
//! ```
//!
//! This rewrites the plan, which still knows whose iterations are independent.

use std::borrow::Cow;

use kallitype_ir::{GpuAxis, LoopKind, Target, deep};
use kallitype_lang::plan::{AxisId, Domain, Func, Level, Loop, Node, Plan, Split, Stage, StageId, Tail};

pub fn with_outer_loops_in_grids<'a>(plan: Cow<'a, Plan>, target: &Target) -> Cow<'a, Plan> {
    if target.default_gpu_api().is_none() {
        return plan;
    }
    let mut plan = plan.into_owned();
    let mut body = std::mem::take(&mut plan.root.body);
    widen_grids(&plan, &mut body);
    plan.root.body = body;
    Cow::Owned(plan)
}

fn widen_grids(plan: &Plan, nodes: &mut [Node]) {
    for node in nodes {
        deep(|| match node {
            Node::Loop(nest) if !matches!(nest.kind, LoopKind::GpuBlock(..)) => {
                widen_grids(plan, &mut nest.inside.body);
                nest.kind = as_block_loop(plan, nest).unwrap_or(nest.kind);
            }
            Node::Branch { then, otherwise, .. } => {
                widen_grids(plan, then);
                widen_grids(plan, otherwise);
            }
            _ => {}
        });
    }
}

/// The next axis of the grid, if the loop holds nothing but that grid and may run in any order.
fn as_block_loop(plan: &Plan, nest: &Loop) -> Option<LoopKind> {
    let Level { allocated, stored, computed, body } = &nest.inside;
    let ([(stage, axis)], [Node::Loop(grid)]) = (&nest.axes[..], &body[..]) else { return None };
    let next = match grid.kind {
        LoopKind::GpuBlock(api, GpuAxis::X) => LoopKind::GpuBlock(api, GpuAxis::Y),
        LoopKind::GpuBlock(api, GpuAxis::Y) => LoopKind::GpuBlock(api, GpuAxis::Z),
        _ => return None,
    };
    let holds_no_func = allocated.is_empty() && stored.is_empty() && computed.is_empty();
    (nest.kind == LoopKind::Serial && holds_no_func && is_independent(plan, *stage, *axis)).then_some(next)
}

/// Whether an axis is made of pure variables alone, and nothing in the stage counts on its order.
fn is_independent(plan: &Plan, stage: StageId, axis: AxisId) -> bool {
    let Stage { func, definition, axes, splits, prefetches, .. } = &plan.stages[stage.0];
    let Func { definitions, recurrence, .. } = &plan.funcs[func.0];
    let is_free = |dim: usize| recurrence.as_ref().is_none_or(|recurrence| recurrence.is_independent(dim));
    let iterators = definitions[*definition].iterators.iter();
    let mut is_pure: Vec<bool> =
        iterators.map(|each| matches!(each.domain, Domain::Pure(dim) if is_free(dim))).collect();
    is_pure.resize(axes.len(), false);
    for split in splits {
        match split {
            // These write back what they read of another tile.
            Split::Split { tail: Tail::ShiftInwardsAndBlend | Tail::RoundUpAndBlend, .. } => return false,
            Split::Split { old, outer, inner, .. } => {
                is_pure[outer.0] = is_pure[old.0];
                is_pure[inner.0] = is_pure[old.0];
            }
            Split::Fuse { inner, outer, fused } => is_pure[fused.0] = is_pure[inner.0] && is_pure[outer.0],
        }
    }
    is_pure[axis.0] && prefetches.is_empty()
}

//! Chooses what a loop over blocks does when they do not divide its extent.

use kallitype_lang::plan::Tail;

use crate::analysis::{Access, Affine, Rule, VarId};
use crate::gpu;
use crate::model::{Group, Nest};

/// The tail of an independent variable's blocks. `None` shifts the last one back, or guards it in a buffer that is too
/// small.
pub fn of_block(group: &Group<'_>, nest: &Nest, var: VarId) -> Option<Tail> {
    let axis = &nest.axes[var];
    let on_gpu = group.model.machine.has_gpu();
    let is_root = group.placement.is_at_root(nest.node());
    if axis.whole.is_fixed && axis.whole.extent % axis.block == 0 {
        // At the edge a GPU's tile is smaller, and a shift would move points from one thread to another.
        return (nest.is_update() || on_gpu && !is_root).then_some(Tail::GuardWithIf);
    }
    // A shift would change which lanes share a sample of a coarser Func, and would misalign a GPU's vectors.
    let is_vector = nest.vector == Some(var);
    let lanes_need_alignment = if on_gpu { is_root && gpu::has_vectors(nest) } else { nest.point.divides(var) };
    let cannot_shift = nest.is_update() || axis.is_aligned || is_vector && lanes_need_alignment;
    let wants_padding = if on_gpu { !is_root } else { is_vector && cannot_shift };
    if wants_padding && can_overrun(group, nest, var) {
        Some(Tail::RoundUp)
    } else {
        cannot_shift.then_some(Tail::GuardWithIf)
    }
}

/// Running past the end reads junk from padded Funcs, which is harmless, but must not leave a caller's buffer.
fn can_overrun(group: &Group<'_>, nest: &Nest, var: VarId) -> bool {
    let runs_on = |each: &Affine| each.moves_with(var) && !(each.floor.is_finite() && each.ceiling.is_finite());
    let is_unbounded = |each: &Affine| each.is_loose && !each.is_clamped();
    let may_leave_buffer = |read: &Access| {
        let follows_junk = read.irregular.contains(var) && read.coordinates.iter().any(is_unbounded);
        group.node(read.source).rule >= Rule::Root && (follows_junk || read.coordinates.iter().any(runs_on))
    };
    group.model.graph.stage(nest.stage).is_pure(var)
        && group.node(nest.node()).rule < Rule::Root
        && group.node(nest.node()).recurrence.is_none()
        && !nest.point.reads.iter().any(may_leave_buffer)
        && !inner_funcs_read_buffers(group, nest)
}

/// What is computed inside a nest runs past the end with it, along whichever variable.
fn inner_funcs_read_buffers(group: &Group<'_>, nest: &Nest) -> bool {
    let is_inside = |other: &&Nest| group.placement.paths[other.node()].iter().any(|scope| scope.stage == nest.stage);
    let is_held_in = |each: &Affine| each.constant().is_some() || each.floor.is_finite() && each.ceiling.is_finite();
    let mut reads = group.nests().filter(is_inside).flat_map(|inner| &inner.point.reads);
    reads.any(|read| group.node(read.source).rule >= Rule::Root && !read.coordinates.iter().all(is_held_in))
}

//! Chooses what a loop over blocks does when they do not divide its extent.

use kallitype_lang::plan::Tail;

use crate::analysis::{Access, Form, Rule};
use crate::gpu;
use crate::model::{Group, Nest};

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

/// The tail of a free root's block. `None` shifts the last block back, or guards it in a buffer that is too small.
pub fn of_block(group: &Group<'_>, nest: &Nest, root: usize) -> Option<Tail> {
    let (axis, is_vector, is_update) = (&nest.axes[root], nest.vector == Some(root), nest.stage > 0);
    let (on_gpu, is_inner) = (group.model.machine.gpu.is_some(), group.sites.site(nest.node).is_some());
    if axis.whole.is_fixed && axis.whole.extent % axis.block == 0 {
        // At the edge a GPU's tile is smaller, and a shift would move points from one thread to another.
        return GUARD.filter(|_| is_update || on_gpu && is_inner);
    }
    // A shift would change which lanes share a sample of a coarser Func, and would misalign a GPU's vectors.
    let divides = nest.point.loads.iter().any(|load| load.coarse >> root & 1 == 1);
    let keeps_phase =
        axis.is_aligned || is_vector && if on_gpu { !is_inner && gpu::has_vectors(nest) } else { divides };
    let wants_padding = if on_gpu { is_inner } else { is_vector && (is_update || keeps_phase) };
    if wants_padding && can_overrun(group, nest, root) {
        Some(Tail::RoundUp)
    } else {
        GUARD.filter(|_| is_update || keeps_phase)
    }
}

/// Running past the end reads junk from padded Funcs, which is harmless, but must not leave a caller's buffer.
fn can_overrun(group: &Group<'_>, nest: &Nest, root: usize) -> bool {
    let nodes = &group.model.graph.nodes;
    let is_open = |form: &Form| form.coefficient(root) != 0.0 && !(form.floor.is_finite() && form.ceiling.is_finite());
    let escapes = |access: &Access| {
        let is_erratic =
            access.irregular >> root & 1 == 1 && access.at.iter().any(|form| form.is_loose && !form.is_clamped());
        nodes[access.source].rule >= Rule::Root && (is_erratic || access.at.iter().any(is_open))
    };
    nodes[nest.node].stages[nest.stage].is_pure(root)
        && nodes[nest.node].rule < Rule::Root
        && !nest.point.reads.iter().any(escapes)
}

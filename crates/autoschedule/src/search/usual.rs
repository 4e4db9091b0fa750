//! The loops that an expert would first give a Func at the root.

use smallvec::{SmallVec, smallvec};

use crate::analysis::NodeId;
use crate::model::{Choice, Model, Place, WHOLE_DIMENSION};

/// A dimension this short is not worth tiling.
const SHORT_EXTENT: i64 = 8;
/// A constant dimension this short, such as the channels, is unrolled; but only so many of them are.
const MAX_UNROLLED_EXTENT: i64 = 4;
const MAX_UNROLLED_DIMS: usize = 2;
/// Enough for a 3 by 3 window.
const REDUCTION_UNROLL: i64 = 9;

/// A GPU's thread block, for a Func of one dimension and for others.
const THREADS_OF_A_LINE: i64 = 128;
const THREADS_ALONG_VECTORS: i64 = 32;
const THREADS_ALONG_ROWS: i64 = 4;

/// A processor's tasks, for a Func of one dimension and for others.
const VECTORS_PER_TASK: i64 = 1024;
const TASKS_PER_CORE: i64 = 4;
const MAX_ROWS_PER_TASK: i64 = 64;

/// A Func at the root, with the usual block and tile for vectors along `vector_dim`.
pub fn root_choice(model: &Model<'_>, id: NodeId, vector_dim: usize) -> Choice {
    let node = &model.graph.nodes[id];
    let rank = node.rank();
    let extent = |dim: usize| node.region[dim].extent;
    let other_dims = || node.order.iter().copied().filter(|dim| *dim != vector_dim);
    let row_dim = other_dims().find(|dim| extent(*dim) > SHORT_EXTENT).or(other_dims().next()).unwrap_or(0);

    let mut block: SmallVec<[i64; 6]> = smallvec![1; rank];
    let is_unrolled = |dim: &usize| extent(*dim) <= MAX_UNROLLED_EXTENT && node.region[*dim].is_fixed;
    for dim in other_dims().filter(is_unrolled).take(MAX_UNROLLED_DIMS) {
        block[dim] = extent(dim);
    }
    let gpu_tile = |dim: usize| match dim {
        _ if rank == 1 => THREADS_OF_A_LINE,
        _ if dim == vector_dim => THREADS_ALONG_VECTORS,
        _ if dim == row_dim => THREADS_ALONG_ROWS,
        _ => 1,
    };
    let cpu_tile = |dim: usize| match dim {
        _ if rank == 1 => VECTORS_PER_TASK,
        _ if dim == vector_dim => WHOLE_DIMENSION,
        _ if dim == row_dim => {
            (extent(dim) / (TASKS_PER_CORE * model.machine.cores as i64)).clamp(1, MAX_ROWS_PER_TASK)
        }
        _ if extent(dim) <= SHORT_EXTENT => WHOLE_DIMENSION,
        _ => 1,
    };
    Choice {
        place: Place::Root,
        vector_dim,
        packed_dim: None,
        row_dim,
        block,
        vector_parts: 1,
        tile: (0..rank).map(|dim| if model.machine.has_gpu() { gpu_tile(dim) } else { cpu_tile(dim) }).collect(),
        chunking: None,
        reduction_unroll: REDUCTION_UNROLL,
        is_atomic: false,
        is_flat: false,
        is_pinned: false,
    }
}

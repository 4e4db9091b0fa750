//! How the buffers of a run lie in memory.

use kallitype_engine::IntoCompilerError;
use kallitype_ir::Result;
use kallitype_runtime::{Dim, dense_dims};

/// The elements beside a buffer that must stay as they are: along its first dimension, and along each other.
const FIRST_MARGIN: i32 = 9;
const OTHER_MARGIN: i32 = 1;

/// A buffer whose innermost stride is constrained keeps to that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Rows,
    Columns,
    Backwards,
    /// As `Rows` and `Columns`, but the innermost dimension has no margin, as the channels of a photo have none.
    PackedRows,
    PackedColumns,
}

impl Layout {
    pub(crate) const ALL: [Self; 5] =
        [Self::Rows, Self::Columns, Self::Backwards, Self::PackedRows, Self::PackedColumns];

    /// The nearest in which the first dimension has a stride of one.
    pub(crate) fn dense(self) -> Self {
        if matches!(self, Self::PackedRows | Self::PackedColumns) { Self::PackedRows } else { Self::Rows }
    }

    /// A shape with no gaps.
    pub(crate) fn dims(self, region: &[(i32, i32)]) -> Result<Vec<Dim>> {
        let extents: Vec<i32> = region.iter().map(|(_, extent)| *extent).collect();
        let is_reversed = matches!(self, Self::Columns | Self::PackedColumns);
        let order = (0..region.len()).map(|dim| if is_reversed { region.len() - 1 - dim } else { dim });
        let sign = if self == Self::Backwards { -1 } else { 1 };
        let placed =
            |(dim, (min, _)): (&Dim, &(i32, i32))| Dim { min: *min, extent: dim.extent, stride: dim.stride * sign };
        Ok(dense_dims(&extents, order).lift()?.iter().zip(region).map(placed).collect())
    }

    /// `region` with its margins.
    pub(crate) fn frame(self, region: &[(i32, i32)]) -> Vec<(i32, i32)> {
        let rank = region.len();
        let margin = |dim: usize| match self {
            Self::PackedRows if dim == 0 && rank > 1 => 0,
            Self::PackedColumns if dim == rank - 1 && rank > 1 => 0,
            _ if dim == 0 => FIRST_MARGIN,
            _ => OTHER_MARGIN,
        };
        region.iter().enumerate().map(|(dim, (min, extent))| (min - margin(dim), extent + 2 * margin(dim))).collect()
    }
}

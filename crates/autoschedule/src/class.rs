//! Sorts calls into classes that one schedule serves well.
//!
//! Two calls are of one class if `layouts` would expect the same of both, their axes lie in the same order, and they
//! are of roughly one size. Photos of 2 and of 4 megapixels are; a grey one, a transposed one and a thumbnail are not.

use smallvec::SmallVec;

/// A dimension this short is taken for channels.
pub const MAX_CHANNELS: i64 = 4;
/// An input with no longer dimension is taken for a filter's weights.
const MAX_FILTER_SIDE: i64 = 9;
/// A stride up to this is part of how a pixel is laid out, and not the length of a row.
const MAX_PIXEL_STRIDE: i64 = 8;
/// Sizes are alike if their counts of bits give the same quotient by this.
const BITS_IN_A_CLASS: u32 = 4;
/// A dimension that is shorter than this may not fill a vector or a tile.
const MIN_LONG_EXTENT: i64 = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    size: u32,
    axes: SmallVec<[(Length, Step); 16]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Length {
    Exactly(u8),
    Modest,
    Long,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    Exactly(i8),
    /// A stride that is longer than those of this many other axes.
    Outside(u8),
}

/// The extent and stride of each dimension of a buffer.
pub type Axes = SmallVec<[(i64, i64); 4]>;

impl Class {
    pub fn new(inputs: &[Axes], outputs: &[Axes]) -> Self {
        let is_call_tiny = is_tiny(inputs.iter().chain(outputs).flatten().map(|&(extent, _)| extent));
        let mut elements = 0i64;
        let mut classes = SmallVec::new();
        for (buffers, role) in [(inputs, Role::Input), (outputs, Role::Output)] {
            for axes in buffers {
                let layout = Layout::new(axes, role, is_call_tiny);
                classes.extend((0..axes.len()).map(|dim| (length(&layout, axes, dim), step(&layout, axes, dim))));
                elements = elements.saturating_add(axes.iter().fold(1, |size, axis| axis.0.saturating_mul(size)));
            }
        }
        // All that fit in the first cache are alike.
        let size = (elements.max(1).ilog2() / BITS_IN_A_CLASS).max(2);
        Self { size, axes: classes }
    }
}

fn length(layout: &Layout<'_>, axes: &Axes, dim: usize) -> Length {
    match axes[dim].0 {
        extent if layout.is_short(dim) => Length::Exactly(extent as u8),
        ..MIN_LONG_EXTENT => Length::Modest,
        _ => Length::Long,
    }
}

fn step(layout: &Layout<'_>, axes: &Axes, dim: usize) -> Step {
    let (extent, stride) = axes[dim];
    if extent <= 1 {
        Step::Exactly(0)
    } else if layout.is_in_pixel(dim) {
        Step::Exactly(stride as i8)
    } else {
        Step::Outside(axes.iter().filter(|other| other.0 > 1 && other.1.abs() < stride.abs()).count() as u8)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Output,
}

/// Whether all the extents of a call are so small that none can be told for a filter's.
pub fn is_tiny(mut extents: impl Iterator<Item = i64>) -> bool {
    extents.all(|extent| extent <= MAX_FILTER_SIDE)
}

/// Tells which parts of one buffer's shape are likely to be the same in the next call.
pub struct Layout<'a> {
    /// The extent and stride of each dimension.
    axes: &'a [(i64, i64)],
    is_filter: bool,
}

impl<'a> Layout<'a> {
    pub fn new(axes: &'a [(i64, i64)], role: Role, is_call_tiny: bool) -> Self {
        let is_filter = role == Role::Input && !is_call_tiny && is_tiny(axes.iter().map(|&(extent, _)| extent));
        Self { axes, is_filter }
    }

    /// Whether the extent of a dimension is.
    pub fn is_short(&self, dim: usize) -> bool {
        self.is_filter || self.axes[dim].0 <= MAX_CHANNELS
    }

    /// Whether its stride is: one that is small, and steps over only short dimensions.
    pub fn is_in_pixel(&self, dim: usize) -> bool {
        let (extent, stride) = self.axes[dim];
        let steps_over = |&other: &usize| (1..stride.abs()).contains(&self.axes[other].1.abs());
        extent > 1
            && stride.abs() <= MAX_PIXEL_STRIDE
            && (0..self.axes.len()).filter(steps_over).all(|other| self.is_short(other))
    }
}

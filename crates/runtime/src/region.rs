//! Boxes of a storage's elements, and sets of them. Every view of a storage is such a box, however it is reshaped.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Dim, Dims};

/// A range along each dimension of a storage, counted from its first element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Region(pub SmallVec<[Range<i32>; 4]>);

/// Regions that share no element.
#[derive(Default)]
pub(crate) struct Regions(Vec<Region>);

impl Region {
    pub fn whole(dims: &[Dim]) -> Self {
        Self(dims.iter().map(|dim| 0..dim.extent).collect())
    }

    /// The shape of the region when it is laid out with these strides.
    pub fn dims(&self, strides: &[i64]) -> Dims {
        let mut dims = Dims::new();
        for (range, &stride) in self.0.iter().zip(strides) {
            dims.push(Dim { min: range.start, extent: range.end - range.start, stride });
        }
        dims
    }

    pub fn meets(&self, other: &Region) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }

    pub fn contains(&self, other: &Region) -> bool {
        self.0.iter().zip(&other.0).all(|(outer, inner)| outer.start <= inner.start && inner.end <= outer.end)
    }

    pub fn intersection(&self, other: &Region) -> Option<Region> {
        let common = self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
        self.meets(other).then(|| Self(common.collect()))
    }

    /// The union of two regions that lie side by side, if it is a box.
    fn joined(&self, other: &Region) -> Option<Region> {
        let mut differing = (0..self.0.len()).filter(|&dim| self.0[dim] != other.0[dim]);
        let dim = differing.next()?;
        let a = &self.0[dim];
        let b = &other.0[dim];
        if differing.next().is_some() || (a.end != b.start && b.end != a.start) {
            return None;
        }
        Some(self.with_range(dim, a.start.min(b.start)..a.end.max(b.end)))
    }

    /// Adds to `pieces` what is left of the region without `hole`, which meets it.
    fn cut_around(mut self, hole: &Region, pieces: &mut Vec<Region>) {
        for (dim, hole) in hole.0.iter().enumerate() {
            let range = self.0[dim].clone();
            if range.start < hole.start {
                pieces.push(self.with_range(dim, range.start..hole.start));
            }
            if hole.end < range.end {
                pieces.push(self.with_range(dim, hole.end..range.end));
            }
            self.0[dim] = range.start.max(hole.start)..range.end.min(hole.end);
        }
    }

    fn with_range(&self, dim: usize, range: Range<i32>) -> Region {
        let mut region = self.clone();
        region.0[dim] = range;
        region
    }
}

impl Regions {
    /// Neighbours are joined, so that the tiles of an image end as one region.
    pub fn add(&mut self, region: &Region) {
        if self.0.iter().any(|known| known.contains(region)) {
            return;
        }
        self.remove(region);
        let mut region = region.clone();
        while let Some((position, joined)) = self.neighbour_of(&region) {
            self.0.swap_remove(position);
            region = joined;
        }
        self.0.push(region);
    }

    fn neighbour_of(&self, region: &Region) -> Option<(usize, Region)> {
        self.0.iter().enumerate().find_map(|(position, known)| Some((position, known.joined(region)?)))
    }

    pub fn remove(&mut self, hole: &Region) {
        let mut pieces = Vec::new();
        for region in self.0.extract_if(.., |region| region.meets(hole)) {
            region.cut_around(hole, &mut pieces);
        }
        self.0.append(&mut pieces);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn meet(&self, region: &Region) -> bool {
        self.0.iter().any(|known| known.meets(region))
    }

    pub fn cover(&self, region: &Region) -> bool {
        if !self.meet(region) {
            return false;
        }
        if self.0.iter().any(|known| known.contains(region)) {
            return true;
        }
        let mut uncovered = Self(vec![region.clone()]);
        for known in &self.0 {
            uncovered.remove(known);
        }
        uncovered.is_empty()
    }

    /// The parts of these that are inside `region`.
    pub fn within(&self, region: &Region) -> Vec<Region> {
        self.0.iter().filter_map(|known| known.intersection(region)).collect()
    }
}

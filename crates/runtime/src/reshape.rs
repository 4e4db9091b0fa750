//! Other views of the same memory. None reaches an element that the original does not.

use std::sync::Arc;

use crate::shape::{self, check_permutation};
use crate::{Dim, Result, View, failure};

impl View {
    pub fn dim(&self, index: usize) -> Result<Dim> {
        let missing = || failure!(Argument, "there is no dimension {index} in a buffer that is {self}");
        self.dims.get(index).copied().ok_or_else(missing)
    }

    fn changed(&self, change: impl FnOnce(&mut View)) -> Result<View> {
        let mut view = self.clone();
        change(&mut view);
        shape::check(&view.dims, view.ty.bytes())?;
        Ok(view)
    }

    /// Keeps `extent` coordinates of a dimension, from `min`.
    pub fn cropped(&self, index: usize, min: i32, extent: i32) -> Result<View> {
        let old = self.dim(index)?;
        let new = Dim { min, extent, ..old };
        if extent < 0 || min < old.min || new.max() > old.max() {
            let max = new.max();
            return Err(failure!(Argument, "{min}..={max} is not within dimension {index} of a buffer that is {self}"));
        }
        self.changed(|view| {
            view.dims[index] = new;
            if let Some(source) = view.sources[index] {
                let start = view.region.0[source].start + (min - old.min);
                view.region.0[source] = start..start + extent;
            }
            if !view.is_empty() {
                view.offset += (i64::from(min - old.min) * old.stride) as isize * view.ty.bytes() as isize;
            }
        })
    }

    /// Drops a dimension, keeping the elements at one coordinate of it.
    pub fn sliced(&self, index: usize, coordinate: i32) -> Result<View> {
        let mut view = self.cropped(index, coordinate, 1)?;
        view.dims.remove(index);
        view.sources.remove(index);
        Ok(view)
    }

    /// Adds a dimension at `index` that has one coordinate.
    pub fn embedded(&self, index: usize, coordinate: i32) -> Result<View> {
        if let Some(before) = index.checked_sub(1) {
            self.dim(before)?;
        }
        let stride = self.dims.last().map_or(1, |last| last.stride.saturating_mul(last.extent.into()));
        self.changed(|view| {
            view.dims.insert(index, Dim { min: coordinate, extent: 1, stride });
            view.sources.insert(index, None);
        })
    }

    /// Gives the same elements other coordinates along a dimension.
    pub fn with_min(&self, index: usize, min: i32) -> Result<View> {
        self.dim(index)?;
        self.changed(|view| view.dims[index].min = min)
    }

    /// Adds `delta` to the coordinates along a dimension.
    pub fn translated(&self, index: usize, delta: i32) -> Result<View> {
        let min = self.dim(index)?.min.checked_add(delta);
        self.with_min(index, min.ok_or_else(|| failure!(Argument, "moving dimension {index} by {delta} overflows"))?)
    }

    /// Swaps two dimensions.
    pub fn transposed(&self, a: usize, b: usize) -> Result<View> {
        self.dim(a.max(b))?;
        self.changed(|view| {
            view.dims.swap(a, b);
            view.sources.swap(a, b);
        })
    }

    /// Makes dimension `order[d]` into dimension `d`.
    pub fn permuted(&self, order: &[usize]) -> Result<View> {
        check_permutation(order, self.dims.len())?;
        self.changed(|view| {
            view.dims = order.iter().map(|&index| self.dims[index]).collect();
            view.sources = order.iter().map(|&index| self.sources[index]).collect();
        })
    }

    /// The last dimension first. A view that nobody else holds is changed in place.
    pub fn reversed(mut view: Arc<View>) -> Arc<View> {
        let own = Arc::make_mut(&mut view);
        own.dims.reverse();
        own.sources.reverse();
        view
    }

    /// The shape alone, with no memory.
    pub fn deallocated(&self) -> View {
        View { offset: 0, storage: None, ..self.clone() }
    }
}

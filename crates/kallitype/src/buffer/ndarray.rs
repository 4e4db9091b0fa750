//! Borrows to and from `ndarray`. Its last axis is innermost, so axes and dimensions are in opposite orders.

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewMut, Data, DataMut, Dim, Dimension, RawData};

use super::convert::sealed::{Allocate, Lend, Loan};
use super::size::zeroed_vec;
use crate::error::refuse;
use crate::{Buffer, Element, IntoView, IntoViewMut, Result, View, ViewMut};

type Ix<const N: usize> = Dim<[usize; N]>;

fn reversed<T: Copy, const N: usize>(items: &[T]) -> [T; N] {
    std::array::from_fn(|index| items[N - 1 - index])
}

fn layout<S: RawData, const N: usize>(array: &ArrayBase<S, Ix<N>>) -> ([usize; N], [isize; N])
where
    Ix<N>: Dimension,
{
    (reversed(array.shape()), reversed(array.strides()))
}

fn shape<const N: usize>(size: [usize; N]) -> Ix<N>
where
    Ix<N>: Dimension,
{
    let mut shape = Ix::<N>::zeros(N);
    shape.slice_mut().copy_from_slice(&reversed::<_, N>(&size));
    shape
}

/// `ndarray` refuses a shape whose other axes are vast, even when one is empty.
#[track_caller]
fn shaped<A>(array: Result<A, ndarray::ShapeError>) -> Result<A> {
    match array {
        Ok(array) => Ok(array),
        Err(cause) => refuse!(Limit, "ndarray cannot hold an array of this size: {cause}"),
    }
}

impl<'a, T: Element, const N: usize> IntoView<'a, T, N> for ArrayView<'a, T, Ix<N>>
where
    Ix<N>: Dimension,
{
    fn into_view(self) -> Result<View<'a, T, N>> {
        let (size, strides) = layout(&self);
        // SAFETY: an array view promises the same.
        unsafe { View::from_raw(self.as_ptr(), size, strides) }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, const N: usize> IntoView<'a, T, N> for &'a ArrayBase<S, Ix<N>>
where
    Ix<N>: Dimension,
{
    fn into_view(self) -> Result<View<'a, T, N>> {
        self.view().into_view()
    }
}

impl<'a, T: Element, const N: usize> IntoViewMut<'a, T, N> for ArrayViewMut<'a, T, Ix<N>>
where
    Ix<N>: Dimension,
{
    fn into_view_mut(mut self) -> Result<ViewMut<'a, T, N>> {
        let (size, strides) = layout(&self);
        // SAFETY: a mutable array view promises the same.
        unsafe { ViewMut::from_raw(self.as_mut_ptr(), size, strides) }
    }
}

impl<T: Element, S: DataMut<Elem = T>, const N: usize> Lend for ArrayBase<S, Ix<N>>
where
    Ix<N>: Dimension,
{
    fn lend(&mut self, loan: &mut Loan) -> Result<()> {
        loan.add(&self.view_mut().into_view_mut()?)
    }
}

impl<T: Element, const N: usize> Allocate<N> for Array<T, Ix<N>>
where
    Ix<N>: Dimension,
{
    fn allocate(size: [usize; N]) -> Result<Self> {
        shaped(Self::from_shape_vec(shape(size), zeroed_vec(size)?))
    }
}

impl<T: Element, const N: usize> Buffer<T, N>
where
    Ix<N>: Dimension,
{
    /// All values as an `ndarray` view, whose last axis is dimension 0.
    #[track_caller]
    pub fn as_array(&self) -> Result<ArrayView<'_, T, Ix<N>>> {
        shaped(ArrayView::from_shape(shape(self.size()), self.as_slice()?))
    }

    /// As [`as_array`](Self::as_array), to be changed.
    #[track_caller]
    pub fn as_array_mut(&mut self) -> Result<ArrayViewMut<'_, T, Ix<N>>> {
        shaped(ArrayViewMut::from_shape(shape(self.size()), self.as_mut_slice()?))
    }
}

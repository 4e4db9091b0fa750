//! Views of `ndarray`'s arrays, whose axes are in the reverse order.

use ndarray::{ArrayBase, ArrayView, ArrayViewMut, Data, DataMut, Dim, Dimension};

use crate::view::{View, ViewMut};

fn reversed<T: Copy, const N: usize>(items: &[T]) -> [T; N] {
    std::array::from_fn(|index| items[N - 1 - index])
}

macro_rules! conversions {
    ($($View:ident: $ArrayView:ident $as_pointer:ident, $Data:ident $borrowed:ty, $view:ident;)+) => {$(
        impl<'a, T, const N: usize> From<$ArrayView<'a, T, Dim<[usize; N]>>> for $View<'a, T, N>
        where
            Dim<[usize; N]>: Dimension,
        {
            #[allow(unused_mut)]
            fn from(mut array: $ArrayView<'a, T, Dim<[usize; N]>>) -> Self {
                // SAFETY: such a view of an array promises the same.
                unsafe { Self::from_raw(array.$as_pointer(), reversed(array.shape()), reversed(array.strides())) }
            }
        }

        impl<'a, T, S: $Data<Elem = T>, const N: usize> From<$borrowed> for $View<'a, T, N>
        where
            Dim<[usize; N]>: Dimension,
        {
            fn from(array: $borrowed) -> Self {
                array.$view().into()
            }
        }
    )+};
}

conversions! {
    View: ArrayView as_ptr, Data &'a ArrayBase<S, Dim<[usize; N]>>, view;
    ViewMut: ArrayViewMut as_mut_ptr, DataMut &'a mut ArrayBase<S, Dim<[usize; N]>>, view_mut;
}

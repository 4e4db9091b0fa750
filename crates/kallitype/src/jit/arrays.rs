//! Each kind of array as a [`Jit`](super::Jit) sees it.

use std::sync::Arc;

use crate::buffer::convert::sealed::{Allocate, Lend, Loan};
use crate::error::refuse;
use crate::{Buffer, Element, IntoView, Result, View, ViewMut};

/// A view of an array, with a dimension for each axis in their own order. It must not outlive the borrow.
#[derive(Debug)]
pub struct Axes(pub(crate) Arc<kallitype_runtime::View>);

/// A borrow of an array.
pub trait Read<T: Element, const N: usize> {
    #[track_caller]
    fn axes(self) -> Result<Axes>;
}

pub trait Fill {
    #[track_caller]
    fn axes_mut(&mut self) -> Result<Axes>;
}

pub trait Make: Fill + Sized {
    #[track_caller]
    fn make(shape: &[usize]) -> Result<Self>;
}

#[track_caller]
fn with_rank<const N: usize>(shape: &[usize]) -> Result<[usize; N]> {
    match shape.try_into() {
        Ok(shape) => Ok(shape),
        Err(_) => refuse!(Argument, "the result has {N} axes, so it cannot have the shape {shape:?}; use call_shaped"),
    }
}

#[track_caller]
fn lent(array: &mut impl Lend) -> Result<Arc<kallitype_runtime::View>> {
    let mut loan = Loan::default();
    array.lend(&mut loan)?;
    Ok(loan.views.remove(0))
}

impl<T: Element, const N: usize> Read<T, N> for View<'_, T, N> {
    fn axes(self) -> Result<Axes> {
        Ok(Axes(self.raw))
    }
}

impl<T: Element, const N: usize> Read<T, N> for &Buffer<T, N> {
    fn axes(self) -> Result<Axes> {
        self.view().axes()
    }
}

impl<T: Element> Read<T, 1> for &[T] {
    fn axes(self) -> Result<Axes> {
        self.into_view()?.axes()
    }
}

impl<T: Element> Read<T, 1> for &Vec<T> {
    fn axes(self) -> Result<Axes> {
        self.as_slice().axes()
    }
}

impl<T: Element, const N: usize> Fill for ViewMut<'_, T, N> {
    fn axes_mut(&mut self) -> Result<Axes> {
        lent(self).map(Axes)
    }
}

impl<T: Element, const N: usize> Fill for Buffer<T, N> {
    fn axes_mut(&mut self) -> Result<Axes> {
        lent(self).map(Axes)
    }
}

impl<T: Element, const N: usize> Make for Buffer<T, N> {
    fn make(shape: &[usize]) -> Result<Self> {
        Self::allocate(with_rank(shape)?)
    }
}

impl<T: Element> Fill for [T] {
    fn axes_mut(&mut self) -> Result<Axes> {
        ViewMut::from_slice([self.len()], self)?.axes_mut()
    }
}

impl<T: Element> Fill for Vec<T> {
    fn axes_mut(&mut self) -> Result<Axes> {
        self.as_mut_slice().axes_mut()
    }
}

impl<T: Element> Make for Vec<T> {
    fn make(shape: &[usize]) -> Result<Self> {
        crate::buffer::size::zeroed_vec(with_rank::<1>(shape)?)
    }
}

/// The rest of the crate gives an array's last axis as dimension 0.
#[cfg(feature = "ndarray")]
mod of_ndarray {
    use kallitype_runtime::View;
    use ndarray::{Array, ArrayBase, ArrayView, Data, DataMut, Dim, Dimension};

    use super::{Allocate, Axes, Element, Fill, IntoView, Make, Read, Result, lent, with_rank};

    type Ix<const N: usize> = Dim<[usize; N]>;

    impl<T: Element, const N: usize> Read<T, N> for ArrayView<'_, T, Ix<N>>
    where
        Ix<N>: Dimension,
    {
        fn axes(self) -> Result<Axes> {
            Ok(Axes(View::reversed(self.into_view()?.raw)))
        }
    }

    impl<T: Element, S: Data<Elem = T>, const N: usize> Read<T, N> for &ArrayBase<S, Ix<N>>
    where
        Ix<N>: Dimension,
    {
        fn axes(self) -> Result<Axes> {
            self.view().axes()
        }
    }

    impl<T: Element, S: DataMut<Elem = T>, const N: usize> Fill for ArrayBase<S, Ix<N>>
    where
        Ix<N>: Dimension,
    {
        fn axes_mut(&mut self) -> Result<Axes> {
            Ok(Axes(View::reversed(lent(self)?)))
        }
    }

    impl<T: Element, const N: usize> Make for Array<T, Ix<N>>
    where
        Ix<N>: Dimension,
    {
        fn make(shape: &[usize]) -> Result<Self> {
            let mut size = with_rank::<N>(shape)?;
            size.reverse();
            Self::allocate(size)
        }
    }
}

/// The rest of the crate gives an image as (x, y, channel).
#[cfg(feature = "image")]
mod of_image {
    use std::ops::{Deref, DerefMut};

    use image::{ImageBuffer, Pixel};

    use super::{Allocate, Axes, Element, Fill, IntoView, Make, Read, Result, lent, with_rank};
    use crate::error::Blame;

    impl<T: Element, P: Pixel<Subpixel = T>, C: Deref<Target = [T]>> Read<T, 3> for &ImageBuffer<P, C> {
        fn axes(self) -> Result<Axes> {
            self.into_view()?.permute([1, 0, 2])?.axes()
        }
    }

    impl<T: Element, P: Pixel<Subpixel = T>, C: DerefMut<Target = [T]>> Fill for ImageBuffer<P, C> {
        fn axes_mut(&mut self) -> Result<Axes> {
            Ok(Axes(lent(self)?.transposed(0, 1).blame()?.into()))
        }
    }

    impl<T: Element, P: Pixel<Subpixel = T>> Make for ImageBuffer<P, Vec<T>> {
        fn make(shape: &[usize]) -> Result<Self> {
            let [height, width, channels] = with_rank(shape)?;
            Self::allocate([width, height, channels])
        }
    }
}

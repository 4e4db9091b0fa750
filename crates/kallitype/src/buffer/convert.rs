//! The traits through which a run takes its inputs and gives its results.

use self::sealed::{Allocate, Lend, Loan};
use super::{Buffer, View, ViewMut};
use crate::{Element, Result};

/// What can be bound to an [`Input`](crate::Input) without a copy.
///
/// The axes of an `ndarray` array are reversed, so that its last is dimension 0. An `image` buffer has the dimensions
/// (x, y, channel); unless it is grey, it needs [`Shape::set_interleaved`](crate::Shape::set_interleaved).
pub trait IntoView<'a, T: Element, const N: usize> {
    /// Borrows the values.
    #[track_caller]
    fn into_view(self) -> Result<View<'a, T, N>>;
}

/// What a pipeline can write to without a copy. Dimensions are as for [`IntoView`].
pub trait IntoViewMut<'a, T: Element, const N: usize> {
    /// Borrows the memory.
    #[track_caller]
    fn into_view_mut(self) -> Result<ViewMut<'a, T, N>>;
}

/// Where [`Call::run_into`](crate::Call::run_into) writes: a [`ViewMut`], an `ndarray` `ArrayViewMut`, a `&mut` to
/// any of the [`Results`], or a tuple or `Vec` with one of these for each value of each output.
pub trait Outputs: Lend {}

/// What [`Call::run`](crate::Call::run) can return: a [`Buffer`], an `ndarray` `Array`, an `image` `ImageBuffer`, or a
/// tuple with one of these for each value of each output.
pub trait Results<const N: usize>: Allocate<N> {}

impl<T: Lend> Outputs for T {}
impl<T: Allocate<N>, const N: usize> Results<N> for T {}

pub(crate) mod sealed {
    use crate::{Element, Result, ViewMut};

    /// Memory that is borrowed for writing. It must not outlive the `&mut` that it came from.
    #[derive(Debug, Default)]
    pub struct Loan {
        pub(crate) views: kallitype_engine::Views,
    }

    impl Loan {
        pub(crate) fn add<T: Element, const N: usize>(&mut self, view: &ViewMut<'_, T, N>) -> Result<()> {
            self.views.push(view.raw.clone());
            Ok(())
        }
    }

    pub trait Lend {
        #[track_caller]
        fn lend(&mut self, loan: &mut Loan) -> Result<()>;
    }

    pub trait Allocate<const N: usize>: Lend + Sized {
        #[track_caller]
        fn allocate(size: [usize; N]) -> Result<Self>;
    }
}

impl<'a, T: Element, const N: usize> IntoView<'a, T, N> for View<'a, T, N> {
    fn into_view(self) -> Result<Self> {
        Ok(self)
    }
}

impl<'a, T: Element, const N: usize> IntoView<'a, T, N> for &'a Buffer<T, N> {
    fn into_view(self) -> Result<View<'a, T, N>> {
        Ok(self.view())
    }
}

impl<'a, T: Element> IntoView<'a, T, 1> for &'a [T] {
    fn into_view(self) -> Result<View<'a, T, 1>> {
        View::from_slice([self.len()], self)
    }
}

impl<T: Element, const N: usize> Lend for ViewMut<'_, T, N> {
    fn lend(&mut self, loan: &mut Loan) -> Result<()> {
        loan.add(self)
    }
}

impl<T: Element, const N: usize> Lend for Buffer<T, N> {
    fn lend(&mut self, loan: &mut Loan) -> Result<()> {
        loan.add(&self.view_mut())
    }
}

impl<T: Element, const N: usize> Allocate<N> for Buffer<T, N> {
    fn allocate(size: [usize; N]) -> Result<Self> {
        Self::zeros(size)
    }
}

impl<L: Lend> Lend for &mut L {
    fn lend(&mut self, loan: &mut Loan) -> Result<()> {
        L::lend(self, loan)
    }
}

impl<L: Lend> Lend for Vec<L> {
    fn lend(&mut self, loan: &mut Loan) -> Result<()> {
        for each in self {
            each.lend(loan)?;
        }
        Ok(())
    }
}

macro_rules! tuples {
    ($(($($L:ident $index:tt),+))+) => {$(
        impl<$($L: Lend),+> Lend for ($($L,)+) {
            fn lend(&mut self, loan: &mut Loan) -> Result<()> {
                $(self.$index.lend(loan)?;)+
                Ok(())
            }
        }

        impl<$($L: Allocate<N>,)+ const N: usize> Allocate<N> for ($($L,)+) {
            fn allocate(size: [usize; N]) -> Result<Self> {
                Ok(($($L::allocate(size)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

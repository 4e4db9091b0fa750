//! Borrowed memory with a shape. Nothing here knows the C ABI, so making a view from an array cannot fail.

use std::marker::PhantomData;

use crate::error::{Error, OUT_OF_BOUNDS};

/// Values that a pipeline reads. Dimension 0 is innermost, so the axes of an `ndarray` array are reversed.
///
/// ```
/// use kallitype_rt::View;
///
/// let pixels = [0u8; 640 * 480 * 3];
/// // Interleaved colour, as the dimensions (x, y, channel).
/// let photo = View::from_slice([3, 640, 480], &pixels)?.permute([1, 2, 0])?;
/// assert_eq!(photo.size(), [640, 480, 3]);
/// # Ok::<(), kallitype_rt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T, const N: usize> {
    pub(crate) layout: Layout<T, N>,
    borrow: PhantomData<&'a [T]>,
}

/// Memory that a pipeline fills, at all its coordinates. Dimensions are as for a [`View`].
#[derive(Debug)]
pub struct ViewMut<'a, T, const N: usize> {
    pub(crate) layout: Layout<T, N>,
    borrow: PhantomData<&'a mut [T]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout<T, const N: usize> {
    pub first: *mut T,
    pub min: [i32; N],
    pub size: [usize; N],
    pub strides: [isize; N],
}

// SAFETY: it is a shared borrow of its elements.
unsafe impl<T: Sync, const N: usize> Send for View<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for View<'_, T, N> {}
// SAFETY: it is an exclusive borrow of its elements.
unsafe impl<T: Send, const N: usize> Send for ViewMut<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for ViewMut<'_, T, N> {}

fn dense_strides<const N: usize>(size: [usize; N], len: usize) -> Result<[isize; N], Error> {
    let product = |dims: &[usize]| dims.iter().fold(1usize, |total, extent| total.saturating_mul(*extent));
    if product(&size) != len {
        return Err(Error::new(OUT_OF_BOUNDS, format!("a slice of {len} elements cannot have the size {size:?}")));
    }
    Ok(std::array::from_fn(|dim| product(&size[..dim]) as isize))
}

macro_rules! methods {
    ($($View:ident: $slice:ty, $pointer:ty, $as_pointer:ident, $promise:literal;)+) => {$(
        impl<'a, T, const N: usize> $View<'a, T, N> {
            /// A slice as a dense array, with dimension 0 innermost. It must have exactly that many elements.
            pub fn from_slice(size: [usize; N], values: $slice) -> Result<Self, Error> {
                let strides = dense_strides(size, values.len())?;
                // SAFETY: the shape covers exactly the slice.
                Ok(unsafe { Self::from_raw(values.$as_pointer(), size, strides) })
            }

            /// Memory at an address, with strides in elements.
            ///
            /// # Safety
            /// `first` is aligned and not null, and all the elements lie in one allocation and hold values of `T`.
            #[doc = $promise]
            pub unsafe fn from_raw(first: $pointer, size: [usize; N], strides: [isize; N]) -> Self {
                Self { layout: Layout { first: first as *mut T, min: [0; N], size, strides }, borrow: PhantomData }
            }

            /// The extent of each dimension.
            pub fn size(&self) -> [usize; N] {
                self.layout.size
            }

            /// The same elements at coordinates that start from `min`, not from zero.
            #[must_use]
            pub fn with_min(mut self, min: [i32; N]) -> Self {
                self.layout.min = min;
                self
            }

            /// Makes dimension `order[d]` into dimension `d`, without moving any element.
            pub fn permute(mut self, order: [usize; N]) -> Result<Self, Error> {
                if !(0..N).all(|dim| order.contains(&dim)) {
                    return Err(Error::new(OUT_OF_BOUNDS, format!("{order:?} does not name each dimension once")));
                }
                let Layout { first, min, size, strides } = self.layout;
                self.layout = Layout {
                    first,
                    min: order.map(|dim| min[dim]),
                    size: order.map(|dim| size[dim]),
                    strides: order.map(|dim| strides[dim]),
                };
                Ok(self)
            }
        }

        impl<'a, T> From<$slice> for $View<'a, T, 1> {
            fn from(values: $slice) -> Self {
                Self::from_slice([values.len()], values).expect("the size is the slice's")
            }
        }
    )+};
}

methods! {
    View: &'a [T], *const T, as_ptr, "For `'a` nothing writes to them.";
    ViewMut: &'a mut [T], *mut T, as_mut_ptr, "For `'a` they can be written, and nothing else uses them.";
}

/// A buffer of no dimensions is one value. The types are listed because an `ndarray` array must not count as one.
macro_rules! single_values {
    ($($T:ty),+) => {$(
        impl<'a> From<&'a $T> for View<'a, $T, 0> {
            fn from(value: &'a $T) -> Self {
                // SAFETY: a reference promises the same.
                unsafe { Self::from_raw(value, [], []) }
            }
        }

        impl<'a> From<&'a mut $T> for ViewMut<'a, $T, 0> {
            fn from(value: &'a mut $T) -> Self {
                // SAFETY: a mutable reference promises the same.
                unsafe { Self::from_raw(value, [], []) }
            }
        }
    )+};
}

single_values!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
#[cfg(feature = "half")]
single_values!(half::f16, half::bf16);

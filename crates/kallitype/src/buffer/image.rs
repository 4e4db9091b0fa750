//! Borrows from `image`. An image has the dimensions (x, y, channel), and its channels are innermost in memory.

use std::ops::{Deref, DerefMut};

use image::{ImageBuffer, Pixel};

use super::convert::sealed::{Allocate, Lend, Loan};
use super::size::zeroed_vec;
use crate::error::refuse;
use crate::{Element, IntoView, IntoViewMut, Result, View, ViewMut};

/// From the order in memory to that of the dimensions.
const ORDER: [usize; 3] = [1, 2, 0];

/// The size in the order of memory, and the number of samples, which a container may exceed.
fn layout<P: Pixel, C: Deref<Target = [P::Subpixel]>>(image: &ImageBuffer<P, C>) -> ([usize; 3], usize) {
    let size = [P::CHANNEL_COUNT.into(), image.width() as usize, image.height() as usize];
    (size, size.iter().product::<usize>().min(image.len()))
}

impl<'a, T: Element, P: Pixel<Subpixel = T>, C: Deref<Target = [T]>> IntoView<'a, T, 3> for &'a ImageBuffer<P, C> {
    fn into_view(self) -> Result<View<'a, T, 3>> {
        let (size, len) = layout(self);
        View::from_slice(size, &self.as_raw()[..len])?.permute(ORDER)
    }
}

impl<'a, T: Element, P: Pixel<Subpixel = T>, C: DerefMut<Target = [T]>> IntoViewMut<'a, T, 3>
    for &'a mut ImageBuffer<P, C>
{
    fn into_view_mut(self) -> Result<ViewMut<'a, T, 3>> {
        let (size, len) = layout(self);
        ViewMut::from_slice(size, &mut self.deref_mut()[..len])?.permute(ORDER)
    }
}

impl<T: Element, P: Pixel<Subpixel = T>, C: DerefMut<Target = [T]>> Lend for ImageBuffer<P, C> {
    fn lend(&mut self, loan: &mut Loan) -> Result<()> {
        loan.add(&self.into_view_mut()?)
    }
}

impl<T: Element, P: Pixel<Subpixel = T>> Allocate<3> for ImageBuffer<P, Vec<T>> {
    fn allocate(size @ [width, height, channels]: [usize; 3]) -> Result<Self> {
        match Self::from_raw(width as u32, height as u32, zeroed_vec(size)?) {
            Some(image) if channels == usize::from(P::CHANNEL_COUNT) => Ok(image),
            _ => refuse!(Argument, "{} pixels have {} channels, not {channels}", P::COLOR_MODEL, P::CHANNEL_COUNT),
        }
    }
}

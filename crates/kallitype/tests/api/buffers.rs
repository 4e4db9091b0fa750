//! Buffers, views, and the borrows from `ndarray` and `image`.

use image::{Rgb, RgbImage};
use kallitype::*;
use ndarray::{Array2, array, s};

use crate::{compile, fails};

/// Adds `100 * x` to an input, with any strides on both sides.
fn tagged() -> Result<(Input<i32, 2>, Compiled)> {
    let [x, y] = vars(["x", "y"]);
    let source = Input::new("source");
    let out = Func::new("out", [x, y], source.at((x, y)) + 100 * x);
    source.shape().free_stride(0)?;
    out.shape(0)?.free_stride(0)?;
    Ok((source, compile(&[&out])?))
}

#[test]
fn arrays_have_their_axes_reversed_and_keep_their_strides() -> Result<()> {
    let (source, compiled) = tagged()?;
    let values = array![[1, 2, 3], [4, 5, 6]];
    let got: Array2<i32> = compiled.bind(&source, &values).run([3, 2])?;
    assert_eq!(got, array![[1, 102, 203], [4, 105, 206]]);

    let mut wide = Array2::from_elem((2, 4), -1);
    compiled.bind(&source, values.slice(s![..;-1, ..;2])).run_into(wide.slice_mut(s![.., 1..;2]))?;
    assert_eq!(wide, array![[-1, 4, -1, 106], [-1, 1, -1, 103]]);
    Ok(())
}

#[test]
fn views_keep_their_coordinates() -> Result<()> {
    let (source, compiled) = tagged()?;
    let values = Buffer::from_fn([4, 1], |[x, _]| x)?.with_min([-2, 5])?;
    let mut out = Buffer::<i32, 2>::zeros_over([-2..2, 5..6])?;
    compiled.bind(&source, &values).run_into(out.view_mut().crop(0, -1..1)?)?;
    assert_eq!(out.as_array()?, array![[0, -99, 2, 0]]);
    assert_eq!(out.view().permute([1, 0])?.to_buffer()?.region(), [5..6, -2..2]);
    Ok(())
}

#[test]
fn an_empty_output_is_no_error() -> Result<()> {
    let (source, compiled) = tagged()?;
    let nothing = Array2::zeros((0, 3));
    assert_eq!(compiled.bind(&source, &nothing).run::<Array2<i32>, 2>([3, 0])?, nothing);
    assert_eq!(compiled.bind(&source, &nothing).run::<Buffer<i32, 2>, 2>([3, 0])?.as_slice()?, []);
    Ok(())
}

#[test]
fn images_are_interleaved_and_a_planar_result_is_converted() -> Result<()> {
    let [x, y, c] = vars(["x", "y", "c"]);
    let photo = Input::<u8, 3>::new("photo");
    photo.shape().set_interleaved(3)?;
    let compiled = compile(&[&Func::new("swapped", [x, y, c], photo.at((x, y, 2 - c)))])?;
    let pixels = RgbImage::from_fn(5, 2, |x, y| Rgb([x as u8, y as u8, 9]));
    let call = compiled.bind(&photo, &pixels);
    assert_eq!(call.run::<RgbImage, 3>([5, 2, 3])?, RgbImage::from_fn(5, 2, |x, y| Rgb([9, y as u8, x as u8])));
    fails(call.run::<RgbImage, 3>([5, 2, 4]), ErrorKind::Argument, "3 channels, not 4", line!());
    Ok(())
}

#[test]
fn shapes_that_cannot_be_are_refused() -> Result<()> {
    let small = Buffer::<u8, 1>::zeros([4])?;
    let vast = [i32::MAX as usize - 1; 3];
    fails(Buffer::from_vec([2, 3], vec![0u8; 5]), ErrorKind::Argument, "5 values", line!());
    fails(View::from_slice([usize::MAX, 2], &[0u8; 2]), ErrorKind::Argument, "2 values", line!());
    fails(Buffer::<u8, 1>::zeros([1 << 31]), ErrorKind::Limit, "too large", line!());
    fails(Buffer::<u64, 3>::zeros(vast), ErrorKind::Run, "out of memory", line!());
    fails(tagged()?.1.call().run::<Array2<i32>, 2>([1 << 30; 2]), ErrorKind::Run, "out of memory", line!());
    fails(small.get([4]), ErrorKind::Argument, "outside", line!());
    fails(small.view().crop(0, 2..5), ErrorKind::Argument, "not within", line!());
    fails(small.view().crop(1, 0..1), ErrorKind::Argument, "no dimension 1", line!());
    Ok(())
}

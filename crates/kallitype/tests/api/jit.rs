//! Functions from arrays to arrays.

use std::time::Duration;

use image::{GrayImage, Luma, Rgb, RgbImage};
use kallitype::*;
use ndarray::{Array2, s};

/// Treats its axes differently, so that a mix-up shows.
fn differences() -> Result<Jit<(Input<i32, 2>, Param<i32>)>> {
    jit(|grid: Input<i32, 2>, gain: Param<i32>| {
        let [y, x] = vars(["y", "x"]);
        let padded = grid.extend(Boundary::RepeatEdge);
        Func::new("out", [y, x], (padded.at((y + 1, x)) - grid.at((y, x))) * gain)
    })
}

fn grid() -> Array2<i32> {
    Array2::from_shape_fn((70, 90), |(y, x)| (y * y + 3 * x * y) as i32)
}

#[test]
fn arrays_of_any_strides_are_indexed_by_their_own_axes() -> Result<()> {
    let differences = differences()?;
    let grid = grid();
    for view in [grid.view(), grid.t(), grid.slice(s![..;-1, 5..;2])] {
        let last = view.nrows() - 1;
        let expected = Array2::from_shape_fn(view.dim(), |(y, x)| (view[(last.min(y + 1), x)] - view[(y, x)]) * 2);
        assert_eq!(differences.call::<Array2<i32>>((view, 2))?, expected);
        let mut transposed = Array2::<i32>::zeros((view.ncols(), view.nrows()));
        differences.call_into((view, 2), &mut transposed.view_mut().reversed_axes())?;
        assert_eq!(transposed.t(), expected);
    }
    Ok(())
}

#[test]
fn images_are_indexed_by_row_column_and_channel() -> Result<()> {
    let green_to_the_right = jit(|photo: Input<u8, 3>| {
        let [y, x, c] = vars(["y", "x", "c"]);
        Func::new("out", [y, x, c], photo.at((y, x + 1, 1)))
    })?;
    let photo = RgbImage::from_fn(40, 30, |x, y| Rgb([0, (x + 5 * y) as u8, 0]));
    let grey: GrayImage = green_to_the_right.call_shaped(&photo, [30, 39, 1])?;
    assert_eq!(grey, GrayImage::from_fn(39, 30, |x, y| Luma([(x + 1 + 5 * y) as u8])));
    let refusal = green_to_the_right.call::<RgbImage>(&photo).unwrap_err();
    assert!(refusal.message().contains("read from 1 to 40 in dimension 1"), "{refusal}");
    assert_eq!(green_to_the_right.call::<Vec<u8>>(&photo).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn a_closure_may_fail_and_need_no_array() -> Result<()> {
    let sums = jit(|step: Param<i32>| {
        let x = Var::new("x");
        let [r] = RDom::new("r", [(1, 4)]).vars();
        let sums = Func::new("sums", [x], x * step);
        sums.update(&r, sums.at(&r) + sums.at(&r - 1))?;
        Ok(sums)
    })?;
    assert_eq!(sums.call_shaped::<Vec<i32>, 1>(2, [5])?, [0, 2, 6, 12, 20]);
    assert!(sums.call::<Vec<i32>>(2).unwrap_err().message().contains("call_shaped"));
    Ok(())
}

#[test]
fn one_form_serves_a_class_of_calls() -> Result<()> {
    let differences = differences()?;
    let grid = grid();
    let mut out = grid.clone();
    differences.autotune((&grid, 1), &mut out, Duration::from_millis(200))?;
    assert_eq!(out, grid);
    assert!(differences.schedule((&grid, 2), &mut out)?.contains("out: an output"));
    assert!(differences.explain((&grid, 3), &mut out)?.contains("as scheduled for"));
    differences.call::<Array2<i32>>((grid.slice(s![1.., 2..]), 4))?;
    assert_eq!(format!("{differences:?}"), "Jit { forms: 1, .. }");
    Ok(())
}

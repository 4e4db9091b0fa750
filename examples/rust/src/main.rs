//! Calls the function that `build.rs` compiled. The program has no compiler in it.

use kallitype_rt::{Error, View, ViewMut};
use ndarray::Array2;

kallitype_rt::include_pipeline!("sharpen");

fn main() -> Result<(), Error> {
    // A step from dark to light, as an array.
    let image = Array2::from_shape_fn((48, 100), |(_, column)| if column < 50 { 100 } else { 140 });
    let mut sharp = Array2::zeros((48, 100));
    sharpen(&image, 2.0, &mut sharp)?;
    println!("the step: {:?}", [48, 49, 50, 51].map(|column| sharp[(20, column)]));

    // A dot, as slices.
    let (dot, mut sharp) = ([10, 10, 10, 10, 50, 10, 10, 10, 10], [0; 9]);
    sharpen(View::from_slice([3, 3], &dot)?, 1.0, ViewMut::from_slice([3, 3], &mut sharp)?)?;
    println!("the dot: {sharp:?}");

    // What does not suit the pipeline is an error, and nothing is written.
    if let Err(error) = sharpen(&image, 100.0, &mut Array2::zeros((48, 100))) {
        println!("error {}: {error}", error.code());
    }
    Ok(())
}

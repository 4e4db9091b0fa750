//! The public API, used as a program would use it.

mod ahead;
mod automatic;
mod bad_input;
mod buffers;
mod devices;
mod gradients;
mod inspect;
mod jit;
mod language;
mod schedules;
mod stored;

use kallitype::*;

/// Compiles with no directives.
#[track_caller]
fn compile(outputs: &[&Func]) -> Result<Compiled> {
    let pipeline = Pipeline::new(outputs.iter().copied())?;
    pipeline.compile(&Schedule::new(&pipeline), &Target::host())
}

/// The first values of a Func of one dimension that has no arguments.
#[track_caller]
fn values<T: Element>(func: &Func, count: usize) -> Result<Vec<T>> {
    Ok(compile(&[func])?.call().run::<Buffer<T, 1>, 1>([count])?.as_slice()?.to_vec())
}

/// A 3 x 3 box filter in two stages.
struct Blur {
    image: Input<u16, 2>,
    across: Func,
    out: Func,
    pipeline: Pipeline,
    x: Var,
    y: Var,
}

impl Blur {
    fn new() -> Self {
        let [x, y] = vars(["x", "y"]);
        let image = Input::new("image");
        let across = Func::new("across", [x, y], (image.at((x, y)) + image.at((x + 1, y)) + image.at((x + 2, y))) / 3);
        let out = Func::new("out", [x, y], (across.at((x, y)) + across.at((x, y + 1)) + across.at((x, y + 2))) / 3);
        Self { pipeline: Pipeline::new([&out]).unwrap(), image, across, out, x, y }
    }

    /// Checks the results at a size that no tile divides, and at one smaller than any tile.
    fn check(&self, schedule: &Schedule, target: &Target) -> Result<()> {
        let compiled = self.pipeline.compile(schedule, target)?;
        let pixel = |x: i32, y: i32| ((x * 7919 + y * y * 31) % 9973) as u16;
        let row = |x, y| (pixel(x, y) + pixel(x + 1, y) + pixel(x + 2, y)) / 3;
        for [width, height] in [[37, 21], [1, 1]] {
            let photo = Buffer::from_fn([width + 2, height + 2], |[x, y]| pixel(x, y))?;
            let got: Buffer<u16, 2> = compiled.bind(&self.image, &photo).run([width, height])?;
            let expected = Buffer::from_fn([width, height], |[x, y]| (row(x, y) + row(x, y + 1) + row(x, y + 2)) / 3)?;
            assert_eq!(got.as_slice()?, expected.as_slice()?, "{schedule:?}");
        }
        Ok(())
    }
}

/// Checks that a call fails with this kind and cause, and blames this line of the calling file.
#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, cause: &str, line: u32) {
    let error = result.unwrap_err();
    assert!(error.message().contains(cause), "{error}");
    assert_eq!(
        (error.kind(), error.location()),
        (kind, Some((std::panic::Location::caller().file(), line))),
        "{error}"
    );
}

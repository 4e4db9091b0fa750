//! Compiles the function `sharpen` for whatever Cargo is building for.

use kallitype::{Boundary, Func, Input, Param, Pipeline, Result, Schedule, Target, vars};

pub fn main() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let (image, amount) = (Input::<u8, 2>::new("image"), Param::<f32>::new("amount"));
    amount.set_range(0.0..=8.0)?;
    let edge = image.extend(Boundary::RepeatEdge);
    let at = |dx: i32, dy: i32| edge.at((x + dx, y + dy)).cast::<f32>();
    let detail = at(0, 0) - (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)) / 4;
    let sharp = Func::new("sharp", [x, y], (at(0, 0) + detail * &amount).saturating_cast::<u8>());
    let pipeline = Pipeline::new([&sharp])?;

    let compile = |target: &Target| {
        let mut schedule = Schedule::new(&pipeline);
        schedule.of(&sharp).vectorize_by(x, target.natural_vector_size::<u8>()).parallel_by(y, 16);
        pipeline.compile_library("sharpen", (&image, &amount), &schedule, target)
    };
    let target = Target::from_cargo()?;
    let mut library = compile(&target)?;
    // Cargo's x86-64 is that of 2003, so add code for newer processors. The program chooses when it runs.
    if target.to_string().starts_with("x86") && !target.has("avx2") {
        library = compile(&target.with("avx2")?)?.or(library)?;
    }
    library.link_into_crate()
}

//! Prints how many nanoseconds a call on a 4 by 4 buffer takes. `cargo xtask bench calls` runs it.

use std::time::Instant;

use kallitype::{Buffer, Func, Input, Param, Pipeline, Result, Schedule, Target, vars};

fn report(way: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    const BATCH: u32 = 1000;
    let mut best = f64::INFINITY;
    for _ in 0..500 {
        let start = Instant::now();
        (0..BATCH).try_for_each(|_| call())?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{way}: {:.0}", best * 1e9 / f64::from(BATCH));
    Ok(())
}

fn main() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let image = Input::<f32, 2>::new("image");
    let gain = Param::<f32>::new("gain");
    let pipeline = Pipeline::new([&Func::new("out", [x, y], image.at((x, y)) * &gain)])?;
    let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    let source = Buffer::from_fn([4, 4], |_| 1.0f32)?;
    let mut sink = Buffer::<f32, 2>::zeros([4, 4])?;

    report("binding and running", || compiled.bind(&image, &source).set(&gain, 2.0).run_into(&mut sink))?;
    let call = compiled.bind(&image, &source).set(&gain, 3.0);
    report("running a bound call", || call.run_into(&mut sink))?;
    assert_eq!(sink.as_slice()?, [3.0; 16]);
    Ok(())
}

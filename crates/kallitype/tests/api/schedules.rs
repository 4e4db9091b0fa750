//! Each directive is taken, and leaves the result as it was.

use kallitype::*;

use crate::Blur;

fn check(direct: impl FnOnce(&mut Schedule, &Blur, [Var; 4])) -> Result<()> {
    let blur = Blur::new();
    let mut schedule = Schedule::new(&blur.pipeline);
    direct(&mut schedule, &blur, [blur.x, blur.y, Var::new("xi"), Var::new("yi")]);
    blur.check(&schedule, &Target::host())
}

#[test]
fn tiles() -> Result<()> {
    check(|schedule, Blur { across, out, .. }, [x, y, xi, yi]| {
        schedule.of(out).tile([x, y], [xi, yi], [16, 8]).vectorize(xi).fuse(x, y, y).parallel(y).unroll_by(yi, 2);
        schedule.of(across).compute_at(out, y).store_in(Memory::Stack).vectorize_by(x, 8).align_storage(x, 8);
    })
}

#[test]
fn a_sliding_window() -> Result<()> {
    check(|schedule, Blur { across, out, image, .. }, [x, y, xi, yi]| {
        schedule.of(out).split(y, y, yi, 8).parallel(y).rename(x, xi).partition(xi, Partition::Never);
        schedule.of(across).store_at(out, y).compute_at(out, yi).fold_storage(y, 4).prefetch(image, y, y, 2);
    })
}

#[test]
fn storage_and_bounds() -> Result<()> {
    check(|schedule, Blur { across, out, .. }, [x, y, ..]| {
        schedule.of(out).reorder((y, x)).parallel(x).serial(x);
        schedule.of(across).compute_at(out, y).hoist_storage_root().reorder_storage([y, x]);
        schedule.of(across).bound_extent(y, 3).bound_storage(y, 4).unroll(y);
    })
}

#[test]
fn stand_ins_and_specialisations() -> Result<()> {
    check(|schedule, Blur { across, out, image, .. }, [x, y, ..]| {
        let staged = schedule.wrap(image, &[]);
        let copy = schedule.clone_in(across, &[out]);
        schedule.of(&staged).compute_root();
        schedule.of(&copy).compute_at(out, y);
        schedule.of(out).specialize(image.width().ge(18)).tail(Tail::ShiftInwards).vectorize_by(x, 16);
    })
}

#[test]
fn the_loop_nest_shows_the_schedule_for_any_target() -> Result<()> {
    let Blur { pipeline, out, across, x, y, .. } = Blur::new();
    let [xi, yi] = vars(["xi", "yi"]);
    let mut schedule = Schedule::new(&pipeline);
    schedule.of(&out).on(GpuApi::Cuda).gpu_tile([x, y], [xi, yi], [8, 8]);
    schedule.of(&across).compute_at(&out, x).store_in(Memory::GpuShared).gpu_threads([x, y]);
    let nest = pipeline.loop_nest(&schedule, &"arm-64-linux-opencl-cuda".parse()?)?;
    assert_eq!((nest.matches("gpu_block").count(), nest.matches("gpu_thread").count()), (2, 4), "{nest}");
    assert_eq!(schedule, schedule.clone());
    assert_ne!(schedule, Schedule::new(&pipeline));
    Ok(())
}

#[test]
fn stages_share_loops() -> Result<()> {
    let x = Var::new("x");
    let a = Func::new("a", [x], x * 2);
    let b = Func::new("b", [x], x * 10);
    let out = Func::new("out", [x], a.at(x) + b.at(x + 1));
    let pipeline = Pipeline::new([&out])?;
    let mut schedule = Schedule::new(&pipeline);
    schedule.of(&a).compute_root().align_bounds(x, 2, 0);
    schedule.of(&b).compute_root().compute_with(&a, None, x, Align::Start);
    let got: Buffer<i32, 1> = pipeline.compile(&schedule, &Target::host())?.call().run([3])?;
    assert_eq!(got.as_slice()?, [10, 22, 34]);
    Ok(())
}

#[test]
fn reductions_run_in_parallel() -> Result<()> {
    let [i, j] = RDom::new("r", [(0, 100), (0, 10)]).vars();
    let total = Func::new("total", [], 0);
    total.accumulate((), &i * &j)?;
    let pipeline = Pipeline::new([&total])?;

    let mut factored = Schedule::new(&pipeline);
    let mut atomic = Schedule::new(&pipeline);
    let row = Var::new("row");
    let partial = factored.of(&total).update(0).rfactor(&[(&j, row)]);
    factored.of(&partial).compute_root().update(0).parallel(row);
    atomic.of(&total).update(0).atomic().parallel(&j).vectorize_by(&i, 4);
    for schedule in [factored, atomic] {
        let got: Buffer<i32, 0> = pipeline.compile(&schedule, &Target::host())?.call().run([])?;
        assert_eq!(got.get([])?, 4950 * 45);
    }
    Ok(())
}

#[test]
fn an_update_that_a_schedule_forgets_is_a_warning() -> Result<()> {
    let x = Var::new("x");
    let f = Func::new("f", [x], x);
    f.accumulate(x, 1)?;
    let pipeline = Pipeline::new([&f])?;
    let mut schedule = Schedule::new(&pipeline);
    schedule.of(&f).vectorize_by(x, 4);
    assert_eq!(pipeline.compile(&schedule, &Target::host())?.warnings().len(), 1);
    schedule.of(&f).update(0).unscheduled();
    assert_eq!(pipeline.compile(&schedule, &Target::host())?.warnings(), [""; 0]);
    Ok(())
}

#[test]
fn threads_share_compiled_code() -> Result<()> {
    let x = Var::new("x");
    let gain = Param::<i32>::new("gain");
    let compiled = crate::compile(&[&Func::new("f", [x], x * &gain)])?;
    let last = |value| compiled.set(&gain, value).run::<Buffer<i32, 1>, 1>([100])?.get([99]);
    let got =
        std::thread::scope(|scope| [1, 2, 3].map(|value| scope.spawn(move || last(value))).map(|t| t.join().unwrap()));
    assert_eq!(got, [Ok(99), Ok(198), Ok(297)]);
    Ok(())
}

#[test]
fn a_producer_can_be_placed_in_one_stage_and_folded_backwards() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let ramp = Func::new("ramp", [x, y], x + y * 10);
    let out = Func::new("out", [x, y], 1);
    out.accumulate((x, y), ramp.at((x, -y)) + ramp.at((x, 1 - y)))?;
    let pipeline = Pipeline::new([&out])?;
    let place = |update| {
        let mut schedule = Schedule::new(&pipeline);
        schedule.of(&ramp).compute_at_stage(&out, update, y).store_root().fold_storage(y, 2);
        pipeline.compile(&schedule, &Target::host())
    };
    let got: Buffer<i32, 2> = place(Some(0))?.call().run([2, 3])?;
    assert_eq!(got.as_slice()?, [11, 13, -9, -7, -29, -27]);
    assert_eq!(place(None).unwrap_err().kind(), ErrorKind::Schedule);
    Ok(())
}

#[test]
fn each_shared_loop_has_its_own_alignment() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let a = Func::new("a", [x, y], x + y);
    let b = Func::new("b", [x, y], x * y);
    let pipeline = Pipeline::new([&Func::new("out", [x, y], a.at((x, y)) + b.at((x + 2, y + 3)))])?;
    let lowered = |aligns: [Align; 2]| {
        let mut schedule = Schedule::new(&pipeline);
        schedule.of(&a).compute_root();
        schedule.of(&b).compute_root().compute_with_each(&a, None, x, [x, y].into_iter().zip(aligns));
        let compiled = pipeline.compile(&schedule, &Target::host())?;
        assert_eq!(compiled.call().run::<Buffer<i32, 2>, 2>([2, 2])?.as_slice()?, [6, 10, 9, 14]);
        Ok::<_, Error>(compiled.lowered())
    };
    assert_ne!(lowered([Align::Start, Align::Coordinates])?, lowered([Align::Coordinates, Align::Start])?);
    Ok(())
}

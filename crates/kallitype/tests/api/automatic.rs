//! Automatic schedules from Rust.

use std::time::Duration;

use kallitype::*;

struct Smoothing {
    image: Input<f32, 2>,
    means: Func,
    pipeline: Pipeline,
}

/// Each pixel's neighbourhood, less the mean of its row.
fn smoothing() -> Result<Smoothing> {
    let [x, y] = vars(["x", "y"]);
    let image = Input::<f32, 2>::new("image");
    let padded = image.extend(Boundary::RepeatEdge);
    let row = RDom::new("row", [(0, image.width())]);
    let [r] = row.vars();
    let means = Func::new("means", [y], row.sum(image.at((&r, y))) / image.width());
    let across = Func::new("across", [x, y], (-2..=2).map(|i| padded.at((x + i, y)).abs().sqrt()).sum::<Expr>());
    let out = Func::new("out", [x, y], (-2..=2).map(|i| across.at((x, y + i))).sum::<Expr>() - means.at(y));
    Ok(Smoothing { image, means, pipeline: Pipeline::new([&out])? })
}

fn check_values(Smoothing { image, pipeline, .. }: &Smoothing, schedule: &Schedule, target: &Target) -> Result<()> {
    let fast = pipeline.compile(schedule, target)?;
    let plain = pipeline.compile(&Schedule::new(pipeline), target)?;
    for size in [[1, 1], [150, 70]] {
        let values = Buffer::from_fn(size, |[x, y]| ((x * 7 + y * 13) % 31) as f32)?;
        let run = |compiled: &Compiled| compiled.bind(image, &values).run::<Buffer<f32, 2>, 2>(size);
        let got = run(&fast)?;
        let expected = run(&plain)?;
        assert!(got.as_slice()?.iter().zip(expected.as_slice()?).all(|(a, b)| (a - b).abs() < 1e-3), "{size:?}");
    }
    Ok(())
}

#[test]
fn it_is_right_at_other_sizes_and_can_be_saved() -> Result<()> {
    let filter = smoothing()?;
    let target = Target::from_environment()?;
    let schedule = Schedule::auto(&filter.pipeline, &target, [1920, 1080])?;
    check_values(&filter, &schedule, &target)?;
    let (loaded, again) = Pipeline::load(&filter.pipeline.save(&schedule)?)?;
    assert_eq!(loaded.loop_nest(&again, &target)?, filter.pipeline.loop_nest(&schedule, &target)?);
    Ok(())
}

#[test]
fn it_keeps_what_is_scheduled_and_refuses_a_size_of_another_rank() -> Result<()> {
    let filter = smoothing()?;
    let target = Target::host();
    let mut given = Schedule::new(&filter.pipeline);
    given.of(&filter.means).compute_root().unroll_by(filter.means.vars()?[0], 3);
    let mut completed = given.complete(&target, [1920, 1080])?;
    assert!(completed.source().unwrap().contains("// means: left as it was scheduled"));
    check_values(&filter, &completed, &target)?;
    completed.of(&filter.means).store_in(Memory::Heap);
    assert_eq!(completed.source(), None);
    assert_eq!(given.complete(&target, [5]).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn tuning_gives_a_right_schedule_and_leaves_the_outputs_alone() -> Result<()> {
    let filter = smoothing()?;
    let target = Target::host();
    let given = Schedule::new(&filter.pipeline);
    let photo = Buffer::from_fn([40, 30], |[x, y]| (x * y) as f32)?;
    let mut output = Buffer::from_fn([40, 30], |_| 7f32)?;
    let time = Duration::from_millis(300);
    let mut lines = Vec::new();
    let tuning = given.autotune(&target).bind(&filter.image, &photo).progress(|line| lines.push(line.to_owned()));
    let tuned = tuning.run(&mut output, time)?;
    // The compile cache may know the winner from an earlier run of the tests.
    assert!(
        ["kept schedule", "using schedule"].iter().any(|start| lines.last().unwrap().starts_with(start)),
        "{lines:?}"
    );
    assert!(lines.iter().all(|line| !line.contains("left out")), "{lines:?}");
    assert!(output.as_slice()?.iter().all(|value| *value == 7.0));
    assert!(tuned.source().unwrap().contains("schedule.of(&out)"));
    check_values(&filter, &tuned, &target)?;

    let stray = Param::<i32>::new("stray");
    let refusal = given.autotune(&target).bind(&filter.image, &photo).set(&stray, 1).run(&mut output, time);
    assert!(refusal.unwrap_err().message().contains("does not use the parameter stray"));
    assert!(given.autotune(&target).run(&mut output, Duration::ZERO).unwrap_err().message().contains("positive"));
    Ok(())
}

/// `automatic_source.rs` is what the scheduler printed. When it chooses otherwise, paste the new text there.
#[test]
fn its_source_compiles_and_gives_the_same_loops() -> Result<()> {
    let Smoothing { pipeline, .. } = smoothing()?;
    let target = "arm-64-linux".parse()?;
    let automatic = Schedule::auto(&pipeline, &target, [1920, 1080])?;
    let source = automatic.source().unwrap();
    let pasted = include_str!("automatic_source.rs");
    assert!(pasted.contains(source), "{source}");
    let typed: fn(&Pipeline, &mut Schedule) -> Result<()> = include!("automatic_source.rs");
    let mut schedule = Schedule::new(&pipeline);
    typed(&pipeline, &mut schedule)?;
    let lines = |schedule| pipeline.loop_nest(schedule, &target).map(|nest| nest.lines().count());
    assert_eq!(lines(&schedule)?, lines(&automatic)?);
    Ok(())
}

/// Likewise `layer_source.rs`.
#[test]
fn so_does_that_of_a_product_with_packed_factors() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let [rows, weights] = ["rows", "weights"].map(Input::<i8, 2>::new);
    let depth = RDom::new("k", [(0, 256)]);
    let [k] = depth.vars();
    let total = depth.sum(rows.at((&k, y)).cast::<i32>() * weights.at((&k, x)).cast::<i32>());
    let pipeline = Pipeline::new([&Func::new("layer", [x, y], total.max(0))])?;
    let target = "arm-64-linux-arm_dot_prod".parse()?;
    let automatic = Schedule::auto(&pipeline, &target, [512, 512])?;
    let source = automatic.source().unwrap();
    assert!(source.contains("pack_factors") && include_str!("layer_source.rs").contains(source), "{source}");

    #[expect(unused_variables, reason = "a factor that stays inlined is named too")]
    let typed: fn(&Pipeline, &mut Schedule) -> Result<()> = include!("layer_source.rs");
    let mut schedule = Schedule::new(&pipeline);
    typed(&pipeline, &mut schedule)?;
    let lines = |schedule| pipeline.loop_nest(schedule, &target).map(|nest| nest.lines().count());
    assert_eq!(lines(&schedule)?, lines(&automatic)?);
    Ok(())
}

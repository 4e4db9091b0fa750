//! Each mistake gets its cause and the line that made it, writes nothing, and leaves the process running.

use kallitype::ErrorKind::{Algorithm, Argument, Run, Schedule as BadSchedule};
use kallitype::*;

use crate::{Blur, compile, fails};

#[test]
fn a_faulty_expression_is_reported_with_its_own_line() {
    let x = Var::new("x");
    let bytes = Input::<u8, 1>::new("bytes");
    let line = line!() + 1;
    let too_large = bytes.at(x) + 300;
    let later = Func::new("later", [x], (too_large * 2).sqrt());
    fails(Pipeline::new([&Func::new("out", [x], later.at(x))]), Algorithm, "300", line);
    fails((2 << Expr::from(0.5)).ty(), Algorithm, "integers", line!());
    fails(select(x, 1, 2).ty(), Algorithm, "bool", line!());
}

#[test]
fn wrong_ranks_and_types_in_definitions() {
    let [x, y] = vars(["x", "y"]);
    let plane = Input::<f32, 2>::new("plane");
    let f = Func::new("f", [x], x);
    let pair = Func::new("pair", [x], (x, x));
    fails(plane.at(x).ty(), Algorithm, "plane has 2 dimensions, but is given 1", line!());
    fails(f.at(plane.at((x, x))).ty(), Algorithm, "cast it", line!());
    fails(pair.at(x).ty(), Algorithm, "tuple_at", line!());
    fails(f.update(x, 0.5), Algorithm, "f holds int32", line!());
    fails(Func::new("g", [x], y).types(), Algorithm, "uses y", line!());
    fails(plane.shape().set_extent(2, 1), Algorithm, "no dimension 2", line!());
    fails(Pipeline::new([]), Algorithm, "at least one output", line!());
}

#[test]
fn an_update_after_use_is_refused() {
    let x = Var::new("x");
    let f = Func::new("f", [x], x);
    let _user = Func::new("g", [x], f.at(x));
    fails(f.accumulate(x, 1), Algorithm, "already used", line!());
}

#[test]
fn impossible_schedules() {
    let Blur { pipeline, across, out, x, y, .. } = Blur::new();
    let tried = |direct: &dyn Fn(&mut Schedule)| {
        let mut schedule = Schedule::new(&pipeline);
        direct(&mut schedule);
        schedule.of(&out).parallel(y);
        pipeline.compile(&schedule, &Target::host())
    };
    let z = Var::new("z");
    let stranger = Func::new("stranger", [x], x);
    fails(tried(&|s| _ = s.of(&out).vectorize(z)), BadSchedule, "z", line!());
    fails(tried(&|s| _ = s.of(&out).split(x, x, z, 0)), BadSchedule, "at least 1", line!());
    fails(tried(&|s| _ = s.of(&out).update(0).parallel(x)), BadSchedule, "update", line!());
    fails(tried(&|s| _ = s.of(&across).compute_at(&out, z)), BadSchedule, "across", line!());
    fails(tried(&|s| _ = s.of(&stranger).compute_root()), BadSchedule, "no output of the pipeline uses", line!());
    let other = Schedule::new(&Pipeline::new([&stranger]).unwrap());
    fails(pipeline.compile(&other, &Target::host()), BadSchedule, "another pipeline", line!());
}

#[test]
fn a_race_is_refused() -> Result<()> {
    let x = Var::new("x");
    let [r] = RDom::new("r", [(1, 9)]).vars();
    let scan = Func::new("scan", [x], x);
    scan.accumulate(&r, scan.at(&r - 1))?;
    let pipeline = Pipeline::new([&scan])?;
    let mut schedule = Schedule::new(&pipeline);
    let line = line!() + 1;
    schedule.of(&scan).update(0).parallel(&r);
    fails(pipeline.compile(&schedule, &Target::host()), BadSchedule, "scan", line);
    Ok(())
}

#[test]
fn arguments_that_do_not_suit() -> Result<()> {
    let x = Var::new("x");
    let gain = Param::<u8>::new("gain");
    let declared = line!() + 1;
    let source = Input::<u8, 1>::new("source");
    let defined = line!() + 1;
    let out = Func::new("out", [x], source.at(x + 1) * &gain);
    let compiled = compile(&[&out])?;
    let values = &[1, 2, 3][..];
    let mut memory = [9u8; 3];
    let call = compiled.bind(&source, values).set(&gain, 2);
    fails(call.run_into(ViewMut::from_slice([3], &mut memory)?), Argument, "source is read from 1 to 3", declared);
    assert_eq!(memory, [9; 3]);
    fails(call.run::<Buffer<f32, 1>, 1>([2]), Argument, "has type uint8", defined);
    fails(call.run::<Buffer<u8, 2>, 2>([2, 1]), Argument, "has 1 dimensions", defined);
    fails(call.run::<(Buffer<u8, 1>, Buffer<u8, 1>), 1>([2]), Argument, "1 buffers, not 2", line!());

    let run = |call: Call<'_>| call.run::<Buffer<u8, 1>, 1>([2]);
    fails(run(compiled.set(&gain, 2)), Argument, "source has no values", line!() - 1);
    fails(run(compiled.bind(&source, values)), Argument, "gain has no value", line!() - 2);
    fails(run(call.clone().bind(&Input::new("other"), values)), Argument, "does not use the input other", line!());
    fails(run(call.clone().set(&Param::new("other"), 1)), Argument, "does not use the parameter other", line!());
    assert_eq!(run(call)?.as_slice()?, [4, 6]);
    Ok(())
}

#[test]
fn requirements_and_ranges_are_checked() -> Result<()> {
    let x = Var::new("x");
    let declared = line!() + 1;
    let n = Param::<i32>::new("n");
    n.set_range(1..=9)?;
    let at_point = line!() + 1;
    let f = Func::new("f", [x], (x * &n).require(x.lt(5), "x is", x));
    let up_front = line!() + 1;
    let pipeline = Pipeline::new([&f])?.require(n.ne(7), "n is", &n)?;
    let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    let run = |value, size| compiled.set(&n, value).run::<Buffer<i32, 1>, 1>([size]);
    fails(run(10, 3), Argument, "10", declared);
    fails(run(7, 3), Argument, "n is 7", up_front);
    fails(run(2, 6), Run, "x is 5", at_point);
    assert_eq!(run(2, 3)?.as_slice()?, [0, 2, 4]);
    Ok(())
}

#[test]
fn targets_that_cannot_be_used() -> Result<()> {
    let Blur { pipeline, .. } = Blur::new();
    let host = Target::host();
    let plain = Schedule::new(&pipeline);
    fails(pipeline.compile(&plain, &"wasm-32-wasmrt".parse()?), ErrorKind::Target, "cannot run on this", line!());
    fails(pipeline.compile(&plain, &host.with("msan")?), ErrorKind::Target, "`msan`", line!());
    fails(host.with("cdua"), ErrorKind::Target, "cdua", line!());
    Ok(())
}

/// LLVM is loaded once for a process, so this test runs itself again in another.
#[test]
fn no_llvm() {
    const MISSING: &str = "/nowhere/libLLVM.so";
    if std::env::var("KALLITYPE_LLVM").is_ok_and(|path| path == MISSING) {
        return fails(compile(&[&Blur::new().out]), ErrorKind::Target, MISSING, line!());
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", "bad_input::no_llvm"]).env("KALLITYPE_LLVM", MISSING).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

//! Libraries, and the example that links one into a crate.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kallitype::*;

use crate::{Blur, fails};

#[path = "../../../../examples/rust/build.rs"]
mod example;

/// Does the work of the example's build script, if that is what started this process. A function whose names and
/// types are awkward comes with it. Elsewhere there is no target to ask Cargo for.
#[test]
fn build_script() -> Result<()> {
    if env::var_os("CARGO_CFG_TARGET_ARCH").is_none() {
        fails(Target::from_cargo(), ErrorKind::Target, "only in a build script", line!());
        return Ok(());
    }
    println!();
    example::main()?;

    let x = Var::new("x");
    let values = Input::<i64, 1>::new("self");
    let negate = Param::<bool>::new("\"); panic!(\"");
    let step = Param::<i8>::new("self");
    let each = Func::new("type", [x], select(&negate, -values.at(x + 1), values.at(x)) + &step);
    let pipeline = Pipeline::new([&each, &Func::new("2nd", [], values.at(0).gt(0))])?;
    let arguments = (&values, &negate, &step);
    let schedule = Schedule::new(&pipeline);
    let library = |name, target: &Target| pipeline.compile_library(name, arguments, &schedule, target);
    let target = Target::from_cargo()?;
    fails(library("a b", &target)?.link_into_crate(), ErrorKind::Argument, "try a_b", line!());
    fails(library("far", &"arm-64-ios".parse()?)?.link_into_crate(), ErrorKind::Target, "Cargo builds for", line!());
    library("match", &target)?.link_into_crate()
}

const AWKWARD: &str = r#"
#![deny(warnings)]
kallitype_rt::include_pipeline!("match");

fn main() {
    let call = |len: usize| {
        let mut each = vec![0; len];
        let mut first = false;
        let outcome = r#match(&[1, 2, 3][..], true, -10, &mut each[..], &mut first);
        (outcome.map_err(|error| (error.code(), error.message().to_owned())), each, first)
    };
    assert_eq!(call(2), (Ok(()), vec![-12, -13], true));
    std::thread::scope(|scope| {
        for len in 3..9 {
            scope.spawn(move || (0..100).for_each(|_| {
                let (Err((code, message)), each, first) = call(len) else { panic!("it read too far") };
                assert!(code == -4 && message.contains(&format!(" {len}")), "{code}: {message}");
                assert_eq!((each, first), (vec![0; len], false));
            }));
        }
    });
}
"#;

/// Cargo builds the example as it is, except that its build script runs the test above. That spares building the
/// compiler a second time.
#[test]
fn the_example_runs_with_the_runtime_crate_alone() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sharpen");
    let read = |file: &str| fs::read_to_string(root.join(file)).unwrap();
    let manifest = read("examples/rust/Cargo.toml").replace("../..", &root.to_string_lossy());
    let script = format!(
        "fn main() {{ assert!(std::process::Command::new({:?}).args({:?}).status().unwrap().success()) }}",
        env::current_exe().unwrap(),
        ["--exact", "ahead::build_script", "--nocapture"]
    );
    fs::create_dir_all(folder.join("src/bin")).unwrap();
    for (file, text) in [
        ("Cargo.toml", manifest.split("[build-dependencies]").next().unwrap()),
        ("Cargo.lock", &read("Cargo.lock")),
        ("build.rs", &script),
        ("src/main.rs", &read("examples/rust/src/main.rs")),
        ("src/bin/awkward.rs", AWKWARD),
    ] {
        fs::write(folder.join(file), text).unwrap();
    }
    let run = |program| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--quiet", "--offline", "--target-dir", "target", "--bin", program]).current_dir(&folder);
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let shown = run("sharpen");
    let right = "the step: [100, 80, 160, 140]\nthe dot: [10, 0, 10, 0, 90, 0, 10, 0, 10]\nerror -10: ";
    assert!(shown.starts_with(right) && shown.contains("amount"), "{shown}");
    run("awkward");
}

#[test]
fn a_library_needs_all_its_arguments_and_like_fallbacks() -> Result<()> {
    let Blur { image, pipeline, .. } = Blur::new();
    let schedule = Schedule::new(&pipeline);
    let host = Target::host();
    let missing = pipeline.compile_library("blur", (), &schedule, &host).unwrap_err();
    assert!(missing.message().contains("image, which is not in the list"), "{missing}");

    let library = |target: &str| pipeline.compile_library("blur", &image, &schedule, &target.parse()?);
    fails(library("x86-64-linux")?.or(library("arm-64-linux")?), ErrorKind::Target, "architecture", line!());
    let both = library("x86-64-linux-avx2")?.or(library("x86-64-linux")?)?;
    assert!(both.emit(Format::StaticLibrary)?.starts_with(b"!<arch>"));
    assert_eq!(library("host")?.emit(Format::CSource)?, library("host")?.emit(Format::CSource)?);
    fails(Library::runtime(&host)?.link_into_crate(), ErrorKind::Argument, "no function", line!());
    Ok(())
}

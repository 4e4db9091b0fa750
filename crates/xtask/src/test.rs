//! Runs the linters and every test. Installing goes on while Cargo builds, and then the suites share the cores.

use std::process::Command;
use std::{env, thread};

use crate::setup::{self, SOFTWARE_GPUS, TOOLS, TORCH_PYTHON};
use crate::shell::{Result, command, conclude, run, run_together};

const RUST_TESTS: &str = "cargo test --workspace --no-fail-fast";
const PYTHON_TESTS: &str = ".venv/bin/pytest --quiet --ignore-glob python/tests/test_torch*";
const LINTERS: [&str; 6] = [
    "cargo clippy --workspace --all-targets --keep-going -- --deny warnings",
    ".venv/bin/mypy python/kallitype",
    "cargo fmt --all --check",
    ".venv/bin/ruff check",
    ".venv/bin/ruff format --check",
    ".venv/bin/python crates/xtask/notices.py --check",
];

pub fn lint() -> Result {
    setup::python_tools()?;
    conclude(run_together(LINTERS.map(command).into()))
}

pub fn test() -> Result {
    let (built, torch) = thread::scope(|scope| {
        scope.spawn(|| {
            let needs = SOFTWARE_GPUS.iter().chain(TOOLS);
            setup::debian(needs).unwrap_or_else(|cause| eprintln!("could not install Debian's packages: {cause}"));
        });
        let [python, torch] = [setup::python_tools, setup::torch].map(|install| scope.spawn(install));
        let rust_tests = run(command(RUST_TESTS).arg("--no-run"));
        let [python, torch] = [python, torch].map(|thread| thread.join().expect("installing does not panic"));
        let wheel = python.and_then(|()| setup::test_wheel()).and_then(|wheel| {
            let mut pythons = [".venv/bin/python"].into_iter().chain(torch.is_ok().then_some(TORCH_PYTHON));
            pythons.try_for_each(|python| setup::install(python, &wheel))
        });
        ([rust_tests, wheel], torch)
    });

    let missing = SOFTWARE_GPUS.iter().chain(TOOLS).filter(|need| !need.is_installed());
    let mut skipped: Vec<_> = missing
        .map(|need| format!("skipped the tests of {}: they need Debian's {}", need.name, need.packages.join(" ")))
        .collect();
    let ptxas = setup::ptxas();
    if ptxas.is_none() {
        skipped.push("skipped the checks of PTX: NVIDIA's ptxas is not available for this system".into());
    }
    if let Err(cause) = &torch {
        skipped.push(format!("skipped the tests of PyTorch: {cause}"));
    }
    let summary = skipped.join("\n");
    if !skipped.is_empty() && env::var("CI").is_ok_and(|ci| ci == "true") {
        return Err(format!("{summary}\nin CI nothing may be skipped").into());
    }

    let on = |target: &str, line: &str| -> Command {
        let mut command = command(line);
        command.env("HL_JIT_TARGET", target).envs(ptxas.iter().map(|path| ("KALLITYPE_PTXAS", path)));
        command
    };
    let gpus: Vec<_> = SOFTWARE_GPUS.iter().filter(|gpu| gpu.is_installed()).map(|gpu| gpu.name).collect();
    let [has_rust_tests, has_wheel] = built.each_ref().map(Result::is_ok);
    // The longest come first. Clippy holds Cargo's lock, so what follows it should not need Cargo.
    let mut jobs = Vec::new();
    jobs.extend(has_rust_tests.then(|| on("host", RUST_TESTS)));
    jobs.extend(has_wheel.then(|| on("host", PYTHON_TESTS)));
    let with_torch =
        format!("{TORCH_PYTHON} -m pytest --quiet python/tests/test_torch.py python/tests/test_torch_transforms.py");
    jobs.extend((has_wheel && torch.is_ok()).then(|| on("host", &with_torch)));
    let on_gpus = format!("{RUST_TESTS} --test property --example enhance schedule");
    jobs.extend(gpus.iter().filter(|_| has_rust_tests).map(|gpu| on(gpu, &on_gpus)));
    jobs.extend(LINTERS.map(command));
    jobs.extend(gpus.iter().filter(|_| has_wheel).map(|gpu| on(gpu, PYTHON_TESTS)));
    jobs.extend(has_wheel.then(|| command(".venv/bin/python crates/xtask/installed.py")));

    let outcomes = run_together(jobs);
    eprintln!("\n{summary}");
    conclude(built.into_iter().chain(outcomes)).inspect(|()| eprintln!("all that ran passed"))
}

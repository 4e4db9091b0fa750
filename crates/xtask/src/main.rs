//! The project's chores, run as `cargo xtask TASK`.

mod bench;
mod setup;
mod shell;

use std::env;
use std::process::ExitCode;

use shell::{Result, command, run};

const USAGE: &str = "\
usage: cargo xtask TASK

  test          set up this machine, then run the linters and every test
  lint          run the linters alone
  bench [ARGS]  measure a release build beside Halide; see benchmarks/README.md
  fuzz [ARGS]   compare random pipelines and schedules with the interpreter; see `fuzz --help`";

fn main() -> ExitCode {
    let args: Vec<_> = env::args().skip(1).collect();
    let Err(cause) = perform(&args.iter().map(String::as_str).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("\n{cause}");
    ExitCode::FAILURE
}

fn perform(args: &[&str]) -> Result {
    env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
    match args {
        ["test"] => test(),
        ["lint"] => setup::python_tools().and_then(|()| conclude(lint())),
        ["bench", rest @ ..] => bench::bench(rest),
        ["fuzz", rest @ ..] => {
            run(command("cargo run --release --package kallitype-fuzz --all-features --").args(rest))
        }
        _ => Err(USAGE.into()),
    }
}

/// Every check runs, whatever came of the others, so that one run shows all that is wrong.
fn conclude(outcomes: Vec<Result>) -> Result {
    let failures: Vec<_> = outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.to_string())).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

fn lint() -> Vec<Result> {
    let linters = [
        "cargo fmt --all --check",
        ".venv/bin/ruff check",
        ".venv/bin/ruff format --check",
        ".venv/bin/mypy python/kallitype",
        "cargo clippy --workspace --all-targets --keep-going -- --deny warnings",
    ];
    linters.map(|line| run(&mut command(line))).into()
}

fn test() -> Result {
    setup::python_tools()?;
    let mut skipped = Vec::new();
    if let Err(cause) = setup::software_gpus() {
        eprintln!("could not install GPU drivers: {cause}");
    }
    let (gpus, missing): (Vec<_>, Vec<_>) = setup::SOFTWARE_GPUS.iter().partition(|gpu| gpu.is_installed());
    for gpu in missing {
        skipped.push(format!("tests on {}: they need Debian's {}", gpu.target, gpu.packages.join(" ")));
    }
    let ptxas = setup::ptxas();
    if ptxas.is_none() {
        skipped.push("checks of PTX: NVIDIA's ptxas is not available for this system".into());
    }
    let summary = skipped.iter().map(|what| format!("skipped {what}")).collect::<Vec<_>>().join("\n");
    if !skipped.is_empty() && env::var("CI").is_ok_and(|ci| ci == "true") {
        return Err(format!("{summary}\nin CI nothing may be skipped").into());
    }

    let on = |target: &str, line: &str| {
        run(command(line).env("HL_JIT_TARGET", target).envs(ptxas.iter().map(|path| ("KALLITYPE_PTXAS", path))))
    };
    let mut outcomes = lint();
    outcomes.push(on("host", "cargo test --workspace --no-fail-fast"));
    for gpu in &gpus {
        outcomes.push(on(gpu.target, "cargo test --workspace --no-fail-fast --test property --example enhance"));
    }
    match setup::wheel() {
        Ok(()) => {
            let targets = ["host"].into_iter().chain(gpus.iter().map(|gpu| gpu.target));
            outcomes.extend(targets.map(|target| on(target, ".venv/bin/pytest --quiet")));
        }
        failure => outcomes.push(failure),
    }
    eprintln!("\n{summary}");
    conclude(outcomes).inspect(|()| eprintln!("all that ran passed"))
}

//! The project's chores, run as `cargo xtask TASK`.

mod bench;
mod cross;
mod install;
mod package;
mod setup;
mod shell;
mod test;

use std::env;
use std::process::ExitCode;

use shell::{Result, command, run};

const USAGE: &str = "\
usage: cargo xtask TASK

  test          set up this machine, then run the linters and every test
  lint          run the linters alone
  python        build the Python package as the tests do, and install it in .venv
  install --prefix DIR
                build the library for C++ programs, and put it there with its headers and CMake package
  package       install the last commit as users do, outside the checkout: by pip, by Cargo, and as crates
  bench [ARGS]  measure a release build beside Halide; see benchmarks/README.md
  cross [ARGS]  run code for other processors under qemu-user and Node; see docs/ahead-of-time.md
  fit [ARGS]    fit the automatic scheduler's cost models to timings; see `fit --help`
  fuzz [ARGS]   compare random pipelines and schedules with the interpreter; see `fuzz --help`";

fn main() -> ExitCode {
    let args: Vec<_> = env::args().skip(1).collect();
    let Err(cause) = perform(&args.iter().map(String::as_str).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("\n{cause}");
    ExitCode::FAILURE
}

fn perform(args: &[&str]) -> Result {
    let callers_folder = env::current_dir()?;
    env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
    match args {
        ["test"] => test::test(),
        ["lint"] => test::lint(),
        ["python"] => setup::python_package(),
        ["install", "--prefix", prefix] => install::install(&callers_folder.join(prefix)),
        ["package"] => package::package(),
        ["bench", rest @ ..] => bench::bench(rest),
        ["cross", rest @ ..] => cross::cross(rest),
        ["fuzz", rest @ ..] => {
            run(command("cargo run --release --package kallitype-fuzz --all-features --").args(rest))
        }
        ["fit", rest @ ..] => run(command("cargo run --release --package kallitype-fit --").args(rest)),
        _ => Err(USAGE.into()),
    }
}

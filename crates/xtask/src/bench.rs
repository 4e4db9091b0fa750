//! Runs the benchmarks on a release wheel, in an environment of their own that also has Halide.

use crate::setup;
use crate::shell::{Result, command, run};

const ENVIRONMENT: &str = "target/bench-venv";

pub fn bench(args: &[&str]) -> Result {
    setup::environment(ENVIRONMENT, "benchmarks/requirements.txt")?;
    let python = format!("{ENVIRONMENT}/bin/python");
    setup::install(&python, &setup::wheel(ENVIRONMENT, "--release")?)?;
    run(command(&format!("{python} benchmarks/bench.py")).args(args).env_remove("PYTHONPATH"))
}

//! Runs the benchmarks on a release wheel, in an environment of their own that also has Halide.

use crate::setup;
use crate::shell::{Result, command, run};

const ENVIRONMENT: &str = "target/bench-venv";

pub fn bench(args: &[&str]) -> Result {
    setup::environment(ENVIRONMENT, "benchmarks/requirements.txt")?;
    setup::install_wheel(ENVIRONMENT, "--release")?;
    run(command(&format!("{ENVIRONMENT}/bin/python benchmarks/bench.py")).args(args).env_remove("PYTHONPATH"))
}

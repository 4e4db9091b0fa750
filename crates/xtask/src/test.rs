//! Runs the linters and every test. Installing goes on while Cargo builds, and then the suites share the cores.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use crate::setup::{self, SOFTWARE_GPUS, TOOLS, TORCH_PYTHON};
use crate::shell::{Result, command, conclude, run, run_together};

const RUST_TESTS: &str = "cargo test --workspace --no-fail-fast";
const PYTHON_TESTS: &str = ".venv/bin/pytest --quiet --ignore-glob python/tests/test_torch* \
    --ignore python/tests/test_jit_libraries.py --ignore python/tests/test_cpp.py";
const CPP_TESTS: &str = ".venv/bin/pytest --quiet python/tests/test_cpp.py";
/// Once JAX has started its threads, it warns of every fork, so it gets a process of its own.
const JAX_TESTS: &str = ".venv/bin/pytest --quiet python/tests/test_jit_libraries.py";
const TORCH_TESTS: &str =
    "python/tests/test_torch.py python/tests/test_torch_transforms.py python/tests/test_torch_jit.py";
const LINTERS: [&str; 6] = [
    "cargo clippy --workspace --all-targets --keep-going -- --deny warnings",
    ".venv/bin/mypy python/kallitype",
    "cargo fmt --all --check",
    ".venv/bin/ruff check",
    ".venv/bin/ruff format --check",
    ".venv/bin/python crates/xtask/notices.py --check",
];
const CPP_FOLDERS: [&str; 3] = ["cpp", "crates/c/tests/cpp", "examples/cpp"];
/// These include headers that exist only once a generator has run, so clang-tidy cannot read them.
const CALLERS_OF_LIBRARIES: [&str; 2] = ["crates/c/tests/cpp/libraries.cpp", "examples/cpp/main.cpp"];

pub fn lint() -> Result {
    setup::python_tools()?;
    conclude(run_together(linters()))
}

fn linters() -> Vec<Command> {
    let mut format = command(".venv/bin/clang-format --dry-run --Werror");
    let mut tidy = command(".venv/bin/clang-tidy --quiet");
    for file in CPP_FOLDERS.iter().flat_map(|folder| files_in(Path::new(folder))) {
        let is_source = file.extension().is_some_and(|ending| ending == "cpp");
        if is_source || file.extension().is_some_and(|ending| ending == "h") {
            format.arg(&file);
        }
        if is_source && !CALLERS_OF_LIBRARIES.iter().any(|caller| file == Path::new(caller)) {
            tidy.arg(&file);
        }
    }
    tidy.args(["--", "-std=c++17", "-Icpp/include"]);
    LINTERS.map(command).into_iter().chain([tidy, format]).collect()
}

/// At any depth, and without links.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().expect("the checkout has the folder").flatten() {
        let path = entry.path();
        if path.is_dir() {
            files.extend(files_in(&path));
        } else if !path.is_symlink() {
            files.push(path);
        }
    }
    files
}

pub fn test() -> Result {
    let prepared = Prepared::new();
    let skipped = prepared.skipped().join("\n");
    if !skipped.is_empty() && env::var("CI").is_ok_and(|ci| ci == "true") {
        return Err(format!("{skipped}\nin CI nothing may be skipped").into());
    }
    let outcomes = run_together(prepared.jobs());
    eprintln!("\n{skipped}");
    conclude([prepared.rust_tests, prepared.wheel].into_iter().chain(outcomes))?;
    eprintln!("all that ran passed");
    Ok(())
}

/// What came of building and installing.
struct Prepared {
    rust_tests: Result,
    wheel: Result,
    torch: Result,
    ptxas: Option<PathBuf>,
}

impl Prepared {
    fn new() -> Self {
        thread::scope(|scope| {
            scope.spawn(|| {
                if let Err(cause) = setup::debian(SOFTWARE_GPUS.iter().chain(TOOLS)) {
                    eprintln!("could not install Debian's packages: {cause}");
                }
            });
            let python_tools = scope.spawn(setup::python_tools);
            let torch = scope.spawn(setup::torch);
            let rust_tests = run(command(RUST_TESTS).arg("--no-run"));
            let python_tools = python_tools.join().expect("installing does not panic");
            let torch = torch.join().expect("installing does not panic");
            let wheel = python_tools.and_then(|()| install_wheel(torch.is_ok()));
            Self { rust_tests, wheel, torch, ptxas: setup::ptxas() }
        })
    }

    /// A line on each kind of test that cannot run here.
    fn skipped(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for need in SOFTWARE_GPUS.iter().chain(TOOLS).filter(|need| !need.is_installed()) {
            lines.push(format!("skipped the tests of {}: they need Debian's {}", need.name, need.packages.join(" ")));
        }
        if self.ptxas.is_none() {
            lines.push("skipped the checks of PTX: NVIDIA's ptxas is not available for this system".into());
        }
        if let Err(cause) = &self.torch {
            lines.push(format!("skipped the tests of PyTorch: {cause}"));
        }
        lines
    }

    /// The longest come first. Clippy holds Cargo's lock, so what follows it should not need Cargo.
    fn jobs(&self) -> Vec<Command> {
        let gpus: Vec<_> = SOFTWARE_GPUS.iter().filter(|gpu| gpu.is_installed()).map(|gpu| gpu.name).collect();
        let mut jobs = Vec::new();
        if self.rust_tests.is_ok() {
            jobs.push(self.on("host", RUST_TESTS));
        }
        if self.wheel.is_ok() {
            jobs.extend([PYTHON_TESTS, CPP_TESTS, JAX_TESTS].map(|line| self.on("host", line)));
        }
        if self.wheel.is_ok() && self.torch.is_ok() {
            jobs.push(self.on("host", &format!("{TORCH_PYTHON} -m pytest --quiet {TORCH_TESTS}")));
        }
        if self.rust_tests.is_ok() {
            let line = format!("{RUST_TESTS} --test property --example enhance schedule");
            jobs.extend(gpus.iter().map(|gpu| self.on(gpu, &line)));
        }
        jobs.extend(linters());
        if self.wheel.is_ok() {
            jobs.extend(gpus.iter().map(|gpu| self.on(gpu, PYTHON_TESTS)));
            jobs.push(command(".venv/bin/python crates/xtask/installed.py"));
        }
        jobs
    }

    /// A command that tests on a target.
    fn on(&self, target: &str, line: &str) -> Command {
        let mut command = command(line);
        command.env("HL_JIT_TARGET", target);
        if let Some(ptxas) = &self.ptxas {
            command.env("KALLITYPE_PTXAS", ptxas);
        }
        command
    }
}

fn install_wheel(has_torch: bool) -> Result {
    let wheel = setup::test_wheel()?;
    setup::install(".venv/bin/python", &wheel)?;
    if has_torch {
        setup::install(TORCH_PYTHON, &wheel)?;
    }
    Ok(())
}

//! Installs the last commit in each way that users do, in a temporary folder, and runs a pipeline from each.

use std::path::Path;
use std::process::{self, Command};
use std::{env, fs};

use crate::shell::{Result, command, conclude, output, run};

const PROGRAM: &str = r#"
use kallitype::{Func, Pipeline, Schedule, Target, vars};

fn main() -> Result<(), kallitype::Error> {
    let [x] = vars(["x"]);
    let squares = Pipeline::new([&Func::new("squares", [x], x * x)])?;
    let compiled = squares.compile(&Schedule::new(&squares), &Target::host())?;
    let result: kallitype::Buffer<i32, 1> = compiled.call().run([5])?;
    assert_eq!(result.as_slice()?, [0, 1, 4, 9, 16]);
    Ok(())
}
"#;

pub fn package() -> Result {
    let root = env::current_dir()?;
    let folder = env::temp_dir().join(format!("kallitype-package-{}", process::id()));
    fs::create_dir(&folder)?;
    env::set_current_dir(&folder)?;
    let url = format!("file://{}", root.display());
    let outcome = conclude([wheel(&root, &url), git_dependency(&url), crates(&url)]);
    fs::remove_dir_all(&folder)?;
    outcome?;
    eprintln!("\nthe wheel, a Cargo git dependency and every packaged crate work");
    Ok(())
}

/// A command whose Cargo builds third-party crates only once for all the checks.
fn building(line: &str) -> Result<Command> {
    let mut command = command(line);
    command.env("CARGO_TARGET_DIR", env::current_dir()?.join("target"));
    Ok(command)
}

/// `pip install git+URL` is these two steps. The second, and the run, have no Rust on their path.
fn wheel(root: &Path, url: &str) -> Result {
    run(&mut command("python3 -m venv venv"))?;
    run(building("venv/bin/pip wheel --quiet --wheel-dir wheels")?.arg(format!("git+{url}")))?;
    let without_rust = |command: &mut Command| run(command.env_clear().env("PATH", ""));
    without_rust(&mut command("venv/bin/pip install --quiet --no-index --find-links wheels kallitype"))?;
    without_rust(command("venv/bin/python").arg(root.join("crates/xtask/installed.py")))?;
    suits_pypi()
}

/// Maturin looks only at the module when it picks a tag, and `auditwheel` at LLVM too.
fn suits_pypi() -> Result {
    let mut names = fs::read_dir("wheels")?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let name = names.find(|name| name.starts_with("kallitype-")).ok_or("pip built no wheel")?;
    let tag = name.trim_end_matches(".whl").rsplit('-').next().unwrap_or_default();
    run(&mut command("venv/bin/pip install --quiet auditwheel twine"))?;
    run(&mut command(&format!("venv/bin/twine check --strict wheels/{name}")))?;
    let report = output(&mut command(&format!("venv/bin/auditwheel show wheels/{name}"))).unwrap_or_default();
    if report.contains(&format!("\"{tag}\"")) {
        Ok(())
    } else {
        Err(format!("auditwheel does not confirm {tag}:\n{report}").into())
    }
}

fn git_dependency(url: &str) -> Result {
    run(&mut command("cargo new --quiet --vcs none user"))?;
    fs::write("user/src/main.rs", PROGRAM)?;
    run(command("cargo add --quiet kallitype --git").arg(url).current_dir("user"))?;
    run(building("cargo run --quiet")?.env("KALLITYPE_CACHE_MIB", "0").current_dir("user"))
}

/// Cargo builds each packaged crate against the packaged forms of the others.
fn crates(url: &str) -> Result {
    run(command("git clone --quiet").args([url, "clone"]))?;
    run(building("cargo package --quiet --workspace")?.current_dir("clone"))?;
    for entry in fs::read_dir("target/package")? {
        let unpacked = entry?.path();
        let is_published =
            fs::read_to_string(unpacked.join("Cargo.toml")).is_ok_and(|it| !it.contains("publish = false"));
        let lacks = ["README.md", "LICENSE-MIT", "LICENSE-APACHE"].into_iter().find(|it| !unpacked.join(it).exists());
        if let Some(file) = lacks.filter(|_| is_published) {
            return Err(format!("{} has no {file}", unpacked.display()).into());
        }
    }
    Ok(())
}

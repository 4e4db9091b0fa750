//! Puts the files for C++ and the toolchain's LLVM where maturin takes them into the wheel; see `include` in pyproject.toml.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var_os(name).expect("Cargo sets this");
    #[cfg(unix)]
    {
        let link = Path::new(&variable("OUT_DIR")).join("cpp");
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        std::os::unix::fs::symlink(Path::new(&variable("CARGO_MANIFEST_DIR")).join("../../cpp"), link)?;
    }
    let sysroot = Command::new(variable("RUSTC")).args(["--print", "sysroot"]).output()?.stdout;
    let libraries = Path::new(String::from_utf8_lossy(&sysroot).trim()).join("lib").read_dir()?;
    let llvm = libraries.flatten().find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."));
    let Some(llvm) = llvm.filter(|_| variable("HOST") == variable("TARGET")) else {
        println!("cargo::warning=this toolchain has no LLVM for the target, so the package will need the system's");
        return Ok(());
    };
    let copy = Path::new(&variable("OUT_DIR")).join(llvm.file_name());
    // A link saves 200 MB, where the two are on one file system.
    if !copy.exists() && fs::hard_link(llvm.path(), &copy).is_err() {
        fs::copy(llvm.path(), &copy)?;
    }
    Ok(())
}

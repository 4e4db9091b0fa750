//! Makes a prefix for C++ programs that needs neither Python nor Rust.

use std::fs;
use std::path::Path;

use crate::shell::{Result, command, output, run};

pub fn install(prefix: &Path) -> Result {
    run(&mut command("cargo build --release --package kallitype-c --features wgpu"))?;
    fs::create_dir_all(prefix)?;
    run(command("cp --recursive --dereference cpp/.").arg(prefix))?;

    let libraries = prefix.join("lib");
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    // A program may be running with the old file, so that is removed and not written over.
    let copy = |from: &Path, to: &Path| run(command("cp --remove-destination").args([from, to]));
    copy(&Path::new(&target).join("release/libkallitype_c.so"), &libraries.join("libkallitype.so"))?;
    run(command("ln --symbolic --force libkallitype.so").arg(libraries.join("libHalide.so")))?;
    let sysroot = output(&mut command("rustc --print sysroot")).ok_or("rustc does not name its folder")?;
    for entry in Path::new(&sysroot).join("lib").read_dir()?.flatten() {
        if entry.file_name().to_string_lossy().starts_with("libLLVM.so.") {
            copy(&entry.path(), &libraries)?;
        }
    }
    eprintln!("\nbuild with -DCMAKE_PREFIX_PATH={}", prefix.display());
    Ok(())
}

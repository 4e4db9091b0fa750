//! Records where the Rust toolchain is, so that finding its LLVM starts no process at run time.

use std::process::Command;

fn main() {
    let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(rustc).args(["--print", "sysroot"]).output().expect("Cargo names a working rustc");
    println!("cargo::rustc-env=KALLITYPE_BUILD_SYSROOT={}", String::from_utf8_lossy(&output.stdout).trim());
    println!("cargo::rerun-if-changed=build.rs");
}

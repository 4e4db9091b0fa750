//! Finds LLVM and loads it, once per process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use kallitype_ir::{Result, error};
use libloading::Library;

use crate::api::Api;

/// The oldest release that reads the IR this crate writes.
const OLDEST_VERSION: u32 = 21;
/// The newest release whose file name is looked for among the system's libraries.
const NEWEST_VERSION: u32 = 26;
const BACK_ENDS: [&str; 8] = ["X86", "AArch64", "NVPTX", "ARM", "RISCV", "PowerPC", "Mips", "WebAssembly"];

static FIRST_FOLDER: OnceLock<PathBuf> = OnceLock::new();
static LOADED: OnceLock<Result<Api>> = OnceLock::new();

/// Names a folder in which to look for LLVM before the Rust toolchain and the system. `KALLITYPE_LLVM` still comes
/// first. Only the first call counts, and only if nothing has been compiled yet.
pub fn search_first(folder: impl Into<PathBuf>) {
    FIRST_FOLDER.get_or_init(|| folder.into());
}

pub fn llvm() -> Result<&'static Api> {
    LOADED.get_or_init(|| find(std::env::var_os("KALLITYPE_LLVM").map(PathBuf::from))).as_ref().map_err(Clone::clone)
}

fn find(named: Option<PathBuf>) -> Result<Api> {
    if let Some(path) = named.filter(|path| !path.as_os_str().is_empty()) {
        let file = libraries_in(&path).into_iter().next().unwrap_or_else(|| path.clone());
        return load(&file).map_err(|cause| {
            error!(
                Target,
                "KALLITYPE_LLVM is {}, which is not a usable LLVM library: {cause}. Name the shared library of LLVM \
                 {OLDEST_VERSION} or later, or unset the variable",
                path.display()
            )
        });
    }
    let built_with = Path::new(env!("KALLITYPE_BUILD_SYSROOT")).join("lib");
    let folders = FIRST_FOLDER.get().cloned().into_iter().chain([built_with]);
    let folders = folders.chain(std::iter::once_with(installed_toolchain).flatten());
    let mut refused = String::new();
    for path in folders.flat_map(|folder| libraries_in(&folder)).chain(system_names()) {
        match load(&path) {
            Ok(api) => return Ok(api),
            Err(cause) if path.is_absolute() => refused += &format!("\n  {}: {cause}", path.display()),
            Err(_) => {}
        }
    }
    Err(error!(
        Target,
        "compiling needs the shared library of LLVM {OLDEST_VERSION} or later, and none was found. The Rust toolchain \
         has one on x86-64 Linux; elsewhere install the system's LLVM. KALLITYPE_LLVM can name the file{refused}"
    ))
}

fn installed_toolchain() -> Option<PathBuf> {
    let output = Command::new("rustc").args(["--print", "sysroot"]).output().ok()?;
    output.status.success().then(|| Path::new(String::from_utf8_lossy(&output.stdout).trim()).join("lib"))
}

/// The largest comes first, because a linker script can stand beside the library under a similar name.
fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named_so = |name: &str| name.starts_with("libLLVM") && !name.ends_with(".a") || name == "LLVM-C.dll";
    let mut paths: Vec<_> =
        entries.filter(|entry| named_so(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().map_or(0, |file| file.len())));
    paths
}

fn system_names() -> impl Iterator<Item = PathBuf> {
    let numbered = (OLDEST_VERSION..=NEWEST_VERSION).rev();
    let numbered = numbered.flat_map(|version| [format!("libLLVM.so.{version}.1"), format!("libLLVM-{version}.so")]);
    numbered.chain(["libLLVM.so", "libLLVM.dylib", "LLVM-C.dll"].map(String::from)).map(PathBuf::from)
}

fn load(path: &Path) -> Result<Api, String> {
    // SAFETY: a library that is named as LLVM, and has all of its functions, is taken to be LLVM.
    let api =
        unsafe { Library::new(path).and_then(|library| Api::bind(library)) }.map_err(|cause| cause.to_string())?;
    let mut major = 0;
    let mut minor = 0;
    let mut patch = 0;
    // SAFETY: the three pointers are to live integers.
    unsafe { (api.LLVMGetVersion)(&mut major, &mut minor, &mut patch) };
    if major < OLDEST_VERSION {
        return Err(format!("it is version {major}"));
    }
    for back_end in BACK_ENDS {
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
            let name = format!("LLVMInitialize{back_end}{part}");
            // SAFETY: these functions take nothing. A back end that was left out is reported when it is asked for.
            unsafe {
                if let Ok(initialise) = api.library.get::<unsafe extern "C" fn()>(name.as_bytes()) {
                    initialise();
                }
            }
        }
    }
    Ok(api)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_path_is_named_in_the_error() {
        for path in ["/no/such/libLLVM.so", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")] {
            let message = find(Some(path.into())).err().unwrap().to_string();
            assert!(message.contains("KALLITYPE_LLVM") && message.contains(path), "{message}");
        }
    }
}

//! Fingerprints the compiler's source, so that a changed compiler never takes code from an older one's cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// The crates beside this one that decide what a plan compiles to. Published crates are not beside one another, but
/// they never change, and depend on one another's exact versions.
const CRATES: [&str; 6] = ["arith", "compile", "ir", "lang", "llvm", "lower"];

fn main() {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    println!("cargo::rerun-if-changed=build.rs");
    for name in CRATES {
        let source = Path::new("..").join(name).join("src");
        if source.exists() {
            println!("cargo::rerun-if-changed={}", source.display());
            fingerprint(&source, &mut hasher);
        }
    }
    println!("cargo::rustc-env=KALLITYPE_BUILD={:016x}", hasher.finish());
}

fn fingerprint(path: &Path, hasher: &mut impl Hasher) {
    path.hash(hasher);
    match path.read_dir() {
        Ok(entries) => {
            let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            paths.sort();
            for path in &paths {
                fingerprint(path, hasher);
            }
        }
        Err(_) => std::fs::read(path).ok().hash(hasher),
    }
}

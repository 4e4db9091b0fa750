//! The text of the runtime, in the parts that a library may or may not need.

use kallitype_ir::{Feature, Os, Target};

use crate::text::with_c_linkage;

/// Halide's C ABI, as a header that stands alone.
pub const ABI: &str = include_str!("../runtime/abi.h");

pub const SYSTEM: &str = include_str!("../runtime/system.h");

/// What comes before any other C.
pub fn prelude() -> String {
    let start = "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#define KALLITYPE_SOURCE\n";
    let features = Feature::ALL.iter().filter(|feature| feature.arch().is_some());
    let features: String = features.map(|feature| format!("#define KT_{feature} {}\n", *feature as u32)).collect();
    [start, ABI, SYSTEM, &features, include_str!("../runtime/support.h")].join("\n")
}

/// Files that share their static names, and are one member of a static library.
#[derive(PartialEq)]
pub struct Part {
    pub name: &'static str,
    pub files: &'static [&'static str],
}

/// What every pipeline needs. It calls nothing but libc and Halide's public functions, so `no_runtime` keeps it.
pub static SUPPORT: Part = Part {
    name: "support",
    files: &[
        include_str!("../runtime/message.c"),
        include_str!("../runtime/trace.c"),
        include_str!("../runtime/context.c"),
        include_str!("../runtime/overlap.c"),
        include_str!("../runtime/copy.c"),
        include_str!("../runtime/admit.c"),
        include_str!("../runtime/query.c"),
        include_str!("../runtime/pack.c"),
        include_str!("../runtime/call.c"),
    ],
};

pub static MEMOIZE: Part = Part { name: "memoize", files: &[include_str!("../runtime/memoize.c")] };

pub static PROFILER: Part = Part { name: "profiler", files: &[include_str!("../runtime/profiler.c")] };

/// Halide's public functions.
pub static RUNTIME: Part = Part {
    name: "runtime",
    files: &[
        include_str!("../runtime/handlers.c"),
        include_str!("../runtime/threads.c"),
        include_str!("../runtime/pool.c"),
        include_str!("../runtime/memory.c"),
        include_str!("../runtime/processor.c"),
    ],
};

/// Halide's public functions for devices, which need no driver.
pub static DEVICE: Part =
    Part { name: "device", files: &[include_str!("../runtime/device.h"), include_str!("../runtime/device.c")] };

/// What goes into every object for a target, if anything. Other systems have it in their C libraries.
pub fn arithmetic(target: &Target) -> Option<&'static str> {
    let is_needed = target.bits == 32 && matches!(target.os, Os::Linux | Os::Android | Os::WasmRt);
    is_needed.then_some(include_str!("../runtime/arithmetic.c"))
}

impl Part {
    pub fn text(&self) -> String {
        with_c_linkage(&self.files.join("\n"))
    }
}

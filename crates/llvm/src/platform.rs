//! What LLVM and C call each architecture and system.

use kallitype_ir::{Arch, Feature, Os, Result, Target, error};

pub struct Platform {
    pub triple: String,
    pub cpu: &'static str,
    /// Those that every processor has.
    pub features: &'static str,
    pub widest_alignment: u64,
    pub macros: Vec<&'static str>,
}

impl Platform {
    pub fn of(target: &Target) -> Result<Self> {
        use {Arch::*, Os::*};
        let &Target { arch, bits, os, .. } = target;
        let unsupported =
            || error!(Target, "cannot compile for {arch}-{bits}-{os}; docs/ahead-of-time.md lists the targets");
        let is_apple = matches!(os, Osx | Ios);
        let (name, cpu, features, defined) = match (arch, bits) {
            (X86, 64) => ("x86_64", "x86-64", "", "__x86_64__"),
            (X86, 32) => ("i686", "pentium4", "", "__i386__"),
            (Arm, 64) => (if is_apple { "arm64" } else { "aarch64" }, "generic", "+neon,+fp-armv8", "__aarch64__"),
            (Arm, 32) if os == Windows => ("thumbv7", "generic", "+vfp3,+neon,+thumb-mode", "__arm__"),
            (Arm, 32) if os == Ios && target.has(Feature::ArmV7s) => ("armv7s", "swift", "+vfp3,+neon", "__arm__"),
            (Arm, 32) => ("armv7", "generic", "+vfp3,+neon", "__arm__"),
            (RiscV, 64) => ("riscv64", "generic-rv64", "+m,+a,+f,+d,+c", "__riscv"),
            (RiscV, 32) => ("riscv32", "generic-rv32", "+m,+a,+f,+d,+c", "__riscv"),
            (PowerPc, 64) => ("powerpc64le", "ppc64le", "", "__powerpc__"),
            (PowerPc, 32) => ("powerpc", "ppc", "+secure-plt", "__powerpc__"),
            (Mips, 64) => ("mips64el", "mips64r2", "", "__mips__"),
            (Mips, 32) => ("mipsel", "mips32r2", "+fpxx,+nooddspreg", "__mips__"),
            (Wasm, 32) => ("wasm32", "mvp", "+sign-ext,+nontrapping-fptoint", "__wasm__"),
            _ => return Err(unsupported()),
        };
        let (system, macros): (_, &[_]) = match (os, arch, bits) {
            (WasmRt, Wasm, _) if target.has(Feature::WasmThreads) => ("unknown-unknown", &["__wasm_atomics__"]),
            (WasmRt, Wasm, _) => ("unknown-unknown", &[]),
            (_, Wasm, _) => return Err(unsupported()),
            (Linux, Arm, 32) if target.has(Feature::SoftFloatAbi) => ("unknown-linux-gnueabi", &["__linux__"]),
            (Linux, Arm, 32) => ("unknown-linux-gnueabihf", &["__linux__"]),
            (Linux, Mips, 64) => ("unknown-linux-gnuabi64", &["__linux__"]),
            (Linux, ..) => ("unknown-linux-gnu", &["__linux__"]),
            (Android, Arm, 32) => ("unknown-linux-androideabi", &["__linux__", "__ANDROID__"]),
            (Android, X86 | Arm | RiscV, _) => ("unknown-linux-android", &["__linux__", "__ANDROID__"]),
            (Osx, Arm, 64) => ("apple-macosx11.0", &["__APPLE__"]),
            (Osx, X86, _) => ("apple-macosx10.13", &["__APPLE__"]),
            (Ios, X86, _) => ("apple-ios12.0-simulator", &["__APPLE__"]),
            (Ios, Arm, 64) if target.has(Feature::Simulator) => ("apple-ios14.0-simulator", &["__APPLE__"]),
            (Ios, Arm, _) => ("apple-ios10.0", &["__APPLE__"]),
            (Windows, X86 | Arm, _) => ("pc-windows-msvc", &["_WIN32"]),
            _ => return Err(unsupported()),
        };
        let packs_tightly = bits == 32 && (arch == X86 && os != Windows || is_apple);
        let triple = format!("{name}-{system}");
        let macros = [macros, &[defined]].concat();
        Ok(Self { triple, cpu, features, widest_alignment: if packs_tightly { 4 } else { 8 }, macros })
    }
}

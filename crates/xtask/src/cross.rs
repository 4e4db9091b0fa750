//! Runs random pipelines, compiled ahead of time for other processors, in an emulator and beside the interpreter.

use crate::setup::{Need, debian};
use crate::shell::{Result, command, output, run};

/// Each target, the prefix of its GNU tools, Debian's name for it, and its emulator.
const LINUX: [(&str, &str, &str, &str); 11] = [
    ("x86-64-linux-sse41", "x86_64-linux-gnu", "", "qemu-x86_64"),
    ("x86-32-linux-sse41", "i686-linux-gnu", "i386", "qemu-i386"),
    ("arm-64-linux", "aarch64-linux-gnu", "arm64", "qemu-aarch64"),
    ("arm-64-linux-arm_dot_prod-arm_fp16", "aarch64-linux-gnu", "arm64", "qemu-aarch64"),
    ("arm-32-linux", "arm-linux-gnueabihf", "armhf", "qemu-arm"),
    ("riscv-64-linux", "riscv64-linux-gnu", "riscv64", "qemu-riscv64"),
    (
        "riscv-64-linux-rvv-vector_bits_128",
        "riscv64-linux-gnu",
        "riscv64",
        "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0",
    ),
    ("powerpc-64-linux-vsx", "powerpc64le-linux-gnu", "ppc64el", "qemu-ppc64le"),
    ("powerpc-32-linux", "powerpc-linux-gnu", "powerpc", "qemu-ppc"),
    ("mips-32-linux", "mipsel-linux-gnu", "mipsel", "qemu-mipsel"),
    ("mips-64-linux", "mips64el-linux-gnuabi64", "mips64el", "qemu-mips64el"),
];

const WASM: [&str; 2] = ["wasm-32-wasmrt", "wasm-32-wasmrt-wasm_simd128"];
const WASM_TOOLS: [&str; 4] = ["clang", "lld", "wasi-libc", "libclang-rt-dev-wasm32"];

/// A target, the packages that it needs, and the fuzzer's `--cc` and `--runner`.
type Setting = (&'static str, Vec<String>, String, String);

fn settings() -> impl Iterator<Item = Setting> {
    let linux = LINUX.into_iter().map(|(target, tools, debian, emulator)| {
        let mut packages = vec!["qemu-user".into()];
        if !debian.is_empty() {
            packages.extend([format!("gcc-{tools}"), format!("libc6-dev-{debian}-cross")]);
        }
        // Linking with libc and libm alone shows that a library needs nothing else.
        let cc = format!("{tools}-gcc -pthread -nodefaultlibs -Wl,--start-group -lc");
        // An empty library path would let the loader find this machine's own libc.
        (target, packages, cc, format!("{emulator} -L /usr/{tools} -E LD_LIBRARY_PATH=/usr/{tools}/lib"))
    });
    let cc = "clang --target=wasm32-wasi -Wl,-z,stack-size=16777216";
    let node = concat!("node --no-warnings '", env!("CARGO_MANIFEST_DIR"), "/src/wasi.mjs'");
    linux.chain(WASM.map(|target| (target, WASM_TOOLS.map(String::from).into(), cc.into(), node.into())))
}

/// `args` are the starts of targets' names, and then options for the fuzzer.
pub fn cross(args: &[&str]) -> Result {
    let (names, options) = args.split_at(args.iter().position(|arg| arg.starts_with('-')).unwrap_or(args.len()));
    let is_asked = |setting: &Setting| names.is_empty() || names.iter().any(|name| setting.0.starts_with(name));
    let settings: Vec<_> = settings().filter(is_asked).collect();
    if settings.is_empty() {
        return Err(format!("no target starts with {}", names.join(" or ")).into());
    }
    let packages: Vec<_> = settings.iter().flat_map(|setting| &setting.1).map(String::as_str).collect();
    debian([&Need { name: "other processors", packages: &packages }])?;
    let count: &[_] = if options.contains(&"--count") { &[] } else { &["--count", "40"] };
    let fails = |(target, _, cc, runner): &&Setting| {
        let mut fuzz = command("cargo run --quiet --package kallitype-fuzz --no-default-features -- --ahead object");
        run(fuzz.args(["--target", target, "--cc", cc, "--runner", runner]).args(count).args(options)).is_err()
    };
    let has_old_qemu = output(&mut command("qemu-riscv64 --version")).is_some_and(|it| it.contains("version 7."));
    let (skipped, settings): (Vec<_>, Vec<_>) = settings.iter().partition(|it| has_old_qemu && it.0.contains("rvv"));
    let failed: Vec<_> = settings.into_iter().filter(fails).map(|setting| setting.0).collect();
    for (target, ..) in skipped {
        eprintln!("skipped {target}: QEMU 7 aborts on its conversions of floats; put a later one on the PATH");
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}

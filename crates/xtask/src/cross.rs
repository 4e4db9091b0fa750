//! Runs random pipelines, compiled ahead of time for other processors, in an emulator and beside the interpreter.

use crate::setup::{Need, debian};
use crate::shell::{Result, command, output, run};

/// Each target that runs under Linux in an emulator.
const LINUX: [Linux; 11] = [
    Linux { target: "x86-64-linux-sse41", gnu_prefix: "x86_64-linux-gnu", debian_name: None, emulator: "qemu-x86_64" },
    Linux {
        target: "x86-32-linux-sse41",
        gnu_prefix: "i686-linux-gnu",
        debian_name: Some("i386"),
        emulator: "qemu-i386",
    },
    Linux {
        target: "arm-64-linux",
        gnu_prefix: "aarch64-linux-gnu",
        debian_name: Some("arm64"),
        emulator: "qemu-aarch64",
    },
    Linux {
        target: "arm-64-linux-arm_dot_prod-arm_fp16",
        gnu_prefix: "aarch64-linux-gnu",
        debian_name: Some("arm64"),
        emulator: "qemu-aarch64",
    },
    Linux {
        target: "arm-32-linux",
        gnu_prefix: "arm-linux-gnueabihf",
        debian_name: Some("armhf"),
        emulator: "qemu-arm",
    },
    Linux {
        target: "riscv-64-linux",
        gnu_prefix: "riscv64-linux-gnu",
        debian_name: Some("riscv64"),
        emulator: "qemu-riscv64",
    },
    Linux {
        target: "riscv-64-linux-rvv-vector_bits_128",
        gnu_prefix: "riscv64-linux-gnu",
        debian_name: Some("riscv64"),
        emulator: "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0",
    },
    Linux {
        target: "powerpc-64-linux-vsx",
        gnu_prefix: "powerpc64le-linux-gnu",
        debian_name: Some("ppc64el"),
        emulator: "qemu-ppc64le",
    },
    Linux {
        target: "powerpc-32-linux",
        gnu_prefix: "powerpc-linux-gnu",
        debian_name: Some("powerpc"),
        emulator: "qemu-ppc",
    },
    Linux {
        target: "mips-32-linux",
        gnu_prefix: "mipsel-linux-gnu",
        debian_name: Some("mipsel"),
        emulator: "qemu-mipsel",
    },
    Linux {
        target: "mips-64-linux",
        gnu_prefix: "mips64el-linux-gnuabi64",
        debian_name: Some("mips64el"),
        emulator: "qemu-mips64el",
    },
];

const WASM: [&str; 2] = ["wasm-32-wasmrt", "wasm-32-wasmrt-wasm_simd128"];
const WASM_TOOLS: [&str; 4] = ["clang", "lld", "wasi-libc", "libclang-rt-dev-wasm32"];

struct Linux {
    target: &'static str,
    gnu_prefix: &'static str,
    /// Debian's name for the processor, unless it is this machine's own.
    debian_name: Option<&'static str>,
    emulator: &'static str,
}

/// How to build and run code for one target.
struct Toolchain {
    target: &'static str,
    packages: Vec<String>,
    /// The fuzzer's `--cc` and `--runner`.
    cc: String,
    runner: String,
}

/// `args` are the starts of targets' names, and then options for the fuzzer.
pub fn cross(args: &[&str]) -> Result {
    let (names, options) = args.split_at(args.iter().position(|arg| arg.starts_with('-')).unwrap_or(args.len()));
    let mut toolchains: Vec<Toolchain> =
        LINUX.iter().map(Toolchain::for_linux).chain(WASM.map(Toolchain::for_wasm)).collect();
    toolchains.retain(|toolchain| names.is_empty() || names.iter().any(|name| toolchain.target.starts_with(name)));
    if toolchains.is_empty() {
        return Err(format!("no target starts with {}", names.join(" or ")).into());
    }
    let packages: Vec<_> = toolchains.iter().flat_map(|toolchain| &toolchain.packages).map(String::as_str).collect();
    debian([&Need { name: "other processors", packages: &packages }])?;

    let has_old_qemu = output(&mut command("qemu-riscv64 --version")).is_some_and(|text| text.contains("version 7."));
    let mut skipped = Vec::new();
    let mut failed = Vec::new();
    for toolchain in &toolchains {
        if has_old_qemu && toolchain.target.contains("rvv") {
            skipped.push(toolchain.target);
        } else if toolchain.fuzz(options).is_err() {
            failed.push(toolchain.target);
        }
    }
    for target in skipped {
        eprintln!("skipped {target}: QEMU 7 aborts on its conversions of floats; put a later one on the PATH");
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}

impl Toolchain {
    fn for_linux(&Linux { target, gnu_prefix, debian_name, emulator }: &Linux) -> Self {
        let mut packages = vec!["qemu-user".into()];
        if let Some(name) = debian_name {
            packages.extend([format!("gcc-{gnu_prefix}"), format!("libc6-dev-{name}-cross")]);
        }
        // Linking with libc and libm alone shows that a library needs nothing else.
        let cc = format!("{gnu_prefix}-gcc -pthread -nodefaultlibs -Wl,--start-group -lc");
        // An empty library path would let the loader find this machine's own libc.
        let runner = format!("{emulator} -L /usr/{gnu_prefix} -E LD_LIBRARY_PATH=/usr/{gnu_prefix}/lib");
        Self { target, packages, cc, runner }
    }

    fn for_wasm(target: &'static str) -> Self {
        Self {
            target,
            packages: WASM_TOOLS.map(String::from).into(),
            cc: "clang --target=wasm32-wasi -Wl,-z,stack-size=16777216".into(),
            runner: concat!("node --no-warnings '", env!("CARGO_MANIFEST_DIR"), "/src/wasi.mjs'").into(),
        }
    }

    fn fuzz(&self, options: &[&str]) -> Result {
        let mut fuzz = command("cargo run --quiet --package kallitype-fuzz --no-default-features -- --ahead object");
        fuzz.args(["--target", self.target, "--cc", &self.cc, "--runner", &self.runner]);
        if !options.contains(&"--count") {
            fuzz.args(["--count", "40"]);
        }
        run(fuzz.args(options))
    }
}

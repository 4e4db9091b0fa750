//! In a build script: the target that Cargo builds for, and a safe Rust function around a library.

use std::path::PathBuf;
use std::{env, fs};

use kallitype_aot::{self as aot, Kind, Output, identifier};
use kallitype_engine::element_type;
use kallitype_ir::{self as ir, Code, Feature, error};

use super::{Library, Recipe};
use crate::error::{Blame, refuse};
use crate::{Result, Target};

/// Features, and all of Rust's that each needs.
const FEATURES: [(Feature, &str); 8] = [
    (Feature::Sse41, "sse4.1"),
    (Feature::Avx, "avx"),
    (Feature::Avx2, "avx2 fma f16c bmi1 bmi2 lzcnt"),
    (Feature::Avx512Skylake, "avx512f avx512cd avx512vl avx512bw avx512dq bmi1 bmi2 lzcnt"),
    (Feature::ArmDotProd, "dotprod"),
    (Feature::ArmFp16, "fp16"),
    (Feature::Vsx, "vsx"),
    (Feature::WasmSimd128, "simd128"),
];

fn variable(name: &str) -> ir::Result<String> {
    env::var(name).map_err(|_| error!(Target, "Cargo has not set {name}; this works only in a build script"))
}

impl Target {
    /// In a build script, what the crate is being built for: Cargo's `TARGET`, with the features that `-C target-cpu`
    /// and `-C target-feature` turn on.
    #[track_caller]
    pub fn from_cargo() -> Result<Self> {
        cargo_target().map(Self).blame()
    }
}

fn cargo_target() -> ir::Result<ir::Target> {
    let triple = variable("TARGET")?;
    let part = |name| variable(&format!("CARGO_CFG_TARGET_{name}"));
    let unknown = || error!(Target, "Kallitype cannot compile for {triple}");
    let arch = part("ARCH")?;
    let os = part("OS")?;
    let bits = part("POINTER_WIDTH")?;
    let family = match &*arch {
        "x86" => "x86",
        "x86_64" if bits == "64" => "x86",
        "aarch64" if bits == "64" => "arm",
        "arm" if triple.contains("v7") => "arm",
        "wasm32" => "wasm",
        "mips" | "mips64" | "powerpc" | "powerpc64" | "riscv32" | "riscv64" => arch.trim_end_matches(char::is_numeric),
        _ => return Err(unknown()),
    };
    let system = match &*os {
        "macos" => "osx",
        "wasi" | "emscripten" => "wasmrt",
        other => other,
    };
    let mut target: ir::Target = format!("{family}-{bits}-{system}").parse().map_err(|_| unknown())?;
    if part("ENDIAN")? != "little" {
        return Err(unknown());
    }
    let present = part("FEATURE").unwrap_or_default();
    for (feature, needs) in FEATURES {
        let is_on = needs.split(' ').all(|need| present.split(',').any(|each| each == need));
        target.set(feature, is_on && feature.arch() == Some(target.arch));
    }
    target.set(Feature::NoNeon, arch == "arm" && !triple.contains("neon") && !present.contains("neon"));
    target.set(Feature::SoftFloatAbi, arch == "arm" && !triple.ends_with("hf"));
    target.set(Feature::Simulator, triple.ends_with("-sim"));
    Ok(target)
}

impl Library {
    /// In a build script, links the library into the crate and writes a safe function that calls it.
    ///
    /// The crate depends on `kallitype-rt`, and defines the function with `kallitype_rt::include_pipeline!("name")`.
    /// The target is [`Target::from_cargo`], perhaps with more features. As with `-C target-feature`, the program then
    /// runs only on processors that have them, unless [`or`](Self::or) gives it a fallback.
    #[track_caller]
    pub fn link_into_crate(&self) -> Result<()> {
        let Some(Recipe { name, .. }) = self.recipes.last() else {
            refuse!(Argument, "a runtime has no function; each library that is linked into a crate has its own")
        };
        if rust_name(name) != *name {
            refuse!(Argument, "{name:?} cannot be the name of a Rust function; try {}", rust_name(name));
        }
        self.write_for_cargo(name).blame()?;
        for warning in self.warnings() {
            println!("cargo::warning={}", warning.replace('\n', " "));
        }
        Ok(())
    }

    fn write_for_cargo(&self, name: &str) -> ir::Result<()> {
        let wanted = cargo_target()?;
        let found = self.module.target();
        if (wanted.arch, wanted.bits, wanted.os) != (found.arch, found.bits, found.os) {
            return Err(error!(
                Target,
                "the library is for {found}, but Cargo builds for {wanted}; use Target::from_cargo"
            ));
        }
        // Two crates in one program may both have a function of this name, and so may libc.
        let symbol =
            identifier(&format!("rust_{}_{}_{name}", variable("CARGO_PKG_NAME")?, variable("CARGO_PKG_VERSION")?));
        let modules = self.recipes.iter().map(|Recipe { arguments, checked, target, .. }| {
            // The user context leads the error handler to the call that failed.
            let target =
                target.with(Feature::UserContext).without(Feature::NoRuntime).without(Feature::CPlusPlusMangling);
            aot::Module::new(&symbol, arguments.clone(), checked, &target, kallitype_engine::embedded_contents)
        });
        let module = aot::Module::multi_target(modules.collect::<ir::Result<_>>()?)?;
        let arguments = &module.function().expect("it has pipelines").arguments[1..];

        let folder = PathBuf::from(variable("OUT_DIR")?);
        let is_msvc = variable("TARGET")?.ends_with("msvc");
        let archive = if is_msvc { format!("{symbol}.lib") } else { format!("lib{symbol}.a") };
        let files = [
            (archive, module.emit(Output::StaticLibrary)?),
            (format!("{name}.rs"), function(name, &symbol, arguments).into()),
        ];
        for (file, bytes) in files {
            let path = folder.join(file);
            fs::write(&path, bytes).map_err(|cause| error!(Run, "cannot write {}: {cause}", path.display()))?;
        }
        println!("cargo::rustc-link-search=native={}\ncargo::rustc-link-lib=static={symbol}", folder.display());
        Ok(())
    }
}

/// What can follow `r#`, and is not a variant in the prelude.
fn rust_name(label: &str) -> String {
    let name = label.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let is_taken = ["_", "self", "Self", "super", "crate", "Ok", "Err", "Some", "None"].contains(&&*name);
    let starts_well = name.starts_with(|letter: char| !letter.is_ascii_digit());
    format!("{}{name}{}", if starts_well { "" } else { "n" }, if is_taken { "_" } else { "" })
}

fn rust_type(ty: ir::Type) -> String {
    match (ty.code, ty.bits) {
        (_, 1) => "bool".into(),
        (Code::Float, 16) => "::kallitype_rt::f16".into(),
        (Code::BFloat, _) => "::kallitype_rt::bf16".into(),
        (Code::Float, bits) => format!("f{bits}"),
        (_, bits) => format!("{}{bits}", if ty.is_signed() { 'i' } else { 'u' }),
    }
}

/// The text of the safe function.
fn function(name: &str, symbol: &str, arguments: &[aot::Argument]) -> String {
    let mut names = Vec::new();
    let mut parameters = String::new();
    let mut passed = String::new();
    for argument in arguments {
        let mut own = format!("r#{}", rust_name(&argument.name));
        while names.contains(&own) {
            own.push('_');
        }
        let ty = rust_type(argument.ty);
        let rank = argument.rank;
        let element = element_type(argument.ty);
        let buffer = |view: &str, role: &str| {
            let title = format!("the {role} {}", argument.name);
            let code = [element.code as u8, element.bits];
            let value = format!("glue::Buffer::{role}({title:?}, {code:?}, {own}.into())?.argument()");
            (format!("impl ::core::convert::Into<::kallitype_rt::{view}<'a, {ty}, {rank}>>"), value)
        };
        let (ty, value) = match argument.kind {
            Kind::Scalar => (ty.clone(), format!("glue::Argument::Scalar((&raw const {own}).cast())")),
            Kind::Input => buffer("View", "input"),
            Kind::Output => buffer("ViewMut", "output"),
        };
        parameters += &format!("    {own}: {ty},\n");
        passed += &format!("            {value},\n");
        names.push(own);
    }
    format!(
        "/// Runs the pipeline `{name}`, which Kallitype compiled in the build script.
///
/// # Errors
/// If a buffer or parameter does not suit it, or if it fails while it runs.
#[allow(non_snake_case, unsafe_code, clippy::too_many_arguments)]
pub fn r#{name}<'a>(
{parameters}) -> ::core::result::Result<(), ::kallitype_rt::Error> {{
    use ::kallitype_rt::glue;
    mod library {{
        use ::core::ffi::{{c_int, c_void}};
        use ::kallitype_rt::glue::Handler;
        unsafe extern \"C\" {{
            pub fn {symbol}_argv(arguments: *mut *mut c_void) -> c_int;
            pub fn halide_set_error_handler(handler: Handler) -> Option<Handler>;
        }}
    }}
    // SAFETY: these are the pipeline's arguments, and the views are borrowed until this function returns.
    unsafe {{
        glue::call(library::{symbol}_argv, library::halide_set_error_handler, [
{passed}        ])
    }}
}}
"
    )
}

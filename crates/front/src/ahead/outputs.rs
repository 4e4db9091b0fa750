//! The kinds of file, and the names that Halide gives them.

use std::path::{Path, PathBuf};

use kallitype_aot as aot;
use kallitype_ir::{Os, Result, error};

use crate::enumeration::Enumeration;
use crate::enums::OutputFileType as Kind;

/// A file that is wanted.
#[derive(Clone, Debug)]
pub struct Output {
    pub kind: Kind,
    pub path: PathBuf,
}

/// Where the contents of a kind of file come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Library(aot::Output),
    /// The autoscheduler's choice, as comments.
    Schedule,
    SavedPipeline,
    /// The page of `explain`.
    Page,
}

/// Which targets a kind of file is about, in a library for several.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Targets {
    AllInOneFile,
    OneFileForEach,
    OnlyTheLast,
}

pub(super) struct Format {
    ending: &'static str,
    pub origin: Origin,
    pub targets: Targets,
}

impl Format {
    pub fn of(kind: Kind) -> Result<Self> {
        use Origin::Library;
        use Targets::{AllInOneFile, OneFileForEach, OnlyTheLast};
        let row = |ending, origin, targets| Ok(Self { ending, origin, targets });
        match kind {
            Kind::assembly => row(".s", Library(aot::Output::Assembly), OneFileForEach),
            Kind::bitcode => row(".bc", Library(aot::Output::Bitcode), OneFileForEach),
            Kind::c_header => row(".h", Library(aot::Output::Header), AllInOneFile),
            Kind::c_source => row(".halide_generated.cpp", Library(aot::Output::CSource), OnlyTheLast),
            Kind::conceptual_stmt => row(".conceptual.stmt", Library(aot::Output::Statement), OneFileForEach),
            Kind::conceptual_stmt_html => row(".conceptual.stmt.html", Origin::Page, OneFileForEach),
            Kind::function_info_header => row(".function_info.h", Library(aot::Output::FunctionInfo), AllInOneFile),
            Kind::hlpipe => row(".hlpipe", Origin::SavedPipeline, OnlyTheLast),
            Kind::llvm_assembly => row(".ll", Library(aot::Output::LlvmIr), OneFileForEach),
            Kind::object => row(".o", Library(aot::Output::Object), OneFileForEach),
            Kind::python_extension => row(".py.cpp", Library(aot::Output::PythonExtension), AllInOneFile),
            Kind::registration => row(".registration.cpp", Library(aot::Output::Registration), AllInOneFile),
            Kind::schedule => row(".schedule.h", Origin::Schedule, OnlyTheLast),
            Kind::static_library => row(".a", Library(aot::Output::StaticLibrary), AllInOneFile),
            Kind::stmt => row(".stmt", Library(aot::Output::Statement), OneFileForEach),
            Kind::stmt_html => row(".stmt.html", Origin::Page, OneFileForEach),
            Kind::compiler_log | Kind::cpp_stub | Kind::device_code | Kind::featurization | Kind::pytorch_wrapper => {
                Err(error!(Argument, "the output {} is not supported; leave it out", kind.member_name()))
            }
        }
    }

    /// `path` with `suffix` before its ending.
    pub fn with_suffix(&self, path: &Path, suffix: &str) -> PathBuf {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = match name.strip_suffix(self.ending) {
            Some(stem) => stem.len(),
            None => path.file_stem().unwrap_or_default().to_string_lossy().len(),
        };
        path.with_file_name(format!("{}{suffix}{}", &name[..stem], &name[stem..]))
    }
}

/// One file of each of `kinds`, whose names start with `prefix`.
pub fn named_outputs(prefix: &Path, kinds: &[Kind], os: Os) -> Result<Vec<Output>> {
    let mut outputs: Vec<Output> = Vec::new();
    for &kind in kinds {
        let ending = match kind {
            Kind::object if os == Os::Windows => ".obj",
            Kind::static_library if os == Os::Windows => ".lib",
            _ => Format::of(kind)?.ending,
        };
        if outputs.iter().all(|earlier| earlier.kind != kind) {
            let mut path = prefix.as_os_str().to_owned();
            path.push(ending);
            outputs.push(Output { kind, path: path.into() });
        }
    }
    Ok(outputs)
}

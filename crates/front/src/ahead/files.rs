//! Writes the files of a module, or of one function that has a module for each of several targets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kallitype_aot as aot;
use kallitype_ir::{Result, error};

use super::module::Module;
use super::outputs::{Format, Output, Targets, named_outputs};
use crate::Caller;
use crate::enums::OutputFileType;

struct File {
    path: PathBuf,
    contents: Vec<u8>,
}

/// Writes each of `outputs`, or none if one cannot be made, and gives the files' names.
///
/// Several `modules` become one function, which runs the first that the processor can. Files that are about just one
/// of them are told apart by `suffixes`, or with none by the targets.
pub fn write_files(
    modules: &[Module],
    outputs: &[Output],
    suffixes: &[String],
    caller: impl Caller,
) -> Result<Vec<PathBuf>> {
    let files = match modules {
        [] => return Err(error!(Argument, "a library needs at least one target")),
        [module] => files_for_one(module, outputs, caller)?,
        [.., last] => files_for_several(modules, last, outputs, &checked_suffixes(modules, suffixes)?, caller)?,
    };
    for File { path, contents } in &files {
        std::fs::write(path, contents).map_err(|cause| error!(Run, "{} cannot be written: {cause}", path.display()))?;
    }
    Ok(files.into_iter().map(|file| file.path).collect())
}

/// As [`write_files`], for a header and a file of `kind` whose names start with `prefix`.
pub fn write_with_header(
    modules: &[Module],
    kind: OutputFileType,
    prefix: &Path,
    suffixes: &[String],
    caller: impl Caller,
) -> Result<()> {
    let outputs = match modules.last() {
        Some(last) => named_outputs(prefix, &[kind, OutputFileType::c_header], last.target().os)?,
        None => Vec::new(),
    };
    write_files(modules, &outputs, suffixes, caller)?;
    Ok(())
}

fn files_for_one(module: &Module, outputs: &[Output], caller: impl Caller) -> Result<Vec<File>> {
    let library = caller.wait(|| module.library())?;
    let mut files = Vec::new();
    for Output { kind, path } in outputs {
        files.push(File { path: path.clone(), contents: module.file(*kind, &library, caller)? });
    }
    Ok(files)
}

fn files_for_several(
    modules: &[Module],
    last: &Module,
    outputs: &[Output],
    suffixes: &[String],
    caller: impl Caller,
) -> Result<Vec<File>> {
    let library = caller.wait(|| {
        let mut functions = Vec::new();
        for module in modules {
            functions.extend(module.lowered_functions()?);
        }
        aot::Module::multi_target(functions)
    })?;
    let mut files = Vec::new();
    for output @ Output { kind, path } in outputs {
        let format = Format::of(*kind)?;
        let file = |suffix: &str, contents| File { path: format.with_suffix(path, suffix), contents };
        match format.targets {
            Targets::OneFileForEach if *kind == OutputFileType::object => {
                let objects = caller.wait(|| library.objects())?;
                for (suffix, object) in suffixes.iter().zip(objects.targets) {
                    files.push(file(suffix, object));
                }
                files.push(file("_wrapper", objects.wrapper));
                if let Some(runtime) = objects.runtime {
                    files.push(file("_runtime", runtime));
                }
            }
            Targets::OneFileForEach => {
                for (suffix, module) in suffixes.iter().zip(modules) {
                    let own = Output { kind: *kind, path: format.with_suffix(path, suffix) };
                    files.extend(files_for_one(module, &[own], caller)?);
                }
            }
            Targets::OnlyTheLast => files.extend(files_for_one(last, std::slice::from_ref(output), caller)?),
            Targets::AllInOneFile => {
                files.push(File { path: path.clone(), contents: last.file(*kind, &library, caller)? })
            }
        }
    }
    Ok(files)
}

/// What is added to the names of each module's own files.
fn checked_suffixes(modules: &[Module], given: &[String]) -> Result<Vec<String>> {
    let suffixes: Vec<String> = if given.is_empty() {
        modules.iter().map(|module| format!("-{}", module.target())).collect()
    } else {
        given.iter().map(|suffix| format!("-{suffix}")).collect()
    };
    if suffixes.len() != modules.len() || BTreeSet::from_iter(&suffixes).len() != modules.len() {
        let listed = suffixes.join(", ");
        return Err(error!(
            Argument,
            "{} targets need as many different suffixes, or none; these are {listed}",
            modules.len()
        ));
    }
    Ok(suffixes)
}

//! Modules, and the files that they give.

use std::path::PathBuf;
use std::sync::Arc;

use kallitype_front::ahead::{self, Module, Output};
use kallitype_front::enums::{LinkageType, OutputFileType};
use kallitype_front::{Parameter, Pipeline};
use kallitype_ir::{Result, Target};

use crate::abi::{Text, records};
use crate::buffer::Buffer;
use crate::convert::objects;
use crate::export::functions;
use crate::pipeline::refreshed;
use crate::records::from_records;

objects! {
    Module: "kallitype_module", "Module";
}

records! {
    /// A file that is wanted, and its `OutputFileType`.
    struct RawOutput as "kallitype_output" {
        kind: i32,
        path: Text,
    }
}

from_records! {
    Output: RawOutput { kind: OutputFileType, path: PathBuf } => Ok(Output { kind, path });
}

functions!(
    /// One with no functions, which is a standalone runtime.
    fn kallitype_new_module(_: Program, name: String, target: Target) -> Module {
        Module::new(&name, target)
    }

    fn kallitype_pipeline_module(
        caller: Program,
        pipeline: Pipeline,
        arguments: Vec<Parameter>,
        name: String,
        target: Target,
        linkage: LinkageType,
    ) -> Result<Module> {
        Module::of_pipeline(&refreshed(pipeline)?, &arguments, &name, Some(&target), linkage, caller)
    }

    fn kallitype_link_modules(_: Program, name: String, modules: Vec<Module>) -> Result<Module> {
        Module::linked(&name, &modules)
    }

    fn kallitype_module_name(_: Program, module: Module) -> String {
        module.name()
    }

    fn kallitype_module_target(_: Program, module: Module) -> Target {
        module.target()
    }

    /// Those whose values are compiled in.
    fn kallitype_module_buffers(_: Program, module: Module) -> Vec<Buffer> {
        module.buffers().into_iter().map(|buffer| Arc::new(buffer.into())).collect()
    }

    fn kallitype_module_rename_in_metadata(_: Program, module: Module, old: String, renamed: String) -> () {
        module.rename_in_metadata(old, renamed);
    }

    fn kallitype_module_object_code(caller: Program, module: Module) -> Result<Buffer> {
        Ok(Arc::new(module.object_code(caller)?.into()))
    }

    /// Several modules become one function. Files about one of them end in its suffix, or with none in its target.
    fn kallitype_write_files(
        caller: Program,
        modules: Vec<Module>,
        outputs: Vec<Output>,
        suffixes: Vec<String>,
    ) -> Result<()> {
        ahead::write_files(&modules, &outputs, &suffixes, caller).map(drop)
    }

    /// As `kallitype_write_files`, for a header and a file of `kind` whose names start with `prefix`.
    fn kallitype_write_with_header(
        caller: Program,
        modules: Vec<Module>,
        kind: OutputFileType,
        prefix: PathBuf,
        suffixes: Vec<String>,
    ) -> Result<()> {
        ahead::write_with_header(&modules, kind, &prefix, &suffixes, caller)
    }
);

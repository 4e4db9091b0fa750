//! Modules: pipelines as they were scheduled at one time, with the names and arguments of their C functions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use kallitype_aot::{self as aot, Argument};
use kallitype_engine::{self as engine, IntoCompilerError, bound_buffer, embedded_contents};
use kallitype_ir::{Feature, Result, Symbol, Target, error};
use kallitype_lang::check::Checked;
use kallitype_runtime::{Buffer, lock};

use super::outputs::{Format, Origin};
use crate::caller::warn_of;
use crate::enumeration::Enumeration;
use crate::enums::{LinkageType, OutputFileType};
use crate::parameter::user_context;
use crate::{Caller, Parameter, Pipeline, stored, target};

/// Functions for one target. With none it is a standalone runtime. Clones of the handle are the same module.
#[derive(Clone)]
pub struct Module(Arc<Mutex<Contents>>);

#[derive(Clone)]
struct Contents {
    name: String,
    target: Target,
    functions: Vec<Arc<Function>>,
    /// The one pipeline that it was made from, if it was.
    source: Option<Pipeline>,
    buffers: Vec<Buffer>,
    submodules: Vec<Module>,
    /// Other names for arguments, in the functions' metadata.
    metadata_names: BTreeMap<String, String>,
    /// The same, for arguments that may share their names.
    argument_names: Vec<(Symbol, String)>,
    /// What an autoscheduler reported.
    schedule_source: Option<String>,
}

struct Function {
    name: String,
    arguments: Vec<Argument>,
    checked: Checked,
}

/// Making modules.
impl Module {
    pub fn new(name: &str, target: Target) -> Self {
        Self::holding(Contents {
            name: name.into(),
            target,
            functions: Vec::new(),
            source: None,
            buffers: Vec::new(),
            submodules: Vec::new(),
            metadata_names: BTreeMap::new(),
            argument_names: Vec::new(),
            schedule_source: None,
        })
    }

    /// A number that only the clones of this handle share, for as long as any exists.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn holding(contents: Contents) -> Self {
        Self(Arc::new(Mutex::new(contents)))
    }

    /// A copy, so that no lock is held during long work.
    fn contents(&self) -> Contents {
        lock(&self.0).clone()
    }

    /// A function that takes `inputs` and then the outputs. Its default name is the first output's. The values of a
    /// buffer that the pipeline reads are compiled in, unless it is one of `inputs`.
    pub fn of_pipeline(
        pipeline: &Pipeline,
        inputs: &[Parameter],
        name: &str,
        target: Option<&Target>,
        linkage: LinkageType,
        caller: impl Caller,
    ) -> Result<Self> {
        if linkage == LinkageType::Internal {
            return Err(error!(
                Argument,
                "LinkageType.Internal is not supported, since nothing could call the function; use External"
            ));
        }
        let Some(first_output) = pipeline.outputs().first() else {
            return Err(error!(Algorithm, "the pipeline has no outputs, so cannot be compiled"));
        };
        let name = if name.is_empty() { first_output.0.name() } else { name };
        let target = target::or_ahead(target)?;
        let mut arguments = Vec::new();
        if target.lists(Feature::UserContext) {
            arguments.push(Argument::scalar(&user_context()));
        }
        for input in inputs {
            arguments.push(match input.listed()? {
                engine::Parameter::Scalar(param) => Argument::scalar(&param),
                engine::Parameter::Buffer(input) => Argument::input(&input),
            });
        }
        let checked = caller.wait(|| pipeline.check(&target))?;
        warn_of(&checked.plan.warnings, caller)?;
        for output in pipeline.outputs() {
            arguments.extend(output.0.output_shapes()?.iter().map(Argument::output));
        }
        let function = Function { name: name.into(), arguments, checked };
        Ok(Self::holding(Contents {
            buffers: function.compiled_in_buffers(),
            functions: vec![Arc::new(function)],
            source: Some(pipeline.clone()),
            ..Self::new(name, target).contents()
        }))
    }

    /// One module with the functions of all, which must have the same target.
    pub fn linked(name: &str, modules: &[Module]) -> Result<Self> {
        let targets: BTreeSet<String> = modules.iter().map(|module| module.target().to_string()).collect();
        if targets.len() != 1 {
            let targets = Vec::from_iter(targets);
            return Err(error!(
                Argument,
                "modules can be linked only if they have one target, but these have {targets:?}"
            ));
        }
        let mut linked = Self::new(name, modules[0].target()).contents();
        for module in modules {
            let contents = module.contents();
            linked.functions.extend(contents.functions);
            linked.buffers.extend(contents.buffers);
            linked.metadata_names.extend(contents.metadata_names);
            linked.argument_names.extend(contents.argument_names);
        }
        Ok(Self::holding(linked))
    }

    /// A copy in which each submodule is a buffer of its object code.
    pub fn with_submodules_resolved(&self, caller: impl Caller) -> Result<Self> {
        let mut contents = self.contents();
        for submodule in std::mem::take(&mut contents.submodules) {
            contents.buffers.push(submodule.object_code(caller)?);
        }
        Ok(Self::holding(contents))
    }
}

/// What a module holds.
impl Module {
    pub fn name(&self) -> String {
        lock(&self.0).name.clone()
    }

    pub fn target(&self) -> Target {
        lock(&self.0).target.clone()
    }

    /// Those whose values are compiled in, and those that were appended.
    pub fn buffers(&self) -> Vec<Buffer> {
        lock(&self.0).buffers.clone()
    }

    pub fn append_buffer(&self, buffer: Buffer) {
        lock(&self.0).buffers.push(buffer);
    }

    pub fn submodules(&self) -> Vec<Module> {
        lock(&self.0).submodules.clone()
    }

    pub fn append_submodule(&self, module: Module) {
        lock(&self.0).submodules.push(module);
    }

    pub fn metadata_names(&self) -> BTreeMap<String, String> {
        lock(&self.0).metadata_names.clone()
    }

    pub fn rename_in_metadata(&self, old: String, new: String) {
        lock(&self.0).metadata_names.insert(old, new);
    }

    /// Gives an argument another name in the header and the metadata.
    pub(crate) fn rename_argument(&self, symbol: &Symbol, name: String) {
        lock(&self.0).argument_names.push((symbol.clone(), name));
    }

    /// Sets what the `schedule` output shows.
    pub fn set_schedule_source(&self, source: Option<String>) {
        lock(&self.0).schedule_source = source;
    }
}

/// Compiling.
impl Module {
    /// The bytes of the object file.
    pub fn object_code(&self, caller: impl Caller) -> Result<Buffer> {
        let bytes = caller.wait(|| self.library()?.emit(aot::Output::Object))?;
        let length =
            i32::try_from(bytes.len()).map_err(|_| error!(Limit, "the object file is too large for a Buffer"))?;
        let buffer = Buffer::from_vec(bytes, &[length]).lift()?;
        buffer.set_name(&self.name());
        Ok(buffer)
    }

    /// Its functions, side by side.
    pub(super) fn library(&self) -> Result<aot::Module> {
        aot::Module::linked(self.lowered_functions()?, &self.target())
    }

    pub(super) fn lowered_functions(&self) -> Result<Vec<aot::Module>> {
        let contents = self.contents();
        let mut lowered = Vec::new();
        for function in &contents.functions {
            let mut arguments = function.arguments.clone();
            for argument in &mut arguments {
                if let Some((_, name)) = contents.argument_names.iter().find(|(symbol, _)| *symbol == argument.symbol) {
                    argument.name.clone_from(name);
                }
                if let Some(name) = contents.metadata_names.get(&argument.name) {
                    argument.name.clone_from(name);
                }
            }
            lowered.push(aot::Module::new(
                &function.name,
                arguments,
                &function.checked,
                &contents.target,
                embedded_contents,
            )?);
        }
        Ok(lowered)
    }

    /// The contents of one file. `library` has the code.
    pub(super) fn file(&self, kind: OutputFileType, library: &aot::Module, caller: impl Caller) -> Result<Vec<u8>> {
        let Contents { name, target, source, schedule_source, .. } = self.contents();
        let pipeline = source.ok_or_else(|| {
            error!(
                Argument,
                "the output {} is of one pipeline, so the module {name} cannot give it",
                kind.member_name()
            )
        });
        match Format::of(kind)?.origin {
            Origin::Library(output) => caller.wait(|| library.emit(output)),
            Origin::SavedPipeline => stored::save(&pipeline?, caller),
            Origin::Page => pipeline?.explain(None, Some(&target), caller).map(String::into_bytes),
            Origin::Schedule => {
                let text = schedule_source.as_deref().unwrap_or("No autoscheduler was used.");
                Ok(text.lines().map(|line| format!("// {line}\n")).collect::<String>().into_bytes())
            }
        }
    }
}

impl Function {
    /// Each has the name of its input.
    fn compiled_in_buffers(&self) -> Vec<Buffer> {
        let mut buffers = Vec::new();
        for input in self.checked.arguments.inputs.iter().map(|entry| &entry.input) {
            let is_argument = self.arguments.iter().any(|argument| argument.symbol == *input.symbol());
            if input.is_embedded()
                && !is_argument
                && let Some(buffer) = bound_buffer(input)
            {
                buffer.set_name(input.name());
                buffers.push(Arc::unwrap_or_clone(buffer));
            }
        }
        buffers
    }
}

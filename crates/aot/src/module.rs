//! What is compiled ahead of time, and the files that it gives.

use std::collections::BTreeMap;
use std::sync::Mutex;

use kallitype_compile::{compile_source, without_panic};
use kallitype_ir::{self as ir, Feature, Result, Service, Target, error};
use kallitype_lang::check::Checked;
use kallitype_llvm::{Form, Piece, Source};

use crate::archive::{self, Member};
use crate::dispatcher::{Choice, dispatcher};
use crate::embedded::ReadEmbedded;
use crate::function::{Argument, Function};
use crate::header::Declares::{All, ArgvAndMetadata};
use crate::join::{can_join, join};
use crate::parts::{DEVICE, MEMOIZE, PROFILER, Part, RUNTIME, SUPPORT, arithmetic, prelude};
use crate::pipeline::Pipeline;
use crate::text::identifier;
use crate::{entry, gpu, header, wrappers};

/// Starts the names of the members of a static library that hold the runtime, and that of no function.
const PART_PREFIX: &str = "kallitype_";

/// A pipeline for one target or several, several pipelines for one target, or a standalone runtime.
pub struct Module {
    pipelines: Vec<Pipeline>,
    /// Whether the pipelines are one function, in the order that they are tried.
    is_multi_target: bool,
    /// That of the last pipeline, if there is one.
    target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Object,
    StaticLibrary,
    Header,
    Assembly,
    LlvmIr,
    Bitcode,
    /// The lowered pipeline, for people to read.
    Statement,
    /// One file that is both C and C++.
    CSource,
    /// C++ for a module of CPython, whose functions take arrays.
    PythonExtension,
    /// C++ that announces the functions to a runner, such as Halide's RunGen.
    Registration,
    /// A C++ header with the arguments as a constant.
    FunctionInfo,
}

/// What a static library for several targets holds, as separate objects.
pub struct Objects {
    pub targets: Vec<Vec<u8>>,
    /// Has the public functions.
    pub wrapper: Vec<u8>,
    /// Nothing with `no_runtime`.
    pub runtime: Option<Vec<u8>>,
}

/// A member of a static library, before it is compiled.
struct MemberSource<'a> {
    name: String,
    pieces: Vec<Piece<'a>>,
    is_runtime: bool,
}

impl Module {
    /// `arguments` has every parameter and every input that is not embedded, and may have others. Then come the
    /// outputs, which are added if there are none. `name` may have namespaces, and is made into an identifier.
    pub fn new(
        name: &str,
        arguments: Vec<Argument>,
        checked: &Checked,
        target: &Target,
        read_embedded: ReadEmbedded,
    ) -> Result<Self> {
        let pipeline = without_panic(|| Pipeline::new(name, arguments, checked, target, read_embedded))?;
        Ok(Self { pipelines: vec![pipeline], is_multi_target: false, target: target.clone() })
    }

    /// What pipelines that are compiled with `no_runtime` need.
    pub fn runtime(target: &Target) -> Result<Self> {
        target.check_supported()?;
        Ok(Self { pipelines: Vec::new(), is_multi_target: false, target: target.without(Feature::NoRuntime) })
    }

    /// One function, with the name of the last module's, that runs the first that the processor can; else the last.
    pub fn multi_target(modules: Vec<Self>) -> Result<Self> {
        let pipelines: Vec<_> = modules.into_iter().flat_map(|module| module.pipelines).collect();
        let last = pipelines.last().ok_or_else(|| error!(Argument, "a library needs at least one target"))?;
        let target = last.target().clone();
        for (at, pipeline) in pipelines.iter().enumerate() {
            check_can_share_library(pipeline, last)?;
            if pipelines[..at].iter().any(|earlier| earlier.target() == pipeline.target()) {
                return Err(error!(Target, "the target {} is listed twice", pipeline.target()));
            }
            check_same_arguments(pipeline, last)?;
        }
        Ok(Self { is_multi_target: pipelines.len() > 1, pipelines, target })
    }

    /// The functions of all of `modules`, each of which is for `target` alone. With none, a standalone runtime.
    pub fn linked(modules: Vec<Self>, target: &Target) -> Result<Self> {
        let pipelines: Vec<_> = modules.into_iter().flat_map(|module| module.pipelines).collect();
        for (at, Pipeline { function, .. }) in pipelines.iter().enumerate() {
            if pipelines[..at].iter().any(|earlier| earlier.function.name == function.name) {
                return Err(error!(Argument, "two of the functions are named {}; rename one", function.name));
            }
        }
        if pipelines.is_empty() {
            return Self::runtime(target);
        }
        Ok(Self { pipelines, is_multi_target: false, target: target.clone() })
    }

    /// With several, the last.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Nothing for a standalone runtime.
    pub fn function(&self) -> Option<&Function> {
        self.pipelines.last().map(|pipeline| &pipeline.function)
    }

    /// One for each target.
    pub fn lowered(&self) -> impl Iterator<Item = &ir::Module> {
        self.pipelines.iter().map(Pipeline::usual)
    }

    /// The same module always gives the same bytes.
    pub fn emit(&self, output: Output) -> Result<Vec<u8>> {
        let whole = |form| {
            let pieces = self.members()?.into_iter().flat_map(|member| member.pieces).collect();
            Ok(self.compile(vec![pieces], form)?.remove(0))
        };
        let public = self.pipelines.iter().skip(if self.is_multi_target { self.pipelines.len() - 1 } else { 0 });
        let functions: Vec<_> = public.map(|pipeline| &pipeline.function).collect();
        let header = |declares| header::header(&functions, &self.targets().collect::<Vec<_>>(), declares);
        without_panic(|| match output {
            Output::Object => whole(Form::Object),
            Output::Assembly => whole(Form::Assembly),
            Output::LlvmIr => whole(Form::LlvmIr),
            Output::Bitcode => whole(Form::Bitcode),
            Output::StaticLibrary => self.static_library(),
            Output::Header => Ok(header(All).into()),
            Output::PythonExtension => Ok(wrappers::python_extension(&header(ArgvAndMetadata), &functions)?.into()),
            Output::Registration => Ok(wrappers::registration(&header(ArgvAndMetadata), &functions).into()),
            Output::FunctionInfo => Ok(wrappers::function_info(&header(All), &functions).into()),
            Output::Statement => Ok(self.lowered().map(ToString::to_string).collect::<Vec<_>>().join("\n").into()),
            Output::CSource => Ok(self.c_source()?.into()),
        })
    }

    pub fn objects(&self) -> Result<Objects> {
        without_panic(|| {
            let mut groups = Vec::new();
            for at in 0..self.pipelines.len() {
                groups.push(self.pipeline_pieces(at)?);
            }
            let mut wrapper = Vec::from_iter(self.dispatcher());
            let mut runtime = Vec::new();
            for part in self.parts()? {
                if *part == SUPPORT || !self.has_runtime() {
                    wrapper.push(part_piece(part));
                } else {
                    runtime.push(part_piece(part));
                }
            }
            groups.push(wrapper);
            if self.has_runtime() {
                groups.push(runtime);
            }
            let mut objects = self.compile(groups, Form::Object)?;
            let runtime = if self.has_runtime() { objects.pop() } else { None };
            let wrapper = objects.pop().expect("it was compiled");
            Ok(Objects { targets: objects, wrapper, runtime })
        })
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.pipelines.iter().map(Pipeline::target).chain(self.pipelines.is_empty().then_some(&self.target))
    }

    fn has_runtime(&self) -> bool {
        !self.target.has(Feature::NoRuntime)
    }

    fn parts(&self) -> Result<Vec<&'static Part>> {
        let memoizes =
            self.lowered().flat_map(|module| &module.services).any(|each| matches!(each, Service::Recall { .. }));
        let mut parts = vec![&SUPPORT];
        if self.has_runtime() {
            parts.extend([&RUNTIME, &DEVICE]);
        }
        if self.has_runtime() || memoizes {
            parts.push(&MEMOIZE);
        }
        if self.has_runtime() || self.lowered().any(|module| module.target.is_profiled()) {
            parts.push(&PROFILER);
        }
        for target in self.targets() {
            for part in gpu::parts(target)? {
                if !parts.contains(&part) {
                    parts.push(part);
                }
            }
        }
        Ok(parts)
    }

    /// The function that has the code for one target.
    fn function_for(&self, at: usize) -> Function {
        let Pipeline { function, .. } = &self.pipelines[at];
        if !self.is_multi_target {
            return function.clone();
        }
        let public = self.function().expect("there are pipelines").qualified_name();
        let name = identifier(&format!("{public}_{}", self.pipelines[at].target()));
        Function { namespaces: Vec::new(), name, is_mangled: false, arguments: function.arguments.clone() }
    }

    fn pipeline_pieces(&self, at: usize) -> Result<Vec<Piece<'_>>> {
        let pipeline = &self.pipelines[at];
        let mut text = prelude();
        let mut pieces = Vec::new();
        for (name, module) in pipeline.code(at) {
            text += &format!("int32_t {name}(kallitype_context *, const uint64_t *);\n");
            pieces.push(Piece::Host(name, module));
        }
        for array in pipeline.embedded(at) {
            text += &format!("extern const uint8_t {}[];\n", array.name);
            pieces.push(Piece::Constant(array.embedded.constant(array.name, &self.target)));
        }
        pieces.push(Piece::C(text + &entry::entry(pipeline, at, &self.function_for(at))?));
        Ok(pieces)
    }

    fn dispatcher(&self) -> Option<Piece<'_>> {
        let function = self.function().filter(|_| self.is_multi_target)?;
        let mut choices = Vec::new();
        for (at, target) in self.targets().enumerate() {
            choices.push(Choice { function: self.function_for(at), target });
        }
        Some(Piece::C(prelude() + &dispatcher(function, &choices)))
    }

    fn members(&self) -> Result<Vec<MemberSource<'_>>> {
        let mut members = Vec::new();
        for at in 0..self.pipelines.len() {
            let name = self.function_for(at).name;
            members.push(MemberSource { name, pieces: self.pipeline_pieces(at)?, is_runtime: false });
        }
        if let Some(function) = self.function()
            && let Some(dispatcher) = self.dispatcher()
        {
            members.push(MemberSource { name: function.name.clone(), pieces: vec![dispatcher], is_runtime: false });
        }
        for part in self.parts()? {
            let name = format!("{PART_PREFIX}{}", part.name);
            members.push(MemberSource { name, pieces: vec![part_piece(part)], is_runtime: true });
        }
        Ok(members)
    }

    /// Compiles each group to one file, all at once.
    fn compile(&self, groups: Vec<Vec<Piece<'_>>>, form: Form) -> Result<Vec<Vec<u8>>> {
        all_at_once(groups, |mut pieces| {
            if let Some(text) = arithmetic(&self.target) {
                pieces.push(Piece::C(text.into()));
            }
            if form == Form::Object && can_join(&self.target) {
                return join(
                    &all_at_once(pieces, |piece| compile_source(&Source::apart(&piece, &self.target)?))?.concat(),
                );
            }
            Ok(compile_source(&Source::linked(&pieces, &self.target, form)?)?.remove(0))
        })
    }

    /// The parts of the runtime take longer to compile than most pipelines, so a process keeps them.
    fn static_library(&self) -> Result<Vec<u8>> {
        /// By the name of the member, and the target.
        static RUNTIME_OBJECTS: Mutex<BTreeMap<[String; 2], Vec<u8>>> = Mutex::new(BTreeMap::new());
        let runtime_objects = || RUNTIME_OBJECTS.lock().expect("no holder panics");
        let key = |name: &str| [name.to_owned(), self.target.to_string()];

        let mut sources = self.members()?;
        let mut known = Vec::new();
        let mut to_compile = Vec::new();
        for source in &mut sources {
            let object = runtime_objects().get(&key(&source.name)).cloned();
            if object.is_none() {
                to_compile.push(std::mem::take(&mut source.pieces));
            }
            known.push(object);
        }
        let mut compiled = self.compile(to_compile, Form::Object)?.into_iter();
        let mut members = Vec::new();
        for (source, known) in sources.into_iter().zip(known) {
            let object = known.or_else(|| compiled.next()).expect("each that was not known is compiled");
            if source.is_runtime {
                runtime_objects().insert(key(&source.name), object.clone());
            }
            members.push(Member { name: source.name, object });
        }
        archive::archive(members, &self.target)
    }

    fn c_source(&self) -> Result<String> {
        let mut text = format!("/* Made by Kallitype for {}. */\n{}", self.target, prelude());
        text.extend(self.parts()?.into_iter().map(Part::text));
        match &self.pipelines[..] {
            [] => {}
            [pipeline] => {
                let pipeline = &*pipeline.for_c_source()?;
                text += &kallitype_source::c(&pipeline.code(0))?;
                for array in pipeline.embedded(0) {
                    array.embedded.write_values(&mut text, &array.name);
                }
                text += &entry::entry(pipeline, 0, &pipeline.function)?;
            }
            _ => return Err(error!(Argument, "C source holds one function for one target; write a file for each")),
        }
        Ok(text)
    }
}

/// Does `work` for each item, on a thread of its own.
fn all_at_once<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| without_panic(|| work(item)))).collect();
        threads.into_iter().map(|thread| thread.join().expect("panics are caught")).collect()
    })
}

fn check_can_share_library(pipeline: &Pipeline, last: &Pipeline) -> Result<()> {
    let own = pipeline.target();
    let other = last.target();
    if own.arch != other.arch || own.bits != other.bits || own.os != other.os {
        return Err(error!(
            Target,
            "{own} and {other} differ in architecture, bits or system, so cannot share a library"
        ));
    }
    for feature in [Feature::NoRuntime, Feature::UserContext, Feature::CPlusPlusMangling] {
        if own.has(feature) != other.has(feature) {
            return Err(error!(Target, "only one of {own} and {other} has `{feature}`; give it to all or none"));
        }
    }
    Ok(())
}

fn check_same_arguments(pipeline: &Pipeline, last: &Pipeline) -> Result<()> {
    let signature = |argument: &Argument| (argument.kind, argument.ty, argument.rank);
    if pipeline.function.arguments.iter().map(signature).eq(last.function.arguments.iter().map(signature)) {
        return Ok(());
    }
    Err(error!(Argument, "the pipeline has other arguments for {} than for {}", pipeline.target(), last.target()))
}

fn part_piece<'a>(part: &Part) -> Piece<'a> {
    Piece::C(prelude() + &part.text())
}

//! What is compiled ahead of time, and the files that it gives.

use std::collections::BTreeMap;
use std::sync::Mutex;

use kallitype_engine::{compile_cached, without_panic};
use kallitype_ir::{self as ir, Feature, Result, Service, Target, error};
use kallitype_lang::check::Checked;
use kallitype_llvm::{Form, Piece, Source};

use crate::function::{Argument, Function};
use crate::header::Declares::{All, ArgvAndMetadata};
use crate::parts::{DEVICE, MEMOIZE, Part, RUNTIME, SUPPORT, arithmetic, prelude};
use crate::pipeline::Pipeline;
use crate::text::identifier;
use crate::{archive, entry, gpu, header, wrappers};

/// Starts the names of the members of a static library that hold the runtime, and that of no function.
const PART_PREFIX: &str = "kallitype_";

/// A pipeline for one target or several, several pipelines for one target, or a standalone runtime.
pub struct Module {
    pipelines: Vec<Pipeline>,
    /// Whether the pipelines are one function, in the order that they are tried.
    chooses: bool,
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

impl Module {
    /// `arguments` has every parameter and every input that is not embedded, and may have others. Then come the
    /// outputs, which are added if there are none. `name` may have namespaces, and is made into an identifier.
    pub fn new(name: &str, arguments: Vec<Argument>, checked: &Checked, target: &Target) -> Result<Self> {
        let pipeline = without_panic(|| Pipeline::new(name, arguments, checked, target))?;
        Ok(Self { pipelines: vec![pipeline], chooses: false, target: target.clone() })
    }

    /// What pipelines that are compiled with `no_runtime` need.
    pub fn runtime(target: &Target) -> Result<Self> {
        target.check_supported()?;
        Ok(Self { pipelines: Vec::new(), chooses: false, target: target.without(Feature::NoRuntime) })
    }

    /// One function, with the name of the last module's, that runs the first that the processor can; else the last.
    pub fn multi_target(modules: Vec<Self>) -> Result<Self> {
        let pipelines: Vec<_> = modules.into_iter().flat_map(|module| module.pipelines).collect();
        let last = pipelines.last().ok_or_else(|| error!(Argument, "a library needs at least one target"))?;
        let target = last.target().clone();
        for (at, pipeline) in pipelines.iter().enumerate() {
            let other = pipeline.target();
            let shared = [Feature::NoRuntime, Feature::UserContext, Feature::CPlusPlusMangling];
            let kinds = |function: &Function| -> Vec<_> {
                function.arguments.iter().map(|argument| (argument.kind, argument.ty, argument.rank)).collect()
            };
            if (other.arch, other.bits, other.os) != (target.arch, target.bits, target.os) {
                return Err(error!(
                    Target,
                    "{other} and {target} differ in architecture, bits or system, so cannot share a library"
                ));
            } else if let Some(feature) = shared.into_iter().find(|&each| other.has(each) != target.has(each)) {
                return Err(error!(Target, "only one of {other} and {target} has `{feature}`; give it to all or none"));
            } else if pipelines[..at].iter().any(|earlier| earlier.target() == other) {
                return Err(error!(Target, "the target {other} is listed twice"));
            } else if kinds(&pipeline.function) != kinds(&last.function) {
                return Err(error!(Argument, "the pipeline has other arguments for {other} than for {target}"));
            }
        }
        Ok(Self { chooses: pipelines.len() > 1, pipelines, target })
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
        Ok(Self { pipelines, chooses: false, target: target.clone() })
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
        self.pipelines.iter().map(|pipeline| &pipeline.variants[0].module)
    }

    /// The same module always gives the same bytes.
    pub fn emit(&self, output: Output) -> Result<Vec<u8>> {
        let whole = |form| {
            let pieces = self.members()?.into_iter().flat_map(|member| member.1).collect();
            Ok(self.compile(vec![pieces], form)?.remove(0))
        };
        let public = self.pipelines.iter().skip(if self.chooses { self.pipelines.len() - 1 } else { 0 });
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
            let mut groups =
                (0..self.pipelines.len()).map(|at| self.pipeline_pieces(at)).collect::<Result<Vec<_>>>()?;
            let (support, runtime) =
                self.parts()?.into_iter().partition(|part| **part == SUPPORT || !self.has_runtime());
            let pieces = |parts: Vec<&Part>| parts.into_iter().map(part_piece).collect::<Vec<_>>();
            groups.push(self.dispatcher().into_iter().chain(pieces(support)).collect());
            groups.extend(self.has_runtime().then(|| pieces(runtime)));
            let mut targets = self.compile(groups, Form::Object)?;
            let runtime = self.has_runtime().then(|| targets.pop()).flatten();
            Ok(Objects { wrapper: targets.pop().expect("it was compiled"), targets, runtime })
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
        parts.extend((self.has_runtime() || memoizes).then_some(&MEMOIZE));
        for target in self.targets() {
            let new: Vec<_> = gpu::parts(target)?.into_iter().filter(|part| !parts.contains(part)).collect();
            parts.extend(new);
        }
        Ok(parts)
    }

    /// The function that has the code for one target.
    fn function_for(&self, at: usize) -> Function {
        let Pipeline { function, .. } = &self.pipelines[at];
        if !self.chooses {
            return function.clone();
        }
        let public = self.function().expect("there are pipelines").qualified_name();
        let name = identifier(&format!("{public}_{}", self.pipelines[at].target()));
        Function { namespaces: Vec::new(), name, is_mangled: false, arguments: function.arguments.clone() }
    }

    fn pipeline_pieces(&self, at: usize) -> Result<Vec<Piece<'_>>> {
        let (pipeline, mut text) = (&self.pipelines[at], prelude());
        let mut pieces = Vec::new();
        for (name, module) in pipeline.code(at) {
            text += &format!("int32_t {name}(kallitype_context *, const uint64_t *);\n");
            pieces.push(Piece::Host(name, module));
        }
        for (_, values, embedded) in pipeline.embedded(at) {
            text += &format!("extern const uint8_t {values}[];\n");
            pieces.push(Piece::Constant(embedded.constant(values, &self.target)));
        }
        pieces.push(Piece::C(text + &entry::entry(pipeline, at, &self.function_for(at))?));
        Ok(pieces)
    }

    fn dispatcher(&self) -> Option<Piece<'_>> {
        let function = self.function().filter(|_| self.chooses)?;
        let choices: Vec<_> = self.targets().enumerate().map(|(at, target)| (self.function_for(at), target)).collect();
        Some(Piece::C(prelude() + &entry::dispatcher(function, &choices)))
    }

    /// The members of the static library, with their names.
    fn members(&self) -> Result<Vec<(String, Vec<Piece<'_>>)>> {
        let mut members = Vec::new();
        for at in 0..self.pipelines.len() {
            members.push((self.function_for(at).name, self.pipeline_pieces(at)?));
        }
        members
            .extend(self.function().zip(self.dispatcher()).map(|(function, code)| (function.name.clone(), vec![code])));
        members.extend(
            self.parts()?.into_iter().map(|part| (format!("{PART_PREFIX}{}", part.name), vec![part_piece(part)])),
        );
        Ok(members)
    }

    /// Compiles each group to one file, all at once.
    fn compile(&self, groups: Vec<Vec<Piece<'_>>>, form: Form) -> Result<Vec<Vec<u8>>> {
        let compile = |mut pieces: Vec<Piece<'_>>| {
            pieces.extend(arithmetic(&self.target).map(|text| Piece::C(text.into())));
            Ok(compile_cached(&Source::linked(&pieces, &self.target, form)?)?.remove(0))
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                groups.into_iter().map(|pieces| scope.spawn(|| without_panic(|| compile(pieces)))).collect();
            threads.into_iter().map(|thread| thread.join().expect("panics are caught")).collect()
        })
    }

    /// The parts of the runtime take longer to compile than most pipelines, so a process keeps them.
    fn static_library(&self) -> Result<Vec<u8>> {
        static PARTS: Mutex<BTreeMap<(String, String), Vec<u8>>> = Mutex::new(BTreeMap::new());
        let (parts, key) =
            (|| PARTS.lock().expect("no holder panics"), |name: &str| (name.into(), self.target.to_string()));
        let (mut members, mut new) = (Vec::new(), Vec::new());
        for (name, pieces) in self.members()? {
            let known = parts().get(&key(&name)).cloned();
            new.extend(known.is_none().then_some(pieces));
            members.push((name, known));
        }
        let mut compiled = self.compile(new, Form::Object)?.into_iter();
        let finish = |(name, known): (String, Option<_>)| {
            let object: Vec<u8> = known.or_else(|| compiled.next()).expect("each that was not known is compiled");
            parts().extend(name.starts_with(PART_PREFIX).then(|| (key(&name), object.clone())));
            (name, object)
        };
        archive::archive(members.into_iter().map(finish).collect(), &self.target)
    }

    fn c_source(&self) -> Result<String> {
        let mut text = format!("/* Made by Kallitype for {}. */\n{}", self.target, prelude());
        text.extend(self.parts()?.into_iter().map(Part::text));
        match &self.pipelines[..] {
            [] => {}
            [pipeline] => {
                text += &kallitype_source::c(&pipeline.code(0))?;
                for (_, values, embedded) in pipeline.embedded(0) {
                    embedded.write_values(&mut text, &values);
                }
                text += &entry::entry(pipeline, 0, &pipeline.function)?;
            }
            _ => return Err(error!(Argument, "C source holds one function for one target; write a file for each")),
        }
        Ok(text)
    }
}

fn part_piece<'a>(part: &Part) -> Piece<'a> {
    Piece::C(prelude() + &part.text())
}

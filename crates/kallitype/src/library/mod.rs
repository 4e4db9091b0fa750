//! Compiling ahead of time: files for programs in C and C++, and functions for other Rust crates.

mod cargo;

use std::fmt;

use kallitype_aot::{self as aot, Output};
use kallitype_ir as ir;
use kallitype_lang::check::Checked;

use crate::error::Blame;
use crate::list::list_trait;
use crate::{Element, Input, Param, Pipeline, Result, Schedule, Target};

/// A pipeline as one function with Halide's C ABI, which runs with no compiler. See [`Pipeline::compile_library`].
pub struct Library {
    module: aot::Module,
    /// What the module was made from, for each target.
    recipes: Vec<Recipe>,
}

struct Recipe {
    name: String,
    arguments: Vec<aot::Argument>,
    checked: Checked,
    target: ir::Target,
}

/// An argument of a [`Library`]'s function: a `&Input` or a `&Param`.
#[derive(Clone, Debug)]
pub struct Argument(Result<aot::Argument>);

list_trait! {
    /// The inputs and parameters of a [`Library`](crate::Library), in order: `&image`, `(&image, &gain)`, a `Vec`
    /// of [`Argument`], or `()` for none.
    Arguments of Argument
}

/// The kinds of file that a [`Library`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One object file, in the format of the target's system.
    Object,
    /// An archive of objects.
    StaticLibrary,
    /// The declarations, for C and C++.
    Header,
    /// Source to use in place of an object. It is both C and C++, for GCC and Clang.
    CSource,
    /// The object, as text for an assembler.
    Assembly,
    /// The object, as the text of LLVM's IR.
    LlvmIr,
    /// The object, as LLVM's bitcode.
    Bitcode,
    /// C++ for a module of CPython, whose function takes arrays. It is linked with the object.
    PythonExtension,
    /// C++ that announces the function to a runner, such as Halide's RunGen.
    Registration,
    /// A C++ header with the function's arguments as a constant.
    FunctionInfo,
}

impl<T: Element, const N: usize> From<&Input<T, N>> for Argument {
    fn from(input: &Input<T, N>) -> Self {
        Self(input.lang.clone().map(|input| aot::Argument::input(&input)))
    }
}

impl<T: Element> From<&Param<T>> for Argument {
    fn from(param: &Param<T>) -> Self {
        Self(Ok(aot::Argument::scalar(&param.lang)))
    }
}

/// Compiling ahead of time.
impl Pipeline {
    /// Checks the schedule, and makes a function for any target, which takes `arguments` and then each output.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let samples = Input::<f32, 1>::new("samples");
    /// let gain = Param::<f32>::new("gain");
    /// let pipeline = Pipeline::new([&Func::new("louder", [x], samples.at(x) * &gain)])?;
    ///
    /// let target = "arm-64-android".parse()?;
    /// let library = pipeline.compile_library("amplify", (&samples, &gain), &Schedule::new(&pipeline), &target)?;
    /// let header = String::from_utf8(library.emit(Format::Header)?).unwrap();
    /// assert!(header.contains("int amplify(struct halide_buffer_t *"));
    /// assert!(library.emit(Format::Object)?.starts_with(b"\x7fELF"));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn compile_library(
        &self,
        name: &str,
        arguments: impl Arguments,
        schedule: &Schedule,
        target: &Target,
    ) -> Result<Library> {
        let arguments = arguments.into_list().into_iter().map(|argument| argument.0).collect::<Result<Vec<_>>>()?;
        let checked = self.check(schedule, target)?;
        let module =
            aot::Module::new(name, arguments.clone(), &checked, &target.0, kallitype_engine::embedded_contents)
                .blame()?;
        Ok(Library {
            module,
            recipes: vec![Recipe { name: name.into(), arguments, checked, target: target.0.clone() }],
        })
    }
}

impl Library {
    /// The threads, allocator and handlers, for libraries whose target has `no_runtime`. Others have their own.
    #[track_caller]
    pub fn runtime(target: &Target) -> Result<Self> {
        Ok(Self { module: aot::Module::runtime(&target.0).blame()?, recipes: Vec::new() })
    }

    /// One function, with the name of `fallback`'s, that runs this code on a processor with all its target's
    /// features, and otherwise `fallback`'s. The two have the same arguments, architecture and system.
    #[track_caller]
    pub fn or(mut self, fallback: Self) -> Result<Self> {
        self.recipes.extend(fallback.recipes);
        Ok(Self { module: aot::Module::multi_target(vec![self.module, fallback.module]).blame()?, ..self })
    }

    /// The contents of a file. The same library always gives the same bytes.
    #[track_caller]
    pub fn emit(&self, format: Format) -> Result<Vec<u8>> {
        let output = match format {
            Format::Object => Output::Object,
            Format::StaticLibrary => Output::StaticLibrary,
            Format::Header => Output::Header,
            Format::CSource => Output::CSource,
            Format::Assembly => Output::Assembly,
            Format::LlvmIr => Output::LlvmIr,
            Format::Bitcode => Output::Bitcode,
            Format::PythonExtension => Output::PythonExtension,
            Format::Registration => Output::Registration,
            Format::FunctionInfo => Output::FunctionInfo,
        };
        self.module.emit(output).blame()
    }

    /// What in the schedules is allowed but probably not meant, each with its line.
    pub fn warnings(&self) -> Vec<String> {
        self.recipes.iter().flat_map(|recipe| crate::compile::warnings(&recipe.checked.plan)).collect()
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.recipes.iter().map(|recipe| format!("{} for {}", recipe.name, recipe.target));
        write!(f, "Library({})", each.collect::<Vec<_>>().join(", "))
    }
}

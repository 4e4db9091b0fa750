//! Machine code that is linked into this process.

use std::ffi::c_void;
use std::sync::Arc;

use kallitype_ir::{Module, Result, Target, Type};
use kallitype_lang::plan::Plan;
use kallitype_llvm::{self as llvm, JitCode, Source};

use crate::cache::{PipelineEntry, compile_and_keep, compile_source};
use crate::dump::{Dump, Topic, timed};
use crate::lowering::lower;

/// A plan that is lowered, or was found in the cache. That is enough to check arguments and answer bounds queries,
/// so machine code is a further step.
pub struct Lowered {
    module: Arc<Module>,
    origin: Origin,
}

enum Origin {
    /// The entry is where the code is to be kept.
    Lowering { entry: Option<PipelineEntry> },
    /// The module has no real body, so the plan is kept in case someone wants to read one.
    Cache { plan: Box<Plan>, code: Arc<JitCode> },
}

impl Lowered {
    pub fn new(plan: &Plan, target: &Target) -> Result<Self> {
        // A hit would skip the steps that the user wants to see.
        let entry = if Dump::from_environment()?.needs_lowering() { None } else { PipelineEntry::of(plan, target)? };
        if let Some(restored) = entry.as_ref().and_then(|entry| entry.restore(target)) {
            let origin = Origin::Cache { plan: Box::new(plan.clone()), code: Arc::new(restored.code) };
            return Ok(Self { module: Arc::new(restored.module), origin });
        }
        Ok(Self { module: Arc::new(lower(plan, target)?), origin: Origin::Lowering { entry } })
    }

    /// Its body may be left out.
    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// The whole module, for people to read.
    pub fn listing(&self) -> Result<String> {
        match &self.origin {
            Origin::Lowering { .. } => Ok(self.module.to_string()),
            Origin::Cache { plan, .. } => Ok(lower(plan, &self.module.target)?.to_string()),
        }
    }

    /// Compiles the module's host code, unless that came from the cache. The target must run on this machine.
    pub fn host_code(&self) -> Result<Arc<JitCode>> {
        match &self.origin {
            Origin::Lowering { entry } => compile_host(&self.module, entry.as_ref()).map(Arc::new),
            Origin::Cache { code, .. } => Ok(code.clone()),
        }
    }
}

fn compile_host(module: &Module, entry: Option<&PipelineEntry>) -> Result<JitCode> {
    let dump = Dump::from_environment()?;
    if dump.wants(Topic::LlvmIr) {
        eprintln!("{}", llvm::dump(module, llvm::Dump::LlvmIr)?);
    }
    if dump.wants(Topic::Assembly) {
        eprintln!("{}", llvm::dump(module, llvm::Dump::Assembly)?);
    }
    timed("host code", || {
        let objects = compile_and_keep(&Source::host(module)?, |code_key| {
            if let Some(entry) = entry {
                entry.keep(module, code_key);
            }
        })?;
        JitCode::link(&objects)
    })
}

/// Calls C functions of one signature that is known only at run time, as an extern stage's is.
pub struct Trampoline {
    parameters: Vec<Type>,
    code: JitCode,
}

impl Trampoline {
    /// For functions that take these scalars and return an `int`. A pointer is a [`Type::HANDLE`].
    pub fn new(parameters: Vec<Type>) -> Result<Self> {
        let objects = compile_source(&Source::trampoline(&parameters)?)?;
        Ok(Self { parameters, code: JitCode::link(&objects)? })
    }

    pub fn parameters(&self) -> &[Type] {
        &self.parameters
    }

    /// `arguments` has a slot for each parameter.
    ///
    /// # Safety
    /// `function` has this signature, and may be called with these arguments.
    pub unsafe fn call(&self, function: *const c_void, arguments: &[u64]) -> i32 {
        assert_eq!(arguments.len(), self.parameters.len());
        // SAFETY: the code reads one slot for each parameter, and then makes the call that the caller vouches for.
        unsafe { self.code.entry()(function.cast_mut(), arguments.as_ptr()) }
    }
}

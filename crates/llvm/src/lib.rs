//! Turns lowered pipelines into CPU code and PTX, through an LLVM that is loaded at run time.
//!
//! The emitter writes LLVM's textual IR, already optimised, so LLVM mostly just selects instructions and allocates
//! registers. The functions of a pipeline are shared among modules, which are compiled side by side.

mod api;
mod assembler;
mod c;
mod codegen;
mod constant;
mod emit;
mod jit;
mod library;
mod machine;
mod platform;
mod source;
mod threads;
mod trampoline;

use kallitype_ir::{Kernel, Module, Result, Target};

pub use codegen::Form;
use codegen::compile_all;
pub use constant::Constant;
pub use emit::kernel_name;
use emit::{ENTRY_NAME, Unit};
pub use jit::{Entry, JitCode, given_function, with_functions};
pub use library::search_first;
use machine::Machine;
pub use source::{Piece, Source, version};

/// Compiles a module's host code and links it into this process.
pub fn compile_host(module: &Module) -> Result<JitCode> {
    JitCode::link(&Source::host(module)?.compile()?)
}

/// One PTX module for cards of at least `capability` (86 for 8.6), whose kernels are named by [`kernel_name`].
///
/// A kernel's parameters are its buffers, its scalars at their own sizes, and then three 32-bit integers that are
/// added to the block's place in the grid, so that a large grid can be launched in parts. Shared memory is dynamic.
pub fn emit_ptx(kernels: &[&Kernel], capability: u32, target: &Target) -> Result<String> {
    Ok(String::from_utf8_lossy(&Source::ptx(kernels, capability, target)?.compile()?.concat()).into_owned())
}

/// A form in which to show host code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dump {
    LlvmIr,
    Assembly,
}

/// A module's host code, as text.
pub fn dump(module: &Module, form: Dump) -> Result<String> {
    let machine = Machine::cpu(&module.target)?;
    let unit = Unit::new(&emit::host(module, ENTRY_NAME, &machine)?, &machine);
    match form {
        Dump::LlvmIr => Ok(format!("target triple = \"{}\"\n{}", machine.triple, unit.text)),
        Dump::Assembly => Ok(String::from_utf8_lossy(&compile_one(unit, &machine, Form::Assembly)?).into_owned()),
    }
}

/// A module's host code, as an object file that defines `kallitype_entry`.
pub fn object(module: &Module) -> Result<Vec<u8>> {
    let machine = Machine::cpu(&module.target)?;
    compile_one(Unit::new(&emit::host(module, ENTRY_NAME, &machine)?, &machine), &machine, Form::Object)
}

fn compile_one(unit: Unit, machine: &Machine, form: Form) -> Result<Vec<u8>> {
    Ok(compile_all(&[&[unit]], machine, form)?.remove(0))
}

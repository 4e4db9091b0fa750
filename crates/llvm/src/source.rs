//! Code that is written but not yet compiled. Writing is the quick part, so a cache can be keyed by the result.

use kallitype_ir::{Kernel, Module, Result, Target, Type};

use crate::c;
use crate::codegen::{Form, compile_all};
use crate::constant::Constant;
use crate::emit::{self, ENTRY_NAME, Unit};
use crate::library::llvm;
use crate::machine::Machine;
use crate::trampoline::trampoline;

/// Not the number of cores, since a library's bytes must not depend on the machine that compiles it.
const MOST_UNITS_APART: usize = 4;

/// Everything that LLVM is given. With the same [`version`], equal sources compile to the same code.
#[derive(Hash)]
pub struct Source {
    units: Vec<Unit>,
    machine: Machine,
    form: Form,
    /// Whether the units make one file, or one each.
    is_linked: bool,
}

/// Code for [`Source::linked`].
pub enum Piece<'a> {
    /// A module's host code, as a function of this name that only the other pieces can see.
    Host(String, &'a Module),
    /// A translation unit, which is compiled to run on every processor of the target's architecture.
    C(String),
    Constant(Constant),
}

impl Piece<'_> {
    fn units(&self, baseline: &Machine, most: usize) -> Result<Vec<Unit>> {
        Ok(match self {
            Self::Host(name, module) => {
                let machine = Machine::linked(&module.target)?;
                let functions = emit::host(module, name, &machine)?;
                if most == 1 {
                    vec![Unit::new(&functions, &machine)]
                } else {
                    Unit::balanced(functions, most, &machine)
                }
            }
            Self::C(text) => vec![c::translate(text, baseline)?],
            Self::Constant(constant) => vec![Unit::of_constant(constant)],
        })
    }
}

impl Source {
    /// Pieces that compile to one file, for any target.
    pub fn linked(pieces: &[Piece<'_>], target: &Target, form: Form) -> Result<Self> {
        let machine = Machine::baseline(target)?;
        let mut units = Vec::new();
        for piece in pieces {
            units.extend(piece.units(&machine, 1)?);
        }
        Ok(Self { units, machine, form, is_linked: true })
    }

    /// A piece that compiles to one object or several, which see each other's hidden symbols.
    pub fn apart(piece: &Piece<'_>, target: &Target) -> Result<Self> {
        let machine = Machine::baseline(target)?;
        Ok(Self { units: piece.units(&machine, MOST_UNITS_APART)?, machine, form: Form::Object, is_linked: false })
    }

    /// A module's host code, which compiles to the objects that [`JitCode::link`](crate::JitCode::link) takes.
    pub fn host(module: &Module) -> Result<Self> {
        module.target.check_runs_here()?;
        let machine = Machine::cpu(&module.target)?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let units = Unit::balanced(emit::host(module, ENTRY_NAME, &machine)?, threads, &machine);
        Ok(Self { units, machine, form: Form::Object, is_linked: false })
    }

    /// Like [`Source::host`], but its entry takes a C function with these parameters in place of a context, and calls
    /// it with the values in the slots.
    pub fn trampoline(parameters: &[Type]) -> Result<Self> {
        let machine = Machine::cpu(&Target::host())?;
        let units = vec![trampoline(parameters, &machine)];
        Ok(Self { units, machine, form: Form::Object, is_linked: false })
    }

    /// Kernels, which compile to the one module that [`emit_ptx`](crate::emit_ptx) describes.
    pub fn ptx(kernels: &[&Kernel], capability: u32, target: &Target) -> Result<Self> {
        let machine = Machine::ptx(capability, target)?;
        let functions = kernels.iter().enumerate().map(|(index, kernel)| emit::kernel(kernel, index, &machine));
        let units = vec![Unit::new(&functions.collect::<Result<Vec<_>>>()?, &machine)];
        Ok(Self { units, machine, form: Form::Assembly, is_linked: false })
    }

    pub fn compile(&self) -> Result<Vec<Vec<u8>>> {
        let groups: Vec<_> = self.units.chunks(if self.is_linked { self.units.len() } else { 1 }).collect();
        let compiled = compile_all(&groups, &self.machine, self.form)?;
        if !self.machine.is_gpu() {
            return Ok(compiled);
        }
        Ok(vec![crate::assembler::avoid_faults(&String::from_utf8_lossy(&compiled.concat())).into()])
    }
}

/// The major, minor and patch numbers of the LLVM in use.
pub fn version() -> Result<[u32; 3]> {
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: the three pointers are to live integers.
    unsafe { (llvm()?.LLVMGetVersion)(&mut major, &mut minor, &mut patch) };
    Ok([major, minor, patch])
}

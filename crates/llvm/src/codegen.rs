//! Has LLVM turn textual IR into machine code.

use std::ptr::null_mut;
use std::sync::Mutex;

use kallitype_ir::{Result, error};

use crate::api::{Api, Ref, c_string};
use crate::emit::Unit;
use crate::library::llvm;
use crate::machine::Machine;
use crate::threads;

const MOST_IDLE_GENERATORS: usize = 32;

/// The first two are numbered as LLVM numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Assembly,
    Object,
    LlvmIr,
    Bitcode,
}

/// Compiles each group of units to one file, on a thread of its own.
pub fn compile_all(groups: &[&[Unit]], machine: &Machine, form: Form) -> Result<Vec<Vec<u8>>> {
    let api = llvm()?;
    let job = |units: &&[Unit]| {
        let units = units.to_vec();
        let machine = machine.clone();
        move || {
            let generator = Generator::take(api, &machine)?;
            let code = generator.compile(&units, form);
            generator.put_back();
            code
        }
    };
    threads::run_all(groups.iter().map(job).collect())
}

/// An `LLVMTargetMachineRef`. Making one takes as long as compiling a small function, so they are kept.
struct Generator {
    api: &'static Api,
    raw: Ref,
    machine: Machine,
    /// The lines that tell a module its target.
    header: String,
}

// SAFETY: a target machine may move between threads; only its owner uses it.
unsafe impl Send for Generator {}

/// Never waited for, because the child of a `fork` can inherit it locked.
static IDLE: Mutex<Vec<Generator>> = Mutex::new(Vec::new());

impl Generator {
    fn take(api: &'static Api, machine: &Machine) -> Result<Self> {
        if let Ok(mut idle) = IDLE.try_lock()
            && let Some(index) = idle.iter().rposition(|generator| generator.machine == *machine)
        {
            return Ok(idle.remove(index));
        }
        const DEFAULT_OPTIMISATION: i32 = 2;
        const STATIC: i32 = 1;
        const POSITION_INDEPENDENT: i32 = 2;
        const DEFAULT_CODE_MODEL: i32 = 0;
        let [triple, cpu, features] = [&machine.triple, &machine.cpu, &machine.features].map(|text| c_string(text));
        // SAFETY: the strings outlive the calls, and each reference is used only after it is known to be valid.
        unsafe {
            let mut target = null_mut();
            let mut message = null_mut();
            if (api.LLVMGetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0 {
                let cause = api.take_message(message);
                return Err(error!(Target, "this LLVM cannot compile for {}: {cause}", machine.triple));
            }
            let raw = (api.LLVMCreateTargetMachine)(
                target,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                DEFAULT_OPTIMISATION,
                if machine.triple.starts_with("wasm") { STATIC } else { POSITION_INDEPENDENT },
                DEFAULT_CODE_MODEL,
            );
            let data = (api.LLVMCreateTargetDataLayout)(raw);
            let layout = api.take_message((api.LLVMCopyStringRepOfTargetData)(data));
            (api.LLVMDisposeTargetData)(data);
            let header = format!("target datalayout = \"{layout}\" target triple = \"{}\" ", machine.triple);
            Ok(Self { api, raw, machine: machine.clone(), header })
        }
    }

    fn put_back(self) {
        if let Ok(mut idle) = IDLE.try_lock() {
            if idle.len() == MOST_IDLE_GENERATORS {
                idle.remove(0);
            }
            idle.push(self);
        }
    }

    fn compile(&self, units: &[Unit], form: Form) -> Result<Vec<u8>> {
        let mut complaints = String::new();
        // SAFETY: the context, which owns the module, is used on this thread only and dies before `complaints`.
        let code = unsafe {
            let context = (self.api.LLVMContextCreate)();
            (self.api.LLVMContextSetDiagnosticHandler)(context, note_error, (&raw mut complaints).cast());
            let code = self.compile_in(context, units, form);
            (self.api.LLVMContextDispose)(context);
            code
        };
        let code = if complaints.is_empty() { code } else { Err(complaints) };
        code.map_err(|cause| error!(Internal, "LLVM refused the generated code: {cause}"))
    }

    /// # Safety
    /// `context` must be a live `LLVMContextRef` that no other thread uses.
    unsafe fn compile_in(&self, context: Ref, units: &[Unit], form: Form) -> Result<Vec<u8>, String> {
        const HIDDEN: i32 = 1;
        const INTERNAL: i32 = 8;
        let api = self.api;
        let mut message = null_mut();
        let mut code = null_mut();
        // SAFETY: linking consumes a module; every other reference is used after its call succeeded, and freed once.
        unsafe {
            let module = self.load(context, &units[0])?;
            for unit in &units[1..] {
                if (api.LLVMLinkModules2)(module, self.load(context, unit)?) != 0 {
                    return Err("its parts do not link".into());
                }
            }
            for constant in units.iter().filter_map(|unit| unit.constant.as_ref()) {
                constant.fill(api, context, module, units.len() > 1);
            }
            // What is hidden was only for the other units to see.
            let mut function = (api.LLVMGetFirstFunction)(module);
            while units.len() > 1 && !function.is_null() {
                if (api.LLVMGetVisibility)(function) == HIDDEN {
                    (api.LLVMSetLinkage)(function, INTERNAL);
                }
                function = (api.LLVMGetNextFunction)(function);
            }
            match form {
                Form::LlvmIr => return Ok(api.take_message((api.LLVMPrintModuleToString)(module)).into()),
                Form::Bitcode => code = (api.LLVMWriteBitcodeToMemoryBuffer)(module),
                Form::Assembly | Form::Object => {
                    let emit = api.LLVMTargetMachineEmitToMemoryBuffer;
                    if emit(self.raw, module, form as i32, &mut message, &mut code) != 0 {
                        return Err(api.take_message(message));
                    }
                }
            }
            let bytes = std::slice::from_raw_parts((api.LLVMGetBufferStart)(code), (api.LLVMGetBufferSize)(code));
            let bytes = bytes.to_vec();
            (api.LLVMDisposeMemoryBuffer)(code);
            Ok(bytes)
        }
    }

    /// Parses, verifies and optimises a unit.
    ///
    /// # Safety
    /// As for [`Self::compile_in`].
    unsafe fn load(&self, context: Ref, unit: &Unit) -> Result<Ref, String> {
        const RETURN_STATUS: i32 = 2;
        let api = self.api;
        let mut module = null_mut();
        let mut message = null_mut();
        // SAFETY: parsing consumes the buffer; every other reference is used after its call succeeded, and freed once.
        unsafe {
            let text = api.buffer([self.header.as_str(), &unit.text].concat().as_bytes());
            if (api.LLVMParseIRInContext)(context, text, &mut module, &mut message) != 0 {
                return Err(api.take_message(message));
            }
            let broken = (api.LLVMVerifyModule)(module, RETURN_STATUS, &mut message) != 0;
            let report = api.take_message(message);
            if broken {
                return Err(report);
            }
            if let Some(passes) = unit.passes {
                let options = (api.LLVMCreatePassBuilderOptions)();
                let failure = (api.LLVMRunPasses)(module, passes.as_ptr(), self.raw, options);
                (api.LLVMDisposePassBuilderOptions)(options);
                api.check(failure)?;
            }
            Ok(module)
        }
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        // SAFETY: this value owns the target machine.
        unsafe { (self.api.LLVMDisposeTargetMachine)(self.raw) }
    }
}

/// Without a handler LLVM ends the process on an error.
extern "C" fn note_error(diagnostic: Ref, complaints: Ref) {
    const ERROR: i32 = 0;
    let Ok(api) = llvm() else { return };
    // SAFETY: LLVM passes a live diagnostic, and the string that `Generator::compile` registered.
    unsafe {
        if (api.LLVMGetDiagInfoSeverity)(diagnostic) == ERROR {
            *complaints.cast::<String>() += &api.take_message((api.LLVMGetDiagInfoDescription)(diagnostic));
        }
    }
}

//! Links object code into this process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

use kallitype_ir::{Result, error};

use crate::api::{AbsoluteSymbol, Api, EXPORTED_AND_CALLABLE, Ref, c_string};
use crate::emit::ENTRY_NAME;
use crate::library::llvm;

/// A pipeline's entry point, which takes a context and slots as [`kallitype_ir::Module`] lays down.
pub type Entry = unsafe extern "C" fn(*mut c_void, *const u64) -> i32;

/// The addresses of C functions, by name.
pub type Functions = BTreeMap<String, usize>;

thread_local!(static GIVEN: RefCell<Functions> = const { RefCell::new(Functions::new()) });

/// Code that `work`, which must not unwind, links on this thread calls `functions` in place of the process's own.
///
/// # Safety
/// They live as long as that code, and take the arguments that it passes.
pub unsafe fn with_functions<T>(functions: Functions, work: impl FnOnce() -> T) -> T {
    let outer = GIVEN.replace(functions);
    let result = work();
    GIVEN.set(outer);
    result
}

/// One of those of [`with_functions`].
pub fn given_function(name: &str) -> Option<usize> {
    GIVEN.with_borrow(|functions| functions.get(name).copied())
}

/// A compiled pipeline. Dropping it frees its code.
pub struct JitCode {
    entry: Entry,
    _linker: Linker,
}

impl JitCode {
    /// Valid for as long as `self` lives.
    pub fn entry(&self) -> Entry {
        self.entry
    }

    /// Links what [`Source::host`](crate::Source::host) compiles to.
    pub fn link(objects: &[Vec<u8>]) -> Result<Self> {
        let linker = Linker::new(llvm()?).map_err(|cause| error!(Target, "LLVM cannot run code here: {cause}"))?;
        let entry = linker.load(objects).map_err(|cause| {
            let reported = linker.first_error.lock().ok().and_then(|mut first| first.take());
            error!(Target, "the pipeline cannot be linked into this process: {}", reported.unwrap_or(cause))
        })?;
        Ok(Self { entry, _linker: linker })
    }
}

impl std::fmt::Debug for JitCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JitCode").field("entry", &self.entry).finish()
    }
}

/// An `LLVMOrcLLJITRef`. Each pipeline has its own, so that pipelines share no lock and leave nothing behind.
struct Linker {
    api: &'static Api,
    raw: Ref,
    /// A failed look-up only says which symbols it wanted; the cause is reported here.
    first_error: Box<Mutex<Option<String>>>,
}

// SAFETY: LLJIT is thread-safe, and after linking it is only disposed of.
unsafe impl Send for Linker {}
// SAFETY: as for `Send`.
unsafe impl Sync for Linker {}

impl Linker {
    fn new(api: &'static Api) -> Result<Self, String> {
        let mut raw = null_mut();
        // SAFETY: a null builder asks for the defaults. The box outlives the session that points to it.
        unsafe {
            api.check((api.LLVMOrcCreateLLJIT)(&mut raw, null_mut()))?;
            let linker = Self { api, raw, first_error: Box::default() };
            let session = (api.LLVMOrcLLJITGetExecutionSession)(raw);
            let first_error = (&raw const *linker.first_error).cast_mut().cast();
            (api.LLVMOrcExecutionSessionSetErrorReporter)(session, note_error, first_error);
            Ok(linker)
        }
    }

    fn load(&self, objects: &[Vec<u8>]) -> Result<Entry, String> {
        let api = self.api;
        // SAFETY: the session takes over the generator and the buffers. The symbol is a function of type `Entry`.
        unsafe {
            let library = (api.LLVMOrcLLJITGetMainJITDylib)(self.raw);
            for (name, address) in GIVEN.with_borrow(Functions::clone) {
                let name = (api.LLVMOrcLLJITMangleAndIntern)(self.raw, c_string(&name).as_ptr());
                let mut symbol = AbsoluteSymbol { name, address: address as u64, flags: EXPORTED_AND_CALLABLE };
                api.check((api.LLVMOrcJITDylibDefine)(library, (api.LLVMOrcAbsoluteSymbols)(&mut symbol, 1)))?;
            }
            if cfg!(all(target_os = "linux", target_env = "gnu")) {
                // The maths library is separate here, and the program may not link it.
                let mut generator = null_mut();
                let search = api.LLVMOrcCreateDynamicLibrarySearchGeneratorForPath;
                api.check(search(&mut generator, c"libm.so.6".as_ptr(), 0, null_mut(), null_mut()))?;
                (api.LLVMOrcJITDylibAddGenerator)(library, generator);
            }
            for object in objects {
                api.check((api.LLVMOrcLLJITAddObjectFile)(self.raw, library, api.buffer(object)))?;
            }
            let mut address = 0;
            api.check((api.LLVMOrcLLJITLookup)(self.raw, &mut address, c_string(ENTRY_NAME).as_ptr()))?;
            Ok(std::mem::transmute::<usize, Entry>(address as usize))
        }
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        // SAFETY: this value owns the JIT. Nothing could be done about a failure.
        let _ = unsafe { self.api.check((self.api.LLVMOrcDisposeLLJIT)(self.raw)) };
    }
}

extern "C" fn note_error(first_error: Ref, error: Ref) {
    let Ok(api) = llvm() else { return };
    // SAFETY: LLVM hands over the error, with the pointer that `Linker::new` registered.
    let (first_error, outcome) = unsafe { (&*first_error.cast::<Mutex<Option<String>>>(), api.check(error)) };
    if let (Ok(mut first), Err(cause)) = (first_error.lock(), outcome) {
        first.get_or_insert(cause);
    }
}

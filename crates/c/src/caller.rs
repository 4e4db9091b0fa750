//! One call from C: where it comes from, and what it leaves behind.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::Once;

use kallitype_engine::without_panic;
use kallitype_front::{Caller, blame};
use kallitype_ir::{ErrorKind, Location, Result};

use crate::abi::CType;

/// `kallitype_caller`. The program sets the first two fields, and zeros the rest.
#[repr(C)]
pub struct RawCaller {
    file: *const c_char,
    line: i32,
    stage: FailedStage,
    error: *const c_char,
    /// One to a line.
    warnings: *const c_char,
    kept: Option<Box<Kept>>,
}

/// `kallitype_failed_stage`.
#[repr(C)]
enum FailedStage {
    Compiling,
    Running,
    Internal,
}

/// All that a call's result, error and warnings point to.
type Kept = Vec<Box<dyn Any>>;

/// What a call has done so far.
pub struct Progress {
    location: Location,
    is_running: Cell<bool>,
    warnings: RefCell<String>,
    kept: RefCell<Kept>,
}

/// The program that is calling.
pub type Program<'a> = &'a Progress;

impl Progress {
    /// Keeps `value` until the program ends the call.
    pub fn keep(&self, value: impl Any) {
        self.kept.borrow_mut().push(Box::new(value));
    }

    /// From now on, a failure is that of a run, which the program's handler of errors is to hear of.
    pub fn begin_run(&self) {
        self.is_running.set(true);
    }

    fn c_text(&self, text: &str) -> *const c_char {
        let text = CString::new(text.replace('\0', " ")).unwrap_or_default();
        let start = text.as_ptr();
        self.keep(text);
        start
    }
}

impl Caller for Program<'_> {
    fn location(self) -> Location {
        self.location.clone()
    }

    fn warn(self, message: &str) -> Result<()> {
        *self.warnings.borrow_mut() += &format!("{message}\n");
        Ok(())
    }

    fn coerces_limits(self) -> bool {
        true
    }
}

/// Does the `work` of a function. If that fails, the result is zero and `caller` has the error.
///
/// # Safety
/// `caller` is as its type says, and has not been used for another call since it was last ended.
pub unsafe fn serve<T: CType>(caller: *mut RawCaller, work: impl FnOnce(Program<'_>) -> Result<T>) -> T {
    static LOADED: Once = Once::new();
    LOADED.call_once(prefer_installed_llvm);
    // SAFETY: by this function's contract.
    let caller = unsafe { &mut *caller };
    // SAFETY: likewise.
    let file = if caller.file.is_null() { c"<unknown>" } else { unsafe { CStr::from_ptr(caller.file) } };
    let location = Location { file: file.to_string_lossy().into(), line: caller.line.unsigned_abs() };
    let progress =
        Progress { location, is_running: false.into(), warnings: RefCell::default(), kept: RefCell::default() };
    let outcome = without_panic(|| work(&progress));
    if !progress.warnings.borrow().is_empty() {
        caller.warnings = progress.c_text(&progress.warnings.take());
    }
    let result = outcome.unwrap_or_else(|error| {
        caller.stage = match error.kind {
            ErrorKind::Internal => FailedStage::Internal,
            _ if progress.is_running.get() => FailedStage::Running,
            _ => FailedStage::Compiling,
        };
        let error = if caller.file.is_null() { error } else { blame(error, &progress.location) };
        caller.error = progress.c_text(&error.to_string());
        // SAFETY: zeros are a value of any `CType`.
        unsafe { std::mem::zeroed() }
    });
    caller.kept = Some(progress.kept.into_inner()).filter(|kept| !kept.is_empty()).map(Box::new);
    result
}

/// # Safety
/// `caller` is as its type says.
#[unsafe(no_mangle)]
unsafe extern "C" fn kallitype_end(caller: *mut RawCaller) {
    // SAFETY: by this function's contract.
    unsafe { (*caller).kept = None };
}

/// An installation has LLVM beside this library.
fn prefer_installed_llvm() {
    let mut library = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: where `dladdr` succeeds it fills in the description, whose name lives as long as this library.
    let path = unsafe {
        if libc::dladdr(kallitype_end as *const _, library.as_mut_ptr()) == 0 {
            return;
        }
        CStr::from_ptr(library.assume_init().dli_fname).to_string_lossy()
    };
    kallitype_engine::search_first(Path::new(&*path).with_file_name(""));
}

//! The part of LLVM's C interface that this crate calls.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};

use libloading::Library;

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
type Text = *const c_char;
type OwnedText = *mut c_char;

/// `LLVMOrcCSymbolMapPair`.
#[repr(C)]
pub struct AbsoluteSymbol {
    pub name: Ref,
    pub address: u64,
    pub flags: [u8; 2],
}

pub const EXPORTED_AND_CALLABLE: [u8; 2] = [0b101, 0];

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            pub library: Library,
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            /// # Safety
            /// `library` must be LLVM.
            pub unsafe fn bind(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of LLVM's headers, and the library lives as long as the pointers.
                unsafe { Ok(Self { $($name: *library.get(concat!(stringify!($name), "\0").as_bytes())?,)* library }) }
            }
        }
    };
}

functions! {
    LLVMGetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    LLVMDisposeMessage(OwnedText);
    LLVMGetErrorMessage(Ref) -> OwnedText;
    LLVMDisposeErrorMessage(OwnedText);

    LLVMContextCreate() -> Ref;
    LLVMContextDispose(Ref);
    LLVMContextSetDiagnosticHandler(Ref, extern "C" fn(Ref, Ref), Ref);
    LLVMGetDiagInfoSeverity(Ref) -> c_int;
    LLVMGetDiagInfoDescription(Ref) -> OwnedText;
    LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    LLVMGetBufferStart(Ref) -> *const u8;
    LLVMGetBufferSize(Ref) -> usize;
    LLVMDisposeMemoryBuffer(Ref);
    LLVMParseIRInContext(Ref, Ref, *mut Ref, *mut OwnedText) -> c_int;
    LLVMVerifyModule(Ref, c_int, *mut OwnedText) -> c_int;
    LLVMLinkModules2(Ref, Ref) -> c_int;
    LLVMGetFirstFunction(Ref) -> Ref;
    LLVMGetNextFunction(Ref) -> Ref;
    LLVMGetVisibility(Ref) -> c_int;
    LLVMSetLinkage(Ref, c_int);
    LLVMGetNamedGlobal(Ref, Text) -> Ref;
    LLVMSetInitializer(Ref, Ref);
    LLVMConstStringInContext2(Ref, *const u8, usize, c_int) -> Ref;
    LLVMConstStructInContext(Ref, *mut Ref, c_uint, c_int) -> Ref;
    LLVMPrintModuleToString(Ref) -> OwnedText;
    LLVMWriteBitcodeToMemoryBuffer(Ref) -> Ref;

    LLVMGetTargetFromTriple(Text, *mut Ref, *mut OwnedText) -> c_int;
    LLVMCreateTargetMachine(Ref, Text, Text, Text, c_int, c_int, c_int) -> Ref;
    LLVMDisposeTargetMachine(Ref);
    LLVMCreateTargetDataLayout(Ref) -> Ref;
    LLVMCopyStringRepOfTargetData(Ref) -> OwnedText;
    LLVMDisposeTargetData(Ref);
    LLVMCreatePassBuilderOptions() -> Ref;
    LLVMDisposePassBuilderOptions(Ref);
    LLVMRunPasses(Ref, Text, Ref, Ref) -> Ref;
    LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, *mut OwnedText, *mut Ref) -> c_int;

    LLVMOrcCreateLLJIT(*mut Ref, Ref) -> Ref;
    LLVMOrcDisposeLLJIT(Ref) -> Ref;
    LLVMOrcLLJITGetMainJITDylib(Ref) -> Ref;
    LLVMOrcLLJITGetExecutionSession(Ref) -> Ref;
    LLVMOrcExecutionSessionSetErrorReporter(Ref, extern "C" fn(Ref, Ref), Ref);
    LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(*mut Ref, Text, c_char, Ref, Ref) -> Ref;
    LLVMOrcJITDylibAddGenerator(Ref, Ref);
    LLVMOrcLLJITMangleAndIntern(Ref, Text) -> Ref;
    LLVMOrcAbsoluteSymbols(*mut AbsoluteSymbol, usize) -> Ref;
    LLVMOrcJITDylibDefine(Ref, Ref) -> Ref;
    LLVMOrcLLJITAddObjectFile(Ref, Ref, Ref) -> Ref;
    LLVMOrcLLJITLookup(Ref, *mut u64, Text) -> Ref;
}

/// Text of this crate's own making, for LLVM.
pub fn c_string(text: &str) -> CString {
    CString::new(text).expect("the text has no NUL")
}

impl Api {
    /// Reads and frees a message.
    ///
    /// # Safety
    /// `message` must be null, or LLVM's and not used again.
    pub unsafe fn take_message(&self, message: OwnedText) -> String {
        if message.is_null() {
            return String::new();
        }
        // SAFETY: the caller gives up a C string that LLVM allocated.
        unsafe {
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            (self.LLVMDisposeMessage)(message);
            text
        }
    }

    /// Consumes an `LLVMErrorRef`.
    ///
    /// # Safety
    /// `error` must be null, or LLVM's and not used again.
    pub unsafe fn check(&self, error: Ref) -> Result<(), String> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: getting the message consumes the error, and the message is freed once.
        unsafe {
            let message = (self.LLVMGetErrorMessage)(error);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            (self.LLVMDisposeErrorMessage)(message);
            Err(text)
        }
    }

    /// A new `LLVMMemoryBufferRef` with a copy of `bytes`.
    pub fn buffer(&self, bytes: &[u8]) -> Ref {
        // SAFETY: the range is a live slice, which LLVM copies.
        unsafe { (self.LLVMCreateMemoryBufferWithMemoryRangeCopy)(bytes.as_ptr(), bytes.len(), c"pipeline".as_ptr()) }
    }
}

//! Why a call failed.

use std::fmt;

/// A buffer or parameter that does not suit a pipeline, or a failure while it ran.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    code: i32,
    message: String,
}

/// Codes of `halide_error_code_t`.
pub(crate) const OUT_OF_BOUNDS: i32 = -4;
pub(crate) const TOO_LARGE: i32 = -6;

impl Error {
    pub(crate) fn new(code: i32, message: String) -> Self {
        Self { code, message }
    }

    /// The `halide_error_code_t` that a caller in C would get. It is never zero.
    pub fn code(&self) -> i32 {
        self.code
    }

    /// The cause, with the line of the build script that declared what is at fault.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same as `Display`, because this is what `unwrap` and a failed `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

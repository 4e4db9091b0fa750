//! The compiler's one error type, and the place in the user's program that it points to.

use std::fmt;
use std::sync::Arc;

/// A line of the user's program, in Rust or Python.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: Arc<str>,
    pub line: u32,
}

impl Location {
    /// The line that called the outermost `#[track_caller]` function.
    #[track_caller]
    pub fn caller() -> Self {
        let caller = std::panic::Location::caller();
        Self { file: caller.file().into(), line: caller.line() }
    }

    /// The same line, for a file that others will read: the folder says things about its author's machine.
    pub fn without_folder(&self) -> Self {
        let name = self.file.rsplit(['/', '\\']).next().unwrap_or_default();
        Self { file: name.into(), line: self.line }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A definition or expression breaks a rule of the language.
    Algorithm,
    /// A schedule is impossible, or cannot be shown to keep the result.
    Schedule,
    /// A buffer or parameter does not suit the pipeline.
    Argument,
    /// A target is malformed, or the machine lacks what it needs.
    Target,
    /// The program is past a documented limit.
    Limit,
    /// The pipeline failed while running.
    Run,
    /// Whoever started the work asked for it to stop.
    Interrupted,
    /// A bug in Kallitype.
    Internal,
}

/// A failure, with its cause and, where known, the user's line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub location: Option<Location>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), location: None }
    }

    /// Blames `location`, unless a line nearer to the cause is already known.
    pub fn at(mut self, location: &Location) -> Self {
        self.location.get_or_insert_with(|| location.clone());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        if self.kind == ErrorKind::Internal {
            f.write_str("internal error: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`]: `error!(Schedule, "{name} has no loop {var}")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

//! The one error type of the public API.

use std::fmt;
use std::sync::Arc;

use kallitype_ir as ir;
use kallitype_runtime as runtime;

/// The result of anything in Kallitype that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: its cause, and the line of your program that led to it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<ir::Error>);

/// What is at fault in an [`Error`].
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
    /// The program is past a limit of the compiler or of a device.
    Limit,
    /// The pipeline failed while running, or memory ran out.
    Run,
    /// The call was [stopped](crate::interruptible).
    Interrupted,
    /// A bug in Kallitype.
    Internal,
}

impl Error {
    /// For calls that come through the standard library, whose line would be no help.
    pub(crate) fn unlocated(error: ir::Error) -> Self {
        Self(Arc::new(error))
    }

    /// What is at fault.
    pub fn kind(&self) -> ErrorKind {
        match self.0.kind {
            ir::ErrorKind::Algorithm => ErrorKind::Algorithm,
            ir::ErrorKind::Schedule => ErrorKind::Schedule,
            ir::ErrorKind::Argument => ErrorKind::Argument,
            ir::ErrorKind::Target => ErrorKind::Target,
            ir::ErrorKind::Limit => ErrorKind::Limit,
            ir::ErrorKind::Run => ErrorKind::Run,
            ir::ErrorKind::Interrupted => ErrorKind::Interrupted,
            _ => ErrorKind::Internal,
        }
    }

    /// The cause, without the location that [`Display`](fmt::Display) puts before it.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file and line of the definition, directive or call at fault.
    pub fn location(&self) -> Option<(&str, u32)> {
        self.0.location.as_ref().map(|location| (&*location.file, location.line))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The same as `Display`, because this is what `unwrap` and a failed `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Turns the error of an inner crate into the public one. A `From` would put the inner type in the public API.
pub(crate) trait Blame<T> {
    /// Blames the user's call, unless a line nearer to the cause is known.
    #[track_caller]
    fn blame(self) -> Result<T>;
}

impl<T> Blame<T> for ir::Result<T> {
    fn blame(self) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(Error(Arc::new(error.at(&ir::Location::caller())))),
        }
    }
}

impl<T> Blame<T> for runtime::Result<T> {
    fn blame(self) -> Result<T> {
        kallitype_engine::IntoCompilerError::lift(self).blame()
    }
}

/// Returns an error that blames the user's call.
macro_rules! refuse {
    ($($error:tt)+) => {
        return $crate::error::Blame::blame(Err::<_, kallitype_ir::Error>(kallitype_ir::error!($($error)+)))
    };
}

pub(crate) use refuse;

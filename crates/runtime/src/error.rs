//! The runtime's error type, which devices share.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape, coordinate or type does not suit the buffer.
    Argument,
    OutOfMemory,
    /// There is no such driver or device, or it lacks a feature.
    Unavailable,
    /// More was asked of a device than it has.
    Limit,
    /// A driver call failed.
    Device,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`]: `failure!(Limit, "{threads} threads are too many")`.
#[macro_export]
macro_rules! failure {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error { kind: $crate::ErrorKind::$kind, message: format!($($message)+) }
    };
}

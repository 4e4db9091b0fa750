//! How long another library's memory is held.

/// What an array or tensor was given to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// A callable, for one call.
    Call,
    /// Anything else that takes a Buffer, such as an `ImageParam`.
    Bare,
    /// A Buffer that the user holds.
    Buffer,
}

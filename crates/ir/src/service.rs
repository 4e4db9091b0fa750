//! What generated code asks of its caller. Describing such work in a table keeps it out of every back end.

use crate::{ErrorKind, Location, Piece, Type};

/// A position in [`Module::services`](crate::Module::services).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ServiceId(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Service {
    /// Ends the pipeline with an error. The arguments are the values shown, of these `types`.
    Fail { kind: ErrorKind, message: Vec<Piece>, types: Vec<Type>, location: Option<Location> },
    /// Prints a line. The arguments are the values shown, of these `types`.
    Print { message: Vec<Piece>, types: Vec<Type> },
}

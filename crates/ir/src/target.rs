//! The machine that code is compiled for.

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Target {}

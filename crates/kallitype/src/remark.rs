//! Notes on the optimisations that the compiler gave up on.

use std::fmt;

pub use kallitype_ir::RemarkKind;

/// Says why some of a pipeline's code is slower than its schedule suggests. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark(pub(crate) kallitype_ir::Remark);

impl Remark {
    /// Which optimisation it was.
    pub fn kind(&self) -> RemarkKind {
        self.0.kind
    }

    /// The label of the Func whose code it is.
    pub fn func(&self) -> &str {
        &self.0.func
    }

    /// The file and line of the directive, or else the definition, that it is about.
    pub fn location(&self) -> (&str, u32) {
        (&self.0.location.file, self.0.location.line)
    }

    /// What stood in the way.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// What would help.
    pub fn advice(&self) -> &str {
        &self.0.advice
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

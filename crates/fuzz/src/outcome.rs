//! What came of trying one case.

use kallitype_ir::{Error, ErrorKind};

/// The refusal of a case that is left out.
pub(crate) const TOO_LARGE: &str = "it is too large for the test";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// At least one call ran, and all that did were right.
    Right,
    /// No answer in time. A random schedule can recompute a stage billions of times.
    Slow,
    /// An error that blames the schedule or the arguments.
    Refused,
    Wrong,
    /// An internal error, a panic, an access out of bounds, or an error that blames the algorithm.
    Fault,
    /// The process died.
    Crash,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub detail: String,
}

impl Outcome {
    pub fn is_failure(&self) -> bool {
        self.verdict > Verdict::Refused
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        // No case asks to fail while running, so that is an access out of bounds, or a driver that rejects a kernel.
        let broke = error.kind == ErrorKind::Run && !error.message.contains("out of memory");
        let ours = broke || matches!(error.kind, ErrorKind::Internal | ErrorKind::Algorithm);
        Self { verdict: if ours { Verdict::Fault } else { Verdict::Refused }, detail: error.message }
    }
}

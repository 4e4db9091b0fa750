//! The errors that a pipeline can raise while it runs.

use kallitype_ir::{ErrorKind, Expr, Fault, Location, Piece, Service};

pub struct Failure {
    pub kind: ErrorKind,
    pub fault: Fault,
    /// Each `Piece::Value` shows the next of `shown`.
    pub message: Vec<Piece>,
    pub shown: Vec<Expr>,
    pub location: Option<Location>,
}

impl Failure {
    /// A fault of the schedule, told as `parts` with one of `shown` between each two.
    pub fn of_schedule(fault: Fault, parts: &[&str], shown: &[&Expr], location: Option<&Location>) -> Self {
        Self {
            kind: ErrorKind::Schedule,
            fault,
            message: with_values_between(parts.iter().copied()),
            shown: shown.iter().copied().cloned().collect(),
            location: location.cloned(),
        }
    }

    /// The service that raises it, when it is given `shown`.
    pub fn service(&self) -> Service {
        Service::Fail {
            kind: self.kind,
            fault: self.fault,
            message: self.message.clone(),
            types: self.shown.iter().map(Expr::ty).collect(),
            location: self.location.clone(),
        }
    }
}

/// A message with a value between each two of `parts`.
pub fn with_values_between<'a>(parts: impl IntoIterator<Item = &'a str>) -> Vec<Piece> {
    let mut message = Vec::new();
    for part in parts {
        if !message.is_empty() {
            message.push(Piece::Value);
        }
        message.push(Piece::Text(part.to_owned()));
    }
    message
}

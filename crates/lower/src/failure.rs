//! The errors that a pipeline can raise while it runs, and the lines that it can print.

use kallitype_ir::{ErrorKind, Expr, Fault, Location, Piece, Service, TraceEvent};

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

/// Prints `event` in Halide's format. `shown` has its coordinates and then any value, each for all the lanes.
pub fn printing(event: TraceEvent, shown: &[Expr]) -> Service {
    let index = event.value.map_or(0, |(index, _)| index);
    let lanes = usize::from(event.lanes);
    let place = if lanes == 1 { "{}".into() } else { format!("<{}>", vec!["{}"; lanes].join(", ")) };
    let coordinates = vec![place.as_str(); shown.len() / lanes - usize::from(event.value.is_some())].join(", ");
    let text = format!("({coordinates}){}", event.value.map_or(String::new(), |_| format!(" = {place}")));
    let heading = Piece::Text(format!("{} {}.{index}", event.kind.heading(), event.source));
    let tag = event.tag.as_ref().map(|tag| Piece::Text(format!(" tag = \"{tag}\"")));
    let message = [heading].into_iter().chain(with_values_between(text.split("{}"))).chain(tag).collect();
    Service::Print { message, types: shown.iter().map(Expr::ty).collect(), event: Some(event) }
}

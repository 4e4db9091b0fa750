//! Where the text of `print` and of tracing goes.

use std::io::Write;
use std::sync::{Arc, Mutex};

use kallitype_ir::{Piece, Type, Value};
use kallitype_runtime::lock;

/// Gets whole lines, newline included, on whichever thread runs the stage.
pub type PrintHandler = Arc<dyn Fn(&str) + Send + Sync>;

static HANDLER: Mutex<Option<PrintHandler>> = Mutex::new(None);

/// Sends what all pipelines print to `handler`; with none, to standard output.
pub fn set_print_handler(handler: Option<PrintHandler>) {
    *lock(&HANDLER) = handler;
}

pub(crate) fn print_line(mut line: String) {
    line.push('\n');
    let handler = lock(&HANDLER).clone();
    match handler {
        Some(handler) => handler(&line),
        // A closed pipe is no reason to stop a pipeline.
        None => drop(std::io::stdout().write_all(line.as_bytes())),
    }
}

/// Fills in a message, with numbers written as Halide writes them.
pub(crate) fn format(message: &[Piece], values: impl IntoIterator<Item = Value>) -> String {
    let mut values = values.into_iter();
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Value => values.next().map(show).unwrap_or_default(),
    };
    message.iter().map(text).collect()
}

/// A `float64` is shown like C's `%e`, and other floats like `%f`.
pub(crate) fn show(value: Value) -> String {
    let float = value.as_float();
    match value.ty() {
        ty if !ty.is_float() => value.to_string(),
        _ if float.is_nan() => "nan".into(),
        Type::F64 if float.is_finite() => {
            let text = format!("{float:.6e}");
            let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
            let (sign, exponent) = exponent.strip_prefix('-').map_or(('+', exponent), |rest| ('-', rest));
            format!("{digits}e{sign}{exponent:0>2}")
        }
        _ => format!("{float:.6}"),
    }
}

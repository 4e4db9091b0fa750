//! Where the text of `print` and of tracing goes.

use std::io::Write;
use std::sync::{Arc, Mutex};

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
        None => {
            // A closed pipe is no reason to stop a pipeline.
            let _ = std::io::stdout().write_all(line.as_bytes());
        }
    }
}

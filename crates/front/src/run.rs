//! The steps of a run that pipelines and callables share.

use std::sync::Arc;

use kallitype_engine::{Executable, IntoCompilerError, element_type};
use kallitype_ir::{Result, Value};
use kallitype_runtime::{Buffer, Turns, View};

use crate::Caller;

/// Whether a call with these views only asks for shapes, and computes nothing.
pub(crate) fn is_query(views: &[Arc<View>]) -> bool {
    !views.iter().all(|view| view.is_allocated())
}

/// Gives each of `buffers` that has no memory, and whose view is among `views`, the shape that the pipeline needs.
pub(crate) fn answer_query(
    executable: &Executable,
    scalars: &[Value],
    views: &[Arc<View>],
    buffers: &[Buffer],
) -> Result<()> {
    let answers = executable.module().buffers.iter().zip(executable.answer_query(scalars, views)?);
    for (view, (argument, dims)) in views.iter().zip(answers) {
        for buffer in buffers {
            if !view.is_allocated() && Arc::ptr_eq(&buffer.view(), view) {
                buffer.assign(Buffer::unallocated(element_type(argument.ty), &dims).lift()?.view());
            }
        }
    }
    Ok(())
}

/// Fills the outputs, which are the last of `views`.
pub(crate) fn fill(executable: &Executable, scalars: &[Value], views: &[Arc<View>], caller: impl Caller) -> Result<()> {
    caller.before_run(views, executable.outputs().len())?;
    caller.wait(|| in_stream_order(executable, views, || executable.run(scalars, views)))
}

/// Does `run` after the work that other libraries have queued on any of `views`, and before their work to come.
pub(crate) fn in_stream_order<T>(
    executable: &Executable,
    views: &[Arc<View>],
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if executable.module().target.default_gpu_api().is_none() {
        return run();
    }
    let turns = Turns::take(views.iter().filter_map(|view| Some(&**view.storage().ok()?))).lift()?;
    // A run that fails may have queued some of its work.
    let result = run();
    turns.finish().lift()?;
    result
}

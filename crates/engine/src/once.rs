//! What is compiled when it is first needed.

use std::sync::{Mutex, OnceLock};

use kallitype_ir::{Error, Result, interrupt};
use kallitype_runtime::lock;

/// Keeps a result or an error, but not an interruption, after which the next caller tries again.
pub(crate) struct CompiledOnce<T> {
    outcome: OnceLock<Result<T>>,
    compiling: Mutex<()>,
}

impl<T> CompiledOnce<T> {
    pub fn new() -> Self {
        Self { outcome: OnceLock::new(), compiling: Mutex::new(()) }
    }

    pub fn ready(value: T) -> Self {
        Self { outcome: Ok(value).into(), compiling: Mutex::new(()) }
    }

    pub fn get(&self) -> Option<&T> {
        self.outcome.get()?.as_ref().ok()
    }

    #[inline]
    pub fn get_or_compile(&self, compile: impl FnOnce() -> Result<T>) -> Result<&T> {
        let outcome = match self.outcome.get() {
            Some(outcome) => outcome,
            None => self.wait_or_compile(compile)?,
        };
        outcome.as_ref().map_err(Error::clone)
    }

    #[cold]
    fn wait_or_compile(&self, compile: impl FnOnce() -> Result<T>) -> Result<&Result<T>> {
        let _alone = lock(&self.compiling);
        if let Some(outcome) = self.outcome.get() {
            return Ok(outcome);
        }
        let outcome = compile();
        if outcome.is_err() {
            interrupt::check()?;
        }
        Ok(self.outcome.get_or_init(|| outcome))
    }
}

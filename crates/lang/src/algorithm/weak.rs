//! A Func's identity, which does not keep it alive.

use std::any::Any;
use std::sync::Weak;

#[derive(Clone, Debug)]
pub(crate) struct WeakFunc(pub(super) Weak<dyn Any + Send + Sync>);

impl WeakFunc {
    pub(crate) fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl PartialEq for WeakFunc {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

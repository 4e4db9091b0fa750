//! Labels for what the user left unnamed.

use std::sync::atomic::{AtomicU64, Ordering};

use kallitype_lang::algorithm::Var;

/// `name`, or if that is empty `prefix` with a number that no other label of this kind has.
pub fn or_fresh(name: &str, prefix: &str) -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    if name.is_empty() { format!("{prefix}{}", COUNT.fetch_add(1, Ordering::Relaxed)) } else { name.into() }
}

/// Two variables with the same name are the same, and one with no name is unlike any other.
pub fn var(name: &str) -> Var {
    if name.is_empty() { Var::new("") } else { Var::named(name) }
}

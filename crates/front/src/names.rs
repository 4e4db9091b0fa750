//! Labels for what the user left unnamed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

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

/// `name` the first time, and then `name$1`, `name$2` and so on.
pub fn distinct(name: &str) -> String {
    static USES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    let mut uses = USES.lock().unwrap_or_else(PoisonError::into_inner);
    match *uses.entry(name.into()).and_modify(|count| *count += 1).or_default() {
        earlier if earlier > 0 && !name.is_empty() => format!("{name}${earlier}"),
        _ => name.into(),
    }
}

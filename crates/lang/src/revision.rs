//! A count of the changes that can alter a plan, so that a front end can tell at once that nothing has.

use std::sync::atomic::{AtomicU64, Ordering};

static REVISION: AtomicU64 = AtomicU64::new(0);

/// Differs after any change to a schedule, constraint or range in the process. Setting a parameter or binding a
/// buffer is no such change, and the definitions of a pipeline cannot change.
pub fn revision() -> u64 {
    REVISION.load(Ordering::Acquire)
}

pub(crate) fn changed() {
    REVISION.fetch_add(1, Ordering::Release);
}

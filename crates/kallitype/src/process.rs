//! What all pipelines of the process share: where they print, and the memory kept between runs.

use std::sync::Arc;

/// Sends each line that a pipeline prints or traces to `handler`, in place of standard output.
///
/// The line ends with a newline. The handler is called on whichever thread runs the stage.
pub fn set_print_handler(handler: impl Fn(&str) + Send + Sync + 'static) {
    kallitype_engine::set_print_handler(Some(Arc::new(handler)));
}

/// Gives back the memory that the host and each device keep between runs.
pub fn release_cached_memory() {
    kallitype_engine::release_cached_memory();
}

/// Sets how many bytes of [memoized](crate::Stage::memoize) values are kept. Those used least recently go first.
pub fn set_memoization_limit(bytes: usize) {
    kallitype_engine::set_memoization_limit(bytes);
}

/// Forgets the values that were [memoized with this key](crate::Stage::memoize_with_key).
pub fn evict_memoized(key: u64) {
    kallitype_engine::evict_memoized(key);
}

//! Recursion that cannot overflow the stack.

/// What one level may use, with all that it calls before the next level begins.
const RED_ZONE_BYTES: usize = 128 << 10;
const SEGMENT_BYTES: usize = 4 << 20;

/// Runs one level of a recursion whose depth the user decides, growing the stack if it is nearly full.
pub fn deep<R>(level: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(RED_ZONE_BYTES, SEGMENT_BYTES, level)
}

//! How large an algorithm may be.

use kallitype_ir::{Result, error};

/// The most dimensions that a Func, a buffer or a reduction domain may have.
pub const MAX_RANK: usize = 32;

/// The most distinct operations in one definition.
pub const MAX_NODES: usize = 2_000_000;

pub(super) fn check_rank(name: &str, rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(error!(Limit, "{name} has {rank} dimensions; the limit is {MAX_RANK}"));
    }
    Ok(())
}

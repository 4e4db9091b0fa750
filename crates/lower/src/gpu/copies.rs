//! Waits for asynchronous copies to shared memory, once all that follow one another have been started.
//!
//! ```text
//! a[t] = left[t];  b[t] = right[t];  barrier    becomes    a[t] = left[t];  b[t] = right[t];  await copies;  barrier
//! ```

use kallitype_ir::{Allocation, Kernel, Memory, Result, Stmt, Symbol, deep, error};
use rustc_hash::FxHashSet;

use super::buffers::{changed_by, read_by};
use crate::context::Context;
use crate::walk::{is_collective, is_or_contains};

pub fn await_copies(shared: &[Allocation], body: &mut Vec<Stmt>) {
    let is_async = |shared: &&Allocation| shared.memory == Memory::GpuSharedAsync;
    let targets: FxHashSet<Symbol> = shared.iter().filter(is_async).map(|shared| shared.buffer.clone()).collect();
    if !targets.is_empty() {
        await_in(&targets, body);
    }
}

fn await_in(targets: &FxHashSet<Symbol>, body: &mut Vec<Stmt>) {
    let mut is_under_way = false;
    for mut stmt in std::mem::take(body) {
        let alone = std::slice::from_ref(&stmt);
        let fills = !changed_by(alone).is_disjoint(targets);
        let must_wait = is_or_contains(&stmt, is_collective) || !read_by(alone).is_disjoint(targets);
        if must_wait && std::mem::take(&mut is_under_way) {
            body.push(Stmt::AwaitCopies { pending: 0 });
        }
        if fills && must_wait {
            for inner in stmt.bodies_mut() {
                deep(|| await_in(targets, inner));
            }
        }
        is_under_way |= fills && !must_wait;
        body.push(stmt);
    }
    body.extend(is_under_way.then_some(Stmt::AwaitCopies { pending: 0 }));
}

/// Refuses a buffer that is to be filled by asynchronous copies, if the usual form of its kernel cannot make any.
pub fn check_copies(cx: &Context, usual: &Kernel) -> Result<()> {
    for shared in usual.shared.iter().filter(|shared| shared.is_async && cx.funcs.owner_of(&shared.symbol).is_some()) {
        let buffer = &shared.symbol;
        let mut copy_sizes = Vec::new();
        Stmt::visit_all(&usual.body, &mut |stmt| match stmt {
            Stmt::Store(store) if store.buffer == *buffer => copy_sizes.push(usual.async_copy_bytes(store)),
            _ => {}
        });
        if !copy_sizes.is_empty() && copy_sizes.iter().all(Option::is_none) {
            let error = error!(
                Schedule,
                "{buffer} is stored in GPUSharedAsync, so it must copy an input or an earlier kernel's result as it is, \
                 in aligned pieces of 4, 8 or 16 bytes; vectorize it, or store it in GPUShared"
            );
            return Err(cx.funcs.blame(buffer, error));
        }
    }
    Ok(())
}

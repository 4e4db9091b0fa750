//! Decides which host allocations go on the stack.

use kallitype_ir::{Loop, LoopKind, Memory, Result, Stmt, Symbol, deep, error};

use crate::context::Context;

/// The largest allocation that goes on the stack unasked.
const MAX_AUTOMATIC: u64 = 32 << 10;
/// The most that may be on the stack at once. Callers' threads can have as little as a few hundred kilobytes.
const MAX_LIVE: u64 = 192 << 10;

pub fn place_allocations(_: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    place(body, 0)
}

fn place(body: &mut [Stmt], outer: u64) -> Result<()> {
    let mut live: Vec<(Symbol, u64)> = Vec::new();
    for stmt in body {
        let used = outer + live.iter().map(|(_, bytes)| bytes).sum::<u64>();
        match stmt {
            Stmt::Allocate(allocation) => {
                let bytes = allocation.constant_len().map(|len| len.saturating_mul(allocation.ty.bytes() as u64));
                let room = MAX_LIVE.saturating_sub(used);
                let limit = match allocation.memory {
                    Memory::Heap => 0,
                    Memory::Auto => room.min(MAX_AUTOMATIC),
                    Memory::Register if bytes.is_none() => {
                        let name = &allocation.buffer;
                        return Err(error!(
                            Schedule,
                            "{name} is stored in registers, but its size is not a constant. Use bound, or compute it further in"
                        ));
                    }
                    Memory::Stack | Memory::Register => room,
                    Memory::GpuShared => {
                        let name = &allocation.buffer;
                        return Err(error!(
                            Schedule,
                            "{name} is stored in GPU shared memory, but not inside a gpu_blocks loop"
                        ));
                    }
                };
                let on_stack = bytes.filter(|bytes| (1..=limit).contains(bytes));
                allocation.memory = if on_stack.is_some() { Memory::Stack } else { Memory::Heap };
                live.extend(on_stack.map(|bytes| (allocation.buffer.clone(), bytes)));
            }
            Stmt::Free(buffer) => live.retain(|(other, _)| other != buffer),
            Stmt::For(Loop { kind: LoopKind::GpuBlock(..), .. }) => {}
            other => other.bodies_mut().try_for_each(|inner| deep(|| place(inner, used)))?,
        }
    }
    Ok(())
}

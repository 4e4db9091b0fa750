//! Decides which host allocations go on the stack.
//!
//! The stack costs nothing to allocate from, and LLVM can keep a small array there in registers. But it is short, so
//! only what has a small constant size goes there, and only while there is room.
//!
//! ```text
//! allocate tile[16, 16]    becomes    allocate tile[16, 16] on the stack
//! allocate rows[w, 3]      becomes    allocate rows[w, 3] on the heap
//! ```

use kallitype_ir::{Allocation, Memory, Result, Stmt, Symbol, deep, error};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::walk::{constant_bytes, is_block_loop};

/// The largest allocation that goes on the stack unasked.
const MAX_AUTOMATIC_BYTES: u64 = 32 << 10;
/// The most that may be on the stack at once. Callers' threads can have as little as a few hundred kilobytes.
const MAX_LIVE_BYTES: u64 = 192 << 10;

pub fn place_allocations(_: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    place_in_list(body, MAX_LIVE_BYTES)
}

/// `room` is how many more bytes the stack can take.
fn place_in_list(body: &mut [Stmt], mut room: u64) -> Result<()> {
    let mut on_stack: FxHashMap<Symbol, u64> = FxHashMap::default();
    for stmt in body {
        match stmt {
            Stmt::Allocate(allocation) => match bytes_on_stack(allocation, room)? {
                Some(bytes) => {
                    allocation.memory = Memory::Stack;
                    on_stack.insert(allocation.buffer.clone(), bytes);
                    room -= bytes;
                }
                None => allocation.memory = Memory::Heap,
            },
            Stmt::Free(buffer) => room += on_stack.remove(buffer).unwrap_or(0),
            kernel if is_block_loop(kernel) => {}
            other => {
                for inner in other.bodies_mut() {
                    deep(|| place_in_list(inner, room))?;
                }
            }
        }
    }
    Ok(())
}

/// The size of an allocation, if it is to go on the stack.
fn bytes_on_stack(allocation: &Allocation, room: u64) -> Result<Option<u64>> {
    let name = &allocation.buffer;
    let bytes = constant_bytes(allocation);
    let limit = match allocation.memory {
        Memory::Heap => 0,
        Memory::Auto | Memory::AmxTile => room.min(MAX_AUTOMATIC_BYTES),
        Memory::Register if bytes.is_none() => {
            return Err(error!(
                Schedule,
                "{name} is stored in registers, but its size is not a constant. Use bound, or compute it further in"
            ));
        }
        Memory::Stack | Memory::Register => room,
        Memory::GpuFragment => {
            return Err(error!(Schedule, "{name} is stored in GPUFragment, but not inside a gpu_blocks loop"));
        }
        Memory::GpuShared | Memory::GpuSharedAsync => {
            return Err(error!(Schedule, "{name} is stored in GPU shared memory, but not inside a gpu_blocks loop"));
        }
    };
    Ok(bytes.filter(|bytes| (1..=limit).contains(bytes)))
}

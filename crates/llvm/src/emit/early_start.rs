//! Lets a kernel start while the one before it ends, which hides a launch's latency of a microsecond or two.
//!
//! Such a kernel first waits by itself for all earlier work. Its inputs can thus change in its lifetime, so it may not
//! load them as read-only, and the assembler then moves no load ahead of a store. So a kernel starts early only if it
//! loads everything first. A short run of unrolled points does, once its stores are held back:
//!
//! ```text
//! out[0] = in[0];  out[1] = in[1]     is written as     a = in[0];  b = in[1];  out[0] = a;  out[1] = b
//! ```

use kallitype_ir::{Expr, Kernel, Op, Stmt, StoreMode, Symbol, Traits, deep};
use rustc_hash::FxHashSet;

use super::Emitter;

/// What the values that wait may take of a thread's registers.
const MOST_HELD_BYTES: usize = 128;

impl Emitter<'_> {
    /// Emits the wait, if the kernel is to start early, and says whether it is.
    pub(super) fn start_early(&mut self, kernel: &Kernel) -> bool {
        if !self.machine.starts_kernels_early {
            return false;
        }
        let holdable = [FxHashSet::default(), write_only_buffers(kernel)];
        let loads_first = |held: &FxHashSet<Symbol>| !Order { kernel, held }.loads_late(&kernel.body, &mut false);
        let Some(held) = holdable.into_iter().find(loads_first) else { return false };
        self.held_buffers = held;
        self.code.effect(format_args!(r#"call void asm sideeffect "griddepcontrol.wait;", "~{{memory}}"()"#));
        true
    }
}

fn write_only_buffers(kernel: &Kernel) -> FxHashSet<Symbol> {
    let written = kernel.buffers.iter().filter(|buffer| buffer.written).map(|buffer| buffer.symbol.clone());
    let is_read = |buffer: &Symbol| {
        Stmt::any(&kernel.body, &mut |stmt| {
            let updates =
                matches!(stmt, Stmt::Store(store) if store.buffer == *buffer && store.mode != StoreMode::Plain);
            updates || loads_from(stmt, |source| source == buffer)
        })
    };
    written.filter(|buffer| !is_read(buffer)).collect()
}

fn loads_from(stmt: &Stmt, is_wanted: impl Fn(&Symbol) -> bool) -> bool {
    let is_load = |node: &Expr| matches!(node.op(), Op::Load { buffer, .. } if is_wanted(buffer));
    stmt.exprs().iter().any(|expr| expr.has(Traits::READ) && expr.any(is_load))
}

/// The order of a kernel's accesses to global memory, if its stores to `held` wait until the next branch or barrier.
struct Order<'a> {
    kernel: &'a Kernel,
    held: &'a FxHashSet<Symbol>,
}

impl Order<'_> {
    /// Whether a thread can load from an input once it has stored, or has to hold too much.
    fn loads_late(&self, body: &[Stmt], has_stored: &mut bool) -> bool {
        let mut held_bytes = 0;
        for stmt in body {
            if *has_stored && loads_from(stmt, |buffer| self.is_written(buffer) == Some(false)) {
                return true;
            }
            match stmt {
                Stmt::Store(store) if self.held.contains(&store.buffer) && store.mask.is_none() => {
                    held_bytes += usize::from(store.value.ty().lanes) * store.value.ty().bytes();
                }
                Stmt::Store(_) => *has_stored |= self.is_global_store(stmt),
                Stmt::Let(..) | Stmt::Allocate(_) | Stmt::Free(_) => {}
                _ => {
                    *has_stored |= held_bytes > 0;
                    if self.loads_late_inside(stmt, has_stored) {
                        return true;
                    }
                }
            }
        }
        *has_stored |= held_bytes > 0;
        held_bytes > MOST_HELD_BYTES
    }

    fn loads_late_inside(&self, stmt: &Stmt, has_stored: &mut bool) -> bool {
        if let Stmt::For(nest) = stmt {
            *has_stored |= Stmt::any(&nest.body, &mut |inner| self.is_global_store(inner));
        }
        let before = *has_stored;
        for inner in stmt.bodies() {
            let mut has_stored_there = before;
            if deep(|| self.loads_late(inner, &mut has_stored_there)) {
                return true;
            }
            *has_stored |= has_stored_there;
        }
        false
    }

    fn is_global_store(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Store(store) if self.is_written(&store.buffer).is_some())
    }

    /// Nothing for what is not in global memory.
    fn is_written(&self, symbol: &Symbol) -> Option<bool> {
        self.kernel.buffers.iter().find(|buffer| buffer.symbol == *symbol).map(|buffer| buffer.written)
    }
}

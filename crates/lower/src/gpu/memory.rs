//! Decides where each buffer allocated inside a kernel lives: in a thread's registers or stack, in those of a warp's
//! lanes, in the block's shared memory, or in a slice of a buffer on the device's heap.
//!
//! A buffer that all the threads of a block compute together needs shared memory only if one reads what another wrote:
//!
//! ```text
//! allocate f[32];  gpu_thread t { f[t] = .. }  gpu_thread t { g[t] = f[t] }
//! ```
//!
//! gives each thread an `f[1]` of its own, while with `g[t] = f[31 - t]` it stays whole, in shared memory.

use kallitype_arith::Linear;
use kallitype_ir::{Allocation, DeviceApi, Expr, LoopKind, Memory, Result, Stmt, StoreMode, Symbol, Type, deep, error};

use super::buffers::{CountedLoop, add_copies, element_bytes, freed_at, reindex};
use super::grid::{Grid, Level, axis_at, has_loops};
use super::lanes;
use super::ownership::Accesses;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{constant_bytes, rename_buffer};

/// The most that a thread's part of a block's buffer takes up before shared memory is the better place.
const MOST_REGISTER_BYTES: u64 = 256;

/// All of a thread's stack. CUDA reserves that much, for good, for every thread that the card can hold; drivers that
/// emulate a GPU keep the arrays of a whole block on one stack of the host's.
const MOST_STACK_BYTES: u64 = 4 << 10;

/// The largest array that a CUDA thread's registers could hold, and the stack that CUDA reserves anyway. A larger one
/// would only be in memory that is as slow as the heap.
const MOST_CUDA_ARRAY_BYTES: u64 = 1 << 10;

/// The most that a schedule may ask a thread to keep to itself. What the stack cannot take goes on the heap.
const MOST_PRIVATE_BYTES: u64 = 32 << 10;

/// The allocations that have left the kernel's body. Each is as large as one block needs.
#[derive(Default)]
pub struct Lifted {
    pub shared: Vec<Allocation>,
    pub heap: Vec<Allocation>,
}

/// The part of a block's buffer that one thread, or one row of threads, uses.
struct Part {
    allocation: Allocation,
    /// Where it starts in each dimension of the whole.
    origins: Vec<Linear>,
    /// Whether its coordinates are constants once loops are unrolled, as those of registers must be.
    is_static: bool,
}

struct Placer<'a> {
    cx: &'a mut Context,
    grid: &'a Grid,
    lifted: Lifted,
    /// Whether lanes may read one another's registers.
    shuffles: bool,
    /// How much more a thread's stack can take.
    stack_bytes_left: u64,
    /// The axes of the enclosing thread loops.
    thread_axes: Vec<usize>,
    /// The enclosing loops that will be unrolled.
    unrolled: Vec<Symbol>,
    /// Those that are vectorised.
    lanes: Vec<CountedLoop>,
}

pub fn place_buffers(cx: &mut Context, grid: &Grid, body: &mut Vec<Stmt>, shuffles: bool) -> Result<Lifted> {
    let mut placer = Placer {
        cx,
        grid,
        lifted: Lifted::default(),
        shuffles,
        stack_bytes_left: MOST_STACK_BYTES,
        thread_axes: Vec::new(),
        unrolled: Vec::new(),
        lanes: Vec::new(),
    };
    placer.list(body)?;
    Ok(placer.lifted)
}

fn may_be_private(allocation: &Allocation) -> bool {
    constant_bytes(allocation).is_some_and(|bytes| bytes <= MOST_PRIVATE_BYTES)
}

impl Placer<'_> {
    fn list(&mut self, body: &mut Vec<Stmt>) -> Result<()> {
        let mut at = 0;
        while at < body.len() {
            if let Stmt::Allocate(allocation) = &body[at] {
                let allocation = allocation.clone();
                let end = freed_at(body, at, &allocation.buffer);
                let mut scope: Vec<_> = body.drain(at + 1..end).collect();
                let Some(private) = self.place(allocation, &mut scope)? else {
                    body.splice(at..at + 2, scope);
                    continue;
                };
                body.splice(at + 1..at + 1, scope);
                body[at] = Stmt::Allocate(private);
            }
            self.inside(&mut body[at])?;
            at += 1;
        }
        Ok(())
    }

    fn inside(&mut self, stmt: &mut Stmt) -> Result<()> {
        let mark = self.cx.arith.mark();
        let outer_axes = self.thread_axes.len();
        let outer_unrolled = self.unrolled.len();
        let outer_lanes = self.lanes.len();
        self.thread_axes.extend(axis_at(stmt, Level::Thread));
        if let Stmt::For(nest) = stmt {
            self.cx.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
            if nest.kind == LoopKind::Vectorized {
                self.lanes.push(CountedLoop::of(nest));
            }
            if matches!(nest.kind, LoopKind::Unrolled | LoopKind::Vectorized) {
                self.unrolled.push(nest.var.clone());
            }
        }
        for body in stmt.bodies_mut() {
            deep(|| self.list(body))?;
        }
        self.thread_axes.truncate(outer_axes);
        self.unrolled.truncate(outer_unrolled);
        self.lanes.truncate(outer_lanes);
        self.cx.arith.rewind(mark);
        Ok(())
    }

    /// Gives the allocation back if each thread is to have its own. `scope` is where it is live.
    fn place(&mut self, mut allocation: Allocation, scope: &mut Vec<Stmt>) -> Result<Option<Allocation>> {
        let buffer = allocation.buffer.clone();
        let mut asked = allocation.memory;
        let may_be_own = asked != Memory::Heap && !asked.is_shared();
        let is_cooperative = scope.iter().any(|stmt| has_loops(stmt, Level::Thread));
        if !is_cooperative && may_be_own {
            let is_large =
                self.grid.api == DeviceApi::Cuda && constant_bytes(&allocation) > Some(MOST_CUDA_ARRAY_BYTES);
            if self.fits_on_stack(&allocation) && !is_large {
                return Ok(Some(self.make_private(allocation, scope)));
            }
            if asked == Memory::Register && !may_be_private(&allocation) {
                let why = "cannot be stored in registers, since its size is not a small constant";
                return Err(self
                    .cx
                    .funcs
                    .blame(&buffer, error!(Schedule, "{buffer} {why}; bound it, or store it elsewhere")));
            }
        }
        let threads = &self.grid.threads;
        let enclosing_threads =
            self.thread_axes.iter().rev().map(|axis| (&threads.ids[*axis], &threads.extents[*axis]));
        let own_rank = allocation.extents.len();
        add_copies(&mut allocation, scope, enclosing_threads);
        if is_cooperative && may_be_own {
            let own = self.divide_among_threads(&allocation, scope);
            if let Some(own) = own.or_else(|| self.divide_among_lanes(&allocation, scope)) {
                return Ok(Some(self.make_private(own, scope)));
            }
            if asked != Memory::Auto
                && self.part(&allocation, scope, 0).is_some_and(|part| may_be_private(&part.allocation))
            {
                asked = Memory::Heap;
            }
            // Lanes may read one another's values, and do so through shared memory where shuffles will not do.
            if asked == Memory::Register && !self.grid.has_lanes {
                return Err(self.cx.funcs.blame(&buffer, error!(
                    Schedule,
                    "{buffer} is stored in registers, but a thread of {} may need a value that another thread computed; \
                     store it in shared memory, or compute it inside the thread loops",
                    self.grid.label
                )));
            }
        }
        if asked == Memory::Auto && self.cx.lacks_expected_constants && constant_bytes(&allocation).is_none() {
            asked = Memory::Heap;
        }
        self.lift(Allocation { memory: asked, ..allocation }, scope, is_cooperative, own_rank);
        Ok(None)
    }

    /// Moves a buffer out of the body, to shared memory or the heap. Its first `own_rank` dimensions are the Func's.
    fn lift(&mut self, mut allocation: Allocation, scope: &mut [Stmt], is_cooperative: bool, own_rank: usize) {
        let buffer = allocation.buffer.clone();
        let asked = allocation.memory;
        // A Func can be allocated in several places, which are about to become one.
        allocation.buffer = self.cx.symbols.fresh(buffer.name());
        self.cx.funcs.add_stand_in(&allocation.buffer, &buffer);
        // Neighbouring threads go through their own arrays in step, so on the heap their elements are interleaved.
        let rotation = if is_cooperative || asked.is_shared() { 0 } else { own_rank };
        allocation.extents.rotate_left(rotation);
        rename_buffer(scope, &buffer, &allocation.buffer);
        reindex(scope, &allocation.buffer, |index| [&index[rotation..], &index[..rotation]].concat());
        add_copies(&mut allocation, scope, self.lanes.iter().map(|lane| (&lane.var, &lane.extent)));
        if asked == Memory::GpuSharedAsync && self.grid.api == DeviceApi::Cuda {
            self.lifted.shared.push(allocation);
        } else if asked.is_shared() || (is_cooperative && asked != Memory::Heap) {
            self.lifted.shared.push(Allocation { memory: Memory::GpuShared, ..allocation });
        } else {
            self.lifted.heap.push(Allocation { memory: Memory::Heap, ..allocation });
        }
    }

    fn fits_on_stack(&self, allocation: &Allocation) -> bool {
        self.stack_bytes(allocation).is_some_and(|bytes| bytes <= self.stack_bytes_left)
            || constant_bytes(allocation).is_some_and(|bytes| bytes <= MOST_REGISTER_BYTES)
    }

    /// What an array takes of the stack, with a copy for each lane.
    fn stack_bytes(&self, allocation: &Allocation) -> Option<u64> {
        let mut bytes = element_bytes(self.grid.api, allocation.ty) as u64;
        for lane in &self.lanes {
            bytes = bytes.saturating_mul(lane.extent.as_i64().map_or(1, i64::unsigned_abs));
        }
        Some(bytes.saturating_mul(allocation.constant_len()?))
    }

    fn make_private(&mut self, allocation: Allocation, scope: &mut [Stmt]) -> Allocation {
        self.stack_bytes_left = self.stack_bytes_left.saturating_sub(self.stack_bytes(&allocation).unwrap_or(0));
        Stmt::edit_all(scope, &mut |stmt| {
            if let Stmt::Store(store) = stmt
                && let StoreMode::Atomic(combiner) = store.mode
                && store.buffer == allocation.buffer
            {
                store.mode = StoreMode::Combine(combiner);
            }
        });
        Allocation { memory: Memory::Stack, ..allocation }
    }

    /// The part of a block's buffer that one thread uses, if no other thread uses it too.
    fn divide_among_threads(&mut self, allocation: &Allocation, scope: &mut [Stmt]) -> Option<Allocation> {
        let Part { allocation: own, origins, is_static } = self.part(allocation, scope, 0)?;
        let worthwhile = is_static && constant_bytes(&own)? <= MOST_REGISTER_BYTES;
        if !self.fits_on_stack(&own) || (allocation.memory == Memory::Auto && !worthwhile) {
            return None;
        }
        count_from(&origins, &own.buffer, scope);
        Some(own)
    }

    /// The part that one lane holds, if only the lanes of its row use that.
    fn divide_among_lanes(&mut self, allocation: &Allocation, scope: &mut Vec<Stmt>) -> Option<Allocation> {
        if !self.shuffles {
            return None;
        }
        let Part { allocation: row, origins, .. } = self.part(allocation, scope, 1)?;
        let mut striped = scope.clone();
        count_from(&origins, &row.buffer, &mut striped);
        let own = lanes::stripe(self.cx, self.grid, row, &mut striped)?;
        if !self.fits_on_stack(&own)
            || (allocation.memory == Memory::Auto && constant_bytes(&own)? > MOST_REGISTER_BYTES)
        {
            return None;
        }
        *scope = striped;
        Some(own)
    }

    /// The part used by threads whose ids agree from `first_axis` on, if no others use it too.
    fn part(&mut self, allocation: &Allocation, scope: &mut [Stmt], first_axis: usize) -> Option<Part> {
        let mut accesses = Accesses::new(self.grid, |buffer| *buffer == allocation.buffer);
        accesses.unrolled.clone_from(&self.unrolled);
        for stmt in scope {
            accesses.add_all(&mut self.cx.arith, stmt);
        }
        let all = &accesses.found;
        if all.iter().any(|a| all.iter().any(|b| a.may_meet_along(b, first_axis..3))) {
            return None;
        }
        let mut part = Part { allocation: allocation.clone(), origins: Vec::new(), is_static: true };
        for (dim, extent) in part.allocation.extents.iter_mut().enumerate() {
            let coordinates: Vec<_> = all.iter().map(|access| &access.coordinates[dim]).collect();
            let anchor = &coordinates.first()?.anchor;
            let reach = coordinates.iter().map(|at| at.reach).reduce(|a, b| a.hull(b))?;
            let is_common = |id: &Symbol| anchor.coefficient(&index_var(id)) == 0;
            let is_anchored = coordinates.iter().all(|at| at.anchor == *anchor)
                && reach.fits(Type::I16)
                && self.grid.threads.ids[..first_axis].iter().all(is_common);
            part.is_static &= is_anchored && coordinates.iter().all(|at| at.is_static);
            if is_anchored {
                part.origins.push(anchor.clone().shifted(reach.low as i64));
                *extent = Expr::index((reach.high - reach.low + 1).max(1) as i64);
            } else {
                part.origins.push(Linear::default());
            }
        }
        Some(part)
    }
}

fn count_from(origins: &[Linear], buffer: &Symbol, scope: &mut [Stmt]) {
    let within = |(at, origin): (&Expr, &Linear)| Linear::of(at).unmarked().plus_linear(origin, -1).to_index();
    reindex(scope, buffer, |index| index.iter().zip(origins).map(within).collect());
}

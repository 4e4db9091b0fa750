//! With the target feature `profile`, has each thread say which Func it is working on, and what memory it takes.
//!
//! This comes after every optimisation, so the loops measured are those that run without it. Inside loops it adds
//! only a store of a constant where the Func changes; the caller samples what was stored.
//!
//! ```text
//! for y { for x { f[x] = ... }  for x { g[x, y] = ... } }
//! ```
//!
//! becomes
//!
//! ```text
//! mark = request profile
//! for y { mark[0] = 0;  for x { f[x] = ... }  mark[0] = 1;  for x { g[x, y] = ... } }
//! ```
//!
//! A Func is known here by its position among those that are not inlined.

use kallitype_ir::{
    Allocation, Expr, LoopKind, Memory, Op, Probe, Request, Result, Service, ServiceId, Stmt, Store, Symbol, Type, deep,
};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::exprs::{offset_constant, product};
use crate::walk::{constant_bytes, is_gpu_loop, is_loop_of_kind};

pub fn add_probes(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if !cx.module.target.is_profiled() {
        return Ok(());
    }
    let stack_bytes = largest_stack_allocations(body);
    let mut funcs = Vec::new();
    for func in cx.funcs.all() {
        let bytes = func.buffers.iter().filter_map(|buffer| stack_bytes.get(buffer)).sum();
        funcs.push((func.name.clone(), bytes));
    }
    let mark_service = cx.add_service(Service::Profile(Probe::Mark { funcs }));
    Prober { cx, mark_service }.probe_thread(body, true);
    Ok(())
}

/// These are not counted while running, since a request would push accumulators out of their registers.
fn largest_stack_allocations(body: &[Stmt]) -> FxHashMap<Symbol, u64> {
    let mut largest = FxHashMap::default();
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Allocate(allocation @ Allocation { memory: Memory::Stack, .. }) = stmt {
            let bytes = largest.entry(allocation.buffer.clone()).or_default();
            *bytes = constant_bytes(allocation).unwrap_or(0).max(*bytes);
        }
    });
    largest
}

struct Prober<'a> {
    cx: &'a mut Context,
    /// Gives the calling thread its *mark*: the word in which it says which Func it is working on.
    mark_service: ServiceId,
}

/// What a statement works on.
struct Subject {
    /// The last Func that it writes.
    func: usize,
    /// Whether one mark before the statement holds throughout it.
    is_uniform: bool,
}

/// Some memory on the heap that a Func takes or, if it is negative, gives back.
#[derive(Clone)]
struct HeapUse {
    func: usize,
    bytes: Expr,
}

impl Prober<'_> {
    /// Probes the whole pipeline, or the task of a parallel loop.
    fn probe_thread(&mut self, body: &mut Vec<Stmt>, is_root: bool) {
        let mark = self.cx.symbols.fresh("profile");
        self.probe_list(body, &mark, is_root, None);
        let get_mark = Request { service: self.mark_service, args: Vec::new(), results: vec![(mark, Type::HANDLE)] };
        body.insert(0, Stmt::Request(get_mark));
    }

    /// `marked` is what the mark is known to hold on entry.
    fn probe_list(&mut self, body: &mut Vec<Stmt>, mark: &Symbol, is_root: bool, mut marked: Option<usize>) {
        let mut current_step = None;
        let mut live: FxHashMap<Symbol, HeapUse> = FxHashMap::default();
        for mut stmt in std::mem::take(body) {
            if let Some(Subject { func, is_uniform }) = self.subject_of(&stmt) {
                if is_root && current_step != Some(func) {
                    current_step = Some(func);
                    body.push(self.cx.request(Service::Profile(Probe::Step { func }), Vec::new()));
                }
                if is_uniform && marked != Some(func) {
                    let value = Expr::int(Type::U32, func as i64);
                    body.push(Stmt::Store(Store::plain(mark, vec![offset_constant(0)], value)));
                }
                marked = is_uniform.then_some(func);
            }

            let mut change = None;
            match &mut stmt {
                Stmt::Allocate(allocation) => {
                    if let Some(taken) = self.heap_use(allocation, body) {
                        live.insert(allocation.buffer.clone(), taken.clone());
                        change = Some(taken);
                    }
                }
                Stmt::Free(buffer) => {
                    if let Some(HeapUse { func, bytes }) = live.remove(buffer) {
                        change = Some(HeapUse { func, bytes: Expr::binary(Op::Sub, &offset_constant(0), &bytes) });
                    }
                }
                kernel if is_gpu_loop(kernel) => {}
                Stmt::For(nest) if nest.kind == LoopKind::Parallel => deep(|| self.probe_thread(&mut nest.body, false)),
                other => {
                    for inner in other.bodies_mut() {
                        deep(|| self.probe_list(inner, mark, false, marked));
                    }
                }
            }
            body.push(stmt);
            if let Some(HeapUse { func, bytes }) = change {
                body.push(self.cx.request(Service::Profile(Probe::Hold { func }), vec![bytes]));
            }
        }
    }

    fn subject_of(&self, stmt: &Stmt) -> Option<Subject> {
        let mut last = None;
        let mut is_uniform = true;
        Stmt::visit_all(std::slice::from_ref(stmt), &mut |inner| {
            is_uniform &= !is_loop_of_kind(inner, LoopKind::Parallel);
            if let Some(func) = self.func_written_by(inner) {
                is_uniform &= last.is_none_or(|before| before == func);
                last = Some(func);
            }
        });
        Some(Subject { func: last?, is_uniform: is_uniform || is_gpu_loop(stmt) })
    }

    /// The Func whose values a statement itself writes.
    fn func_written_by(&self, stmt: &Stmt) -> Option<usize> {
        let buffer = match stmt {
            Stmt::Store(store) => &store.buffer,
            Stmt::Request(request) if self.cx.service_of(request).arrays().last()?.written => {
                request.args.iter().rfind(|arg| arg.ty() == Type::HANDLE)?.as_var()?
            }
            _ => return None,
        };
        self.cx.funcs.position_of(buffer)
    }

    /// What an allocation takes, if it is on the heap. Its size is bound to a variable in `out`.
    fn heap_use(&mut self, allocation: &Allocation, out: &mut Vec<Stmt>) -> Option<HeapUse> {
        if allocation.memory != Memory::Heap {
            return None;
        }
        let func = self.cx.funcs.position_of(&allocation.buffer)?;
        let symbol = self.cx.symbols.fresh("bytes");
        let bytes = product(offset_constant(allocation.ty.bytes() as i64), &allocation.extents);
        out.push(Stmt::Let(symbol.clone(), bytes));
        Some(HeapUse { func, bytes: Expr::var(Type::OFFSET, &symbol) })
    }
}

//! With the target feature `profile`, has each thread say which Func it is working on, and what memory it takes.
//!
//! This comes after every optimisation, so the loops measured are those that run without it. Inside loops it adds
//! only a store of a constant where the Func changes; the caller samples what was stored.

use kallitype_ir::{
    Allocation, Expr, LoopKind, Memory, Op, Probe, Request, Result, Service, ServiceId, Stmt, Store, Symbol, Type, deep,
};
use kallitype_lang::plan::Plan;
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::gpu::is_gpu_loop;
use crate::prepare::Algorithm;

/// The Funcs that are not inlined, in the plan's order.
#[derive(Default)]
pub struct Computed {
    names: Vec<String>,
    /// The position in `names` of each buffer's Func.
    pub owners: FxHashMap<Symbol, usize>,
}

impl Computed {
    pub fn of(plan: &Plan, algorithm: &Algorithm) -> Self {
        let mut all = Self::default();
        for (func, source) in plan.funcs.iter().zip(&algorithm.sources).filter(|(func, _)| !func.inlined) {
            all.owners.extend(source.buffers.iter().map(|buffer| (buffer.clone(), all.names.len())));
            all.names.push(func.symbol.name().to_owned());
        }
        all
    }
}

impl Context {
    /// The Func whose values a statement itself writes, as a position among those that are not inlined.
    pub(crate) fn func_written_by(&self, stmt: &Stmt) -> Option<usize> {
        let buffer = match stmt {
            Stmt::Store(store) => &store.buffer,
            Stmt::Request(Request { service, args, .. }) => {
                self.module.services[service.0 as usize].arrays().last().filter(|array| array.written)?;
                args.iter().rfind(|arg| arg.ty() == Type::HANDLE)?.as_var()?
            }
            _ => return None,
        };
        self.computed.owners.get(buffer).copied()
    }
}

pub fn add_probes(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if cx.module.target.is_profiled() {
        let funcs = cx.computed.names.iter().cloned().zip(stack_bytes(&cx.computed, body)).collect();
        let mark = cx.service(Service::Profile(Probe::Mark { funcs }));
        Prober { cx, mark }.thread(body, true);
    }
    Ok(())
}

/// These are not counted while running, since a request would push accumulators out of their registers.
fn stack_bytes(computed: &Computed, body: &[Stmt]) -> Vec<u64> {
    let mut largest = FxHashMap::<&Symbol, u64>::default();
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Allocate(allocation @ Allocation { memory: Memory::Stack, buffer, ty, .. }) = stmt {
            let most = largest.entry(buffer).or_default();
            *most = (allocation.constant_len().unwrap_or(0) * ty.bytes() as u64).max(*most);
        }
    });
    let mut bytes = vec![0; computed.names.len()];
    computed.owners.iter().for_each(|(buffer, func)| bytes[*func] += largest.get(buffer).unwrap_or(&0));
    bytes
}

struct Prober<'a> {
    cx: &'a mut Context,
    mark: ServiceId,
}

impl Prober<'_> {
    /// Probes the whole pipeline, or the task of a parallel loop.
    fn thread(&mut self, body: &mut Vec<Stmt>, is_root: bool) {
        let mark = self.cx.symbols.fresh("profile");
        self.list(body, &mark, is_root, None);
        body.insert(
            0,
            Stmt::Request(Request { service: self.mark, args: vec![], results: vec![(mark, Type::HANDLE)] }),
        );
    }

    /// The last Func that a statement writes, and whether one mark before it holds throughout.
    fn subject(&self, stmt: &Stmt) -> Option<(usize, bool)> {
        let (mut last, mut is_uniform) = (None, true);
        Stmt::visit_all(std::slice::from_ref(stmt), &mut |stmt| {
            is_uniform &= !matches!(stmt, Stmt::For(nest) if nest.kind == LoopKind::Parallel);
            if let Some(func) = self.cx.func_written_by(stmt) {
                is_uniform &= last.replace(func).is_none_or(|before| before == func);
            }
        });
        Some((last?, is_uniform || is_gpu_loop(stmt)))
    }

    /// `marked` is what the mark is known to hold on entry.
    fn list(&mut self, body: &mut Vec<Stmt>, mark: &Symbol, is_root: bool, mut marked: Option<usize>) {
        let (mut step, mut held) = (None, FxHashMap::default());
        for mut stmt in std::mem::take(body) {
            let subject = self.subject(&stmt);
            if let Some((func, is_uniform)) = subject {
                if is_root && step.replace(func) != Some(func) {
                    body.push(self.cx.request(Service::Profile(Probe::Step { func }), Vec::new()));
                }
                if std::mem::replace(&mut marked, is_uniform.then_some(func)) != marked && is_uniform {
                    body.push(Stmt::Store(Store::plain(mark, vec![offset(0)], Expr::int(Type::U32, func as i64))));
                }
            }
            let mut change = None;
            match &mut stmt {
                Stmt::Allocate(allocation) => {
                    change = self.heap_bytes(allocation, body);
                    held.extend(change.clone().map(|change| (allocation.buffer.clone(), change)));
                }
                Stmt::Free(buffer) => {
                    change = held.remove(buffer).map(|(func, bytes)| (func, Expr::binary(Op::Sub, &offset(0), &bytes)));
                }
                kernel if is_gpu_loop(kernel) => {}
                Stmt::For(nest) if nest.kind == LoopKind::Parallel => deep(|| self.thread(&mut nest.body, false)),
                other => other.bodies_mut().for_each(|inner| deep(|| self.list(inner, mark, false, marked))),
            }
            body.push(stmt);
            body.extend(
                change.map(|(func, bytes)| self.cx.request(Service::Profile(Probe::Hold { func }), vec![bytes])),
            );
        }
    }

    /// The Func of an allocation on the heap, and a variable, bound in `out`, for its size.
    fn heap_bytes(&mut self, allocation: &Allocation, out: &mut Vec<Stmt>) -> Option<(usize, Expr)> {
        let func = *self.cx.computed.owners.get(&allocation.buffer).filter(|_| allocation.memory == Memory::Heap)?;
        let times = |bytes: Expr, extent: &Expr| Expr::binary(Op::Mul, &bytes, &extent.cast(Type::OFFSET));
        let bytes = self.cx.symbols.fresh("bytes");
        out.push(Stmt::Let(bytes.clone(), allocation.extents.iter().fold(offset(allocation.ty.bytes() as i64), times)));
        Some((func, Expr::var(Type::OFFSET, &bytes)))
    }
}

fn offset(value: i64) -> Expr {
    Expr::int(Type::OFFSET, value)
}

//! Async Funcs, as parallel loops of two tasks. Nothing waits on a semaphore, so nothing can deadlock.
//!
//! A Func that is stored outside the loop it is computed in runs one iteration ahead of its consumers, and the two
//! alternate between the halves of a ring buffer. A longer ring has a batch of iterations in each half. Any other runs beside the stages around it that do not depend on it.
//! Either is done only where the buffers that each side touches show it to be right.
//!
//! ```text
//! for y in 0..h { produce f;  consume f }
//! ```
//!
//! becomes
//!
//! ```text
//! for y in 0..h + 1 { parallel { consume f[.., (y - 1) % 2] if y >= 1  |  produce f[.., y % 2] if y < h } }
//! ```

use std::borrow::Cow;

use kallitype_arith::{add, offset, scale};
use kallitype_ir::{Allocation, Expr, Loop, LoopKind, LoopRole, Op, Result, Service, Stmt, Symbol, Type, deep, error};
use kallitype_lang::plan::{self, FuncId, Level, Node, Plan};
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Builder;
use super::built::{Built, merge_parts};
use super::tree::parts_of;
use crate::exprs::{buffer_read_by, index_var};
use crate::prepare::SourceId;
use crate::remarks::LoopOrigin;
use crate::walk::{elements_read_in, readdress, reads_memory, variables_bound_by};

/// The number of slots of each buffer that is a ring.
type Rings = FxHashMap<Symbol, Expr>;

/// The plan with each async Func stored where it is computed, and allocated where it was. Each iteration then
/// computes all that it needs, and shares nothing with the next.
pub fn with_ring_buffers(plan: &Plan) -> Cow<'_, Plan> {
    fn restore(level: &mut Level, moved: &[FuncId]) {
        level.stored.retain(|func| !moved.contains(func));
        level.stored.extend(level.computed.iter().filter(|func| moved.contains(func)));
        restore_inside(&mut level.body, moved);
    }
    fn restore_inside(nodes: &mut [Node], moved: &[FuncId]) {
        for node in nodes {
            deep(|| match node {
                Node::Loop(nest) => restore(&mut nest.inside, moved),
                Node::Branch { then, otherwise, .. } => {
                    restore_inside(then, moved);
                    restore_inside(otherwise, moved);
                }
                _ => {}
            });
        }
    }
    let is_moved = |id: &FuncId| plan.funcs[id.0].asynchronous && plan.outputs.iter().all(|output| output.func != *id);
    let moved: Vec<_> = (0..plan.funcs.len()).map(FuncId).filter(is_moved).collect();
    let mut plan = Cow::Borrowed(plan);
    if !moved.is_empty() {
        restore(&mut plan.to_mut().root, &moved);
    }
    plan
}

/// The buffers that some statements touch, but for those that they allocate themselves.
#[derive(Default)]
struct Touched {
    read: FxHashSet<Symbol>,
    written: FxHashSet<Symbol>,
}

impl Touched {
    fn has(&self, buffer: &Symbol) -> bool {
        self.read.contains(buffer) || self.written.contains(buffer)
    }

    /// The buffers that one writes and the other touches.
    fn shared_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Symbol> {
        let by_other = other.written.iter().filter(|buffer| self.has(buffer));
        self.written.iter().filter(|buffer| other.has(buffer)).chain(by_other)
    }
}

impl Builder<'_> {
    pub(super) fn mark_async(&mut self, func: SourceId, level: &Level, parts: &mut [Built]) -> Result<()> {
        let planned = &self.plan.funcs[func];
        if !planned.asynchronous {
            return Ok(());
        }
        let on_threads = |kind| matches!(kind, LoopKind::Serial | LoopKind::Unrolled | LoopKind::Parallel);
        if !self.loops.iter().all(|open| on_threads(open.kind)) {
            let error =
                error!(Schedule, "{} is async, so it cannot be computed in a vector or GPU loop", planned.symbol);
            return Err(error.at(&planned.location));
        }
        if let Some(part) = merge_parts(parts, &parts_of(func, level, self.plan)) {
            let var = self.cx.symbols.fresh("async");
            self.asynchronous.insert(var.clone(), func);
            part.body = vec![counted(var, 1, LoopKind::Serial, std::mem::take(&mut part.body))];
        }
        Ok(())
    }

    pub(super) fn run_concurrently(&mut self, body: &mut Vec<Stmt>) -> Result<()> {
        if self.asynchronous.is_empty() {
            return Ok(());
        }
        let mut rings = Rings::default();
        self.overlap(body, &mut rings)?;
        Stmt::edit_all(body, &mut |stmt| {
            if let Stmt::Allocate(allocation) = stmt {
                allocation.extents.extend(rings.get(&allocation.buffer).cloned());
            }
        });
        Ok(())
    }

    fn overlap(&mut self, body: &mut Vec<Stmt>, rings: &mut Rings) -> Result<()> {
        let mut at = 0;
        while at < body.len() {
            if self.marked(&body[at]).is_some() {
                at = self.fork(body, at);
            } else if let Stmt::For(nest) = &mut body[at]
                && nest.kind != LoopKind::Parallel
                && nest.role == LoopRole::Scheduled
            {
                self.run_ahead(nest, rings)?;
            }
            for inner in body[at].bodies_mut() {
                deep(|| self.overlap(inner, rings))?;
            }
            at += 1;
        }
        Ok(())
    }

    /// The async Func that a statement computes.
    fn marked(&self, stmt: &Stmt) -> Option<SourceId> {
        if let Stmt::For(nest) = stmt { self.asynchronous.get(&nest.var).copied() } else { None }
    }

    fn touches(&self, body: &[Stmt]) -> Touched {
        let mut touched = Touched::default();
        let mut own = Vec::new();
        touched.read.extend(elements_read_in(body).iter().filter_map(buffer_read_by).cloned());
        Stmt::visit_all(body, &mut |stmt| match stmt {
            Stmt::Store(store) => {
                touched.written.insert(store.buffer.clone());
            }
            Stmt::Request(request) => {
                let arrays = self.cx.service_of(request).arrays();
                let boxes = request.args.iter().filter_map(buffer_read_by).zip(arrays);
                touched.written.extend(boxes.filter(|(_, array)| array.written).map(|(buffer, _)| buffer.clone()));
            }
            Stmt::Allocate(allocation) => own.push(&allocation.buffer),
            _ => {}
        });
        for set in [&mut touched.read, &mut touched.written] {
            set.retain(|buffer| !own.contains(&buffer));
        }
        touched
    }

    fn side_by_side(&mut self, func: &plan::Func, first: Vec<Stmt>, second: Vec<Stmt>) -> Stmt {
        let task = self.cx.symbols.fresh("task");
        let origin = LoopOrigin { func: func.symbol.clone(), definition: func.location.clone(), directive: None };
        self.cx.remarks.declare_loop(&task, origin);
        let condition = self.cx.arith.le(&index_var(&task), &Expr::index(0));
        counted(task, 2, LoopKind::Parallel, vec![Stmt::If { condition, then: first, otherwise: second }])
    }

    /// Runs the marked statement at `at` beside its independent neighbours. Gives where it is afterwards.
    fn fork(&mut self, body: &mut Vec<Stmt>, at: usize) -> usize {
        let own = self.touches(&body[at..=at]);
        let is_independent = |stmt: &&Stmt| {
            let binds = !variables_bound_by(stmt).is_empty();
            !binds && own.shared_with(&self.touches(std::slice::from_ref(stmt))).next().is_none()
        };
        let first =
            at - body[..at].iter().rev().take_while(|stmt| !self.is_preamble(stmt) && is_independent(stmt)).count();
        let last = at + body[at + 1..].iter().take_while(is_independent).count();
        let mut window: Vec<Stmt> = body.drain(first..=last).collect();
        let Stmt::For(marked) = window.remove(at - first) else { unreachable!("the statement is marked") };
        let func = &self.plan.funcs[self.asynchronous[&marked.var]];
        let allocations: Vec<_> = window.extract_if(.., |stmt| matches!(stmt, Stmt::Allocate(_))).collect();
        let frees: Vec<_> = window.extract_if(.., |stmt| matches!(stmt, Stmt::Free(_))).collect();
        let both = if window.is_empty() { Stmt::For(marked) } else { self.side_by_side(func, marked.body, window) };
        let position = first + allocations.len();
        body.splice(first..first, allocations.into_iter().chain([both]).chain(frees));
        position
    }

    /// If the loop computes async Funcs that are allocated outside it, makes each iteration produce them for the next.
    fn run_ahead(&mut self, nest: &mut Loop, rings: &mut Rings) -> Result<()> {
        let mut steps = Vec::new();
        self.list_steps(&nest.body, &mut steps);
        let is_local =
            |buffer: &Symbol| steps.iter().any(|step| matches!(step, Stmt::Allocate(own) if own.buffer == *buffer));
        let is_hoisted = |func: &SourceId| !is_local(&self.algorithm.sources[*func].buffers[0]);
        let hoisted: Vec<_> = steps.iter().map(|stmt| self.marked(stmt).filter(is_hoisted)).collect();
        let Some(func) = hoisted.iter().flatten().next().map(|func| &self.plan.funcs[*func]) else { return Ok(()) };

        // The producers' side takes in whatever the iteration computes for it.
        let (mut is_early, mut producer, mut consumer) =
            (vec![false; steps.len()], Touched::default(), Touched::default());
        for (at, stmt) in steps.iter().enumerate().rev() {
            let touched = self.touches(std::slice::from_ref(stmt));
            is_early[at] = hoisted[at].is_some() || touched.written.iter().any(|buffer| producer.has(buffer));
            let side = if is_early[at] { &mut producer } else { &mut consumer };
            side.read.extend(touched.read);
            side.written.extend(touched.written);
        }
        let handed: FxHashSet<Symbol> =
            hoisted.iter().flatten().flat_map(|func| self.algorithm.sources[*func].buffers.iter().cloned()).collect();
        let shared = producer.shared_with(&consumer).filter(|buffer| !handed.contains(buffer));
        if let Some(shared) = shared.min_by_key(|buffer| buffer.id()) {
            let name = &func.symbol;
            return Err(error!(
                Schedule,
                "{name} is async and runs an iteration ahead of its consumers, but both need {shared}, which that loop \
                 computes. Compute {shared} further out, or make it async and store it outside the loop"
            )
            .at(&func.location));
        }

        let batch = self.batch_of(hoisted.iter().flatten().copied());
        let slots = scale(&batch, 2);
        let slot = [self.cx.arith.rem(&index_var(&nest.var), &slots)];
        let mut body = std::mem::take(&mut nest.body);
        readdress(&mut body, |buffer, coordinates| handed.contains(buffer).then(|| [coordinates, &slot].concat()));
        rings.extend(handed.into_iter().map(|buffer| (buffer, slots.clone())));

        let round = nest.outer_var.take().unwrap_or_else(|| self.cx.symbols.fresh("round"));
        let [early, late] = [(true, &producer), (false, &consumer)].map(|(early, touched)| {
            let mut side = body.clone();
            self.keep(&mut side, &mut is_early.iter().map(|is_early| *is_early == early), touched);
            let first = self.cx.arith.mul(&offset(&index_var(&round), if early { 0 } else { -1 }), &batch);
            let begin = self.cx.arith.max(&first, &Expr::index(0));
            let end = self.cx.arith.min(&add(&first, &batch), &nest.end);
            vec![Stmt::serial(&nest.var, &begin, &end, side)]
        });
        let rounds = offset(&self.cx.arith.div_up(&nest.end, &batch), 1);
        let both = self.side_by_side(func, late, early);
        *nest = Loop::new(&round, &Expr::index(0), &rounds, LoopKind::Serial, vec![both]);
        Ok(())
    }

    /// How many iterations `funcs` run ahead by: half of the shortest of their rings.
    fn batch_of(&mut self, funcs: impl Iterator<Item = SourceId>) -> Expr {
        let mut shortest: Option<Expr> = None;
        for func in funcs {
            let slots = match &self.plan.funcs[func].ring_buffer {
                Some(slots) => self.algorithm.arguments.translate(self.cx, slots).cast(Type::INDEX),
                None => Expr::index(2),
            };
            shortest = Some(shortest.map_or(slots.clone(), |other| Expr::binary(Op::Min, &other, &slots)));
        }
        let slots = self.cx.arith.simplify(&shortest.unwrap_or(Expr::index(2)));
        let half = self.cx.arith.div(&slots, &Expr::index(2));
        self.cx.arith.max(&half, &Expr::index(1))
    }

    /// Whether a statement is a condition around an async Func, with no loop between them.
    fn guards_async(&self, stmt: &Stmt) -> bool {
        let is_or_guards = |inner: &Stmt| self.marked(inner).is_some() || deep(|| self.guards_async(inner));
        matches!(stmt, Stmt::If { .. }) && stmt.bodies().flatten().any(is_or_guards)
    }

    fn list_steps<'s>(&self, body: &'s [Stmt], steps: &mut Vec<&'s Stmt>) {
        for stmt in body {
            if self.guards_async(stmt) {
                for inner in stmt.bodies() {
                    deep(|| self.list_steps(inner, steps));
                }
            } else {
                steps.push(stmt);
            }
        }
    }

    /// Whether a statement only binds variables or checks them, so that what comes after may rely on it.
    fn is_preamble(&self, stmt: &Stmt) -> bool {
        !reads_memory(stmt)
            && match stmt {
                Stmt::Let(..) => true,
                Stmt::Request(request) => !matches!(self.cx.service_of(request), Service::Print { .. }),
                Stmt::If { .. } => stmt.bodies().flatten().all(|inner| deep(|| self.is_preamble(inner))),
                _ => false,
            }
    }

    /// Keeps one side of an iteration: the steps for which `chosen` is true, and what they rely on.
    fn keep(&self, body: &mut Vec<Stmt>, chosen: &mut dyn Iterator<Item = bool>, touched: &Touched) {
        body.retain_mut(|stmt| {
            if self.guards_async(stmt) {
                for inner in stmt.bodies_mut() {
                    deep(|| self.keep(inner, chosen, touched));
                }
                return true;
            }
            match (chosen.next() == Some(true), &*stmt) {
                (_, Stmt::Allocate(Allocation { buffer, .. }) | Stmt::Free(buffer)) => touched.has(buffer),
                (is_chosen, _) => is_chosen || self.is_preamble(stmt),
            }
        });
    }
}

fn counted(var: Symbol, count: i64, kind: LoopKind, body: Vec<Stmt>) -> Stmt {
    Stmt::For(Loop::new(&var, &Expr::index(0), &Expr::index(count), kind, body))
}

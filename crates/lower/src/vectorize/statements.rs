//! Translates statements, masking the lanes that part ways, or else running their loop serially.

use kallitype_arith::Linear;
use kallitype_ir::{
    Allocation, Arch, BufferArgument, Combiner, Expr, ExprMap, Feature, Loop, LoopKind, LoopRole, Op, RemarkKind,
    Request, Result, Service, ServiceId, Stmt, Store, StoreMode, TraceEvent, Type, deep, error, interrupt,
};
use rustc_hash::FxHashMap;

use super::divergence::{Divergence, MAX_NESTED_LANES};
use super::neighbourhood::Neighbourhood;
use super::scan::takes_steps_of_a_scan;
use super::store::PendingStores;
use super::vectorizer::{LaneLoop, Layout, Vectorizer};
use crate::context::Context;
use crate::exprs::{index_var, offset_constant};
use crate::failure::printing;
use crate::lanes::{LaneValues, distinct};
use crate::walk::{can_be_masked, constant_trip_count, is_or_contains, map_own_exprs, reads_memory};

/// Only vector units this wide multiply 64-bit lanes well.
const AVX512_BYTES: usize = 64;

/// In a kernel, a vector of up to this many lanes that must run one by one does so with no loop.
const MOST_UNROLLED_GPU_LANES: i64 = 4;

pub fn vectorize_and_flatten(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let layout = |buffer: &BufferArgument| Layout {
        strides: cx.strides[&buffer.symbol].clone(),
        own_lanes: Linear::default(),
        alignment: buffer.alignment,
    };
    let mut vectorizer = Vectorizer {
        layouts: cx.module.buffers.iter().map(|buffer| (buffer.symbol.clone(), layout(buffer))).collect(),
        arith: &mut cx.arith,
        symbols: &mut cx.symbols,
        remarks: &mut cx.remarks,
        services: &mut cx.module.services,
        on_gpu: false,
        has_wide_multiply: cx.module.target.vector_bytes() >= AVX512_BYTES,
        narrowest_masked_lane: cx.module.target.narrowest_masked_lane(),
        has_free_masks: cx.module.target.has(Feature::Avx512Skylake),
        narrowest_permuted_lane: cx.module.target.narrowest_permuted_lane(),
        has_interleaving_loads: cx.module.target.arch == Arch::Arm,
        mask: None,
        streamed: Vec::new(),
        lanes: Vec::new(),
        varying: FxHashMap::default(),
        nearby: Neighbourhood::default(),
        values: ExprMap::default(),
        varies: ExprMap::default(),
    };
    *body = vectorizer.list(body).map_err(|_| error!(Internal, "lanes diverge outside a vectorised loop"))?;
    Ok(())
}

impl Vectorizer<'_> {
    fn list(&mut self, body: &[Stmt]) -> Result<Vec<Stmt>, Divergence> {
        let mut out = Vec::new();
        let mut pending = PendingStores::default();
        self.translate_into(body, false, &mut out, &mut pending)?;
        self.flush(&mut pending, &mut out);
        Ok(out)
    }

    /// With `is_surveyed`, the current neighbourhood already covers `body`.
    fn translate_into(
        &mut self,
        body: &[Stmt],
        is_surveyed: bool,
        out: &mut Vec<Stmt>,
        pending: &mut PendingStores,
    ) -> Result<(), Divergence> {
        let outer_values = std::mem::take(&mut self.values);
        let outer_varies = std::mem::take(&mut self.varies);
        let mark = self.arith.mark();
        let result = self.translate_runs(body, is_surveyed, out, pending);
        self.arith.rewind(mark);
        self.values = outer_values;
        self.varies = outer_varies;
        result
    }

    fn translate_runs(
        &mut self,
        body: &[Stmt],
        is_surveyed: bool,
        out: &mut Vec<Stmt>,
        pending: &mut PendingStores,
    ) -> Result<(), Divergence> {
        for run in body.chunk_by(|a, b| Neighbourhood::admits(a) && Neighbourhood::admits(b)) {
            if !is_surveyed {
                let has_lanes = !self.lanes.is_empty() || run.iter().any(|stmt| matches!(stmt, Stmt::For(_)));
                self.nearby = Neighbourhood::of(if has_lanes && Neighbourhood::admits(&run[0]) { run } else { &[] });
            }
            for stmt in run.iter().take_while(|_| interrupt::check().is_ok()) {
                deep(|| self.statement(stmt, out, pending))?;
            }
        }
        Ok(())
    }

    /// The value of `expr`, if all lanes have the same.
    fn uniform(&mut self, expr: &Expr) -> Option<Expr> {
        Some(self.value(expr).expr).filter(|expr| !expr.ty().is_vector())
    }

    fn statement(&mut self, stmt: &Stmt, out: &mut Vec<Stmt>, pending: &mut PendingStores) -> Result<(), Divergence> {
        match stmt {
            Stmt::Store(store) if store.mode == StoreMode::Scan => {
                return self.statement(&Stmt::Store(Store { mode: StoreMode::Plain, ..store.clone() }), out, pending);
            }
            Stmt::Store(store) => {
                self.streamed.clone_from(&store.streamed);
                if let Some(mask) = self.mask.clone() {
                    return self.masked_store(store, &mask, out);
                }
                self.store(store, pending, out);
                return Ok(());
            }
            Stmt::For(nest) if nest.kind == LoopKind::Vectorized => return self.vector_loop(nest, out, pending),
            _ => self.flush(pending, out),
        }
        let translated = match stmt {
            Stmt::Let(symbol, value) => {
                let value = self.value(value);
                if value.expr.ty().is_vector() {
                    self.varying.insert(symbol.clone(), value.with_expr(Expr::var(value.expr.ty(), symbol)));
                } else {
                    self.varying.remove(symbol);
                    self.arith.assume_binding(stmt);
                }
                self.forget();
                Stmt::Let(symbol.clone(), value.expr)
            }
            Stmt::For(nest) if self.uniform(&nest.begin).and(self.uniform(&nest.end)).is_none() => {
                return self.loop_of_many_lengths(stmt, nest, out);
            }
            Stmt::For(nest) => self.serial_loop(nest, nest.kind)?,
            Stmt::If { condition, then, otherwise } => {
                let Some(flat) = self.uniform(condition) else {
                    self.require_masks(stmt, divergence_of_branch(stmt))?;
                    let holds = self.value(condition);
                    let holds = holds.with_expr(self.settle(holds.expr.clone(), out));
                    out.extend(self.where_true(&holds, then)?);
                    out.extend(self.where_true(&holds.with_expr(Expr::unary(Op::Not, &holds.expr)), otherwise)?);
                    return Ok(());
                };
                let mark = self.arith.mark();
                self.arith.assume(condition);
                let then = self.list(then);
                self.arith.rewind(mark);
                Stmt::If { condition: flat, then: then?, otherwise: self.list(otherwise)? }
            }
            Stmt::Allocate(allocation) => self.allocate(allocation)?,
            Stmt::Request(request) if !self.lanes.is_empty() => self.trace_lanes(request).ok_or(Divergence::Effect)?,
            Stmt::Prefetch { buffer, ty, index } => {
                let offset = self.offset(buffer, index).to_expr(Type::OFFSET);
                Stmt::Prefetch { buffer: buffer.clone(), ty: *ty, index: vec![self.value(&offset).lane(0)] }
            }
            _ => {
                let mut copy = stmt.clone();
                map_own_exprs(&mut copy, |expr| self.value(expr).expr);
                copy
            }
        };
        out.push(translated);
        Ok(())
    }

    /// One event for all the lanes, if `request` traces a load or a store that they all make.
    fn trace_lanes(&mut self, request: &Request) -> Option<Stmt> {
        let Service::Print { event: Some(event), .. } = &self.services[request.service.0 as usize] else { return None };
        if event.value.is_none() || self.mask.is_some() {
            return None;
        }
        let lanes = self.lane_count();
        let event = TraceEvent { lanes: lanes.try_into().ok()?, ..event.clone() };
        let mut args = Vec::new();
        for arg in &request.args {
            let values = self.value(arg).stretched(lanes);
            args.extend((0..lanes).map(|lane| values.lane(lane)));
        }
        self.services.push(printing(event, &args));
        Some(Stmt::Request(Request { service: ServiceId(self.services.len() as u32 - 1), args, results: Vec::new() }))
    }

    fn require_masks(&self, stmt: &Stmt, otherwise: Divergence) -> Result<(), Divergence> {
        let is_possible = !self.on_gpu && can_be_masked(std::slice::from_ref(stmt), self.narrowest_masked_lane);
        if is_possible { Ok(()) } else { Err(otherwise) }
    }

    /// Runs `body` in those of the active lanes where the vector `condition` holds.
    fn where_true(&mut self, condition: &LaneValues, body: &[Stmt]) -> Result<Option<Stmt>, Divergence> {
        if body.is_empty() {
            return Ok(None);
        }
        let mask = match &self.mask {
            Some(outer) => self.binary(Op::And, &outer.stretched(self.lane_count()), condition),
            None => condition.clone(),
        };
        if !mask.expr.ty().is_vector() {
            return Ok(Some(Stmt::when(mask.expr, self.list(body)?)));
        }
        let any_is_active = match mask.expr.op() {
            Op::Lanes(lanes) => Expr::bool(lanes.iter().any(|lane| *lane != 0)),
            _ => self.over_lanes(&mask, Combiner::Or),
        };
        let outer = self.mask.replace(mask);
        let body = self.list(body);
        self.mask = outer;
        Ok(Some(Stmt::when(any_is_active, body?)))
    }

    /// Runs a loop for as long as any lane needs it, with each lane active in its own iterations.
    fn loop_of_many_lengths(&mut self, stmt: &Stmt, nest: &Loop, out: &mut Vec<Stmt>) -> Result<(), Divergence> {
        if nest.kind != LoopKind::Serial {
            return Err(Divergence::ParallelLoop);
        }
        self.require_masks(stmt, Divergence::LoopBounds)?;
        let [begin, end] = [&nest.begin, &nest.end].map(|limit| {
            let limit = self.value(limit);
            limit.with_expr(self.settle(limit.expr.clone(), out))
        });
        let iteration = LaneValues::uniform(index_var(&nest.var));
        let compare = |op: Op, a: &LaneValues, b: &LaneValues| {
            self.lanewise(&Expr::new(Type::BOOL, op, []), &[a.clone(), b.clone()])
        };
        let is_own = self.binary(Op::And, &compare(Op::Le, &begin, &iteration), &compare(Op::Lt, &iteration, &end));
        // The limits in idle lanes are junk, which could make the loop very long.
        let [first, past] =
            [(begin, Combiner::Min, i32::MAX), (end, Combiner::Max, i32::MIN)].map(|(limit, how, idle)| {
                let Some(mask) = self.mask.as_ref().filter(|_| limit.expr.ty().is_vector()) else {
                    return self.over_lanes(&limit, how);
                };
                let operands =
                    [mask.stretched(self.lane_count()), limit, LaneValues::uniform(Expr::index(idle.into()))];
                self.over_lanes(&self.lanewise(&Expr::new(Type::INDEX, Op::Select, []), &operands), how)
            });
        let body = self.where_true(&is_own, &nest.body)?;
        out.push(Stmt::serial(&nest.var, &first, &past, body.into_iter().collect()));
        Ok(())
    }

    /// The combination of the values of all lanes, by an operation for which repeats make no difference.
    fn over_lanes(&self, values: &LaneValues, combiner: Combiner) -> Expr {
        let firsts = distinct((0..self.lane_count()).map(|lane| values.source(lane))).firsts;
        values.combined(&[&firsts], combiner)
    }

    /// Drops cached translations, after a symbol has been bound anew.
    pub(super) fn forget(&mut self) {
        self.values.clear();
        self.varies.clear();
    }

    pub(super) fn serial_loop(&mut self, nest: &Loop, kind: LoopKind) -> Result<Stmt, Divergence> {
        if kind != LoopKind::Serial && !self.lanes.is_empty() {
            return Err(Divergence::ParallelLoop);
        }
        let begin = self.uniform(&nest.begin).ok_or(Divergence::LoopBounds)?;
        let end = self.uniform(&nest.end).ok_or(Divergence::LoopBounds)?;
        let mark = self.arith.mark();
        let was_on_gpu = self.on_gpu;
        self.on_gpu |= matches!(kind, LoopKind::GpuBlock(..));
        self.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        let body = self.list(&nest.body);
        self.arith.rewind(mark);
        self.on_gpu = was_on_gpu;
        Ok(Stmt::For(Loop { partition: nest.partition, ..Loop::new(&nest.var, &begin, &end, kind, body?) }))
    }

    fn vector_loop(&mut self, nest: &Loop, out: &mut Vec<Stmt>, pending: &mut PendingStores) -> Result<(), Divergence> {
        let extent = constant_trip_count(nest).ok_or(Divergence::LoopBounds)? as usize;
        if takes_steps_of_a_scan(&nest.body) {
            self.flush(pending, out);
            return if self.scan(nest, out)? {
                Ok(())
            } else {
                self.run_serially(nest, Divergence::Scan, out, pending)
            };
        }
        if !self.lanes.is_empty() && self.lane_count() * extent > MAX_NESTED_LANES {
            return self.run_serially(nest, Divergence::TooManyLanes, out, pending);
        }
        let out_before = out.len();
        let pending_before = pending.clone();
        let remarks_before = self.remarks.mark();
        let mark = self.arith.mark();
        self.lanes.push(LaneLoop { var: nest.var.clone(), extent: extent as u32, role: nest.role });
        self.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        let result = self.translate_into(&nest.body, nest.body.iter().all(Neighbourhood::admits), out, pending);
        self.arith.rewind(mark);
        self.lanes.pop();
        match result {
            // The outermost vectorised loop gives way, and those inside it get another try.
            Err(divergence) if self.lanes.is_empty() => {
                out.truncate(out_before);
                *pending = pending_before;
                self.remarks.rewind(remarks_before);
                self.run_serially(nest, divergence, out, pending)
            }
            other => other,
        }
    }

    fn run_serially(
        &mut self,
        nest: &Loop,
        cause: Divergence,
        out: &mut Vec<Stmt>,
        pending: &mut PendingStores,
    ) -> Result<(), Divergence> {
        if nest.role == LoopRole::Scheduled {
            self.remarks.add_at_directive(RemarkKind::NotVectorized, &nest.var, cause.explain(&nest.var));
        }
        self.flush(pending, out);
        // A thread's arrays stay in registers only if their coordinates are constants.
        if self.on_gpu && constant_trip_count(nest).is_some_and(|lanes| lanes <= MOST_UNROLLED_GPU_LANES) {
            let unrolled = Stmt::For(Loop { kind: LoopKind::Unrolled, ..nest.clone() });
            let copies = self.arith.simplify_and_unroll(vec![unrolled], self.symbols);
            out.extend(self.list(&copies)?);
            return Ok(());
        }
        out.push(self.serial_loop(nest, LoopKind::Serial)?);
        Ok(())
    }

    /// Inside a vectorised loop each lane has its own copy, and the copies are interleaved.
    fn allocate(&mut self, allocation: &Allocation) -> Result<Stmt, Divergence> {
        let mut own_lanes = Linear::default();
        let mut copies = 1;
        for LaneLoop { var, extent, .. } in self.lanes.iter().rev() {
            own_lanes = own_lanes.plus(&index_var(var).cast(Type::OFFSET), copies);
            copies *= i64::from(*extent);
        }
        let mut strides = Vec::new();
        let mut stride = offset_constant(copies);
        let mut extents = if copies > 1 { vec![Expr::index(copies)] } else { Vec::new() };
        for extent in &allocation.extents {
            extents.push(self.uniform(extent).ok_or(Divergence::AllocationSize)?);
            let wide = self.arith.cast(extent, Type::OFFSET);
            let next = self.arith.mul(&stride, &wide);
            strides.push(std::mem::replace(&mut stride, next));
        }
        let alignment = Allocation::ALIGNMENT;
        self.layouts.insert(allocation.buffer.clone(), Layout { strides, own_lanes, alignment });
        self.forget();
        Ok(Stmt::Allocate(Allocation { extents, ..allocation.clone() }))
    }
}

/// The cause to give for an `If` whose condition differs among lanes.
fn divergence_of_branch(branch: &Stmt) -> Divergence {
    if is_or_contains(branch, |stmt| matches!(stmt, Stmt::Request(_))) {
        Divergence::Effect
    } else if reads_memory(branch) {
        Divergence::ConditionOnData
    } else {
        Divergence::ConditionOnLane
    }
}

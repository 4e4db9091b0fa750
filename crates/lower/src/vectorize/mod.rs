//! Turns vectorised loops into vector operations, and coordinates into offsets.
//!
//! The two go together because only an offset shows whether lanes are adjacent in memory. Until now a lane was just a
//! loop variable, so no other pass knows about vectors. A loop that cannot be vectorised runs serially.

mod address;
mod lanes;
mod load;
mod siblings;
mod store;
mod value;

use kallitype_arith::{Linear, Simplifier};
use kallitype_ir::{
    Allocation, Expr, ExprMap, Loop, LoopKind, Result, Stmt, Symbol, Symbols, Type, deep, error, interrupt,
};
use rustc_hash::FxHashMap;

use self::address::Layout;
use self::lanes::Spread;
use self::siblings::Neighbourhood;
use self::store::Pending;
use crate::context::Context;

/// A vectorised loop inside another runs serially past this many lanes, which no longer fit in registers.
const MAX_NESTED_LANES: usize = 256;

struct Vectorizer<'a> {
    arith: &'a mut Simplifier,
    symbols: &'a mut Symbols,
    on_gpu: bool,
    has_wide_multiply: bool,
    layouts: FxHashMap<Symbol, Layout>,
    /// The vectorised loops around the statement at hand with their extents, outermost first.
    lanes: Vec<(Symbol, u32)>,
    /// The variables that differ among lanes.
    varying: FxHashMap<Symbol, Spread>,
    nearby: Neighbourhood,
    /// Valid for one list of statements.
    values: ExprMap<Spread>,
    varies: ExprMap<bool>,
}

/// Control flow or an effect differs among lanes.
struct Divergent;

pub fn vectorize_and_flatten(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let layout = |buffer: &kallitype_ir::BufferArgument| Layout {
        strides: cx.strides[&buffer.symbol].clone(),
        own_lanes: Linear::default(),
        alignment: buffer.alignment,
    };
    let mut vectorizer = Vectorizer {
        layouts: cx.module.buffers.iter().map(|buffer| (buffer.symbol.clone(), layout(buffer))).collect(),
        arith: &mut cx.arith,
        symbols: &mut cx.symbols,
        on_gpu: false,
        has_wide_multiply: cx.module.target.vector_bytes() >= 64,
        lanes: Vec::new(),
        varying: FxHashMap::default(),
        nearby: Neighbourhood::default(),
        values: ExprMap::default(),
        varies: ExprMap::default(),
    };
    *body = vectorizer.list(body).map_err(|Divergent| error!(Internal, "lanes diverge outside a vectorised loop"))?;
    Ok(())
}

impl Vectorizer<'_> {
    fn lane_count(&self) -> usize {
        self.lanes.iter().map(|(_, extent)| *extent as usize).product()
    }

    fn list(&mut self, body: &[Stmt]) -> Result<Vec<Stmt>, Divergent> {
        let (mut out, mut pending) = (Vec::new(), Pending::default());
        self.extend(body, false, &mut out, &mut pending)?;
        self.flush(&mut pending, &mut out);
        Ok(out)
    }

    /// With `is_surveyed`, the current neighbourhood already covers `body`.
    fn extend(
        &mut self,
        body: &[Stmt],
        is_surveyed: bool,
        out: &mut Vec<Stmt>,
        pending: &mut Pending,
    ) -> Result<(), Divergent> {
        let outer = (std::mem::take(&mut self.values), std::mem::take(&mut self.varies));
        let mark = self.arith.mark();
        let result = body.chunk_by(|a, b| Neighbourhood::admits(a) && Neighbourhood::admits(b)).try_for_each(|run| {
            if !is_surveyed {
                let has_lanes = !self.lanes.is_empty() || run.iter().any(|stmt| matches!(stmt, Stmt::For(_)));
                self.nearby = Neighbourhood::of(if has_lanes && Neighbourhood::admits(&run[0]) { run } else { &[] });
            }
            let mut wanted = run.iter().take_while(|_| interrupt::check().is_ok());
            wanted.try_for_each(|stmt| deep(|| self.statement(stmt, out, pending)))
        });
        self.arith.rewind(mark);
        (self.values, self.varies) = outer;
        result
    }

    fn uniform(&mut self, expr: &Expr) -> Result<Expr, Divergent> {
        Some(self.value(expr).expr).filter(|expr| !expr.ty().is_vector()).ok_or(Divergent)
    }

    fn statement(&mut self, stmt: &Stmt, out: &mut Vec<Stmt>, pending: &mut Pending) -> Result<(), Divergent> {
        match stmt {
            Stmt::Store(store) => {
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
            Stmt::For(nest) => self.serial_loop(nest, nest.kind)?,
            Stmt::If { condition, then, otherwise } => {
                let (flat, mark) = (self.uniform(condition)?, self.arith.mark());
                self.arith.assume(condition);
                let then = self.list(then);
                self.arith.rewind(mark);
                Stmt::If { condition: flat, then: then?, otherwise: self.list(otherwise)? }
            }
            Stmt::Allocate(allocation) => self.allocate(allocation)?,
            Stmt::Request(_) if !self.lanes.is_empty() => return Err(Divergent),
            Stmt::Prefetch { buffer, ty, index } => {
                let offset = self.offset(buffer, index).to_expr(Type::OFFSET);
                Stmt::Prefetch { buffer: buffer.clone(), ty: *ty, index: vec![self.value(&offset).lane(0)] }
            }
            _ => {
                let mut copy = stmt.clone();
                copy.exprs_mut().into_iter().for_each(|expr| *expr = self.value(expr).expr);
                copy
            }
        };
        out.push(translated);
        Ok(())
    }

    /// Drops cached translations, after a symbol has been bound anew.
    fn forget(&mut self) {
        self.values.clear();
        self.varies.clear();
    }

    fn serial_loop(&mut self, nest: &Loop, kind: LoopKind) -> Result<Stmt, Divergent> {
        if kind != LoopKind::Serial && !self.lanes.is_empty() {
            return Err(Divergent);
        }
        let (begin, end) = (self.uniform(&nest.begin)?, self.uniform(&nest.end)?);
        let (mark, was_on_gpu) = (self.arith.mark(), self.on_gpu);
        self.on_gpu |= matches!(kind, LoopKind::GpuBlock(..));
        self.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        let body = self.list(&nest.body);
        self.arith.rewind(mark);
        self.on_gpu = was_on_gpu;
        Ok(Stmt::For(Loop { partition: nest.partition, ..Loop::new(&nest.var, &begin, &end, kind, body?) }))
    }

    fn vector_loop(&mut self, nest: &Loop, out: &mut Vec<Stmt>, pending: &mut Pending) -> Result<(), Divergent> {
        let extent = nest.end.as_i64().filter(|_| nest.begin.as_i64() == Some(0)).ok_or(Divergent)? as usize;
        if !self.lanes.is_empty() && self.lane_count() * extent > MAX_NESTED_LANES {
            self.flush(pending, out);
            let serial = self.serial_loop(nest, LoopKind::Serial)?;
            out.push(serial);
            return Ok(());
        }
        let (length, before, mark) = (out.len(), pending.clone(), self.arith.mark());
        self.lanes.push((nest.var.clone(), extent as u32));
        self.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        let result = self.extend(&nest.body, nest.body.iter().all(Neighbourhood::admits), out, pending);
        self.arith.rewind(mark);
        self.lanes.pop();
        match result {
            Err(Divergent) if self.lanes.is_empty() => {
                out.truncate(length);
                *pending = before;
                self.flush(pending, out);
                let serial = self.serial_loop(nest, LoopKind::Serial)?;
                out.push(serial);
                Ok(())
            }
            other => other,
        }
    }

    /// Inside a vectorised loop each lane has its own copy, and the copies are interleaved.
    fn allocate(&mut self, allocation: &Allocation) -> Result<Stmt, Divergent> {
        let (mut own_lanes, mut copies) = (Linear::default(), 1);
        for (var, extent) in self.lanes.iter().rev() {
            own_lanes = own_lanes.plus(&Expr::var(Type::INDEX, var).cast(Type::OFFSET), copies);
            copies *= i64::from(*extent);
        }
        let (mut strides, mut stride) = (Vec::new(), Expr::int(Type::OFFSET, copies));
        let mut extents: Vec<Expr> = (copies > 1).then(|| Expr::index(copies)).into_iter().collect();
        for extent in &allocation.extents {
            extents.push(self.uniform(extent)?);
            let wide = self.arith.cast(extent, Type::OFFSET);
            let next = self.arith.mul(&stride, &wide);
            strides.push(std::mem::replace(&mut stride, next));
        }
        let alignment = if self.on_gpu { 16 } else { 64 };
        self.layouts.insert(allocation.buffer.clone(), Layout { strides, own_lanes, alignment });
        self.forget();
        Ok(Stmt::Allocate(Allocation { extents, ..allocation.clone() }))
    }
}

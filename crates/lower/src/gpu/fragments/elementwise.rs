//! Nests that store to registers and are no product: work on single elements, and reductions along rows.

use kallitype_arith::{add, scale, sub};
use kallitype_ir::{Cell, Combiner, DeviceApi, Expr, Op, Result, Stmt, Store};

use super::axes::misplaced;
use super::block::Block;
use super::nest::Nest;
use super::span::Span;
use crate::exprs::{all_of, index_var};

impl Block<'_> {
    pub fn elementwise(&mut self, nest: &Nest) -> Result<Vec<Stmt>> {
        let axes = self.axes.columns_of(nest);
        let reads = nest.reads();
        for local in reads.iter().filter_map(|read| self.axes.local(read.op().symbol()?)) {
            if !local.columns.is_empty() && local.columns != axes {
                return Err(misplaced(self.cx, nest, &local.buffer));
            }
        }
        let rows = self.rows_of(nest);
        let columns = self.columns(nest, &axes);
        // Each thread runs by itself the loops that go through no fragment.
        let serial: Vec<_> = nest.counters.iter().filter(|counter| self.axes.axis_of(&counter.var).is_none()).collect();
        let reduces = columns.counters().any(|counter| !nest.is_pure(&counter.var));
        let mut body = if reduces { self.reduce(nest, [&rows, &columns])? } else { self.map(nest, [&rows, &columns]) };
        for counter in serial {
            body = vec![Stmt::serial(&counter.var, &Expr::index(0), &counter.extent, body)];
        }
        Ok(body)
    }

    /// The limits of a nest's pure loops that end before its Func's region does.
    pub fn unmet_limits(&mut self, nest: &Nest) -> Vec<Expr> {
        let local = self.axes.local(nest.target()).expect("the nest stores to registers");
        let mut limits = Vec::new();
        for counter in nest.counters.iter().filter(|counter| nest.is_pure(&counter.var)) {
            let whole = self.axes.axis_of(&counter.var).and_then(|axis| local.extents.get(&axis));
            let is_full = counter.extent.as_i64() == Some(counter.most)
                && whole.and_then(|it| self.cx.arith.constant_max(it)) <= Some(counter.most);
            if whole.is_some_and(|whole| !is_full && !self.cx.arith.proves_le(whole, &counter.extent)) {
                limits.push(Expr::binary(Op::Lt, &index_var(&counter.var), &counter.extent));
            }
        }
        limits
    }

    fn map(&mut self, nest: &Nest, sides: [&Span; 2]) -> Vec<Stmt> {
        let limits = self.unmet_limits(nest);
        let has_columns = |store: &&Store| self.axes.local(&store.buffer).is_some_and(|it| !it.columns.is_empty());
        let (wide, narrow): (Vec<&Store>, Vec<&Store>) = nest.stores.iter().partition(has_columns);
        let mut body = Vec::new();
        // A row's one value changes last, since its columns may read the old one.
        for (stores, columns) in [(wide, sides[1]), (narrow, &Span::default())] {
            for own in self.own_cells(columns).into_iter().filter(|_| !stores.is_empty()) {
                let condition = self.condition_at(nest, &limits, [sides[0], columns], own);
                let mut assignments = Vec::new();
                let mut values = Vec::new();
                for store in &stores {
                    let value = self.value_at(&store.value, [sides[0], columns], own);
                    values.push(if stores.len() > 1 { self.bind(value, &mut assignments) } else { value });
                }
                assignments
                    .extend(stores.iter().zip(values).map(|(store, value)| self.assign(&store.buffer, own, value)));
                body.extend(under(condition, assignments));
            }
        }
        self.unless_empty(nest, body)
    }

    fn reduce(&mut self, nest: &Nest, sides: [&Span; 2]) -> Result<Vec<Stmt>> {
        let target = nest.target();
        let accumulation = nest.accumulation().and_then(|(op, term)| Some((Combiner::of(op, term.ty())?, term)));
        let Some((combiner, term)) = accumulation.filter(|_| !self.cx.arith.is_strict()) else {
            let has_columns = |store: &Store| self.axes.local(&store.buffer).is_none_or(|it| !it.columns.is_empty());
            // Loops of the thread's own would have to run inside the row, to keep the order.
            let is_one_loop = nest.counters.iter().filter(|counter| !nest.is_pure(&counter.var)).count() == 1;
            if !is_one_loop || nest.stores.iter().any(has_columns) {
                return Err(misplaced(self.cx, nest, target));
            }
            return Ok(self.reduce_in_order(nest, sides));
        };
        // Scaling keeps the order, so it can come last, and then fuse with whatever else is done to the terms.
        let (term, scale) = match term.parts() {
            (Op::Mul, [term, scale])
                if combiner == Combiner::Maximum && scale.as_float().is_some_and(|it| it.is_normal() && it > 0.0) =>
            {
                (term, Some(scale))
            }
            _ => (term, None),
        };
        let scaled = |total: Expr| scale.iter().fold(total, |total, scale| Expr::binary(Op::Mul, &total, scale));
        let combine = |a: &Expr, b: &Expr| Expr::binary(combiner.op(), a, b);
        let identity = combiner.identity(term.ty());
        let limits = [sides[1].limits(), self.unmet_limits(nest)].concat();
        // Such a condition may be what keeps a read within its buffer.
        let must_branch = !nest.conditions.is_empty() && self.axes.reads_globals(term);
        let mut body = Vec::new();
        for row in self.own_cells(sides[1]).chunk_by(|a, b| a.row == b.row) {
            let old = self.register(target, row[0]);
            let mut terms = Vec::new();
            if must_branch {
                let kept = self.bind(old.clone(), &mut body);
                body.push(self.assign(target, row[0], identity.clone()));
                for own in row {
                    let value = combine(&old, &self.value_at(term, sides, *own));
                    let condition = self.condition_at(nest, &limits, sides, *own);
                    body.extend(under(condition, vec![self.assign(target, *own, value)]));
                }
                let total = self.across_lanes(old, combiner, &mut body);
                body.push(self.assign(target, row[0], combine(&kept, &scaled(total))));
                continue;
            }
            for own in row {
                let value = self.value_at(term, sides, *own);
                let condition = self.condition_at(nest, &limits, sides, *own);
                terms.push(self.cx.arith.select(&condition, &value, &identity));
            }
            while terms.len() > 1 {
                terms =
                    terms.chunks(2).map(|pair| pair[1..].iter().fold(pair[0].clone(), |a, b| combine(&a, b))).collect();
            }
            let total = self.across_lanes(terms.remove(0), combiner, &mut body);
            body.push(self.assign(target, row[0], combine(&old, &scaled(total))));
        }
        Ok(self.unless_empty(nest, body))
    }

    /// Combines the values of the lanes that share a row, and gives each of them the result.
    fn across_lanes(&mut self, value: Expr, combiner: Combiner, out: &mut Vec<Stmt>) -> Expr {
        let thread = self.layout.thread.clone();
        let mut value = self.bind(value, out);
        for bit in self.layout.bits_along_a_row().collect::<Vec<_>>() {
            let arith = &mut self.cx.arith;
            let above = arith.div(&thread, &Expr::index(1 << bit));
            let is_set = arith.rem(&above, &Expr::index(2));
            let partner = add(&thread, &scale(&sub(&Expr::index(1), &scale(&is_set, 2)), 1 << bit));
            let other = self.value_in_thread(&value, &partner, out);
            value = self.bind(Expr::binary(combiner.op(), &value, &other), out);
        }
        value
    }

    /// What another thread of the warp has for `value`. It has to be used before the next such call.
    pub fn value_in_thread(&mut self, value: &Expr, thread: &Expr, out: &mut Vec<Stmt>) -> Expr {
        if self.api == DeviceApi::Cuda {
            return Expr::new(value.ty(), Op::InThread, [value.clone(), thread.clone()]);
        }
        let buffer = self.exchange(value.ty());
        let store = Store::plain(&buffer, vec![self.layout.thread.clone()], value.clone());
        out.extend([Stmt::Barrier, Stmt::Store(store), Stmt::Barrier]);
        Expr::new(value.ty(), Op::Element(buffer), [thread.clone()])
    }

    /// Whether a nest's conditions and some `limits` hold at one of the thread's elements.
    pub fn condition_at(&mut self, nest: &Nest, limits: &[Expr], sides: [&Span; 2], own: Cell) -> Expr {
        let counters = self.counters_at(sides, own, false);
        let mut tests: Vec<Expr> = limits.iter().map(|limit| self.with_registers(limit, &counters, own)).collect();
        for condition in &nest.conditions {
            tests.push(self.value_at(condition, sides, own));
        }
        all_of(&mut self.cx.arith, &tests)
    }

    /// Clamping a counter keeps a read in bounds only if the nest has some iteration.
    pub fn unless_empty(&mut self, nest: &Nest, body: Vec<Stmt>) -> Vec<Stmt> {
        if !nest.reads().iter().any(|read| self.axes.reads_globals(read)) {
            return body;
        }
        let tests: Vec<Expr> = nest.counters.iter().map(|it| self.cx.arith.le(&Expr::index(1), &it.extent)).collect();
        under(all_of(&mut self.cx.arith, &tests), body)
    }
}

pub fn under(condition: Expr, body: Vec<Stmt>) -> Vec<Stmt> {
    if condition.as_bool() == Some(true) { body } else { vec![Stmt::when(condition, body)] }
}

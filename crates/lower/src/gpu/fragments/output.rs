//! Nests that store to global memory.
//!
//! A thread has only a few neighbouring elements of a row. So the values go through a tile in shared memory, from which
//! each thread copies whole vectors, along whichever side is dense in the output.

use kallitype_arith::{add, scale};
use kallitype_ir::{Cell, Expr, Op, Result, Stmt, Store};

use super::axes::misplaced;
use super::block::Block;
use super::elementwise::under;
use super::nest::Nest;
use super::product::steps_by_one;
use super::span::{Bindings, Span, rounded_up};
use super::transfer::{Direction, Transfer};
use crate::exprs::index_var;

impl Block<'_> {
    pub fn output(&mut self, nest: &Nest) -> Result<Vec<Stmt>> {
        let is_pure = nest.counters.iter().all(|counter| nest.is_pure(&counter.var));
        if is_pure && !nest.reads().iter().any(|read| self.axes.reads_locals(read)) {
            return Ok(self.in_turns(nest));
        }
        let rows = self.rows_of(nest);
        let others = nest.counters.iter().filter(|counter| !self.axes.is_row(&counter.var));
        let columns = match self.axes.columns_read_by(nest) {
            Some(axes) => self.columns(nest, &axes),
            None if others.clone().next().is_none() => Span::default(),
            None => Span::of(others.cloned(), self.layout.column_multiple()),
        };
        let reads = nest.reads();
        let mut read_columns =
            reads.iter().filter_map(|read| self.axes.local(read.op().symbol()?)).map(|it| &it.columns);
        let has_one_shape =
            read_columns.all(|own| own.is_empty() || Some(own) == self.axes.columns_read_by(nest).as_ref());
        let is_spanned = rows.counters().count() == rows.digits.len()
            && rows.digits.len() + columns.counters().count() == nest.counters.len();
        if !has_one_shape || !is_spanned || !is_pure {
            return Err(misplaced(self.cx, nest, &self.axes.locals[0].buffer));
        }
        let coordinates = nest.stores.iter().flat_map(|store| &store.index);
        let has_plain_places = !coordinates.chain(&nest.conditions).any(|expr| self.axes.reads_locals(expr));
        let is_staged = columns.size > 0 && has_plain_places && nest.conditions.is_empty();
        let body =
            if is_staged { self.through_tiles(nest, &rows, &columns) } else { self.directly(nest, &rows, &columns) };
        Ok(self.unless_empty(nest, body))
    }

    /// A nest that reads no fragment can be shared out in any way.
    fn in_turns(&mut self, nest: &Nest) -> Vec<Stmt> {
        let threads = self.layout.threads();
        let points = Span::of(nest.counters.iter().cloned(), 1);
        let turn = self.cx.symbols.fresh("turn");
        let position = add(&self.layout.thread, &scale(&index_var(&turn), threads));
        let counters = points.at(&mut self.cx.arith, &position);
        let exists = self.cx.arith.le(&position, &Expr::index(points.size - 1));
        let mut bindings = Vec::new();
        let stores = self.stores_at(nest, &counters, Cell::default(), &mut bindings);
        let mut body = [bindings, stores].concat();
        for test in [exists].iter().chain(&points.limits()).chain(&nest.conditions).rev() {
            body = under(self.with_registers(test, &counters, Cell::default()), body);
        }
        vec![Stmt::serial(&turn, &Expr::index(0), &Expr::index(rounded_up(points.size, threads) / threads), body)]
    }

    /// Their values are bound in `out` first.
    fn stores_at(&mut self, nest: &Nest, counters: &Bindings, own: Cell, out: &mut Vec<Stmt>) -> Vec<Stmt> {
        let mut stores = Vec::new();
        for Store { buffer, index, value, .. } in &nest.stores {
            let index = index.iter().map(|at| self.with_registers(at, counters, own)).collect();
            let value = self.with_registers(value, counters, own);
            stores.push(Stmt::Store(Store::plain(buffer, index, self.bind(value, out))));
        }
        stores
    }

    fn through_tiles(&mut self, nest: &Nest, rows: &Span, columns: &Span) -> Vec<Stmt> {
        let mut staging = vec![Stmt::Barrier];
        let mut copying = vec![Stmt::Barrier];
        let slot = Expr::index(0);
        for Store { buffer, index, value, .. } in &nest.stores {
            let is_dense =
                |span: &Span| span.counters().next().is_some_and(|it| steps_by_one(self.cx, buffer, index, &it.var));
            let is_transposed = is_dense(rows) && !is_dense(columns);
            let (across, down) = if is_transposed { (rows, columns) } else { (columns, rows) };
            let tile = self.new_tile(value.ty(), [across.size, down.size], 1, false);
            for own in self.own_cells(columns) {
                let value = self.value_at(value, [rows, columns], own);
                let [row, column] = self.layout.place(&mut self.cx.arith, own);
                let [across, down] = if is_transposed { [row, column] } else { [column, row] };
                let place = tile.offset(&mut self.cx.arith, &slot, &across, &down);
                staging.push(Stmt::Store(Store::plain(&tile.buffer, vec![place], value)));
            }
            let direction = Direction::Out(buffer.clone(), index.clone());
            let (slot, conditions) = (slot.clone(), Vec::new());
            copying.extend(self.transfer(Transfer {
                tile: &tile,
                slot,
                across,
                down,
                runs_down: false,
                conditions,
                direction,
            }));
        }
        [staging, copying].concat()
    }

    fn directly(&mut self, nest: &Nest, rows: &Span, columns: &Span) -> Vec<Stmt> {
        let mut limits = [rows.limits(), columns.limits()].concat();
        if columns.size == 0 {
            // All the lanes along a row have its value, and the first stores it.
            let [_, column] = self.layout.place(&mut self.cx.arith, Cell::default());
            limits.push(Expr::binary(Op::Le, &column, &Expr::index(0)));
        }
        let mut body = Vec::new();
        for own in self.own_cells(columns) {
            let condition = self.condition_at(nest, &limits, [rows, columns], own);
            let counters = self.counters_at([rows, columns], own, false);
            let mut bindings = Vec::new();
            let stores = self.stores_at(nest, &counters, own, &mut bindings);
            body.extend(under(condition, [bindings, stores].concat()));
        }
        body
    }
}

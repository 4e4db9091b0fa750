//! Puts the nests in order, and fills the tiles of a loop's factors some iterations ahead.
//!
//! With three slots,
//!
//! ```text
//! for k { sum += left(k) * right(k) }
//! ```
//!
//! becomes
//!
//! ```text
//! fill slots 0 and 1;  await copies, but for 1
//! for k { barrier;  fill slot (k + 2) % 3;  multiply slot k % 3;  await copies, but for 1 }
//! ```
//!
//! A warp group's product runs on by itself. If the loop has nothing else, each iteration waits only for the product
//! before its own, and fills that one's slot while its own is under way.

use kallitype_arith::{add, offset, sub};
use kallitype_ir::{DeviceApi, Expr, Loop, MailboxAction, Op, Result, Stmt, Symbol, Type, deep};
use rustc_hash::FxHashMap;

use super::block::Block;
use super::boxes::Boxed;
use super::elementwise::under;
use super::factors::{Multiplication, Staged};
use super::multiply::Surroundings;
use super::nest::{Item, Nest};
use crate::exprs::index_var;

/// The products whose tiles a loop fills, by the outermost counter of each one's nest.
#[derive(Default)]
struct Filled {
    products: FxHashMap<Symbol, Multiplication>,
    /// Those tiles, in the order of their use.
    tiles: Vec<Staged>,
    may_lag: bool,
}

/// A loop whose tiles go round some slots.
struct Ring<'a> {
    serial: &'a Loop,
    slots: i64,
    /// What an iteration does with its slots, and what must follow the last.
    work: Vec<Stmt>,
    finish: Vec<Stmt>,
    lags: bool,
    is_by_groups: bool,
}

impl Ring<'_> {
    /// The loop over `early` that fills all the slots but one, then the loop itself, and its finish.
    fn around(&self, early: &Symbol, first: Vec<Stmt>, body: Vec<Stmt>) -> Vec<Stmt> {
        let Loop { var, begin, end, .. } = self.serial;
        let first = Stmt::serial(early, &Expr::index(0), &Expr::index(self.slots - 1), first);
        [vec![first, Stmt::serial(var, begin, end, body)], self.finish.clone()].concat()
    }
}

impl Block<'_> {
    pub fn steps(&mut self, items: &[Item]) -> Result<Vec<Stmt>> {
        let mut body = self.list(items, &Filled::default())?;
        body.pop_if(|last| *last == Stmt::Barrier);
        Ok(body)
    }

    fn list(&mut self, items: &[Item], filled: &Filled) -> Result<Vec<Stmt>> {
        let mut out = Vec::new();
        for (at, item) in items.iter().enumerate() {
            match item {
                Item::Nest(nest) => {
                    let starts_at_zero =
                        matches!(&items[..at], [.., Item::Nest(before)] if zeroes(before, nest.target()));
                    self.nest(nest, filled, Surroundings { starts_at_zero, may_lag: filled.may_lag }, &mut out)?;
                }
                Item::Loop(serial, body) => out.extend(deep(|| self.serial_loop(serial, body))?),
                Item::If { condition, then, otherwise } => {
                    let then = deep(|| self.list(then, filled))?;
                    let otherwise = deep(|| self.list(otherwise, filled))?;
                    out.push(Stmt::If { condition: self.uniform(condition)?, then, otherwise });
                }
                Item::Let(symbol, value) => out.push(Stmt::Let(symbol.clone(), self.uniform(value)?)),
            }
        }
        Ok(out)
    }

    fn nest(&mut self, nest: &Nest, filled: &Filled, around: Surroundings, out: &mut Vec<Stmt>) -> Result<()> {
        if self.axes.local(nest.target()).is_none() {
            out.extend(self.output(nest)?);
            out.push(Stmt::Barrier);
        } else if let Some(factors) = nest.counters.last().and_then(|outermost| filled.products.get(&outermost.var)) {
            self.multiply(nest, factors, around, out);
        } else if let Some(mut factors) = self.place_factors(nest, &[], None, 1) {
            for staged in factors.tiles_mut() {
                out.extend(self.fill(staged, Expr::index(0), None));
            }
            out.extend(self.await_copies(0));
            self.publish(factors.is_by_groups(), out);
            self.multiply(nest, &factors, Surroundings { may_lag: false, ..around }, out);
            out.push(Stmt::Barrier);
        } else {
            out.extend(self.elementwise(nest)?);
        }
        Ok(())
    }

    fn serial_loop(&mut self, serial: &Loop, items: &[Item]) -> Result<Vec<Stmt>> {
        let Loop { var, begin, end, .. } = serial;
        let [begin, end] = [&self.uniform(begin)?, &self.uniform(end)?];
        let mut slots = 0;
        for nest in Item::nests(items) {
            slots = slots.max(self.slots_wanted(nest)?);
        }
        let mut filled = Filled::default();
        self.place_all(items, &mut Vec::new(), serial, slots, &mut filled);
        let is_by_groups = filled.products.values().any(Multiplication::is_by_groups);
        let is_all_shared = |it: &Multiplication| it.left.as_ref().is_some_and(|left| left.source.is_some());
        filled.may_lag =
            is_by_groups && matches!(items, [Item::Nest(_)]) && filled.products.values().all(is_all_shared);

        let mut work = self.list(items, &filled)?;
        if !filled.may_lag
            && let Some((is_inside, simpler)) = self.without_edges(items, var)
        {
            work = vec![Stmt::If { condition: is_inside, then: self.list(&simpler, &filled)?, otherwise: work }];
        }
        if filled.tiles.is_empty() {
            return Ok(vec![Stmt::serial(var, begin, end, work)]);
        }

        let (rings, fixed): (Vec<_>, Vec<_>) = filled.tiles.iter().partition(|staged| staged.tile.slots > 1);
        let mut start = Vec::new();
        for staged in fixed {
            start.extend(self.fill(staged, Expr::index(0), None));
        }
        let mut finish = Vec::new();
        if let ([Item::Nest(nest)], true) = (items, filled.may_lag) {
            self.finish_products(nest, &mut finish);
        }
        let ring = Ring { serial, slots, work, finish, lags: filled.may_lag, is_by_groups };
        let by_threads = self.fed_by_threads(&ring, &rings);
        let boxes: Option<Vec<Boxed>> = rings.iter().map(|staged| self.boxed(staged)).collect();
        match boxes.filter(|boxes| !boxes.is_empty() && is_by_groups) {
            Some(boxes) => {
                let condition = self.describe(&boxes, &mut start);
                start.push(Stmt::If { condition, then: self.fed_by_boxes(&ring, &boxes), otherwise: by_threads });
            }
            None => start.extend(by_threads),
        }
        let runs = self.cx.arith.le(&offset(begin, 1), end);
        Ok([under(runs, start), vec![Stmt::Barrier]].concat())
    }

    fn fed_by_threads(&mut self, ring: &Ring<'_>, tiles: &[&Staged]) -> Vec<Stmt> {
        let wait = Vec::from_iter(self.await_copies(ring.slots as u32 - 2));
        let mut arrival = Vec::new();
        self.publish(ring.is_by_groups, &mut arrival);
        let fill = |this: &mut Self, iteration: &Expr, slot: &Expr| {
            let fills = tiles.iter().map(|staged| this.fill(staged, slot.clone(), Some((&ring.serial.var, iteration))));
            fills.flatten().collect()
        };
        let (early, [first_fill, later_fill]) = self.fills(ring, fill);
        let work = ring.work.clone();
        let middle = if ring.lags { [work, vec![Stmt::Barrier, later_fill]] } else { [vec![later_fill], work] };
        ring.around(&early, [vec![first_fill], wait.clone()].concat(), [arrival, middle.concat(), wait].concat())
    }

    /// Each slot has a mailbox, whose phases count the turns of the ring.
    fn fed_by_boxes(&mut self, ring: &Ring<'_>, boxes: &[Boxed]) -> Vec<Stmt> {
        let Ring { serial, slots, work, .. } = ring;
        let mailboxes = self.new_tile(Type::U64, [*slots, 1], 1, false).buffer;
        let is_first = self.cx.arith.le(&self.layout.thread, &Expr::index(0));
        let [open, close] = [MailboxAction::Open, MailboxAction::Close].map(|action| {
            let mut all = Vec::new();
            for slot in 0..*slots {
                self.at_mailbox(action, (mailboxes.clone(), Expr::index(slot)), None, &mut all);
            }
            Stmt::when(is_first.clone(), all)
        });
        let mut start = vec![open];
        self.publish(true, &mut start);

        let fill = |this: &mut Self, iteration: &Expr, slot: &Expr| {
            vec![Stmt::when(is_first.clone(), this.copy_boxes(boxes, &mailboxes, slot, (&serial.var, iteration)))]
        };
        let (early, [first_fill, later_fill]) = self.fills(ring, fill);
        let now = index_var(&serial.var);
        let turn = self.cx.arith.div(&sub(&now, &serial.begin), &Expr::index(*slots));
        let phase = self.cx.arith.rem(&turn, &Expr::index(2));
        let mut wait = Vec::new();
        let slot = self.slot_of(*slots, serial, &now);
        self.at_mailbox(MailboxAction::Await, (mailboxes.clone(), slot), Some(phase), &mut wait);
        let refill = vec![Stmt::Barrier, later_fill];
        let body = if ring.lags { [wait, work.clone(), refill] } else { [refill, wait, work.clone()] };
        let mut loops = ring.around(&early, vec![first_fill], body.concat());
        // The tiles that threads fill, once, arrive beside the first boxes.
        let mut arrival = Vec::from_iter(self.await_copies(0));
        self.publish(true, &mut arrival);
        loops.splice(1..1, arrival);
        [start, loops, vec![Stmt::Barrier, close]].concat()
    }

    /// A variable for the loop of the first fills, its body, and the fill that each iteration starts.
    fn fills(&mut self, ring: &Ring<'_>, fill: impl Fn(&mut Self, &Expr, &Expr) -> Vec<Stmt>) -> (Symbol, [Stmt; 2]) {
        let Ring { serial, slots, .. } = ring;
        let early = self.cx.symbols.fresh("early");
        let iterations = [add(&serial.begin, &index_var(&early)), offset(&index_var(&serial.var), slots - 1)];
        let fills = iterations.map(|iteration| {
            let slot = self.slot_of(*slots, serial, &iteration);
            Stmt::when(self.cx.arith.le(&offset(&iteration, 1), &serial.end), fill(self, &iteration, &slot))
        });
        (early, fills)
    }

    /// Gives tiles to the products in `items` but for those in inner loops. `conditions` are those around them.
    fn place_all(
        &mut self,
        items: &[Item],
        conditions: &mut Vec<Expr>,
        serial: &Loop,
        slots: i64,
        filled: &mut Filled,
    ) {
        for item in items {
            match item {
                // Its value is not known before its iteration.
                Item::Let(..) => return,
                Item::Nest(nest) if self.axes.local(nest.target()).is_some() => {
                    let Some(mut factors) = self.place_factors(nest, conditions, Some(&serial.var), slots) else {
                        continue;
                    };
                    for staged in factors.tiles_mut().filter(|staged| staged.source.is_some()) {
                        staged.slot = self.slot_of(staged.tile.slots, serial, &index_var(&serial.var));
                        filled.tiles.push(staged.clone());
                    }
                    filled.products.insert(nest.counters.last().expect("a product has loops").var.clone(), factors);
                }
                Item::If { condition, then, otherwise } if otherwise.is_empty() => {
                    conditions.push(condition.clone());
                    deep(|| self.place_all(then, conditions, serial, slots, filled));
                    conditions.pop();
                }
                _ => {}
            }
        }
    }

    fn slot_of(&mut self, slots: i64, serial: &Loop, iteration: &Expr) -> Expr {
        self.cx.arith.rem(&sub(iteration, &serial.begin), &Expr::index(slots))
    }

    fn await_copies(&self, pending: u32) -> Option<Stmt> {
        (self.api == DeviceApi::Cuda).then_some(Stmt::AwaitCopies { pending })
    }

    /// Refuses an expression outside the nests that reads a fragment, since threads would disagree on it.
    fn uniform(&self, expr: &Expr) -> Result<Expr> {
        let Some(read) = crate::walk::elements_in([expr]).into_iter().find(|read| self.axes.reads_locals(read)) else {
            return Ok(expr.clone());
        };
        let buffer = read.op().symbol().expect("an element has a buffer");
        let error = kallitype_ir::error!(
            Schedule,
            "{buffer} is a fragment, so it cannot decide what a block does; use compute_root"
        );
        Err(self.cx.funcs.blame(buffer, error))
    }
}

/// Whether a nest sets all of a buffer to zero.
fn zeroes(nest: &Nest, buffer: &Symbol) -> bool {
    nest.conditions.is_empty() && nest.stores.iter().any(|it| it.buffer == *buffer && *it.value.op() == Op::Const(0))
}

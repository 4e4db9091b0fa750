//! Gives a tile in shared memory the slots that `ring_buffer` asks for, and fills each some iterations before it is used.
//!
//! ```text
//! for k { tile = in[k];  barrier;  use tile;  barrier }
//! ```
//!
//! becomes, with three slots,
//!
//! ```text
//! tile[0] = in[0];  tile[1] = in[1];  await copies, but for 1
//! for k { barrier;  tile[(k + 2) % 3] = in[k + 2];  use tile[k % 3];  await copies, but for 1 }
//! barrier
//! ```
//!
//! One barrier then serves twice: every thread has filled this iteration's slot, and has finished with the last one's.

use kallitype_arith::{offset, sub};
use kallitype_ir::{Allocation, Expr, Loop, LoopKind, Memory, Op, Partition, Remark, RemarkKind, Stmt, Symbol, deep};
use rustc_hash::{FxHashMap, FxHashSet};

use super::buffers::{changed_by, read_by, reindex};
use super::grid::Grid;
use super::tails::separate_whole_tiles;
use crate::context::Context;
use crate::exprs::index_var;
use crate::funcs::Ring;
use crate::walk::{is_collective, is_let, is_or_contains, substitute};

/// The first fills are unrolled, and no card has room for more tiles of a useful size.
const MOST_SLOTS: i64 = 16;

/// Gives the buffers that have become rings. The others that asked for it get a remark.
pub fn fill_ahead(cx: &mut Context, grid: &Grid, shared: &mut [Allocation], body: &mut Vec<Stmt>) -> FxHashSet<Symbol> {
    let mut wanted = FxHashMap::default();
    for Allocation { buffer, .. } in shared.iter() {
        match cx.funcs.owner_of(buffer).and_then(|func| func.ring.as_ref()) {
            Some(Ring { slots: Some(slots @ 2..=MOST_SLOTS), may_slide: false }) => {
                wanted.insert(buffer.clone(), *slots);
            }
            Some(Ring { may_slide: true, .. }) => remark(cx, buffer, "it slides", "remove its store_at"),
            Some(Ring { slots: Some(..=1), .. }) | None => {}
            Some(_) => remark(cx, buffer, "its slots are not a small constant", &format!("give 2 to {MOST_SLOTS}")),
        }
    }
    if wanted.is_empty() {
        return FxHashSet::default();
    }
    let changing = changed_by(body);
    let mut filler = Filler { cx, grid, shared, changing, rings: FxHashSet::default() };
    filler.list(&wanted, body);
    let rings = filler.rings;
    for Allocation { buffer, .. } in shared.iter() {
        if wanted.contains_key(buffer) && !rings.contains(buffer) {
            let reason = "it is not filled first in one serial loop, from memory that the kernel leaves alone";
            remark(cx, buffer, reason, "give ring_buffer to each tile that the loop stages");
        }
    }
    rings
}

fn remark(cx: &mut Context, buffer: &Symbol, reason: &str, advice: &str) {
    let Some(func) = cx.funcs.owner_of(buffer) else { return };
    cx.remarks.push(Remark {
        kind: RemarkKind::NotFilledAhead,
        func: func.name.clone(),
        location: func.location.clone(),
        reason: reason.to_owned(),
        advice: advice.to_owned(),
    });
}

fn touched_by(body: &[Stmt]) -> FxHashSet<Symbol> {
    &changed_by(body) | &read_by(body)
}

/// The number of slots that each buffer is to have.
type Wanted = FxHashMap<Symbol, i64>;

struct Filler<'a> {
    cx: &'a mut Context,
    grid: &'a Grid,
    shared: &'a mut [Allocation],
    /// The buffers that the kernel writes, which cannot be read early.
    changing: FxHashSet<Symbol>,
    rings: FxHashSet<Symbol>,
}

impl Filler<'_> {
    /// No code outside `body` touches the `wanted` buffers.
    fn list(&mut self, wanted: &Wanted, body: &mut Vec<Stmt>) {
        let touched: Vec<_> = body.iter().map(|stmt| touched_by(std::slice::from_ref(stmt))).collect();
        for (position, mut stmt) in std::mem::take(body).into_iter().enumerate() {
            let is_only_user = |buffer: &Symbol| {
                touched.iter().enumerate().all(|(other, touched)| touched.contains(buffer) == (other == position))
            };
            let mut own = wanted.clone();
            own.retain(|buffer, _| is_only_user(buffer));
            match &mut stmt {
                _ if own.is_empty() => {}
                Stmt::If { then, otherwise, .. } if otherwise.is_empty() => deep(|| self.list(&own, then)),
                Stmt::For(nest @ Loop { kind: LoopKind::Serial, .. }) => {
                    deep(|| self.list(&own, &mut nest.body));
                    own.retain(|buffer, _| !self.rings.contains(buffer));
                    if let Some(rotated) = self.rotate(&own, nest) {
                        body.extend(rotated);
                        continue;
                    }
                }
                _ => {}
            }
            body.push(stmt);
        }
    }

    fn rotate(&mut self, wanted: &Wanted, nest: &Loop) -> Option<Vec<Stmt>> {
        let barrier = nest.body.iter().position(|stmt| *stmt == Stmt::Barrier)?;
        let (head, mut rest) = (&nest.body[..barrier], nest.body[barrier + 1..].to_vec());
        let is_fill = |stmt: &Stmt| {
            let alone = std::slice::from_ref(stmt);
            changed_by(alone).iter().all(|buffer| wanted.contains_key(buffer))
                && read_by(alone).is_disjoint(&self.changing)
                && !is_or_contains(stmt, is_collective)
        };
        let (fills, others): (Vec<_>, Vec<_>) = head.iter().cloned().partition(is_fill);
        let rings = changed_by(&fills);
        let slots = rings.iter().map(|buffer| wanted[buffer]).min()?;
        if head.iter().any(is_let) || !touched_by(&others).is_disjoint(&rings) || !changed_by(&rest).is_disjoint(&rings)
        {
            return None;
        }

        let mut wait = None;
        for shared in self.shared.iter_mut().filter(|shared| rings.contains(&shared.buffer)) {
            shared.extents.push(Expr::index(slots));
            if shared.memory == Memory::GpuSharedAsync {
                wait = Some(Stmt::AwaitCopies { pending: slots as u32 - 2 });
            }
        }
        let now = index_var(&nest.var);
        let slot = Expr::binary(Op::Mod, &sub(&now, &nest.begin), &Expr::index(slots));
        let mut fills = fills;
        for buffer in &rings {
            for part in [&mut fills, &mut rest] {
                reindex(part, buffer, |index| [index, std::slice::from_ref(&slot)].concat());
            }
        }
        let mut fills_for = |iteration: Expr| {
            let mut fills = fills.clone();
            substitute(&mut self.cx.arith, &mut fills, &nest.var, iteration.clone());
            Stmt::when(self.cx.arith.le(&offset(&iteration, 1), &nest.end), fills)
        };
        let mut rotated = Vec::new();
        for early in 0..slots - 1 {
            rotated.push(fills_for(offset(&nest.begin, early)));
            rotated.extend(wait.clone());
        }
        // The barrier at the end is there for the next iteration's head, and for what follows the loop.
        let last_barrier = rest.pop_if(|last| *last == Stmt::Barrier && others.is_empty());
        let mut body = [others, vec![Stmt::Barrier, fills_for(offset(&now, slots - 1))], rest].concat();
        body.extend(wait);
        if nest.partition != Partition::Never {
            separate_whole_tiles(&mut self.cx.arith, self.grid, Some(&nest.var), &mut body);
        }
        rotated.push(Stmt::For(Loop { body, ..nest.clone() }));
        rotated.extend(last_barrier);
        self.rings.extend(rings);
        Some(rotated)
    }
}

//! Vector stores: dense wherever lanes are adjacent, also across neighbouring stores that interleave.
//!
//! ```text
//! out[2 * i] = a[i];  out[2 * i + 1] = b[i]    becomes one dense store of    shuffle(a, b, interleaved)
//! ```

use kallitype_arith::Linear;
use kallitype_ir::{Expr, Op, Stmt, Store, StoreMode, Symbol, Traits, Type};

use super::address::{Address, MAX_STRIDE, Place, at_distance};
use super::vectorizer::Vectorizer;
use crate::lanes::{LaneValues, shuffle};

/// How many elements may wait to be stored together.
const MAX_PENDING: usize = 1024;
/// Fewer strided elements than this are stored one by one.
const LEAST_MASKED: usize = 8;

/// Strided stores to one buffer that wait for others to fill their gaps.
#[derive(Clone, Default)]
pub struct PendingStores {
    destination: Option<Destination>,
    values: Vec<Expr>,
    elements: Vec<PendingElement>,
}

#[derive(Clone, PartialEq)]
struct Destination {
    buffer: Symbol,
    base: Linear,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PendingElement {
    /// From the base.
    distance: i64,
    /// In the values laid end to end.
    lane: u32,
}

/// The lanes that write one element, in order.
struct Writers<'a> {
    place: Place,
    lanes: &'a [usize],
}

impl Writers<'_> {
    /// The one whose value a plain store leaves.
    fn last(&self) -> usize {
        self.lanes[self.lanes.len() - 1]
    }
}

fn reads(store: &Store, buffer: &Symbol) -> bool {
    let mut found = false;
    for expr in store.index.iter().chain([&store.value]) {
        expr.visit(|node| {
            found |= node.op().symbol() == Some(buffer);
            !found && node.has(Traits::READ)
        });
    }
    found
}

impl Vectorizer<'_> {
    pub(super) fn store(&mut self, store: &Store, pending: &mut PendingStores, out: &mut Vec<Stmt>) {
        let buffer = &store.buffer;
        let total = self.lane_count();
        let offset = self.offset(buffer, &store.index);
        let mut value = self.value(&store.value);
        let address = self.address(&offset, true);
        if pending.destination.as_ref().is_some_and(|waiting| reads(store, &waiting.buffer)) {
            self.flush(pending, out);
        }
        let (mut bases, places) = match address {
            Address::Near { bases, lanes } => (bases, lanes),
            Address::Scattered(offsets) if store.mode == StoreMode::Plain => {
                self.flush(pending, out);
                return out.push(Stmt::Store(Store::plain(buffer, vec![offsets.pick(0..total)], value.pick(0..total))));
            }
            Address::Scattered(offsets) => {
                let bases = (0..total).map(|lane| Linear::of(&offsets.lane(lane))).collect();
                (bases, (0..total).map(|base| Place { base, distance: 0 }).collect())
            }
        };

        let mut order: Vec<usize> = (0..total).collect();
        order.sort_by_key(|lane| places[*lane]);
        let same_place = order.chunk_by(|a, b| places[*a] == places[*b]);
        let elements: Vec<_> = same_place.map(|lanes| Writers { place: places[lanes[0]], lanes }).collect();
        let are_adjacent =
            |a: &Writers, b: &Writers| b.place == Place { distance: a.place.distance.saturating_add(1), ..a.place };
        let runs: Vec<&[Writers]> = elements.chunk_by(are_adjacent).collect();
        let is_strided = runs.len() > 1 && bases.len() == 1;
        let reads_itself = runs.len() > 1 && reads(store, buffer);
        if is_strided && store.mode == StoreMode::Plain && !reads_itself {
            let destination = Destination { buffer: buffer.clone(), base: bases[0].clone() };
            return self.postpone(destination, &value, &elements, pending, out);
        }

        self.flush(pending, out);
        if reads_itself {
            // Every lane reads before any lane writes.
            value = value.with_expr(self.settle(value.expr.clone(), out));
            for base in &mut bases {
                *base = Linear::of(&self.settle(at_distance(base, 0), out));
            }
        }
        for run in runs {
            self.store_run(store, &bases[run[0].place.base], run, &value, out);
        }
    }

    /// Stores adjacent elements.
    fn store_run(&mut self, store: &Store, base: &Linear, run: &[Writers], value: &LaneValues, out: &mut Vec<Stmt>) {
        let buffer = &store.buffer;
        let distance = run[0].place.distance;
        match store.mode {
            StoreMode::Plain | StoreMode::Scan => out.push(Stmt::Store(self.dense_store(
                buffer,
                base,
                distance,
                value.pick(run.iter().map(Writers::last)),
            ))),
            StoreMode::Combine(combiner) => {
                let term = value.combined(&run.iter().map(|element| element.lanes).collect::<Vec<_>>(), combiner);
                let old = self.dense_load(buffer, base, distance, term.ty());
                out.push(Stmt::Store(self.dense_store(
                    buffer,
                    base,
                    distance,
                    Expr::binary(combiner.op(), &old, &term),
                )));
            }
            StoreMode::Atomic(combiner) => {
                for element in run {
                    let term = value.combined(&[element.lanes], combiner);
                    let plain = Store::plain(buffer, vec![at_distance(base, element.place.distance)], term);
                    out.push(Stmt::Store(Store { mode: store.mode, ..plain }));
                }
            }
        }
    }

    /// Evaluates an expression now, so that later stores cannot change it.
    pub(super) fn settle(&mut self, expr: Expr, out: &mut Vec<Stmt>) -> Expr {
        if !expr.has(Traits::READ) {
            return expr;
        }
        let symbol = self.symbols.fresh("settled");
        let var = Expr::var(expr.ty(), &symbol);
        out.push(Stmt::Let(symbol, expr));
        var
    }

    fn postpone(
        &mut self,
        destination: Destination,
        value: &LaneValues,
        elements: &[Writers],
        pending: &mut PendingStores,
        out: &mut Vec<Stmt>,
    ) {
        let is_waiting = |new: &Writers| pending.elements.iter().any(|old| old.distance == new.place.distance);
        if pending.destination.as_ref() != Some(&destination)
            || pending.elements.len() > MAX_PENDING
            || elements.iter().any(is_waiting)
        {
            self.flush(pending, out);
        }
        let skipped: u32 = pending.values.iter().map(|value| u32::from(value.ty().lanes)).sum();
        for element in elements {
            let lane = skipped + value.source(element.last());
            pending.elements.push(PendingElement { distance: element.place.distance, lane });
        }
        pending.values.push(value.expr.clone());
        pending.destination = Some(destination);

        let distances = pending.elements.iter().map(|element| element.distance);
        let span = distances.clone().max().unwrap_or(0).abs_diff(distances.min().unwrap_or(0));
        let has_gaps = span >= pending.elements.len() as u64;
        if !has_gaps {
            self.flush(pending, out);
        }
    }

    pub(super) fn flush(&mut self, pending: &mut PendingStores, out: &mut Vec<Stmt>) {
        let PendingStores { destination, values, mut elements } = std::mem::take(pending);
        let Some(Destination { buffer, base }) = destination else { return };
        elements.sort_unstable();
        // One store under a mask beats a store for each element, where masks cost nothing.
        let step = if self.has_free_masks && !self.on_gpu && elements.len() >= LEAST_MASKED { MAX_STRIDE } else { 1 };
        for run in elements.chunk_by(|a, b| b.distance.saturating_sub(a.distance) <= step) {
            let first = run[0];
            let span = (run[run.len() - 1].distance - first.distance + 1) as usize;
            let mut picks = vec![first.lane; span];
            let mut is_stored = vec![0; span];
            for element in run {
                picks[(element.distance - first.distance) as usize] = element.lane;
                is_stored[(element.distance - first.distance) as usize] = 1;
            }
            let mask = (span > run.len())
                .then(|| Expr::new(Type::BOOL.with_lanes(span as u16), Op::Lanes(is_stored.into()), []));
            out.push(Stmt::Store(Store {
                mask,
                ..self.dense_store(&buffer, &base, first.distance, shuffle(&values, picks))
            }));
        }
    }

    pub(super) fn dense_store(&mut self, buffer: &Symbol, base: &Linear, distance: i64, value: Expr) -> Store {
        let offset = at_distance(base, distance);
        let align = self.alignment(buffer, &offset, value.ty());
        Store { align, streamed: self.streamed.clone(), ..Store::plain(buffer, vec![offset], value) }
    }
}

//! Loads and stores that only some lanes make, on processors that have instructions for that.
//!
//! ```text
//! vectorized i in 0..8 { if x + i < w { out[x + i] = in[x + i] + table[k[i]] } }
//! ```
//!
//! becomes
//!
//! ```text
//! m = x + ramp < w
//! if any(m) { out[x; 8] = in[x; 8] if m  +  table[select(m, k, 0)]     if m }
//! ```
//!
//! Masked code runs only while some lane is active. So what all lanes read alike needs no mask, and an idle lane of a
//! gather can safely read the buffer's first element.

use std::collections::BTreeMap;

use kallitype_arith::Linear;
use kallitype_ir::{Combiner, Expr, Op, Stmt, Store, StoreMode, Symbol, Type};

use super::address::{Address, MAX_STRIDE, Place, at_distance};
use super::divergence::Divergence;
use super::vectorizer::Vectorizer;
use crate::lanes::{LaneValues, shuffle};

/// A masked store in more pieces than this is no better than a scalar loop.
const MAX_PIECES: usize = 4;

/// For each element of a vector, the lanes of the loops that touch it.
pub type Users = Vec<Vec<usize>>;

impl Vectorizer<'_> {
    /// Whether an active lane uses each element; `None` if that goes without saying.
    fn is_used(&self, users: &[Vec<usize>]) -> Option<Expr> {
        let mask = self.mask.as_ref()?.stretched(self.lane_count());
        let distinct_sources = |lanes: &mut dyn Iterator<Item = usize>| {
            let mut sources: Vec<u32> = lanes.map(|lane| mask.source(lane)).collect();
            sources.sort_unstable();
            sources.dedup();
            sources
        };
        let all = distinct_sources(&mut (0..self.lane_count()));
        let sources: Vec<Vec<u32>> = users.iter().map(|lanes| distinct_sources(&mut lanes.iter().copied())).collect();
        if sources.iter().all(|own| *own == all) {
            return None;
        }
        let choices = [mask.expr.clone(), Expr::bool(false)];
        let never = u32::from(mask.expr.ty().lanes);
        let layer = |depth: usize| {
            shuffle(&choices, sources.iter().map(|own| *own.get(depth).or(own.last()).unwrap_or(&never)).collect())
        };
        let depth = sources.iter().map(Vec::len).max().unwrap_or(1);
        (0..depth.max(1)).map(layer).reduce(|a, b| Expr::binary(Op::Or, &a, &b))
    }

    /// Offsets that are safe to read in every lane.
    pub(super) fn safe_offsets(&self, offsets: &LaneValues) -> Expr {
        let mut users = vec![Vec::new(); offsets.expr.ty().lanes.into()];
        for lane in 0..self.lane_count() {
            users[offsets.source(lane) as usize].push(lane);
        }
        or_first_element(self.is_used(&users), &offsets.expr)
    }

    /// `load`, which is dense, of only those elements that an active lane among their `users` wants.
    pub(super) fn masked_load(&self, load: Expr, users: &[Vec<usize>]) -> Expr {
        let offset = &load.args()[0];
        match self.is_used(users) {
            None => load,
            Some(is_used) if is_used.ty().is_vector() => load.with_args([offset.clone(), is_used]),
            is_used => load.with_args([or_first_element(is_used, offset)]),
        }
    }

    pub(super) fn masked_store(
        &mut self,
        store: &Store,
        mask: &LaneValues,
        out: &mut Vec<Stmt>,
    ) -> Result<(), Divergence> {
        let total = self.lane_count();
        let mask = mask.stretched(total);
        let offset = self.offset(&store.buffer, &store.index);
        let mut value = self.value(&store.value);
        let (bases, places) = match self.address(&offset, true) {
            Address::Near { bases, lanes } => (bases, lanes),
            Address::Scattered(offsets) if store.mode == StoreMode::Plain => {
                let scatter = Store::plain(&store.buffer, vec![offsets.pick(0..total)], value.pick(0..total));
                out.push(Stmt::Store(Store { mask: Some(mask.pick(0..total)), ..scatter }));
                return Ok(());
            }
            Address::Scattered(_) => return Err(Divergence::ScatteredUnderMask),
        };
        let mut writers: BTreeMap<Place, Vec<usize>> = BTreeMap::new();
        for (lane, place) in places.iter().enumerate() {
            writers.entry(*place).or_default().push(lane);
        }
        let written: Vec<Place> = writers.keys().copied().collect();
        let are_near = |a: &Place, b: &Place| a.base == b.base && b.distance.saturating_sub(a.distance) <= MAX_STRIDE;
        let pieces: Vec<&[Place]> = written.chunk_by(are_near).collect();
        let is_possible = match store.mode {
            StoreMode::Plain | StoreMode::Scan => written.len() == total,
            StoreMode::Combine(_) => true,
            StoreMode::Atomic(_) => written.len() == 1,
        };
        if !is_possible || pieces.len() > MAX_PIECES.max(total / MAX_PIECES) {
            return Err(Divergence::ScatteredUnderMask);
        }

        if let StoreMode::Combine(combiner) | StoreMode::Atomic(combiner) = store.mode {
            let identity = LaneValues::uniform(identity(combiner, store.value.ty()));
            value = self.lanewise(&Expr::new(store.value.ty(), Op::Select, []), &[mask, value, identity]);
        }
        // Every lane reads before any lane writes.
        value = value.with_expr(self.settle(value.expr.clone(), out));
        let bases: Vec<_> = bases.iter().map(|base| Linear::of(&self.settle(at_distance(base, 0), out))).collect();
        for piece in pieces {
            let first = piece[0];
            let distances = first.distance..=piece[piece.len() - 1].distance;
            let users: Users = distances
                .map(|distance| writers.get(&Place { distance, ..first }).cloned().unwrap_or_default())
                .collect();
            out.push(self.store_piece(store, &bases[first.base], first.distance, &value, &users));
        }
        Ok(())
    }

    fn store_piece(&mut self, store: &Store, base: &Linear, distance: i64, value: &LaneValues, users: &Users) -> Stmt {
        let buffer: &Symbol = &store.buffer;
        // What goes in a gap is never stored, so any lanes will do.
        let writers: Vec<&[usize]> =
            users.iter().map(|own| if own.is_empty() { &users[0] } else { own }.as_slice()).collect();
        let (value, mode) = match store.mode {
            StoreMode::Plain | StoreMode::Scan => (value.pick(writers.iter().map(|lanes| lanes[0])), StoreMode::Plain),
            StoreMode::Atomic(combiner) => (value.combined(&writers, combiner), store.mode),
            StoreMode::Combine(combiner) => {
                let term = value.combined(&writers, combiner);
                let old = self.dense_load(buffer, base, distance, term.ty());
                (Expr::binary(combiner.op(), &self.masked_load(old, users), &term), StoreMode::Plain)
            }
        };
        Stmt::Store(Store { mask: self.is_used(users), mode, ..self.dense_store(buffer, base, distance, value) })
    }
}

fn or_first_element(is_used: Option<Expr>, offsets: &Expr) -> Expr {
    is_used.map_or(offsets.clone(), |is_used| Expr::select(&is_used, offsets, &Expr::number(offsets.ty(), 0)))
}

/// The value that leaves any other as it is.
fn identity(combiner: Combiner, ty: Type) -> Expr {
    match combiner {
        Combiner::Add if ty.is_float() => Expr::float(ty, -0.0),
        Combiner::Add | Combiner::Or | Combiner::Xor => Expr::number(ty, 0),
        Combiner::Mul => Expr::number(ty, 1),
        Combiner::And => Expr::int(ty, -1),
        Combiner::Min => Expr::int(ty, ty.range().1),
        Combiner::Max => Expr::int(ty, ty.range().0),
        Combiner::Minimum => Expr::float(ty, f64::INFINITY),
        Combiner::Maximum => Expr::float(ty, f64::NEG_INFINITY),
    }
}

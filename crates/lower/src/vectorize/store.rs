//! Vector stores: dense wherever lanes are adjacent, also across neighbouring stores that interleave.

use kallitype_arith::Linear;
use kallitype_ir::{Combiner, Expr, Op, Stmt, Store, StoreMode, Symbol, Traits};

use super::address::{Address, Place, at_distance};
use super::lanes::{LaneValues, shuffle};
use super::vectorizer::Vectorizer;

/// How many elements may wait to be stored together.
const MAX_PENDING: usize = 1024;

/// Strided stores to one buffer that wait for others to fill their gaps.
#[derive(Clone, Default)]
pub struct PendingStores {
    target: Option<(Symbol, Linear)>,
    values: Vec<Expr>,
    /// The distance of each element from the base, and its lane in `values` laid end to end.
    elements: Vec<(i64, u32)>,
}

fn reads(expr: &Expr, buffer: &Symbol) -> bool {
    let mut found = false;
    expr.visit(|part| {
        found |= part.op().symbol() == Some(buffer);
        !found && part.has(Traits::READ)
    });
    found
}

impl Vectorizer<'_> {
    pub(super) fn store(&mut self, store: &Store, pending: &mut PendingStores, out: &mut Vec<Stmt>) {
        let buffer = &store.buffer;
        let total = self.lane_count();
        let offset = self.offset(buffer, &store.index);
        let value = self.value(&store.value);
        let address = self.address(&offset, true);
        let reads_waiting =
            |(waiting, _): &(Symbol, Linear)| store.index.iter().chain([&store.value]).any(|expr| reads(expr, waiting));
        if pending.target.as_ref().is_some_and(reads_waiting) {
            self.flush(pending, out);
        }
        let (bases, lanes) = match address {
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
        order.sort_by_key(|lane| lanes[*lane]);
        let sharing: Vec<&[usize]> = order.chunk_by(|a, b| lanes[*a] == lanes[*b]).collect();
        let adjacent = |a: &&[usize], b: &&[usize]| {
            lanes[b[0]] == Place { distance: lanes[a[0]].distance.saturating_add(1), ..lanes[a[0]] }
        };
        let runs: Vec<&[&[usize]]> = sharing.chunk_by(adjacent).collect();
        let is_strided = runs.len() > 1 && bases.len() == 1;
        let reads_itself = runs.len() > 1 && store.index.iter().chain([&store.value]).any(|expr| reads(expr, buffer));
        if is_strided && store.mode == StoreMode::Plain && !reads_itself {
            let elements = sharing.iter().map(|same| (lanes[same[0]].distance, value.source(same[same.len() - 1])));
            return self.postpone(
                (buffer.clone(), bases[0].clone()),
                value.expr.clone(),
                elements.collect(),
                pending,
                out,
            );
        }

        self.flush(pending, out);
        let mut value = value;
        let mut bases = bases;
        if reads_itself {
            // Every lane reads before any lane writes.
            value = value.with_expr(self.settle(value.expr.clone(), out));
            for base in bases.iter_mut() {
                *base = Linear::of(&self.settle(at_distance(base, 0), out));
            }
        }
        for run in runs {
            let Place { base, distance } = lanes[run[0][0]];
            match store.mode {
                StoreMode::Plain => {
                    let last = value.pick(run.iter().map(|same| same[same.len() - 1]));
                    out.push(self.dense_store(buffer, &bases[base], distance, last));
                }
                StoreMode::Combine(combiner) => {
                    let term = combined(&value, run, combiner);
                    let old = self.dense_load(buffer, &bases[base], distance, term.ty());
                    out.push(self.dense_store(
                        buffer,
                        &bases[base],
                        distance,
                        Expr::binary(combiner.op(), &old, &term),
                    ));
                }
                StoreMode::Atomic(combiner) => out.extend((distance..).zip(run).map(|(distance, same)| {
                    let term = combined(&value, &[same], combiner);
                    Stmt::Store(Store {
                        mode: store.mode,
                        ..Store::plain(buffer, vec![at_distance(&bases[base], distance)], term)
                    })
                })),
            }
        }
    }

    /// Evaluates an expression now, so that later stores cannot change it.
    fn settle(&mut self, expr: Expr, out: &mut Vec<Stmt>) -> Expr {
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
        target: (Symbol, Linear),
        value: Expr,
        elements: Vec<(i64, u32)>,
        pending: &mut PendingStores,
        out: &mut Vec<Stmt>,
    ) {
        let overlaps =
            || elements.iter().any(|(distance, _)| pending.elements.iter().any(|(other, _)| other == distance));
        if pending.target.as_ref() != Some(&target) || pending.elements.len() > MAX_PENDING || overlaps() {
            self.flush(pending, out);
        }
        let skipped: u32 = pending.values.iter().map(|value| u32::from(value.ty().lanes)).sum();
        pending.elements.extend(elements.into_iter().map(|(distance, lane)| (distance, skipped + lane)));
        pending.values.push(value);
        pending.target = Some(target);
        let distances = pending.elements.iter().map(|(distance, _)| *distance);
        if distances
            .clone()
            .max()
            .zip(distances.min())
            .is_some_and(|(max, min)| max.abs_diff(min) < pending.elements.len() as u64)
        {
            self.flush(pending, out);
        }
    }

    pub(super) fn flush(&mut self, pending: &mut PendingStores, out: &mut Vec<Stmt>) {
        let PendingStores { target: Some((buffer, base)), values, mut elements } = std::mem::take(pending) else {
            return;
        };
        elements.sort_unstable();
        for run in elements.chunk_by(|a, b| a.0.saturating_add(1) == b.0) {
            let value = shuffle(&values, run.iter().map(|(_, lane)| *lane).collect());
            out.push(self.dense_store(&buffer, &base, run[0].0, value));
        }
    }

    fn dense_store(&mut self, buffer: &Symbol, base: &Linear, distance: i64, value: Expr) -> Stmt {
        let offset = at_distance(base, distance);
        Stmt::Store(Store {
            align: self.alignment(buffer, &offset, value.ty()),
            ..Store::plain(buffer, vec![offset], value)
        })
    }
}

/// For each group of lanes, the combination of their values.
fn combined(value: &LaneValues, groups: &[&[usize]], combiner: Combiner) -> Expr {
    let depth = groups[0].len();
    if groups.len() > 1 && groups.iter().all(|group| group.len() == depth) {
        let layers = (0..depth).map(|layer| value.pick(groups.iter().map(|group| group[layer])));
        return layers.reduce(|a, b| Expr::binary(combiner.op(), &a, &b)).expect("a group has a lane");
    }
    let reduce = |group: &&[usize]| {
        let lanes = value.pick(group.iter().copied());
        if group.len() == 1 { lanes } else { Expr::new(lanes.ty().element(), Op::Reduce(combiner), [lanes]) }
    };
    shuffle(&groups.iter().map(reduce).collect::<Vec<_>>(), (0..groups.len() as u32).collect())
}

//! Keeps in registers the stack allocations that are only ever indexed by constants.
//!
//! Such a tile is cut into chunks, each one SSA value. The stores in the deepest loops choose the cuts, so an
//! accumulator is exactly one chunk; any other access is a shuffle of the chunks that it overlaps.

use std::cmp::Reverse;

use kallitype_ir::{Expr, ExprSet, LoopKind, Op, Stmt, StoreMode, Symbol, Traits, deep};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Emitter;
use super::instructions::Pick;
use super::value::{Ty, Value};

/// A larger tile would only be spilled, at a cost in compile time.
const MOST_CHUNKS: usize = 256;

/// The tiles that exist now, oldest first.
#[derive(Default)]
pub struct Tiles(Vec<Tile>);

struct Tile {
    buffer: Symbol,
    /// The chunk and lane of each element that is ever stored.
    places: FxHashMap<i64, Pick>,
    chunks: Vec<Value>,
}

/// How statements use one buffer.
struct Uses<'a> {
    buffer: &'a Symbol,
    /// The loop depth and the elements of each store.
    stores: Vec<(usize, Vec<i64>)>,
    /// Expressions found harmless, outside and inside parallel tasks.
    seen: [ExprSet; 2],
}

/// The elements that an access touches, if they are constants.
fn elements(offset: &Expr, lanes: u16) -> Option<Vec<i64>> {
    match offset.parts() {
        (Op::Const(first), _) => Some((0..lanes).map(|lane| (*first as i64).wrapping_add(lane.into())).collect()),
        (Op::Lanes(offsets), _) => Some(offsets.iter().map(|&offset| offset as i64).collect()),
        (Op::Broadcast, [only]) => Some(vec![only.as_i64()?; lanes.into()]),
        _ => None,
    }
}

impl Uses<'_> {
    /// Gives up as soon as the buffer turns out to need memory.
    fn scan(&mut self, body: &[Stmt], depth: usize, in_task: bool) -> Option<()> {
        for stmt in body {
            match stmt {
                Stmt::Free(buffer) if buffer == self.buffer => break,
                Stmt::Store(store) if store.buffer == *self.buffer => {
                    let offset = store.index.first().filter(|_| store.mode == StoreMode::Plain && !in_task)?;
                    self.stores.push((depth, elements(offset, store.value.ty().lanes)?));
                }
                _ => {}
            }
            stmt.exprs().into_iter().try_for_each(|expr| self.scan_expr(expr, in_task))?;
            let (depth, in_task) = match stmt {
                Stmt::For(inner) => (depth + 1, in_task || inner.kind == LoopKind::Parallel),
                _ => (depth, in_task),
            };
            stmt.bodies().try_for_each(|inner| deep(|| self.scan(inner, depth, in_task)))?;
        }
        Some(())
    }

    fn scan_expr(&mut self, expr: &Expr, in_task: bool) -> Option<()> {
        let mut harmless = true;
        expr.visit_unseen(&mut self.seen[usize::from(in_task)], |expr| {
            if expr.op().symbol() == Some(self.buffer) {
                harmless &= !in_task && expr.args().first().is_some_and(|offset| elements(offset, 1).is_some());
            }
            harmless && (expr.has(Traits::READ) || expr.newest() >= self.buffer.id())
        });
        harmless.then_some(())
    }
}

impl Tiles {
    /// Makes `buffer` a tile, if the statements that follow its allocation allow that.
    pub fn start(&mut self, buffer: &Symbol, element: Ty, following: &[Stmt]) -> bool {
        let mut uses = Uses { buffer, stores: Vec::new(), seen: Default::default() };
        if uses.scan(following, 0, false).is_none() {
            return false;
        }
        uses.stores.sort_by_key(|(depth, elements)| Reverse((*depth, elements.len())));
        let mut tile = Tile { buffer: buffer.clone(), places: FxHashMap::default(), chunks: Vec::new() };
        for (_, elements) in uses.stores {
            let mut width = 0;
            for element in elements {
                tile.places.entry(element).or_insert_with(|| {
                    width += 1;
                    (tile.chunks.len(), width - 1)
                });
            }
            // A lane that is read before it is written must still obey any clamp, which poison would not.
            tile.chunks.extend((width > 0).then(|| Value::zero(element.with_lanes(width))));
        }
        let fits = tile.chunks.len() <= MOST_CHUNKS;
        self.0.extend(fits.then_some(tile));
        fits
    }

    /// Ends the life of `buffer`, if it is a tile.
    pub fn end(&mut self, buffer: &Symbol) -> bool {
        self.position(buffer).map(|index| self.0.remove(index)).is_some()
    }

    pub fn position(&self, buffer: &Symbol) -> Option<usize> {
        self.0.iter().rposition(|tile| tile.buffer == *buffer)
    }

    /// Every chunk of every tile.
    pub fn values(&self) -> Vec<Value> {
        self.0.iter().flat_map(|tile| tile.chunks.iter().cloned()).collect()
    }

    pub fn set_values(&mut self, values: &[Value]) {
        self.0.iter_mut().flat_map(|tile| &mut tile.chunks).zip(values).for_each(|(old, new)| *old = new.clone());
    }

    /// The positions in [`Self::values`] of the chunks of `buffers`.
    pub fn which(&self, buffers: &FxHashSet<Symbol>) -> Vec<usize> {
        let owners = self.0.iter().flat_map(|tile| tile.chunks.iter().map(|_| buffers.contains(&tile.buffer)));
        owners.enumerate().filter_map(|(index, chosen)| chosen.then_some(index)).collect()
    }

    /// Where each lane of an access is, if it is ever stored.
    fn places(&self, tile: usize, offset: &Expr, lanes: u32) -> Vec<Option<Pick>> {
        let elements = elements(offset, lanes as u16).expect("every offset into a tile is constant");
        elements.iter().map(|element| self.0[tile].places.get(element).copied()).collect()
    }
}

impl Emitter<'_> {
    pub(super) fn load_from_tile(&mut self, tile: usize, offset: &Expr, ty: Ty) -> Value {
        let places = self.tiles.places(tile, offset, ty.lanes);
        // Any lane will do for an element that is never stored.
        let Some(stored) = places.iter().flatten().next() else { return Value::zero(ty) };
        let picks: Vec<_> = places.iter().map(|place| place.unwrap_or(*stored)).collect();
        self.code.shuffle(&self.tiles.0[tile].chunks, &picks)
    }

    pub(super) fn store_to_tile(&mut self, tile: usize, offset: &Expr, value: &Value, mask: Option<&Value>) {
        let places: Vec<_> = self.tiles.places(tile, offset, value.ty.lanes).into_iter().flatten().collect();
        let Some(mask) = mask else { return self.overwrite(tile, &places, value) };
        if places.iter().collect::<FxHashSet<_>>().len() == places.len() {
            let old = self.code.shuffle(&self.tiles.0[tile].chunks, &places);
            let merged = self.code.select(mask, value, &old);
            return self.overwrite(tile, &places, &merged);
        }
        for (lane, place) in (0..).zip(places) {
            let old = self.code.shuffle(&self.tiles.0[tile].chunks, &[place]);
            let (active, new) = (self.code.lane(mask, lane), self.code.lane(value, lane));
            let merged = self.code.select(&active, &new, &old);
            self.overwrite(tile, &[place], &merged);
        }
    }

    fn overwrite(&mut self, tile: usize, places: &[Pick], value: &Value) {
        let mut touched: Vec<_> = places.iter().map(|place| place.0).collect();
        touched.sort_unstable();
        touched.dedup();
        for chunk in touched {
            let old = self.tiles.0[tile].chunks[chunk].clone();
            let mut picks: Vec<_> = (0..old.ty.lanes).map(|lane| (0, lane)).collect();
            for (lane, place) in (0..).zip(places).filter(|(_, place)| place.0 == chunk) {
                picks[place.1 as usize] = (1, lane);
            }
            self.tiles.0[tile].chunks[chunk] = self.code.shuffle(&[old, value.clone()], &picks);
        }
    }
}

//! Keeps in registers the stack allocations that are only ever indexed by constants.
//!
//! Such a tile is cut into chunks, each one SSA value. The stores in the deepest loops choose the cuts, so an
//! accumulator is exactly one chunk; any other access is a shuffle of the chunks that it overlaps.

use std::cmp::Reverse;

use kallitype_ir::{Expr, ExprSet, LoopKind, Op, Stmt, StoreMode, Symbol, Traits, deep};
use rustc_hash::{FxHashMap, FxHashSet};

use super::instructions::Pick;
use super::value::{Ty, Value};

/// A larger tile would only be spilled, at a cost in compile time.
const MOST_CHUNKS: usize = 256;
const FEWEST_CHUNK_LANES: usize = 4;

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
    stores: Vec<TileStore>,
    /// Expressions found harmless, outside and inside parallel tasks.
    seen: [ExprSet; 2],
}

struct TileStore {
    loop_depth: usize,
    elements: Vec<i64>,
}

impl TileStore {
    /// LLVM takes a vector apart lane by lane to carry it round a loop, unless its length is a power of two.
    fn vectors(&self) -> impl Iterator<Item = &[i64]> {
        let even = 1 << self.elements.len().trailing_zeros();
        self.elements.chunks(if even >= FEWEST_CHUNK_LANES { even } else { self.elements.len() })
    }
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
                Stmt::Prefetch { buffer, .. } if buffer == self.buffer && in_task => return None,
                Stmt::Instruction(instruction) if instruction.tiles.contains(self.buffer) => return None,
                Stmt::Store(store) if store.buffer == *self.buffer => {
                    let offset = store.index.first().filter(|_| store.mode == StoreMode::Plain && !in_task)?;
                    self.stores
                        .push(TileStore { loop_depth: depth, elements: elements(offset, store.value.ty().lanes)? });
                }
                _ => {}
            }
            for expr in stmt.exprs() {
                self.scan_expr(expr, in_task)?;
            }
            let (depth, in_task) = match stmt {
                Stmt::For(inner) => (depth + 1, in_task || inner.kind == LoopKind::Parallel),
                _ => (depth, in_task),
            };
            for inner in stmt.bodies() {
                deep(|| self.scan(inner, depth, in_task))?;
            }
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
        uses.stores.sort_by_key(|store| Reverse((store.loop_depth, store.elements.len())));
        let mut tile = Tile { buffer: buffer.clone(), places: FxHashMap::default(), chunks: Vec::new() };
        for elements in uses.stores.iter().flat_map(TileStore::vectors) {
            let mut width = 0;
            for &element in elements {
                tile.places.entry(element).or_insert_with(|| {
                    width += 1;
                    Pick { source: tile.chunks.len(), lane: width - 1 }
                });
            }
            // A lane that is read before it is written must still obey any clamp, which poison would not.
            if width > 0 {
                tile.chunks.push(Value::zero(element.with_lanes(width)));
            }
        }
        let fits = tile.chunks.len() <= MOST_CHUNKS;
        if fits {
            self.0.push(tile);
        }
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
        for (old, new) in self.0.iter_mut().flat_map(|tile| &mut tile.chunks).zip(values) {
            *old = new.clone();
        }
    }

    /// The positions in [`Self::values`] of the chunks of `buffers`.
    pub fn which(&self, buffers: &FxHashSet<Symbol>) -> Vec<usize> {
        let owners = self.0.iter().flat_map(|tile| tile.chunks.iter().map(|_| buffers.contains(&tile.buffer)));
        owners.enumerate().filter_map(|(index, chosen)| chosen.then_some(index)).collect()
    }

    pub fn chunks(&self, tile: usize) -> &[Value] {
        &self.0[tile].chunks
    }

    pub fn chunks_mut(&mut self, tile: usize) -> &mut [Value] {
        &mut self.0[tile].chunks
    }

    /// Where each lane of an access is, if it is ever stored.
    pub fn places(&self, tile: usize, offset: &Expr, lanes: u32) -> Vec<Option<Pick>> {
        let elements = elements(offset, lanes as u16).expect("every offset into a tile is constant");
        elements.iter().map(|element| self.0[tile].places.get(element).copied()).collect()
    }
}

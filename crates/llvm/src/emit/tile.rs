//! Keeps in registers the stack allocations that are only ever indexed by constants.
//!
//! Such a tile is cut into chunks, each one SSA value. The stores in the deepest loops choose the cuts, so an
//! accumulator is exactly one chunk; any other access is a shuffle of the chunks that it overlaps.

use std::cmp::Reverse;
use std::rc::Rc;

use kallitype_ir::{Expr, ExprSet, LoopKind, Memory, Op, Stmt, StoreMode, Symbol, deep};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Emitter;
use super::instructions::Pick;
use super::value::{Ty, Value};

/// A larger tile would only be spilled, at a cost in compile time.
const MOST_CHUNKS: usize = 256;

#[derive(Default)]
pub struct Tiles {
    layouts: FxHashMap<Symbol, Rc<Layout>>,
    /// The tiles that exist now, oldest first, with the value of each chunk.
    live: Vec<(Symbol, Vec<Value>)>,
}

#[derive(Default)]
struct Layout {
    /// The chunk and lane of each element that is ever stored.
    places: FxHashMap<i64, Pick>,
    widths: Vec<u32>,
}

/// How a function uses its buffers.
#[derive(Default)]
struct Uses {
    on_stack: FxHashSet<Symbol>,
    need_memory: FxHashSet<Symbol>,
    /// The loop depth and the elements of each store.
    stores: FxHashMap<Symbol, Vec<(usize, Vec<i64>)>>,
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

impl Uses {
    fn scan(&mut self, body: &[Stmt], depth: usize, in_task: bool) {
        for stmt in body {
            match stmt {
                Stmt::Allocate(allocation) if allocation.memory == Memory::Stack && !in_task => {
                    self.on_stack.insert(allocation.buffer.clone());
                }
                Stmt::Allocate(allocation) => drop(self.need_memory.insert(allocation.buffer.clone())),
                Stmt::Store(store) if self.on_stack.contains(&store.buffer) => {
                    match store.index.first().and_then(|offset| elements(offset, store.value.ty().lanes)) {
                        Some(elements) if store.mode == StoreMode::Plain && !in_task => {
                            self.stores.entry(store.buffer.clone()).or_default().push((depth, elements));
                        }
                        _ => drop(self.need_memory.insert(store.buffer.clone())),
                    }
                }
                _ => {}
            }
            if !self.on_stack.is_empty() {
                stmt.exprs().into_iter().for_each(|expr| self.scan_expr(expr, in_task));
            }
            let (depth, in_task) = match stmt {
                Stmt::For(inner) => (depth + 1, in_task || inner.kind == LoopKind::Parallel),
                _ => (depth, in_task),
            };
            if !(in_task && self.on_stack.is_empty()) {
                stmt.bodies().for_each(|inner| deep(|| self.scan(inner, depth, in_task)));
            }
        }
    }

    fn scan_expr(&mut self, expr: &Expr, in_task: bool) {
        expr.visit_unseen(&mut self.seen[usize::from(in_task)], |expr| {
            let is_fixed = match expr.parts() {
                (Op::Load { .. }, [offset, ..]) => !in_task && elements(offset, 1).is_some(),
                _ => false,
            };
            self.need_memory.extend(expr.op().symbol().filter(|_| !is_fixed).cloned());
            true
        });
    }
}

impl Layout {
    fn new(mut stores: Vec<(usize, Vec<i64>)>) -> Self {
        stores.sort_by_key(|(depth, elements)| Reverse((*depth, elements.len())));
        let mut layout = Self::default();
        for (_, elements) in stores {
            let (chunk, mut width) = (layout.widths.len(), 0);
            for element in elements {
                layout.places.entry(element).or_insert_with(|| {
                    width += 1;
                    (chunk, width - 1)
                });
            }
            layout.widths.extend((width > 0).then_some(width));
        }
        layout
    }
}

impl Tiles {
    /// Decides which allocations of a function become tiles.
    pub fn plan(&mut self, body: &[Stmt]) {
        let mut uses = Uses::default();
        uses.scan(body, 0, false);
        for buffer in uses.on_stack.difference(&uses.need_memory) {
            let layout = Layout::new(uses.stores.remove(buffer).unwrap_or_default());
            if layout.widths.len() <= MOST_CHUNKS {
                self.layouts.insert(buffer.clone(), Rc::new(layout));
            }
        }
    }

    /// Starts the life of `buffer`, if it is a tile. Lanes that are read before they are written must still obey
    /// any clamp, so they start as zero, not as poison.
    pub fn start(&mut self, buffer: &Symbol, element: Ty) -> bool {
        let Some(layout) = self.layouts.get(buffer) else { return false };
        let chunks = layout.widths.iter().map(|&width| Value::zero(element.with_lanes(width))).collect();
        self.live.push((buffer.clone(), chunks));
        true
    }

    /// Ends the life of `buffer`, if it is a tile.
    pub fn end(&mut self, buffer: &Symbol) -> bool {
        self.position(buffer).map(|index| self.live.remove(index)).is_some()
    }

    pub fn contains(&self, buffer: &Symbol) -> bool {
        self.layouts.contains_key(buffer)
    }

    fn position(&self, buffer: &Symbol) -> Option<usize> {
        self.live.iter().rposition(|tile| tile.0 == *buffer)
    }

    /// Every chunk of every live tile.
    pub fn values(&self) -> Vec<Value> {
        self.live.iter().flat_map(|tile| tile.1.iter().cloned()).collect()
    }

    pub fn set_values(&mut self, values: &[Value]) {
        self.live.iter_mut().flat_map(|tile| &mut tile.1).zip(values).for_each(|(old, new)| *old = new.clone());
    }

    /// The positions in [`Self::values`] of the chunks of `buffers`.
    pub fn which(&self, buffers: &FxHashSet<Symbol>) -> Vec<usize> {
        let owners = self.live.iter().flat_map(|tile| tile.1.iter().map(|_| buffers.contains(&tile.0)));
        owners.enumerate().filter_map(|(index, chosen)| chosen.then_some(index)).collect()
    }
}

impl Emitter<'_> {
    /// Where each lane of an access is, if it is ever stored.
    fn places(&mut self, buffer: &Symbol, offset: &Expr, lanes: u32) -> Option<(usize, Vec<Option<Pick>>)> {
        let found = self.tiles.position(buffer).zip(elements(offset, lanes as u16));
        let Some((tile, elements)) = found else {
            self.unexpected(Ty::VOID, format_args!("a use of {buffer:?} outside its allocation"));
            return None;
        };
        let places = &self.tiles.layouts[buffer].places;
        Some((tile, elements.iter().map(|element| places.get(element).copied()).collect()))
    }

    pub(super) fn load_from_tile(&mut self, buffer: &Symbol, offset: &Expr, ty: Ty) -> Value {
        let Some((tile, places)) = self.places(buffer, offset, ty.lanes) else { return Value::poison(ty) };
        // Any lane will do for an element that is never stored.
        let Some(stored) = places.iter().flatten().next() else { return Value::zero(ty) };
        let picks: Vec<_> = places.iter().map(|place| place.unwrap_or(*stored)).collect();
        self.code.shuffle(&self.tiles.live[tile].1, &picks)
    }

    pub(super) fn store_to_tile(&mut self, buffer: &Symbol, offset: &Expr, value: &Value, mask: Option<&Value>) {
        let Some((tile, places)) = self.places(buffer, offset, value.ty.lanes) else { return };
        let places: Vec<_> = places.into_iter().flatten().collect();
        let Some(mask) = mask else { return self.overwrite(tile, &places, value) };
        if places.iter().collect::<FxHashSet<_>>().len() == places.len() {
            let old = self.code.shuffle(&self.tiles.live[tile].1, &places);
            let merged = self.code.select(mask, value, &old);
            return self.overwrite(tile, &places, &merged);
        }
        for (lane, place) in (0..).zip(places) {
            let old = self.code.shuffle(&self.tiles.live[tile].1, &[place]);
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
            let old = self.tiles.live[tile].1[chunk].clone();
            let mut picks: Vec<_> = (0..old.ty.lanes).map(|lane| (0, lane)).collect();
            for (lane, place) in (0..).zip(places).filter(|(_, place)| place.0 == chunk) {
                picks[place.1 as usize] = (1, lane);
            }
            self.tiles.live[tile].1[chunk] = self.code.shuffle(&[old, value.clone()], &picks);
        }
    }
}

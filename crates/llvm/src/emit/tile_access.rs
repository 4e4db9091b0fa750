//! Loads from tiles and stores to them, which are shuffles of the chunks that they overlap.

use kallitype_ir::Expr;
use rustc_hash::FxHashSet;

use super::Emitter;
use super::instructions::Pick;
use super::value::{Ty, Value};

impl Emitter<'_> {
    pub(super) fn load_from_tile(&mut self, tile: usize, offset: &Expr, ty: Ty) -> Value {
        let places = self.tiles.places(tile, offset, ty.lanes);
        // Any lane will do for an element that is never stored.
        let Some(stored) = places.iter().flatten().next() else { return Value::zero(ty) };
        let picks: Vec<_> = places.iter().map(|place| place.unwrap_or(*stored)).collect();
        self.code.shuffle(self.tiles.chunks(tile), &picks)
    }

    pub(super) fn store_to_tile(&mut self, tile: usize, offset: &Expr, value: &Value, mask: Option<&Value>) {
        let places: Vec<_> = self.tiles.places(tile, offset, value.ty.lanes).into_iter().flatten().collect();
        let Some(mask) = mask else { return self.overwrite(tile, &places, value) };
        if places.iter().collect::<FxHashSet<_>>().len() == places.len() {
            let old = self.code.shuffle(self.tiles.chunks(tile), &places);
            let merged = self.code.select(mask, value, &old);
            return self.overwrite(tile, &places, &merged);
        }
        for (lane, place) in (0..).zip(places) {
            let old = self.code.shuffle(self.tiles.chunks(tile), &[place]);
            let active = self.code.lane(mask, lane);
            let new = self.code.lane(value, lane);
            let merged = self.code.select(&active, &new, &old);
            self.overwrite(tile, &[place], &merged);
        }
    }

    fn overwrite(&mut self, tile: usize, places: &[Pick], value: &Value) {
        let mut touched: Vec<_> = places.iter().map(|place| place.source).collect();
        touched.sort_unstable();
        touched.dedup();
        for chunk in touched {
            let old = self.tiles.chunks(tile)[chunk].clone();
            let mut picks: Vec<_> = (0..old.ty.lanes).map(|lane| Pick { source: 0, lane }).collect();
            for (lane, place) in (0..).zip(places).filter(|(_, place)| place.source == chunk) {
                picks[place.lane as usize] = Pick { source: 1, lane };
            }
            self.tiles.chunks_mut(tile)[chunk] = self.code.shuffle(&[old, value.clone()], &picks);
        }
    }
}

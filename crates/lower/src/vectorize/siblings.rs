//! Strided loads and gathers whose neighbours are loaded nearby, as in a transposition or a pair of table entries.
//!
//! Each lane fetches a few adjacent elements at once, and a network of shuffles sorts them. Every sibling builds the
//! same loads and early shuffles, so they are done once.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, Op, Symbol, Traits, Type};
use rustc_hash::FxHashMap;

use super::address::{MAX_STRIDE, Place};
use super::vectorizer::Vectorizer;
use crate::lanes::shuffle;

/// Shuffles are cheap only within blocks of this many bytes, but where there are permutes of whole registers.
const BLOCK_BYTES: usize = 16;
const REGISTER_BYTES: usize = 64;

/// A load's place among adjacent elements that are all read.
#[derive(Clone, Copy)]
pub struct Group {
    pub width: i64,
    pub position: i64,
}

impl Group {
    /// The part of the group that has the load, and whose width is the greatest power of two up to `most`.
    fn narrowed(self, most: usize) -> Self {
        let width = 1 << self.width.min(most as i64).ilog2();
        let start = (self.position / width * width).min(self.width - width);
        Self { width, position: self.position - start }
    }
}

impl Vectorizer<'_> {
    /// The group that a load belongs to, if the elements beside it are read too.
    pub(super) fn group(&mut self, buffer: &Symbol, offset: &Linear, ty: Type) -> Option<Group> {
        let is_written = |part: &Expr| matches!(part.op(), Op::Element(read) if self.nearby.written.contains(read));
        let may_move = offset.terms.iter().any(|(atom, _)| atom.has(Traits::READ) && atom.any(is_written));
        if self.on_gpu || ty.is_bool() || may_move {
            return None;
        }
        if !self.nearby.constants.contains_key(buffer) {
            let mut constants: FxHashMap<Linear, Vec<i64>> = FxHashMap::default();
            for read in self.nearby.reads.clone().iter().filter(|read| read.op().symbol() == Some(buffer)) {
                let offset = self.offset(buffer, read.args());
                constants.entry(Linear { constant: 0, ..offset.clone() }).or_default().push(offset.constant);
            }
            self.nearby.constants.insert(buffer.clone(), constants);
        }
        let constants = self.nearby.constants[buffer].get(&Linear { constant: 0, ..offset.clone() })?;
        let reach = |step: i64| {
            (1..).take_while(|count| constants.contains(&offset.constant.wrapping_add(step * count))).count()
        };
        let width = (reach(-1) + 1 + reach(1)) as i64;
        (width > 1).then_some(Group { width, position: reach(-1) as i64 })
    }

    /// The elements at `places`, if loading them with the rest of their group is the better way.
    pub(super) fn load_with_group(
        &mut self,
        buffer: &Symbol,
        bases: &[Linear],
        places: &[Place],
        group: Group,
        ty: Type,
    ) -> Option<Expr> {
        let lanes = places.len();
        let step =
            |pair: &[Place]| (pair[0].base == pair[1].base).then(|| pair[1].distance.saturating_sub(pair[0].distance));
        let has_stride = |stride: i64| places.windows(2).all(|pair| step(pair) == Some(stride));
        // LLVM has its own ways with channels, which on ARM are single instructions.
        if let Some(channels) = (2..=MAX_STRIDE.min(group.width)).find(|stride| has_stride(*stride))
            && (channels == 3 || self.has_interleaving_loads)
            && lanes > 1
        {
            let start = (group.position / channels * channels).min(group.width - channels);
            let channel = group.position - start;
            let whole = ty.with_lanes(lanes as u16 * channels as u16);
            let all = self.dense_load(buffer, &bases[places[0].base], places[0].distance - channel, whole);
            return Some(shuffle(&[all], (0..lanes as i64).map(|lane| (lane * channels + channel) as u32).collect()));
        }
        let group = group.narrowed(BLOCK_BYTES / ty.bytes());
        let width = group.width as usize;
        let is_packed = has_stride(group.width);
        let crosses_blocks = is_packed && self.narrowest_permuted_lane.is_some_and(|bits| ty.bits >= bits);
        let block = if crosses_blocks { lanes.min(REGISTER_BYTES / ty.bytes()) } else { 0 };
        let block =
            if block.is_power_of_two() && block * ty.bytes() > BLOCK_BYTES { block } else { BLOCK_BYTES / ty.bytes() };
        let is_sparse = places
            .windows(2)
            .all(|pair| step(pair).is_none_or(|step| step.saturating_abs() > MAX_STRIDE.max(group.width - 1)));
        if !lanes.is_multiple_of(block) || !(is_packed || is_sparse) {
            return None;
        }
        let mut load = |place: &Place, count: usize| {
            self.dense_load(buffer, &bases[place.base], place.distance - group.position, ty.with_lanes(count as u16))
        };
        // Within each block, the rows laid end to end hold the groups of that block's lanes, in order.
        let mut rows: Vec<Expr> = Vec::new();
        for row in 0..width {
            let chunks = places.chunks(block).map(|lanes| &lanes[row * block / width..][..block / width]);
            let pieces: Vec<Expr> = if is_packed {
                chunks.map(|chunk| load(&chunk[0], block)).collect()
            } else {
                chunks.flatten().map(|place| load(place, width)).collect()
            };
            rows.push(shuffle(&pieces, (0..lanes as u32).collect()));
        }
        for bit in 0..width.ilog2() {
            let parity = (group.position as usize >> bit) & 1;
            let pick = |lane: usize| {
                let within = 2 * (lane % block) + parity;
                (within / block * lanes + lane / block * block + within % block) as u32
            };
            let halve =
                |pair: &[Expr]| Expr::new(pair[0].ty(), Op::Shuffle((0..lanes).map(pick).collect()), pair.to_vec());
            rows = rows.chunks(2).map(halve).collect();
        }
        rows.pop()
    }
}

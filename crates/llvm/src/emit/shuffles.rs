//! Shuffles of long vectors, one register of result at a time.
//!
//! LLVM is good at those whose lengths are powers of two. Three channels make other lengths, which it takes apart lane
//! by lane, unless they are plainly interleaved or split and the processor has no permutes.

use super::Emitter;
use super::instructions::Pick;
use super::permute::REGISTER_BITS;
use super::value::Value;
use crate::machine::Family;

/// Without permutes, x86 moves narrow lanes freely only within this many bits.
const BLOCK_BITS: u32 = 128;
const CHANNELS: usize = 3;
/// A register of result that needs more of source is left to LLVM.
const MOST_USED_REGISTERS: usize = 6;

/// One register of result.
struct Piece<'a> {
    picks: &'a [Pick],
    /// The first lane of each register that they are from.
    used: Vec<Pick>,
}

impl<'a> Piece<'a> {
    fn new(picks: &'a [Pick], per_register: u32) -> Self {
        let mut used: Vec<Pick> = picks.iter().map(|pick| register_of(pick, per_register)).collect();
        used.sort_by_key(|register| (register.source, register.lane));
        used.dedup();
        Self { picks, used }
    }

    /// The picks, from the registers that are used.
    fn local_picks(&self, per_register: u32) -> Vec<Pick> {
        let local = |pick: &Pick| Pick {
            source: self.used.iter().position(|register| *register == register_of(pick, per_register)).unwrap_or(0),
            lane: pick.lane % per_register,
        };
        self.picks.iter().map(local).collect()
    }
}

fn register_of(pick: &Pick, per_register: u32) -> Pick {
    Pick { source: pick.source, lane: pick.lane / per_register * per_register }
}

impl Emitter<'_> {
    pub(super) fn shuffle_by_registers(&mut self, sources: &[Value], picks: &[Pick]) -> Option<Value> {
        let bits = sources[0].ty.bits;
        let has_permutes = bits >= self.machine.narrowest_permuted_lane;
        let register_bits = if has_permutes { REGISTER_BITS } else { BLOCK_BITS };
        let has_narrow_lanes = self.machine.family == Family::X86 && matches!(bits, 8 | 16);
        if !(has_permutes || has_narrow_lanes && !is_plain(sources, picks))
            || 2 * bits * (picks.len() as u32) < REGISTER_BITS
        {
            return None;
        }
        let per_register = register_bits / bits;
        let pieces: Vec<_> = picks.chunks(per_register as usize).map(|picks| Piece::new(picks, per_register)).collect();
        let most_used = pieces.iter().map(|piece| piece.used.len()).max()?;
        let is_ragged = !picks.len().is_power_of_two() || sources.iter().any(|each| !each.ty.lanes.is_power_of_two());
        let has_channels = has_permutes && most_used == CHANNELS;
        let skips = |pair: &[Pick]| pair[0].source == pair[1].source && pair[1].lane != pair[0].lane + 1;
        let moves_lanes = picks.windows(2).any(skips) || most_used >= sources.len().max(2);
        if !moves_lanes || most_used > MOST_USED_REGISTERS || !(is_ragged || has_channels) {
            return None;
        }
        let mut results = Vec::new();
        for piece in pieces {
            let slice = |first: &Pick| self.code.slice(&sources[first.source], first.lane, per_register);
            let registers: Vec<_> = piece.used.iter().map(slice).collect();
            let picks = piece.local_picks(per_register);
            results.push(if has_permutes {
                self.permute_in_turn(&registers, &picks)
            } else {
                self.blend_in_turn(&registers, &picks)
            });
        }
        let whole = self.code.concat(&results);
        Some(self.code.slice(&whole, 0, picks.len() as u32))
    }

    /// One permute for the first two registers, and one for each other.
    fn permute_in_turn(&mut self, registers: &[Value], picks: &[Pick]) -> Value {
        let ty = registers[0].ty;
        in_turn(registers, picks, |result, next, lanes| {
            let index = |pick: &Pick| Value::int(ty.element().ints(ty.bits), pick.source as u32 * ty.lanes + pick.lane);
            self.pick_from(&[result, next], &Value::vector(&lanes.iter().map(index).collect::<Vec<_>>()))
        })
    }

    fn blend_in_turn(&mut self, registers: &[Value], picks: &[Pick]) -> Value {
        in_turn(registers, picks, |result, next, lanes| self.code.shuffle(&[result, next], lanes))
    }
}

/// Fills a register with `picks` of `registers`, by having `merge` pick from the result so far and each next one.
fn in_turn(registers: &[Value], picks: &[Pick], mut merge: impl FnMut(Value, Value, &[Pick]) -> Value) -> Value {
    let mut result = registers[0].clone();
    for (step, next) in registers.iter().enumerate().skip(usize::from(registers.len() > 1)) {
        let of_two = |(lane, pick): (u32, &Pick)| match pick.source {
            source if source == step => Pick { source: 1, lane: pick.lane },
            _ if step <= 1 => Pick { source: 0, lane: pick.lane },
            _ => Pick { source: 0, lane },
        };
        let lanes: Vec<_> = (0..result.ty.lanes).zip(picks.iter().cycle()).map(of_two).collect();
        result = merge(result, next.clone(), &lanes);
    }
    result
}

/// Whether a shuffle takes every third lane of one vector, or interleaves three.
fn is_plain(sources: &[Value], picks: &[Pick]) -> bool {
    let all = Pick::all(sources);
    let position = |pick: &Pick| all.iter().position(|each| each == pick).unwrap_or(0);
    let steps_by =
        |gap: usize, step: usize| picks.windows(gap + 1).all(|run| position(&run[gap]) == position(&run[0]) + step);
    sources.len() == 1 && steps_by(1, CHANNELS) || picks.len() == all.len() && steps_by(CHANNELS, 1)
}

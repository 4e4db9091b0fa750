//! Gathers by AVX-512's permutes, which pick each lane from anywhere in two registers.
//!
//! A gather costs a load and two shuffles for each lane. If all that it reads fits in a few registers, it is far cheaper
//! to load those whole and pick from them. That is so for a small *table*, such as a tone curve, and for a *window* of
//! a row that is being resampled, whose width is known only as the code runs.

use std::ops::Range;

use kallitype_ir::{Expr, Op, Symbol, Type, WordGather};

use super::Emitter;
use super::memory::{MOST_TERMS, split_offset};
use super::value::{Ty, Value};
use super::words::in_32_bits;

pub(super) const REGISTER_BITS: u32 = 512;
/// Fewer lanes are as quickly loaded one by one.
const FEWEST_LANES: u16 = 8;
/// A table may have as many registers as one permute has lanes to spare the loads of, up to this.
const MOST_TABLE_REGISTERS: u32 = 32;
/// The widths of window that are tried, in registers.
const WINDOWS: [u32; 2] = [2, 4];
/// Taller indices are not searched for a bound on their window, since that walk shares no work.
const MOST_RISING_HEIGHT: u32 = 16;

/// The elements of `buffer` at `start + indices`.
struct Gather<'a> {
    buffer: &'a Symbol,
    /// The elements' bits, as many as fill a register.
    register: Type,
    /// An offset.
    start: Expr,
    indices: &'a Expr,
}

impl Emitter<'_> {
    /// The bits that a gather reads, if permutes can pick them.
    pub(super) fn gather_by_permutes(&mut self, buffer: &Symbol, ty: Type, offset: &Expr) -> Option<Value> {
        let bits = 8 * ty.bytes() as u32;
        if ty.lanes < FEWEST_LANES || bits < self.machine.narrowest_permuted_lane || ty.element() == Type::HANDLE {
            return None;
        }
        // A wide load of what has just been stored piece by piece would have to wait for it.
        if self.counters.is_empty() || self.code.loop_writes(buffer) {
            return None;
        }
        let mut terms = Vec::new();
        let indices = split_offset(offset, &mut terms, &mut { MOST_TERMS }).filter(|each| each.ty().bits <= 32)?;
        let start = terms.iter().fold(Expr::int(Type::OFFSET, 0), |sum, term| plus(&sum, term));
        let element = if ty.is_bool() { Type::U8 } else { ty };
        let gather = Gather { buffer, register: element.with_lanes((REGISTER_BITS / bits) as u16), start, indices };
        self.look_up_in_table(&gather).or_else(|| self.gather_from_window(&gather, ty, offset))
    }

    fn look_up_in_table(&mut self, gather: &Gather) -> Option<Value> {
        let range = self.ranges.of(gather.indices);
        let per_register = u32::from(gather.register.lanes);
        let lanes = u32::from(gather.indices.ty().lanes).min(per_register);
        let count = u32::try_from(range.high - range.low + 1).ok()?.div_ceil(per_register);
        let valid = self.size_of(gather.buffer)?.offsets;
        if count > lanes.min(MOST_TABLE_REGISTERS) || count > WINDOWS[1] && !self.is_invariant(&gather.start) {
            return None;
        }
        // The range of the indices can be wider than the buffer, so the table is loaded under a mask.
        let start = plus(&gather.start, &Expr::int(Type::OFFSET, range.low));
        let position_in_table = |offset: &Expr| {
            let [least, most] = [0, count * per_register].map(|end| Expr::int(Type::OFFSET, end));
            let position = Expr::binary(Op::Sub, offset, &start);
            Expr::binary(Op::Max, &Expr::binary(Op::Min, &position, &most), &least).cast(Type::U16)
        };
        let first = position_in_table(&valid.min);
        let past = position_in_table(&plus(&valid.max, &Expr::index(1)));
        let registers = self.load_registers(gather, &start, count, |positions| {
            let lanes = positions.ty().lanes;
            let after_first = Expr::binary(Op::Sub, positions, &first.broadcast(lanes));
            Expr::binary(Op::Lt, &after_first, &Expr::binary(Op::Sub, &past, &first).broadcast(lanes))
        });
        let indices = self.expr(gather.indices);
        let indices = if range.low == 0 { indices } else { self.code.with_int("sub", &indices, range.low) };
        Some(self.pick_from(&registers, &indices))
    }

    /// Takes the first and last lanes for the ends of a window, and checks that the others are between them.
    fn gather_from_window(&mut self, gather: &Gather, ty: Type, offset: &Expr) -> Option<Value> {
        if !(follows_the_lanes(gather.indices) || self.is_invariant(gather.indices)) || gather.indices.ty().bits != 32 {
            return None;
        }
        let per_register = gather.register.lanes;
        let mut pieces = Vec::new();
        for start in (0..ty.lanes).step_by(per_register.into()) {
            let lanes = start..ty.lanes.min(start + per_register);
            let piece =
                Gather { indices: &slice(gather.indices, lanes.clone()), start: gather.start.clone(), ..*gather };
            if let Some(count) = registers_for(gather.indices, &lanes, 1, gather.register) {
                pieces.push(self.pick_from_window(&piece, &Window::of(piece.indices, 1), count));
                continue;
            }
            let scattered = if ty.lanes <= per_register { offset.clone() } else { piece.offsets() };
            pieces.push(self.try_windows(&piece, &WINDOWS, ty.with_lanes(lanes.len() as u16), &scattered));
        }
        Some(self.code.concat(&pieces))
    }

    /// As [`Self::gather_from_window`], for the words that start at each lane's element.
    pub(super) fn words_by_permutes(&mut self, words: &WordGather) -> Option<Value> {
        let bits = u32::from(words.element.bits);
        let mut terms = Vec::new();
        let varying = split_offset(words.starts, &mut terms, &mut { MOST_TERMS })?;
        let is_along_a_row = follows_the_lanes(varying) && !has_unknown_stride(varying);
        if bits < self.machine.narrowest_permuted_lane || !is_along_a_row || self.code.loop_writes(words.buffer) {
            return None;
        }
        let indices = &in_32_bits(varying);
        let start = terms.iter().fold(Expr::int(Type::OFFSET, 0), |sum, term| plus(&sum, term));
        let register = words.element.with_lanes((REGISTER_BITS / bits) as u16);
        let per_register = (REGISTER_BITS / Ty::I32.bits) as u16;
        let mut pieces = Vec::new();
        for first in (0..indices.ty().lanes).step_by(per_register.into()) {
            let indices = &slice(indices, first..indices.ty().lanes.min(first + per_register));
            if !indices.ty().is_vector() {
                return None;
            }
            let piece = Gather { buffer: words.buffer, register, start: start.clone(), indices };
            let lanes = first..first + indices.ty().lanes;
            let starts = &slice(words.starts, lanes.clone());
            let words = &WordGather { starts, ..*words };
            pieces.push(match registers_for(varying, &lanes, words.count, register) {
                Some(count) => self.pick_words(&piece, words, &slice(starts, 0..1).cast(Type::OFFSET), count),
                None => self.words_from_window(&piece, words),
            });
        }
        Some(self.code.concat(&pieces))
    }

    fn words_from_window(&mut self, gather: &Gather, words: &WordGather) -> Value {
        let window = Window::of(gather.indices, words.count);
        // The indices have only their low bits, which is enough if the whole offsets have no others.
        let is_small = self.size_of(words.buffer).map_or(Expr::bool(false), |size| size.is_small);
        let is_small = self.expr(&is_small);
        let fits = self.fits_window(gather, &window, WINDOWS[0]);
        let fits = self.code.binary("and", &fits, &is_small);
        let first = Expr::binary(Op::Add, &gather.start.cast(Type::I32), &window.first).cast(Type::OFFSET);
        let near = self.reading_arm(|this| vec![this.pick_words(gather, words, &first, WINDOWS[0])]);
        let far = self.reading_arm(|this| vec![this.words_by_loads(words)]);
        self.code.branch(&fits, "", near, far).remove(0)
    }

    /// From the `count` registers that start at the offset `first`.
    fn pick_words(&mut self, gather: &Gather, words: &WordGather, first: &Expr, count: u32) -> Value {
        let window = Window::of(gather.indices, words.count);
        let registers = self.load_window(gather, &window, first, count);
        // Each element of a word gets the word's position, plus its own within it.
        let bits = u32::from(words.element.bits);
        let spread = |of: &dyn Fn(u32) -> u32| {
            (0..u32::from(words.per_word())).map(|place| of(place) << (place * bits)).sum::<u32>()
        };
        let positions = self.expr(&window.positions);
        let repeated = self.code.with_int("mul", &positions, spread(&|_| 1));
        let positions = self.code.with_int("add", &repeated, spread(&|place| place));
        let elements = Ty::int(bits).with_lanes(positions.ty.lanes * u32::from(words.per_word()));
        let indices = self.code.convert("bitcast", &positions, elements);
        let picked = self.pick_from(&registers, &indices);
        self.code.convert("bitcast", &picked, positions.ty)
    }

    /// Whether `count` registers hold all of a window.
    fn fits_window(&mut self, gather: &Gather, window: &Window, count: u32) -> Value {
        let lanes = window.positions.ty().lanes;
        let are_between = self.expr(&Expr::binary(Op::Le, &window.positions, &window.span.broadcast(lanes)));
        let all_between = self.code.reduce("and", &are_between);
        let room = Expr::int(Type::U32, count * u32::from(gather.register.lanes) - u32::from(window.width));
        let is_narrow = self.expr(&Expr::binary(Op::Le, &window.span, &room));
        self.code.binary("and", &all_between, &is_narrow)
    }

    /// What lies between two elements of a buffer can be read.
    fn load_window(&mut self, gather: &Gather, window: &Window, first: &Expr, count: u32) -> Vec<Value> {
        let position = Type::uint(gather.register.bits.min(16));
        let last = Expr::binary(Op::Add, &window.span, &Expr::int(Type::U32, window.width - 1)).cast(position);
        self.load_registers(gather, first, count, |positions| {
            Expr::binary(Op::Le, &positions.cast(position), &last.broadcast(positions.ty().lanes))
        })
    }

    /// Picks from the first of `windows` that is wide enough, or else gathers from `offsets`.
    fn try_windows(&mut self, gather: &Gather, windows: &[u32], ty: Type, offsets: &Expr) -> Value {
        let Some((&count, wider)) = windows.split_first().filter(|_| ty.is_vector()) else {
            return self.plain_gather(gather.buffer, ty, offsets);
        };
        let window = Window::of(gather.indices, 1);
        let fits = self.fits_window(gather, &window, count);
        let near = self.reading_arm(|this| vec![this.pick_from_window(gather, &window, count)]);
        let far = self.reading_arm(|this| vec![this.try_windows(gather, wider, ty, offsets)]);
        self.code.branch(&fits, "", near, far).remove(0)
    }

    fn pick_from_window(&mut self, gather: &Gather, window: &Window, count: u32) -> Value {
        let registers = self.load_window(gather, window, &plus(&gather.start, &window.first), count);
        let positions = self.expr(&window.positions);
        self.pick_from(&registers, &positions)
    }

    /// `count` registers from the offset `start` on, of the elements whose positions pass `is_valid`.
    fn load_registers(
        &mut self,
        gather: &Gather,
        start: &Expr,
        count: u32,
        is_valid: impl Fn(&Expr) -> Expr,
    ) -> Vec<Value> {
        let lanes = gather.register.lanes;
        let mut registers = Vec::new();
        for first in (0..u64::from(count)).map(|register| register * u64::from(lanes)) {
            let positions =
                Expr::new(Type::U16.with_lanes(lanes), Op::Lanes((first..first + u64::from(lanes)).collect()), []);
            let load = Op::Load { buffer: gather.buffer.clone(), align: 0 };
            let offset = plus(start, &Expr::int(Type::OFFSET, first));
            registers.push(self.expr(&Expr::new(gather.register, load, [offset, is_valid(&positions)])));
        }
        registers
    }

    /// The lanes of `registers`, laid end to end, at the unsigned `indices`.
    pub(super) fn pick_from(&mut self, registers: &[Value], indices: &Value) -> Value {
        let ty = registers[0].ty;
        let integers = ty.ints(ty.bits);
        let suffix = ["qi", "hi", "d", "q"][(ty.bits / 8).ilog2() as usize];
        let name = format!("x86.avx512.vpermi2var.{suffix}.512");
        let registers: Vec<_> = registers.iter().map(|each| self.code.convert("bitcast", each, integers)).collect();
        self.code.piecewise(ty.lanes, &[indices], |code, indices| {
            let mut within_pair = code.resize(indices[0], ty.bits, false);
            if indices[0].is_constant() {
                // The empty assembly hides them: LLVM 22 picks wrong lanes when it narrows a permute that it can read.
                let hidden = format!(r#"call {integers} asm "", "=v,0"({within_pair}) nounwind memory(none)"#);
                within_pair = code.pure(integers, hidden);
            }
            let pick =
                |pair: &[Value]| code.intrinsic(integers, &name, &[&pair[0], &within_pair, &pair[pair.len() - 1]]);
            let mut choices: Vec<Value> = registers.chunks(2).map(pick).collect();
            // Each further bit of the index halves the choices.
            let mut bit = 1;
            while choices.len() > 1 {
                let pair = code.with_int("lshr", indices[0], (2 * ty.lanes).ilog2());
                let pair = code.resize(&pair, ty.bits, false);
                let is_odd = code.with_int("and", &pair, bit);
                let is_odd = code.compare_int("ne", &is_odd, 0);
                choices = choices.chunks(2).map(|two| code.select(&is_odd, &two[two.len() - 1], &two[0])).collect();
                bit *= 2;
            }
            code.convert("bitcast", &choices[0], ty)
        })
    }

    fn is_invariant(&mut self, expr: &Expr) -> bool {
        let value = self.expr(expr);
        self.code.loop_depth(&value) < self.counters.len()
    }
}

/// The stretch of a row from the element of a gather's first lane to that of its last.
struct Window {
    first: Expr,
    /// How far each lane's element, and the last lane's, are after the first's. Any before it count as very far.
    positions: Expr,
    span: Expr,
    /// How many elements each lane reads.
    width: u16,
}

impl Window {
    fn of(indices: &Expr, width: u16) -> Self {
        let [first, last] = [0, indices.ty().lanes - 1].map(|lane| slice(indices, lane..lane + 1));
        let distance =
            |to: &Expr| Expr::binary(Op::Sub, &to.cast(Type::U32), &first.cast(Type::U32).broadcast(to.ty().lanes));
        Self { positions: distance(indices), span: distance(&last), first, width }
    }
}

impl Gather<'_> {
    fn offsets(&self) -> Expr {
        Expr::binary(Op::Add, &self.start.broadcast(self.indices.ty().lanes), &self.indices.cast(Type::OFFSET))
    }
}

fn plus(offset: &Expr, term: &Expr) -> Expr {
    Expr::binary(Op::Add, offset, &term.cast(Type::OFFSET))
}

fn slice(vector: &Expr, lanes: Range<u16>) -> Expr {
    let ty = vector.ty().with_lanes(lanes.len() as u16);
    if ty == vector.ty() {
        vector.clone()
    } else {
        Expr::new(ty, Op::Shuffle(lanes.map(u32::from).collect()), [vector.clone()])
    }
}

/// How many registers are sure to hold the window of these lanes, each of which reads `width` elements. That is known
/// for a clamped row, which then needs no test, and no second way to gather.
fn registers_for(indices: &Expr, lanes: &Range<u16>, width: u16, register: Type) -> Option<u32> {
    let count = greatest_rise(indices, lanes)?.checked_add(width.into())?.div_ceil(register.lanes.into());
    // With more than two, the positions of bytes in words would overflow into their neighbours.
    (lanes.len() > 1 && count <= WINDOWS[usize::from(width == 1)].into()).then_some(count as u32)
}

/// The most by which the last of these lanes can exceed the first, if none can be less than the one before it.
fn greatest_rise(indices: &Expr, lanes: &Range<u16>) -> Option<u64> {
    if !indices.ty().is_index() || indices.height() > MOST_RISING_HEIGHT && *indices.op() != Op::Broadcast {
        return None;
    }
    let rise = |operand: &Expr| greatest_rise(operand, lanes);
    let positive = |operand: &Expr| u64::try_from(operand.as_uniform_int()?).ok().filter(|value| *value > 0);
    match indices.parts() {
        (Op::Broadcast, _) => Some(0),
        (Op::Lanes(values), _) => {
            let values: Vec<_> = lanes.clone().map(|lane| values[usize::from(lane)] as i64).collect();
            values.is_sorted().then(|| values[values.len() - 1].abs_diff(values[0]))
        }
        (Op::Cast, [a]) if a.ty().bits <= indices.ty().bits => rise(a),
        (Op::Add, [a, b]) => rise(a)?.checked_add(rise(b)?),
        (Op::Sub, [a, b]) if rise(b) == Some(0) => rise(a),
        (Op::Min | Op::Max, [a, b]) => Some(rise(a)?.max(rise(b)?)),
        (Op::Mul, [a, b]) => rise(a)?.checked_mul(positive(b)?),
        (Op::Div, [a, b]) => Some(rise(a)?.div_ceil(positive(b)?)),
        _ => None,
    }
}

/// Whether indices are computed from the number of each lane, and not only from what was loaded.
fn follows_the_lanes(indices: &Expr) -> bool {
    let mut found = false;
    indices.visit(|node| {
        found |= matches!(node.op(), Op::Lanes(_));
        node.ty().is_vector() && !matches!(node.op(), Op::Load { .. })
    });
    found
}

/// Whether lanes step by a stride that is no constant, and so is that of rows.
fn has_unknown_stride(offsets: &Expr) -> bool {
    offsets.any(|node| {
        let is_constant = |factor: &Expr| factor.as_uniform_int().is_some();
        *node.op() == Op::Mul && node.ty().is_vector() && node.ty().is_index() && !node.args().iter().any(is_constant)
    })
}

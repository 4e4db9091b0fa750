//! Gathers that read side by side, as the taps of an interpolation do, and so can share one wider load for each lane.
//!
//! ```text
//! in[clamp(i)],  in[clamp(i + 1)]     are both shifted out of     the eight bytes at clamp(i)
//! ```
//!
//! Which gathers belong together is only guessed from their offsets. The code tests that each lane is within its word.

use kallitype_ir::{Expr, Op, Symbol, Traits, Type, WordGather};

use super::Emitter;
use super::builder::RARELY;
use super::host::in_bytes;
use super::value::{Ty, Value};
use super::words::in_32_bits;

const WIDEST_WORD_BYTES: i64 = 8;
/// With fewer lanes, the test costs as much as the loads that it saves.
const FEWEST_LANES: u16 = 4;
/// These bound the search, which compares each pair of gathers and shares no work.
const MOST_GATHERS: usize = 256;
const MOST_DEPTH: u32 = 12;

/// For each lane, `count` elements from `starts` on.
#[derive(Clone)]
pub struct Gathered {
    buffer: Symbol,
    element: Type,
    starts: Expr,
    count: i64,
}

/// What the gathers of a group are shifted out of.
struct Word {
    starts: Expr,
    ty: Type,
}

impl Gathered {
    pub fn of(expr: &Expr) -> Option<Self> {
        let (buffer, element, starts, count) = match (WordGather::of(expr), expr.parts()) {
            (Some(words), _) => (words.buffer, words.element, words.starts, words.count),
            (None, (Op::Load { buffer, .. }, [starts])) => (buffer, expr.ty().element(), starts, 1),
            _ => return None,
        };
        let is_number = !element.is_bool() && element != Type::HANDLE;
        (is_number && starts.ty().lanes >= FEWEST_LANES).then(|| Self {
            buffer: buffer.clone(),
            element,
            starts: starts.clone(),
            count: count.into(),
        })
    }

    /// The gathers that a statement's value has.
    pub fn all_in(value: &Expr) -> Vec<Self> {
        let mut all = Vec::new();
        value.visit(|node| {
            all.extend(Self::of(node));
            node.has(Traits::READ) && all.len() < MOST_GATHERS
        });
        all
    }

    /// The word that this shares with some of `others`. Words are filled from the first of a row of neighbours on.
    fn shared_word(&self, others: &[Self]) -> Option<Word> {
        let is_alike = |other: &&Self| other.buffer == self.buffer && other.element == self.element;
        let placed = |other: &'_ Self| Some((distance(&self.starts, &other.starts, MOST_DEPTH)?, other.clone()));
        let mut row: Vec<_> = others.iter().filter(is_alike).filter_map(placed).collect();
        row.sort_by_key(|(position, _)| *position);
        let mut rest = &row[..];
        while let Some((first, leader)) = rest.first() {
            let end = |(position, each): &(i64, Self)| (position - first + each.count) * self.element.bytes() as i64;
            let (group, later) = rest.split_at(rest.iter().take_while(|each| end(each) <= WIDEST_WORD_BYTES).count());
            let (last, _) = group.last()?;
            if *last >= 0 {
                let ty = if group.iter().all(|each| end(each) <= 4) { Type::U32 } else { Type::U64 };
                return (last > first).then(|| Word { starts: leader.starts.clone(), ty });
            }
            rest = later;
        }
        None
    }
}

/// How far `to` is past `from` wherever no clamp applies, if the two differ only by small constants.
fn distance(from: &Expr, to: &Expr, depth: u32) -> Option<i64> {
    let small = |number: i128| i16::try_from(number).ok().map(i64::from);
    if from == to {
        return Some(0);
    } else if from.ty() != to.ty() {
        return None;
    } else if let Some((from, to)) = from.as_uniform_int().zip(to.as_uniform_int()) {
        return small(to - from);
    }
    let inner = |from: &Expr, to: &Expr| distance(from, to, depth.checked_sub(1)?);
    let found = match (from.parts(), to.parts()) {
        (_, (Op::Add, [rest, term])) if let Some(term) = term.as_uniform_int() => inner(from, rest)? + small(term)?,
        ((Op::Add, [rest, term]), _) if let Some(term) = term.as_uniform_int() => inner(rest, to)? - small(term)?,
        ((Op::Add, [a, b]), (Op::Add, [c, d])) => inner(a, c)? + inner(b, d)?,
        ((Op::Min, [a, b]), (Op::Min, [c, d])) | ((Op::Max, [a, b]), (Op::Max, [c, d])) => {
            inner(b, d).filter(|shift| shift.abs() < WIDEST_WORD_BYTES).and(inner(a, c))?
        }
        ((Op::Mul, [a, b]), (Op::Mul, [c, d])) if b == d => inner(a, c)? * small(b.as_uniform_int()?)?,
        ((Op::Cast, [a]), (Op::Cast, [c])) | ((Op::Broadcast, [a]), (Op::Broadcast, [c])) => inner(a, c)?,
        _ => return None,
    };
    small(found.into())
}

impl Emitter<'_> {
    /// The bits of a gather or a [`WordGather`], if it has neighbours. Any bits of a word past its elements are junk.
    pub(super) fn gather_with_neighbours(&mut self, expr: &Expr) -> Option<Value> {
        let gather = Gathered::of(expr)?;
        let size = self.size_of(&gather.buffer)?;
        let word = gather.shared_word(self.statement_gathers())?;
        let lanes = gather.starts.ty().lanes;
        let per_word = (word.ty.bytes() / gather.element.bytes()) as i64;
        // The last word of the buffer must not reach past its end, so it starts early.
        let last_start = Expr::binary(Op::Sub, &size.offsets.max, &Expr::int(Type::OFFSET, per_word - 1));
        let holds_a_word = Expr::binary(Op::Le, &size.offsets.min, &last_start);
        let is_usual = self.expr(&Expr::binary(Op::And, &size.is_small, &holds_a_word));
        let start = Expr::binary(Op::Min, &in_32_bits(&word.starts), &last_start.cast(Type::I32).broadcast(lanes));
        let words = self.shared_words(&gather, &start, word.ty, &is_usual);

        let lead = self.expr(&Expr::binary(Op::Sub, &in_32_bits(&gather.starts), &start));
        let is_within = self.code.compare_int("ule", &lead, per_word - gather.count);
        let all_within = self.code.reduce("and", &is_within);
        let fits = self.code.binary("and", &all_within, &is_usual);
        let result = in_bytes(Self::lane_ty(expr.ty()));
        let quick = self.reading_arm(|this| {
            let lead = this.code.with_int("shl", &lead, gather.element.bits.ilog2());
            let lead = this.code.resize(&lead, words.ty.bits, false);
            let shifted = this.code.binary("lshr", &words, &lead);
            let bits = this.code.resize(&shifted, result.bits, false);
            vec![this.code.convert("bitcast", &bits, result)]
        });
        let slow = self.reading_arm(|this| {
            let elements = this.gather_in_a_loop(if *expr.op() == Op::Reinterpret { &expr.args()[0] } else { expr });
            vec![this.code.convert("bitcast", &elements, result)]
        });
        let is_unusual = self.code.with_int("xor", &fits, 1);
        Some(self.code.branch(&is_unusual, RARELY, slow, quick).remove(0))
    }

    /// The words at `start`, which are loaded once for the whole group; zeros unless `is_usual`.
    fn shared_words(&mut self, gather: &Gathered, start: &Expr, word: Type, is_usual: &Value) -> Value {
        let word = word.with_lanes(start.ty().lanes);
        // No real load is of another type than its buffer's, or has an odd alignment.
        let key = Expr::new(word, Op::Load { buffer: gather.buffer.clone(), align: u16::MAX }, [start.clone()]);
        if let Some(known) = self.reads.get(&key) {
            return known.clone();
        }
        let offsets = self.expr(start);
        let offsets = self.operand(offsets, start.ty());
        let wide = Ty::int(word.bits.into());
        let load = self.reading_arm(|this| vec![this.gather_as(&gather.buffer, gather.element, &offsets, wide)]);
        let skip = self.code.empty_arm(vec![Value::zero(Self::lane_ty(word))]);
        let is_unusual = self.code.with_int("xor", is_usual, 1);
        let words = self.code.branch(&is_unusual, RARELY, skip, load).remove(0);
        self.reads.insert(key, words.clone());
        words
    }

    fn statement_gathers(&mut self) -> &[Gathered] {
        if let Some(value) = self.unsurveyed_value.take() {
            self.gathers = Gathered::all_in(&value);
        }
        &self.gathers
    }
}

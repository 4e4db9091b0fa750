//! Guesses, from their offsets, which gathers of a statement read side by side.

use kallitype_ir::{Expr, Op, Symbol, Traits, Type, WordGather};

const WIDEST_WORD_BYTES: i64 = 8;
/// With fewer lanes, the test costs as much as the loads that it saves.
const FEWEST_LANES: u16 = 4;
/// These bound the search, which compares each pair of gathers and shares no work.
const MOST_GATHERS: usize = 256;
const MOST_DEPTH: u32 = 12;

/// For each lane, `count` elements from `starts` on.
#[derive(Clone)]
pub struct Gathered {
    pub buffer: Symbol,
    pub element: Type,
    pub starts: Expr,
    pub count: i64,
}

/// What the gathers of a group are shifted out of.
pub struct Word {
    pub starts: Expr,
    pub ty: Type,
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
    pub fn shared_word(&self, others: &[Self]) -> Option<Word> {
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

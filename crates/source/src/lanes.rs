//! Splits vector expressions into pieces that a language can hold.
//!
//! A GPU thread has no vector unit, so each piece is a scalar. All that is worth keeping whole there is an aligned
//! load, from which a lane is then picked by a `Shuffle`. On the host a piece fills at most one register, because C
//! compilers do badly with longer vectors. A `Shuffle` there has scalars, one vector, or two of the same type.
//!
//! ```text
//! a[x; 8] + 1     becomes, with 4 lanes to a register,     a[x; 4] + 1   and   a[x + 4; 4] + 1
//! ```

use kallitype_ir::{Code, Expr, ExprMap, MathFn, Op, Symbol, Type, deep};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
pub struct Registers {
    pub bytes: u16,
    /// Spells out a compound operation. That comes first, as its parts may be wider than it is.
    pub expansion: fn(&Expr) -> Option<Expr>,
}

#[derive(Default)]
pub struct Lanes {
    /// Only on the host.
    pub registers: Option<Registers>,
    /// The buffers of a GPU that can be read and written several elements at a time.
    pub wide_buffers: FxHashSet<Symbol>,
    variables: FxHashMap<(Symbol, u16), Symbol>,
    expanded: ExprMap<Expr>,
    done: FxHashMap<(Expr, Piece), Expr>,
}

/// Consecutive lanes of a vector.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Piece {
    pub first: u16,
    pub count: u16,
}

/// One lane of the value of a piece.
#[derive(Clone)]
struct Pick {
    source: Expr,
    lane: u16,
}

/// The offset `lane` elements after `offset`.
fn after(offset: &Expr, lane: u16) -> Expr {
    if lane == 0 { offset.clone() } else { Expr::binary(Op::Add, offset, &Expr::int(offset.ty(), lane)) }
}

/// Cuts a vector up. The lengths are powers of two, like `widest`, and never grow.
pub fn pieces(lanes: u16, widest: u16) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut first = 0;
    while first < lanes {
        let count = widest.min(1 << (lanes - first).ilog2());
        pieces.push(Piece { first, count });
        first += count;
    }
    pieces
}

impl Lanes {
    /// How many elements at a time an unmasked access of consecutive elements can move.
    pub fn width(&self, buffer: &Symbol, ty: Type, align: u16) -> u16 {
        if let Some(registers) = self.registers {
            return registers.bytes / ty.bytes() as u16;
        }
        let aligned = (align.min(16) / ty.bytes() as u16).max(1);
        if self.wide_buffers.contains(buffer) { aligned.min(1 << ty.lanes.trailing_zeros()) } else { 1 }
    }

    /// The type of a lane. On the host an index wraps, and has 64 bits unless it is in a vector.
    fn element(&self, ty: Type) -> Type {
        match self.registers {
            Some(_) if ty.is_index() => Type::int(if ty.is_vector() { ty.bits } else { 64 }),
            _ => ty.element(),
        }
    }

    /// The most lanes of `expr` that are computed at once.
    fn widest(&self, expr: &Expr) -> u16 {
        let Some(registers) = self.registers else { return 1 };
        let ty = expr.ty();
        let bytes = match expr.parts() {
            // Such offsets are for gathers, which take them one by one.
            _ if ty.element() == Type::OFFSET => return 1,
            (Op::Extern(_) | Op::Math(MathFn::Sqrt | MathFn::Pow | MathFn::Fma), _) => return 1,
            (Op::PopCount | Op::LeadingZeros | Op::TrailingZeros, _) => return 1,
            (Op::Load { .. }, [offset, mask @ ..]) if offset.ty().is_vector() || !mask.is_empty() => return 1,
            (Op::Reinterpret, [value]) if value.ty().lanes != ty.lanes => return 1,
            (Op::Var(_), _) if ty.is_bool() => 4,
            (_, args) => {
                args.iter().map(Expr::ty).filter(|of| of.is_vector()).map(Type::bytes).fold(ty.bytes(), usize::max)
            }
        };
        registers.bytes / bytes as u16
    }

    /// The pieces in which `expr` is computed. One of `bool` must still fit a register as a mask of 32-bit lanes.
    pub fn pieces(&self, expr: &Expr) -> Vec<Piece> {
        let most = self.registers.filter(|_| expr.ty().is_bool()).map_or(u16::MAX, |registers| registers.bytes / 4);
        pieces(expr.ty().lanes, self.widest(expr).min(most))
    }

    /// The variable that stands for the piece of a variable that starts at `lane`.
    fn variable(&mut self, symbol: &Symbol, lane: u16) -> Symbol {
        if lane == 0 {
            return symbol.clone();
        }
        self.variables.entry((symbol.clone(), lane)).or_insert_with(|| Symbol::unique(symbol.name())).clone()
    }

    /// The offset of one lane of a load or store.
    pub fn offset(&mut self, offset: &Expr, lane: u16) -> Expr {
        if offset.ty().is_vector() { self.lane(offset, lane) } else { after(&self.lane(offset, 0), lane) }
    }

    fn lane(&mut self, expr: &Expr, lane: u16) -> Expr {
        self.slice(expr, lane, 1)
    }

    /// `count` lanes of `expr`, from `first` on. A scalar stays one.
    pub fn slice(&mut self, expr: &Expr, first: u16, count: u16) -> Expr {
        let (first, count) = if expr.ty().is_vector() { (first, count) } else { (0, 1) };
        let key = (expr.clone(), Piece { first, count });
        if let Some(done) = self.done.get(&key) {
            return done.clone();
        }
        let expr = &self.expanded(expr);
        let slice = deep(|| {
            if self.is_computed_as(expr, first, count) {
                return self.split(expr, first, count);
            }
            let picks: Vec<_> = (first..first + count).map(|lane| self.pick(expr, lane)).collect();
            shuffled(&picks)
        });
        self.done.insert(key, slice.clone());
        slice
    }

    fn expanded(&mut self, expr: &Expr) -> Expr {
        let Some(Registers { expansion, .. }) = self.registers else { return expr.clone() };
        let expand = || std::iter::successors(Some(expr.clone()), expansion).last().expect("it starts with one");
        self.expanded.entry(expr.clone()).or_insert_with(expand).clone()
    }

    /// Whether these lanes are best computed by themselves, not picked from the pieces of `expr`.
    fn is_computed_as(&self, expr: &Expr, first: u16, count: u16) -> bool {
        let is_cheap = match expr.op() {
            _ if self.registers.is_none() => return true,
            Op::Shuffle(_) | Op::Broadcast | Op::Lanes(_) => return true,
            Op::Var(_) => false,
            Op::Load { .. } => true,
            Op::Cast => count > 1,
            _ => expr.ty().is_bool(),
        };
        is_cheap && count <= self.widest(expr) || self.pieces(expr).contains(&Piece { first, count })
    }

    fn pick(&mut self, expr: &Expr, lane: u16) -> Pick {
        let expr = &self.expanded(expr);
        let piece = self.pieces(expr).into_iter().rfind(|piece| piece.first <= lane).expect("one is at 0");
        Pick { source: self.slice(expr, piece.first, piece.count), lane: lane - piece.first }
    }

    fn split(&mut self, expr: &Expr, lane: u16, count: u16) -> Expr {
        let element = self.element(expr.ty());
        let ty = element.with_lanes(count);
        let lanes = usize::from(lane)..usize::from(lane + count);
        match expr.parts() {
            (Op::Var(symbol), _) => Expr::var(ty, &self.variable(symbol, lane)),
            (Op::Broadcast, [value]) => self.lane(value, 0).cast(element).broadcast(count),
            (Op::Lanes(values), _) => {
                let constant = |bits: &u64| match element.code {
                    Code::Int => Expr::int(element, *bits),
                    _ => Expr::new(element, Op::Const(*bits), []),
                };
                shuffled(&values[lanes].iter().map(|bits| Pick { source: constant(bits), lane: 0 }).collect::<Vec<_>>())
            }
            (Op::Shuffle(picks), sources) => self.shuffle(&picks[lanes], sources, element),
            (Op::Reduce(combiner), [vector]) if self.registers.is_some() && vector.ty().lanes % 2 == 0 => {
                let half = vector.ty().lanes / 2;
                let [low, high] = [0, half].map(|first| {
                    let picks = (first..first + half).map(u32::from).collect();
                    Expr::new(vector.ty().with_lanes(half), Op::Shuffle(picks), [vector.clone()])
                });
                self.lane(&expr.with_args([Expr::binary(combiner.op(), &low, &high)]), 0)
            }
            (Op::Reduce(combiner), [vector]) => {
                let all = (0..vector.ty().lanes).map(|lane| self.lane(vector, lane).cast(ty));
                all.reduce(|total, lane| Expr::binary(combiner.op(), &total, &lane)).expect("a vector has lanes")
            }
            (Op::Reinterpret, [value]) if value.ty().lanes != expr.ty().lanes => self.regroup(value, ty, lane),
            (Op::Reinterpret, [value]) if self.registers.is_some() => {
                let exact = |of: Type| if of.is_index() { Type::int(of.bits) } else { of }.with_lanes(count);
                let value = self.slice(value, lane, count).cast(exact(value.ty()));
                Expr::new(exact(expr.ty()), Op::Reinterpret, [value]).cast(ty)
            }
            (Op::Load { buffer, align }, [offset, mask @ ..]) => {
                let load = Op::Load { buffer: buffer.clone(), align: 0 };
                let whole = mask.is_empty() && !offset.ty().is_vector() && self.registers.is_none();
                let width = if whole { self.width(buffer, expr.ty(), *align) } else { 1 };
                let first = self.offset(offset, lane - lane % width);
                if width == 1 {
                    let args = [first].into_iter().chain(mask.first().map(|mask| self.lane(mask, lane)));
                    return Expr::new(self.in_memory(expr.ty()).with_lanes(count), load, args).cast(ty);
                }
                Expr::new(
                    ty,
                    Op::Shuffle([u32::from(lane % width)].into()),
                    [Expr::new(ty.with_lanes(width), load, [first])],
                )
            }
            (op, args) => Expr::new(ty, op.clone(), args.iter().map(|arg| self.slice(arg, lane, count)))
                .with_strict(expr.is_strict()),
        }
    }

    /// The type of an element of a buffer, where an index has only its own bits.
    pub fn in_memory(&self, ty: Type) -> Type {
        self.element(ty).with_bits(ty.bits)
    }

    fn shuffle(&mut self, picks: &[u32], sources: &[Expr], element: Type) -> Expr {
        let places = |source| (0..Expr::ty(source).lanes).map(move |lane| (source, lane));
        let all: Vec<_> = sources.iter().flat_map(places).collect();
        let picked: Vec<_> = picks.iter().map(|pick| all[*pick as usize]).collect();
        let (source, first) = picked[0];
        if picked.iter().zip(first..).all(|(place, lane)| *place == (source, lane)) {
            return self.slice(source, first, picks.len() as u16).cast(element);
        }
        let picks = picked.iter().map(|(source, lane)| self.pick(source, *lane));
        shuffled(&picks.map(|pick| Pick { source: pick.source.cast(element), ..pick }).collect::<Vec<_>>())
    }

    /// One lane of the bits of `value`, read as little-endian elements of another width.
    fn regroup(&mut self, value: &Expr, ty: Type, lane: u16) -> Expr {
        let from = u32::from(value.ty().bits);
        let to = u32::from(ty.bits);
        let wide = Type::uint(from.max(to) as u8);
        let start = u32::from(lane) * to;
        let pieces = (start / from..(start + to).div_ceil(from)).map(|source| {
            let bits = Expr::new(wide.with_bits(from as u8), Op::Reinterpret, [self.lane(value, source as u16)]);
            let op = if from > to { Op::Shr } else { Op::Shl };
            let distance = (source * from).abs_diff(start);
            Expr::binary(op, &bits.cast(wide), &Expr::int(wide, distance))
        });
        let bits = pieces.reduce(|a, b| Expr::binary(Op::Or, &a, &b)).expect("a lane has bits");
        Expr::new(ty, Op::Reinterpret, [bits.cast(wide.with_bits(ty.bits))])
    }
}

/// The distinct pieces that `picks` come from, in order.
fn sources(picks: &[Pick]) -> Vec<Expr> {
    let mut seen = FxHashSet::default();
    picks.iter().map(|pick| &pick.source).filter(|source| seen.insert(*source)).cloned().collect()
}

/// A vector of the picked lanes, or a scalar if there is just one.
fn shuffled(picks: &[Pick]) -> Expr {
    let count = picks.len() as u16;
    let from = sources(picks);
    let ty = from[0].ty().with_lanes(count);
    let length = from[0].ty().lanes;
    if from.len() == 1 && length == count && picks.iter().zip(0..).all(|(pick, place)| pick.lane == place) {
        return from[0].clone();
    }
    if from.iter().any(|piece| !piece.ty().is_vector()) {
        let scalars = picks.iter().map(|pick| shuffled(std::slice::from_ref(pick)));
        return Expr::new(ty, Op::Shuffle((0..count.into()).collect()), scalars);
    }
    if from.len() <= 2 && from.iter().all(|piece| piece.ty() == from[0].ty()) {
        let place = |pick: &Pick| u32::from(if pick.source == from[0] { pick.lane } else { length + pick.lane });
        return Expr::new(ty, Op::Shuffle(picks.iter().map(place).collect()), from.iter().cloned());
    }
    let (low, high) = picks.split_at(picks.len() / 2);
    if sources(low).len() + sources(high).len() == from.len() {
        let halves = [low, high].map(shuffled);
        return Expr::new(ty, Op::Shuffle((0..count.into()).collect()), halves);
    }
    // Each half of the sources puts its lanes in place, and the two are blended.
    let (early, late) = from.split_at(from.len().div_ceil(2));
    let placed = [early, late].map(|half| {
        let own = |pick: &Pick| {
            if half.contains(&pick.source) { pick.clone() } else { Pick { source: half[0].clone(), lane: 0 } }
        };
        shuffled(&picks.iter().map(own).collect::<Vec<_>>())
    });
    let place = |(pick, lane): (&Pick, u16)| u32::from(if early.contains(&pick.source) { lane } else { count + lane });
    Expr::new(ty, Op::Shuffle(picks.iter().zip(0..).map(place).collect()), placed)
}

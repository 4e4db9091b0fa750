//! Splits vector expressions into one scalar expression for each lane. A GPU thread has no vector unit, so all that
//! is worth keeping whole is an aligned load, from which a lane is then picked by a `Shuffle`.

use kallitype_ir::{Expr, Op, Symbol, Type, deep};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Lanes {
    /// The buffers that can be read and written several elements at a time.
    pub wide_buffers: FxHashSet<Symbol>,
    variables: FxHashMap<(Symbol, u16), Symbol>,
    done: FxHashMap<(Expr, u16), Expr>,
}

/// The offset `lane` elements after `offset`.
pub fn after(offset: &Expr, lane: u16) -> Expr {
    if lane == 0 { offset.clone() } else { Expr::binary(Op::Add, offset, &Expr::int(offset.ty(), lane)) }
}

impl Lanes {
    /// How many elements at a time an unmasked access of consecutive elements can move.
    pub fn width(&self, buffer: &Symbol, ty: Type, align: u16) -> u16 {
        let aligned = (align.min(16) / ty.bytes() as u16).max(1);
        if self.wide_buffers.contains(buffer) { aligned.min(1 << ty.lanes.trailing_zeros()) } else { 1 }
    }

    /// The scalar variable that stands for one lane of a variable.
    pub fn variable(&mut self, symbol: &Symbol, lane: u16) -> Symbol {
        if lane == 0 {
            return symbol.clone();
        }
        self.variables.entry((symbol.clone(), lane)).or_insert_with(|| Symbol::unique(symbol.name())).clone()
    }

    /// The offset of one lane of a load or store.
    pub fn offset(&mut self, offset: &Expr, lane: u16) -> Expr {
        if offset.ty().is_vector() { self.lane(offset, lane) } else { after(&self.lane(offset, 0), lane) }
    }

    /// One lane of `expr`. A scalar is the same in every lane.
    pub fn lane(&mut self, expr: &Expr, lane: u16) -> Expr {
        let key = (expr.clone(), if expr.ty().is_vector() { lane } else { 0 });
        if let Some(done) = self.done.get(&key) {
            return done.clone();
        }
        let scalar = deep(|| self.split(expr, key.1));
        self.done.insert(key, scalar.clone());
        scalar
    }

    fn split(&mut self, expr: &Expr, lane: u16) -> Expr {
        let ty = expr.ty().element();
        match expr.parts() {
            (Op::Var(symbol), _) => Expr::var(ty, &self.variable(symbol, lane)),
            (Op::Broadcast, [value]) => self.lane(value, 0),
            (Op::Lanes(values), _) => Expr::new(ty, Op::Const(values[usize::from(lane)]), []),
            (Op::Shuffle(picks), sources) => {
                let mut all = sources.iter().flat_map(|source| (0..source.ty().lanes).map(move |lane| (source, lane)));
                let (source, lane) = all.nth(picks[usize::from(lane)] as usize).expect("a shuffle picks its own lanes");
                self.lane(source, lane)
            }
            (Op::Reduce(combiner), [vector]) => (1..vector.ty().lanes).fold(self.lane(vector, 0), |total, lane| {
                Expr::binary(combiner.op(), &total, &self.lane(vector, lane))
            }),
            (Op::Reinterpret, [value]) if value.ty().lanes != expr.ty().lanes => self.regroup(value, ty, lane),
            (Op::Load { buffer, align }, [offset, mask @ ..]) => {
                let load = Op::Load { buffer: buffer.clone(), align: 0 };
                let dense = mask.is_empty() && !offset.ty().is_vector();
                let width = if dense { self.width(buffer, expr.ty(), *align) } else { 1 };
                let first = self.offset(offset, lane - lane % width);
                if width == 1 {
                    return Expr::new(ty, load, [first].into_iter().chain(mask.first().map(|m| self.lane(m, lane))));
                }
                Expr::new(
                    ty,
                    Op::Shuffle([u32::from(lane % width)].into()),
                    [Expr::new(ty.with_lanes(width), load, [first])],
                )
            }
            (op, args) => {
                Expr::new(ty, op.clone(), args.iter().map(|arg| self.lane(arg, lane))).with_strict(expr.is_strict())
            }
        }
    }

    /// One lane of the bits of `value`, read as little-endian elements of another width.
    fn regroup(&mut self, value: &Expr, ty: Type, lane: u16) -> Expr {
        let (from, to) = (u32::from(value.ty().bits), u32::from(ty.bits));
        let wide = Type::uint(from.max(to) as u8);
        let start = u32::from(lane) * to;
        let pieces = (start / from..(start + to).div_ceil(from)).map(|source| {
            let bits = Expr::new(wide.with_bits(from as u8), Op::Reinterpret, [self.lane(value, source as u16)]);
            let (op, distance) = (if from > to { Op::Shr } else { Op::Shl }, (source * from).abs_diff(start));
            Expr::binary(op, &bits.cast(wide), &Expr::int(wide, distance))
        });
        let bits = pieces.reduce(|a, b| Expr::binary(Op::Or, &a, &b)).expect("a lane has bits");
        Expr::new(ty, Op::Reinterpret, [bits.cast(wide.with_bits(ty.bits))])
    }
}

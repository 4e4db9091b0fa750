//! A gather of adjacent narrow elements, in a form from which a back end can see that each lane needs only one load.

use crate::{Expr, Op, Symbol, Type};

/// In each lane a `uint32`, whose low end has `count` elements from `starts` on, and whose other bits are zero.
pub struct WordGather<'a> {
    pub buffer: &'a Symbol,
    pub element: Type,
    /// A vector of offsets.
    pub starts: &'a Expr,
    pub count: u16,
}

impl<'a> WordGather<'a> {
    pub fn per_word(&self) -> u16 {
        (Type::U32.bytes() / self.element.bytes()) as u16
    }

    /// An ordinary gather, which reads only those elements.
    pub fn to_expr(&self) -> Expr {
        let words = self.starts.ty().lanes;
        let per_word = self.per_word();
        let lanes = words * per_word;
        let offsets = self.starts.ty().with_lanes(lanes);
        let repeated = Op::Shuffle((0..lanes).map(|lane| u32::from(lane / per_word)).collect());
        let steps = Op::Lanes((0..lanes).map(|lane| u64::from(lane % per_word)).collect());
        let offset =
            Expr::binary(Op::Add, &Expr::new(offsets, repeated, [self.starts.clone()]), &Expr::new(offsets, steps, []));
        let is_read = Op::Lanes((0..lanes).map(|lane| u64::from(lane % per_word < self.count)).collect());
        let mask = (self.count < per_word).then(|| Expr::new(Type::BOOL.with_lanes(lanes), is_read, []));
        let load = Op::Load { buffer: self.buffer.clone(), align: 0 };
        let elements = Expr::new(self.element.with_lanes(lanes), load, [offset].into_iter().chain(mask));
        Expr::new(Type::U32.with_lanes(words), Op::Reinterpret, [elements])
    }

    /// The gather whose [`to_expr`](Self::to_expr) is `expr`.
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let (Op::Reinterpret, [elements]) = expr.parts() else { return None };
        let (Op::Load { buffer, .. }, [offset, ..]) = elements.parts() else { return None };
        let (Op::Add, [repeated, _]) = offset.parts() else { return None };
        let (Op::Shuffle(_), [starts]) = repeated.parts() else { return None };
        let element = elements.ty().element();
        let mut candidates =
            (1..=(Type::U32.bytes() / element.bytes()) as u16).map(|count| Self { buffer, element, starts, count });
        candidates.find(|gather| gather.to_expr() == *expr)
    }
}

//! Moves a narrowing cast inside the operations whose low bits depend only on the low bits of their operands.
//!
//! ```text
//! uint8(int32(a: uint8) + int32(b: uint8) + 1)     becomes     a + b + 1
//! ```

use kallitype_ir::{Expr, Op, Type, deep};
use rustc_hash::FxHashMap;

/// Remembers the low bits of the expressions that it has met.
#[derive(Default)]
pub struct LowBits {
    done: FxHashMap<(Expr, Type), Option<Expr>>,
}

impl LowBits {
    /// The vector `expr` as the narrower `ty`, if nothing wider has to be computed for it.
    pub fn of(&mut self, expr: &Expr, ty: Type) -> Option<Expr> {
        if expr.ty().is_bool() {
            return Some(expr.clone());
        }
        let is_slow_on_bytes = matches!(expr.op(), Op::Mul | Op::Shl);
        if !is_modular(expr, ty.bits) || ty.bits == 8 && is_slow_on_bytes {
            return free_cast(expr, ty);
        }
        let key = (expr.clone(), ty);
        if let Some(done) = self.done.get(&key) {
            return done.clone();
        }
        let operands: Option<Vec<Expr>> = deep(|| expr.args().iter().map(|arg| self.of(arg, ty)).collect());
        let narrow = operands.map(|operands| Expr::new(ty, expr.op().clone(), operands));
        self.done.insert(key, narrow.clone());
        narrow
    }
}

/// Whether the low `bits` of the result depend only on those of the operands.
pub fn is_modular(expr: &Expr, bits: u8) -> bool {
    match expr.parts() {
        (Op::Shl, [_, amount]) => amount.as_uniform_int().is_some_and(|amount| (0..bits.into()).contains(&amount)),
        (op, _) => matches!(op, Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Select),
    }
}

/// The vector `expr` cast to the narrower `ty`, if that takes no more work in vectors than `expr` itself does.
pub fn free_cast(expr: &Expr, ty: Type) -> Option<Expr> {
    match expr.parts() {
        (Op::Broadcast, [scalar]) => {
            let narrow = scalar.cast(ty);
            Some(narrow.fold().unwrap_or(narrow).broadcast(ty.lanes))
        }
        (Op::Lanes(lanes), _) => {
            let wrapped = lanes.iter().map(|lane| ty.wrap((*lane).into()) as u64);
            Some(Expr::new(ty, Op::Lanes(wrapped.collect()), []))
        }
        (Op::Cast, [narrow]) if narrow.ty().is_integer() && narrow.ty().bits <= ty.bits => Some(narrow.cast(ty)),
        _ => None,
    }
}

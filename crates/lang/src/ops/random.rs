//! Random numbers. Each is a hash of the point being defined, so no schedule can change it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use kallitype_ir::{Expr, Op, Result, Symbol, Type, error};

use super::{Operand, convert, mul, reinterpret, shr};
use crate::plan::Definition;

/// Stands for a hash of the variables of the definition that the number is used in, until there is one.
static POINT: LazyLock<Symbol> = LazyLock::new(|| Symbol::unique("random").with_owner(Some(Arc::new(()))));

static NEXT_STREAM: AtomicU32 = AtomicU32::new(1);

/// A moment to go back to, so that a program which defines one pipeline again gets the same random numbers in it.
pub struct RandomMark(u32);

impl RandomMark {
    pub fn now() -> Self {
        Self(NEXT_STREAM.load(Ordering::Relaxed))
    }

    pub fn rewind(&self) {
        NEXT_STREAM.store(self.0, Ordering::Relaxed);
    }
}

pub(crate) fn is_point(symbol: &Symbol) -> bool {
    *symbol == *POINT
}

/// A constant that tells apart calls and definitions.
fn stream() -> Expr {
    Expr::int(Type::U32, NEXT_STREAM.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9))
}

/// Stirs `word` into `state`, with the public-domain "lowbias32" permutation of Chris Wellons.
fn absorb(state: &Expr, word: &Expr) -> Expr {
    let constant = |value: u32| Expr::int(Type::U32, value);
    let fold = |x: Expr, shift| Expr::binary(Op::Xor, &x, &Expr::binary(Op::Shr, &x, &constant(shift)));
    let x = Expr::binary(Op::Add, state, &convert(word, Type::U32));
    let x = Expr::binary(Op::Mul, &fold(x, 16), &constant(0x7feb_352d));
    let x = Expr::binary(Op::Mul, &fold(x, 15), &constant(0x846c_a68b));
    fold(x, 16)
}

/// The outermost variable goes in first, so that its share of the work leaves the inner loops.
pub(crate) fn tie_to_points(definition: &Definition) -> Definition {
    let variables = definition.iterators.iter().rev().map(|iterator| Expr::var(Type::I32, &iterator.symbol));
    let hash = variables.fold(stream(), |state, variable| absorb(&state, &variable));
    let point = [(POINT.clone(), hash)].into_iter().collect();
    definition.map(|expr| expr.substitute(&point))
}

/// Uniform over `uint32`. It differs among calls, definitions, points and seeds, and nothing else changes it.
pub fn random_uint(seed: Option<Operand>) -> Result<Expr> {
    let key = match seed.map(|seed| seed.expr()) {
        None => stream(),
        Some(seed) if matches!(seed.ty(), Type::I32 | Type::U32) => absorb(&stream(), &seed),
        Some(seed) => return Err(error!(Algorithm, "a random seed must be an int32 or uint32, not {}", seed.ty())),
    };
    Ok(absorb(&Expr::var(Type::U32, &POINT), &key))
}

/// Uniform over `int32`.
pub fn random_int(seed: Option<Operand>) -> Result<Expr> {
    reinterpret(Type::I32, random_uint(seed)?)
}

/// A `float32` that is uniform from 0 up to but not including 1.
pub fn random_float(seed: Option<Operand>) -> Result<Expr> {
    mul(shr(random_uint(seed)?, 8)?.cast(Type::I32).cast(Type::F32), 1.0 / f64::from(1 << 24))
}

//! The canonical form of an index: a constant plus multiples of atoms, in which `(x + 3) - x` cancels by construction.

use kallitype_ir::{Expr, Op, Type};
use smallvec::SmallVec;

/// Atoms are whatever is not a sum or a constant multiple. They are sorted from the outermost variable to the
/// innermost, and an atom comes after those that it contains. Arithmetic saturates, so overflow stays huge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub terms: SmallVec<[(Expr, i64); 4]>,
    pub constant: i64,
}

pub(crate) fn order(atom: &Expr) -> (u64, u32, u128) {
    (atom.newest(), atom.height(), atom.fingerprint())
}

pub fn gcd(a: i64, b: i64) -> i64 {
    let mut a = a.unsigned_abs();
    let mut b = b.unsigned_abs();
    while b != 0 {
        a %= b;
        std::mem::swap(&mut a, &mut b);
    }
    a.try_into().unwrap_or(1)
}

impl Linear {
    pub fn constant(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    /// Reads a simplified index.
    pub fn of(expr: &Expr) -> Self {
        match expr.op() {
            Op::Const(bits) => Self::constant(*bits as i64),
            Op::Linear { coefficients, constant } => Self {
                terms: expr.args().iter().cloned().zip(coefficients.iter().copied()).collect(),
                constant: *constant,
            },
            _ => Self { terms: [(expr.clone(), 1)].into_iter().collect(), constant: 0 },
        }
    }

    pub fn difference(a: &Expr, b: &Expr) -> Self {
        Self::of(a).plus(b, -1)
    }

    /// `self + factor × expr`.
    pub fn plus(mut self, expr: &Expr, factor: i64) -> Self {
        let constant = match expr.op() {
            Op::Const(bits) => *bits as i64,
            Op::Linear { coefficients, constant } => {
                for (atom, coefficient) in expr.args().iter().zip(coefficients) {
                    self.add_term(atom, coefficient.saturating_mul(factor));
                }
                *constant
            }
            _ => {
                self.add_term(expr, factor);
                0
            }
        };
        self.shifted(constant.saturating_mul(factor))
    }

    /// `self + factor × other`.
    pub fn plus_linear(mut self, other: &Linear, factor: i64) -> Self {
        for (atom, coefficient) in &other.terms {
            self.add_term(atom, coefficient.saturating_mul(factor));
        }
        self.shifted(other.constant.saturating_mul(factor))
    }

    fn add_term(&mut self, atom: &Expr, coefficient: i64) {
        match self.terms.binary_search_by_key(&order(atom), |(other, _)| order(other)) {
            Ok(at) => {
                self.terms[at].1 = self.terms[at].1.saturating_add(coefficient);
                if self.terms[at].1 == 0 {
                    self.terms.remove(at);
                }
            }
            Err(at) if coefficient != 0 => self.terms.insert(at, (atom.clone(), coefficient)),
            Err(_) => {}
        }
    }

    pub fn shifted(mut self, by: i64) -> Self {
        self.constant = self.constant.saturating_add(by);
        self
    }

    pub fn times(mut self, factor: i64) -> Self {
        if factor == 0 {
            return Self::default();
        }
        for (_, coefficient) in self.terms.iter_mut() {
            *coefficient = coefficient.saturating_mul(factor);
        }
        self.constant = self.constant.saturating_mul(factor);
        self
    }

    /// Divides by a common factor of the coefficients, rounding the constant down.
    pub fn divided(mut self, factor: i64) -> Self {
        for (_, coefficient) in self.terms.iter_mut() {
            *coefficient /= factor;
        }
        self.constant = self.constant.div_euclid(factor);
        self
    }

    /// The greatest common divisor of the coefficients; zero if there are none.
    pub fn content(&self) -> i64 {
        self.terms.iter().fold(0, |so_far, (_, coefficient)| gcd(so_far, *coefficient))
    }

    pub fn coefficient(&self, atom: &Expr) -> i64 {
        self.terms.iter().find(|(other, _)| other == atom).map_or(0, |(_, coefficient)| *coefficient)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The terms that pass `test`, and then the others with the constant.
    pub fn split(&self, mut test: impl FnMut(&Expr, i64) -> bool) -> (Self, Self) {
        let (passed, failed) = self.terms.iter().cloned().partition(|(atom, coefficient)| test(atom, *coefficient));
        (Self { terms: passed, constant: 0 }, Self { terms: failed, constant: self.constant })
    }

    pub fn without(&self, at: usize) -> Self {
        let mut rest = self.clone();
        rest.terms.remove(at);
        rest
    }

    /// Looks through the `Likely` and `Promise` marks on atoms.
    pub fn unmarked(mut self) -> Self {
        while let Some(at) = self.terms.iter().position(|(atom, _)| matches!(atom.op(), Op::Likely | Op::Promise)) {
            let (atom, coefficient) = self.terms.remove(at);
            self = self.plus(&atom.args()[0], coefficient);
        }
        self
    }

    pub fn to_expr(&self, ty: Type) -> Expr {
        match self.terms.as_slice() {
            [] => Expr::int(ty, self.constant),
            [(atom, 1)] if self.constant == 0 => atom.clone(),
            terms => {
                let coefficients = terms.iter().map(|(_, coefficient)| *coefficient).collect();
                let atoms = terms.iter().map(|(atom, _)| atom.clone());
                Expr::new(ty, Op::Linear { coefficients, constant: self.constant }, atoms)
            }
        }
    }

    pub fn to_index(&self) -> Expr {
        self.to_expr(Type::INDEX)
    }
}

/// `a + b`, for simplified indices; likewise [`sub`], [`scale`] and [`offset`].
pub fn add(a: &Expr, b: &Expr) -> Expr {
    Linear::of(a).plus(b, 1).to_expr(a.ty())
}

pub fn sub(a: &Expr, b: &Expr) -> Expr {
    Linear::difference(a, b).to_expr(a.ty())
}

pub fn scale(a: &Expr, factor: i64) -> Expr {
    Linear::of(a).times(factor).to_expr(a.ty())
}

pub fn offset(a: &Expr, by: i64) -> Expr {
    if by == 0 { a.clone() } else { Linear::of(a).shifted(by).to_expr(a.ty()) }
}

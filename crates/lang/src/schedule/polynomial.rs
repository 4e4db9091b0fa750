//! Decides whether an update made of `+`, `-` and `*` is associative, such as a complex or matrix product.
//!
//! The laws are polynomial identities, tested at a few points modulo a prime of 61 bits. Two different polynomials
//! of the degrees allowed here agree at one random point with a chance below 2^-50.

use kallitype_ir::{Expr, ExprMap, Op};

const PRIME: u128 = (1 << 61) - 1;
const MAX_VALUES: usize = 4;
const MAX_STEPS: usize = 256;
const MAX_DEGREE: u32 = 16;
/// A whole number below this is part of the operation, and a larger one is a term.
const CONSTANT_LIMIT: u128 = 256;

/// An operation on tuples, as straight-line code.
pub(super) struct Polynomial {
    steps: Vec<Step>,
    results: Vec<usize>,
    /// For each term, the value of the later tuple that it stands for.
    places: Vec<usize>,
    pub identity: Vec<u128>,
    pub commutative: bool,
}

enum Step {
    Earlier(usize),
    Term(usize),
    Constant(Expr, u128),
    Binary(Op, usize, usize),
}

impl Polynomial {
    /// The operation that takes `old` to `new`. What does not satisfy `reads_old` is a term or a constant.
    pub fn of(old: &[Expr], new: &[Expr], reads_old: impl FnMut(&Expr) -> bool) -> Option<Self> {
        let size = old.len();
        if size > MAX_VALUES || old.iter().any(|value| value.ty() != old[0].ty()) {
            return None;
        }
        let mut reader = Reader { old, reads_old, steps: Vec::new(), terms: 0, visits: 0, known: ExprMap::default() };
        let results = new.iter().map(|expr| Some(reader.step(expr)?.position)).collect::<Option<_>>()?;
        if reader.terms != size {
            return None;
        }
        let mut this = Self { steps: reader.steps, results, places: vec![], identity: vec![], commutative: false };
        let samples = samples(size);
        // Which term stands for which value of the later tuple is not known, so each way is tried.
        for number in 0..size.pow(size as u32) {
            this.places = digits(number, size, size).collect();
            let is_permutation = (0..size).all(|place| this.places.contains(&place));
            if is_permutation
                && this.is_associative(&samples)
                && let Some(identity) = this.find_identity(size, &samples)
            {
                let commutative = samples.iter().all(|[a, b, _]| this.at(a, b) == this.at(b, a));
                return Some(Self { identity, commutative, ..this });
            }
        }
        None
    }

    fn is_associative(&self, samples: &[Sample]) -> bool {
        samples.iter().all(|[a, b, c]| self.at(&self.at(a, b), c) == self.at(a, &self.at(b, c)))
    }

    /// Looks among the tuples of zeros and ones.
    fn find_identity(&self, size: usize, samples: &[Sample]) -> Option<Vec<u128>> {
        let mut candidates =
            (0..1 << size).map(|bits| digits(bits, 2, size).map(|bit| bit as u128).collect::<Vec<_>>());
        candidates.find(|unit| samples.iter().all(|[a, ..]| self.at(a, unit) == *a && self.at(unit, a) == *a))
    }

    pub fn combine(&self, earlier: &[Expr], later: &[Expr]) -> Vec<Expr> {
        self.run(earlier, later, |constant, _| constant.clone(), |op, a, b| Expr::binary(op.clone(), a, b))
    }

    fn at(&self, earlier: &[u128], later: &[u128]) -> Vec<u128> {
        let binary = |op: &Op, a: &u128, b: &u128| match op {
            Op::Add => (a + b) % PRIME,
            Op::Sub => (a + PRIME - b) % PRIME,
            _ => a * b % PRIME,
        };
        self.run(earlier, later, |_, residue| residue, binary)
    }

    fn run<T: Clone>(
        &self,
        earlier: &[T],
        later: &[T],
        constant: impl Fn(&Expr, u128) -> T,
        binary: impl Fn(&Op, &T, &T) -> T,
    ) -> Vec<T> {
        let mut values: Vec<T> = Vec::new();
        for step in &self.steps {
            values.push(match step {
                Step::Earlier(value) => earlier[*value].clone(),
                Step::Term(term) => later[self.places[*term]].clone(),
                Step::Constant(expr, residue) => constant(expr, *residue),
                Step::Binary(op, a, b) => binary(op, &values[*a], &values[*b]),
            });
        }
        self.results.iter().map(|result| values[*result].clone()).collect()
    }
}

/// Three tuples of residues, at which the laws are tested.
type Sample = [Vec<u128>; 3];

/// Arbitrary tuples of `size` values, which are the same on every call.
fn samples(size: usize) -> [Sample; 2] {
    let mut state = 0x9e37_79b9_7f4a_7c15_u128;
    let mut random = || {
        state = (state * state + 0x2545_f491_4f6c_dd1d) % PRIME;
        state
    };
    std::array::from_fn(|_| std::array::from_fn(|_| (0..size).map(|_| random()).collect()))
}

/// The lowest `count` digits of `number`, lowest first.
fn digits(number: usize, base: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count as u32).map(move |place| number / base.pow(place) % base)
}

/// The step that computes an expression, and that expression's degree.
#[derive(Clone, Copy)]
struct Computed {
    position: usize,
    degree: u32,
}

struct Reader<'a, F> {
    old: &'a [Expr],
    reads_old: F,
    steps: Vec<Step>,
    terms: usize,
    visits: usize,
    known: ExprMap<Computed>,
}

impl<F: FnMut(&Expr) -> bool> Reader<'_, F> {
    fn step(&mut self, expr: &Expr) -> Option<Computed> {
        if let Some(known) = self.known.get(expr) {
            return Some(*known);
        }
        self.visits += 1;
        if self.visits > MAX_STEPS {
            return None;
        }
        let whole = expr.as_int().or(expr.as_float().filter(|value| value.fract() == 0.0).map(|value| value as i128));
        let (step, degree) = if let Some(value) = self.old.iter().position(|old| old == expr) {
            (Step::Earlier(value), 1)
        } else if let Some(small) = whole.filter(|whole| whole.unsigned_abs() < CONSTANT_LIMIT) {
            (Step::Constant(expr.clone(), small.rem_euclid(PRIME as i128) as u128), 0)
        } else if !(self.reads_old)(expr) {
            self.terms += 1;
            (Step::Term(self.terms - 1), 1)
        } else if let (op @ (Op::Add | Op::Sub | Op::Mul), [a, b]) = expr.parts() {
            let a = self.step(a)?;
            let b = self.step(b)?;
            let degree = if *op == Op::Mul { a.degree + b.degree } else { a.degree.max(b.degree) };
            (Step::Binary(op.clone(), a.position, b.position), degree)
        } else {
            return None;
        };
        self.steps.push(step);
        let result = Computed { position: self.steps.len() - 1, degree };
        self.known.insert(expr.clone(), result);
        (degree <= MAX_DEGREE).then_some(result)
    }
}

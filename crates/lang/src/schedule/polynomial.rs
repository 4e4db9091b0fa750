//! Decides whether an update made of `+`, `-` and `*` is associative, such as a complex or matrix product.
//!
//! The laws are polynomial identities, tested at a few points modulo a prime of 61 bits. Two different polynomials
//! of the degrees allowed here agree at one random point with a chance below 2^-50.

use kallitype_ir::{Expr, ExprMap, Op};

const PRIME: u128 = (1 << 61) - 1;
const MAX_VALUES: usize = 4;
const MAX_STEPS: usize = 256;
const MAX_DEGREE: u32 = 16;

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
        let results = new.iter().map(|expr| Some(reader.step(expr)?.0)).collect::<Option<_>>()?;
        if reader.terms != size {
            return None;
        }
        let mut this = Self { steps: reader.steps, results, places: vec![], identity: vec![], commutative: false };
        let mut state = 0x9e37_79b9_7f4a_7c15_u128;
        let mut random = || {
            state = (state * state + 0x2545_f491_4f6c_dd1d) % PRIME;
            state
        };
        let points: [[Vec<u128>; 3]; 2] =
            std::array::from_fn(|_| std::array::from_fn(|_| (0..size).map(|_| random()).collect()));
        let digits = |number: usize, base: usize| (0..size as u32).map(move |place| number / base.pow(place) % base);
        for order in 0..size.pow(size as u32) {
            this.places = digits(order, size).collect();
            let associative = (0..size).all(|place| this.places.contains(&place))
                && points.iter().all(|[a, b, c]| this.at(&this.at(a, b), c) == this.at(a, &this.at(b, c)));
            let identity =
                (0..1 << size).map(|bits| digits(bits, 2).map(|bit| bit as u128).collect::<Vec<_>>()).find(|unit| {
                    associative && points.iter().all(|[a, ..]| this.at(a, unit) == *a && this.at(unit, a) == *a)
                });
            if let Some(identity) = identity {
                let commutative = points.iter().all(|[a, b, _]| this.at(a, b) == this.at(b, a));
                return Some(Self { identity, commutative, ..this });
            }
        }
        None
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

struct Reader<'a, F> {
    old: &'a [Expr],
    reads_old: F,
    steps: Vec<Step>,
    terms: usize,
    visits: usize,
    known: ExprMap<(usize, u32)>,
}

impl<F: FnMut(&Expr) -> bool> Reader<'_, F> {
    /// The step that computes `expr`, and its degree.
    fn step(&mut self, expr: &Expr) -> Option<(usize, u32)> {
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
        } else if let Some(small) = whole.filter(|whole| whole.unsigned_abs() < 256) {
            (Step::Constant(expr.clone(), small.rem_euclid(PRIME as i128) as u128), 0)
        } else if !(self.reads_old)(expr) {
            self.terms += 1;
            (Step::Term(self.terms - 1), 1)
        } else if let (op @ (Op::Add | Op::Sub | Op::Mul), [a, b]) = expr.parts() {
            let (a, b) = (self.step(a)?, self.step(b)?);
            (Step::Binary(op.clone(), a.0, b.0), if *op == Op::Mul { a.1 + b.1 } else { a.1.max(b.1) })
        } else {
            return None;
        };
        self.steps.push(step);
        let result = (self.steps.len() - 1, degree);
        self.known.insert(expr.clone(), result);
        (degree <= MAX_DEGREE).then_some(result)
    }
}

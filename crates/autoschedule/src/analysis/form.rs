//! What is known of a number: a linear function of a stage's roots, with slack, between two clamps.

use kallitype_ir::Type;
use smallvec::SmallVec;

use super::span::{SHORT, Span, same};

/// No coordinate is further from zero.
const FAR: f64 = (1u64 << 31) as f64;

/// `Σ coefficient × root + [low, high]`, clamped from `floor` to `ceiling`.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    /// Sorted by root.
    pub terms: SmallVec<[(u8, f64); 2]>,
    pub low: f64,
    pub high: f64,
    pub floor: f64,
    pub ceiling: f64,
    /// As [`Span::drift`].
    pub drift: f64,
    /// Whether the slack or a coefficient depends on the arguments.
    pub is_loose: bool,
    /// Whether it can be anywhere between the clamps, though it seldom is, as under a mirrored boundary.
    pub wraps: bool,
}

impl Form {
    pub fn between(low: f64, high: f64) -> Self {
        let (floor, ceiling, terms) = (f64::NEG_INFINITY, f64::INFINITY, SmallVec::new());
        let known = |end: f64, otherwise: f64| if end.is_nan() { otherwise } else { end };
        let (low, high) = (known(low, floor), known(high, ceiling));
        Self { terms, low, high, floor, ceiling, drift: 0.0, is_loose: false, wraps: false }
    }

    pub fn point(value: f64) -> Self {
        Self::between(value, value)
    }

    pub fn any(ty: Type) -> Self {
        if !ty.is_integer() || ty.bits >= 32 {
            return Self::between(if ty.is_integer() && !ty.is_signed() { 0.0 } else { f64::NAN }, f64::NAN);
        }
        Self::between(ty.range().0 as f64, ty.range().1 as f64)
    }

    pub fn root(root: usize, offset: i64) -> Self {
        Self { terms: [(root as u8, 1.0)].into_iter().collect(), ..Self::point(offset as f64) }
    }

    pub fn coefficient(&self, root: usize) -> f64 {
        self.terms.iter().find(|(each, _)| usize::from(*each) == root).map_or(0.0, |(_, coefficient)| *coefficient)
    }

    /// Whether it has no slack.
    pub fn is_exact(&self) -> bool {
        self.low == self.high && self.low.is_finite()
    }

    pub fn is_clamped(&self) -> bool {
        self.floor.is_finite() || self.ceiling.is_finite()
    }

    /// Its value at the typical sizes, if that is the same at every point.
    pub fn typical(&self) -> Option<f64> {
        (self.terms.is_empty() && self.is_exact()).then_some(self.low)
    }

    pub fn constant(&self) -> Option<f64> {
        self.typical().filter(|_| !self.is_uncertain())
    }

    fn is_uncertain(&self) -> bool {
        self.drift != 0.0 || self.is_loose
    }

    /// The least and greatest values that hold whatever the roots are.
    fn limits(&self) -> (f64, f64) {
        if self.terms.is_empty() { (self.low, self.high) } else { (self.floor, self.ceiling) }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let mut terms = self.terms.clone();
        for (root, coefficient) in &other.terms {
            match terms.binary_search_by_key(root, |term| term.0) {
                Ok(place) => terms[place].1 += coefficient,
                Err(place) => terms.insert(place, (*root, *coefficient)),
            }
        }
        terms.retain(|term| term.1 != 0.0);
        let mut sum = Self::between(self.low + other.low, self.high + other.high);
        if !terms.is_empty() {
            let clamps = Self::between(self.limits().0 + other.limits().0, self.limits().1 + other.limits().1);
            (sum.floor, sum.ceiling) = (clamps.low, clamps.high);
        }
        let drift = if same(self.drift, -other.drift) { 0.0 } else { self.drift + other.drift };
        Self { terms, drift, is_loose: self.is_loose || other.is_loose, wraps: self.wraps || other.wraps, ..sum }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        if factor == 0.0 || !factor.is_finite() {
            return if factor == 0.0 { Self::point(0.0) } else { Self::point(f64::NAN) };
        }
        let ordered = |a: f64, b: f64| if factor > 0.0 { (a * factor, b * factor) } else { (b * factor, a * factor) };
        let ((low, high), (floor, ceiling)) = (ordered(self.low, self.high), ordered(self.floor, self.ceiling));
        let terms = self.terms.iter().map(|(root, coefficient)| (*root, coefficient * factor)).collect();
        Self { terms, low, high, floor, ceiling, drift: self.drift * factor, ..self.clone() }
    }

    pub fn times(&self, other: &Self, roots: &[Span]) -> Self {
        let (varying, factor) = if other.typical().is_some() { (self, other) } else { (other, self) };
        let Some(value) = factor.typical() else {
            let (a, b) = (self.flattened(roots), other.flattened(roots));
            let corners = [a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high];
            let product = Self::between(
                corners.into_iter().fold(f64::NAN, f64::min),
                corners.into_iter().fold(f64::NAN, f64::max),
            );
            return Self { is_loose: a.is_uncertain() || b.is_uncertain(), ..product };
        };
        let mut product = varying.scaled(value);
        product.drift += factor.drift * varying.typical().unwrap_or(1.0);
        product.is_loose |= factor.is_uncertain() && varying.typical().is_none();
        product
    }

    pub fn reciprocal(&self) -> Self {
        if !self.terms.is_empty() || (self.low <= 0.0 && self.high >= 0.0) {
            return Self::point(f64::NAN);
        }
        Self { drift: self.drift, is_loose: self.is_loose, ..Self::between(1.0 / self.high, 1.0 / self.low) }
    }

    /// Whether each term is a multiple of `divisor`, where each root is a multiple of its entry in `multiples`.
    pub fn divides_by(&self, divisor: f64, multiples: &[i64]) -> bool {
        let whole =
            |(root, coefficient): &(u8, f64)| coefficient * multiples[usize::from(*root)] as f64 % divisor == 0.0;
        self.is_exact() && !self.is_uncertain() && !self.is_clamped() && self.terms.iter().all(whole)
    }

    /// A whole number from `below` less to `above` more.
    pub fn rounded(mut self, below: f64, above: f64) -> Self {
        let down = |value: f64| if below > 0.0 { value.floor() } else { value.ceil() };
        let up = |value: f64| if above > 0.0 { value.ceil() } else { value.floor() };
        (self.floor, self.ceiling) = (down(self.floor), up(self.ceiling));
        (self.low, self.high) = match self.typical() {
            Some(value) if below > 0.0 && above > 0.0 => (value.round(), value.round()),
            _ if self.terms.is_empty() => (down(self.low), up(self.high)),
            _ => (self.low - below, self.high + above),
        };
        self
    }

    pub fn least(&self, other: &Self, roots: &[Span]) -> Self {
        let (moving, limit) =
            if other.terms.is_empty() && self.typical().is_none() { (self, other) } else { (other, self) };
        if !moving.terms.is_empty() && limit.typical().is_some() {
            return Self {
                floor: moving.floor.min(limit.low),
                ceiling: moving.ceiling.min(limit.high),
                ..moving.clone()
            };
        }
        if moving.terms != limit.terms {
            return moving.flattened(roots).least(&limit.flattened(roots), roots);
        }
        let (low, high) = (moving.low.min(limit.low), moving.high.min(limit.high));
        let mut least = Self { low, high, ..moving.either(limit, roots) };
        // A limit from the arguments makes a single value uncertain, and a range loose only where it bites.
        if least.typical().is_some() {
            least.is_loose = moving.is_loose || limit.is_loose;
        } else if moving.terms.is_empty() && limit.typical().is_some() {
            least.is_loose = moving.is_uncertain() || (limit.is_uncertain() && limit.high < moving.high);
            least.drift = 0.0;
        }
        least
    }

    pub fn greatest(&self, other: &Self, roots: &[Span]) -> Self {
        self.scaled(-1.0).least(&other.scaled(-1.0), roots).scaled(-1.0)
    }

    pub fn either(&self, other: &Self, roots: &[Span]) -> Self {
        if self.terms != other.terms {
            return self.flattened(roots).either(&other.flattened(roots), roots);
        }
        let together = same(self.drift, other.drift);
        Self {
            terms: self.terms.clone(),
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            floor: self.floor.min(other.floor),
            ceiling: self.ceiling.max(other.ceiling),
            drift: if together { self.drift } else { self.drift.abs() + other.drift.abs() },
            is_loose: self.is_loose || other.is_loose || !together || self.is_clamped() != other.is_clamped(),
            wraps: self.wraps || other.wraps,
        }
    }

    /// All that it can be while the roots run over `roots`.
    pub fn flattened(&self, roots: &[Span]) -> Self {
        if self.terms.is_empty() {
            return self.clone();
        }
        let (low, high) = self.ends(roots);
        let steady =
            |(root, _): &(u8, f64)| roots[usize::from(*root)].is_fixed && roots[usize::from(*root)].is_anchored();
        let within = |end: f64| end.max(self.floor).min(self.ceiling);
        Self {
            is_loose: self.is_uncertain() || !self.terms.iter().all(steady),
            ..Self::between(within(low), within(high))
        }
    }

    fn ends(&self, roots: &[Span]) -> (f64, f64) {
        self.terms.iter().fold((self.low, self.high), |(low, high), (root, coefficient)| {
            let span = &roots[usize::from(*root)];
            let (first, last) = (coefficient * span.min as f64, coefficient * span.max() as f64);
            (low + first.min(last), high + first.max(last))
        })
    }

    /// The coordinates that it takes while the roots run over `roots`.
    pub fn span(&self, roots: &[Span]) -> Span {
        let (mut low, mut high) = self.ends(roots);
        let (mut is_fixed, mut drift) = (!self.is_loose && low > -FAR && high < FAR, self.drift);
        let mut pace = 0.0;
        for (root, coefficient) in &self.terms {
            pace += coefficient * roots[usize::from(*root)].pace;
            is_fixed &= roots[usize::from(*root)].is_fixed;
            drift += coefficient * roots[usize::from(*root)].drift;
        }
        // The compiler finds no constant size for a range between two clamps.
        if self.is_clamped() {
            is_fixed = false;
            (low, high) = (low.max(self.floor).min(self.ceiling), high.max(self.floor).min(self.ceiling));
        }
        let min = (low - 1e-6).ceil().clamp(-FAR, FAR) as i64;
        let max = (high + 1e-6).floor().clamp(-FAR, FAR) as i64;
        // After a division, the length of a range depends on where it starts.
        let longest = if is_fixed && drift != 0.0 { (high - low + 1e-6).floor() as i64 + 1 } else { 1 };
        Span { min, extent: (max - min + 1).max(longest), is_fixed, drift, pace }
    }

    /// Whether one point may need a range that grows with the image.
    pub fn is_far_reaching(&self) -> bool {
        let slack = self.high - self.low;
        self.wraps || self.is_loose && slack > if self.terms.is_empty() { 0.0 } else { SHORT as f64 }
    }

    /// What the compiler has to provide for it, which for a wrapping form is everything between the clamps.
    pub fn required(&self, roots: &[Span]) -> Span {
        if !self.wraps {
            return self.span(roots);
        }
        Self { is_loose: true, ..Self::between(self.floor, self.ceiling) }.span(roots)
    }
}

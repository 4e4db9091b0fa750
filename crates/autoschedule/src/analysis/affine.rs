//! What is known of a number: a linear function of a stage's loop variables, with slack, between two clamps.
//!
//! ```text
//! clamp(x / 2 + 1, 0, 99)      is      0.5 x + [0.5, 1], clamped from 0 to 99
//! ```

use kallitype_ir::Type;
use smallvec::{SmallVec, smallvec};

use super::span::{NEARBY, Span, same_tag};
use super::var_set::{VarId, VarSet};

/// No coordinate is further from zero.
const MAX_COORDINATE: f64 = (1u64 << 31) as f64;
/// Keeps an end that rounding errors have moved just past a whole number from losing that number.
const ROUNDING_MARGIN: f64 = 1e-6;

/// `Σ terms + [low, high]`, clamped from `floor` to `ceiling`.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    /// Sorted by variable.
    pub terms: SmallVec<[Term; 2]>,
    pub low: f64,
    pub high: f64,
    pub floor: f64,
    pub ceiling: f64,
    /// As [`Span::tag`].
    pub tag: f64,
    /// Whether the slack or a coefficient depends on the arguments.
    pub is_loose: bool,
    /// Whether it can be anywhere between the clamps, though it seldom is, as under a mirrored boundary.
    pub wraps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub var: VarId,
    pub coefficient: f64,
}

#[derive(Clone, Copy)]
struct Limits {
    low: f64,
    high: f64,
}

impl Affine {
    pub fn unknown() -> Self {
        Self::between(f64::NEG_INFINITY, f64::INFINITY)
    }

    /// An end that is NaN, as a sum of infinities can be, is unknown.
    pub fn between(low: f64, high: f64) -> Self {
        Self {
            terms: SmallVec::new(),
            low: if low.is_nan() { f64::NEG_INFINITY } else { low },
            high: if high.is_nan() { f64::INFINITY } else { high },
            floor: f64::NEG_INFINITY,
            ceiling: f64::INFINITY,
            tag: 0.0,
            is_loose: false,
            wraps: false,
        }
    }

    pub fn point(value: f64) -> Self {
        Self::between(value, value)
    }

    /// Any value of a type.
    pub fn any(ty: Type) -> Self {
        if ty.is_integer() && ty.bits < 32 {
            let (least, greatest) = ty.range();
            Self::between(least as f64, greatest as f64)
        } else if ty.is_integer() && !ty.is_signed() {
            Self::between(0.0, f64::INFINITY)
        } else {
            Self::unknown()
        }
    }

    /// `var + offset`.
    pub fn var(var: VarId, offset: i64) -> Self {
        Self { terms: smallvec![Term { var, coefficient: 1.0 }], ..Self::point(offset as f64) }
    }

    pub fn coefficient(&self, var: VarId) -> f64 {
        self.terms.iter().find(|term| term.var == var).map_or(0.0, |term| term.coefficient)
    }

    pub fn moves_with(&self, var: VarId) -> bool {
        self.coefficient(var) != 0.0
    }

    pub fn vars(&self) -> VarSet {
        self.terms.iter().fold(VarSet::EMPTY, |vars, term| vars | VarSet::only(term.var))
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
        self.typical().filter(|_| !self.depends_on_arguments())
    }

    fn depends_on_arguments(&self) -> bool {
        self.tag != 0.0 || self.is_loose
    }

    /// The least and greatest values that hold whatever the variables are.
    fn limits(&self) -> Limits {
        if self.terms.is_empty() {
            Limits { low: self.low, high: self.high }
        } else {
            Limits { low: self.floor, high: self.ceiling }
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let mut terms = self.terms.clone();
        for term in &other.terms {
            match terms.binary_search_by_key(&term.var, |own| own.var) {
                Ok(position) => terms[position].coefficient += term.coefficient,
                Err(position) => terms.insert(position, *term),
            }
        }
        terms.retain(|term| term.coefficient != 0.0);
        let mut sum = Self::between(self.low + other.low, self.high + other.high);
        if !terms.is_empty() {
            let clamps =
                Self::between(self.limits().low + other.limits().low, self.limits().high + other.limits().high);
            sum.floor = clamps.low;
            sum.ceiling = clamps.high;
        }
        let tag = if same_tag(self.tag, -other.tag) { 0.0 } else { self.tag + other.tag };
        Self { terms, tag, is_loose: self.is_loose || other.is_loose, wraps: self.wraps || other.wraps, ..sum }
    }

    pub fn negated(&self) -> Self {
        self.scaled(-1.0)
    }

    pub fn scaled(&self, factor: f64) -> Self {
        if factor == 0.0 {
            return Self::point(0.0);
        }
        if !factor.is_finite() {
            return Self::unknown();
        }
        let mut scaled = self.clone();
        for term in &mut scaled.terms {
            term.coefficient *= factor;
        }
        scaled.low *= factor;
        scaled.high *= factor;
        scaled.floor *= factor;
        scaled.ceiling *= factor;
        scaled.tag *= factor;
        if factor < 0.0 {
            std::mem::swap(&mut scaled.low, &mut scaled.high);
            std::mem::swap(&mut scaled.floor, &mut scaled.ceiling);
        }
        scaled
    }

    /// Here and below, `ranges` has the range of each variable, for results that are not linear in them.
    pub fn times(&self, other: &Self, ranges: &[Span]) -> Self {
        let [varying, factor] = if other.typical().is_some() { [self, other] } else { [other, self] };
        let Some(value) = factor.typical() else {
            let a = self.without_vars(ranges);
            let b = other.without_vars(ranges);
            let corners = [a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high];
            let low = corners.into_iter().fold(f64::NAN, f64::min);
            let high = corners.into_iter().fold(f64::NAN, f64::max);
            return Self { is_loose: a.depends_on_arguments() || b.depends_on_arguments(), ..Self::between(low, high) };
        };
        let mut product = varying.scaled(value);
        product.tag += factor.tag * varying.typical().unwrap_or(1.0);
        product.is_loose |= factor.depends_on_arguments() && varying.typical().is_none();
        product
    }

    pub fn reciprocal(&self) -> Self {
        if !self.terms.is_empty() || (self.low <= 0.0 && self.high >= 0.0) {
            return Self::unknown();
        }
        Self { tag: self.tag, is_loose: self.is_loose, ..Self::between(1.0 / self.high, 1.0 / self.low) }
    }

    /// Whether each term is a multiple of `divisor`, where each variable is a multiple of its entry in `alignments`.
    pub fn terms_divide_by(&self, divisor: f64, alignments: &[i64]) -> bool {
        let divides = |term: &Term| term.coefficient * alignments[term.var] as f64 % divisor == 0.0;
        self.is_exact() && !self.depends_on_arguments() && !self.is_clamped() && self.terms.iter().all(divides)
    }

    /// A whole number from `below` less to `above` more.
    pub fn rounded(&self, below: f64, above: f64) -> Self {
        let down = |value: f64| if below > 0.0 { value.floor() } else { value.ceil() };
        let up = |value: f64| if above > 0.0 { value.ceil() } else { value.floor() };
        let Limits { low, high } = match self.typical() {
            Some(value) if below > 0.0 && above > 0.0 => Limits { low: value.round(), high: value.round() },
            _ if self.terms.is_empty() => Limits { low: down(self.low), high: up(self.high) },
            _ => Limits { low: self.low - below, high: self.high + above },
        };
        Self { low, high, floor: down(self.floor), ceiling: up(self.ceiling), ..self.clone() }
    }

    pub fn min(&self, other: &Self, ranges: &[Span]) -> Self {
        let other_is_limit = other.terms.is_empty() && self.typical().is_none();
        let [moving, limit] = if other_is_limit { [self, other] } else { [other, self] };
        if !moving.terms.is_empty() && limit.typical().is_some() {
            return Self {
                floor: moving.floor.min(limit.low),
                ceiling: moving.ceiling.min(limit.high),
                ..moving.clone()
            };
        }
        if moving.terms != limit.terms {
            return moving.without_vars(ranges).min(&limit.without_vars(ranges), ranges);
        }
        let mut least = moving.union(limit, ranges);
        least.high = moving.high.min(limit.high);
        // A limit from the arguments makes a single value uncertain, and a range loose only where it bites.
        if least.typical().is_some() {
            least.is_loose = moving.is_loose || limit.is_loose;
        } else if moving.terms.is_empty() && limit.typical().is_some() {
            least.is_loose =
                moving.depends_on_arguments() || (limit.depends_on_arguments() && limit.high < moving.high);
            least.tag = 0.0;
        }
        least
    }

    pub fn max(&self, other: &Self, ranges: &[Span]) -> Self {
        self.negated().min(&other.negated(), ranges).negated()
    }

    /// What is known of a number that may be either.
    pub fn union(&self, other: &Self, ranges: &[Span]) -> Self {
        if self.terms != other.terms {
            return self.without_vars(ranges).union(&other.without_vars(ranges), ranges);
        }
        let move_together = same_tag(self.tag, other.tag);
        Self {
            terms: self.terms.clone(),
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            floor: self.floor.min(other.floor),
            ceiling: self.ceiling.max(other.ceiling),
            tag: if move_together { self.tag } else { self.tag.abs() + other.tag.abs() },
            is_loose: self.is_loose || other.is_loose || !move_together || self.is_clamped() != other.is_clamped(),
            wraps: self.wraps || other.wraps,
        }
    }

    /// All that it can be while the variables run over `ranges`.
    pub fn without_vars(&self, ranges: &[Span]) -> Self {
        if self.terms.is_empty() {
            return self.clone();
        }
        let Limits { low, high } = self.unclamped_over(ranges);
        let has_constant_range = |term: &Term| ranges[term.var].is_fixed && ranges[term.var].has_constant_min();
        Self {
            is_loose: self.depends_on_arguments() || !self.terms.iter().all(has_constant_range),
            ..Self::between(self.clamp(low), self.clamp(high))
        }
    }

    fn clamp(&self, value: f64) -> f64 {
        value.max(self.floor).min(self.ceiling)
    }

    fn unclamped_over(&self, ranges: &[Span]) -> Limits {
        let mut limits = Limits { low: self.low, high: self.high };
        for term in &self.terms {
            let first = term.coefficient * ranges[term.var].min as f64;
            let last = term.coefficient * ranges[term.var].max() as f64;
            limits.low += first.min(last);
            limits.high += first.max(last);
        }
        limits
    }

    /// The coordinates that it takes while the variables run over `ranges`.
    pub fn span(&self, ranges: &[Span]) -> Span {
        let Limits { mut low, mut high } = self.unclamped_over(ranges);
        let mut is_fixed = !self.is_loose && low > -MAX_COORDINATE && high < MAX_COORDINATE;
        let mut tag = self.tag;
        let mut loop_tag = 0.0;
        for term in &self.terms {
            let range = &ranges[term.var];
            is_fixed &= range.is_fixed;
            tag += term.coefficient * range.tag;
            loop_tag += term.coefficient * range.loop_tag;
        }
        // The compiler finds no constant size for a range between two clamps.
        if self.is_clamped() {
            is_fixed = false;
            low = self.clamp(low);
            high = self.clamp(high);
        }
        let min = (low - ROUNDING_MARGIN).ceil().clamp(-MAX_COORDINATE, MAX_COORDINATE) as i64;
        let max = (high + ROUNDING_MARGIN).floor().clamp(-MAX_COORDINATE, MAX_COORDINATE) as i64;
        // After a division, the length of a range depends on where it starts.
        let longest = if is_fixed && tag != 0.0 { (high - low + ROUNDING_MARGIN).floor() as i64 + 1 } else { 1 };
        Span { min, extent: (max - min + 1).max(longest), is_fixed, tag, loop_tag }
    }

    /// What the compiler has to provide for it, which for one that wraps is everything between the clamps.
    pub fn required_span(&self, ranges: &[Span]) -> Span {
        if !self.wraps {
            return self.span(ranges);
        }
        Self { is_loose: true, ..Self::between(self.floor, self.ceiling) }.span(ranges)
    }

    /// Whether one point may need a range that grows with the image.
    pub fn is_far_reaching(&self) -> bool {
        let tolerated_slack = if self.terms.is_empty() { 0.0 } else { NEARBY as f64 };
        self.wraps || self.is_loose && self.high - self.low > tolerated_slack
    }
}

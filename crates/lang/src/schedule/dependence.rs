//! Which iterations of an update can touch one element. Loops whose iterations cannot may run in any order.

use std::collections::BTreeMap;

use kallitype_ir::{Expr, ExprMap, ExprSet, Op, Symbol, Type, deep};

use crate::plan::{Definition, Domain};

/// `constant + Σ coefficient × root + Σ coefficient × invariant`, with invariants named by their fingerprints.
#[derive(Clone, Debug, Default)]
struct Affine {
    constant: i128,
    roots: BTreeMap<usize, i128>,
    invariants: BTreeMap<u128, i128>,
}

impl Affine {
    /// `self + scale × other`, unless a number grows past what a coordinate can hold.
    fn plus(mut self, scale: i128, other: &Affine) -> Option<Self> {
        fn add<K: Ord + Copy>(sum: &mut BTreeMap<K, i128>, scale: i128, terms: &BTreeMap<K, i128>) {
            terms.iter().for_each(|(key, value)| *sum.entry(*key).or_default() += scale * value);
            sum.retain(|_, value| *value != 0);
        }
        self.constant += scale * other.constant;
        add(&mut self.roots, scale, &other.roots);
        add(&mut self.invariants, scale, &other.invariants);
        let fits = |number: &i128| i32::try_from(*number).is_ok();
        (fits(&self.constant) && self.roots.values().chain(self.invariants.values()).all(fits)).then_some(self)
    }

    fn as_constant(&self) -> Option<i128> {
        (self.roots.is_empty() && self.invariants.is_empty()).then_some(self.constant)
    }
}

/// Coordinates, where they are affine.
type Access = Vec<Option<Affine>>;

/// The elements of its own Func that an update writes and reads.
pub(super) struct Accesses {
    written: Access,
    read: Vec<Access>,
    /// The first and last value of each root, where they are constants.
    ranges: Vec<Option<(i128, i128)>>,
    /// The extent of each root, where it is a constant.
    extents: Vec<Option<i128>>,
}

impl Accesses {
    pub fn of(func: &Symbol, definition: &Definition) -> Self {
        let mut forms = Forms { definition, func, known: ExprMap::default() };
        let mut read = Vec::new();
        let mut seen = ExprSet::default();
        for expr in definition.exprs() {
            expr.visit_unseen(&mut seen, |node| {
                if matches!(node.op(), Op::Call { callee, .. } if callee == func) {
                    read.push(forms.access(node.args()));
                }
                true
            });
        }
        let (ranges, extents) = (definition.roots.iter())
            .map(|root| match &root.domain {
                Domain::Pure(_) => (None, None),
                Domain::Reduction { min, extent } => {
                    let [min, extent] =
                        [min, extent].map(|expr| forms.affine(expr).and_then(|form| form.as_constant()));
                    (min.zip(extent).map(|(min, extent)| (min, min + extent - 1)), extent)
                }
            })
            .unzip();
        Self { written: forms.access(&definition.site), read, ranges, extents }
    }

    /// For each root, whether it is the same in any two iterations that conflict and agree on the `fixed` roots.
    pub fn independent(&self, fixed: &[bool]) -> Vec<bool> {
        let mut independent = vec![true; fixed.len()];
        for other in self.read.iter().chain([&self.written]) {
            if let Some(equal) = self.equal_when_meeting(other, fixed) {
                independent.iter_mut().zip(equal).for_each(|(all, one)| *all &= one);
            }
        }
        independent
    }

    /// The roots that must agree if one iteration writes what another accesses at `other`; `None` if none can.
    fn equal_when_meeting(&self, other: &Access, fixed: &[bool]) -> Option<Vec<bool>> {
        let comparable: Vec<_> = (self.written.iter().zip(other))
            .filter_map(|(written, other)| written.as_ref().zip(other.as_ref()))
            .filter(|(written, other)| written.invariants == other.invariants)
            .collect();
        if comparable.iter().any(|(written, other)| self.never_equal(written, other)) {
            return None;
        }
        let single = |extent: &Option<i128>| extent.is_some_and(|extent| extent <= 1);
        let mut equal: Vec<bool> = fixed.iter().zip(&self.extents).map(|(fixed, e)| *fixed || single(e)).collect();
        loop {
            let mut learnt = false;
            for (written, other) in comparable.iter().filter(|(written, other)| written.roots == other.roots) {
                let mut open: Vec<_> = written.roots.iter().filter(|(root, _)| !equal[**root]).collect();
                open.sort_by_key(|(_, coefficient)| coefficient.abs());
                let gap = (written.constant - other.constant).abs();
                let Some((&largest, coefficient)) = open.pop() else {
                    if gap != 0 {
                        return None;
                    }
                    continue;
                };
                // Like a leading digit, the largest term is settled if the rest cannot make up one step of it.
                let reach: Option<i128> =
                    open.iter().map(|(root, scale)| Some(scale.abs() * (self.extents[**root]? - 1))).sum();
                if reach.is_some_and(|reach| reach + gap < coefficient.abs()) {
                    equal[largest] = true;
                    learnt = true;
                }
            }
            if !learnt {
                return Some(equal);
            }
        }
    }

    /// Whether two coordinates differ in every pair of iterations, by their remainders or by their ranges.
    fn never_equal(&self, a: &Affine, b: &Affine) -> bool {
        let step = a.roots.values().chain(b.roots.values()).fold(0, |step, scale| gcd(step, scale.abs()));
        if step != 0 && (a.constant - b.constant) % step != 0 {
            return true;
        }
        let range = |form: &Affine| {
            form.roots.iter().try_fold((form.constant, form.constant), |(low, high), (root, scale)| {
                let (first, last) = self.ranges[*root]?;
                Some((low + (scale * first).min(scale * last), high + (scale * first).max(scale * last)))
            })
        };
        range(a).zip(range(b)).is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0)
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Finds the affine forms of one definition's coordinates.
struct Forms<'a> {
    definition: &'a Definition,
    func: &'a Symbol,
    /// The form of each expression, and whether the expression is the same in all iterations.
    known: ExprMap<(Option<Affine>, bool)>,
}

impl Forms<'_> {
    fn access(&mut self, coordinates: &[Expr]) -> Access {
        coordinates.iter().map(|coordinate| self.affine(coordinate)).collect()
    }

    fn affine(&mut self, expr: &Expr) -> Option<Affine> {
        self.analyse(expr).0
    }

    fn analyse(&mut self, expr: &Expr) -> (Option<Affine>, bool) {
        if let Some(known) = self.known.get(expr) {
            return known.clone();
        }
        let (args, steady): (Vec<_>, Vec<_>) = deep(|| expr.args().iter().map(|arg| self.analyse(arg)).unzip());
        let root = self.definition.roots.iter().position(|root| Some(&root.symbol) == expr.as_var());
        let varies = root.is_some()
            || matches!(expr.op(), Op::Extern(_) | Op::Bundle)
            || matches!(expr.op(), Op::Call { callee, .. } if callee == self.func);
        let invariant = !varies && steady.iter().all(|steady| *steady);
        let form = match (expr.op(), &args[..]) {
            _ if expr.ty() != Type::I32 => None,
            (Op::Const(_), _) => expr.as_int().map(|constant| Affine { constant, ..Affine::default() }),
            (Op::Var(_), _) => root.map(|root| Affine { roots: [(root, 1)].into(), ..Affine::default() }),
            (Op::Likely | Op::Promise, [value, ..]) => value.clone(),
            (Op::Add, [Some(a), Some(b)]) => a.clone().plus(1, b),
            (Op::Sub, [Some(a), Some(b)]) => a.clone().plus(-1, b),
            (Op::Mul, [Some(a), Some(b)]) => [(a, b), (b, a)]
                .into_iter()
                .find_map(|(scale, other)| Affine::default().plus(scale.as_constant()?, other)),
            _ => None,
        };
        let opaque = || Affine { invariants: [(expr.fingerprint(), 1)].into(), ..Affine::default() };
        let result = (form.or_else(|| (invariant && expr.ty() == Type::I32).then(opaque)), invariant);
        self.known.insert(expr.clone(), result.clone());
        result
    }
}

//! Recognises updates that fold terms into an element with an associative operation, and finds its identity.
//!
//! The values of a tuple are grouped by which read which. A group is a single operation such as a sum, a choice by
//! a key such as argmin, or a polynomial such as a complex product.

use kallitype_ir::{Combiner, Expr, ExprMap, ExprSet, FixedOp, Op, Symbol, Traits, Type, deep};

use super::polynomial::Polynomial;
use crate::plan::Definition;

/// An update of the form `f(site) = op(f(site), terms)`.
pub(crate) struct Reduction {
    groups: Vec<Group>,
    types: Vec<Type>,
}

enum Group {
    /// `op(old, term)`.
    Single {
        value: usize,
        op: Op,
        term: Expr,
    },
    /// The `values` are all replaced when the new key, the first of them, is better than the old.
    Best {
        values: Vec<usize>,
        least: bool,
        ties_replace: bool,
    },
    Polynomial {
        values: Vec<usize>,
        polynomial: Polynomial,
    },
}

impl Reduction {
    pub fn of(func: &Symbol, definition: &Definition) -> Option<Self> {
        let mut reads = Reads::new(func, definition);
        let scatters = definition.exprs().any(|expr| expr.has(Traits::BUNDLE));
        if scatters || definition.site.iter().chain(&definition.predicate).any(|expr| reads.any(expr)) {
            return None;
        }
        let mut groups = Vec::new();
        for values in reads.groups(&definition.values)? {
            let single = if let [value] = values[..] { reads.single(value, &definition.values[value]) } else { None };
            let group = single.or_else(|| reads.best(&values, &definition.values)).or_else(|| {
                let old: Vec<_> = values.iter().map(|value| reads.old[*value].clone()).collect();
                let new: Vec<_> = values.iter().map(|value| definition.values[*value].clone()).collect();
                let polynomial = Polynomial::of(&old, &new, |expr| reads.any(expr))?;
                Some(Group::Polynomial { values, polynomial })
            });
            groups.push(group?);
        }
        Some(Self { groups, types: definition.values.iter().map(Expr::ty).collect() })
    }

    pub fn is_commutative(&self) -> bool {
        self.groups.iter().all(|group| match group {
            Group::Single { .. } => true,
            // Among equal keys, the order decides whose other values are kept.
            Group::Best { values, .. } => values.len() == 1,
            Group::Polynomial { polynomial, .. } => polynomial.commutative,
        })
    }

    /// The operation and term of each value, if all are operations that hardware can apply atomically.
    pub fn combiners(&self) -> Option<Vec<(Combiner, Expr)>> {
        let combiner = |group: &Group| match group {
            Group::Single { op, term, .. } => Some((Combiner::of(op)?, term.clone())),
            _ => None,
        };
        self.groups.iter().map(combiner).collect()
    }

    /// Whether no values leave every other unchanged, so that a partial result must say if it has seen any term.
    pub fn lacks_identity(&self) -> bool {
        self.groups.iter().any(|group| matches!(group, Group::Best { ties_replace: true, .. }))
    }

    /// What a partial result starts from.
    pub fn identity(&self) -> Vec<Expr> {
        let mut identity: Vec<_> = self.types.iter().map(|ty| Expr::number(*ty, 0)).collect();
        for group in &self.groups {
            match group {
                Group::Single { value, op, .. } => identity[*value] = identity_of(op, self.types[*value]),
                Group::Best { values, least, .. } => {
                    identity[values[0]] = identity_of(if *least { &Op::Min } else { &Op::Max }, self.types[values[0]]);
                }
                Group::Polynomial { values, polynomial } => {
                    for (value, number) in values.iter().zip(&polynomial.identity) {
                        identity[*value] = Expr::number(self.types[*value], *number as i64);
                    }
                }
            }
        }
        identity
    }

    /// Combines an `earlier` result with a `later` one.
    pub fn combine(&self, earlier: &[Expr], later: &[Expr]) -> Vec<Expr> {
        let mut result = earlier.to_vec();
        for group in &self.groups {
            match group {
                Group::Single { value, op, .. } => {
                    result[*value] = Expr::binary(op.clone(), &earlier[*value], &later[*value]);
                }
                Group::Best { values, least, ties_replace } => {
                    let (old, new) = (&earlier[values[0]], &later[values[0]]);
                    let (low, high) = if *least { (new, old) } else { (old, new) };
                    let better = Expr::binary(if *ties_replace { Op::Le } else { Op::Lt }, low, high);
                    values.iter().for_each(|i| result[*i] = Expr::select(&better, &later[*i], &earlier[*i]));
                }
                Group::Polynomial { values, polynomial } => {
                    let pick = |all: &[Expr]| values.iter().map(|value| all[*value].clone()).collect::<Vec<_>>();
                    let combined = polynomial.combine(&pick(earlier), &pick(later));
                    values.iter().zip(combined).for_each(|(value, expr)| result[*value] = expr);
                }
            }
        }
        result
    }
}

fn identity_of(op: &Op, ty: Type) -> Expr {
    match op {
        Op::Min if ty.is_float() => Expr::float(ty, f64::INFINITY),
        Op::Max if ty.is_float() => Expr::float(ty, f64::NEG_INFINITY),
        Op::Min => Expr::int(ty, ty.range().1),
        Op::Max => Expr::int(ty, ty.range().0),
        Op::And => Expr::int(ty, -1),
        Op::Mul => Expr::number(ty, 1),
        _ => Expr::number(ty, 0),
    }
}

/// A test that `key`, a new term, is better than an old value.
#[derive(PartialEq)]
struct Contest {
    key: Expr,
    least: bool,
    ties_replace: bool,
}

/// Where a definition reads the Func that it updates.
struct Reads<'a> {
    func: &'a Symbol,
    /// The read of each value at the site that is written.
    old: Vec<Expr>,
    known: ExprMap<bool>,
}

impl<'a> Reads<'a> {
    fn new(func: &'a Symbol, definition: &Definition) -> Self {
        Self { func, old: definition.old_values(func), known: ExprMap::default() }
    }

    fn any(&mut self, expr: &Expr) -> bool {
        if let Some(known) = self.known.get(expr) {
            return *known;
        }
        let found = matches!(expr.op(), Op::Call { callee, .. } if callee == self.func)
            || deep(|| expr.args().iter().any(|arg| self.any(arg)));
        self.known.insert(expr.clone(), found);
        found
    }

    /// The values that read one another; `None` if one reads another element, or must round as written.
    fn groups(&mut self, values: &[Expr]) -> Option<Vec<Vec<usize>>> {
        let mut leader: Vec<usize> = (0..values.len()).collect();
        let mut regular = true;
        for (index, value) in values.iter().enumerate() {
            value.visit_unseen(&mut ExprSet::default(), |node| {
                if let Some(read) = self.old.iter().position(|old| old == node) {
                    let (from, to) = (leader[read], leader[index]);
                    leader.iter_mut().filter(|leader| **leader == from).for_each(|leader| *leader = to);
                    return false;
                }
                let reads = self.any(node);
                let rounds = node.is_strict() && matches!(node.op(), Op::Add | Op::Sub | Op::Mul);
                regular &= !(reads && (rounds || matches!(node.op(), Op::Call { .. })));
                reads
            });
        }
        let members = |of: usize| (0..values.len()).filter(|value| leader[*value] == leader[of]).collect::<Vec<_>>();
        regular.then(|| (0..values.len()).filter(|value| members(*value)[0] == *value).map(members).collect())
    }

    fn single(&mut self, value: usize, expr: &Expr) -> Option<Group> {
        let old = self.old[value].clone();
        let mut op = None;
        let term = self.term(&old, expr, &mut op, &mut ExprMap::default())?;
        let op = op.unwrap_or(if old.ty().is_bool() { Op::Or } else { Op::Add });
        Some(Group::Single { value, term: term.unwrap_or_else(|| identity_of(&op, old.ty())), op })
    }

    /// Writes `expr` as `op(old, term)`, and settles `op`. The term is `None` where `expr` is `old` itself.
    fn term(
        &mut self,
        old: &Expr,
        expr: &Expr,
        op: &mut Option<Op>,
        known: &mut ExprMap<Option<Expr>>,
    ) -> Option<Option<Expr>> {
        if expr == old {
            return Some(None);
        }
        if let Some(known) = known.get(expr) {
            return Some(known.clone());
        }
        let term = deep(|| match expr.parts() {
            (Op::Select, [condition, a, b]) if !self.any(condition) => {
                match (self.term(old, a, op, known)?, self.term(old, b, op, known)?) {
                    (None, None) => Some(None),
                    (a, b) => {
                        let identity = identity_of(op.as_ref()?, old.ty());
                        let [a, b] = [a, b].map(|term| term.unwrap_or_else(|| identity.clone()));
                        Some(Some(Expr::select(condition, &a, &b)))
                    }
                }
            }
            _ => {
                let (step, rest, term) = self.step(old, expr)?;
                if *op.get_or_insert(step.clone()) != step {
                    return None;
                }
                let inner = self.term(old, &rest, op, known)?;
                Some(Some(inner.map_or(term.clone(), |inner| Expr::binary(step, &inner, &term))))
            }
        })?;
        known.insert(expr.clone(), term.clone());
        Some(term)
    }

    /// Writes `expr` as `op(rest, term)`, where `term` does not read the Func.
    fn step(&mut self, old: &Expr, expr: &Expr) -> Option<(Op, Expr, Expr)> {
        let ty = expr.ty();
        match expr.parts() {
            (Op::Sub, [a, b]) if !self.any(b) => {
                let negated = if ty.is_float() {
                    Expr::unary(Op::Neg, b)
                } else {
                    Expr::binary(Op::Sub, &Expr::number(ty, 0), b)
                };
                Some((Op::Add, a.clone(), negated))
            }
            (op, [a, b]) => {
                let saturates = *op == Op::Fixed(FixedOp::SaturatingAdd) && !ty.is_signed();
                let (rest, term) = if self.any(b) { (b, a) } else { (a, b) };
                ((saturates || Combiner::of(op).is_some()) && !self.any(term))
                    .then(|| (op.clone(), rest.clone(), term.clone()))
            }
            _ => {
                let (contest, new) = self.replacement(old, old, expr)?;
                // A NaN never wins a comparison, but `Min` and `Max` let it through.
                (new == contest.key && !ty.is_float())
                    .then(|| (if contest.least { Op::Min } else { Op::Max }, old.clone(), new))
            }
        }
    }

    /// Reads `expr` as "keep `old`, unless a new key is better than `old_key`", and gives what replaces it.
    fn replacement(&mut self, old_key: &Expr, old: &Expr, expr: &Expr) -> Option<(Contest, Expr)> {
        let (Op::Select, [condition, if_true, if_false]) = expr.parts() else { return None };
        let (order @ (Op::Lt | Op::Le), [low, high]) = condition.parts() else { return None };
        let (new, replaces_if) = if if_false == old { (if_true, true) } else { (if_false, false) };
        let (key, key_is_low) = if high == old_key { (low, true) } else { (high, false) };
        let fits = (if_true == old || if_false == old) && (low == old_key || high == old_key);
        let contest = Contest {
            key: key.clone(),
            least: key_is_low == replaces_if,
            ties_replace: (*order == Op::Le) == replaces_if,
        };
        (fits && !self.any(new) && !self.any(key)).then(|| (contest, new.clone()))
    }

    fn best(&mut self, group: &[usize], exprs: &[Expr]) -> Option<Group> {
        group.iter().find_map(|&key| {
            let old = self.old.clone();
            let values: Vec<_> = [key].into_iter().chain(group.iter().copied().filter(|value| *value != key)).collect();
            let last = *values.last()?;
            let (contest, _) = self.replacement(&old[key], &old[last], &exprs[last])?;
            let mut follows = |value: usize| {
                let (own, new) = self.replacement(&old[key], &old[value], &exprs[value])?;
                (own == contest).then_some(new)
            };
            let extreme = if contest.least { Op::Min } else { Op::Max };
            let keeps_key = follows(key).is_some_and(|new| new == contest.key)
                || exprs[key] == Expr::binary(extreme.clone(), &old[key], &contest.key)
                || exprs[key] == Expr::binary(extreme, &contest.key, &old[key]);
            (keeps_key && values[1..].iter().all(|value| follows(*value).is_some())).then_some(Group::Best {
                values,
                least: contest.least,
                ties_replace: contest.ties_replace,
            })
        })
    }
}

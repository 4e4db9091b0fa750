//! Recognises updates that fold terms into an element with an associative operation, and finds its identity.
//!
//! The values of a tuple are grouped by which read which. A group is a single operation such as a sum, a choice by
//! one key or several such as argmin, or a polynomial such as a complex product.
//!
//! ```text
//! f[] = select(c, f[] - a, f[]) + b      is      f[] + (select(c, -a, 0) + b),  with identity 0
//! ```

use kallitype_ir::{Combiner, Expr, ExprMap, ExprSet, FixedOp, Op, Symbol, Traits, Type, deep};

use super::polynomial::Polynomial;
use super::ranking::Ranking;
use crate::ops::Contest;
use crate::plan::{Definition, Domain};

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
    /// The `values` are all replaced when `key`, the new value of the first of them, wins.
    Best {
        values: Vec<usize>,
        contest: Contest,
        key: Expr,
    },
    /// The `values` are all replaced when the new ones rank higher.
    Ranked {
        values: Vec<usize>,
        ranking: Ranking,
        /// Whether two terms that tie cannot be told apart.
        is_decisive: bool,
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
            let group = single.or_else(|| reads.best(&values, &definition.values));
            let group = group.or_else(|| reads.ranked(&values, definition)).or_else(|| {
                let old = pick(&reads.old, &values);
                let new = pick(&definition.values, &values);
                let polynomial = Polynomial::of(&old, &new, |expr| reads.any(expr))?;
                Some(Group::Polynomial { values, polynomial })
            });
            groups.push(group?);
        }
        let reduction = Self { groups, types: definition.values.iter().map(Expr::ty).collect() };
        // A partial result has one flag to say whether it has seen a term.
        let mut conditions = reduction.groups.iter().filter_map(Group::counts_term);
        let first = conditions.next();
        conditions.all(|other| Some(other) == first).then_some(reduction)
    }

    pub fn is_commutative(&self) -> bool {
        self.groups.iter().all(|group| match group {
            Group::Single { .. } => true,
            // Among equal keys, the order decides whose other values are kept.
            Group::Best { values, .. } => values.len() == 1,
            Group::Ranked { is_decisive, .. } => *is_decisive,
            Group::Polynomial { polynomial, .. } => polynomial.commutative,
        })
    }

    /// The operation and term of each value, if all are operations that hardware can apply atomically.
    pub fn combiners(&self) -> Option<Vec<(Combiner, Expr)>> {
        let combiner = |group: &Group| match group {
            Group::Single { op, term, .. } => Some((Combiner::of(op, term.ty())?, term.clone())),
            _ => None,
        };
        self.groups.iter().map(combiner).collect()
    }

    /// The contest and its key, if one contest decides all the values.
    pub fn sole_contest(&self) -> Option<(Contest, &Expr)> {
        match &self.groups[..] {
            [Group::Best { contest, key, .. }] => Some((*contest, key)),
            _ => None,
        }
    }

    /// If no values leave every other unchanged, a partial result must say whether it has seen a term. This is then
    /// the condition that a point has one.
    pub fn counts_term(&self) -> Option<Expr> {
        self.groups.iter().find_map(Group::counts_term)
    }

    /// What a partial result starts from.
    pub fn identity(&self) -> Vec<Expr> {
        let mut identity: Vec<_> = self.types.iter().map(|ty| Expr::number(*ty, 0)).collect();
        for group in &self.groups {
            match group {
                Group::Single { value, op, .. } => identity[*value] = identity_of(op, self.types[*value]),
                Group::Best { values, contest, .. } => {
                    identity[values[0]] = identity_of(&extremum_of(*contest), self.types[values[0]]);
                }
                Group::Ranked { values, ranking, .. } => {
                    for key in &ranking.0 {
                        let value = values[key.position];
                        let extremum = if key.winner_is.is_lt() { Op::Min } else { Op::Max };
                        identity[value] = identity_of(&extremum, self.types[value]);
                    }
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

    /// Combines an `earlier` result with a `later` one, which ends with a flag if [`Reduction::counts_term`] says so.
    pub fn combine(&self, earlier: &[Expr], later: &[Expr]) -> Vec<Expr> {
        let mut result = earlier.to_vec();
        for group in &self.groups {
            match group {
                Group::Single { value, op, .. } => {
                    result[*value] = Expr::binary(op.clone(), &earlier[*value], &later[*value]);
                }
                Group::Best { values, contest, .. } => {
                    let mut wins = contest.wins(&later[values[0]], &earlier[values[0]]);
                    if contest.ties_replace {
                        wins = Expr::binary(Op::And, &later[earlier.len()], &wins);
                    }
                    for value in values {
                        result[*value] = Expr::select(&wins, &later[*value], &earlier[*value]);
                    }
                }
                Group::Ranked { values, ranking, .. } => {
                    let wins = ranking.wins(&pick(later, values), &pick(earlier, values));
                    for value in values {
                        result[*value] = Expr::select(&wins, &later[*value], &earlier[*value]);
                    }
                }
                Group::Polynomial { values, polynomial } => {
                    let combined = polynomial.combine(&pick(earlier, values), &pick(later, values));
                    for (value, expr) in values.iter().zip(combined) {
                        result[*value] = expr;
                    }
                }
            }
        }
        result
    }
}

impl Group {
    fn counts_term(&self) -> Option<Expr> {
        match self {
            Self::Best { contest, .. } if !contest.ties_replace => None,
            Self::Best { contest, key, .. } if key.ty().is_float() && !contest.nan_wins => {
                Some(Expr::binary(Op::Eq, key, key))
            }
            Self::Best { .. } => Some(Expr::bool(true)),
            _ => None,
        }
    }
}

fn pick(all: &[Expr], positions: &[usize]) -> Vec<Expr> {
    positions.iter().map(|position| all[*position].clone()).collect()
}

fn extremum_of(contest: Contest) -> Op {
    if contest.least { Op::Min } else { Op::Max }
}

fn identity_of(op: &Op, ty: Type) -> Expr {
    match op {
        Op::Min | Op::Minimum if ty.is_float() => Expr::float(ty, f64::INFINITY),
        Op::Max | Op::Maximum if ty.is_float() => Expr::float(ty, f64::NEG_INFINITY),
        Op::Min => Expr::int(ty, ty.range().1),
        Op::Max => Expr::int(ty, ty.range().0),
        Op::And => Expr::int(ty, -1),
        Op::Mul => Expr::number(ty, 1),
        _ => Expr::number(ty, 0),
    }
}

/// A choice that keeps an old value, unless `key` wins against an old key.
struct Replacement {
    contest: Contest,
    key: Expr,
    new: Expr,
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
                    let absorbed = leader[read];
                    let survivor = leader[index];
                    for each in &mut leader {
                        if *each == absorbed {
                            *each = survivor;
                        }
                    }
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
                        Some(Some(Expr::select(
                            condition,
                            a.as_ref().unwrap_or(&identity),
                            b.as_ref().unwrap_or(&identity),
                        )))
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
                ((saturates || Combiner::of(op, ty).is_some()) && !self.any(term))
                    .then(|| (op.clone(), rest.clone(), term.clone()))
            }
            _ => {
                let Replacement { contest, key, new } = self.replacement(old, old, expr)?;
                (new == key && !ty.is_float()).then(|| (extremum_of(contest), old.clone(), new))
            }
        }
    }

    /// Reads `expr` as a choice between `old` and a new value, by a contest with `old_key`.
    fn replacement(&mut self, old_key: &Expr, old: &Expr, expr: &Expr) -> Option<Replacement> {
        let (Op::Select, [condition, if_true, if_false]) = expr.parts() else { return None };
        let (contest, key) = Contest::recognize(condition, old_key)?;
        let replacement = if if_false == old {
            Replacement { contest, key, new: if_true.clone() }
        } else if if_true == old && !key.ty().is_float() {
            // With floats a NaN would replace anything, and then be replaced by anything.
            Replacement { contest: contest.opposite(), key, new: if_false.clone() }
        } else {
            return None;
        };
        (!self.any(&replacement.new) && !self.any(&replacement.key)).then_some(replacement)
    }

    fn ranked(&mut self, group: &[usize], definition: &Definition) -> Option<Group> {
        let old = pick(&self.old, group);
        let exprs = pick(&definition.values, group);
        let (Op::Select, [condition, _, if_false]) = exprs[0].parts() else { return None };
        let wins_if = *if_false == old[0];
        let mut new = Vec::new();
        for (expr, old) in exprs.iter().zip(&old) {
            let (Op::Select, [own_condition, if_true, if_false]) = expr.parts() else { return None };
            let [kept, replacement] = if wins_if { [if_false, if_true] } else { [if_true, if_false] };
            if own_condition != condition || kept != old || self.any(replacement) {
                return None;
            }
            new.push(replacement.clone());
        }
        let ranking = Ranking::of(condition, wins_if, &old, &new)?;
        let mut rvars = definition.iterators.iter().filter(|each| matches!(each.domain, Domain::Reduction { .. }));
        let never_ties = rvars.all(|rvar| ranking.0.iter().any(|key| new[key.position].as_var() == Some(&rvar.symbol)));
        let ranks_everything = ranking.0.len() == group.len() && old.iter().all(|value| value.ty().is_integer());
        Some(Group::Ranked { values: group.to_vec(), ranking, is_decisive: never_ties || ranks_everything })
    }

    fn best(&mut self, group: &[usize], exprs: &[Expr]) -> Option<Group> {
        group.iter().find_map(|&leader| {
            let old = self.old.clone();
            let others = group.iter().copied().filter(|value| *value != leader);
            let values: Vec<_> = [leader].into_iter().chain(others).collect();
            let last = *values.last()?;
            let Replacement { contest, key, .. } = self.replacement(&old[leader], &old[last], &exprs[last])?;
            let mut follows = |value: usize| {
                let own = self.replacement(&old[leader], &old[value], &exprs[value])?;
                (own.contest == contest && own.key == key).then_some(own.new)
            };
            let is_extremum = |a, b| !key.ty().is_float() && exprs[leader] == Expr::binary(extremum_of(contest), a, b);
            let keeps_key = follows(leader).is_some_and(|new| new == key)
                || is_extremum(&old[leader], &key)
                || is_extremum(&key, &old[leader]);
            let all_follow = values[1..].iter().all(|value| follows(*value).is_some());
            (keeps_key && all_follow).then_some(Group::Best { values, contest, key })
        })
    }
}

//! Passes adjoints back through one definition. Each common form of update has a cheap rule; the rest go to the tape.

use kallitype_arith::{add as plus, sub};
use kallitype_ir::{Expr, ExprSet, Op, Result, Rewriter, Symbol, Traits, Type};
use kallitype_lang::algorithm::Func;

use crate::build::{Builder, Store, is_read_of, read, read_all, redirect};
use crate::chain::add;
use crate::gather::Term;
use crate::index::{Loop, flatten, loops_over, ordered, vars, wide};
use crate::invert::Inverse;
use crate::stage::Stage;
use crate::sweep::{Adjoints, Sweep};

/// A Func as it is after each of its definitions.
pub struct History<'a> {
    pub func: &'a Func,
    pub stages: &'a [Stage],
    copies: Vec<Func>,
}

impl<'a> History<'a> {
    pub fn new(func: &'a Func, stages: &'a [Stage]) -> Self {
        Self { func, stages, copies: Vec::new() }
    }

    pub fn after(&mut self, builder: &mut Builder, at: usize) -> Result<Func> {
        if at + 1 == self.stages.len() {
            return Ok(self.func.clone());
        }
        for stage in &self.stages[self.copies.len().min(at + 1)..=at] {
            let name = format!("{}_state{}", self.func.name(), self.copies.len());
            self.copies.push(match self.copies.last() {
                Some(earlier) => self.replay(builder, &name, earlier, stage, &[])?,
                None => builder.define(&name, &stage.loops, &stage.stores[0].values)?,
            });
        }
        Ok(self.copies[at].clone())
    }

    /// A Func that does an update to a copy of `earlier`. It has one more value for each of `marks`, which starts as -1
    /// and is set to the second expression whenever the first holds.
    fn replay(
        &self,
        builder: &mut Builder,
        name: &str,
        earlier: &Func,
        stage: &Stage,
        marks: &[(Expr, Expr)],
    ) -> Result<Func> {
        let space = stage.space(&stage.before);
        let mut initial = read_all(earlier, &vars(&space))?;
        initial.extend(marks.iter().map(|_| Expr::int(Type::I32, -1)));
        let copy = builder.define(name, &space, &initial)?;
        let own =
            |node: Expr| if is_read_of(&node, self.func) { redirect(&node, &copy, node.args().to_vec()) } else { node };
        let mut own = Rewriter::new(|expr| expr.has(Traits::READ), own);
        let (mut stores, predicate) = stage.map(|expr| own.apply(expr));
        for (condition, mark) in marks {
            let Store { site, values } = &mut stores[0];
            values.push(Expr::select(&own.apply(condition), mark, &read(&copy, values.len(), site)?));
        }
        builder.regions.insert(copy.symbol().clone(), stage.touched.clone());
        builder.update(&copy, &stage.loops, &stores, &predicate)?;
        builder.regions.insert(copy.symbol().clone(), stage.before.clone());
        Ok(copy)
    }
}

/// The adjoint of each value at a point. Those of integers are zero.
pub fn adjoints_at(adjoints: &Adjoints, types: &[Type], at: &[Expr]) -> Result<Vec<Expr>> {
    let each = |(adjoint, ty): (&Option<(Func, usize)>, &Type)| match adjoint {
        Some((func, value)) => read(func, *value, at),
        None => Ok(Expr::number(wide(*ty), 0)),
    };
    adjoints.iter().zip(types).map(each).collect()
}

/// Pairs each value that has an adjoint with that.
fn seeds(values: &[Expr], adjoints: &Adjoints, site: &[Expr]) -> Result<Vec<(Expr, Expr)>> {
    let owed = values.iter().zip(adjoints).filter_map(|(value, adjoint)| Some((value, adjoint.as_ref()?)));
    owed.map(|(value, (func, at))| Ok((value.clone(), read(func, *at, site)?))).collect()
}

impl Sweep {
    /// Owes its share to all that definition `at` reads, the Func's earlier values included. If those have the same
    /// adjoints, they are returned instead.
    pub fn definition(
        &mut self,
        history: &mut History,
        at: usize,
        adjoints: &mut Adjoints,
    ) -> Result<Option<Adjoints>> {
        let (func, stage) = (history.func, &history.stages[at]);
        let mut recursive = ExprSet::default();
        for node in ordered(stage.exprs(), |node| node.has(Traits::READ)) {
            if is_read_of(&node, func) || node.args().iter().any(|arg| recursive.contains(arg)) {
                recursive.insert(node);
            }
        }
        let [Store { site, values }] = &stage.stores[..] else {
            return self.taped(history, at, adjoints).map(|()| None);
        };
        let old = read_all(func, site)?;
        let owed = || (0..values.len()).filter(|value| adjoints[*value].is_some());
        let has_fixed_sites = site.iter().all(|index| !recursive.contains(index));
        let is_fixed = has_fixed_sites && !recursive.contains(&stage.predicate);

        if at == 0 || is_fixed && owed().all(|value| only_adds(&values[value], &old[value], &recursive)) {
            for leaf in self.leaves(func, stage, &seeds(values, adjoints, site)?)? {
                if !is_read_of(&leaf.0, func) {
                    self.owe_leaf(stage, &leaf, &stage.predicate, None);
                }
            }
            return Ok(Some(adjoints.clone()));
        }
        let choices: Option<Vec<_>> =
            owed().map(|value| Some((value, choice(&values[value], &old[value], &recursive)?))).collect();
        match (is_fixed.then(|| Writer::of(&mut self.builder, stage)).flatten(), choices) {
            (Some(writer), _) => self.assigned_once(history, at, adjoints, &writer)?,
            (_, Some(choices)) if has_fixed_sites => self.chosen(history, at, adjoints, &choices)?,
            _ => self.taped(history, at, adjoints)?,
        }
        Ok(None)
    }

    /// Owes the Func's earlier values the adjoint of one value, at the points where `stays` gives true.
    fn pass_on(
        &mut self,
        history: &History,
        at: usize,
        (value, adjoints): (usize, &Adjoints),
        stays: impl FnOnce(&mut Builder, &[Loop]) -> Result<Expr>,
    ) -> Result<()> {
        let Some((adjoint, position)) = &adjoints[value] else { return Ok(()) };
        let loops = history.stages[at].space(&history.stages[at].after);
        let (condition, at) = (stays(&mut self.builder, &loops)?, vars(&loops));
        let owed = self.builder.when(&condition, &read(adjoint, *position, &at)?);
        self.owe(history.func.symbol(), value, Term { loops, at, value: owed });
        Ok(())
    }

    /// For an update that keeps either the old value or a new one, like a maximum: only the last new one counts.
    fn chosen(
        &mut self,
        history: &mut History,
        at: usize,
        adjoints: &Adjoints,
        choices: &[(usize, (Expr, Expr))],
    ) -> Result<()> {
        let (func, stage) = (history.func, &history.stages[at]);
        let (reductions, site) = (stage.split_loops().0, &stage.stores[0].site);
        let ranges: Vec<_> = reductions.iter().map(|each| each.range.clone()).collect();
        let turn = flatten(&mut self.builder.arith, &vars(reductions), &ranges).0.cast(Type::I32);
        let marks: Vec<_> = choices.iter().map(|(_, (wins, _))| (wins.clone(), turn.clone())).collect();
        let earlier = history.after(&mut self.builder, at - 1)?;
        let winners =
            history.replay(&mut self.builder, &format!("{}_winners", func.name()), &earlier, stage, &marks)?;
        for ((value, (_, new)), mark) in choices.iter().zip(adjoints.len()..) {
            let won = Expr::binary(Op::Eq, &read(&winners, mark, site)?, &turn);
            let seed = seeds(std::slice::from_ref(new), &vec![adjoints[*value].clone()], site)?;
            for leaf in self.leaves(func, stage, &seed)? {
                self.owe_leaf(stage, &leaf, &won, None);
            }
            self.pass_on(history, at, (*value, adjoints), |_, loops| {
                Ok(Expr::binary(Op::Lt, &read(&winners, mark, &vars(loops))?, &Expr::int(Type::I32, 0)))
            })?;
        }
        Ok(())
    }

    /// For an update that stores to no point twice, like a scan: each read is of a value from before it or after it.
    fn assigned_once(
        &mut self,
        history: &mut History,
        at: usize,
        adjoints: &mut Adjoints,
        writer: &Writer,
    ) -> Result<()> {
        let (func, stage) = (history.func, &history.stages[at]);
        let (site, types) = (&stage.stores[0].site, func.types()?);
        let (old, new) = (history.after(&mut self.builder, at - 1)?, history.after(&mut self.builder, at)?);
        let resolve = |node: Expr| {
            if !is_read_of(&node, func) {
                return node;
            }
            let is_new = writer.wrote_earlier(&mut self.builder, node.args());
            let [new, old] = [&new, &old].map(|state| redirect(&node, state, node.args().to_vec()));
            self.builder.arith.select(&is_new, &new, &old)
        };
        let mut resolve = Rewriter::new(|expr| expr.has(Traits::READ), resolve);
        let values: Vec<Expr> = stage.stores[0].values.iter().map(|value| resolve.apply(value)).collect();
        drop(resolve);
        for value in 0..types.len() {
            self.pass_on(history, at, (value, adjoints), |builder, loops| {
                let (is_written, _) = writer.find(builder, &vars(loops), loops);
                Ok(builder.arith.not(&is_written))
            })?;
        }

        let is_scan = values.iter().any(|value| value.any(|node| is_read_of(node, &new)));
        let mut scan = None;
        if is_scan {
            let space = stage.space(&stage.touched);
            let total = self.builder.define(
                &format!("d_{}_scan", func.name()),
                &space,
                &adjoints_at(adjoints, &types, &vars(&space))?,
            )?;
            *adjoints =
                types.iter().enumerate().map(|(value, ty)| ty.is_float().then(|| (total.clone(), value))).collect();
            scan = Some(total);
        }
        let mut carried = Vec::new();
        for leaf in self.leaves(func, stage, &seeds(&values, adjoints, site)?)? {
            match leaf.0.op() {
                Op::Call { callee, value } if callee == new.symbol() => {
                    carried.push((
                        leaf.0.args().to_vec(),
                        *value as usize,
                        self.builder.when(&stage.predicate, &leaf.1),
                    ));
                }
                _ => self.owe_leaf(stage, &leaf, &stage.predicate, is_read_of(&leaf.0, &old).then_some(func)),
            }
        }
        if let Some(total) = scan {
            self.builder.add_backwards(&total, stage, &carried, &[], Vec::new())?;
            self.builder.pad(total)?;
        }
        Ok(())
    }
}

impl Builder {
    /// Updates `func` in the loops of `stage`, with its reductions reversed. Each iteration zeroes the points
    /// `cleared`, adds each of `owed` to one value of a point, and makes the `stores`. The points may coincide.
    pub fn add_backwards(
        &mut self,
        func: &Func,
        stage: &Stage,
        owed: &[(Vec<Expr>, usize, Expr)],
        cleared: &[Vec<Expr>],
        mut stores: Vec<Store>,
    ) -> Result<()> {
        let mut clamp = |at: &[Expr]| self.clamp(func.symbol(), at, &stage.loops);
        let (cleared, hit): (Vec<_>, Vec<_>) =
            (cleared.iter().map(|at| clamp(at)).collect(), owed.iter().map(|(at, ..)| clamp(at)).collect());
        for site in hit.iter().chain(&cleared) {
            if stores.iter().any(|store| store.site == *site) {
                continue;
            }
            let stays = self.differs_from_all(site, &cleared);
            let mut values: Vec<Expr> = read_all(func, site)?.iter().map(|value| self.when(&stays, value)).collect();
            for (at, (_, value, part)) in hit.iter().zip(owed) {
                let differs = self.differs_from_all(site, std::slice::from_ref(at));
                let sum = add(&values[*value], part);
                values[*value] = self.arith.select(&differs, &values[*value], &sum);
            }
            stores.push(Store { site: site.clone(), values });
        }
        let reversed = |each: &Loop| (each.symbol.clone(), sub(&plus(&each.range.min, &each.range.max), &each.var()));
        let reversed: Vec<_> = stage.split_loops().0.iter().map(reversed).collect();
        for Store { site, values } in &mut stores {
            (*site, *values) =
                (self.arith.substitute_all(site, &reversed), self.arith.substitute_all(values, &reversed));
        }
        if stores.is_empty() { Ok(()) } else { self.update(func, &stage.loops, &stores, &Expr::bool(true)) }
    }

    pub fn differs_from_all(&mut self, point: &[Expr], others: &[Vec<Expr>]) -> Expr {
        others.iter().fold(Expr::bool(true), |all, other| {
            let differs = point.iter().zip(other).fold(Expr::bool(false), |any, (a, b)| {
                let differs = self.arith.binary(Op::Ne, a, b);
                self.arith.binary(Op::Or, &any, &differs)
            });
            self.arith.and(&all, &differs)
        })
    }
}

/// Says which iteration of an update stores to a point, where at most one does.
struct Writer<'a> {
    stage: &'a Stage,
    point: Vec<Symbol>,
    inverse: Inverse,
}

impl<'a> Writer<'a> {
    fn of(builder: &mut Builder, stage: &'a Stage) -> Option<Self> {
        let point = loops_over(&stage.after);
        let mut inverse = Inverse::new(&mut builder.arith, stage.split_loops().0, &stage.stores[0].site, &vars(&point));
        inverse.test_unsolved(&vars(&point));
        inverse.free.is_empty().then(|| Self {
            stage,
            point: point.into_iter().map(|each| each.symbol).collect(),
            inverse,
        })
    }

    /// Whether a point, which is in terms of `loops`, is stored to; and if so, when.
    fn find(&self, builder: &mut Builder, at: &[Expr], loops: &[Loop]) -> (Expr, Vec<(Symbol, Expr)>) {
        let mut inverse = self.inverse.clone();
        inverse.substitute(&mut builder.arith, &self.point.iter().cloned().zip(at.iter().cloned()).collect::<Vec<_>>());
        let (exists, runs) =
            (builder.within(&inverse.limits, loops), builder.arith.substitute(&self.stage.predicate, &inverse.values));
        (builder.arith.and(&exists, &runs), inverse.values)
    }

    /// Whether an iteration before the current one stored to a point.
    fn wrote_earlier(&self, builder: &mut Builder, at: &[Expr]) -> Expr {
        if at == self.stage.stores[0].site {
            return Expr::bool(false);
        }
        let (is_written, when) = self.find(builder, at, &self.stage.loops);
        let arith = &mut builder.arith;
        let is_earlier = when.iter().fold(Expr::bool(false), |inner, (symbol, then)| {
            let [before, same] = [Op::Lt, Op::Eq].map(|op| arith.binary(op, then, &Expr::var(Type::INDEX, symbol)));
            let tied = arith.and(&same, &inner);
            arith.binary(Op::Or, &before, &tied)
        });
        arith.and(&is_written, &is_earlier)
    }
}

/// Whether `value` is `old` plus something that does not depend on the Func.
fn only_adds(value: &Expr, old: &Expr, recursive: &ExprSet) -> bool {
    let mut sums: ExprSet = [old.clone()].into_iter().collect();
    for node in ordered([value], |node| recursive.contains(node)) {
        let extends = |sum: &Expr, term: &Expr| sums.contains(sum) && !recursive.contains(term);
        let is_sum = match node.parts() {
            (Op::Add, [a, b]) => extends(a, b) || extends(b, a),
            (Op::Sub, [a, b]) => extends(a, b),
            (Op::Select, [condition, a, b]) => extends(a, condition) && sums.contains(b),
            _ => false,
        };
        sums.extend(is_sum.then_some(node));
    }
    sums.contains(value)
}

/// If `value` is either `old` or something that does not depend on the Func: when it is that, and that.
fn choice(value: &Expr, old: &Expr, recursive: &ExprSet) -> Option<(Expr, Expr)> {
    let not = |condition: &Expr| Expr::unary(Op::Not, condition);
    let (mut wins, mut new) = (Expr::bool(true), value);
    while recursive.contains(new) {
        let (condition, inner) = match new.parts() {
            _ if new == old => return Some((Expr::bool(false), Expr::number(old.ty(), 0))),
            (Op::Select, [condition, a, b]) if b == old => (condition.clone(), a),
            (Op::Select, [condition, a, b]) if a == old => (not(condition), b),
            (op @ (Op::Min | Op::Max | Op::Minimum | Op::Maximum), [a, b])
                if recursive.contains(a) != recursive.contains(b) =>
            {
                let (low, high) = if matches!(op, Op::Min | Op::Minimum) { (a, b) } else { (b, a) };
                match (a == old, b == old) {
                    (true, _) => (not(&Expr::binary(Op::Le, low, high)), b),
                    (_, true) => (Expr::binary(Op::Lt, low, high), a),
                    _ => return None,
                }
            }
            _ => return None,
        };
        (wins, new) = (Expr::binary(Op::And, &wins, &condition), inner);
    }
    Some((wins, new.clone()))
}

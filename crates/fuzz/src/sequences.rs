//! Random Funcs that have loops of their own: recurrences, iterations, products, and loops whose length is left to data.

use kallitype_ir::{Expr, Location, Result, Type};
use kallitype_lang::algorithm::{Func, RDom};
use kallitype_lang::ops::{self, Operand, Reduction, Steps, WhileLoop};
use kallitype_lang::recurrence::Recurrence;

use crate::choices::Source;
use crate::expression::{Scope, World, int, vars};

/// Adds some Funcs, of which the last reads the `newest` so far. `add_plain` adds one that reads those it is given.
pub(crate) fn add_sequence(source: &mut Source, world: &mut World, newest: &Func, add_plain: AddPlain) -> Result<()> {
    let ty = source.pick(&[Type::I32, Type::U8, Type::U16, Type::U32, Type::I16]);
    let site = vars(source.pick(&[2, 1, 2]));
    let mut maker = Maker { world, newest, ty, site };
    let made = match source.weighted(&[5, 3, 3, 4, 3, 4, 2]) {
        0 => maker.recurrence(source),
        1 => maker.time_steps(source),
        2 => maker.scan(source),
        3 => maker.iteration(source, add_plain),
        4 => maker.ragged_reduction(source),
        5 => maker.product(source),
        _ => maker.while_loop(source),
    }?;
    world.funcs.push(made);
    Ok(())
}

pub(crate) type AddPlain = fn(&mut Source, &mut World, &[Func]) -> Result<()>;

struct Maker<'a> {
    world: &'a mut World,
    newest: &'a Func,
    ty: Type,
    site: Vec<Expr>,
}

/// Where the calls of a recurrence along one dimension end.
#[derive(Clone)]
struct End {
    dim: usize,
    /// The direction that the calls go in.
    sign: i32,
    limit: Expr,
}

impl Maker<'_> {
    fn scope(&mut self, vars: &[Expr]) -> Scope<'_> {
        Scope { world: self.world, vars: vars.to_vec(), offsets: Vec::new(), calls: 1 }
    }

    fn term(&mut self, source: &mut Source, vars: &[Expr]) -> Result<Expr> {
        let ty = self.ty;
        self.scope(vars).value(source, ty, 1)
    }

    fn first_value(&mut self, source: &mut Source, vars: &[Expr]) -> Result<Expr> {
        let newest = self.newest;
        Ok(ops::convert(&source.part(|source| self.scope(vars).call_func(source, newest))?, self.ty))
    }

    fn define(&mut self, stem: &str, site: &[Expr], value: Expr) -> Result<Func> {
        let func = Func::new(&self.world.name(stem), Location::caller());
        func.define(site, &[value], Location::caller())?;
        Ok(func)
    }

    fn number(&self, source: &mut Source, from: i32) -> Result<Expr> {
        let offset = from + source.between(0..=3);
        if source.chance(30) { ops::add(&self.world.count, offset) } else { Ok(int(offset)) }
    }

    /// One step, from the `earlier` values. Many are of the forms that lanes can scan.
    fn step(&mut self, source: &mut Source, earlier: Vec<Expr>, vars: &[Expr]) -> Result<Expr> {
        let mut value = self.term(source, vars)?;
        for old in earlier {
            value = match source.below(5) {
                0 => ops::add(old, value),
                1 => ops::add(ops::mul(old, 3)?, value),
                2 => ops::min(ops::add(old, 1)?, value),
                _ => source.pick(&[ops::max, ops::xor, ops::sub])(old, value),
            }?;
        }
        Ok(value)
    }

    /// A coordinate that a call in an earlier slice may have.
    fn nearby(&mut self, source: &mut Source, var: &Expr) -> Result<Expr> {
        let shifted = ops::add(var, source.offset(2))?;
        match source.weighted(&[3, 3, 4]) {
            0 => Ok(var.clone()),
            1 => Ok(shifted),
            _ => ops::clamp(shifted, -1, source.pick(&[6, 11, 20])),
        }
    }

    fn recurrence(&mut self, source: &mut Source) -> Result<Func> {
        let mut dims = source.shuffled((0..self.site.len()).collect());
        dims.truncate(source.between(1..=2) as usize);
        let mut ends = Vec::new();
        for dim in dims {
            let sign = source.pick(&[-1, -1, 1]);
            ends.push(End { dim, sign, limit: self.number(source, if sign < 0 { -3 } else { 4 })? });
        }
        let site = self.site.clone();
        let func = self.recur(source, &site, &ends)?;
        let can_be_output =
            Recurrence::of(func.symbol(), &func.body()?.definitions[0])?.is_some_and(|own| !own.leaves_every_box());
        if can_be_output { Ok(func) } else { self.define("copy", &site, func.call_one(&site)?) }
    }

    /// `ends` has the ordered dimensions, outermost first.
    fn recur(&mut self, source: &mut Source, site: &[Expr], ends: &[End]) -> Result<Func> {
        let func = Func::declare(&self.world.name("rec"), Some(vec![self.ty]), Some(site.len()), Location::caller())?;
        let mut earlier = Vec::new();
        let mut has_ended = Expr::bool(false);
        for (position, End { dim, sign, limit }) in ends.iter().enumerate() {
            has_ended = ops::or(has_ended, if *sign < 0 { ops::le } else { ops::ge }(&site[*dim], limit)?)?;
            let is_scan = source.chance(35);
            let calls = source.try_several(1..=if is_scan { 1 } else { 3 }, |source| {
                let mut at = site.to_vec();
                at[*dim] = ops::add(&site[*dim], sign * if is_scan { 1 } else { source.pick(&[1, 1, 2]) })?;
                for other in (0..site.len()).filter(|other| other != dim && position == 0 && !is_scan) {
                    at[other] = match ends.iter().find(|end| end.dim == other) {
                        Some(end) => ops::add(&site[other], end.sign * source.between(0..=1))?,
                        None => self.nearby(source, &site[other])?,
                    };
                }
                func.call_one(&at)
            });
            earlier.extend(calls?);
        }
        let step = self.step(source, earlier, site)?;
        func.define(site, &[ops::select(has_ended, self.first_value(source, site)?, step)?], Location::caller())?;
        Ok(func)
    }

    /// A recurrence along one more dimension, of which only one step is read.
    fn time_steps(&mut self, source: &mut Source) -> Result<Func> {
        let space = self.site.clone();
        let steps = self.recur(source, &vars(space.len() + 1), &[End { dim: space.len(), sign: -1, limit: int(0) }])?;
        let last = steps.call_one(&[&space[..], &[self.number(source, 0)?]].concat())?;
        self.define("last", &space, last)
    }

    /// As an update, which `merge_updates` may take.
    fn scan(&mut self, source: &mut Source) -> Result<Func> {
        let site = self.site.clone();
        let first = self.first_value(source, &site)?;
        let func = self.define("scan", &site, first)?;
        let rank = source.between(1..=site.len() as i32) as usize;
        let ranges = (0..rank).map(|_| (int(source.offset(2)), int(source.pick(&[5, 2, 9, 20]))));
        let domain = RDom::new(&self.world.name("r"), &ranges.collect::<Vec<_>>())?;
        let mut at = site;
        let mut back = Vec::new();
        for (dim, var) in source.shuffled((0..at.len()).collect()).into_iter().zip(domain.vars()) {
            let sign = source.pick(&[-1, -1, 1]);
            at[dim] = if sign < 0 { var.expr() } else { ops::sub(7, var.expr())? };
            back.push((dim, sign));
        }
        let earlier = source.try_several(1..=2, |source| {
            let mut from = at.clone();
            for (dim, sign) in &back {
                from[*dim] = ops::add(&at[*dim], sign * source.pick(&[1, 1, 0, 2, -1]))?;
            }
            func.call_one(&from)
        })?;
        let value = self.step(source, earlier, &at)?;
        func.update_over(&domain, &at, &[value], Location::caller())?;
        Ok(func)
    }

    fn iteration(&mut self, source: &mut Source, add_plain: AddPlain) -> Result<Func> {
        let site = self.site.clone();
        let mut steps = Steps::new(&self.number(source, -1)?, Location::caller())?;
        let states = source.try_several(1..=2, |source| {
            let first = self.first_value(source, &site)?;
            let region: Vec<_> =
                site.iter().map(|_| (int(source.offset(2)), int(source.pick(&[5, 1, 9, 18])))).collect();
            steps.carry(&self.define("start", &site, first)?, &region)
        })?;
        let outside = self.world.funcs.len();
        self.world.funcs.extend(states.iter().cloned());
        source.try_several(0..=1, |source| add_plain(source, self.world, &states))?;
        let mut afters = Vec::new();
        for _ in &states {
            let newest = self.world.funcs[self.world.funcs.len() - 1].clone();
            let read = ops::convert(&source.part(|source| self.scope(&site).call_func(source, &newest))?, self.ty);
            let value = source.part(|source| self.step(source, vec![read], &[&site[..], &[steps.index()]].concat()))?;
            afters.push(self.define("after", &site, value)?);
        }
        self.world.funcs.truncate(outside);
        let corner = afters[0].call_one(&vec![int(0); site.len()])?;
        let until = source.chance(25).then(|| ops::eq(ops::and(corner, 1)?, 0)).transpose()?;
        let mut results = steps.finish(&afters, until.as_ref())?;
        let last = results.swap_remove(source.below(states.len()));
        self.world.funcs.extend(results);
        Ok(last)
    }

    fn ragged_reduction(&mut self, source: &mut Source) -> Result<Func> {
        let site = self.site.clone();
        let data = ops::convert(&self.first_value(source, &site)?, Type::I32);
        let min = source.pick(&[int(0), ops::modulo(&data, 5)?, site[0].clone(), ops::sub(ops::and(&data, 3)?, 2)?]);
        let extent = match source.below(3) {
            0 => ops::modulo(&data, 21)?,
            1 => ops::sub(ops::and(&data, 7)?, 2)?,
            _ => ops::add(ops::modulo(&site[0], 6)?, ops::and(&data, 1)?)?,
        };
        let domain = RDom::new(&self.world.name("r"), &[(min, extent)])?;
        let mut at = site.clone();
        at[0] = domain.only_var()?.expr();
        if source.chance(20) {
            domain.restrict(&self.scope(&at).test(source, 0)?)?;
        }
        let kind = source.pick(&[Reduction::Sum, Reduction::Maximum, Reduction::Argmin]);
        let total = Func::new(&self.world.name("total"), Location::caller());
        let value = ops::reduce(kind, Some(&domain), self.term(source, &at)?, &total, Location::caller())?.remove(0);
        self.define("rows", &site, value)
    }

    /// A sum of products of narrow integers, which `pack_factors` may take. They cannot overflow it.
    fn product(&mut self, source: &mut Source) -> Result<Func> {
        let site = vars(2);
        let least_depth = source.pick(&[0, 7, 24, 33]);
        let depth = self.number(source, least_depth)?;
        let domain = RDom::new(&self.world.name("r"), &[(int(source.offset(2)), depth)])?;
        let step = domain.only_var()?.expr();
        let left_type = source.pick(&[Type::U8, Type::I8, Type::I16]);
        let left = ops::convert(&self.first_value(source, &[step.clone(), site[1].clone()])?, left_type);
        let right_type = source.pick(&[Type::I8, Type::U8]);
        let right = ops::convert(&self.term(source, &[site[0].clone(), step])?, right_type);
        let term = ops::mul(ops::convert(&left, Type::I32), ops::convert(&right, Type::I32))?;
        let func = self.define("product", &site, source.pick(&[int(0), site[0].clone()]))?;
        func.update_over(&domain, &site, &[ops::add(func.call_one(&site)?, term)?], Location::caller())?;
        Ok(func)
    }

    fn while_loop(&mut self, source: &mut Source) -> Result<Func> {
        let site = self.site.clone();
        let open = WhileLoop::new(&[self.first_value(source, &site)?, int(0)]);
        let [value, count] = [0, 1].map(|index| open.values()[index].clone());
        let goes_on = ops::ne(ops::modulo(&value, source.pick(&[3, 7]))?, 0)?;
        let next = [self.step(source, vec![value], &site)?, ops::add(count, 1)?].map(Operand::from);
        let func = Func::new(&self.world.name("while"), Location::caller());
        let ends = open.finish(&goes_on, &next, &self.number(source, 4)?, &func, Location::caller())?;
        self.define("ended", &site, source.pick(&ends))
    }
}

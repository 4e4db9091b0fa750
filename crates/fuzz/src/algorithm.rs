//! Random algorithms: inputs, boundary conditions, and Funcs with every kind of update.

use kallitype_ir::{DeviceApi, Expr, Field, Location, Op, Result, Target, Type};
use kallitype_lang::algorithm::{Func, Input, Param, Pipeline};
use kallitype_lang::ops::{self, Operand, boundary::Boundary};

use crate::choices::Source;
use crate::expression::{Scope, World, int, vars};
use crate::sequences::add_sequence;

pub(crate) struct Algorithm {
    pub pipeline: Pipeline,
    pub world: World,
    /// The inputs that have a boundary condition, and so a region of their own.
    pub bounded: Vec<Input>,
}

fn rank(source: &mut Source) -> usize {
    source.pick_weighted(&[(10, 1), (24, 2), (4, 3), (1, 0)])
}

/// With `may_be_of_arrays`, half of them take any strides in every buffer, as under `jit`.
pub(crate) fn algorithm(source: &mut Source, target: &Target, may_be_of_arrays: bool) -> Result<Algorithm> {
    let here = Location::caller;
    let mut types = vec![Type::I32, Type::U8, Type::U16, Type::I16, Type::F32, Type::U32, Type::I8, Type::BOOL];
    types.extend([Type::I32, Type::U8, Type::U16, Type::I32]);
    if target.gpu_apis().all(|api| matches!(api, DeviceApi::Cuda | DeviceApi::OpenCl)) {
        types.extend([Type::I64, Type::U64, Type::F64]);
    }
    let exact_floats = target.gpu_apis().all(|api| api == DeviceApi::Cuda);
    if exact_floats {
        types.extend([Type::F16, Type::BF16]);
    }
    let count = Param::new("count", Type::I32, here())?;
    let switch = Param::new("switch", Type::BOOL, here())?;
    let mut world = World { types, exact_floats, inputs: Vec::new(), funcs: Vec::new(), count, switch, names: 0 };
    let bounded = source.try_several(0..=2, |source| input(source, &mut world))?;
    let first = world.funcs.len();
    // What an output leaves as `undef` has no value that a consumer could read.
    let has_two_outputs = source.chance(12);
    source.try_several(0..=4, |source| func(source, &mut world, &[], !has_two_outputs))?;

    // The output reads every Func that no other does.
    let bodies: Vec<_> = world.funcs.iter().map(|func| Ok((func.clone(), func.body()?))).collect::<Result<_>>()?;
    let is_read =
        |func: &Func| bodies.iter().any(|(other, body)| other != func && body.callees().contains(func.symbol()));
    let unread: Vec<_> = world.funcs[first..].iter().filter(|func| !is_read(func)).cloned().collect();
    source.part(|source| func(source, &mut world, &unread, false))?;
    let mut outputs = Vec::from_iter(world.funcs.last().cloned());
    if has_two_outputs && world.funcs.len() > first + 1 {
        outputs.push(source.pick(&world.funcs[first..world.funcs.len() - 1]));
    }
    let is_of_arrays = may_be_of_arrays && source.chance(50);
    for input in world.inputs.iter().chain(bounded.iter().flatten()).filter(|input| is_of_arrays && input.rank() > 0) {
        input.shape().constrain(0, Field::Stride, None)?;
    }
    for output in &outputs {
        if (is_of_arrays || source.chance(12)) && output.rank()? > 0 {
            for shape in output.output_shapes()? {
                shape.constrain(0, Field::Stride, None)?;
            }
        }
    }
    Ok(Algorithm {
        pipeline: Pipeline::new(&outputs, &here())?,
        world,
        bounded: bounded.into_iter().flatten().collect(),
    })
}

/// Adds an input, which it gives back if it is read through a boundary condition.
fn input(source: &mut Source, world: &mut World) -> Result<Option<Input>> {
    let ty = source.pick(&world.types);
    let rank = rank(source);
    let input = Input::new(&world.name("in"), ty, rank, Location::caller())?;
    if source.chance(12) && rank > 0 {
        input.shape().constrain(0, Field::Stride, None)?;
    }
    let boundary = source.pick_weighted(&[
        (7, None),
        (5, Some(Boundary::RepeatEdge)),
        (2, Some(Boundary::ConstantExterior(vec![Expr::number(ty, 1).into()]))),
        (1, Some(Boundary::RepeatImage)),
        (1, Some(Boundary::MirrorImage)),
        (1, Some(Boundary::MirrorInterior)),
    ]);
    let Some(boundary) = boundary else {
        world.inputs.push(input);
        return Ok(None);
    };
    let name = world.name(boundary.name());
    world.funcs.push(boundary.of_input(&name, &input, None, Location::caller())?);
    Ok(Some(input))
}

/// Adds a Func, which reads at least `callees`.
fn func(source: &mut Source, world: &mut World, callees: &[Func], may_start_as_undef: bool) -> Result<()> {
    let func = Func::new(&world.name("f"), Location::caller());
    let site = vars(rank(source));
    let mut types = vec![source.pick(&world.types)];
    match source.weighted(&[12, 1, 1]) {
        0 => {}
        1 => types.push(types[0]),
        _ => types.push(source.pick(&world.types)),
    }
    // Floats that start as small whole numbers can be summed in any order.
    let whole = (source.chance(50) || !world.exact_floats) && callees.is_empty();
    let mut scope = Scope { world, vars: site.clone(), offsets: Vec::new(), calls: 3 };
    let value = |ty: &Type| if whole && ty.is_float() { scope.small(source, *ty) } else { scope.value(source, *ty, 2) };
    let mut values: Vec<_> = types.iter().map(value).collect::<Result<_>>()?;
    if may_start_as_undef && source.chance(5) {
        values = types.iter().map(|ty| ops::undef(*ty)).collect::<Result<_>>()?;
    }
    for callee in callees {
        let ty = if types[0].is_integer() && !types[0].is_bool() { types[0] } else { Type::U8 };
        let read = ops::convert(&source.part(|source| scope.call_func(source, callee))?, ty);
        values[0] = ops::convert(&ops::add(ops::convert(&values[0], ty), read)?, types[0]);
    }
    func.define(&site, &values, Location::caller())?;
    if source.chance(40) {
        source.try_several(1..=2, |source| Update { func: &func, whole }.add(source, world))?;
    }
    world.funcs.push(func.clone());
    if source.chance(15) {
        source.part(|source| {
            add_sequence(source, world, &func, |source, world, callees| self::func(source, world, callees, false))
        })?;
    }
    Ok(())
}

struct Update<'a> {
    func: &'a Func,
    /// Whether the Func's floats are small whole numbers, and must stay so.
    whole: bool,
}

impl Update<'_> {
    fn add(&self, source: &mut Source, world: &mut World) -> Result<()> {
        let reduction_rank = source.weighted(&[2, 6, 4]);
        let domain =
            (reduction_rank > 0).then(|| source.part(|source| world.domain(source, reduction_rank))).transpose()?;
        let steps: Vec<Expr> = domain.iter().flat_map(|domain| domain.vars()).map(|var| var.expr()).collect();
        let pure = vars(self.func.rank()?);
        let scattered: Vec<bool> = pure.iter().map(|_| source.chance(30)).collect();
        let step = |dim: usize| steps.get(dim).or(steps.first()).cloned().unwrap_or(int(0));
        let vars = (0..pure.len()).map(|dim| if scattered[dim] { step(dim) } else { pure[dim].clone() }).collect();
        let mut scope = Scope { world, vars, offsets: steps.clone(), calls: 2 };
        let mut site = scope.vars.clone();
        for (at, _) in site.iter_mut().zip(&scattered).filter(|(_, scattered)| **scattered) {
            *at = source.part(|source| match source.weighted(&[6, 3, 2, 1, 1, 1, 1, 1]) {
                0 => Ok(at.clone()),
                1 => scope.bin(source),
                2 => Ok(int(source.offset(2))),
                3 => ops::add(ops::mul(&*at, 2)?, source.offset(1)),
                4 => ops::sub(3, &*at),
                5 => ops::div(&*at, 2),
                6 => ops::modulo(ops::add(&*at, 1)?, 2),
                _ => ops::add(step(0), ops::mul(step(1), source.pick(&[1, 4, 11]))?),
            })?;
        }
        if let Some(domain) = &domain {
            source.try_several(0..=2, |source| match source.weighted(&[10, 2, 1, 1, 1, 2]) {
                0 => Ok(()),
                1 => domain.restrict(&scope.plain_test(source)?),
                2 => domain.restrict(&ops::le(ops::add(step(0), step(1))?, source.between(0..=5))?),
                3 => domain.restrict(&ops::ne(step(0), source.offset(2))?),
                4 => domain.restrict(&source.pick(&[ops::lt, ops::eq, ops::gt])(step(0), step(1))?),
                _ => domain.restrict(&ops::lt(step(0), source.pick(&[&scope.vars[..], &[int(3)]].concat()))?),
            })?;
        }
        let mut from = site.clone();
        for (at, _) in from.iter_mut().zip(&scattered).filter(|(_, scattered)| **scattered) {
            if source.chance(35) {
                let alternates = *at.op() == Op::Mod;
                *at = if alternates { ops::sub(1, &*at)? } else { ops::add(&*at, source.pick(&[-1, 1, -2]))? };
            }
        }
        let old = self.func.call(&from)?;
        let mut values = source.part(|source| self.values(source, &mut scope, &old))?;
        if source.chance(3) {
            values = ops::select_tuple(
                &[(vec![scope.plain_test(source)?.into()], values.iter().map(Operand::from).collect())],
                &values.iter().map(|value| Ok(ops::undef(value.ty())?.into())).collect::<Result<Vec<_>>>()?,
            )?;
        } else if let Some(dim) = scattered.iter().position(|scattered| *scattered).filter(|_| source.chance(6)) {
            site[dim] = ops::bundle(&[(&site[dim]).into(), ops::add(&site[dim], 1)?.into()])?;
            values[0] = ops::bundle(&[(&values[0]).into(), (&old[0]).into()])?;
        }
        match &domain {
            Some(domain) => self.func.update_over(domain, &site, &values, Location::caller()),
            None => self.func.define(&site, &values, Location::caller()),
        }
    }

    fn values(&self, source: &mut Source, scope: &mut Scope, old: &[Expr]) -> Result<Vec<Expr>> {
        let is_number = |value: &Expr| value.ty().is_integer() && !value.ty().is_bool();
        let term = |scope: &mut Scope, source: &mut Source, old: &Expr| {
            if old.ty().is_float() { scope.small(source, old.ty()) } else { scope.value(source, old.ty(), 1) }
        };
        match (source.below(5), old) {
            (4, [key, other]) if is_number(key) && is_number(other) => {
                let new = [term(scope, source, key)?, term(scope, source, other)?];
                let [is_better, breaks_tie] = [0, 1].map(|at| source.pick(&[ops::lt, ops::gt])(&new[at], &old[at]));
                let wins = ops::or(is_better?, ops::and(ops::eq(&new[0], key)?, breaks_tie?)?)?;
                Ok(new.iter().zip(old).map(|(new, old)| Expr::select(&wins, new, old)).collect())
            }
            (1 | 2, [key, other]) if is_number(key) => {
                let new = [term(scope, source, key)?, term(scope, source, other)?];
                let better = source.pick(&[ops::lt, ops::gt, ops::le, ops::ge])(&new[0], key)?;
                Ok(new.iter().zip(old).map(|(new, old)| Expr::select(&better, new, old)).collect())
            }
            (1 | 2, [key, other]) if key.ty().is_float() && !self.whole => {
                let new_key = scope.value(source, key.ty(), 1)?;
                let new = term(scope, source, other)?;
                let better = source.pick(&[ops::lt, ops::gt, ops::le, ops::ge])(&new_key, key)?;
                let extremum = Expr::binary(source.pick(&[Op::Min, Op::Max]), key, &new_key).with_strict(true);
                let best = if source.chance(50) { extremum } else { Expr::select(&better, &new_key, key) };
                Ok(vec![best, Expr::select(&better, &new, other)])
            }
            (3, [re, im]) if is_number(re) && re.ty() == im.ty() => {
                let a = term(scope, source, re)?;
                let b = term(scope, source, im)?;
                let real = ops::sub(ops::mul(re, &a)?, ops::mul(im, &b)?)?;
                Ok(vec![real, ops::add(ops::mul(re, b)?, ops::mul(im, a)?)?])
            }
            _ => old.iter().map(|old| source.part(|source| self.value(source, scope, old))).collect(),
        }
    }

    fn value(&self, source: &mut Source, scope: &mut Scope, old: &Expr) -> Result<Expr> {
        let ty = old.ty();
        if ty.is_float() {
            if !self.whole && source.chance(50) {
                let term = scope.value(source, ty, 1)?;
                let [a, b] = if source.chance(50) { [old, &term] } else { [&term, old] };
                return Ok(Expr::binary(source.pick(&[Op::Max, Op::Min]), a, b).with_strict(true));
            }
            // Sixteen bits do not hold a long sum exactly.
            return Ok(if self.whole {
                let op = source.pick(if ty.bits > 16 { &[Op::Add, Op::Max, Op::Min] } else { &[Op::Max, Op::Min] });
                Expr::binary(op, old, &scope.small(source, ty)?)
            } else {
                Expr::binary(Op::Add, old, &scope.small(source, ty)?).with_strict(true)
            });
        }
        let term = scope.value(source, ty, 1)?;
        if ty.is_bool() {
            return source.pick(&[ops::or, ops::and, ops::xor])(old, term);
        }
        match source.weighted(&[8, 5, 4, 2, 1, 2 * u32::from(ty.bits == 32), 1]) {
            0 => ops::add(old, term),
            1 => {
                let folds = [ops::max, ops::min, ops::sub, ops::xor, ops::mul, ops::or, ops::and, ops::saturating_add];
                source.pick(&folds)(old, term)
            }
            2 => ops::add(ops::mul(old, 3)?, term),
            3 => ops::select(scope.plain_test(source)?, ops::add(old, term)?, old),
            4 => ops::add(old, ops::select(scope.plain_test(source)?, term, Expr::number(ty, 0))?),
            5 => {
                let narrow = source.pick(&[[Type::U8, Type::I8], [Type::I16; 2], [Type::U8; 2], [Type::I8; 2]]);
                let [a, b] = narrow.map(|narrow| scope.value(source, narrow, 0));
                ops::add(old, ops::mul(ops::convert(&a?, ty), ops::convert(&b?, ty))?)
            }
            _ => Ok(term),
        }
    }
}

impl Scope<'_> {
    fn plain_test(&mut self, source: &mut Source) -> Result<Expr> {
        source.part(|source| self.test(source, 0))
    }
}

//! `split_scan`: cuts a scan into blocks that need nothing of one another, by finding first what each starts from.
//!
//! With blocks of 8, `f[x] = select(x <= 0, a[0], f[x - 1] + a[x])` becomes
//!
//! ```text
//! totals[b] = the sum of a[x] over block b, where x > 0
//! carry[b]  = select(b <= 0, a[0], carry[b - 1] + totals[b - 1])
//! f[x]      = select(x <= 0, a[0], select(x % 8 > 0, f[x - 1], carry[x / 8]) + a[x])
//! ```
//!
//! `carry` is a scan again, but a shorter one.

use kallitype_arith::{ScanStep, conjuncts};
use kallitype_ir::{Combiner, Expr, MathFn, Op, Result, Symbol, Type, error};
use rustc_hash::FxHashMap;

use super::time_tiles::{calls, number, plus, pure_body};
use crate::algorithm::{Body, Var};
use crate::plan::{Blocks, Definition, Domain, IterVar};
use crate::recurrence::{Case, Recurrence, facts, linear, self_calls, to_int32};

/// The bodies of the three Funcs.
pub(super) struct SplitScan {
    pub own: Body,
    pub totals: Body,
    pub carry: Body,
    pub blocks: Blocks,
}

struct Scan<'a> {
    definition: &'a Definition,
    dim: usize,
    /// Which way it runs.
    sign: i64,
    /// The coordinate before the first step, where the first block starts.
    origin: Expr,
    /// Where steps are taken.
    guard: Expr,
    step: ScanStep,
    /// The call to the step before.
    previous: Expr,
    /// The value wherever no step is taken.
    base: Expr,
}

pub(super) fn split_scan(body: &Body, dim: usize, size: i64, [own, totals, carry]: [&Symbol; 3]) -> Result<SplitScan> {
    let scan = Scan::of(own, body, dim)?;
    let Definition { site, values, location, .. } = scan.definition;
    let position = plus(&number(0), &plus(&site[dim], &scan.origin, -1), scan.sign);
    let block = Expr::binary(Op::Div, &position, &number(size));
    let is_inside = Expr::binary(Op::Lt, &number(0), &Expr::binary(Op::Mod, &position, &number(size)));
    let previous = Expr::select(&is_inside, &scan.previous, &calls(carry, &body.types, &scan.site_with(block))[0]);
    let value = values[0].rewrite(|node| if node == scan.previous { previous.clone() } else { node });
    let totals_body = scan.totals(&body.args, size, totals);
    Ok(SplitScan {
        own: pure_body(own, &body.args, vec![value], location)?,
        carry: pure_body(carry, &body.args, vec![scan.carry(carry, totals, &totals_body.types)], location)?,
        totals: totals_body,
        blocks: Blocks { dim, origin: scan.origin, size },
    })
}

impl<'a> Scan<'a> {
    fn of(func: &Symbol, body: &'a Body, dim: usize) -> Result<Self> {
        let var = &body.args[dim];
        let is_no_scan =
            || error!(Schedule, "{func} must be a recurrence of one value, whose only call is one step along {var}");
        let definition = body.definitions.first().ok_or_else(is_no_scan)?;
        let recurrence = Recurrence::of(func, definition)?.ok_or_else(is_no_scan)?;
        let [Case { guard, values }, base] = &recurrence.cases[..] else { return Err(is_no_scan()) };
        let ([value], [previous], [distance]) =
            (&values[..], &self_calls(func, &definition.values)[..], &recurrence.distances[..])
        else {
            return Err(is_no_scan());
        };
        let sign = if recurrence.is_descending[dim] { -1 } else { 1 };
        let (below, above) = &recurrence.reaches[dim];
        let is_one_back = distance.iter().enumerate().all(|(other, by)| *by == Some(i64::from(other == dim)));
        let is_one_run = has_one_start(guard, &definition.site[dim], sign) && self_calls(func, &base.values).is_empty();
        let origin = if sign > 0 { &below.limit } else { &above.limit }.clone();
        let origin = origin.filter(|_| is_one_back && is_one_run).ok_or_else(is_no_scan)?;
        let step = ScanStep::of(value, previous).filter(is_exact_enough).ok_or_else(|| {
            error!(Schedule, "the steps of {func} must be sums, bitwise operations or extrema of integers, or sums of floats that decay by a constant")
        })?;
        Ok(Self {
            definition,
            dim,
            sign,
            origin,
            guard: guard.clone(),
            step,
            previous: previous.clone(),
            base: base.values[0].clone(),
        })
    }

    fn site_with(&self, coordinate: Expr) -> Vec<Expr> {
        let mut site = self.definition.site.clone();
        site[self.dim] = coordinate;
        site
    }

    fn at(&self, coordinate: &Expr, expr: &Expr) -> Expr {
        let var = self.definition.site[self.dim].as_var().expect("a pure definition has variables");
        expr.substitute(&FxHashMap::from_iter([(var.clone(), coordinate.clone())]))
    }

    /// Tells bounds inference what the guard says of a `coordinate`, which it would see only of a lone variable.
    fn within_guard(&self, coordinate: &Expr) -> Expr {
        let var = &self.definition.site[self.dim];
        facts(&self.guard).into_iter().fold(coordinate.clone(), |known, excess| {
            let slope = excess.coefficient(var);
            let limit = to_int32(&excess.plus(var, -slope).times(-slope));
            match slope {
                1 => Expr::new(Type::I32, Op::Promise, [known.clone(), known, limit]),
                -1 => Expr::new(Type::I32, Op::Promise, [known.clone(), limit, known]),
                _ => known,
            }
        })
    }

    /// The one step that does what all those of a block do: its term, and then any scale.
    fn totals(&self, args: &[Symbol], size: i64, totals: &Symbol) -> Body {
        let Definition { site, location, .. } = self.definition;
        let ScanStep { combine, scale, term } = &self.step;
        let within = Var::new("r").symbol();
        let position = plus(&Expr::var(Type::I32, &within), &site[self.dim], size);
        let anywhere = plus(&self.origin, &position, self.sign);
        let coordinate = self.within_guard(&anywhere);

        let identities = [Combiner::of(combine, term.ty()).expect("it is exact enough").identity(term.ty())]
            .into_iter()
            .chain(scale.iter().map(|_| Expr::number(term.ty(), 1)));
        let start = Definition::pure(args, identities.collect(), location);
        let old = start.old_values(totals);
        let mut values = old.clone();
        for value in &mut values {
            *value = scale
                .iter()
                .fold(value.clone(), |old, scale| Expr::binary(Op::Mul, &old, &self.at(&coordinate, scale)));
        }
        values[0] = Expr::binary(combine.clone(), &values[0], &self.at(&coordinate, term));
        let mut update = Definition { values, predicate: Some(self.at(&anywhere, &self.guard)), ..start.clone() };
        update
            .iterators
            .insert(0, IterVar { symbol: within, domain: Domain::Reduction { min: number(0), extent: number(size) } });
        Body::new(args.to_vec(), old.iter().map(Expr::ty).collect(), vec![start, update])
    }

    fn carry(&self, carry: &Symbol, totals: &Symbol, types: &[Type]) -> Expr {
        let block = &self.definition.site[self.dim];
        let earlier = self.site_with(plus(block, &number(1), -1));
        let mut before = calls(carry, &types[..1], &earlier).remove(0);
        let totals = calls(totals, types, &earlier);
        if let Some(scale) = totals.get(1) {
            let scaled = Expr::binary(Op::Mul, &before, scale);
            // A block's scale may be zero where that of a step is not, and an infinity must stay one.
            let is_finite = || Expr::new(Type::BOOL, Op::Math(MathFn::IsFinite), [before.clone()]);
            before = if scale.ty().is_float() { Expr::select(&is_finite(), &scaled, &before) } else { scaled };
        }
        let step = Expr::binary(self.step.combine.clone(), &before, &totals[0]);
        Expr::select(&Expr::binary(Op::Le, block, &number(0)), &self.at(&self.origin, &self.base), &step)
    }
}

/// Whether `guard` holds for one run of `var`, which a single comparison starts.
fn has_one_start(guard: &Expr, var: &Expr, sign: i64) -> bool {
    let mentions = |expr: &Expr| expr.any(|node| node == var);
    let slope = |test: &Expr| {
        let (Op::Lt | Op::Le, [a, b]) = test.parts() else { return None };
        let excess = linear(a).plus_linear(&linear(b), -1);
        excess.terms.iter().all(|(atom, _)| atom == var || !mentions(atom)).then(|| excess.coefficient(var) * sign)
    };
    let slopes: Option<Vec<i64>> = conjuncts(guard).iter().filter(|test| mentions(test)).map(slope).collect();
    slopes.is_some_and(|slopes| slopes.iter().filter(|slope| **slope < 0).eq([&-1]))
}

/// Whether steps can be composed with no other effect than on rounding.
fn is_exact_enough(ScanStep { combine, scale, term }: &ScanStep) -> bool {
    let decays = |scale: &Expr| scale.as_float().is_some_and(|scale| scale > 0.0 && scale <= 1.0);
    match combine {
        Op::Add => !term.ty().is_float() || scale.iter().all(decays),
        Op::Min | Op::Max if term.ty().is_float() => false,
        _ => scale.is_none(),
    }
}

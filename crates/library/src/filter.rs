//! Filters over a window around each point. The linear ones give floats, and the others keep the type.

use kallitype_ir::{Expr, MathFn, Op, Result, Type, error};
use kallitype_lang::algorithm::{Func, RDom, Var};
use kallitype_lang::ops::{Operand, Reduction, cast, convert};

use crate::Grid;
use crate::grid::Point;
use crate::number::{Number, sum};
use crate::sort;
use crate::statistics::reduce;

/// A Gaussian is cut off this many deviations from its centre.
const GAUSSIAN_REACH: f64 = 4.0;
/// A window with more taps along a dimension is a loop, and not a sum that is written out.
const MAX_WRITTEN_TAPS: i64 = 33;

/// Convolves along each dimension with `weights`, whose centre is at half their count.
pub fn separable(source: &Grid, weights: &[Operand]) -> Result<Func> {
    if weights.is_empty() {
        return Err(error!(Algorithm, "a separable filter needs at least one weight"));
    }
    let pass = |grid: &Grid, point: &Point, _, dim: usize| {
        let ty = grid.float_at(point)?.ty();
        let weights = weights.iter().map(|weight| cast(ty, weight).map(Number));
        convolve_along(grid, point, dim, &weights.collect::<Result<Vec<_>>>()?)
    };
    Ok(source.in_passes("filtered", pass)?.func)
}

/// Taps that have one weight are added first, as those of a symmetric filter can be.
pub(crate) fn convolve_along(grid: &Grid, point: &Point, dim: usize, weights: &[Number]) -> Result<Number> {
    let mut groups: Vec<(&Number, Number)> = Vec::new();
    for (tap, weight) in (0..).zip(weights) {
        let value = grid.float_at(&point.with(dim, point.along(dim) + (weights.len() as i32 / 2 - tap)))?;
        match groups.iter_mut().find(|(other, _)| *other == weight) {
            Some((_, total)) => *total = &*total + value,
            None => groups.push((weight, value)),
        }
    }
    Ok(sum(groups.into_iter().map(|(weight, total)| total * weight)))
}

/// Blurs with the standard deviation `sigma`, which may be known only when the pipeline runs.
pub fn gaussian(source: &Grid, sigma: &Operand) -> Result<Func> {
    let known = sigma.value().map(|sigma| sigma.cast(Type::F64).as_float());
    if known.is_some_and(|sigma| sigma.is_nan() || sigma <= 0.0) {
        return Err(error!(Algorithm, "the deviation of a Gaussian must be above zero"));
    }
    if let Some(sigma) = known.filter(|sigma| 2.0 * GAUSSIAN_REACH * sigma < MAX_WRITTEN_TAPS as f64) {
        let radius = (GAUSSIAN_REACH * sigma + 0.5) as i32;
        let heights: Vec<f64> = (-radius..=radius).map(|at| (-0.5 * (f64::from(at) / sigma).powi(2)).exp()).collect();
        let total: f64 = heights.iter().sum();
        return separable(source, &heights.iter().map(|height| Operand::Float(height / total)).collect::<Vec<_>>());
    }
    let sigma = Number(cast(source.float_at(&source.point()?)?.ty(), sigma)?);
    let radius = (&sigma * GAUSSIAN_REACH + 0.5).cast(Type::I32).max(0);
    let height = |at: &Number| {
        let distance = at.cast(sigma.ty()) / &sigma;
        at.equals(0).choose(&sigma.like(1), (&distance * &distance * -0.5).apply(MathFn::Exp))
    };
    let total = over_window(source, Reduction::Sum, "gaussian_total", &radius, |at| Ok(height(at)))?;
    let tap = Point(vec![Var::new("tap").expr()]);
    let weights = source.define("gaussian_weight", &tap, &[(height(&tap.along(0)) / total).0])?;
    let pass = |grid: &Grid, point: &Point, _, dim: usize| {
        let term = |at: &Number| {
            Ok(grid.float_at(&point.with(dim, point.along(dim) + at))? * weights.at(&Point(vec![at.0.clone()]))?)
        };
        over_window(grid, Reduction::Sum, "gaussian_sum", &radius, term)
    };
    Ok(source.in_passes("gaussian", pass)?.func)
}

/// The mean of a window that reaches `radius` to each side.
pub fn box_blur(source: &Grid, radius: &Expr) -> Result<Func> {
    let radius = checked_radius(radius)?;
    let pass = |grid: &Grid, point: &Point, _, dim: usize| {
        let total = over_window(grid, Reduction::Sum, "box_sum", &radius, |at| {
            grid.float_at(&point.with(dim, point.along(dim) + at))
        })?;
        Ok(&total * (total.like(1) / (&radius * 2 + 1)))
    };
    Ok(source.in_passes("box", pass)?.func)
}

/// The least value of such a window.
pub fn erode(source: &Grid, radius: &Expr) -> Result<Func> {
    extreme(source, Reduction::Minimum, "eroded", &checked_radius(radius)?)
}

/// The greatest.
pub fn dilate(source: &Grid, radius: &Expr) -> Result<Func> {
    extreme(source, Reduction::Maximum, "dilated", &checked_radius(radius)?)
}

fn extreme(source: &Grid, kind: Reduction, name: &str, radius: &Number) -> Result<Func> {
    let pass = |grid: &Grid, point: &Point, _, dim: usize| {
        over_window(grid, kind, kind.name(), radius, |at| grid.at(&point.with(dim, point.along(dim) + at)))
    };
    Ok(source.in_passes(name, pass)?.func)
}

/// The median of such a window, whose `radius` is a small constant.
pub fn median_filter(source: &Grid, radius: &Expr) -> Result<Func> {
    let radius = checked_radius(radius)?
        .0
        .as_i64()
        .filter(|radius| (2 * radius + 1).checked_pow(source.dims.len() as u32).is_some_and(|taps| taps <= 256));
    let radius = radius
        .ok_or_else(|| error!(Limit, "the window of a median must be a constant size, of at most 256 points"))?
        as i32;
    let median = source.map("median", |point| {
        let mut window = vec![point.clone()];
        for &dim in &source.dims {
            window = window
                .iter()
                .flat_map(|each| (-radius..=radius).map(move |at| each.with(dim, point.along(dim) + at)))
                .collect();
        }
        let values = window.iter().map(|each| Ok(source.at(each)?.0.into())).collect::<Result<Vec<Operand>>>()?;
        sort::median(&values).map(Number)
    })?;
    Ok(median.func)
}

/// Convolves with `kernel` over `region`, which has a min and an extent for each dimension. Its centre is at half the
/// extent.
pub fn convolve(source: &Grid, kernel: &Func, region: &[(Expr, Expr)]) -> Result<Func> {
    source.check_count(region, 1, "the shape of a kernel")?;
    let taps = RDom::new("tap", region)?;
    let coordinates: Vec<Expr> = taps.vars().iter().map(|var| var.expr()).collect();
    let convolved = source.map("convolved", |point| {
        let mut from = point.clone();
        for ((dim, tap), (min, extent)) in source.dims.iter().zip(&coordinates).zip(region) {
            let centre = Number(convert(extent, Type::I32)) / 2 + Number(min.clone());
            from = from.with(*dim, point.along(*dim) + centre - Number(tap.clone()));
        }
        let term = source.float_at(&from)? * Number(kernel.call_one(&coordinates)?);
        reduce(Reduction::Sum, "convolution", &taps, term, &source.location)
    })?;
    Ok(convolved.func)
}

fn checked_radius(radius: &Expr) -> Result<Number> {
    if !radius.ty().is_integer() || radius.as_i64().is_some_and(|radius| !(0..1 << 24).contains(&radius)) {
        return Err(error!(Algorithm, "a radius must be a whole number from zero, and not {radius}"));
    }
    Ok(Number(convert(radius, Type::I32)).max(0))
}

/// Combines a `term` for each offset from `-radius` to `radius`.
fn over_window(
    grid: &Grid,
    kind: Reduction,
    name: &str,
    radius: &Number,
    term: impl Fn(&Number) -> Result<Number>,
) -> Result<Number> {
    let Some(radius) = radius.0.as_i64().filter(|radius| 2 * radius < MAX_WRITTEN_TAPS) else {
        let taps = RDom::new("tap", &[((-radius).0, (radius * 2 + 1).0)])?;
        return reduce(kind, name, &taps, term(&Number(taps.only_var()?.expr()))?, &grid.location);
    };
    let terms = (-radius..=radius).map(|at| term(&Number::int(at as i32))).collect::<Result<Vec<_>>>()?;
    let op = match (kind, terms[0].ty().is_float()) {
        (Reduction::Minimum, true) => Op::Minimum,
        (Reduction::Minimum, false) => Op::Min,
        (Reduction::Maximum, true) => Op::Maximum,
        (Reduction::Maximum, false) => Op::Max,
        _ => Op::Add,
    };
    Ok(terms[1..].iter().fold(terms[0].clone(), |all, term| all.with(op.clone(), term)))
}

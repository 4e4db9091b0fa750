//! Reads an image between its points: at any place, to resize it, or to warp it. A point is at the centre of its pixel.

use kallitype_ir::{Expr, MathFn, Result, Type};
use kallitype_lang::algorithm::{Func, RDom, Var};
use kallitype_lang::ops::{Operand, Reduction, cast, convert};

use crate::Grid;
use crate::grid::Point;
use crate::number::{Number, sum};
use crate::statistics::reduce;

/// The slope of the cubic at a distance of one, as OpenCV has it.
const CUBIC_SLOPE: f64 = -0.75;
/// A float that is further from zero has no fraction left to interpolate with.
const FURTHEST: i32 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// Keeps the type. The others give floats.
    Nearest,
    Linear,
    Cubic,
    /// For `resize`, the mean of what a pixel covers. Elsewhere it is `Linear`.
    Area,
}

/// The coordinate of a point that counts towards a place, and by how much.
struct Tap {
    coordinate: Number,
    weight: Option<Number>,
}

/// `whole` is the coordinate before the place, and `fraction` how far past it that is.
fn taps(method: Interpolation, whole: &Number, fraction: &Number) -> Vec<Tap> {
    let tap = |offset: i32, weight: Number| Tap { coordinate: whole + offset, weight: Some(weight) };
    let rest = fraction.like(1) - fraction;
    match method {
        Interpolation::Nearest => {
            vec![Tap { coordinate: whole + fraction.like(0.5).is_at_most(fraction), weight: None }]
        }
        Interpolation::Linear | Interpolation::Area => vec![tap(0, rest), tap(1, fraction.clone())],
        Interpolation::Cubic => {
            let near =
                |distance: &Number| (distance * (CUBIC_SLOPE + 2.0) - (CUBIC_SLOPE + 3.0)) * distance * distance + 1;
            let far = |own: &Number, other: &Number| own * other * other * CUBIC_SLOPE;
            vec![
                tap(-1, far(fraction, &rest)),
                tap(0, near(fraction)),
                tap(1, near(&rest)),
                tap(2, far(&rest, fraction)),
            ]
        }
    }
}

fn blend(taps: Vec<Tap>, value: impl Fn(Number) -> Result<Number>) -> Result<Number> {
    let mut terms = Vec::new();
    for Tap { coordinate, weight } in taps {
        let value = value(coordinate)?;
        terms.push(weight.map_or(value.clone(), |weight| Number::float(&value.0) * weight));
    }
    Ok(sum(terms))
}

/// The value of `source` at `place`. Those coordinates that are floats are interpolated.
pub fn interpolate(source: &Func, place: &[Expr], method: Interpolation) -> Result<Expr> {
    let Some(dim) = place.iter().rposition(|coordinate| coordinate.ty().is_float()) else {
        return source.call_one(place);
    };
    let position = Number::float(&place[dim]).min(FURTHEST).max(-FURTHEST);
    let whole = position.apply(MathFn::Floor);
    let taps = taps(method, &whole.cast(Type::I32), &(position - &whole));
    Ok(blend(taps, |coordinate| {
        interpolate(source, &Point(place.to_vec()).with(dim, coordinate).0, method).map(Number)
    })?
    .0)
}

/// Each point has the value of `source` at `matrix` times its coordinates and a one. The matrix is given row by row.
pub fn warp_affine(source: &Grid, matrix: &[Operand], method: Interpolation) -> Result<Func> {
    let columns = source.dims.len() + 1;
    source.check_count(matrix, columns, "the matrix of a warp")?;
    let matrix = matrix.iter().map(|entry| cast(Type::F32, entry).map(Number)).collect::<Result<Vec<_>>>()?;
    let warped = source.map("warped", |point| {
        let mut place = point.clone();
        for (dim, row) in source.dims.iter().zip(matrix.chunks(columns)) {
            let products = source.dims.iter().zip(row).map(|(other, entry)| entry * point.along(*other));
            place = place.with(*dim, sum(products) + &row[columns - 1]);
        }
        interpolate(&source.func, &place.0, method).map(Number)
    })?;
    Ok(warped.func)
}

/// Stretches `source` from zero up to `old_sizes`, so that it reaches `new_sizes`.
pub fn resize(source: &Grid, old_sizes: &[Expr], new_sizes: &[Expr], method: Interpolation) -> Result<Func> {
    source.check_count(old_sizes, 1, "the old size")?;
    source.check_count(new_sizes, 1, "the new size")?;
    let pass = |grid: &Grid, point: &Point, position: usize, dim: usize| {
        let [old, new] = [old_sizes, new_sizes].map(|sizes| Number(convert(&sizes[position], Type::I32)).max(1));
        let value = |coordinate: Number| grid.at(&point.with(dim, coordinate.min(&old - 1).max(0)));
        let scale = old.cast(Type::F32) / &new;
        let start = point.along(dim).cast(Type::F32) * &scale;
        if method == Interpolation::Area {
            return covered_mean(grid, &start, &scale, &value);
        }
        // The weights of a column are the same in every row, so they are kept in a table.
        let column = Number(Var::new("column").expr());
        let place = (column.cast(Type::F32) + 0.5) * &scale - 0.5;
        let whole = place.apply(MathFn::Floor);
        let fraction = grid.define("fraction", &Point(vec![column.0.clone()]), &[(place - &whole).0])?;
        let own = Point(vec![point.0[dim].clone()]);
        let first = grid.define("first", &Point(vec![column.0]), &[whole.cast(Type::I32).0])?;
        blend(taps(method, &first.at(&own)?, &fraction.at(&own)?), value)
    };
    Ok(source.in_passes("resized", pass)?.func)
}

/// The mean of `value`, taken to be constant over each pixel, along `length` from `start`.
fn covered_mean(
    grid: &Grid,
    start: &Number,
    length: &Number,
    value: &dyn Fn(Number) -> Result<Number>,
) -> Result<Number> {
    let count = length.apply(MathFn::Ceil).cast(Type::I32) + 1;
    let taps = RDom::new("tap", &[(Number::int(0).0, count.0)])?;
    let coordinate = start.apply(MathFn::Floor).cast(Type::I32) + Number(taps.only_var()?.expr());
    let left = coordinate.cast(Type::F32);
    let overlap = ((&left + 1).min(start + length) - left.max(start)).max(0);
    Ok(reduce(Reduction::Sum, "covered", &taps, Number::float(&value(coordinate)?.0) * overlap, &grid.location)?
        / length)
}

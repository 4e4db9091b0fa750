//! Pyramids, with the binomial filter `1 4 6 4 1` of Burt and Adelson. The point `x` of a level is `2 x` of the one below.

use kallitype_ir::{Result, error};
use kallitype_lang::algorithm::Func;

use crate::Grid;
use crate::filter::convolve_along;
use crate::grid::Point;

const BINOMIAL: [f64; 5] = [0.0625, 0.25, 0.375, 0.25, 0.0625];
/// One more would take a coordinate out of `int32`.
const MAX_LEVELS: usize = 30;

/// Blurs, and keeps every second point.
pub fn downsample(source: &Grid) -> Result<Grid> {
    source.in_passes("down", |grid, point: &Point, _, dim| {
        let model = grid.float_at(point)?;
        convolve_along(grid, &point.with(dim, point.along(dim) * 2), dim, &BINOMIAL.map(|weight| model.like(weight)))
    })
}

/// Puts a point between each two, and blurs.
pub fn upsample(source: &Grid) -> Result<Grid> {
    source.in_passes("up", |grid, point: &Point, _, dim| {
        let at = |offset: i32| grid.float_at(&point.with(dim, point.along(dim) / 2 + offset));
        let on_a_point = (at(-1)? + at(1)?) * 0.125 + at(0)? * 0.75;
        Ok(point.along(dim).rem(2).equals(0).choose(&on_a_point, (at(0)? + at(1)?) * 0.5))
    })
}

/// `source` as floats, and then each level downsampled from the last.
pub fn gaussian_pyramid(source: &Grid, count: usize) -> Result<Vec<Func>> {
    if !(1..=MAX_LEVELS).contains(&count) {
        return Err(error!(Limit, "a pyramid has from 1 to {MAX_LEVELS} levels, not {count}"));
    }
    let mut levels = vec![source.map("level", |point| source.float_at(point))?];
    for last in 0..count - 1 {
        levels.push(downsample(&levels[last])?);
    }
    Ok(levels.into_iter().map(|level| level.func).collect())
}

/// What each level of the Gaussian pyramid adds to the next one, upsampled. The last is as it is there.
pub fn laplacian_pyramid(source: &Grid, count: usize) -> Result<Vec<Func>> {
    let mut levels = gaussian_pyramid(source, count)?;
    for index in 0..count - 1 {
        let [own, next] = [index, index + 1].map(|at| Grid { func: levels[at].clone(), ..source.clone() });
        let coarse = upsample(&next)?;
        levels[index] = own.map("detail", |point| Ok(own.at(point)? - coarse.at(point)?))?.func;
    }
    Ok(levels)
}

/// The image whose Laplacian pyramid is `finest` and then `others`.
pub fn collapse(finest: &Grid, others: &[Func]) -> Result<Func> {
    let Some((next, rest)) = others.split_first() else { return Ok(finest.func.clone()) };
    let next = Grid::new(next, &finest.dims, finest.location.clone())?;
    let coarse = upsample(&Grid { func: collapse(&next, rest)?, ..next })?;
    Ok(finest.map("collapsed", |point| Ok(finest.float_at(point)? + coarse.at(point)?))?.func)
}

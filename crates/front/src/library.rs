//! The standard library as three enumerations, so that a binding needs only a function for each, and names to spell.

use kallitype_ir::{Expr, Result, error};
use kallitype_lang::algorithm::RDom;
use kallitype_lang::ops::Operand;
use kallitype_lang::ops::boundary::Boundary;
use kallitype_lang::schedule::Producer;
use kallitype_library::colour::{self, Conversion};
use kallitype_library::complex::{self, Arithmetic};
use kallitype_library::fft::{Transform, fft};
use kallitype_library::{Grid, filter, pyramid, resample, sort, statistics};

use crate::enumeration::Enumeration;
use crate::enums::{Filter, Interpolation, Routine, Statistic};
use crate::{Caller, Func, literal};

pub fn statistic(kind: Statistic, domain: Option<&RDom>, term: &Operand, caller: impl Caller) -> Result<Expr> {
    statistics::statistic(kind, domain, &literal::alone(term, caller)?, &caller.location())
}

/// The value of `source` at a `place`, where coordinates that are floats are interpolated.
pub fn interpolate(source: &Producer, place: &[Operand], method: Interpolation, caller: impl Caller) -> Result<Expr> {
    resample::interpolate(&endless(source, caller)?.0, &literal::each_alone(place, caller)?, method)
}

/// Beyond its edges an input is mirrored, with its outermost elements twice.
fn endless(source: &Producer, caller: impl Caller) -> Result<Func> {
    match source {
        Producer::Func(func) => Ok(Func(func.clone())),
        Producer::Input(input) => {
            Boundary::MirrorImage.of_input("mirror_image", input, None, caller.location()).map(Func)
        }
    }
}

impl Routine {
    pub fn apply(self, values: &[Operand]) -> Result<Vec<Expr>> {
        match self {
            Self::sort => sort::sort(values),
            Self::complex_add => complex::apply(Arithmetic::Add, values),
            Self::complex_sub => complex::apply(Arithmetic::Sub, values),
            Self::complex_mul => complex::apply(Arithmetic::Mul, values),
            Self::complex_div => complex::apply(Arithmetic::Div, values),
            Self::complex_exp => complex::apply(Arithmetic::Exp, values),
            Self::complex_polar => complex::apply(Arithmetic::Polar, values),
            Self::rgb_to_gray => colour::convert(Conversion::RgbToGray, values),
            Self::rgb_to_ycbcr => colour::convert(Conversion::RgbToYcbcr, values),
            Self::ycbcr_to_rgb => colour::convert(Conversion::YcbcrToRgb, values),
            Self::rgb_to_hsv => colour::convert(Conversion::RgbToHsv, values),
            Self::hsv_to_rgb => colour::convert(Conversion::HsvToRgb, values),
            Self::srgb_to_linear => colour::convert(Conversion::SrgbToLinear, values),
            Self::linear_to_srgb => colour::convert(Conversion::LinearToSrgb, values),
        }
    }
}

/// What a filter is given.
pub struct Arguments {
    /// The image, and then a kernel or the other levels of a pyramid.
    pub sources: Vec<Producer>,
    /// Those of the image that it works along.
    pub dims: Vec<usize>,
    /// Lengths, sizes, weights, a radius or the like.
    pub numbers: Vec<Operand>,
    pub method: Interpolation,
}

impl Filter {
    /// Only the pyramids give more than one Func.
    pub fn apply(self, arguments: &Arguments, caller: impl Caller) -> Result<Vec<Func>> {
        let Arguments { sources, dims, numbers, method } = arguments;
        let unfit = || error!(Algorithm, "{} does not take those arguments", self.member_name());
        let (image, others) = sources.split_first().ok_or_else(unfit)?;
        let stays_inside =
            matches!(self, Self::cumsum | Self::fft | Self::ifft | Self::rfft | Self::irfft | Self::resize);
        let func = if stays_inside { Func::of_source(image, caller)? } else { endless(image, caller)? };
        let grid = &Grid::new(&func.0, dims, caller.location())?;
        let whole = &numbers.iter().map(literal::as_count).collect::<Vec<_>>();
        let levels = || whole.first().and_then(|count| usize::try_from(count.as_i64()?).ok()).ok_or_else(unfit);
        let one = match (self, &whole[..], others) {
            (Self::gaussian_pyramid, ..) => {
                return Ok(pyramid::gaussian_pyramid(grid, levels()?)?.into_iter().map(Func).collect());
            }
            (Self::laplacian_pyramid, ..) => {
                return Ok(pyramid::laplacian_pyramid(grid, levels()?)?.into_iter().map(Func).collect());
            }
            (Self::cumsum, [start], _) => statistics::cumsum(grid, start)?,
            (Self::fft, ..) => fft(Transform::Forward, grid, whole)?,
            (Self::ifft, ..) => fft(Transform::Inverse, grid, whole)?,
            (Self::rfft, ..) => fft(Transform::Real, grid, whole)?,
            (Self::irfft, ..) => fft(Transform::InverseReal, grid, whole)?,
            (Self::separable, ..) => filter::separable(grid, numbers)?,
            (Self::gaussian, [_], _) => filter::gaussian(grid, &numbers[0])?,
            (Self::box_blur, [radius], _) => filter::box_blur(grid, radius)?,
            (Self::erode, [radius], _) => filter::erode(grid, radius)?,
            (Self::dilate, [radius], _) => filter::dilate(grid, radius)?,
            (Self::median_filter, [radius], _) => filter::median_filter(grid, radius)?,
            (Self::convolve, _, [kernel]) => {
                filter::convolve(grid, &Func::of_source(kernel, caller)?.0, &kernel_region(kernel, whole))?
            }
            (Self::resize, ..) => {
                let (new, old) = whole.split_at(dims.len().min(whole.len()));
                resample::resize(grid, &old_sizes(image, dims, old), new, *method)?
            }
            (Self::warp_affine, ..) => resample::warp_affine(grid, numbers, *method)?,
            (Self::downsample, ..) => pyramid::downsample(grid)?.func,
            (Self::upsample, ..) => pyramid::upsample(grid)?.func,
            (Self::collapse, ..) => {
                let others = others.iter().map(|level| Ok(endless(level, caller)?.0));
                pyramid::collapse(grid, &others.collect::<Result<Vec<_>>>()?)?
            }
            _ => return Err(unfit()),
        };
        Ok(vec![Func(one)])
    }
}

/// From zero up to `sizes`, or if there are none all of an input.
fn kernel_region(kernel: &Producer, sizes: &[Expr]) -> Vec<(Expr, Expr)> {
    match kernel {
        Producer::Input(input) if sizes.is_empty() => input.shape().ranges(),
        _ => sizes.iter().map(|size| (Operand::Int(0).expr(), size.clone())).collect(),
    }
}

/// Those that are `given`, or if there are none those of an input.
fn old_sizes(image: &Producer, dims: &[usize], given: &[Expr]) -> Vec<Expr> {
    match image {
        Producer::Input(input) if given.is_empty() => {
            dims.iter().map(|dim| input.shape().ranges()[*dim].1.clone()).collect()
        }
        _ => given.to_vec(),
    }
}

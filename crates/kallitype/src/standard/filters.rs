//! Filters, resampling, pyramids and Fourier transforms.

use kallitype_ir::{self as ir, Location};
use kallitype_lang::algorithm as lang;
use kallitype_library::fft::{Transform, fft};
pub use kallitype_library::resample::Interpolation;
use kallitype_library::{Grid, filter, pyramid, resample, statistics};

use crate::error::Blame;
use crate::expr::{exprs, operands, ranges};
use crate::{Expr, Exprs, Func, Result};

/// A Func, and the dimensions that a filter is to work along.
///
/// A filter reads beyond each point, so [`extend`](crate::Input::extend) an input first. Linear filters give floats.
///
/// ```
/// # use kallitype::*;
/// let [x] = vars(["x"]);
/// let spike = Func::new("spike", [x], select(x.eq(1), 3.0, 0.0));
/// let spread = spike.along([0]).box_blur(1);
/// # let pipeline = Pipeline::new([&spread])?;
/// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let values: Buffer<f32, 1> = compiled.call().run([4])?;
/// assert_eq!(values.as_slice()?, [1.0, 1.0, 1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Along {
    source: Func,
    dims: Vec<usize>,
}

impl Func {
    /// For a filter along these dimensions.
    pub fn along(&self, dims: impl IntoIterator<Item = usize>) -> Along {
        Along { source: self.clone(), dims: dims.into_iter().collect() }
    }

    /// The value at `place`, whose coordinates may be floats. Any warp is this, at a place that depends on the point.
    #[track_caller]
    pub fn interpolate(&self, place: impl Exprs, method: Interpolation) -> Expr {
        let given = self.0.clone().and_then(|source| Ok((source, exprs(place)?)));
        Expr::wrap(match given {
            Ok((source, place)) => resample::interpolate(&source, &place, method).blame(),
            Err(fault) => Err(fault),
        })
    }
}

macro_rules! windows {
    ($($(#[$doc:meta])+ $name:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name(&self, radius: impl Into<Expr>) -> Func {
            Func(self.apply(radius.into().ir(), filter::$name))
        }
    )+};
}

macro_rules! transforms {
    ($($(#[$doc:meta])+ $name:ident => $transform:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name(&self, lengths: impl Exprs) -> Func {
            Func(self.apply(exprs(lengths), |source, lengths| fft(Transform::$transform, source, lengths)))
        }
    )+};
}

impl Along {
    #[track_caller]
    fn apply<A, R>(&self, argument: Result<A>, build: impl FnOnce(&Grid, &A) -> ir::Result<R>) -> Result<R> {
        let source = Grid::new(&self.source.0.clone()?, &self.dims, Location::caller()).blame()?;
        build(&source, &argument?).blame()
    }

    /// The total from the coordinate `start` up to each point.
    #[track_caller]
    pub fn cumsum(&self, start: impl Into<Expr>) -> Func {
        Func(self.apply(start.into().ir(), statistics::cumsum))
    }

    /// Blurs with the standard deviation `sigma`, out to four times that.
    #[track_caller]
    pub fn gaussian(&self, sigma: impl Into<Expr>) -> Func {
        Func(self.apply(sigma.into().0, filter::gaussian))
    }

    windows! {
        /// The mean of a window that reaches `radius` to each side.
        box_blur;
        /// The least value of such a window.
        erode;
        /// The greatest value of such a window.
        dilate;
        /// The median of such a window, which has at most 256 points.
        median_filter;
    }

    /// Convolves along each dimension with `weights`, whose centre is at half their count.
    #[track_caller]
    pub fn separable(&self, weights: impl Exprs) -> Func {
        Func(self.apply(operands(weights), |source, weights| filter::separable(source, weights)))
    }

    /// Convolves with a box of `kernel`, whose centre is at half its extent.
    #[track_caller]
    pub fn convolve(
        &self,
        kernel: &Func,
        min_and_extent: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
    ) -> Func {
        let given = kernel.0.clone().and_then(|kernel| Ok((kernel, ranges(min_and_extent)?)));
        Func(self.apply(given, |source, (kernel, region)| filter::convolve(source, kernel, region)))
    }

    /// Stretches an image that starts at zero, and repeats its edge.
    #[track_caller]
    pub fn resize(&self, old_size: impl Exprs, new_size: impl Exprs, method: Interpolation) -> Func {
        let sizes = exprs(old_size).and_then(|old| Ok((old, exprs(new_size)?)));
        Func(self.apply(sizes, |source, (old, new)| resample::resize(source, old, new, method)))
    }

    /// Each point has the value at `matrix`, which is given row by row, times its coordinates and a one.
    #[track_caller]
    pub fn warp_affine(&self, matrix: impl Exprs, method: Interpolation) -> Func {
        Func(self.apply(operands(matrix), |source, matrix| resample::warp_affine(source, matrix, method)))
    }

    /// Blurs with the weights 1 4 6 4 1, and keeps every second point.
    #[track_caller]
    pub fn downsample(&self) -> Func {
        Func(self.apply(Ok(()), |source, ()| Ok(pyramid::downsample(source)?.func)))
    }

    /// Puts a point between each two, and blurs with the weights 1 4 6 4 1.
    #[track_caller]
    pub fn upsample(&self) -> Func {
        Func(self.apply(Ok(()), |source, ()| Ok(pyramid::upsample(source)?.func)))
    }

    /// The source, and then each level downsampled from the last.
    #[track_caller]
    pub fn gaussian_pyramid(&self, levels: usize) -> Result<Vec<Func>> {
        self.apply(Ok(()), |source, ()| pyramid::gaussian_pyramid(source, levels)).map(funcs)
    }

    /// What each level of the Gaussian pyramid adds to the next, and then the last of them.
    #[track_caller]
    pub fn laplacian_pyramid(&self, levels: usize) -> Result<Vec<Func>> {
        self.apply(Ok(()), |source, ()| pyramid::laplacian_pyramid(source, levels)).map(funcs)
    }

    /// The image whose Laplacian pyramid is the source and then the `coarser` levels.
    #[track_caller]
    pub fn collapse(&self, coarser: &[Func]) -> Func {
        let coarser = coarser.iter().map(|level| level.0.clone()).collect::<Result<Vec<_>>>();
        Func(self.apply(coarser, |finest, coarser| pyramid::collapse(finest, coarser)))
    }

    transforms! {
        /// The spectrum of a real or [`Complex`](crate::Complex) source, with NumPy's signs and scaling. Each of
        /// `lengths` is a constant whose factors are 2, 3, 5 and 7.
        fft => Forward;
        /// The complex Func that has this spectrum.
        ifft => Inverse;
        /// As [`fft`](Self::fft) of a real source, with half the work if half of the first dimension is read.
        rfft => Real;
        /// The real Func that has this half of a spectrum.
        irfft => InverseReal;
    }
}

fn funcs(all: Vec<lang::Func>) -> Vec<Func> {
    all.into_iter().map(|func| Func(Ok(func))).collect()
}

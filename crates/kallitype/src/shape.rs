//! The shapes of inputs and outputs.

use kallitype_ir::Field;
use kallitype_lang::algorithm as lang;

use crate::error::Blame;
use crate::{Expr, Result};

/// The shape of an input or output, as expressions, and the constraints on it.
///
/// A constraint makes code faster, and a run whose buffer breaks it is refused. To begin with, the only one is that
/// dimension 0 has stride 1. A [`Pipeline`](crate::Pipeline) takes the constraints that there are when it is made.
///
/// ```
/// # use kallitype::*;
/// let x = Var::new("x");
/// let point = Input::<f32, 1>::new("point");
/// point.shape().set_min(0, 0)?.set_extent(0, 3)?;
/// let pipeline = Pipeline::new([&Func::new("half", [x], point.at(x) / 2)])?;
/// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let refusal = compiled.bind(&point, &[1.0, 2.0][..]).run::<Buffer<f32, 1>, 1>([2]).unwrap_err();
/// assert_eq!(refusal.kind(), ErrorKind::Argument);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Shape(pub(crate) Result<lang::Shape>);

impl Shape {
    #[track_caller]
    fn field(&self, dim: usize, field: Field) -> Expr {
        match &self.0 {
            Ok(shape) => Expr::wrap(shape.field(dim, field).blame()),
            Err(fault) => Expr(Err(fault.clone())),
        }
    }

    #[track_caller]
    fn constrain(&self, dim: usize, field: Field, value: Option<Expr>) -> Result<&Self> {
        self.0.clone()?.constrain(dim, field, value.map(|value| value.0).transpose()?).blame().map(|()| self)
    }

    /// The first coordinate of a dimension.
    #[track_caller]
    pub fn min(&self, dim: usize) -> Expr {
        self.field(dim, Field::Min)
    }

    /// The last coordinate of a dimension.
    #[track_caller]
    pub fn max(&self, dim: usize) -> Expr {
        self.min(dim) + self.extent(dim) - 1
    }

    /// The number of coordinates in a dimension.
    #[track_caller]
    pub fn extent(&self, dim: usize) -> Expr {
        self.field(dim, Field::Extent)
    }

    /// The distance in elements between neighbours along a dimension.
    #[track_caller]
    pub fn stride(&self, dim: usize) -> Expr {
        self.field(dim, Field::Stride)
    }

    /// Requires a dimension to start at `min`.
    #[track_caller]
    pub fn set_min(&self, dim: usize, min: impl Into<Expr>) -> Result<&Self> {
        self.constrain(dim, Field::Min, Some(min.into()))
    }

    /// Requires a dimension to have this extent.
    #[track_caller]
    pub fn set_extent(&self, dim: usize, extent: impl Into<Expr>) -> Result<&Self> {
        self.constrain(dim, Field::Extent, Some(extent.into()))
    }

    /// Requires a dimension to have this stride.
    #[track_caller]
    pub fn set_stride(&self, dim: usize, stride: impl Into<Expr>) -> Result<&Self> {
        self.constrain(dim, Field::Stride, Some(stride.into()))
    }

    /// Lets a dimension have any stride.
    #[track_caller]
    pub fn free_stride(&self, dim: usize) -> Result<&Self> {
        self.constrain(dim, Field::Stride, None)
    }

    /// Requires the layout of an `image` buffer: dimensions (x, y, channel), with a pixel's channels side by side.
    #[track_caller]
    pub fn set_interleaved(&self, channels: impl Into<Expr>) -> Result<&Self> {
        let channels = channels.into();
        self.set_extent(2, &channels)?.set_min(2, 0)?.set_stride(2, 1)?.set_stride(0, channels)
    }

    /// Gives a typical range of a dimension, for [`Schedule::auto`](crate::Schedule::auto). Any other still works.
    #[track_caller]
    pub fn set_estimate(&self, dim: usize, min: i32, extent: i32) -> Result<&Self> {
        self.0.clone()?.set_estimate(dim, min.into(), extent.into()).blame().map(|()| self)
    }

    /// Requires the address of the first element to be a multiple of `bytes`, which is a power of two.
    #[track_caller]
    pub fn set_alignment(&self, bytes: u32) -> Result<&Self> {
        self.0.clone()?.set_alignment(bytes).blame().map(|()| self)
    }
}

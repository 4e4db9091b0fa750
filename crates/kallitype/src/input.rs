//! What a pipeline is given when it runs: buffers and scalars.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kallitype_ir::{Field, Location};
use kallitype_lang::algorithm as lang;
use kallitype_runtime as runtime;

use crate::error::{Blame, refuse};
use crate::types::{type_of, value_of};
use crate::{Boundary, Buffer, Element, Expr, Exprs, Func, Result};

/// An array of `N` dimensions that is given when the pipeline runs. A clone is the same input.
///
/// ```
/// # use kallitype::*;
/// let (x, samples) = (Var::new("x"), Input::<i32, 1>::new("samples"));
/// let pipeline = Pipeline::new([&Func::new("steps", [x], samples.at(x + 1) - samples.at(x))])?;
/// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let steps: Buffer<i32, 1> = compiled.bind(&samples, &[1, 4, 9, 16][..]).run([3])?;
/// assert_eq!(steps.as_slice()?, [3, 5, 7]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input<T, const N: usize> {
    pub(crate) lang: Result<lang::Input>,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize> Input<T, N> {
    pub(crate) fn wrap(lang: Result<lang::Input>) -> Self {
        Self { lang, element: PhantomData }
    }

    /// An input unlike any other. The label is only for messages.
    #[track_caller]
    pub fn new(label: &str) -> Self {
        Self::wrap(lang::Input::new(label, type_of::<T>(), N, Location::caller()).blame())
    }

    /// An input that is always `values`, such as a look-up table. It is part of the algorithm, and is never bound.
    ///
    /// ```
    /// # use kallitype::*;
    /// let squares = Input::constant("squares", Buffer::from_fn([256], |[level]| level * level)?);
    /// let (x, bytes) = (Var::new("x"), Input::<u8, 1>::new("bytes"));
    /// let pipeline = Pipeline::new([&Func::new("out", [x], squares.at(bytes.at(x)))])?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let out: Buffer<i32, 1> = compiled.bind(&bytes, &[3, 200][..]).run([2])?;
    /// assert_eq!(out.as_slice()?, [9, 40000]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn constant(label: &str, values: Buffer<T, N>) -> Self {
        let values = Arc::new(runtime::Buffer::from(values.raw));
        Self::wrap(lang::Input::embedded(label, type_of::<T>(), N, values, Location::caller()).blame())
    }

    /// The value at some coordinates. A run that would read outside the buffer is refused before it starts.
    #[track_caller]
    pub fn at(&self, coordinates: impl Exprs) -> Expr {
        match &self.lang {
            Ok(input) => Expr::apply_list(coordinates, |at| input.call(&Vec::from_iter(at.iter().map(|a| a.expr())))),
            Err(fault) => Expr(Err(fault.clone())),
        }
    }

    /// A Func that has the input's values, and a value at every point outside it too.
    ///
    /// ```
    /// # use kallitype::*;
    /// let (x, samples) = (Var::new("x"), Input::<u8, 1>::new("samples"));
    /// let pipeline = Pipeline::new([&Func::new("out", [x], samples.extend(Boundary::MirrorInterior).at(x - 2))])?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let out: Buffer<u8, 1> = compiled.bind(&samples, &[1, 2, 3][..]).run([7])?;
    /// assert_eq!(out.as_slice()?, [3, 2, 1, 2, 3, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn extend(&self, boundary: Boundary) -> Func {
        let location = Location::caller();
        let extend = || {
            let (source, boundary) = (self.lang.clone()?, boundary.lang()?);
            boundary.of_input(&format!("{}({})", boundary.name(), source.name()), &source, None, location).blame()
        };
        Func(extend())
    }

    /// The shape of whichever buffer is bound.
    pub fn shape(&self) -> Shape {
        Shape(self.lang.clone().map(|input| input.shape()))
    }

    /// The extent of dimension 0.
    #[track_caller]
    pub fn width(&self) -> Expr {
        self.shape().extent(0)
    }

    /// The extent of dimension 1.
    #[track_caller]
    pub fn height(&self) -> Expr {
        self.shape().extent(1)
    }
}

/// The shape of an input or output, as expressions, and the constraints on it.
///
/// A constraint makes code faster, and a run whose buffer breaks it is refused. To begin with, the only one is that
/// dimension 0 has stride 1. A [`Pipeline`](crate::Pipeline) takes the constraints that there are when it is made.
///
/// ```
/// # use kallitype::*;
/// let (x, point) = (Var::new("x"), Input::<f32, 1>::new("point"));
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

/// A scalar that is given when the pipeline runs. A clone is the same parameter.
///
/// ```
/// # use kallitype::*;
/// let (x, step) = (Var::new("x"), Param::<i32>::with_default("step", 1));
/// let pipeline = Pipeline::new([&Func::new("ramp", [x], x * &step)])?;
/// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let ramp: Buffer<i32, 1> = compiled.set(&step, 5).run([3])?;
/// assert_eq!(ramp.as_slice()?, [0, 5, 10]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Param<T> {
    pub(crate) lang: lang::Param,
    element: PhantomData<T>,
}

impl<T: Element> Param<T> {
    pub(crate) fn wrap(lang: lang::Param) -> Self {
        Self { lang, element: PhantomData }
    }

    /// A parameter unlike any other. The label is only for messages.
    #[track_caller]
    pub fn new(label: &str) -> Self {
        Self::wrap(lang::Param::new(label, type_of::<T>(), Location::caller()).expect("elements are values"))
    }

    /// A parameter that has `default` in a run that does not set it.
    #[track_caller]
    pub fn with_default(label: &str, default: T) -> Self {
        let param = Self::new(label);
        param.lang.set(value_of(default)).expect("the value has the parameter's type");
        param
    }

    /// Gives a typical value, for [`Schedule::auto`](crate::Schedule::auto). Any other still works.
    #[track_caller]
    pub fn set_estimate(&self, value: T) -> Result<()> {
        self.lang.set_estimate(value_of(value)).blame()
    }

    /// Refuses runs with a value outside `range`, which the compiler can then rely on.
    #[track_caller]
    pub fn set_range(&self, range: RangeInclusive<T>) -> Result<()> {
        if range.is_empty() {
            refuse!(Algorithm, "the range {range:?} of {} is empty", self.lang.name());
        }
        let (min, max) = range.into_inner();
        self.lang.set_min(Some(value_of(min).into())).blame()?;
        self.lang.set_max(Some(value_of(max).into())).blame()
    }
}

impl<T: Element> From<Param<T>> for Expr {
    fn from(param: Param<T>) -> Self {
        (&param).into()
    }
}

impl<T: Element> From<&Param<T>> for Expr {
    fn from(param: &Param<T>) -> Self {
        Self(Ok((&param.lang).into()))
    }
}

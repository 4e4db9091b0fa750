//! The buffers that a pipeline is given when it runs.

use std::marker::PhantomData;
use std::sync::Arc;

use kallitype_ir::Location;
use kallitype_lang::algorithm as lang;
use kallitype_runtime as runtime;

use crate::error::Blame;
use crate::types::type_of;
use crate::{Boundary, Buffer, Element, Expr, Exprs, Func, Result, Shape};

/// An array of `N` dimensions that is given when the pipeline runs. A clone is the same input.
///
/// ```
/// # use kallitype::*;
/// let x = Var::new("x");
/// let samples = Input::<i32, 1>::new("samples");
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
    /// let x = Var::new("x");
    /// let bytes = Input::<u8, 1>::new("bytes");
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
    /// let x = Var::new("x");
    /// let samples = Input::<u8, 1>::new("samples");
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
            let source = self.lang.clone()?;
            let boundary = boundary.lang()?;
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

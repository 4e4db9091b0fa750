//! Functions from arrays to arrays, which schedule and compile themselves.

mod arrays;
mod parameters;

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use kallitype_autoschedule::Language;
use kallitype_engine::Argument;
use kallitype_front::jit::{self as front, Call, allow_any_layout};
use kallitype_front::{Caller, Parameter};
use kallitype_ir::{Location, error};
use kallitype_lang::schedule::Schedule;

use self::arrays::{Fill, Make};
pub use self::parameters::Definition;
use self::parameters::{DeclareAll, GiveAll};
use crate::error::{Blame, refuse};
#[cfg(doc)]
use crate::{Func, Input, Param};
use crate::{Pipeline, Result, Target};

/// Turns a closure that defines a Func into a function from arrays to an array, with no schedule written.
///
/// The closure takes an [`Input`] for each array and a [`Param`] for each number, and is called once. Indices are in
/// the array's own order: the axes of an `ndarray` array, and (y, x, channel) for an `image`. Any strides will do.
///
/// ```
/// # #[cfg(all(feature = "image", feature = "ndarray"))] {
/// # use kallitype::*;
/// let brighten = jit(|image: Input<u8, 3>, gain: Param<f32>| {
///     let [y, x, c] = vars(["y", "x", "c"]);
///     Func::new("brighter", [y, x, c], (image.at((y, x, c)) * gain).saturating_cast::<u8>())
/// })?;
///
/// let photo = image::RgbImage::from_pixel(640, 480, image::Rgb([10, 100, 200]));
/// let brighter: image::RgbImage = brighten.call((&photo, 1.5))?;
/// assert_eq!(brighter[(0, 0)].0, [15, 150, 255]);
///
/// let volume = ndarray::Array3::from_elem((4, 5, 6), 8u8);
/// let halved: ndarray::Array3<u8> = brighten.call((volume.t(), 0.5))?;
/// assert_eq!(halved, ndarray::Array3::from_elem((6, 5, 4), 4));
/// # }
/// # Ok::<(), kallitype::Error>(())
/// ```
#[track_caller]
pub fn jit<P: Parameters>(define: impl Definition<P>) -> Result<Jit<P>> {
    Jit::new(define, None)
}

/// What [`jit`] returns. Any number of threads can call it at once.
///
/// The first call with each layout and class of size makes a schedule and its code, and later ones reuse those.
pub struct Jit<P> {
    front: front::Jit,
    parameters: PhantomData<fn(P)>,
}

/// A tuple of up to eight [`Input`]s and [`Param`]s.
pub trait Parameters: DeclareAll {}

/// A tuple with a value for each of `P`: a number for a [`Param`], and for an [`Input`] a reference to an `ndarray`
/// array, an `image`, a [`Buffer`](crate::Buffer) or a slice, or a view. One value needs no tuple.
pub trait Values<P>: GiveAll<P> {}

/// What a [`Jit`] can return: an `ndarray` `Array`, an `image` `ImageBuffer`, a [`Buffer`](crate::Buffer) or a `Vec`.
pub trait Array: Make {}

/// What a [`Jit`] can fill: an [`Array`], a mutable view or a slice.
pub trait ArrayMut: Fill {}

impl<P: DeclareAll> Parameters for P {}
impl<V: GiveAll<P>, P> Values<P> for V {}
impl<A: Make> Array for A {}
impl<A: Fill + ?Sized> ArrayMut for A {}

impl<P: Parameters> Jit<P> {
    /// As [`jit`], for `target` in place of the one that `HL_JIT_TARGET` names, or the host.
    #[track_caller]
    pub fn with_target(target: &Target, define: impl Definition<P>) -> Result<Self> {
        Self::new(define, Some(target))
    }

    #[track_caller]
    fn new(define: impl Definition<P>, target: Option<&Target>) -> Result<Self> {
        let mut listed = Vec::new();
        let output = define.define(P::declare_all(&mut listed)?)?;
        let shapes = output.0.clone()?.output_shapes().blame()?;
        if shapes.len() != 1 {
            refuse!(Algorithm, "jit needs a Func with one value, not {}; use a Pipeline for more", shapes.len());
        }
        for shape in listed.iter().flat_map(Parameter::shape).chain(shapes) {
            allow_any_layout(&shape).blame()?;
        }
        let algorithm = Pipeline::new([&output])?.0;
        let front = front::Jit::new(algorithm, Schedule::default(), &listed, target.map(|target| target.0.clone()));
        Ok(Self { front: front.blame()?, parameters: PhantomData })
    }

    /// Computes a result that has the shape of the first array.
    #[track_caller]
    pub fn call<A: Array>(&self, values: impl Values<P>) -> Result<A> {
        let arguments = values.give_all()?;
        let shape = first_shape(&arguments)?;
        self.make(arguments, &shape)
    }

    /// Computes a result that has `shape`.
    #[track_caller]
    pub fn call_shaped<A: Array, const N: usize>(&self, values: impl Values<P>, shape: [usize; N]) -> Result<A> {
        self.make(values.give_all()?, &shape)
    }

    /// Computes all of `out`.
    #[track_caller]
    pub fn call_into(&self, values: impl Values<P>, out: &mut (impl ArrayMut + ?Sized)) -> Result<()> {
        self.run(&with_output(values.give_all()?, out)?)
    }

    /// Rust statements that give the schedule of this call, with the reason for each Func. `out` is left as it is.
    #[track_caller]
    pub fn schedule(&self, values: impl Values<P>, out: &mut (impl ArrayMut + ?Sized)) -> Result<String> {
        let arguments = with_output(values.give_all()?, out)?;
        Ok(self.front.form(usual(&arguments), &Rust::caller()).blame()?.automatic.source(Language::Rust))
    }

    /// The page of [`Pipeline::explain`] for this call. `out` is left as it is.
    #[track_caller]
    pub fn explain(&self, values: impl Values<P>, out: &mut (impl ArrayMut + ?Sized)) -> Result<String> {
        self.front.explain(usual(&with_output(values.give_all()?, out)?), &Rust::caller()).blame()
    }

    /// Times schedules on this call for about `time`, and calls like it then run the fastest. `out` is left as it is.
    #[track_caller]
    pub fn autotune(&self, values: impl Values<P>, out: &mut (impl ArrayMut + ?Sized), time: Duration) -> Result<()> {
        let arguments = with_output(values.give_all()?, out)?;
        self.front.autotune(usual(&arguments), time.as_secs_f64(), &mut |_| Ok(()), &Rust::caller()).map(drop).blame()
    }

    #[track_caller]
    fn make<A: Array>(&self, arguments: Vec<Argument>, shape: &[usize]) -> Result<A> {
        let mut result = A::make(shape)?;
        self.run(&with_output(arguments, &mut result)?)?;
        Ok(result)
    }

    #[track_caller]
    fn run(&self, arguments: &[Argument]) -> Result<()> {
        self.front.form(usual(arguments), &Rust::caller()).blame()?.callable.0.call(arguments).blame()
    }
}

fn usual(arguments: &[Argument]) -> Call<'_> {
    Call { arguments, settings: Default::default() }
}

#[track_caller]
fn with_output(mut arguments: Vec<Argument>, out: &mut (impl ArrayMut + ?Sized)) -> Result<Vec<Argument>> {
    arguments.push(Argument::Buffer(out.axes_mut()?.0));
    Ok(arguments)
}

#[track_caller]
fn first_shape(arguments: &[Argument]) -> Result<Vec<usize>> {
    for argument in arguments {
        if let Argument::Buffer(view) = argument {
            return Ok(view.dims().iter().map(|dim| dim.extent as usize).collect());
        }
    }
    Err(error!(Argument, "with no array among the values, the result needs a shape; use call_shaped")).blame()
}

/// A Rust program, at the line that is calling.
struct Rust(&'static std::panic::Location<'static>);

impl Rust {
    #[track_caller]
    fn caller() -> Self {
        Self(std::panic::Location::caller())
    }
}

impl Caller for &Rust {
    fn location(self) -> Location {
        Location { file: self.0.file().into(), line: self.0.line() }
    }

    /// Only what a user has scheduled is warned of.
    fn warn(self, _message: &str) -> kallitype_ir::Result<()> {
        Ok(())
    }
}

impl<P> fmt::Debug for Jit<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit").field("forms", &self.front.form_count()).finish_non_exhaustive()
    }
}

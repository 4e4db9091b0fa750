//! Forward-mode differentiation.

use kallitype_autodiff::{Motion, tangents};
use kallitype_engine::without_panic;
use kallitype_ir::Location;

use crate::error::Blame;
use crate::{Element, Expr, Func, Input, Param, Result};

/// A direction in which the inputs and parameters of a pipeline move. Those that it does not name stay still.
///
/// ```
/// # use kallitype::*;
/// let signal = Input::<f32, 1>::new("signal");
/// let gain = Param::with_default("gain", 2f32);
/// let x = Var::new("x");
/// let power = Func::new("power", [x], signal.at(x) * signal.at(x) * &gain);
///
/// let rising = Func::new("rising", [x], 1f32);
/// let slope = Direction::new().input(&signal, &rising).param(&gain, 10f32).tangent_of(&power);
///
/// let pipeline = Pipeline::new([&slope])?;
/// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let samples = Buffer::from_fn([3], |[i]| i as f32)?;
/// let slopes: Buffer<f32, 1> = compiled.bind(&signal, &samples).run([3])?;
/// assert_eq!(slopes.as_slice()?, [0.0, 14.0, 48.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[doc(alias = "propagate_tangents")]
pub struct Direction(Vec<Result<Motion>>);

impl Direction {
    /// The direction in which nothing moves.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves each element of `input` at the rate that `tangent` has at the same point.
    #[must_use]
    pub fn input<T: Element, const N: usize>(mut self, input: &Input<T, N>, tangent: &Func) -> Self {
        self.0.push(input.lang.clone().and_then(|input| Ok(Motion::Input(input, tangent.0.clone()?))));
        self
    }

    /// Moves `param` at a rate, which may use other parameters.
    #[must_use]
    #[track_caller]
    pub fn param<T: Element>(mut self, param: &Param<T>, tangent: impl Into<Expr>) -> Self {
        self.0.push(tangent.into().cast::<T>().ir().map(|tangent| Motion::Param(param.lang.clone(), tangent)));
        self
    }

    /// The rate at which `output` changes, as a Func of the same dimensions and types. If that cannot be found, the
    /// Func holds the fault.
    #[track_caller]
    pub fn tangent_of(&self, output: &Func) -> Func {
        let location = Location::caller();
        let motions = self.0.iter().cloned().collect::<Result<Vec<_>>>();
        Func(match (motions, output.0.clone()) {
            (Ok(motions), Ok(output)) => {
                without_panic(|| Ok(tangents(&[output], &motions, &location)?.remove(0))).blame()
            }
            (Err(fault), _) | (_, Err(fault)) => Err(fault),
        })
    }
}

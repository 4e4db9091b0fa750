//! Automatic differentiation.

use kallitype_autodiff::{self as autodiff, Seed};
use kallitype_engine::without_panic;
use kallitype_ir::{Location, Symbol};

use crate::error::{Blame, refuse};
use crate::expr::ranges;
use crate::{Element, Expr, Func, Input, Param, Result};

/// The gradients of a loss with respect to all the Funcs, inputs and parameters that it depends on.
///
/// Each is a Func with the dimensions and types of its subject, which is zero wherever that is not used. Asking for
/// one that does not exist, or cannot be found, gives a Func that holds the fault.
///
/// ```
/// # use kallitype::*;
/// let signal = Input::<f32, 1>::new("signal");
/// let gain = Param::with_default("gain", 2f32);
/// let each = RDom::over("each", &signal);
/// let [i] = each.vars();
/// let loss = Func::new("loss", [], each.sum(signal.at(&i) * signal.at(&i) * &gain));
///
/// let gradient = Pipeline::new([&Derivative::new(&loss)?.of_input(&signal)])?;
/// let compiled = gradient.compile(&Schedule::new(&gradient), &Target::host())?;
/// let samples = Buffer::from_fn([3], |[i]| i as f32)?;
/// let slopes: Buffer<f32, 1> = compiled.bind(&signal, &samples).run([3])?;
/// assert_eq!(slopes.as_slice()?, [0.0, 4.0, 8.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Derivative(autodiff::Derivative);

impl Derivative {
    /// Differentiates a Func with no dimensions. This is Halide's `propagate_adjoints(loss)`.
    #[track_caller]
    #[doc(alias = "propagate_adjoints")]
    pub fn new(loss: &Func) -> Result<Self> {
        let loss = loss.0.clone()?;
        if let rank @ 1.. = loss.rank().blame()? {
            refuse!(Algorithm, "the loss {} has {rank} dimensions; sum it, or use with_adjoint", loss.name());
        }
        Self::of_seed(Seed::loss(&loss, &Location::caller()).blame()?)
    }

    /// Differentiates the sum of `output` times `adjoint` over a box, whose bounds may use parameters and shapes.
    #[track_caller]
    pub fn with_adjoint(
        output: &Func,
        adjoint: &Func,
        min_and_extent: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
    ) -> Result<Self> {
        Self::of_seed(Seed { output: output.0.clone()?, adjoint: adjoint.0.clone()?, region: ranges(min_and_extent)? })
    }

    #[track_caller]
    fn of_seed(seed: Seed) -> Result<Self> {
        let location = Location::caller();
        without_panic(|| autodiff::Derivative::new(&[seed], &location)).blame().map(Self)
    }

    /// The gradient with respect to a Func's pure definition.
    #[track_caller]
    pub fn of(&self, func: &Func) -> Func {
        self.find(func.0.clone().map(|func| func.symbol().clone()), 0)
    }

    /// The gradient with respect to a Func as one of its updates, counted from zero, leaves it.
    #[track_caller]
    pub fn of_update(&self, func: &Func, update: usize) -> Func {
        self.find(func.0.clone().map(|func| func.symbol().clone()), update.saturating_add(1))
    }

    /// The gradient with respect to an input.
    #[track_caller]
    pub fn of_input<T: Element, const N: usize>(&self, input: &Input<T, N>) -> Func {
        self.find(input.lang.clone().map(|input| input.symbol().clone()), 0)
    }

    /// The gradient with respect to a parameter, which has no dimensions.
    #[track_caller]
    pub fn of_param<T: Element>(&self, param: &Param<T>) -> Func {
        self.find(Ok(param.lang.symbol().clone()), 0)
    }

    #[track_caller]
    fn find(&self, subject: Result<Symbol>, definition: usize) -> Func {
        let find = |symbol: &Symbol| {
            let why = "it holds no floats, has no such update, or is not part of the pipeline";
            self.0
                .of(symbol, definition)?
                .ok_or_else(|| kallitype_ir::error!(Algorithm, "{symbol} has no gradient: {why}"))
        };
        Func(match subject {
            Ok(symbol) => find(&symbol).blame(),
            Err(fault) => Err(fault),
        })
    }
}

//! Funcs: the stages of an algorithm.

use kallitype_ir::{self as ir, Location};
use kallitype_lang::algorithm::{self as lang, Accumulate};
use kallitype_lang::ops::boundary;

use crate::error::{Blame, refuse};
use crate::expr::{exprs, nth, operands, ranges};
use crate::{Expr, Exprs, Result, Shape, Type, Var};

/// A function over an endless grid of integers, with one value or a tuple of them at each point.
///
/// A clone is the same Func. One made from a faulty [`Expr`] holds that fault, which
/// [`Pipeline::new`](crate::Pipeline::new) reports.
///
/// ```
/// # use kallitype::*;
/// let image = Input::<u8, 2>::new("image");
/// let [level] = vars(["level"]);
/// let [x, y] = RDom::over("pixels", &image).vars();
/// let histogram = Func::new("histogram", [level], 0u32);
/// histogram.accumulate(image.at((x, y)), 1)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Func(pub(crate) Result<lang::Func>);

/// What [`Func::extend`] and [`Input::extend`](crate::Input::extend) put outside a box.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Boundary {
    /// The nearest element inside.
    RepeatEdge,
    /// Copies of the whole box.
    RepeatImage,
    /// A reflection in which the outermost elements appear twice.
    MirrorImage,
    /// A reflection in which the outermost elements appear once.
    MirrorInterior,
    /// An expression for each of the source's values; see [`Boundary::constant`].
    Constant(Vec<Expr>),
}

impl Boundary {
    /// The same value, or tuple of values, everywhere.
    pub fn constant(values: impl Exprs) -> Self {
        Self::Constant(values.into_list())
    }

    pub(crate) fn lang(self) -> Result<boundary::Boundary> {
        Ok(match self {
            Self::RepeatEdge => boundary::Boundary::RepeatEdge,
            Self::RepeatImage => boundary::Boundary::RepeatImage,
            Self::MirrorImage => boundary::Boundary::MirrorImage,
            Self::MirrorInterior => boundary::Boundary::MirrorInterior,
            Self::Constant(values) => boundary::Boundary::ConstantExterior(operands(values)?),
        })
    }
}

impl Func {
    /// The Func that has `values` at each point `vars`. Dimension 0 is innermost. The label is only for messages.
    #[track_caller]
    pub fn new(label: &str, vars: impl IntoIterator<Item = Var>, values: impl Exprs) -> Self {
        let func = lang::Func::new(label, Location::caller());
        let location = Location::caller();
        let site: Vec<_> = vars.into_iter().map(|var| var.0.expr()).collect();
        Self(exprs(values).and_then(|values| func.define(&site, &values, location).blame()).map(|()| func))
    }

    /// A Func that calls itself at earlier points. `values` is given the Func, whose values have these `types`.
    ///
    /// A [`select`](crate::select) on its coordinates must end the calls.
    ///
    /// ```
    /// # use kallitype::*;
    /// let [n] = vars(["n"]);
    /// let factorial = Func::recurrence("factorial", [n], [Type::of::<i32>()], |f| select(n.le(1), 1, n * f.at(n - 1)));
    /// # let pipeline = Pipeline::new([&factorial])?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let first: Buffer<i32, 1> = compiled.call().run([6])?;
    /// assert_eq!(first.as_slice()?, [1, 1, 2, 6, 24, 120]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn recurrence<Values: Exprs>(
        label: &str,
        vars: impl IntoIterator<Item = Var>,
        types: impl IntoIterator<Item = Type>,
        values: impl FnOnce(&Self) -> Values,
    ) -> Self {
        let site: Vec<Var> = vars.into_iter().collect();
        let types = types.into_iter().map(|ty| ty.0).collect();
        let func = Self(lang::Func::declare(label, Some(types), Some(site.len()), Location::caller()).blame());
        Self(func.update(site, values(&func)).and(func.0))
    }

    /// The value at some coordinates.
    #[track_caller]
    pub fn at(&self, coordinates: impl Exprs) -> Expr {
        let [value] = self.tuple_at(coordinates);
        value
    }

    /// The values at some coordinates, of a Func that has `K` of them.
    #[track_caller]
    pub fn tuple_at<const K: usize>(&self, coordinates: impl Exprs) -> [Expr; K] {
        let values = self.call(coordinates, K);
        std::array::from_fn(|index| nth(&values, index))
    }

    #[track_caller]
    fn call(&self, coordinates: impl Exprs, count: usize) -> Result<Vec<ir::Expr>> {
        let func = self.0.clone()?;
        let values = func.call(&exprs(coordinates)?).blame()?;
        if values.len() != count {
            let name = func.name();
            let held = values.len();
            refuse!(Algorithm, "{name} has {held} values at each point, not {count}; take all {held} with tuple_at");
        }
        Ok(values)
    }

    /// Adds an update: after all that came before, stores `values` at `site`.
    ///
    /// It is done for each point of the one [`RDom`](crate::RDom) that it may use, and for each [`Var`] that is in
    /// its own place in `site`. A Func gets all its updates before any other uses it.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let [n] = RDom::new("n", [(2, 6)]).vars();
    /// let fibonacci = Func::new("fibonacci", [x], x);
    /// fibonacci.update(&n, fibonacci.at(&n - 1) + fibonacci.at(&n - 2))?;
    /// # let pipeline = Pipeline::new([&fibonacci])?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let first: Buffer<i32, 1> = compiled.call().run([8])?;
    /// assert_eq!(first.as_slice()?, [0, 1, 1, 2, 3, 5, 8, 13]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn update(&self, site: impl Exprs, values: impl Exprs) -> Result<()> {
        let func = self.0.clone()?;
        let mut types = func.types().blame()?.into_iter();
        let typed = |value: Expr| value.suiting(types.next().unwrap_or(ir::Type::I32));
        let values = values.into_list().into_iter().map(typed).collect::<Result<Vec<_>>>()?;
        func.define(&exprs(site)?, &values, Location::caller()).blame()
    }

    /// Adds an [`update`](Self::update) that adds `values` to those at `site`.
    #[track_caller]
    pub fn accumulate(&self, site: impl Exprs, values: impl Exprs) -> Result<()> {
        self.0.clone()?.accumulate(&exprs(site)?, Accumulate::Add, &operands(values)?, Location::caller()).blame()
    }

    /// A Func that reads this one only inside a box. Dimensions past those listed have no bounds.
    #[track_caller]
    pub fn extend(
        &self,
        boundary: Boundary,
        min_and_extent: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
    ) -> Self {
        let location = Location::caller();
        let extend = || {
            let source = self.0.clone()?;
            let boundary = boundary.lang()?;
            let bounds: Vec<_> = ranges(min_and_extent)?.into_iter().map(Some).collect();
            boundary.of_func(&format!("{}({})", boundary.name(), source.name()), &source, &bounds, location).blame()
        };
        Self(extend())
    }

    /// The variable of each dimension, for scheduling a Func that Kallitype made.
    #[track_caller]
    pub fn vars(&self) -> Result<Vec<Var>> {
        Ok(self.0.clone()?.args().blame()?.into_iter().map(Var).collect())
    }

    /// The reduction variables of one update, counted from zero. The innermost is first.
    #[track_caller]
    pub fn rvars(&self, update: usize) -> Result<Vec<crate::RVar>> {
        let (_, vars) = self.0.clone()?.definition(update.saturating_add(1)).blame()?;
        Ok(vars.into_iter().map(|var| crate::RVar(Ok(var))).collect())
    }

    /// The type of each value.
    #[track_caller]
    pub fn types(&self) -> Result<Vec<Type>> {
        Ok(self.0.clone()?.types().blame()?.into_iter().map(Type).collect())
    }

    /// The shape of the buffer that holds a value (0 unless it has a tuple) when this Func is an output.
    #[track_caller]
    pub fn shape(&self, value: usize) -> Result<Shape> {
        let func = self.0.clone()?;
        let shapes = func.output_shapes().blame()?;
        let Some(shape) = shapes.get(value) else {
            refuse!(Algorithm, "{} has {} values, so it has no value {value}", func.name(), shapes.len())
        };
        Ok(Shape(Ok(shape.clone())))
    }
}

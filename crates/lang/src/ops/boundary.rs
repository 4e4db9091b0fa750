//! Boundary conditions: Funcs that extend a source from a box to the whole grid.

use kallitype_ir::{Expr, Location, Op, Result, Type, error};

use super::{Operand, add, clamp, ge, likely, lossless_cast, lt, min, modulo, mul, or, select, sub};
use crate::algorithm::{Func, Input, Var};

/// What is found outside the box.
#[derive(Clone, Debug)]
pub enum Boundary {
    /// One operand for each of the source's values.
    ConstantExterior(Vec<Operand>),
    RepeatEdge,
    RepeatImage,
    /// Reflects about the edge, so that the outermost elements appear twice.
    MirrorImage,
    /// Reflects about the outermost elements, which appear once.
    MirrorInterior,
}

impl Boundary {
    /// The name of the function, and so a name for the Func that it makes.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ConstantExterior(_) => "constant_exterior",
            Self::RepeatEdge => "repeat_edge",
            Self::RepeatImage => "repeat_image",
            Self::MirrorImage => "mirror_image",
            Self::MirrorInterior => "mirror_interior",
        }
    }

    /// Extends a Func. `bounds` has a min and extent for its first dimensions; those with none are left unbounded.
    pub fn of_func(
        &self,
        name: &str,
        source: &Func,
        bounds: &[Option<(Expr, Expr)>],
        location: Location,
    ) -> Result<Func> {
        let extend = || self.extend(name, &source.args()?, bounds, |at| source.call(at), &location);
        extend().map_err(|error| error.at(&location))
    }

    /// Extends an input from `bounds`, or else from its own. The result is a Func of the implicit variables.
    pub fn of_input(
        &self,
        name: &str,
        source: &Input,
        bounds: Option<&[Option<(Expr, Expr)>]>,
        location: Location,
    ) -> Result<Func> {
        let own: Vec<_> = source.shape().ranges().into_iter().map(Some).collect();
        self.extend(
            name,
            Var::implicits(source.rank()),
            bounds.unwrap_or(&own),
            |at| Ok(vec![source.call(at)?]),
            &location,
        )
        .map_err(|error| error.at(&location))
    }

    fn extend(
        &self,
        name: &str,
        args: &[Var],
        bounds: &[Option<(Expr, Expr)>],
        source: impl Fn(&[Expr]) -> Result<Vec<Expr>>,
        location: &Location,
    ) -> Result<Func> {
        if bounds.len() > args.len() {
            return Err(error!(
                Algorithm,
                "{} is given {} bounds for {} dimensions",
                self.name(),
                bounds.len(),
                args.len()
            ));
        }
        let site: Vec<Expr> = args.iter().map(|arg| arg.expr()).collect();
        let mut at = site.clone();
        let mut outside = Vec::new();
        for (x, bounds) in at.iter_mut().zip(bounds) {
            let Some((low, extent)) = bounds else { continue };
            let narrow = |bound| {
                lossless_cast(Type::I32, bound)
                    .ok_or_else(|| error!(Algorithm, "the bounds of {} must be int32", self.name()))
            };
            let low = narrow(low)?;
            let extent = narrow(extent)?;
            let beyond = or(lt(&*x, &low)?, ge(&*x, add(&low, &extent)?)?)?;
            *x = self.coordinate(x, &low, &extent, &beyond)?;
            outside.push(beyond);
        }
        let mut values = source(&at)?;
        if let Self::ConstantExterior(exterior) = self {
            if exterior.len() != values.len() {
                return Err(error!(
                    Algorithm,
                    "constant_exterior is given {} values for a source with {}",
                    exterior.len(),
                    values.len()
                ));
            }
            if let Some(outside) = outside.into_iter().reduce(|a, b| Expr::binary(Op::Or, &a, &b)) {
                for (value, exterior) in values.iter_mut().zip(exterior) {
                    *value = select(&outside, exterior, likely(&*value))?;
                }
            }
        }
        let func = Func::new(name, location.clone());
        func.define(&site, &values, location.clone())?;
        Ok(func)
    }

    /// Where to read for `x`. The last step is always a clamp, from which bounds analysis sees that it is in the box.
    fn coordinate(&self, x: &Expr, low: &Expr, extent: &Expr, beyond: &Expr) -> Result<Expr> {
        let high = sub(add(low, extent)?, 1)?;
        let offset = sub(x, low)?;
        let reflect = |period: Expr, gap: i32| {
            let phase = modulo(&offset, &period)?;
            min(&phase, sub(sub(period, gap)?, &phase)?)
        };
        let wrapped = match self {
            Self::ConstantExterior(_) | Self::RepeatEdge => return clamp(likely(x), low, high),
            Self::RepeatImage => modulo(&offset, extent)?,
            Self::MirrorImage => reflect(mul(extent, 2)?, 1)?,
            Self::MirrorInterior => reflect(mul(sub(extent, 1)?, 2)?, 0)?,
        };
        let inside = likely(clamp(likely(x), low, &high)?);
        select(beyond, clamp(add(wrapped, low)?, low, high)?, inside)
    }
}

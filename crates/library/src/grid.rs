//! A Func with the dimensions that a filter works along, and the way to define another like it.

use kallitype_ir::{Expr, Location, Result, error};
use kallitype_lang::algorithm::{Func, Var};

use crate::number::Number;

#[derive(Clone)]
pub struct Grid {
    pub func: Func,
    pub(crate) dims: Vec<usize>,
    pub(crate) location: Location,
}

/// The coordinates of a point of a Func.
#[derive(Clone)]
pub(crate) struct Point(pub Vec<Expr>);

impl Point {
    pub fn along(&self, dim: usize) -> Number {
        Number(self.0[dim].clone())
    }

    pub fn with(&self, dim: usize, coordinate: Number) -> Self {
        let mut moved = self.clone();
        moved.0[dim] = coordinate.0;
        moved
    }
}

impl Grid {
    /// New Funcs are blamed on `location`.
    pub fn new(func: &Func, dims: &[usize], location: Location) -> Result<Self> {
        let rank = func.args()?.len();
        let is_fit = |(at, dim): (usize, &usize)| *dim < rank && !dims[..at].contains(dim);
        if dims.is_empty() || !dims.iter().enumerate().all(is_fit) {
            return Err(error!(
                Algorithm,
                "{dims:?} are not different dimensions of {}, which has {rank}",
                func.name()
            ));
        }
        Ok(Self { func: func.clone(), dims: dims.to_vec(), location })
    }

    pub(crate) fn point(&self) -> Result<Point> {
        Ok(Point(self.func.args()?.into_iter().map(Var::expr).collect()))
    }

    /// The only value at a point.
    pub(crate) fn at(&self, point: &Point) -> Result<Number> {
        self.func.call_one(&point.0).map(Number)
    }

    /// The same, as a float.
    pub(crate) fn float_at(&self, point: &Point) -> Result<Number> {
        Ok(Number::float(&self.at(point)?.0))
    }

    /// A Func with the same variables.
    pub(crate) fn map(&self, name: &str, value: impl FnOnce(&Point) -> Result<Number>) -> Result<Self> {
        let point = self.point()?;
        self.define(name, &point, &[value(&point)?.0])
    }

    pub(crate) fn define(&self, name: &str, point: &Point, values: &[Expr]) -> Result<Self> {
        let func = Func::new(name, self.location.clone());
        func.define(&point.0, values, self.location.clone())?;
        Ok(Self { func, ..self.clone() })
    }

    /// One Func after another, each of which `pass` makes from the last, given a position in the list of dimensions and
    /// the dimension there.
    pub(crate) fn in_passes(
        &self,
        name: &str,
        pass: impl Fn(&Self, &Point, usize, usize) -> Result<Number>,
    ) -> Result<Self> {
        let mut grid = self.clone();
        for (position, dim) in self.dims.iter().enumerate().rev() {
            grid = grid.map(&format!("{name}{dim}"), |point| pass(&grid, point, position, *dim))?;
        }
        Ok(grid)
    }

    /// Refuses a list that does not have `count` items for each dimension.
    pub(crate) fn check_count<T>(&self, items: &[T], count: usize, what: &str) -> Result<()> {
        let wanted = count * self.dims.len();
        if items.len() == wanted {
            Ok(())
        } else {
            Err(error!(Algorithm, "{what} must have {wanted} numbers, not {}", items.len()))
        }
    }
}

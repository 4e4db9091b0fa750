//! Differentiation: from an algorithm, the Funcs that compute its gradients or its tangents.
//!
//! Forward mode is all in [`tangent`], and shares the rules in [`chain`]. The rest is reverse mode.
//!
//! [`stage`] finds the box over which each definition runs. [`sweep`] then goes from consumers to producers. For each
//! definition, [`chain`] says what every read is owed, as a [`Term`](gather::Term); [`gather`] sums the terms of a
//! producer into its adjoint, as a stencil wherever [`invert`] can solve the coordinates.
//!
//! A gradient is either right or refused. Every Func made here may be asked for any point, and reads the inputs only
//! within the boxes that the original reads.

mod build;
mod chain;
mod edges;
mod gather;
mod index;
mod invert;
mod stage;
mod sweep;
mod tangent;
mod tape;
mod update;

use kallitype_ir::{Expr, Location, Result, Symbol, Type, error};
use kallitype_lang::algorithm::{Func, RDom};
use rustc_hash::FxHashMap;
pub use tangent::{Motion, tangents};

/// An output, with the gradient of some loss with respect to it.
pub struct Seed {
    pub output: Func,
    pub adjoint: Func,
    /// The min and extent of each dimension of the part of the output that counts.
    pub region: Vec<(Expr, Expr)>,
}

impl Seed {
    /// The seed for an output that is itself the loss. If it has dimensions, the loss is at their origin.
    pub fn loss(output: &Func, location: &Location) -> Result<Self> {
        let body = output.body().map_err(|error| error.at(location))?;
        let site: Vec<Expr> = body.args.iter().map(|arg| Expr::var(Type::I32, arg)).collect();
        let ones: Vec<Expr> = body.types.iter().map(|ty| Expr::number(*ty, 1)).collect();
        let adjoint = Func::new("one", location.clone());
        adjoint.define(&site, &ones, location.clone())?;
        let region = vec![(Expr::int(Type::I32, 0), Expr::int(Type::I32, 1)); site.len()];
        Ok(Self { output: output.clone(), adjoint, region })
    }

    fn check(&self) -> Result<()> {
        let (name, types, rank) = (self.output.name(), self.output.body()?.types.clone(), self.output.rank()?);
        let adjoint = self.adjoint.body()?;
        if !types.iter().any(|ty| ty.is_float()) {
            return Err(error!(Algorithm, "{name} holds no floats, so it has no gradient; compute it in float32"));
        }
        let counts = [
            ("dimensions", rank, "its adjoint", adjoint.args.len()),
            ("dimensions", rank, "the region", self.region.len()),
            ("values", types.len(), "its adjoint", adjoint.types.len()),
        ];
        if let Some((what, own, other, theirs)) = counts.into_iter().find(|(_, own, _, theirs)| own != theirs) {
            return Err(error!(Algorithm, "{name} has {own} {what}, but {other} has {theirs}"));
        }
        if rank > 0 {
            RDom::new(&format!("the region of {name}"), &self.region)?;
        }
        Ok(())
    }
}

/// The adjoints of all that some outputs depend on.
#[derive(Clone, Debug, Default)]
pub struct Derivative {
    /// By id: one for each definition of a Func, or one for an input or parameter.
    adjoints: FxHashMap<u64, Result<Vec<Func>>>,
}

impl Derivative {
    /// Differentiates the sum, over the seeds and their regions, of output times adjoint.
    pub fn new(seeds: &[Seed], location: &Location) -> Result<Self> {
        let adjoints = seeds.iter().try_for_each(Seed::check).and_then(|()| sweep::sweep(seeds, location));
        Ok(Self { adjoints: adjoints.map_err(|error| error.at(location))? })
    }

    /// The adjoint of an input, of a parameter, or of a Func as one of its definitions leaves it (0 is the pure one).
    /// There is none for what holds no floats, or is no part of the outputs' pipeline.
    pub fn of(&self, symbol: &Symbol, definition: usize) -> Result<Option<Func>> {
        let adjoints = self.adjoints.get(&symbol.id()).map(Result::as_ref).transpose().map_err(Clone::clone)?;
        Ok(adjoints.and_then(|adjoints| adjoints.get(definition)).cloned())
    }
}

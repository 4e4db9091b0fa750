//! Where reverse mode starts: an output, and the gradient of the loss with respect to it.

use kallitype_ir::{Expr, Location, Result, Type, error};
use kallitype_lang::algorithm::{Func, RDom};

/// An output, with the gradient of some loss with respect to it.
#[derive(Clone)]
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

    pub(crate) fn check(&self) -> Result<()> {
        let name = self.output.name();
        let output = self.output.body()?;
        let adjoint = self.adjoint.body()?;
        if !output.types.iter().any(|ty| ty.is_float()) {
            return Err(error!(Algorithm, "{name} holds no floats, so it has no gradient; compute it in float32"));
        }
        let check_count = |what: &str, own: usize, other: &str, theirs: usize| {
            if own != theirs {
                return Err(error!(Algorithm, "{name} has {own} {what}, but {other} has {theirs}"));
            }
            Ok(())
        };
        let rank = output.args.len();
        check_count("dimensions", rank, "its adjoint", adjoint.args.len())?;
        check_count("dimensions", rank, "the region", self.region.len())?;
        check_count("values", output.types.len(), "its adjoint", adjoint.types.len())?;
        // A region follows the rules of a reduction domain's bounds, and one that varies has a condition.
        if rank > 0 && RDom::new(&format!("the region of {name}"), &self.region)?.predicate().is_some() {
            return Err(error!(
                Algorithm,
                "the region of {name} is fixed for a run, so it may use only parameters and the shapes of buffers"
            ));
        }
        Ok(())
    }
}

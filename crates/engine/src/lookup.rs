//! Bounds of reduction domains that read a buffer. Each such read becomes one more parameter, which is looked up
//! before every call, so that lowering and the checks of arguments know nothing of it.

use std::borrow::Cow;
use std::sync::Arc;

use kallitype_ir::{Expr, ExprMap, Location, Op, Result, Symbol, Tape, Traits, Type, Value, error};
use kallitype_lang::plan::{Definition, Domain, Param, Plan};
use kallitype_runtime::View;

use crate::IntoCompilerError;

pub struct Lookup {
    /// A position in [`Plan::inputs`].
    pub input: usize,
    /// From the parameters before this one.
    pub coordinates: Vec<Expr>,
    pub what: String,
    pub location: Location,
    ty: Type,
    tape: Tape,
}

/// The plan with no read in any bound, and a lookup for each parameter that was added to its end.
pub fn separate(plan: &Plan) -> Result<(Cow<'_, Plan>, Vec<Lookup>)> {
    let reads = |definition: &Definition| {
        definition.roots.iter().any(|root| match &root.domain {
            Domain::Reduction { min, extent } => min.has(Traits::READ) || extent.has(Traits::READ),
            Domain::Pure(_) => false,
        })
    };
    if !plan.funcs.iter().flat_map(|func| &func.definitions).any(reads) {
        return Ok((Cow::Borrowed(plan), Vec::new()));
    }
    let (mut plan, mut lookups) = (plan.clone(), Vec::new());
    // Equal reads share a parameter, so that they are known to be equal.
    let mut replaced = ExprMap::default();
    for Definition { roots, location, .. } in plan.funcs.iter_mut().flat_map(|func| &mut func.definitions) {
        let mut replace = |node: Expr| {
            let (Op::Call { callee, .. }, coordinates) = node.parts() else { return node };
            let Some(input) = plan.inputs.iter().position(|input| input.symbol == *callee) else { return node };
            let parameter = replaced.entry(node.clone()).or_insert_with(|| {
                let known: Vec<_> = plan.params.iter().map(|param| (param.symbol.clone(), param.ty)).collect();
                let (symbol, ty) = (Symbol::unique(callee.name()), node.ty());
                lookups.push(Tape::new(&known, coordinates).map(|tape| {
                    let what = format!("the bounds of a reduction domain read {callee}");
                    Lookup { input, coordinates: coordinates.to_vec(), what, location: location.clone(), ty, tape }
                }));
                plan.params.push(Param {
                    symbol: symbol.clone(),
                    ty,
                    min: None,
                    max: None,
                    location: location.clone(),
                });
                Expr::var(ty, &symbol)
            });
            parameter.clone()
        };
        for root in roots {
            if let Domain::Reduction { min, extent } = &mut root.domain {
                [min, extent].into_iter().for_each(|bound| *bound = bound.rewrite(&mut replace));
            }
        }
    }
    Ok((Cow::Owned(plan), lookups.into_iter().collect::<Result<_>>()?))
}

impl Lookup {
    /// `scalars` has the parameters before this one, and `inputs` a view of the right kind for each input.
    pub(crate) fn value(&self, scalars: &[Value], inputs: &[Arc<View>]) -> Result<Value> {
        let (slots, mut registers): (Vec<_>, _) = (scalars.iter().map(|value| value.to_slot()).collect(), Vec::new());
        let overflow = || error!(Argument, "{} at coordinates that overflow", self.what).at(&self.location);
        self.tape.run(&slots, &mut registers).map_err(|_| overflow())?;
        let mut at = Vec::new();
        for dim in 0..self.coordinates.len() {
            at.push(i32::try_from(self.tape.result(&registers, dim).as_int()).map_err(|_| overflow())?);
        }
        let bits = inputs[self.input].get_bits(&at).about(&self.what).map_err(|error| error.at(&self.location))?;
        Ok(Value::from_slot(self.ty, bits))
    }
}

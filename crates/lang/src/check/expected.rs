//! Gives the arguments of a pipeline the constants that `expect` and `expect_estimates` on its outputs say.

use kallitype_ir::{Constraint, Expr, ExprSet, Field, Op, Result, Symbol, Traits, Type, Value, error};

use crate::algorithm::Pipeline;
use crate::plan::{Buffer, Domain};
use crate::schedule::{Applied, Directive, FuncSchedule, Schedule};

/// `buffer`, which belongs to the input or output Func `owner`, with what is expected of it. A constraint comes before
/// an expectation, and a later expectation before an earlier one.
pub fn with_expectations(pipeline: &Pipeline, schedule: &Schedule, owner: &Symbol, buffer: &Buffer) -> Result<Buffer> {
    let mut buffer = buffer.clone();
    for Applied { directive, location, .. } in directives_of_outputs(pipeline, schedule).rev() {
        let Directive::Expect { buffer: named, dim, min, extent, stride } = directive else { continue };
        if named != owner {
            continue;
        }
        let rank = buffer.dims.len();
        let dim = dim.as_i64().map(|dim| dim as usize).filter(|dim| *dim < rank);
        let dim = dim.ok_or_else(|| error!(Schedule, "{directive}: {owner} has {rank} dimensions").at(location))?;
        for (field, value) in [(Field::Min, min), (Field::Extent, extent), (Field::Stride, stride)] {
            let mut known = buffer.constraints.iter().chain(&buffer.expected);
            if let Some(value) = value.as_ref().and_then(Expr::as_i64)
                && !known.any(|known| known.dim == dim && known.field == field)
            {
                buffer.expected.push(Constraint { dim, field, value: Expr::int(Type::I32, value) });
            }
        }
    }
    Ok(buffer)
}

/// The parameters that `schedule` has compiled as constants, and those.
pub fn expected_estimates(pipeline: &Pipeline, schedule: &Schedule) -> Vec<(Symbol, Value)> {
    let is_asked = directives_of_outputs(pipeline, schedule).any(|each| each.directive == Directive::ExpectEstimates);
    if is_asked { sizing_estimates(pipeline) } else { Vec::new() }
}

/// The estimates of the parameters that decide how large something is: those in the bounds of a reduction, and those in
/// a coordinate that comes from data.
pub fn sizing_estimates(pipeline: &Pipeline) -> Vec<(Symbol, Value)> {
    let params = pipeline.arguments().params.iter();
    let mut estimates: Vec<_> =
        params.filter_map(|(param, _)| Some((param.symbol().clone(), param.estimate()?))).collect();
    if estimates.is_empty() {
        return estimates;
    }
    let mut sizes = Vec::new();
    let mut seen = ExprSet::default();
    let from_data = |coordinate: &&Expr| coordinate.has(Traits::READ);
    for definition in pipeline.funcs().iter().flat_map(|node| &node.body.definitions) {
        for iterator in &definition.iterators {
            if let Domain::Reduction { min, extent } = &iterator.domain {
                sizes.extend([min.clone(), extent.clone()]);
            }
        }
        sizes.extend(definition.site.iter().filter(from_data).cloned());
        for expr in definition.exprs() {
            expr.visit_unseen(&mut seen, |part| {
                if matches!(part.op(), Op::Call { .. }) {
                    sizes.extend(part.args().iter().filter(from_data).cloned());
                }
                part.has(Traits::READ)
            });
        }
    }
    estimates.retain(|(symbol, _)| sizes.iter().any(|size| size.mentions(symbol)));
    estimates
}

fn directives_of_outputs<'a>(
    pipeline: &'a Pipeline,
    schedule: &'a Schedule,
) -> impl DoubleEndedIterator<Item = &'a Applied> {
    let outputs = pipeline.outputs().iter().map(|output| pipeline.funcs()[output.func.0].func.symbol());
    outputs.flat_map(|output| schedule.get(output).map(FuncSchedule::in_force).unwrap_or_default())
}

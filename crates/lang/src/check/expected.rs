//! Gives the buffers of a pipeline the shapes that `expect` directives on its outputs say.

use kallitype_ir::{Constraint, Expr, Field, Result, Symbol, Type, error};

use crate::algorithm::Pipeline;
use crate::plan::Buffer;
use crate::schedule::{Applied, Directive, FuncSchedule, Schedule};

/// `buffer`, which belongs to the input or output Func `owner`, with what is expected of it. A constraint comes before
/// an expectation, and a later expectation before an earlier one.
pub fn with_expectations(pipeline: &Pipeline, schedule: &Schedule, owner: &Symbol, buffer: &Buffer) -> Result<Buffer> {
    let mut buffer = buffer.clone();
    let outputs = pipeline.outputs().iter().map(|output| pipeline.funcs()[output.func.0].func.symbol());
    let directives = outputs.flat_map(|output| schedule.get(output).map(FuncSchedule::in_force).unwrap_or_default());
    for Applied { directive, location, .. } in directives.rev() {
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

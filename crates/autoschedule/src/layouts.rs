//! Decides what of the arguments to compile for, and says it with `expect` and `expect_estimates`.
//!
//! Sizes vary from call to call, but the count of channels and their place in memory seldom do. For a photo of height,
//! width and channel it expects
//!
//! ```text
//! dimension 0: min 0, extent 3, stride 1      dimension 1: stride 3
//! ```

use kallitype_ir::{Expr, ExprSet, Op, Result, Symbol, Traits, Type};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::sizing_estimates;
use kallitype_lang::plan::Definition;
use kallitype_lang::schedule::Directive;

use crate::analysis::Sizes;
use crate::class::{Layout, Role, is_tiny};
use crate::user_schedule::UserSchedule;
use crate::writer::{Writer, int};

/// A coordinate that is divided by no more than this picks among neighbours, as in a mosaic.
const MAX_PERIOD: i64 = 8;

pub fn expect_layouts(pipeline: &Pipeline, sizes: &Sizes, user: &UserSchedule, writer: &mut Writer) -> Result<()> {
    let outputs = pipeline.outputs().iter().map(|output| (&pipeline.funcs()[output.func.0].func, &output.buffers[0]));
    let Some((first, _)) = outputs.clone().find(|(func, _)| !user.has_loops(func.symbol())) else { return Ok(()) };
    let is_periodic = pipeline.funcs().iter().flat_map(|node| &node.body.definitions).any(is_periodic);
    if !sizing_estimates(pipeline).is_empty() {
        writer.stage(first, 0).apply(Directive::ExpectEstimates)?;
    }
    let mut buffers = Vec::new();
    for entry in &pipeline.arguments().inputs {
        buffers.push((entry.input.symbol(), &entry.buffer, Role::Input));
    }
    buffers.extend(outputs.map(|(func, buffer)| (func.symbol(), buffer, Role::Output)));
    let typical = |field: &Symbol| sizes.get(field).value as i64;
    let is_tiny = is_tiny(buffers.iter().flat_map(|(_, buffer, _)| &buffer.dims).map(|dim| typical(&dim.extent)));
    for (owner, buffer, role) in buffers {
        let axes: Vec<_> = buffer.dims.iter().map(|dim| (typical(&dim.extent), typical(&dim.stride))).collect();
        let layout = Layout::new(&axes, role, is_tiny);
        for (index, dim) in buffer.dims.iter().enumerate().filter(|(_, dim)| sizes.is_known(&dim.extent)) {
            let expected = |field: &Symbol, is_wanted: bool| {
                (is_wanted && sizes.get(field).tag != 0.0).then(|| int(typical(field)))
            };
            // The mins of a periodic pipeline's output say where in the period its blocks start.
            let min = expected(&dim.min, layout.is_short(index) || role == Role::Output && is_periodic);
            let extent = expected(&dim.extent, layout.is_short(index));
            let stride = expected(&dim.stride, layout.is_in_pixel(index));
            if min.is_some() || extent.is_some() || stride.is_some() {
                let dim = int(index as i64);
                writer.stage(first, 0).apply(Directive::Expect { buffer: owner.clone(), dim, min, extent, stride })?;
            }
        }
    }
    Ok(())
}

fn is_periodic(definition: &Definition) -> bool {
    let mut found = false;
    let mut seen = ExprSet::default();
    for expr in definition.exprs() {
        expr.visit_unseen(&mut seen, |part: &Expr| {
            found |= matches!(part.parts(), (Op::Div | Op::Mod | Op::Shr | Op::And, [coordinate, by])
                if part.ty() == Type::I32
                    && !coordinate.has(Traits::READ)
                    && by.as_i64().is_some_and(|by| (1..=MAX_PERIOD).contains(&by)));
            !found
        });
    }
    found
}

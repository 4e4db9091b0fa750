//! Decides what of the buffers' shapes to compile for, and says it with `expect`.
//!
//! Sizes vary from call to call, but the count of channels and their place in memory seldom do. For a photo of height,
//! width and channel it expects
//!
//! ```text
//! dimension 0: min 0, extent 3, stride 1      dimension 1: stride 3
//! ```

use kallitype_ir::{Expr, ExprSet, Op, Result, Symbol, Traits, Type};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::plan::{Buffer, Definition};
use kallitype_lang::schedule::Directive;

use crate::analysis::Sizes;
use crate::user_schedule::UserSchedule;
use crate::writer::{Writer, int};

/// A dimension this short is taken for channels.
pub const MAX_CHANNELS: i64 = 4;
/// An input with no longer dimension is taken for a filter's weights.
const MAX_FILTER_SIDE: i64 = 9;
/// A stride up to this is part of how a pixel is laid out, and not the length of a row.
const MAX_PIXEL_STRIDE: i64 = 8;
/// A coordinate that is divided by no more than this picks among neighbours, as in a mosaic.
const MAX_PERIOD: i64 = 8;

pub fn expect_layouts(pipeline: &Pipeline, sizes: &Sizes, user: &UserSchedule, writer: &mut Writer) -> Result<()> {
    let outputs = pipeline.outputs().iter().map(|output| (&pipeline.funcs()[output.func.0].func, &output.buffers[0]));
    let Some((first, _)) = outputs.clone().find(|(func, _)| !user.has_loops(func.symbol())) else { return Ok(()) };
    let is_periodic = pipeline.funcs().iter().flat_map(|node| &node.body.definitions).any(is_periodic);
    let mut directives = Vec::new();
    for entry in &pipeline.arguments().inputs {
        directives.extend(expectations(entry.input.symbol(), &entry.buffer, sizes, Role::Input));
    }
    for (func, buffer) in outputs {
        directives.extend(expectations(func.symbol(), buffer, sizes, Role::Output { is_periodic }));
    }
    for directive in directives {
        writer.stage(first, 0).apply(directive)?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    /// If the pipeline is periodic, the output's mins say where in the period its blocks start.
    Output {
        is_periodic: bool,
    },
}

fn expectations(owner: &Symbol, buffer: &Buffer, sizes: &Sizes, role: Role) -> Vec<Directive> {
    let typical = |field: &Symbol| sizes.get(field).value as i64;
    let is_filter = role == Role::Input && buffer.dims.iter().all(|dim| typical(&dim.extent) <= MAX_FILTER_SIDE);
    let mut directives = Vec::new();
    for (index, dim) in buffer.dims.iter().enumerate().filter(|(_, dim)| sizes.is_known(&dim.extent)) {
        let is_short = is_filter || typical(&dim.extent) <= MAX_CHANNELS;
        let is_in_pixel = typical(&dim.stride).abs() <= MAX_PIXEL_STRIDE && typical(&dim.extent) > 1;
        let expected =
            |field: &Symbol, is_wanted: bool| (is_wanted && sizes.get(field).tag != 0.0).then(|| int(typical(field)));
        let min = expected(&dim.min, is_short || role == Role::Output { is_periodic: true });
        let extent = expected(&dim.extent, is_short);
        let stride = expected(&dim.stride, is_in_pixel);
        if min.is_some() || extent.is_some() || stride.is_some() {
            directives.push(Directive::Expect { buffer: owner.clone(), dim: int(index as i64), min, extent, stride });
        }
    }
    directives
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

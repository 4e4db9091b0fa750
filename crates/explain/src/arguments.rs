//! Chooses the sizes and parameters that the figures are for, and says where each came from.

use kallitype_engine::{Profile, bound_buffer};
use kallitype_ir::{Result, Value, error};
use kallitype_lang::algorithm::{InputEntry, Param};
use kallitype_runtime::{Dim, Dims};

use crate::Subject;
use crate::figures::Figures;
use crate::html::{Text, extents, put};

/// The extents of an output about which nothing is known. Further dimensions get one.
const GUESS: [i32; 3] = [1024, 1024, 3];

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Given,
    Profiled,
    Estimated,
    Assumed,
}

pub struct Arguments {
    pub scalars: Vec<(Value, Origin)>,
    /// The inputs, and then each value of each output.
    pub shapes: Vec<(Dims, Origin)>,
}

impl Arguments {
    /// Also gives the profile, if there is one for these arguments.
    pub fn choose(subject: Subject<'_>) -> Result<(Self, Option<&Profile>)> {
        let Subject { checked, sizes, run, .. } = subject;
        let has_sizes = |dims: &Dims| sizes.is_none_or(|sizes| dims.iter().map(|dim| &dim.extent).eq(sizes));
        if let Some(run) = run.filter(|run| run.shapes.last().is_some_and(has_sizes)) {
            let scalars = run.scalars.iter().map(|value| (*value, Origin::Profiled)).collect();
            let shapes = run.shapes.iter().map(|dims| (dims.clone(), Origin::Profiled)).collect();
            return Ok((Self { scalars, shapes }, Some(&run.profile)));
        }
        let known: Vec<_> = checked.arguments.inputs.iter().map(known_shape).collect();
        let mut outputs = Vec::new();
        for (index, output) in checked.plan.outputs.iter().enumerate() {
            outputs.extend(std::iter::repeat_n(output_shape(subject, index, &known)?, output.buffers.len()));
        }
        // A boundary condition needs some shape to start from.
        let like_output =
            |rank| shape((0..rank).map(|dim| (0, outputs[0].0.get(dim).map_or(guess(dim), |it| it.extent.into()))));
        let inputs = known.into_iter().zip(&checked.plan.inputs);
        let inputs =
            inputs.map(|(known, input)| known.unwrap_or_else(|| (like_output(input.dims.len()), Origin::Assumed)));
        let scalars = checked.arguments.params.iter().map(|(param, _)| scalar(param)).collect();
        Ok((Self { scalars, shapes: inputs.chain(outputs.iter().cloned()).collect() }, None))
    }

    pub fn table(&self, figures: &Figures) -> String {
        let mut html = String::from("<h3>The figures are for these arguments</h3><table class=arguments>");
        let mut row = |name: &str, ty: String, value: String, origin: Origin| {
            let (class, origin) = match origin {
                Origin::Given => ("quiet", "as given"),
                Origin::Profiled => ("quiet", "as profiled"),
                Origin::Estimated => ("quiet", "from its estimate"),
                Origin::Assumed => ("notable", "assumed"),
            };
            put!(html, "<tr><th>{}<td class=quiet>{ty}<td>{value}<td class={class}>{origin}", Text(name));
        };
        let outline = &figures.outline;
        for ((buffer, dims), (_, origin)) in outline.module.buffers.iter().zip(&outline.shapes).zip(&self.shapes) {
            let sizes: Vec<_> = dims.iter().map(|dim| dim.extent.into()).collect();
            row(buffer.symbol.name(), buffer.ty.to_string(), extents(&sizes), *origin);
        }
        for (position, (scalar, slot)) in outline.module.scalars.iter().zip(&outline.slots).enumerate() {
            let origin = self.scalars.get(position).map_or(Origin::Assumed, |(_, origin)| *origin);
            row(scalar.symbol.name(), scalar.ty.to_string(), Value::from_slot(scalar.ty, *slot).show(), origin);
        }
        html + "</table>"
    }
}

fn guess(dim: usize) -> i64 {
    GUESS.get(dim).copied().unwrap_or(1).into()
}

fn shape(ranges: impl IntoIterator<Item = (i64, i64)>) -> Dims {
    let mut stride = 1i64;
    let dim = |(min, extent): (i64, i64)| {
        let next = stride.saturating_mul(extent);
        Dim { min: min as i32, extent: extent as i32, stride: std::mem::replace(&mut stride, next) }
    };
    ranges.into_iter().map(dim).collect()
}

fn scalar(param: &Param) -> (Value, Origin) {
    let known = param.value().map(|value| (value, Origin::Given));
    let one = (Value::int(kallitype_ir::Type::I32, 1).cast(param.ty()), Origin::Assumed);
    known.or(param.estimate().map(|value| (value, Origin::Estimated))).unwrap_or(one)
}

fn known_shape(entry: &InputEntry) -> Option<(Dims, Origin)> {
    let bound = bound_buffer(&entry.input).map(|buffer| (buffer.view().dims().into(), Origin::Given));
    let estimates: Option<Vec<_>> = entry.input.shape().estimates().into_iter().collect();
    bound.or(estimates.map(|ranges| (shape(ranges), Origin::Estimated)))
}

fn output_shape(subject: Subject<'_>, index: usize, inputs: &[Option<(Dims, Origin)>]) -> Result<(Dims, Origin)> {
    let plan = &subject.checked.plan;
    let func = &plan.funcs[plan.outputs[index].func.0];
    let rank = func.args.len();
    if let Some(sizes) = subject.sizes {
        if sizes.len() != rank || sizes.iter().any(|size| *size < 1) {
            return Err(error!(Argument, "{} needs {rank} positive sizes, not {sizes:?}", func.symbol));
        }
        return Ok((shape(sizes.iter().map(|size| (0, (*size).into()))), Origin::Given));
    }
    let estimate = |dim: usize| {
        let bound = &func.bounds[dim];
        subject.checked.estimates[index][dim]
            .or_else(|| Some((bound.min.as_ref()?.as_i64()?, bound.extent.as_ref()?.as_i64()?)))
    };
    let like = inputs.iter().flatten().map(|(dims, _)| dims).find(|dims| dims.len() == rank);
    let assumed = |dim: usize| (0, like.map_or(guess(dim), |dims| dims[dim].extent.max(1).into()));
    let origin = if (0..rank).all(|dim| estimate(dim).is_some()) { Origin::Estimated } else { Origin::Assumed };
    Ok((shape((0..rank).map(|dim| estimate(dim).unwrap_or_else(|| assumed(dim)))), origin))
}

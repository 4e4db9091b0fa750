//! Chooses the sizes and parameters that the figures are for, and says where each came from.

use kallitype_engine::{Outline, Profile, bound_buffer};
use kallitype_ir::{Result, Type, Value, error};
use kallitype_lang::algorithm::{InputEntry, Param};
use kallitype_lang::plan;
use kallitype_lang::schedule::Typical;
use kallitype_runtime::{Dim, Dims};

use crate::html::{Text, extents, put};
use crate::subject::Subject;

/// The extents of an output about which nothing is known. Further dimensions get one.
const GUESS: [i32; 3] = [1024, 1024, 3];
/// A side up to this long, as of channels or a filter, stays the same in a larger image.
const SHORT_EXTENT: i32 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Given,
    Profiled,
    Scheduled,
    Estimated,
    Assumed,
}

pub struct Arguments {
    pub scalars: Vec<Scalar>,
    /// The inputs, and then each value of each output.
    pub shapes: Vec<Shape>,
}

pub struct Scalar {
    pub value: Value,
    pub origin: Origin,
}

#[derive(Clone)]
pub struct Shape {
    pub dims: Dims,
    pub origin: Origin,
}

impl Arguments {
    /// Also gives the profile, if there is one for these arguments.
    pub fn choose(subject: Subject<'_>) -> Result<(Self, Option<&Profile>)> {
        let Subject { checked, sizes, run, .. } = subject;
        let has_sizes = |dims: &Dims| sizes.is_none_or(|sizes| dims.iter().map(|dim| &dim.extent).eq(sizes));
        if let Some(run) = run.filter(|run| run.shapes.last().is_some_and(has_sizes)) {
            let origin = Origin::Profiled;
            let scalars = run.scalars.iter().map(|&value| Scalar { value, origin }).collect();
            let shapes = run.shapes.iter().map(|dims| Shape { dims: dims.clone(), origin }).collect();
            return Ok((Self { scalars, shapes }, Some(&run.profile)));
        }
        let first_output = &checked.plan.funcs[checked.plan.outputs[0].func.0].symbol;
        // Inputs of the sizes that were scheduled for need not suit outputs of other sizes.
        let typical = subject.schedule.typical(first_output).filter(|_| sizes.is_none());
        let mut known_inputs = Vec::new();
        for (entry, buffer) in checked.arguments.inputs.iter().zip(&checked.plan.inputs) {
            known_inputs.push(
                bound_shape(entry).or_else(|| scheduled_shape(typical?, buffer)).or_else(|| estimated_shape(entry)),
            );
        }
        let mut outputs = Vec::new();
        for (index, output) in checked.plan.outputs.iter().enumerate() {
            let scheduled = typical.and_then(|typical| scheduled_shape(typical, &output.buffers[0]));
            let shape = scheduled.map_or_else(|| output_shape(subject, index, &known_inputs), Ok)?;
            outputs.extend(std::iter::repeat_n(shape, output.buffers.len()));
        }
        // A boundary condition needs some shape to start from, so an unknown input is taken to be like the output.
        let like_output = |dim: usize| (0, outputs[0].dims.get(dim).map_or(guess(dim), |own| own.extent.into()));
        let mut shapes = Vec::new();
        for (known, input) in known_inputs.into_iter().zip(&checked.plan.inputs) {
            shapes.push(known.unwrap_or_else(|| dense((0..input.dims.len()).map(like_output), Origin::Assumed)));
        }
        shapes.extend(outputs);
        let scalars = checked.arguments.params.iter().map(|(param, _)| scalar(param, typical)).collect();
        Ok((Self { scalars, shapes }, None))
    }

    /// The same, with each long side of each buffer `factor` times as long.
    pub fn grown(mut self, factor: i32) -> Self {
        for dim in self.shapes.iter_mut().flat_map(|shape| &mut shape.dims).filter(|dim| dim.extent > SHORT_EXTENT) {
            dim.extent = dim.extent.saturating_mul(factor);
        }
        self
    }

    pub fn table(&self, outline: &Outline) -> String {
        let mut html = String::from("<h3>The figures are for these arguments</h3><table class=arguments>");
        let mut row = |name: &str, ty: String, value: String, origin: Origin| {
            let (class, origin) = match origin {
                Origin::Given => ("quiet", "as given"),
                Origin::Profiled => ("quiet", "as profiled"),
                Origin::Scheduled => ("quiet", "as scheduled for"),
                Origin::Estimated => ("quiet", "from its estimate"),
                Origin::Assumed => ("notable", "assumed"),
            };
            put!(html, "<tr><th>{}<td class=quiet>{ty}<td>{value}<td class={class}>{origin}", Text(name));
        };
        for ((buffer, dims), shape) in outline.module.buffers.iter().zip(&outline.shapes).zip(&self.shapes) {
            let sizes: Vec<_> = dims.iter().map(|dim| dim.extent.into()).collect();
            row(buffer.symbol.name(), buffer.ty.to_string(), extents(&sizes), shape.origin);
        }
        for (position, (scalar, slot)) in outline.module.scalars.iter().zip(&outline.slots).enumerate() {
            let origin = self.scalars.get(position).map_or(Origin::Assumed, |scalar| scalar.origin);
            row(scalar.symbol.name(), scalar.ty.to_string(), Value::from_slot(scalar.ty, *slot).show(), origin);
        }
        html + "</table>"
    }
}

fn guess(dim: usize) -> i64 {
    GUESS.get(dim).copied().unwrap_or(1).into()
}

/// `ranges` has the min and extent of each dimension.
fn dense(ranges: impl IntoIterator<Item = (i64, i64)>, origin: Origin) -> Shape {
    let mut dims = Dims::new();
    let mut stride = 1i64;
    for (min, extent) in ranges {
        dims.push(Dim { min: min as i32, extent: extent as i32, stride });
        stride = stride.saturating_mul(extent);
    }
    Shape { dims, origin }
}

fn scalar(param: &Param, typical: Option<&Typical>) -> Scalar {
    if let Some(value) = param.value() {
        Scalar { value, origin: Origin::Given }
    } else if let Some(value) = param.estimate() {
        Scalar { value, origin: Origin::Estimated }
    } else if let Some(&value) = typical.and_then(|typical| typical.get(param.symbol())) {
        Scalar { value: Value::float(Type::F64, value).cast(param.ty()), origin: Origin::Scheduled }
    } else {
        Scalar { value: Value::int(Type::I32, 1).cast(param.ty()), origin: Origin::Assumed }
    }
}

fn bound_shape(entry: &InputEntry) -> Option<Shape> {
    Some(Shape { dims: bound_buffer(&entry.input)?.view().dims().into(), origin: Origin::Given })
}

fn scheduled_shape(typical: &Typical, buffer: &plan::Buffer) -> Option<Shape> {
    let mut dims = Dims::new();
    for dim in &buffer.dims {
        let min = *typical.get(&dim.min)? as i32;
        let extent = *typical.get(&dim.extent)? as i32;
        dims.push(Dim { min, extent, stride: *typical.get(&dim.stride)? as i64 });
    }
    Some(Shape { dims, origin: Origin::Scheduled })
}

fn estimated_shape(entry: &InputEntry) -> Option<Shape> {
    let estimates: Vec<_> = entry.input.shape().estimates().into_iter().collect::<Option<_>>()?;
    Some(dense(estimates, Origin::Estimated))
}

fn output_shape(subject: Subject<'_>, index: usize, inputs: &[Option<Shape>]) -> Result<Shape> {
    let plan = &subject.checked.plan;
    let func = &plan.funcs[plan.outputs[index].func.0];
    let rank = func.args.len();
    if let Some(sizes) = subject.sizes {
        if sizes.len() != rank || sizes.iter().any(|size| *size < 1) {
            return Err(error!(Argument, "{} needs {rank} positive sizes, not {sizes:?}", func.symbol));
        }
        return Ok(dense(sizes.iter().map(|size| (0, (*size).into())), Origin::Given));
    }
    let estimate = |dim: usize| {
        let bound = &func.bounds[dim];
        subject.checked.estimates[index][dim]
            .or_else(|| Some((bound.min.as_ref()?.as_i64()?, bound.extent.as_ref()?.as_i64()?)))
    };
    let similar_input = inputs.iter().flatten().map(|shape| &shape.dims).find(|dims| dims.len() == rank);
    let assumed = |dim: usize| (0, similar_input.map_or(guess(dim), |dims| dims[dim].extent.max(1).into()));
    let origin = if (0..rank).all(|dim| estimate(dim).is_some()) { Origin::Estimated } else { Origin::Assumed };
    Ok(dense((0..rank).map(|dim| estimate(dim).unwrap_or_else(|| assumed(dim))), origin))
}

//! The handle behind `kallitype.dask`. Dimensions are in Halide's order.

use kallitype_engine::{self as engine, Given, Span, bound_buffer};
use kallitype_ir::error;
use kallitype_runtime::Dim;
use pyo3::prelude::*;

use crate::buffer::Shared;
use crate::error::{Result, detached};
use crate::holder::Holder;
use crate::parameter::Input;
use crate::pipeline::Pipeline;
use crate::protocol;
use crate::target::Target;

/// For each dimension, a min and an extent.
type Region = Vec<(i32, i32)>;
/// For each dimension, an extent and whether it is in several chunks.
type Spans = Vec<(i32, bool)>;

#[pyclass(frozen)]
pub struct Chunked(engine::Chunked);

fn spans(spans: &Spans) -> Vec<Span> {
    spans.iter().map(|&(extent, is_cut)| Span { extent, is_cut }).collect()
}

fn dims(region: &Region) -> Vec<Dim> {
    region.iter().map(|&(min, extent)| Dim { min, extent, stride: 0 }).collect()
}

#[pymethods]
impl Chunked {
    /// The parameters, and the inputs that are not among `arrays`, are as they are set now.
    #[new]
    fn new(
        py: Python<'_>,
        pipeline: &Pipeline,
        arrays: Vec<(Input, Spans)>,
        output: Spans,
        target: &Target,
    ) -> Result<Self> {
        detached(py, || {
            let checked = pipeline.0.check(&target.0)?;
            let unset = |name: &str| error!(Argument, "{name} has no value; set it, or put it among the inputs");
            let mut inputs = Vec::new();
            for input in checked.arguments.inputs.iter().map(|entry| &entry.input) {
                inputs.push(match arrays.iter().position(|(chunked, _)| chunked.0.symbol() == input.symbol()) {
                    Some(array) => Given::Chunks(array, spans(&arrays[array].1)),
                    None => Given::Whole(bound_buffer(input).ok_or_else(|| unset(input.name()))?.view()),
                });
            }
            let mut scalars = Vec::new();
            for (param, _) in &checked.arguments.params {
                scalars.push(param.value().ok_or_else(|| unset(param.name()))?);
            }
            engine::Chunked::new(&checked.plan, scalars, &inputs, &spans(&output), &target.0).map(Self)
        })
    }

    /// For each crop: its number, that of its array, and its box.
    fn needs(&self, region: Region) -> Result<Vec<(usize, usize, Region)>> {
        let needs = self.0.needs(&dims(&region))?.into_iter();
        Ok(needs
            .map(|need| (need.crop, need.array, need.dims.iter().map(|dim| (dim.min, dim.extent)).collect()))
            .collect())
    }

    fn wrapped(&self, crop: usize, dim: usize, start: i32, stop: i32) -> Option<Vec<i32>> {
        self.0.wrapped(crop, dim, start..stop)
    }

    fn run(&self, py: Python<'_>, region: Region, crops: Vec<Bound<'_, PyAny>>) -> Result<Vec<Shared>> {
        let crops = crops.iter().map(|crop| protocol::import(crop, Holder::Call)).collect::<Result<Vec<_>>>()?;
        Ok(detached(py, || self.0.run(&dims(&region), &crops))?.into_iter().map(Shared).collect())
    }
}

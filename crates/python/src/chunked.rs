//! The handle behind `kallitype.dask`. Dimensions are in Halide's order.

use kallitype_engine::{self as engine, Given, Span, bound_buffer};
use kallitype_ir::error;
use kallitype_runtime::Dim;
use pyo3::prelude::*;

use crate::argument::Input;
use crate::buffer::Shared;
use crate::error::{Result, detached};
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
            let checked = pipeline.check(&target.0)?;
            let unset = |name: &str| error!(Argument, "{name} has no value; set it, or put it among the inputs");
            let scalars =
                checked.arguments.params.iter().map(|(param, _)| param.value().ok_or_else(|| unset(param.name())));
            let inputs = checked.arguments.inputs.iter().map(|entry| {
                match arrays.iter().position(|(input, _)| input.0.symbol() == entry.input.symbol()) {
                    Some(array) => Ok(Given::Chunks(array, spans(&arrays[array].1))),
                    None => {
                        Ok(Given::Whole(bound_buffer(&entry.input).ok_or_else(|| unset(entry.input.name()))?.view()))
                    }
                }
            });
            let inputs = inputs.collect::<kallitype_ir::Result<Vec<_>>>()?;
            let scalars = scalars.collect::<kallitype_ir::Result<_>>()?;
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
        let crops =
            crops.iter().map(|crop| protocol::import(crop, protocol::Holder::Call)).collect::<Result<Vec<_>>>()?;
        Ok(detached(py, || self.0.run(&dims(&region), &crops))?.into_iter().map(Shared).collect())
    }
}

//! The handle behind `kallitype.dask`. Dimensions are in Halide's order.

use std::sync::Arc;

use kallitype_engine::{self as engine, Given, Innermost, Span, bound_buffer};
use kallitype_ir::error;
use kallitype_runtime::{Dim, View};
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
pub struct Chunked {
    engine: engine::Chunked,
    /// If the last dimension is innermost, the pipeline has them in the opposite order to this handle.
    innermost: Innermost,
}

fn in_order<T>(mut items: Vec<T>, innermost: Innermost) -> Vec<T> {
    if innermost == Innermost::Last {
        items.reverse();
    }
    items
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
        is_in_axis_order: bool,
    ) -> Result<Self> {
        let innermost = if is_in_axis_order { Innermost::Last } else { Innermost::First };
        let spans = |spans: &Spans| {
            in_order(spans.iter().map(|&(extent, is_cut)| Span { extent, is_cut }).collect(), innermost)
        };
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
            let engine = engine::Chunked::new(&checked.plan, scalars, &inputs, &spans(&output), innermost, &target.0)?;
            Ok(Self { engine, innermost })
        })
    }

    /// For each crop: its number, that of its array, and its box.
    fn needs(&self, region: Region) -> Result<Vec<(usize, usize, Region)>> {
        let mut needs = Vec::new();
        for need in self.engine.needs(&self.dims(&region))? {
            let region = need.dims.iter().map(|dim| (dim.min, dim.extent)).collect();
            needs.push((need.crop, need.array, in_order(region, self.innermost)));
        }
        Ok(needs)
    }

    fn wrapped(&self, crop: usize, dim: usize, start: i32, stop: i32) -> Option<Vec<i32>> {
        let dims = in_order((0..self.engine.rank(crop)).collect(), self.innermost);
        self.engine.wrapped(crop, *dims.get(dim)?, start..stop)
    }

    fn run(&self, py: Python<'_>, region: Region, crops: Vec<Bound<'_, PyAny>>) -> Result<Vec<Shared>> {
        let mut views = Vec::new();
        for crop in &crops {
            views.push(self.oriented(protocol::import(crop, Holder::Call)?));
        }
        let results = detached(py, || self.engine.run(&self.dims(&region), &views))?;
        Ok(results.into_iter().map(|result| Shared(self.oriented(result.view()).into())).collect())
    }
}

impl Chunked {
    fn dims(&self, region: &Region) -> Vec<Dim> {
        in_order(region.iter().map(|&(min, extent)| Dim { min, extent, stride: 0 }).collect(), self.innermost)
    }

    fn oriented(&self, view: Arc<View>) -> Arc<View> {
        if self.innermost == Innermost::Last { View::reversed(view) } else { view }
    }
}

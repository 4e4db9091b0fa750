//! Automatic schedules for a pipeline whose schedule lives in its Funcs.

use std::sync::Arc;

use kallitype_autoschedule::{Extents, Language, Options, autoschedule, script, typical_outputs};
use kallitype_engine::{Program, bound_buffer, recall_tuning, remember_tuning};
use kallitype_ir::{Location, Symbol};
use kallitype_lang::algorithm;
use kallitype_lang::check::check;
use kallitype_lang::schedule::Schedule;
use pyo3::prelude::*;

use crate::error::{Result, detached, user_line};
use crate::pipeline::Pipeline;
use crate::target::Target;

/// Compiles with a schedule that is all automatic, and leaves the Funcs' own as they are. `sizes` has the extents of
/// each of `inputs`, and then of each output's buffers.
pub fn compile(
    pipeline: &Pipeline,
    inputs: impl Iterator<Item = Symbol>,
    sizes: &[Vec<i64>],
    target: &kallitype_ir::Target,
    is_deterministic: bool,
    location: &Location,
) -> kallitype_ir::Result<Program> {
    let algorithm = pipeline.algorithm()?;
    let outputs = algorithm.outputs().iter().flat_map(|output| {
        std::iter::repeat_n(algorithm.funcs()[output.func.0].func.symbol().clone(), output.buffers.len())
    });
    let extents = sizes.iter().map(|sizes| sizes.iter().map(|size| (0, *size)).collect());
    let options =
        Options { buffers: inputs.chain(outputs).zip(extents).collect(), is_deterministic, ..Options::default() };
    let checked =
        check(&algorithm, &autoschedule(&algorithm, &Schedule::default(), target, &options, location)?, target)?;
    Program::compile(&checked.plan, &checked.arguments, target)
}

/// A schedule that is not yet attached.
#[pyclass(frozen)]
pub struct Automatic {
    algorithm: Arc<algorithm::Pipeline>,
    /// What the user had scheduled.
    given: Schedule,
    schedule: Schedule,
    target: kallitype_ir::Target,
    /// The region of each output that it is tuned for.
    #[pyo3(get)]
    output_extents: Vec<Extents>,
}

#[pymethods]
impl Automatic {
    /// `machine` has the cores and the bytes of the last cache, and `sizes` the extents of each output's buffer, where
    /// they are known.
    #[new]
    fn new(
        pipeline: &Bound<'_, Pipeline>,
        target: &Target,
        machine: (Option<usize>, Option<u64>),
        sizes: Vec<Extents>,
        variation: u64,
    ) -> Result<Self> {
        let (py, pipeline) = (pipeline.py(), pipeline.get());
        let (location, target) = (user_line(py), target.0.clone());
        detached(py, || {
            let algorithm = Arc::new(pipeline.algorithm()?);
            let given = Schedule::given_to(&algorithm);
            let inputs = algorithm.arguments().inputs.iter().filter_map(|entry| {
                let view = bound_buffer(&entry.input)?.view();
                Some((
                    entry.input.symbol().clone(),
                    view.dims().iter().map(|dim| (dim.min.into(), dim.extent.into())).collect(),
                ))
            });
            let outputs =
                algorithm.outputs().iter().map(|output| algorithm.funcs()[output.func.0].func.symbol().clone());
            let buffers = inputs.chain(outputs.zip(sizes)).collect();
            let options = Options {
                parallelism: machine.0,
                last_level_cache: machine.1,
                buffers,
                variation,
                is_deterministic: false,
            };
            let schedule = autoschedule(&algorithm, &given, &target, &options, &location)?;
            let output_extents = typical_outputs(&algorithm, &given, &options);
            Ok(Self { algorithm, given, schedule, target, output_extents })
        })
    }

    fn attach(&self) {
        self.schedule.attach_to(&self.algorithm, &self.given);
    }

    /// Puts back what the user had scheduled.
    fn detach(&self) {
        self.given.attach_to(&self.algorithm, &self.given);
    }

    fn source(&self, in_rust: bool) -> String {
        script(&self.algorithm, &self.given, &self.schedule, if in_rust { Language::Rust } else { Language::Python })
    }

    /// The variation that won when tuning last started from this schedule under these `conditions`.
    fn recall(&self, conditions: &str) -> Result<Option<u64>> {
        Ok(recall_tuning(&check(&self.algorithm, &self.schedule, &self.target)?.plan, &self.target, conditions)?)
    }

    fn remember(&self, conditions: &str, variation: u64) -> Result<()> {
        Ok(remember_tuning(
            &check(&self.algorithm, &self.schedule, &self.target)?.plan,
            &self.target,
            conditions,
            variation,
        )?)
    }
}

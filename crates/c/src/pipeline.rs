//! Pipelines: looking into them, scheduling them automatically, and saving them.

use std::collections::HashMap;
use std::path::PathBuf;

use kallitype_autoschedule::Language;
use kallitype_front::automatic::{self, AutoschedulerParams};
use kallitype_front::enums::StmtOutputFormat;
use kallitype_front::{Func, Parameter, Pipeline, stored};
use kallitype_ir::{Result, Target};
use kallitype_lang::ops::{Operand, Shown};

use crate::buffer::refresh;
use crate::convert::Bytes;
use crate::export::functions;

/// Has the pipeline see the program's buffers as they are now.
pub fn refreshed(pipeline: Pipeline) -> Result<Pipeline> {
    refresh(&pipeline.inputs()?, None)?;
    Ok(pipeline)
}

functions!(
    fn kallitype_new_pipeline(caller: Program, outputs: Vec<Func>) -> Pipeline {
        Pipeline::new(outputs, caller)
    }

    fn kallitype_pipeline_outputs(_: Program, pipeline: Pipeline) -> Vec<Func> {
        pipeline.outputs().to_vec()
    }

    /// Producers are numbered before their consumers.
    fn kallitype_pipeline_func(_: Program, pipeline: Pipeline, index: i64) -> Result<Func> {
        pipeline.func(index)
    }

    /// The inputs and then the parameters, each in the order of their names.
    fn kallitype_pipeline_arguments(caller: Program, pipeline: Pipeline) -> Result<Vec<Parameter>> {
        pipeline.arguments(caller)
    }

    fn kallitype_pipeline_require(
        caller: Program,
        pipeline: Pipeline,
        condition: Operand,
        words: Vec<Shown>,
    ) -> Result<()> {
        pipeline.require(&condition, &words, caller)
    }

    fn kallitype_pipeline_trace(_: Program, pipeline: Pipeline) -> () {
        pipeline.trace();
    }

    fn kallitype_pipeline_invalidate(_: Program, pipeline: Pipeline) -> () {
        pipeline.invalidate();
    }

    fn kallitype_pipeline_loop_nest(caller: Program, pipeline: Pipeline) -> Result<String> {
        refreshed(pipeline)?.loop_nest(None, caller)
    }

    fn kallitype_pipeline_lowered(
        caller: Program,
        pipeline: Pipeline,
        format: StmtOutputFormat,
        target: Target,
    ) -> Result<String> {
        refreshed(pipeline)?.lowered(format, Some(&target), caller)
    }

    /// Gives the schedule as Python.
    fn kallitype_autoschedule(
        caller: Program,
        pipeline: Pipeline,
        target: Target,
        name: String,
        settings: Vec<(String, String)>,
    ) -> Result<String> {
        let params = AutoschedulerParams { name, extra: settings.into_iter().collect() };
        Ok(refreshed(pipeline)?.apply_autoscheduler(&target, &params, caller)?.source(Language::Python))
    }

    fn kallitype_load_plugin(_: Program, library: PathBuf) -> Result<()> {
        automatic::load_plugin(&library)
    }

    fn kallitype_save_pipeline(caller: Program, pipeline: Pipeline) -> Result<Bytes> {
        stored::save(&refreshed(pipeline)?, caller).map(Bytes)
    }

    /// Each of `replacements` takes the place of the saved argument with the name at the same place in `names`.
    fn kallitype_load_pipeline(
        caller: Program,
        file: Bytes,
        names: Vec<String>,
        replacements: Vec<Parameter>,
    ) -> Result<Pipeline> {
        let replacements: HashMap<_, _> = names.into_iter().zip(replacements).collect();
        Ok(stored::load(&file.0, &replacements, caller)?.pipeline)
    }
);

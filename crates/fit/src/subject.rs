//! A generated pipeline as the scheduler and the engine take it.

use kallitype_autoschedule::Options;
use kallitype_autoschedule::fitting::Problem;
use kallitype_front::stored::Replacements;
use kallitype_ir::{Location, Symbol};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::schedule::Schedule;
use kallitype_lang::stored;

use crate::failure::Result;
use crate::pipelines;
use crate::record::Machine;

pub struct Subject {
    pub pipeline: Pipeline,
    /// The extents of each input, and then of the output. All are dense.
    pub shapes: Vec<(Symbol, Vec<i32>)>,
}

impl Subject {
    pub fn new(seed: u64, machine: &Machine) -> Result<Self> {
        let generated = pipelines::generate(seed, machine.target.default_gpu_api().is_some())?;
        // The API that is pleasant to write pipelines in keeps their insides to itself.
        let saved = generated.pipeline.save(&kallitype::Schedule::new(&generated.pipeline))?;
        let pipeline =
            stored::load(&saved, &mut Schedule::default(), &mut Replacements::default(), &Location::caller())?.pipeline;
        let mut shapes = Vec::new();
        for entry in &pipeline.arguments().inputs {
            shapes.push((entry.input.symbol().clone(), generated.inputs[entry.input.name()].clone()));
        }
        shapes.push((pipeline.funcs()[pipeline.outputs()[0].func.0].func.symbol().clone(), generated.output));
        Ok(Self { pipeline, shapes })
    }

    pub fn problem<'a>(&'a self, machine: &'a Machine) -> Result<Problem<'a>> {
        let parallelism = machine.target.default_gpu_api().is_none().then_some(machine.cores);
        let mut options = Options {
            parallelism,
            caches: Some(machine.caches),
            card: machine.card,
            skips_rules: true,
            ..Options::default()
        };
        for (owner, extents) in &self.shapes {
            options.buffers.insert(owner.clone(), extents.iter().map(|&extent| (0, extent.into())).collect());
        }
        Ok(Problem::new(&self.pipeline, &Schedule::default(), &machine.target, &options, &Location::caller())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_block_does_not_take_its_inner_producers_past_an_input() -> Result {
        // The sums of an input's columns, scaled, are shared by each thread block. A thread scales three.
        let machine = Machine { card: None, ..Machine::this(&"host-cuda".parse()?) };
        let subject = Subject::new(88, &machine)?;
        let is_padded = |place_of_sums: &str| -> Result<bool> {
            let sums = format!("B,0,0,1,1,0,0,9,0,1,1,32,4 i {place_of_sums},0,0,0,1,0,0,9,0,1,128 i");
            let candidate = format!("- i i {sums} T,0,0,0,1,0,0,9,0,3,128 R,0,0,1,1,0,0,9,0,1,1,64,4");
            let schedule = subject.problem(&machine)?.schedule(&candidate)?;
            Ok(schedule.source(&subject.pipeline).contains("3, hl.TailStrategy.RoundUp"))
        };
        assert!(is_padded("R")? && !is_padded("B")?);
        Ok(())
    }
}

//! A pipeline, a schedule and the calls to make: how one is made from choices, and how it is shown.

use std::fmt;
use std::sync::Arc;

use kallitype_autoschedule::Options;
use kallitype_front::automatic::Scheduler;
use kallitype_ir::{Location, Result, Symbol, Target, Type, Value};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::plan::Domain;
use kallitype_lang::schedule::Schedule;

use crate::algorithm::{Algorithm, algorithm};
use crate::choices::Source;
use crate::expression::World;
use crate::layout::Layout;
use crate::placement;

pub struct Case {
    pub pipeline: Pipeline,
    pub schedule: Schedule,
    pub calls: Vec<Call>,
}

/// The arguments of one run.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The min and extent of the outputs in each dimension. They are grown if the schedule needs more.
    pub region: Vec<(i32, i32)>,
    pub params: Vec<(Symbol, Value)>,
    /// The inputs that have a region of their own. The others get just what a bounds query asks for.
    pub bounded: Vec<(Symbol, Vec<(i32, i32)>)>,
    pub layout: Layout,
}

impl Case {
    pub(crate) fn generate(source: &mut Source, target: &Target, is_automatic: bool) -> Result<Self> {
        let Algorithm { pipeline, world, bounded } = source.part(|source| algorithm(source, target, is_automatic))?;
        let by_hand = |source: &mut Source| placement::schedule(source, &pipeline, &world, target);
        let schedule = if is_automatic { None } else { Some(source.part(by_hand)?) };
        let region = |source: &mut Source| {
            let extents: [&[i32]; 3] = [&[8, 1, 2, 3, 5, 9, 16, 17, 21, 35], &[4, 1, 2, 3, 7, 8, 9], &[2, 1, 3]];
            // An automatic schedule has large tiles, and smaller outputs than those take its guarded code.
            let extents = match if is_automatic { source.weighted(&[3, 4, 3, 2]) } else { 0 } {
                1 => [&[70, 33, 131][..], &[37, 18], &[3, 4]],
                2 => [&[3, 4, 2][..], &[70, 33, 131], &[18, 5]],
                3 => [&[18, 5, 33][..], &[3, 70, 4, 33], &[3, 4, 2]],
                _ => extents,
            };
            extents.map(|extents| (if source.chance(40) { source.offset(7) } else { 0 }, source.pick(extents))).to_vec()
        };
        let calls = source.several(1..=3, |source| Call {
            region: region(source),
            params: vec![
                (world.count.symbol().clone(), Value::int(Type::I32, source.pick(&[2, 1, 3, 4]))),
                (world.switch.symbol().clone(), Value::bool(source.chance(50))),
            ],
            layout: source.pick(&Layout::ALL),
            bounded: bounded
                .iter()
                .map(|input| (input.symbol().clone(), region(source)[..input.rank()].into()))
                .collect(),
        });
        let schedule = match schedule {
            Some(schedule) => schedule,
            None => source.part(|source| automatic(source, &pipeline, &world, target, &calls[0]))?,
        };
        Ok(Self { pipeline, schedule, calls })
    }
}

/// One of the automatic schedules for some machine, and for the buffers of `call` or else some typical size.
fn automatic(
    source: &mut Source,
    pipeline: &Pipeline,
    world: &World,
    target: &Target,
    call: &Call,
) -> Result<Schedule> {
    let sizes: [&[i64]; 3] = [&[64, 1, 9, 33, 131, 2000], &[32, 1, 5, 18, 1500], &[3, 1, 4, 40]];
    let extents = sizes.map(|sizes| (0, source.pick(sizes))).to_vec();
    let outputs = pipeline.outputs().iter().map(|output| pipeline.funcs()[output.func.0].func.symbol().clone());
    let mut options = Options {
        parallelism: Some(source.pick(&[2, 1, 16])),
        last_level_cache: source.pick(&[None, Some(1 << 16)]),
        buffers: outputs.clone().map(|output| (output, extents.clone())).collect(),
        ..Options::default()
    };
    let variation = source.pick(&[0, 0, 3, 7, 11, 15, 19]);
    if source.chance(60) {
        let ranks = pipeline.outputs().iter().map(|output| output.buffers[0].dims.len());
        let outputs = outputs.zip(ranks).map(|(output, rank)| (output, call.region[..rank].to_vec()));
        for (owner, region) in outputs.chain(call.bounded.iter().cloned()) {
            let dims = call.layout.dims(&call.layout.frame(&region))?;
            options
                .buffers
                .insert(owner.clone(), region.iter().map(|&(min, extent)| (min.into(), extent.into())).collect());
            options.strides.insert(owner, dims.iter().map(|dim| dim.stride).collect());
        }
    }
    let is_begun = source.chance(35);
    let given = if is_begun { placement::beginning(source, pipeline, world, target)? } else { Schedule::default() };
    let algorithm = Arc::new(pipeline.clone());
    let scheduler = Scheduler { algorithm, given, target: target.clone(), options, location: Location::caller() };
    Ok(scheduler.schedule(variation)?.schedule)
}

fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for entry in &self.pipeline.arguments().inputs {
            writeln!(f, "{}: {} with {} dimensions", entry.input.name(), entry.input.ty(), entry.input.rank())?;
        }
        for node in self.pipeline.funcs() {
            for definition in &node.body.definitions {
                write!(f, "{}({}) = {}", node.func.name(), listed(&definition.site), listed(&definition.values))?;
                for iterator in &definition.iterators {
                    if let Domain::Reduction { min, extent } = &iterator.domain {
                        write!(f, "  for {} in ({min}, {extent})", iterator.symbol)?;
                    }
                }
                if let Some(predicate) = &definition.predicate {
                    write!(f, "  where {predicate}")?;
                }
                writeln!(f)?;
            }
            if let Some(iteration) = &node.body.iteration {
                let states = iteration.states.iter().map(|state| format!("{} from {}", state.before, state.after));
                writeln!(f, "  after {} steps that take {}", iteration.count, listed(states))?;
            }
        }
        let outputs = self.pipeline.outputs().iter().map(|output| self.pipeline.funcs()[output.func.0].func.name());
        write!(f, "outputs: {}\n{}", listed(outputs), self.schedule.source(&self.pipeline))?;
        for call in &self.calls {
            let params = call.params.iter().map(|(symbol, value)| format!("{symbol} = {value}"));
            let bounded = call.bounded.iter().map(|(symbol, region)| format!("{symbol} over {region:?}"));
            writeln!(f, "run over {:?} in {:?} with {}", call.region, call.layout, listed(params.chain(bounded)))?;
        }
        Ok(())
    }
}

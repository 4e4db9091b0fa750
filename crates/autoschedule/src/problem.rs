//! A pipeline that is ready to be searched, and the way from the choices that are found to a schedule.

use kallitype_ir::{Location, Result, Target, interrupt};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::check;
use kallitype_lang::schedule::Schedule;

use crate::analysis::{Graph, NodeId, Rule, Sizes};
use crate::machine::Machine;
use crate::model::{Choice, Model, Prices};
use crate::options::Options;
use crate::user_schedule::UserSchedule;
use crate::writer::Writer;
use crate::{emit, factor, gpu, layouts, search, sequences, tensors};

/// A GPU has so many partial results that merging them is factored in turn.
const GPU_FACTORING_ROUNDS: usize = 3;

/// How often Funcs that the compiler cannot bound are moved out of kernels, before all are.
const MAX_REPAIRS: usize = 3;

pub struct Problem<'a> {
    pipeline: &'a Pipeline,
    target: &'a Target,
    machine: Machine,
    user: UserSchedule,
    /// It has the directives that come before the search.
    writer: Writer,
    graph: Graph,
}

/// What came of writing some choices.
pub(crate) struct Written {
    pub schedule: Schedule,
    /// The Funcs inside kernels for which the compiler finds no constant size.
    pub unbounded: Vec<NodeId>,
}

impl<'a> Problem<'a> {
    /// New directives are blamed on `location`.
    pub fn new(
        pipeline: &'a Pipeline,
        given: &Schedule,
        target: &'a Target,
        options: &Options,
        location: &Location,
    ) -> Result<Self> {
        let machine = options.machine(target);
        let mut schedule = given.clone();
        let mut user = UserSchedule::new(pipeline, &mut schedule, target, location)?;
        let mut writer = Writer::new(schedule, location.clone());
        layouts::expect_layouts(pipeline, &Sizes::new(pipeline, given, options)?, &user, &mut writer)?;
        let sizes = Sizes::new(pipeline, &writer.schedule, options)?;
        let analyse = |schedule: &Schedule, user: &UserSchedule| -> Result<Graph> {
            let mut graph = Graph::new(pipeline, schedule, user, sizes.clone(), target)?;
            if options.is_deterministic {
                graph.forbid_float_atomics();
            }
            Ok(graph)
        };

        let mut graph = analyse(&writer.schedule, &user)?;
        writer.guards_all_tails = graph.nodes.iter().any(|node| node.rule == Rule::Serial);
        let has_rules = !options.skips_rules;
        if has_rules && sequences::restate(&graph, &machine, &user, &mut writer, &|schedule| analyse(schedule, &user)) {
            graph = analyse(&writer.schedule, &user)?;
        }
        while has_rules && sequences::schedule_by_rule(&graph, &machine, &mut user, &mut writer)? {
            graph = analyse(&writer.schedule, &user)?;
        }
        let rules =
            tensors::Rules { pipeline, machine: &machine, target, analyse: &analyse, fragments: options.fragments };
        while has_rules && rules.schedule_one_kernel(&graph, &mut user, &mut writer)? {
            graph = analyse(&writer.schedule, &user)?;
        }
        let factoring_rounds = if machine.has_gpu() { GPU_FACTORING_ROUNDS } else { 1 };
        for index in 0..factoring_rounds {
            let round = factor::Round { is_first: index == 0, takes_short_rows: has_rules };
            if !factor::factor_reductions(&graph, &machine, round, &mut writer)? {
                break;
            }
            graph = analyse(&writer.schedule, &user)?;
        }
        Ok(Self { pipeline, target, machine, user, writer, graph })
    }

    /// As [`Options::variation`].
    pub fn solve(&self, variation: u64) -> Result<Schedule> {
        let mut model = self.model(Prices::fitted());
        let mut choices = search::search(&model, variation);
        let mut repairs = 0;
        loop {
            interrupt::check()?;
            let Written { schedule, unbounded } = self.write(&model, &choices)?;
            if unbounded.is_empty() || repairs > MAX_REPAIRS {
                return Ok(schedule);
            }
            model.unbounded.extend(unbounded);
            choices = if repairs < MAX_REPAIRS { search::repair(&model, choices) } else { search::all_at_root(&model) };
            repairs += 1;
        }
    }

    pub(crate) fn model<'b>(&'b self, prices: Prices<'b>) -> Model<'b> {
        Model::new(&self.graph, &self.machine, prices)
    }

    pub(crate) fn write(&self, model: &Model<'_>, choices: &[Choice]) -> Result<Written> {
        let mut writer = self.writer.clone();
        let funcs = emit::write(model, choices, &self.user, &mut writer)?;
        let mut schedule = writer.schedule;
        let symbols = gpu::unbounded_funcs(&check(self.pipeline, &schedule, self.target)?.plan, self.target)?;
        let mut unbounded = Vec::new();
        for (node, func) in funcs.iter().enumerate() {
            let is_unbounded = func.as_ref().is_some_and(|func| symbols.contains(func.symbol()));
            if is_unbounded && self.graph.nodes[node].rule < Rule::Root {
                unbounded.push(node);
            }
        }
        schedule.set_typical(self.pipeline, self.graph.sizes.known());
        Ok(Written { schedule, unbounded })
    }
}

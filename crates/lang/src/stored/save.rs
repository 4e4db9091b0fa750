//! Lists the records that build a pipeline and its schedule, each after those that it needs.

use kallitype_ir::{Expr, Result, Symbol, Type};
use rustc_hash::FxHashSet;

use super::codec::Writer;
use super::envelope::seal;
use super::record::{Contents, Record};
use crate::algorithm::{Arguments, Input, InputEntry, Node, Pipeline, RDom, Shape};
use crate::plan::{Buffer, Definition, Output};
use crate::schedule::{Applied, Producer, Schedule};

/// The bytes that [`load`](super::load) takes. `contents` gives the values of each embedded input.
pub fn save(
    pipeline: &Pipeline,
    schedule: &Schedule,
    contents: impl Fn(&Input) -> Result<Contents>,
) -> Result<Vec<u8>> {
    let origins = origins(pipeline, schedule)?;
    let arguments = arguments(pipeline, &origins);
    let mut saver = Saver { writer: Writer::default(), pipeline, restricted: FxHashSet::default() };
    saver.declare_arguments(&arguments, contents)?;
    saver.declare_funcs(&origins);

    // Directives come last, when all that they can mention exists, unless the algorithm calls a Func that they make.
    for origin in &origins {
        if let Some(node) = saver.node(origin.producer.symbol()) {
            saver.define(node);
        }
        let used: Vec<_> = origin.derived().filter(|made| pipeline.position(made).is_some()).collect();
        if !used.is_empty() {
            saver.schedule(origin);
            for made in used {
                saver.declare_output(made);
            }
        }
    }
    for origin in origins.iter().filter(|origin| origin.derived().all(|made| pipeline.position(made).is_none())) {
        saver.schedule(origin);
    }

    for InputEntry { input, buffer } in arguments.inputs.iter().filter(|entry| !entry.input.is_embedded()) {
        saver.layout(buffer, &input.shape());
    }
    let mut outputs = Vec::new();
    for Output { func, buffers } in pipeline.outputs() {
        let func = &pipeline.funcs()[func.0].func;
        for (buffer, shape) in buffers.iter().zip(func.output_shapes()?) {
            saver.layout(buffer, &shape);
        }
        outputs.push(func.symbol().clone());
    }
    saver.writer.record(Record::Pipeline { outputs, requirements: pipeline.requirements().to_vec() }, []);
    Ok(seal(&saver.writer.records))
}

/// The inputs that [`save`] writes, in the order of [`Loaded::inputs`](super::Loaded::inputs).
pub fn saved_inputs(pipeline: &Pipeline, schedule: &Schedule) -> Result<Vec<Input>> {
    let arguments = arguments(pipeline, &origins(pipeline, schedule)?);
    Ok(arguments.inputs.into_iter().map(|entry| entry.input).collect())
}

/// Those of the algorithm, and then those that only its directives use.
fn arguments(pipeline: &Pipeline, origins: &[Origin]) -> Arguments {
    let mut arguments = pipeline.arguments().clone();
    for (_, applied) in origins.iter().flat_map(|origin| &origin.directives) {
        arguments.add(applied.directive.clone().exprs_mut().into_iter().map(|expr| &*expr));
    }
    arguments
}

/// An input or Func that no directive makes, with its directives and then those of the Funcs that they make.
struct Origin {
    producer: Producer,
    directives: Vec<(Symbol, Applied)>,
}

impl Origin {
    fn derived(&self) -> impl Iterator<Item = &Symbol> {
        self.directives.iter().flat_map(|(_, applied)| applied.directive.derived())
    }
}

fn origins(pipeline: &Pipeline, schedule: &Schedule) -> Result<Vec<Origin>> {
    let mut origins = Vec::new();
    for producer in Producer::all_of(pipeline) {
        let mut directives = Vec::new();
        let mut pending = vec![producer.symbol()];
        while let Some(symbol) = pending.pop() {
            let Some(own) = schedule.get(symbol) else { continue };
            // A clone that is saved without its original has nothing to inherit from.
            for applied in if symbol == producer.symbol() { own.in_force() } else { own.directives() } {
                applied.directive.settled().map_err(|error| error.at(&applied.location))?;
                pending.extend(applied.directive.derived());
                directives.push((symbol.clone(), applied.clone()));
            }
        }
        origins.push(Origin { producer, directives });
    }
    let derived: FxHashSet<Symbol> = origins.iter().flat_map(Origin::derived).cloned().collect();
    origins.retain(|origin| !derived.contains(origin.producer.symbol()));
    Ok(origins)
}

/// The symbols of a buffer, in the order of the table.
fn symbols_of(buffer: &Buffer) -> impl Iterator<Item = &Symbol> {
    [&buffer.symbol].into_iter().chain(buffer.dims.iter().flat_map(|dim| [&dim.min, &dim.extent, &dim.stride]))
}

struct Saver<'a> {
    writer: Writer,
    pipeline: &'a Pipeline,
    /// The domains whose condition has been written.
    restricted: FxHashSet<Symbol>,
}

impl<'a> Saver<'a> {
    fn node(&self, symbol: &Symbol) -> Option<&'a Node> {
        self.pipeline.position(symbol).map(|position| &self.pipeline.funcs()[position.0])
    }

    fn declare_arguments(
        &mut self,
        arguments: &Arguments,
        contents: impl Fn(&Input) -> Result<Contents>,
    ) -> Result<()> {
        for (param, snapshot) in &arguments.params {
            let limit = |bound: &Option<Expr>| bound.as_ref().and_then(Expr::as_value);
            let record = Record::Param {
                name: param.name().into(),
                ty: param.ty(),
                range: (limit(&snapshot.min), limit(&snapshot.max)),
                estimate: param.estimate(),
                // An address means nothing in another process.
                value: if param.ty() == Type::HANDLE { None } else { param.value() },
                location: param.location().clone(),
            };
            self.writer.record(record, [param.symbol()]);
        }
        for InputEntry { input, buffer } in &arguments.inputs {
            let record = Record::Input {
                name: input.name().into(),
                ty: input.ty(),
                rank: input.rank(),
                contents: if input.is_embedded() { Some(contents(input)?) } else { None },
                location: input.location().clone(),
            };
            self.writer.record(record, symbols_of(buffer));
        }
        Ok(())
    }

    fn declare_funcs(&mut self, origins: &[Origin]) {
        let nodes: Vec<&Node> = origins.iter().filter_map(|origin| self.node(origin.producer.symbol())).collect();
        for Node { func, body, .. } in &nodes {
            let name = func.name().into();
            let location = func.location().clone();
            self.writer.record(
                Record::Func { name, types: body.types.clone(), rank: body.args.len(), location },
                [func.symbol()],
            );
            self.declare_output(func.symbol());
        }
        for step in self.pipeline.steps() {
            self.writer.record(Record::StepIndex, [&step.iteration.index]);
        }
        for made in origins.iter().flat_map(Origin::derived) {
            if !self.writer.knows(made) {
                self.writer.record(Record::Derived { name: made.name().into() }, [made]);
            }
        }
        for domain in nodes.iter().flat_map(|node| &node.body.definitions).filter_map(domain_of) {
            let variables: Vec<Symbol> = domain.vars().iter().map(|var| var.symbol()).collect();
            if !self.writer.knows(&variables[0]) {
                let ranges = domain.vars().iter().filter_map(|var| var.range()).collect();
                self.writer.record(Record::Domain { name: domain.name().into(), ranges }, &variables);
            }
        }
    }

    /// Adds the symbols of `func`'s buffers, if it is an output.
    fn declare_output(&mut self, func: &Symbol) {
        let position = self.pipeline.position(func);
        if let Some(output) = self.pipeline.outputs().iter().find(|output| Some(output.func) == position) {
            self.writer.record(Record::Output { func: func.clone() }, output.buffers.iter().flat_map(symbols_of));
        }
    }

    fn define(&mut self, Node { func, body, .. }: &Node) {
        let location = func.location().clone();
        let func = func.symbol();
        if let Some(external) = body.external.clone() {
            self.writer
                .record(Record::DefineExtern { func: func.clone(), external, args: body.args.clone(), location }, []);
        }
        for definition in &body.definitions {
            let domain = domain_of(definition).map(|domain| domain.vars()[0].symbol());
            let Definition { site, values, predicate, location, .. } = definition.clone();
            if let Some((domain, condition)) = domain.clone().zip(predicate)
                && self.restricted.insert(domain.clone())
            {
                self.writer.record(Record::Restrict { domain, condition }, []);
            }
            self.writer.record(Record::Define { func: func.clone(), domain, site, values, location }, []);
        }
        if let Some(iteration) = body.iteration.clone() {
            self.writer.record(Record::EndIteration { func: func.clone(), iteration }, []);
        }
    }

    fn schedule(&mut self, origin: &Origin) {
        for (of, applied) in origin.directives.iter().cloned() {
            self.writer.record(Record::Schedule { of, applied }, []);
        }
    }

    fn layout(&mut self, buffer: &Buffer, shape: &Shape) {
        let Buffer { symbol, constraints, alignment, .. } = buffer.clone();
        self.writer.record(Record::Layout { buffer: symbol, constraints, alignment, estimates: shape.estimates() }, []);
    }
}

fn domain_of(definition: &Definition) -> Option<RDom> {
    RDom::from_iterators(&definition.iterators, None)
}

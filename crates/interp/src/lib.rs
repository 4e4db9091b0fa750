//! The reference evaluator: what an algorithm means, whatever its schedule.
//!
//! It computes only the points that are asked for, so it shares no bounds inference, simplification or lowering
//! with the compiler that it judges. Every float operation rounds as written.

mod array;
mod machine;
mod stage;
mod steps;

use kallitype_ir::{Error, ErrorKind, Expr, Result, Symbol, Tape, Type, Value, error};
use kallitype_lang::algorithm::{Input, InputEntry, Param, Pipeline};
use kallitype_lang::plan::{Buffer, Requirement};
use rustc_hash::FxHashMap;

pub use array::Array;
use machine::{Beyond, Machine, ValueId};
use stage::{Stage, Surroundings};

/// A pipeline with its arguments.
#[derive(Clone)]
pub struct Interpreter<'a> {
    pipeline: &'a Pipeline,
    inputs: FxHashMap<Symbol, Array>,
    params: FxHashMap<Symbol, Value>,
    beyond: Option<Beyond<'a>>,
}

impl<'a> Interpreter<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, inputs: FxHashMap::default(), params: FxHashMap::default(), beyond: None }
    }

    /// Answers reads outside the inputs' arrays, which are otherwise errors.
    pub fn beyond(self, beyond: Beyond<'a>) -> Self {
        Self { beyond: Some(beyond), ..self }
    }

    pub fn input(mut self, input: &Input, array: Array) -> Self {
        self.inputs.insert(input.symbol().clone(), array);
        self
    }

    /// A parameter that is not given here has the value that was set on it.
    pub fn param(mut self, param: &Param, value: Value) -> Self {
        self.params.insert(param.symbol().clone(), value);
        self
    }

    /// Each value of each output over `region`, which has a min and an extent for each dimension.
    pub fn realize(&self, region: &[(i32, i32)]) -> Result<Vec<Array>> {
        let mut outputs: Vec<_> = self.output_buffers().map(|(_, buffer)| Array::zeros(buffer.ty, region)).collect();
        self.realize_into(&mut outputs)?;
        Ok(outputs)
    }

    /// Fills one array for each value of each output, and gives the lines printed. Undef leaves an element as it is.
    pub fn realize_into(&self, outputs: &mut [Array]) -> Result<Vec<String>> {
        if outputs.len() != self.output_buffers().count() {
            return Err(error!(
                Argument,
                "the pipeline has {} output buffers, not {}",
                self.output_buffers().count(),
                outputs.len()
            ));
        }
        let uniforms = self.uniforms(outputs)?;
        for requirement in self.pipeline.requirements().iter() {
            check(requirement, &uniforms)?;
        }
        let step_indices = self.pipeline.steps().iter().map(|step| (step.iteration.index.clone(), Type::I32)).collect();
        let surroundings = Surroundings { uniforms, step_indices };
        let prepare = |node| Stage::all_of(node, &surroundings);
        let stages: Vec<Vec<Stage>> = self.pipeline.funcs().iter().map(prepare).collect::<Result<_>>()?;

        let initial = outputs.to_vec();
        let places = || self.output_buffers().map(|(place, _)| place);
        let mut machine =
            Machine::new(self.pipeline, &stages, &surroundings, &self.inputs, places().zip(&initial).collect());
        machine.beyond = self.beyond;
        for (id, array) in places().zip(outputs) {
            let values = array.points().map(|point| machine.finished(id, &point)).collect::<Result<_>>()?;
            *array = array.with_values(values);
        }
        Ok(machine.printed)
    }

    /// Each with the value that it holds.
    fn output_buffers(&self) -> impl Iterator<Item = (ValueId, &Buffer)> {
        self.pipeline
            .outputs()
            .iter()
            .flat_map(|output| (0..).map(|index| ValueId { func: output.func.0, index }).zip(&output.buffers))
    }

    /// The value of each parameter and each field of a shape.
    fn uniforms(&self, outputs: &[Array]) -> Result<FxHashMap<Symbol, Expr>> {
        let mut uniforms = FxHashMap::default();
        for (param, _) in &self.pipeline.arguments().params {
            let symbol = param.symbol();
            let ty = param.ty();
            let value = self.params.get(symbol).copied().or(param.value()).filter(|value| value.ty() == ty);
            let value =
                value.ok_or_else(|| error!(Argument, "the parameter {symbol} needs a {ty}").at(param.location()))?;
            uniforms.insert(symbol.clone(), value.into());
        }
        let mut arrays = Vec::new();
        for InputEntry { buffer, .. } in &self.pipeline.arguments().inputs {
            arrays.push((buffer, self.inputs.get(&buffer.symbol)));
        }
        for ((_, buffer), array) in self.output_buffers().zip(outputs) {
            arrays.push((buffer, Some(array)));
        }
        for (buffer, array) in arrays {
            let Buffer { symbol, ty, dims, location, .. } = buffer;
            let array = array.filter(|array| array.ty() == *ty && array.region().len() == dims.len());
            let array = array.ok_or_else(|| {
                error!(Argument, "{symbol} needs an array of {ty} with {} dimensions", dims.len()).at(location)
            })?;
            let mut stride = 1i32;
            for (dim, (min, extent)) in dims.iter().zip(array.region()) {
                let fields = [(&dim.min, *min), (&dim.extent, *extent), (&dim.stride, stride)];
                uniforms.extend(fields.map(|(symbol, value)| (symbol.clone(), Expr::int(Type::I32, value))));
                stride = stride.wrapping_mul(*extent);
            }
        }
        Ok(uniforms)
    }
}

fn check(
    Requirement { condition, message, shown, location }: &Requirement,
    uniforms: &FxHashMap<Symbol, Expr>,
) -> Result<()> {
    let exprs: Vec<Expr> = shown.iter().chain([condition]).map(|expr| expr.substitute(uniforms)).collect();
    let tape = Tape::new(&[], &exprs)?;
    let mut registers = Vec::new();
    tape.run(&[], &mut registers).map_err(|_| error!(Internal, "an algorithm has no indices to overflow"))?;
    let values: Vec<Value> = (0..exprs.len()).map(|position| tape.result(&registers, position)).collect();
    if values[shown.len()].as_bool() {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::Argument, Value::format(message, values)).at(location))
    }
}

//! Runs iterations. Each step but the last computes the whole of every state, and then forgets all else. The last is
//! evaluated on demand, like any Func.

use kallitype_ir::{Expr, Result, Tape, Value, error};
use kallitype_lang::algorithm::Step;

use crate::array::points;
use crate::machine::{Machine, Point, Progress, States, ValueId};

impl Machine<'_> {
    pub fn step_indices(&self) -> impl Iterator<Item = u64> {
        self.progress.iter().map(|progress| progress.index as u64)
    }

    /// The value of a state or a result, if its definition does not give it.
    pub fn carried(&mut self, id: ValueId, point: &[i32]) -> Result<Option<Value>> {
        let node = &self.pipeline.funcs()[id.func];
        for (which, step) in self.pipeline.steps().iter().enumerate() {
            if let Some(states) = self.progress[which].states.as_ref().filter(|_| step.befores.contains(&id.func)) {
                let outside = || error!(Argument, "{} is read at {point:?}, outside its region", node.func.name());
                return states.get(&(id, point.into())).copied().map(Some).ok_or_else(outside);
            }
            if step.results.contains(&id.func) && self.go_to_last_step(which, step)? <= 0 {
                let after = node.body.definitions[0].values[0].op().symbol();
                let state = step.iteration.states.iter().position(|state| Some(&state.after) == after);
                let state = state.ok_or_else(|| error!(Internal, "a result copies no state"))?;
                return self.finished(ValueId { func: step.befores[state], ..id }, point).map(Some);
            }
        }
        Ok(None)
    }

    /// Gives the count of steps.
    fn go_to_last_step(&mut self, which: usize, step: &Step) -> Result<i32> {
        if let Some(count) = self.progress[which].count {
            return Ok(count);
        }
        let count = self.evaluate(&step.iteration.count)?;
        for index in 1..count {
            let states = self.take_step(step)?;
            let flag =
                step.iteration.running.map(|state| (ValueId { func: step.befores[state], index: 0 }, Point::new()));
            let has_stopped = flag.is_some_and(|flag| !states[&flag].as_bool());
            self.forget_step(step);
            self.progress[which] = Progress { index, count: None, states: Some(states) };
            if has_stopped {
                break;
            }
        }
        self.progress[which].count = Some(count);
        Ok(count)
    }

    fn take_step(&mut self, step: &Step) -> Result<States> {
        let mut states = States::default();
        for ((before, after), state) in step.befores.iter().zip(&step.afters).zip(&step.iteration.states) {
            let mut region = Vec::new();
            for side in &state.region {
                let min = self.evaluate(&side.min)?;
                region.push((min, self.evaluate(&side.max)?.saturating_sub(min).saturating_add(1)));
            }
            for index in 0..self.pipeline.funcs()[*after].body.types.len() {
                for point in points(&region) {
                    let value = self.finished(ValueId { func: *after, index }, &point)?;
                    states.insert((ValueId { func: *before, index }, point.into()), value);
                }
            }
        }
        Ok(states)
    }

    fn forget_step(&mut self, step: &Step) {
        for func in &step.funcs {
            self.forget(*func);
        }
        for (inner, progress) in self.pipeline.steps().iter().zip(&mut self.progress) {
            if inner.results.iter().any(|result| step.funcs.contains(result)) {
                *progress = Progress::default();
            }
        }
    }

    /// An `int32` that is the same throughout a step.
    fn evaluate(&self, expr: &Expr) -> Result<i32> {
        let tape = Tape::new(&self.surroundings.step_indices, [&expr.substitute(&self.surroundings.uniforms)])?;
        let mut registers = Vec::new();
        let slots: Vec<u64> = self.step_indices().collect();
        tape.run(&slots, &mut registers).map_err(|_| error!(Internal, "an algorithm has no indices to overflow"))?;
        Ok(tape.result(&registers, 0).to_const() as i32)
    }
}

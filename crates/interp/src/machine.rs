//! Evaluation on demand.
//!
//! Points of a definition that differ in a pure variable are independent. So the unit of work is a *slice*: one
//! definition run over its whole reduction domain for one choice of the pure variables. A slice is run at most once,
//! and what it stored is kept. A value is found by asking the slices that could have stored it, last first.

use kallitype_ir::{Error, ErrorKind, Op, Result, Symbol, Tape, Type, Value, deep, error};
use kallitype_lang::algorithm::Pipeline;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::array::{Array, points};
use crate::stage::{Stage, Surroundings};

pub(crate) type Point = SmallVec<[i32; 4]>;

/// The value of an input at a point outside its array.
pub(crate) type Beyond<'a> = &'a dyn Fn(&Symbol, &[i32]) -> Option<Value>;

/// One value of a Func's tuple.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ValueId {
    pub func: usize,
    pub index: usize,
}

/// What one definition has stored so far.
#[derive(Default)]
struct Stored {
    /// The pure coordinates of the slices that have begun.
    slices: FxHashSet<Point>,
    /// For each point, each of the Func's values that was stored.
    values: FxHashMap<Point, SmallVec<[Option<Value>; 2]>>,
}

pub(crate) struct Machine<'a> {
    pub pipeline: &'a Pipeline,
    pub surroundings: &'a Surroundings,
    /// One for each iteration.
    pub progress: Vec<Progress>,
    /// For each Func, one for each definition; likewise `stored`.
    stages: &'a [Vec<Stage>],
    stored: Vec<Vec<Stored>>,
    inputs: &'a FxHashMap<Symbol, Array>,
    /// What each value of each output held before the pipeline ran.
    initial: FxHashMap<ValueId, &'a Array>,
    pub printed: Vec<String>,
    pub beyond: Option<Beyond<'a>>,
}

/// How far an iteration has come.
#[derive(Default)]
pub(crate) struct Progress {
    /// The number of the step.
    pub index: i32,
    /// How many steps there are, once it is at the last.
    pub count: Option<i32>,
    /// What the step before left in each value of each Func that a step starts from.
    pub states: Option<States>,
}

pub(crate) type States = FxHashMap<(ValueId, Point), Value>;

impl<'a> Machine<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        stages: &'a [Vec<Stage>],
        surroundings: &'a Surroundings,
        inputs: &'a FxHashMap<Symbol, Array>,
        initial: FxHashMap<ValueId, &'a Array>,
    ) -> Self {
        let stored = stages.iter().map(|stages| stages.iter().map(|_| Stored::default()).collect()).collect();
        let progress = pipeline.steps().iter().map(|_| Progress::default()).collect();
        Self { pipeline, surroundings, progress, stages, stored, inputs, initial, printed: Vec::new(), beyond: None }
    }

    /// One value of a Func after all its definitions.
    pub fn finished(&mut self, id: ValueId, point: &[i32]) -> Result<Value> {
        match self.carried(id, point)? {
            Some(value) => Ok(value),
            None => self.after(id, self.stages[id.func].len(), point),
        }
    }

    /// Drops all that has been computed of a Func.
    pub fn forget(&mut self, func: usize) {
        self.stored[func].fill_with(Stored::default);
    }

    /// One value of a Func after its first `count` definitions. The last of them may be in the middle of a slice.
    fn after(&mut self, id: ValueId, count: usize, point: &[i32]) -> Result<Value> {
        let ValueId { func, index } = id;
        for definition in (0..count).rev() {
            let stage = &self.stages[func][definition];
            let slice: Point = stage.pure.iter().map(|dim| point[*dim]).collect();
            if self.stored[func][definition].slices.insert(slice.clone()) {
                deep(|| self.run_slice(func, definition, &slice)).map_err(|error| error.at(&stage.location))?;
            }
            if let Some(value) = self.stored[func][definition].values.get(point).and_then(|values| values[index]) {
                return Ok(value);
            }
        }
        let node = &self.pipeline.funcs()[func];
        let Some(output) = self.initial.get(&id) else { return Ok(Value::zero(node.body.types[index])) };
        output.get(point).ok_or_else(|| error!(Run, "{} is read at {point:?}, where it is undef", node.func.name()))
    }

    fn run_slice(&mut self, func: usize, definition: usize, slice: &[i32]) -> Result<()> {
        let stage = &self.stages[func][definition];
        let body = &self.pipeline.funcs()[func].body;
        let rank = body.args.len();
        let width = body.types.len();
        let mut slots: SmallVec<[u64; 8]> = SmallVec::from_elem(0, stage.reduction_rank);
        slots.extend(slice.iter().map(|x| *x as u64));
        slots.extend(self.step_indices());
        let registers = &mut Vec::new();
        let coordinate = |tape: &Tape, registers: &[u64], position| tape.result(registers, position).to_const() as i32;

        self.run_tape(func, definition, &stage.bounds, &slots, registers)?;
        let bound = |position| coordinate(&stage.bounds, registers, position);
        let side = |dim: usize| (bound(2 * dim), bound(2 * dim + 1).saturating_sub(bound(2 * dim)));
        let domain: Vec<_> = (0..stage.reduction_rank).map(side).collect();

        'points: for point in points(&domain) {
            for (slot, x) in slots.iter_mut().zip(point) {
                *slot = x as u64;
            }
            for condition in &stage.conditions {
                self.run_tape(func, definition, &condition.tape, &slots, registers)?;
                match condition.tape.result(registers, 0).as_bool() {
                    true => {}
                    false if condition.is_final => break 'points,
                    false => continue 'points,
                }
            }
            self.run_tape(func, definition, &stage.stores, &slots, registers)?;
            for first in (0..stage.store_count).map(|store| store * (rank + 2 * width)) {
                let site =
                    (first..first + rank).map(|position| coordinate(&stage.stores, registers, position)).collect();
                let values = self.stored[func][definition]
                    .values
                    .entry(site)
                    .or_insert_with(|| SmallVec::from_elem(None, width));
                for (value, position) in values.iter_mut().zip((first + rank..).step_by(2)) {
                    if stage.stores.result(registers, position + 1).as_bool() {
                        *value = Some(stage.stores.result(registers, position));
                    }
                }
            }
        }
        Ok(())
    }

    fn run_tape(
        &mut self,
        func: usize,
        definition: usize,
        tape: &Tape,
        slots: &[u64],
        registers: &mut Vec<u64>,
    ) -> Result<()> {
        tape.run_with(slots, registers, |op, ty, operands| self.read_or_effect(func, definition, op, ty, operands))
    }

    /// An operation, in one definition of `func`, that its operands do not decide.
    fn read_or_effect(
        &mut self,
        func: usize,
        definition: usize,
        op: &Op,
        ty: Type,
        operands: &[Value],
    ) -> Result<Value> {
        match (op, operands) {
            (Op::Call { callee, value }, _) => {
                let point: Point = operands.iter().map(|x| x.to_const() as i32).collect();
                let Some(position) = self.pipeline.position(callee) else { return self.input(callee, &point) };
                let id = ValueId { func: position.0, index: *value as usize };
                let is_update = id.func == func && self.pipeline.funcs()[func].body.definitions.len() > 1;
                if is_update { self.after(id, definition + 1, &point) } else { self.finished(id, &point) }
            }
            (Op::Undef, _) => Ok(Value::zero(ty)),
            (Op::Print(message), [condition, value, shown @ ..]) => {
                if condition.as_bool() {
                    self.printed.push(Value::format(message, shown.to_vec()));
                }
                Ok(*value)
            }
            (Op::Require(_), [condition, value, ..]) if condition.as_bool() => Ok(*value),
            (Op::Require(message), [_, _, shown @ ..]) => {
                Err(Error::new(ErrorKind::Run, Value::format(message, shown.to_vec())))
            }
            (Op::Extern(function), _) => {
                Err(error!(Target, "the interpreter cannot call the C function {}", function.name))
            }
            _ => Err(error!(Internal, "{op:?} is not part of the language")),
        }
    }

    fn input(&self, input: &Symbol, point: &[i32]) -> Result<Value> {
        let array = &self.inputs[input];
        let region = array.region();
        let value = array.get(point).or_else(|| self.beyond?(input, point));
        value.ok_or_else(|| error!(Argument, "{input} is read at {point:?}, outside its mins and extents {region:?}"))
    }
}

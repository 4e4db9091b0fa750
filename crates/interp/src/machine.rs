//! Evaluation on demand.
//!
//! Points of a definition that differ in a pure variable are independent. So the unit of work is a *slice*: one
//! definition run over its whole reduction domain for one choice of the pure variables. A slice is run at most once,
//! and what it stored is kept. A value is found by asking the slices that could have stored it, last first.

use kallitype_ir::{Error, ErrorKind, Op, Result, Symbol, Tape, Type, Value, deep, error};
use kallitype_lang::algorithm::Pipeline;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::array::points;
use crate::stage::Stage;
use crate::{Array, Beyond};

type Point = SmallVec<[i32; 4]>;

/// What one definition has stored so far.
#[derive(Default)]
struct Stored {
    /// The pure coordinates of the slices that have begun.
    slices: rustc_hash::FxHashSet<Point>,
    /// For each point, each of the Func's values that was stored.
    values: FxHashMap<Point, SmallVec<[Option<Value>; 2]>>,
}

pub(crate) struct Machine<'a> {
    pipeline: &'a Pipeline,
    /// For each Func, one for each definition; likewise `stored`.
    stages: &'a [Vec<Stage>],
    stored: Vec<Vec<Stored>>,
    inputs: &'a FxHashMap<Symbol, Array>,
    /// What each value of each output held before the pipeline ran.
    initial: FxHashMap<(usize, usize), &'a Array>,
    pub printed: Vec<String>,
    pub beyond: Option<Beyond<'a>>,
}

impl<'a> Machine<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        stages: &'a [Vec<Stage>],
        inputs: &'a FxHashMap<Symbol, Array>,
        initial: FxHashMap<(usize, usize), &'a Array>,
    ) -> Self {
        let stored = stages.iter().map(|stages| stages.iter().map(|_| Stored::default()).collect()).collect();
        Self { pipeline, stages, stored, inputs, initial, printed: Vec::new(), beyond: None }
    }

    /// One value of a Func after all its definitions.
    pub fn finished(&mut self, func: usize, index: usize, point: &[i32]) -> Result<Value> {
        self.after(func, self.stages[func].len(), index, point)
    }

    /// One value of a Func after its first `count` definitions. The last of them may be in the middle of a slice.
    fn after(&mut self, func: usize, count: usize, index: usize, point: &[i32]) -> Result<Value> {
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
        let Some(output) = self.initial.get(&(func, index)) else { return Ok(Value::zero(node.body.types[index])) };
        output.get(point).ok_or_else(|| error!(Run, "{} is read at {point:?}, where it is undef", node.func.name()))
    }

    fn run_slice(&mut self, func: usize, definition: usize, slice: &[i32]) -> Result<()> {
        let stage = &self.stages[func][definition];
        let body = &self.pipeline.funcs()[func].body;
        let (rank, width) = (body.args.len(), body.types.len());
        let mut slots: SmallVec<[u64; 8]> = SmallVec::from_elem(0, stage.reduction_rank);
        slots.extend(slice.iter().map(|x| *x as u64));
        let registers = &mut Vec::new();
        let coordinate = |tape: &Tape, registers: &[u64], position| tape.result(registers, position).to_const() as i32;

        self.run_tape(func, definition, &stage.bounds, &slots, registers)?;
        let bound = |position| coordinate(&stage.bounds, registers, position);
        let domain: Vec<_> = (0..stage.reduction_rank).map(|dim| (bound(2 * dim), bound(2 * dim + 1))).collect();

        'points: for point in points(&domain) {
            slots.iter_mut().zip(point).for_each(|(slot, x)| *slot = x as u64);
            for condition in &stage.conditions {
                self.run_tape(func, definition, condition, &slots, registers)?;
                if !condition.result(registers, 0).as_bool() {
                    continue 'points;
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
        tape.run_with(slots, registers, |op, ty, operands| self.other(func, definition, op, ty, operands))
    }

    /// An operation, in one definition of `func`, that its operands do not decide.
    fn other(&mut self, func: usize, definition: usize, op: &Op, ty: Type, operands: &[Value]) -> Result<Value> {
        match (op, operands) {
            (Op::Call { callee, value }, _) => {
                let point: Point = operands.iter().map(|x| x.to_const() as i32).collect();
                match self.pipeline.position(callee) {
                    Some(callee) if callee.0 == func => self.after(func, definition + 1, *value as usize, &point),
                    Some(callee) => self.finished(callee.0, *value as usize, &point),
                    None => {
                        let array = &self.inputs[callee];
                        let region = array.region();
                        let outside = || {
                            error!(Argument, "{callee} is read at {point:?}, outside its mins and extents {region:?}")
                        };
                        array.get(&point).or_else(|| self.beyond?(callee, &point)).ok_or_else(outside)
                    }
                }
            }
            (Op::Undef, _) => Ok(Value::zero(ty)),
            (Op::Print(message), [condition, value, shown @ ..]) => {
                self.printed.extend(condition.as_bool().then(|| Value::format(message, shown.to_vec())));
                Ok(*value)
            }
            (Op::Require(message), [condition, value, shown @ ..]) => condition
                .as_bool()
                .then_some(*value)
                .ok_or_else(|| Error::new(ErrorKind::Run, Value::format(message, shown.to_vec()))),
            (Op::Extern(name), _) => Err(error!(Target, "the interpreter cannot call the C function {name}")),
            _ => Err(error!(Internal, "{op:?} is not part of the language")),
        }
    }
}

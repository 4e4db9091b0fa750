//! What a lowered pipeline demands of its arguments, evaluated for given shapes and scalars.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use kallitype_ir::{Expr, Field, Module, Result, Tape, Value, error};
use kallitype_runtime::Dim;
use smallvec::SmallVec;

use crate::context::Exchange;
use crate::external::Externs;

/// The entry point's slots; see [`Module::slots`].
pub(crate) type Slots = SmallVec<[u64; 64]>;

pub(crate) struct Signature {
    pub module: Module,
    pub externs: Externs,
    /// Gives the arguments of each of [`Module::queries`], whose results follow the slots.
    queries: Vec<Tape>,
    tape: Tape,
    buffers: Vec<Place>,
    /// For each check, the position among the tape's results of its condition, which its arguments follow.
    checks: Vec<usize>,
}

/// Where a buffer's facts begin.
struct Place {
    slot: usize,
    constraints: usize,
    required: usize,
}

/// The demands for one set of arguments.
pub(crate) struct Demands<'a> {
    signature: &'a Signature,
    registers: &'a [u64],
}

/// Slots with no addresses in them.
pub(crate) fn slots<'a>(scalars: &[Value], shapes: impl IntoIterator<Item = &'a [Dim]>) -> Slots {
    let mut slots = Slots::new();
    scalars.iter().for_each(|scalar| slots.push(scalar.to_slot()));
    for dims in shapes {
        slots.push(0);
        for dim in dims {
            slots.extend([dim.min as u64, dim.extent as u64, dim.stride as u64]);
        }
    }
    slots
}

impl Signature {
    pub fn new(module: Module) -> Result<Self> {
        let (mut exprs, mut slot) = (Vec::<&Expr>::new(), module.scalars.len());
        let (mut buffers, mut checks) = (Vec::new(), Vec::new());
        for buffer in &module.buffers {
            buffers.push(Place { slot, constraints: exprs.len(), required: exprs.len() + buffer.constraints.len() });
            slot += 1 + 3 * buffer.dims.len();
            exprs.extend(buffer.constraints.iter().map(|constraint| &constraint.value));
            exprs.extend(buffer.required.iter().flatten().flat_map(|interval| [&interval.min, &interval.max]));
        }
        for check in &module.checks {
            checks.push(exprs.len());
            exprs.extend([&check.condition].into_iter().chain(&check.args));
        }
        let (mut variables, mut queries) = (module.slots(), Vec::new());
        for query in &module.queries {
            queries.push(Tape::new(&variables, &query.args)?);
            variables.extend(query.results.iter().cloned());
        }
        Ok(Self {
            tape: Tape::new(&variables, exprs)?,
            externs: Externs::new(&module)?,
            queries,
            module,
            buffers,
            checks,
        })
    }

    pub fn address_slot(&self, buffer: usize) -> usize {
        self.buffers[buffer].slot
    }

    pub fn field_slot(&self, buffer: usize, dim: usize, field: Field) -> usize {
        self.buffers[buffer].slot + 1 + 3 * dim + field as usize
    }

    pub fn evaluate<'a>(&'a self, slots: &[u64], registers: &'a mut Vec<u64>) -> Result<Demands<'a>> {
        let overflow = |_| error!(Argument, "the pipeline's coordinates overflow with these sizes and parameters");
        let mut known = Cow::Borrowed(slots);
        for (query, tape) in self.module.queries.iter().zip(&self.queries) {
            tape.run(&known, registers).map_err(overflow)?;
            let mut exchange: Vec<u64> = (0..query.args.len()).map(|at| tape.result(registers, at).to_slot()).collect();
            // SAFETY: these are the query's arguments, and it has no more results than that.
            unsafe {
                self.externs.call(&self.module, query.service.0 as usize, None, Exchange::new(exchange.as_mut_ptr()))?
            };
            known.to_mut().extend(&exchange[..query.results.len()]);
        }
        self.tape.run(&known, registers).map_err(overflow)?;
        Ok(Demands { signature: self, registers })
    }
}

impl Demands<'_> {
    fn value(&self, position: usize) -> Value {
        self.signature.tape.result(self.registers, position)
    }

    fn integer(&self, position: usize) -> i64 {
        self.value(position).as_int() as i64
    }

    /// Each constraint on a buffer, as a dimension, a field and its value.
    pub fn constraints(&self, buffer: usize) -> impl Iterator<Item = (usize, Field, i64)> {
        let constraints = self.signature.module.buffers[buffer].constraints.iter();
        let positions = self.signature.buffers[buffer].constraints..;
        constraints.zip(positions).map(|(constraint, at)| (constraint.dim, constraint.field, self.integer(at)))
    }

    /// The coordinates of a buffer that may be touched, unless there are none.
    pub fn required(&self, buffer: usize) -> Option<SmallVec<[RangeInclusive<i64>; 8]>> {
        let rank = self.signature.module.buffers[buffer].required.as_ref()?.len();
        let positions = (self.signature.buffers[buffer].required..).step_by(2).take(rank);
        positions.map(|at| Some(self.integer(at)..=self.integer(at + 1)).filter(|range| !range.is_empty())).collect()
    }

    /// The error of the first of [`Module::checks`] that fails.
    pub fn pass_checks(&self) -> Result<()> {
        let module = &self.signature.module;
        match module.checks.iter().zip(&self.signature.checks).find(|(_, at)| !self.value(**at).as_bool()) {
            None => Ok(()),
            Some((check, at)) => {
                let shown = (1..=check.args.len()).map(|arg| self.value(at + arg));
                Err(crate::context::failure(&module.services[check.failure.0 as usize], shown))
            }
        }
    }
}

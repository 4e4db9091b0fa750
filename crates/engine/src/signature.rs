//! What a lowered pipeline demands of its arguments, evaluated for given shapes and scalars.
//!
//! The module's constraints, required regions and checks are expressions of the slots. They are compiled once to one
//! tape, whose results are, in order: for each buffer its constraints and then each min and max that it must cover,
//! and for each check its condition and then the values that its message shows.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kallitype_ir::{Error, Expr, Field, Module, Result, Service, Tape, Value, error};
use kallitype_runtime::Dim;
use smallvec::SmallVec;

use crate::exchange::Exchange;
use crate::external::Externs;

/// The entry point's slots; see [`Module::slots`].
pub(crate) type Slots = SmallVec<[u64; 64]>;

/// A min, an extent and a stride.
const SLOTS_PER_DIMENSION: usize = 3;

pub(crate) struct Signature {
    pub module: Arc<Module>,
    pub externs: Externs,
    /// Gives the arguments of each of [`Module::queries`], whose results follow the slots.
    query_tapes: Vec<Tape>,
    tape: Tape,
    buffers: Vec<BufferPositions>,
    /// For each check, the position of its condition among the tape's results.
    check_positions: Vec<usize>,
}

struct BufferPositions {
    /// Among the slots. Its shape follows.
    address: usize,
    /// Among the tape's results, like `first_required`.
    first_constraint: usize,
    first_required: usize,
}

/// The demands for one set of arguments.
pub(crate) struct Demands<'a> {
    signature: &'a Signature,
    registers: &'a [u64],
}

/// The value that a constraint demands of one field of a buffer's shape.
#[derive(Clone, Copy)]
pub(crate) struct FieldDemand {
    pub dim: usize,
    pub field: Field,
    pub value: i64,
}

/// Slots with no addresses in them.
pub(crate) fn slots<'a>(scalars: &[Value], shapes: impl IntoIterator<Item = &'a [Dim]>) -> Slots {
    let mut slots = Slots::new();
    for scalar in scalars {
        slots.push(scalar.to_slot());
    }
    for dims in shapes {
        slots.push(0);
        for dim in dims {
            slots.extend([dim.min as u64, dim.extent as u64, dim.stride as u64]);
        }
    }
    slots
}

/// The error that a [`Service::Fail`] stands for.
pub(crate) fn failure(service: &Service, shown: impl Iterator<Item = Value>) -> Error {
    match service {
        Service::Fail { kind, message, location, .. } => {
            Error { kind: *kind, message: Value::format(message, shown), location: location.clone() }
        }
        _ => error!(Internal, "a check names a service that is no failure"),
    }
}

impl Signature {
    pub fn new(module: Arc<Module>) -> Result<Self> {
        let mut results: Vec<&Expr> = Vec::new();
        let mut buffers = Vec::new();
        let mut address = module.scalars.len();
        for buffer in &module.buffers {
            let first_constraint = results.len();
            results.extend(buffer.constraints.iter().map(|constraint| &constraint.value));
            let first_required = results.len();
            results.extend(buffer.required.iter().flatten().flat_map(|interval| [&interval.min, &interval.max]));
            buffers.push(BufferPositions { address, first_constraint, first_required });
            address += 1 + SLOTS_PER_DIMENSION * buffer.dims.len();
        }
        let mut check_positions = Vec::new();
        for check in &module.checks {
            check_positions.push(results.len());
            results.push(&check.condition);
            results.extend(&check.args);
        }
        let mut variables = module.slots();
        let mut query_tapes = Vec::new();
        for query in &module.queries {
            query_tapes.push(Tape::new(&variables, &query.args)?);
            variables.extend(query.results.iter().cloned());
        }
        let tape = Tape::new(&variables, results)?;
        let externs = Externs::new(&module)?;
        Ok(Self { module, externs, query_tapes, tape, buffers, check_positions })
    }

    pub fn address_slot(&self, buffer: usize) -> usize {
        self.buffers[buffer].address
    }

    pub fn field_slot(&self, buffer: usize, dim: usize, field: Field) -> usize {
        self.address_slot(buffer) + 1 + SLOTS_PER_DIMENSION * dim + field as usize
    }

    /// Makes the bounds queries of any extern stages, and then runs the tape.
    pub fn evaluate<'a>(&'a self, slots: &[u64], registers: &'a mut Vec<u64>) -> Result<Demands<'a>> {
        let overflow = |_| error!(Argument, "the pipeline's coordinates overflow with these sizes and parameters");
        let mut known = Cow::Borrowed(slots);
        for (query, tape) in self.module.queries.iter().zip(&self.query_tapes) {
            tape.run(&known, registers).map_err(overflow)?;
            let mut exchange: Vec<u64> = (0..query.args.len()).map(|at| tape.result(registers, at).to_slot()).collect();
            let service = query.service.0 as usize;
            // SAFETY: these are the query's arguments, and it has no more results than that.
            unsafe { self.externs.call(&self.module, service, None, Exchange::new(exchange.as_mut_ptr()))? };
            known.to_mut().extend(&exchange[..query.results.len()]);
        }
        self.tape.run(&known, registers).map_err(overflow)?;
        Ok(Demands { signature: self, registers })
    }
}

impl Demands<'_> {
    /// One for each of the buffer's constraints.
    pub fn constraints(&self, buffer: usize) -> impl Iterator<Item = FieldDemand> {
        let constraints = self.signature.module.buffers[buffer].constraints.iter();
        let positions = self.signature.buffers[buffer].first_constraint..;
        constraints.zip(positions).map(|(constraint, position)| FieldDemand {
            dim: constraint.dim,
            field: constraint.field,
            value: self.integer(position),
        })
    }

    /// The coordinates that may be touched in each dimension of a buffer. Empty if none may be.
    pub fn required(&self, buffer: usize) -> SmallVec<[RangeInclusive<i64>; 8]> {
        let rank = self.signature.module.buffers[buffer].required.as_ref().map_or(0, Vec::len);
        let first = self.signature.buffers[buffer].first_required;
        let mut ranges = SmallVec::new();
        for dim in 0..rank {
            let range = self.integer(first + 2 * dim)..=self.integer(first + 2 * dim + 1);
            if range.is_empty() {
                return SmallVec::new();
            }
            ranges.push(range);
        }
        ranges
    }

    /// The error of the first of [`Module::checks`] that fails.
    pub fn pass_checks(&self) -> Result<()> {
        let module = &self.signature.module;
        for (check, &position) in module.checks.iter().zip(&self.signature.check_positions) {
            if !self.value(position).as_bool() {
                let shown = (1..=check.args.len()).map(|arg| self.value(position + arg));
                return Err(failure(&module.services[check.failure.0 as usize], shown));
            }
        }
        Ok(())
    }

    fn value(&self, position: usize) -> Value {
        self.signature.tape.result(self.registers, position)
    }

    fn integer(&self, position: usize) -> i64 {
        self.value(position).as_int() as i64
    }
}

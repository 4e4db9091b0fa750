//! Builds a pipeline again from its records, through the calls and checks that built it first.

use kallitype_ir::{Constraint, Expr, Field, Location, Op, Piece, Result, Symbol, Type, Value, error, is_well_typed};
use rustc_hash::{FxHashMap, FxHashSet};

use super::codec::{Reader, Stored};
use super::envelope::{damaged, unseal};
use super::record::{Contents, Record};
use crate::algorithm::{Func, Input, Iteration, Param, Pipeline, RDom, Shape, Var, new_step_index};
use crate::ops::{self, Operand};
use crate::plan::{External, ExternalArg, Requirement};
use crate::schedule::{Applied, Directive, Producer, Schedules, restore};

const FIELDS: [Field; 3] = [Field::Min, Field::Extent, Field::Stride];

/// What a front end supplies to a pipeline that is being loaded.
pub trait Linker {
    /// An embedded input with these values, which have the right number of bytes.
    fn embed(&mut self, name: &str, ty: Type, contents: Contents, location: Location) -> Result<Input>;

    /// A parameter of the caller's, to use in place of the saved one with this label.
    fn param(&mut self, _name: &str) -> Option<Param> {
        None
    }

    /// An input of the caller's, with its own constraints, to use in place of the saved one with this label.
    fn input(&mut self, _name: &str) -> Option<Input> {
        None
    }
}

pub struct Loaded {
    pub pipeline: Pipeline,
    /// In the order of the file, which tells apart those that share a label.
    pub inputs: Vec<Input>,
    /// The name of something in it that can break memory safety, if there is any.
    pub unchecked: Option<&'static str>,
}

/// A pipeline of new Funcs, whose directives are given to `schedules`.
pub fn load(
    file: &[u8],
    schedules: &mut impl Schedules,
    linker: &mut impl Linker,
    location: &Location,
) -> Result<Loaded> {
    let reader = Reader { rest: unseal(file).map_err(|error| error.at(location))?, symbols: vec![], exprs: vec![] };
    let mut loader = Loader {
        reader,
        objects: FxHashMap::default(),
        shapes: FxHashMap::default(),
        inputs: Vec::new(),
        replaced: FxHashSet::default(),
        unchecked: None,
    };
    loop {
        let step =
            Record::read(&mut loader.reader).and_then(|record| loader.apply(record, schedules, linker, location));
        // The lines in the file are not those of the program that is running.
        let blame = |error: kallitype_ir::Error| kallitype_ir::Error { location: Some(location.clone()), ..error };
        if let Some(pipeline) = step.map_err(blame)? {
            return Ok(Loaded { pipeline, inputs: loader.inputs, unchecked: loader.unchecked });
        }
    }
}

/// What a symbol stands for.
enum Object {
    Variable(Expr),
    Producer(Producer),
    /// A Func that a directive is yet to make.
    Awaited,
}

struct Loader<'a> {
    reader: Reader<'a>,
    objects: FxHashMap<Symbol, Object>,
    /// Those that the file may constrain.
    shapes: FxHashMap<Symbol, Shape>,
    inputs: Vec<Input>,
    /// The labels of the arguments that the caller has given its own for.
    replaced: FxHashSet<String>,
    unchecked: Option<&'static str>,
}

impl Loader<'_> {
    fn apply(
        &mut self,
        record: Record,
        schedules: &mut impl Schedules,
        linker: &mut impl Linker,
        caller: &Location,
    ) -> Result<Option<Pipeline>> {
        match record {
            Record::Variable { label, named } => {
                let symbol = if named { Var::named(&label).symbol() } else { Symbol::unique(&label) };
                self.add_variable(Expr::var(Type::I32, &symbol));
            }
            Record::Query(query) => self.add_variable(query.expr()),
            Record::StepIndex => self.add_variable(new_step_index()),
            Record::EndIteration { func, iteration } => self.end_iteration(&func, iteration)?,
            Record::Param { name, ty, range, estimate, value, location } => {
                let param = match linker.param(&name) {
                    Some(_) if !self.replaced.insert(name.clone()) => return Err(ambiguous(&name)),
                    Some(given) if given.ty() == ty => given,
                    Some(given) => {
                        return Err(error!(Argument, "the saved parameter {name} is a {ty}, not a {}", given.ty()));
                    }
                    None => new_param(Param::new(&name, ty, location)?, range, estimate, value)?,
                };
                self.add_variable(param.expr());
            }
            Record::Input { name, ty, rank, contents, location } => {
                self.add_input(&name, ty, rank, contents, location, linker)?
            }
            Record::Func { name, types, rank, location } => {
                let func = Func::declare(&name, Some(types), Some(rank), location)?;
                self.add(func.symbol(), Object::Producer((&func).into()));
            }
            Record::Derived { name } => self.add(&Symbol::unique(&name), Object::Awaited),
            Record::Output { func } => {
                for shape in self.func(&func)?.output_shapes()? {
                    self.reader.symbols.push(shape.symbol().clone());
                    self.add_fields(&shape)?;
                    self.shapes.insert(shape.symbol().clone(), shape);
                }
            }
            Record::Domain { name, ranges } => {
                for var in RDom::new(&name, &ranges)?.vars() {
                    self.add_variable(var.expr());
                }
            }
            Record::Node { ty, op, strict, args } => {
                let node = self.node(Expr::new(ty, op, args))?;
                self.reader.exprs.push(if strict { node.with_strict(true) } else { node });
            }
            Record::Restrict { domain, condition } => self.domain(&domain)?.restrict(&condition)?,
            Record::Define { func, domain: None, site, values, location } => {
                self.func(&func)?.define(&site, &values, location)?
            }
            Record::Define { func, domain: Some(domain), site, values, location } => {
                self.func(&func)?.update_over(&self.domain(&domain)?, &site, &values, location)?;
            }
            Record::DefineExtern { func, external, args, location } => {
                self.define_extern(&func, external, &args, location)?
            }
            Record::Layout { buffer, constraints, alignment, estimates } => {
                if let Some(shape) = self.shapes.get(&buffer) {
                    restore_layout(shape, constraints, alignment, &estimates)?;
                }
            }
            Record::Schedule { of, applied } => self.schedule(&of, applied, schedules)?,
            Record::Pipeline { outputs, requirements } => return self.finish(&outputs, requirements, caller).map(Some),
        }
        Ok(None)
    }

    fn add(&mut self, symbol: &Symbol, object: Object) {
        self.reader.symbols.push(symbol.with_owner(None));
        self.objects.insert(symbol.with_owner(None), object);
    }

    fn add_variable(&mut self, variable: Expr) {
        self.add(variable.clone().as_var().expect("it was made as a variable"), Object::Variable(variable));
    }

    fn add_fields(&mut self, shape: &Shape) -> Result<()> {
        for dim in 0..shape.rank() {
            for field in FIELDS {
                self.add_variable(shape.field(dim, field)?);
            }
        }
        Ok(())
    }

    fn add_input(
        &mut self,
        name: &str,
        ty: Type,
        rank: usize,
        contents: Option<Contents>,
        location: Location,
        linker: &mut impl Linker,
    ) -> Result<()> {
        let input = match (linker.input(name), contents) {
            (Some(_), _) if !self.replaced.insert(name.into()) => return Err(ambiguous(name)),
            (Some(given), _) => given,
            (None, Some(contents)) => {
                check_contents(ty, &contents)
                    .ok_or_else(|| damaged(format!("the values of {name} do not fit its shape")))?;
                linker.embed(name, ty, contents, location)?
            }
            (None, None) => {
                let input = Input::new(name, ty, rank, location)?;
                self.shapes.insert(input.symbol().clone(), input.shape());
                input
            }
        };
        if input.ty() != ty || input.rank() != rank {
            let given = format!("{} of {}", input.rank(), input.ty());
            return Err(error!(Argument, "the saved input {name} has {rank} dimensions of {ty}, not {given}"));
        }
        self.add(input.symbol(), Object::Producer((&input).into()));
        self.add_fields(&input.shape())?;
        self.inputs.push(input);
        Ok(())
    }

    fn define_extern(&mut self, func: &Symbol, mut external: External, args: &[Symbol], at: Location) -> Result<()> {
        self.unchecked = Some("define_extern");
        for arg in &mut external.args {
            if let ExternalArg::Buffer(symbol) = arg {
                *symbol = self.producer(symbol)?.owning_symbol();
            }
        }
        let func = self.func(func)?;
        let args = args.iter().map(|arg| self.pure_var(arg)).collect::<Result<Vec<_>>>()?;
        func.define_extern(external, &func.types()?, &args, at)
    }

    fn end_iteration(&self, func: &Symbol, mut iteration: Iteration) -> Result<()> {
        iteration.index = self.variable(&iteration.index)?.as_var().unwrap_or(&iteration.index).clone();
        for symbol in iteration.states.iter_mut().flat_map(|state| [&mut state.before, &mut state.after]) {
            *symbol = self.func(symbol)?.owning_symbol();
        }
        self.func(func)?.end_iteration(iteration)
    }

    fn variable(&self, symbol: &Symbol) -> Result<&Expr> {
        match self.objects.get(symbol) {
            Some(Object::Variable(variable)) => Ok(variable),
            _ => Err(damaged(format!("{symbol} is not a variable"))),
        }
    }

    fn pure_var(&self, symbol: &Symbol) -> Result<Var> {
        let pure = self.variable(symbol)?.as_var().filter(|symbol| symbol.owner().is_none());
        pure.map(Var::from_symbol).ok_or_else(|| damaged(format!("{symbol} is not a Var")))
    }

    fn domain(&self, symbol: &Symbol) -> Result<RDom> {
        self.variable(symbol)?.as_var().and_then(RDom::of).ok_or_else(|| damaged(format!("{symbol} is not an RVar")))
    }

    fn producer(&self, symbol: &Symbol) -> Result<Producer> {
        match self.objects.get(symbol) {
            Some(Object::Producer(producer)) => Ok(producer.clone()),
            _ => Err(damaged(format!("{symbol} is neither a Func nor an input"))),
        }
    }

    fn func(&self, symbol: &Symbol) -> Result<Func> {
        let Producer::Func(func) = self.producer(symbol)? else {
            return Err(damaged(format!("{symbol} is not a Func")));
        };
        Ok(func)
    }

    /// `saved` as the language builds it, which is also with owners.
    fn node(&mut self, saved: Expr) -> Result<Expr> {
        let impossible =
            || damaged(format!("no algorithm has a {} made by {:?} from such operands", saved.ty(), saved.op()));
        if saved.ty().is_index() || !is_well_typed(&saved) {
            return Err(impossible());
        }
        let ty = saved.ty();
        let operands = || saved.args().iter().map(Operand::from).collect::<Vec<_>>();
        let built = match saved.parts() {
            (Op::Var(symbol), _) => self.variable(symbol)?.clone(),
            (Op::Call { callee, value }, args) => match self.producer(callee)? {
                Producer::Func(func) => func.call(args)?.into_iter().nth(*value as usize).ok_or_else(impossible)?,
                Producer::Input(input) => input.call(args)?,
            },
            (Op::Const(bits), _) => Value::from_slot(ty, Value::from_const(ty, *bits).to_slot()).into(),
            (Op::Extern(function), _) => {
                self.unchecked = Some("a call to a C function");
                ops::call_c(ty, function.clone(), &operands())?
            }
            (Op::Bundle, _) => ops::bundle(&operands())?,
            (Op::Undef, _) => {
                self.unchecked = Some("undef");
                saved.clone()
            }
            (Op::Reinterpret | Op::Select | Op::Mux | Op::Likely | Op::Print(_) | Op::Require(_), _) => saved.clone(),
            (_, args) if ty == Type::HANDLE || args.iter().any(|arg| arg.ty() == Type::HANDLE) => {
                return Err(impossible());
            }
            (Op::Promise, _) => {
                self.unchecked = Some("unsafe_promise_clamped");
                saved.clone()
            }
            (
                Op::Cast | Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::And | Op::Or | Op::Xor | Op::Not | Op::Min | Op::Max,
                _,
            ) => saved.clone(),
            (_, [first, ..]) if first.ty().is_bool() => return Err(impossible()),
            _ => saved.clone(),
        };
        // A NaN may have changed its payload.
        let is_nan = saved.as_float().is_some_and(f64::is_nan);
        if built == saved || is_nan { Ok(built) } else { Err(impossible()) }
    }

    fn schedule(&mut self, of: &Symbol, applied: Applied, schedules: &mut impl Schedules) -> Result<()> {
        match applied.directive {
            Directive::AllowRaceConditions => self.unchecked = Some("allow_race_conditions"),
            Directive::Atomic { trusted: true } => self.unchecked = Some("atomic with no test of associativity"),
            _ => {}
        }
        let awaited: Vec<Symbol> = applied.directive.derived().into_iter().cloned().collect();
        if awaited.iter().any(|made| !matches!(self.objects.remove(made), Some(Object::Awaited))) {
            return Err(damaged("a directive makes a Func that already exists"));
        }
        for (symbol, made) in awaited.into_iter().zip(restore(schedules, &self.producer(of)?, applied)?) {
            self.objects.insert(symbol, Object::Producer(Producer::Func(made)));
        }
        Ok(())
    }

    fn finish(&self, outputs: &[Symbol], requirements: Vec<Requirement>, caller: &Location) -> Result<Pipeline> {
        let is_filled = |each: &Requirement| {
            each.message.iter().filter(|piece| **piece == Piece::Value).count() == each.shown.len()
        };
        if !self.reader.rest.is_empty() || !requirements.iter().all(is_filled) {
            return Err(damaged("its last record is malformed"));
        }
        let outputs: Vec<Func> = outputs.iter().map(|output| self.func(output)).collect::<Result<_>>()?;
        let mut pipeline = Pipeline::new(&outputs, caller)?;
        for requirement in requirements {
            pipeline = pipeline.with_requirement(requirement)?;
        }
        Ok(pipeline)
    }
}

/// One argument of the caller's in the place of two would make them one.
fn ambiguous(name: &str) -> kallitype_ir::Error {
    error!(Argument, "more than one saved argument is named {name}; load the pipeline without it, and then set each")
}

fn new_param(
    param: Param,
    (min, max): (Option<Value>, Option<Value>),
    estimate: Option<Value>,
    value: Option<Value>,
) -> Result<Param> {
    param.set_min(min.map(Operand::from))?;
    param.set_max(max.map(Operand::from))?;
    if let Some(estimate) = estimate {
        param.set_estimate(estimate)?;
    }
    if let Some(value) = value {
        param.set(value)?;
    }
    Ok(param)
}

fn restore_layout(
    shape: &Shape,
    constraints: Vec<Constraint>,
    alignment: u32,
    estimates: &[Option<(i64, i64)>],
) -> Result<()> {
    // A new shape starts with this constraint, which the saved ones include if it is still there.
    if shape.rank() > 0 {
        shape.constrain(0, Field::Stride, None)?;
    }
    for constraint in constraints {
        shape.constrain(constraint.dim, constraint.field, Some(constraint.value.into()))?;
    }
    if alignment > 0 {
        shape.set_alignment(alignment)?;
    }
    for (dim, estimate) in estimates.iter().enumerate() {
        if let Some((min, extent)) = estimate {
            shape.set_estimate(dim, *min, *extent)?;
        }
    }
    Ok(())
}

/// Whether there is a value for each point, and no coordinate overflows.
fn check_contents(ty: Type, Contents { region, bytes }: &Contents) -> Option<()> {
    let size = region.iter().try_fold(ty.bytes(), |size, (min, extent)| {
        min.checked_add(*extent).and(size.checked_mul(usize::try_from(*extent).ok()?))
    })?;
    (size == bytes.len() && (!ty.is_bool() || bytes.iter().all(|byte| *byte < 2))).then_some(())
}

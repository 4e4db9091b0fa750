//! Funcs: the ways to make one, to look into it, and to derive others from it.

use kallitype_ir::{Expr, Op, Result, Symbol, Type, error};
use kallitype_lang::algorithm::{self, RDom, RVar, Shape, Var};
use kallitype_lang::ops::boundary::Boundary;
use kallitype_lang::ops::{self, Operand, Reduction};
use kallitype_lang::plan::{External, ExternalArg};
use kallitype_lang::schedule::{Attached, Cut, LoopVar, Packing, Producer, Schedules, StagePath};

use crate::enums::{BoundaryCondition, Device, NameMangling};
use crate::{Caller, Range, Stage, literal, names, target};

/// A function over a grid of integers, which carries its own schedule. Clones of the handle are the same Func.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Func(pub algorithm::Func);

/// The pure definition of a Func, or an update.
pub struct Definition {
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
    pub reduction_vars: Vec<RVar>,
}

/// A C function of the process that computes a Func, with Halide's convention for extern stages.
pub struct Extern {
    pub function: String,
    pub arguments: Vec<ExternArgument>,
    pub types: Vec<Type>,
    pub vars: Vec<Var>,
    pub mangling: NameMangling,
    pub device: Device,
}

pub enum ExternArgument {
    Buffer(Producer),
    Scalar(Operand),
}

/// Making Funcs.
impl Func {
    /// A Func with no definition yet. That must have these `types`, unless there are none, and this `rank`.
    pub fn declare(name: &str, types: Vec<Type>, rank: Option<usize>, caller: impl Caller) -> Result<Self> {
        algorithm::Func::declare(&names::or_fresh(name, "f"), Some(types), rank, caller.location()).map(Self)
    }

    /// A Func of the implicit variables that `values` use.
    pub fn of_values(name: &str, values: &[Operand], caller: impl Caller) -> Result<Self> {
        let values = literal::each_alone(values, caller)?;
        ops::lambda(&names::or_fresh(name, "f"), &[], &values, caller.location()).map(Self)
    }

    /// A Func of `vars`, followed by any implicit variables that `values` use.
    pub fn lambda(vars: &[Var], values: &[Operand], caller: impl Caller) -> Result<Self> {
        let values = literal::each_alone(values, caller)?;
        ops::lambda(&names::or_fresh("", "lambda_"), vars, &values, caller.location()).map(Self)
    }

    /// A Func itself, or one that reads an input.
    pub fn of_source(source: &Producer, caller: impl Caller) -> Result<Self> {
        match source {
            Producer::Func(func) => Ok(Self(func.clone())),
            Producer::Input(input) => input.to_func(caller.location()).map(Self),
        }
    }

    /// Extends `source` past `bounds`, where a dimension with none is unbounded. An input's own bounds serve by default.
    pub fn extended(
        source: &Producer,
        condition: BoundaryCondition,
        exterior: Vec<Operand>,
        bounds: Option<&[Option<Range>]>,
        caller: impl Caller,
    ) -> Result<Self> {
        literal::check_digits(&exterior, caller)?;
        let boundary = match condition {
            BoundaryCondition::constant_exterior => Boundary::ConstantExterior(exterior),
            BoundaryCondition::repeat_edge => Boundary::RepeatEdge,
            BoundaryCondition::repeat_image => Boundary::RepeatImage,
            BoundaryCondition::mirror_image => Boundary::MirrorImage,
            BoundaryCondition::mirror_interior => Boundary::MirrorInterior,
        };
        let mut region = Vec::new();
        for range in bounds.unwrap_or_default() {
            region.push(range.as_ref().map(|range| range.exprs(caller)).transpose()?);
        }
        let name = boundary.name();
        let extended = match source {
            Producer::Func(func) => boundary.of_func(name, func, &region, caller.location()),
            Producer::Input(input) => boundary.of_input(name, input, bounds.and(Some(&region)), caller.location()),
        };
        extended.map(Self)
    }

    /// The values of an inline reduction, which calls a new Func of this name.
    pub fn reduce(
        kind: Reduction,
        name: &str,
        domain: Option<&RDom>,
        term: &Operand,
        caller: impl Caller,
    ) -> Result<Vec<Expr>> {
        let func = Self::declare(name, Vec::new(), None, caller)?;
        ops::reduce(kind, domain, literal::alone(term, caller)?, &func.0, caller.location())
    }

    /// `in`: a Func that copies `source`, and that `consumers`, or by default all, call in its place.
    pub fn wrapper(source: Producer, consumers: Option<&[Func]>, caller: impl Caller) -> Result<Self> {
        if consumers.is_some_and(<[Func]>::is_empty) {
            return Err(error!(Schedule, "in_ was given an empty list; name a consumer, or give no list to mean all"));
        }
        Attached.wrap(source, &symbols_of(consumers.unwrap_or_default()), caller.location()).map(Self)
    }

    /// A copy of this Func's definitions and schedule, which `consumers` call in its place.
    pub fn clone_in(&self, consumers: &[Func], caller: impl Caller) -> Result<Self> {
        Attached.clone_in(&self.0, &symbols_of(consumers), caller.location()).map(Self)
    }

    /// Has this recurrence take `count` steps along `var` on one tile after another. Gives the Func that takes them.
    pub fn tile_steps(&self, var: Var, count: &Operand, caller: impl Caller) -> Result<Self> {
        Attached.tile_steps(&self.0, var.into(), literal::count(count, caller)?, caller.location()).map(Self)
    }

    /// Splits `vars[0]` of this scan into independent blocks, with the outer and inner loops `vars[1]` and `vars[2]`. Gives
    /// the total of each block, and what each starts from.
    pub fn split_scan(&self, vars: [Var; 3], size: &Operand, caller: impl Caller) -> Result<Vec<Self>> {
        let [old, outer, inner] = vars.map(Into::into);
        let cut = Cut { old, outer, inner, factor: literal::count(size, caller)? };
        Ok(Attached.split_scan(&self.0, cut, caller.location())?.into_iter().map(Self).collect())
    }

    /// Has a maximum that this Func uses, and the sums that depend on it, run in one pass over blocks of `size` terms.
    pub fn fuse_reductions(&self, size: &Operand, caller: impl Caller) -> Result<Vec<Self>> {
        let made = Attached.fuse_reductions(&self.0, literal::count(size, caller)?, caller.location())?;
        Ok(made.into_iter().map(Self).collect())
    }

    /// Has this sum of products read copies of its factors. `loops` are the column, the depth and the loop through a
    /// group of that; `sizes` are the group and the multiple.
    pub fn pack_factors(
        &self,
        [column, depth, within]: [LoopVar; 3],
        sizes: [&Operand; 2],
        [left, right]: [Type; 2],
        caller: impl Caller,
    ) -> Result<Vec<Self>> {
        let [group, multiple] = [literal::count(sizes[0], caller)?, literal::count(sizes[1], caller)?];
        let packing = Packing { column, depth, within, group, left, right, multiple };
        Ok(Attached.pack_factors(&self.0, packing, caller.location())?.into_iter().map(Self).collect())
    }

    /// Has this result of an iteration read a recurrence, which it gives, whose last dimension counts the steps.
    pub fn record_steps(&self, caller: impl Caller) -> Result<Self> {
        Attached.record_steps(&self.0, caller.location()).map(Self)
    }

    /// Defines the Func, or if it has a definition adds an update.
    pub fn define(&self, site: &[Operand], values: &[Operand], caller: impl Caller) -> Result<()> {
        self.0.define(&literal::each_alone(site, caller)?, &literal::each_alone(values, caller)?, caller.location())
    }

    pub fn define_extern(&self, stage: Extern, caller: impl Caller) -> Result<()> {
        let mut args = Vec::new();
        let mut parameters = Vec::new();
        for argument in &stage.arguments {
            match argument {
                ExternArgument::Buffer(source) => {
                    let count = if let Producer::Func(func) = source { func.types()?.len() } else { 1 };
                    parameters.extend(vec![None; count]);
                    args.push(ExternalArg::Buffer(source.owning_symbol()));
                }
                ExternArgument::Scalar(value) => {
                    let value = literal::alone(value, caller)?;
                    parameters.push(Some(value.clone()));
                    args.push(ExternalArg::Scalar(value));
                }
            }
        }
        parameters.extend(stage.types.iter().map(|_| None));
        let name = stage.mangling.symbol(stage.function, Type::I32, &parameters);
        let device = if stage.device == Device::Host { None } else { Some(target::named_api(stage.device)?) };
        self.0.define_extern(External { name, args, device }, &stage.types, &stage.vars, caller.location())
    }
}

/// Looking into a Func.
impl Func {
    pub fn update_count(&self) -> usize {
        self.0.body().map_or(0, |body| body.definitions.len().saturating_sub(1))
    }

    /// The C function that computes it, if one does.
    pub fn extern_name(&self) -> Option<String> {
        self.0.body().ok()?.external.as_ref().map(|external| external.name.clone())
    }

    pub fn pure_stage(&self) -> Stage {
        Stage { func: self.0.clone(), path: StagePath::PURE }
    }

    pub fn update(&self, index: i64) -> Result<Stage> {
        match usize::try_from(index) {
            Ok(index) if index < self.update_count() => {
                Ok(Stage { func: self.0.clone(), path: StagePath::update(index) })
            }
            _ => Err(error!(
                Argument,
                "{} has {} updates, so none is number {index}",
                self.0.name(),
                self.update_count()
            )),
        }
    }

    /// An update, or with none the pure definition.
    pub fn definition(&self, update: Option<i64>) -> Result<Definition> {
        let stage = update.map_or(Ok(self.pure_stage()), |index| self.update(index))?;
        let (definition, reduction_vars) = self.0.definition(stage.definition())?;
        Ok(Definition { site: definition.site, values: definition.values, reduction_vars })
    }

    pub fn only_type(&self) -> Result<Type> {
        self.only("type", self.0.types()?)
    }

    pub fn only_value(&self, update: Option<i64>) -> Result<Expr> {
        self.only(if update.is_some() { "update_value" } else { "value" }, self.definition(update)?.values)
    }

    pub fn only_output(&self) -> Result<Shape> {
        self.only("output_buffer", self.0.output_shapes()?)
    }

    /// The answer of `method`, which is not for Funcs that have a tuple.
    fn only<T>(&self, method: &str, mut all: Vec<T>) -> Result<T> {
        if all.len() != 1 {
            let name = self.0.name();
            return Err(error!(
                Argument,
                "{name} has {} values at each point; use {method}s() for {method}()",
                all.len()
            ));
        }
        Ok(all.remove(0))
    }
}

/// Directives that are not single rows of the table.
impl Func {
    pub fn set_estimates(&self, estimates: Vec<Range>, caller: impl Caller) -> Result<()> {
        let name = self.0.name();
        let Ok(vars) = self.0.args() else {
            return Err(error!(Schedule, "{name} has no definition; define it before giving its estimates"));
        };
        if estimates.len() != vars.len() {
            return Err(error!(
                Schedule,
                "{name} has {} dimensions, but was given {} estimates",
                vars.len(),
                estimates.len()
            ));
        }
        for (var, Range { min, extent }) in vars.into_iter().zip(estimates) {
            self.pure_stage().set_estimate(var.into(), min, extent, caller)?;
        }
        Ok(())
    }

    /// Halide's `copy_to_device` and `copy_to_host`. Values move when they are first read, so this only checks that
    /// all that the Func does is to read another, or an input, at its own coordinates.
    pub fn copy_between_memories(&self) -> Result<()> {
        let is_copy = match &self.0.body()?.definitions[..] {
            [only] => only.values.iter().all(|value| matches!(value.parts(), (Op::Call { .. }, at) if at == only.site)),
            _ => false,
        };
        if !is_copy {
            let name = self.0.name();
            return Err(error!(
                Schedule,
                "{name} cannot be a copy between memories: it does more than call one Func or input"
            ));
        }
        Ok(())
    }
}

fn symbols_of(funcs: &[Func]) -> Vec<Symbol> {
    funcs.iter().map(|func| func.0.symbol().clone()).collect()
}

impl NameMangling {
    /// The symbol of a function, as this machine's compilers spell it. An argument with no value is a buffer.
    pub fn symbol(self, name: String, result: Type, arguments: &[Option<Expr>]) -> String {
        let is_mangled = self == Self::CPlusPlus || self == Self::Default && name.contains("::");
        if is_mangled {
            kallitype_aot::extern_symbol(&name, result, arguments, &kallitype_ir::Target::host())
        } else {
            name
        }
    }
}

//! The schedule of one Func: the directives that it was given, and the loops that they lead to.

use std::sync::Arc;

use kallitype_ir::{Error, Expr, Location, Op, Result, Symbol, error};

use super::attached::Origin;
use super::legality::Legality;
use super::source::{listed, stage_name};
use super::stage::{StageSchedule, as_int32, as_positive};
use super::{Applied, Directive, LoopLevel, LoopVar, StagePath};
use crate::algorithm::{Body, Func, Input, check_uniform};

/// Specialisations of one definition, nested ones included, each of which is compiled separately.
const MAX_SPECIALIZATIONS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct FuncSchedule {
    pub(super) log: Vec<Applied>,
    /// How many of `log` a clone took over from its original.
    pub(super) inherited: usize,
    /// For the first definitions; the rest have the default.
    pub(super) stages: Vec<StageSchedule>,
    pub(super) reason: Option<String>,
    /// Only in a schedule that is attached, and that was automatic.
    pub(super) origin: Option<Arc<Origin>>,
}

impl PartialEq for FuncSchedule {
    fn eq(&self, other: &Self) -> bool {
        self.log == other.log
    }
}

impl FuncSchedule {
    pub fn is_empty(&self) -> bool {
        self.log.is_empty() && self.stages.is_empty() && self.reason.is_none()
    }

    /// Why the automatic scheduler chose this. The next directive outdates it.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub fn set_reason(&mut self, reason: String) {
        self.reason = Some(reason);
    }

    /// What was said of this Func, in order. [`Schedules::replay`](super::Schedules::replay) takes each.
    pub fn directives(&self) -> &[Applied] {
        &self.log[self.inherited..]
    }

    /// The same, after what a clone took over from its original.
    pub fn in_force(&self) -> &[Applied] {
        &self.log
    }

    /// The wrappers, clones and intermediate Funcs that the directives made.
    pub fn derived(&self) -> impl Iterator<Item = &Symbol> {
        self.log.iter().filter_map(|applied| applied.directive.derived())
    }

    /// The min and extent of each dimension of `func` as an output: the constants of an estimate here, or else the
    /// estimate of its output buffer.
    pub fn estimates(&self, func: &Func) -> Result<Vec<Option<(i64, i64)>>> {
        let args = &func.body()?.args;
        let mut estimates = func.output_shapes()?[0].estimates();
        for applied in &self.log {
            if let Directive::Estimate { var, min, extent } = &applied.directive
                && let Some(dim) = args.iter().position(|arg| *arg == var.symbol)
            {
                estimates[dim] = min.as_i64().zip(extent.as_i64()).or(estimates[dim]);
            }
        }
        Ok(estimates)
    }

    /// The names of a stage's loops, innermost first.
    pub fn loops(&self, func: &Func, stage: &StagePath) -> Result<Vec<LoopVar>> {
        let stage = self.stage(func.name(), &*func.body()?, stage)?;
        Ok(stage.loops.into_iter().filter_map(|each| each.var).collect())
    }

    /// One Python statement for each directive.
    pub fn source(&self, func: &Symbol) -> String {
        let line = |Applied { stage, directive, .. }: &Applied| {
            let binding = directive.derived().map(|made| format!("{made} = ")).unwrap_or_default();
            format!("{binding}{}.{directive}\n", self.stage_source(func, stage))
        };
        self.directives().iter().map(line).collect()
    }

    fn stage_source(&self, func: &Symbol, path: &StagePath) -> String {
        let mut text = stage_name(func, path.definition);
        let mut stage = self.stages.get(path.definition);
        for branch in &path.branches {
            let Some((condition, inner)) = stage.and_then(|stage| stage.specializations.get(*branch)) else { break };
            text += &format!(".specialize({condition})");
            stage = Some(&**inner);
        }
        text
    }

    /// One for each definition of `body`.
    pub(crate) fn all_stages(&self, body: &Body) -> Vec<StageSchedule> {
        self.stages
            .iter()
            .cloned()
            .chain(body.definitions.iter().skip(self.stages.len()).map(StageSchedule::new))
            .collect()
    }

    pub(super) fn stage(&self, name: &str, body: &Body, path: &StagePath) -> Result<StageSchedule> {
        let definition = body.definitions.get(path.definition).ok_or_else(|| match body.definitions.len() {
            0 => error!(Schedule, "{name} is extern, so it has no loops; schedule a wrapper from in_() instead"),
            count => {
                error!(Schedule, "{name} has {} updates, so there is no update {}", count - 1, path.definition - 1)
            }
        })?;
        let default = StageSchedule::new(definition);
        let mut stage = self.stages.get(path.definition).unwrap_or(&default);
        for branch in &path.branches {
            let missing = || error!(Schedule, "{name} has no such specialisation in this schedule");
            stage = &stage.specializations.get(*branch).ok_or_else(missing)?.1;
        }
        Ok(stage.clone())
    }

    /// Replaces the stage at `path`, which exists.
    pub(super) fn set_stage(&mut self, body: &Body, path: &StagePath, stage: StageSchedule) {
        let missing = body.definitions[..=path.definition].iter().skip(self.stages.len());
        self.stages.extend(missing.map(StageSchedule::new));
        let whole = &mut self.stages[path.definition];
        *path.branches.iter().fold(whole, |stage, branch| Arc::make_mut(&mut stage.specializations[*branch].1)) = stage;
    }

    /// Says which directive an error is about.
    pub(super) fn blame(&self, func: &Symbol, applied: &Applied, mut error: Error) -> Error {
        error.message = format!("{}.{}: {}", self.stage_source(func, &applied.stage), applied.directive, error.message);
        error.at(&applied.location)
    }

    pub(super) fn record(&mut self, applied: Applied) {
        self.log.push(applied);
        self.reason = None;
        crate::revision::changed();
    }

    /// Adds a directive for `func`, whose schedule this is. On an error nothing changes. Directives that make a
    /// Func go through [`Schedules`](super::Schedules).
    pub fn apply(&mut self, func: &Func, stage: &StagePath, directive: Directive, location: Location) -> Result<()> {
        let mut applied = Applied { stage: stage.clone(), directive, location };
        self.try_apply(func, &mut applied).map_err(|error| self.blame(func.symbol(), &applied, error))?;
        self.record(applied);
        Ok(())
    }

    fn try_apply(&mut self, func: &Func, applied: &mut Applied) -> Result<()> {
        let Applied { stage: path, directive, location } = applied;
        if directive.derived().is_some() {
            return Err(error!(Schedule, "this directive makes a Func, so it has a method of its own"));
        }
        for expr in directive.exprs_mut() {
            check_uniform(expr, || "a directive".into()).map_err(|error| error!(Schedule, "{}", error.message))?;
            *expr = settled(expr, func);
        }
        if !directive.is_for_stage() {
            if *path != StagePath::PURE {
                return Err(error!(Schedule, "this directive is for {} as a whole, not for one stage", func.name()));
            }
            return check_whole(func, directive);
        }
        let body = func.body()?;
        let mut stage = self.stage(func.name(), &body, path)?;
        if matches!(directive, Directive::Specialize(_))
            && self.stages.get(path.definition).is_some_and(|whole| whole.variants().len() > MAX_SPECIALIZATIONS)
        {
            return Err(error!(Limit, "a definition may have at most {MAX_SPECIALIZATIONS} specialisations"));
        }
        stage.apply(directive, location)?;
        let definition = stage.factored.as_ref().unwrap_or(&body.definitions[path.definition]);
        Legality::new(func.symbol(), definition, path.definition > 0, &stage).check()?;
        self.set_stage(&body, path, stage);
        Ok(())
    }
}

/// `expr` with constants folded, and no longer keeping alive the input that `func` is a wrapper of.
fn settled(expr: &Expr, func: &Func) -> Expr {
    let origin = func.origin_input();
    let is_origin = |input: Input| origin.as_ref().is_some_and(|origin| origin.symbol() == input.symbol());
    expr.rewrite(|node| match node.op() {
        Op::Var(symbol) if Input::of(symbol).is_some_and(is_origin) => Expr::var(node.ty(), &symbol.with_owner(None)),
        _ => node.fold().unwrap_or(node),
    })
}

/// Checks a directive that is about the Func as a whole.
fn check_whole(func: &Func, directive: &Directive) -> Result<()> {
    use Directive as D;
    let dimension = |var: &LoopVar| {
        let args = &func.body()?.args;
        if args.contains(&var.symbol) {
            return Ok(());
        }
        Err(error!(Schedule, "{var} is not one of the dimensions of {}, which are {}", func.name(), listed(args)))
    };
    match directive {
        D::ComputeAt(level) | D::StoreAt(level) | D::HoistStorage(level) => match level {
            LoopLevel::At { func: host, .. } if host == func.symbol() => {
                Err(error!(Schedule, "a Func cannot be inside its own loops; name a loop of a Func that uses it"))
            }
            _ => Ok(()),
        },
        D::Bound { var, min, extent } => {
            min.iter().try_for_each(|min| as_int32(min, "min").map(drop))?;
            match extent.as_ref().map(|extent| as_int32(extent, "extent")).transpose()?.and_then(|e| e.as_int()) {
                Some(extent) if extent < 0 => Err(error!(Schedule, "the extent must not be negative")),
                _ => dimension(var),
            }
        }
        D::Estimate { var, min, extent } => as_int32(min, "min").and(as_int32(extent, "extent")).and(dimension(var)),
        D::AlignBounds { var, modulus, remainder } => {
            remainder.iter().try_for_each(|remainder| as_int32(remainder, "remainder").map(drop))?;
            as_positive(modulus, "modulus").and(dimension(var))
        }
        D::ReorderStorage(vars) => vars.iter().enumerate().try_for_each(|(index, var)| {
            if vars[..index].contains(var) { Err(error!(Schedule, "{var} is named twice")) } else { dimension(var) }
        }),
        D::AlignStorage { var, alignment: size }
        | D::BoundStorage { var, bound: size }
        | D::FoldStorage { var, extent: size, .. } => as_positive(size, "size").and(dimension(var)),
        D::RingBuffer(extent) => as_positive(extent, "extent").map(drop),
        D::Memoize { eviction_key: Some(key) } if key.ty().is_float() => {
            Err(error!(Schedule, "the eviction key must be an integer or a handle, but it is a {}", key.ty()))
        }
        _ => Ok(()),
    }
}

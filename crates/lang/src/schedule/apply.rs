//! Gives a directive to one Func: checks it against the Func's definitions, and carries it out on its loops.

use std::sync::Arc;

use kallitype_ir::{Expr, Location, Op, Result, error};

use super::Cut;
use super::legality::Legality;
use super::merge::merged;
use super::source::listed;
use super::stage::{StageSchedule, as_int32, as_positive};
use super::{Applied, Directive, FuncSchedule, LoopLevel, LoopVar, StagePath};
use crate::algorithm::{Body, Func, Input, check_uniform};
use crate::plan::{Blocks, Definition, MAX_UNROLL, Skew, Tail};

/// Specialisations of one definition, nested ones included, each of which is compiled separately.
const MAX_SPECIALIZATIONS: usize = 1024;

impl FuncSchedule {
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
        if !directive.derived().is_empty() {
            return Err(error!(Schedule, "this directive makes a Func, so it has a method of its own"));
        }
        for expr in directive.exprs_mut() {
            check_uniform(expr, || "a directive".into()).map_err(|error| error!(Schedule, "{}", error.message))?;
            *expr = folded(expr, func);
        }
        if !directive.is_for_stage() {
            if *path != StagePath::PURE {
                return Err(error!(Schedule, "this directive is for {} as a whole, not for one stage", func.name()));
            }
            if *directive == Directive::MergeUpdates {
                return self.restate(func, merged(func.symbol(), &*self.body(func)?)?);
            }
            return check_whole(func, directive);
        }
        let body = self.with_loops(func)?;
        if body.external.is_some() && !cuts_calls(directive) {
            return Err(error!(
                Schedule,
                "{} is extern, so its loops can only be split, reordered, fused, unrolled and made serial or parallel; \
                 schedule a wrapper from in_() instead",
                func.name()
            ));
        }
        let mut stage = self.stage(func.name(), &body, path)?;
        if matches!(directive, Directive::Specialize(_))
            && self.stages.get(path.definition).is_some_and(|whole| whole.variants().len() > MAX_SPECIALIZATIONS)
        {
            return Err(error!(Limit, "a definition may have at most {MAX_SPECIALIZATIONS} specialisations"));
        }
        stage.apply(directive, location)?;
        if let Directive::Skew { inner, outer, factor } = directive {
            stage.skew = Some(checked_skew(func, &body, &stage, [inner, outer], factor)?);
        }
        let definition = stage.factored.as_ref().unwrap_or(&body.definitions[path.definition]);
        Legality::new(func.symbol(), definition, path.definition > 0, &stage).check()?;
        self.set_stage(&body, path, stage);
        Ok(())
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
        let stage = self.stage(func.name(), &*self.with_loops(func)?, stage)?;
        Ok(stage.loops.into_iter().filter_map(|each| each.var).collect())
    }

    /// The loops of the pure definition, if any directive has been about them.
    pub(crate) fn first_stage(&self) -> Option<&StageSchedule> {
        self.stages.first()
    }

    /// One for each definition of `body`.
    pub(crate) fn all_stages(&self, body: &Body) -> Vec<StageSchedule> {
        let mut stages = self.stages.clone();
        stages.extend(body.definitions.iter().skip(self.stages.len()).map(StageSchedule::new));
        stages
    }

    pub(super) fn stage(&self, name: &str, body: &Body, path: &StagePath) -> Result<StageSchedule> {
        let definition = body.definitions.get(path.definition).ok_or_else(|| match body.definitions.len() {
            0 => error!(Schedule, "{name} is extern, so it has no definition to rewrite"),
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
        let mut place = &mut self.stages[path.definition];
        for branch in &path.branches {
            place = Arc::make_mut(&mut place.specializations[*branch].1);
        }
        *place = stage;
    }

    /// The definitions that the stages are of, where this is the schedule of `func`.
    pub fn body(&self, func: &Func) -> Result<Arc<Body>> {
        self.restated.clone().map_or_else(|| func.body(), Ok)
    }

    /// Puts `body` in place of the Func's definitions.
    pub(super) fn restate(&mut self, func: &Func, body: Body) -> Result<()> {
        let shapes_loops = |it: &Applied| it.directive.is_for_stage() && it.directive != Directive::Unscheduled;
        if !self.stages.is_empty()
            && (self.log.is_empty() || self.restated.is_some() || self.log.iter().any(shapes_loops))
        {
            return Err(error!(Schedule, "this must come before any directive about the loops of {}", func.name()));
        }
        self.stages.clear();
        func.freeze();
        self.restated = Some(Arc::new(body));
        Ok(())
    }

    /// Puts the body of a scan whose `blocks` are independent in place of the Func's, and splits its loop at those.
    pub(super) fn restate_in_blocks(
        &mut self,
        func: &Func,
        body: Body,
        blocks: Blocks,
        cut: &Cut,
        at: &Location,
    ) -> Result<()> {
        let mut stage = StageSchedule::new(&body.definitions[0]);
        stage.apply(&Directive::Split { cut: cut.clone(), tail: Some(Tail::GuardWithIf) }, at)?;
        stage.blocks = Some(blocks);
        self.restate(func, body.clone())?;
        self.set_stage(&body, &StagePath::PURE, stage);
        Ok(())
    }

    /// The body of `func`. If that is extern, it gets a definition whose loops say how the calls are cut.
    fn with_loops(&self, func: &Func) -> Result<Arc<Body>> {
        let mut body = self.body(func)?;
        if body.external.is_some() {
            let placeholder = Definition::placeholder(&body.args, &body.types, func.location());
            Arc::make_mut(&mut body).definitions.push(placeholder);
        }
        Ok(body)
    }
}

fn checked_skew(func: &Func, body: &Body, stage: &StageSchedule, vars: [&LoopVar; 2], factor: &Expr) -> Result<Skew> {
    let name = func.name();
    if !body.is_recurrence(func.symbol()) {
        return Err(error!(Schedule, "{name} is no recurrence; if it has updates, call merge_updates first"));
    }
    let [inner, outer] = [dimension(func, vars[0])?, dimension(func, vars[1])?];
    if inner == outer || stage.skew.is_some() || stage.blocks.is_some() {
        return Err(error!(Schedule, "{name} can be skewed once, along two different dimensions"));
    }
    Ok(Skew { inner, outer, factor: small_constant(factor, "factor")? })
}

/// The value of a number that has to be a constant from 1 to [`MAX_UNROLL`].
pub(super) fn small_constant(number: &Expr, what: &str) -> Result<i64> {
    let value = as_positive(number, what)?.as_i64().filter(|value| *value <= MAX_UNROLL);
    value.ok_or_else(|| error!(Schedule, "the {what} must be a constant of at most {MAX_UNROLL}"))
}

/// Whether a directive means something for the loops around the calls of an extern Func.
fn cuts_calls(directive: &Directive) -> bool {
    use Directive as D;
    matches!(directive, D::Split { .. } | D::Tile { .. } | D::Fuse { .. } | D::Reorder(_) | D::Rename { .. })
        || matches!(directive, D::Serial(_) | D::Parallel { .. } | D::Unroll { .. })
}

/// `expr` with constants folded, and no longer keeping alive the input that `func` is a wrapper of.
pub(super) fn folded(expr: &Expr, func: &Func) -> Expr {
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
    match directive {
        D::ComputeAt(level) | D::StoreAt(level) | D::HoistStorage(level) => {
            if matches!(level, LoopLevel::At { func: host, .. } if host == func.symbol()) {
                return Err(error!(
                    Schedule,
                    "a Func cannot be inside its own loops; name a loop of a Func that uses it"
                ));
            }
        }
        D::Bound { var, min, extent } => {
            if let Some(min) = min {
                as_int32(min, "min")?;
            }
            if let Some(extent) = extent
                && as_int32(extent, "extent")?.as_int().is_some_and(|extent| extent < 0)
            {
                return Err(error!(Schedule, "the extent must not be negative"));
            }
            dimension(func, var)?;
        }
        D::Estimate { var, min, extent } => {
            as_int32(min, "min")?;
            as_int32(extent, "extent")?;
            dimension(func, var)?;
        }
        D::AlignBounds { var, modulus, remainder } => {
            if let Some(remainder) = remainder {
                as_int32(remainder, "remainder")?;
            }
            as_positive(modulus, "modulus")?;
            dimension(func, var)?;
        }
        D::ReorderStorage(vars) => {
            for (index, var) in vars.iter().enumerate() {
                if vars[..index].contains(var) {
                    return Err(error!(Schedule, "{var} is named twice"));
                }
                dimension(func, var)?;
            }
        }
        D::AlignStorage { var, alignment: size }
        | D::BoundStorage { var, bound: size }
        | D::FoldStorage { var, extent: size, .. } => {
            as_positive(size, "size")?;
            dimension(func, var)?;
        }
        D::Expect { dim, min, extent, stride, .. } => {
            let is_count = |number: &Expr| number.as_i64().is_some_and(|count| count >= 0);
            for number in [dim].into_iter().chain(min).chain(extent).chain(stride) {
                if as_int32(number, "number")?.as_i64().is_none() {
                    return Err(error!(Schedule, "only constants can be expected, which {number} is not"));
                }
            }
            if !is_count(dim) || !extent.iter().all(is_count) {
                return Err(error!(Schedule, "the dimension and the extent must not be negative"));
            }
        }
        D::RingBuffer(extent) => {
            as_positive(extent, "extent")?;
        }
        D::Memoize { eviction_key: Some(key) } if key.ty().is_float() => {
            return Err(error!(Schedule, "the eviction key must be an integer or a handle, but it is a {}", key.ty()));
        }
        _ => {}
    }
    Ok(())
}

/// The dimension of `func` that `var` names.
pub(super) fn dimension(func: &Func, var: &LoopVar) -> Result<usize> {
    let args = &func.body()?.args;
    args.iter().position(|arg| *arg == var.symbol).ok_or_else(|| {
        error!(Schedule, "{var} is not one of the dimensions of {}, which are {}", func.name(), listed(args))
    })
}

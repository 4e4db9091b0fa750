//! The ways to give directives, among them those that make a new Func: wrappers, clones and factored reductions.

use std::sync::Arc;

use kallitype_ir::{Expr, Location, Op, Result, Symbol, error};

use super::apply::{dimension, folded, small_constant};
use super::dependent::Group;
use super::online::{fuse, labels};
use super::packing::{ROLES, SumOfProducts};
use super::rfactor::Update;
use super::source::listed;
use super::split_scan::split_scan;
use super::time_tiles::{Names, record, tile};
use super::{Applied, Cut, Directive, FuncSchedule, LoopVar, Packing, Producer, StagePath};
use crate::algorithm::{Body, Func, Input, Var};
use crate::plan::Definition;

/// Somewhere that keeps a schedule for each Func. A method that fails changes nothing.
pub trait Schedules {
    fn edit<R>(&mut self, of: &Producer, change: impl FnOnce(&mut FuncSchedule) -> R) -> R;

    /// Gives any directive that makes no Func. One for the Func as a whole takes [`StagePath::PURE`].
    fn apply(&mut self, func: &Func, stage: &StagePath, directive: Directive, location: Location) -> Result<()> {
        self.edit(&func.into(), |own| own.apply(func, stage, directive, location))
    }

    /// The specialisation of `stage` for `condition`, which starts as a copy of the stage if it is new.
    fn specialize(&mut self, func: &Func, stage: &StagePath, condition: Expr, at: Location) -> Result<StagePath> {
        self.edit(&func.into(), |own| {
            own.apply(func, stage, Directive::Specialize(condition), at)?;
            // The recorded condition has had its constants folded, like those that it is compared with.
            let recorded = own.log.last().map(|applied| &applied.directive);
            let known = own.stage(func.name(), &*own.body(func)?, stage)?.specializations;
            let mut path = stage.clone();
            if let Some(branch) =
                known.into_iter().position(|(known, _)| recorded == Some(&Directive::Specialize(known)))
            {
                path.branches.push(branch);
            }
            Ok(path)
        })
    }

    /// `trace_loads` on an input, or with a tag `add_trace_tag`.
    fn trace_input(&mut self, input: &Input, tag: Option<String>, location: Location) {
        let directive = tag.map_or(Directive::TraceLoads, Directive::TraceTag);
        let applied = Applied { stage: StagePath::PURE, directive, location };
        self.edit(&input.into(), |own| own.record(applied));
    }

    /// `in_`: a Func that copies `producer`, and that `consumers` call in its place; all do if none is listed.
    fn wrap(&mut self, producer: impl Into<Producer>, consumers: &[Symbol], location: Location) -> Result<Func> {
        let producer = producer.into();
        let consumers = ownerless(consumers);
        let name = producer.symbol();
        let label = consumers.first().map_or(format!("{name}_global_wrapper"), |first| format!("{name}_in_{first}"));
        let wrapper = Symbol::unique(&label);
        let directive = Directive::In { consumers: consumers.clone(), wrapper: wrapper.clone() };
        let applied = Applied { stage: StagePath::PURE, directive, location };
        make_wrapper(self, &producer, &wrapper, applied)
    }

    /// A copy of `func`'s definitions and schedule so far, which `consumers` call in its place.
    fn clone_in(&mut self, func: &Func, consumers: &[Symbol], location: Location) -> Result<Func> {
        // A clone for a clone is named after what that is for.
        let first = consumers.first().and_then(|first| first.name().rsplit("_clone_in_").next()).unwrap_or_default();
        let clone = Symbol::unique(&format!("{}_clone_in_{first}", func.name()));
        let directive = Directive::CloneIn { consumers: ownerless(consumers), clone: clone.clone() };
        let applied = Applied { stage: StagePath::PURE, directive, location };
        make_clone(self, func, &clone, applied)
    }

    /// Moves an associative update into a new Func of partial results, which has a dimension for each preserved
    /// `(RVar, Var)` pair. What is left of the update merges them.
    fn rfactor(
        &mut self,
        func: &Func,
        stage: &StagePath,
        preserved: &[(LoopVar, LoopVar)],
        location: Location,
    ) -> Result<Func> {
        let partial = Symbol::unique(&format!("{}_intm", func.name()));
        let directive = Directive::Rfactor { preserved: preserved.to_vec(), intermediate: partial.clone() };
        let applied = Applied { stage: stage.clone(), directive, location: location.clone() };
        make_intermediate(self, func, preserved, &partial, applied)
    }

    /// Has a recurrence take `count` steps along `var` in each turn of a loop, up to the only step that its consumers
    /// use. It gives the Func that takes those steps, to be computed for each tile of `func`.
    fn tile_steps(&mut self, func: &Func, var: LoopVar, count: Expr, location: Location) -> Result<Func> {
        let steps = Symbol::unique(&format!("{}_steps", func.name()));
        let directive = Directive::TileSteps { var, count, steps };
        make_steps(self, func, Applied { stage: StagePath::PURE, directive, location })
    }

    /// Has the result of an iteration read a recurrence, which it gives, whose last dimension counts the steps.
    fn record_steps(&mut self, func: &Func, location: Location) -> Result<Func> {
        let directive = Directive::RecordSteps { history: Symbol::unique(&format!("{}_history", func.name())) };
        make_steps(self, func, Applied { stage: StagePath::PURE, directive, location })
    }

    /// Splits a scan into blocks that are independent. Gives the total of each block, and what each starts from.
    fn split_scan(&mut self, func: &Func, cut: Cut, location: Location) -> Result<Vec<Func>> {
        let [totals, carry] = ["totals", "carry"].map(|role| Symbol::unique(&format!("{}_{role}", func.name())));
        let directive = Directive::SplitScan { cut, totals, carry };
        restore(self, &func.into(), Applied { stage: StagePath::PURE, directive, location })
    }

    /// Has a maximum that `func` uses, and the sums that depend on it, run in one pass over blocks of `size` terms. Gives
    /// the Func that has all their results, and then that of the blocks of each.
    fn fuse_reductions(&mut self, func: &Func, size: Expr, location: Location) -> Result<Vec<Func>> {
        let directive = Directive::FuseReductions { size, made: Vec::new() };
        make_fused(self, func, Applied { stage: StagePath::PURE, directive, location })
    }

    /// Has a sum of products read copies of its factors, in the form that dot-product instructions take. Gives those,
    /// and then, if one has a bias, the Func that sums the other.
    fn pack_factors(&mut self, func: &Func, packing: Packing, location: Location) -> Result<Vec<Func>> {
        let directive = Directive::PackFactors { packing, made: Vec::new() };
        make_packed(self, func, Applied { stage: StagePath::PURE, directive, location })
    }
}

fn make_wrapper(
    schedules: &mut (impl Schedules + ?Sized),
    producer: &Producer,
    wrapper: &Symbol,
    applied: Applied,
) -> Result<Func> {
    schedules.edit(producer, |own| {
        let blame = |error| own.blame(producer.symbol(), &applied, error);
        if let Some(known) = existing(own, producer, &applied).map_err(blame)? {
            return Ok(known);
        }
        let body = copy_of(producer, &applied.location).map_err(blame)?;
        let made = producer.add_member(wrapper, body, &applied.location);
        own.record(applied);
        Ok(made)
    })
}

/// The body of a Func that copies `producer`.
fn copy_of(producer: &Producer, location: &Location) -> Result<Body> {
    let vars = match producer {
        Producer::Func(func) => func.args()?,
        Producer::Input(input) => Var::implicits(input.rank()).to_vec(),
    };
    let site: Vec<Expr> = vars.iter().map(|var| var.expr()).collect();
    let values = match producer {
        Producer::Func(func) => func.call(&site)?,
        Producer::Input(input) => vec![input.call(&site)?],
    };
    let args: Vec<Symbol> = vars.iter().map(|var| var.symbol()).collect();
    let definition = Definition::pure(&args, values, location);
    Ok(body_of(args, vec![definition]))
}

fn body_of(args: Vec<Symbol>, definitions: Vec<Definition>) -> Body {
    Body::new(args, definitions[0].values.iter().map(Expr::ty).collect(), definitions)
}

/// A Func that a directive gave, and the schedule that it starts with if it is new.
struct Derived {
    func: Func,
    schedule: Option<FuncSchedule>,
}

/// Lets `derive` add a Func to `func`'s family, and then gives that Func its schedule.
fn make_derived(
    schedules: &mut (impl Schedules + ?Sized),
    func: &Func,
    applied: &Applied,
    derive: impl FnOnce(&mut FuncSchedule) -> Result<Derived>,
) -> Result<Func> {
    let derived =
        schedules.edit(&func.into(), |own| derive(own).map_err(|error| own.blame(func.symbol(), applied, error)))?;
    if let Some(schedule) = derived.schedule {
        schedules.edit(&Producer::from(&derived.func), |own| *own = schedule);
    }
    Ok(derived.func)
}

fn make_clone(
    schedules: &mut (impl Schedules + ?Sized),
    func: &Func,
    clone: &Symbol,
    applied: Applied,
) -> Result<Func> {
    make_derived(schedules, func, &applied, |own| {
        if applied.directive.consumers().unwrap_or_default().is_empty() {
            return Err(error!(Schedule, "name at least one Func that is to call the clone"));
        }
        if let Some(known) = existing(own, &func.into(), &applied)? {
            return Ok(Derived { func: known, schedule: None });
        }
        // An undefined Func is refused before it is frozen, and the body that is copied is read after.
        func.body()?;
        func.freeze();
        for earlier in &own.log {
            let event = match earlier.directive {
                Directive::SplitScan { .. } => "its scan is split",
                Directive::FuseReductions { .. } => "its reductions are fused",
                Directive::PackFactors { .. } => "its factors are packed",
                _ => continue,
            };
            return Err(error!(Schedule, "clone {} before {event}", func.name()));
        }
        if own.body(func)?.iteration.is_some() || func.body()?.iteration.is_some() {
            return Err(error!(
                Schedule,
                "{} ends an iteration, so it cannot be cloned; wrap it with in_",
                func.name()
            ));
        }
        let body = own.body(func)?.map(|expr| renamed(expr, func.symbol(), clone));
        let schedule = cloned_schedule(own, func.symbol(), clone);
        own.record(applied.clone());
        Ok(Derived { func: func.add_member(clone, body, applied.location.clone()), schedule: Some(schedule) })
    })
}

fn make_intermediate(
    schedules: &mut (impl Schedules + ?Sized),
    func: &Func,
    preserved: &[(LoopVar, LoopVar)],
    partial: &Symbol,
    applied: Applied,
) -> Result<Func> {
    let Applied { stage: path, location, .. } = &applied;
    make_derived(schedules, func, &applied, |own| {
        let body = own.body(func)?;
        let stage = own.stage(func.name(), &body, path)?;
        if path.definition == 0 {
            return Err(error!(Schedule, "only an update can be factored; call update() first"));
        }
        let definition = stage.factored.as_ref().unwrap_or(&body.definitions[path.definition]);
        let update = Update { func: func.symbol(), args: &body.args, definition, stage: &stage };
        let factored = update.factor(preserved, partial, location)?;
        own.set_stage(&body, path, factored.merge);
        own.record(applied.clone());
        let made = func.add_member(partial, body_of(factored.args, factored.definitions), location.clone());
        Ok(Derived { func: made, schedule: Some(FuncSchedule { stages: factored.stages, ..FuncSchedule::default() }) })
    })
}

/// Carries out `tile_steps` or `record_steps`.
fn make_steps(schedules: &mut (impl Schedules + ?Sized), func: &Func, mut applied: Applied) -> Result<Func> {
    for expr in applied.directive.exprs_mut() {
        *expr = folded(expr, func);
    }
    let location = &applied.location;
    make_derived(schedules, func, &applied, |own| {
        let body = own.body(func)?;
        let made = match &applied.directive {
            Directive::TileSteps { var, count, steps } => {
                let before = &Symbol::unique(&format!("{}_before", func.name()));
                let names = Names { own: func.symbol(), steps, before };
                let count = small_constant(count, "count of steps")?;
                let tiled = tile(&body, dimension(func, var)?, count, &names)?;
                own.restate(func, tiled.own)?;
                func.add_member(before, tiled.before, location.clone());
                func.add_member(steps, tiled.steps, location.clone())
            }
            Directive::RecordSteps { history } => {
                let (reader, recorded) = record(func, &body, history)?;
                own.restate(func, reader)?;
                func.add_member(history, recorded, location.clone())
            }
            other => return Err(error!(Internal, "{other} is not about steps")),
        };
        own.record(applied.clone());
        Ok(Derived { func: made, schedule: None })
    })
}

fn make_blocks(schedules: &mut (impl Schedules + ?Sized), func: &Func, mut applied: Applied) -> Result<Vec<Func>> {
    for expr in applied.directive.exprs_mut() {
        *expr = folded(expr, func);
    }
    let Directive::SplitScan { cut, totals, carry } = &applied.directive else {
        return Err(error!(Internal, "{} splits no scan", applied.directive));
    };
    let location = &applied.location;
    let mut made = Vec::new();
    make_derived(schedules, func, &applied, |own| {
        let size = cut.factor.as_i64().filter(|size| *size > 0);
        let size = size.ok_or_else(|| error!(Schedule, "the size of a block must be a positive constant"))?;
        let split = split_scan(&*own.body(func)?, dimension(func, &cut.old)?, size, [func.symbol(), totals, carry])?;
        own.restate_in_blocks(func, split.own, split.blocks, cut, location)?;
        own.record(applied.clone());
        made.push(func.add_member(totals, split.totals, location.clone()));
        made.push(func.add_member(carry, split.carry, location.clone()));
        Ok(Derived { func: func.clone(), schedule: None })
    })?;
    Ok(made)
}

/// A directive that names no Funcs yet gets new symbols for them.
fn make_fused(schedules: &mut (impl Schedules + ?Sized), func: &Func, applied: Applied) -> Result<Vec<Func>> {
    let Directive::FuseReductions { size, made: names } = &applied.directive else {
        return Err(error!(Internal, "{} fuses no reductions", applied.directive));
    };
    let location = &applied.location;
    let mut made = Vec::new();
    make_derived(schedules, func, &applied, |own| {
        let size = folded(size, func);
        let group = Group::used_by(&*own.body(func)?).ok_or_else(|| {
            error!(
                Schedule,
                "{} uses no sum over exp(score - peak), where peak is the maximum of the same scores",
                func.name()
            )
        })?;
        let labels = labels(func.name(), &group);
        let names = if names.len() == labels.len() {
            names.clone()
        } else {
            labels.iter().map(|it| Symbol::unique(it)).collect()
        };
        let fused = fuse(&group, small_constant(&size, "size of a block")?, &names, location)?;
        own.restate(func, fused.own)?;
        made.extend(names.iter().zip(fused.made).map(|(name, body)| func.add_member(name, body, location.clone())));
        own.record(Applied { directive: Directive::FuseReductions { size, made: names }, ..applied.clone() });
        Ok(Derived { func: func.clone(), schedule: None })
    })?;
    Ok(made)
}

/// As [`make_fused`].
fn make_packed(schedules: &mut (impl Schedules + ?Sized), func: &Func, mut applied: Applied) -> Result<Vec<Func>> {
    for expr in applied.directive.exprs_mut() {
        *expr = folded(expr, func);
    }
    let Directive::PackFactors { packing, made: names } = &applied.directive else {
        return Err(error!(Internal, "{} packs no factors", applied.directive));
    };
    let location = &applied.location;
    let mut made = Vec::new();
    make_derived(schedules, func, &applied, |own| {
        let body = own.body(func)?;
        let column = &body.args[dimension(func, &packing.column)?];
        let product = SumOfProducts::of(func.symbol(), &body, column).ok_or_else(|| {
            error!(
                Schedule,
                "{} must have one update, with no where clause, that adds products of which one factor varies along {column}",
                func.name()
            )
        })?;
        let count = if product.checked_biases([packing.left, packing.right])? == [0, 0] { 2 } else { 3 };
        let new_names = || ROLES[..count].iter().map(|role| Symbol::unique(&format!("{}_{role}", func.name())));
        let names = if names.len() == count { names.clone() } else { new_names().collect() };
        let sizes = [small_constant(&packing.group, "group")?, small_constant(&packing.multiple, "multiple")?];
        let packed = product.pack(packing, sizes, &names, location)?;
        own.restate(func, packed.own)?;
        made.extend(names.iter().zip(packed.made).map(|(name, body)| func.add_member(name, body, location.clone())));
        let directive = Directive::PackFactors { packing: packing.clone(), made: names };
        own.record(Applied { directive, ..applied.clone() });
        Ok(Derived { func: func.clone(), schedule: None })
    })?;
    Ok(made)
}

/// Gives a directive in which the Funcs that it makes have their symbols already, and gives those Funcs.
pub(crate) fn restore(schedules: &mut (impl Schedules + ?Sized), of: &Producer, applied: Applied) -> Result<Vec<Func>> {
    let made = match (of, applied.directive.clone()) {
        (_, Directive::In { wrapper, .. }) => Some(make_wrapper(schedules, of, &wrapper, applied)?),
        (Producer::Func(func), Directive::CloneIn { clone, .. }) => Some(make_clone(schedules, func, &clone, applied)?),
        (Producer::Func(func), Directive::Rfactor { preserved, intermediate }) => {
            Some(make_intermediate(schedules, func, &preserved, &intermediate, applied)?)
        }
        (Producer::Func(func), Directive::TileSteps { .. } | Directive::RecordSteps { .. }) => {
            Some(make_steps(schedules, func, applied)?)
        }
        (Producer::Func(func), Directive::FuseReductions { .. }) => return make_fused(schedules, func, applied),
        (Producer::Func(func), Directive::PackFactors { .. }) => return make_packed(schedules, func, applied),
        (Producer::Func(func), Directive::SplitScan { .. }) => return make_blocks(schedules, func, applied),
        (Producer::Func(func), directive) => {
            schedules.apply(func, &applied.stage, directive, applied.location).map(|()| None)?
        }
        (Producer::Input(input), Directive::TraceLoads | Directive::TraceTag(_)) => {
            schedules.edit(&input.into(), |own| own.record(Applied { stage: StagePath::PURE, ..applied }));
            None
        }
        (Producer::Input(input), other) => {
            return Err(
                error!(Schedule, "{} is an input, so it cannot take {other}", input.name()).at(&applied.location)
            );
        }
    };
    Ok(Vec::from_iter(made))
}

fn ownerless(symbols: &[Symbol]) -> Vec<Symbol> {
    symbols.iter().map(|symbol| symbol.with_owner(None)).collect()
}

/// The Func that an earlier directive just like `applied` made. A consumer can call only one stand-in.
fn existing(own: &FuncSchedule, producer: &Producer, applied: &Applied) -> Result<Option<Func>> {
    let wanted = applied.directive.consumers().unwrap_or_default();
    if wanted.contains(producer.symbol()) {
        return Err(error!(Schedule, "a Func cannot call a stand-in for itself; name one of its consumers"));
    }
    for earlier in own.log.iter().map(|earlier| &earlier.directive) {
        let Some(consumers) = earlier.consumers() else { continue };
        let same =
            wanted.iter().all(|each| consumers.contains(each)) && consumers.iter().all(|each| wanted.contains(each));
        if same && std::mem::discriminant(earlier) == std::mem::discriminant(&applied.directive) {
            return Ok(earlier.derived().pop().and_then(|made| producer.member(made)));
        }
        let shared: Vec<_> = wanted.iter().filter(|each| consumers.contains(each)).collect();
        if !shared.is_empty() {
            return Err(error!(Schedule, "{earlier} has already given {} a stand-in for it", listed(shared)));
        }
    }
    Ok(None)
}

/// `expr`, calling `new` where it called `old`.
fn renamed(expr: &Expr, old: &Symbol, new: &Symbol) -> Expr {
    expr.rewrite(|node| match node.op() {
        Op::Call { callee, value } if callee == old => {
            Expr::new(node.ty(), Op::Call { callee: new.clone(), value: *value }, node.args().iter().cloned())
        }
        _ => node,
    })
}

fn cloned_schedule(original: &FuncSchedule, old: &Symbol, new: &Symbol) -> FuncSchedule {
    let mut copy = FuncSchedule { origin: None, restated: None, ..original.clone() };
    copy.log.retain(|applied| applied.directive.consumers().is_none() && applied.directive != Directive::MergeUpdates);
    copy.inherited = copy.log.len();
    let mut pending: Vec<_> = copy.stages.iter_mut().collect();
    while let Some(stage) = pending.pop() {
        stage.factored = stage.factored.take().map(|factored| factored.map(|expr| renamed(expr, old, new)));
        pending.extend(stage.specializations.iter_mut().map(|(_, inner)| Arc::make_mut(inner)));
    }
    copy
}

//! Turns each definition under each of its schedules into a stage of the plan, making the automatic choices.

use kallitype_ir::{Expr, Remark, RemarkKind, Result, error};
use rustc_hash::FxHashSet;

use super::member::Member;
use crate::plan::{self, FuncId, Split, Tail, Warning};
use crate::schedule::{Kind, Legality, Ordering, StageSchedule, Step, stage_name};

/// A stage, with what placing it needs to know.
pub(super) struct Staged {
    pub stage: plan::Stage,
    /// The user's number for its definition.
    pub index: usize,
    pub schedule: StageSchedule,
    /// As the user would write it: `f` or `f.update(0)`.
    pub name: String,
}

/// Takes the variants out of `member`.
pub(super) fn stages_of(
    id: FuncId,
    member: &mut Member,
    warnings: &mut Vec<Warning>,
    remarks: &mut Vec<Remark>,
) -> Result<Vec<Staged>> {
    let variants = std::mem::take(&mut member.variants);
    if member.func.inlined {
        return Ok(Vec::new());
    }
    let touched: FxHashSet<usize> =
        variants.iter().filter(|variant| variant.schedule.touched).map(|variant| variant.index).collect();
    for index in (1..member.choices.len()).filter(|index| !touched.is_empty() && !touched.contains(index)) {
        let name = stage_name(&member.func.symbol, index);
        let message = format!(
            "{name} has no schedule, though another stage of {} has; if that is meant, call {name}.unscheduled()",
            member.func.symbol
        );
        warnings.push(Warning { message, location: member.func.location.clone() });
    }
    let mut all = Vec::new();
    for variant in variants {
        let mut schedule = variant.schedule;
        let name = stage_name(&member.func.symbol, variant.index);
        let func = &member.func;
        let definition = &func.definitions[variant.definition];
        let order = |recurrence| Ordering::of(&func.symbol, definition, recurrence, &schedule);
        let ordering = func.recurrence.as_ref().map(order).transpose().map_err(|error| error.at(&func.location))?;
        let is_update = variant.index > 0;
        let Splits { splits, automatic_tails, output_tails } =
            splits(&schedule, ordering.as_ref(), is_update, member.is_output);
        let Ordering { is_scan, window, .. } = ordering.unwrap_or_default();
        let mut stage = plan::Stage {
            func: id,
            definition: variant.definition,
            axes: schedule.axes.iter().map(|axis| axis.label.clone()).collect(),
            splits,
            automatic_tails,
            output_tails,
            atomic: false,
            contended: false,
            prefetches: prefetches(&schedule, &name)?,
            streaming: schedule.streaming.clone(),
            is_scan: is_scan || Legality::new(&func.symbol, definition, is_update, &schedule).is_scan(),
            skew: schedule.skew,
            blocks: schedule.blocks.clone(),
            window,
        };
        settle_atomic(&mut member.func, &mut stage, &mut schedule, &name, warnings, remarks)?;
        all.push(Staged { stage, index: variant.index, schedule, name });
    }
    Ok(all)
}

/// The fields of [`plan::Stage`] with these names.
struct Splits {
    splits: Vec<Split>,
    automatic_tails: Vec<usize>,
    output_tails: Vec<usize>,
}

fn splits(schedule: &StageSchedule, ordering: Option<&Ordering>, is_update: bool, is_output: bool) -> Splits {
    let mut splits = Vec::new();
    let mut automatic_tails = Vec::new();
    let mut output_tails = Vec::new();
    for step in &schedule.steps {
        splits.push(match step.clone() {
            Step::Fuse { inner, outer, fused } => Split::Fuse { inner, outer, fused },
            Step::Split(split) => {
                let axis = &schedule.axes[split.old.0];
                // No output is large enough for a tile that is shifted out of a smaller one.
                let exceeds_output = is_output && axis.extent.zip(split.factor.as_i64()).is_some_and(|(a, b)| a < b);
                let recurs = ordering.is_some_and(|ordering| !ordering.is_spare(schedule, split.old));
                let chosen = if axis.reduction || recurs || split.exact || exceeds_output {
                    Tail::GuardWithIf
                } else if !is_update {
                    Tail::ShiftInwards
                } else if axis.spare && !is_output {
                    Tail::RoundUp
                } else {
                    Tail::GuardWithIf
                };
                if split.tail.is_none() && chosen != Tail::GuardWithIf {
                    automatic_tails.push(splits.len());
                } else if split.tail.is_none() && is_update && is_output && axis.spare && !split.exact {
                    output_tails.push(splits.len());
                }
                Split::Split {
                    old: split.old,
                    outer: split.outer,
                    inner: split.inner,
                    factor: split.factor,
                    tail: split.tail.unwrap_or(chosen),
                    location: split.location,
                }
            }
        });
    }
    Splits { splits, automatic_tails, output_tails }
}

fn prefetches(schedule: &StageSchedule, name: &str) -> Result<Vec<plan::Prefetch>> {
    let mut all = Vec::new();
    for prefetch in &schedule.prefetches {
        let refuse = |why: &str| error!(Schedule, "{name}.prefetch({}): {why}", prefetch.source).at(&prefetch.location);
        let at = schedule.find(&prefetch.at).map_err(|error| refuse(&error.message))?;
        let from = schedule.find(&prefetch.from).map_err(|error| refuse(&error.message))?;
        if from < at {
            return Err(refuse(&format!("{} is inside {}; give the inner loop first", prefetch.from, prefetch.at)));
        }
        let at = schedule.loops[at].axis;
        let from = schedule.loops[from].axis;
        all.push(plan::Prefetch { source: prefetch.source.clone(), at, from, offset: prefetch.offset.clone() });
    }
    Ok(all)
}

/// Puts an atomic update that really races into the form that hardware can apply, or else makes its loops serial.
fn settle_atomic(
    func: &mut plan::Func,
    stage: &mut plan::Stage,
    schedule: &mut StageSchedule,
    name: &str,
    warnings: &mut Vec<Warning>,
    remarks: &mut Vec<Remark>,
) -> Result<()> {
    let Some(atomic) = schedule.atomic.clone() else { return Ok(()) };
    let definition = &mut func.definitions[stage.definition];
    let legality = Legality::new(&func.symbol, definition, true, schedule);
    let racing = legality.racing_loops();
    if racing.is_empty() {
        return Ok(());
    }
    if let Some(combiners) = legality.reduction().and_then(|reduction| reduction.combiners()) {
        let old = definition.old_values(&func.symbol);
        definition.values =
            combiners.iter().zip(&old).map(|((op, term), old)| Expr::binary(op.op(), old, term)).collect();
        stage.atomic = true;
        stage.contended = racing.iter().any(|place| schedule.loops[*place].kind != Kind::Vectorized);
        return Ok(());
    }
    let cause = format!(
        "{name}.atomic(): only updates by +, *, min, max, &, | or ^ have atomic instructions, and an argmin \
         or argmax by a key of up to 32 bits, with no specialisation and no other Func in its loops"
    );
    for place in racing {
        let label = schedule.axis(&schedule.loops[place]).label.clone();
        if schedule.loops[place].kind.is_gpu() {
            return Err(error!(Schedule, "{cause}, so {label} cannot be a GPU loop; use rfactor").at(&atomic.location));
        }
        let was_vectorized = schedule.loops[place].kind == Kind::Vectorized;
        remarks.push(Remark {
            kind: if was_vectorized { RemarkKind::NotVectorized } else { RemarkKind::NotParallel },
            func: func.symbol.name().to_owned(),
            location: atomic.location.clone(),
            reason: format!("iterations of {label} update one element, and the update has no atomic instruction"),
            advice: "use rfactor to keep partial results".to_owned(),
        });
        schedule.loops[place].kind = Kind::Serial;
        let message = format!("{cause}, so the loop over {label} runs serially; rfactor can make it parallel");
        warnings.push(Warning { message, location: atomic.location.clone() });
    }
    Ok(())
}

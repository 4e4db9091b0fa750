//! Schedules that live in the handles of Funcs and inputs, as in Halide, and whole schedules to and from there.
//!
//! An automatic schedule suits one pipeline, and pipelines can share Funcs. So each Func remembers what the user had
//! given it, and what was made of that for each pipeline.

use std::sync::Arc;

use kallitype_ir::Symbol;
use rustc_hash::FxHashSet;

use super::func::{MadeFor, Origin};
use super::{FuncSchedule, Producer, Schedule, Schedules};
use crate::algorithm::{Pipeline, WeakFunc};

/// The schedules that live in the Func and input handles themselves.
pub struct Attached;

impl Schedules for Attached {
    fn edit<R>(&mut self, of: &Producer, change: impl FnOnce(&mut FuncSchedule) -> R) -> R {
        change(&mut of.edit_attached())
    }
}

impl Schedule {
    /// A copy of what is attached to the Funcs and inputs of `pipeline`, and to the Funcs derived from them. It has
    /// no automatic directives that were made only for outputs which `pipeline` lacks.
    pub fn attached_to(pipeline: &Pipeline) -> Self {
        let outputs = outputs_of(pipeline);
        let is_inside = |output: &WeakFunc| pipeline.funcs().iter().any(|node| node.func.downgrade() == *output);
        Self::gather(pipeline, |own| {
            let Some(Origin { given, made }) = own.unedited_origin() else { return own };
            let for_this_pipeline = made.iter().find(|made| made.outputs == outputs);
            let for_a_part = || made.iter().rev().find(|made| made.outputs.iter().any(is_inside));
            for_this_pipeline.or_else(for_a_part).map_or(given, |made| &made.schedule)
        })
    }

    /// The same with no automatic directives, unless the user has added to any.
    pub fn given_to(pipeline: &Pipeline) -> Self {
        let mut is_edited = false;
        for_each_producer(pipeline, |producer| {
            producer.read_attached(|own| {
                is_edited |= own.origin.is_some() && own.unedited_origin().is_none();
                own.derived().cloned().collect()
            })
        });
        if is_edited {
            return Self::attached_to(pipeline);
        }
        Self::gather(pipeline, |own| own.unedited_origin().map_or(own, |origin| &origin.given))
    }

    /// Attaches this, as the automatic schedule that was made for `pipeline` from `given`.
    pub fn attach_to(&self, pipeline: &Pipeline, given: &Self) {
        let outputs = outputs_of(pipeline);
        let is_still_needed = |made: &&MadeFor| made.outputs != outputs && made.outputs.iter().any(WeakFunc::is_alive);
        for_each_producer(pipeline, |producer| {
            let own = self.get(producer.symbol()).cloned().unwrap_or_default();
            let given = given.get(producer.symbol()).cloned().unwrap_or_default();
            let mut attached = producer.edit_attached();
            let mut made = Vec::new();
            if let Some(earlier) = attached.unedited_origin()
                && earlier.given == given
            {
                made.extend(earlier.made.iter().filter(is_still_needed).cloned());
            }
            made.push(MadeFor { outputs: outputs.clone(), schedule: own.clone() });
            *attached = FuncSchedule { origin: Some(Arc::new(Origin { given, made })), ..own };
            attached.derived().cloned().collect()
        });
    }

    fn gather(pipeline: &Pipeline, pick: impl Fn(&FuncSchedule) -> &FuncSchedule) -> Self {
        let mut schedule = Self::default();
        for_each_producer(pipeline, |producer| {
            let own = producer.read_attached(|attached| FuncSchedule { origin: None, ..pick(attached).clone() });
            let derived = own.derived().cloned().collect();
            if !own.is_empty() {
                schedule.by_id.insert(producer.symbol().id(), own);
            }
            derived
        });
        schedule
    }
}

impl FuncSchedule {
    /// Its origin, if it is automatic and the user has added nothing since.
    fn unedited_origin(&self) -> Option<&Origin> {
        let origin = self.origin.as_deref()?;
        (origin.made.last()?.schedule.log.len() == self.log.len()).then_some(origin)
    }
}

fn outputs_of(pipeline: &Pipeline) -> Vec<WeakFunc> {
    pipeline.outputs().iter().map(|output| pipeline.funcs()[output.func.0].func.downgrade()).collect()
}

/// Visits each Func and input of `pipeline` once, and the derived Funcs that `visit` names.
fn for_each_producer(pipeline: &Pipeline, mut visit: impl FnMut(&Producer) -> Vec<Symbol>) {
    let mut pending = Producer::all_of(pipeline);
    let mut seen = FxHashSet::default();
    while let Some(producer) = pending.pop() {
        if seen.insert(producer.symbol().id()) {
            let derived = visit(&producer);
            pending.extend(derived.iter().filter_map(|symbol| producer.member(symbol)).map(Producer::Func));
        }
    }
}

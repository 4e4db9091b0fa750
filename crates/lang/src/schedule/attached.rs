//! Whole schedules, to and from the handles that they are [`Attached`](super::Attached) to.
//!
//! An automatic schedule suits one pipeline, and pipelines can share Funcs. So each Func remembers what the user had
//! given it, and what was made of that for each pipeline.

use std::sync::Arc;

use kallitype_ir::Symbol;

use super::{FuncSchedule, Producer, Schedule};
use crate::algorithm::{Pipeline, WeakFunc};

/// How a Func came by its automatic directives.
#[derive(Debug)]
pub(super) struct Origin {
    given: FuncSchedule,
    /// The outputs of each pipeline, and its directives. The last are those that were attached.
    made: Vec<(Vec<WeakFunc>, FuncSchedule)>,
}

impl Schedule {
    /// A copy of what is attached to the Funcs and inputs of `pipeline`, and to the Funcs derived from them. It has
    /// no automatic directives that were made only for outputs which `pipeline` lacks.
    pub fn attached_to(pipeline: &Pipeline) -> Self {
        let outputs = outputs_of(pipeline);
        let is_inside = |output: &WeakFunc| pipeline.funcs().iter().any(|node| node.func.downgrade() == *output);
        Self::gather(pipeline, |own| {
            let Some(Origin { given, made }) = own.unedited_origin() else { return own };
            let exact = made.iter().find(|(others, _)| *others == outputs);
            let within = || made.iter().rev().find(|(others, _)| others.iter().any(is_inside));
            exact.or_else(within).map_or(given, |(_, schedule)| schedule)
        })
    }

    /// The same with no automatic directives, unless the user has added to any.
    pub fn given_to(pipeline: &Pipeline) -> Self {
        let mut is_edited = false;
        for_each_producer(pipeline, |producer| {
            let own = producer.attached();
            is_edited |= own.origin.is_some() && own.unedited_origin().is_none();
            own.derived().cloned().collect()
        });
        if is_edited {
            return Self::attached_to(pipeline);
        }
        Self::gather(pipeline, |own| own.unedited_origin().map_or(own, |origin| &origin.given))
    }

    /// Attaches this, as the automatic schedule that was made for `pipeline` from `given`.
    pub fn attach_to(&self, pipeline: &Pipeline, given: &Self) {
        let outputs = outputs_of(pipeline);
        let is_still_needed =
            |(others, _): &&(Vec<WeakFunc>, _)| *others != outputs && others.iter().any(WeakFunc::is_alive);
        for_each_producer(pipeline, |producer| {
            let [own, given] = [self, given].map(|from| from.get(producer.symbol()).cloned().unwrap_or_default());
            let mut attached = producer.attached();
            let earlier = attached.unedited_origin().filter(|origin| origin.given == given);
            let mut made: Vec<_> =
                earlier.iter().flat_map(|origin| &origin.made).filter(is_still_needed).cloned().collect();
            made.push((outputs.clone(), own.clone()));
            *attached = FuncSchedule { origin: Some(Arc::new(Origin { given, made })), ..own };
            attached.derived().cloned().collect()
        });
        crate::revision::changed();
    }

    fn gather(pipeline: &Pipeline, pick: impl Fn(&FuncSchedule) -> &FuncSchedule) -> Self {
        let mut schedule = Self::default();
        for_each_producer(pipeline, |producer| {
            let own = FuncSchedule { origin: None, ..pick(&producer.attached()).clone() };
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
    fn unedited_origin(&self) -> Option<&Origin> {
        self.origin
            .as_deref()
            .filter(|origin| origin.made.last().is_some_and(|(_, last)| last.log.len() == self.log.len()))
    }
}

fn outputs_of(pipeline: &Pipeline) -> Vec<WeakFunc> {
    pipeline.outputs().iter().map(|output| pipeline.funcs()[output.func.0].func.downgrade()).collect()
}

/// Visits each Func and input of `pipeline` once, and the derived Funcs that `visit` names.
fn for_each_producer(pipeline: &Pipeline, mut visit: impl FnMut(&Producer) -> Vec<Symbol>) {
    let (mut pending, mut seen) = (Producer::all_of(pipeline), rustc_hash::FxHashSet::default());
    while let Some(producer) = pending.pop() {
        if seen.insert(producer.symbol().id()) {
            pending.extend(visit(&producer).iter().filter_map(|symbol| producer.member(symbol)).map(Producer::Func));
        }
    }
}

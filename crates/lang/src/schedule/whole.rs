//! The schedule of a whole pipeline, as a value.

use kallitype_ir::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{FuncSchedule, Producer, Schedules, Typical};
use crate::algorithm::Pipeline;

/// The directives for any number of Funcs and inputs. Its methods are those of [`Schedules`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    pub(super) by_id: FxHashMap<u64, FuncSchedule>,
}

impl Schedule {
    /// What an automatic schedule was made for, if `output` is the first that it was made for. It changes no code.
    pub fn typical(&self, output: &Symbol) -> Option<&Typical> {
        self.get(output)?.typical.as_deref()
    }

    pub fn set_typical(&mut self, pipeline: &Pipeline, typical: Typical) {
        let first = &pipeline.funcs()[pipeline.outputs()[0].func.0].func;
        self.edit(&Producer::Func(first.clone()), |own| own.typical = Some(typical.into()));
    }

    /// The directives for the Func or input with this symbol, if it has any.
    pub fn get(&self, symbol: &Symbol) -> Option<&FuncSchedule> {
        self.by_id.get(&symbol.id())
    }

    /// Python statements that give the directives of `pipeline`'s Funcs, each of which is a variable of its name.
    pub fn source(&self, pipeline: &Pipeline) -> String {
        let producers = Producer::all_of(pipeline);
        let mut pending: Vec<_> = producers.iter().rev().map(Producer::symbol).collect();
        let mut listed = FxHashSet::default();
        let mut text = String::new();
        while let Some(symbol) = pending.pop() {
            if let Some(own) = self.get(symbol)
                && listed.insert(symbol.id())
            {
                text += &own.source(symbol);
                pending.extend(own.derived());
            }
        }
        text
    }
}

impl Schedules for Schedule {
    fn edit<R>(&mut self, of: &Producer, change: impl FnOnce(&mut FuncSchedule) -> R) -> R {
        let id = of.symbol().id();
        let own = self.by_id.entry(id).or_default();
        let result = change(own);
        if own.is_empty() {
            self.by_id.remove(&id);
        }
        result
    }
}

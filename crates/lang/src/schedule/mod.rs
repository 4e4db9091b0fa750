//! Schedules: lists of directives beside an algorithm that they never change.
//!
//! A directive is checked against its own Func when it is given. What depends on the rest of the pipeline, or on
//! the target, is left to [`check`](crate::check).

mod associative;
mod attached;
mod dependence;
mod derive;
mod directive;
mod func;
mod legality;
mod polynomial;
mod rfactor;
mod source;
mod stage;

pub(crate) use derive::restore;
pub use derive::{Attached, Producer, Schedules};
pub use directive::{Applied, Cut, Directive, LateLevel, LoopLevel, LoopVar, StagePath};
pub use func::FuncSchedule;
pub use legality::Freedom;
pub(crate) use legality::Legality;
pub use source::stage_name;
pub(crate) use stage::{Kind, Loop, StageSchedule, Step, With};

use kallitype_ir::Symbol;
use rustc_hash::FxHashMap;

use crate::algorithm::Pipeline;
pub use crate::plan::{LoopAlign, Tail};

/// The directives for any number of Funcs and inputs. Its methods are those of [`Schedules`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    by_id: FxHashMap<u64, FuncSchedule>,
}

impl Schedule {
    /// The directives for the Func or input with this symbol, if it has any.
    pub fn get(&self, symbol: &Symbol) -> Option<&FuncSchedule> {
        self.by_id.get(&symbol.id())
    }

    /// Python statements that give the directives of `pipeline`'s Funcs, each of which is a variable of its name.
    pub fn source(&self, pipeline: &Pipeline) -> String {
        let producers = Producer::all_of(pipeline);
        let mut pending: Vec<_> = producers.iter().rev().map(Producer::symbol).collect();
        let mut listed = rustc_hash::FxHashSet::default();
        let mut text = String::new();
        while let Some(symbol) = pending.pop() {
            if let Some(own) = self.get(symbol).filter(|_| listed.insert(symbol.id())) {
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

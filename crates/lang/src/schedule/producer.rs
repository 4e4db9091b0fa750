//! Funcs and inputs alike, as the things that directives are given to.

use std::sync::MutexGuard;

use kallitype_ir::{Location, Symbol};

use super::FuncSchedule;
use crate::algorithm::{Body, Func, Input, Pipeline};

/// What a Func can call.
#[derive(Clone, Debug)]
pub enum Producer {
    Func(Func),
    Input(Input),
}

impl From<&Func> for Producer {
    fn from(func: &Func) -> Self {
        Self::Func(func.clone())
    }
}

impl From<&Input> for Producer {
    fn from(input: &Input) -> Self {
        Self::Input(input.clone())
    }
}

impl Producer {
    /// The inputs of `pipeline`, then its Funcs.
    pub fn all_of(pipeline: &Pipeline) -> Vec<Self> {
        let inputs = pipeline.arguments().inputs.iter().map(|entry| Self::from(&entry.input));
        inputs.chain(pipeline.funcs().iter().map(|node| Self::from(&node.func))).collect()
    }

    pub fn symbol(&self) -> &Symbol {
        match self {
            Self::Func(func) => func.symbol(),
            Self::Input(input) => input.symbol(),
        }
    }

    /// The Func with this symbol that was derived from this one, or from the same origin.
    pub fn member(&self, symbol: &Symbol) -> Option<Func> {
        match self {
            Self::Func(func) => func.member(symbol.id()),
            Self::Input(input) => input.member(symbol.id()),
        }
    }

    /// The symbol, keeping this alive, as an argument of an extern Func needs it.
    pub fn owning_symbol(&self) -> Symbol {
        match self {
            Self::Func(func) => func.owning_symbol(),
            Self::Input(input) => input.owning_symbol(),
        }
    }

    /// Looks at the schedule that lives in the handle.
    pub(super) fn read_attached<R>(&self, look: impl FnOnce(&FuncSchedule) -> R) -> R {
        match self {
            Self::Func(func) => look(&func.schedule()),
            Self::Input(input) => look(&input.schedule()),
        }
    }

    pub(super) fn edit_attached(&self) -> MutexGuard<'_, FuncSchedule> {
        match self {
            Self::Func(func) => func.edit_schedule(),
            Self::Input(input) => input.edit_schedule(),
        }
    }

    pub(super) fn add_member(&self, symbol: &Symbol, body: Body, location: &Location) -> Func {
        match self {
            Self::Func(func) => func.add_member(symbol, body, location.clone()),
            Self::Input(input) => input.add_member(symbol, body, location.clone()),
        }
    }
}

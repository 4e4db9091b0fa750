//! A Func or input together with the Funcs that schedules derive from it. They live and die as one, so they can
//! refer to each other with no owners.

use std::sync::{Arc, Mutex, OnceLock};

use kallitype_ir::{Location, Symbol, Type};

use super::input::InputData;
use super::shape::ShapeData;
use super::{Body, lock, owner_of};
use crate::schedule::FuncSchedule;
use crate::watch::Watched;

#[derive(Default)]
pub(super) struct Family {
    /// The origin, if that is an input; otherwise it is the first member.
    pub input: Option<InputData>,
    pub members: Mutex<Vec<Arc<Member>>>,
}

pub(super) struct Member {
    pub symbol: Symbol,
    pub location: Location,
    pub declared_types: Option<Vec<Type>>,
    pub declared_rank: Option<usize>,
    pub state: Mutex<State>,
    pub outputs: OnceLock<Vec<Arc<ShapeData>>>,
    pub schedule: Watched<FuncSchedule>,
}

#[derive(Default)]
pub(super) struct State {
    pub body: Option<Arc<Body>>,
    /// Whether something relies on the definitions so far being all.
    pub frozen: bool,
}

impl Family {
    pub fn member(&self, id: u64) -> Option<Arc<Member>> {
        lock(&self.members).iter().find(|member| member.symbol.id() == id).cloned()
    }

    pub fn owns(self: &Arc<Self>, symbol: &Symbol) -> bool {
        owner_of::<Self>(symbol).is_some_and(|family| Arc::ptr_eq(&family, self))
    }

    /// `symbol` with this family as its owner, if it stands for a member, the input or a field of its shape.
    pub fn adopt(self: &Arc<Self>, symbol: &Symbol) -> Option<Symbol> {
        let is_ours =
            self.member(symbol.id()).is_some() || self.input.as_ref().is_some_and(|input| input.shape.has(symbol));
        is_ours.then(|| symbol.with_owner(Some(self.clone())))
    }
}

impl Drop for Family {
    /// An extern Func holds its producers with no expression in between, and a chain of them can be long.
    fn drop(&mut self) {
        let members = std::mem::take(&mut self.members);
        kallitype_ir::deep(|| drop(members));
    }
}

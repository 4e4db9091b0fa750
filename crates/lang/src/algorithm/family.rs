//! A Func or input together with the Funcs that schedules derive from it. They live and die as one, so they can
//! refer to each other with no owners.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use kallitype_ir::{Location, Symbol, Type};

use super::body::Body;
use super::shape_data::ShapeData;
use super::symbols::owner_of;
use crate::schedule::FuncSchedule;
use crate::watch::{Watched, lock};

/// The buffer that a front end has bound to an input. This crate does not look inside.
pub type Binding = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub(super) struct Family {
    /// The origin, if that is an input; otherwise it is the first member.
    pub input: Option<InputData>,
    pub members: Mutex<Vec<Arc<Member>>>,
}

pub(super) struct InputData {
    pub shape: Arc<ShapeData>,
    /// Whether it is one particular buffer, and so no argument.
    pub embedded: bool,
    pub binding: Mutex<Option<Binding>>,
    pub schedule: Watched<FuncSchedule>,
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

impl Member {
    pub fn new(symbol: Symbol, location: Location) -> Self {
        Self {
            symbol,
            location,
            declared_types: None,
            declared_rank: None,
            state: Mutex::default(),
            outputs: OnceLock::new(),
            schedule: Watched::default(),
        }
    }
}

impl Family {
    /// The family of the input that `symbol` calls, or whose shape it is a field of.
    pub fn of_input(symbol: &Symbol) -> Option<Arc<Self>> {
        owner_of::<Self>(symbol).filter(|family| family.has_input(symbol))
    }

    fn has_input(&self, symbol: &Symbol) -> bool {
        self.input.as_ref().is_some_and(|input| input.shape.has(symbol))
    }

    pub fn member(&self, id: u64) -> Option<Arc<Member>> {
        lock(&self.members).iter().find(|member| member.symbol.id() == id).cloned()
    }

    pub fn owns(self: &Arc<Self>, symbol: &Symbol) -> bool {
        owner_of::<Self>(symbol).is_some_and(|family| Arc::ptr_eq(&family, self))
    }

    /// `symbol` with this family as its owner, if it stands for a member, the input or a field of its shape.
    pub fn adopt(self: &Arc<Self>, symbol: &Symbol) -> Option<Symbol> {
        let is_ours = self.member(symbol.id()).is_some() || self.has_input(symbol);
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

//! What passes can still know of the Funcs behind buffers, once the plan has become a loop nest.

use kallitype_ir::{Error, Location, Symbol};
use kallitype_lang::plan::FuncId;
use rustc_hash::FxHashMap;

/// The Funcs that are not inlined, in the plan's order.
#[derive(Default)]
pub struct Funcs {
    all: Vec<ComputedFunc>,
    /// The position in `all` of each buffer's Func.
    positions: FxHashMap<Symbol, usize>,
}

pub struct ComputedFunc {
    pub id: FuncId,
    pub name: String,
    pub location: Location,
    /// One for each value.
    pub buffers: Vec<Symbol>,
    /// Whether its pure definition writes every element.
    pub writes_every_element: bool,
    pub ring: Option<Ring>,
}

/// What `ring_buffer` asks of a Func.
pub struct Ring {
    /// If that is a constant.
    pub slots: Option<i64>,
    /// Whether the Func is stored outside the loop that it is computed in, so that iterations may share values.
    pub may_slide: bool,
}

impl Funcs {
    pub fn push(&mut self, func: ComputedFunc) {
        for buffer in &func.buffers {
            self.positions.insert(buffer.clone(), self.all.len());
        }
        self.all.push(func);
    }

    /// Says that a pass has put the buffer `new` in the place of `old`.
    pub fn add_stand_in(&mut self, new: &Symbol, old: &Symbol) {
        self.positions.extend(self.position_of(old).map(|position| (new.clone(), position)));
    }

    pub fn all(&self) -> &[ComputedFunc] {
        &self.all
    }

    /// The position in [`Funcs::all`] of a buffer's Func. Inputs have none, and nor do the buffers that passes make.
    pub fn position_of(&self, buffer: &Symbol) -> Option<usize> {
        self.positions.get(buffer).copied()
    }

    pub fn owner_of(&self, buffer: &Symbol) -> Option<&ComputedFunc> {
        Some(&self.all[self.position_of(buffer)?])
    }

    pub fn ids_by_buffer(&self) -> FxHashMap<Symbol, FuncId> {
        self.positions.iter().map(|(buffer, position)| (buffer.clone(), self.all[*position].id)).collect()
    }

    /// Points an error that has no line yet at the Func of `buffer`.
    pub fn blame(&self, buffer: &Symbol, error: Error) -> Error {
        match self.owner_of(buffer) {
            Some(func) => error.at(&func.location),
            None => error,
        }
    }
}

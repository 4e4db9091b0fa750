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
}

impl Funcs {
    pub fn push(&mut self, func: ComputedFunc) {
        for buffer in &func.buffers {
            self.positions.insert(buffer.clone(), self.all.len());
        }
        self.all.push(func);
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

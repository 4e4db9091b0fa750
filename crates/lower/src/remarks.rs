//! Collects the remarks of optimisations that give up, and knows which of the user's lines each loop comes from.
//!
//! A remark is for a schedule that does not get what it asks for. What is slow by design, such as the scalar border of
//! a vectorised loop, gets none.

use kallitype_ir::{Error, Location, Remark, RemarkKind, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Remarks {
    /// With repeats, since each copy of a loop is optimised by itself.
    made: Vec<Remark>,
    /// By the variable of the loop.
    origins: FxHashMap<Symbol, LoopOrigin>,
}

/// Where a loop of the schedule comes from.
#[derive(Clone)]
pub struct LoopOrigin {
    pub func: Symbol,
    /// The definition that it runs over.
    pub definition: Location,
    /// The directive that made it vectorised or parallel, if any did.
    pub directive: Option<Location>,
}

/// Why an optimisation gave up, and what would help.
pub struct Explanation {
    pub reason: String,
    pub advice: String,
}

impl Explanation {
    pub fn new(reason: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { reason: reason.into(), advice: advice.into() }
    }
}

impl Remarks {
    pub fn declare_loop(&mut self, var: &Symbol, origin: LoopOrigin) {
        self.origins.insert(var.clone(), origin);
    }

    /// Says that the loop over `old` now runs over `new`.
    pub fn rename_loop(&mut self, old: &Symbol, new: &Symbol) {
        if let Some(origin) = self.origins.get(old) {
            self.declare_loop(new, origin.clone());
        }
    }

    pub fn push(&mut self, remark: Remark) {
        self.made.push(remark);
    }

    pub fn add(&mut self, kind: RemarkKind, func: &Symbol, location: &Location, explanation: Explanation) {
        let Explanation { reason, advice } = explanation;
        self.push(Remark { kind, func: func.name().to_owned(), location: location.clone(), reason, advice });
    }

    /// Adds a remark at the directive that gave the loop over `var` its kind.
    pub fn add_at_directive(&mut self, kind: RemarkKind, var: &Symbol, explanation: Explanation) {
        if let Some(origin) = self.origins.get(var).cloned() {
            self.add(kind, &origin.func, &origin.directive.unwrap_or(origin.definition), explanation);
        }
    }

    /// Adds a remark at the definition that the loop over `var` runs over.
    pub fn add_at_definition(&mut self, kind: RemarkKind, var: &Symbol, explanation: Explanation) {
        if let Some(origin) = self.origins.get(var).cloned() {
            self.add(kind, &origin.func, &origin.definition, explanation);
        }
    }

    /// Points an error at the definition that the loop over `var` runs over.
    pub fn blame(&self, var: &Symbol, error: Error) -> Error {
        self.origins.get(var).into_iter().fold(error, |error, origin| error.at(&origin.definition))
    }

    /// A point that [`Remarks::rewind`] can go back to.
    pub fn mark(&self) -> usize {
        self.made.len()
    }

    /// Forgets the remarks about an attempt whose code is thrown away.
    pub fn rewind(&mut self, mark: usize) {
        self.made.truncate(mark);
    }

    /// Each remark once, in the order that they were first made.
    pub fn into_distinct(mut self) -> Vec<Remark> {
        let mut seen = FxHashSet::default();
        self.made.retain(|remark| seen.insert(remark.to_string()));
        self.made
    }
}

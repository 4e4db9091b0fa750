//! Identities of variables, Funcs and buffers. Two symbols are the same when their ids are; names are labels.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The front-end object that a symbol stands for, kept alive by every expression that mentions it.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Ids below this belong to one compilation, so that its output does not depend on what the process did before.
const FIRST_GLOBAL_ID: u64 = 1 << 32;

#[derive(Clone)]
pub struct Symbol(Arc<Entry>);

struct Entry {
    id: u64,
    name: Box<str>,
    owner: Option<Owner>,
}

impl Symbol {
    /// A symbol unlike any other in the process.
    pub fn unique(name: &str) -> Self {
        Self::with_id(Self::unique_id(), name)
    }

    /// Reserves an id unlike any other in the process.
    pub fn unique_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(FIRST_GLOBAL_ID);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// The symbol for an id from [`Symbol::unique_id`].
    pub fn with_id(id: u64, name: &str) -> Self {
        Self(Arc::new(Entry { id, name: name.into(), owner: None }))
    }

    /// The same symbol, keeping `owner` alive instead.
    pub fn with_owner(&self, owner: Option<Owner>) -> Self {
        Self(Arc::new(Entry { id: self.0.id, name: self.0.name.clone(), owner }))
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn owner(&self) -> Option<&Owner> {
        self.0.owner.as_ref()
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Symbol {}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id());
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.name(), self.id())
    }
}

/// Numbers the symbols of one compilation in the order they are made.
#[derive(Debug, Default)]
pub struct Symbols {
    made: u64,
}

impl Symbols {
    pub fn fresh(&mut self, name: &str) -> Symbol {
        self.made += 1;
        Symbol::with_id(self.made, name)
    }
}

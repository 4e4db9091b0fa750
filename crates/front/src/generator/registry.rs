//! Generators by name.

use std::collections::BTreeMap;

use kallitype_ir::{Result, error};

/// For each name, whatever a binding makes an instance from.
pub struct Registry<Factory>(BTreeMap<String, Entry<Factory>>);

struct Entry<Factory> {
    /// The full name of the class.
    class: String,
    factory: Factory,
}

impl<Factory> Default for Registry<Factory> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Factory> Registry<Factory> {
    /// The same class may be defined again, as a notebook's cell is when it is run twice.
    pub fn register(&mut self, name: &str, class: &str, factory: Factory) -> Result<()> {
        if let Some(owner) = self.0.get(name)
            && owner.class != class
        {
            return Err(error!(Argument, "the name {name} already belongs to the generator {}", owner.class));
        }
        self.0.insert(name.into(), Entry { class: class.into(), factory });
        Ok(())
    }

    pub fn find(&self, name: &str) -> Result<&Factory> {
        let unknown = || error!(Argument, "no generator is named {name}; there are: {}", self.names());
        Ok(&self.0.get(name).ok_or_else(unknown)?.factory)
    }

    /// For a message.
    pub fn names(&self) -> String {
        if self.0.is_empty() { "none".into() } else { Vec::from_iter(self.0.keys().cloned()).join(", ") }
    }
}

//! Pure variables, which also name loops in schedules.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};

use kallitype_ir::{Expr, Result, Symbol, Type, error};
use rustc_hash::FxHashMap;

use super::limits::MAX_RANK;
use crate::ops::Operand;
use crate::watch::lock;

/// A pure variable. Two are the same when their ids are.
#[derive(Clone, Copy)]
pub struct Var {
    id: u64,
    /// Empty for an anonymous variable, so that making one leaves nothing behind.
    label: &'static str,
}

/// Each label, with the id of the variable that [`Var::named`] gives for it.
static LABELS: LazyLock<Mutex<FxHashMap<&'static str, u64>>> = LazyLock::new(Mutex::default);

static IMPLICIT: LazyLock<[Var; MAX_RANK]> =
    LazyLock::new(|| std::array::from_fn(|index| Var::named(&format!("_{index}"))));

impl Var {
    /// A variable unlike any other, whatever its label. An empty label is replaced by a numbered one.
    pub fn new(label: &str) -> Self {
        Self { id: Symbol::unique_id(), ..Self::named(label) }
    }

    /// The one variable that everyone who asks for `name` gets, as in Halide.
    pub fn named(name: &str) -> Self {
        let mut labels = lock(&LABELS);
        if let Some((&label, &id)) = labels.get_key_value(name) {
            return Self { id, label };
        }
        let var = Self { id: Symbol::unique_id(), label: String::leak(name.into()) };
        labels.insert(var.label, var.id);
        var
    }

    /// The variable that `symbol` stands for, such as one of a Func's arguments.
    pub fn from_symbol(symbol: &Symbol) -> Self {
        let anonymous = Self { id: symbol.id(), label: "" };
        if symbol.name() == anonymous.to_string() {
            anonymous
        } else {
            Self { id: symbol.id(), ..Self::named(symbol.name()) }
        }
    }

    /// Whether `symbol` is the variable that [`Var::named`] gives for its label.
    pub fn is_named(symbol: &Symbol) -> bool {
        lock(&LABELS).get(symbol.name()) == Some(&symbol.id())
    }

    /// `_0`, `_1` and so on, which [`Var::placeholder`] expands to.
    pub fn implicit(index: usize) -> Result<Self> {
        IMPLICIT.get(index).copied().ok_or_else(|| error!(Limit, "there are only {MAX_RANK} implicit variables"))
    }

    /// The first `count` implicit variables, for a rank that has been checked.
    pub fn implicits(count: usize) -> &'static [Self] {
        &IMPLICIT[..count]
    }

    /// `_`, which stands for as many implicit variables as a call or definition lacks.
    pub fn placeholder() -> Self {
        static PLACEHOLDER: LazyLock<Var> = LazyLock::new(|| Var::named("_"));
        *PLACEHOLDER
    }

    /// The loop of extent one around all the others of a stage.
    pub fn outermost() -> Self {
        static OUTERMOST: LazyLock<Var> = LazyLock::new(|| Var::named("__outermost"));
        *OUTERMOST
    }

    pub fn implicit_index(self) -> Option<usize> {
        implicit_index(self.id)
    }

    pub fn id(self) -> u64 {
        self.id
    }

    pub fn name(self) -> String {
        self.to_string()
    }

    pub fn symbol(self) -> Symbol {
        Symbol::with_id(self.id, &self.name())
    }

    pub fn expr(self) -> Expr {
        Expr::var(Type::I32, &self.symbol())
    }
}

pub(super) fn implicit_index(id: u64) -> Option<usize> {
    IMPLICIT.iter().position(|var| var.id == id)
}

impl From<Var> for Operand {
    fn from(var: Var) -> Self {
        Self::Expr(var.expr())
    }
}

impl PartialEq for Var {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Var {}

impl Hash for Var {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id);
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.label.is_empty() { write!(f, "v{}", self.id as u32) } else { f.write_str(self.label) }
    }
}

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

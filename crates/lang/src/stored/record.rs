//! What a saved pipeline is a list of.

use kallitype_ir::{Constraint, Expr, Location, Op, Symbol, Type, Value};

use crate::algorithm::Iteration;
use crate::ops::TargetQuery;
use crate::plan::{External, Requirement};
use crate::schedule::Applied;

/// One step in building a pipeline. Those up to `Domain` add symbols to the table, and `Node` adds an expression.
pub(super) enum Record {
    /// A pure variable or the name of a loop. A `named` one is that of `Var::named`.
    Variable {
        label: String,
        named: bool,
    },
    Query(TargetQuery),
    StepIndex,
    Param {
        name: String,
        ty: Type,
        range: (Option<Value>, Option<Value>),
        estimate: Option<Value>,
        value: Option<Value>,
        location: Location,
    },
    /// Adds the input, and then the min, extent and stride of each dimension.
    Input {
        name: String,
        ty: Type,
        rank: usize,
        contents: Option<Contents>,
        location: Location,
    },
    Func {
        name: String,
        types: Vec<Type>,
        rank: usize,
        location: Location,
    },
    /// A Func that a later directive makes.
    Derived {
        name: String,
    },
    /// Adds symbols as `Input` does, for each of the Func's output buffers.
    Output {
        func: Symbol,
    },
    /// Adds a variable for each range.
    Domain {
        name: String,
        ranges: Vec<(Expr, Expr)>,
    },
    Node {
        ty: Type,
        op: Op,
        strict: bool,
        args: Vec<Expr>,
    },
    /// A domain is named by its first variable.
    Restrict {
        domain: Symbol,
        condition: Expr,
    },
    Define {
        func: Symbol,
        domain: Option<Symbol>,
        site: Vec<Expr>,
        values: Vec<Expr>,
        location: Location,
    },
    DefineExtern {
        func: Symbol,
        external: External,
        args: Vec<Symbol>,
        location: Location,
    },
    /// Follows the definition of a result.
    EndIteration {
        func: Symbol,
        iteration: Iteration,
    },
    Layout {
        buffer: Symbol,
        constraints: Vec<Constraint>,
        alignment: u32,
        estimates: Vec<Option<(i64, i64)>>,
    },
    Schedule {
        of: Symbol,
        applied: Applied,
    },
    /// The last record.
    Pipeline {
        outputs: Vec<Symbol>,
        requirements: Vec<Requirement>,
    },
}

/// The values of a buffer that an algorithm names directly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// The min and extent of each dimension.
    pub region: Vec<(i32, i32)>,
    /// Dense and little-endian, with dimension 0 innermost.
    pub bytes: Vec<u8>,
}

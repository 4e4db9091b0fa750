//! Algorithms: the handles that users define Funcs with, the rules of definitions, and pipelines.
//!
//! Expressions are plain [`Expr`](kallitype_ir::Expr)s. The owner of a symbol keeps what it stands for alive, so a
//! pipeline finds its parts by walking. An expression that is stored inside an object loses the owners that would
//! lead back to that object; nothing here forms a reference cycle.

mod body;
mod coordinates;
mod define;
mod domain;
mod extrema;
mod family;
mod foreign_type;
mod func;
mod input;
mod limits;
mod mentions;
mod param;
mod pipeline;
mod shape;
mod shape_data;
mod symbols;
mod uniform;
mod var;
mod weak;

pub use body::Body;
pub(crate) use body::calls_in;
pub use define::Accumulate;
pub use domain::{RDom, RVar};
pub use family::Binding;
pub use foreign_type::{ForeignType, Record, RecordKeyword};
pub use func::Func;
pub use input::{Input, WeakInput};
pub use limits::{MAX_NODES, MAX_RANK};
pub(crate) use mentions::Mentions;
pub use param::Param;
pub use pipeline::{Arguments, InputEntry, Node, Pipeline};
pub use shape::Shape;
pub(crate) use symbols::owner_of;
pub use uniform::check_uniform;
pub use var::Var;
pub(crate) use weak::WeakFunc;

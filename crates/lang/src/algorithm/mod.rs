//! Algorithms: the handles that users define Funcs with, the rules of definitions, and pipelines.
//!
//! Expressions are plain [`Expr`](kallitype_ir::Expr)s. The owner of a symbol keeps what it stands for alive, so a
//! pipeline finds its parts by walking. An expression that is stored inside an object loses the owners that would
//! lead back to that object; nothing here forms a reference cycle.

mod body;
mod coordinates;
mod copy;
mod define;
mod domain;
mod extrema;
mod family;
mod foreign_type;
mod func;
mod input;
mod iteration;
mod limits;
mod mentions;
mod param;
mod pipeline;
mod shape;
mod shape_data;
mod symbols;
mod uniform;
pub mod untyped;
mod var;
mod weak;

pub use body::Body;
pub use body::calls_in;
pub use copy::Replacements;
pub use define::Accumulate;
pub use domain::{RDom, RVar};
pub use family::Binding;
pub use foreign_type::{ForeignType, Record, RecordKeyword};
pub use func::Func;
pub use input::{Input, WeakInput};
pub use iteration::{Iteration, State, Step, is_step_index, new_step_index};
pub(crate) use iteration::{Vertex, find_steps, indices_in, is_last_step, new_last_step};
pub use limits::{MAX_NODES, MAX_RANK};
pub(crate) use mentions::Mentions;
pub use param::Param;
pub use pipeline::{Arguments, InputEntry, Node, Pipeline};
pub use shape::Shape;
pub(crate) use symbols::owner_of;
pub use uniform::check_uniform;
pub(crate) use uniform::{check_uniform_in_a_step, is_uniform};
pub use var::Var;
pub(crate) use weak::WeakFunc;

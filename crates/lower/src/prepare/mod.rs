//! Restates each definition for lowering: with inlined Funcs expanded, coordinates as indices, and local symbols.
//!
//! Bounds inference asks where a definition reads once for each loop around it. So that it never has to walk the
//! values again, each definition is also summarised as the coordinates that it touches.
//!
//! ```text
//! edge[x] = in[clamp(x, 0, last)]        (inlined)
//! out[x] = edge[x - 1] + edge[x + 1]
//! ```
//!
//! becomes
//!
//! ```text
//! out[x] = in[max(min(x - 1, last), 0)] + in[max(min(x + 1, last), 0)]
//! reads in at { max(min(x - 1, last), 0), max(min(x + 1, last), 0) }, writes out at { x }
//! ```

mod access;
mod algorithm;
mod arguments;
mod coordinates;
mod external;
mod footprint;
mod inline;
mod overflow;
mod predicates;
mod reaches;
mod relevance;
mod rounding;
mod translate;
mod undef;
mod values;

use kallitype_ir::{Expr, Result, Traits};
use kallitype_lang::plan::{FuncId, Plan};

pub use self::access::{Access, SourceId};
pub use self::algorithm::{Algorithm, Definition, Iteration};
use self::arguments::Arguments;
pub use self::coordinates::{as_condition, to_index};
pub use self::footprint::limits_of;
pub use self::reaches::Reaches;
pub use self::relevance::conditions_of_reads;
pub use self::undef::{UndefSplitter, covers};
use crate::context::Context;
use crate::funcs::{ComputedFunc, Ring};

/// Also gives the context its arguments and its Funcs.
pub fn prepare(cx: &mut Context, plan: &Plan) -> Result<Algorithm> {
    let arguments = Arguments::declare(cx, plan);
    let algorithm = translate::translate(cx, plan, arguments)?;
    for (id, (func, source)) in plan.funcs.iter().zip(&algorithm.sources).enumerate() {
        if func.inlined {
            continue;
        }
        let is_total = |pure: &Definition| !pure.values.iter().any(|value| value.has(Traits::UNDEF));
        let ring = |slots: &Expr| Ring {
            slots: slots.fold().as_ref().unwrap_or(slots).as_i64(),
            may_slide: func.store_directive.is_some(),
        };
        cx.funcs.push(ComputedFunc {
            id: FuncId(id),
            name: func.symbol.name().to_owned(),
            location: func.location.clone(),
            buffers: source.buffers.clone(),
            writes_every_element: source.definitions.first().is_some_and(is_total),
            ring: func.ring_buffer.as_ref().map(ring),
        });
    }
    Ok(algorithm)
}

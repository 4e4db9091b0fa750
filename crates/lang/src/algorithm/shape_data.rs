//! What is known of the shape of one input or output buffer. [`Shape`](super::shape::Shape) is the handle to it.

use std::sync::Arc;

use kallitype_ir::{Constraint, Dimension, Expr, Field, Location, Symbol, Type};

use crate::watch::Watched;

const FIELDS: [Field; 3] = [Field::Min, Field::Extent, Field::Stride];

pub(super) struct ShapeData {
    pub symbol: Symbol,
    pub ty: Type,
    pub dims: Vec<Dimension>,
    pub location: Location,
    pub state: Watched<State>,
}

/// What the user has promised or estimated.
pub(super) struct State {
    /// For each dimension, in the order of `FIELDS`.
    pub constraints: Vec<[Option<Expr>; 3]>,
    pub estimates: Vec<Option<(i64, i64)>>,
    pub alignment: u32,
}

/// Owns the fields of every output. They mean something only in a pipeline that has the output, and so holds it.
pub(super) struct OutputField;

impl ShapeData {
    pub fn new(name: &str, ty: Type, rank: usize, location: Location) -> Arc<Self> {
        let symbol = Symbol::unique(name);
        let mut dims = Vec::new();
        let mut constraints = Vec::new();
        for dim in 0..rank {
            let field = |field: &str| Symbol::unique(&format!("{name}.{field}.{dim}"));
            dims.push(Dimension { min: field("min"), extent: field("extent"), stride: field("stride") });
            let stride = (dim == 0).then(|| Expr::int(Type::I32, 1));
            constraints.push([None, None, stride]);
        }
        let state = Watched::new(State { constraints, estimates: vec![None; rank], alignment: 0 });
        Arc::new(Self { symbol, ty, dims, location, state })
    }

    /// Whether `symbol` is the buffer or a field of its shape.
    pub fn has(&self, symbol: &Symbol) -> bool {
        self.symbol == *symbol || self.dims.iter().any(|dim| FIELDS.iter().any(|field| dim.field(*field) == symbol))
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn constraints(&self) -> Vec<Constraint> {
        let mut constraints = Vec::new();
        for (dim, values) in self.state.read().constraints.iter().enumerate() {
            for (field, value) in FIELDS.into_iter().zip(values) {
                if let Some(value) = value {
                    constraints.push(Constraint { dim, field, value: value.clone() });
                }
            }
        }
        constraints
    }
}

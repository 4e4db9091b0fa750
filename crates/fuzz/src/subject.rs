//! What a trial needs of a compiled pipeline, whether that was compiled just in time or ahead of time.

use std::sync::Arc;

use kallitype_engine::Executable;
use kallitype_ir::{Module, Result, Value};
use kallitype_runtime::{Dims, View};

/// A compiled pipeline.
pub(crate) trait Subject {
    fn module(&self) -> &Module;
    fn infer_bounds(&self, scalars: &[Value], views: &[Arc<View>]) -> Result<Vec<Dims>>;
    /// Each view lies inside its frame.
    fn run(&self, scalars: &[Value], views: &[Arc<View>], frames: &[Arc<View>]) -> Result<()>;
}

impl Subject for Executable {
    fn module(&self) -> &Module {
        self.module()
    }

    fn infer_bounds(&self, scalars: &[Value], views: &[Arc<View>]) -> Result<Vec<Dims>> {
        self.infer_bounds(scalars, views)
    }

    fn run(&self, scalars: &[Value], views: &[Arc<View>], _: &[Arc<View>]) -> Result<()> {
        self.run(scalars, views)
    }
}

//! The runtime, used as the engine uses it.

mod buffers;
mod coherence;
mod memory;
mod pretend;
mod threads;

use std::sync::Mutex;

use kallitype_runtime::{Buffer, View};

/// A buffer that holds 0, 1, 2 and so on.
fn ramp(extents: &[i32]) -> View {
    let values: Vec<i32> = (0..extents.iter().product()).collect();
    View::clone(&Buffer::from_slice(&values, extents).unwrap().view())
}

fn values(view: &View) -> Vec<i32> {
    view.to_vec().unwrap()
}

fn dim(min: i32, extent: i32, stride: i64) -> kallitype_runtime::Dim {
    kallitype_runtime::Dim { min, extent, stride }
}

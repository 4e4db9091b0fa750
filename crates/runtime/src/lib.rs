//! What a compiled pipeline needs while it runs: buffers, devices, threads and memory. It knows no compiler crate.
//!
//! A [`Buffer`] is a handle to a [`View`], which is a window on a [`Storage`]. The storage has the memory on the host,
//! and its `coherence` says which [`Device`] has newer values of which `region`.

// The device that the tests pretend with is written against the public names.
#[cfg(test)]
extern crate self as kallitype_runtime;

mod allocation;
mod block;
mod buffer;
mod coherence;
mod contents;
mod copy;
mod device;
mod element;
mod error;
mod fork;
mod handoff;
mod overlap;
mod owner;
mod packing;
mod pool;
mod process;
mod region;
mod registry;
mod reshape;
mod residence;
mod scratch;
mod shape;
mod sharing;
mod spares;
mod storage;
mod streams;
mod transfer;
mod view;

pub use buffer::Buffer;
pub use coherence::{Access, Copies};
pub use device::{
    BufferArgument, Device, DeviceInfo, DeviceKind, DeviceMemory, Driver, Kernel, Launch, Limits, MemoryHandle,
    Resources, Rows, ScalarArgument, TensorMapArgument,
};
pub use element::{Element, ElementCode, ElementType};
pub use error::{Error, ErrorKind, Result};
pub use fork::{skip_exit_handlers_in_children, unforkable};
pub use handoff::Turns;
pub use overlap::may_overlap_itself;
pub use owner::Owner;
pub use packing::{faithful_layout, has_wide_gaps, tighter_layouts};
pub use pool::{Claims, on_this_thread, parallel_for, set_thread_count, thread_count};
pub use process::{PerProcess, lock};
pub use registry::{device_for, drivers, open_devices, register_driver};
pub use residence::{DeviceUse, Exposure, SharedMemory};
pub use scratch::{Scratch, cached_bytes, release_cached_memory};
pub use shape::{Dim, Dims, Strides, dense_dims, strides_of};
pub use sharing::{Sharer, Turn, streams_of};
pub use spares::Spares;
pub use storage::Storage;
pub use streams::{Streams, on_shortage, report_shortage};
pub use view::View;

//! What a compiled pipeline needs while it runs: buffers, devices, threads and memory. It knows no compiler crate.

// The device that the tests pretend with is written against the public names.
#[cfg(test)]
extern crate self as kallitype_runtime;

mod allocation;
mod block;
mod buffer;
mod coherence;
mod copy;
mod device;
mod element;
mod error;
mod overlap;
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
mod transfer;
mod unforkable;

pub use buffer::{Buffer, View};
pub use device::{
    BufferArgument, Device, DeviceInfo, DeviceKind, DeviceMemory, Driver, Kernel, Launch, Limits, MemoryHandle, Rows,
    ScalarArgument,
};
pub use element::{Element, ElementCode, ElementType};
pub use error::{Error, ErrorKind, Result};
pub use overlap::may_overlap_itself;
pub use packing::{faithful_layout, has_wide_gaps, tighter_layouts};
pub use pool::{Claims, on_this_thread, parallel_for, thread_count};
pub use process::{PerProcess, lock};
pub use registry::{device, drivers, open_devices, register_driver};
pub use residence::{Access, DeviceUse, Exposure, SharedMemory};
pub use scratch::{Scratch, cached_bytes, release_cached_memory};
pub use shape::{Dim, Dims, Strides, dense_dims, strides_of};
pub use sharing::{Sharer, Streams, Turn, Turns, on_shortage, report_shortage, streams_of};
pub use spares::Spares;
pub use storage::{Copies, Owner, Storage};
pub use unforkable::{skip_exit_handlers_in_children, unforkable};

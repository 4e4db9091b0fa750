//! What a compiled pipeline needs while it runs: buffers, devices, threads and memory. It knows no compiler crate.

mod block;
mod buffer;
mod copy;
mod device;
mod element;
mod error;
mod overlap;
mod pool;
mod process;
mod registry;
mod reshape;
mod scratch;
mod shape;
mod sharing;
mod spares;
mod storage;

pub use buffer::{Buffer, View};
pub use device::{
    BufferArgument, Device, DeviceInfo, DeviceKind, DeviceMemory, Driver, Kernel, Launch, Limits, MemoryHandle,
    ScalarArgument,
};
pub use element::{Element, ElementCode, ElementType};
pub use error::{Error, ErrorKind, Result};
pub use overlap::may_overlap_itself;
pub use pool::{Claims, on_this_thread, parallel_for, thread_count};
pub use process::{PerProcess, lock};
pub use registry::{device, drivers, open_devices, register_driver};
pub use scratch::{Scratch, cached_bytes, release_cached_memory};
pub use shape::{Dim, Dims, dense_dims};
pub use sharing::{Sharer, Streams, Turn, Turns, on_shortage, report_shortage, streams_of};
pub use spares::Spares;
pub use storage::{Access, Copies, Owner, Storage};

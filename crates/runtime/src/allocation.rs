//! Where the elements of a storage lie: all of them on the host, and a region of them in a device's allocation.

use std::ops::Range;
use std::sync::Arc;

use crate::copy::Axis;
use crate::region::Region;
use crate::shape::{Strides, span};
use crate::transfer::{self, Axes};
use crate::{BufferArgument, Device, DeviceMemory, Dim, Dims, Result, may_overlap_itself};

pub(crate) struct HostMemory {
    /// The element at the minimum coordinates.
    pub first: *mut u8,
    /// The shape that it was made with. Between those elements may lie another's memory.
    pub dims: Dims,
    pub element_bytes: usize,
    /// From the lowest element to the end of the highest.
    pub bytes: usize,
    /// Whether it belongs to the user, who can then reach it without a buffer.
    pub is_foreign: bool,
}

/// Where a kernel is to find a region.
pub(crate) struct Wanted<'a> {
    pub device: &'a Arc<dyn Device>,
    pub region: &'a Region,
    /// For each dimension of the storage, in elements.
    pub strides: Strides,
}

pub(crate) struct Allocation {
    memory: DeviceMemory,
    pub region: Region,
    pub strides: Strides,
    pub bytes: usize,
    /// From the start of the memory to the region's first element, in bytes.
    lead: usize,
}

impl HostMemory {
    pub fn new(first: *mut u8, dims: &[Dim], element_bytes: usize, is_foreign: bool) -> Self {
        Self { first, dims: dims.into(), element_bytes, bytes: span(dims, element_bytes).len(), is_foreign }
    }

    /// Whether writing one region can change the other, as it can anywhere in a broadcast array.
    pub fn may_share(&self, a: &Region, b: &Region) -> bool {
        a.meets(b) || may_overlap_itself(&self.dims)
    }

    fn address_of(&self, region: &Region) -> *mut u8 {
        let steps = region.0.iter().zip(&self.dims).map(|(range, dim)| i64::from(range.start) * dim.stride);
        self.first.wrapping_offset(steps.sum::<i64>() as isize * self.element_bytes as isize)
    }
}

impl Wanted<'_> {
    /// The bytes that it takes, counted from its first element.
    pub fn span(&self, host: &HostMemory) -> Range<isize> {
        span(&self.region.dims(&self.strides), host.element_bytes)
    }
}

impl Allocation {
    pub fn new(host: &HostMemory, wanted: &Wanted<'_>) -> Result<Self> {
        let span = wanted.span(host);
        Ok(Self {
            memory: DeviceMemory::new(wanted.device, span.len() as u64)?,
            region: wanted.region.clone(),
            strides: wanted.strides.clone(),
            bytes: span.len(),
            lead: span.start.unsigned_abs(),
        })
    }

    pub fn device(&self) -> &Arc<dyn Device> {
        self.memory.device()
    }

    pub fn is_on(&self, device: &Arc<dyn Device>) -> bool {
        Arc::ptr_eq(self.device(), device)
    }

    pub fn holds(&self, Wanted { device, region, strides }: &Wanted<'_>) -> bool {
        let steps_alike = |dim: usize| region.0[dim].len() == 1 || strides[dim] == self.strides[dim];
        self.is_on(device) && self.region.contains(region) && (0..strides.len()).all(steps_alike)
    }

    /// Where the first element of `part` is.
    pub fn place_of(&self, part: &Region, element_bytes: usize) -> BufferArgument {
        let mut elements = 0;
        for ((inner, outer), stride) in part.0.iter().zip(&self.region.0).zip(&self.strides) {
            elements += i64::from(inner.start - outer.start) * stride;
        }
        let offset = self.lead as i64 + elements * element_bytes as i64;
        BufferArgument { memory: self.memory.handle(), offset: offset as u64 }
    }

    pub fn upload(&self, host: &HostMemory) -> Result<()> {
        let axes = self.axes_to_host(host, &self.region).into_iter().map(Axis::reversed).collect();
        let from = host.address_of(&self.region);
        let to = self.place_of(&self.region, host.element_bytes);
        // SAFETY: the region is inside the host's memory, and this allocation was made to span it.
        unsafe { transfer::upload(&**self.device(), from, to, self.bytes, host.element_bytes, axes) }
    }

    /// Gives the number of bytes that left the device.
    pub fn download(&self, host: &HostMemory, part: &Region) -> Result<u64> {
        let from = self.place_of(part, host.element_bytes);
        let axes = self.axes_to_host(host, part);
        // SAFETY: the part is inside both. It was written on the device, so the host's memory is not read-only.
        unsafe { transfer::download(&**self.device(), from, host.address_of(part), host.element_bytes, axes) }
    }

    fn axes_to_host(&self, host: &HostMemory, part: &Region) -> Axes {
        let mut axes = Axes::new();
        for (here, there) in part.dims(&self.strides).iter().zip(&host.dims) {
            axes.push(Axis::new(here.extent, here.stride, there.stride, host.element_bytes));
        }
        axes
    }
}

//! Copies between the host and a device, each of which has a layout of its own. On the host they write only the
//! elements that are asked for, since what lies between those may be another's.

use smallvec::SmallVec;

use crate::block::Block;
use crate::copy::{Axis, copy};
use crate::{BufferArgument, Device, MemoryHandle, Result, Rows};

/// Crossing a gap of this many bytes costs less than starting a new row.
const NARROW_GAP: usize = 256;
/// Drivers count the distance between rows in 32 bits.
const MOST_PITCH: isize = i32::MAX as isize;

pub(crate) type Axes = SmallVec<[Axis; 8]>;

/// Fills `memory`, in which the element at `from` goes `to.offset` bytes in.
///
/// # Safety
/// All from the lowest element that `axes` reach at `from` to the highest can be read. `to` is a live allocation, and
/// the elements span its first `bytes`.
pub(crate) unsafe fn upload(
    device: &dyn Device,
    from: *const u8,
    to: BufferArgument,
    bytes: usize,
    element_bytes: usize,
    axes: Axes,
) -> Result<()> {
    let offset = to.offset as usize;
    if axes.iter().all(|axis| axis.extent == 1 || axis.from == axis.to) {
        // SAFETY: the two sides have one layout, so the span on the host has `bytes` too.
        return unsafe { device.upload(to.memory, std::slice::from_raw_parts(from.sub(offset), bytes)) };
    }
    let staging = Block::new(bytes as u64, true)?;
    // SAFETY: the block is ours alone, and has the device's layout.
    unsafe {
        copy(from, staging.start().add(offset), element_bytes, axes.into_iter());
        device.upload(to.memory, std::slice::from_raw_parts(staging.start(), bytes))
    }
}

/// Copies elements to the host, and gives the number of bytes that left the device.
///
/// # Safety
/// The elements that `axes` reach, of which there are some, are in a live allocation at `from`, and can be written
/// at `to`.
pub(crate) unsafe fn download(
    device: &dyn Device,
    from: BufferArgument,
    mut to: *mut u8,
    element_bytes: usize,
    mut axes: Axes,
) -> Result<u64> {
    // Walk upwards through the device's memory, from the innermost axis outwards.
    let mut offset = from.offset;
    axes.retain(|axis| axis.extent > 1);
    for axis in axes.iter_mut().filter(|axis| axis.from < 0) {
        let last = axis.extent as isize - 1;
        offset = offset.wrapping_add_signed((last * axis.from) as i64);
        to = to.wrapping_offset(last * axis.to);
        *axis = Axis { extent: axis.extent, from: -axis.from, to: -axis.to };
    }
    axes.sort_by_key(|axis| axis.from);

    let (sheet, outer) = Sheet::of(device, from.memory, element_bytes, &axes)?;
    // SAFETY: the sheets are the elements that the caller vouches for.
    unsafe { sheet.download_each(offset, to, outer)? };
    Ok(outer.iter().map(|axis| axis.extent as u64).product::<u64>() * sheet.bytes as u64)
}

/// What one call of the device fetches: evenly spaced rows, each of which has no wide gap.
struct Sheet<'a> {
    device: &'a dyn Device,
    memory: MemoryHandle,
    row_bytes: usize,
    pitch: usize,
    bytes: usize,
    element_bytes: usize,
    /// From the rows, laid end to end, to the host.
    axes: Axes,
    /// Where the rows go first, unless they are laid out just as on the host.
    staging: Option<Block>,
}

impl<'a> Sheet<'a> {
    /// The sheet that the first of `axes` make, and the axes that are left.
    fn of<'b>(
        device: &'a dyn Device,
        memory: MemoryHandle,
        element_bytes: usize,
        axes: &'b [Axis],
    ) -> Result<(Self, &'b [Axis])> {
        let mut inner = Axes::new();
        let mut row_bytes = element_bytes;
        let mut is_direct = true;
        for axis in axes {
            if axis.from as usize > row_bytes + NARROW_GAP.max(row_bytes / 4) {
                break;
            }
            is_direct &= axis.from == row_bytes as isize && axis.to == axis.from;
            row_bytes += axis.from as usize * (axis.extent - 1);
            inner.push(*axis);
        }
        let mut pitch = row_bytes;
        let mut bytes = row_bytes;
        if let Some(rows) = axes.get(inner.len()).filter(|axis| axis.from <= MOST_PITCH) {
            is_direct &= rows.to == row_bytes as isize;
            pitch = rows.from as usize;
            bytes *= rows.extent;
            inner.push(Axis { from: row_bytes as isize, ..*rows });
        }
        let staging = if is_direct { None } else { Some(Block::new(bytes as u64, true)?) };
        let outer = &axes[inner.len()..];
        Ok((Self { device, memory, row_bytes, pitch, bytes, element_bytes, axes: inner, staging }, outer))
    }

    /// # Safety
    /// As for [`download`], of a sheet at each place that `outer` reaches.
    unsafe fn download_each(&self, offset: u64, to: *mut u8, outer: &[Axis]) -> Result<()> {
        if let [inner @ .., axis] = outer {
            for step in 0..axis.extent as isize {
                let offset = offset + (step * axis.from) as u64;
                // SAFETY: each call gets a part of what the caller vouched for.
                unsafe { self.download_each(offset, to.offset(step * axis.to), inner)? };
            }
            return Ok(());
        }
        let rows = Rows { offset, bytes: self.row_bytes, pitch: self.pitch };
        let landing = self.staging.as_ref().map_or(to, Block::start);
        // SAFETY: with no staging block, every byte of the rows is one of the elements at `to`.
        unsafe {
            self.device.download_rows(self.memory, rows, std::slice::from_raw_parts_mut(landing, self.bytes))?;
            if self.staging.is_some() {
                copy(landing, to, self.element_bytes, self.axes.iter().copied());
            }
        }
        Ok(())
    }
}

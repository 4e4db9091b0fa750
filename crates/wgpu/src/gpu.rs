//! What a device shares with its kernels: wgpu's queue, copies through it, and the turning of its errors into results.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};

use kallitype_runtime::{Error, MemoryHandle, Result, Rows, failure, lock};
use wgpu::{BindingResource, Buffer, BufferUsages, ErrorFilter, Features};

use crate::batch::{Batch, Dispatch};

/// Copies are staged in pieces of this size, so that they need little memory beside the buffer's.
const PIECE_BYTES: usize = 64 << 20;
/// How many copies go in one submission.
const MOST_PIECES: usize = 4096;

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Held through [`Gpu::checked`]. That also keeps one thread's writes to the queue with its own submission.
    exclusive: Mutex<()>,
    /// The launches that have yet to be submitted. Each copy or wait submits them first.
    batch: Mutex<Batch>,
    /// Why, once the device is lost.
    lost: Arc<Mutex<Option<String>>>,
}

/// A stretch of a buffer, and where on the host it goes. wgpu copies only whole words, so it is padded at both ends.
struct Piece<'a> {
    start: u64,
    to: &'a mut [u8],
}

impl Piece<'_> {
    fn lead(&self) -> u64 {
        self.start % wgpu::COPY_BUFFER_ALIGNMENT
    }

    fn padded_bytes(&self) -> u64 {
        (self.lead() + self.to.len() as u64).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT)
    }
}

impl Gpu {
    pub fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features()
                & (Features::SHADER_INT64 | Features::SHADER_F64 | Features::SHADER_I16),
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) =
            pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| failed("starting", &error))?;
        let lost = Arc::new(Mutex::new(None));
        let note = lost.clone();
        device.set_device_lost_callback(move |_, reason| *lock(&note) = Some(reason));
        Ok(Self { batch: Mutex::new(Batch::new(&device)), device, queue, exclusive: Mutex::default(), lost })
    }

    pub fn is_lost(&self) -> bool {
        lock(&self.lost).is_some()
    }

    /// Runs `work` alone, and catches what wgpu would otherwise panic on.
    pub fn checked<T>(&self, doing: &str, work: impl FnOnce() -> T) -> Result<T> {
        let _exclusive = lock(&self.exclusive);
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let value = work();
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        match (errors.first(), &*lock(&self.lost)) {
            (_, Some(reason)) => Err(failure!(Device, "the GPU was lost while {doing}: {reason}")),
            (Some(wgpu::Error::OutOfMemory { .. }), _) => {
                Err(failure!(OutOfMemory, "the GPU ran out of memory while {doing}"))
            }
            (Some(error), _) => Err(failed(doing, error)),
            (None, None) => Ok(value),
        }
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    /// Queues the dispatch that `bind` makes, given where it will find `slots`.
    pub fn launch(&self, slots: &[u8], bind: impl FnOnce(BindingResource<'_>) -> Dispatch) -> Result<()> {
        self.checked("launching a kernel", || {
            if !lock(&self.batch).has_room_for(slots) {
                self.submit_launches();
            }
            let is_full = lock(&self.batch).add(slots, bind);
            if is_full {
                self.submit_launches();
            }
        })
    }

    fn submit_launches(&self) {
        lock(&self.batch).submit(&self.device, &self.queue);
    }

    fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) {
        self.submit_launches();
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()]);
    }

    /// Copies to the start of `buffer`, padded to a whole word.
    pub fn write(&self, buffer: &Buffer, from: &[u8]) -> Result<()> {
        const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;
        for (start, piece) in (0..).step_by(PIECE_BYTES).zip(from.chunks(PIECE_BYTES)) {
            if start > 0 {
                self.wait()?;
            }
            self.checked("copying to it", || {
                self.submit_launches();
                let (words, rest) = piece.split_at(piece.len() / WORD * WORD);
                self.queue.write_buffer(buffer, start, words);
                if !rest.is_empty() {
                    let mut last_word = [0; WORD];
                    last_word[..rest.len()].copy_from_slice(rest);
                    self.queue.write_buffer(buffer, start + words.len() as u64, &last_word);
                }
                self.queue.submit([]);
            })?;
        }
        Ok(())
    }

    /// Fills `to` from the start of `buffer`.
    pub fn read(&self, buffer: &Buffer, to: &mut [u8]) -> Result<()> {
        self.read_rows(buffer, Rows { offset: 0, bytes: to.len().max(1), pitch: to.len() }, to)
    }

    pub fn read_rows(&self, buffer: &Buffer, rows: Rows, to: &mut [u8]) -> Result<()> {
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        for (index, row) in to.chunks_mut(rows.bytes).enumerate() {
            for (start, to) in (rows.start_of(index)..).step_by(PIECE_BYTES).zip(row.chunks_mut(PIECE_BYTES)) {
                batch_bytes += to.len();
                batch.push(Piece { start, to });
                if batch_bytes >= PIECE_BYTES || batch.len() == MOST_PIECES {
                    self.read_pieces(buffer, std::mem::take(&mut batch))?;
                    batch_bytes = 0;
                }
            }
        }
        if batch.is_empty() { Ok(()) } else { self.read_pieces(buffer, batch) }
    }

    fn read_pieces(&self, buffer: &Buffer, pieces: Vec<Piece<'_>>) -> Result<()> {
        let doing = "copying from it";
        let (sender, mapped) = mpsc::channel();
        let staging = self.checked(doing, || {
            let size = pieces.iter().map(Piece::padded_bytes).sum();
            let staging = self.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            self.submit(|encoder| {
                let mut at = 0;
                for piece in &pieces {
                    encoder.copy_buffer_to_buffer(
                        buffer,
                        piece.start - piece.lead(),
                        &staging,
                        at,
                        piece.padded_bytes(),
                    );
                    at += piece.padded_bytes();
                }
            });
            staging.map_async(wgpu::MapMode::Read, .., move |result| {
                // Nobody listens if the copy has failed already.
                let _ = sender.send(result);
            });
            staging
        })?;
        self.wait()?;
        mapped.recv().map_err(|error| failed(doing, &error))?.map_err(|error| failed(doing, &error))?;
        let staged = staging.get_mapped_range(..).map_err(|error| failed(doing, &error))?;
        let mut at = 0;
        for piece in pieces {
            let first = (at + piece.lead()) as usize;
            at += piece.padded_bytes();
            piece.to.copy_from_slice(&staged[first..first + piece.to.len()]);
        }
        Ok(())
    }

    pub fn wait(&self) -> Result<()> {
        let doing = "waiting for its work";
        // No error scope catches the loss of a device here: wgpu panics.
        let poll = AssertUnwindSafe(|| {
            self.submit_launches();
            lock(&self.batch).note_idle();
            self.device.poll(wgpu::PollType::wait_indefinitely())
        });
        let status = self.checked(doing, || catch_unwind(poll))?.map_err(|_| failed(doing, &"it was lost"))?;
        status.map(drop).map_err(|error| failed(doing, &error))
    }
}

fn failed(doing: &str, error: &dyn std::fmt::Display) -> Error {
    failure!(Device, "the GPU failed while {doing}: {error}")
}

/// # Safety
/// The handle is from `allocate`, and is not freed while the result is in use.
pub unsafe fn buffer<'a>(handle: MemoryHandle) -> &'a Buffer {
    // SAFETY: such a handle is the address of a `Buffer`.
    unsafe { &*(handle.0 as *const Buffer) }
}

//! Launches that go to the GPU together. A submission costs the host as much time as a small kernel takes to run.

use wgpu::{BindGroup, BindingResource, Buffer, BufferBinding, BufferUsages, ComputePipeline};

const MOST_LAUNCHES: usize = 64;
/// For the scalars of all the launches. Every device can bind this much.
const SLOT_BYTES: usize = 64 << 10;

pub struct Dispatch {
    pub pipeline: ComputePipeline,
    pub bindings: BindGroup,
    pub blocks: [u32; 3],
}

pub struct Batch {
    dispatches: Vec<Dispatch>,
    /// What the dispatches will find in `uniforms`.
    slots: Vec<u8>,
    uniforms: Buffer,
    slot_alignment: usize,
    /// It is one while the GPU is idle, so that work starts at once, and doubles with each submission.
    full_size: usize,
}

impl Batch {
    pub fn new(device: &wgpu::Device) -> Self {
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let uniforms =
            wgpu::BufferDescriptor { label: None, size: SLOT_BYTES as u64, usage, mapped_at_creation: false };
        Self {
            dispatches: Vec::new(),
            slots: Vec::new(),
            uniforms: device.create_buffer(&uniforms),
            slot_alignment: device.limits().min_uniform_buffer_offset_alignment as usize,
            full_size: 1,
        }
    }

    pub fn has_room_for(&self, slots: &[u8]) -> bool {
        self.slots.len().next_multiple_of(self.slot_alignment) + slots.len() <= SLOT_BYTES
    }

    /// Adds the dispatch that `bind` makes, given where it will find `slots`. Tells whether the batch is then full.
    pub fn add(&mut self, slots: &[u8], bind: impl FnOnce(BindingResource<'_>) -> Dispatch) -> bool {
        let start = self.slots.len().next_multiple_of(self.slot_alignment);
        self.slots.resize(start, 0);
        self.slots.extend(slots);
        let size = wgpu::BufferSize::new(slots.len() as u64);
        let place = BufferBinding { buffer: &self.uniforms, offset: start as u64, size };
        self.dispatches.push(bind(BindingResource::Buffer(place)));
        self.dispatches.len() >= self.full_size
    }

    pub fn submit(&mut self, device: &wgpu::Device, queue: &wgpu::Queue) {
        if self.dispatches.is_empty() {
            return;
        }
        queue.write_buffer(&self.uniforms, 0, &self.slots);
        self.slots.clear();
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for Dispatch { pipeline, bindings, blocks: [x, y, z] } in self.dispatches.drain(..) {
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bindings, &[]);
            pass.dispatch_workgroups(x, y, z);
        }
        drop(pass);
        queue.submit([encoder.finish()]);
        self.full_size = MOST_LAUNCHES.min(2 * self.full_size);
    }

    pub fn note_idle(&mut self) {
        self.full_size = 1;
    }
}

//! A WGSL kernel. The shape of a block is part of a shader, so one is compiled for each shape that is launched.

use std::sync::{Arc, Mutex};

use kallitype_runtime::{DeviceKind, Error, Kernel, Launch, Result, failure, lock};
use wgpu::{BindGroupLayout, Buffer, BufferBindingType, BufferUsages, ComputePipeline};

use crate::gpu::{Gpu, buffer};

/// How many shapes of one kernel are kept.
const MOST_SHAPES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
struct BlockShape {
    threads: [u32; 3],
    shared_bytes: u64,
}

pub struct WgpuKernel {
    gpu: Arc<Gpu>,
    source: String,
    entry: String,
    has_alarm: bool,
    compiled: Mutex<Vec<Compiled>>,
}

#[derive(Clone)]
struct Compiled {
    shape: BlockShape,
    pipeline: ComputePipeline,
    layout: BindGroupLayout,
    slots: Buffer,
}

/// What completes a kernel's source.
///
/// Mesa's software devices allow a thread 65,535 iterations of all its loops together, and from then on end each loop
/// after one, in silence. With an `alarm` binding, a last loop of two iterations finds that out.
pub fn ending([x, y, z]: [u32; 3], shared_bytes: u64, alarm: Option<usize>) -> String {
    let words = shared_bytes.div_ceil(4).max(1);
    let after_loops = alarm.map_or("fn after_loops() {}".to_owned(), |binding| {
        format!(
            "@group(0) @binding({binding}) var<storage, read_write> alarm: u32;
            fn after_loops() {{
                var turns = 0u;
                while (turns < slots[0].x + 2u) {{ turns++; }}
                if ((turns | slots[0].x) < 2u) {{ alarm = 1u; }}
            }}"
        )
    });
    format!(
        "const THREADS_X = {x}u; const THREADS_Y = {y}u; const THREADS_Z = {z}u; const SHARED_WORDS = {words}u;
        {after_loops}"
    )
}

impl WgpuKernel {
    pub fn new(gpu: &Arc<Gpu>, kind: DeviceKind, source: &str, entry: &str) -> Self {
        let has_alarm = kind == DeviceKind::Cpu && source.contains("after_loops()");
        Self {
            gpu: gpu.clone(),
            source: source.to_owned(),
            entry: entry.to_owned(),
            has_alarm,
            compiled: Mutex::default(),
        }
    }

    fn storage_buffers(&self, launch: &Launch<'_>) -> usize {
        launch.buffers.len() + usize::from(self.has_alarm)
    }

    fn compiled(&self, launch: &Launch<'_>, slot_bytes: u64) -> Result<Compiled> {
        let shape = BlockShape { threads: launch.threads, shared_bytes: launch.shared_bytes };
        let mut compiled = lock(&self.compiled);
        if let Some(known) = compiled.iter().find(|known| known.shape == shape) {
            return Ok(known.clone());
        }
        let count = self.storage_buffers(launch);
        let most = self.gpu.device.limits().max_storage_buffers_per_shader_stage;
        if count > most as usize {
            return Err(failure!(
                Limit,
                "a kernel uses {count} buffers, but the device allows {most}; compute it in several stages"
            ));
        }
        let mut log = String::new();
        let new = self.gpu.checked("compiling", || self.compile(shape, count, slot_bytes, &mut log));
        let new = new.map_err(|error| Error { message: error.message + &log, ..error })?;
        if compiled.len() == MOST_SHAPES {
            compiled.remove(0);
        }
        compiled.push(new.clone());
        Ok(new)
    }

    /// The slots have binding zero, and the storage buffers those up to `last_binding`.
    fn compile(&self, shape: BlockShape, last_binding: usize, slot_bytes: u64, log: &mut String) -> Compiled {
        let device = &self.gpu.device;
        let ending = ending(shape.threads, shape.shared_bytes, self.has_alarm.then_some(last_binding));
        let source = wgpu::ShaderSource::Wgsl((self.source.clone() + &ending).into());
        let shader = wgpu::ShaderModuleDescriptor { label: None, source };
        // SAFETY: whoever launches a kernel vouches that it stays within its buffers. Its loops end, and it never
        // divides by zero.
        let module = unsafe { device.create_shader_module_trusted(shader, wgpu::ShaderRuntimeChecks::unchecked()) };
        log.extend(pollster::block_on(module.get_compilation_info()).messages.into_iter().map(|said| said.message));
        let entry = |binding| {
            let ty =
                if binding == 0 { BufferBindingType::Uniform } else { BufferBindingType::Storage { read_only: false } };
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
        };
        let entries: Vec<_> = (0..=last_binding as u32).map(entry).collect();
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some(&self.entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Compiled {
            shape,
            pipeline,
            layout,
            slots: self.gpu.buffer(slot_bytes, BufferUsages::UNIFORM | BufferUsages::COPY_DST),
        }
    }
}

/// The uniform buffer: a zero that the shader's compiler cannot see through, the first block, each buffer's offset, and
/// the scalars.
fn slot_bytes(launch: &Launch<'_>) -> Vec<u8> {
    let [x, y, z] = launch.first_block;
    let mut bytes = [0, x, y, z].map(u32::to_le_bytes).concat();
    for buffer in launch.buffers {
        bytes.extend(buffer.offset.to_le_bytes());
    }
    for scalar in launch.scalars {
        bytes.extend(scalar.bits.to_le_bytes());
    }
    bytes.resize(bytes.len().next_multiple_of(16), 0);
    bytes
}

impl Kernel for WgpuKernel {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let bytes = slot_bytes(launch);
        let Compiled { pipeline, layout, slots, .. } = self.compiled(launch, bytes.len() as u64)?;
        let new_alarm =
            || self.gpu.checked("allocating", || self.gpu.buffer(4, BufferUsages::STORAGE | BufferUsages::COPY_SRC));
        let alarm = self.has_alarm.then(new_alarm).transpose()?;
        // SAFETY: the caller vouches for the memory.
        let buffers = launch.buffers.iter().map(|argument| unsafe { buffer(argument.memory) });
        let bind =
            |(binding, buffer): (u32, _)| wgpu::BindGroupEntry { binding, resource: Buffer::as_entire_binding(buffer) };
        let entries: Vec<_> = (0..).zip([&slots].into_iter().chain(buffers).chain(&alarm)).map(bind).collect();
        self.gpu.checked("launching a kernel", || {
            let group = self.gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            });
            self.gpu.queue.write_buffer(&slots, 0, &bytes);
            self.gpu.submit(|encoder| {
                let [x, y, z] = launch.blocks;
                let mut pass = encoder.begin_compute_pass(&Default::default());
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &group, &[]);
                pass.dispatch_workgroups(x, y, z);
            });
        })?;
        let mut raised = [0];
        if let Some(alarm) = &alarm {
            self.gpu.read(alarm, &mut raised)?;
        }
        if raised != [0] {
            return Err(failure!(
                Limit,
                "a thread's loops take over 65535 turns in all, which this software device cannot run; spread the \
                 work over more threads"
            ));
        }
        Ok(())
    }
}

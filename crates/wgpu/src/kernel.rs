//! A WGSL kernel. The shape of a block is part of a shader, so one is compiled for each shape that is launched.

use std::sync::{Arc, Mutex};

use kallitype_runtime::{DeviceKind, Error, Kernel, Launch, Result, failure, lock};
use wgpu::{BindGroupLayout, BufferBindingType, BufferUsages, ComputePipeline};

use crate::batch::Dispatch;
use crate::gpu::{Gpu, buffer};

/// How many shapes of one kernel are kept.
const MOST_SHAPES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
struct Shape {
    threads: [u32; 3],
    shared_bytes: u64,
    /// Whether one allocation is behind a buffer that is written and one that is not. It must then be bound the same
    /// way for both.
    writes_an_input: bool,
}

pub struct WgpuKernel {
    gpu: Arc<Gpu>,
    source: String,
    entry: String,
    has_alarm: bool,
    /// For each buffer, whether the source declares it so.
    is_read_only: Vec<bool>,
    compiled: Mutex<Vec<Compiled>>,
}

#[derive(Clone)]
struct Compiled {
    shape: Shape,
    pipeline: ComputePipeline,
    layout: BindGroupLayout,
}

/// What completes a kernel's source.
///
/// Mesa's software devices allow a thread 65,535 iterations of all its loops together, and from then on end each loop
/// after one, in silence. With an `alarm` binding, a last loop of two iterations finds that out. Its count does not come
/// from a uniform, whose value lavapipe may compile in.
pub fn ending([x, y, z]: [u32; 3], shared_bytes: u64, alarm: Option<usize>) -> String {
    let words = shared_bytes.div_ceil(4).max(1);
    let after_loops = alarm.map_or("fn after_loops() {}".to_owned(), |binding| {
        format!(
            "@group(0) @binding({binding}) var<storage, read_write> alarm: u32;
            fn after_loops() {{
                let raised = alarm;
                var turns = 0u;
                while (turns < raised + 2u) {{ turns++; }}
                if ((turns | raised) < 2u) {{ alarm = 1u; }}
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
            is_read_only: source.split("var<storage, ").skip(1).map(|rest| rest.starts_with("read>")).collect(),
            compiled: Mutex::default(),
        }
    }

    fn storage_buffers(&self, launch: &Launch<'_>) -> usize {
        launch.buffers.len() + usize::from(self.has_alarm)
    }

    fn writes_an_input(&self, launch: &Launch<'_>) -> bool {
        let memory = |is_read_only: bool| {
            let buffers = launch.buffers.iter().zip(&self.is_read_only);
            buffers.filter(move |(_, declared)| **declared == is_read_only).map(|(buffer, _)| buffer.memory)
        };
        memory(false).any(|written| memory(true).any(|read| read == written))
    }

    fn compiled(&self, launch: &Launch<'_>) -> Result<Compiled> {
        let Launch { threads, shared_bytes, .. } = *launch;
        let shape = Shape { threads, shared_bytes, writes_an_input: self.writes_an_input(launch) };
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
        let new = self.gpu.checked("compiling", || self.compile(shape, count, &mut log));
        let new = new.map_err(|error| Error { message: error.message + &log, ..error })?;
        if compiled.len() == MOST_SHAPES {
            compiled.remove(0);
        }
        compiled.push(new.clone());
        Ok(new)
    }

    /// The slots have binding zero, and the storage buffers those up to `last_binding`.
    fn compile(&self, shape: Shape, last_binding: usize, log: &mut String) -> Compiled {
        let device = &self.gpu.device;
        let ending = ending(shape.threads, shape.shared_bytes, self.has_alarm.then_some(last_binding));
        let access = if shape.writes_an_input { "var<storage, read_write>" } else { "var<storage, read>" };
        let source = wgpu::ShaderSource::Wgsl((self.source.replace("var<storage, read>", access) + &ending).into());
        let shader = wgpu::ShaderModuleDescriptor { label: None, source };
        // SAFETY: whoever launches a kernel vouches that it stays within its buffers. Its loops end, and it never
        // divides by zero.
        let module = unsafe { device.create_shader_module_trusted(shader, wgpu::ShaderRuntimeChecks::unchecked()) };
        log.extend(pollster::block_on(module.get_compilation_info()).messages.into_iter().map(|said| said.message));
        let entry = |binding: u32| {
            let ty = (binding as usize).checked_sub(1).map_or(BufferBindingType::Uniform, |buffer| {
                let read_only = !shape.writes_an_input && self.is_read_only.get(buffer) == Some(&true);
                BufferBindingType::Storage { read_only }
            });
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
        Compiled { shape, pipeline, layout }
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
        let Compiled { pipeline, layout, .. } = self.compiled(launch)?;
        let new_alarm =
            || self.gpu.checked("allocating", || self.gpu.buffer(4, BufferUsages::STORAGE | BufferUsages::COPY_SRC));
        let alarm = self.has_alarm.then(new_alarm).transpose()?;
        // SAFETY: the caller vouches for the memory.
        let buffers = launch.buffers.iter().map(|argument| unsafe { buffer(argument.memory) });
        self.gpu.launch(&slot_bytes(launch), |slots| {
            let mut resources = vec![slots];
            for buffer in buffers.chain(&alarm) {
                resources.push(buffer.as_entire_binding());
            }
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let bindings = wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries };
            Dispatch { pipeline, bindings: self.gpu.device.create_bind_group(&bindings), blocks: launch.blocks }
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

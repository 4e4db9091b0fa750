//! Builds one-dimensional kernels, and runs them everywhere.

use std::sync::{Arc, LazyLock};

use kallitype_ir::{DeviceApi, Expr, Kernel, KernelBuffer, Op, Stmt, Symbol, Type, Value};
use kallitype_runtime::{BufferArgument, Device, DeviceMemory, Driver, Launch, ScalarArgument};
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

pub const THREADS: u32 = 32;

pub const TYPES: [Type; 13] = [
    Type::BOOL,
    Type::I8,
    Type::U8,
    Type::I16,
    Type::U16,
    Type::I32,
    Type::U32,
    Type::I64,
    Type::U64,
    Type::F16,
    Type::BF16,
    Type::F32,
    Type::F64,
];

/// In CI a device that is missing is a failure.
static DEVICES: LazyLock<Vec<(String, Arc<dyn Device>)>> = LazyLock::new(|| {
    let [vulkan, .., opengl] = kallitype_wgpu::Wgpu::all();
    let open = |driver: &dyn Driver| {
        let device = driver.open(0).inspect_err(|why| assert!(std::env::var_os("CI").is_none(), "{why}"));
        Some((driver.api().to_owned(), device.inspect_err(|why| eprintln!("skipped: {why}")).ok()?))
    };
    [&kallitype_opencl::OpenCl as &dyn Driver, &vulkan, &opengl].into_iter().filter_map(open).collect()
});

pub struct Test {
    pub kernel: Kernel,
    pub shared_bytes: u64,
    buffers: Vec<Vec<Value>>,
    scalars: Vec<Value>,
}

pub fn load(buffer: &Symbol, ty: Type, offset: &Expr) -> Expr {
    Expr::new(ty, Op::Load { buffer: buffer.clone(), align: 0 }, [offset.clone()])
}

pub fn plus(index: &Expr, constant: usize) -> Expr {
    Expr::binary(Op::Add, index, &Expr::index(constant as i64))
}

pub fn to_bytes(values: &[Value]) -> impl Iterator<Item = u8> {
    values.iter().flat_map(|value| value.to_slot().to_le_bytes().into_iter().take(value.ty().bytes()))
}

pub fn from_bytes(ty: Type, bytes: &[u8]) -> Vec<Value> {
    let slot = |bytes: &[u8]| bytes.iter().rfold(0, |slot, byte| slot << 8 | u64::from(*byte));
    bytes.chunks(ty.bytes()).map(|bytes| Value::from_slot(ty, slot(bytes))).collect()
}

impl Test {
    pub fn new() -> Self {
        let kernel = Kernel {
            tensor_maps: Vec::new(),
            label: "subject".to_owned(),
            api: DeviceApi::OpenCl,
            block_ids: ["x", "y", "z"].map(Symbol::unique),
            thread_ids: ["x", "y", "z"].map(Symbol::unique),
            threads: [THREADS, 1, 1].map(Some),
            buffers: Vec::new(),
            scalars: Vec::new(),
            shared: Vec::new(),
            body: Vec::new(),
        };
        Self { kernel, shared_bytes: 0, buffers: Vec::new(), scalars: Vec::new() }
    }

    pub fn thread(&self) -> Expr {
        Expr::var(Type::INDEX, &self.kernel.thread_ids[0])
    }

    /// The thread's place in the whole grid.
    pub fn position(&self) -> Expr {
        let block = Expr::var(Type::INDEX, &self.kernel.block_ids[0]);
        Expr::binary(Op::Add, &Expr::binary(Op::Mul, &block, &Expr::index(THREADS.into())), &self.thread())
    }

    pub fn buffer(&mut self, values: Vec<Value>, written: bool) -> Symbol {
        let symbol = Symbol::unique("*/ not a name");
        self.kernel.buffers.push(KernelBuffer { symbol: symbol.clone(), ty: values[0].ty(), written, align: 0 });
        self.buffers.push(values);
        symbol
    }

    pub fn scalar(&mut self, value: Value) -> Expr {
        let symbol = Symbol::unique("scalar");
        self.kernel.scalars.push((symbol.clone(), value.ty()));
        self.scalars.push(value);
        Expr::var(value.ty(), &symbol)
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.kernel.body.push(stmt);
    }

    /// Shows `check` the API and the buffers after a run, for each device that has the kernel's types.
    pub fn run(&self, blocks: u32, check: impl Fn(&str, &[Vec<Value>])) {
        self.kernel.verify().unwrap();
        self.translate();
        for (api, device) in DEVICES.iter() {
            let missing =
                |ty: &Type| device.info().missing_types.iter().any(|lacked| lacked.to_string() == ty.to_string());
            let missing: Vec<_> = TYPES.into_iter().filter(missing).collect();
            let source = match api.as_str() {
                "opencl" => kallitype_source::opencl(&["subject"], &[&self.kernel], &missing),
                _ => kallitype_source::wgsl("subject", &self.kernel, &missing, device.has_16_bit_memory()),
            };
            match source {
                Ok(source) => check(api, &self.launch(device, &source, blocks)),
                Err(refusal) => assert!(refusal.message.contains("64") && api != "opencl", "{api}: {refusal}"),
            }
        }
    }

    fn launch(&self, device: &Arc<dyn Device>, source: &str, blocks: u32) -> Vec<Vec<Value>> {
        // Each buffer starts some way into its memory, as a crop does.
        const OFFSET: usize = 16;
        let kernel = device.load(source, &["subject"]).unwrap_or_else(|error| panic!("{error}")).remove(0);
        let mut contents: Vec<Vec<u8>> =
            self.buffers.iter().map(|values| [0; OFFSET].into_iter().chain(to_bytes(values)).collect()).collect();
        let memory: Vec<_> =
            contents.iter().map(|bytes| DeviceMemory::new(device, bytes.len() as u64).unwrap()).collect();
        let buffers: Vec<_> =
            memory.iter().map(|memory| BufferArgument { memory: memory.handle(), offset: OFFSET as u64 }).collect();
        let scalar = |value: &Value| ScalarArgument { bits: value.to_slot(), bytes: value.ty().bytes() as u8 };
        let scalars: Vec<_> = self.scalars.iter().map(scalar).collect();
        // SAFETY: the memory is as large as the contents, and each test keeps its kernel within them.
        unsafe {
            for (to, from) in buffers.iter().zip(&contents) {
                device.upload(to.memory, from).unwrap();
            }
            for block in 0..blocks.min(2) {
                let first_block = [block, 0, 0];
                let blocks = [if block == 0 { 1 } else { blocks - 1 }, 1, 1];
                let threads = [THREADS, 1, 1];
                let shared_bytes = self.shared_bytes;
                let launch = Launch {
                    tensor_maps: &[],
                    first_block,
                    blocks,
                    threads,
                    shared_bytes,
                    buffers: &buffers,
                    scalars: &scalars,
                };
                kernel.launch(&launch).unwrap_or_else(|error| panic!("{error}"));
            }
            for (from, to) in buffers.iter().zip(&mut contents) {
                device.download(from.memory, to).unwrap();
            }
        }
        let values = |(bytes, buffer): (&Vec<u8>, &KernelBuffer)| from_bytes(buffer.ty, &bytes[OFFSET..]);
        contents.iter().zip(&self.kernel.buffers).map(values).collect()
    }

    /// Checks that the kernel also becomes Metal and HLSL, for which there is no device here.
    fn translate(&self) {
        let Ok(source) = kallitype_source::wgsl("subject", &self.kernel, &[Type::F64], false) else { return };
        let source = source + &kallitype_wgpu::ending([THREADS, 1, 1], self.shared_bytes, None);
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::SHADER_INT64).validate(&module).unwrap();
        let options = msl::Options { lang_version: (2, 3), ..Default::default() };
        let (_, metal) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
        let direct3d =
            hlsl::Writer::new(&mut String::new(), &options, &Default::default()).write(&module, &info, None).unwrap();
        assert!(metal.entry_point_names[0].is_ok() && direct3d.entry_point_names[0].is_ok());
    }
}

//! Builds modules by hand and runs them under a minimal context.

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::c_void;

use kallitype_ir::*;
use kallitype_llvm::{JitCode, compile_host};

pub const INTEGERS: [Type; 8] = [Type::I8, Type::U8, Type::I16, Type::U16, Type::I32, Type::U32, Type::I64, Type::U64];
pub const FLOATS: [Type; 4] = [Type::F16, Type::BF16, Type::F32, Type::F64];

/// The host, and each older instruction set that it can run.
pub fn targets() -> Vec<Target> {
    let host = Target::host();
    let bare = Target::new(host.arch, host.bits, host.os);
    let older = [Feature::Sse41, Feature::Avx2].into_iter().filter(|feature| host.has(*feature));
    let mut targets: Vec<_> = older.map(|feature| bare.with(feature)).collect();
    targets.retain(|target| target.vector_bytes() != host.vector_bytes());
    targets.extend([bare, host]);
    targets
}

/// Memory for elements of one type.
#[derive(Clone)]
pub struct Array {
    pub symbol: Symbol,
    pub ty: Type,
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn new(ty: Type, values: impl IntoIterator<Item = Value>) -> Self {
        let bytes = values.into_iter().flat_map(|value| value.to_slot().to_le_bytes().into_iter().take(ty.bytes()));
        Self { symbol: Symbol::unique("array"), ty, bytes: bytes.collect() }
    }

    pub fn zeros(ty: Type, len: usize) -> Self {
        Self { symbol: Symbol::unique("array"), ty, bytes: vec![0; len * ty.bytes()] }
    }

    pub fn of_ints(ty: Type, values: impl IntoIterator<Item = i64>) -> Self {
        Self::new(ty, values.into_iter().map(|value| Value::int(Type::I64, value).cast(ty)))
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.ty.bytes()
    }

    /// Its address, min, extent and stride, as a call passes them.
    pub fn slots(&mut self) -> [u64; 4] {
        [self.bytes.as_mut_ptr() as u64, 0, self.len() as u64, 1]
    }

    pub fn get(&self, index: usize) -> Value {
        let size = self.ty.bytes();
        let mut slot = [0; 8];
        slot[..size].copy_from_slice(&self.bytes[index * size..][..size]);
        Value::from_slot(self.ty, u64::from_le_bytes(slot))
    }

    pub fn ints(&self) -> Vec<i64> {
        (0..self.len()).map(|index| self.get(index).as_int() as i64).collect()
    }

    pub fn load(&self, offset: &Expr, lanes: u16) -> Expr {
        load(&self.symbol, self.ty.with_lanes(lanes), [offset.clone()])
    }

    pub fn store(&self, offset: &Expr, value: Expr) -> Stmt {
        store(&self.symbol, offset, value)
    }
}

pub fn load(buffer: &Symbol, ty: Type, args: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::new(ty, Op::Load { buffer: buffer.clone(), align: 0 }, args)
}

pub fn store(buffer: &Symbol, offset: &Expr, value: Expr) -> Stmt {
    Stmt::Store(Store::plain(buffer, vec![offset.clone()], value))
}

pub fn at(offset: i64) -> Expr {
    Expr::index(offset)
}

pub fn add(a: &Expr, b: &Expr) -> Expr {
    Expr::binary(Op::Add, a, b)
}

pub fn mul(a: &Expr, b: &Expr) -> Expr {
    Expr::binary(Op::Mul, a, b)
}

/// `op` of `a` and a constant.
pub fn with(op: Op, a: &Expr, b: i64) -> Expr {
    Expr::binary(op, a, &Expr::number(a.ty(), b))
}

pub fn lanes_of(ty: Type, values: &[i64]) -> Expr {
    Expr::new(ty.with_lanes(values.len() as u16), Op::Lanes(values.iter().map(|&value| value as u64).collect()), [])
}

pub fn repeat(kind: LoopKind, end: Expr, body: impl FnOnce(&Expr) -> Vec<Stmt>) -> Stmt {
    let var = Symbol::unique("i");
    let body = body(&Expr::var(Type::INDEX, &var));
    Stmt::For(Loop::new(&var, &at(0), &end, kind, body))
}

pub fn serial(end: Expr, body: impl FnOnce(&Expr) -> Vec<Stmt>) -> Stmt {
    repeat(LoopKind::Serial, end, body)
}

pub fn allocate(buffer: &Symbol, ty: Type, extents: Vec<Expr>, memory: Memory) -> Stmt {
    Stmt::Allocate(Allocation { buffer: buffer.clone(), ty, extents, memory })
}

pub fn module<'a>(target: &Target, arrays: impl IntoIterator<Item = &'a Array>, mut body: Vec<Stmt>) -> Module {
    // What is selected, and whether it is right, depends on this pass and the emitter together.
    kallitype_lower::cheapen_host_arithmetic(target, &mut body);
    let argument = |array: &Array| BufferArgument {
        symbol: array.symbol.clone(),
        ty: array.ty,
        is_output: false,
        dims: vec![Dimension {
            min: Symbol::unique("min"),
            extent: Symbol::unique("extent"),
            stride: Symbol::unique("stride"),
        }],
        constraints: Vec::new(),
        alignment: 0,
        required: None,
        location: Location::caller(),
    };
    let buffers = arrays.into_iter().map(argument).collect();
    Module {
        remarks: Vec::new(),
        target: target.clone(),
        scalars: vec![],
        buffers,
        queries: vec![],
        checks: vec![],
        body,
        kernels: vec![],
        services: vec![],
    }
}

type Task = unsafe extern "C" fn(*mut Context, i64, *const c_void) -> i32;

#[repr(C)]
pub struct Context {
    request: unsafe extern "C" fn(*mut Context, u32, *mut u64) -> i32,
    allocate: unsafe extern "C" fn(*mut Context, u64, u64) -> *mut u8,
    free: unsafe extern "C" fn(*mut Context, *mut u8),
    parallel_for: unsafe extern "C" fn(*mut Context, Task, i64, i64, *const c_void) -> i32,
    /// Never called, because `ticks` stays at `seen_ticks`.
    poll: usize,
    ticks: &'static u32,
    seen_ticks: u32,
    /// The bytes of every allocation asked for.
    pub sizes: Vec<u64>,
    pub frees: usize,
    /// The first two slots of every request.
    pub requests: Vec<[u64; 2]>,
    pub status: i32,
}

/// Every allocation gets this much, and a greater one fails.
const BLOCK: Layout = Layout::new::<Block>();
#[repr(align(64))]
struct Block(#[expect(dead_code)] [u8; 4096]);

impl Context {
    fn new() -> Self {
        /// Swaps the first two slots, and fails with the number of the service.
        unsafe extern "C" fn request(context: *mut Context, service: u32, slots: *mut u64) -> i32 {
            // SAFETY: generated code passes its own context, and the tests' requests have two slots.
            unsafe {
                (*context).requests.push([*slots, *slots.add(1)]);
                slots.swap(slots.add(1));
            }
            service as i32
        }
        unsafe extern "C" fn allocate(context: *mut Context, bytes: u64, _: u64) -> *mut u8 {
            // SAFETY: generated code passes its own context, and the layout is not empty.
            unsafe {
                (*context).sizes.push(bytes);
                if bytes <= BLOCK.size() as u64 { alloc(BLOCK) } else { std::ptr::null_mut() }
            }
        }
        unsafe extern "C" fn free(context: *mut Context, address: *mut u8) {
            // SAFETY: generated code passes its own context, and what `allocate` gave it.
            unsafe {
                (*context).frees += 1;
                dealloc(address, BLOCK);
            }
        }
        unsafe extern "C" fn parallel_for(
            _: *mut Context,
            task: Task,
            begin: i64,
            end: i64,
            closure: *const c_void,
        ) -> i32 {
            let closure = closure as usize;
            // SAFETY: the task gets a live context, and the closure that came with it.
            let run = move |index| unsafe { task(&mut Context::new(), index, closure as *const c_void) };
            std::thread::scope(|scope| {
                let threads: Vec<_> = (begin..end).map(|index| scope.spawn(move || run(index))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap_or(0)
            })
        }
        Self {
            request,
            allocate,
            free,
            parallel_for,
            poll: 0,
            ticks: &0,
            seen_ticks: 0,
            sizes: Vec::new(),
            frees: 0,
            requests: Vec::new(),
            status: 0,
        }
    }
}

pub fn call(code: &JitCode, arrays: &mut [&mut Array]) -> Context {
    let slots: Vec<_> = arrays.iter_mut().flat_map(|array| array.slots()).collect();
    let mut context = Context::new();
    // SAFETY: each test's statements stay inside its arrays.
    context.status = unsafe { code.entry()((&raw mut context).cast(), slots.as_ptr()) };
    context
}

pub fn run(target: &Target, arrays: &mut [&mut Array], body: Vec<Stmt>) -> Context {
    let module = module(target, arrays.iter().map(|array| &**array), body);
    call(&compile_host(&module).unwrap_or_else(|error| panic!("{error}")), arrays)
}

/// Applies each of the expressions that `build` makes from vectors of the `inputs`, and gives the results.
pub fn map(target: &Target, lanes: u16, inputs: &[Array], build: impl Fn(&[Expr]) -> Vec<Expr>) -> Vec<Array> {
    let mut inputs = inputs.to_vec();
    let mut outputs = Vec::new();
    let len = inputs[0].len();
    let width = usize::from(lanes);
    let body = serial(at(len.div_ceil(width) as i64), |step| {
        let offset = with(Op::Min, &with(Op::Mul, step, lanes.into()), (len - width) as i64);
        let results = build(&inputs.iter().map(|input| input.load(&offset, lanes)).collect::<Vec<_>>());
        outputs.extend(results.iter().map(|result| Array::zeros(result.ty().element(), len)));
        outputs.iter().zip(results).map(|(output, result)| output.store(&offset, result)).collect()
    });
    run(target, &mut inputs.iter_mut().chain(&mut outputs).collect::<Vec<_>>(), vec![body]);
    outputs
}

/// A seeded stream of bits.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }
}

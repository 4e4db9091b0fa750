//! Code that runs on a GPU.

use crate::{DeviceApi, Expr, Op, Stmt, Store, StoreMode, Symbol, TensorMap, Type};

/// A body that every thread of a grid of blocks runs. Its parameters are `buffers`, then `scalars`.
///
/// The grid can have up to `i32::MAX` blocks along each axis; a back end whose device allows fewer launches it in
/// parts. Barriers are only where every thread of a block reaches them.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// The stage that it computes, for messages.
    pub label: String,
    pub api: DeviceApi,
    /// `INDEX` variables for the block's place in the grid, counted from zero.
    pub block_ids: [Symbol; 3],
    /// `INDEX` variables for the thread's place in its block, counted from zero.
    pub thread_ids: [Symbol; 3],
    /// The size of a block along each axis where it is known before launch.
    pub threads: [Option<u32>; 3],
    pub buffers: Vec<KernelBuffer>,
    pub scalars: Vec<(Symbol, Type)>,
    pub shared: Vec<SharedBuffer>,
    /// Only the first form of a CUDA kernel can have any. They are its last parameters.
    pub tensor_maps: Vec<TensorMap>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelBuffer {
    pub symbol: Symbol,
    pub ty: Type,
    pub written: bool,
    /// What the address of the element at offset zero must be a multiple of, in bytes; zero for no demand.
    pub align: u16,
}

/// An array in the block's shared memory, whose total size is given at launch.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedBuffer {
    pub symbol: Symbol,
    pub ty: Type,
    /// Where it starts, in bytes: a multiple of 16, as a constant or one of the kernel's scalars.
    pub offset: Expr,
    /// The number of elements, as a constant or one of the kernel's scalars.
    pub len: Expr,
    /// Whether [copies](Kernel::async_copy_bytes) into it may arrive as late as the next [`Stmt::AwaitCopies`].
    pub is_async: bool,
}

impl Kernel {
    /// If `store` can copy from global to shared memory without passing through registers, the size of each piece.
    pub fn async_copy_bytes(&self, store: &Store) -> Option<u16> {
        let (Op::Load { buffer: source, align }, [offset]) = store.value.parts() else { return None };
        let ty = store.value.ty();
        let is_dense = store.mask.is_none() && !offset.ty().is_vector() && !store.index[0].ty().is_vector();
        let is_copy = store.mode == StoreMode::Plain
            && !ty.is_bool()
            && self.shared.iter().any(|shared| shared.symbol == store.buffer && shared.is_async)
            && self.buffers.iter().any(|global| global.symbol == *source && !global.written);
        let bytes = store.align.min(*align).clamp(ty.bytes() as u16, (ty.bytes() as u16) << ty.lanes.trailing_zeros());
        (is_copy && is_dense && bytes >= 4).then_some(bytes)
    }
}

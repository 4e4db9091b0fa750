//! Large constants, which go to LLVM as bytes. As text they would cost fifty times their size.

use std::sync::Arc;

use crate::api::{Api, Ref, c_string};
use crate::emit::{global, list};

/// Writing bitcode takes eight bytes for each byte of an array, so a constant is several arrays in a row.
const PART_BYTES: usize = 1 << 20;

/// Read-only data that only the other pieces of a [`Source`](crate::Source) can see.
#[derive(Clone, Hash)]
pub struct Constant {
    pub name: String,
    /// In the target's order.
    pub bytes: Arc<Vec<u8>>,
    pub alignment: u32,
}

impl Constant {
    /// Defines it as zeros, for [`Self::fill`] to replace.
    pub(crate) fn definition(&self) -> String {
        let parts = list(self.bytes.chunks(PART_BYTES).map(|part| format!("[{} x i8]", part.len())));
        let name = global(&self.name);
        let alignment = self.alignment;
        format!("{name} = hidden constant <{{ {parts} }}> zeroinitializer, align {alignment}\n")
    }

    /// Gives it its values. If its readers are in `module` too, that hides it from the linker.
    ///
    /// # Safety
    /// `module` must be a live module of `context` that this constant's unit is part of.
    pub(crate) unsafe fn fill(&self, api: &Api, context: Ref, module: Ref, has_readers: bool) {
        const PRIVATE: i32 = 9;
        const HAS_NO_TERMINATOR: i32 = 1;
        const IS_PACKED: i32 = 1;
        // SAFETY: LLVM copies the bytes, and the value has the type that `definition` gave the global.
        unsafe {
            let mut parts = Vec::new();
            for part in self.bytes.chunks(PART_BYTES) {
                parts.push((api.LLVMConstStringInContext2)(context, part.as_ptr(), part.len(), HAS_NO_TERMINATOR));
            }
            let value = (api.LLVMConstStructInContext)(context, parts.as_mut_ptr(), parts.len() as u32, IS_PACKED);
            let global = (api.LLVMGetNamedGlobal)(module, c_string(&self.name).as_ptr());
            (api.LLVMSetInitializer)(global, value);
            if has_readers {
                (api.LLVMSetLinkage)(global, PRIVATE);
            }
        }
    }
}

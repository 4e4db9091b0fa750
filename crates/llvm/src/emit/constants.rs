//! Keeps a function with very many constants quick to compile.
//!
//! LLVM searches its pool of constants for each new one, and then compares each load from the pool with all those that
//! it has hoisted out of the loop. Both are quadratic, so later constants are loaded where they are used.

use super::Emitter;
use super::value::Value;

/// Far more than there are registers to hoist them into.
const MOST_POOLED: usize = 512;

impl Emitter<'_> {
    /// A scalar `constant` that LLVM would put in its pool, or else the same value where LLVM cannot see it.
    pub(super) fn unpooled(&mut self, constant: Value) -> Value {
        if self.machine.is_gpu() || constant.ty.bits < 8 || !constant.is_constant() {
            return constant;
        }
        let ty = constant.ty;
        let text = constant.to_string();
        if self.pooled.len() < MOST_POOLED || self.pooled.contains(&text) {
            self.pooled.insert(text);
            return constant;
        }
        self.code.declarations.insert(format!("@\"{text}\" = private constant {text}"));
        self.code.here(ty, format!("load volatile {ty}, ptr @\"{text}\""))
    }
}

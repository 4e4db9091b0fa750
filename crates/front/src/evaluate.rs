//! The values of expressions that have no variables.

use kallitype_engine::{IntoCompilerError, scalar_type};
use kallitype_ir::{Result, Value};
use kallitype_lang::ops::Operand;

use crate::enums::Device;
use crate::{Caller, Func, Pipeline, target};

/// Compiles and runs them: on a GPU if they `may_use_gpu`, and `HL_JIT_TARGET` names one.
pub fn evaluate(operands: &[Operand], may_use_gpu: bool, caller: impl Caller) -> Result<Vec<Value>> {
    let func = Func::lambda(&[], operands, caller)?;
    if may_use_gpu && target::or_jit(None)?.default_gpu_api().is_some() {
        func.pure_stage().gpu_single_thread(Device::DefaultGpu, caller)?;
    }
    let mut values = Vec::new();
    for buffer in Pipeline::new(vec![func], caller).realize(&[], None, caller)? {
        let view = buffer.view();
        values.push(Value::from_slot(scalar_type(view.ty()), view.get_bits(&[]).lift()?));
    }
    Ok(values)
}

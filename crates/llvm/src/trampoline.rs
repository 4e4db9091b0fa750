//! Code that calls a C function whose signature is known only at run time.
//!
//! Rust cannot write such a call, but LLVM knows each platform's convention. For `(int8, float32, handle)` it is:
//!
//! ```c
//! int32_t kallitype_entry(void *function, const uint64_t *slots) {
//!     return ((int32_t (*)(int8_t, float, void *))function)(slots[0], float_from_bits(slots[1]), (void *)slots[2]);
//! }
//! ```

use kallitype_ir::{Code, Type};

use crate::emit::{ENTRY_NAME, Unit, list};
use crate::machine::Machine;

pub fn trampoline(parameters: &[Type], machine: &Machine) -> Unit {
    let status = machine.extension(32, true);
    let mut text = format!("define {status}i32 @{ENTRY_NAME}(ptr %function, ptr %slots) #0 {{\n");
    let mut arguments = Vec::new();
    for (index, &ty) in parameters.iter().enumerate() {
        let bits = u32::from(ty.bits);
        text += &format!("  %address{index} = getelementptr i64, ptr %slots, i64 {index}\n");
        text += &format!("  %bits{index} = load i64, ptr %address{index}, align 8\n");
        let narrow = if bits < 64 { "trunc" } else { "bitcast" };
        text += &format!("  %low{index} = {narrow} i64 %bits{index} to i{bits}\n");

        let c_type = c_type(ty);
        let convert = if ty.code == Code::Handle { "inttoptr" } else { "bitcast" };
        text += &format!("  %argument{index} = {convert} i{bits} %low{index} to {c_type}\n");
        let is_integer = !ty.is_float() && ty.code != Code::Handle;
        let extension = if is_integer { machine.extension(bits, ty.is_signed()) } else { "" };
        arguments.push(format!("{c_type} {extension}%argument{index}"));
    }
    text += &format!("  %status = call {status}i32 %function({})\n  ret i32 %status\n}}\n", list(arguments));
    text += &format!("attributes #0 = {{ nounwind {} }}\n", machine.attributes());
    Unit { text, passes: None, constant: None }
}

/// LLVM's name for the type that C passes a scalar as.
fn c_type(ty: Type) -> String {
    match (ty.code, ty.bits) {
        (Code::Handle, _) => "ptr".into(),
        (Code::BFloat, _) => "bfloat".into(),
        (Code::Float, 16) => "half".into(),
        (Code::Float, 32) => "float".into(),
        (Code::Float, _) => "double".into(),
        (_, bits) => format!("i{bits}"),
    }
}

//! The C interface: [`kallitype_front`] as functions of a shared library. `cpp/include` spells it as Halide's C++.
//!
//! Each function takes a `kallitype_caller` first. That tells the user's line, receives any error, and keeps the result
//! alive until `kallitype_end`:
//!
//! ```c
//! kallitype_caller caller = {__FILE__, __LINE__};
//! const kallitype_expr *x = kallitype_var(&caller, name);
//! if (caller.error) puts(caller.error); else kallitype_retain(x);
//! kallitype_end(&caller);
//! ```
//!
//! A function is written once, with Rust's types, inside `functions!`. `convert` turns those into C's, and the test
//! `generated` writes the header from the same list.

mod abi;
mod buffer;
mod caller;
mod convert;
mod describe;
mod device;
mod export;
mod expr;
mod func;
mod generator;
mod library;
mod module;
mod object;
mod parameter;
mod pipeline;
mod records;
mod residence;
mod run;
mod stage;
mod target;

pub use abi::Declarations;

/// Declares each function, and the types that it needs.
pub fn declare(header: &mut Declarations) {
    let parts = [
        ("Types and targets", target::declare as fn(&mut Declarations)),
        ("Expressions", expr::declare),
        ("Funcs and reduction domains", func::declare),
        ("Loops and the standard library", library::declare),
        ("Stages and loop levels", stage::declare),
        ("Directives", stage::directives::declare),
        ("Parameters, inputs and outputs", parameter::declare),
        ("Buffers", buffer::declare),
        ("Pipelines", pipeline::declare),
        ("Running", run::declare),
        ("Compiling ahead of time", module::declare),
        ("Generators", generator::declare),
    ];
    for (title, declare) in parts {
        header.functions += &format!("\n/* ---- {title} ---- */\n\n");
        declare(header);
    }
}

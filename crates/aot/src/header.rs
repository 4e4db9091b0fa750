//! The header that declares a pipeline.

use kallitype_ir::Target;

use crate::function::{Function, Kind};
use crate::gpu;
use crate::parts::ABI;
use crate::text::identifier;

/// With no function, that of a standalone runtime.
pub fn header(functions: &[&Function], targets: &[&Target]) -> String {
    let devices = gpu::headers(targets);
    let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
    let declarations: String = functions.iter().copied().map(declarations).collect();
    // Lengths keep `a::b` and `a_b` apart.
    let path = functions.iter().flat_map(|function| function.namespaces.iter().chain([&function.name]));
    let guard = format!("KALLITYPE_{}H", path.map(|part| format!("{}{part}_", part.len())).collect::<String>());
    format!(
        "/* Made by Kallitype for {}. */
#ifndef {guard}
#define {guard}

struct halide_buffer_t;
struct halide_filter_metadata_t;

#include <stdbool.h>
#include <stdint.h>

#ifndef HALIDE_FUNCTION_ATTRS
#define HALIDE_FUNCTION_ATTRS
#endif

{declarations}
#if defined(__has_include) && !defined(HALIDE_HALIDERUNTIME_H)
#if __has_include(\"HalideRuntime.h\")
#include \"HalideRuntime.h\"
#endif
#endif

{ABI}{devices}
#endif
",
        targets.join(", ")
    )
}

fn declarations(function: &Function) -> String {
    let (mut names, mut comment) = (Vec::<String>::new(), String::new());
    for argument in &function.arguments {
        // With this ending a name is no keyword or macro, and can hide no type.
        let mut name = identifier(argument.name.trim_start_matches('_')) + "_arg";
        while names.contains(&name) {
            name.push('_');
        }
        comment += &match argument.kind {
            Kind::Scalar => format!("\n   {name}: {}", argument.ty),
            Kind::Input => format!("\n   {name}: input, {} in {} dimensions", argument.ty, argument.rank),
            Kind::Output => format!("\n   {name}: output, {} in {} dimensions", argument.ty, argument.rank),
        };
        names.push(name);
    }
    let [plain, argv, metadata] = function.prototypes(&names).map(|text| format!("HALIDE_FUNCTION_ATTRS {text};\n"));
    function.enclose(&format!(
        "/* Returns zero, or an error code once halide_error has been given a message.{comment} */\n{plain}\n\
         /* The same, given a pointer to each scalar, and each buffer as above. */\n{argv}\n{metadata}"
    ))
}

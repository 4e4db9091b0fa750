//! The header that declares a pipeline.

use kallitype_ir::Target;

use crate::function::{Function, Kind, Prototypes};
use crate::gpu;
use crate::parts::ABI;
use crate::text::identifier;

/// Which of a pipeline's functions a header declares.
#[derive(Clone, Copy, PartialEq)]
pub enum Declares {
    All,
    /// For a wrapper, which includes system headers that may have a function of the pipeline's name.
    ArgvAndMetadata,
}

/// Compilers know more of libc than the standard has, such as `gamma` and `y0`, even where no header declares it.
const NOT_A_BUILTIN: &str = "#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored \"-Wincompatible-library-redeclaration\"
#elif defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored \"-Wbuiltin-declaration-mismatch\"
#endif
";

/// With no function, that of a standalone runtime.
pub fn header(functions: &[&Function], targets: &[&Target], declares: Declares) -> String {
    let devices = gpu::headers(targets);
    let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
    let declarations: String = functions.iter().map(|function| declarations(function, declares)).collect();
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

{NOT_A_BUILTIN}{declarations}#if defined(__clang__) || defined(__GNUC__)
#pragma GCC diagnostic pop
#endif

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

fn declarations(function: &Function, declares: Declares) -> String {
    let mut names: Vec<String> = Vec::new();
    let mut comment = String::new();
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
    let Prototypes { plain, argv, metadata } = function.prototypes(&function.name, &names);
    let [plain, argv, metadata] = [plain, argv, metadata].map(|text| format!("HALIDE_FUNCTION_ATTRS {text};\n"));
    if declares == Declares::ArgvAndMetadata {
        return function.enclose(&(argv + &metadata));
    }
    function.record_declarations()
        + &function.enclose(&format!(
            "/* Returns zero, or an error code once halide_error has been given a message.{comment} */\n{plain}\n\
         /* The same, given a pointer to each scalar, and each buffer as above. */\n{argv}\n{metadata}"
        ))
}

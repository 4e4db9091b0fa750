//! C++ that goes with a library: a Python extension, a registration for runners, and a description of the arguments.
//! Each has the library's header in it, and so stands alone.

use kallitype_ir::{Result, error};

use crate::function::{Argument, Function, Kind};
use crate::text::{c_string, halide_type_code, identifier};

/// With no function, only the module's definition, for the files of several pipelines to share.
pub fn python_extension(header: &str, functions: &[&Function]) -> Result<String> {
    let is_half = |each: &&Argument| each.kind == Kind::Scalar && each.ty.is_float() && each.ty.bits == 16;
    if let Some(Argument { name, ty, .. }) = functions.iter().flat_map(|function| &function.arguments).find(is_half) {
        return Err(error!(Argument, "a Python extension cannot take the {ty} scalar {name}; make it a float32"));
    }
    let call = include_str!("../python/call.cpp");
    let module = include_str!("../python/module.cpp");
    let mut text = format!(
        "#include <Python.h>\n\n#include <algorithm>\n#include <string>\n#include <vector>\n\n{header}\n{call}\n"
    );
    let Some(first) = functions.first() else { return Ok(text + module) };
    text += "namespace Halide {\nnamespace PythonExtensions {\n";
    for function in functions {
        let name = &function.name;
        let path = function.qualified_name();
        text += &format!(
            "PyObject *{name}(PyObject *, PyObject *args, PyObject *named) {{
    return ::kallitype_python::call(::{path}_argv, *::{path}_metadata(), args, named);
}}
"
        );
    }
    let list: String = functions.iter().map(|function| format!(" X({})", function.name)).collect();
    Ok(format!(
        "{text}}}
}}

#ifndef HALIDE_PYTHON_EXTENSION_OMIT_MODULE_DEFINITION
#ifndef HALIDE_PYTHON_EXTENSION_MODULE_NAME
#define HALIDE_PYTHON_EXTENSION_MODULE_NAME {}
#endif
#ifndef HALIDE_PYTHON_EXTENSION_FUNCTIONS
#define HALIDE_PYTHON_EXTENSION_FUNCTIONS{list}
#endif

{module}#endif
",
        first.name
    ))
}

/// Calls `halide_register_argv_and_metadata` when the program starts, which is how Halide's RunGen finds pipelines.
pub fn registration(header: &str, functions: &[&Function]) -> String {
    let register = |function: &&Function| {
        let path = function.qualified_name();
        format!("    halide_register_argv_and_metadata(::{path}_argv, ::{path}_metadata(), pairs);\n")
    };
    format!(
        "{header}
#ifdef HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC
extern \"C\" const char *const *HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC();
#endif

/* RunGen needs this, and a library must not depend on dlsym for it. */
#ifndef _WIN32
#include <dlfcn.h>
extern \"C\" __attribute__((weak)) void *halide_get_symbol(const char *name) {{ return dlsym(RTLD_DEFAULT, name); }}
#endif

static const bool kallitype_registered = [] {{
    const char *const *pairs = nullptr;
#ifdef HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC
    pairs = HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC();
#endif
{}    return true;
}}();
",
        functions.iter().map(register).collect::<String>()
    )
}

/// What HalideRuntime.h has for [`function_info`], for when our own header stands in for that one.
const ARGUMENT_INFO: &str = "#if defined(KALLITYPE_METHODS) && !defined(KALLITYPE_ARGUMENT_INFO)
#define KALLITYPE_ARGUMENT_INFO
namespace HalideFunctionInfo {
enum ArgumentKind { InputScalar, InputBuffer, OutputBuffer };
struct ArgumentInfo {
    std::string_view name;
    ArgumentKind kind;
    int32_t dimensions;
    halide_type_t type;
};
}
#endif
";

/// `NAME_argument_info()`, which gives the arguments as a constant of C++17.
pub fn function_info(header: &str, functions: &[&Function]) -> String {
    let row = |Argument { name, kind, rank, ty, .. }: &Argument| {
        let kind = ["InputScalar", "InputBuffer", "OutputBuffer"][*kind as usize];
        let name = c_string(name);
        let code = halide_type_code(*ty);
        let bits = ty.bits;
        format!("        {{{name}, ::HalideFunctionInfo::{kind}, {rank}, {{halide_type_code_t({code}), {bits}}}}},\n")
    };
    let mut text = format!("#include <array>\n#include <string_view>\n\n{header}\n{ARGUMENT_INFO}");
    for function in functions {
        let Function { namespaces, name, arguments, .. } = function;
        let guard = format!("KALLITYPE_INFO_{}", identifier(&function.qualified_name()));
        let open: String = namespaces.iter().map(|namespace| format!("namespace {namespace} {{\n")).collect();
        let close = "}\n".repeat(namespaces.len());
        let count = arguments.len();
        let rows: String = arguments.iter().map(row).collect();
        text += &format!(
            "
#ifndef {guard}
#define {guard}
{open}constexpr std::array<::HalideFunctionInfo::ArgumentInfo, {count}> {name}_argument_info() {{
    return {{{{
{rows}    }}}};
}}
{close}#endif
"
        );
    }
    text
}

//! The C function that serves a module's requests.

use std::collections::BTreeMap;

use kallitype_ir::{Array, Code, DeviceApi, ExternParameter, Module, Piece, Result, Service, Type, error};

use crate::gpu;
use crate::text::{bits_type, c_string, c_type, halide_type, identifier, join, located};

/// The declaration of each extern stage's function, by its name.
pub type Externs = BTreeMap<String, String>;

/// Defines `kt_serve` followed by the number of the `variant`.
pub fn server(variant: usize, module: &Module, externs: &mut Externs) -> Result<String> {
    let mut cases = String::new();
    for (at, service) in module.services.iter().enumerate() {
        let body = statements(module, service, externs)?.replace('\n', "\n        ");
        cases += &format!("    case {at}: {{\n        {body}\n    }}\n");
    }
    Ok(format!(
        "static int32_t kt_serve{variant}(kallitype_context *kt_context, uint32_t kt_service, uint64_t *kt_slots) {{
    kallitype_call *kt_call = kt_context->call;
    (void)kt_slots;
    switch (kt_service) {{
{cases}    }}
    return kallitype_fail(kt_call, halide_error_code_internal_error, \"no such service\", NULL);
}}
"
    ))
}

fn statements(module: &Module, service: &Service, externs: &mut Externs) -> Result<String> {
    Ok(match service {
        Service::Fail { fault, message, types, location, .. } => {
            let start = location.as_ref().map(|location| located(location, "")).unwrap_or_default();
            format!("return kallitype_fail(kt_call, {}, {}, kt_slots);", *fault as i32, pattern(&start, message, types))
        }
        Service::Print { message, types } => {
            format!("return kallitype_print(kt_call, {}, kt_slots);", pattern("", message, types))
        }
        Service::Recall { keys, inputs, arrays } => {
            let (taken, _) = take_arrays("a memoized Func", *keys, arrays);
            let (count, inputs) = (inputs.len(), join(inputs.iter().chain(&[0])));
            format!(
                "static uintptr_t kt_site;\nstatic const int32_t kt_inputs[] = {{{inputs}}};\n{taken}\
                 return kallitype_recall(kt_call, &kt_site, kt_slots, {keys}, kt_inputs, {count}, \
                 kt_arrays, {}, kt_slots);",
                arrays.len()
            )
        }
        Service::Remember { arrays, evictable } => {
            let (taken, end) = take_arrays("a memoized Func", 2, arrays);
            let key = if *evictable { format!("kt_slots + {end}") } else { "NULL".into() };
            format!("{taken}kallitype_remember(kt_slots, kt_arrays, {}, {key});\nreturn 0;", arrays.len())
        }
        Service::Extern { function, label, parameters, query, device, location } => {
            if identifier(function) != *function || function.starts_with("kt_") {
                return Err(error!(Algorithm, "{label} is computed by {function:?}, which cannot name a C function")
                    .at(location));
            }
            let what = if *query { "bounds query" } else { "function" };
            let title = located(location, format_args!("the {what} of the extern Func {label}"));
            call_extern(function, &title, parameters, *query, *device, externs)
        }
        Service::Save { path, .. } => {
            return Err(error!(
                Schedule,
                "debug_to_file({path:?}) works only just in time; remove it to compile ahead"
            ));
        }
        Service::Profile(_) => {
            return Err(error!(
                Target,
                "`profile` works only just in time; profile with realize, or leave the feature out"
            ));
        }
        _ => gpu::statements(module, service)?,
    })
}

/// A format for `kallitype_fail` and `kallitype_print`.
fn pattern(start: &str, message: &[Piece], types: &[Type]) -> String {
    let mut letters = types.iter().map(|ty| match (ty.code, ty.bits) {
        (Code::Int | Code::Index, _) => "%d",
        (Code::UInt, 1) => "%b",
        (Code::UInt, _) => "%u",
        (Code::Handle, _) => "%x",
        (Code::BFloat, _) => "%B",
        (Code::Float, 16) => "%h",
        (Code::Float, 32) => "%f",
        (Code::Float, _) => "%e",
    });
    let pieces = message.iter().map(|piece| match piece {
        Piece::Text(text) => text.replace('%', "%%"),
        Piece::Value => letters.next().unwrap_or_default().into(),
    });
    c_string(&(start.replace('%', "%%") + &pieces.collect::<String>()))
}

/// Declares `kt_arrays`, with room for the arrays' shapes.
fn declare_arrays(arrays: &[Array]) -> String {
    let (mut rows, mut dims) = (Vec::new(), 0);
    for array in arrays {
        rows.push(format!("{{0, NULL, NULL, 0, {}, {}, kt_dims + {dims}, NULL}}", halide_type(array.ty), array.rank));
        dims += array.rank;
    }
    format!("halide_dimension_t kt_dims[{}];\nhalide_buffer_t kt_arrays[] = {{{}}};\n", dims + 1, join(rows))
}

/// Fills one of `kt_arrays` from the slots at `slot`, and moves that past them.
fn take_array(title: &str, position: usize, array: &Array, query: bool, slot: &mut usize) -> String {
    let first = *slot;
    *slot += if query { 2 * array.rank } else { 2 + 3 * array.rank };
    format!(
        "if (kallitype_take_array(kt_call, {}, kt_slots + {first}, {query}, kt_arrays + {position}))\n    \
         return halide_error_code_buffer_extents_too_large;\n",
        c_string(title)
    )
}

/// Statements that fill `kt_arrays`, and the slot after the last.
fn take_arrays(title: &str, mut slot: usize, arrays: &[Array]) -> (String, usize) {
    let taken: String =
        arrays.iter().enumerate().map(|(at, array)| take_array(title, at, array, false, &mut slot)).collect();
    (declare_arrays(arrays) + &taken, slot)
}

fn call_extern(
    function: &str,
    title: &str,
    parameters: &[ExternParameter],
    query: bool,
    device: Option<DeviceApi>,
    externs: &mut Externs,
) -> String {
    let (mut text, mut slot, mut starts) = (String::new(), 0, Vec::new());
    let (mut arrays, mut types, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for parameter in parameters {
        match *parameter {
            ExternParameter::Scalar(ty) => {
                let (held, bits) = (c_type(ty), bits_type(ty));
                text += &format!(
                    "{bits} kt_bits{slot} = ({bits})kt_slots[{slot}];\n{held} kt_scalar{slot};\n\
                     memcpy(&kt_scalar{slot}, &kt_bits{slot}, sizeof kt_bits{slot});\n"
                );
                types.push(held);
                values.push(format!("kt_scalar{slot}"));
                slot += 1;
            }
            ExternParameter::Array(array) => {
                starts.push(format!("kt_slots + {slot}"));
                text += &take_array(title, arrays.len(), &array, query, &mut slot);
                if !query && !array.written && device.is_none() {
                    text += &format!("kt_arrays[{}].flags = halide_buffer_flag_host_dirty;\n", arrays.len());
                }
                types.push("halide_buffer_t *".into());
                values.push(format!("kt_arrays + {}", arrays.len()));
                arrays.push(array);
            }
        }
    }
    let types = join(types);
    let alias = format!("kt_extern_{function}");
    let declaration = format!("int {alias}({types}) KT_SYMBOL(\"{function}\");\n");
    let callee = match *externs.entry(function.into()).or_insert(declaration.clone()) == declaration {
        true => alias,
        false => format!("((int (*)({types}))(void (*)(void)){alias})"),
    };
    let count = arrays.len();
    if let Some(api) = device {
        let (api, starts) = (gpu::interface(api), join(starts));
        let written = arrays.iter().filter(|array| array.written).count();
        text += &format!(
            "const uint64_t *kt_starts[] = {{{starts}}};\n\
             int kt_lent = kallitype_lend(kt_call, {api}(), kt_starts, kt_arrays, {count}, {written});\n\
             if (kt_lent) return kt_lent;\n"
        );
    }
    text += &format!("int kt_status = {callee}({});\n", join(values));
    if query {
        for dim in 0..arrays.iter().map(|array| array.rank).sum() {
            let (min, extent) = (2 * dim, 2 * dim + 1);
            text += &format!("kt_slots[{min}] = kt_dims[{dim}].min, kt_slots[{extent}] = kt_dims[{dim}].extent;\n");
        }
    }
    let (declared, title) = (declare_arrays(&arrays), c_string(title));
    let end = match device {
        Some(api) => format!("kallitype_take_back(kt_call, {}()", gpu::interface(api)),
        None => "kallitype_end_extern(kt_call".into(),
    };
    format!("{declared}{text}return {end}, {title}, kt_status, kt_arrays, {count});")
}

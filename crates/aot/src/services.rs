//! The C function that serves a module's requests.

use kallitype_ir::{Arch, Array, Code, Module, Piece, Probe, Result, Service, Type, error};

use crate::external::{ExternCall, Externs};
use crate::gpu;
use crate::request::Reader;
use crate::text::{c_string, halide_type_code, identifier, join, located};

/// The identity of memoized values has 128 bits.
const IDENTITY_SLOTS: usize = 2;

/// Defines `kt_serve` followed by the number of the `variant`. `name` is the pipeline's.
pub fn server(name: &str, variant: usize, module: &Module, externs: &mut Externs) -> Result<String> {
    let mut cases = String::new();
    for (at, service) in module.services.iter().enumerate() {
        let body = statements(name, module, service, externs)?.replace('\n', "\n        ");
        cases += &format!("    case {at}: {{\n        {body}\n    }}\n");
    }
    Ok(format!(
        "static int32_t kt_serve{variant}(kallitype_context *kt_context, uint32_t kt_service, uint64_t *kt_slots) {{
    static uintptr_t kt_site;
    kallitype_call *kt_call = kt_context->call;
    (void)kt_site, (void)kt_slots;
    switch (kt_service) {{
{cases}    }}
    return kallitype_fail(kt_call, halide_error_code_internal_error, \"no such service\", NULL);
}}
"
    ))
}

fn statements(name: &str, module: &Module, service: &Service, externs: &mut Externs) -> Result<String> {
    Ok(match service {
        Service::Fail { fault, message, types, location, .. } => {
            let start = location.as_ref().map(|location| located(location, "")).unwrap_or_default();
            format!("return kallitype_fail(kt_call, {}, {}, kt_slots);", *fault as i32, pattern(&start, message, types))
        }
        Service::Print { message, types, event: Some(event) } => {
            let (index, ty) = event.reported_value();
            let tag = event.tag.as_deref().map_or("NULL".into(), c_string);
            let coordinates = types.len() - usize::from(ty.lanes);
            format!(
                "static const kallitype_event kt_event = {{{}, {tag}, {}, {}, {index}, {coordinates}}};\n\
                 return kallitype_trace(kt_call, &kt_event, {}, kt_slots);",
                c_string(&event.source),
                format_args!("{{{}, {}, {}}}", halide_type_code(ty), ty.bits, ty.lanes),
                event.kind as i32,
                pattern("", message, types)
            )
        }
        Service::Print { message, types, event: None } => {
            format!("return kallitype_print(kt_call, {}, kt_slots);", pattern("", message, types))
        }
        Service::Recall { keys, inputs, arrays } => {
            let taken = read_memoized(*keys, arrays).statements();
            let count = inputs.len();
            // C has no empty arrays.
            let inputs = join(inputs.iter().chain(&[0]));
            format!(
                "static const int32_t kt_inputs[] = {{{inputs}}};\n{taken}\
                 return kallitype_recall(kt_call, &kt_site, kt_slots, {keys}, kt_inputs, {count}, \
                 kt_arrays, {}, kt_slots);",
                arrays.len()
            )
        }
        Service::Remember { arrays, evictable } => {
            let reader = read_memoized(IDENTITY_SLOTS, arrays);
            let taken = reader.statements();
            let key = if *evictable { format!("kt_slots + {}", reader.slot) } else { "NULL".into() };
            format!("{taken}kallitype_remember(kt_slots, kt_arrays, {}, {key});\nreturn 0;", arrays.len())
        }
        Service::Extern { function, label, parameters, query, device, location } => {
            if identifier(function) != *function || function.starts_with("kt_") {
                return Err(error!(Algorithm, "{label} is computed by {function:?}, which cannot name a C function")
                    .at(location));
            }
            let what = if *query { "bounds query" } else { "function" };
            let title = located(location, format_args!("the {what} of the extern Func {label}"));
            externs.call(ExternCall { function, title: &title, parameters, is_query: *query, device: *device })
        }
        Service::Save { path, .. } => {
            return Err(error!(
                Schedule,
                "debug_to_file({path:?}) works only just in time; remove it to compile ahead"
            ));
        }
        Service::Profile(_) if module.target.arch == Arch::Wasm => {
            return Err(error!(Target, "WebAssembly has no thread for the profiler; leave out the feature `profile`"));
        }
        Service::Profile(Probe::Mark { funcs }) => {
            let rows = join(funcs.iter().map(|(name, stack_bytes)| format!("{{{}, {stack_bytes}}}", c_string(name))));
            format!(
                "static const kallitype_profiled_func kt_funcs[] = {{{rows}}};\n\
                 static const kallitype_profiled kt_subject = {{{}, {}, kt_funcs}};\n\
                 return kallitype_profile_thread(kt_context, &kt_subject, kt_slots);",
                c_string(name),
                funcs.len()
            )
        }
        Service::Profile(Probe::Step { func }) => format!("*kt_context->mark = {func};\nreturn 0;"),
        Service::Profile(Probe::Hold { func }) => {
            format!("kallitype_profile_memory(kt_call, {func}, (int64_t)*kt_slots);\nreturn 0;")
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

/// Reads the arrays of a memoized Func, which start at `slot`.
fn read_memoized(slot: usize, arrays: &[Array]) -> Reader {
    let mut reader = Reader { slot, ..Reader::default() };
    for &array in arrays {
        reader.array(array, false, "a memoized Func");
    }
    reader
}

//! The C that is written for each pipeline: the tables that `support.h` describes, and the three public functions.

use kallitype_ir::{Feature, Memory, Module, Result, Service, Stmt, Target};

use crate::function::{Function, Kind};
use crate::pipeline::{Origin, Pipeline, code_name};
use crate::services::{Externs, server};
use crate::text::{bits_type, c_string, halide_type, join, located, table, with_c_linkage};
use crate::{gpu, mangle, metadata};

/// Defines `function`, which is the pipeline's own unless a dispatcher has that. [`Pipeline::code`], and the values
/// of [`Pipeline::embedded`], come first.
pub fn entry(pipeline: &Pipeline, number: usize, function: &Function) -> Result<String> {
    let (target, usual) = (pipeline.target(), &pipeline.variants[0].module);
    let (mut text, mut externs) = (metadata::metadata(&pipeline.function, target), Externs::new());
    for (position, values, embedded) in pipeline.embedded(number) {
        text += &embedded.descriptor(position, &values);
    }
    let variants = (0..pipeline.variants.len()).map(|at| variant(&mut text, pipeline, number, at, &mut externs));
    let variants = variants.collect::<Result<Vec<_>>>()?;
    let variants = table(&mut text, "kallitype_variant", "kt_variants", variants);
    let lookups = pipeline.lookups.iter().enumerate().map(|(at, (lookup, _))| {
        let (title, slot) = (c_string(&located(&lookup.location, &lookup.what)), pipeline.scalars.len() + at);
        format!("{{{title}, {slot}, {}, {}}}", lookup.input, code_name("locate", number, at))
    });
    let lookups = table(&mut text, "kallitype_lookup", "kt_lookups", lookups);
    let (slots, buffers) = (usual.slots().len(), usual.buffers.len());
    let counts = join([slots, buffers, pipeline.variants.len(), pipeline.lookups.len()]);
    let flags = join([target.default_gpu_api().is_some(), !target.has(Feature::NoBoundsQuery)]);
    text += &format!("static const kallitype_pipeline kt_pipeline = {{{counts}, {variants}, {lookups}, {flags}}};\n");

    let demands = pipeline
        .code(number)
        .iter()
        .filter(|(name, _)| !name.starts_with("kt_body"))
        .map(|code| code.1.body.len())
        .max();
    let user_context = function.arguments.iter().position(|argument| argument.is_user_context());
    let user_context = user_context.map_or("NULL".into(), |at| format!("*(void **)kt_arguments[{at}]"));
    let mut body = format!(
        "    uint64_t kt_slots[{}];
    int64_t kt_demands[{}];
    halide_buffer_t *kt_buffers[{buffers}], kt_copies[{buffers}];
    kallitype_call kt_call = {{{user_context}, &kt_pipeline, kt_slots, kt_demands, kt_buffers,
        kt_copies, NULL, 0, false, NULL, NULL}};
",
        slots + 1,
        demands.unwrap_or(1)
    );
    let mut services = pipeline.variants.iter().flat_map(|variant| &variant.module.services);
    if services.any(|service| matches!(service, Service::Recall { .. })) {
        body += &format!("    uint64_t kt_digests[{}] = {{0}};\n    kt_call.digests = kt_digests;\n", 2 * buffers);
    }
    for (slot, &at) in pipeline.scalars.iter().enumerate() {
        let ty = function.arguments[at].ty;
        // Any byte but zero is true.
        let widen = if ty.is_bool() { "!!" } else { "(uint64_t)" };
        body += &format!(
            "    {} kt_bits{slot};\n    memcpy(&kt_bits{slot}, kt_arguments[{at}], sizeof kt_bits{slot});\n    \
             kt_slots[{slot}] = {widen}kt_bits{slot};\n",
            bits_type(ty)
        );
    }
    body += "    return kallitype_run(&kt_call, kt_arguments);\n";
    let externs = with_c_linkage(&externs.into_values().collect::<String>());
    Ok(externs + &text + &public_functions(function, target, &body, "&kt_metadata"))
}

/// Defines `function` to call the first of `choices` that the processor can run, or else the last.
pub fn dispatcher(function: &Function, choices: &[(Function, &Target)]) -> String {
    let mut text = "typedef struct {
    uint64_t features[2];
    int (*call)(void **);
    const struct halide_filter_metadata_t *(*metadata)(void);
} kt_choice;
"
    .to_owned();
    let mut rows = Vec::new();
    for (choice, target) in choices {
        let [_, argv, metadata] = choice.prototypes(&choice.name, &[]);
        text += &format!("{argv};\n{metadata};\n");
        let bits =
            Feature::ALL.iter().copied().filter(|feature| target.has(*feature) && *feature < Feature::OpenGlCompute);
        let bits = bits.fold(0u128, |bits, feature| bits | 1 << feature as u32);
        let (low, high, name) = (bits as u64, bits >> 64, &choice.name);
        rows.push(format!("{{{{{low:#x}ull, {high:#x}ull}}, {name}_argv, {name}_metadata}}"));
    }
    table(&mut text, "kt_choice", "kt_choices", rows);
    text += &format!(
        "static const kt_choice *kt_choose(void) {{
    static const kt_choice *known;
    const kt_choice *choice = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (choice) return choice;
    for (choice = kt_choices; choice != kt_choices + {}; choice++)
        if (halide_can_use_target_features(2, choice->features)) break;
    __atomic_store_n(&known, choice, __ATOMIC_RELAXED);
    return choice;
}}
",
        choices.len() - 1
    );
    let body = "    return kt_choose()->call(kt_arguments);\n";
    text + &public_functions(function, choices[0].1, body, "kt_choose()->metadata()")
}

/// Only the linker sees their names, so that no declaration or macro of the system's can clash with them. With C++
/// linkage a C++ compiler must make those names itself.
fn public_functions(function: &Function, target: &Target, argv_body: &str, metadata_value: &str) -> String {
    let names: Vec<_> = (0..function.arguments.len()).map(|at| format!("kt_argument{at}")).collect();
    let (name, symbols) = match function.is_mangled {
        true => (&*function.name, mangle::symbols(function, target)),
        false => ("kt_public", ["", "_argv", "_metadata"].map(|suffix| function.name.clone() + suffix)),
    };
    let prototypes = function.prototypes(name, &names);
    let mut labels = String::new();
    for (prototype, symbol) in prototypes.iter().zip(symbols) {
        labels += &format!("{prototype} KT_SYMBOL(\"{symbol}\");\n");
    }
    let pointers = function.arguments.iter().zip(&names).map(|(argument, name)| match argument.kind {
        Kind::Scalar => format!("(void *)&{name}"),
        _ => name.clone(),
    });
    let ([plain, argv, metadata], pointers) = (prototypes, join(pointers));
    let definitions = format!(
        "{argv} {{\n{argv_body}}}

{plain} {{
    void *kt_arguments[] = {{{pointers}}};
    return {name}_argv(kt_arguments);
}}

{metadata} {{
    return {metadata_value};
}}
"
    );
    match function.is_mangled {
        true => function.enclose(&format!("#undef {name}\n#ifdef KALLITYPE_FRONT_END\n{labels}#endif\n{definitions}")),
        false => with_c_linkage(&(labels + &definitions)),
    }
}

/// Adds a variant's server and tables to `text`, and gives its initialiser.
fn variant(text: &mut String, pipeline: &Pipeline, number: usize, at: usize, externs: &mut Externs) -> Result<String> {
    let module = &pipeline.variants[at].module;
    let (declarations, finish) = gpu::declarations(module);
    *text += &(declarations.to_owned() + &server(at, module, externs)?);

    let (mut rows, mut slot, mut demand) = (Vec::new(), module.scalars.len(), 1);
    for (index, (buffer, origin)) in module.buffers.iter().zip(&pipeline.buffers).enumerate() {
        let constraints = buffer.constraints.iter().map(|each| {
            let is_circular = each.value.mentions(buffer.dims[each.dim].field(each.field));
            format!("{{{}, {}, {is_circular}}}", each.dim, each.field as u8)
        });
        let constraints = table(text, "kallitype_constraint", &format!("kt_constraints{at}_{index}"), constraints);
        let tile = (index + pipeline.output_tiles.len()).checked_sub(module.buffers.len());
        let tile = tile.map(|output| &pipeline.output_tiles[output][..]).unwrap_or_default();
        let tile = table(text, "int32_t", &format!("kt_tile{at}_{index}"), tile);
        let (name, origin) = match origin {
            Origin::Argument(position) => (&*pipeline.function.arguments[*position].name, format!("{position}, NULL")),
            Origin::Embedded(_) => (buffer.symbol.name(), format!("-1, &kt_embedded{index}")),
        };
        let role = if buffer.is_output { "output" } else { "input" };
        let title = c_string(&located(&buffer.location, format_args!("the {role} {name}")));
        let alignment = buffer.ty.bytes().max(buffer.alignment as usize);
        let numbers = join([buffer.dims.len(), alignment, slot, demand, buffer.constraints.len()]);
        let fixed_strides = module.services.iter().find_map(|service| match service {
            Service::MirrorArgument { buffer, fixed_strides, .. } if *buffer == index => Some(fixed_strides),
            _ => None,
        });
        let flags = join([buffer.is_output, buffer.required.is_some(), fixed_strides.is_some()]);
        let fixed_strides: u32 = fixed_strides.into_iter().flatten().map(|dim| 1 << dim).sum();
        rows.push(format!(
            "{{{title}, {origin}, {}, {numbers}, {constraints}, {tile}, {flags}, {fixed_strides}u}}",
            halide_type(buffer.ty)
        ));
        slot += 1 + 3 * buffer.dims.len();
        demand += buffer.constraints.len() + 2 * buffer.required.as_ref().map_or(0, Vec::len);
    }
    let buffers = table(text, "kallitype_buffer", &format!("kt_buffers{at}"), rows);
    let checks = module.checks.iter().map(|check| {
        let row = format!("{{{demand}, {}}}", check.failure.0);
        demand += 1 + check.args.len();
        row
    });
    let checks = table(text, "kallitype_check", &format!("kt_checks{at}"), checks);
    let labels = table(text, "kallitype_label", &format!("kt_labels{at}"), labels(module));
    let [body, demand] = ["body", "demand"].map(|role| code_name(role, number, at));
    Ok(format!("{{{body}, {demand}, kt_serve{at}, {finish}, {buffers}, {}, {checks}, {labels}}}", module.checks.len()))
}

fn labels(module: &Module) -> Vec<String> {
    let mut names = std::collections::BTreeMap::new();
    Stmt::visit_all(&module.body, &mut |stmt| match stmt {
        Stmt::Allocate(each) if each.memory == Memory::Heap => drop(names.insert(each.buffer.id(), each.buffer.name())),
        _ => {}
    });
    names.into_iter().map(|(id, name)| format!("{{{id}, {}}}", c_string(name))).chain(["{0, NULL}".into()]).collect()
}

//! The C that is written for each pipeline: the tables that `support.h` describes, and the three public functions.

use std::collections::BTreeMap;

use kallitype_ir::{BufferArgument, Feature, Memory, Module, Result, Service, Stmt, Target};

use crate::external::Externs;
use crate::function::{Function, Kind, Prototypes, SUFFIXES};
use crate::pipeline::{Origin, Pipeline, code_name};
use crate::services::server;
use crate::shortcut::shortcut;
use crate::text::{bits_type, c_string, halide_type, join, located, table, with_c_linkage};
use crate::{gpu, mangle, metadata};

/// Defines `function`, which is the pipeline's own unless a dispatcher has that. [`Pipeline::code`], and the values
/// of [`Pipeline::embedded`], come first.
pub fn entry(pipeline: &Pipeline, number: usize, function: &Function) -> Result<String> {
    let target = pipeline.target();
    let text = metadata::metadata(&pipeline.function, target);
    let mut tables = Tables { pipeline, number, text, externs: Externs::default() };
    tables.write_all()?;
    let declarations = with_c_linkage(&tables.externs.declarations());
    let shortcut = shortcut(pipeline, number);
    let body = argv_body(pipeline, function, shortcut.is_some());
    let functions = public_functions(function, target, &body, "&kt_metadata");
    Ok(declarations + &tables.text + &shortcut.unwrap_or_default() + &functions)
}

/// Writes `kt_pipeline`, and all that it points to.
struct Tables<'a> {
    pipeline: &'a Pipeline,
    number: usize,
    text: String,
    externs: Externs,
}

/// Where the next buffer or check of a variant starts.
struct Positions {
    /// Among the slots.
    slot: usize,
    /// In the array that [`Variant::demands`](crate::pipeline::Variant::demands) fills.
    demand: usize,
}

impl Tables<'_> {
    fn write_all(&mut self) -> Result<()> {
        let pipeline = self.pipeline;
        for array in pipeline.embedded(self.number) {
            self.text += &array.embedded.descriptor(array.position, &array.name);
        }
        let mut variants = Vec::new();
        for at in 0..pipeline.variants.len() {
            variants.push(self.variant(at)?);
        }
        let variants = table(&mut self.text, "kallitype_variant", "kt_variants", variants);

        let mut lookups = Vec::new();
        for (at, locator) in pipeline.lookups.iter().enumerate() {
            let lookup = &locator.lookup;
            let title = c_string(&located(&lookup.location, &lookup.description));
            let slot = pipeline.scalars.len() + at;
            lookups.push(format!("{{{title}, {slot}, {}, {}}}", lookup.input, code_name("locate", self.number, at)));
        }
        let lookups = table(&mut self.text, "kallitype_lookup", "kt_lookups", lookups);

        let usual = pipeline.usual();
        let counts = join([
            usual.slots().len(),
            usual.buffers.len(),
            pipeline.variants.len(),
            pipeline.lookups.len(),
            pipeline.unassuming(),
        ]);
        let flags = join([usual.target.default_gpu_api().is_some(), !usual.target.has(Feature::NoBoundsQuery)]);
        self.text +=
            &format!("static const kallitype_pipeline kt_pipeline = {{{counts}, {variants}, {lookups}, {flags}}};\n");
        Ok(())
    }

    /// Writes a variant's server and tables, and gives its initialiser.
    fn variant(&mut self, at: usize) -> Result<String> {
        let module = &self.pipeline.variants[at].module;
        let uses_devices = module.target.default_gpu_api().is_some();
        if uses_devices {
            self.text += gpu::DRIVER;
        }
        self.text += &server(&self.pipeline.function.name, at, module, &mut self.externs)?;

        // The first demand says whether any overflowed.
        let mut next = Positions { slot: module.scalars.len(), demand: 1 };
        let mut buffers = Vec::new();
        for (index, buffer) in module.buffers.iter().enumerate() {
            buffers.push(self.buffer(at, index, &next));
            next.slot += 1 + 3 * buffer.dims.len();
            next.demand += buffer.constraints.len() + 2 * buffer.required.as_ref().map_or(0, Vec::len);
        }
        let buffers = table(&mut self.text, "kallitype_buffer", &format!("kt_buffers{at}"), buffers);
        let mut checks = Vec::new();
        for check in &module.checks {
            checks.push(format!("{{{}, {}}}", next.demand, check.failure.0));
            next.demand += 1 + check.args.len();
        }
        let check_count = checks.len();
        let checks = table(&mut self.text, "kallitype_check", &format!("kt_checks{at}"), checks);
        let labels = table(&mut self.text, "kallitype_label", &format!("kt_labels{at}"), labels(module));
        let body = code_name("body", self.number, at);
        let demand = code_name("demand", self.number, at);
        let finish = if uses_devices { "kallitype_drop_mirrors" } else { "NULL" };
        Ok(format!("{{{body}, {demand}, kt_serve{at}, {finish}, {buffers}, {check_count}, {checks}, {labels}}}"))
    }

    /// Writes the tables of one buffer of the variant `at`, and gives its initialiser.
    fn buffer(&mut self, at: usize, index: usize, start: &Positions) -> String {
        let pipeline = self.pipeline;
        let module = &pipeline.variants[at].module;
        let buffer = &module.buffers[index];
        let constraints = constraint_rows(buffer);
        let constraints =
            table(&mut self.text, "kallitype_constraint", &format!("kt_constraints{at}_{index}"), constraints);
        let first_output = module.buffers.len() - pipeline.output_tiles.len();
        let tile = if index >= first_output { &pipeline.output_tiles[index - first_output][..] } else { &[] };
        let tile = table(&mut self.text, "int32_t", &format!("kt_tile{at}_{index}"), tile);

        let (name, origin) = match pipeline.buffers[index] {
            Origin::Argument(position) => (&*pipeline.function.arguments[position].name, format!("{position}, NULL")),
            Origin::Embedded(_) => (buffer.symbol.name(), format!("-1, &kt_embedded{index}")),
        };
        let role = if buffer.is_output { "output" } else { "input" };
        let title = c_string(&located(&buffer.location, format_args!("the {role} {name}")));
        let ty = halide_type(buffer.ty);
        let alignment = buffer.ty.bytes().max(buffer.alignment as usize);
        let numbers = join([buffer.dims.len(), alignment, start.slot, start.demand, buffer.constraints.len()]);
        let fixed_strides = module.services.iter().find_map(|service| match service {
            Service::MirrorArgument { buffer, fixed_strides, .. } if *buffer == index => Some(fixed_strides),
            _ => None,
        });
        let is_on_device = fixed_strides.is_some();
        let flags = join([buffer.is_output, buffer.required.is_some(), is_on_device]);
        let fixed_strides: u32 = fixed_strides.into_iter().flatten().map(|dim| 1 << dim).sum();
        format!("{{{title}, {origin}, {ty}, {numbers}, {constraints}, {tile}, {flags}, {fixed_strides}u}}")
    }
}

fn constraint_rows(buffer: &BufferArgument) -> Vec<String> {
    let mut rows = Vec::new();
    for constraint in &buffer.constraints {
        let is_circular = constraint.value.mentions(buffer.dims[constraint.dim].field(constraint.field));
        rows.push(format!("{{{}, {}, {is_circular}}}", constraint.dim, constraint.field as u8));
    }
    rows
}

/// The id and name of each allocation on the heap, and a row that ends the list.
fn labels(module: &Module) -> Vec<String> {
    let mut names = BTreeMap::new();
    Stmt::visit_all(&module.body, &mut |stmt| {
        if let Stmt::Allocate(allocation) = stmt
            && allocation.memory == Memory::Heap
        {
            names.insert(allocation.buffer.id(), allocation.buffer.name());
        }
    });
    let mut rows: Vec<_> = names.into_iter().map(|(id, name)| format!("{{{id}, {}}}", c_string(name))).collect();
    rows.push("{0, NULL}".into());
    rows
}

/// The statements of the `_argv` function: room for a call on the stack, the scalars put in their slots, and the run.
fn argv_body(pipeline: &Pipeline, function: &Function, has_shortcut: bool) -> String {
    // An evaluator takes the address of its array in one more slot.
    let slots = pipeline.usual().slots().len() + 1;
    let demands = pipeline.evaluators().map(|evaluator| evaluator.body.len()).max().unwrap_or(1);
    let buffers = pipeline.usual().buffers.len();
    let user_context = match function.arguments.iter().position(|argument| argument.is_user_context()) {
        Some(at) => format!("*(void **)kt_arguments[{at}]"),
        None => "NULL".into(),
    };
    let mut body = format!(
        "    uint64_t kt_slots[{slots}];
    int64_t kt_demands[{demands}];
    halide_buffer_t *kt_buffers[{buffers}], kt_copies[{buffers}];
    kallitype_call kt_call = {{{user_context}, &kt_pipeline, kt_slots, kt_demands, kt_buffers,
        kt_copies, NULL, 0, false, NULL, NULL, NULL}};
"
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
    if has_shortcut {
        body += "    if (kt_is_ordinary(&kt_call, kt_arguments)) return kallitype_run_admitted(&kt_call);\n";
    }
    body + "    return kallitype_run(&kt_call, kt_arguments);\n"
}

/// Only the linker sees their names, so that no declaration or macro of the system's can clash with them. With C++
/// linkage a C++ compiler must make those names itself.
pub fn public_functions(function: &Function, target: &Target, argv_body: &str, metadata_value: &str) -> String {
    let name = if function.is_mangled { &function.name } else { "kt_public" };
    let symbols = if function.is_mangled {
        mangle::symbols(function, target)
    } else {
        SUFFIXES.map(|suffix| function.name.clone() + suffix)
    };
    let names: Vec<_> = (0..function.arguments.len()).map(|at| format!("kt_argument{at}")).collect();
    let Prototypes { plain, argv, metadata } = function.prototypes(name, &names);
    let mut labels = String::new();
    for (prototype, symbol) in [&plain, &argv, &metadata].into_iter().zip(symbols) {
        labels += &format!("{prototype} KT_SYMBOL(\"{symbol}\");\n");
    }
    let pointers = join(function.arguments.iter().zip(&names).map(|(argument, name)| match argument.kind {
        Kind::Scalar => format!("(void *)&{name}"),
        _ => name.clone(),
    }));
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
    let linked = if function.is_mangled {
        function.enclose(&format!("#undef {name}\n#ifdef KALLITYPE_FRONT_END\n{labels}#endif\n{definitions}"))
    } else {
        with_c_linkage(&(labels + &definitions))
    };
    function.record_declarations() + &linked
}

//! Straight-line C that admits an ordinary call, several times as fast as the runtime reads its tables.
//!
//! In an ordinary call every buffer is on the host, is not empty and has no negative stride, no output comes near
//! another buffer, and the first variant will do. The runtime decides all other calls, and words every refusal.

use kallitype_ir::{BufferArgument, Field, Module};

use crate::pipeline::{Origin, Pipeline, code_name};
use crate::text::halide_type;

/// The test that an output does not overlap itself is quadratic in its rank, and so is the one between buffers.
const MOST_DIMENSIONS: usize = 6;
const MOST_BUFFERS: usize = 32;

/// Defines `kt_is_ordinary`, which fills the slots as it goes. There is none if no call can be ordinary.
pub fn shortcut(pipeline: &Pipeline, number: usize) -> Option<String> {
    let module = pipeline.usual();
    let is_small = |buffer: &BufferArgument| buffer.dims.len() <= MOST_DIMENSIONS;
    let asks_others = module.target.default_gpu_api().is_some() || !module.queries.is_empty();
    if asks_others || !pipeline.lookups.is_empty() {
        return None;
    }
    if module.buffers.len() > MOST_BUFFERS || !module.buffers.iter().all(is_small) {
        return None;
    }

    let mut lines = vec!["uint64_t *slots = call->slots;".to_owned(), "int64_t *demands = call->demands;".to_owned()];
    let mut slot = module.scalars.len();
    for (at, buffer) in module.buffers.iter().enumerate() {
        let source = match pipeline.buffers[at] {
            Origin::Argument(position) => format!("(halide_buffer_t *)arguments[{position}]"),
            Origin::Embedded(_) => format!("&kt_embedded{at}"),
        };
        lines.push(format!("halide_buffer_t *b{at} = call->buffers[{at}] = {source};"));
        lines.extend(read_buffer(buffer, at, slot));
        lines.extend((module.buffers.len() > 1).then(|| end_of(buffer, at)));
        slot += 1 + 3 * buffer.dims.len();
    }
    for at in (0..module.buffers.len()).filter(|at| module.buffers[*at].is_output) {
        lines.extend((0..at).map(|other| give_up_if(&format!("start{at} < end{other} && start{other} < end{at}"))));
    }
    lines.push(format!("slots[{}] = (uintptr_t)demands;", module.slots().len()));
    lines.push(give_up_if(&format!("{}(NULL, slots) || demands[0]", code_name("demand", number, 0))));
    lines.extend(meet_demands(module));
    let body = lines.join("\n    ");
    Some(format!(
        "static bool kt_is_ordinary(kallitype_call *call, void **arguments) {{\n    {body}\n    return true;\n}}\n"
    ))
}

fn give_up_if(condition: &str) -> String {
    format!("if ({condition}) return false;")
}

/// Checks the buffer `b{at}`, puts it in the slots from `slot` on, and finds how far each dimension reaches.
fn read_buffer(buffer: &BufferArgument, at: usize, slot: usize) -> Vec<String> {
    let rank = buffer.dims.len();
    let bytes = buffer.ty.bytes();
    let alignment = bytes.max(buffer.alignment as usize);
    let mut lines = vec![
        format!("static const struct halide_type_t type{at} = {};", halide_type(buffer.ty)),
        give_up_if(&format!("!b{at} || b{at}->dimensions != {rank} || !b{at}->host")),
        give_up_if(
            &["code", "bits", "lanes"].map(|part| format!("b{at}->type.{part} != type{at}.{part}")).join(" || "),
        ),
        format!("uintptr_t start{at} = (uintptr_t)b{at}->host;"),
        give_up_if(&format!("start{at} % {alignment} || b{at}->flags & halide_buffer_flag_device_dirty")),
        format!("slots[{slot}] = start{at};"),
    ];
    lines.extend((rank > 0).then(|| give_up_if(&format!("!b{at}->dim"))));
    for dim in 0..rank {
        let fields = [Field::Min, Field::Extent, Field::Stride];
        let [min, extent, stride] = fields.map(|field| variable(field, at, dim));
        for (place, field) in fields.into_iter().enumerate() {
            let name = variable(field, at, dim);
            lines.push(format!("int64_t {name} = b{at}->dim[{dim}].{};", field.name()));
            lines.push(format!("slots[{}] = (uint64_t){name};", slot + 1 + 3 * dim + place));
        }
        lines.push(give_up_if(&format!("{extent} < 1 || {min} + {extent} > KT_INT32_MAX || {stride} < 0")));
        lines.push(format!("int64_t reach{at}_{dim} = {stride} * ({extent} - 1);"));
        lines.push(give_up_if(&format!("(uint64_t)reach{at}_{dim} >= KT_MOST_BYTES / {}", bytes * (rank + 1))));
    }
    for outer in (0..rank).filter(|_| buffer.is_output) {
        // A step along one dimension must pass all that the dimensions with no longer steps reach.
        let step = variable(Field::Stride, at, outer);
        let mut inside = "0".to_owned();
        for inner in (0..rank).filter(|inner| *inner != outer) {
            inside += &format!(" + ({} <= {step} ? reach{at}_{inner} : 0)", variable(Field::Stride, at, inner));
        }
        lines.push(give_up_if(&format!("{} > 1 && {step} <= {inside}", variable(Field::Extent, at, outer))));
    }
    lines
}

/// Defines the address just past the buffer `b{at}`.
fn end_of(buffer: &BufferArgument, at: usize) -> String {
    let reaches: String = (0..buffer.dims.len()).map(|dim| format!(" + reach{at}_{dim}")).collect();
    format!("uintptr_t end{at} = start{at} + (uintptr_t)(1{reaches}) * {};", buffer.ty.bytes())
}

/// Compares the shapes with the demands, which are in the order that the runtime's tables give.
fn meet_demands(module: &Module) -> Vec<String> {
    let mut lines = Vec::new();
    let mut next = 1;
    for (at, buffer) in module.buffers.iter().enumerate() {
        for constraint in &buffer.constraints {
            lines.push(give_up_if(&format!("demands[{next}] != {}", variable(constraint.field, at, constraint.dim))));
            next += 1;
        }
        for dim in 0..buffer.required.as_ref().map_or(0, Vec::len) {
            let [min, extent] = [Field::Min, Field::Extent].map(|field| variable(field, at, dim));
            lines.push(give_up_if(&format!("demands[{next}] < {min} || demands[{}] >= {min} + {extent}", next + 1)));
            next += 2;
        }
    }
    for check in &module.checks {
        lines.push(give_up_if(&format!("!demands[{next}]")));
        next += 1 + check.args.len();
    }
    lines
}

fn variable(field: Field, buffer: usize, dim: usize) -> String {
    format!("{}{buffer}_{dim}", field.name())
}

//! The tables that a pipeline's `_metadata` function returns.

use kallitype_ir::{Target, Type, Value};

use crate::function::{Argument, Function};
use crate::text::{bits_type, c_string, halide_type, join, table};

/// Defines `kt_metadata`.
pub fn metadata(function: &Function, target: &Target) -> String {
    let mut text = String::new();
    let rows: Vec<_> = function.arguments.iter().enumerate().map(|(at, each)| row(&mut text, at, each)).collect();
    let (count, rows) = (rows.len(), table(&mut text, "struct halide_filter_argument_t", "kt_described", rows));
    let (target, name) = (c_string(&target.to_string()), c_string(&function.qualified_name()));
    text + &format!(
        "static const struct halide_filter_metadata_t kt_metadata = {{1, {count}, {rows}, {target}, {name}}};\n"
    )
}

fn row(text: &mut String, at: usize, argument: &Argument) -> String {
    let values = [argument.default, argument.min, argument.max, argument.estimate].into_iter().enumerate();
    let values = join(values.map(|(which, value)| match value.filter(|_| argument.ty != Type::HANDLE) {
        Some(value) => scalar(text, &format!("kt_value{at}_{which}"), value.cast(argument.ty)),
        None => "NULL".into(),
    }));
    let mut estimates = "NULL".into();
    if argument.estimates.iter().any(Option::is_some) {
        let known = |dim: usize| argument.estimates.get(dim).copied().flatten();
        let numbers = (0..argument.rank).flat_map(|dim| <[i64; 2]>::from(known(dim).unwrap_or_default()));
        let numbers = table(text, "int64_t", &format!("kt_sizes{at}"), numbers);
        let pointers =
            (0..2 * argument.rank).map(|i| known(i / 2).map_or("NULL".into(), |_| format!("&{numbers}[{i}]")));
        estimates = table(text, "const int64_t *", &format!("kt_estimates{at}"), pointers);
    }
    let (name, kind, ty) = (c_string(&argument.name), argument.kind as u8, halide_type(argument.ty));
    format!("{{{name}, {kind}, {}, {ty}, {values}, {estimates}}}", argument.rank)
}

/// C can initialise only the first member of a union, so each value has a union of its own.
fn scalar(text: &mut String, name: &str, value: Value) -> String {
    let (ty, bits) = (bits_type(value.ty()), value.to_slot());
    *text += &format!("static const union {{ {ty} bits; uint64_t all; }} {name} = {{({ty}){bits:#x}ull}};\n");
    format!("(const struct halide_scalar_value_t *)&{name}")
}

//! The tables that a pipeline's `_metadata` function returns.

use kallitype_ir::{Target, Type, Value};

use crate::function::{Argument, Function};
use crate::text::{bits_type, c_string, halide_type, join, table};

/// Defines `kt_metadata`.
pub fn metadata(function: &Function, target: &Target) -> String {
    let mut text = String::new();
    let rows: Vec<_> = function.arguments.iter().enumerate().map(|(at, each)| row(&mut text, at, each)).collect();
    let count = rows.len();
    let rows = table(&mut text, "struct halide_filter_argument_t", "kt_described", rows);
    let target = c_string(&target.to_string());
    let name = c_string(&function.name);
    text + &format!(
        "static const struct halide_filter_metadata_t kt_metadata = {{1, {count}, {rows}, {target}, {name}}};\n"
    )
}

/// Adds to `text` what an argument's row points to, and gives the row.
fn row(text: &mut String, at: usize, argument: &Argument) -> String {
    let mut values = Vec::new();
    for (which, value) in [argument.default, argument.min, argument.max, argument.estimate].into_iter().enumerate() {
        values.push(match value {
            Some(value) if argument.ty != Type::HANDLE => {
                scalar(text, &format!("kt_value{at}_{which}"), value.cast(argument.ty))
            }
            _ => "NULL".into(),
        });
    }
    let estimates = estimates(text, at, argument);
    let name = c_string(&argument.name);
    let kind = argument.kind as u8;
    let ty = halide_type(argument.ty);
    format!("{{{name}, {kind}, {}, {ty}, {}, {estimates}}}", argument.rank, join(values))
}

/// A table with a pointer to each dimension's min and extent, which are null where there is no estimate.
fn estimates(text: &mut String, at: usize, argument: &Argument) -> String {
    if argument.estimates.iter().all(Option::is_none) {
        return "NULL".into();
    }
    let numbers_name = format!("kt_sizes{at}");
    let mut numbers = Vec::new();
    let mut pointers = Vec::new();
    for dim in 0..argument.rank {
        let estimate = argument.estimates.get(dim).copied().flatten();
        let (min, extent) = estimate.unwrap_or_default();
        for number in [min, extent] {
            let pointer = format!("&{numbers_name}[{}]", numbers.len());
            pointers.push(if estimate.is_some() { pointer } else { "NULL".into() });
            numbers.push(number);
        }
    }
    table(text, "int64_t", &numbers_name, numbers);
    table(text, "const int64_t *", &format!("kt_estimates{at}"), pointers)
}

/// C can initialise only the first member of a union, so each value has a union of its own.
fn scalar(text: &mut String, name: &str, value: Value) -> String {
    let ty = bits_type(value.ty());
    let bits = value.to_slot();
    *text += &format!("static const union {{ {ty} bits; uint64_t all; }} {name} = {{({ty}){bits:#x}ull}};\n");
    format!("(const struct halide_scalar_value_t *)&{name}")
}

//! C that calls extern stages.

use std::collections::BTreeMap;

use kallitype_ir::{DeviceApi, ExternParameter};

use crate::gpu;
use crate::request::Reader;
use crate::text::{c_string, c_type, join};

/// The declaration of each extern stage's function, by its name.
#[derive(Default)]
pub struct Externs(BTreeMap<String, String>);

/// One call of an extern stage's function.
pub struct ExternCall<'a> {
    pub function: &'a str,
    /// Starts the message if it fails.
    pub title: &'a str,
    pub parameters: &'a [ExternParameter],
    pub is_query: bool,
    pub device: Option<DeviceApi>,
}

impl Externs {
    pub fn declarations(self) -> String {
        self.0.into_values().collect()
    }

    /// Statements that make the call and return.
    pub fn call(&mut self, call: ExternCall<'_>) -> String {
        let ExternCall { function, title, parameters, is_query, device } = call;
        let mut reader = Reader::default();
        let mut types = Vec::new();
        let mut values = Vec::new();
        let mut array_slots = Vec::new();
        for parameter in parameters {
            match *parameter {
                ExternParameter::Scalar(ty) => {
                    types.push(c_type(ty));
                    values.push(reader.scalar(ty));
                }
                ExternParameter::Array(array) => {
                    array_slots.push(format!("kt_slots + {}", reader.slot));
                    let position = reader.array(array, is_query, title);
                    if !is_query && !array.written && device.is_none() {
                        reader.text += &format!("kt_arrays[{position}].flags = halide_buffer_flag_host_dirty;\n");
                    }
                    types.push("halide_buffer_t *".into());
                    values.push(format!("kt_arrays + {position}"));
                }
            }
        }

        let mut text = reader.statements();
        let count = reader.arrays.len();
        if let Some(api) = device {
            let api = gpu::interface(api);
            let written = reader.arrays.iter().filter(|array| array.written).count();
            text += &format!(
                "const uint64_t *kt_starts[] = {{{}}};\n\
                 int kt_lent = kallitype_lend(kt_call, {api}(), kt_starts, kt_arrays, {count}, {written});\n\
                 if (kt_lent) return kt_lent;\n",
                join(array_slots)
            );
        }
        text += &format!("int kt_status = {}({});\n", self.callee(function, &join(types)), join(values));
        if is_query {
            for dim in 0..reader.arrays.iter().map(|array| array.rank).sum() {
                let min = 2 * dim;
                let extent = min + 1;
                text += &format!("kt_slots[{min}] = kt_dims[{dim}].min, kt_slots[{extent}] = kt_dims[{dim}].extent;\n");
            }
        }
        let finish = match device {
            Some(api) => format!("kallitype_take_back(kt_call, {}()", gpu::interface(api)),
            None => "kallitype_end_extern(kt_call".into(),
        };
        format!("{text}return {finish}, {}, kt_status, kt_arrays, {count});", c_string(title))
    }

    /// An expression for `function` with these parameters. It is declared once, so another signature needs a cast.
    fn callee(&mut self, function: &str, types: &str) -> String {
        let alias = format!("kt_extern_{function}");
        let declaration = format!("int {alias}({types}) KT_SYMBOL(\"{function}\");\n");
        let first = self.0.entry(function.into()).or_insert_with(|| declaration.clone());
        if *first == declaration { alias } else { format!("((int (*)({types}))(void (*)(void)){alias})") }
    }
}

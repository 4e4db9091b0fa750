//! The compiler's tables as dictionaries, from which `crates/xtask/bindings.py` generates parts of the package.

use kallitype_front::{enums, stage};
use kallitype_lang::schedule::Scope;
use pyo3::prelude::*;

#[derive(IntoPyObject)]
pub struct EnumerationRow {
    name: &'static str,
    doc: &'static str,
    members: Vec<(&'static str, u32)>,
}

#[pyfunction]
pub fn enumerations() -> Vec<EnumerationRow> {
    let mut rows = Vec::new();
    for enumeration in enums::descriptions() {
        let members = enumeration.members.iter().map(|member| (member.name, member.number)).collect();
        rows.push(EnumerationRow { name: enumeration.name, doc: enumeration.doc, members });
    }
    rows
}

#[derive(IntoPyObject)]
pub struct MethodRow {
    name: &'static str,
    doc: String,
    is_for_stage: bool,
    is_overloaded: bool,
    /// The name, kind and default of each.
    parameters: Vec<(&'static str, &'static str, Option<&'static str>)>,
}

#[pyfunction]
pub fn directive_methods() -> Vec<MethodRow> {
    let row = |method: stage::Method| MethodRow {
        name: method.name,
        doc: method.doc,
        is_for_stage: method.scope == Scope::Stage,
        is_overloaded: method.is_overloaded,
        parameters: method.parameters.iter().map(|each| (each.name, each.kind, each.default)).collect(),
    };
    stage::methods().into_iter().map(row).collect()
}

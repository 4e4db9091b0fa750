//! Joins functions into the text of one LLVM module.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fmt::Write;

use crate::constant::Constant;
use crate::machine::Machine;

pub struct Function {
    /// With its `@`.
    pub name: String,
    pub definition: String,
    /// A line for each function and variable that it refers to.
    pub declarations: BTreeSet<String>,
    pub alias_sets: usize,
    pub accumulates_in_memory: bool,
}

#[derive(Clone, Hash)]
pub struct Unit {
    pub text: String,
    /// What LLVM's optimiser should do before code is generated.
    pub passes: Option<&'static CStr>,
    pub constant: Option<Constant>,
}

/// The functions that go into one unit.
#[derive(Default)]
struct Group {
    functions: Vec<Function>,
    bytes: usize,
}

/// The metadata for an access to the buffer numbered `set`.
pub fn alias_tag(set: usize) -> String {
    format!(", !tbaa !{}", 2 * set + 2)
}

/// How much IR, in bytes, pays for setting up another module and its thread.
const TEXT_PER_UNIT: usize = 4 << 10;

impl Unit {
    /// At most `most` units of about equal size.
    pub fn balanced(mut functions: Vec<Function>, most: usize, machine: &Machine) -> Vec<Self> {
        let size = |function: &Function| function.definition.len();
        let worthwhile = 1 + functions.iter().map(size).sum::<usize>() / TEXT_PER_UNIT;
        let mut groups = Vec::new();
        groups.resize_with(most.min(worthwhile).min(functions.len()), Group::default);
        functions.sort_by_key(|function| Reverse(size(function)));
        for function in functions {
            let lightest = groups.iter_mut().min_by_key(|group| group.bytes).expect("there is a group");
            lightest.bytes += size(&function);
            lightest.functions.push(function);
        }
        groups.iter().map(|group| Self::new(&group.functions, machine)).collect()
    }

    /// Defines `constant` as zeros, for [`Constant::fill`] to replace.
    pub fn of_constant(constant: &Constant) -> Self {
        Self { text: constant.definition(), passes: None, constant: Some(constant.clone()) }
    }

    pub fn new(functions: &[Function], machine: &Machine) -> Self {
        let mut text: String = functions.iter().map(|function| function.definition.as_str()).collect();
        let mut known: BTreeSet<_> = functions.iter().map(|function| function.name.as_str()).collect();
        let declarations: BTreeSet<_> = functions.iter().flat_map(|function| &function.declarations).collect();
        for declaration in declarations {
            // The first declaration of a C function serves calls with any signature.
            let name = declaration.find('@').and_then(|start| declaration[start..].split('(').next());
            if name.is_none_or(|name| known.insert(name)) {
                text.extend([declaration, "\n"]);
            }
        }
        let _ = writeln!(text, "attributes #0 = {{ nounwind {} }}\n!0 = !{{!\"buffers\"}}", machine.attributes());
        for set in 0..functions.iter().map(|function| function.alias_sets).max().unwrap_or(0) {
            let kind = 2 * set + 1;
            let tag = 2 * set + 2;
            let _ = writeln!(text, "!{kind} = !{{!\"{set}\", !0, i64 0}}\n!{tag} = !{{!{kind}, !{kind}, i64 0}}");
        }
        let accumulates = functions.iter().any(|function| function.accumulates_in_memory);
        Self { text, passes: accumulates.then_some(c"function(loop-mssa(licm))"), constant: None }
    }
}

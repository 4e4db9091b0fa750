//! How a function's handles are declared, when they have types.
//!
//! C cannot name a class or a namespace, so each record has an alias, which is `void` there.

use kallitype_lang::algorithm::{ForeignType, Record, RecordKeyword};

use crate::text::c_type;

pub fn spelling(ty: &ForeignType) -> String {
    match ty {
        ForeignType::Void => "void".into(),
        ForeignType::Char => "char".into(),
        ForeignType::Scalar(ty) => c_type(*ty),
        ForeignType::Record(record) => alias(record),
        ForeignType::Const(inner) => format!("{} const", spelling(inner)),
        ForeignType::Pointer(inner) => format!("{} *", spelling(inner)),
    }
}

/// Declares a record and its alias, outside any namespace.
pub fn declaration(record: &Record) -> String {
    let keyword = match record.keyword {
        RecordKeyword::Struct => "struct",
        RecordKeyword::Class => "class",
        RecordKeyword::Union => "union",
    };
    let (name, namespaces) = record.path.split_last().expect("a record has a name");
    let mut declared = format!("{keyword} {name};");
    for namespace in namespaces.iter().rev() {
        declared = format!("namespace {namespace} {{ {declared} }}");
    }
    let alias = alias(record);
    let path = record.path.join("::");
    format!(
        "#ifdef __cplusplus\n{declared}\ntypedef ::{path} {alias};\n\
         #elif !defined({alias})\n#define {alias} void\n#endif\n"
    )
}

/// Lengths keep `a::b` and `a_b` apart.
fn alias(record: &Record) -> String {
    record.path.iter().fold("kallitype_type".into(), |alias, part| format!("{alias}_{}{part}", part.len()))
}

//! The symbols that C++ compilers give a pipeline's three functions, and the functions that it calls.
//!
//! `int ns::blur(halide_buffer_t *, halide_buffer_t *)` is `_ZN2ns4blurEP15halide_buffer_tS1_` under the Itanium ABI,
//! which all systems but Windows follow, and `?blur@ns@@YAHPEAUhalide_buffer_t@@0@Z` under Microsoft's.

use kallitype_ir::{Code, Expr, Os, Target, Type};
use kallitype_lang::algorithm::{ForeignType, Param, Record, RecordKeyword};

use crate::function::{Function, Kind, SUFFIXES};

/// In the order of [`SUFFIXES`].
pub fn symbols(function: &Function, target: &Target) -> [String; 3] {
    let parameters = function.arguments.iter().map(|argument| match (argument.kind, &argument.pointer_type) {
        (Kind::Scalar, _) if argument.is_user_context() => ForeignType::Void.constant().pointer(),
        (Kind::Scalar, Some(pointer)) => pointer.clone(),
        (Kind::Scalar, None) => passed_as(argument.ty),
        _ => ForeignType::pointer_to_struct("halide_buffer_t"),
    });
    let metadata = Record { keyword: RecordKeyword::Struct, path: vec!["halide_filter_metadata_t".into()] };
    let parameters: Vec<ForeignType> = parameters.collect();
    let symbol = |suffix: &str, result: &ForeignType, parameters: &[ForeignType]| {
        let mut path = function.namespaces.clone();
        path.push(format!("{}{suffix}", function.name));
        symbol(&path, result, parameters, target)
    };
    let int = ForeignType::Scalar(Type::I32);
    [
        symbol(SUFFIXES[0], &int, &parameters),
        symbol(SUFFIXES[1], &int, &[ForeignType::Void.pointer().pointer()]),
        symbol(SUFFIXES[2], &ForeignType::Record(metadata).constant().pointer(), &[ForeignType::Void]),
    ]
}

/// The symbol of a C++ function whose name may have namespaces. An argument with no value is a `halide_buffer_t *`.
pub fn extern_symbol(name: &str, result: Type, arguments: &[Option<Expr>], target: &Target) -> String {
    let type_of = |argument: &Option<Expr>| {
        let Some(value) = argument else { return ForeignType::pointer_to_struct("halide_buffer_t") };
        let declared = value.as_var().and_then(Param::of).and_then(|param| param.pointer_type());
        declared.unwrap_or_else(|| passed_as(value.ty()))
    };
    let path: Vec<String> = name.split("::").filter(|part| !part.is_empty()).map(String::from).collect();
    let parameters =
        if arguments.is_empty() { vec![ForeignType::Void] } else { arguments.iter().map(type_of).collect() };
    symbol(&path, &passed_as(result), &parameters, target)
}

fn passed_as(ty: Type) -> ForeignType {
    match ty {
        Type::HANDLE => ForeignType::Void.pointer(),
        _ if ty.is_float() && ty.bits == 16 => ForeignType::Scalar(Type::U16),
        _ => ForeignType::Scalar(ty),
    }
}

fn symbol(path: &[String], result: &ForeignType, parameters: &[ForeignType], target: &Target) -> String {
    if target.os == Os::Windows {
        microsoft(path, result, parameters, target)
    } else {
        itanium(path, parameters, target)
    }
}

/// `codes` has those of `bool`, the signed integers, the unsigned ones, and the two floats.
fn scalar(ty: Type, codes: &str) -> String {
    let size = ty.bytes().ilog2() as usize;
    let position = match ty.code {
        _ if ty.is_bool() => 0,
        Code::Int => 1 + size,
        Code::Float => 7 + size,
        _ => 5 + size,
    };
    codes.split(' ').nth(position).expect("there is a code for each type").into()
}

fn itanium(path: &[String], parameters: &[ForeignType], target: &Target) -> String {
    let int64_is_long = target.bits == 64 && !matches!(target.os, Os::Osx | Os::Ios);
    let codes = if int64_is_long { "b a s i l h t j m f d" } else { "b a s i x h t j y f d" };
    let mut encoder = Itanium { codes, seen: Vec::new() };
    let name = encoder.name(path);
    let parameters: String = parameters.iter().map(|ty| encoder.encode(ty)).collect();
    format!("_Z{name}{parameters}")
}

/// Each namespace and compound type is numbered when first seen, and is then named by that number.
struct Itanium {
    codes: &'static str,
    seen: Vec<Seen>,
}

#[derive(PartialEq)]
enum Seen {
    Namespace(Vec<String>),
    Type(ForeignType),
}

impl Itanium {
    fn encode(&mut self, ty: &ForeignType) -> String {
        if let Some(known) = self.substitution(&Seen::Type(ty.clone())) {
            return known;
        }
        let text = match ty {
            ForeignType::Void => return "v".into(),
            ForeignType::Char => return "c".into(),
            ForeignType::Scalar(ty) => return scalar(*ty, self.codes),
            ForeignType::Record(record) => self.name(&record.path),
            ForeignType::Const(inner) => format!("K{}", self.encode(inner)),
            ForeignType::Pointer(inner) => format!("P{}", self.encode(inner)),
        };
        self.seen.push(Seen::Type(ty.clone()));
        text
    }

    fn name(&mut self, path: &[String]) -> String {
        let mut text = String::new();
        for (depth, part) in path.iter().enumerate() {
            text += &format!("{}{part}", part.len());
            if depth + 1 < path.len() {
                let namespace = Seen::Namespace(path[..=depth].to_vec());
                match self.substitution(&namespace) {
                    Some(known) => text = known,
                    None => self.seen.push(namespace),
                }
            }
        }
        if path.len() > 1 { format!("N{text}E") } else { text }
    }

    /// `S_`, `S0_`, `S1_` and so on, in base 36.
    fn substitution(&self, wanted: &Seen) -> Option<String> {
        let position = self.seen.iter().position(|seen| seen == wanted)?;
        let digit = |value: usize| char::from(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[value % 36]);
        Some(match position.checked_sub(1) {
            None => "S_".into(),
            Some(number @ ..36) => format!("S{}_", digit(number)),
            Some(number) => format!("S{}{}_", digit(number / 36), digit(number)),
        })
    }
}

fn microsoft(path: &[String], result: &ForeignType, parameters: &[ForeignType], target: &Target) -> String {
    /// The first ten names, and the first ten types of several letters, are each repeated as a digit.
    fn once<T: PartialEq>(item: T, seen: &mut Vec<T>, spell: impl FnOnce() -> String) -> String {
        if let Some(digit) = seen.iter().take(10).position(|other| *other == item) {
            return digit.to_string();
        }
        let text = spell();
        if text.len() > 1 {
            seen.push(item);
        }
        text
    }
    fn qualified(path: &[String], names: &mut Vec<String>) -> String {
        path.iter().rev().map(|part| once(part.clone(), names, || format!("{part}@"))).collect()
    }
    fn encode(ty: &ForeignType, names: &mut Vec<String>, pointer: &str) -> String {
        match ty {
            ForeignType::Void => "X".into(),
            ForeignType::Char => "D".into(),
            ForeignType::Scalar(ty) => scalar(*ty, "_N C F H _J E G I _K M N"),
            ForeignType::Record(Record { keyword, path }) => {
                let letter = match keyword {
                    RecordKeyword::Union => 'T',
                    RecordKeyword::Struct => 'U',
                    RecordKeyword::Class => 'V',
                };
                format!("{letter}{}@", qualified(path, names))
            }
            ForeignType::Const(inner) if matches!(**inner, ForeignType::Pointer(_)) => {
                encode(inner, names, pointer).replacen('P', "Q", 1)
            }
            ForeignType::Const(inner) => encode(inner, names, pointer),
            ForeignType::Pointer(inner) => {
                let qualifier = if matches!(**inner, ForeignType::Const(_)) { 'B' } else { 'A' };
                format!("{pointer}{qualifier}{}", encode(inner, names, pointer))
            }
        }
    }
    let pointer = if target.bits == 64 { "PE" } else { "P" };
    let mut names = Vec::new();
    let mut types = Vec::new();
    let name = qualified(path, &mut names);
    let result = encode(result, &mut names, pointer);
    let list: String = parameters.iter().map(|ty| once(ty, &mut types, || encode(ty, &mut names, pointer))).collect();
    format!("?{name}@YA{result}{list}{}Z", if list == "X" { "" } else { "@" })
}

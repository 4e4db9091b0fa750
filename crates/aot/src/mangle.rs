//! The symbols that C++ compilers give a pipeline's three functions, and the functions that it calls.
//!
//! `int ns::blur(halide_buffer_t *, halide_buffer_t *)` is `_ZN2ns4blurEP15halide_buffer_tS1_` under the Itanium ABI,
//! which all systems but Windows follow, and `?blur@ns@@YAHPEAUhalide_buffer_t@@0@Z` under Microsoft's.

use kallitype_ir::{Code, Os, Target, Type};

use crate::function::{Function, Kind, SUFFIXES};

#[derive(Clone, PartialEq)]
enum Cxx {
    Void,
    Scalar(Type),
    Struct(&'static str),
    Const(Box<Cxx>),
    Pointer(Box<Cxx>),
}

fn pointer(to: Cxx) -> Cxx {
    Cxx::Pointer(to.into())
}

/// In the order of [`SUFFIXES`].
pub fn symbols(function: &Function, target: &Target) -> [String; 3] {
    let parameters = function.arguments.iter().map(|argument| match argument.kind {
        Kind::Scalar if argument.is_user_context() => pointer(Cxx::Const(Cxx::Void.into())),
        Kind::Scalar if argument.ty == Type::HANDLE => pointer(Cxx::Void),
        Kind::Scalar if argument.ty.is_float() && argument.ty.bits == 16 => Cxx::Scalar(Type::U16),
        Kind::Scalar => Cxx::Scalar(argument.ty),
        _ => pointer(Cxx::Struct("halide_buffer_t")),
    });
    let metadata = pointer(Cxx::Const(Cxx::Struct("halide_filter_metadata_t").into()));
    let parameters: Vec<Cxx> = parameters.collect();
    let symbol = |suffix: &str, result: &Cxx, parameters: &[Cxx]| {
        let mut path = function.namespaces.clone();
        path.push(format!("{}{suffix}", function.name));
        symbol(&path, result, parameters, target)
    };
    let int = Cxx::Scalar(Type::I32);
    [
        symbol(SUFFIXES[0], &int, &parameters),
        symbol(SUFFIXES[1], &int, &[pointer(pointer(Cxx::Void))]),
        symbol(SUFFIXES[2], &metadata, &[Cxx::Void]),
    ]
}

/// The symbol of a C++ function whose name may have namespaces. A parameter with no type is a `halide_buffer_t *`.
pub fn extern_symbol(name: &str, result: Type, parameters: &[Option<Type>], target: &Target) -> String {
    let cxx = |ty: &Option<Type>| match *ty {
        None => pointer(Cxx::Struct("halide_buffer_t")),
        Some(Type::HANDLE) => pointer(Cxx::Void),
        Some(ty) if ty.is_float() && ty.bits == 16 => Cxx::Scalar(Type::U16),
        Some(ty) => Cxx::Scalar(ty),
    };
    let path: Vec<String> = name.split("::").filter(|part| !part.is_empty()).map(String::from).collect();
    let parameters = if parameters.is_empty() { vec![Cxx::Void] } else { parameters.iter().map(cxx).collect() };
    symbol(&path, &cxx(&Some(result)), &parameters, target)
}

fn symbol(path: &[String], result: &Cxx, parameters: &[Cxx], target: &Target) -> String {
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

fn itanium(path: &[String], parameters: &[Cxx], target: &Target) -> String {
    /// `S_`, `S0_`, `S1_` and so on, in base 36.
    fn substitution(position: usize) -> String {
        let Some(number) = position.checked_sub(1) else { return "S_".into() };
        let digit = |value: usize| char::from(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[value % 36]);
        if number < 36 { format!("S{}_", digit(number)) } else { format!("S{}{}_", digit(number / 36), digit(number)) }
    }
    /// Each namespace and compound type is numbered when first seen, and is then named by that number.
    fn encode(ty: &Cxx, seen: &mut Vec<Option<Cxx>>, codes: &str) -> String {
        if let Some(position) = seen.iter().position(|other| other.as_ref() == Some(ty)) {
            return substitution(position);
        }
        let text = match ty {
            Cxx::Void => return "v".into(),
            Cxx::Scalar(ty) => return scalar(*ty, codes),
            Cxx::Struct(name) => format!("{}{name}", name.len()),
            Cxx::Const(inner) => format!("K{}", encode(inner, seen, codes)),
            Cxx::Pointer(inner) => format!("P{}", encode(inner, seen, codes)),
        };
        seen.push(Some(ty.clone()));
        text
    }
    let int64_is_long = target.bits == 64 && !matches!(target.os, Os::Osx | Os::Ios);
    let codes = if int64_is_long { "b a s i l h t j m f d" } else { "b a s i x h t j y f d" };
    let name: String = path.iter().map(|part| format!("{}{part}", part.len())).collect();
    let mut seen = vec![None; path.len() - 1];
    let parameters: String = parameters.iter().map(|ty| encode(ty, &mut seen, codes)).collect();
    if path.len() > 1 { format!("_ZN{name}E{parameters}") } else { format!("_Z{name}{parameters}") }
}

fn microsoft(path: &[String], result: &Cxx, parameters: &[Cxx], target: &Target) -> String {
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
    fn encode(ty: &Cxx, names: &mut Vec<String>, pointer: &str) -> String {
        match ty {
            Cxx::Void => "X".into(),
            Cxx::Scalar(ty) => scalar(*ty, "_N C F H _J E G I _K M N"),
            Cxx::Struct(name) => format!("U{}@", once(name.to_string(), names, || format!("{name}@"))),
            Cxx::Const(inner) => encode(inner, names, pointer),
            Cxx::Pointer(inner) => {
                let qualifier = if matches!(**inner, Cxx::Const(_)) { 'B' } else { 'A' };
                format!("{pointer}{qualifier}{}", encode(inner, names, pointer))
            }
        }
    }
    let pointer = if target.bits == 64 { "PE" } else { "P" };
    let mut names = Vec::new();
    let mut types = Vec::new();
    let name: String = path.iter().rev().map(|part| once(part.clone(), &mut names, || format!("{part}@"))).collect();
    let result = encode(result, &mut names, pointer);
    let list: String = parameters.iter().map(|ty| once(ty, &mut types, || encode(ty, &mut names, pointer))).collect();
    format!("?{name}@YA{result}{list}{}Z", if list == "X" { "" } else { "@" })
}

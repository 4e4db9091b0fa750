//! Pieces of C. Every name and message of the user's goes through here, and so cannot be taken for code.

use std::fmt::Display;

use kallitype_ir::{Code, Location, Type};

/// The words of C and C++ that cannot be names, and the macros that compilers define unasked.
const KEYWORDS: &str = "NULL _Alignas _Alignof _Atomic _Bool _Complex _Generic _Noreturn _Pragma _Static_assert \
    _Thread_local typeof_unqual alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t \
    char32_t char8_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit \
    continue decltype default delete do double dynamic_cast else enum explicit export extern false float for friend \
    goto i386 if inline int linux long mips mutable namespace new noexcept not not_eq nullptr operator or or_eq \
    private protected public register reinterpret_cast requires restrict return short signed sizeof static \
    static_assert static_cast std struct switch template this thread_local throw true try typedef typeid typename \
    typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq";

/// `name` if it can be one in C and C++, and otherwise something like it that can.
pub fn identifier(name: &str) -> String {
    let mut name: String =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    if name.is_empty() || name.starts_with(|letter: char| letter.is_ascii_digit()) {
        name.insert(0, '_');
    }
    if KEYWORDS.split_whitespace().any(|keyword| keyword == name) {
        name.push('_');
    }
    name
}

/// A string literal. C ends a string at a NUL, so that becomes a space.
pub fn c_string(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            0 => literal.push(' '),
            b'\n' => literal.push_str("\\n"),
            // Two question marks could start a trigraph.
            b'"' | b'\\' | b'?' => literal.extend(['\\', byte.into()]),
            b' '..=b'~' => literal.push(byte.into()),
            _ => literal += &format!("\\{byte:03o}"),
        }
    }
    literal + "\""
}

/// How C holds a scalar. A 16-bit float is held as its bits.
pub fn c_type(ty: Type) -> String {
    match (ty.code, ty.bits) {
        (Code::Handle, _) => "void *".into(),
        (_, 1) => "bool".into(),
        (Code::Float, 32) => "float".into(),
        (Code::Float, 64) => "double".into(),
        _ => bits_type(ty),
    }
}

/// The integer type that has a scalar's size, and extends to its slot.
pub fn bits_type(ty: Type) -> String {
    match ty.code {
        Code::Handle => "uintptr_t".into(),
        _ => format!("{}int{}_t", if ty.is_signed() { "" } else { "u" }, 8 * ty.bytes()),
    }
}

/// The initialiser of a `halide_type_t`.
pub fn halide_type(ty: Type) -> String {
    format!("{{{}, {}, 1}}", halide_type_code(ty), ty.bits)
}

/// As `halide_type_code_t` numbers them.
pub fn halide_type_code(ty: Type) -> u8 {
    match ty.code {
        Code::Int | Code::Index => 0,
        Code::UInt => 1,
        Code::Float => 2,
        Code::Handle => 3,
        Code::BFloat => 4,
    }
}

/// Starts a message with the user's line. The file's folder is left out, so that output does not depend on it.
pub fn located(location: &Location, message: impl Display) -> String {
    format!("{}: {message}", location.without_folder())
}

pub fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Adds a constant array to `text`, and gives what points to it. C has no empty arrays, so that may be `NULL`.
pub fn table(text: &mut String, ty: &str, name: &str, rows: impl IntoIterator<Item = impl Display>) -> String {
    let rows: String = rows.into_iter().map(|row| format!("    {row},\n")).collect();
    if rows.is_empty() {
        return "NULL".into();
    }
    *text += &format!("static {ty} const {name}[] = {{\n{rows}}};\n");
    name.into()
}

pub fn with_c_linkage(text: &str) -> String {
    format!("#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{text}#ifdef __cplusplus\n}}\n#endif\n")
}

//! The types that C sees, and how a header spells them.

use std::collections::BTreeSet;
use std::ffi::c_void;

use kallitype_engine::{Handlers, RawBuffer};

/// The text of a header.
#[derive(Default)]
pub struct Declarations {
    /// Each comes after those that it needs.
    pub types: String,
    pub functions: String,
    declared: BTreeSet<String>,
}

impl Declarations {
    /// Adds the `definition` of a type unless that was done before, and gives its `name`.
    pub(crate) fn define(&mut self, name: &str, definition: &str) -> String {
        if self.declared.insert(name.into()) {
            self.types += definition;
        }
        name.into()
    }
}

/// A type of C's.
///
/// # Safety
/// It has the layout of what it is spelt as, and zeros are a value of it.
pub unsafe trait CType: Copy {
    fn spelling(header: &mut Declarations) -> String;
}

macro_rules! spelt_as {
    ($($ty:ty => $spelling:literal,)+) => {$(
        // SAFETY: each is a number or a pointer, whose zero is a value.
        unsafe impl CType for $ty {
            fn spelling(_: &mut Declarations) -> String {
                $spelling.into()
            }
        }
    )+};
}

spelt_as! {
    () => "void",
    bool => "bool",
    i32 => "int32_t",
    i64 => "int64_t",
    u64 => "uint64_t",
    *mut c_void => "void *",
    *mut RawBuffer => "struct halide_buffer_t *",
    *const Handlers => "const kallitype_handlers *",
}

/// UTF-8, which need not end in a zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    pub bytes: *const u8,
    pub count: usize,
}

// SAFETY: the header defines it with these fields.
unsafe impl CType for Text {
    fn spelling(_: &mut Declarations) -> String {
        "kallitype_text".into()
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct List<T> {
    pub items: *const T,
    pub count: usize,
}

// SAFETY: it is defined here with these fields.
unsafe impl<T: CType> CType for List<T> {
    fn spelling(header: &mut Declarations) -> String {
        let item = T::spelling(header);
        let word = item.split(' ').rfind(|word| *word != "*").unwrap_or_default();
        let stem = word.trim_start_matches("kallitype_").trim_start_matches("halide_").trim_end_matches("_t");
        let name = format!("kallitype_{stem}_list");
        header.define(&name, &format!("typedef struct {{\n{item} const *items;\nsize_t count;\n}} {name};\n\n"))
    }
}

impl<T> List<T> {
    /// # Safety
    /// It has as many items as it says, which outlive the slice.
    pub unsafe fn into_slice<'a>(self) -> &'a [T] {
        // SAFETY: by this function's contract. An empty list's pointer may be null.
        if self.count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.items, self.count) } }
    }
}

/// Defines structs that C has too, under the names that follow `as`.
macro_rules! records {
    ($($(#[doc = $doc:literal])* struct $record:ident as $name:literal { $($field:ident: $ty:ty,)+ })+) => {$(
        $(#[doc = $doc])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub struct $record {
            $(pub $field: $ty,)+
        }

        // SAFETY: it is defined here with these fields, each of which can be zero.
        unsafe impl $crate::abi::CType for $record {
            fn spelling(header: &mut $crate::abi::Declarations) -> String {
                let fields = [$(format!("{} {};\n", <$ty as $crate::abi::CType>::spelling(header), stringify!($field)),)+];
                let comment = $crate::abi::comment(&[$($doc),*]);
                header.define($name, &format!("{comment}typedef struct {{\n{}}} {};\n\n", fields.concat(), $name))
            }
        }
    )+};
}

pub(crate) use records;

/// Lines of documentation as a comment of C's.
pub fn comment(lines: &[&str]) -> String {
    if lines.is_empty() { String::new() } else { format!("/*{} */\n", lines.join("\n  ")) }
}

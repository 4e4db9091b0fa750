//! Turns C's arguments into Rust's values, and results back.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use kallitype_engine::{Handlers, RawBuffer};
use kallitype_front::enumeration::Enumeration;
use kallitype_front::enums;
use kallitype_front::enums::{Filter, Interpolation, Routine, Statistic};
use kallitype_front::operation::Operation;
use kallitype_ir::{Result, error};

use crate::abi::{CType, List, Text};
use crate::caller::Program;

pub trait FromC: Sized {
    type Raw: CType;

    /// # Safety
    /// Each pointer in `given` is null, or points to what its type says.
    unsafe fn from_c(given: Self::Raw) -> Result<Self>;
}

pub trait IntoC {
    type Raw: CType;

    /// `caller` keeps whatever the result points to.
    fn into_c(self, caller: Program<'_>) -> Result<Self::Raw>;
}

macro_rules! unchanged {
    ($($ty:ty),+) => {$(
        impl FromC for $ty {
            type Raw = Self;

            unsafe fn from_c(given: Self) -> Result<Self> {
                Ok(given)
            }
        }

        impl IntoC for $ty {
            type Raw = Self;

            fn into_c(self, _: Program<'_>) -> Result<Self> {
                Ok(self)
            }
        }
    )+};
}

unchanged!((), bool, i32, i64, u64, *mut c_void, *mut RawBuffer, *const Handlers);

/// Says how values of a type are made from another that is `FromC`.
macro_rules! from_c_through {
    ($($ty:ty: $other:ty = $convert:expr;)+) => {$(
        impl $crate::convert::FromC for $ty {
            type Raw = <$other as $crate::convert::FromC>::Raw;

            unsafe fn from_c(given: Self::Raw) -> kallitype_ir::Result<Self> {
                let convert: fn($other) -> kallitype_ir::Result<Self> = $convert;
                // SAFETY: the contract is the same.
                convert(unsafe { $crate::convert::FromC::from_c(given)? })
            }
        }
    )+};
}

/// Says how values of a type become another that is `IntoC`.
macro_rules! into_c_through {
    ($($ty:ty: $other:ty = $convert:expr;)+) => {$(
        impl $crate::convert::IntoC for $ty {
            type Raw = <$other as $crate::convert::IntoC>::Raw;

            fn into_c(self, caller: $crate::caller::Program<'_>) -> kallitype_ir::Result<Self::Raw> {
                let convert: fn(Self) -> $other = $convert;
                $crate::convert::IntoC::into_c(convert(self), caller)
            }
        }
    )+};
}

/// Makes types into objects, with their names in C and in messages. A null pointer is `None`, or else an error.
macro_rules! objects {
    ($($ty:ty: $name:literal, $title:literal;)+) => {$(
        impl $crate::object::Opaque for $ty {
            const NAME: &str = $name;
        }

        impl $crate::convert::FromC for Option<$ty> {
            type Raw = *const $crate::object::Object<$ty>;

            unsafe fn from_c(given: Self::Raw) -> kallitype_ir::Result<Self> {
                // SAFETY: by this function's contract.
                Ok(unsafe { given.as_ref() }.map(|object| object.value.clone()))
            }
        }

        impl $crate::convert::IntoC for Option<$ty> {
            type Raw = *const $crate::object::Object<$ty>;

            fn into_c(self, caller: $crate::caller::Program<'_>) -> kallitype_ir::Result<Self::Raw> {
                let Some(reference) = self.map($crate::object::Reference::new) else { return Ok(std::ptr::null()) };
                let object = reference.as_ptr();
                caller.keep(reference);
                Ok(object)
            }
        }

        $crate::convert::from_c_through! {
            $ty: Option<$ty> = |given| given.ok_or_else(|| kallitype_ir::error!(Algorithm, "an undefined {} is used here", $title));
        }

        $crate::convert::into_c_through! {
            $ty: Option<$ty> = Some;
        }
    )+};
}

/// Names the types of functions of the program's, here and in C. Each is passed as an `Option`.
macro_rules! callbacks {
    ($($(#[doc = $doc:literal])* type $alias:ident as $name:literal = fn($($parameter:ident: $ty:ty),*) -> $result:ty;)+) => {$(
        $(#[doc = $doc])*
        type $alias = unsafe extern "C" fn($($ty),*) -> $result;

        // SAFETY: it is defined here with this signature, and can be null.
        unsafe impl $crate::abi::CType for Option<$alias> {
            fn spelling(header: &mut $crate::abi::Declarations) -> String {
                let parameters = [$(format!("{} {}", <$ty>::spelling(header), stringify!($parameter))),*].join(", ");
                let result = <$result>::spelling(header);
                let comment = $crate::abi::comment(&[$($doc),*]);
                header.define($name, &format!("{comment}typedef {result} (*{})({parameters});\n\n", $name))
            }
        }

        impl $crate::convert::FromC for Option<$alias> {
            type Raw = Self;

            unsafe fn from_c(given: Self) -> kallitype_ir::Result<Self> {
                Ok(given)
            }
        }
    )+};
}

pub(crate) use {callbacks, from_c_through, into_c_through, objects};

/// The contents of a file, or a name that may not be UTF-8.
pub struct Bytes(pub Vec<u8>);

impl FromC for Bytes {
    type Raw = Text;

    unsafe fn from_c(given: Text) -> Result<Self> {
        // SAFETY: by this function's contract.
        Ok(Self(unsafe { List { items: given.bytes, count: given.count }.into_slice() }.to_vec()))
    }
}

impl IntoC for Bytes {
    type Raw = Text;

    fn into_c(self, caller: Program<'_>) -> Result<Text> {
        let text = Text { bytes: self.0.as_ptr(), count: self.0.len() };
        caller.keep(self.0);
        Ok(text)
    }
}

impl<T: FromC> FromC for Vec<T> {
    type Raw = List<T::Raw>;

    unsafe fn from_c(given: Self::Raw) -> Result<Self> {
        // SAFETY: by this function's contract.
        unsafe { given.into_slice().iter().map(|item| T::from_c(*item)).collect() }
    }
}

impl<T: IntoC<Raw: 'static>> IntoC for Vec<T> {
    type Raw = List<T::Raw>;

    fn into_c(self, caller: Program<'_>) -> Result<Self::Raw> {
        let items = self.into_iter().map(|item| item.into_c(caller)).collect::<Result<Vec<_>>>()?;
        let list = List { items: items.as_ptr(), count: items.len() };
        caller.keep(items);
        Ok(list)
    }
}

impl<T: IntoC> IntoC for Result<T> {
    type Raw = T::Raw;

    fn into_c(self, caller: Program<'_>) -> Result<T::Raw> {
        self?.into_c(caller)
    }
}

from_c_through! {
    String: Bytes = |bytes| Ok(String::from_utf8_lossy(&bytes.0).into());
    PathBuf: Bytes = |bytes| Ok(OsStr::from_bytes(&bytes.0).into());
    usize: i32 = |number| number.try_into().map_err(|_| error!(Argument, "{number} is negative, so cannot be a count or an index"));
    // A negative number stands for none.
    Option<usize>: i32 = |number| Ok(number.try_into().ok());
}

into_c_through! {
    String: Bytes = |text| Bytes(text.into_bytes());
    usize: i32 = |number| number as i32;
    Option<usize>: i32 = |number| number.map_or(-1, |number| number as i32);
}

/// The member of an enumeration that has a number.
pub fn member<E: Enumeration>(number: i32) -> Result<E> {
    E::numbered(number as u32).ok_or_else(|| error!(Argument, "{number} is no {} that Kallitype supports", E::NAME))
}

pub fn number_of<E: Enumeration>(value: E) -> i32 {
    E::MEMBERS.iter().find(|member| member.value == value).map_or(-1, |member| member.number as i32)
}

macro_rules! numbered {
    ($($ty:ty),+) => {
        from_c_through!($($ty: i32 = member;)+);
        into_c_through!($($ty: i32 = number_of;)+);
    };
}

numbered!(
    Operation,
    Filter,
    Interpolation,
    Routine,
    Statistic,
    enums::Accumulate,
    enums::ArgumentKind,
    enums::BoundaryCondition,
    enums::DeviceAPI,
    enums::Field,
    enums::LinkageType,
    enums::LoopAlignStrategy,
    enums::MemoryType,
    enums::NameMangling,
    enums::OutputFileType,
    enums::Partition,
    enums::Reduction,
    enums::StmtOutputFormat,
    enums::TailStrategy,
    enums::TargetArch,
    enums::TargetFeature,
    enums::TargetOS
);

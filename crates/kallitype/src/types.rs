//! The types of values, as Rust types and as data.

use std::fmt;

use kallitype_ir as ir;

/// A type that a buffer, parameter or expression can have: `bool`, the integers of 8 to 64 bits,
/// [`f16`](crate::f16), [`bf16`](crate::bf16), `f32` and `f64`.
pub trait Element: sealed::Element + Default + PartialOrd + fmt::Debug {}

mod sealed {
    pub trait Element: kallitype_runtime::Element {}
}

macro_rules! elements {
    ($($rust:ty),+) => {$(
        impl Element for $rust {}
        impl sealed::Element for $rust {}
    )+};
}

elements!(bool, i8, i16, i32, i64, u8, u16, u32, u64, half::f16, half::bf16, f32, f64);

pub(crate) fn type_of<T: Element>() -> ir::Type {
    kallitype_engine::scalar_type(T::TYPE)
}

pub(crate) fn value_of<T: Element>(value: T) -> ir::Value {
    ir::Value::from_slot(type_of::<T>(), value.to_slot())
}

/// An [`Element`] type as a value, for pipelines that choose types while the program runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(pub(crate) ir::Type);

impl Type {
    /// The type that stands for `T`.
    pub fn of<T: Element>() -> Self {
        Self(type_of::<T>())
    }

    /// Its width; 1 for `bool`.
    pub const fn bits(self) -> u32 {
        self.0.bits as u32
    }

    /// Whether it is a float of any kind.
    pub const fn is_float(self) -> bool {
        self.0.is_float()
    }

    /// Whether it is a signed integer.
    pub const fn is_signed(self) -> bool {
        self.0.is_signed()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

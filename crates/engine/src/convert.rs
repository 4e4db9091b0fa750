//! The runtime knows no compiler crate, so its types and errors are translated here.

use kallitype_ir::{Code, Error, ErrorKind, Result, Type};
use kallitype_runtime::{self as runtime, ElementCode, ElementType};

pub fn element_type(ty: Type) -> ElementType {
    let code = match ty.code {
        Code::Int | Code::Index => ElementCode::Int,
        Code::UInt => ElementCode::UInt,
        Code::Float => ElementCode::Float,
        Code::BFloat => ElementCode::BFloat,
        Code::Handle => ElementCode::Handle,
    };
    ElementType { code, bits: ty.bits }
}

pub fn scalar_type(ty: ElementType) -> Type {
    let code = match ty.code {
        ElementCode::Int => Code::Int,
        ElementCode::UInt => Code::UInt,
        ElementCode::Float => Code::Float,
        ElementCode::BFloat => Code::BFloat,
        ElementCode::Handle => Code::Handle,
    };
    Type::scalar(code, ty.bits)
}

/// Turns the runtime's results into the compiler's.
pub trait IntoCompilerError<T>: Sized {
    fn lift(self) -> Result<T>;

    /// Also names what the error is about, such as a Func.
    fn about(self, subject: impl std::fmt::Display) -> Result<T> {
        self.lift().map_err(|error| Error { message: format!("{subject}: {}", error.message), ..error })
    }
}

impl<T> IntoCompilerError<T> for runtime::Result<T> {
    fn lift(self) -> Result<T> {
        self.map_err(|error| {
            let kind = match error.kind {
                runtime::ErrorKind::Argument => ErrorKind::Argument,
                runtime::ErrorKind::Unavailable => ErrorKind::Target,
                runtime::ErrorKind::Limit => ErrorKind::Limit,
                _ => ErrorKind::Run,
            };
            Error::new(kind, error.message)
        })
    }
}

//! A method for each of those in the table of directives.

use kallitype_front::stage::kinds;
use kallitype_front::{self as front, enumeration::Enumeration};
use pyo3::prelude::*;

use crate::error::Result;
use crate::expr::Term;
use crate::func::Source;
use crate::interpreter::Interpreter;
use crate::level::{LoopLevel, LoopName};
use crate::member::Member;

/// Gives directives to one stage.
#[pyclass(frozen)]
pub struct Directives(pub front::Stage);

macro_rules! define_methods {
    ($(
        $(#[doc = $doc:literal])+ $reach:ident $scope:ident
        fn $name:ident($($parameter:ident: $kind:ident $(= $default:tt)?),*; $($option:ident: $option_kind:ident),*)
        = [$($directive:tt)+]
    )+) => {
        #[pymethods]
        impl Directives {$(
            fn $name(&self, $($parameter: forms::$kind,)* $($option: forms::$option_kind,)*) -> Result<()> {
                Ok(self.0.$name($($parameter.into_kind(),)* $($option.into_kind(),)* Interpreter)?)
            }
        )+}
    };
}

kallitype_lang::directive_methods!(define_methods);

/// The form in which Python gives each kind of parameter.
mod forms {
    use std::path::PathBuf;

    use kallitype_front::enums::{self, DeviceAPI, LoopAlignStrategy, MemoryType, TailStrategy};

    use crate::expr::Term;
    use crate::level::{LoopLevel, LoopName};
    use crate::member::Member;

    pub type Loop = LoopName;
    pub type Loops = Vec<LoopName>;
    pub type Dimension = LoopName;
    pub type Number = Term;
    pub type OptionalNumber = Option<Term>;
    pub type Flag = bool;
    pub type Text = String;
    pub type Path = PathBuf;
    pub type Cuts = Vec<(LoopName, LoopName, LoopName, Term)>;
    pub type Level = LoopLevel;
    pub type Source = crate::func::Source;
    pub type Sources = Vec<crate::func::Source>;
    pub type Alignments = Vec<(Option<LoopName>, Member<LoopAlignStrategy>)>;
    pub type Tail = Member<TailStrategy>;
    pub type Device = Member<DeviceAPI>;
    pub type Partition = Member<enums::Partition>;
    pub type Memory = Member<MemoryType>;
}

/// From one of [`forms`] to its like among [`kinds`].
pub trait IntoKind {
    type Kind;

    fn into_kind(self) -> Self::Kind;
}

macro_rules! conversions {
    ($($form:ty => $kind:ty, |$given:pat_param| $converted:expr;)+) => {$(
        impl IntoKind for $form {
            type Kind = $kind;

            fn into_kind(self) -> $kind {
                let $given = self;
                $converted
            }
        }
    )+};
}

conversions! {
    bool => kinds::Flag, |flag| flag;
    String => kinds::Text, |text| text;
    forms::Path => kinds::Path, |path| path;
    Term => kinds::Number, |term| term.0;
    LoopName => kinds::Loop, |name| name.0;
    LoopLevel => kinds::Level, |level| level.0;
    Source => kinds::Source, |source| source.into();
    (LoopName, LoopName, LoopName, Term) => kinds::Cut, |(old, outer, inner, factor)| {
        kinds::Cut { old: old.0, outer: outer.0, inner: inner.0, factor: factor.0 }
    };
}

impl<T: Enumeration> IntoKind for Member<T> {
    type Kind = T;

    fn into_kind(self) -> T {
        self.0
    }
}

impl<T: IntoKind> IntoKind for Option<T> {
    type Kind = Option<T::Kind>;

    fn into_kind(self) -> Self::Kind {
        self.map(T::into_kind)
    }
}

impl<T: IntoKind> IntoKind for Vec<T> {
    type Kind = Vec<T::Kind>;

    fn into_kind(self) -> Self::Kind {
        self.into_iter().map(T::into_kind).collect()
    }
}

impl<A: IntoKind, B: IntoKind> IntoKind for (A, B) {
    type Kind = (A::Kind, B::Kind);

    fn into_kind(self) -> Self::Kind {
        (self.0.into_kind(), self.1.into_kind())
    }
}

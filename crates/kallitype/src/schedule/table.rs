//! The directives that are the same in every language, from the compiler's table of them.

use kallitype_lang::schedule::{Cut, Directive, LoopLevel};

use super::loops::name;
use super::{Loop, Memory, Partition, Stage};
use crate::{Expr, Var};

/// The type of a kind of parameter.
macro_rules! argument {
    (Loop) => { impl Into<Loop> };
    (Dimension) => { Var };
    (Number) => { impl Into<Expr> };
    (Flag) => { bool };
    (Text) => { &str };
    (Path) => { &str };
    (Partition) => { Partition };
    (Memory) => { Memory };
}

/// An argument of that kind, as a field of a directive.
macro_rules! field {
    (Loop, $argument:ident) => {
        name($argument)?
    };
    (Dimension, $argument:ident) => {
        name($argument)?
    };
    (Number, $argument:ident) => {
        $argument.into().ir()?
    };
    (Flag, $argument:ident) => {
        $argument
    };
    (Text, $argument:ident) => {
        $argument.to_owned()
    };
    (Path, $argument:ident) => {
        $argument.to_owned()
    };
    (Partition, $argument:ident) => {
        $argument.ir()
    };
    (Memory, $argument:ident) => {
        $argument.ir()
    };
}

macro_rules! method {
    (everywhere [$($doc:literal)+] $name:ident($($parameter:ident: $kind:ident),*; $($option:ident),*) [$($directive:tt)+]) => {
        $(#[doc = $doc])+
        #[track_caller]
        pub fn $name(&mut self, $($parameter: argument!($kind)),*) -> &mut Self {
            $(let $option = self.$option;)*
            self.give(|| {
                $(let $parameter = field!($kind, $parameter);)*
                Ok(Directive::$($directive)+)
            })
        }
    };
    ($($written_by_hand:tt)+) => {};
}

macro_rules! define_methods {
    ($(
        $(#[doc = $doc:literal])+ $reach:ident $scope:ident
        fn $name:ident($($parameter:ident: $kind:ident $(= $default:tt)?),*; $($option:ident: $option_kind:ident),*)
        = $directive:tt
    )+) => {
        /// The directives that have Halide's names and arguments.
        impl Stage<'_> {
            $(method! { $reach [$($doc)+] $name($($parameter: $kind),*; $($option),*) $directive })+
        }
    };
}

kallitype_lang::directive_methods!(define_methods);

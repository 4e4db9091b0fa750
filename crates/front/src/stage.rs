//! Stages, whose methods are those of the [table of directives](kallitype_lang::schedule::table).

use kallitype_ir::{self as ir, DeviceApi, Expr, Result, Symbol, error};
use kallitype_lang::algorithm;
use kallitype_lang::ops::Operand;
use kallitype_lang::plan::{LoopAlign, Tail};
use kallitype_lang::schedule::{
    Attached, Cut, Directive, LoopLevel, LoopVar, Producer, Schedules, Scope, StagePath, stage_name,
};

use crate::enumeration::Enumeration;
use crate::enums::{Device, MemoryType, Partition};
use crate::{Caller, literal, target};

/// One definition of a Func, or a specialisation of it. Directives for a Func as a whole go to its pure definition.
#[derive(Clone, Debug)]
pub struct Stage {
    pub(crate) func: algorithm::Func,
    pub(crate) path: StagePath,
}

impl Stage {
    /// Which definition it is; 0 is the pure one.
    pub fn definition(&self) -> usize {
        self.path.definition
    }

    pub fn name(&self) -> String {
        stage_name(self.func.symbol(), self.path.definition)
    }

    /// Innermost first.
    pub fn loops(&self) -> Result<Vec<LoopVar>> {
        self.func.schedule().loops(&self.func, &self.path)
    }

    /// The loop `var` of one definition of this stage's Func, or of each that has such a loop.
    pub fn level(&self, var: LoopVar, definition: Option<usize>) -> LoopLevel {
        LoopLevel::At { func: self.func.symbol().clone(), var, definition }
    }

    /// A copy of this stage's schedule so far, which is used when `condition` holds.
    pub fn specialize(&self, condition: &Operand, caller: impl Caller) -> Result<Self> {
        let path =
            Attached.specialize(&self.func, &self.path, literal::alone(condition, caller)?, caller.location())?;
        Ok(Self { func: self.func.clone(), path })
    }

    /// Moves an associative update into a new Func of partial results, with a dimension for each `(RVar, Var)`.
    pub fn rfactor(&self, preserved: &[(LoopVar, LoopVar)], caller: impl Caller) -> Result<algorithm::Func> {
        Attached.rfactor(&self.func, &self.path, preserved, caller.location())
    }

    pub fn hexagon(&self) -> Result<()> {
        Err(error!(Schedule, "hexagon is not supported: there is no Hexagon back end; remove the directive"))
    }
}

/// A method of the table, for a binding to generate its own from.
pub struct Method {
    pub name: &'static str,
    pub doc: String,
    pub scope: Scope,
    /// Whether each language sorts out several forms by hand.
    pub is_overloaded: bool,
    pub parameters: Vec<MethodParameter>,
}

pub struct MethodParameter {
    pub name: &'static str,
    /// The name of a type in [`kinds`].
    pub kind: &'static str,
    /// As it is written in Rust. An option's is that of its kind.
    pub default: Option<&'static str>,
}

macro_rules! define_methods {
    ($(
        $(#[doc = $doc:literal])+ $reach:ident $scope:ident
        fn $name:ident($($parameter:ident: $kind:ident $(= $default:tt)?),*; $($option:ident: $option_kind:ident),*)
        = [$($directive:tt)+]
    )+) => {
        impl Stage {$(
            $(#[doc = $doc])+
            pub fn $name(
                &self,
                $($parameter: kinds::$kind,)*
                $($option: kinds::$option_kind,)*
                caller: impl Caller,
            ) -> Result<()> {
                $(let $parameter = $parameter.into_field(self, caller)?;)*
                $(let $option = $option.into_field(self, caller)?;)*
                Attached.apply(&self.func, &self.path, Directive::$($directive)+, caller.location())
            }
        )+}

        pub fn methods() -> Vec<Method> {
            vec![$(Method {
                name: stringify!($name),
                doc: [$($doc.trim()),+].join(" "),
                scope: Scope::$scope,
                is_overloaded: stringify!($reach) == "overloaded",
                parameters: vec![
                    $(MethodParameter {
                        name: stringify!($parameter),
                        kind: stringify!($kind),
                        default: None$(.or(Some(stringify!($default))))?,
                    },)*
                    $(MethodParameter { name: stringify!($option), kind: stringify!($option_kind), default: None },)*
                ],
            }),+]
        }
    };
}

kallitype_lang::directive_methods!(define_methods);

/// The type that each kind of parameter in the table has here.
pub mod kinds {
    use kallitype_lang::ops::Operand;
    use kallitype_lang::schedule::{LoopAlign, LoopLevel, LoopVar, Producer};

    use crate::enums;

    pub type Loop = LoopVar;
    pub type Loops = Vec<LoopVar>;
    pub type Dimension = LoopVar;
    pub type Number = Operand;
    pub type OptionalNumber = Option<Operand>;
    pub type Flag = bool;
    pub type Text = String;
    pub type Path = std::path::PathBuf;
    pub type Cuts = Vec<Cut>;
    pub type Level = LoopLevel;
    pub type Source = Producer;
    pub type Sources = Vec<Producer>;
    pub type Alignments = Vec<(Option<LoopVar>, LoopAlign)>;
    pub type Tail = enums::TailStrategy;
    pub type Device = enums::DeviceAPI;
    pub type Partition = enums::Partition;
    pub type Memory = enums::MemoryType;

    /// One dimension of a tile.
    #[derive(Clone, Debug)]
    pub struct Cut {
        pub old: LoopVar,
        pub outer: LoopVar,
        pub inner: LoopVar,
        pub factor: Operand,
    }
}

/// An argument, which becomes a field of a directive for `stage`.
trait IntoField {
    type Field;

    fn into_field(self, stage: &Stage, caller: impl Caller) -> Result<Self::Field>;
}

macro_rules! already_fields {
    ($($ty:ty),+) => {$(
        impl IntoField for $ty {
            type Field = Self;

            fn into_field(self, _: &Stage, _: impl Caller) -> Result<Self> {
                Ok(self)
            }
        }
    )+};
}

already_fields!(bool, String, LoopVar, LoopLevel, Tail, Partition, (Option<LoopVar>, LoopAlign));

impl<T: IntoField> IntoField for Option<T> {
    type Field = Option<T::Field>;

    fn into_field(self, stage: &Stage, caller: impl Caller) -> Result<Self::Field> {
        self.map(|argument| argument.into_field(stage, caller)).transpose()
    }
}

impl<T: IntoField> IntoField for Vec<T> {
    type Field = Vec<T::Field>;

    fn into_field(self, stage: &Stage, caller: impl Caller) -> Result<Self::Field> {
        self.into_iter().map(|argument| argument.into_field(stage, caller)).collect()
    }
}

impl IntoField for Operand {
    type Field = Expr;

    fn into_field(self, _: &Stage, caller: impl Caller) -> Result<Expr> {
        literal::count(&self, caller)
    }
}

impl IntoField for kinds::Cut {
    type Field = Cut;

    fn into_field(self, _: &Stage, caller: impl Caller) -> Result<Cut> {
        Ok(Cut { old: self.old, outer: self.outer, inner: self.inner, factor: literal::count(&self.factor, caller)? })
    }
}

impl IntoField for Producer {
    type Field = Symbol;

    fn into_field(self, _: &Stage, _: impl Caller) -> Result<Symbol> {
        Ok(self.symbol().clone())
    }
}

impl IntoField for std::path::PathBuf {
    type Field = String;

    fn into_field(self, _: &Stage, _: impl Caller) -> Result<String> {
        self.into_os_string().into_string().map_err(|name| error!(Schedule, "the file name {name:?} is not UTF-8"))
    }
}

impl IntoField for Device {
    type Field = Option<DeviceApi>;

    fn into_field(self, _: &Stage, _: impl Caller) -> Result<Self::Field> {
        target::named_api(self)
    }
}

impl IntoField for MemoryType {
    type Field = ir::Memory;

    fn into_field(self, stage: &Stage, _: impl Caller) -> Result<ir::Memory> {
        match self {
            Self::Auto => Ok(ir::Memory::Auto),
            Self::Heap => Ok(ir::Memory::Heap),
            Self::Stack => Ok(ir::Memory::Stack),
            Self::Register => Ok(ir::Memory::Register),
            Self::GPUShared => Ok(ir::Memory::GpuShared),
            Self::GPUSharedAsync => Ok(ir::Memory::GpuSharedAsync),
            Self::GPUFragment => Ok(ir::Memory::GpuFragment),
            Self::AMXTile => Ok(ir::Memory::AmxTile),
            Self::GPUTexture | Self::LockedCache | Self::VTCM => Err(error!(
                Schedule,
                "{} cannot be stored in MemoryType.{}, which is not supported; remove store_in",
                stage.func.name(),
                self.member_name()
            )),
        }
    }
}

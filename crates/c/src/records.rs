//! How the values that all parts share cross into C: as objects, or as small structs.

use kallitype_engine::element_type;
use kallitype_front::enums::TypeCode;
use kallitype_front::stage::kinds::Cut;
use kallitype_front::{Func, Parameter, Pipeline, Range};
use kallitype_ir::{Expr, Result, Type, Value, error};
use kallitype_lang::algorithm::{Input, Param, Shape, Var};
use kallitype_lang::ops::{Operand, Shown};
use kallitype_lang::schedule::{LoopAlign, LoopVar, Producer};

use crate::abi::{Text, records};
use crate::caller::Program;
use crate::convert::{IntoC, from_c_through, into_c_through, member, objects};
use crate::object::Object;

/// What an `Expr` of C++'s can be.
#[derive(Clone)]
pub enum Term {
    Operand(Operand),
    /// A word of a message.
    Text(String),
}

objects! {
    Term: "kallitype_expr", "Expr";
    Func: "kallitype_func", "Func";
    Parameter: "kallitype_parameter", "Param, ImageParam or Buffer";
    Pipeline: "kallitype_pipeline", "Pipeline";
}

impl Term {
    fn operand(self) -> Result<Operand> {
        match self {
            Self::Operand(operand) => Ok(operand),
            Self::Text(text) => {
                Err(error!(Algorithm, "the text {text:?} is no value; it can only be part of a message"))
            }
        }
    }
}

from_c_through! {
    Operand: Term = Term::operand;
    Option<Operand>: Option<Term> = |term| term.map(Term::operand).transpose();
    Expr: Operand = |operand| Ok(operand.expr());
    Var: Expr = |expr| expr.as_var().map(Var::from_symbol).ok_or_else(|| error!(Algorithm, "{expr} is not a Var"));
    Shown: Term = |term| Ok(match term {
        Term::Operand(operand) => Shown::Value(operand.expr()),
        Term::Text(text) => Shown::Text(text),
    });
    Param: Parameter = |parameter| parameter.scalar().cloned();
    Input: Parameter = |parameter| parameter.input().cloned();
    Shape: Parameter = |parameter| parameter.shape();
}

into_c_through! {
    Expr: Term = |expr| Term::Operand(expr.into());
    Option<Expr>: Option<Term> = |expr| expr.map(|expr| Term::Operand(expr.into()));
    Var: Expr = Var::expr;
    Param: Parameter = Parameter::Scalar;
    Input: Parameter = Parameter::Input;
    Shape: Parameter = Parameter::Output;
}

type RawExpr = *const Object<Term>;

records! {
    /// The code is that of `halide_type_t`.
    struct RawType as "kallitype_type" {
        code: i32,
        bits: i32,
        lanes: i32,
    }

    /// An integer that is sign- or zero-extended, the bits of a float, or an address. No value has a type of no bits.
    struct RawValue as "kallitype_value" {
        ty: RawType,
        slot: u64,
    }

    /// Where a range may be left open, both are null.
    struct RawRange as "kallitype_range" {
        min: RawExpr,
        extent: RawExpr,
    }

    /// A Var, or an RVar.
    struct RawLoop as "kallitype_loop" {
        var: RawExpr,
        is_reduction: bool,
    }

    /// One dimension of a tile.
    struct RawCut as "kallitype_cut" {
        old: RawLoop,
        outer: RawLoop,
        inner: RawLoop,
        factor: RawExpr,
    }

    /// A `LoopAlignStrategy` for one loop, or with a null one for all.
    struct RawAlignment as "kallitype_alignment" {
        var: RawLoop,
        strategy: i32,
    }

    /// What a Func can read: either of these.
    struct RawSource as "kallitype_source" {
        func: *const Object<Func>,
        input: *const Object<Parameter>,
    }

    struct RawSetting as "kallitype_setting" {
        key: Text,
        value: Text,
    }
}

/// Says how values of a type are made from a record, whose fields are converted first.
macro_rules! from_records {
    ($($ty:ty: $record:ty { $($field:ident: $field_type:ty),+ } => $convert:expr;)+) => {$(
        impl $crate::convert::FromC for $ty {
            type Raw = $record;

            unsafe fn from_c(given: $record) -> kallitype_ir::Result<Self> {
                // SAFETY: the contract is the same.
                $(let $field: $field_type = unsafe { $crate::convert::FromC::from_c(given.$field)? };)+
                $convert
            }
        }
    )+};
}

pub(crate) use from_records;

from_records! {
    Type: RawType { code: i32, bits: i32, lanes: i32 } => match (bits.try_into(), lanes.try_into()) {
        (Ok(bits), Ok(lanes)) => Ok(Type { code: member::<TypeCode>(code)?, bits, lanes }),
        _ => Err(error!(Algorithm, "no type has {bits} bits and {lanes} lanes")),
    };
    Value: RawValue { ty: Type, slot: u64 } => kallitype_lang::ops::check_type(ty).map(|()| Value::from_slot(ty, slot));
    Range: RawRange { min: Operand, extent: Operand } => Ok(Range { min, extent });
    Option<Range>: RawRange { min: Option<Operand>, extent: Option<Operand> } => match (min, extent) {
        (Some(min), Some(extent)) => Ok(Some(Range { min, extent })),
        (None, None) => Ok(None),
        _ => Err(error!(Algorithm, "a range needs both a min and an extent, or neither")),
    };
    Option<LoopVar>: RawLoop { var: Option<Operand>, is_reduction: bool } => var.map(|var| loop_var(&var.expr(), is_reduction)).transpose();
    LoopVar: RawLoop { var: Expr, is_reduction: bool } => loop_var(&var, is_reduction);
    Cut: RawCut { old: LoopVar, outer: LoopVar, inner: LoopVar, factor: Operand } => Ok(Cut { old, outer, inner, factor });
    (Option<LoopVar>, LoopAlign): RawAlignment { var: Option<LoopVar>, strategy: LoopAlign } => Ok((var, strategy));
    Producer: RawSource { func: Option<Func>, input: Option<Parameter> } => match (func, input) {
        (Some(func), _) => Ok(Producer::Func(func.0)),
        (None, Some(input)) => Ok(Producer::Input(input.input()?.clone())),
        (None, None) => Err(error!(Algorithm, "an undefined Func, ImageParam or Buffer is used here")),
    };
    (String, String): RawSetting { key: String, value: String } => Ok((key, value));
}

fn loop_var(var: &Expr, is_reduction: bool) -> Result<LoopVar> {
    let symbol = var.as_var().ok_or_else(|| error!(Schedule, "{var} is not the name of a loop"))?;
    Ok(LoopVar { symbol: symbol.with_owner(None), reduction: is_reduction })
}

impl IntoC for Type {
    type Raw = RawType;

    fn into_c(self, _: Program<'_>) -> Result<RawType> {
        Ok(RawType { code: element_type(self.element()).code as i32, bits: self.bits.into(), lanes: self.lanes.into() })
    }
}

impl IntoC for Option<Value> {
    type Raw = RawValue;

    fn into_c(self, caller: Program<'_>) -> Result<RawValue> {
        let ty = self.map_or(Type::HANDLE.with_bits(0), Value::ty).into_c(caller)?;
        Ok(RawValue { ty, slot: self.map_or(0, Value::to_slot) })
    }
}

impl IntoC for (String, String) {
    type Raw = RawSetting;

    fn into_c(self, caller: Program<'_>) -> Result<RawSetting> {
        Ok(RawSetting { key: self.0.into_c(caller)?, value: self.1.into_c(caller)? })
    }
}

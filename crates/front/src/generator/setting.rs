//! The settings of a generator, which come as text.

use std::collections::BTreeMap;

use kallitype_ir::{Result, Type, error};

use crate::types;

/// Those of `GeneratorParam`s, and `X.type`, `X.dim`, `autoscheduler` and `autoscheduler.KEY`.
pub type Settings = BTreeMap<String, String>;

/// The type of a `GeneratorParam`.
#[derive(Clone, Debug)]
pub enum SettingKind {
    Bool,
    Int,
    Float,
    Text,
    Type,
    /// An enumeration of the user's.
    Choice {
        name: String,
        members: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub enum Setting {
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Text, or the name of a choice.
    Text(String),
    Type(Type),
}

impl SettingKind {
    /// `text` as the value of the setting `name`.
    pub fn parse(&self, name: &str, text: &str) -> Result<Setting> {
        let refusal = |kind: &str| error!(Argument, "the GeneratorParam {name} has type {kind}, so cannot be '{text}'");
        match self {
            Self::Bool => truth(text).map(Setting::Bool).ok_or_else(|| refusal("bool")),
            Self::Int => whole_number(text).map(Setting::Int).ok_or_else(|| refusal("int")),
            Self::Float => number(text).map(Setting::Float).ok_or_else(|| refusal("float")),
            Self::Text => Ok(Setting::Text(text.into())),
            Self::Type => types::parse(text).map(Setting::Type),
            Self::Choice { members, .. } if members.iter().any(|member| member == text) => {
                Ok(Setting::Text(text.into()))
            }
            Self::Choice { name, members } => Err(refusal(&format!("{name} ({})", members.join(", ")))),
        }
    }
}

fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().or_else(|| truth(text).map(f64::from))
}

pub(super) fn whole_number(text: &str) -> Option<i128> {
    let whole_float = || number(text).filter(|number| number.fract() == 0.0).map(|number| number as i128);
    text.trim().replace('_', "").parse().ok().or_else(whole_float)
}

//! Keeping memory alive whose type the runtime does not know.

use std::any::Any;

/// Whatever keeps foreign memory alive.
pub type Owner = Box<dyn Any + Send + Sync>;

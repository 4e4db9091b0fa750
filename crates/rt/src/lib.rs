//! What a program needs to call pipelines that the `kallitype` crate compiled in its build script.
//!
//! [`include_pipeline!`] defines a safe function for each. Its buffers are [`View`]s and [`ViewMut`]s, or anything
//! that converts to them, and it returns an [`Error`] if they do not suit it. There is no compiler in this crate, and
//! it depends on nothing but what its features name.
//!
//! | Feature | Adds |
//! |---|---|
//! | `ndarray` | Conversions from that crate's arrays and views |
//! | `half` | The element types `f16` and `bf16` |

#![deny(missing_docs, missing_debug_implementations)]

#[cfg(feature = "ndarray")]
mod arrays;
mod error;
#[doc(hidden)]
pub mod glue;
mod view;

pub use error::Error;
#[cfg(feature = "half")]
pub use half::{bf16, f16};
pub use view::{View, ViewMut};

/// Defines the function of this name, which `Library::link_into_crate` made in the build script.
#[macro_export]
macro_rules! include_pipeline {
    ($name:literal) => {
        ::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/", $name, ".rs"));
    };
}

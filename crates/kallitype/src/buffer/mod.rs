//! Memory that pipelines read and write: owned in a [`Buffer`], or borrowed in a [`View`] or [`ViewMut`].
//!
//! The runtime lets any handle write. Here the borrow checker keeps writers apart from everyone else.

pub(crate) mod convert;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
mod owned;
pub(crate) mod size;
mod view;

pub use owned::Buffer;
pub(crate) use size::{extents, region_of};
pub use view::{View, ViewMut};

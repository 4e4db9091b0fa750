//! Generators: classes that build a pipeline from settings, for a build system, for the JIT or for one another.
//!
//! The class is the binding's. It makes a [`Generator`] for each instance, and tells that of each step:
//!
//! ```text
//! Generator::new            the settings, as text
//!     setting               for each GeneratorParam
//! begin
//!     open_*                for each input and output that the class declares
//! begin_configure
//!     open_*                for each that the class's configure adds
//! end_configure
//!     require               during the class's generate
//! callable, module or called_outputs
//! ```

mod command;
mod gradients;
mod instance;
mod registry;
mod setting;

pub use command::Command;
pub use instance::{Generator, Port, ScalarInput};
pub use registry::Registry;
pub use setting::{Setting, SettingKind, Settings};

//! Tables of named numbers that are fitted to timings.
//!
//! Each weight is declared with a rule of thumb. `cargo xtask fit` starts from those, is drawn back to them where the
//! timings say little, and writes what it finds to a text file beside the declaration.

use std::fmt::Write;

pub trait Weights: Clone + Send + Sync {
    const NAMES: &[&str];
    const RULES_OF_THUMB: Self;

    /// In the order of [`NAMES`](Self::NAMES).
    fn values_mut(&mut self) -> Vec<&mut f64>;

    /// Reads lines of a name and a number. A weight that has none keeps its rule of thumb.
    fn parse(text: &str) -> Option<Self> {
        let mut weights = Self::RULES_OF_THUMB;
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (name, value) = line.split_once(' ')?;
            let position = Self::NAMES.iter().position(|each| *each == name)?;
            *weights.values_mut()[position] = value.parse().ok()?;
        }
        Some(weights)
    }

    fn text(&self) -> String {
        let mut text =
            String::from("# Written by `cargo xtask fit`. The Rust file of the same name says what each means.\n");
        for (name, value) in Self::NAMES.iter().zip(self.clone().values_mut()) {
            let decimals = (2.0 - value.log10().floor()).max(0.0) as usize;
            writeln!(text, "{name} {value:.decimals$}").expect("a string takes any text");
        }
        text
    }
}

/// Declares a struct of weights, all of which are positive, and reads their fitted values from `$file`.
macro_rules! weights {
    ($(#[$doc:meta])* $name:ident in $file:literal { $($(#[$field_doc:meta])* $field:ident: $guess:expr,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name {
            $($(#[$field_doc])* pub(crate) $field: f64,)+
        }

        impl $name {
            pub fn fitted() -> &'static Self {
                use $crate::weights::Weights;
                static FITTED: std::sync::LazyLock<$name> = std::sync::LazyLock::new(|| {
                    $name::parse(include_str!($file)).expect("the file names only declared weights")
                });
                &FITTED
            }
        }

        impl $crate::weights::Weights for $name {
            const NAMES: &[&str] = &[$(stringify!($field)),+];
            const RULES_OF_THUMB: Self = Self { $($field: $guess),+ };

            fn values_mut(&mut self) -> Vec<&mut f64> {
                vec![$(&mut self.$field),+]
            }
        }
    };
}

pub(crate) use weights;

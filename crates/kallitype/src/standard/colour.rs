//! Conversions between colour spaces, for values from zero to one.

use kallitype_library::colour::{Conversion, convert};

use super::several;
use crate::Expr;

macro_rules! conversions {
    ($($(#[$doc:meta])+ $name:ident => $conversion:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name(colour: [Expr; 3]) -> [Expr; 3] {
            several(colour, |colour| convert(Conversion::$conversion, colour))
        }
    )+};
}

conversions! {
    /// As in JPEG, with a half for no chroma.
    rgb_to_ycbcr => RgbToYcbcr;
    /// The inverse of [`rgb_to_ycbcr`].
    ycbcr_to_rgb => YcbcrToRgb;
    /// The hue is in degrees.
    rgb_to_hsv => RgbToHsv;
    /// The inverse of [`rgb_to_hsv`].
    hsv_to_rgb => HsvToRgb;
}

/// The luma of ITU-R BT.601.
#[track_caller]
pub fn rgb_to_gray(colour: [Expr; 3]) -> Expr {
    Expr::apply_list(colour, |colour| Ok(convert(Conversion::RgbToGray, colour)?.remove(0)))
}

/// The amount of light that an sRGB value stands for.
#[track_caller]
pub fn srgb_to_linear(value: impl Into<Expr>) -> Expr {
    Expr::apply([value.into()], |value| Ok(convert(Conversion::SrgbToLinear, &value)?.remove(0)))
}

/// The inverse of [`srgb_to_linear`].
#[track_caller]
pub fn linear_to_srgb(value: impl Into<Expr>) -> Expr {
    Expr::apply([value.into()], |value| Ok(convert(Conversion::LinearToSrgb, &value)?.remove(0)))
}

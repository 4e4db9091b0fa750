//! Conversions among colour spaces, on floats from zero to one.

use kallitype_ir::{Expr, MathFn, Op, Result};
use kallitype_lang::ops::Operand;

use crate::number::{Number, floats};

/// The shares of red, green and blue in luma, from ITU-R BT.601.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// Gives one value.
    RgbToGray,
    /// As in JPEG, with a half for no chroma.
    RgbToYcbcr,
    YcbcrToRgb,
    /// The hue is in degrees.
    RgbToHsv,
    HsvToRgb,
    /// Takes any number of values.
    SrgbToLinear,
    LinearToSrgb,
}

pub fn convert(conversion: Conversion, values: &[Operand]) -> Result<Vec<Expr>> {
    let channels = || floats::<3>("a conversion of colour", values);
    let each = |curve: fn(&Number) -> Number| {
        values
            .iter()
            .map(|value| floats("a curve", std::slice::from_ref(value)).map(|[value]| curve(&value)))
            .collect::<Result<Vec<_>>>()
    };
    let converted = match conversion {
        Conversion::RgbToGray => vec![luma(&channels()?)],
        Conversion::RgbToYcbcr => to_ycbcr(&channels()?),
        Conversion::YcbcrToRgb => from_ycbcr(channels()?),
        Conversion::RgbToHsv => to_hsv(channels()?),
        Conversion::HsvToRgb => from_hsv(channels()?),
        Conversion::SrgbToLinear => {
            each(|value| value.is_at_most(0.04045).choose(&(value / 12.92), power(&((value + 0.055) / 1.055), 2.4)))?
        }
        Conversion::LinearToSrgb => {
            each(|value| value.is_at_most(0.0031308).choose(&(value * 12.92), power(value, 1.0 / 2.4) * 1.055 - 0.055))?
        }
    };
    Ok(converted.into_iter().map(|value| value.0).collect())
}

fn power(base: &Number, exponent: f64) -> Number {
    base.with(Op::Math(MathFn::Pow), exponent)
}

fn luma([red, green, blue]: &[Number; 3]) -> Number {
    red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]
}

fn to_ycbcr(rgb: &[Number; 3]) -> Vec<Number> {
    let chroma = |channel: usize| (&rgb[channel] - luma(rgb)) * (0.5 / (1.0 - LUMA[channel])) + 0.5;
    vec![luma(rgb), chroma(2), chroma(0)]
}

fn from_ycbcr([luma, blueness, redness]: [Number; 3]) -> Vec<Number> {
    let red = (redness - 0.5) * (2.0 * (1.0 - LUMA[0])) + &luma;
    let blue = (blueness - 0.5) * (2.0 * (1.0 - LUMA[2])) + &luma;
    let green = (luma - &red * LUMA[0] - &blue * LUMA[2]) * (1.0 / LUMA[1]);
    vec![red, green, blue]
}

fn to_hsv([red, green, blue]: [Number; 3]) -> Vec<Number> {
    let value = red.max(&green).max(&blue);
    let chroma = &value - red.min(&green).min(&blue);
    let ratio = |top: &Number, bottom: &Number| bottom.equals(0).choose(&top.like(0), top / bottom);
    let from_blue = value.equals(&green).choose(&(&blue - &red + &chroma * 2), &red - &green + &chroma * 4);
    let hue = ratio(&value.equals(&red).choose(&(green - blue), from_blue), &chroma) * 60;
    vec![hue.is_below(0).choose(&(&hue + 360), &hue), ratio(&chroma, &value), value]
}

fn from_hsv([hue, saturation, value]: [Number; 3]) -> Vec<Number> {
    let channel = |sixths: i32| {
        let turned = &hue * (1.0 / 60.0) + sixths;
        let sector = &turned - (&turned * (1.0 / 6.0)).apply(MathFn::Floor) * 6;
        &value - &value * &saturation * sector.min(sector.like(4) - &sector).min(1).max(0)
    };
    vec![channel(5), channel(3), channel(1)]
}

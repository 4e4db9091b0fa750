//! A local Laplacian filter, which strengthens detail without halos around edges.
//!
//! The brightness is remapped once around each of a few tones, with differences from that tone exaggerated. Each
//! coefficient of the result's Laplacian pyramid is blended from the two remapped pyramids whose tones bracket the
//! local brightness.

use kallitype::{Boundary, Element, Expr, Func, Input, Pipeline, Result, Type, Var, select, vars};

const LEVELS: usize = 8;
const TONES: i32 = 8;
/// Table entries between two tones.
const STEPS: i32 = 256;
const BOOST: f64 = 1.0 / (TONES - 1) as f64;
/// Keeps the gain finite in the blacks.
const FLOOR: f64 = 0.01;
/// The shares of red, green and blue in the brightness, in 65536ths.
const LUMA: [u32; 3] = [19595, 38470, 7471];

/// The algorithm, for interleaved pixels of `u8` or `u16`.
pub struct Filter<T> {
    pub photo: Input<T, 3>,
    pub pipeline: Pipeline,
}

/// Eight times the sample at `i` of a signal at half the resolution.
fn halve(i: Var, at: impl Fn(Expr) -> Expr) -> Expr {
    at(2 * i - 1) + 3 * (at(2 * i) + at(2 * i + 1)) + at(2 * i + 2)
}

/// The sample at `i` of a signal at twice the resolution.
fn double(i: Var, at: impl Fn(Expr) -> Expr) -> Expr {
    at((i - 1) / 2).lerp(at((i + 1) / 2), 0.75 - (i % 2).cast::<f32>() / 2)
}

impl<T: Element> Filter<T> {
    /// Pixels have one channel (grey) or three (RGB), and with one more they have alpha, which is left alone.
    pub fn new(channels: usize) -> Result<Self> {
        let [x, y, c, t] = vars(["x", "y", "c", "t"]);
        let photo = Input::<T, 3>::new("photo");
        photo.shape().set_interleaved(channels)?;
        let padded = photo.extend(Boundary::RepeatEdge);
        let white = (1 << Type::of::<T>().bits()) - 1;

        let weights: &[u32] = if channels < 3 { &[65536] } else { &LUMA };
        let weighted = weights.iter().enumerate().map(|(c, weight)| padded.at((x, y, c)).cast::<u32>() * *weight);
        let deep = (weighted.sum::<Expr>() * (65535 / white)) >> 16;
        let luma = Func::new("luma", [x, y], deep.cast::<f32>() / 65536);

        // What each tone adds to each brightness.
        let away = x.cast::<f32>() / STEPS - t;
        let bump = Func::new("bump", [t, x], BOOST * &away * (-&away * &away / 2).exp());
        let entries = (TONES - 1) * STEPS;
        let entry = (luma.at((x, y)) * entries).cast::<i32>().clamp(0, entries);
        let remapped = Func::new("toned0", [t, x, y], luma.at((x, y)) + bump.at((t, entry)));

        // Gaussian pyramids of the brightness and of each remapped one. `squat[n]` is `toned[n]` at half the height.
        let mut guide = vec![luma.clone()];
        let mut toned = vec![remapped];
        let mut squat = Vec::new();
        for n in 0..LEVELS - 1 {
            let smaller = halve(x, |i| halve(y, |j| guide[n].at((&i, j)))) / 64;
            guide.push(Func::new(&format!("guide{}", n + 1), [x, y], smaller));
            squat.push(Func::new(&format!("squat{n}"), [t, x, y], halve(y, |j| toned[n].at((t, x, j)))));
            toned.push(Func::new(&format!("toned{}", n + 1), [t, x, y], halve(x, |i| squat[n].at((t, i, y))) / 64));
        }

        // The Gaussian pyramid of the new brightness.
        let mut merged: Vec<Func> = Vec::new();
        for n in (0..LEVELS).rev() {
            let band = |tone: Expr| match toned.get(n + 1) {
                Some(next) => toned[n].at((&tone, x, y)) - double(y, |j| double(x, |i| next.at((&tone, i, &j)))),
                None => toned[n].at((tone, x, y)),
            };
            let tone = guide[n].at((x, y)) * (TONES - 1);
            let below = tone.cast::<i32>().clamp(0, TONES - 2);
            let mut level = band(below.clone()).lerp(band(&below + 1), tone - below);
            if let Some(next) = merged.first() {
                level += double(y, |j| double(x, |i| next.at((i, &j))));
            }
            merged.insert(0, Func::new(&format!("merged{n}"), [x, y], level));
        }

        let gain = (merged[0].at((x, y)) + FLOOR) / (luma.at((x, y)) + FLOOR);
        let sample = photo.at((x, y, c));
        let colour = (&sample * gain + 0.5).clamp(0, white).cast::<T>();
        let out = Func::new("out", [x, y, c], select(c.lt(weights.len()), colour, sample));
        out.shape(0)?.set_interleaved(channels)?;
        Ok(Self { pipeline: Pipeline::new([&out])?, photo })
    }
}

//! Fast Fourier transforms, of lengths whose factors are 2, 3, 5 and 7, with NumPy's signs and scaling.
//!
//! A transform along one dimension is a Func for each factor (Stockham's form, which needs no reordering). After the
//! factors so far have made `done`, there is a transform of that length of each of `length / done` interleaved parts.
//! With one more factor `r`,
//!
//! ```text
//! next[part, k, s] = the transform over q of turn(q * s / (done * r)) * last[part + q * parts, s], at k
//! ```
//!
//! is the frequency `s + done * k` of a part. All the other dimensions are free, and so can have the lanes.
//!
//! A real signal of even length is taken as a complex one of half that, with its odd samples for imaginary parts.

use std::f64::consts::TAU;

use kallitype_ir::{Expr, Op, Result, Type, error};
use kallitype_lang::algorithm::{Func, Var};

use crate::Grid;
use crate::complex::Complex;
use crate::grid::Point;
use crate::number::Number;

const MAX_LENGTH: i64 = 1 << 24;
/// The factors that one stage can take, in the order that they are tried.
const RADICES: [i32; 7] = [8, 6, 4, 7, 5, 3, 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    /// Of a real or complex Func.
    Forward,
    Inverse,
    /// Of a real Func. Along the first dimension it has only the frequencies up to half the length.
    Real,
    /// From those frequencies to a real Func.
    InverseReal,
}

/// The transform of `source` from zero up to `lengths`, one for each of its dimensions. The result repeats.
pub fn fft(transform: Transform, source: &Grid, lengths: &[Expr]) -> Result<Func> {
    source.check_count(lengths, 1, "the lengths of a transform")?;
    let mut axes = Vec::new();
    for (dim, length) in source.dims.iter().zip(lengths) {
        axes.push(Axis {
            dim: *dim,
            length: checked_length(length)?,
            sign: if matches!(transform, Transform::Forward | Transform::Real) { -1.0 } else { 1.0 },
        });
    }
    let complex = |grid: Grid, axes: &[Axis]| axes.iter().try_fold(grid, |grid, axis| axis.transform(&grid));
    let result = match transform {
        Transform::Forward | Transform::Inverse => complex(source.clone(), &axes)?,
        Transform::Real => complex(axes[0].transform_real(source)?, &axes[1..])?,
        Transform::InverseReal => axes[0].transform_to_real(&complex(source.clone(), &axes[1..])?)?,
    };
    Ok(result.func)
}

fn checked_length(length: &Expr) -> Result<i32> {
    let known =
        length.rewrite(|node| node.fold().unwrap_or(node)).as_i64().filter(|length| (1..=MAX_LENGTH).contains(length));
    let length = known
        .ok_or_else(|| error!(Algorithm, "the length of a transform must be a constant from 1 to {MAX_LENGTH}"))?;
    let is_smooth = |length: &i32| radices(*length).iter().product::<i32>() == *length;
    let next = (length as i32..).find(is_smooth).expect("a power of two is");
    if i64::from(next) != length {
        return Err(error!(Algorithm, "{length} has a factor past 7, so it cannot be transformed; pad to {next}"));
    }
    Ok(next)
}

/// Factors of as much of `length` as has them.
fn radices(mut length: i32) -> Vec<i32> {
    let mut found = Vec::new();
    // Two fours are better than an eight and a two.
    while let Some(radix) = RADICES.into_iter().find(|radix| length % radix == 0 && (*radix, length) != (8, 16)) {
        found.push(radix);
        length /= radix;
    }
    found
}

#[derive(Clone, Copy)]
struct Axis {
    dim: usize,
    length: i32,
    /// Of the exponent.
    sign: f64,
}

fn complex_at(grid: &Grid, point: &Point) -> Result<Complex> {
    Complex::of(&grid.func.call(&point.0)?)
}

impl Axis {
    fn transform(self, source: &Grid) -> Result<Grid> {
        let point = source.point()?;
        let spectrum = self.stages(source, &|index| complex_at(source, &point.with(self.dim, index)))?;
        let mut value = spectrum(&point.along(self.dim).rem(self.length))?;
        if self.sign > 0.0 {
            value = value.scaled(1.0 / f64::from(self.length));
        }
        source.define(&format!("fft{}", self.dim), &point, &value.into_values())
    }

    fn transform_real(self, source: &Grid) -> Result<Grid> {
        let point = source.point()?;
        let sample = |index: Number| source.float_at(&point.with(self.dim, index));
        if self.length % 2 == 1 {
            return self.transform(&source.map("real", |point| source.float_at(point))?);
        }
        let half = Self { length: self.length / 2, ..self };
        let packed =
            half.stages(source, &|index| Ok(Complex { re: sample(&index * 2)?, im: sample(&index * 2 + 1)? }))?;
        let frequency = point.along(self.dim);
        let own = packed(&frequency.rem(half.length))?;
        let mirrored = packed(&(Number::int(half.length) - &frequency).rem(half.length))?.conjugate();
        let turn = self.turns(source, own.ty())?(&frequency.rem(self.length))?;
        let value = (&(&own + &mirrored) - &(&(&own - &mirrored) * &turn).times_i()).scaled(0.5);
        source.define(&format!("rfft{}", self.dim), &point, &value.into_values())
    }

    fn transform_to_real(self, source: &Grid) -> Result<Grid> {
        let point = source.point()?;
        // The frequencies that are their own mirror images are real.
        let given = |frequency: &Number| {
            let Complex { re, im } = complex_at(source, &point.with(self.dim, frequency.clone()))?;
            let is_real = (frequency * 2).rem(self.length).equals(0);
            Ok(Complex { im: is_real.choose(&re.like(0), im), re })
        };
        let sample = point.along(self.dim).rem(self.length);
        let value = if self.length % 2 == 1 {
            let whole = |index: Number| {
                let Complex { re, im }: Complex =
                    given(&index.min(Number::int(self.length) - &index).min(self.length / 2))?;
                Ok(Complex { re, im: (&index * 2).is_below(self.length).choose(&im, -&im) })
            };
            self.stages(source, &whole)?(&sample)?.re
        } else {
            let half = Self { length: self.length / 2, ..self };
            let turn = self.turns(source, complex_at(source, &point)?.ty())?;
            let packed = |index: Number| {
                let own: Complex = given(&index)?;
                let mirrored = given(&(Number::int(half.length) - &index))?.conjugate();
                Ok(&(&own + &mirrored) + &(&(&own - &mirrored) * &turn(&index)?).times_i())
            };
            let Complex { re, im } = half.stages(source, &packed)?(&(&sample / 2))?;
            sample.rem(2).equals(0).choose(&re, im)
        };
        source.define(&format!("irfft{}", self.dim), &point, &[(value * (1.0 / f64::from(self.length))).0])
    }

    /// Defines the stages that transform `signal`, which may use the other variables of `source`. Gives the value at a
    /// frequency from zero up to the length.
    fn stages<'a>(self, source: &'a Grid, signal: &dyn Fn(Number) -> Result<Complex>) -> Result<Box<Lookup<'a>>> {
        let point = source.point()?;
        let part = point.along(self.dim);
        let [output, frequency] = ["k", "s"].map(|name| Number(Var::new(name).expr()));
        let site = Point([&point.0[..], &[output.0.clone(), frequency.0.clone()]].concat());
        let turn = self.turns(source, signal(part.clone())?.ty())?;
        // The last stage, with how much was done before it.
        let mut last: Option<(Grid, i32)> = None;
        let read = move |(stage, done): &(Grid, i32), part: Number, frequency: &Number| {
            let at = [point.with(self.dim, part).0, vec![(frequency / *done).0, frequency.rem(*done).0]].concat();
            complex_at(stage, &Point(at))
        };
        let mut done = 1;
        for radix in Some(radices(self.length)).filter(|all| !all.is_empty()).unwrap_or(vec![1]) {
            let parts = self.length / (done * radix);
            let mut inputs = Vec::new();
            for input in 0..radix {
                inputs.push(match &last {
                    None => signal(&part + input * parts)?,
                    Some(last) if input == 0 => read(last, part.clone(), &frequency)?,
                    Some(last) => {
                        &read(last, &part + input * parts, &frequency)? * &turn(&(&frequency * (input * parts)))?
                    }
                });
            }
            let outputs = butterfly(&inputs, self.sign);
            let choose = |part: fn(&Complex) -> &Number| {
                Expr::new(
                    inputs[0].ty(),
                    Op::Mux,
                    [output.0.clone()].into_iter().chain(outputs.iter().map(|each| part(each).0.clone())),
                )
            };
            let name = format!("fft{}_to{}", self.dim, done * radix);
            last = Some((source.define(&name, &site, &[choose(|z| &z.re), choose(|z| &z.im)])?, done));
            done *= radix;
        }
        let last = last.expect("there is a stage");
        Ok(Box::new(move |frequency| read(&last, Number::int(0), frequency)))
    }

    /// A table of the point that is so many steps around the circle, from zero up to the length.
    fn turns<'a>(self, source: &Grid, ty: Type) -> Result<Box<Lookup<'a>>> {
        let steps = Number(Var::new("steps").expr());
        // The nearer an angle is to zero, the less its rounding matters.
        let nearest = (&steps * 2).is_below(self.length).choose(&steps, &steps - self.length);
        let angle = nearest.cast(ty) * (self.sign * TAU / f64::from(self.length));
        let table = source.define("turn", &Point(vec![steps.0]), &Complex::on_circle(&angle).into_values())?;
        Ok(Box::new(move |steps| complex_at(&table, &Point(vec![steps.0.clone()]))))
    }
}

type Lookup<'a> = dyn Fn(&Number) -> Result<Complex> + 'a;

/// The transform of a few values.
fn butterfly(inputs: &[Complex], sign: f64) -> Vec<Complex> {
    let count = inputs.len();
    let angle = |steps: usize| sign * TAU * steps as f64 / count as f64;
    if count.is_multiple_of(2) {
        let [even, odd] =
            [0, 1].map(|first| butterfly(&inputs[first..].iter().step_by(2).cloned().collect::<Vec<_>>(), sign));
        let turned = odd.iter().enumerate().map(|(steps, z)| match 4 * steps {
            0 => z.clone(),
            quarters if quarters == count && sign > 0.0 => z.times_i(),
            quarters if quarters == count => z.conjugate().times_i().conjugate(),
            _ => z * &Complex { re: z.re.like(angle(steps).cos()), im: z.re.like(angle(steps).sin()) },
        });
        let (sums, differences): (Vec<_>, Vec<_>) = even.iter().zip(turned).map(|(a, b)| (a + &b, a - &b)).unzip();
        return [sums, differences].concat();
    }
    // Inputs at mirrored places share a cosine, and have opposite sines.
    let pairs = || (1..=count / 2).map(|at| (at, &inputs[at], &inputs[count - at]));
    let mut outputs = vec![pairs().fold(inputs[0].clone(), |total, (_, a, b)| &total + &(a + b)); count];
    for frequency in 1..=count / 2 {
        let even =
            pairs().fold(inputs[0].clone(), |total, (at, a, b)| &total + &(a + b).scaled(angle(at * frequency).cos()));
        let odd = pairs().map(|(at, a, b)| (a - b).scaled(angle(at * frequency).sin())).reduce(|a, b| &a + &b);
        let odd = odd.expect("there is a pair").times_i();
        outputs[frequency] = &even + &odd;
        outputs[count - frequency] = &even - &odd;
    }
    outputs
}

//! Finds the weights under which the schedules of each pipeline compare as their times do.
//!
//! Only rank matters, so the residual of a schedule is the logarithm of its time over its cycles, less the mean of that
//! for its pipeline. The sum of their squares is that of the errors of all pairs. Fast schedules count most, since it
//! is among those that the search has to choose. The steps are Gauss and Newton's, on the logarithms of the weights.

use kallitype_autoschedule::fitting::{CpuWeights, GpuWeights, Prices, Weights};

use crate::failure::Result;
use crate::parallel;
use crate::record::{Record, is_held_out};
use crate::subject::Subject;

const STEPS: usize = 25;
/// The change of a weight's logarithm from which its slope is found. It is wide, to see across the model's corners.
const PROBE: f64 = 0.05;
const MAX_STEP: f64 = 0.4;
/// How strongly a weight is drawn to its rule of thumb, and a step towards none.
const PULL: f64 = 0.08;
const DAMPING: f64 = 0.4;
/// A residual beyond this counts in proportion and not squared, since some are of effects that the model lacks.
const TYPICAL_RESIDUAL: f64 = 0.1;

/// The weights of one of the two cost models.
pub trait Model: Weights {
    /// These, with the fitted ones of the other.
    fn prices(&self) -> Prices<'_>;
}

impl Model for CpuWeights {
    fn prices(&self) -> Prices<'_> {
        Prices { cpu: self, ..Prices::fitted() }
    }
}

impl Model for GpuWeights {
    fn prices(&self) -> Prices<'_> {
        Prices { gpu: self, ..Prices::fitted() }
    }
}

/// How one schedule's error changes with the logarithm of each weight.
struct Residual {
    importance: f64,
    error: f64,
    slopes: Vec<f64>,
}

pub fn fit<W: Model>(records: &[Record]) -> Result<W> {
    let mut fitted_to = Vec::new();
    for record in records {
        fitted_to.extend(record.trials.keys().filter(|seed| !is_held_out(**seed)).map(|seed| (record, *seed)));
    }
    let subjects =
        parallel::map(&fitted_to, |&(record, seed)| Ok((record, seed, Subject::new(seed, &record.machine)?)))?;
    let mut logarithms = vec![0.0; W::NAMES.len()];
    for _ in 0..STEPS {
        let mut probes = vec![scaled::<W>(&logarithms)];
        for index in 0..logarithms.len() {
            probes.push(probes[0].clone());
            *probes[index + 1].values_mut()[index] *= PROBE.exp();
        }
        let prices: Vec<_> = probes.iter().map(W::prices).collect();
        let residuals = parallel::map(&subjects, |(record, seed, subject)| {
            let (candidates, times) = record.timed(*seed);
            Ok(residuals(&times, &subject.problem(&record.machine)?.cycles(&candidates, &prices)?))
        })?;
        let changes = step(residuals.iter().flatten(), &logarithms);
        for (logarithm, change) in logarithms.iter_mut().zip(changes) {
            *logarithm += change.clamp(-MAX_STEP, MAX_STEP);
        }
    }
    Ok(scaled(&logarithms))
}

/// The rules of thumb, each times e to the power of one of `logarithms`.
fn scaled<W: Model>(logarithms: &[f64]) -> W {
    let mut weights = W::RULES_OF_THUMB;
    for (value, logarithm) in weights.values_mut().into_iter().zip(logarithms) {
        *value *= logarithm.exp();
    }
    weights
}

/// For one pipeline. Each schedule has its cycles under the present weights, and then with each of them probed.
fn residuals(times: &[f64], cycles: &[Vec<f64>]) -> Vec<Residual> {
    let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
    let cheapest = cycles.iter().map(|each| each[0]).fold(f64::INFINITY, f64::min);
    let mut residuals = Vec::new();
    for (time, cycles) in times.iter().zip(cycles) {
        let slopes = cycles[1..].iter().map(|probed| (probed / cycles[0]).ln() / PROBE).collect();
        // A slow schedule matters too if the model takes it for fast.
        let importance = (fastest / time).max(cheapest / cycles[0]).powi(2);
        residuals.push(Residual { importance, error: (cycles[0] / time).ln(), slopes });
    }
    let total: f64 = residuals.iter().map(|each| each.importance).sum();
    let mut mean = Residual {
        importance: total,
        error: 0.0,
        slopes: vec![0.0; residuals.first().map_or(0, |each| each.slopes.len())],
    };
    for each in &residuals {
        mean.add(each, each.importance / total);
    }
    for each in &mut residuals {
        each.add(&mean, -1.0);
    }
    residuals
}

impl Residual {
    fn add(&mut self, other: &Self, times: f64) {
        self.error += times * other.error;
        for (slope, other) in self.slopes.iter_mut().zip(&other.slopes) {
            *slope += times * other;
        }
    }
}

/// The change of `logarithms` that would be best if the errors were linear in them.
fn step<'a>(residuals: impl Iterator<Item = &'a Residual>, logarithms: &[f64]) -> Vec<f64> {
    let count = logarithms.len();
    // The normal equations, each with its right side last.
    let mut equations = vec![vec![0.0; count + 1]; count];
    for (index, equation) in equations.iter_mut().enumerate() {
        equation[index] = PULL + DAMPING;
        equation[count] = -PULL * logarithms[index];
    }
    for Residual { importance, error, slopes } in residuals {
        let importance = importance * (TYPICAL_RESIDUAL / error.abs()).min(1.0);
        for (equation, slope) in equations.iter_mut().zip(slopes) {
            for (term, other) in equation.iter_mut().zip(slopes) {
                *term += importance * slope * other;
            }
            equation[count] -= importance * slope * error;
        }
    }
    solve(equations)
}

/// Gauss and Jordan's elimination. The matrix is positive definite, so it needs no pivots.
fn solve(mut equations: Vec<Vec<f64>>) -> Vec<f64> {
    for index in 0..equations.len() {
        let pivot = equations[index].clone();
        for (_, equation) in equations.iter_mut().enumerate().filter(|(other, _)| *other != index) {
            let factor = equation[index] / pivot[index];
            for (term, own) in equation.iter_mut().zip(&pivot) {
                *term -= factor * own;
            }
        }
    }
    equations.iter().enumerate().map(|(index, equation)| equation[equation.len() - 1] / equation[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_find_a_weight_whatever_each_pipelines_scale() {
        // The cycles are a + w * b, where w is truly 3.
        let pipelines = [(1.0, [(1.0, 1.0), (3.0, 0.2), (0.2, 1.5)]), (500.0, [(2.0, 0.5), (0.5, 1.0), (4.0, 0.0)])];
        let mut logarithm = 0.0f64;
        for _ in 0..40 {
            let mut all = Vec::new();
            for (scale, schedules) in pipelines.iter().cycle().take(200) {
                let times = schedules.map(|(a, b)| scale * (a + 3.0 * b));
                let cycles = schedules.map(|(a, b)| vec![a + logarithm.exp() * b, a + (logarithm + PROBE).exp() * b]);
                all.extend(residuals(&times, &cycles));
            }
            logarithm += step(all.iter(), &[logarithm])[0];
        }
        assert!((logarithm.exp() - 3.0).abs() < 0.05, "{}", logarithm.exp());
    }
}

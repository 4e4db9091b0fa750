//! Finds schedules that are worth timing.

use crate::failure::Result;
use crate::parallel;
use crate::record::{Record, Trial, is_held_out};
use crate::regress::Model;
use crate::subject::Subject;

/// A shaken weight is multiplied or divided by up to e to this power.
const MAX_SHAKE: f64 = 1.2;
/// Two candidates whose cycles differ by a smaller share differ in nothing that the model sees.
const MIN_DIFFERENCE: f64 = 1e-9;

/// Adds up to `count` for each seed: the favourite of `weights`, and those of shaken ones.
pub fn propose<W: Model>(record: &mut Record, weights: &W, pipelines: u64, count: usize) -> Result {
    add(record, &Vec::from_iter(0..pipelines), weights, count)
}

/// Adds the favourite for each seed that is held out.
pub fn choose<W: Model>(record: &mut Record, weights: &W) -> Result {
    let seeds: Vec<u64> = record.trials.keys().copied().filter(|seed| is_held_out(*seed)).collect();
    add(record, &seeds, weights, 1)
}

fn add<W: Model>(record: &mut Record, seeds: &[u64], weights: &W, count: usize) -> Result {
    let extended = parallel::map(seeds, |&seed| {
        let subject = Subject::new(seed, &record.machine)?;
        let problem = subject.problem(&record.machine)?;
        let mut trials = record.trials.get(&seed).cloned().unwrap_or_default();
        let known: Vec<&str> = trials.iter().map(|trial| trial.candidate.as_str()).collect();
        let mut known = problem.cycles(&known, &[weights.prices()])?.concat();
        let mut random = fastrand::Rng::with_seed(seed << 16 | trials.len() as u64);
        for attempt in 0..count {
            let candidate = if attempt == 0 {
                problem.candidate(weights.prices(), 0)
            } else {
                problem.candidate(shaken(weights, &mut random).prices(), random.u64(1..))
            };
            let cycles = problem.cycles(&[&candidate], &[weights.prices()])?[0][0];
            if known.iter().all(|other| (other / cycles - 1.0).abs() > MIN_DIFFERENCE) {
                known.push(cycles);
                trials.push(Trial { candidate, microseconds: None });
            }
        }
        Ok((seed, trials))
    })?;
    record.trials.extend(extended);
    Ok(())
}

fn shaken<W: Model>(weights: &W, random: &mut fastrand::Rng) -> W {
    let mut shaken = weights.clone();
    let strength = MAX_SHAKE * random.f64();
    for value in shaken.values_mut() {
        *value *= (strength * (2.0 * random.f64() - 1.0)).exp();
    }
    shaken
}

//! How much slower the schedule that the model likes best is than the fastest that was timed.

use kallitype_engine::lower;
use kallitype_lang::check::check;

use crate::failure::Result;
use crate::parallel;
use crate::record::{Record, is_held_out};
use crate::regress::Model;
use crate::subject::Subject;

const WORST_SHOWN: usize = 5;

pub fn report<W: Model>(record: &Record, weights: &W) -> Result {
    let seeds: Vec<u64> = record.trials.keys().copied().filter(|seed| record.timed(*seed).0.len() > 1).collect();
    let unfitted = W::RULES_OF_THUMB;
    let outcomes = parallel::map(&seeds, |&seed| {
        let (candidates, times) = record.timed(seed);
        let subject = Subject::new(seed, &record.machine)?;
        let cycles = subject.problem(&record.machine)?.cycles(&candidates, &[weights.prices(), unfitted.prices()])?;
        let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
        let regret = |which: usize| {
            let favourite = times.iter().zip(&cycles).min_by(|a, b| a.1[which].total_cmp(&b.1[which]));
            favourite.map_or(1.0, |(time, _)| time / fastest)
        };
        Ok(Outcome { seed, schedules: times.len(), regret: regret(0), regret_unfitted: regret(1) })
    })?;
    println!("{}", record.path.display());
    let (held_out, fitted) = outcomes.into_iter().partition(|outcome| is_held_out(outcome.seed));
    summarise("fitted to", fitted);
    summarise("held out", held_out);
    Ok(())
}

struct Outcome {
    seed: u64,
    schedules: usize,
    regret: f64,
    /// Under the rules of thumb.
    regret_unfitted: f64,
}

fn summarise(title: &str, mut outcomes: Vec<Outcome>) {
    outcomes.sort_by(|a, b| b.regret.total_cmp(&a.regret));
    let count = outcomes.len();
    let Some(ninetieth) = outcomes.get(count / 10) else { return };
    let mean = |of: fn(&Outcome) -> f64| (outcomes.iter().map(|each| of(each).ln()).sum::<f64>() / count as f64).exp();
    let schedules: usize = outcomes.iter().map(|each| each.schedules).sum();
    let worst: Vec<_> =
        outcomes.iter().take(WORST_SHOWN).map(|each| format!("{:.2} (seed {})", each.regret, each.seed)).collect();
    println!(
        "  {title}: {count} pipelines, {schedules} schedules; regret {:.3} ({:.3} unfitted), 90% within {:.2}; worst {}",
        mean(|each| each.regret),
        mean(|each| each.regret_unfitted),
        ninetieth.regret,
        worst.join(", ")
    );
}

/// Prints one pipeline, and each of its schedules with its time and the model's cycles.
pub fn show<W: Model>(record: &Record, weights: &W, seed: u64) -> Result {
    let subject = Subject::new(seed, &record.machine)?;
    for (owner, extents) in &subject.shapes {
        println!("{owner}: {extents:?}");
    }
    for node in subject.pipeline.funcs() {
        for definition in &node.body.definitions {
            let site: Vec<_> = definition.site.iter().map(ToString::to_string).collect();
            println!("{}({}) = {}", node.func.name(), site.join(", "), definition.values[0]);
        }
    }
    let problem = subject.problem(&record.machine)?;
    let (candidates, times) = record.timed(seed);
    for ((candidate, time), cycles) in
        candidates.iter().zip(times).zip(problem.cycles(&candidates, &[weights.prices()])?)
    {
        println!("\n{time:.0} µs, {:.0} thousand cycles: {candidate}", cycles[0] / 1e3);
        let schedule = problem.schedule(candidate)?;
        print!("{}", schedule.source(&subject.pipeline));
        let target = &record.machine.target;
        let module = lower(&check(&subject.pipeline, &schedule, target)?.plan, target)?;
        for remark in &module.remarks {
            println!("# {remark}");
        }
    }
    Ok(())
}

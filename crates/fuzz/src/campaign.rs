//! Runs a range of seeds, shrinks what fails, and counts the outcomes.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use kallitype_ir::Target;

use crate::ahead::Ahead;
use crate::case::Case;
use crate::choices::Choices;
use crate::outcome::{Outcome, TOO_LARGE, Verdict};
use crate::shrink::shrink;
use crate::worker::{Worker, source};

pub struct Campaign {
    /// The fuzzer's binary, which the workers run.
    pub program: PathBuf,
    pub target: Target,
    /// Without this, cases are compiled just in time.
    pub ahead: Option<Ahead>,
    /// Whether the schedules are automatic, and not random.
    pub is_automatic: bool,
    /// The first seed. The others follow it.
    pub seed: u64,
    pub count: u64,
    pub jobs: usize,
    /// It starts no seed after this long, so those that it has run are still consecutive.
    pub time_limit: Duration,
    /// It stops after this many failures.
    pub max_failures: usize,
    /// How many smaller cases to try for each failure.
    pub shrink_budget: usize,
    /// How long to wait for one case.
    pub patience: Duration,
}

#[derive(Debug, Default)]
pub struct Report {
    pub right: usize,
    /// How many cases were too large to try. They count nowhere else.
    pub left_out: usize,
    /// The seeds that were refused, by the wording of the error.
    pub refused: BTreeMap<String, Vec<u64>>,
    /// The seeds that gave no answer in time.
    pub slow: Vec<u64>,
    /// The seeds that failed.
    pub failed: Vec<u64>,
}

impl Campaign {
    /// Prints each failure as it is found.
    pub fn run(&self) -> io::Result<Report> {
        let done = AtomicU64::new(0);
        let report = Mutex::new(Report::default());
        let started = Instant::now();
        let lock = || report.lock().unwrap_or_else(PoisonError::into_inner);
        let job = || -> io::Result<()> {
            let mut worker = self.worker();
            while started.elapsed() < self.time_limit && lock().failed.len() < self.max_failures {
                let position = done.fetch_add(1, Ordering::Relaxed);
                if position >= self.count {
                    break;
                }
                let seed = self.seed.wrapping_add(position);
                let outcome = worker.ask(&seed.to_string())?;
                match outcome.verdict {
                    Verdict::Right => lock().right += 1,
                    Verdict::Slow => lock().slow.push(seed),
                    Verdict::Refused if outcome.detail == TOO_LARGE => lock().left_out += 1,
                    Verdict::Refused => lock().refused.entry(wording(&outcome.detail)).or_default().push(seed),
                    _ => {
                        lock().failed.push(seed);
                        println!("seed {seed} {}", self.explain(&mut worker, &seed.to_string(), outcome));
                    }
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let jobs: Vec<_> = (0..self.jobs).map(|_| scope.spawn(job)).collect();
            for job in jobs {
                job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            io::Result::Ok(())
        })?;
        Ok(std::mem::take(&mut lock()))
    }

    fn worker(&self) -> Worker {
        Worker::new(&self.program, &self.target, self.ahead.as_ref(), self.is_automatic, self.patience)
    }

    /// The case for a seed or a tree of choices as text, and the choices that it uses.
    pub fn describe(&self, request: &str) -> (String, Choices) {
        let mut source = match source(request) {
            Ok(source) => source,
            Err(error) => return (error, Choices::default()),
        };
        let text =
            catch_unwind(AssertUnwindSafe(|| match Case::generate(&mut source, &self.target, self.is_automatic) {
                Ok(case) => case.to_string(),
                Err(error) => format!("it cannot be made: {error}\n"),
            }));
        (text.unwrap_or("making it panics\n".into()), source.drawn)
    }

    /// Runs one seed or tree of choices, and shows it. Also gives whether it failed.
    pub fn replay(&self, request: &str) -> io::Result<(String, bool)> {
        let mut worker = self.worker();
        let outcome = worker.ask(request)?;
        Ok((self.explain(&mut worker, request, outcome.clone()), outcome.is_failure()))
    }

    /// Shows the smallest case that it finds with the same verdict.
    fn explain(&self, worker: &mut Worker, request: &str, mut outcome: Outcome) -> String {
        let (text, choices) = self.describe(request);
        let mut known = BTreeMap::from([(text, Some(outcome.clone()))]);
        let budget = if outcome.verdict <= Verdict::Slow { 0 } else { self.shrink_budget };
        let smallest = shrink(choices, budget, |choices| {
            let (text, used) = self.describe(&choices.to_string());
            let found = known.entry(text).or_insert_with(|| worker.ask(&used.to_string()).ok()).as_ref()?;
            let alike = outcome.verdict == Verdict::Wrong || wording(&found.detail) == wording(&outcome.detail);
            (found.verdict == outcome.verdict && alike).then_some(used)
        });
        let (text, _) = self.describe(&smallest.to_string());
        outcome = known.remove(&text).flatten().unwrap_or(outcome);
        format!("{:?}: {}\n{text}--replay '{smallest}'\n", outcome.verdict, outcome.detail)
    }
}

/// The start of a message, without the names and numbers in it.
fn wording(message: &str) -> String {
    let is_plain =
        |word: &&str| word.len() > 1 && word.trim_end_matches([',', ';', ':']).chars().all(char::is_alphabetic);
    message.split_whitespace().filter(is_plain).take(8).collect::<Vec<_>>().join(" ")
}

impl Report {
    pub fn total(&self) -> usize {
        self.right + self.slow.len() + self.failed.len() + self.refused.values().map(Vec::len).sum::<usize>()
    }

    /// The share of cases that compiled and ran.
    pub fn accepted(&self) -> f64 {
        (self.right + self.failed.len()) as f64 / self.total().max(1) as f64
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (wording, seeds) in &self.refused {
            writeln!(f, "{:6} refused, first seed {}: {wording} ...", seeds.len(), seeds[0])?;
        }
        if self.left_out > 0 {
            writeln!(f, "{:6} left out: {TOO_LARGE}", self.left_out)?;
        }
        if !self.slow.is_empty() {
            writeln!(f, "{:6} gave no answer in time: {:?}", self.slow.len(), self.slow)?;
        }
        let total = self.total();
        let share = 100.0 * self.accepted();
        write!(
            f,
            "{total} pairs, {share:.1}% accepted, {} right, {} failed {:?}",
            self.right,
            self.failed.len(),
            self.failed
        )
    }
}

//! Runs the commands that a task is made of.

use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A command from words separated by spaces.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdin(Stdio::null());
    command
}

fn describe(command: &Command) -> String {
    let target = command.get_envs().find(|(name, _)| *name == "HL_JIT_TARGET").and_then(|(_, value)| value);
    let prefix = target.map(|target| format!("HL_JIT_TARGET={} ", target.display())).unwrap_or_default();
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
    prefix + &words.collect::<Vec<_>>().join(" ")
}

fn judge(line: &str, status: io::Result<ExitStatus>) -> Result {
    let status = status.map_err(|cause| format!("could not start `{line}`: {cause}"))?;
    if status.success() { Ok(()) } else { Err(format!("`{line}` failed ({status})").into()) }
}

/// Shows a command, runs it and shows how long it took.
pub fn run(command: &mut Command) -> Result {
    let line = describe(command);
    let start = Instant::now();
    eprintln!("\n$ {line}");
    let status = command.status();
    eprintln!("({:.0} s: {line})", start.elapsed().as_secs_f64());
    judge(&line, status)
}

/// Runs commands side by side, starting them in order, and shows the output of each when it ends.
pub fn run_together(commands: Vec<Command>) -> Vec<Result> {
    let waiting = Mutex::new(commands.into_iter());
    let next = || waiting.lock().ok()?.next();
    // One more than the cores, since a suite often waits or uses one thread.
    let at_once = thread::available_parallelism().map_or(1, usize::from) + 1;
    thread::scope(|scope| {
        let work = || std::iter::from_fn(next).map(run_aside).collect::<Vec<_>>();
        let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("running a command does not panic")).collect()
    })
}

fn run_aside(mut command: Command) -> Result {
    let line = describe(&command);
    let start = Instant::now();
    eprintln!("started {line}");
    let (mut reader, writer) = io::pipe()?;
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn();
    // The command holds the writing ends, which would keep the pipe open.
    drop(command);
    let mut said = Vec::new();
    reader.read_to_end(&mut said)?;
    eprintln!("\n$ {line}\n{}({:.0} s)", String::from_utf8_lossy(&said), start.elapsed().as_secs_f64());
    judge(&line, child.and_then(|mut child| child.wait()))
}

/// Every check runs, whatever came of the others, so that one run shows all that is wrong.
pub fn conclude(outcomes: impl IntoIterator<Item = Result>) -> Result {
    let failures: Vec<_> = outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.to_string())).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

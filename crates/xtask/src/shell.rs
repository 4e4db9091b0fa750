//! Runs the commands that a task is made of.

use std::process::{Command, Stdio};
use std::time::Instant;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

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

/// Shows a command, runs it and shows how long it took.
pub fn run(command: &mut Command) -> Result {
    let (line, start) = (describe(command), Instant::now());
    eprintln!("\n$ {line}");
    let status = command.status().map_err(|cause| format!("could not start `{line}`: {cause}"))?;
    eprintln!("({:.0} s)", start.elapsed().as_secs_f64());
    if status.success() { Ok(()) } else { Err(format!("`{line}` failed ({status})").into()) }
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

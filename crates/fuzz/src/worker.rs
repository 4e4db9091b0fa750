//! Runs cases in a child process, so that a crash or a hang is just another outcome.
//!
//! The parent writes one line for each case: a seed, or a tree of choices. The child answers with one line.

use std::io::{self, BufRead, BufReader, Write};
use std::panic::catch_unwind;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use kallitype_ir::{Target, error};

use crate::choices::Source;
use crate::{Ahead, Campaign, Case, Outcome, Verdict};

const VERDICTS: [Verdict; 4] = [Verdict::Right, Verdict::Refused, Verdict::Wrong, Verdict::Fault];

/// Where the choices for `request`, a seed or a tree, come from.
pub(crate) fn source(request: &str) -> Result<Source, String> {
    request.parse().map(Source::random).or_else(|_| request.parse().map(Source::playing))
}

/// Answers requests from standard input until it ends.
pub fn serve(target: &Target, ahead: Option<&Ahead>, is_automatic: bool) -> io::Result<()> {
    for request in io::stdin().lines() {
        let mut source = source(&request?).map_err(io::Error::other)?;
        let trial = move || Case::generate(&mut source, target, is_automatic)?.try_on(target, ahead);
        let outcome = catch_unwind(trial).unwrap_or(Err(error!(Internal, "a panic"))).unwrap_or_else(Outcome::from);
        println!("{:?} {}", outcome.verdict, outcome.detail.replace('\n', "\r"));
    }
    Ok(())
}

pub(crate) struct Worker {
    command: Command,
    patience: Duration,
    running: Option<(Child, Receiver<String>)>,
}

impl Worker {
    pub fn new(Campaign { program, target, ahead, is_automatic, patience, .. }: &Campaign) -> Self {
        let mut command = Command::new(program);
        command.args(["--serve", "--target", &target.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.args(ahead.iter().flat_map(Ahead::options)).args(is_automatic.then_some("--auto"));
        Self { command, patience: *patience, running: None }
    }

    fn start(&mut self) -> io::Result<(Child, Receiver<String>)> {
        let mut child = self.command.spawn()?;
        let (sender, answers) = channel();
        let lines = child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).lines());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Ok((child, answers))
    }

    pub fn ask(&mut self, request: &str) -> io::Result<Outcome> {
        let (mut child, answers) = self.running.take().map_or_else(|| self.start(), Ok)?;
        // If the child has died, the missing answer says so.
        let _ = child.stdin.as_mut().map(|input| writeln!(input, "{request}"));
        let silence = loop {
            let line = match answers.recv_timeout(self.patience) {
                Ok(line) => line,
                Err(silence) => break silence,
            };
            let (word, detail) = line.split_once(' ').unwrap_or_default();
            if let Some(verdict) = VERDICTS.into_iter().find(|verdict| format!("{verdict:?}") == word) {
                self.running = Some((child, answers));
                return Ok(Outcome { verdict, detail: detail.replace('\r', "\n") });
            }
        };
        child.kill()?;
        let verdict = if silence == RecvTimeoutError::Timeout { Verdict::Slow } else { Verdict::Crash };
        Ok(Outcome { verdict, detail: format!("the worker ended with {}", child.wait()?) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.running.take().map(|(mut child, _)| child.wait());
    }
}

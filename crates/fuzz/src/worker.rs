//! Runs cases in a child process, so that a crash or a hang is just another outcome.
//!
//! The parent writes one line for each case: a seed, or a tree of choices. The child answers with one line.

use std::io::{self, BufRead, BufReader, Write};
use std::panic::catch_unwind;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use kallitype_ir::{Target, error};

use crate::ahead::Ahead;
use crate::case::Case;
use crate::choices::Source;
use crate::outcome::{Outcome, Verdict};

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
    running: Option<Process>,
}

struct Process {
    child: Child,
    answers: Receiver<String>,
}

impl Worker {
    /// A worker that runs `program`, which is to call [`serve`] with these arguments.
    pub fn new(program: &Path, target: &Target, ahead: Option<&Ahead>, is_automatic: bool, patience: Duration) -> Self {
        let mut command = Command::new(program);
        command.args(["--serve", "--target", &target.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(ahead) = ahead {
            command.args(ahead.options());
        }
        if is_automatic {
            command.arg("--auto");
        }
        Self { command, patience, running: None }
    }

    fn start(&mut self) -> io::Result<Process> {
        let mut child = self.command.spawn()?;
        let (sender, answers) = channel();
        let output = child.stdout.take().expect("the output is piped");
        std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Ok(Process { child, answers })
    }

    pub fn ask(&mut self, request: &str) -> io::Result<Outcome> {
        let Process { mut child, answers } = self.running.take().map_or_else(|| self.start(), Ok)?;
        // If the child has died, the missing answer says so.
        if let Some(input) = &mut child.stdin {
            let _ = writeln!(input, "{request}");
        }
        let silence = loop {
            let line = match answers.recv_timeout(self.patience) {
                Ok(line) => line,
                Err(silence) => break silence,
            };
            let (word, detail) = line.split_once(' ').unwrap_or_default();
            if let Some(verdict) = VERDICTS.into_iter().find(|verdict| format!("{verdict:?}") == word) {
                self.running = Some(Process { child, answers });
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
        if let Some(process) = &mut self.running {
            let _ = process.child.wait();
        }
    }
}

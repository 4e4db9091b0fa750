//! What `KALLITYPE_DUMP` asks to see of each compilation, on standard error. It is a list such as `partition,asm`.

use std::time::Instant;

use kallitype_ir::{Result, error};
use kallitype_lower::pass_names;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    /// The IR after the pass of this name.
    Pass(&'static str),
    EveryPass,
    /// The module that lowering ends with.
    Statement,
    LlvmIr,
    Assembly,
    Kernels,
    Time,
}

/// The words other than the names of passes.
const WORDS: [(&str, Topic); 7] = [
    ("stmt", Topic::Statement),
    ("llvm", Topic::LlvmIr),
    ("asm", Topic::Assembly),
    ("kernels", Topic::Kernels),
    ("ptx", Topic::Kernels),
    ("time", Topic::Time),
    ("passes", Topic::EveryPass),
];

pub(crate) struct Dump {
    topics: Vec<Topic>,
}

impl Dump {
    /// The variable is read each time, so a program can change it between compilations.
    pub fn from_environment() -> Result<Self> {
        let list = std::env::var_os("KALLITYPE_DUMP").unwrap_or_default();
        let mut topics = Vec::new();
        for word in list.to_string_lossy().split(',').map(str::trim) {
            if !word.is_empty() {
                topics.push(topic_named(word)?);
            }
        }
        Ok(Self { topics })
    }

    pub fn wants(&self, topic: Topic) -> bool {
        self.topics.contains(&topic)
    }

    pub fn wants_pass(&self, pass: &str) -> bool {
        self.wants(Topic::EveryPass)
            || self.topics.iter().any(|topic| matches!(topic, Topic::Pass(name) if *name == pass))
    }

    /// Whether it asks for something that a pipeline from the cache cannot show.
    pub fn needs_lowering(&self) -> bool {
        self.topics.iter().any(|topic| !matches!(topic, Topic::Kernels | Topic::Time))
    }
}

fn topic_named(word: &str) -> Result<Topic> {
    if let Some((_, topic)) = WORDS.into_iter().find(|(name, _)| *name == word) {
        return Ok(topic);
    }
    if let Some(pass) = pass_names().find(|name| *name == word) {
        return Ok(Topic::Pass(pass));
    }
    let words = WORDS.map(|(name, _)| name).join(", ");
    let passes = pass_names().collect::<Vec<_>>().join(", ");
    Err(error!(Argument, "KALLITYPE_DUMP has the unknown word {word:?}; use any of {words}, or a pass: {passes}"))
}

/// Does a step of a compilation, and shows how long it took if the user asked for `time`.
pub fn timed<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    let elapsed = start.elapsed();
    // An unknown word is reported when lowering starts.
    if Dump::from_environment().is_ok_and(|dump| dump.wants(Topic::Time)) {
        eprintln!("{step}: {elapsed:.2?}");
    }
    result
}

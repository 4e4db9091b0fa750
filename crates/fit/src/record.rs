//! One machine's description and timings, as a text file.
//!
//! ```text
//! target x86-64-linux-avx2
//! cores 2
//! caches 49152 1048576 33554432
//! 17 412.5 - i R,0,0,1,1,0,0,9,0,1,2,0,16        a seed, microseconds or `?`, and a candidate
//! ```

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use kallitype_autoschedule::{Caches, Card};
use kallitype_front::automatic::card_for;
use kallitype_ir::Target;

use crate::failure::Result;
use crate::parallel;

/// One seed in this many is never fitted to.
const HELD_OUT_PERIOD: u64 = 4;

pub struct Record {
    pub path: PathBuf,
    pub machine: Machine,
    /// By seed.
    pub trials: BTreeMap<u64, Vec<Trial>>,
}

#[derive(Clone)]
pub struct Machine {
    pub target: Target,
    /// A GPU's are in `card`.
    pub cores: usize,
    pub caches: Caches,
    pub card: Option<Card>,
}

#[derive(Clone)]
pub struct Trial {
    pub candidate: String,
    pub microseconds: Option<f64>,
}

pub fn is_held_out(seed: u64) -> bool {
    seed.is_multiple_of(HELD_OUT_PERIOD)
}

impl Machine {
    pub fn this(target: &Target) -> Self {
        Self {
            target: target.clone(),
            cores: parallel::cores(),
            caches: Caches::of_this_machine(),
            card: card_for(target),
        }
    }
}

impl Record {
    pub fn new(path: &Path, target: &Target) -> Self {
        Self { path: path.into(), machine: Machine::this(target), trials: BTreeMap::new() }
    }

    pub fn read_folder(folder: &Path) -> Result<Vec<Self>> {
        let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        paths.iter().map(|path| Self::read(path)).collect()
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut record = Self::new(path, &Target::host());
        for line in fs::read_to_string(path)?.lines() {
            record.read_line(line).map_err(|cause| format!("{}: {cause} in '{line}'", path.display()))?;
        }
        Ok(record)
    }

    fn read_line(&mut self, line: &str) -> Result {
        let (key, rest) = line.split_once(' ').ok_or("too few words")?;
        let numbers = || rest.split(' ').map(str::parse).collect::<std::result::Result<Vec<f64>, _>>();
        match key {
            "target" => self.machine.target = rest.parse()?,
            "cores" => self.machine.cores = rest.parse()?,
            "caches" => {
                let [l1_bytes, l2_bytes, l3_bytes] = numbers()?[..] else { return Err("not three numbers".into()) };
                self.machine.caches = Caches { l1_bytes, l2_bytes, l3_bytes };
            }
            "card" => {
                let mut card = Card::TYPICAL;
                for (field, number) in fields_of(&mut card).into_iter().zip(numbers()?) {
                    *field = number;
                }
                self.machine.card = Some(card);
            }
            seed => {
                let (time, candidate) = rest.split_once(' ').ok_or("too few words")?;
                let microseconds = if time == "?" { None } else { Some(time.parse()?) };
                self.trials.entry(seed.parse()?).or_default().push(Trial { candidate: candidate.into(), microseconds });
            }
        }
        Ok(())
    }

    pub fn write(&self) -> Result {
        let Machine { target, cores, caches: Caches { l1_bytes, l2_bytes, l3_bytes }, card } = &self.machine;
        let mut text = format!("target {target}\ncores {cores}\ncaches {l1_bytes} {l2_bytes} {l3_bytes}\n");
        if let Some(mut card) = *card {
            writeln!(text, "card {}", fields_of(&mut card).map(|field| field.round().to_string()).join(" "))?;
        }
        for (seed, trials) in &self.trials {
            for Trial { candidate, microseconds } in trials {
                let time = microseconds.map_or("?".into(), |time| format!("{time:.1}"));
                writeln!(text, "{seed} {time} {candidate}")?;
            }
        }
        fs::create_dir_all(self.path.parent().unwrap_or(Path::new(".")))?;
        Ok(fs::write(&self.path, text)?)
    }

    /// The candidates of a seed that were timed, and their times.
    pub fn timed(&self, seed: u64) -> (Vec<&str>, Vec<f64>) {
        self.trials
            .get(&seed)
            .into_iter()
            .flatten()
            .filter_map(|trial| Some((trial.candidate.as_str(), trial.microseconds?)))
            .unzip()
    }
}

fn fields_of(card: &mut Card) -> [&mut f64; 7] {
    [
        &mut card.multiprocessors,
        &mut card.resident_warps,
        &mut card.resident_thread_blocks,
        &mut card.registers,
        &mut card.shared_bytes,
        &mut card.l2_bytes,
        &mut card.memory_bytes_per_cycle,
    ]
}

//! Automatic schedules, under Kallitype's name for the scheduler and under Halide's.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kallitype_autoschedule::{Card, Extents, Language, Options, autoschedule, plain_rival, script, typical_outputs};
use kallitype_engine::bound_buffer;
use kallitype_explain::{Subject, Waste};
use kallitype_ir::{Location, Result, Symbol, Target, error, interrupt};
use kallitype_lang::algorithm;
use kallitype_lang::check::check;
use kallitype_lang::schedule::Schedule;
use kallitype_runtime::{DeviceKind, View};

use crate::{Caller, Destination, Pipeline, target};

pub const OWN_NAME: &str = "Kallitype";
const NAMES: [&str; 5] = [OWN_NAME, "Mullapudi2016", "Adams2019", "Anderson2021", "Li2018"];
const COUNTING_MULTIPROCESSORS: [&str; 2] = [OWN_NAME, "Anderson2021"];

const GPU_SCHEDULE: &str = "experimental_gpu_schedule";
const PARALLELISM: &str = "parallelism";
const LAST_LEVEL_CACHE: &str = "last_level_cache_size";
/// Far past any machine, and small enough for the model's arithmetic.
const COUNT_LIMIT: u64 = 1_000_000_000_000_000;

/// Halide's settings that steer searches and cost models which Kallitype does not have.
const SEARCH_SETTINGS: [&str; 20] = [
    "active_block_limit",
    "active_warp_limit",
    "balance",
    "beam_size",
    "disable_memoized_blocks",
    "disable_memoized_features",
    "disable_subtiling",
    GPU_SCHEDULE,
    "freeze_inline_compute_root",
    "memory_limit",
    "num_passes",
    "partial_schedule_path",
    "random_dropout",
    "random_dropout_seed",
    "randomize_tilings",
    "search_space_options",
    "shared_memory_limit_kb",
    "shared_memory_sm_limit_kb",
    "stack_factor",
    "weights_path",
];

impl Pipeline {
    /// Schedules every Func that has no schedule yet, in place of any earlier automatic schedule. Where there are no
    /// estimates, `destination` and the bound inputs stand in for them.
    pub fn autoschedule(
        &self,
        target: Option<&Target>,
        destination: Destination<'_>,
        caller: impl Caller,
    ) -> Result<Automatic> {
        let scheduler = self.scheduler(target::or_jit(target)?, destination, Options::default(), caller)?;
        Ok(caller.wait(|| scheduler.schedule(0))?.attached())
    }

    /// As [`autoschedule`](Self::autoschedule), under any of Halide's names for a scheduler and with its settings.
    pub fn apply_autoscheduler(
        &self,
        target: &Target,
        params: &AutoschedulerParams,
        caller: impl Caller,
    ) -> Result<Automatic> {
        let scheduler = self.scheduler(target.clone(), Destination::Buffers(&[]), params.options(target)?, caller)?;
        Ok(caller.wait(|| scheduler.schedule(0))?.attached())
    }

    pub(crate) fn scheduler(
        &self,
        target: Target,
        destination: Destination<'_>,
        mut options: Options,
        caller: impl Caller,
    ) -> Result<Scheduler> {
        let algorithm = Arc::new(caller.wait(|| self.algorithm())?);
        for entry in &algorithm.arguments().inputs {
            if let Some(buffer) = bound_buffer(&entry.input) {
                expect_like(&mut options, entry.input.symbol(), &buffer.view());
            }
        }
        let given = Schedule::given_to(&algorithm);
        let mut scheduler = Scheduler { algorithm, given, target, options, location: caller.location() };
        match destination {
            Destination::Sizes(sizes) => scheduler.expect_sizes(sizes),
            Destination::Buffers(buffers) => {
                scheduler.expect_outputs(&buffers.iter().map(|buffer| buffer.view()).collect::<Result<Vec<_>>>()?);
            }
        }
        Ok(scheduler)
    }
}

/// All that decides an automatic schedule.
#[derive(Clone)]
pub struct Scheduler {
    pub algorithm: Arc<algorithm::Pipeline>,
    /// What the user has scheduled, which is kept.
    pub given: Schedule,
    pub target: Target,
    pub options: Options,
    /// What the new directives are blamed on.
    pub location: Location,
}

impl Scheduler {
    /// Tunes for outputs that have these extents.
    pub fn expect_sizes(&mut self, sizes: &[i32]) {
        for output in self.algorithm.outputs() {
            let func = &self.algorithm.funcs()[output.func.0].func;
            self.options.buffers.insert(func.symbol().clone(), sizes.iter().map(|&size| (0, size.into())).collect());
        }
    }

    /// Tunes for outputs like `views`, which has one for each value of each output.
    pub fn expect_outputs(&mut self, views: &[Arc<View>]) {
        let mut first = 0;
        for output in self.algorithm.outputs() {
            if let Some(view) = views.get(first) {
                let func = &self.algorithm.funcs()[output.func.0].func;
                expect_like(&mut self.options, func.symbol(), view);
            }
            first += output.buffers.len();
        }
    }

    /// The region of each output that it tunes for.
    pub fn typical_outputs(&self) -> Result<Vec<Extents>> {
        typical_outputs(&self.algorithm, &self.given, &self.options)
    }

    /// Variation zero is the schedule that the model likes best, and each other one that it finds nearly as good.
    pub fn schedule(&self, variation: u64) -> Result<Automatic> {
        let options = Options { variation, card: card_for(&self.target), ..self.options.clone() };
        let mut schedule = autoschedule(&self.algorithm, &self.given, &self.target, &options, &self.location)?;
        if let Some(plain) = plain_rival(&self.algorithm, &self.given, &self.target, &options, &self.location)?
            // It is an error to leave some pipelines so plain, as when inlining would go too far.
            && let Ok(Some(_)) = self.waste(&schedule, &plain)
        {
            schedule = plain;
        }
        interrupt::check()?;
        Ok(Automatic {
            algorithm: self.algorithm.clone(),
            given: self.given.clone(),
            schedule,
            target: self.target.clone(),
        })
    }

    /// By how much an automatic `schedule` computes more points than `rival`, if it is far more.
    pub fn waste(&self, schedule: &Schedule, rival: &Schedule) -> Result<Option<Waste>> {
        let checked = check(&self.algorithm, schedule, &self.target)?;
        let subject = Subject { checked: &checked, schedule, target: &self.target, sizes: None, run: None };
        Waste::of(subject, Subject { checked: &check(&self.algorithm, rival, &self.target)?, ..subject })
    }
}

/// The GPU that `target` would run on here, if there is one. What it does not tell is taken to be typical.
pub fn card_for(target: &Target) -> Option<Card> {
    target.check_runs_here().ok()?;
    let device = kallitype_engine::device(target.default_gpu_api()?).ok()?;
    let multiprocessors = f64::from(device.info().limits.multiprocessors);
    if device.info().kind == DeviceKind::Cpu || multiprocessors == 0.0 {
        return None;
    }
    let Some(resources) = device.resources() else {
        let typical = Card::TYPICAL;
        let memory_bytes_per_cycle = typical.memory_bytes_per_cycle * multiprocessors / typical.multiprocessors;
        return Some(Card { multiprocessors, memory_bytes_per_cycle, ..typical });
    };
    Some(Card {
        multiprocessors,
        resident_warps: f64::from(resources.resident_threads / 32),
        resident_thread_blocks: resources.resident_blocks.into(),
        registers: resources.registers.into(),
        shared_bytes: resources.shared_bytes.into(),
        l2_bytes: resources.l2_bytes.into(),
        memory_bytes_per_cycle: resources.memory_bytes_per_cycle,
        capability: device.info().version.0 * 10 + device.info().version.1,
    })
}

/// Has the input or output Func `owner` taken to be like `view`.
pub fn expect_like(options: &mut Options, owner: &Symbol, view: &View) {
    options.buffers.insert(owner.clone(), view.dims().iter().map(|dim| (dim.min.into(), dim.extent.into())).collect());
    options.strides.insert(owner.clone(), view.dims().iter().map(|dim| dim.stride).collect());
}

/// What a [`Scheduler`] made.
#[derive(Clone)]
pub struct Automatic {
    algorithm: Arc<algorithm::Pipeline>,
    given: Schedule,
    pub schedule: Schedule,
    pub target: Target,
}

impl Automatic {
    /// Statements that give the same directives, with the reason for each Func.
    pub fn source(&self, language: Language) -> String {
        script(&self.algorithm, &self.given, &self.schedule, language)
    }

    /// Gives the schedule to the handles of the Funcs.
    pub fn attached(self) -> Self {
        self.schedule.attach_to(&self.algorithm, &self.given);
        self
    }
}

/// The name of an autoscheduler, which is empty for none, and its settings.
#[derive(Clone, Debug, Default)]
pub struct AutoschedulerParams {
    pub name: String,
    pub extra: BTreeMap<String, String>,
}

impl AutoschedulerParams {
    fn options(&self, target: &Target) -> Result<Options> {
        let name = self.name.as_str();
        if !NAMES.contains(&name) {
            return Err(error!(
                Argument,
                "there is no autoscheduler named '{name}'; the names are {}",
                NAMES.join(", ")
            ));
        }
        for key in self.extra.keys().map(String::as_str) {
            let is_halides = name != OWN_NAME && SEARCH_SETTINGS.contains(&key);
            if key != PARALLELISM && key != LAST_LEVEL_CACHE && !is_halides {
                return Err(error!(
                    Argument,
                    "the autoscheduler {name} has no parameter '{key}'; it takes {PARALLELISM} and {LAST_LEVEL_CACHE}"
                ));
            }
        }
        let parallelism = self.count(PARALLELISM)?.map(|count| count as usize);
        let last_level_cache = self.count(LAST_LEVEL_CACHE)?;
        // For a GPU, most of Halide's schedulers take these for threads and shared memory, to steer their own search.
        let is_for_gpu = target.default_gpu_api().is_some() || self.extra.get(GPU_SCHEDULE).is_some_and(|on| on != "0");
        if is_for_gpu && !COUNTING_MULTIPROCESSORS.contains(&name) {
            return Ok(Options::default());
        }
        Ok(Options { parallelism, last_level_cache, ..Options::default() })
    }

    fn count(&self, key: &str) -> Result<Option<u64>> {
        let Some(text) = self.extra.get(key) else { return Ok(None) };
        match text.parse() {
            Ok(count @ 1..COUNT_LIMIT) => Ok(Some(count)),
            _ => Err(error!(Argument, "the autoscheduler's {key} must be a positive whole number, not '{text}'")),
        }
    }
}

/// Accepts the name or path of one of Halide's autoschedulers, which are built in. Nothing is loaded.
pub fn load_plugin(library: &Path) -> Result<()> {
    let file = library.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if !NAMES.iter().any(|name| file.contains(&name.to_lowercase())) {
        let names = NAMES.join(", ");
        return Err(error!(
            Argument,
            "cannot load '{}': the only plugins are the autoschedulers {names}",
            library.display()
        ));
    }
    Ok(())
}

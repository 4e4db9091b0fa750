//! Counts how often each statement of a loop nest would run, for given arguments, without computing any values.
//!
//! A loop is evaluated at a few iterations, and between two that differ it is searched for the change. That is exact
//! for tails and sliding windows, and an estimate where the work varies all the time, as in a triangle. Where the
//! loop's variable is divided, the work may come every few iterations, so a whole stretch of them is evaluated.

use std::collections::BTreeMap;

use kallitype_engine::Outline;
use kallitype_ir::{
    Allocation, Expr, ExprSet, Loop, LoopKind, Op, Service, Stmt, Symbol, Tape, Traits, Type, Value, deep,
};
use rustc_hash::FxHashMap;

/// After this many statements, each loop is judged by its middle iteration.
const MOST_STEPS: u64 = 2_000_000;
/// How many iterations of one loop are evaluated at most.
const MOST_SAMPLES: usize = 40;
const MOST_STEPS_IN_STRETCH: u64 = 50_000;
const LONGEST_STRETCH: u64 = 64;
const SHORTEST_STRETCH: i64 = 4;

pub enum What {
    Loop {
        label: String,
        kind: LoopKind,
    },
    Allocate {
        buffer: Symbol,
        ty: Type,
    },
    /// A request, such as those that mark points.
    Request(Service),
}

/// A statement that matters to a reader.
pub struct Line {
    pub what: What,
    /// How many loops it is in.
    pub depth: usize,
    pub runs: f64,
    /// The greatest seen: a loop's iterations, or each extent of an allocation.
    pub extents: Vec<i64>,
}

pub struct Survey {
    /// In program order.
    pub lines: Vec<Line>,
    /// The most that is allocated at once, if parallel loops run one iteration at a time.
    pub peak_bytes: f64,
    /// Whether data decides the length of some loop, which is then counted as one iteration.
    pub has_unknown_trips: bool,
}

/// A statement, reduced to what decides how often others run. A `line` is a position in [`Survey::lines`].
enum Step {
    Let(Symbol, Formula),
    Loop(LoopStep),
    If(Formula, Vec<Step>, Vec<Step>),
    Allocate { line: usize, buffer: Symbol, bytes: f64, extents: Vec<Formula> },
    Free(Symbol),
    Count(usize),
}

struct LoopStep {
    line: usize,
    /// How many of the lines that follow it are in its body.
    inner_lines: usize,
    var: Symbol,
    end: Formula,
    uses: Option<Use>,
    body: Vec<Step>,
}

/// What one iteration of a loop does.
struct Iteration {
    /// For each line of the body.
    runs: Vec<f64>,
    /// How many steps it took to find that out.
    cost: u64,
}

/// How formulas use a variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Plain,
    Divided,
}

enum Formula {
    Known { variables: Vec<Symbol>, tape: Tape },
    DependsOnData,
}

struct LiveAllocation {
    buffer: Symbol,
    bytes: f64,
}

#[derive(Default)]
struct Surveyor {
    lines: Vec<Line>,
    uses: FxHashMap<Symbol, Use>,
    values: FxHashMap<Symbol, u64>,
    registers: Vec<u64>,
    steps_taken: u64,
    live: Vec<LiveAllocation>,
    peak_bytes: f64,
    has_unknown_trips: bool,
}

impl Line {
    /// The size of an allocation of `ty` with this line's extents.
    pub fn bytes_of(&self, ty: Type) -> f64 {
        self.extents.iter().fold(ty.bytes() as f64, |bytes, extent| bytes * *extent as f64)
    }
}

impl Survey {
    pub fn of(outline: &Outline) -> Self {
        let symbols = outline.module.slots().into_iter().map(|(symbol, _)| symbol);
        let mut surveyor = Surveyor { values: symbols.zip(outline.slots.clone()).collect(), ..Surveyor::default() };
        let steps = surveyor.list(&outline.module.body, &outline.module.services, 0);
        let mut runs = vec![0.0; surveyor.lines.len()];
        surveyor.run(&steps, 0, &mut runs);
        for (line, runs) in surveyor.lines.iter_mut().zip(runs) {
            line.runs = runs;
        }
        Self { lines: surveyor.lines, peak_bytes: surveyor.peak_bytes, has_unknown_trips: surveyor.has_unknown_trips }
    }
}

impl Surveyor {
    fn formula(&mut self, expr: &Expr) -> Formula {
        if expr.has(Traits::READ) {
            return Formula::DependsOnData;
        }
        let mut variables = Vec::new();
        let mut divided = ExprSet::default();
        expr.visit(|node| {
            if let Some(symbol) = node.as_var() {
                variables.push((symbol.clone(), node.ty()));
            }
            if matches!(node.op(), Op::Div | Op::Mod) {
                node.visit_unseen(&mut divided, |_| true);
            }
            true
        });
        for (symbol, ty) in &variables {
            let now = if divided.contains(&Expr::var(*ty, symbol)) { Use::Divided } else { Use::Plain };
            let so_far = self.uses.entry(symbol.clone()).or_insert(now);
            *so_far = now.max(*so_far);
        }
        match Tape::new(&variables, [expr]) {
            Ok(tape) => Formula::Known { variables: variables.into_iter().map(|(symbol, _)| symbol).collect(), tape },
            Err(_) => Formula::DependsOnData,
        }
    }

    fn line(&mut self, what: What, depth: usize, extents: usize) -> usize {
        self.lines.push(Line { what, depth, runs: 0.0, extents: vec![0; extents] });
        self.lines.len() - 1
    }

    fn list(&mut self, body: &[Stmt], services: &[Service], depth: usize) -> Vec<Step> {
        body.iter().filter_map(|stmt| deep(|| self.step(stmt, services, depth))).collect()
    }

    fn step(&mut self, stmt: &Stmt, services: &[Service], depth: usize) -> Option<Step> {
        Some(match stmt {
            Stmt::Let(symbol, value) => Step::Let(symbol.clone(), self.formula(value)),
            Stmt::For(Loop { var, end, kind, body, .. }) => {
                let line = self.line(What::Loop { label: var.name().into(), kind: *kind }, depth, 1);
                let end = self.formula(end);
                let body = self.list(body, services, depth + 1);
                let inner_lines = self.lines.len() - line - 1;
                let uses = self.uses.get(var).copied();
                Step::Loop(LoopStep { line, inner_lines, var: var.clone(), end, uses, body })
            }
            Stmt::If { condition, then, otherwise } => {
                let then = self.list(then, services, depth);
                let otherwise = self.list(otherwise, services, depth);
                if then.is_empty() && otherwise.is_empty() {
                    return None;
                }
                Step::If(self.formula(condition), then, otherwise)
            }
            Stmt::Allocate(Allocation { buffer, ty, extents, .. }) => Step::Allocate {
                line: self.line(What::Allocate { buffer: buffer.clone(), ty: *ty }, depth, extents.len()),
                buffer: buffer.clone(),
                bytes: ty.bytes() as f64,
                extents: extents.iter().map(|extent| self.formula(extent)).collect(),
            },
            Stmt::Free(buffer) => Step::Free(buffer.clone()),
            Stmt::Request(request) => match &services[request.service.0 as usize] {
                Service::Fail { .. } => return None,
                service => Step::Count(self.line(What::Request(service.clone()), depth, 0)),
            },
            _ => return None,
        })
    }

    fn value(&mut self, formula: &Formula) -> Option<Value> {
        let Formula::Known { variables, tape } = formula else { return None };
        let slots: Vec<u64> = variables.iter().map(|symbol| self.values.get(symbol).copied()).collect::<Option<_>>()?;
        tape.run(&slots, &mut self.registers).ok()?;
        Some(tape.result(&self.registers, 0))
    }

    fn note_extent(&mut self, value: Option<Value>, line: usize, dim: usize) -> i64 {
        let extent = value.map_or(1, |value| value.as_int().max(0) as i64);
        self.lines[line].extents[dim] = self.lines[line].extents[dim].max(extent);
        extent
    }

    /// Adds one run of `steps` to `runs`, which starts at the line `first`.
    fn run(&mut self, steps: &[Step], first: usize, runs: &mut [f64]) {
        for step in steps {
            self.steps_taken += 1;
            match step {
                Step::Let(symbol, formula) => {
                    match self.value(formula) {
                        Some(value) => self.values.insert(symbol.clone(), value.to_slot()),
                        None => self.values.remove(symbol),
                    };
                }
                Step::If(condition, then, otherwise) => {
                    let holds = self.value(condition).is_none_or(Value::as_bool);
                    deep(|| self.run(if holds { then } else { otherwise }, first, runs));
                }
                Step::Count(line) => runs[line - first] += 1.0,
                Step::Allocate { line, buffer, bytes, extents } => {
                    runs[line - first] += 1.0;
                    let mut elements = 1.0;
                    for (dim, extent) in extents.iter().enumerate() {
                        let extent = self.value(extent);
                        elements *= self.note_extent(extent, *line, dim) as f64;
                    }
                    self.live.push(LiveAllocation { buffer: buffer.clone(), bytes: elements * bytes });
                    self.peak_bytes = self.peak_bytes.max(self.live.iter().map(|live| live.bytes).sum());
                }
                Step::Free(buffer) => self.live.retain(|live| live.buffer != *buffer),
                Step::Loop(step) => {
                    runs[step.line - first] += 1.0;
                    self.run_loop(step, &mut runs[step.line - first + 1..][..step.inner_lines]);
                }
            }
        }
    }

    /// Adds all the iterations of a loop to `total`, which has the lines of its body.
    fn run_loop(&mut self, step: &LoopStep, total: &mut [f64]) {
        let end = self.value(&step.end);
        self.has_unknown_trips |= end.is_none();
        let trips = self.note_extent(end, step.line, 0);
        if trips == 0 {
            return;
        }
        let uses = if self.steps_taken < MOST_STEPS { step.uses } else { None };
        let middle = self.iteration(step, trips / 2);
        let affordable = (MOST_STEPS_IN_STRETCH / middle.cost.max(1)).clamp(1, LONGEST_STRETCH);
        // A power of two, as periods mostly are.
        let stretch = (1 << affordable.ilog2()).min(trips - 2);
        match uses {
            None => add(total, &middle.runs, trips as f64),
            Some(Use::Divided) if stretch >= SHORTEST_STRETCH => self.run_stretch(step, trips, stretch, total),
            Some(_) => self.search_for_changes(step, trips, middle, total),
        }
    }

    /// Evaluates the first and last iterations, and lets `stretch` of the others stand for the rest.
    fn run_stretch(&mut self, step: &LoopStep, trips: i64, stretch: i64, total: &mut [f64]) {
        for end in [0, trips - 1] {
            add(total, &self.iteration(step, end).runs, 1.0);
        }
        // In the middle, so that work which also grows along the loop comes out at its mean.
        let first = (trips - stretch) / 2;
        let weight = (trips - 2) as f64 / stretch as f64;
        for index in first..first + stretch {
            add(total, &self.iteration(step, index).runs, weight);
        }
    }

    /// Bisects between samples that differ. The iterations between two samples count as the mean of those.
    fn search_for_changes(&mut self, step: &LoopStep, trips: i64, middle: Iteration, total: &mut [f64]) {
        let mut samples = BTreeMap::from([(trips / 2, middle.runs)]);
        let mut wanted = vec![0, 1, trips - 1];
        while !wanted.is_empty() && samples.len() < MOST_SAMPLES {
            for index in wanted.drain(..).filter(|index| (0..trips).contains(index)) {
                samples.entry(index).or_insert_with(|| self.iteration(step, index).runs);
            }
            for ((&low, low_runs), (&high, high_runs)) in samples.iter().zip(samples.iter().skip(1)) {
                if low_runs != high_runs && high - low > 1 {
                    // Most often it is only the last iteration that differs.
                    wanted.push(if high == trips - 1 { high - 1 } else { low.midpoint(high) });
                }
            }
        }
        for runs in samples.values() {
            add(total, runs, 1.0);
        }
        for ((low, low_runs), (high, high_runs)) in samples.iter().zip(samples.iter().skip(1)) {
            let between = (high - low - 1) as f64;
            add(total, low_runs, between / 2.0);
            add(total, high_runs, between / 2.0);
        }
    }

    fn iteration(&mut self, step: &LoopStep, index: i64) -> Iteration {
        let steps_before = self.steps_taken;
        let mut runs = vec![0.0; step.inner_lines];
        self.values.insert(step.var.clone(), index as u64);
        deep(|| self.run(&step.body, step.line + 1, &mut runs));
        Iteration { runs, cost: self.steps_taken - steps_before }
    }
}

fn add(total: &mut [f64], runs: &[f64], weight: f64) {
    for (sum, runs) in total.iter_mut().zip(runs) {
        *sum += runs * weight;
    }
}

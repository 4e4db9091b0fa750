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
const PATIENCE: u64 = 2_000_000;
/// How many iterations of one loop are evaluated at most.
const MOST_SAMPLES: usize = 40;
/// How many statements a stretch of iterations may take, and how long it is at most.
const STRETCH: (u64, u64) = (50_000, 64);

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
}

enum Step {
    Let(Symbol, Formula),
    Loop { line: usize, lines: usize, var: Symbol, end: Formula, uses: Option<Use>, body: Vec<Step> },
    If(Formula, Vec<Step>, Vec<Step>),
    Allocate { line: usize, buffer: Symbol, bytes: f64, extents: Vec<Formula> },
    Free(Symbol),
    Count(usize),
}

/// How formulas use a variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Plain,
    Divided,
}

/// Has no tape if it depends on data.
struct Formula(Option<(Vec<Symbol>, Tape)>);

#[derive(Default)]
struct Surveyor {
    lines: Vec<Line>,
    uses: FxHashMap<Symbol, Use>,
    values: FxHashMap<Symbol, u64>,
    registers: Vec<u64>,
    steps: u64,
    live: Vec<(Symbol, f64)>,
    peak_bytes: f64,
}

impl Survey {
    pub fn of(outline: &Outline) -> Self {
        let symbols = outline.module.slots().into_iter().map(|(symbol, _)| symbol);
        let mut surveyor = Surveyor { values: symbols.zip(outline.slots.clone()).collect(), ..Surveyor::default() };
        let steps = surveyor.list(&outline.module.body, &outline.module.services, 0);
        let mut runs = vec![0.0; surveyor.lines.len()];
        surveyor.run(&steps, 0, &mut runs);
        surveyor.lines.iter_mut().zip(runs).for_each(|(line, runs)| line.runs = runs);
        Self { lines: surveyor.lines, peak_bytes: surveyor.peak_bytes }
    }
}

impl Surveyor {
    fn formula(&mut self, expr: &Expr) -> Formula {
        if expr.has(Traits::READ) {
            return Formula(None);
        }
        let (mut variables, mut divided) = (Vec::new(), ExprSet::default());
        expr.visit(|node| {
            variables.extend(node.as_var().map(|symbol| (symbol.clone(), node.ty())));
            if matches!(node.op(), Op::Div | Op::Mod) {
                node.visit_unseen(&mut divided, |_| true);
            }
            true
        });
        for (symbol, ty) in &variables {
            let now = if divided.contains(&Expr::var(*ty, symbol)) { Use::Divided } else { Use::Plain };
            self.uses.entry(symbol.clone()).and_modify(|before| *before = now.max(*before)).or_insert(now);
        }
        let symbols = variables.iter().map(|(symbol, _)| symbol.clone()).collect();
        Formula(Tape::new(&variables, [expr]).ok().map(|tape| (symbols, tape)))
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
                let (end, body) = (self.formula(end), self.list(body, services, depth + 1));
                let (lines, uses) = (self.lines.len() - line - 1, self.uses.get(var).copied());
                Step::Loop { line, lines, var: var.clone(), end, uses, body }
            }
            Stmt::If { condition, then, otherwise } => {
                let [then, otherwise] = [then, otherwise].map(|side| self.list(side, services, depth));
                then.first().or(otherwise.first())?;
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
        let (variables, tape) = formula.0.as_ref()?;
        let slots: Vec<u64> = variables.iter().map(|symbol| self.values.get(symbol).copied()).collect::<Option<_>>()?;
        tape.run(&slots, &mut self.registers).ok()?;
        Some(tape.result(&self.registers, 0))
    }

    fn extent(&mut self, formula: &Formula, line: usize, dim: usize) -> i64 {
        let extent = self.value(formula).map_or(1, |value| value.as_int().max(0) as i64);
        self.lines[line].extents[dim] = self.lines[line].extents[dim].max(extent);
        extent
    }

    /// Adds one run of `steps` to `runs`, which starts at the line `first`.
    fn run(&mut self, steps: &[Step], first: usize, runs: &mut [f64]) {
        for step in steps {
            self.steps += 1;
            match step {
                Step::Let(symbol, formula) => match self.value(formula) {
                    Some(value) => _ = self.values.insert(symbol.clone(), value.to_slot()),
                    None => _ = self.values.remove(symbol),
                },
                Step::If(condition, then, otherwise) => {
                    let holds = self.value(condition).is_none_or(Value::as_bool);
                    deep(|| self.run(if holds { then } else { otherwise }, first, runs));
                }
                Step::Count(line) => runs[line - first] += 1.0,
                Step::Allocate { line, buffer, bytes, extents } => {
                    runs[line - first] += 1.0;
                    let len: f64 =
                        extents.iter().enumerate().map(|(dim, each)| self.extent(each, *line, dim) as f64).product();
                    self.live.push((buffer.clone(), len * bytes));
                    self.peak_bytes = self.peak_bytes.max(self.live.iter().map(|(_, bytes)| bytes).sum());
                }
                Step::Free(buffer) => self.live.retain(|(other, _)| other != buffer),
                Step::Loop { line, lines, var, end, uses, body } => {
                    runs[line - first] += 1.0;
                    let (trips, uses) = (self.extent(end, *line, 0), uses.filter(|_| self.steps < PATIENCE));
                    add_iterations(&mut runs[line - first + 1..][..*lines], trips, uses, |index| {
                        let (mut runs, before) = (vec![0.0; *lines], self.steps);
                        self.values.insert(var.clone(), index as u64);
                        deep(|| self.run(body, line + 1, &mut runs));
                        (runs, self.steps - before)
                    });
                }
            }
        }
    }
}

/// Adds to `total` the sum of `iteration` from zero up to `trips`. It also gives how many statements it took.
fn add_iterations(total: &mut [f64], trips: i64, uses: Option<Use>, mut iteration: impl FnMut(i64) -> (Vec<f64>, u64)) {
    let mut add = |runs: &[f64], times: f64| total.iter_mut().zip(runs).for_each(|(sum, runs)| *sum += runs * times);
    if trips == 0 {
        return;
    }
    let (middle, cost) = iteration(trips / 2);
    let stretch = (1 << (STRETCH.0 / cost.max(1)).clamp(1, STRETCH.1).ilog2()).min(trips - 2);
    match uses {
        None => return add(&middle, trips as f64),
        Some(Use::Divided) if stretch >= 4 => {
            [0, trips - 1].into_iter().for_each(|end| add(&iteration(end).0, 1.0));
            // In the middle, so that work which also grows along the loop comes out at its mean.
            let (first, times) = ((trips - stretch) / 2, (trips - 2) as f64 / stretch as f64);
            return (first..first + stretch).for_each(|index| add(&iteration(index).0, times));
        }
        Some(_) => {}
    }
    let mut samples = BTreeMap::from([(trips / 2, middle)]);
    let mut wanted = vec![0, 1, trips - 1];
    while !wanted.is_empty() && samples.len() < MOST_SAMPLES {
        for index in wanted.drain(..).filter(|index| (0..trips).contains(index)) {
            samples.entry(index).or_insert_with(|| iteration(index).0);
        }
        let changes = samples.iter().zip(samples.iter().skip(1)).filter(|(a, b)| a.1 != b.1 && b.0 - a.0 > 1);
        // Most often it is only the last iteration that differs.
        wanted.extend(changes.map(|((a, _), (b, _))| if *b == trips - 1 { b - 1 } else { a.midpoint(*b) }));
    }
    samples.values().for_each(|runs| add(runs, 1.0));
    for (a, b) in samples.iter().zip(samples.iter().skip(1)) {
        [a.1, b.1].into_iter().for_each(|runs| add(runs, (b.0 - a.0 - 1) as f64 / 2.0));
    }
}

//! What schedules are accepted and refused, and the loops that they give. The fuzzer checks what those compute.

mod loops;
mod placement;
mod reductions;
mod stand_ins;

use kallitype_ir::{ErrorKind, Expr, Location, Result, Target, Type};
use kallitype_lang::algorithm::{Func, Pipeline, RDom, RVar, Var};
use kallitype_lang::check::check;
use kallitype_lang::ops;
use kallitype_lang::plan::Plan;
use kallitype_lang::schedule::{Cut, Directive, LoopLevel, LoopVar, Schedule, Schedules, StagePath, Tail};

#[track_caller]
fn here() -> Location {
    Location::caller()
}

fn int(value: i32) -> Expr {
    Expr::int(Type::I32, value)
}

/// A loop name, which is an RVar's if it starts with `r`.
fn var(name: &str) -> LoopVar {
    if name.starts_with('r') { RVar::named(name).into() } else { Var::named(name).into() }
}

fn xy() -> [Expr; 2] {
    ["x", "y"].map(|name| Var::named(name).expr())
}

/// A Func of `x` and `y` that adds up `x` and its `producers`.
fn func(name: &str, producers: &[&Func]) -> Func {
    let value = producers.iter().fold(xy()[0].clone(), |sum, f| ops::add(sum, f.call_one(&xy()).unwrap()).unwrap());
    let func = Func::new(name, here());
    func.define(&xy(), &[value], here()).unwrap();
    func
}

/// The variables of a new 8 by 6 domain.
fn domain() -> [RVar; 2] {
    RDom::new("r", &[(int(0), int(8)), (int(0), int(6))]).unwrap().vars().try_into().unwrap()
}

/// Adds `term` to each point of `func`.
fn add_to(func: &Func, term: Expr) {
    func.define(&xy(), &[ops::add(func.call_one(&xy()).unwrap(), term).unwrap()], here()).unwrap();
}

fn cut(old: impl Into<LoopVar>, outer: &str, inner: &str, factor: i32) -> Cut {
    Cut { old: old.into(), outer: var(outer), inner: var(inner), factor: int(factor) }
}

fn split(old: impl Into<LoopVar>, outer: &str, inner: &str, factor: i32, tail: Option<Tail>) -> Directive {
    Directive::Split { cut: cut(old, outer, inner, factor), tail }
}

fn parallel(var: impl Into<LoopVar>) -> Directive {
    Directive::Parallel { var: var.into(), factor: None, tail: None }
}

fn vectorize(var: impl Into<LoopVar>, factor: i32) -> Directive {
    Directive::Vectorize { var: var.into(), factor: Some(int(factor)), tail: None }
}

fn at(func: &Func, name: &str) -> LoopLevel {
    LoopLevel::at(func.symbol(), var(name))
}

const ROOT: Directive = Directive::ComputeAt(LoopLevel::Root);
const ATOMIC: Directive = Directive::Atomic { trusted: false };

trait Giving {
    /// Gives directives to definition number `definition`.
    fn give(&mut self, func: &Func, definition: usize, all: impl IntoIterator<Item = Directive>) -> Result<()>;
    fn plan_for(&self, output: &Func, target: &str) -> Result<Plan>;

    fn plan(&self, output: &Func) -> Result<Plan> {
        self.plan_for(output, "host")
    }
}

impl Giving for Schedule {
    fn give(&mut self, func: &Func, definition: usize, all: impl IntoIterator<Item = Directive>) -> Result<()> {
        let stage = StagePath { definition, branches: vec![] };
        all.into_iter().try_for_each(|directive| self.apply(func, &stage, directive, here()))
    }

    fn plan_for(&self, output: &Func, target: &str) -> Result<Plan> {
        let pipeline = Pipeline::new(std::slice::from_ref(output), &here())?;
        Ok(check(&pipeline, self, &target.parse::<Target>()?)?.plan)
    }
}

/// The error has each of `words`, and a line of these tests.
#[track_caller]
fn refused<T>(result: Result<T>, words: &[&str]) {
    let error = result.err().expect("it was accepted");
    assert!(matches!(error.kind, ErrorKind::Schedule | ErrorKind::Limit), "{error}");
    assert!(error.location.as_ref().is_some_and(|at| at.file.contains("tests")), "{error}");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error}");
}

/// The loop nest on one line.
fn nest(plan: Result<Plan>) -> String {
    plan.unwrap().loop_nest().replace("(...) = ...", ";").split_whitespace().collect::<Vec<_>>().join(" ")
}

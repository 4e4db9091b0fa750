//! Pipelines compiled and run, from the language's own handles.

mod arguments;
mod concurrency;
mod external;
mod memoize;
mod resources;
mod tracing;

use std::sync::{Arc, Mutex};

use kallitype_engine::{Program, set_print_handler};
use kallitype_ir::{Expr, Location, Op, Result, Target, Type};
use kallitype_lang::algorithm::{Func, Input, Pipeline, Var};
use kallitype_lang::check::{Checked, check};
use kallitype_lang::schedule::{Attached, Cut, Directive, LoopLevel, Schedule, Schedules, StagePath, Tail};
use kallitype_runtime::{Buffer, View};

fn int(value: i32) -> Expr {
    Expr::int(Type::I32, value)
}

fn var(name: &str) -> Expr {
    Var::named(name).expr()
}

fn add(a: Expr, b: Expr) -> Expr {
    Expr::binary(Op::Add, &a, &b)
}

fn mul(a: Expr, b: Expr) -> Expr {
    Expr::binary(Op::Mul, &a, &b)
}

/// A Func over the variables whose one-letter names are in `args`.
#[track_caller]
fn define(name: &str, args: &str, values: &[Expr]) -> Func {
    let func = Func::new(name, Location::caller());
    func.define(&args.chars().map(|name| var(&name.to_string())).collect::<Vec<_>>(), values, Location::caller())
        .unwrap();
    func
}

fn at(func: &Func, args: &[Expr]) -> Expr {
    func.call_one(args).unwrap()
}

#[track_caller]
fn input(name: &str, rank: usize) -> Input {
    Input::new(name, Type::I32, rank, Location::caller()).unwrap()
}

fn bind(input: &Input, view: &Arc<View>) {
    input.bind(Some(Arc::new(Buffer::from(view.clone()))));
}

#[track_caller]
fn schedule(func: &Func, directives: impl IntoIterator<Item = Directive>) {
    for directive in directives {
        Attached.apply(func, &StagePath::PURE, directive, Location::caller()).unwrap();
    }
}

fn root() -> Directive {
    Directive::ComputeAt(LoopLevel::Root)
}

fn level(func: &Func, var: &str) -> LoopLevel {
    LoopLevel::at(func.symbol(), Var::named(var))
}

fn parallel(var: &str) -> Directive {
    Directive::Parallel { var: Var::named(var).into(), factor: None, tail: None }
}

fn vectorize(lanes: i32, tail: Option<Tail>) -> Directive {
    Directive::Vectorize { var: Var::named("x").into(), factor: Some(int(lanes)), tail }
}

/// The outer loop keeps the name.
fn split(var: &str, factor: i32) -> Directive {
    let [old, inner] = [var, "inner"].map(Var::named);
    Directive::Split {
        cut: Cut { old: old.into(), outer: old.into(), inner: inner.into(), factor: int(factor) },
        tail: None,
    }
}

fn checked(output: &Func, target: &Target) -> Result<Checked> {
    let pipeline = Pipeline::new(std::slice::from_ref(output), &Location::caller())?;
    check(&pipeline, &Schedule::attached_to(&pipeline), target)
}

fn compile_for(output: &Func, target: &str) -> Result<Program> {
    let target = target.parse()?;
    let Checked { plan, arguments, .. } = checked(output, &target)?;
    Program::compile(&plan, &arguments, &target)
}

fn compile(output: &Func) -> Program {
    compile_for(output, "host").unwrap()
}

/// A buffer that holds 0, 1, 2 and so on.
fn ramp(extents: &[i32]) -> Arc<View> {
    Buffer::from_slice(&(0..extents.iter().product()).collect::<Vec<i32>>(), extents).unwrap().view()
}

fn values(view: &View) -> Vec<i32> {
    view.to_vec().unwrap()
}

fn realize(program: &Program, sizes: &[i32]) -> Vec<i32> {
    values(&program.realize(sizes).unwrap()[0].view())
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let message = result.map(drop).expect_err("it should be refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)) && !message.contains("internal"), "{message}");
}

/// The lines that pipelines print during `work`.
fn printed(work: impl FnOnce()) -> Vec<String> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = kallitype_runtime::lock(&TURN);
    let (lines, received) = std::sync::mpsc::channel();
    set_print_handler(Some(Arc::new(move |line| lines.send(line.trim_end().to_string()).unwrap())));
    work();
    set_print_handler(None);
    received.try_iter().collect()
}

/// Runs the calling test in a process of its own, with more environment variables.
fn alone(environment: &[(&str, &str)], test: impl FnOnce()) {
    const INSIDE: &str = "KALLITYPE_TEST_ALONE";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .envs(environment.iter().copied());
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{}\n{report}{}", output.status, String::from_utf8_lossy(&output.stderr));
}

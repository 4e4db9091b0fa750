//! A short way to write pipelines, and to compare their IR with snapshots.

use std::path::{Path, PathBuf};

use kallitype_ir::{Expr, Field, Location, Module, Stmt, Target, Type};
use kallitype_lang::algorithm::{Func, Input, Param, Pipeline, RDom, RVar, Shape, Var};
use kallitype_lang::check::check;
use kallitype_lang::ops::{self, Operand};
use kallitype_lang::plan::Plan;
use kallitype_lang::schedule::{Cut, Directive, LoopLevel, LoopVar, Schedule, Schedules, StagePath, Tail};

pub const CPU: &str = "x86-64-linux-avx2";
pub const CUDA: &str = "x86-64-linux-avx2-cuda";

pub fn int(value: i32) -> Expr {
    Expr::int(Type::I32, value)
}

pub fn x() -> Expr {
    Var::named("x").expr()
}

pub fn y() -> Expr {
    Var::named("y").expr()
}

pub fn add(a: impl Into<Operand>, b: impl Into<Operand>) -> Expr {
    ops::add(a, b).unwrap()
}

pub fn mul(a: impl Into<Operand>, b: impl Into<Operand>) -> Expr {
    ops::mul(a, b).unwrap()
}

pub fn param(name: &str) -> Expr {
    Param::new(name, Type::I32, Location::caller()).unwrap().expr()
}

/// The variable of a domain from zero to `extent`.
pub fn rvar(extent: Expr) -> RVar {
    RDom::new("r", &[(int(0), extent)]).unwrap().only_var().unwrap()
}

/// An input of `int32` that is dense, starts at zero and has these extents.
pub fn input(extents: &[i32]) -> Input {
    input_of(Type::I32, extents)
}

pub fn input_of(ty: Type, extents: &[i32]) -> Input {
    let input = Input::new("in", ty, extents.len(), Location::caller()).unwrap();
    fix_shape(&input.shape(), extents);
    input
}

/// An extent of [`ANY`] is left open, and so are the strides outside it.
fn fix_shape(shape: &Shape, extents: &[i32]) {
    let mut stride = 1;
    for (dim, extent) in extents.iter().enumerate() {
        for (field, value) in [(Field::Min, 0), (Field::Extent, *extent), (Field::Stride, stride)] {
            if field == Field::Min || value != ANY {
                shape.constrain(dim, field, Some(int(value).into())).unwrap();
            }
        }
        stride *= extent;
    }
}

pub const ANY: i32 = 0;

pub trait At {
    fn at<const N: usize>(&self, coordinates: [Expr; N]) -> Expr;
}

impl At for Func {
    fn at<const N: usize>(&self, coordinates: [Expr; N]) -> Expr {
        self.call_one(&coordinates).unwrap()
    }
}

impl At for Input {
    fn at<const N: usize>(&self, coordinates: [Expr; N]) -> Expr {
        self.call(&coordinates).unwrap()
    }
}

#[track_caller]
pub fn func<const N: usize>(name: &str, vars: [Expr; N], value: Expr) -> Func {
    let func = Func::new(name, Location::caller());
    update(&func, vars, value);
    func
}

#[track_caller]
pub fn update<const N: usize>(func: &Func, site: [Expr; N], value: Expr) {
    func.define(&site, &[value], Location::caller()).unwrap();
}

/// `source`, with its one coordinate clamped from zero to `last`.
pub fn clamped(source: &impl At, last: i32) -> Func {
    func("edge", [x()], source.at([ops::clamp(ops::likely(x()), 0, last).unwrap()]))
}

pub fn var(name: &str) -> LoopVar {
    Var::named(name).into()
}

pub fn level(func: &Func, name: &str) -> LoopLevel {
    LoopLevel::at(func.symbol(), var(name))
}

pub const COMPUTE_ROOT: Directive = Directive::ComputeAt(LoopLevel::Root);
pub const STORE_ROOT: Directive = Directive::StoreAt(LoopLevel::Root);

pub fn compute_at(func: &Func, name: &str) -> Directive {
    Directive::ComputeAt(level(func, name))
}

/// Splits `x` into `x` and `xi`, for example.
fn cut(name: &str, factor: i32) -> Cut {
    Cut { old: var(name), outer: var(name), inner: var(&format!("{name}i")), factor: int(factor) }
}

pub fn split(name: &str, factor: i32, tail: Tail) -> Directive {
    Directive::Split { cut: cut(name, factor), tail: Some(tail) }
}

pub fn gpu_tile(name: &str, factor: i32) -> Directive {
    Directive::GpuTile { cuts: vec![cut(name, factor)], tail: None, api: None }
}

pub fn vectorize(name: &str, lanes: i32) -> Directive {
    Directive::Vectorize { var: var(name), factor: Some(int(lanes)), tail: None }
}

pub fn parallel(var: impl Into<LoopVar>) -> Directive {
    Directive::Parallel { var: var.into(), factor: None, tail: None }
}

pub fn unroll(var: impl Into<LoopVar>) -> Directive {
    Directive::Unroll { var: var.into(), factor: None, tail: None }
}

/// A pipeline, its schedule so far and its target.
pub struct Case {
    output: Func,
    schedule: Schedule,
    target: Target,
}

impl Case {
    /// The output is dense, starts at zero and has these extents, which keeps the IR short.
    pub fn new(output: &Func, extents: &[i32]) -> Self {
        for shape in output.output_shapes().unwrap() {
            fix_shape(&shape, extents);
        }
        Self { output: output.clone(), schedule: Schedule::default(), target: CPU.parse().unwrap() }
    }

    pub fn on(self, target: &str) -> Self {
        Self { target: target.parse().unwrap(), ..self }
    }

    #[track_caller]
    pub fn with<const N: usize>(self, func: &Func, directives: [Directive; N]) -> Self {
        self.with_stage(func, &StagePath::PURE, directives)
    }

    /// Schedules the first update.
    #[track_caller]
    pub fn with_update<const N: usize>(self, func: &Func, directives: [Directive; N]) -> Self {
        self.with_stage(func, &StagePath::update(0), directives)
    }

    #[track_caller]
    fn with_stage<const N: usize>(mut self, func: &Func, stage: &StagePath, directives: [Directive; N]) -> Self {
        for directive in directives {
            self.schedule.apply(func, stage, directive, Location::caller()).unwrap();
        }
        self
    }

    pub fn plan(&self) -> Plan {
        let pipeline = Pipeline::new(std::slice::from_ref(&self.output), &Location::caller()).unwrap();
        check(&pipeline, &self.schedule, &self.target).unwrap().plan
    }

    pub fn lower(&self) -> Module {
        kallitype_lower::lower(&self.plan(), &self.target).unwrap()
    }

    /// The loop nest, simplified.
    pub fn nest(&self) -> String {
        let (module, _) = kallitype_lower::outline(&self.plan(), &self.target).unwrap();
        Stmt::show(&module.body).to_string()
    }

    /// Compares the IR before and after a pass with the snapshot `name`, which is `PASS` or `PASS.SOMETHING`.
    pub fn check_pass(&self, name: &str) {
        let pass = name.split('.').next().unwrap();
        let plan = self.plan();
        let mut texts = vec![plan.loop_nest()];
        let mut observe = |_: &str, body: &[Stmt]| texts.push(Stmt::show(body).to_string());
        let module = kallitype_lower::lower_observed(&plan, &self.target, &mut observe).unwrap();
        let position = kallitype_lower::pass_names().position(|other| other == pass).expect("there is no such pass");
        let mut after = texts[position + 1].clone();
        if pass == "extract_kernels" {
            after = format!("{}\n{}", after.trim_end(), module.kernels[0]);
        }
        check_snapshot(&format!("passes/{name}"), &texts[position], &after);
    }

    /// Compares the nest, before and after `func` is given `directives`, with the snapshot `name`.
    pub fn check_effect<const N: usize>(self, name: &str, func: &Func, directives: [Directive; N]) {
        let before = self.nest();
        check_snapshot(&format!("nest/{name}"), &before, &self.with(func, directives).nest());
    }
}

pub fn snapshot_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/snapshots/{name}.txt"))
}

pub fn check_snapshot(name: &str, before: &str, after: &str) {
    assert_ne!(before, after, "{name} shows no change");
    let text = format!("# Before\n{}\n\n# After\n{}\n", before.trim_end(), after.trim_end());
    expect_test::expect_file![snapshot_path(name)].assert_eq(&text);
}

//! What programs mean: the rules of `kallitype-lang`, seen through the interpreter.

mod definitions;
mod operations;
mod typing;

use kallitype_interp::{Array, Interpreter};
use kallitype_ir::{Expr, Location, Result, Type, Value};
use kallitype_lang::algorithm::{Func, Input, Pipeline, RDom, Var};
use kallitype_lang::ops::{self, Operand};

#[track_caller]
fn here() -> Location {
    Location::caller()
}

fn int(value: i32) -> Expr {
    Expr::int(Type::I32, value)
}

fn vars<const N: usize>(labels: [&str; N]) -> [Expr; N] {
    labels.map(|label| Var::new(label).expr())
}

fn rdom<const N: usize>(ranges: [(i32, i32); N]) -> (RDom, [Expr; N]) {
    let domain = RDom::new("r", &ranges.map(|(min, extent)| (int(min), int(extent)))).unwrap();
    let variables = std::array::from_fn(|dim| domain.var(dim).unwrap().expr());
    (domain, variables)
}

#[track_caller]
fn define<const N: usize>(func: &Func, site: [&Expr; N], value: impl Into<Operand>) -> Result<()> {
    func.define(&site.map(Expr::clone), &[value.into().expr()], here())
}

fn func<const N: usize>(site: [&Expr; N], value: impl Into<Operand>) -> Result<Func> {
    let func = Func::new("f", here());
    define(&func, site, value).map(|()| func)
}

fn at<const N: usize>(func: &Func, point: [&Expr; N]) -> Expr {
    func.call_one(&point.map(Expr::clone)).unwrap()
}

fn row(ty: Type, values: &[i32]) -> (Input, Array) {
    let array = Array::from_fn(ty, &[(0, values.len() as i32)], |x| Value::int(Type::I32, values[x[0] as usize]));
    (Input::new("row", ty, 1, here()).unwrap(), array)
}

fn realize(func: &Func, inputs: &[(Input, Array)], region: &[(i32, i32)]) -> Result<Vec<Array>> {
    let pipeline = Pipeline::new(std::slice::from_ref(func), &here())?;
    let bind = |interpreter: Interpreter<'_>| {
        inputs.iter().fold(interpreter, |all, (input, array)| all.input(input, array.clone())).realize(region)
    };
    bind(Interpreter::new(&pipeline))
}

/// All values of `func`, one after another.
fn ints(func: &Func, inputs: &[(Input, Array)], region: &[(i32, i32)]) -> Result<Vec<i128>> {
    Ok(realize(func, inputs, region)?.iter().flat_map(Array::values).map(|value| value.as_int()).collect())
}

fn evaluate(expr: Result<Expr>) -> Value {
    realize(&func([], expr.unwrap()).unwrap(), &[], &[]).unwrap()[0].values()[0]
}

fn typed(ty: Type, value: i32) -> Expr {
    ops::cast(ty, value).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(cause), "{message}");
}

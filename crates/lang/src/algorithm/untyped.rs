//! Expressions whose type is not known yet, because they call a Func in its own first definition.
//!
//! ```text
//! f[x] = select(x <= 0, a[0], f[x - 1] + a[x])
//! ```
//!
//! Each operation on `f[x - 1]` is only noted, and stands as a variable. The definition then builds them all: first
//! with the type of the side that makes no call, and again while the result has another type than was assumed.

use std::sync::Arc;

use kallitype_ir::{Error, Expr, Op, Result, Symbol, Type, deep, error};
use rustc_hash::FxHashMap;

use super::symbols::owner_of;
use crate::ops::Operand;

/// Types only widen, and can do so from a narrow integer to a wide float.
const MAX_ROUNDS: usize = 5;

type Build = Box<dyn Fn(Vec<Operand>) -> Result<Expr> + Send + Sync>;

enum Untyped {
    /// The `callee` owns its Func. With no `value`, that must have only one.
    Call {
        callee: Symbol,
        value: Option<usize>,
        coordinates: Vec<Expr>,
    },
    Operation {
        operands: Vec<Operand>,
        build: Build,
        is_select: bool,
    },
}

impl Untyped {
    fn of(operand: &Operand) -> Option<Arc<Self>> {
        let Operand::Expr(expr) = operand else { return None };
        owner_of(expr.as_var()?)
    }

    fn into_expr(self, name: &str) -> Expr {
        Expr::var(Type::HANDLE, &Symbol::unique(name).with_owner(Some(Arc::new(self))))
    }
}

pub fn is_untyped(operand: &Operand) -> bool {
    Untyped::of(operand).is_some()
}

pub(super) fn call(callee: Symbol, value: Option<usize>, coordinates: Vec<Expr>) -> Expr {
    let name = callee.name().to_owned();
    Untyped::Call { callee, value, coordinates }.into_expr(&name)
}

/// Stands for what `build` will make of `operands`, of which some are untyped. Those of a select are conditions and
/// values in turn, and then one more value.
pub fn postpone(
    operands: Vec<Operand>,
    is_select: bool,
    build: impl Fn(Vec<Operand>) -> Result<Expr> + Send + Sync + 'static,
) -> Expr {
    let name = operands.iter().find(|operand| is_untyped(operand)).map(|first| first.expr().to_string());
    Untyped::Operation { operands, build: Box::new(build), is_select }.into_expr(&name.unwrap_or_default())
}

/// Fails if `expr` is untyped, for a use that cannot wait.
pub(crate) fn require_type(expr: &Expr) -> Result<()> {
    expr.as_var().filter(|symbol| owner_of::<Untyped>(symbol).is_some()).map_or(Ok(()), |name| Err(undefined(name)))
}

fn undefined(name: &Symbol) -> Error {
    error!(
        Algorithm,
        "{name} has no definition yet; define it before using it, or declare its type if this is its own definition"
    )
}

/// The `values` of the first definition of `func`, with types.
pub(super) fn settle(func: &Symbol, values: &[Expr]) -> Result<Vec<Expr>> {
    let operands: Vec<Operand> = values.iter().map(Operand::from).collect();
    if !operands.iter().any(is_untyped) {
        return Ok(values.to_vec());
    }
    let mut types = None;
    for _ in 0..MAX_ROUNDS {
        let mut builder = Builder { func, types: types.as_deref(), count: values.len(), built: FxHashMap::default() };
        let built = operands.iter().map(|operand| builder.build(operand)).collect::<Result<Vec<_>>>()?;
        let built: Vec<Expr> = built.iter().map(|value| value.as_ref().unwrap_or(&Operand::Int(0)).expr()).collect();
        let found: Vec<Type> = built.iter().map(Expr::ty).collect();
        if types.as_ref() == Some(&found) {
            return Ok(built);
        }
        types = Some(found);
    }
    Err(error!(Algorithm, "{func} calls itself, and has a wider type than each that it could be given; cast the value"))
}

struct Builder<'a> {
    func: &'a Symbol,
    /// Without them, what depends on a call is left out.
    types: Option<&'a [Type]>,
    /// How many values the Func has.
    count: usize,
    built: FxHashMap<*const Untyped, Option<Operand>>,
}

impl Builder<'_> {
    fn build(&mut self, operand: &Operand) -> Result<Option<Operand>> {
        let Some(untyped) = Untyped::of(operand) else { return Ok(Some(operand.clone())) };
        if let Some(known) = self.built.get(&Arc::as_ptr(&untyped)) {
            return Ok(known.clone());
        }
        let built = match &*untyped {
            Untyped::Call { callee, value, coordinates } => self.call(callee, *value, coordinates)?.map(Operand::Expr),
            Untyped::Operation { operands, build, is_select } => {
                let operands = deep(|| operands.iter().map(|each| self.build(each)).collect::<Result<Vec<_>>>())?;
                match operands.iter().cloned().collect() {
                    Some(all) => Some(Operand::Expr(build(all)?)),
                    None if *is_select => operands.chunks(2).find_map(|case| case[case.len() - 1].clone()),
                    None => None,
                }
            }
        };
        self.built.insert(Arc::as_ptr(&untyped), built.clone());
        Ok(built)
    }

    fn call(&self, callee: &Symbol, value: Option<usize>, coordinates: &[Expr]) -> Result<Option<Expr>> {
        if callee != self.func {
            return Err(undefined(callee));
        }
        let index = value.unwrap_or(0);
        if index >= self.count || value.is_some() != (self.count > 1) {
            let count = self.count;
            return Err(error!(Algorithm, "{callee} is given {count} values, which its call to itself does not fit"));
        }
        let op = Op::Call { callee: callee.clone(), value: index as u32 };
        Ok(self.types.map(|types| Expr::new(types[index], op, coordinates.iter().cloned())))
    }
}

//! `tile_steps` and `record_steps`, which let several time steps be taken on one tile while it is in the cache.
//!
//! `f.tile_steps(t, 8)` makes a recurrence along `t` into an iteration, each of whose turns takes 8 steps. With `last`
//! for the step that consumers use, which the checker finds:
//!
//! ```text
//! steps[x, t] = select(t <= 0, before[x, last + t], f's definition at the time that t stands for, calling steps)
//! f[x, t]     = steps[x, t - last + 8]
//! ```
//!
//! Computed for a tile of `f`, `steps` covers the cone that leads to it. The turns end at `last`, so the first may
//! start too early. It then repeats the first step, which calls nothing.
//!
//! `result.record_steps()` goes the other way, from an iteration to a recurrence that has every step.

use kallitype_ir::{Expr, Interval, Location, Op, Result, Symbol, Traits, Type, deep, error};
use rustc_hash::FxHashMap;

use crate::algorithm::{Body, Func, Iteration, State, Var, indices_in, new_last_step, new_step_index};
use crate::plan::Definition;
use crate::recurrence::{Recurrence, linear, to_int32};

/// The bodies that [`tile`] gives three Funcs.
pub(super) struct Tiled {
    pub own: Body,
    pub steps: Body,
    pub before: Body,
}

/// The names of those Funcs.
pub(super) struct Names<'a> {
    pub own: &'a Symbol,
    pub steps: &'a Symbol,
    pub before: &'a Symbol,
}

pub(super) fn number(value: i64) -> Expr {
    Expr::int(Type::I32, value)
}

pub(super) fn plus(a: &Expr, b: &Expr, factor: i64) -> Expr {
    to_int32(&linear(a).plus_linear(&linear(b), factor))
}

pub(super) fn calls(callee: &Symbol, types: &[Type], at: &[Expr]) -> Vec<Expr> {
    let call = |(ty, value): (&Type, u32)| Expr::new(*ty, Op::Call { callee: callee.clone(), value }, at.to_vec());
    types.iter().zip(0..).map(call).collect()
}

/// A Func's only definition, with its loops in an order that its calls to itself allow.
pub(super) fn pure_body(func: &Symbol, args: &[Symbol], values: Vec<Expr>, location: &Location) -> Result<Body> {
    let types = values.iter().map(Expr::ty).collect();
    let mut definition = Definition::pure(args, values, location);
    if let Some(recurrence) = Recurrence::of(func, &definition)? {
        definition.order_loops(&recurrence.loop_order());
    }
    Ok(Body::new(args.to_vec(), types, vec![definition]))
}

/// `dim` is the dimension of time, and each turn takes `count` steps.
pub(super) fn tile(body: &Body, dim: usize, count: i64, names: &Names<'_>) -> Result<Tiled> {
    let last = &new_last_step();
    let Names { own, steps, before } = *names;
    let var = &body.args[dim];
    let Some(recurrence) = body.definitions.first().map(|pure| Recurrence::of(own, pure)).transpose()?.flatten() else {
        return Err(error!(Schedule, "{own} is no recurrence; call merge_updates or record_steps first"));
    };
    let Definition { site, values, location, .. } = &body.definitions[0];
    if recurrence.order != [dim] || recurrence.is_descending[dim] {
        return Err(error!(Schedule, "every call of {own} to itself must be to a lower {var}"));
    }
    let depth = recurrence.distances.iter().filter_map(|distance| distance[dim]).max().unwrap_or(1);
    let oldest = plus(last, &number(depth - 1), -1);
    let first = Expr::binary(Op::Min, recurrence.reaches[dim].0.limit.as_ref().unwrap_or(&oldest), &oldest);
    let turns = Expr::binary(Op::Div, &plus(&plus(last, &first, -1), &number(count), 1), &number(count));
    let mut region = region_of(&recurrence, dim, body, own)?;
    region[dim] = Interval { min: oldest, max: last.clone() };

    let index = new_step_index();
    let with_time = |time: Expr| [&site[..dim], &[time], &site[dim + 1..]].concat();
    let time = plus(&plus(last, &site[dim], 1), &plus(&index, &turns, -1), count);
    let at_time = FxHashMap::from_iter([(var.clone(), Expr::binary(Op::Max, &time, &first))]);
    let in_tile = |node: Expr| match node.op() {
        Op::Call { callee, value } if callee == own => {
            let back = linear(&node.args()[dim]).plus(&at_time[var], -1).constant;
            let mut at = node.args().to_vec();
            at[dim] = plus(&site[dim], &number(back), 1);
            Expr::new(node.ty(), Op::Call { callee: steps.clone(), value: *value }, at)
        }
        _ => node,
    };
    let is_earlier = Expr::binary(Op::Le, &site[dim], &number(0));
    let earlier = calls(before, &body.types, &with_time(plus(last, &site[dim], 1)));
    let step = |(old, new): (&Expr, &Expr)| Expr::select(&is_earlier, old, &new.substitute(&at_time).rewrite(in_tile));
    let step_values = earlier.iter().zip(values).map(step).collect();

    let own_values = calls(steps, &body.types, &with_time(plus(&plus(&site[dim], last, -1), &number(count), 1)));
    let state = State { before: before.clone(), after: own.clone(), region };
    let index = index.as_var().expect("it was made as a variable").clone();
    let iteration = Iteration { index, count: turns, states: vec![state], running: None };
    let unused = body.types.iter().map(|ty| Expr::new(*ty, Op::Undef, [])).collect();
    Ok(Tiled {
        own: Body { iteration: Some(iteration), ..pure_body(own, &body.args, own_values, location)? },
        steps: pure_body(steps, &body.args, step_values, location)?,
        before: pure_body(before, &body.args, unused, location)?,
    })
}

/// In each dimension but that of time, all that calls can lead to. It is empty where they never move.
fn region_of(recurrence: &Recurrence, time: usize, body: &Body, func: &Symbol) -> Result<Vec<Interval>> {
    let mut region = Vec::new();
    for (dim, (below, above)) in recurrence.reaches.iter().enumerate() {
        if dim != time && [below, above].iter().any(|reach| reach.limit.is_none() && reach.cone.is_some()) {
            let var = &body.args[dim];
            return Err(error!(Schedule, "the calls of {func} to itself have no limit along {var}; clamp them"));
        }
        let min = below.limit.clone().unwrap_or(number(i32::MAX.into()));
        region.push(Interval { min, max: above.limit.clone().unwrap_or(number(i32::MIN.into())) });
    }
    Ok(region)
}

/// The body of `result` once it reads `history`, and then that of `history`, whose last dimension is time.
pub(super) fn record(result: &Func, body: &Body, history: &Symbol) -> Result<(Body, Body)> {
    let name = result.name();
    let Some(Iteration { index, count, states, .. }) = body.iteration.as_ref() else {
        return Err(error!(Schedule, "{name} is not the result of iterate"));
    };
    let ([state], []) = (&states[..], &indices_in(&[count])[..]) else {
        return Err(error!(Schedule, "the iteration must have one state, and a count that is known before it runs"));
    };
    let Definition { site, values: copied, location, .. } = &body.definitions[0];
    let time = Var::new("t");
    let previous = plus(&time.expr(), &number(1), -1);
    let mut inliner = Inliner { before: &state.before, index, history, previous, bodies: FxHashMap::default() };
    let before = Func::of(&state.before).ok_or_else(|| error!(Internal, "{name} has lost its state"))?.body()?;
    let starts = at(&before, &before.definitions[0].values, site);
    let is_start = Expr::binary(Op::Le, &time.expr(), &number(0));
    let mut values = Vec::new();
    for (start, after) in starts.iter().zip(calls(&state.after, &body.types, site)) {
        values.push(Expr::select(&is_start, start, &inliner.inline(&after)?));
    }
    let args = [&body.args[..], &[time.symbol()]].concat();
    let last = calls(history, &body.types, &[copied[0].args(), std::slice::from_ref(count)].concat());
    Ok((pure_body(result.symbol(), &body.args, last, location)?, pure_body(history, &args, values, location)?))
}

/// `values`, which are in terms of the variables of `body`, at `coordinates`.
fn at(body: &Body, values: &[Expr], coordinates: &[Expr]) -> Vec<Expr> {
    let meanings = body.args.iter().cloned().zip(coordinates.iter().cloned()).collect();
    values.iter().map(|value| value.substitute(&meanings)).collect()
}

/// Replaces the Funcs of a step by their definitions.
struct Inliner<'a> {
    before: &'a Symbol,
    index: &'a Symbol,
    history: &'a Symbol,
    /// The time before the step.
    previous: Expr,
    /// The values of each Func so far, if it is part of the step.
    bodies: FxHashMap<Symbol, Option<Vec<Expr>>>,
}

impl Inliner<'_> {
    fn inline(&mut self, expr: &Expr) -> Result<Expr> {
        let mut failure = None;
        let inlined = expr.rewrite(|node| match node.parts() {
            (Op::Var(symbol), _) if symbol == self.index => self.previous.clone(),
            (Op::Call { callee, value }, coordinates) if callee == self.before => {
                let call = Op::Call { callee: self.history.clone(), value: *value };
                Expr::new(node.ty(), call, coordinates.iter().chain([&self.previous]).cloned())
            }
            (Op::Call { callee, value }, coordinates) if let Some(func) = Func::of(callee) => {
                match deep(|| self.values_at(&func, coordinates)) {
                    Ok(values) => values.map_or(node.clone(), |values| values[*value as usize].clone()),
                    Err(error) => {
                        failure.get_or_insert(error);
                        node.clone()
                    }
                }
            }
            _ => node,
        });
        failure.map_or(Ok(inlined), Err)
    }

    /// `None` if no step changes `func`.
    fn values_at(&mut self, func: &Func, coordinates: &[Expr]) -> Result<Option<Vec<Expr>>> {
        let body = func.body()?;
        if !self.bodies.contains_key(func.symbol()) {
            // A Func that calls itself finds this meanwhile.
            self.bodies.insert(func.symbol().clone(), None);
            let mut changes = false;
            let whole = body.callees().into_iter().filter(|_| body.external.is_some() || body.iteration.is_some());
            for callee in whole.filter_map(|callee| Func::of(&callee)) {
                changes |= callee.symbol() == self.before || self.values_at(&callee, &[])?.is_some();
            }
            let inlined = body.exprs().map(|expr| self.inline(expr)).collect::<Result<Vec<_>>>()?;
            if changes || !inlined.iter().eq(body.exprs()) {
                let is_pure =
                    body.definitions.len() == 1 && body.iteration.is_none() && !body.is_recurrence(func.symbol());
                if !is_pure || inlined.iter().any(|expr| expr.has(Traits::EFFECT | Traits::UNDEF)) {
                    return Err(error!(Schedule, "{} is part of the step, but cannot be inlined", func.name()));
                }
                self.bodies.insert(func.symbol().clone(), Some(inlined[body.args.len()..].to_vec()));
            }
        }
        Ok(self.bodies[func.symbol()].as_ref().map(|values| at(&body, values, coordinates)))
    }
}

//! Recurrences: Funcs whose definition calls them at other points.
//!
//! ```text
//! f[x] = select(x <= 0, a[0], f[x - 1] + a[x])
//! ```
//!
//! The selects on coordinates divide the definition into *cases*, of which a point evaluates only its own. It ends if
//! the dimensions have an order in which every call goes back, and if a case's guard stops each at a limit. Here the
//! call goes back along `x`, and its guard `x >= 1` keeps it from going below 0. So to give `f[5]`, a loop computes
//! `f[0]` to `f[5]` in turn.

mod cases;
mod forms;
mod reach;
mod summary;

use kallitype_ir::{Expr, Result, Symbol, Traits, error};

pub(crate) use self::cases::are_disjoint;
pub(crate) use self::forms::{facts, is_uniform, linear, self_calls, to_int32};
pub(crate) use self::reach::limits_of;
use self::reach::{Call, Side};
pub use self::summary::{Case, Cone, Distance, Reach, Recurrence};
use crate::algorithm::calls_in;
use crate::plan::Definition;

impl Recurrence {
    /// That of a pure definition of `func`, if it calls `func`. It is an error if the calls may never end.
    pub fn of(func: &Symbol, definition: &Definition) -> Result<Option<Self>> {
        if !calls_in(&definition.values).contains(func) {
            return Ok(None);
        }
        if definition.values.iter().any(|value| value.has(Traits::UNDEF)) {
            return Err(error!(Algorithm, "{func} calls itself, so none of its values may be undef"));
        }
        let cases = cases::split(func, &definition.values)?;
        let mut calls = Vec::new();
        for case in &cases {
            for call in self_calls(func, &case.values) {
                calls.push(Call::new(&definition.site, call.args(), &case.guard));
            }
        }
        let Order { dims: order, is_descending } = find_order(func, &definition.site, &calls)?;
        let mut reaches = Vec::new();
        for (dim, var) in definition.site.iter().enumerate() {
            let [below, above] = [Side::Below, Side::Above].map(|side| Reach::of(&calls, dim, side, order[0]));
            let Some(both) = below.zip(above) else {
                return Err(error!(
                    Algorithm,
                    "{func} calls itself at a coordinate along {var} that nothing bounds; clamp it, or guard the call \
                     with a select on {var}"
                ));
            };
            reaches.push(both);
        }
        let mut distances: Vec<Distance> = Vec::new();
        for call in &calls {
            let directed =
                |(dim, step): (usize, &Option<i64>)| step.map(|by| if is_descending[dim] { by } else { -by });
            let distance = call.steps.iter().enumerate().map(directed).collect();
            if !distances.contains(&distance) {
                distances.push(distance);
            }
        }
        Ok(Some(Self { cases, distances, order, is_descending, reaches }))
    }

    /// Whether no call moves along a dimension, so that its points are independent.
    pub fn is_independent(&self, dim: usize) -> bool {
        self.distances.iter().all(|distance| distance[dim] == Some(0))
    }

    /// Whether calls lead further out with each step, and no limit stops them.
    pub fn leaves_every_box(&self) -> bool {
        self.reaches
            .iter()
            .flat_map(|(below, above)| [below, above])
            .any(|reach| reach.limit.is_none() && reach.cone.is_some())
    }

    /// The dimensions in an order that their loops can have, innermost first. If they can, they keep their own.
    pub fn loop_order(&self) -> Vec<usize> {
        let mut dims: Vec<usize> = (0..self.reaches.len()).collect();
        let goes_back = |distance: &Distance| distance.iter().rfind(|by| **by != Some(0)) > Some(&Some(0));
        if !self.distances.iter().all(goes_back) {
            dims.retain(|dim| !self.order.contains(dim));
            dims.extend(self.order.iter().rev());
        }
        dims
    }
}

struct Order {
    dims: Vec<usize>,
    is_descending: Vec<bool>,
}

/// Takes the dimension along which the most calls go back and none goes on, until no call is left.
fn find_order(func: &Symbol, site: &[Expr], calls: &[Call]) -> Result<Order> {
    let mut order = Order { dims: Vec::new(), is_descending: vec![false; site.len()] };
    let mut left: Vec<&Call> = calls.iter().collect();
    while !left.is_empty() {
        let ways = (0..site.len()).flat_map(|dim| [(dim, Side::Below), (dim, Side::Above)]);
        let moving = |dim: usize| left.iter().filter(move |call| call.steps[dim] != Some(0));
        let is_steady = |&(dim, side): &(usize, Side)| {
            moving(dim).count() > 0 && moving(dim).all(|call| call.steps[dim].is_some_and(|by| by * side.sign() > 0))
        };
        let is_limited = |&(dim, side): &(usize, Side)| moving(dim).all(|call| call.has_limit(dim, side));
        let mut steady = ways.filter(is_steady);
        let Some((dim, side)) = steady.clone().filter(is_limited).max_by_key(|(dim, _)| moving(*dim).count()) else {
            let why = match steady.next_back() {
                Some((dim, side)) => {
                    let var = &site[dim];
                    let test = if side == Side::Below { format!("{var} <= 0") } else { format!("{var} >= last") };
                    format!("nothing stops its calls along {var}; guard them, as in select({test}, first, ...)")
                }
                None => "its calls do not all go back by constant steps, in any order of its dimensions".into(),
            };
            return Err(error!(Algorithm, "{func} calls itself, and may never end: {why}"));
        };
        order.dims.push(dim);
        order.is_descending[dim] = side == Side::Above;
        left.retain(|call| call.steps[dim] == Some(0));
    }
    if order.dims.is_empty() {
        return Err(error!(Algorithm, "{func} calls itself only where a select never chooses; remove that call"));
    }
    Ok(order)
}

//! Recognises a choice by several keys, in which each breaks the ties of those before it.
//!
//! ```text
//! wins = value > best[1] || (value == best[1] && index < best[0])      ranks by value, greatest first, and then by index
//! ```
//!
//! There are many ways to write that, so the condition is evaluated for each way in which the keys can compare.

use std::cmp::Ordering;

use kallitype_ir::{Expr, Op};

const MAX_VALUES: usize = 5;
const MAX_HEIGHT: u32 = 8;

/// The keys, most important first. A new tuple replaces the old only if it ranks strictly higher.
pub(super) struct Ranking(pub Vec<Key>);

#[derive(Clone, Copy)]
pub(super) struct Key {
    /// Its position in the tuples.
    pub position: usize,
    /// How the winner's compares with the loser's.
    pub winner_is: Ordering,
}

/// How each new value compares with the old one. `None` is for a NaN.
type Outcome = Vec<Option<Ordering>>;

impl Ranking {
    /// The ranking by which `new` beats `old` just where `condition` equals `wins_if`.
    pub fn of(condition: &Expr, wins_if: bool, old: &[Expr], new: &[Expr]) -> Option<Self> {
        if old.len() > MAX_VALUES {
            return None;
        }
        let mut table = Vec::new();
        for outcome in outcomes(old) {
            let wins = evaluate(condition, old, new, &outcome, MAX_HEIGHT)? == wins_if;
            table.push((outcome, wins));
        }
        let mut keys: Vec<Key> = Vec::new();
        // The rows that are left are those in which all the keys so far are tied.
        while table.iter().any(|(_, wins)| *wins) {
            let decides = |key: &Key| {
                let mut untied = table.iter().filter(|(outcome, _)| outcome[key.position] != Some(Ordering::Equal));
                keys.iter().all(|known| known.position != key.position)
                    && untied.all(|(outcome, wins)| *wins == (outcome[key.position] == Some(key.winner_is)))
            };
            let directions =
                |position| [Ordering::Less, Ordering::Greater].map(|winner_is| Key { position, winner_is });
            let key = (0..old.len()).flat_map(directions).find(decides)?;
            table.retain(|(outcome, _)| outcome[key.position] == Some(Ordering::Equal));
            keys.push(key);
        }
        // A NaN in a later key would tie with two values that do not tie with one another.
        let has_total_order = keys.iter().skip(1).all(|key| old[key.position].ty().is_integer());
        (keys.len() > 1 && has_total_order).then_some(Self(keys))
    }

    pub fn wins(&self, new: &[Expr], old: &[Expr]) -> Expr {
        let mut wins: Option<Expr> = None;
        for key in self.0.iter().rev() {
            let [new, old] = [&new[key.position], &old[key.position]];
            let [low, high] = if key.winner_is.is_lt() { [new, old] } else { [old, new] };
            let is_ahead = Expr::binary(Op::Lt, low, high);
            let wins_tie = wins.map(|later| Expr::binary(Op::And, &Expr::binary(Op::Eq, new, old), &later));
            wins = Some(wins_tie.map_or(is_ahead.clone(), |wins_tie| Expr::binary(Op::Or, &is_ahead, &wins_tie)));
        }
        wins.unwrap_or(Expr::bool(false))
    }
}

fn outcomes(values: &[Expr]) -> Vec<Outcome> {
    let mut all = vec![Outcome::new()];
    for value in values {
        let mut orders = vec![Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater)];
        orders.extend(value.ty().is_float().then_some(None));
        all = all.iter().flat_map(|start| orders.iter().map(move |order| [&start[..], &[*order]].concat())).collect();
    }
    all
}

/// There is no value if the condition depends on anything but how new values compare with their old ones.
fn evaluate(condition: &Expr, old: &[Expr], new: &[Expr], outcome: &Outcome, height: u32) -> Option<bool> {
    let inner = |part: &Expr| evaluate(part, old, new, outcome, height.checked_sub(1)?);
    match condition.parts() {
        (Op::Not, [a]) => Some(!inner(a)?),
        (Op::And, [a, b]) => Some(inner(a)? & inner(b)?),
        (Op::Or, [a, b]) => Some(inner(a)? | inner(b)?),
        (Op::Select, [test, a, b]) => inner(if inner(test)? { a } else { b }),
        (op @ (Op::Lt | Op::Le | Op::Eq | Op::Ne), [a, b]) => {
            let position = old.iter().position(|old| old == a || old == b)?;
            let order = match (*a == new[position], *b == new[position]) {
                (true, _) => outcome[position],
                (_, true) => outcome[position].map(Ordering::reverse),
                _ => return None,
            };
            Some(match op {
                Op::Lt => order.is_some_and(Ordering::is_lt),
                Op::Le => order.is_some_and(Ordering::is_le),
                _ => order.is_some_and(Ordering::is_eq) == (*op == Op::Eq),
            })
        }
        _ => None,
    }
}

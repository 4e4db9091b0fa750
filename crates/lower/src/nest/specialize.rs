//! Specialisations: each side of a branch is built with what its condition says assumed.
//!
//! ```text
//! out.specialize(n == 4)    gives    if n == 4 { out[x] = in[4 * x] } else { out[x] = in[n * x] }
//! ```

use std::collections::BTreeMap;

use kallitype_ir::{Expr, Result, Stmt};
use kallitype_lang::plan::Node;

use super::builder::Builder;
use super::built::{Built, Executed};
use crate::prepare::as_condition;

impl Builder<'_> {
    pub(super) fn branch(&mut self, condition: &Expr, then: &[Node], otherwise: &[Node]) -> Result<Built> {
        let condition = self.algorithm.arguments.translate(self.cx, condition);
        let condition = as_condition(&mut self.cx.arith, &condition);
        if let Some(holds) = condition.as_bool() {
            return self.nodes(if holds { then } else { otherwise });
        }
        self.specializations += 1;
        let mark = self.cx.arith.mark();
        self.cx.arith.assume(&condition);
        let first = self.nodes(then)?;
        self.cx.arith.rewind(mark);
        self.cx.arith.assume_not(&condition);
        let second = self.nodes(otherwise)?;
        self.cx.arith.rewind(mark);
        self.specializations -= 1;

        Ok(Built {
            executed: self.either(&condition, [&first.executed, &second.executed]),
            hoisting: [first.hoisting, second.hoisting].concat(),
            body: vec![Stmt::If { condition, then: first.body, otherwise: second.body }],
        })
    }

    /// What a branch executes. Only one side runs, so its tails must not count against the other.
    fn either(&mut self, condition: &Expr, sides: [&[Executed]; 2]) -> Vec<Executed> {
        // An inlined Func with updates runs in any number of places on each side.
        let mut places: BTreeMap<_, [Vec<&Executed>; 2]> = BTreeMap::new();
        for (side, all) in sides.into_iter().enumerate() {
            for each in all {
                places.entry((each.func, each.definition)).or_default()[side].push(each);
            }
        }
        let mut merged = Vec::new();
        for [then, otherwise] in places.into_values() {
            let (Some(last), Some(other_last)) = (then.last(), otherwise.last()) else {
                merged.extend(then.into_iter().chain(otherwise).cloned());
                continue;
            };
            for at in 0..then.len().max(otherwise.len()) {
                let mut executed = Executed::clone(then.get(at).unwrap_or(last));
                for (range, alternative) in
                    executed.ranges.iter_mut().zip(&otherwise.get(at).unwrap_or(other_last).ranges)
                {
                    range.min = self.cx.arith.select(condition, &range.min, &alternative.min);
                    range.max = self.cx.arith.select(condition, &range.max, &alternative.max);
                }
                merged.push(executed);
            }
        }
        merged
    }
}

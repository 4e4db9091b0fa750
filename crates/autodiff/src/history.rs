//! The values that a Func had between its updates.
//!
//! An update overwrites values that its gradient may need. They are not saved; copies of the Func compute them again:
//!
//! ```text
//! f(x) = a(x)                        f_state0(x) = a(x)
//! f(x) = f(x) * f(x)      gives      f_state1(x) = f_state0(x);  f_state1(x) = f_state1(x) * f_state1(x)
//! f(x) = sin(f(x))
//! ```

use kallitype_ir::{Expr, Result, Rewriter, Traits, Type};
use kallitype_lang::algorithm::Func;

use crate::build::{Builder, Store, is_read_of, read, read_all, redirect};
use crate::index::vars;
use crate::stage::Stage;

/// A Func as it is after each of its definitions.
pub struct History<'a> {
    pub func: &'a Func,
    pub stages: &'a [Stage],
    /// The states that have been asked for so far, and all before them.
    states: Vec<Func>,
}

/// One more value for a replayed update to keep. It starts as -1, and becomes `value` whenever `condition` holds.
pub struct Mark {
    pub condition: Expr,
    pub value: Expr,
}

impl<'a> History<'a> {
    pub fn new(func: &'a Func, stages: &'a [Stage]) -> Self {
        Self { func, stages, states: Vec::new() }
    }

    /// A Func with the values that definition `index` leaves.
    pub fn after(&mut self, builder: &mut Builder, index: usize) -> Result<Func> {
        if index + 1 == self.stages.len() {
            return Ok(self.func.clone());
        }
        while self.states.len() <= index {
            let stage = &self.stages[self.states.len()];
            let name = format!("{}_state{}", self.func.name(), self.states.len());
            let state = match self.states.last() {
                Some(earlier) => self.replay(builder, &name, earlier, stage, &[])?,
                None => builder.define(&name, &stage.loops, &stage.stores[0].values)?,
            };
            self.states.push(state);
        }
        Ok(self.states[index].clone())
    }

    /// A Func that does the update `stage` to a copy of `earlier`. It has one more value for each of `marks`.
    pub fn replay(
        &self,
        builder: &mut Builder,
        name: &str,
        earlier: &Func,
        stage: &Stage,
        marks: &[Mark],
    ) -> Result<Func> {
        let space = stage.loops_over(&stage.needed_before);
        let mut initial = read_all(earlier, &vars(&space))?;
        initial.extend(marks.iter().map(|_| Expr::int(Type::I32, -1)));
        let copy = builder.define(name, &space, &initial)?;

        let read_copy = |node: Expr| {
            if is_read_of(&node, self.func) { redirect(&node, &copy, node.args().to_vec()) } else { node }
        };
        let mut to_copy = Rewriter::new(|expr| expr.has(Traits::READ), read_copy);
        let mut update = stage.map(|expr| to_copy.apply(expr));
        for mark in marks {
            let Store { site, values } = &mut update.stores[0];
            let old = read(&copy, values.len(), site)?;
            values.push(Expr::select(&to_copy.apply(&mark.condition), &mark.value, &old));
        }
        // The update may store beyond the part that is right afterwards.
        builder.regions.insert(copy.symbol().clone(), stage.touched.clone());
        builder.update(&copy, &stage.loops, &update.stores, &update.predicate)?;
        builder.regions.insert(copy.symbol().clone(), stage.needed_before.clone());
        Ok(copy)
    }
}

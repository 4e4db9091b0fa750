//! One iteration of a pipeline, from which others with the same step can be made.

use kallitype_arith::Simplifier;
use kallitype_ir::{Expr, Location, Op, Result, Type};
use kallitype_lang::algorithm::{Func, Node, Pipeline, Replacements, Step};
use kallitype_lang::ops::{self, Steps};
use kallitype_lang::schedule::{Directive, LoopLevel};

use crate::build::{allow_autoscheduling, store_whole};

#[derive(Clone, Copy)]
pub struct Repeated<'a> {
    pub pipeline: &'a Pipeline,
    pub step: &'a Step,
    pub location: &'a Location,
}

/// A min and an extent for each dimension.
pub type Bounds = Vec<(Expr, Expr)>;

impl<'a> Repeated<'a> {
    /// The iteration whose first result is the Func at `position`.
    pub fn ending_at(pipeline: &'a Pipeline, position: usize, location: &'a Location) -> Option<Self> {
        let step = pipeline.steps().iter().find(|step| step.results.iter().min() == Some(&position))?;
        Some(Self { pipeline, step, location })
    }

    pub fn befores(&self) -> Vec<Func> {
        self.funcs(&self.step.befores)
    }

    pub fn afters(&self) -> Vec<Func> {
        self.funcs(&self.step.afters)
    }

    fn funcs(&self, positions: &[usize]) -> Vec<Func> {
        positions.iter().map(|position| self.pipeline.funcs()[*position].func.clone()).collect()
    }

    /// The Funcs of the step, producers first.
    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        let funcs = self.pipeline.funcs();
        self.step.funcs.iter().map(|position| &funcs[*position])
    }

    pub fn bounds(&self, state: usize) -> Result<Bounds> {
        let mut arith = Simplifier::new(true);
        let sides = self.step.iteration.states[state].region.iter();
        sides
            .map(|side| Ok((side.min.clone(), arith.simplify(&ops::add(ops::sub(&side.max, &side.min)?, 1)?))))
            .collect()
    }

    /// Each state as it starts, in Funcs that are no part of the iteration.
    pub fn starts(&self) -> Result<Vec<Func>> {
        let start = |before: &Func| {
            let (definition, _) = before.definition(0)?;
            self.define(before.name(), &definition.site, &definition.values)
        };
        self.befores().iter().map(start).collect()
    }

    /// Adds a state to `steps` for each of its own.
    pub fn carry(&self, steps: &mut Steps, starts: &[Func]) -> Result<Vec<Func>> {
        starts.iter().enumerate().map(|(state, start)| steps.carry(start, &self.bounds(state)?)).collect()
    }

    /// Funcs that depend on the step, as they are if it finds `states` and has the number `index`.
    pub fn at(&self, funcs: &[Func], states: &[Func], index: &Expr) -> Result<Vec<Func>> {
        let befores = self.befores().into_iter().map(|before| before.symbol().clone());
        let replacements = Replacements {
            funcs: befores.zip(states.iter().cloned()).collect(),
            variables: [(self.step.iteration.index.clone(), index.clone())].into_iter().collect(),
        };
        replacements.apply(funcs, |original, copy| store_like(original, copy, self.location))
    }

    /// What `count` steps make of `states`, from the step number `first` on.
    pub fn run(&self, states: &[Func], first: &Expr, count: &Expr) -> Result<Vec<Func>> {
        let mut steps = Steps::new(count, self.location.clone())?;
        let states = self.carry(&mut steps, states)?;
        // Bounds inference could not tell that the number stays in range.
        let index = ops::min(ops::add(first, steps.index())?, ops::sub(&self.step.iteration.count, 1)?)?;
        let index = Expr::binary(Op::Max, &index, &Expr::int(Type::I32, 0));
        steps.finish(&self.at(&self.afters(), &states, &index)?, None)
    }

    pub fn define(&self, name: &str, site: &[Expr], values: &[Expr]) -> Result<Func> {
        let func = Func::new(name, self.location.clone());
        func.define(site, values, self.location.clone())?;
        Ok(func)
    }
}

pub fn site_of(func: &Func) -> Result<Vec<Expr>> {
    Ok(func.args()?.iter().map(|arg| arg.expr()).collect())
}

/// Keeps `copy` from being inlined if `original` is, or has updates.
pub fn store_like(original: &Func, copy: &Func, location: &Location) -> Result<()> {
    let is_place =
        |directive: &Directive| matches!(directive, Directive::ComputeAt(level) if *level != LoopLevel::Inlined);
    let is_placed = original.schedule().in_force().iter().any(|applied| is_place(&applied.directive));
    let definitions = copy.body()?.definitions.len();
    if definitions > 1 || definitions == 1 && is_placed {
        store_whole(copy, location)?;
        for update in 1..definitions {
            allow_autoscheduling(copy, update, location)?;
        }
    }
    Ok(())
}

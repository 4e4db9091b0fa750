//! The prepared algorithm, as plain data.

use kallitype_arith::Simplifier;
use kallitype_ir::{Combiner, Expr, Interval, Symbol, Type};
use kallitype_lang::plan::Stage;
use rustc_hash::FxHashMap;

use super::access::{Access, SourceId};
use super::arguments::Arguments;

pub struct Algorithm {
    pub arguments: Arguments,
    pub sources: Vec<Source>,
    /// The source that each buffer belongs to.
    pub owners: FxHashMap<Symbol, SourceId>,
    /// The source that each of the plan's symbols for a Func or an input stands for.
    pub callees: FxHashMap<Symbol, SourceId>,
    /// As in the plan.
    pub iterations: Vec<Iteration>,
}

pub struct Iteration {
    /// The number of the step.
    pub index: Symbol,
    pub count: Expr,
    /// Its own index and those of the iterations around it, outermost first, with all the values that they take.
    pub scope: Vec<(Symbol, Interval)>,
}

/// A Func or an input.
pub struct Source {
    /// What the plan calls it.
    pub name: Symbol,
    pub rank: usize,
    /// One for each value, like `buffers`.
    pub types: Vec<Type>,
    pub buffers: Vec<Symbol>,
    /// For an input or output, the position of its first buffer in `Module::buffers`.
    pub argument: Option<usize>,
    pub definitions: Vec<Definition>,
    /// For an intermediate that starts as `undef`, the boxes that its updates fill before they are read.
    pub first_writes: Vec<WrittenBox>,
}

/// The coordinates of each dimension that an update writes; `None` where it writes all that are needed.
pub type WrittenBox = Vec<Option<Interval>>;

/// Reads are `Op::Element` at the source's own coordinates, until its storage is laid out.
pub struct Definition {
    /// The variables that it loops over, before any split.
    pub iterators: Vec<IterVar>,
    /// The [`Iteration::scope`] of the step that it is part of. Its regions hold for every step.
    pub steps: Vec<(Symbol, Interval)>,
    /// For a recurrence, its cases, each with its guard for a predicate. It then has their reads, and no values.
    pub cases: Vec<Definition>,
    /// How many elements a point stores: one, but for a scatter. Their sites and values are laid end to end.
    pub store_count: usize,
    /// The coordinates written.
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
    /// If not empty, each value is to be combined into the element, not stored.
    pub combiners: Vec<Combiner>,
    pub predicate: Expr,
    /// What `predicate` says of the arguments alone.
    pub case: Expr,
    /// Where this is false a point changes nothing, so it need not be run.
    pub has_effect: Expr,
    /// For each dimension in which an update writes only a few fixed coordinates, those. May be empty if there is none.
    pub patch: Vec<Option<Interval>>,
    pub writes: Access,
    pub reads: Vec<Access>,
    /// The indices that each call must be checked not to overflow.
    pub sums_with_parameters: Vec<Expr>,
}

/// A Var or an RVar of a definition.
#[derive(Clone)]
pub struct IterVar {
    pub symbol: Symbol,
    pub domain: Domain,
}

#[derive(Clone)]
pub enum Domain {
    /// Whatever is needed of this dimension of the Func.
    Pure(usize),
    Reduction(Interval),
}

impl Algorithm {
    pub fn definition_of(&self, stage: &Stage) -> &Definition {
        &self.sources[stage.func.0].definitions[stage.definition]
    }
}

impl Source {
    /// Whether a point is not computed once and for all from other sources, so that computing it again can spoil it.
    pub fn builds_on_itself(&self) -> bool {
        self.definitions.len() > 1 || self.definitions.iter().any(|only| !only.cases.is_empty())
    }

    /// What any of its definitions reads.
    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.definitions.iter().flat_map(|definition| &definition.reads)
    }
}

impl Definition {
    /// One that loops over `iterators` and has nothing else yet.
    pub fn new(func: SourceId, iterators: Vec<IterVar>) -> Self {
        Self {
            iterators,
            steps: Vec::new(),
            cases: Vec::new(),
            store_count: 1,
            site: Vec::new(),
            values: Vec::new(),
            combiners: Vec::new(),
            predicate: Expr::bool(true),
            case: Expr::bool(true),
            has_effect: Expr::bool(true),
            patch: Vec::new(),
            writes: Access::new(func),
            reads: Vec::new(),
            sums_with_parameters: Vec::new(),
        }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.alternatives().iter().flat_map(|each| each.site.iter().chain(&each.values).chain([&each.predicate]))
    }

    /// The definitions of which each point runs one.
    pub fn alternatives(&self) -> &[Self] {
        if self.cases.is_empty() { std::slice::from_ref(self) } else { &self.cases }
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.site.iter_mut().chain(&mut self.values).chain([&mut self.predicate])
    }

    /// What it reads, and then what it writes.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.reads.iter().chain([&self.writes])
    }

    /// Pairs each iterator with its range.
    pub fn scope(&self, ranges: &[Interval]) -> Vec<(Symbol, Interval)> {
        let own = self.iterators.iter().map(|iterator| iterator.symbol.clone()).zip(ranges.iter().cloned());
        self.steps.iter().cloned().chain(own).collect()
    }

    /// Pairs each iterator with the range that it has when the definition covers `region`.
    pub fn scope_covering(&self, arith: &mut Simplifier, region: &[Interval]) -> Vec<(Symbol, Interval)> {
        let mut scope = self.steps.clone();
        for iterator in &self.iterators {
            let range = match &iterator.domain {
                Domain::Pure(dim) => region[*dim].clone(),
                Domain::Reduction(range) => {
                    Interval { min: arith.simplify(&range.min), max: arith.simplify(&range.max) }
                }
            };
            scope.push((iterator.symbol.clone(), range));
        }
        scope
    }

    /// The position of the iterator over a dimension of a pure definition.
    pub fn iterator_of(&self, dim: usize) -> usize {
        self.iterators.iter().position(|iterator| iterator.is_pure_var_of(dim)).expect("each dimension has one")
    }

    pub fn is_pure_in(&self, dim: usize) -> bool {
        self.iterators.iter().any(|iterator| iterator.is_pure_var_of(dim))
    }
}

impl IterVar {
    /// Its range when its definition covers `region`.
    pub fn range_in<'a>(&'a self, region: &'a [Interval]) -> &'a Interval {
        match &self.domain {
            Domain::Pure(dim) => &region[*dim],
            Domain::Reduction(range) => range,
        }
    }

    pub fn pure_dim(&self) -> Option<usize> {
        if let Domain::Pure(dim) = self.domain { Some(dim) } else { None }
    }

    pub fn is_pure_var_of(&self, dim: usize) -> bool {
        self.pure_dim() == Some(dim)
    }

    pub fn reduction_range(&self) -> Option<&Interval> {
        if let Domain::Reduction(range) = &self.domain { Some(range) } else { None }
    }
}

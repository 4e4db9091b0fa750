//! What building part of the tree gives to the levels around it.

use kallitype_ir::{Allocation, Expr, Interval, Stmt};

use crate::prepare::SourceId;

#[derive(Default)]
pub struct Built {
    pub body: Vec<Stmt>,
    pub executed: Vec<Executed>,
    /// Allocations on their way out to the level that they are hoisted to.
    pub hoisting: Vec<Allocation>,
}

/// A definition that runs, and over which points.
#[derive(Clone)]
pub struct Executed {
    pub func: SourceId,
    pub definition: usize,
    /// One for each of its iterators.
    pub ranges: Vec<Interval>,
    /// The case in which it runs at all.
    pub case: Expr,
    /// For each of its `reads`, the case in which the loads are really made.
    pub loads: Vec<Expr>,
    /// Where the definition is a patch, the dimensions in which it runs only if it meets the region, and that.
    pub must_meet: Vec<(usize, Interval)>,
}

impl Executed {
    /// A definition that always runs, and makes all of its `read_count` reads.
    pub fn new(func: SourceId, definition: usize, ranges: Vec<Interval>, read_count: usize) -> Self {
        let always = Expr::bool(true);
        Self { func, definition, ranges, loads: vec![always.clone(); read_count], case: always, must_meet: Vec::new() }
    }
}

impl Built {
    pub fn from_body(body: Vec<Stmt>) -> Self {
        Self { body, ..Self::default() }
    }

    pub fn append(&mut self, other: Built) {
        self.body.extend(other.body);
        self.executed.extend(other.executed);
        self.hoisting.extend(other.hoisting);
    }
}

/// Moves some parts, in order, into the last of them, and gives that.
pub fn merge_parts<'a>(parts: &'a mut [Built], positions: &[usize]) -> Option<&'a mut Built> {
    let mut all = Built::default();
    for position in positions {
        all.append(std::mem::take(&mut parts[*position]));
    }
    let last = &mut parts[*positions.last()?];
    *last = all;
    Some(last)
}

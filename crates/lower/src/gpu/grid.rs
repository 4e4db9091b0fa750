//! The blocks and threads of one kernel.

use kallitype_ir::{DeviceApi, Expr, GpuAxis, Loop, LoopKind, Partition, Stmt, Symbol, Traits, deep};

use crate::walk::is_or_contains;

pub const AXES: [GpuAxis; 3] = [GpuAxis::X, GpuAxis::Y, GpuAxis::Z];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Block,
    Thread,
}

/// The blocks of a grid, or the threads of a block.
pub struct Axes {
    pub ids: [Symbol; 3],
    pub extents: [Expr; 3],
    /// How many axes, from x on, some loop runs along.
    pub used: usize,
}

/// Block ids are newer than all variables of the host, thread ids newer again, and other variables of the kernel newest.
pub struct Grid {
    pub label: String,
    pub api: DeviceApi,
    /// For each axis, the host's variable for the part of the grid that it launches, if it launches parts.
    pub waves: [Symbol; 3],
    pub blocks: Axes,
    pub threads: Axes,
    pub has_lanes: bool,
    /// Whether the threads that no boundary affects may get code of their own.
    pub partition: Partition,
}

/// One of the six directions in which a GPU loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct GridAxis {
    pub level: Level,
    pub axis: usize,
}

pub fn grid_axis_of(stmt: &Stmt) -> Option<GridAxis> {
    let Stmt::For(nest) = stmt else { return None };
    match nest.kind {
        LoopKind::GpuBlock(_, axis) => Some(GridAxis { level: Level::Block, axis: axis as usize }),
        LoopKind::GpuThread(axis) => Some(GridAxis { level: Level::Thread, axis: axis as usize }),
        LoopKind::GpuLane => Some(GridAxis { level: Level::Thread, axis: 0 }),
        _ => None,
    }
}

/// The axis of a statement, if it is a loop of this level.
pub fn axis_at(stmt: &Stmt, level: Level) -> Option<usize> {
    grid_axis_of(stmt).filter(|found| found.level == level).map(|found| found.axis)
}

/// How deeply loops of a level nest in `body`.
pub fn depth(body: &[Stmt], level: Level) -> usize {
    let mut deepest = 0;
    for stmt in body {
        let own = usize::from(axis_at(stmt, level).is_some());
        for inner in stmt.bodies() {
            deepest = deepest.max(own + deep(|| depth(inner, level)));
        }
    }
    deepest
}

pub fn has_loops(stmt: &Stmt, level: Level) -> bool {
    is_or_contains(stmt, |inner| axis_at(inner, level).is_some())
}

impl Grid {
    pub fn axes(&self, level: Level) -> &Axes {
        if level == Level::Block { &self.blocks } else { &self.threads }
    }

    pub fn loop_along(&self, level: Level, axis: usize, end: Expr, body: Vec<Stmt>) -> Loop {
        let kind = if level == Level::Block {
            LoopKind::GpuBlock(self.api, AXES[axis])
        } else {
            LoopKind::GpuThread(AXES[axis])
        };
        Loop { partition: self.partition, ..Loop::new(&self.axes(level).ids[axis], &Expr::index(0), &end, kind, body) }
    }

    /// `body` inside a loop along each axis of a level.
    pub fn nest(&self, level: Level, extents: &[Expr; 3], mut body: Vec<Stmt>) -> Vec<Stmt> {
        for (axis, extent) in extents.iter().enumerate() {
            body = vec![Stmt::For(self.loop_along(level, axis, extent.clone(), body))];
        }
        body
    }

    /// Whether `expr` has one value throughout a block.
    pub fn is_fixed_in_block(&self, expr: &Expr) -> bool {
        expr.newest() <= self.blocks.ids[0].id() && !expr.has(Traits::READ)
    }
}

/// Whether a statement cannot join those before it under one condition that only some threads meet.
pub fn ends_run(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Allocate(_) | Stmt::Free(_)) || has_loops(stmt, Level::Thread)
}

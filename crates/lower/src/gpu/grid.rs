//! The blocks and threads of one kernel.

use kallitype_ir::{DeviceApi, Expr, GpuAxis, Loop, LoopKind, Stmt, Symbol, Traits, deep};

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
}

/// The level and axis of a GPU loop.
pub fn place(stmt: &Stmt) -> Option<(Level, usize)> {
    match stmt {
        Stmt::For(Loop { kind: LoopKind::GpuBlock(_, axis), .. }) => Some((Level::Block, *axis as usize)),
        Stmt::For(Loop { kind: LoopKind::GpuThread(axis), .. }) => Some((Level::Thread, *axis as usize)),
        Stmt::For(Loop { kind: LoopKind::GpuLane, .. }) => Some((Level::Thread, 0)),
        _ => None,
    }
}

/// How deeply loops of a level nest in `body`.
pub fn depth(body: &[Stmt], level: Level) -> usize {
    let of = |stmt: &Stmt| {
        let inside = stmt.bodies().map(|inner| deep(|| depth(inner, level))).max().unwrap_or(0);
        inside + usize::from(place(stmt).is_some_and(|(found, _)| found == level))
    };
    body.iter().map(of).max().unwrap_or(0)
}

pub fn has_loops(stmt: &Stmt, level: Level) -> bool {
    is_or_contains(stmt, |stmt| place(stmt).is_some_and(|(found, _)| found == level))
}

impl Grid {
    pub fn axes(&self, level: Level) -> &Axes {
        if level == Level::Block { &self.blocks } else { &self.threads }
    }

    pub fn repeat(&self, level: Level, axis: usize, end: Expr, body: Vec<Stmt>) -> Stmt {
        let kind = if level == Level::Block {
            LoopKind::GpuBlock(self.api, AXES[axis])
        } else {
            LoopKind::GpuThread(AXES[axis])
        };
        Stmt::For(Loop::new(&self.axes(level).ids[axis], &Expr::index(0), &end, kind, body))
    }

    /// `body` inside a loop along each axis of a level.
    pub fn nest(&self, level: Level, extents: &[Expr; 3], mut body: Vec<Stmt>) -> Vec<Stmt> {
        for (axis, extent) in extents.iter().enumerate() {
            body = vec![self.repeat(level, axis, extent.clone(), body)];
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

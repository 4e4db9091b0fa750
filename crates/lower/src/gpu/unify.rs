//! Gives all the block and thread loops of one kernel the same six variables, and finds how large its grid and its
//! blocks must be.
//!
//! Axes are numbered from the innermost loop outwards. Code that lacks a loop along some axis gets one of extent
//! one, so that afterwards every store is inside a thread loop for each axis that the kernel has. Bindings that read
//! no memory are inlined, and the extents of allocations become bounds that hold throughout the kernel.

use kallitype_arith::{add, sub};
use kallitype_ir::{
    Allocation, DeviceApi, Expr, Interval, Loop, LoopKind, Memory, Op, Partition, RemarkKind, Result, Stmt, Symbol,
    Traits, deep, error,
};
use rustc_hash::FxHashMap;

use super::failures::skip_rest_on_failure;
use super::grid::{AXES, Axes, Grid, Level, axis_at, depth, ends_run, grid_axis_of, has_loops};
use super::survey::Survey;
use crate::context::Context;
use crate::exprs::{index_var, loop_range};
use crate::remarks::Explanation;
use crate::walk::{any_expr, any_stmt, is_gpu_loop, is_or_contains, map_own_exprs};

/// A constant bound is taken in place of a size that is known at launch if it wastes no more than this.
const SMALL_EXTENT: i64 = 64;
const MOST_THREADS: i64 = 1024;
const MOST_SHARED_BYTES: i64 = 48 << 10;

/// Rewrites `body`, which is one outermost block loop. `survey` must have been made for it.
pub fn unify_loops(
    cx: &mut Context,
    label: String,
    api: DeviceApi,
    survey: &mut Survey,
    body: &mut Vec<Stmt>,
) -> Result<Grid> {
    let [wave_z, wave_y, wave_x] = ["z", "y", "x"].map(|axis| cx.symbols.fresh(&format!("wave_{axis}")));
    let waves = [wave_x, wave_y, wave_z];
    let blocks = new_axes(cx, &label, Level::Block, body)?;
    let threads = new_axes(cx, &label, Level::Thread, body)?;
    let has_lanes = any_stmt(body, |stmt| matches!(stmt, Stmt::For(Loop { kind: LoopKind::GpuLane, .. })));
    let is_asked = |policy: &Partition| {
        any_stmt(body, |stmt| is_gpu_loop(stmt) && matches!(stmt, Stmt::For(nest) if nest.partition == *policy))
    };
    let partition = [Partition::Never, Partition::Always].into_iter().find(is_asked).unwrap_or_default();
    let mut mapper = Mapper {
        cx,
        survey,
        grid: Grid { label, api, waves, blocks, threads, has_lanes, partition },
        loops: Vec::new(),
        local: FxHashMap::default(),
    };
    *body = mapper.list(std::mem::take(body))?;
    let Mapper { mut grid, local, .. } = mapper;
    let stores_outside = |stmt: &Stmt| matches!(stmt, Stmt::Store(store) if !local.contains_key(&store.buffer));
    let leaves_kernel = |stmt: &Stmt| is_or_contains(stmt, stores_outside);
    grid.fill_in(body, Level::Block, grid.blocks.used, &leaves_kernel);
    grid.fill_in(body, Level::Thread, grid.threads.used, &|_| true);
    for extent in grid.blocks.extents.iter_mut().chain(&mut grid.threads.extents) {
        *extent = cx.arith.simplify(extent);
    }
    Ok(grid)
}

/// The variables of one level, with the least extents that it can have.
fn new_axes(cx: &mut Context, label: &str, level: Level, body: &[Stmt]) -> Result<Axes> {
    let name = if level == Level::Block { "block" } else { "thread" };
    let used = depth(body, level);
    if used > AXES.len() {
        return Err(error!(Schedule, "{label} nests {used} GPU {name} loops, but a GPU has 3; fuse some"));
    }
    // An empty outermost loop leaves nothing to run. Any other may be beside code that lacks it.
    let least_extent = |axis: usize| Expr::index(i64::from(level == Level::Thread || axis + 1 != used));
    let [z, y, x] = ["z", "y", "x"].map(|axis| cx.symbols.fresh(&format!("{name}_{axis}")));
    Ok(Axes { ids: [x, y, z], extents: [0, 1, 2].map(least_extent), used })
}

impl Grid {
    /// Puts loops of extent one around what `needs` them and lacks any of the innermost `missing` axes.
    fn fill_in(&self, body: &mut Vec<Stmt>, level: Level, missing: usize, needs: &impl Fn(&Stmt) -> bool) {
        let wrap = |body, axes: std::ops::Range<usize>| {
            axes.fold(body, |body, axis| vec![Stmt::For(self.loop_along(level, axis, Expr::index(1), body))])
        };
        if missing == 0 {
            return;
        }
        let mut run = Vec::new();
        let mut rest = std::mem::take(body).into_iter();
        while let Some(mut stmt) = rest.next() {
            let nests = has_loops(&stmt, level);
            let stays_outside = match &stmt {
                Stmt::Let(symbol, _) => level == Level::Block || !is_used_only_in_run(symbol, rest.as_slice()),
                Stmt::Allocate(_) | Stmt::Free(_) => true,
                _ => nests || !needs(&stmt),
            };
            if !stays_outside {
                run.push(stmt);
                continue;
            }
            if !run.is_empty() {
                body.extend(wrap(std::mem::take(&mut run), 0..missing));
            }
            let axis = axis_at(&stmt, level);
            for inner in stmt.bodies_mut().filter(|_| nests) {
                deep(|| self.fill_in(inner, level, axis.unwrap_or(missing), needs));
            }
            body.extend(wrap(vec![stmt], axis.map_or(0..0, |axis| axis + 1..missing)));
        }
        if !run.is_empty() {
            body.extend(wrap(run, 0..missing));
        }
    }
}

/// Whether the statements that use a binding follow it with no allocation or thread loop in between.
fn is_used_only_in_run(symbol: &Symbol, rest: &[Stmt]) -> bool {
    let end = rest.iter().position(ends_run).unwrap_or(rest.len());
    !any_expr(&rest[end..], |expr| expr.mentions(symbol))
}

struct Mapper<'a> {
    cx: &'a mut Context,
    survey: &'a mut Survey,
    grid: Grid,
    /// The enclosing loops of the kernel, outermost first.
    loops: Vec<(Symbol, Interval)>,
    /// The kernel's own buffers, each with the number of block loops around its allocation.
    local: FxHashMap<Symbol, usize>,
}

impl Mapper<'_> {
    fn list(&mut self, body: Vec<Stmt>) -> Result<Vec<Stmt>> {
        let mark = self.cx.arith.mark();
        let mut out = Vec::new();
        for mut stmt in body {
            map_own_exprs(&mut stmt, |expr| self.cx.arith.simplify(expr));
            match stmt {
                Stmt::Let(symbol, value) if value.has(Traits::READ) => {
                    let renamed = self.cx.symbols.fresh(symbol.name());
                    self.cx.arith.assume_equal(&Expr::var(value.ty(), &symbol), &Expr::var(value.ty(), &renamed));
                    out.push(Stmt::Let(renamed, value));
                }
                Stmt::Let(symbol, value) => self.cx.arith.assume_equal(&Expr::var(value.ty(), &symbol), &value),
                Stmt::For(_) => out.push(deep(|| self.map_loop(stmt))?),
                Stmt::If { condition, then, otherwise } => {
                    let outside = self.cx.arith.mark();
                    self.cx.arith.assume(&condition);
                    let then = deep(|| self.list(then))?;
                    self.cx.arith.rewind(outside);
                    self.cx.arith.assume_not(&condition);
                    let otherwise = deep(|| self.list(otherwise))?;
                    self.cx.arith.rewind(outside);
                    out.push(Stmt::If { condition, then, otherwise });
                }
                Stmt::Allocate(allocation) => out.push(Stmt::Allocate(self.with_bounded_extents(allocation))),
                Stmt::Store(store) => {
                    self.refuse_inner_blocks(&store.buffer)?;
                    out.push(Stmt::Store(store));
                }
                // A GPU hides latency with other threads.
                Stmt::Prefetch { .. } => {}
                other => out.push(other),
            }
        }
        self.cx.arith.rewind(mark);
        Ok(skip_rest_on_failure(out))
    }

    fn block_loops(&self) -> usize {
        self.loops.iter().filter(|(var, _)| self.grid.blocks.ids.contains(var)).count()
    }

    fn refuse_inner_blocks(&self, buffer: &Symbol) -> Result<()> {
        if self.local.get(buffer).is_none_or(|blocks_around| *blocks_around >= self.block_loops()) {
            return Ok(());
        }
        let error = error!(
            Schedule,
            "{buffer} has GPU block loops inside those of {}, but blocks cannot wait for one another; use \
             gpu_threads, or compute it outside the block loops",
            self.grid.label
        );
        Err(self.cx.funcs.blame(buffer, error))
    }

    fn map_loop(&mut self, stmt: Stmt) -> Result<Stmt> {
        let level = grid_axis_of(&stmt).map(|found| found.level);
        let Stmt::For(mut nest) = stmt else { return Ok(stmt) };
        let label = &self.grid.label;
        let var = &nest.var;
        if nest.kind == LoopKind::Vectorized && any_stmt(&nest.body, is_gpu_loop) {
            return Err(error!(Schedule, "{label} has a GPU loop inside the vectorized loop {var}; reorder them"));
        }
        if matches!(nest.kind, LoopKind::GpuBlock(api, _) if api != self.grid.api) {
            return Err(error!(
                Schedule,
                "the loop {var} is on another device API than the blocks of {label} around it"
            ));
        }
        let old_var = index_var(var);
        let mut start = Expr::index(0);
        match level {
            Some(level) => {
                start = nest.begin.clone();
                nest = self.along_grid(level, nest);
            }
            None => self.make_local(&mut nest),
        }
        let mark = self.cx.arith.mark();
        self.cx.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        let new_var = self.cx.arith.simplify(&index_var(&nest.var));
        self.cx.arith.assume_equal(&old_var, &add(&new_var, &start));
        self.loops.push((nest.var.clone(), loop_range(&nest.begin, &nest.end)));
        nest.body = self.list(nest.body)?;
        self.loops.pop();
        self.cx.arith.rewind(mark);
        Ok(Stmt::For(nest))
    }

    /// A block or thread loop as one from zero over the grid's own variable. The grid grows to hold it.
    fn along_grid(&mut self, level: Level, nest: Loop) -> Loop {
        let axis = depth(&nest.body, level);
        let extent = sub(&nest.end, &nest.begin);
        let most = match level {
            Level::Block => self.upper_bound(&extent),
            Level::Thread => self.constant_or_upper_bound(&extent, MOST_THREADS),
        };
        let axes = if level == Level::Block { &mut self.grid.blocks } else { &mut self.grid.threads };
        // What is known here need not hold of the other loops along the axis.
        axes.extents[axis] = Expr::binary(Op::Max, &axes.extents[axis], &most);
        self.grid.loop_along(level, axis, extent, nest.body)
    }

    /// Makes any other loop one that a thread runs by itself, with a variable that is newer than the grid's.
    fn make_local(&mut self, nest: &mut Loop) {
        nest.outer_var = Some(self.cx.symbols.fresh("side"));
        let renamed = self.cx.symbols.fresh(nest.var.name());
        self.cx.remarks.rename_loop(&nest.var, &renamed);
        nest.var = renamed;
        if nest.kind == LoopKind::Parallel {
            let explanation = Explanation::new(
                format!("{} is inside the GPU kernel of {}", nest.var, self.grid.label),
                "use gpu_threads, or compute it outside the block loops",
            );
            self.cx.remarks.add_at_directive(RemarkKind::NotParallel, &nest.var, explanation);
            nest.kind = LoopKind::Serial;
        }
    }

    /// A bound on `extent` that the host can work out.
    fn upper_bound(&mut self, extent: &Expr) -> Expr {
        let shared_loops = self.loops.iter().take_while(|(var, _)| !self.grid.threads.ids.contains(var)).count();
        self.survey.upper_bound(self.cx, extent, &self.loops, shared_loops)
    }

    fn constant_or_upper_bound(&mut self, extent: &Expr, limit: i64) -> Expr {
        let known_at_launch = extent.newest() < self.grid.blocks.ids[2].id();
        let limit = if known_at_launch { limit.min(SMALL_EXTENT) } else { limit };
        let constant = self.cx.arith.constant_max(extent).filter(|most| *most <= limit);
        constant.map_or_else(|| self.upper_bound(extent), Expr::index)
    }

    /// The allocation with extents that hold throughout the kernel.
    fn with_bounded_extents(&mut self, allocation: Allocation) -> Allocation {
        self.local.insert(allocation.buffer.clone(), self.block_loops());
        // The loops that fill it give its size.
        if allocation.memory == Memory::GpuFragment {
            return allocation;
        }
        let constants: Option<Vec<_>> =
            allocation.extents.iter().map(|extent| self.cx.arith.constant_max(extent)).collect();
        let bytes = |extents: &[i64]| extents.iter().fold(allocation.ty.bytes() as i64, |a, b| a.saturating_mul(*b));
        let extents = match constants.filter(|extents| bytes(extents) <= MOST_SHARED_BYTES) {
            Some(extents) => extents.into_iter().map(|extent| Expr::index(extent.max(1))).collect(),
            None => {
                let bounds = allocation.extents.iter().map(|extent| self.constant_or_upper_bound(extent, SMALL_EXTENT));
                let at_least_one = |bound: Expr| Expr::binary(Op::Max, &bound, &Expr::index(1));
                bounds.map(at_least_one).map(|bound| bound.fold().unwrap_or(bound)).collect()
            }
        };
        Allocation { extents, ..allocation }
    }
}

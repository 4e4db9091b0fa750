//! The directives for the loops of one stage that have a form of their own in Rust. `table` has the rest.

use kallitype_lang::schedule::{Cut, Directive, LoopLevel, LoopVar};

use super::{Align, Loop, Partition, Source, Stage};
use crate::{Expr, Func, Loops, Result};

pub(super) fn name(var: impl Into<Loop>) -> Result<LoopVar> {
    var.into().0
}

pub(super) fn names(vars: impl Loops) -> Result<Vec<LoopVar>> {
    vars.into_list().into_iter().map(name).collect()
}

/// The loop `var` of an update of `func`, or of its pure definition.
pub(super) fn level(func: &Func, update: Option<usize>, var: impl Into<Loop>) -> Result<LoopLevel> {
    let definition = Some(update.map_or(0, |index| index.saturating_add(1)));
    Ok(LoopLevel::At { func: func.0.clone()?.symbol().with_owner(None), var: name(var)?, definition })
}

/// Each outer loop keeps the name of the loop that it comes from.
fn cuts<const N: usize>(
    vars: [impl Into<Loop>; N],
    inner: [impl Into<Loop>; N],
    size: [impl Into<Expr>; N],
) -> Result<Vec<Cut>> {
    let parts = names(vars)?.into_iter().zip(names(inner)?).zip(size);
    parts.map(|((old, inner), size)| Ok(Cut { outer: old.clone(), old, inner, factor: size.into().ir()? })).collect()
}

macro_rules! loop_kinds {
    ($($(#[$doc:meta])+ $whole:ident, $(#[$by_doc:meta])+ $by:ident => $Directive:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $whole(&mut self, var: impl Into<Loop>) -> &mut Self {
            self.give(|| Ok(Directive::$Directive { var: name(var)?, factor: None, tail: None }))
        }

        $(#[$by_doc])+
        #[track_caller]
        pub fn $by(&mut self, var: impl Into<Loop>, factor: impl Into<Expr>) -> &mut Self {
            let tail = self.tail;
            self.give(|| Ok(Directive::$Directive { var: name(var)?, factor: Some(factor.into().ir()?), tail }))
        }
    )+};
}

/// Loops.
impl Stage<'_> {
    /// Makes `vars` loop over tiles of this `size`, and `inner` over the points of a tile.
    ///
    /// ```
    /// # use kallitype::*;
    /// let [x, y, xi, yi, tile] = vars(["x", "y", "xi", "yi", "tile"]);
    /// let out = Func::new("out", [x, y], x * y);
    /// let pipeline = Pipeline::new([&out])?;
    /// let mut schedule = Schedule::new(&pipeline);
    /// schedule.of(&out).tile([x, y], [xi, yi], [64, 16]).fuse(x, y, tile).parallel(tile).vectorize_by(xi, 8);
    /// # pipeline.compile(&schedule, &Target::host())?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tile<const N: usize>(
        &mut self,
        vars: [impl Into<Loop>; N],
        inner: [impl Into<Loop>; N],
        size: [impl Into<Expr>; N],
    ) -> &mut Self {
        let tail = self.tail;
        self.give(|| Ok(Directive::Tile { cuts: cuts(vars, inner, size)?, tail }))
    }

    /// Puts loops in this order, innermost first. The others stay where they are.
    #[track_caller]
    pub fn reorder(&mut self, vars: impl Loops) -> &mut Self {
        self.give(|| names(vars).map(Directive::Reorder))
    }

    loop_kinds! {
        /// Runs the iterations of a loop on all cores.
        parallel,
        /// As [`parallel`](Self::parallel), with `factor` iterations in each task.
        parallel_by => Parallel;
        /// Runs a loop of constant extent as one vector.
        vectorize,
        /// Runs a loop as vectors of `factor` lanes. `var` then names the loop over the vectors.
        vectorize_by => Vectorize;
        /// Writes out each iteration of a loop of constant extent.
        unroll,
        /// Writes out `factor` iterations at a time. `var` then names the loop around them.
        unroll_by => Unroll;
    }

    /// As [`partition`](Self::partition), for every loop of the stage.
    #[track_caller]
    pub fn partition_all(&mut self, policy: Partition) -> &mut Self {
        self.give(|| Ok(Directive::PartitionAll(policy.ir())))
    }

    /// In each iteration of `at`, fetches what will be read of `source` when the loop `from` is `offset` further on.
    #[track_caller]
    pub fn prefetch(
        &mut self,
        source: impl Into<Source>,
        at: impl Into<Loop>,
        from: impl Into<Loop>,
        offset: impl Into<Expr>,
    ) -> &mut Self {
        self.give(|| {
            let source = source.into().0?.symbol().clone();
            let offset = offset.into().ir()?;
            Ok(Directive::Prefetch { source, at: name(at)?, from: name(from)?, offset })
        })
    }

    /// Hints that the stage reads each value of `source` only once, so that it need not stay in the caches.
    #[track_caller]
    pub fn stream_loads(&mut self, source: impl Into<Source>) -> &mut Self {
        self.give(|| Ok(Directive::StreamLoads(vec![source.into().0?.symbol().clone()])))
    }

    /// Shares loops with a stage of `other`, from the outermost down to `var`. `update` is `None` for its pure one.
    #[track_caller]
    pub fn compute_with(
        &mut self,
        other: &Func,
        update: Option<usize>,
        var: impl Into<Loop>,
        align: Align,
    ) -> &mut Self {
        self.give(|| {
            Ok(Directive::ComputeWith { level: level(other, update, var)?, align: vec![(None, align.lang())] })
        })
    }

    /// As [`compute_with`](Self::compute_with), with an alignment for each loop listed and [`Align::Auto`] for the rest.
    #[track_caller]
    pub fn compute_with_each(
        &mut self,
        other: &Func,
        update: Option<usize>,
        var: impl Into<Loop>,
        aligns: impl IntoIterator<Item = (impl Into<Loop>, Align)>,
    ) -> &mut Self {
        let align = aligns.into_iter().map(|(var, align)| Ok((Some(name(var)?), align.lang())));
        self.give(|| {
            Ok(Directive::ComputeWith { level: level(other, update, var)?, align: align.collect::<Result<_>>()? })
        })
    }

    /// Lets reduction loops of this update be parallel or vectorised. It must be associative and commutative.
    #[track_caller]
    pub fn atomic(&mut self) -> &mut Self {
        self.give(|| Ok(Directive::Atomic { trusted: false }))
    }

    /// As [`atomic`](Self::atomic), for an update that the compiler cannot show to be associative and commutative.
    ///
    /// # Safety
    /// It is both.
    #[track_caller]
    pub unsafe fn atomic_unchecked(&mut self) -> &mut Self {
        self.give(|| Ok(Directive::Atomic { trusted: true }))
    }

    /// Lets reduction loops be parallel or vectorised where the compiler cannot show that to be safe.
    ///
    /// # Safety
    /// No iteration that runs at once with another writes an element that the other reads or writes.
    #[track_caller]
    pub unsafe fn allow_race_conditions(&mut self) -> &mut Self {
        self.give(|| Ok(Directive::AllowRaceConditions))
    }

    /// Says that this update is meant to have no directives, so that there is no warning about it.
    #[track_caller]
    pub fn unscheduled(&mut self) -> &mut Self {
        self.give(|| Ok(Directive::Unscheduled))
    }
}

/// GPUs. Lists of loops have up to three, innermost first.
impl Stage<'_> {
    /// As [`tile`](Self::tile), with a GPU block for each tile and a thread for each point.
    #[track_caller]
    pub fn gpu_tile<const N: usize>(
        &mut self,
        vars: [impl Into<Loop>; N],
        threads: [impl Into<Loop>; N],
        size: [impl Into<Expr>; N],
    ) -> &mut Self {
        let tail = self.tail;
        let api = self.device_api;
        self.give(|| Ok(Directive::GpuTile { cuts: cuts(vars, threads, size)?, tail, api }))
    }

    /// Runs each iteration of these loops as a block.
    #[track_caller]
    pub fn gpu_blocks(&mut self, vars: impl Loops) -> &mut Self {
        let api = self.device_api;
        self.give(|| Ok(Directive::Gpu { blocks: names(vars)?, threads: Vec::new(), api }))
    }

    /// Runs each iteration of these loops as a thread of the block around them.
    #[track_caller]
    pub fn gpu_threads(&mut self, vars: impl Loops) -> &mut Self {
        let api = self.device_api;
        self.give(|| Ok(Directive::Gpu { blocks: Vec::new(), threads: names(vars)?, api }))
    }
}

//! Random schedules: the loops of one stage.

use kallitype_ir::{Expr, Location, Partition, Result};
use kallitype_lang::algorithm::{Func, RVar, Var};
use kallitype_lang::ops;
use kallitype_lang::schedule::{Cut, Directive, LoopLevel, LoopVar, Producer, Schedules, StagePath, Tail};

use crate::choices::Source;
use crate::expression::int;
use crate::placement::Scheduler;

/// The product of the factors that one stage may be split by.
const MAX_TILE_POINTS: i32 = 96;

/// A stage, and its loops at the moment.
struct Stage<'a> {
    func: &'a Func,
    path: &'a StagePath,
    /// Innermost first.
    loops: Vec<LoopVar>,
}

impl Stage<'_> {
    /// Seldom `Var::outermost`.
    fn any(&self, source: &mut Source) -> LoopVar {
        let own: Vec<_> = self.loops.iter().filter(|var| **var != LoopVar::outermost()).cloned().collect();
        if own.is_empty() || source.chance(2) { source.pick(&self.loops) } else { source.pick(&own) }
    }

    /// Usually the innermost loop.
    fn inner(&self, source: &mut Source) -> LoopVar {
        if source.chance(45) { self.any(source) } else { self.loops[0].clone() }
    }

    fn unused(&self, stem: &str, reduction: bool) -> LoopVar {
        let mut name = stem.replace(['$', '_'], "");
        while self.loops.iter().any(|var| var.symbol.name() == name) {
            name.push('2');
        }
        if reduction { RVar::named(&name).into() } else { Var::named(&name).into() }
    }

    fn cut(&self, old: LoopVar, factor: Expr) -> Cut {
        Cut { inner: self.unused(&format!("{}i", old.symbol), old.reduction), outer: old.clone(), old, factor }
    }
}

fn tail(source: &mut Source) -> Option<Tail> {
    source.pick_weighted(&[
        (12, None),
        (5, Some(Tail::GuardWithIf)),
        (3, Some(Tail::RoundUp)),
        (2, Some(Tail::ShiftInwards)),
        (1, Some(Tail::Predicate)),
        (1, Some(Tail::PredicateLoads)),
        (1, Some(Tail::PredicateStores)),
        (1, Some(Tail::ShiftInwardsAndBlend)),
        (1, Some(Tail::RoundUpAndBlend)),
    ])
}

/// What can be done to the loops of a stage.
#[derive(Clone, Copy)]
enum Step {
    Split,
    Vectorize,
    Unroll,
    Parallel,
    Reorder,
    Tile,
    Fuse,
    Rename,
    Partition,
    Prefetch,
    Stream,
    Specialize,
    Rfactor,
}

impl Scheduler<'_> {
    /// Schedules a stage of a Func that is computed at `level`.
    pub fn stage(&mut self, source: &mut Source, func: &Func, path: &StagePath, level: &LoopLevel) -> Result<()> {
        self.tile_budget = MAX_TILE_POINTS;
        source.try_several(0..=4, |source| self.step(source, func, path, level))?;
        if self.target.default_gpu_api().is_some() && source.chance(75) {
            let stage = Stage { func, path, loops: self.loops(func, path)? };
            source.part(|source| self.gpu(source, &stage, level))?;
            source.try_several(0..=1, |source| self.step(source, func, path, level))?;
        }
        Ok(())
    }

    /// Whether the code may grow by this factor.
    fn afford(&mut self, factor: i32) -> bool {
        let affordable = self.code_budget >= factor;
        if affordable {
            self.code_budget /= factor;
        }
        affordable
    }

    fn size(&mut self, source: &mut Source, sizes: &[i32]) -> Expr {
        let size = source.pick(sizes).min(self.tile_budget.max(2));
        self.tile_budget /= size;
        int(size)
    }

    fn factor(&mut self, source: &mut Source) -> Expr {
        if source.chance(8) { self.world.count.expr() } else { self.size(source, &[2, 4, 3, 8, 1, 5]) }
    }

    fn step(&mut self, source: &mut Source, func: &Func, path: &StagePath, level: &LoopLevel) -> Result<()> {
        use Directive as D;
        let stage = Stage { func, path, loops: self.loops(func, path)? };
        let reduces = u32::from(stage.loops.iter().any(|var| var.reduction));
        // A parallel loop would keep a stage out of a kernel.
        let parallel = if self.target.default_gpu_api().is_some() { 1 } else { 6 };
        let form = source.pick_weighted(&[
            (10, Step::Split),
            (14, Step::Vectorize),
            (7, Step::Unroll),
            (parallel, Step::Parallel),
            (8, Step::Reorder),
            (4, Step::Tile),
            (4, Step::Fuse),
            (1, Step::Rename),
            (1, Step::Partition),
            (1, Step::Prefetch),
            (1, Step::Stream),
            (3, Step::Specialize),
            (8 * reduces, Step::Rfactor),
        ]);
        let directive = match form {
            Step::Split => D::Split { cut: stage.cut(stage.any(source), self.factor(source)), tail: tail(source) },
            Step::Vectorize => {
                let factor = Some(self.size(source, &[4, 8, 2, 16, 3, 1, 5, 32]));
                D::Vectorize { var: stage.inner(source), factor, tail: tail(source) }
            }
            Step::Unroll => {
                let factor = source.between(2..=3);
                if !self.afford(factor) {
                    return Ok(());
                }
                D::Unroll { var: stage.any(source), factor: Some(int(factor)), tail: tail(source) }
            }
            Step::Parallel if source.chance(50) => {
                D::Parallel { var: stage.any(source), factor: Some(self.factor(source)), tail: tail(source) }
            }
            Step::Parallel => D::Parallel { var: stage.any(source), factor: None, tail: None },
            Step::Reorder => {
                let kept = usize::from(!source.chance(3));
                D::Reorder(source.shuffled(stage.loops[..stage.loops.len() - kept].to_vec()))
            }
            Step::Tile => {
                let cuts = stage.loops.iter().take(2).map(|var| stage.cut(var.clone(), self.factor(source))).collect();
                D::Tile { cuts, tail: tail(source) }
            }
            Step::Fuse => {
                let inner = stage.any(source);
                let next = stage.loops.iter().skip_while(|var| **var != inner).nth(1).filter(|_| !source.chance(30));
                let outer = next.cloned().unwrap_or_else(|| stage.any(source));
                D::Fuse { fused: stage.unused("t", inner.reduction || outer.reduction), inner, outer }
            }
            Step::Rename => {
                let old = stage.any(source);
                D::Rename { new: stage.unused("w", old.reduction), old }
            }
            Step::Partition => {
                D::Partition { var: stage.any(source), policy: source.pick(&[Partition::Never, Partition::Always]) }
            }
            Step::Prefetch => {
                let producers = Producer::all_of(self.pipeline);
                let at = stage.any(source);
                let from = stage.any(source);
                D::Prefetch { source: source.pick(&producers).symbol().clone(), at, from, offset: int(2) }
            }
            Step::Stream => source.pick(&[D::StreamStores, D::StreamLoads(Vec::new())]),
            Step::Specialize => return self.specialize(source, &stage, level),
            Step::Rfactor => return self.rfactor(source, &stage),
        };
        self.give_atomically(&stage, vec![directive])
    }

    /// Gives directives as they are, or else after `atomic`.
    fn give_atomically(&mut self, stage: &Stage, mut directives: Vec<Directive>) -> Result<()> {
        if !self.give(stage.func, stage.path, directives.clone())? {
            directives.insert(0, Directive::Atomic { trusted: false });
            self.give(stage.func, stage.path, directives)?;
        }
        Ok(())
    }

    fn specialize(&mut self, source: &mut Source, stage: &Stage, level: &LoopLevel) -> Result<()> {
        let buffer = &self.pipeline.funcs()[self.pipeline.outputs()[0].func.0].func.output_shapes()?[0];
        let condition = match (source.below(4), buffer.ranges().first()) {
            (1, _) => ops::eq(&self.world.count, source.between(1..=4))?,
            (2, _) => ops::lt(&self.world.count, 3)?,
            (3, Some((_, extent))) => ops::ge(extent, 8)?,
            _ => self.world.switch.expr(),
        };
        if !self.afford(2) {
            return Ok(());
        }
        let branch =
            self.attempt(|schedule| schedule.specialize(stage.func, stage.path, condition, Location::caller()))?;
        branch.map_or(Ok(()), |branch| source.part(|source| self.stage(source, stage.func, &branch, level)))
    }

    fn rfactor(&mut self, source: &mut Source, stage: &Stage) -> Result<()> {
        let rvars: Vec<_> = stage.loops.iter().rev().filter(|var| var.reduction).cloned().collect();
        let cut = stage.cut(source.pick(&rvars), self.factor(source));
        let splits = source.chance(60);
        let mut kept = vec![if splits && source.chance(40) { cut.inner.clone() } else { cut.outer.clone() }];
        if let Some(other) = rvars.iter().find(|var| **var != cut.old)
            && source.chance(20)
        {
            kept.push(other.clone());
        }
        let stems = ["u", "v"].map(|stem| format!("{stem}{}", self.placed.len()));
        let preserved: Vec<_> = kept.into_iter().zip(stems.map(|stem| stage.unused(&stem, false))).collect();
        let partial = self.attempt(|schedule| {
            if splits {
                schedule.apply(stage.func, stage.path, Directive::Split { cut, tail: None }, Location::caller())?;
            }
            schedule.rfactor(stage.func, stage.path, &preserved, Location::caller())
        })?;
        partial.map_or(Ok(()), |partial| source.part(|source| self.func(source, &partial)))
    }

    /// Makes a kernel of the stage, or spreads it over the threads of the kernel that it is in.
    fn gpu(&mut self, source: &mut Source, stage: &Stage, level: &LoopLevel) -> Result<()> {
        let api = None;
        let with_reductions = source.chance(20);
        let usable = |var: &&LoopVar| **var != LoopVar::outermost() && (with_reductions || !var.reduction);
        let mut vars: Vec<_> = stage.loops.iter().filter(usable).cloned().collect();
        vars.drain(..vars.len().saturating_sub(source.between(1..=3) as usize));
        let cuts: Vec<_> = vars.iter().map(|var| stage.cut(var.clone(), int(source.pick(&[4, 2, 3, 8, 1])))).collect();
        let inners: Vec<_> = cuts.iter().map(|cut| cut.inner.clone()).collect();
        let tail = tail(source);
        let gpu = |blocks: &[LoopVar], threads: &[LoopVar]| Directive::Gpu {
            blocks: blocks.into(),
            threads: threads.into(),
            api,
        };
        let tile = Directive::Tile { cuts: cuts.clone(), tail };
        let (kernel, threads) = match (source.weighted(&[10, 2, 2, 4, 1]), &vars[..]) {
            (_, []) | (4, _) => (vec![Directive::GpuSingleThread { api }], vec![gpu(&[], &[LoopVar::outermost()])]),
            (0, _) => (vec![Directive::GpuTile { cuts, tail, api }], vec![gpu(&[], &vars[..vars.len().min(2)])]),
            (1, _) => (vec![gpu(&vars, &[])], vec![tile, gpu(&[], &inners)]),
            (2, [inner, rest @ ..]) => {
                (vec![gpu(rest, std::slice::from_ref(inner))], vec![tile, gpu(&[], &inners[..1])])
            }
            _ => {
                let lanes = Directive::GpuLanes { var: inners[0].clone(), api };
                (vec![tile.clone(), gpu(&vars, &inners[1..]), lanes.clone()], vec![tile, lanes])
            }
        };
        let before = self.schedule.clone();
        if *level != LoopLevel::Root {
            self.give_atomically(stage, threads)?;
        }
        // A launch for each point of a consumer on the host is legal, but slow.
        if self.schedule == before && (*level == LoopLevel::Root || source.chance(10)) {
            self.give_atomically(stage, kernel)?;
        }
        Ok(())
    }
}

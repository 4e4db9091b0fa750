//! Turns the finished arena into the plan's tree, checking how GPU loops nest and giving them devices and axes.

use kallitype_ir::{DeviceApi, Error, Feature, GpuAxis, LoopKind, Result, Target, deep, error};

use super::tree::{Draft, LevelId, ROOT, Tree};
use crate::plan::{self, Node};
use crate::schedule::Kind;

/// The nearest loops of each kind around a level.
#[derive(Clone, Copy, Default)]
struct Around {
    block: Option<LevelId>,
    /// The device of `block`.
    api: Option<DeviceApi>,
    thread: Option<LevelId>,
    lane: Option<LevelId>,
    vector: Option<LevelId>,
}

/// How deeply block loops and thread loops nest inside a level.
#[derive(Clone, Copy, Default)]
struct Depths {
    blocks: usize,
    threads: usize,
}

impl Tree<'_> {
    pub fn finish(&self, target: &Target) -> Result<plan::Level> {
        self.level(ROOT, Around::default(), &mut Depths::default(), target)
    }

    fn level(&self, id: LevelId, around: Around, depths: &mut Depths, target: &Target) -> Result<plan::Level> {
        let level = &self.levels[id];
        let [allocated, stored, computed] = [&level.allocated, &level.stored, &level.computed].map(|funcs| {
            let mut funcs = funcs.clone();
            funcs.sort_unstable();
            funcs
        });
        let body = self.nodes(level.bodies.iter().rev().flatten(), around, depths, target)?;
        Ok(plan::Level { allocated, stored, computed, body })
    }

    fn nodes<'d>(
        &self,
        drafts: impl IntoIterator<Item = &'d Draft>,
        around: Around,
        depths: &mut Depths,
        target: &Target,
    ) -> Result<Vec<Node>> {
        let mut node = |draft: &Draft| {
            Ok(match draft {
                Draft::Loop(inside) => Node::Loop(self.plan_loop(*inside, around, depths, target)?),
                Draft::Point(stage) => Node::Point(*stage),
                Draft::External(func) => Node::External(*func),
                Draft::Branch { condition, then, otherwise } => Node::Branch {
                    condition: condition.clone(),
                    then: self.nodes(then, around, depths, target)?,
                    otherwise: self.nodes(otherwise, around, depths, target)?,
                },
                Draft::Fail { message, location } => {
                    Node::Fail { message: message.clone(), location: location.clone() }
                }
            })
        };
        drafts.into_iter().map(|draft| deep(|| node(draft))).collect()
    }

    fn plan_loop(&self, id: LevelId, around: Around, depths: &mut Depths, target: &Target) -> Result<plan::Loop> {
        let around = self.enter(id, around, target)?;
        let mut inner = Depths::default();
        let inside = self.level(id, around, &mut inner, target)?;
        let next = |depth: &mut usize| {
            *depth += 1;
            let axis = [GpuAxis::X, GpuAxis::Y, GpuAxis::Z].get(*depth - 1).copied();
            axis.ok_or_else(|| {
                self.fault(id, "has three more of its kind inside it, and a GPU has only three; fuse some")
            })
        };
        let kind = match (self.kind(id), around.api) {
            (Kind::Parallel, _) => LoopKind::Parallel,
            (Kind::Unrolled, _) => LoopKind::Unrolled,
            (Kind::Vectorized, _) => LoopKind::Vectorized,
            (Kind::Block(_), Some(api)) => LoopKind::GpuBlock(api, next(&mut inner.blocks)?),
            (Kind::Thread(_), _) => LoopKind::GpuThread(next(&mut inner.threads)?),
            (Kind::Lane(_), _) => next(&mut inner.threads).map(|_| LoopKind::GpuLane)?,
            _ => LoopKind::Serial,
        };
        *depths = Depths { blocks: depths.blocks.max(inner.blocks), threads: depths.threads.max(inner.threads) };
        let aligns = self.owners(id).flat_map(|(staged, each)| {
            let given = staged.schedule.with.iter().flat_map(|with| &with.align);
            given.filter(|(var, _)| var.is_none() || *var == each.var).map(|(_, align)| *align)
        });
        let loops = || self.owners(id).map(|(_, each)| each);
        Ok(plan::Loop {
            axes: self.levels[id].owners.iter().zip(loops()).map(|(owner, each)| (owner.stage, each.axis)).collect(),
            kind,
            partition: loops()
                .map(|each| each.partition)
                .find(|policy| *policy != Default::default())
                .unwrap_or_default(),
            align: aligns.last().unwrap_or_default(),
            location: loops().find_map(|each| each.location.clone()),
            inside,
        })
    }

    fn fault(&self, level: LevelId, why: &str) -> Error {
        let location = self.owners(level).find_map(|(_, each)| each.location.clone());
        Error { location, ..error!(Schedule, "{} {why}", self.describe(level)) }
    }

    /// What is around the inside of the loop `id`, if that loop may be where it is.
    fn enter(&self, id: LevelId, around: Around, target: &Target) -> Result<Around> {
        let not_inside = |outer: Option<LevelId>, way_out: &str| match outer {
            Some(outer) => Err(self.fault(id, &format!("cannot be inside {}; {way_out}", self.describe(outer)))),
            None => Ok(()),
        };
        let block = around.block;
        let asked = match self.kind(id) {
            Kind::Serial | Kind::Unrolled => return Ok(around),
            Kind::Vectorized => return Ok(Around { vector: Some(id), ..around }),
            Kind::Parallel => return not_inside(block, "use gpu_threads").map(|()| around),
            Kind::Block(api) | Kind::Thread(api) | Kind::Lane(api) => api,
        };
        not_inside(around.vector, "reorder them")?;
        not_inside(around.lane, "lanes must be the innermost GPU loop")?;
        let api = match (asked, around.api) {
            (Some(asked), Some(api)) if asked != api => {
                return not_inside(block, "they name two devices").map(|()| around);
            }
            (_, Some(api)) => api,
            (Some(api), None) if target.has_api(api) => api,
            (Some(api), None) => {
                let why = format!("needs the feature {}, which the target {target} lacks", Feature::of_api(api));
                return Err(self.fault(id, &why));
            }
            (None, None) => target.default_gpu_api().ok_or_else(|| {
                self.fault(
                    id,
                    &format!("needs a GPU, but the target {target} has no GPU feature; add one, such as cuda"),
                )
            })?,
        };
        match (self.kind(id), block) {
            (Kind::Block(_), Some(block)) => {
                not_inside(around.thread, "blocks go outside threads")?;
                self.check_between_blocks(id, block)?;
                Ok(Around { block: Some(id), api: Some(api), ..around })
            }
            (Kind::Block(_), None) => Ok(Around { block: Some(id), api: Some(api), ..around }),
            (_, None) => Err(self.fault(id, "must be inside a GPU block loop; add gpu_blocks, or use gpu_tile")),
            (Kind::Thread(_), _) => Ok(Around { thread: Some(id), ..around }),
            _ => Ok(Around { lane: Some(id), ..around }),
        }
    }

    /// The block loops of a kernel form one grid, with no memory or work between them.
    fn check_between_blocks(&self, inner: LevelId, outer: LevelId) -> Result<()> {
        for level in self.outwards(inner).skip(1).take_while(|level| *level >= outer) {
            let level = &self.levels[level];
            if let Some(func) = level.computed.iter().chain(&level.stored).chain(&level.allocated).next() {
                let name = self.members[func.0].symbol();
                let outer = self.describe(outer);
                let why = format!(
                    "is inside {outer}, and {name} is computed or stored between them; move {name} inside the \
                     innermost block loop and give it only gpu_threads, or outside all of them"
                );
                return Err(self.fault(inner, &why));
            }
        }
        Ok(())
    }
}

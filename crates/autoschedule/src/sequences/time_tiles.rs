//! Tiles a stencil in time on a processor, so that its state passes through memory once for several steps.
//!
//! A tile computes a margin that shrinks with each step. More steps save more traffic, and repeat more of that margin.

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::check::only_coordinate_used;
use kallitype_lang::plan::Tail;
use kallitype_lang::recurrence::Reach;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Schedules};

use super::slices::{lanes_for, store_in_order};
use crate::analysis::{Graph, Node, NodeId, ceil_div};
use crate::machine::Machine;
use crate::writer::{StageWriter, Writer, int};

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

const MIN_STEPS: i64 = 4;
const MAX_STEPS_IN_A_TURN: i64 = 32;
/// The share of a core's second cache that the live slices of a tile may fill.
const CACHE_SHARE: f64 = 0.7;
/// With a smaller share of the last cache, whole steps are as quick, and repeat no margins.
const MIN_STATE_SHARE: f64 = 0.25;
/// What copying a tile in and out through memory costs, and what starting a row costs, in operations on one vector.
const COPY_OPERATIONS: f64 = 50.0;
const ROW_OPERATIONS: f64 = 80.0;

pub struct TimeTiles<'a> {
    node: &'a Node,
    machine: &'a Machine,
    time: usize,
    /// The other dimensions, innermost first.
    space: Vec<usize>,
    shape: Shape,
}

#[derive(Clone)]
struct Shape {
    steps: i64,
    /// One for each dimension of space.
    tile: Vec<i64>,
}

/// Whether so many steps on a state of this size could.
pub fn may_gain_from_tiles(machine: &Machine, state_bytes: f64, steps: i64) -> bool {
    !machine.has_gpu() && steps >= MIN_STEPS && state_bytes > MIN_STATE_SHARE * machine.caches.l3_bytes
}

impl<'a> TimeTiles<'a> {
    pub fn of(graph: &'a Graph, machine: &'a Machine, id: NodeId) -> Option<Self> {
        let node = &graph.nodes[id];
        let recurrence = node.recurrence.as_ref().filter(|_| !node.is_output && node.repeats == 1.0)?;
        let [time] = recurrence.order[..] else { return None };
        let space: Vec<usize> = node.order.iter().copied().filter(|dim| *dim != time).collect();
        let is_local = |dim: &usize| {
            let (below, above) = &recurrence.reaches[*dim];
            [below, above].iter().all(|reach| reach.limit.is_some() == reach.cone.is_some())
        };
        let steps = node.region[time].extent - 1;
        let is_stencil = space.iter().all(is_local) && space.iter().any(|dim| !recurrence.is_independent(*dim));
        let is_worthwhile = may_gain_from_tiles(machine, node.bytes() / (steps + 1) as f64, steps);
        if !is_stencil
            || !is_worthwhile
            || recurrence.is_descending[time]
            || node.region[space[0]].extent < lanes_for(node, machine)
        {
            return None;
        }
        only_coordinate_used(graph.resolved.funcs.iter().map(|(_, func)| func), node.func()?.symbol(), time)?;
        let mut tiles = Self { node, machine, time, shape: Shape { steps: 1, tile: Vec::new() }, space };
        let (shape, cost) = tiles
            .shapes(steps)
            .into_iter()
            .map(|shape| (shape.clone(), tiles.cost(&shape, steps)))
            .min_by(|a, b| a.1.total_cmp(&b.1))?;
        tiles.shape = shape;
        (cost < tiles.step_operations() + COPY_OPERATIONS / 2.0).then_some(tiles)
    }

    /// Each that fits in the cache, with sides that halve the whole evenly.
    fn shapes(&self, all_steps: i64) -> Vec<Shape> {
        let lanes = lanes_for(self.node, self.machine);
        let mut tiles = vec![Vec::new()];
        for (position, dim) in self.space.iter().enumerate() {
            let unit = if position == 0 { lanes } else { 1 };
            let units = ceil_div(self.node.region[*dim].extent, unit);
            let halves = (0..=units.ilog2()).map(|halvings| ceil_div(units, 1 << halvings) * unit);
            let sides: Vec<i64> = if position < 3 { halves.collect() } else { vec![1] };
            tiles = tiles
                .iter()
                .flat_map(|tile: &Vec<i64>| sides.iter().map(|side| [&tile[..], &[*side]].concat()))
                .collect();
        }
        let depth = self
            .node
            .recurrence
            .iter()
            .flat_map(|each| &each.distances)
            .filter_map(|distance| distance[self.time])
            .max();
        let live_slices = (depth.unwrap_or(1) + 1) as f64;
        let fits = |shape: &Shape| {
            let points: f64 = self.sides(shape, shape.steps as f64).product();
            live_slices * points * self.node.point_bytes() <= CACHE_SHARE * self.machine.caches.l2_bytes
        };
        let counts = 2..=all_steps.min(MAX_STEPS_IN_A_TURN);
        counts
            .flat_map(|steps| tiles.iter().map(move |tile| Shape { steps, tile: tile.clone() }))
            .filter(fits)
            .collect()
    }

    /// The sides of what a tile computes so many `steps` before its last.
    fn sides(&self, shape: &Shape, steps: f64) -> impl Iterator<Item = f64> {
        let drift = |reach: &Reach| reach.cone.as_ref().map_or(0, |cone| cone.drift);
        let reaches = self
            .node
            .recurrence
            .iter()
            .flat_map(|recurrence| self.space.iter().map(|dim| (*dim, &recurrence.reaches[*dim])));
        reaches.zip(shape.tile.clone()).map(move |((dim, (below, above)), side)| {
            (side as f64 + steps * (drift(below) + drift(above)) as f64).min(self.node.region[dim].extent as f64)
        })
    }

    fn step_operations(&self) -> f64 {
        1.0 + self.node.operations_beyond_a_load()
    }

    /// The operations for one vector and one step, with all that is repeated or idle.
    fn cost(&self, shape: &Shape, all_steps: i64) -> f64 {
        let lanes = lanes_for(self.node, self.machine) as f64;
        let steps = shape.steps as f64;
        let [mean, widest] = [steps / 2.0, steps].map(|before| self.sides(shape, before).collect::<Vec<f64>>());
        let rows: f64 = mean[1..].iter().product();
        let computing = steps * rows * (mean[0] / lanes * self.step_operations() + ROW_OPERATIONS);
        let one_tile = computing + widest.iter().product::<f64>() / lanes * COPY_OPERATIONS;
        let extents = self.space.iter().map(|dim| self.node.region[*dim].extent);
        let tiles: f64 = extents.clone().zip(&shape.tile).map(|(whole, side)| ceil_div(whole, *side) as f64).product();
        let with_idle = (tiles / self.machine.cores).ceil() * self.machine.cores;
        let turns = ceil_div(all_steps + 1, shape.steps) as f64;
        one_tile * with_idle * turns / (all_steps as f64 * extents.map(|extent| extent as f64).product::<f64>() / lanes)
    }

    pub fn write(&self, func: &Func, writer: &mut Writer) -> Result<()> {
        let time = self.node.var(self.time);
        let steps = writer.schedule.tile_steps(func, time.clone(), int(self.shape.steps), writer.location.clone())?;
        let space: Vec<LoopVar> = self.space.iter().map(|dim| self.node.var(*dim)).collect();
        let time = std::slice::from_ref(&time);

        let mut outer = writer.stage(func, 0);
        self.lay_out(&mut outer)?;
        outer.apply(Directive::ComputeAt(LoopLevel::Root))?;
        let sides = space.iter().zip(&self.shape.tile);
        let within_tile = sides.map(|(var, side)| outer.split(var, "i", *side, GUARD)).collect::<Result<Vec<_>>>()?;
        let lanes = self.vectorize(&within_tile[0], &mut outer)?;
        outer.reorder(&[&lanes, &within_tile, time, &space])?;
        let task = outer.fuse(&space, "task")?;
        outer.apply(Directive::Parallel { var: task.clone(), factor: None, tail: None })?;

        let mut inner = writer.stage(&steps, 0);
        self.lay_out(&mut inner)?;
        inner.apply(Directive::ComputeAt(LoopLevel::at(func.symbol(), task)))?;
        inner.reorder(&[&space, time])?;
        self.vectorize(&space[0], &mut inner)?;

        let sides: Vec<String> = self.shape.tile.iter().map(i64::to_string).collect();
        writer.set_reason(func, format!("{} steps at a time, on tiles of {}", self.shape.steps, sides.join(" by ")));
        writer.set_reason(&steps, format!("the steps of one tile of {}, which stay in the cache", func.name()));
        writer.by_rule.extend([func, &steps].map(|each| each.symbol().clone()));
        Ok(())
    }

    fn lay_out(&self, writer: &mut StageWriter<'_>) -> Result<()> {
        store_in_order(self.node, &[&self.space[..], &[self.time]].concat(), writer)
    }

    fn vectorize(&self, var: &LoopVar, writer: &mut StageWriter<'_>) -> Result<[LoopVar; 1]> {
        let lanes = writer.split(var, "v", lanes_for(self.node, self.machine), GUARD)?;
        writer.vectorize(&lanes)?;
        Ok([lanes])
    }
}

//! Has Hopper's copy engine fill the tiles of factors that are boxes of a buffer.
//!
//! It takes one instruction of one thread, whatever the edges: coordinates outside some bounds give zeros. So each
//! condition on a factor must be a bound on a coordinate that is the same for the whole launch. Junk rows and columns
//! need no zeros, and only have to stay inside the buffer.

use kallitype_arith::{Linear, add, sub};
use kallitype_ir::{
    BoxDimension, Expr, Feature, Interval, MailboxAction, Op, Operation, Stmt, Symbol, TensorMap, Traits, Type,
};

use super::block::{Block, Operands};
use super::factors::Staged;
use super::skipping::excesses;
use super::whole::throughout;
use crate::exprs::index_var;

const MOST_RANK: usize = 5;
const MOST_BOX_EXTENT: i64 = 256;
const MOST_STEP: i64 = 8;

/// A tile, and the box that fills it.
pub struct Boxed {
    staged: Staged,
    pub map: TensorMap,
    /// For each dimension of the map: where the box starts, and the coordinates that give no zeros.
    corner: Vec<Expr>,
    bounds: Vec<Interval>,
    /// A start in the first dimension that is known before the launch, and is aligned as all the others are.
    phase: Expr,
}

impl Block<'_> {
    /// A library's runtime makes no tensor maps.
    pub fn boxed(&mut self, staged: &Staged) -> Option<Boxed> {
        let target = &self.cx.module.target;
        let source =
            staged.source.as_ref().filter(|_| target.has(Feature::CudaCapability90a) && target.has(Feature::Jit))?;
        let (Op::Element(buffer), coordinates) = source.value.parts() else { return None };
        let (across, down) =
            if staged.is_transposed { (&source.side, &source.depth) } else { (&source.depth, &source.side) };
        let ranges = [across.ranges(), down.ranges()].concat();
        let is_box = across.digits.len() == 1
            && ranges.len() == 1 + down.digits.len()
            && ranges.iter().map(|(_, count)| count).product::<i64>() == across.size * down.size;
        let is_turned = !staged.is_transposed && !source.is_dense_in_depth;
        let has_data = coordinates.iter().any(|at| at.has(Traits::READ));
        if !is_box || is_turned || has_data || coordinates.len() > MOST_RANK || staged.tile.ty.bits > 32 {
            return None;
        }

        let mut dims: Vec<BoxDimension> = Vec::new();
        let mut corners: Vec<Linear> = coordinates.iter().map(Linear::of).collect();
        for (var, count) in &ranges {
            let dim = corners.iter().position(|at| at.coefficient(&index_var(var)) != 0)?;
            let step = corners[dim].coefficient(&index_var(var));
            let (count, most_step) = if dims.is_empty() { (staged.tile.panel_width(), 1) } else { (*count, MOST_STEP) };
            if !(1..=most_step).contains(&step) || count * step > MOST_BOX_EXTENT || dims.iter().any(|it| it.dim == dim)
            {
                return None;
            }
            corners[dim] = corners[dim].clone().plus(&index_var(var), -step);
            dims.push(BoxDimension { dim, count: count as u32, step: step as u32 });
        }
        let others = (0..coordinates.len()).filter(|dim| dims.iter().all(|it| it.dim != *dim)).collect::<Vec<_>>();
        dims.extend(others.into_iter().map(|dim| BoxDimension { dim, count: 1, step: 1 }));
        let corner: Vec<Expr> = dims.iter().map(|it| corners[it.dim].to_index()).collect();
        let (fixed, varying) = corners[dims[0].dim].split(|atom, _| self.is_known_at_launch(atom));
        let is_aligned = varying.terms.iter().all(|(_, factor)| factor % staged.tile.chunk_len() == 0);
        if !is_aligned || corner.iter().any(|at| across.moves(at) || down.moves(at)) {
            return None;
        }
        let phase = Linear { constant: corners[dims[0].dim].constant, ..fixed }.to_index();

        let anywhere = Interval { min: Expr::index(0), max: Expr::index(i32::MAX.into()) };
        let mut bounds = vec![anywhere; dims.len()];
        for condition in source.depth.limits().iter().chain(&source.conditions) {
            for excess in excesses(&self.cx.arith.simplify(condition))? {
                let test = self.cx.arith.le(&excess.to_index(), &Expr::index(0));
                if throughout(&mut self.cx.arith, &test, &[across, down]).as_bool() != Some(true) {
                    let mut tries = dims.iter().zip(&mut bounds);
                    tries.find_map(|(dim, bounds)| self.tighten(bounds, &coordinates[dim.dim], &excess))?;
                }
            }
        }
        let map = TensorMap { symbol: self.cx.symbols.fresh("map"), buffer: buffer.clone(), ty: staged.tile.ty, dims };
        Some(Boxed { staged: staged.clone(), map, corner, bounds, phase })
    }

    /// Says that `excess` is at most zero as a bound on a coordinate, if that can be done.
    fn tighten(&mut self, bounds: &mut Interval, coordinate: &Expr, excess: &Linear) -> Option<()> {
        let [upper, lower] = [-1, 1].map(|sign| Linear::of(coordinate).plus_linear(excess, sign).to_index());
        if self.is_known_at_launch(&upper) {
            bounds.max = self.cx.arith.min(&bounds.max, &upper);
        } else if self.is_known_at_launch(&lower) {
            bounds.min = self.cx.arith.max(&bounds.min, &lower);
        } else {
            return None;
        }
        Some(())
    }

    /// Adds the question of whether a launch can use these boxes, and gives its answer.
    pub fn describe(&mut self, boxes: &[Boxed], out: &mut Vec<Stmt>) -> Expr {
        let mut values = Vec::new();
        for boxed in boxes {
            values.push(boxed.phase.clone());
            values.extend(boxed.bounds.iter().flat_map(|bounds| [bounds.min.clone(), bounds.max.clone()]));
        }
        let maps = boxes.iter().map(|boxed| boxed.map.clone()).collect();
        self.issue(Operation::DescribeBoxes(maps), values.into(), &[Type::BOOL], out).remove(0)
    }

    /// What one thread does to fill a slot of each tile, for an iteration of the loop over `var`.
    pub fn copy_boxes(
        &mut self,
        boxes: &[Boxed],
        mailboxes: &Symbol,
        slot: &Expr,
        (var, iteration): (&Symbol, &Expr),
    ) -> Vec<Stmt> {
        let mut out = Vec::new();
        let mailbox = (mailboxes.clone(), slot.clone());
        let bytes =
            boxes.iter().map(|it| it.staged.tile.width * it.staged.tile.height * it.map.ty.bytes() as i64).sum::<i64>();
        self.at_mailbox(MailboxAction::Expect { bytes: bytes as u32 }, mailbox.clone(), None, &mut out);
        for Boxed { staged: Staged { tile, .. }, map, corner, bounds, .. } in boxes {
            for panel in 0..tile.width / tile.panel_width() {
                let arith = &mut self.cx.arith;
                let across = Expr::index(panel * tile.panel_width());
                let mut values: Vec<Expr> =
                    corner.iter().zip(bounds).map(|(at, bounds)| sub(at, &bounds.min)).collect();
                values[0] = add(&values[0], &across);
                let values = arith.substitute_all(&values, &[(var.clone(), iteration.clone())]);
                let places = vec![
                    (tile.buffer.clone(), tile.plain_offset(arith, slot, &across, &Expr::index(0))),
                    mailbox.clone(),
                ];
                let operation = Operation::CopyBox { map: map.symbol.clone(), element: map.ty };
                self.issue(operation, Operands { places, values }, &[], &mut out);
            }
        }
        out
    }

    pub fn at_mailbox(
        &mut self,
        action: MailboxAction,
        mailbox: (Symbol, Expr),
        phase: Option<Expr>,
        out: &mut Vec<Stmt>,
    ) {
        self.issue(
            Operation::Mailbox(action),
            Operands { places: vec![mailbox], values: Vec::from_iter(phase) },
            &[],
            out,
        );
    }
}

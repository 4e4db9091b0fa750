//! Sliding windows: a Func that is stored outside a loop computes only what earlier iterations have not.
//!
//! After each production, all that the iteration could need of the Func is valid, counted as if no consumer slid.
//! Every Func keeps that invariant alone, so chains of them need no special care.

use kallitype_arith::{Direction, direction, offset};
use kallitype_ir::{Expr, Interval, LoopKind, Symbol};
use kallitype_lang::plan::{Split, Tail};

use super::{Builder, Region, index_var};
use crate::prepare::{RootRange, SourceId};

/// One loop that a Func slides along.
#[derive(Clone, Copy)]
pub struct Slide {
    /// How many loops are open just inside it.
    pub depth: usize,
    /// The dimension that moves, if any does.
    pub dim: Option<usize>,
}

impl Builder<'_> {
    /// The part of `full` that the current iteration has to compute.
    pub(super) fn slide(&mut self, func: SourceId, full: &Region) -> Region {
        let (mut fresh, mut slides) = (full.clone(), Vec::<Slide>::new());
        let storage = &self.storage[&func];
        let (outermost, is_alone) = (storage.depth, storage.productions == 1);
        let mut has_moved = false;
        for at in (outermost..self.loops.len()).rev().filter(|_| is_alone) {
            let (variables, kind) = (self.loops[at].variables.clone(), self.loops[at].kind);
            if variables.is_single() {
                continue;
            }
            let moves = |expr: &Expr| variables.scope.iter().any(|(symbol, _)| expr.mentions(symbol));
            let moving: Vec<usize> =
                (0..full.len()).filter(|dim| moves(&full[*dim].min) || moves(&full[*dim].max)).collect();
            let reshapes_inner_loops = self.loops[at + 1..].iter().any(|inner| moves(&inner.variables.end));
            // What an inner loop left behind is valid only if later productions never write junk or partial sums.
            let is_clobbered =
                has_moved && (self.overshoots(func, None) || self.algorithm.sources[func].definitions.len() > 1);
            if !matches!(kind, LoopKind::Serial | LoopKind::Unrolled) || reshapes_inner_loops || is_clobbered {
                break;
            }
            let is_first = self.cx.arith.le(&index_var(&variables.var), &Expr::index(0));
            match moving.as_slice() {
                [] => {
                    let Some(dim) = (0..full.len()).find(|dim| self.can_slide(func, *dim)) else { break };
                    fresh[dim].max = self.cx.arith.select(&is_first, &fresh[dim].max, &offset(&fresh[dim].min, -1));
                    slides.push(Slide { depth: at + 1, dim: None });
                }
                [dim] if variables.bindings.is_empty() && self.can_slide(func, *dim) && fresh[*dim] == full[*dim] => {
                    match self.new_part(&full[*dim], &variables.var, &is_first) {
                        Some(part) if part != full[*dim] || !has_moved => fresh[*dim] = part,
                        _ => {
                            has_moved = true;
                            continue;
                        }
                    }
                    slides.push(Slide { depth: at + 1, dim: Some(*dim) });
                    if self.plan.funcs[func].storage.iter().any(|storage| storage.fold.is_some()) {
                        break;
                    }
                }
                _ => {}
            }
            has_moved |= !moving.is_empty();
            if moving.is_empty()
                && self.plan.funcs[func].storage.iter().any(|storage| storage.fold.is_some())
                && has_moved
            {
                break;
            }
        }
        if let Some(storage) = self.storage.get_mut(&func) {
            storage.slides = slides;
        }
        fresh
    }

    /// The part of a window that was not in it one iteration of `var` earlier.
    fn new_part(&mut self, window: &Interval, var: &Symbol, is_first: &Expr) -> Option<Interval> {
        let arith = &mut self.cx.arith;
        let earlier = [(var.clone(), offset(&index_var(var), -1))];
        let (before_min, before_max) =
            (arith.substitute(&window.min, &earlier), arith.substitute(&window.max, &earlier));
        let (low, high) = (direction(&window.min, var), direction(&window.max, var));
        let mut part = window.clone();
        if low == Direction::Rising || (low == Direction::Constant && high != Direction::Falling) {
            let unseen = arith.max(&window.min, &offset(&before_max, 1));
            part.min = arith.select(is_first, &window.min, &unseen);
        } else if matches!(high, Direction::Falling | Direction::Constant) {
            let unseen = arith.min(&window.max, &offset(&before_min, -1));
            part.max = arith.select(is_first, &window.max, &unseen);
        } else {
            return None;
        }
        Some(part)
    }

    /// Whether a Func can be computed a piece of `dim` at a time.
    fn can_slide(&self, func: SourceId, dim: usize) -> bool {
        let definitions = &self.algorithm.sources[func].definitions;
        let bound = &self.plan.funcs[func].bounds[dim];
        !definitions.is_empty()
            && definitions.iter().all(|definition| definition.is_pure_in(dim))
            && (definitions.len() == 1 || !self.overshoots(func, Some(dim)))
            && bound.extent.is_none()
            && bound.modulus.is_none()
    }

    /// Whether a tail can take a sliding Func over points that earlier iterations computed.
    pub(super) fn recomputes_old_points(&self, func: SourceId) -> bool {
        self.storage[&func].slides.iter().any(|slide| self.overshoots(func, slide.dim))
    }

    /// Whether a stage of the Func can run past its region in `dim`, or in any dimension.
    fn overshoots(&self, func: SourceId, dim: Option<usize>) -> bool {
        self.plan.stages.iter().filter(|stage| stage.func.0 == func).any(|stage| {
            let roots = &self.algorithm.sources[func].definitions[stage.definition].roots;
            let mut affects = vec![dim.is_none(); stage.axes.len()];
            for (at, root) in roots.iter().enumerate() {
                affects[at] |= matches!(root.range, RootRange::Pure(pure) if Some(pure) == dim);
            }
            stage.splits.iter().any(|split| match split {
                Split::Split { old, outer, inner, tail, .. } => {
                    (affects[outer.0], affects[inner.0]) = (affects[old.0], affects[old.0]);
                    affects[old.0] && matches!(tail, Tail::RoundUp | Tail::ShiftInwards)
                }
                Split::Fuse { inner, outer, fused } => {
                    affects[fused.0] = affects[inner.0] || affects[outer.0];
                    false
                }
            })
        })
    }
}

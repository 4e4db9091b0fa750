//! Bounds on a coordinate that is reflected back and forth, as a mirror boundary does it.
//!
//! ```text
//! min(x % period, period - x % period)     is between     min(x, period - x)     and     max(x, -x)
//! ```
//!
//! Taken term by term it could be anywhere in the image. This way a tile at an edge needs only what is near that edge.

use kallitype_ir::{Expr, Op};

use super::analysis::{Analysis, Bounds};
use crate::index::chain;
use crate::{Linear, add, offset, scale, sub};

/// `origin + min(position % period, period - gap - position % period)`.
struct Reflection {
    origin: Expr,
    position: Expr,
    period: Expr,
    /// One if the outermost elements appear twice, and otherwise zero.
    gap: i64,
}

impl Analysis<'_> {
    /// Bounds on a chain of `Min` of indices, if two of its operands make a reflection.
    pub(super) fn mirrored(&mut self, least: &Expr) -> Option<Bounds> {
        let has_remainder = |operand: &Expr| Linear::of(operand).terms.iter().any(|(atom, _)| *atom.op() == Op::Mod);
        if !least.args().iter().any(has_remainder) {
            return None;
        }
        let operands = chain(&Op::Min, least);
        let mut pairs = operands.iter().flat_map(|rising| operands.iter().map(move |falling| [rising, falling]));
        let (pair, reflection) = pairs.find_map(|pair| Some((pair, self.reflection(pair)?)))?;
        let mut bounds = self.reflected(&reflection);
        for operand in &operands {
            let own = self.of(operand);
            bounds.max = self.arith.min(&bounds.max, &own.max);
            if !pair.contains(&operand) {
                bounds.min = self.arith.min(&bounds.min, &own.min);
            }
        }
        let termwise = least.args().iter().map(|operand| self.of(operand).min).collect::<Vec<_>>();
        let termwise = self.arith.min(&termwise[0], &termwise[1]);
        Some(Bounds::new(self.arith.max(&bounds.min, &termwise), bounds.max))
    }

    fn reflection(&mut self, [rising, falling]: [&Expr; 2]) -> Option<Reflection> {
        let form = Linear::of(rising);
        let (phase, _) = form.terms.iter().find(|(atom, factor)| *atom.op() == Op::Mod && *factor == 1)?;
        let [position, period] = phase.args() else { return None };
        let origin = sub(rising, phase);
        let gap = Linear::of(period).plus(&origin, 2).plus(rising, -1).plus(falling, -1).as_constant()?;
        if !matches!(gap, 0 | 1) || self.may_vary(&origin) || self.may_vary(period) {
            return None;
        }
        // The simplifier writes `(x - 1) % 100` as `(x + 99) % 100`.
        let is_shifted = |period: &i64| Linear::of(position).constant > period / 2;
        let position = offset(position, -period.as_i64().filter(is_shifted).unwrap_or(0));
        Some(Reflection { origin, position, period: period.clone(), gap })
    }

    fn reflected(&mut self, Reflection { origin, position, period, gap }: &Reflection) -> Bounds {
        let position = self.of(position);
        let mut min = self.arith.min(&position.min, &offset(&sub(period, &position.max), -gap));
        if self.arith.range(period).low < 0 {
            min = self.arith.min(&min, &offset(&scale(period, 2), -gap));
        }
        let max = self.arith.max(&position.max, &offset(&scale(&position.min, -1), -gap));
        Bounds::new(add(origin, &min), add(origin, &max))
    }
}

//! Gathers of narrow elements whose neighbours are read too, as the channels of a photo are when it is resampled.
//!
//! Each lane fetches a whole word, and each sibling shifts its own element out of that.
//!
//! ```text
//! in[p + 1]    beside in[p] and in[p + 2]    becomes    uint8(word(in[p], in[p + 1], in[p + 2], 0) >> 8)
//! ```

use kallitype_arith::Linear;
use kallitype_ir::{Expr, Op, Symbol, Type, WordGather};

use super::siblings::Group;
use super::vectorizer::Vectorizer;
use crate::lanes::LaneValues;

/// With fewer lanes, the words are no quicker than their elements.
const FEWEST_LANES: u16 = 4;

impl Vectorizer<'_> {
    /// `offset` is that of the load at hand, and no two lanes are known to be near each other.
    pub(super) fn load_from_words(
        &mut self,
        buffer: &Symbol,
        offset: &Linear,
        group: Group,
        ty: Type,
    ) -> Option<LaneValues> {
        let per_word = (Type::U32.bytes() / ty.bytes()) as i64;
        if per_word < 2 || 2 * group.width <= per_word {
            return None;
        }
        let count = group.width.min(per_word);
        let first = (group.position / count * count).min(group.width - count);
        let position = group.position - first;
        let (varying, fixed) = offset.clone().shifted(-position).split(|atom, _| self.varies(atom));
        let varying = self.narrow_sum(&varying);
        let common = Linear::of(&self.value(&fixed.to_expr(Type::OFFSET)).expr);
        let starts = self.scattered(&common, &varying, &[0]);
        let lanes = starts.expr.ty().lanes;
        if lanes < FEWEST_LANES {
            return None;
        }
        let words = WordGather { buffer, element: ty, starts: &starts.expr, count: count as u16 }.to_expr();
        let distance = Expr::int(Type::U32, position * i64::from(ty.bits)).broadcast(lanes);
        let bits = Expr::binary(Op::Shr, &words, &distance).cast(Type::uint(ty.bits));
        Some(starts.with_expr(Expr::new(ty.with_lanes(lanes), Op::Reinterpret, [bits])))
    }
}

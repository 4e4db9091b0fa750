//! An extern Func with loops is called once for each piece that they cut. It becomes an ordinary Func with those loops,
//! which copies from an extern one that is computed inside them.
//!
//! ```text
//! f.split(y, yo, yi, 8)      gives      for yo:
//!                                         call the function for these 8 rows of a piece
//!                                         for yi, x: f(x, y) = piece(x, y)
//! ```

use kallitype_ir::{Expr, Result, Symbol, Type, error};

use super::member::{Member, Placement};
use crate::plan::{Definition, Tail, Warning};
use crate::schedule::{Applied, Directive, LoopLevel, StageSchedule, Step};

/// How many elements the copy moves at once.
const COPY_LANES: i32 = 16;

/// Turns `whole` into the copy, and gives the extern Func that it reads. `log` has the directives of `whole`.
pub(super) fn cut_into_pieces(
    whole: &mut Member,
    mut stage: StageSchedule,
    log: &[Applied],
    warnings: &mut Vec<Warning>,
) -> Result<Member> {
    let mut func = whole.func.clone();
    let covered = covered_loops(&stage);
    let innermost_own = covered.iter().take_while(|is_covered| **is_covered).count();
    let refusal = |why: String| error!(Schedule, "{} is extern, and {why}", func.symbol).at(&func.location);
    if let Some(stray) = (innermost_own..covered.len()).find(|place| covered[*place]) {
        let [outer, inner] = [stray, innermost_own].map(|place| &stage.axis(&stage.loops[place]).label);
        return Err(refusal(format!(
            "one call covers all of {outer}, so that cannot be outside the loop {inner}; reorder them, or make it serial"
        )));
    }
    let Some(var) = stage.loops[innermost_own].var.clone() else {
        return Err(refusal("is called in a loop that has no name; split it first".into()));
    };

    let mut piece = Member::new(func.clone(), Vec::new(), false);
    piece.func.symbol = Symbol::unique(func.symbol.name());
    let is_layout =
        |applied: &&Applied| matches!(applied.directive, Directive::ReorderStorage(_) | Directive::AlignStorage { .. });
    piece.apply_directives(&log.iter().filter(is_layout).cloned().collect::<Vec<_>>(), true, warnings)?;
    let level = LoopLevel::at(&func.symbol, var);
    piece.compute =
        Placement { directive: Directive::ComputeAt(level.clone()), level, location: func.location.clone() };

    // The function may act on what it is given, so no point is given twice unless the user asks for that.
    for step in &mut stage.steps {
        if let Step::Split(split) = step {
            split.tail.get_or_insert(Tail::GuardWithIf);
        }
    }
    if let Some(var) = stage.loops[0].var.clone().filter(|_| innermost_own > 0) {
        let factor = Some(Expr::int(Type::I32, COPY_LANES));
        stage.apply(&Directive::Vectorize { var, factor, tail: Some(Tail::GuardWithIf) }, &func.location)?;
    }
    let mut copy = Definition::placeholder(&func.args, &func.types, &func.location);
    copy.values = copy.old_values(&piece.func.symbol);
    func.definitions = vec![copy];
    func.external = None;
    *whole = Member::new(func, vec![stage], whole.is_output);
    Ok(piece)
}

/// For each loop, whether one call covers it. Each dimension starts so, until it is given a kind. A split leaves the
/// function its inner part.
fn covered_loops(stage: &StageSchedule) -> Vec<bool> {
    let mut is_covered: Vec<bool> = stage.axes.iter().map(|axis| !axis.iterators.is_empty()).collect();
    for step in &stage.steps {
        match step {
            Step::Split(split) => {
                is_covered[split.inner.0] = is_covered[split.old.0];
                is_covered[split.outer.0] = false;
            }
            Step::Fuse { inner, outer, fused } => is_covered[fused.0] = is_covered[inner.0] && is_covered[outer.0],
        }
    }
    stage.loops.iter().map(|each| is_covered[each.axis.0] && each.location.is_none()).collect()
}

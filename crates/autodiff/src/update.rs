//! Passes adjoints back through one definition. Each common form of update has a cheap rule; the rest go to the tape.
//!
//! ```text
//! f(x) += a(x, r)                 a sum:      every term gets the adjoint, and so does the earlier value
//! f(r) = f(r - 1) * a(r)          a scan:     no point is stored twice, so the loop can simply run backwards
//! f(x) = max(f(x), a(x, r))       a choice:   only the iteration that won gets the adjoint
//! f(x) = sin(f(x)) * a(x, r)      the rest:   record each value that is read, and then go backwards
//! ```

use kallitype_ir::{Expr, ExprSet, Op, Result, Rewriter, Traits, Type};
use kallitype_lang::algorithm::Func;

use crate::backwards::Increment;
use crate::build::{Builder, Store, is_read_of, read, read_all, redirect, value_index};
use crate::chain::WithAdjoint;
use crate::gather::Term;
use crate::history::{History, Mark};
use crate::index::{Loop, flatten, post_order, ranges, vars};
use crate::ledger::{Adjoint, Adjoints, Ledger, adjoints_at};
use crate::product::Product;
use crate::stage::Stage;
use crate::tape::differentiate_with_tape;
use crate::writer::Writer;

/// Contributes to all that definition `index` reads, the Func's earlier values included. If those have the same
/// adjoints as the values that it leaves, they are returned instead.
pub fn differentiate_definition(
    ledger: &mut Ledger,
    history: &mut History,
    index: usize,
    adjoints: &mut Adjoints,
) -> Result<Option<Adjoints>> {
    let func = history.func;
    let stage = &history.stages[index];
    let [Store { site, values }] = &stage.stores[..] else {
        differentiate_with_tape(ledger, history, index, adjoints)?;
        return Ok(None);
    };
    let recursive = nodes_that_read(func, stage);
    if index == 0 && !recursive.is_empty() {
        differentiate_scan(ledger, func, stage, adjoints, values, None, func)?;
        return Ok(None);
    }
    let old = read_all(func, site)?;
    let with_adjoints: Vec<usize> = (0..values.len()).filter(|value| adjoints[*value].is_some()).collect();
    let has_fixed_site = site.iter().all(|coordinate| !recursive.contains(coordinate));
    let has_fixed_stores = has_fixed_site && !recursive.contains(&stage.predicate);

    let is_sum = |value: &usize| only_adds(&values[*value], &old[*value], &recursive);
    if index == 0 || has_fixed_stores && with_adjoints.iter().all(is_sum) {
        let paired = pair_with_adjoints(values, adjoints, site)?;
        if let Some(product) = Product::of(func, stage) {
            product.pass_back(ledger, &paired[0].adjoint)?;
            return Ok(Some(adjoints.clone()));
        }
        for leaf in ledger.leaves(func, stage, &paired)? {
            if !is_read_of(&leaf.expr, func) {
                ledger.contribute_leaf(stage, &leaf, &stage.predicate);
            }
        }
        return Ok(Some(adjoints.clone()));
    }

    let choice = |value: &usize| Choice::of(*value, &values[*value], &old[*value], &recursive);
    if has_fixed_stores && let Some(writer) = Writer::of(&mut ledger.builder, stage) {
        differentiate_single_assignment(ledger, history, index, adjoints, &writer)?;
    } else if has_fixed_site && let Some(choices) = with_adjoints.iter().map(choice).collect::<Option<Vec<_>>>() {
        differentiate_choices(ledger, history, index, adjoints, &choices)?;
    } else {
        differentiate_with_tape(ledger, history, index, adjoints)?;
    }
    Ok(None)
}

/// The nodes of `stage` that depend on the values of `func` itself.
fn nodes_that_read(func: &Func, stage: &Stage) -> ExprSet {
    let mut recursive = ExprSet::default();
    for node in post_order(stage.exprs(), |node| node.has(Traits::READ)) {
        if is_read_of(&node, func) || node.args().iter().any(|arg| recursive.contains(arg)) {
            recursive.insert(node);
        }
    }
    recursive
}

/// Those of `values` that have an adjoint, each with its adjoint at `site`.
fn pair_with_adjoints(values: &[Expr], adjoints: &[Option<Adjoint>], site: &[Expr]) -> Result<Vec<WithAdjoint>> {
    let mut paired = Vec::new();
    for (value, adjoint) in values.iter().zip(adjoints) {
        if let Some(adjoint) = adjoint {
            paired.push(WithAdjoint { expr: value.clone(), adjoint: adjoint.read(site)? });
        }
    }
    Ok(paired)
}

/// Whether `value` is `old` plus something that does not depend on the Func.
fn only_adds(value: &Expr, old: &Expr, recursive: &ExprSet) -> bool {
    let mut sums = ExprSet::default();
    sums.insert(old.clone());
    for node in post_order([value], |node| recursive.contains(node)) {
        let extends = |sum: &Expr, term: &Expr| sums.contains(sum) && !recursive.contains(term);
        let is_sum = match node.parts() {
            (Op::Add, [a, b]) => extends(a, b) || extends(b, a),
            (Op::Sub, [a, b]) => extends(a, b),
            (Op::Select, [condition, a, b]) => extends(a, condition) && sums.contains(b),
            _ => false,
        };
        if is_sum {
            sums.insert(node);
        }
    }
    sums.contains(value)
}

/// For an update that stores to no point twice, like a scan: each read is of a value from before it or after it.
fn differentiate_single_assignment(
    ledger: &mut Ledger,
    history: &mut History,
    index: usize,
    adjoints: &mut Adjoints,
    writer: &Writer,
) -> Result<()> {
    let func = history.func;
    let stage = &history.stages[index];
    let types = func.types()?;
    let before = history.after(&mut ledger.builder, index - 1)?;
    let after = history.after(&mut ledger.builder, index)?;

    let values: Vec<Expr> = {
        let read_before_or_after = |node: Expr| {
            if !is_read_of(&node, func) {
                return node;
            }
            let is_written = writer.wrote_earlier(&mut ledger.builder, node.args());
            let new = redirect(&node, &after, node.args().to_vec());
            let old = redirect(&node, &before, node.args().to_vec());
            ledger.builder.arith.select(&is_written, &new, &old)
        };
        let mut rewriter = Rewriter::new(|expr| expr.has(Traits::READ), read_before_or_after);
        stage.stores[0].values.iter().map(|value| rewriter.apply(value)).collect()
    };
    for value in 0..types.len() {
        contribute_to_unchanged(ledger, func, stage, adjoints, value, |builder, loops| {
            let write = writer.write_to(builder, &vars(loops), loops);
            Ok(builder.arith.not(&write.happens))
        })?;
    }

    differentiate_scan(ledger, func, stage, adjoints, &values, Some(&before), &after)
}

/// For a definition whose `values` read the Func as it was `before`, if there was one, and as it is `after`.
pub fn differentiate_scan(
    ledger: &mut Ledger,
    func: &Func,
    stage: &Stage,
    adjoints: &mut Adjoints,
    values: &[Expr],
    before: Option<&Func>,
    after: &Func,
) -> Result<()> {
    let types = func.types()?;
    // The adjoint of a point also has what the later iterations that read it carry back.
    let mut running_total = None;
    if values.iter().any(|value| value.any(|node| is_read_of(node, after))) {
        let space = stage.loops_over(&stage.touched);
        let initial = adjoints_at(adjoints, &types, &vars(&space))?;
        let total = ledger.builder.define(&format!("d_{}_scan", func.name()), &space, &initial)?;
        for (value, ty) in types.iter().enumerate() {
            adjoints[value] = ty.is_float().then(|| Adjoint { func: total.clone(), value });
        }
        running_total = Some(total);
    }
    let mut carried = Vec::new();
    for leaf in ledger.leaves(func, stage, &pair_with_adjoints(values, adjoints, &stage.stores[0].site)?)? {
        if is_read_of(&leaf.expr, after) {
            let amount = ledger.builder.when(&stage.predicate, &leaf.adjoint);
            carried.push(Increment { at: leaf.expr.args().to_vec(), value: value_index(&leaf.expr), amount });
        } else if before.is_some_and(|before| is_read_of(&leaf.expr, before)) {
            ledger.contribute_leaf_to(func.symbol(), stage, &leaf, &stage.predicate);
        } else {
            ledger.contribute_leaf(stage, &leaf, &stage.predicate);
        }
    }
    if let Some(total) = running_total {
        ledger.builder.update_backwards(&total, stage, &carried, &[], Vec::new())?;
        ledger.builder.pad(total)?;
    }
    Ok(())
}

/// A value that each iteration either keeps, or replaces by something that does not depend on the Func.
struct Choice {
    /// Its position among the Func's values.
    value: usize,
    /// The condition that it is replaced.
    replaces: Expr,
    replacement: Expr,
}

impl Choice {
    /// `new` as a choice between `old` and something else, if it is one.
    fn of(value: usize, new: &Expr, old: &Expr, recursive: &ExprSet) -> Option<Self> {
        let not = |condition: &Expr| Expr::unary(Op::Not, condition);
        let mut replaces = Expr::bool(true);
        let mut replacement = new;
        while recursive.contains(replacement) {
            if replacement == old {
                return Some(Self { value, replaces: Expr::bool(false), replacement: Expr::number(old.ty(), 0) });
            }
            let (condition, inner) = match replacement.parts() {
                (Op::Select, [condition, a, b]) if b == old => (condition.clone(), a),
                (Op::Select, [condition, a, b]) if a == old => (not(condition), b),
                (op @ (Op::Min | Op::Max | Op::Minimum | Op::Maximum), [a, b])
                    if recursive.contains(a) != recursive.contains(b) =>
                {
                    let [low, high] = if matches!(op, Op::Min | Op::Minimum) { [a, b] } else { [b, a] };
                    if a == old {
                        (not(&Expr::binary(Op::Le, low, high)), b)
                    } else if b == old {
                        (Expr::binary(Op::Lt, low, high), a)
                    } else {
                        return None;
                    }
                }
                _ => return None,
            };
            replaces = Expr::binary(Op::And, &replaces, &condition);
            replacement = inner;
        }
        Some(Self { value, replaces, replacement: replacement.clone() })
    }
}

/// For an update that keeps either the old value or a new one, like a maximum: only the last new one counts. The update
/// is done again, recording for each point which iteration that is.
fn differentiate_choices(
    ledger: &mut Ledger,
    history: &mut History,
    index: usize,
    adjoints: &Adjoints,
    choices: &[Choice],
) -> Result<()> {
    let func = history.func;
    let stage = &history.stages[index];
    let site = &stage.stores[0].site;
    let reductions = stage.reduction_loops();
    let iteration = flatten(&mut ledger.builder.arith, &vars(reductions), &ranges(reductions)).position.cast(Type::I32);
    let marks: Vec<Mark> =
        choices.iter().map(|choice| Mark { condition: choice.replaces.clone(), value: iteration.clone() }).collect();
    let before = history.after(&mut ledger.builder, index - 1)?;
    let winners = history.replay(&mut ledger.builder, &format!("{}_winners", func.name()), &before, stage, &marks)?;

    for (position, choice) in choices.iter().enumerate() {
        let winner_at = |at: &[Expr]| read(&winners, adjoints.len() + position, at);
        let mut is_winner = Expr::binary(Op::Eq, &winner_at(site)?, &iteration);
        if reductions.iter().any(Loop::is_ragged) && !stage.predicate.any(|node| is_read_of(node, func)) {
            is_winner = ledger.builder.arith.and(&stage.predicate, &is_winner);
        }
        let replacement = std::slice::from_ref(&choice.replacement);
        let replacement = pair_with_adjoints(replacement, std::slice::from_ref(&adjoints[choice.value]), site)?;
        for leaf in ledger.leaves(func, stage, &replacement)? {
            ledger.contribute_leaf(stage, &leaf, &is_winner);
        }
        contribute_to_unchanged(ledger, func, stage, adjoints, choice.value, |_, loops| {
            Ok(Expr::binary(Op::Lt, &winner_at(&vars(loops))?, &Expr::int(Type::I32, 0)))
        })?;
    }
    Ok(())
}

/// Passes the adjoint of one value to the Func's earlier values, at the points that `stage` leaves unchanged.
fn contribute_to_unchanged(
    ledger: &mut Ledger,
    func: &Func,
    stage: &Stage,
    adjoints: &Adjoints,
    value: usize,
    is_unchanged: impl FnOnce(&mut Builder, &[Loop]) -> Result<Expr>,
) -> Result<()> {
    let Some(adjoint) = &adjoints[value] else { return Ok(()) };
    let loops = stage.loops_over(&stage.needed_after);
    let condition = is_unchanged(&mut ledger.builder, &loops)?;
    let at = vars(&loops);
    let amount = ledger.builder.when(&condition, &adjoint.read(&at)?);
    ledger.contribute(func.symbol(), value, Term { loops, at, value: amount });
    Ok(())
}

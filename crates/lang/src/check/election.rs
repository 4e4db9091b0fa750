//! Lets `argmin` and its like run in parallel under `atomic`, and still keep the very term that a serial loop would.
//!
//! No instruction updates a tuple, and among equal keys the order decides. So a helper Func first takes the least of
//! ballots that hold a key's rank above the iteration's number. Then only that iteration makes the update.
//!
//! ```text
//! best[] = select(key[r] < best[][1], (r, key[r]), best[])
//! ```
//!
//! becomes
//!
//! ```text
//! ballot[] = min(ballot[], rank(key[r]) << 32 | r)                         an atomic instruction
//! best[] = select(key[r] < best[][1], (r, key[r]), best[])    where u32(ballot[]) == r
//! ```

use kallitype_ir::{Expr, MathFn, Op, Piece, Symbol, Traits, Type};

use super::member::{Choice, Member};
use super::resolve::{Resolved, called_by};
use crate::ops::Contest;
use crate::plan::{self, Definition, Domain, Requirement};
use crate::schedule::{Legality, LoopLevel, StageSchedule};

/// Adds a helper for each update that needs one. Gives what that requires of the arguments.
pub(super) fn hold_elections(resolved: &mut Resolved) -> Vec<Requirement> {
    let mut requirements = Vec::new();
    for position in 0..resolved.members.len() {
        for variant in 1..resolved.members[position].variants.len() {
            let member = &resolved.members[position];
            let Some((contest, key)) = contest_of(member, variant) else { continue };
            if shares_loops(member.symbol(), &resolved.members) {
                continue;
            }
            let member = &mut resolved.members[position];
            requirements.push(fits_a_ballot(&member.func.definitions[variant]));
            let helper = elect(member, variant, contest, &key);
            let reads = called_by(&helper.func);
            let is_read = |callee: &usize| reads.contains(resolved.members[*callee].symbol());
            let callees = resolved.callees[position].iter().copied().filter(is_read).collect();
            resolved.callees[position].push(resolved.members.len());
            resolved.callees.push(callees);
            resolved.members.push(helper);
            resolved.funcs.push(resolved.funcs[position].clone());
        }
    }
    requirements
}

/// The contest that an update holds and its key, if its iterations race and the key fits half a ballot.
fn contest_of(member: &Member, variant: usize) -> Option<(Contest, Expr)> {
    let schedule = &member.variants[variant].schedule;
    let is_specialized = member.choices.iter().any(|choice| !matches!(choice, Choice::Variant(_)));
    if schedule.atomic.is_none() || is_specialized || member.compute.level == LoopLevel::Inlined {
        return None;
    }
    let definition = &member.func.definitions[variant];
    let legality = Legality::new(member.symbol(), definition, true, schedule);
    let (contest, key) = legality.reduction()?.sole_contest()?;
    let has_effects = definition.exprs().any(|expr| expr.has(Traits::EFFECT | Traits::UNDEF));
    (key.ty().bits <= 32 && !has_effects && !legality.racing_loops().is_empty()).then(|| (contest, key.clone()))
}

/// Whether another Func is computed in the loops of `func` or with them, where a helper could not read it.
fn shares_loops(func: &Symbol, members: &[Member]) -> bool {
    let is_inside =
        |level: &LoopLevel| matches!(level.settled(), Ok(LoopLevel::At { func: host, .. }) if host == *func);
    members.iter().any(|member| {
        let mut partners = member.variants.iter().filter_map(|variant| variant.schedule.with.as_ref());
        is_inside(&member.compute.level) || partners.any(|with| is_inside(&with.level) || member.symbol() == func)
    })
}

/// Leaves an update of `member` to the iteration that wins, and gives the helper that says which that is.
fn elect(member: &mut Member, variant: usize, contest: Contest, key: &Expr) -> Member {
    let symbol = Symbol::unique(&format!("{}_ballot", member.symbol()));
    let func = &mut member.func;
    let update = &mut func.definitions[variant];
    let mut turn = turn_of(update);
    if contest.ties_replace {
        turn = Expr::unary(Op::Not, &turn);
    }
    let upper = Expr::binary(Op::Shl, &rank_of(key, contest).cast(Type::U64), &Expr::int(Type::U64, 32));
    let ballot = Expr::binary(Op::Or, &upper, &turn.cast(Type::U64));
    let least = Expr::new(Type::U64, Op::Call { callee: symbol.clone(), value: 0 }, update.site.iter().cloned());
    let start = Definition::pure(&func.args, vec![Expr::int(Type::U64, u64::MAX)], &update.location);
    let vote = Definition { values: vec![Expr::binary(Op::Min, &least, &ballot)], ..update.clone() };

    let has_won = Expr::binary(Op::Eq, &least.cast(Type::U32), &turn);
    update.predicate =
        update.predicate.take().into_iter().chain([has_won]).reduce(|a, b| Expr::binary(Op::And, &a, &b));
    let loops_of = |variant: usize| {
        let schedule = member.variants[variant].schedule.clone();
        StageSchedule { touched: true, prefetches: Vec::new(), streaming: Default::default(), ..schedule }
    };
    let stages = vec![loops_of(0), loops_of(variant)];
    let schedule = &mut member.variants[variant].schedule;
    schedule.atomic = None;
    schedule.allow_races = true;

    let mut helper = plan::Func::new(symbol, vec![Type::U64], func.args.clone(), &func.location);
    helper.definitions = vec![start, vote];
    Member { compute: member.compute.clone(), ..Member::new(helper, stages, false) }
}

/// The reduction variables of an update, innermost first, each with its min and extent.
fn reductions(update: &Definition) -> impl DoubleEndedIterator<Item = (Expr, &Expr, &Expr)> {
    update.iterators.iter().filter_map(|iterator| match &iterator.domain {
        Domain::Reduction { min, extent } => Some((Expr::var(Type::I32, &iterator.symbol), min, extent)),
        Domain::Pure(_) => None,
    })
}

/// How many iterations come before this one, as a `uint32`.
fn turn_of(update: &Definition) -> Expr {
    let mut turn = Expr::int(Type::U32, 0);
    for (var, min, extent) in reductions(update).rev() {
        let earlier = Expr::binary(Op::Mul, &turn, &extent.cast(Type::U32));
        turn = Expr::binary(Op::Add, &earlier, &Expr::binary(Op::Sub, &var, min).cast(Type::U32));
    }
    turn
}

fn fits_a_ballot(update: &Definition) -> Requirement {
    let most = Expr::int(Type::I64, u32::MAX);
    let mut turns = Expr::int(Type::I64, 1);
    for (_, _, extent) in reductions(update) {
        let extent = Expr::binary(Op::Max, &extent.cast(Type::I64), &Expr::int(Type::I64, 0));
        turns = Expr::binary(Op::Min, &Expr::binary(Op::Mul, &turns, &extent), &most);
    }
    let message = "an atomic argmin or argmax takes under 2^32 steps; use rfactor";
    Requirement {
        condition: Expr::binary(Op::Lt, &turns, &most),
        message: vec![Piece::Text(message.into())],
        shown: Vec::new(),
        location: update.location.clone(),
    }
}

/// A `uint32` that is lower for a better key, and equal for keys that tie.
fn rank_of(key: &Expr, contest: Contest) -> Expr {
    let word = |bits: u32| Expr::int(Type::U32, bits);
    let flipped = |bits: &Expr, mask: u32| Expr::binary(Op::Xor, bits, &word(mask));
    let directed = |ascending: Expr| if contest.least { ascending } else { flipped(&ascending, u32::MAX) };
    const SIGN: u32 = 1 << 31;
    if !key.ty().is_float() {
        let bits = key.cast(Type::I32).cast(Type::U32);
        return directed(if key.ty().is_signed() { flipped(&bits, SIGN) } else { bits });
    }
    let key = key.cast(Type::F32);
    let bits = Expr::new(Type::U32, Op::Reinterpret, [key.clone()]);
    // A negative number counts down from the middle and a positive one up, so the two zeros tie.
    let is_negative = Expr::binary(Op::Le, &word(SIGN), &bits);
    let ascending = Expr::select(&is_negative, &Expr::binary(Op::Sub, &word(0), &bits), &flipped(&bits, SIGN));
    let is_nan = Expr::new(Type::BOOL, Op::Math(MathFn::IsNan), [key]);
    Expr::select(&is_nan, &word(if contest.nan_wins { 0 } else { u32::MAX }), &directed(ascending))
}

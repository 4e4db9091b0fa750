//! `fuse_reductions`: runs a maximum, and the sums that depend on its result, in one pass.
//!
//! ```text
//! peak = maximum(s[r]);  total = sum(exp(s[r] - peak) * v[r])
//! ```
//!
//! Such a term is proportional to `exp(-peak)`. So a sum that was taken against one peak becomes the sum against
//! another when it is multiplied by the `exp` of their difference. Each block of terms is summed against its own peak:
//!
//! ```text
//! peak_block[b]  = maximum(s[r]) over block b
//! total_block[b] = sum(exp(s[r] - peak_block[b]) * v[r]) over block b
//! fused          = (new, fused[1] * exp(fused[0] - new) + total_block[b] * exp(peak_block[b] - new)),
//!                  where new = max(fused[0], peak_block[b])
//! ```
//!
//! No `exp` has a positive argument, so none overflows where the definition does not.

use kallitype_ir::{Combiner, Expr, Location, MathFn, Op, Result, Symbol, Type, error};
use rustc_hash::FxHashMap;

use super::dependent::{Group, Reduction};
use super::masks::{Edge, edges, hidden_term};
use super::time_tiles::{calls, number, plus};
use crate::algorithm::{Body, Var};
use crate::plan::{Definition, Domain, IterVar};

/// The new body of the Func that was given the directive, and those of the Funcs that it makes: the one that has all
/// the results, one for the blocks of each reduction, and any that look for hidden values.
pub(super) struct Fused {
    pub own: Body,
    pub made: Vec<Body>,
}

struct Fuser<'a> {
    group: &'a Group,
    size: i64,
    names: &'a [Symbol],
    block: Symbol,
    edges: Vec<Edge>,
    location: &'a Location,
}

/// What the Funcs that `reader` makes are called.
pub(super) fn labels(reader: &str, group: &Group) -> Vec<String> {
    let blocks = group.members.iter().map(|member| format!("{}_block", member.reduction.func));
    let searches = searched(group, &edges(group))
        .into_iter()
        .map(|index| format!("{}_unruly", group.members[index].reduction.func));
    [format!("{reader}_fused")].into_iter().chain(blocks).chain(searches).collect()
}

/// The sums whose hidden terms may not be zero.
fn searched(group: &Group, edges: &[Edge]) -> Vec<usize> {
    (1..group.members.len())
        .filter(|index| !edges.is_empty() && hidden_term(group, &group.members[*index]).is_some())
        .collect()
}

pub(super) fn fuse(group: &Group, size: i64, names: &[Symbol], location: &Location) -> Result<Fused> {
    let fuser = Fuser { group, size, names, block: Var::new("block").symbol(), edges: edges(group), location };
    let mut made = vec![fuser.fused()];
    made.extend((0..group.members.len()).map(|member| fuser.blocks(member)));
    made.extend(searched(group, &fuser.edges).into_iter().filter_map(|member| Some(fuser.search(member)?.1)));
    Ok(Fused { own: fuser.reader()?, made })
}

impl Fuser<'_> {
    fn peak(&self) -> &Reduction {
        &self.group.members[0].reduction
    }

    fn types(&self) -> Vec<Type> {
        self.group.members.iter().map(|member| member.reduction.term.ty()).collect()
    }

    /// A member's value for one block, where the fused Func's dimensions are at `site`.
    fn block_of(&self, member: usize, site: &[Expr], block: &Expr) -> Expr {
        let own = self.group.members[member].dims.iter().map(|dim| site[*dim].clone());
        let coordinates: Vec<Expr> = own.chain([block.clone()]).collect();
        calls(&self.names[member + 1], &self.types()[member..=member], &coordinates).remove(0)
    }

    fn blocks(&self, index: usize) -> Body {
        let member = &self.group.members[index];
        let Reduction { args, combiner, variable, .. } = &member.reduction;
        let block = Expr::var(Type::I32, &self.block);
        let mut site = vec![number(0); self.group.args.len()];
        for (arg, dim) in args.iter().zip(&member.dims) {
            site[*dim] = Expr::var(Type::I32, arg);
        }
        let own_peak = finite(&self.block_of(0, &site, &block));
        let term = member.term.rewrite(|node| if self.peak().is_called_by(&node) { own_peak.clone() } else { node });
        let within = Var::new("r").symbol();
        let step = plus(&Expr::var(Type::I32, &within), &block, self.size);
        // Bounds inference would not see what the predicate says of a sum.
        let Reduction { min, extent, .. } = self.peak();
        let last = plus(&plus(min, extent, 1), &number(1), -1);
        let position = plus(min, &step, 1);
        let position = Expr::new(Type::I32, Op::Promise, [position.clone(), position, last]);
        let term = term.substitute(&FxHashMap::from_iter([(variable.clone(), position)]));

        let args = [&args[..], std::slice::from_ref(&self.block)].concat();
        let start = Definition::pure(&args, vec![combiner.identity(term.ty())], self.location);
        let old = start.old_values(&self.names[index + 1]).remove(0);
        let values = vec![Expr::binary(combiner.op(), &old, &term)];
        let predicate = Some(Expr::binary(Op::Lt, &step, &self.peak().extent));
        let update = over(within, number(self.size), Definition { values, predicate, ..start.clone() });
        Body::new(args, vec![term.ty()], vec![start, update])
    }

    fn fused(&self) -> Body {
        let Group { args, members, .. } = self.group;
        let site: Vec<Expr> = args.iter().map(|arg| Expr::var(Type::I32, arg)).collect();
        let own: Vec<Expr> = members[0].dims.iter().map(|dim| site[*dim].clone()).collect();
        let mut starts: Vec<Expr> = self.types().into_iter().map(|ty| Expr::number(ty, 0)).collect();
        starts[0] = self.peak().at(&self.peak().start, &own);
        let start = Definition::pure(args, starts, self.location);

        let variable = Var::new("blocks").symbol();
        let block = Expr::var(Type::I32, &variable);
        let old = start.old_values(&self.names[0]);
        let own_peak = self.block_of(0, &site, &block);
        let new = Expr::binary(Op::Maximum, &old[0], &own_peak);
        let mut values = vec![new.clone()];
        for (index, member) in members.iter().enumerate().skip(1) {
            let corrected = |sum: &Expr, peak: &Expr| {
                let rise = Expr::binary(Op::Sub, &finite(peak), &finite(&new));
                let power = Expr::binary(Op::Mul, &rise, &Expr::float(rise.ty(), member.rate));
                let correction = Expr::new(power.ty(), Op::Math(MathFn::Exp), [power]);
                Expr::binary(Op::Mul, sum, &correction.cast(sum.ty()))
            };
            let [before, now] =
                [corrected(&old[index], &old[0]), corrected(&self.block_of(index, &site, &block), &own_peak)];
            values.push(Expr::binary(Op::Add, &before, &now));
        }
        let count = Expr::binary(Op::Div, &plus(&self.peak().extent, &number(self.size - 1), 1), &number(self.size));
        let shows_any = |edge: &Edge| {
            let nearest = plus(&self.peak().min, &number(if edge.hides_later { 0 } else { self.size - 1 }), 1);
            self.peak().at(&edge.shows(&plus(&nearest, &block, self.size)), &own)
        };
        let predicate = self.edges.iter().map(shows_any).reduce(|a, b| Expr::binary(Op::And, &a, &b));
        let update = over(variable, count, Definition { values, predicate, ..start.clone() });
        Body::new(args.clone(), self.types(), vec![start, update])
    }

    /// The Func that finds, for each edge, the position furthest on its hidden side where zero times a sum's value is NaN.
    fn search(&self, index: usize) -> Option<(&Symbol, Body)> {
        let position = searched(self.group, &self.edges).iter().position(|each| *each == index)?;
        let name = &self.names[1 + self.group.members.len() + position];
        let member = &self.group.members[index];
        let Reduction { args, variable, min, extent, .. } = &member.reduction;
        let term = hidden_term(self.group, member)?;
        let args: Vec<Symbol> = args.iter().filter(|arg| term.mentions(arg)).cloned().collect();
        let step = Var::new("r").symbol();
        let at = plus(min, &Expr::var(Type::I32, &step), 1);
        let term = term.substitute(&FxHashMap::from_iter([(variable.clone(), at.clone())]));
        let is_unruly = Expr::new(Type::BOOL, Op::Math(MathFn::IsNan), [term]);
        let combiners = self.edges.iter().map(|edge| if edge.hides_later { Combiner::Max } else { Combiner::Min });
        let start =
            Definition::pure(&args, combiners.clone().map(|it| it.identity(Type::I32)).collect(), self.location);
        let further = |(combiner, old): (Combiner, Expr)| {
            Expr::binary(combiner.op(), &old, &Expr::select(&is_unruly, &at, &combiner.identity(Type::I32)))
        };
        let values = combiners.zip(start.old_values(name)).map(further).collect();
        let update = over(step, extent.clone(), Definition { values, ..start.clone() });
        Some((name, Body::new(args, vec![Type::I32; self.edges.len()], vec![start, update])))
    }

    /// Whether a sum has such a value on the hidden side of an edge.
    fn hides_nan(&self, index: usize, coordinates: &[Expr], site: &[Expr]) -> Expr {
        let mut any = Expr::bool(false);
        let Some((name, search)) = self.search(index) else { return any };
        let reduction = &self.group.members[index].reduction;
        let at: Vec<Expr> =
            search.args.iter().map(|arg| reduction.at(&Expr::var(Type::I32, arg), coordinates)).collect();
        let own: Vec<Expr> = self.group.members[0].dims.iter().map(|dim| site[*dim].clone()).collect();
        for ((edge, found), none) in
            self.edges.iter().zip(calls(name, &search.types, &at)).zip(&search.definitions[0].values)
        {
            let is_hidden = Expr::unary(Op::Not, &self.peak().at(&edge.shows(&found), &own));
            any = Expr::binary(Op::Or, &any, &Expr::binary(Op::And, &Expr::binary(Op::Ne, &found, none), &is_hidden));
        }
        any
    }

    fn reader(&self) -> Result<Body> {
        let mut failure = None;
        let body = self.group.reader.map(|expr| {
            self.with_results(expr).unwrap_or_else(|error| {
                failure = Some(error);
                expr.clone()
            })
        });
        failure.map_or(Ok(body), Err)
    }

    /// `expr`, calling the fused Func where it called a member.
    fn with_results(&self, expr: &Expr) -> Result<Expr> {
        let mut failure = None;
        let result = expr.rewrite(|node| {
            let Some(index) = self.group.members.iter().position(|it| it.reduction.is_called_by(&node)) else {
                return node;
            };
            self.result(index, node.args()).unwrap_or_else(|error| {
                failure = Some(error);
                node
            })
        });
        failure.map_or(Ok(result), Err)
    }

    fn result(&self, index: usize, coordinates: &[Expr]) -> Result<Expr> {
        let member = &self.group.members[index];
        let site = self.group.site_for(member, coordinates).ok_or_else(|| {
            error!(Schedule, "{} must be used at the same place as the other reductions", member.reduction.func)
        })?;
        let results = calls(&self.names[0], &self.types(), &site);
        if index == 0 {
            return Ok(results[0].clone());
        }
        // Where the peak is minus infinity, so is each score, and their difference is NaN.
        let [peak, sum] = [&results[0], &results[index]];
        let has_no_peak = Expr::binary(Op::Eq, peak, &Expr::float(peak.ty(), f64::NEG_INFINITY));
        let is_nan = Expr::binary(Op::Or, &has_no_peak, &self.hides_nan(index, coordinates, &site));
        let mut sum = Expr::select(&is_nan, &Expr::float(sum.ty(), f64::NAN), sum);
        for (op, factor) in &member.outside {
            let factor = self.with_results(&member.reduction.at(factor, coordinates))?;
            sum = Expr::binary(op.clone(), &sum, &factor.cast(sum.ty()));
        }
        let has_terms = Expr::binary(Op::Lt, &number(0), &self.peak().extent);
        let sum = Expr::select(&has_terms, &sum, &Expr::number(sum.ty(), 0));
        Ok(Expr::binary(Op::Add, &member.reduction.at(&member.reduction.start, coordinates), &sum))
    }
}

/// A peak to subtract. Where all of a block is masked with minus infinity, its terms are then zero, and not NaN.
fn finite(peak: &Expr) -> Expr {
    let lowest = if peak.ty() == Type::F32 { f32::MIN.into() } else { f64::MIN };
    Expr::binary(Op::Maximum, peak, &Expr::float(peak.ty(), lowest))
}

fn over(variable: Symbol, extent: Expr, mut update: Definition) -> Definition {
    update.iterators.insert(0, IterVar { symbol: variable, domain: Domain::Reduction { min: number(0), extent } });
    update
}

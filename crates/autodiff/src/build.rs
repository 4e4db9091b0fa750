//! Makes Funcs from restated expressions, keeping every read inside the box where its Func or input may be read.
//!
//! A stencil of adjoints reaches further than the original did. A read that may leave the box is clamped, unless it is
//! of an adjoint: that is *padded*, which means that it counts as zero outside.
//!
//! ```text
//! d_out(x - 1) * a(x - 1)      becomes      d_out_padded(x - 1) * a(max(x - 1, 0))
//! ```

use kallitype_arith::{Simplifier, add, conjuncts, narrowed, offset};
use kallitype_ir::{Expr, ExprMap, Interval, Location, Op, Result, Rewriter, Symbol, Traits, Type, error};
use kallitype_lang::algorithm::{Func, RDom};
use kallitype_lang::ops::{self, Operand, boundary::Boundary};
use kallitype_lang::schedule::{Attached, Directive, LoopLevel, Schedules, StagePath};
use kallitype_lower::to_index;
use rustc_hash::FxHashMap;

use crate::index::{Loop, Region, export, extent, post_order, ranges, scope, wide};

/// A dimension this short is kept closed, since each point outside would add much to the work.
const MAX_SHORT_EXTENT: i64 = 32;

pub struct Builder {
    pub arith: Simplifier,
    pub location: Location,
    /// Where each Func and input can be read without reading any input beyond what the original pipeline does.
    pub regions: FxHashMap<Symbol, Region>,
    /// The Funcs that stand for zero outside their regions.
    padded: FxHashMap<Symbol, Padding>,
    /// Variables that stand for the elements of buffers in the bounds of reduction domains.
    pub lookups: ExprMap<Expr>,
}

struct Padding {
    /// A Func that really is zero outside.
    func: Func,
    /// The *open* dimensions, along which the Func itself can be read anywhere, and comes out as zero outside. Such a
    /// stencil of adjoints needs no clamp, and a chain of them has none within another.
    open: Vec<bool>,
}

/// One of the stores that a point of an update makes.
#[derive(Clone)]
pub struct Store {
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
}

/// An index, and the range that it must be in.
#[derive(Clone)]
pub struct Limit {
    pub index: Expr,
    pub range: Interval,
}

/// The sides on which an index may leave a range.
#[derive(Clone, Copy)]
pub struct Overhang {
    pub below: bool,
    pub above: bool,
}

impl Builder {
    pub fn new(location: &Location) -> Self {
        Self {
            // Floats are left as they are written, since the target may ask for that.
            arith: Simplifier::new(true),
            location: location.clone(),
            regions: FxHashMap::default(),
            padded: FxHashMap::default(),
            lookups: ExprMap::default(),
        }
    }

    /// The range with this `int32` min and extent. Elements of buffers in them become variables.
    pub fn range(&mut self, min: &Expr, extent: &Expr) -> Interval {
        let Builder { arith, lookups, .. } = self;
        let variable_for_lookup = |node: Expr| {
            let Op::Call { .. } = node.op() else { return node };
            let known = lookups.iter().find(|(_, lookup)| **lookup == node).map(|(variable, _)| variable.clone());
            let variable = known.unwrap_or_else(|| Expr::var(node.ty(), &Symbol::unique("lookup")));
            lookups.insert(variable.clone(), node);
            variable
        };
        let mut name_lookups = Rewriter::new(|expr| expr.has(Traits::READ), variable_for_lookup);
        let mut as_index = |bound: &Expr| {
            let bound = arith.simplify(&name_lookups.apply(&ops::convert(bound, Type::I32)));
            to_index(arith, &bound)
        };
        let min = as_index(min);
        let extent = as_index(extent);
        Interval { max: offset(&add(&min, &extent), -1), min }
    }

    pub fn region(&mut self, min_and_extent: &[(Expr, Expr)]) -> Region {
        min_and_extent.iter().map(|(min, extent)| self.range(min, extent)).collect()
    }

    /// A Func of `loops`, whose region is their ranges.
    pub fn define(&mut self, name: &str, loops: &[Loop], values: &[Expr]) -> Result<Func> {
        let func = Func::new(name, self.location.clone());
        let site: Vec<Expr> = loops.iter().map(|each| Expr::var(Type::I32, &each.symbol)).collect();
        let mut exported = self.lookups.clone();
        let values: Vec<Expr> = self.confine(values, loops).iter().map(|value| export(value, &mut exported)).collect();
        func.define(&site, &values, self.location.clone())?;
        self.regions.insert(func.symbol().clone(), ranges(loops));
        Ok(func)
    }

    /// Adds an update. Those of `loops` that are not the Func's own variables become a reduction domain.
    pub fn update(&mut self, func: &Func, loops: &[Loop], stores: &[Store], predicate: &Expr) -> Result<()> {
        let body = func.body()?;
        let mut exported = self.lookups.clone();
        let reductions: Vec<&Loop> = loops.iter().filter(|each| !body.args.contains(&each.symbol)).collect();
        let is_ended = |each: &Loop| {
            conjuncts(predicate).iter().any(|test| matches!(test.op(), Op::Lt | Op::Le) && test.mentions(&each.symbol))
        };
        if reductions.iter().any(|each| each.is_ragged() && !is_ended(each)) {
            return Err(error!(
                Algorithm,
                "the gradient needs a limit on the extent of this domain; clamp that extent"
            ));
        }
        let domain = self.domain(&reductions, &mut exported)?;

        let mut confined = Vec::new();
        for store in stores {
            let site = self.confine(&store.site, loops);
            let site = self.clamp(func.symbol(), &site, loops);
            let values = self.confine(&store.values, loops);
            confined.push(Store { site, values }.map(|expr| export(expr, &mut exported)));
        }
        let Store { site, values } = Store::bundle(&confined)?;

        if body.definitions.len() == 1 {
            store_whole(func, &self.location)?;
        }
        match domain {
            Some(domain) => {
                if predicate.as_bool() != Some(true) {
                    let predicate = self.confine(std::slice::from_ref(predicate), loops).remove(0);
                    domain.restrict(&export(&predicate, &mut exported))?;
                }
                func.update_over(&domain, &site, &values, self.location.clone())?;
            }
            None => func.define(&site, &values, self.location.clone())?,
        }
        allow_autoscheduling(func, body.definitions.len(), &self.location)
    }

    /// A reduction domain over `loops`, if there are any. Its variables replace theirs in `exported`.
    fn domain(&mut self, loops: &[&Loop], exported: &mut ExprMap<Expr>) -> Result<Option<RDom>> {
        if loops.is_empty() {
            return Ok(None);
        }
        let mut bounds = Vec::new();
        for each in loops {
            let size = self.arith.max(&extent(&each.range), &Expr::index(0));
            bounds.push((export(&each.range.min, exported), export(&size, exported)));
        }
        let domain = RDom::new("r", &bounds)?;
        for (each, variable) in loops.iter().zip(domain.vars()) {
            exported.insert(each.var(), variable.expr());
        }
        Ok(Some(domain))
    }

    /// Makes a finished Func count as zero outside its region.
    pub fn pad(&mut self, func: Func) -> Result<Func> {
        let open = vec![false; func.rank()?];
        self.pad_unless(func, open)
    }

    /// As [`Builder::pad`], for a Func that needs nothing in the dimensions that are `open`.
    pub fn pad_unless(&mut self, func: Func, open: Vec<bool>) -> Result<Func> {
        let mut exported = self.lookups.clone();
        let mut bounds = Vec::new();
        for (range, is_open) in self.regions[func.symbol()].iter().zip(&open) {
            bounds.push((!is_open).then(|| (export(&range.min, &mut exported), export(&extent(range), &mut exported))));
        }
        let zeros = func.types()?.into_iter().map(|ty| Expr::number(ty, 0).into()).collect();
        let name = format!("{}_padded", func.name());
        let padded = Boundary::ConstantExterior(zeros).of_func(&name, &func, &bounds, self.location.clone())?;
        self.padded.insert(func.symbol().clone(), Padding { func: padded, open });
        Ok(func)
    }

    /// The Func that really is zero outside the region of `func`.
    pub fn padded(&self, func: &Func) -> &Func {
        &self.padded[func.symbol()].func
    }

    /// Marks those of `loops` along which `value` reads adjoints beyond their regions, or ones that are open.
    pub fn mark_open(&mut self, value: &Expr, loops: &[Loop], open: &mut [bool]) {
        for node in post_order([value], |node| node.has(Traits::READ)) {
            let Some(callee) = node.op().symbol() else { continue };
            let Some(padding) = self.padded.get(callee) else { continue };
            let callee_is_open = padding.open.clone();
            let region = self.regions[callee].clone();
            for (dim, index) in node.args().iter().enumerate() {
                if index.has(Traits::READ) {
                    continue;
                }
                if callee_is_open[dim] || self.overhang(index, &region[dim], loops).any() {
                    for (each, is_open) in loops.iter().zip(&mut *open) {
                        let is_long = extent(&each.range).as_i64().is_none_or(|size| size > MAX_SHORT_EXTENT);
                        *is_open |= is_long && index.mentions(&each.symbol);
                    }
                }
            }
        }
    }

    /// The same expressions wherever their reads are inside the regions. Other reads are clamped, or give zero.
    fn confine(&mut self, exprs: &[Expr], loops: &[Loop]) -> Vec<Expr> {
        let mut rewriter = Rewriter::new(|expr| expr.has(Traits::READ), |node| self.confine_read(node, loops));
        exprs.iter().map(|expr| rewriter.apply(expr)).collect()
    }

    fn confine_read(&mut self, node: Expr, loops: &[Loop]) -> Expr {
        let (Op::Call { callee, .. }, at) = node.parts() else { return node };
        let clamped = self.clamp(callee, at, loops);
        let Some(padding) = self.padded.get(callee) else { return node.with_args(clamped) };
        let is_safe = |dim: usize| clamped[dim] == at[dim] || padding.open[dim] && !at[dim].has(Traits::READ);
        if (0..at.len()).all(is_safe) {
            return node;
        }
        // A coordinate that comes from data needs bounds even so. One step outside the region is zero already.
        let mut coordinates = at.to_vec();
        for (index, range) in coordinates.iter_mut().zip(&self.regions[callee]) {
            if index.has(Traits::READ) {
                let capped = self.arith.min(index, &offset(&range.max, 1));
                *index = self.arith.max(&capped, &offset(&range.min, -1));
            }
        }
        redirect(&node, &padding.func, coordinates)
    }

    /// The point of the region of `source` that is nearest to `at`.
    pub fn clamp(&mut self, source: &Symbol, at: &[Expr], loops: &[Loop]) -> Vec<Expr> {
        let region = self.regions[source].clone();
        let mut clamped = at.to_vec();
        for (index, range) in clamped.iter_mut().zip(&region) {
            let overhang = self.overhang(index, range, loops);
            if overhang.any() && !index.has(Traits::READ) {
                *index = self.arith.node(Expr::unary(Op::Likely, index));
            }
            if overhang.above {
                *index = self.arith.min(index, &range.max);
            }
            if overhang.below {
                *index = self.arith.max(index, &range.min);
            }
        }
        clamped
    }

    /// The sides on which `index` may leave `range`, somewhere in `loops`.
    pub fn overhang(&mut self, index: &Expr, range: &Interval, loops: &[Loop]) -> Overhang {
        let bounds = self.arith.bounds(index, &scope(loops));
        Overhang {
            below: !self.arith.proves_le(&range.min, &bounds.min),
            above: !self.arith.proves_le(&bounds.max, &range.max),
        }
    }

    /// The condition that all the limits are kept, without what holds throughout `loops`.
    pub fn within(&mut self, limits: &[Limit], loops: &[Loop]) -> Expr {
        let mut all = Expr::bool(true);
        for Limit { index, range } in limits {
            let overhang = self.overhang(index, range, loops);
            let mut tests = Vec::new();
            if overhang.below && overhang.above && range.min == range.max {
                tests.push(self.arith.binary(Op::Eq, index, &range.min));
            } else {
                if overhang.below {
                    tests.push(self.arith.le(&range.min, index));
                }
                if overhang.above {
                    tests.push(self.arith.le(index, &range.max));
                }
            }
            for test in &tests {
                all = self.arith.and(&all, test);
            }
        }
        all
    }

    /// `value` where `condition` holds, and elsewhere zero.
    pub fn when(&mut self, condition: &Expr, value: &Expr) -> Expr {
        self.arith.select(condition, value, &Expr::number(value.ty(), 0))
    }
}

impl Store {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.site.iter().chain(&self.values)
    }

    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        Self {
            site: self.site.iter().map(&mut replace).collect(),
            values: self.values.iter().map(&mut replace).collect(),
        }
    }

    /// One store that stands for all of `stores`, with a `scatter` wherever they differ.
    fn bundle(stores: &[Self]) -> Result<Self> {
        let merge = |parts: Vec<&Expr>| {
            if parts.iter().all(|part| *part == parts[0]) {
                return Ok(parts[0].clone());
            }
            ops::bundle(&parts.into_iter().map(Operand::from).collect::<Vec<_>>())
        };
        let mut bundled = stores[0].clone();
        for (dim, coordinate) in bundled.site.iter_mut().enumerate() {
            *coordinate = merge(stores.iter().map(|store| &store.site[dim]).collect())?;
        }
        for (position, value) in bundled.values.iter_mut().enumerate() {
            *value = merge(stores.iter().map(|store| &store.values[position]).collect())?;
        }
        Ok(bundled)
    }
}

impl Limit {
    /// The limit that `index` is zero.
    pub fn zero(index: Expr) -> Self {
        Self { index, range: Interval { min: Expr::index(0), max: Expr::index(0) } }
    }
}

impl Overhang {
    fn any(self) -> bool {
        self.below || self.above
    }
}

/// One value of `func` at some indices.
pub fn read(func: &Func, value: usize, at: &[Expr]) -> Result<Expr> {
    let call = Op::Call { callee: func.owning_symbol(), value: value as u32 };
    Ok(Expr::new(func.body()?.types[value], call, at.iter().cloned()))
}

/// One value of an adjoint, in the type that it is summed in. It may be [stored](as_stored) in a narrower one.
pub fn read_adjoint(func: &Func, value: usize, at: &[Expr]) -> Result<Expr> {
    read(func, value, at).map(|stored| stored.cast(wide(stored.ty())))
}

/// An adjoint that only passes on 16-bit values keeps their type, so that matrix instructions can take it.
pub fn as_stored(adjoint: Expr) -> Expr {
    let narrow = narrowed(&adjoint);
    // It is read back in its `wide` type, which has to be the one that it has now.
    if narrow.ty().is_float() && narrow.ty().bits == 16 && wide(narrow.ty()) == adjoint.ty() { narrow } else { adjoint }
}

pub fn read_all(func: &Func, at: &[Expr]) -> Result<Vec<Expr>> {
    (0..func.body()?.types.len()).map(|value| read(func, value, at)).collect()
}

pub fn is_read_of(expr: &Expr, func: &Func) -> bool {
    matches!(expr.op(), Op::Call { callee, .. } if callee == func.symbol())
}

/// Which of its source's values a read gives. A parameter has only one.
pub fn value_index(leaf: &Expr) -> usize {
    if let Op::Call { value, .. } = leaf.op() { *value as usize } else { 0 }
}

/// `call`, made to `func` instead.
pub fn redirect(call: &Expr, func: &Func, at: Vec<Expr>) -> Expr {
    let Op::Call { value, .. } = call.op() else { unreachable!("only calls are redirected") };
    Expr::new(call.ty(), Op::Call { callee: func.owning_symbol(), value: *value }, at)
}

/// Schedules a Func that users have no handle to, and that would be computed again for each use if inlined.
pub fn store_whole(func: &Func, location: &Location) -> Result<()> {
    Attached.apply(func, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Root), location.clone())?;
    allow_autoscheduling(func, 0, location)
}

/// Tells the autoscheduler that it may replace the schedule of a definition.
pub fn allow_autoscheduling(func: &Func, definition: usize, location: &Location) -> Result<()> {
    Attached.apply(func, &StagePath { definition, ..StagePath::PURE }, Directive::Unscheduled, location.clone())
}

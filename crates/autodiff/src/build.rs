//! Makes Funcs from restated expressions, keeping every read inside the box where its Func or input may be read.

use kallitype_arith::{Simplifier, offset};
use kallitype_ir::{Expr, ExprMap, Interval, Location, Op, Result, Rewriter, Symbol, Traits, Type};
use kallitype_lang::algorithm::{Func, RDom};
use kallitype_lang::ops::{self, Operand, boundary::Boundary};
use kallitype_lang::schedule::{Attached, Directive, LoopLevel, Schedules, StagePath};
use rustc_hash::FxHashMap;

use crate::index::{Loop, Region, export, extent, ordered, scope};

/// One of the stores that a point of an update makes.
#[derive(Clone)]
pub struct Store {
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
}

/// An index, and the range that it must be in.
pub type Limit = (Expr, Interval);

struct Padding {
    /// A Func that really is zero outside.
    func: Func,
    /// The dimensions along which the Func itself can be read anywhere, and comes out as zero outside. Such a stencil of
    /// adjoints needs no clamp, and a chain of them has none within another.
    open: Vec<bool>,
}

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

/// One value of `func` at some indices.
pub fn read(func: &Func, value: usize, at: &[Expr]) -> Result<Expr> {
    let call = Op::Call { callee: func.owning_symbol(), value: value as u32 };
    Ok(Expr::new(func.body()?.types[value], call, at.iter().cloned()))
}

pub fn read_all(func: &Func, at: &[Expr]) -> Result<Vec<Expr>> {
    (0..func.body()?.types.len()).map(|value| read(func, value, at)).collect()
}

pub fn is_read_of(expr: &Expr, func: &Func) -> bool {
    matches!(expr.op(), Op::Call { callee, .. } if callee == func.symbol())
}

/// `call`, made to `func` instead.
pub fn redirect(call: &Expr, func: &Func, at: impl IntoIterator<Item = Expr>) -> Expr {
    let Op::Call { value, .. } = call.op() else { unreachable!("only calls are redirected") };
    Expr::new(call.ty(), Op::Call { callee: func.owning_symbol(), value: *value }, at)
}

/// Schedules a Func that users have no handle to, and that would be computed again for each use if inlined.
pub fn store_whole(func: &Func, location: &Location) -> Result<()> {
    Attached.apply(func, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Root), location.clone())?;
    leave_open(func, 0, location)
}

/// Tells the autoscheduler that it may replace the schedule.
pub fn leave_open(func: &Func, definition: usize, location: &Location) -> Result<()> {
    Attached.apply(func, &StagePath { definition, ..StagePath::PURE }, Directive::Unscheduled, location.clone())
}

impl Builder {
    pub fn new(location: &Location) -> Self {
        let (regions, padded, lookups) = Default::default();
        // Floats are left as they are written, since the target may ask for that.
        Self { arith: Simplifier::new(true), location: location.clone(), regions, padded, lookups }
    }

    /// A Func of `loops`, whose region is their ranges.
    pub fn define(&mut self, name: &str, loops: &[Loop], values: &[Expr]) -> Result<Func> {
        let func = Func::new(name, self.location.clone());
        let site: Vec<Expr> = loops.iter().map(|each| Expr::var(Type::I32, &each.symbol)).collect();
        let mut done = self.lookups.clone();
        let values: Vec<Expr> = self.confine(values, loops).iter().map(|value| export(value, &mut done)).collect();
        func.define(&site, &values, self.location.clone())?;
        self.regions.insert(func.symbol().clone(), loops.iter().map(|each| each.range.clone()).collect());
        Ok(func)
    }

    /// Adds an update. Those of `loops` that are not the Func's own variables become a reduction domain.
    pub fn update(&mut self, func: &Func, loops: &[Loop], stores: &[Store], predicate: &Expr) -> Result<()> {
        let (body, mut done) = (func.body()?, self.lookups.clone());
        let reductions: Vec<&Loop> = loops.iter().filter(|each| !body.args.contains(&each.symbol)).collect();
        let range = |each: &&Loop| {
            let size = self.arith.max(&extent(&each.range), &Expr::index(0));
            (export(&each.range.min, &mut done), export(&size, &mut done))
        };
        let ranges: Vec<_> = reductions.iter().map(range).collect();
        let domain = (!ranges.is_empty()).then(|| RDom::new("r", &ranges)).transpose()?;
        let variables = domain.iter().flat_map(RDom::vars);
        done.extend(reductions.iter().zip(variables).map(|(each, var)| (each.var(), var.expr())));

        let mut rows = Vec::new();
        for Store { site, values } in stores {
            let site = self.confine(site, loops);
            let row = [self.clamp(func.symbol(), &site, loops), self.confine(values, loops)].concat();
            rows.push(row.iter().map(|expr| export(expr, &mut done)).collect::<Vec<_>>());
        }
        let column = |at: usize| {
            let parts: Vec<Operand> = rows.iter().map(|row| row[at].clone().into()).collect();
            if rows.iter().all(|row| row[at] == rows[0][at]) { Ok(rows[0][at].clone()) } else { ops::bundle(&parts) }
        };
        let columns = (0..rows[0].len()).map(column).collect::<Result<Vec<_>>>()?;
        let (site, values) = columns.split_at(body.args.len());
        if body.definitions.len() == 1 {
            store_whole(func, &self.location)?;
        }
        if let Some(domain) = domain.as_ref().filter(|_| predicate.as_bool() != Some(true)) {
            domain.restrict(&export(&self.confine(std::slice::from_ref(predicate), loops)[0], &mut done))?;
        }
        match domain {
            Some(domain) => func.update_over(&domain, site, values, self.location.clone())?,
            None => func.define(site, values, self.location.clone())?,
        }
        leave_open(func, body.definitions.len(), &self.location)
    }

    /// Makes a finished Func count as zero outside its region.
    pub fn pad(&mut self, func: Func) -> Result<Func> {
        let open = vec![false; func.rank()?];
        self.pad_unless(func, open)
    }

    /// As [`Builder::pad`], for a Func that needs nothing in the dimensions that are `open`.
    pub fn pad_unless(&mut self, func: Func, open: Vec<bool>) -> Result<Func> {
        let mut done = self.lookups.clone();
        let range = |(range, is_open): (&Interval, &bool)| {
            (!is_open).then(|| (export(&range.min, &mut done), export(&extent(range), &mut done)))
        };
        let ranges: Vec<_> = self.regions[func.symbol()].iter().zip(&open).map(range).collect();
        let zeros = func.types()?.into_iter().map(|ty| Expr::number(ty, 0).into()).collect();
        let name = format!("{}_padded", func.name());
        let padded = Boundary::ConstantExterior(zeros).of_func(&name, &func, &ranges, self.location.clone())?;
        self.padded.insert(func.symbol().clone(), Padding { func: padded, open });
        Ok(func)
    }

    pub fn padded(&self, func: &Func) -> &Func {
        &self.padded[func.symbol()].func
    }

    /// Marks those of `loops` along which `value` reads adjoints beyond their regions, or ones that are open.
    pub fn find_open(&mut self, value: &Expr, loops: &[Loop], open: &mut [bool]) {
        for node in ordered([value], |node| node.has(Traits::READ)) {
            let Some((callee, padding)) = node.op().symbol().and_then(|callee| self.padded.get_key_value(callee))
            else {
                continue;
            };
            let dims = self.regions[callee].clone().into_iter().zip(padding.open.clone());
            for (index, (range, is_open)) in node.args().iter().zip(dims).filter(|(index, _)| !index.has(Traits::READ))
            {
                if is_open || self.may_leave(index, &range, loops).contains(&true) {
                    for (each, open) in loops.iter().zip(&mut *open) {
                        let is_long = extent(&each.range).as_i64().is_none_or(|size| size > MAX_SHORT_EXTENT);
                        *open |= is_long && index.mentions(&each.symbol);
                    }
                }
            }
        }
    }

    /// The same expressions wherever their reads are inside the regions. Other reads are clamped, or give zero.
    fn confine(&mut self, exprs: &[Expr], loops: &[Loop]) -> Vec<Expr> {
        let confine = |node: Expr| {
            let (Op::Call { callee, .. }, at) = node.parts() else { return node };
            let clamped = self.clamp(callee, at, loops);
            let Some(Padding { func: padded, open }) = self.padded.get(callee) else { return node.with_args(clamped) };
            if (0..at.len()).all(|dim| clamped[dim] == at[dim] || open[dim] && !at[dim].has(Traits::READ)) {
                return node;
            }
            // A coordinate that comes from data needs bounds even so.
            let near = |(index, range): (&Expr, &Interval)| {
                if !index.has(Traits::READ) {
                    return index.clone();
                }
                let capped = self.arith.min(index, &offset(&range.max, 1));
                self.arith.max(&capped, &offset(&range.min, -1))
            };
            redirect(&node, padded, at.iter().zip(&self.regions[callee]).map(near))
        };
        let mut rewriter = Rewriter::new(|expr| expr.has(Traits::READ), confine);
        exprs.iter().map(|expr| rewriter.apply(expr)).collect()
    }

    /// The point of the region of `source` that is nearest to `at`.
    pub fn clamp(&mut self, source: &Symbol, at: &[Expr], loops: &[Loop]) -> Vec<Expr> {
        let region = self.regions[source].clone();
        let clamp = |(index, range): (&Expr, Interval)| {
            let [under, over] = self.may_leave(index, &range, loops);
            let is_usual = (under || over) && !index.has(Traits::READ);
            let index = if is_usual { self.arith.node(Expr::unary(Op::Likely, index)) } else { index.clone() };
            let index = if over { self.arith.min(&index, &range.max) } else { index };
            if under { self.arith.max(&index, &range.min) } else { index }
        };
        at.iter().zip(region).map(clamp).collect()
    }

    /// Whether `index` may be below `range`, and whether above, somewhere in `loops`.
    pub fn may_leave(&mut self, index: &Expr, range: &Interval, loops: &[Loop]) -> [bool; 2] {
        let bounds = self.arith.bounds(index, &scope(loops));
        [!self.arith.proves_le(&range.min, &bounds.min), !self.arith.proves_le(&bounds.max, &range.max)]
    }

    /// The condition that all the limits are kept, without what holds throughout `loops`.
    pub fn within(&mut self, limits: &[Limit], loops: &[Loop]) -> Expr {
        let mut all = Expr::bool(true);
        for (index, range) in limits {
            let tests = match self.may_leave(index, range, loops) {
                [true, true] if range.min == range.max => vec![self.arith.binary(Op::Eq, index, &range.min)],
                [under, over] => {
                    let sides = [under.then_some((&range.min, index)), over.then_some((index, &range.max))];
                    sides.into_iter().flatten().map(|(low, high)| self.arith.le(low, high)).collect()
                }
            };
            all = tests.iter().fold(all, |all, test| self.arith.and(&all, test));
        }
        all
    }

    /// `value` where `condition` holds, and elsewhere zero.
    pub fn when(&mut self, condition: &Expr, value: &Expr) -> Expr {
        self.arith.select(condition, value, &Expr::number(value.ty(), 0))
    }
}

//! With `KALLITYPE_CHECK=1`, tests each load and store on the host against its buffer, and fails on the first that is
//! outside.
//!
//! Bounds inference makes such tests needless, so this is a way to catch it out. The pass sees the final offsets, so
//! it also catches a broken promise and a fault in any earlier pass.
//!
//! ```text
//! allocate f[n]
//! f[x] = 1
//! ```
//!
//! becomes
//!
//! ```text
//! let last = n - 1
//! allocate f[n]
//! if x < 0 || last < x { fail "f is written at offset {x}, outside its 0 to {last}" }
//! f[x] = 1
//! ```

use kallitype_ir::{
    Combiner, ErrorKind, Expr, ExprMap, Fault, Interval, Op, Piece, Result, Stmt, Store, Symbol, Traits, Type, deep,
};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::exprs::{offset_constant, product};
use crate::failure::Failure;
use crate::walk::is_block_loop;

pub fn check_accesses(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if !cx.switches.checks_accesses {
        return Ok(());
    }
    let arguments = cx.module.buffers.clone();
    let mut checker = Checker { cx, valid_offsets: FxHashMap::default() };
    let mut bindings = Vec::new();
    for argument in &arguments {
        checker.declare(&argument.symbol, argument.valid_offsets(), &mut bindings);
    }
    checker.check_list(body);
    body.splice(0..0, bindings);
    Ok(())
}

struct Checker<'a> {
    cx: &'a mut Context,
    /// Variables for the first and last offsets of each buffer.
    valid_offsets: FxHashMap<Symbol, Interval>,
}

impl Checker<'_> {
    fn check_list(&mut self, body: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(body) {
            for load in Loads::of(&stmt) {
                body.extend(self.test("read", &load.buffer, &load.offsets));
            }
            match &stmt {
                Stmt::Store(Store { buffer, index, value, mask, .. }) => {
                    let offsets = offsets_touched(&index[0], value.ty().lanes, mask.as_ref());
                    body.extend(self.test("written", buffer, &offsets));
                }
                Stmt::Allocate(allocation) => {
                    let len = product(offset_constant(1), &allocation.extents);
                    let max = Expr::binary(Op::Sub, &len, &offset_constant(1));
                    self.declare(&allocation.buffer, Interval { min: offset_constant(0), max }, body);
                }
                kernel if is_block_loop(kernel) => {}
                _ => {
                    for inner in stmt.bodies_mut() {
                        deep(|| self.check_list(inner));
                    }
                }
            }
            body.push(stmt);
        }
    }

    /// Binds the ends of a buffer to variables, in `out`.
    fn declare(&mut self, buffer: &Symbol, offsets: Interval, out: &mut Vec<Stmt>) {
        let [min, max] = [offsets.min, offsets.max].map(|end| {
            let symbol = self.cx.symbols.fresh("limit");
            out.push(Stmt::Let(symbol.clone(), end));
            Expr::var(Type::OFFSET, &symbol)
        });
        self.valid_offsets.insert(buffer.clone(), Interval { min, max });
    }

    fn test(&mut self, verb: &str, buffer: &Symbol, touched: &Interval) -> Option<Stmt> {
        let valid = self.valid_offsets.get(buffer)?.clone();
        let is_below = Expr::binary(Op::Lt, &touched.min, &valid.min);
        let is_above = Expr::binary(Op::Lt, &valid.max, &touched.max);
        let texts = [&format!("KALLITYPE_CHECK: {buffer} is {verb} at offset "), ", outside its ", " to "];
        let failure = Failure {
            kind: ErrorKind::Run,
            fault: Fault::OutOfBounds,
            message: texts.iter().flat_map(|text| [Piece::Text((*text).into()), Piece::Value]).collect(),
            shown: vec![Expr::select(&is_below, &touched.min, &touched.max), valid.min, valid.max],
            location: None,
        };
        let fail = self.cx.request(failure.service(), failure.shown);
        Some(Stmt::when(Expr::binary(Op::Or, &is_below, &is_above), vec![fail]))
    }
}

/// The loads of one statement. They share tests, since a branch for each would take minutes to compile.
#[derive(Default)]
struct Loads {
    depths: ExprMap<u32>,
    groups: Vec<LoadGroup>,
}

/// The loads from one buffer that are at one depth.
struct LoadGroup {
    /// A load is deeper than those that its offset is made from.
    depth: u32,
    buffer: Symbol,
    offsets: Interval,
}

impl Loads {
    /// In an order in which no test makes a load that has not been tested.
    fn of(stmt: &Stmt) -> Vec<LoadGroup> {
        let mut loads = Self::default();
        for expr in stmt.exprs() {
            loads.collect(expr);
        }
        loads.groups.sort_by_key(|group| group.depth);
        loads.groups
    }

    /// Returns the depth of the deepest load in `expr`.
    fn collect(&mut self, expr: &Expr) -> u32 {
        if !expr.has(Traits::READ) {
            return 0;
        }
        if let Some(depth) = self.depths.get(expr) {
            return *depth;
        }
        let mut depth = 0;
        for arg in expr.args() {
            depth = depth.max(deep(|| self.collect(arg)));
        }
        if let (Op::Load { buffer, .. }, [offset, mask @ ..]) = expr.parts() {
            depth += 1;
            self.add(depth, buffer, offsets_touched(offset, expr.ty().lanes, mask.first()));
        }
        self.depths.insert(expr.clone(), depth);
        depth
    }

    fn add(&mut self, depth: u32, buffer: &Symbol, offsets: Interval) {
        match self.groups.iter_mut().find(|group| group.depth == depth && group.buffer == *buffer) {
            Some(group) => {
                group.offsets.min = Expr::binary(Op::Min, &group.offsets.min, &offsets.min);
                group.offsets.max = Expr::binary(Op::Max, &group.offsets.max, &offsets.max);
            }
            None => self.groups.push(LoadGroup { depth, buffer: buffer.clone(), offsets }),
        }
    }
}

/// The least and greatest offsets that an access touches.
fn offsets_touched(offset: &Expr, lanes: u16, mask: Option<&Expr>) -> Interval {
    let mut offsets = offset.cast(Type::OFFSET);
    if !offsets.ty().is_vector() && mask.is_none() {
        let max = Expr::binary(Op::Add, &offsets, &offset_constant(i64::from(lanes) - 1));
        return Interval { min: offsets, max };
    }
    let in_all_lanes = |expr: &Expr| if expr.ty().is_vector() { expr.clone() } else { expr.broadcast(lanes) };
    if lanes > offsets.ty().lanes {
        let ramp = Expr::new(Type::OFFSET.with_lanes(lanes), Op::Lanes((0..lanes.into()).collect()), []);
        offsets = Expr::binary(Op::Add, &in_all_lanes(&offsets), &ramp);
    }
    let reduce = |combiner: Combiner, identity: i64| {
        let active = match mask {
            Some(mask) => Expr::select(&in_all_lanes(mask), &offsets, &in_all_lanes(&offset_constant(identity))),
            None => offsets.clone(),
        };
        if lanes == 1 { active } else { Expr::new(Type::OFFSET, Op::Reduce(combiner), [active]) }
    };
    Interval { min: reduce(Combiner::Min, i64::MAX), max: reduce(Combiner::Max, i64::MIN) }
}

//! With `KALLITYPE_CHECK=1`, tests each load and store on the host against its buffer, and fails on the first that is
//! outside. It sees the final offsets, so it also catches a broken promise and a fault in any earlier pass.

use kallitype_ir::{
    Combiner, ErrorKind, Expr, ExprMap, Fault, LoopKind, Op, Piece, Result, Service, Stmt, Store, Symbol, Traits, Type,
    deep,
};
use rustc_hash::FxHashMap;

use crate::context::Context;

/// The one thing besides the plan and the target that lowering depends on.
pub fn checks_accesses() -> bool {
    std::env::var_os("KALLITYPE_CHECK").is_some_and(|value| !value.is_empty() && value != "0")
}

pub fn check_accesses(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if !checks_accesses() {
        return Ok(());
    }
    let (mut checker, mut start) = (Checker { cx, limits: FxHashMap::default() }, Vec::new());
    for buffer in checker.cx.module.buffers.clone() {
        let (mut first, mut last, mut is_empty) = (wide(0), wide(0), Expr::bool(false));
        for dim in &buffer.dims {
            let steps = Expr::binary(Op::Sub, &Expr::var(Type::INDEX, &dim.extent).cast(Type::OFFSET), &wide(1));
            let reach = Expr::binary(Op::Mul, &steps, &Expr::var(Type::OFFSET, &dim.stride));
            first = Expr::binary(Op::Add, &first, &Expr::binary(Op::Min, &reach, &wide(0)));
            last = Expr::binary(Op::Add, &last, &Expr::binary(Op::Max, &reach, &wide(0)));
            is_empty = Expr::binary(Op::Or, &is_empty, &Expr::binary(Op::Lt, &steps, &wide(0)));
        }
        checker.limit(&buffer.symbol, [Expr::select(&is_empty, &wide(i64::MAX), &first), last], &mut start);
    }
    checker.list(body);
    body.splice(0..0, start);
    Ok(())
}

fn wide(value: i64) -> Expr {
    Expr::int(Type::OFFSET, value)
}

struct Checker<'a> {
    cx: &'a mut Context,
    /// The first and last offsets of each buffer.
    limits: FxHashMap<Symbol, [Expr; 2]>,
}

impl Checker<'_> {
    fn limit(&mut self, buffer: &Symbol, ends: [Expr; 2], out: &mut Vec<Stmt>) {
        let named = ends.map(|end| {
            let symbol = self.cx.symbols.fresh("limit");
            out.push(Stmt::Let(symbol.clone(), end));
            Expr::var(Type::OFFSET, &symbol)
        });
        self.limits.insert(buffer.clone(), named);
    }

    fn list(&mut self, body: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(body) {
            let mut reads = Reads::default();
            for expr in stmt.exprs() {
                reads.gather(expr);
            }
            reads.spans.sort_by_key(|(depth, ..)| *depth);
            body.extend(reads.spans.into_iter().filter_map(|(_, buffer, span)| self.test("read", &buffer, span)));
            match &stmt {
                Stmt::Store(Store { buffer, index, value, mask, .. }) => {
                    body.extend(self.test("written", buffer, span(&index[0], value.ty().lanes, mask.as_ref())));
                }
                Stmt::Allocate(allocation) => {
                    let times = |len: Expr, extent: &Expr| Expr::binary(Op::Mul, &len, &extent.cast(Type::OFFSET));
                    let last = Expr::binary(Op::Sub, &allocation.extents.iter().fold(wide(1), times), &wide(1));
                    self.limit(&allocation.buffer, [wide(0), last], body);
                }
                Stmt::For(nest) if matches!(nest.kind, LoopKind::GpuBlock(..)) => {}
                _ => stmt.bodies_mut().for_each(|inner| deep(|| self.list(inner))),
            }
            body.push(stmt);
        }
    }

    fn test(&mut self, verb: &str, buffer: &Symbol, [low, high]: [Expr; 2]) -> Option<Stmt> {
        let [first, last] = self.limits.get(buffer)?.clone();
        let (under, over) = (Expr::binary(Op::Lt, &low, &first), Expr::binary(Op::Lt, &last, &high));
        let text = [&format!("KALLITYPE_CHECK: {buffer} is {verb} at offset "), ", outside its ", " to "];
        let message = text.iter().flat_map(|text| [Piece::Text((*text).into()), Piece::Value]).collect();
        let fail = Service::Fail {
            kind: ErrorKind::Run,
            fault: Fault::OutOfBounds,
            message,
            types: vec![Type::OFFSET; 3],
            location: None,
        };
        let fail = self.cx.request(fail, vec![Expr::select(&under, &low, &high), first, last]);
        Some(Stmt::when(Expr::binary(Op::Or, &under, &over), vec![fail]))
    }
}

/// The loads of one statement. They share a test for each buffer, since a branch for each would take minutes to compile.
#[derive(Default)]
struct Reads {
    depths: ExprMap<u32>,
    /// A load is deeper than those that its offset is made from, and is tested after them.
    spans: Vec<(u32, Symbol, [Expr; 2])>,
}

impl Reads {
    fn gather(&mut self, expr: &Expr) -> u32 {
        if !expr.has(Traits::READ) {
            return 0;
        }
        if let Some(depth) = self.depths.get(expr) {
            return *depth;
        }
        let mut depth = deep(|| expr.args().iter().map(|arg| self.gather(arg)).max().unwrap_or(0));
        if let (Op::Load { buffer, .. }, [offset, mask @ ..]) = expr.parts() {
            depth += 1;
            let [low, high] = span(offset, expr.ty().lanes, mask.first());
            match self.spans.iter_mut().find(|(level, other, _)| *level == depth && other == buffer) {
                Some((.., all)) => *all = [Expr::binary(Op::Min, &all[0], &low), Expr::binary(Op::Max, &all[1], &high)],
                None => self.spans.push((depth, buffer.clone(), [low, high])),
            }
        }
        self.depths.insert(expr.clone(), depth);
        depth
    }
}

/// The least and greatest offsets that an access touches.
fn span(offset: &Expr, lanes: u16, mask: Option<&Expr>) -> [Expr; 2] {
    let mut offsets = offset.cast(Type::OFFSET);
    if !offsets.ty().is_vector() && mask.is_none() {
        let last = Expr::binary(Op::Add, &offsets, &wide(i64::from(lanes) - 1));
        return [offsets, last];
    }
    let spread = |expr: &Expr| if expr.ty().is_vector() { expr.clone() } else { expr.broadcast(lanes) };
    if lanes > offsets.ty().lanes {
        let steps = Expr::new(Type::OFFSET.with_lanes(lanes), Op::Lanes((0..lanes.into()).collect()), []);
        offsets = Expr::binary(Op::Add, &spread(&offsets), &steps);
    }
    [(Combiner::Min, i64::MAX), (Combiner::Max, i64::MIN)].map(|(combiner, idle)| {
        let used = mask.map_or(offsets.clone(), |mask| Expr::select(&spread(mask), &offsets, &spread(&wide(idle))));
        if lanes == 1 { used } else { Expr::new(Type::OFFSET, Op::Reduce(combiner), [used]) }
    })
}

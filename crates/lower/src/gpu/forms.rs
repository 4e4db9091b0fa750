//! Makes the forms of a kernel that a launch chooses among. The usual one has aligned vector accesses and 32-bit
//! offsets; each later one asks less of the arguments, and the last asks nothing.

use kallitype_ir::{Expr, Kernel, Module, Op, Rewriter, Stmt, Symbol, Traits, Type};

use super::alignment::{Aligner, Demand};
use super::host::Host;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::map_own_exprs;

/// Offsets are narrowed while buffers and parameters are below this, which leaves room for sums of a few.
const NARROW_LIMIT: i64 = 1 << 29;
const WIDEST_ACCESS_BYTES: usize = 16;

/// Which accesses may be aligned on a condition.
#[derive(Clone, Copy, PartialEq)]
enum Speculation {
    All,
    /// Inputs are the likeliest to have an odd size, such as that of an apron.
    AllButInputs,
    Nothing,
}

/// Each form, with the condition on which it may run.
pub fn of(cx: &Context, host: &Host, kernel: Kernel) -> Vec<(Expr, Kernel)> {
    if kernel.api.uses_wgsl() {
        let mut only = narrowed(kernel, false);
        for (_, ty) in only.scalars.iter_mut() {
            *ty = narrow_type(*ty);
        }
        return vec![(Expr::bool(true), only)];
    }
    let all = |conditions: Vec<Expr>| {
        conditions.into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b)).unwrap_or(Expr::bool(true))
    };
    let small = smallness(&cx.module, host, &kernel).map(all);
    let mut forms: Vec<(Expr, Kernel)> = Vec::new();
    for speculation in [Speculation::All, Speculation::AllButInputs, Speculation::Nothing] {
        let (demands, wide) = aligned(&cx.module, host, &kernel, speculation);
        let last = (speculation == Speculation::Nothing && small.is_some()).then(|| (Expr::bool(true), wide.clone()));
        let form = if small.is_some() { narrowed(wide, true) } else { wide };
        if forms.last().is_none_or(|(_, previous)| *previous != form) {
            forms.push((all(demands.iter().map(Demand::condition).chain(small.clone()).collect()), form));
        }
        forms.extend(last);
    }
    forms
}

fn aligned(module: &Module, host: &Host, kernel: &Kernel, speculation: Speculation) -> (Vec<Demand>, Kernel) {
    let mut aligner = Aligner::new(module, host, kernel);
    let mut form = kernel.clone();
    let mut all = Vec::new();
    let mut align = |aligner: &mut Aligner, buffer: &Symbol, offset: &Expr, ty: Type| {
        let argument = module.buffers.iter().find(|argument| argument.symbol == *buffer);
        let speculates = speculation == Speculation::All
            || speculation == Speculation::AllButInputs && argument.is_none_or(|argument| argument.is_output);
        let most = (ty.bytes() << ty.lanes.trailing_zeros()).min(WIDEST_ACCESS_BYTES);
        let mut widths =
            std::iter::successors(Some(most), |bytes| Some(bytes / 2)).take_while(|bytes| *bytes > ty.bytes());
        let found = widths.find_map(|bytes| {
            let demands = aligner.demands(offset, (bytes / ty.bytes()) as i64).filter(|_| !offset.ty().is_vector())?;
            (speculates || demands.is_empty() && argument.is_none()).then_some((bytes as u16, demands))
        });
        let (bytes, demands) = found.unwrap_or_default();
        for demand in demands {
            if !all.contains(&demand) {
                all.push(demand);
            }
        }
        if let Some(parameter) = form.buffers.iter_mut().find(|parameter| parameter.symbol == *buffer) {
            parameter.align = parameter.align.max(bytes);
        }
        bytes
    };
    Stmt::edit_all(&mut form.body, &mut |stmt| {
        let load = |expr: Expr| match expr.parts() {
            (Op::Load { buffer, .. }, args @ [offset, ..]) if expr.ty().is_vector() => {
                let align = align(&mut aligner, buffer, offset, expr.ty());
                Expr::new(expr.ty(), Op::Load { buffer: buffer.clone(), align }, args.iter().cloned())
            }
            _ => expr,
        };
        let mut loads = Rewriter::new(|expr| expr.has(Traits::READ), load);
        map_own_exprs(stmt, |expr| loads.apply(expr));
        match stmt {
            Stmt::Let(symbol, value) => aligner.bind(symbol, value),
            Stmt::Store(store) => store.align = align(&mut aligner, &store.buffer, &store.index[0], store.value.ty()),
            _ => {}
        }
    });
    (all, form)
}

/// What must hold for the kernel's offsets to fit 32 bits, unless they are sure not to.
fn smallness(module: &Module, host: &Host, kernel: &Kernel) -> Option<Vec<Expr>> {
    let is_large =
        |expr: &Expr| expr.ty() == Type::OFFSET && expr.as_int().is_some_and(|value| value.abs() > NARROW_LIMIT.into());
    let mut seen = Default::default();
    let mut found = false;
    Stmt::visit_all(&kernel.body, &mut |stmt| {
        for expr in stmt.exprs() {
            expr.visit_unseen(&mut seen, |expr| {
                found |= is_large(expr);
                !found
            });
        }
    });
    let number = |value: i64| Expr::int(Type::U64, value);
    let magnitude = |value: Expr| Expr::new(Type::U64, Op::Abs, [value.cast(Type::I64)]);
    let span = |buffer: &Symbol| match module.buffers.iter().find(|argument| argument.symbol == *buffer) {
        Some(argument) => argument.dims.iter().fold(number(0), |span, dim| {
            let extent = index_var(&dim.extent).cast(Type::U64);
            Expr::binary(
                Op::Add,
                &span,
                &Expr::binary(Op::Mul, &magnitude(Expr::var(Type::OFFSET, &dim.stride)), &extent),
            )
        }),
        None => host.extents[buffer]
            .iter()
            .fold(number(1), |len, extent| Expr::binary(Op::Mul, &len, &extent.cast(Type::U64))),
    };
    let offsets = kernel
        .scalars
        .iter()
        .filter(|(_, ty)| *ty == Type::OFFSET)
        .map(|(symbol, ty)| magnitude(Expr::var(*ty, symbol)));
    let all = kernel
        .buffers
        .iter()
        .map(|buffer| span(&buffer.symbol))
        .chain(offsets)
        .reduce(|a, b| Expr::binary(Op::Or, &a, &b));
    (!found).then(|| all.iter().map(|all| Expr::binary(Op::Lt, all, &number(NARROW_LIMIT))).collect())
}

fn narrow_type(ty: Type) -> Type {
    if ty.is_index() { ty.with_bits(32) } else { ty }
}

/// The kernel with offsets of type `INDEX`. With `wide_parameters`, it narrows those itself.
fn narrowed(mut kernel: Kernel, wide_parameters: bool) -> Kernel {
    let narrow = |expr: Expr| {
        let ty = narrow_type(expr.ty());
        match expr.parts() {
            (Op::Cast, [value]) => value.cast(ty),
            _ if ty == expr.ty() => expr,
            (Op::Var(symbol), _) if wide_parameters && kernel.scalars.iter().any(|(known, _)| known == symbol) => {
                expr.cast(ty)
            }
            (Op::Const(bits), _) => Expr::int(ty, *bits as i32),
            (op, args) => Expr::new(ty, op.clone(), args.iter().cloned()),
        }
    };
    let mut rewriter = Rewriter::new(|_| true, narrow);
    Stmt::map_exprs(&mut kernel.body, |expr| rewriter.apply(expr));
    drop(rewriter);
    kernel
}

//! Makes the forms of a kernel that a launch chooses among. The usual one has aligned vector accesses and 32-bit
//! offsets; the later ones ask less of the arguments, and the last asks nothing.

use kallitype_ir::{DeviceApi, Expr, Kernel, Module, Op, Rewriter, Stmt, Symbol, Traits, Type};

use super::alignment::{Aligner, Demand, add_demands};
use super::host::Host;
use super::runs::{Direction, Runs};
use crate::context::Context;
use crate::exprs::{index_var, product};
use crate::walk::{any_stmt, map_own_exprs, visit_nodes};

/// Offsets are narrowed while buffers and parameters are below this, which leaves room for sums of a few.
const NARROW_LIMIT: i64 = 1 << 29;
const WIDEST_ACCESS_BYTES: usize = 16;

/// Which accesses may be aligned on a condition.
#[derive(Clone, Copy, PartialEq)]
enum Speculation {
    All,
    /// A product loads far more than it stores, so it keeps its loads whatever the size of its result.
    AllButResults,
    /// Inputs are the likeliest to have an odd size, such as that of an apron.
    AllButInputs,
    Nothing,
}

pub struct Form {
    /// What must hold of the arguments for it to run.
    pub condition: Expr,
    pub kernel: Kernel,
}

pub fn of(cx: &Context, host: &Host, kernel: Kernel) -> Vec<Form> {
    if kernel.api.uses_wgsl() {
        let mut only = narrowed(kernel, false);
        for (_, ty) in &mut only.scalars {
            *ty = narrow_type(*ty);
        }
        return vec![Form { condition: Expr::bool(true), kernel: only }];
    }
    let is_small = offsets_are_small(&cx.module, host, &kernel);
    let mut forms: Vec<Form> = Vec::new();
    let multiplies = any_stmt(&kernel.body, |stmt| matches!(stmt, Stmt::Instruction(_)));
    let speculations = [Speculation::All, Speculation::AllButResults, Speculation::AllButInputs, Speculation::Nothing];
    for speculation in speculations.into_iter().filter(|each| multiplies || *each != Speculation::AllButResults) {
        let mut wide = kernel.clone();
        let demands = align_accesses(&cx.module, Aligner::new(&cx.module, host, &kernel), &mut wide, speculation);
        let is_last = speculation == Speculation::Nothing;
        let fallback = (is_last && is_small.is_some()).then(|| wide.clone());
        let form = if is_small.is_some() { narrowed(wide, true) } else { wide };
        if forms.last().is_none_or(|previous| previous.kernel != form) {
            let conditions = demands.iter().map(Demand::condition).chain(is_small.clone());
            let condition = conditions.reduce(|a, b| Expr::binary(Op::And, &a, &b)).unwrap_or(Expr::bool(true));
            forms.push(Form { condition, kernel: form });
        }
        if let Some(wide) = fallback {
            forms.push(Form { condition: Expr::bool(true), kernel: wide });
        }
    }
    forms
}

/// Gives each vector access of `form`, or run of scalar ones, the widest alignment that ordinary arguments would have. Returns what that asks.
fn align_accesses(module: &Module, mut aligner: Aligner, form: &mut Kernel, speculation: Speculation) -> Vec<Demand> {
    let mut all_demands = Vec::new();
    let runs = if form.api == DeviceApi::Cuda { Runs::of(&form.body) } else { Runs::default() };
    let mut align = |aligner: &mut Aligner, direction: Direction, buffer: &Symbol, offset: &Expr, ty: Type| {
        let argument = module.buffers.iter().find(|argument| argument.symbol == *buffer);
        let speculates = match speculation {
            Speculation::All => true,
            Speculation::AllButResults => form.buffers.iter().all(|each| each.symbol != *buffer || !each.written),
            Speculation::AllButInputs => argument.is_none_or(|argument| argument.is_output),
            Speculation::Nothing => false,
        };
        let elements = if ty.is_vector() {
            1 << ty.lanes.trailing_zeros()
        } else {
            1 << runs.length(direction, buffer, offset, WIDEST_ACCESS_BYTES).max(1).ilog2()
        };
        let mut bytes = (ty.bytes() * elements).min(WIDEST_ACCESS_BYTES);
        while bytes > ty.bytes() {
            if let Some(demands) = aligner.demands(offset, (bytes / ty.bytes()) as i64)
                && !offset.ty().is_vector()
                && (speculates || demands.is_empty() && argument.is_none())
            {
                add_demands(&mut all_demands, demands);
                if let Some(parameter) = form.buffers.iter_mut().find(|parameter| parameter.symbol == *buffer) {
                    parameter.align = parameter.align.max(bytes as u16);
                }
                return bytes as u16;
            }
            bytes /= 2;
        }
        0
    };
    Stmt::edit_all(&mut form.body, &mut |stmt| {
        let load = |expr: Expr| match expr.parts() {
            (Op::Load { buffer, .. }, args @ [offset, ..]) => {
                let align = align(&mut aligner, Direction::Load, buffer, offset, expr.ty());
                Expr::new(expr.ty(), Op::Load { buffer: buffer.clone(), align }, args.iter().cloned())
            }
            _ => expr,
        };
        let mut loads = Rewriter::new(|expr| expr.has(Traits::READ), load);
        map_own_exprs(stmt, |expr| loads.apply(expr));
        match stmt {
            Stmt::Let(symbol, value) => aligner.bind(symbol, value),
            Stmt::Store(store) => {
                store.align = align(&mut aligner, Direction::Store, &store.buffer, &store.index[0], store.value.ty())
            }
            _ => {}
        }
    });
    all_demands
}

/// The condition on which the kernel's offsets fit 32 bits, unless they are sure not to.
fn offsets_are_small(module: &Module, host: &Host, kernel: &Kernel) -> Option<Expr> {
    let mut has_large_constant = false;
    visit_nodes(&kernel.body, |node| {
        has_large_constant |=
            node.ty() == Type::OFFSET && node.as_int().is_some_and(|value| value.abs() > NARROW_LIMIT.into());
        !has_large_constant
    });
    if has_large_constant {
        return None;
    }
    let mut sizes: Vec<Expr> = kernel.buffers.iter().map(|buffer| span_of(module, host, &buffer.symbol)).collect();
    for (symbol, ty) in &kernel.scalars {
        if *ty == Type::OFFSET {
            sizes.push(magnitude_of(symbol));
        }
    }
    // The limit is a power of two, so one comparison serves for all.
    let all_bits = sizes.into_iter().reduce(|a, b| Expr::binary(Op::Or, &a, &b));
    Some(all_bits.map_or(Expr::bool(true), |bits| Expr::binary(Op::Lt, &bits, &Expr::int(Type::U64, NARROW_LIMIT))))
}

/// A bound on the distance between two elements of a buffer.
fn span_of(module: &Module, host: &Host, buffer: &Symbol) -> Expr {
    let Some(argument) = module.buffers.iter().find(|argument| argument.symbol == *buffer) else {
        return product(Expr::int(Type::U64, 1), &host.extents[buffer]);
    };
    let mut span = Expr::int(Type::U64, 0);
    for dim in &argument.dims {
        span = Expr::binary(Op::Add, &span, &product(magnitude_of(&dim.stride), &[index_var(&dim.extent)]));
    }
    span
}

fn magnitude_of(offset: &Symbol) -> Expr {
    Expr::new(Type::U64, Op::Abs, [Expr::var(Type::OFFSET, offset).cast(Type::I64)])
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

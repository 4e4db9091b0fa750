//! Gives the pipeline's parameters and buffers their symbols, and applies the constraints on their shapes.

use kallitype_arith::Range;
use kallitype_ir::{
    BufferArgument, Constraint, Dimension, ErrorKind, Expr, Fault, Field, Op, Piece, Rewriter, ScalarArgument, Symbol,
    Type,
};
use kallitype_lang::plan::{Buffer, Plan};
use rustc_hash::FxHashMap;

use crate::context::{Context, Failure};
use crate::prepare::to_index;

pub struct Arguments {
    /// What each parameter and shape field of the algorithm stands for.
    pub values: FxHashMap<Symbol, Expr>,
    /// In the order of `Module::buffers`.
    pub shapes: Vec<Vec<Span>>,
}

/// The coordinates that a buffer has in one dimension.
#[derive(Clone)]
pub struct Span {
    pub min: Expr,
    pub extent: Expr,
}

const FIELDS: [(Field, Type); 3] =
    [(Field::Min, Type::INDEX), (Field::Extent, Type::INDEX), (Field::Stride, Type::OFFSET)];

impl Arguments {
    pub fn declare(cx: &mut Context, plan: &Plan) -> Self {
        let mut values = FxHashMap::default();
        for param in &plan.params {
            let symbol = cx.symbols.fresh(param.symbol.name());
            values.insert(param.symbol.clone(), Expr::var(param.ty, &symbol));
            cx.module.scalars.push(ScalarArgument { symbol, ty: param.ty });
        }
        let outputs = plan.outputs.iter().flat_map(|output| &output.buffers);
        let buffers: Vec<&Buffer> = plan.inputs.iter().chain(outputs).collect();
        for (at, buffer) in buffers.iter().enumerate() {
            declare_buffer(cx, buffer, at >= plan.inputs.len(), &mut values);
        }
        cx.arith.last_argument = cx.symbols.fresh("").id();

        // Constraints and checks are stated on the actual arguments, before anything is assumed of them.
        let mut arguments = Self { values, shapes: Vec::new() };
        arguments.check_requirements(cx, plan);
        for (at, buffer) in buffers.iter().enumerate() {
            for Constraint { dim, field, value } in &buffer.constraints {
                let value = arguments.index(cx, value);
                let value = if *field == Field::Stride { stride(cx, &value) } else { value };
                cx.module.buffers[at].constraints.push(Constraint { dim: *dim, field: *field, value });
            }
        }
        match_tuple_shapes(cx, plan);
        arguments.apply_constraints(cx, &buffers);
        arguments.assume_ranges(cx, plan);
        arguments
    }

    /// An expression of the algorithm that mentions only arguments, simplified.
    pub fn translate(&self, cx: &mut Context, expr: &Expr) -> Expr {
        let replace = |node: Expr| node.as_var().and_then(|symbol| self.values.get(symbol)).cloned().unwrap_or(node);
        cx.arith.simplify(&expr.rewrite(replace))
    }

    /// The same, as an index.
    pub fn index(&self, cx: &mut Context, expr: &Expr) -> Expr {
        let value = self.translate(cx, expr);
        to_index(&mut cx.arith, &value)
    }

    fn check_requirements(&self, cx: &mut Context, plan: &Plan) {
        for param in &plan.params {
            let value = &self.values[&param.symbol];
            for (limit, is_min) in [(&param.min, true), (&param.max, false)] {
                let Some(limit) = limit else { continue };
                let limit = self.translate(cx, limit);
                let condition = if is_min { cx.arith.le(&limit, value) } else { cx.arith.le(value, &limit) };
                let side = if is_min { ", but must be at least " } else { ", but must be at most " };
                let parts = [&format!("the parameter {} is ", param.symbol), side, ""];
                let fault = if is_min { Fault::ParamTooSmall } else { Fault::ParamTooLarge };
                let failure = Failure::of_schedule(fault, &parts, &[value, &limit], Some(&param.location));
                cx.check_first(condition, Failure { kind: ErrorKind::Argument, ..failure });
            }
        }
        for requirement in &plan.requirements {
            let condition = self.translate(cx, &requirement.condition);
            let shown = requirement.shown.iter().map(|value| self.translate(cx, value)).collect();
            let mut message = requirement.message.clone();
            if message.is_empty() {
                message.push(Piece::Text("a requirement of the pipeline does not hold".into()));
            }
            let location = Some(requirement.location.clone());
            cx.check_first(
                condition,
                Failure { kind: ErrorKind::Argument, fault: Fault::Requirement, message, shown, location },
            );
        }
    }

    /// Replaces each constrained field by the value that it is known to equal, which says more about it.
    fn apply_constraints(&mut self, cx: &mut Context, buffers: &[&Buffer]) {
        let mut stated: FxHashMap<Symbol, Expr> = FxHashMap::default();
        for buffer in &cx.module.buffers {
            for Constraint { dim, field, value } in &buffer.constraints {
                stated.entry(buffer.dims[*dim].field(*field).clone()).or_insert_with(|| value.clone());
            }
        }
        // One constraint may be stated in terms of another. Each round keeps every equation true.
        let mut equal = stated.clone();
        stated.retain(|symbol, value| !value.mentions(symbol));
        let replace = |node: Expr| match node.as_var().and_then(|symbol| stated.get(symbol)) {
            Some(value) => value.clone(),
            None => cx.arith.node(node),
        };
        let mut round = Rewriter::new(|expr| expr.newest() > 0, replace);
        for value in equal.values_mut() {
            for _ in 0..3 {
                *value = round.apply(value);
            }
        }
        drop(round);

        for (argument, buffer) in cx.module.buffers.iter().zip(buffers) {
            let (mut spans, mut strides) = (Vec::new(), Vec::new());
            for (dim, declared) in argument.dims.iter().zip(&buffer.dims) {
                let [min, extent, stride] = FIELDS.map(|(field, ty)| {
                    let value = equal.get(dim.field(field)).cloned().unwrap_or_else(|| Expr::var(ty, dim.field(field)));
                    self.values.insert(declared.field(field).clone(), as_int32(&value));
                    value
                });
                spans.push(Span { min, extent });
                strides.push(stride);
            }
            self.shapes.push(spans);
            cx.strides.insert(argument.symbol.clone(), strides);
        }
    }

    fn assume_ranges(&self, cx: &mut Context, plan: &Plan) {
        for (buffer, spans) in cx.module.buffers.iter().zip(&self.shapes) {
            // A pipeline does not run if its only output is empty.
            let least = i64::from(buffer.is_output && plan.outputs.len() == 1);
            for (dim, span) in buffer.dims.iter().zip(spans) {
                cx.arith.assume_range(&Expr::var(Type::INDEX, &dim.extent), Range::new(least, i32::MAX));
                let positive = cx.arith.le(&Expr::index(least), &span.extent);
                cx.arith.assume(&positive);
            }
        }
        for param in plan.params.iter().filter(|param| param.ty.is_integer()) {
            let mut constant = |limit: &Option<Expr>| self.translate(cx, limit.as_ref()?).as_int();
            let (low, high) = (constant(&param.min), constant(&param.max));
            let whole = Range::of_type(param.ty);
            let range = Range::new(low.unwrap_or(whole.low), high.unwrap_or(whole.high));
            cx.arith.assume_range(&self.values[&param.symbol], range);
        }
    }
}

fn as_int32(field: &Expr) -> Expr {
    field.cast(Type::INDEX).cast(Type::I32)
}

/// A stride that is computed from other strides, in all their 64 bits.
fn stride(cx: &mut Context, index: &Expr) -> Expr {
    fn widen(expr: &Expr) -> Expr {
        match expr.op() {
            Op::Linear { .. } | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max => {
                Expr::new(Type::OFFSET, expr.op().clone(), expr.args().iter().map(widen))
            }
            _ => expr.cast(Type::OFFSET),
        }
    }
    cx.arith.simplify(&if index.height() < 12 { widen(index) } else { index.cast(Type::OFFSET) })
}

fn declare_buffer(cx: &mut Context, buffer: &Buffer, is_output: bool, values: &mut FxHashMap<Symbol, Expr>) {
    let symbol = cx.symbols.fresh(buffer.symbol.name());
    let mut dims = Vec::new();
    for (at, declared) in buffer.dims.iter().enumerate() {
        let [min, extent, stride] = FIELDS.map(|(field, ty)| {
            let local = cx.symbols.fresh(&format!("{symbol}.{field:?}{at}").to_lowercase());
            values.insert(declared.field(field).clone(), as_int32(&Expr::var(ty, &local)));
            local
        });
        dims.push(Dimension { min, extent, stride });
    }
    cx.module.buffers.push(BufferArgument {
        symbol,
        ty: buffer.ty,
        is_output,
        dims,
        constraints: Vec::new(),
        alignment: buffer.alignment,
        required: None,
        location: buffer.location.clone(),
    });
}

/// The values of one output are computed together, so their buffers must cover the same coordinates.
fn match_tuple_shapes(cx: &mut Context, plan: &Plan) {
    let mut rest = &mut cx.module.buffers[plan.inputs.len()..];
    for output in &plan.outputs {
        let (tuple, later) = rest.split_at_mut(output.buffers.len());
        rest = later;
        let Some((first, others)) = tuple.split_first_mut() else { continue };
        for (dim, shape) in first.dims.iter().enumerate() {
            for field in [Field::Min, Field::Extent] {
                let constraint = Constraint { dim, field, value: Expr::var(Type::INDEX, shape.field(field)) };
                others.iter_mut().for_each(|other| other.constraints.push(constraint.clone()));
            }
        }
    }
}

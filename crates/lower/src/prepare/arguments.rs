//! Gives the pipeline's parameters and buffers their symbols, and applies the constraints on their shapes.
//!
//! The caller checks each constraint, so the body can use what a field is known to equal in place of the field. With
//! `in.stride0 == 1` and `in.min0 == 0`, for example, `(x - in.min0) * in.stride0` is just `x`.

use kallitype_arith::Range;
use kallitype_ir::{
    BufferArgument, Constraint, Dimension, ErrorKind, Expr, Fault, Field, Op, Piece, Rewriter, ScalarArgument, Symbol,
    Type,
};
use kallitype_lang::plan::{Buffer, Param, Plan, Requirement};
use rustc_hash::FxHashMap;

use super::coordinates::to_index;
use crate::context::Context;
use crate::exprs::{Region, index_var, interval_from};
use crate::failure::Failure;

const FIELDS: [(Field, Type); 3] =
    [(Field::Min, Type::INDEX), (Field::Extent, Type::INDEX), (Field::Stride, Type::OFFSET)];

/// How long a chain of constraints, each stated in terms of the next, is followed.
const SUBSTITUTION_ROUNDS: usize = 3;
/// A stride is widened node by node only below this height, since that walk does not share work.
const MAX_WIDENED_HEIGHT: u32 = 12;

pub struct Arguments {
    /// What each parameter and shape field of the algorithm stands for.
    pub values: FxHashMap<Symbol, Expr>,
    /// In the order of `Module::buffers`.
    pub shapes: Vec<Vec<Span>>,
}

/// The coordinates that a buffer has in one dimension.
pub struct Span {
    pub min: Expr,
    pub extent: Expr,
}

impl Arguments {
    pub fn declare(cx: &mut Context, plan: &Plan) -> Self {
        cx.lacks_expected_constants = plan.lacks_expected_constants;
        let mut arguments = Self { values: FxHashMap::default(), shapes: Vec::new() };
        for param in &plan.params {
            let symbol = cx.symbols.fresh(param.symbol.name());
            arguments.values.insert(param.symbol.clone(), Expr::var(param.ty, &symbol));
            cx.module.scalars.push(ScalarArgument { symbol, ty: param.ty });
        }
        let buffers: Vec<&Buffer> = plan.buffers().collect();
        for (position, buffer) in buffers.iter().enumerate() {
            arguments.declare_buffer(cx, buffer, position >= plan.inputs.len());
        }
        cx.arith.last_argument = cx.symbols.fresh("").id();

        // Constraints and checks are stated on the actual arguments, before anything is assumed of them.
        for param in &plan.params {
            arguments.check_range(cx, param);
        }
        for requirement in &plan.requirements {
            arguments.check_requirement(cx, requirement);
        }
        arguments.state_constraints(cx, &buffers);
        match_tuple_shapes(cx, plan);

        arguments.apply_constraints(cx, &buffers);
        arguments.assume_extents(cx, plan);
        arguments.assume_parameter_ranges(cx, plan);
        arguments
            .values
            .extend(plan.params.iter().filter_map(|param| Some((param.symbol.clone(), param.expected.clone()?))));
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

    /// All the coordinates of one of the module's buffers.
    pub fn whole_region(&self, buffer: usize) -> Region {
        self.shapes[buffer].iter().map(|span| interval_from(&span.min, &span.extent)).collect()
    }

    fn declare_buffer(&mut self, cx: &mut Context, buffer: &Buffer, is_output: bool) {
        let symbol = cx.symbols.fresh(buffer.symbol.name());
        let mut dims = Vec::new();
        for (dim, declared) in buffer.dims.iter().enumerate() {
            let [min, extent, stride] = FIELDS.map(|(field, ty)| {
                let local = cx.symbols.fresh(&format!("{symbol}.{field:?}{dim}").to_lowercase());
                self.values.insert(declared.field(field).clone(), as_int32(&Expr::var(ty, &local)));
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

    fn check_range(&self, cx: &mut Context, param: &Param) {
        let value = &self.values[&param.symbol];
        let opening = format!("the parameter {} is ", param.symbol);
        let failure = |fault: Fault, rule: &str, limit: &Expr| Failure {
            kind: ErrorKind::Argument,
            ..Failure::of_schedule(fault, &[&opening, rule, ""], &[value, limit], Some(&param.location))
        };
        if let Some(expected) = &param.expected {
            // Bits are compared, since the two zeros of a float are equal.
            let bits = |number: &Expr| Expr::new(Type::uint(param.ty.bits), Op::Reinterpret, [number.clone()]);
            let condition = if param.ty.is_float() {
                Expr::binary(Op::Eq, &bits(value), &bits(expected))
            } else {
                Expr::binary(Op::Eq, value, expected)
            };
            cx.check_before_running(condition, failure(Fault::Requirement, ", but is expected to be ", expected));
        }
        if let Some(min) = &param.min {
            let min = self.translate(cx, min);
            let condition = cx.arith.le(&min, value);
            cx.check_before_running(condition, failure(Fault::ParamTooSmall, ", but must be at least ", &min));
        }
        if let Some(max) = &param.max {
            let max = self.translate(cx, max);
            let condition = cx.arith.le(value, &max);
            cx.check_before_running(condition, failure(Fault::ParamTooLarge, ", but must be at most ", &max));
        }
    }

    fn check_requirement(&self, cx: &mut Context, requirement: &Requirement) {
        let condition = self.translate(cx, &requirement.condition);
        let shown = requirement.shown.iter().map(|value| self.translate(cx, value)).collect();
        let mut message = requirement.message.clone();
        if message.is_empty() {
            message.push(Piece::Text("a requirement of the pipeline does not hold".into()));
        }
        let location = Some(requirement.location.clone());
        let failure = Failure { kind: ErrorKind::Argument, fault: Fault::Requirement, message, shown, location };
        cx.check_before_running(condition, failure);
    }

    fn state_constraints(&self, cx: &mut Context, buffers: &[&Buffer]) {
        for (position, buffer) in buffers.iter().enumerate() {
            for Constraint { dim, field, value } in buffer.constraints.iter().chain(&buffer.expected) {
                let mut value = self.index(cx, value);
                if *field == Field::Stride {
                    value = as_stride(cx, &value);
                }
                cx.module.buffers[position].constraints.push(Constraint { dim: *dim, field: *field, value });
            }
        }
    }

    /// Replaces each constrained field by the value that it is known to equal, which says more about it.
    fn apply_constraints(&mut self, cx: &mut Context, buffers: &[&Buffer]) {
        let known = constrained_fields(cx);
        for (argument, buffer) in cx.module.buffers.iter().zip(buffers) {
            let mut spans = Vec::new();
            let mut strides = Vec::new();
            for (dim, declared) in argument.dims.iter().zip(&buffer.dims) {
                let [min, extent, stride] = FIELDS.map(|(field, ty)| {
                    let value = known.get(dim.field(field)).cloned().unwrap_or_else(|| Expr::var(ty, dim.field(field)));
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

    fn assume_extents(&self, cx: &mut Context, plan: &Plan) {
        for (buffer, spans) in cx.module.buffers.iter().zip(&self.shapes) {
            // A pipeline does not run if its only output is empty.
            let least = i64::from(buffer.is_output && plan.outputs.len() == 1);
            for (dim, span) in buffer.dims.iter().zip(spans) {
                cx.arith.assume_range(&index_var(&dim.extent), Range::new(least, i32::MAX));
                let is_large_enough = cx.arith.le(&Expr::index(least), &span.extent);
                cx.arith.assume(&is_large_enough);
            }
        }
    }

    fn assume_parameter_ranges(&self, cx: &mut Context, plan: &Plan) {
        for param in plan.params.iter().filter(|param| param.ty.is_integer()) {
            let mut constant = |limit: &Option<Expr>| self.translate(cx, limit.as_ref()?).as_int();
            let whole = Range::of_type(param.ty);
            let low = constant(&param.min).unwrap_or(whole.low);
            let high = constant(&param.max).unwrap_or(whole.high);
            cx.arith.assume_range(&self.values[&param.symbol], Range::new(low, high));
        }
    }
}

/// The value of each field that has a constraint, in terms of unconstrained fields as far as that is possible.
fn constrained_fields(cx: &mut Context) -> FxHashMap<Symbol, Expr> {
    let mut stated: FxHashMap<Symbol, Expr> = FxHashMap::default();
    for buffer in &cx.module.buffers {
        for Constraint { dim, field, value } in &buffer.constraints {
            stated.entry(buffer.dims[*dim].field(*field).clone()).or_insert_with(|| value.clone());
        }
    }
    // One constraint may be stated in terms of another. Each round keeps every equation true.
    let mut resolved = stated.clone();
    stated.retain(|symbol, value| !value.mentions(symbol));
    let replace = |node: Expr| match node.as_var().and_then(|symbol| stated.get(symbol)) {
        Some(value) => value.clone(),
        None => cx.arith.node(node),
    };
    let mut round = Rewriter::new(|expr| expr.newest() > 0, replace);
    for value in resolved.values_mut() {
        for _ in 0..SUBSTITUTION_ROUNDS {
            *value = round.apply(value);
        }
    }
    resolved
}

/// A field of a shape, as the algorithm sees it.
fn as_int32(field: &Expr) -> Expr {
    field.cast(Type::INDEX).cast(Type::I32)
}

/// A stride that is computed from other strides, in all their 64 bits.
fn as_stride(cx: &mut Context, index: &Expr) -> Expr {
    fn widen(expr: &Expr) -> Expr {
        match expr.op() {
            Op::Linear { .. } | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max => {
                Expr::new(Type::OFFSET, expr.op().clone(), expr.args().iter().map(widen))
            }
            _ => expr.cast(Type::OFFSET),
        }
    }
    let wide = if index.height() < MAX_WIDENED_HEIGHT { widen(index) } else { index.cast(Type::OFFSET) };
    cx.arith.simplify(&wide)
}

/// The values of one output are computed together, so their buffers must cover the same coordinates.
fn match_tuple_shapes(cx: &mut Context, plan: &Plan) {
    let mut rest = &mut cx.module.buffers[plan.inputs.len()..];
    for output in &plan.outputs {
        let (tuple, later) = rest.split_at_mut(output.buffers.len());
        rest = later;
        let Some((first, others)) = tuple.split_first_mut() else { continue };
        for other in others {
            for (dim, shape) in first.dims.iter().enumerate() {
                for field in [Field::Min, Field::Extent] {
                    other.constraints.push(Constraint { dim, field, value: index_var(shape.field(field)) });
                }
            }
        }
    }
}

//! Parameters, inputs and the shapes of outputs.

use kallitype_front::enums::{ArgumentKind, Field, MemoryType};
use kallitype_front::{Caller, Dimension, Parameter, Range, dimension, literal, parameter};
use kallitype_ir::{Expr, Result, Type, Value};
use kallitype_lang::algorithm::{Input, Param, Shape};
use kallitype_lang::ops::Operand;
use kallitype_lang::schedule::{Attached, Schedules};

use crate::export::functions;

functions!(
    fn kallitype_new_param(caller: Program, name: String, ty: Type) -> Result<Param> {
        parameter::new_param(&name, ty, caller)
    }

    fn kallitype_new_input(caller: Program, name: String, ty: Type, rank: usize) -> Result<Input> {
        parameter::new_input(&name, ty, rank, caller)
    }

    fn kallitype_user_context(_: Program) -> Param {
        parameter::user_context()
    }

    fn kallitype_parameter_name(_: Program, parameter: Parameter) -> String {
        parameter.name().into()
    }

    fn kallitype_parameter_kind(_: Program, parameter: Parameter) -> ArgumentKind {
        parameter.kind()
    }

    fn kallitype_parameter_type(_: Program, parameter: Parameter) -> Type {
        parameter.ty()
    }

    fn kallitype_parameter_rank(_: Program, parameter: Parameter) -> usize {
        parameter.rank()
    }

    fn kallitype_parameters_are_same(_: Program, a: Parameter, b: Parameter) -> bool {
        a.symbol() == b.symbol()
    }

    fn kallitype_param_expr(_: Program, param: Param) -> Expr {
        param.expr()
    }

    fn kallitype_param_has_value(_: Program, param: Param) -> bool {
        param.value().is_some()
    }

    fn kallitype_param_value(_: Program, param: Parameter) -> Result<Option<Value>> {
        param.value().map(Some)
    }

    /// A value of another type must stay the same in the parameter's.
    fn kallitype_param_set(_: Program, param: Param, value: Value) -> Result<()> {
        match value.ty() {
            ty if ty == param.ty() => param.set(value),
            ty if ty.is_float() => param.set(literal::float_value(param.ty(), value.as_float())?),
            _ => param.set(literal::int_value(param.ty(), value.as_int())?),
        }
    }

    /// Here and in the next two, null stands for none.
    fn kallitype_param_limit(_: Program, param: Param, is_greatest: bool) -> Option<Expr> {
        let (least, greatest) = param.range();
        if is_greatest { greatest } else { least }.map(Expr::from)
    }

    fn kallitype_param_set_limit(_: Program, param: Param, is_greatest: bool, limit: Option<Operand>) -> Result<()> {
        if is_greatest { param.set_max(limit) } else { param.set_min(limit) }
    }

    fn kallitype_param_estimate(_: Program, param: Param) -> Option<Expr> {
        param.estimate().map(Expr::from)
    }

    fn kallitype_param_set_estimate(_: Program, param: Param, estimate: Operand) -> Result<()> {
        param.set_estimate(estimate)
    }

    /// Gives a handle its type in C++, written as in `class audio::Clip const *`.
    fn kallitype_param_set_pointer_type(_: Program, param: Param, declaration: String) -> Result<()> {
        param.set_pointer_type(declaration.parse()?)
    }

    fn kallitype_input_at(_: Program, input: Input, site: Vec<Expr>) -> Result<Expr> {
        input.call(&site)
    }

    fn kallitype_input_trace_loads(caller: Program, input: Input) -> () {
        Attached.trace_input(&input, None, caller.location());
    }

    fn kallitype_input_add_trace_tag(caller: Program, input: Input, tag: String) -> () {
        Attached.trace_input(&input, Some(tag), caller.location());
    }

    fn kallitype_shape_field(_: Program, shape: Shape, dim: i64, field: Field) -> Result<Expr> {
        Dimension::of(&shape, dim)?.field(field)
    }

    fn kallitype_shape_max(_: Program, shape: Shape, dim: i64) -> Result<Expr> {
        Dimension::of(&shape, dim)?.max()
    }

    /// With a null value, the field may be anything.
    fn kallitype_shape_constrain(
        _: Program,
        shape: Shape,
        dim: i64,
        field: Field,
        value: Option<Operand>,
    ) -> Result<()> {
        Dimension::of(&shape, dim)?.constrain(field, value)
    }

    /// A min and an extent, or nothing.
    fn kallitype_shape_estimate(_: Program, shape: Shape, dim: i64) -> Result<Vec<i64>> {
        Ok(Dimension::of(&shape, dim)?.estimate().map_or_else(Vec::new, |(min, extent)| vec![min, extent]))
    }

    fn kallitype_shape_set_estimate(caller: Program, shape: Shape, dim: i64, estimate: Range) -> Result<()> {
        Dimension::of(&shape, dim)?.set_estimate(Some(&estimate.min), Some(&estimate.extent), caller)
    }

    fn kallitype_shape_set_estimates(caller: Program, shape: Shape, estimates: Vec<Range>) -> Result<()> {
        dimension::set_estimates(&shape, &estimates, caller)
    }

    fn kallitype_shape_alignment(_: Program, shape: Shape) -> usize {
        dimension::host_alignment(&shape) as usize
    }

    fn kallitype_shape_set_alignment(_: Program, shape: Shape, bytes: usize) -> Result<()> {
        shape.set_alignment(bytes as u32)
    }

    fn kallitype_shape_store_in(_: Program, shape: Shape, memory: MemoryType) -> Result<()> {
        dimension::store_in(&shape, memory)
    }
);

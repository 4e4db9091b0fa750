//! Funcs, their values at a point, reduction domains, and derivatives.

use std::sync::Arc;

use kallitype_front::derivative::{Adjoint, Derivative};
use kallitype_front::enums::{Accumulate, BoundaryCondition, DeviceAPI, NameMangling, Reduction};
use kallitype_front::{Caller, Extern, ExternArgument, Func, FuncRef, Parameter, Range, literal, names};
use kallitype_ir::{Expr, Result, Type, error};
use kallitype_lang::algorithm::{Input, RDom, RVar, Shape, Var};
use kallitype_lang::ops::Operand;
use kallitype_lang::schedule::{LoopVar, Producer};

use crate::abi::records;
use crate::convert::{FromC, objects};
use crate::export::functions;
use crate::object::Object;
use crate::records::{RawSource, Term};

objects! {
    FuncRef: "kallitype_func_ref", "FuncRef";
    RDom: "kallitype_rdom", "RDom";
    Arc<Derivative>: "kallitype_derivative", "Derivative";
}

records! {
    /// A scalar, or if that is null a buffer.
    struct RawExternArgument as "kallitype_extern_argument" {
        scalar: *const Object<Term>,
        buffer: RawSource,
    }
}

impl FromC for ExternArgument {
    type Raw = RawExternArgument;

    unsafe fn from_c(given: RawExternArgument) -> Result<Self> {
        // SAFETY: the contract is the same.
        unsafe {
            match Option::from_c(given.scalar)? {
                Some(scalar) => Ok(Self::Scalar(scalar)),
                None => Producer::from_c(given.buffer).map(Self::Buffer),
            }
        }
    }
}

fn exprs_of(vars: &[RVar]) -> Vec<Expr> {
    vars.iter().map(RVar::expr).collect()
}

/// An update, where -1 stands for the pure definition.
fn update_at(index: i64) -> Option<i64> {
    (index != -1).then_some(index)
}

functions!(
    /// Its definition must have these `types`, unless there are none, and this `rank`, unless that is -1.
    fn kallitype_new_func(caller: Program, name: String, types: Vec<Type>, rank: Option<usize>) -> Result<Func> {
        Func::declare(&name, types, rank, caller)
    }

    /// C++ programs tell Funcs apart by their names.
    fn kallitype_distinct_name(_: Program, name: String) -> String {
        kallitype_front::names::distinct(&name)
    }

    /// A Func of `vars`, followed by any implicit variables that `values` use.
    fn kallitype_lambda(caller: Program, vars: Vec<Var>, values: Vec<Operand>) -> Result<Func> {
        Func::lambda(&vars, &values, caller)
    }

    fn kallitype_func_of_input(caller: Program, input: Input) -> Result<Func> {
        input.to_func(caller.location()).map(Func)
    }

    /// Without `has_bounds`, those of an input serve.
    fn kallitype_extend(
        caller: Program,
        source: Producer,
        condition: BoundaryCondition,
        exterior: Vec<Operand>,
        has_bounds: bool,
        bounds: Vec<Option<Range>>,
    ) -> Result<Func> {
        Func::extended(&source, condition, exterior, has_bounds.then_some(&bounds), caller)
    }

    /// An inline reduction, which defines `func`. The domain may be null.
    fn kallitype_reduce(
        caller: Program,
        kind: Reduction,
        domain: Option<RDom>,
        term: Expr,
        func: Func,
    ) -> Result<Vec<Expr>> {
        kallitype_lang::ops::reduce(kind, domain.as_ref(), term, &func.0, caller.location())
    }

    fn kallitype_wrap(caller: Program, source: Producer, is_for_all: bool, consumers: Vec<Func>) -> Result<Func> {
        Func::wrapper(source, (!is_for_all).then_some(&consumers), caller)
    }

    fn kallitype_func_clone_in(caller: Program, func: Func, consumers: Vec<Func>) -> Result<Func> {
        func.clone_in(&consumers, caller)
    }

    fn kallitype_func_tile_steps(caller: Program, func: Func, var: Var, count: Operand) -> Result<Func> {
        func.tile_steps(var, &count, caller)
    }

    fn kallitype_func_split_scan(
        caller: Program,
        func: Func,
        old: Var,
        outer: Var,
        inner: Var,
        size: Operand,
    ) -> Result<Vec<Func>> {
        func.split_scan([old, outer, inner], &size, caller)
    }

    fn kallitype_func_fuse_reductions(caller: Program, func: Func, size: Operand) -> Result<Vec<Func>> {
        func.fuse_reductions(&size, caller)
    }

    fn kallitype_func_pack_factors(
        caller: Program,
        func: Func,
        loops: Vec<LoopVar>,
        group: Operand,
        left: Type,
        right: Type,
        multiple: Operand,
    ) -> Result<Vec<Func>> {
        let loops = loops.try_into().map_err(|_| error!(Schedule, "pack_factors takes three loops"))?;
        func.pack_factors(loops, [&group, &multiple], [left, right], caller)
    }

    fn kallitype_func_record_steps(caller: Program, func: Func) -> Result<Func> {
        func.record_steps(caller)
    }

    fn kallitype_func_define_extern(
        caller: Program,
        func: Func,
        function: String,
        arguments: Vec<ExternArgument>,
        types: Vec<Type>,
        vars: Vec<Var>,
        mangling: NameMangling,
        device: DeviceAPI,
    ) -> Result<()> {
        func.define_extern(Extern { function, arguments, types, vars, mangling, device }, caller)
    }

    fn kallitype_func_name(_: Program, func: Func) -> String {
        func.0.name().into()
    }

    fn kallitype_funcs_are_same(_: Program, a: Func, b: Func) -> bool {
        a == b
    }

    fn kallitype_func_is_defined(_: Program, func: Func) -> bool {
        func.0.is_defined()
    }

    fn kallitype_func_types(_: Program, func: Func) -> Result<Vec<Type>> {
        func.0.types()
    }

    fn kallitype_func_type(_: Program, func: Func) -> Result<Type> {
        func.only_type()
    }

    fn kallitype_func_rank(_: Program, func: Func) -> Result<usize> {
        func.0.rank()
    }

    fn kallitype_func_args(_: Program, func: Func) -> Vec<Var> {
        func.0.args().unwrap_or_default()
    }

    fn kallitype_func_update_count(_: Program, func: Func) -> usize {
        func.update_count()
    }

    /// Empty unless it is an extern stage.
    fn kallitype_func_extern_name(_: Program, func: Func) -> String {
        func.extern_name().unwrap_or_default()
    }

    /// Here and in the next three, the `update` -1 is the pure definition.
    fn kallitype_func_site(_: Program, func: Func, update: i64) -> Result<Vec<Expr>> {
        Ok(func.definition(update_at(update))?.site)
    }

    fn kallitype_func_values(_: Program, func: Func, update: i64) -> Result<Vec<Expr>> {
        Ok(func.definition(update_at(update))?.values)
    }

    fn kallitype_func_value(_: Program, func: Func, update: i64) -> Result<Expr> {
        func.only_value(update_at(update))
    }

    fn kallitype_func_rvars(_: Program, func: Func, update: i64) -> Result<Vec<Expr>> {
        Ok(exprs_of(&func.definition(update_at(update))?.reduction_vars))
    }

    fn kallitype_func_outputs(_: Program, func: Func) -> Result<Vec<Shape>> {
        func.0.output_shapes()
    }

    fn kallitype_func_output(_: Program, func: Func) -> Result<Shape> {
        func.only_output()
    }

    fn kallitype_func_set_estimates(caller: Program, func: Func, estimates: Vec<Range>) -> Result<()> {
        func.set_estimates(estimates, caller)
    }

    fn kallitype_func_copy_between_memories(_: Program, func: Func) -> Result<()> {
        func.copy_between_memories()
    }

    fn kallitype_func_at(caller: Program, func: Func, site: Vec<Operand>) -> Result<FuncRef> {
        FuncRef::new(&func, &site, caller)
    }

    fn kallitype_ref_func(_: Program, place: FuncRef) -> Func {
        place.func().clone()
    }

    fn kallitype_ref_value(_: Program, place: FuncRef) -> Result<Expr> {
        place.value()
    }

    fn kallitype_ref_values(_: Program, place: FuncRef) -> Result<Vec<Expr>> {
        place.values()
    }

    fn kallitype_ref_element(_: Program, place: FuncRef, index: i64) -> Result<Expr> {
        place.element(index)
    }

    /// Gives the Func its definition, or an update. This and the next two give the number of the update, or -1.
    fn kallitype_ref_define(caller: Program, place: FuncRef, values: Vec<Operand>) -> Result<Option<usize>> {
        let site: Vec<Operand> = place.site().iter().map(Operand::from).collect();
        place.func().define(&site, &values, caller)?;
        Ok(place.func().update_count().checked_sub(1))
    }

    fn kallitype_ref_accumulate(
        caller: Program,
        place: FuncRef,
        how: Accumulate,
        values: Vec<Operand>,
    ) -> Result<Option<usize>> {
        place.accumulate(how, &values, caller)?;
        Ok(place.func().update_count().checked_sub(1))
    }

    fn kallitype_ref_set_element(caller: Program, place: FuncRef, index: i64, value: Operand) -> Result<Option<usize>> {
        place.set_element(index, &value, caller)?;
        Ok(place.func().update_count().checked_sub(1))
    }

    fn kallitype_new_rdom(caller: Program, name: String, region: Vec<Range>) -> Result<RDom> {
        RDom::new(&names::or_fresh(&name, "r"), &literal::region(&region, caller)?)
    }

    fn kallitype_rdom_vars(_: Program, domain: RDom) -> Vec<Expr> {
        exprs_of(&domain.vars())
    }

    fn kallitype_rdom_only_var(_: Program, domain: RDom) -> Result<Expr> {
        Ok(domain.only_var()?.expr())
    }

    fn kallitype_rdom_where(_: Program, domain: RDom, condition: Expr) -> Result<()> {
        domain.restrict(&condition)
    }

    /// The min and the extent of a variable of a domain.
    fn kallitype_rvar_range(_: Program, var: Expr) -> Result<Vec<Expr>> {
        let vars = var.as_var().and_then(RDom::of).map(|domain| domain.vars()).unwrap_or_default();
        let range = vars.iter().find(|each| each.expr() == var).and_then(RVar::range);
        let (min, extent) =
            range.ok_or_else(|| error!(Algorithm, "the RVar {var} only names a loop, and is of no RDom"))?;
        Ok(vec![min, extent])
    }

    /// Of a Func that has one element.
    fn kallitype_differentiate_loss(caller: Program, loss: Func) -> Result<Arc<Derivative>> {
        Derivative::of_loss(&loss, caller).map(Arc::new)
    }

    /// Without `has_region`, the adjoint is an input, whose bounds serve.
    fn kallitype_differentiate(
        caller: Program,
        output: Func,
        adjoint: Producer,
        has_region: bool,
        region: Vec<Range>,
    ) -> Result<Arc<Derivative>> {
        let adjoint = Adjoint { output, source: adjoint, region: has_region.then_some(region) };
        Derivative::new(vec![adjoint], caller).map(Arc::new)
    }

    /// This and the next give null for what has no gradient.
    fn kallitype_func_gradient(
        _: Program,
        derivative: Arc<Derivative>,
        func: Func,
        update: i64,
    ) -> Result<Option<Func>> {
        derivative.gradient(func.0.symbol(), update)
    }

    fn kallitype_parameter_gradient(
        _: Program,
        derivative: Arc<Derivative>,
        parameter: Parameter,
    ) -> Result<Option<Func>> {
        derivative.gradient(parameter.symbol(), -1)
    }
);

//! Lowering: from a checked plan to flat loops over vectors, which a back end can translate one for one.

#![allow(clippy::ptr_arg, reason = "all passes have one signature")]

mod arguments;
mod arithmetic;
mod checked;
mod context;
mod forward;
mod gpu;
mod hoist;
mod limits;
mod nest;
mod overlap;
mod partition;
mod placement;
mod prepare;
mod profile;
mod unroll;
mod vectorize;

use kallitype_arith::strip_hints;
use kallitype_ir::{Module, Phase, Result, Stmt, Symbol, Target, Traits, interrupt};
use kallitype_lang::plan::{FuncId, Plan};
use rustc_hash::FxHashMap;

use crate::arguments::Arguments;
pub use crate::arithmetic::cheapen_host_arithmetic;
pub use crate::checked::checks_accesses;
use crate::context::Context;
pub use crate::prepare::{limits_of, to_index};

/// A pass rewrites the module's body in place.
type Pass = fn(&mut Context, &mut Vec<Stmt>) -> Result<()>;

/// The name of the step that builds the loop nest.
const FIRST_STEP: &str = "build_nest";

/// The passes that follow the building of the loop nest, in order, each with the form that it leaves.
const PASSES: &[(&str, Pass, Phase)] = &[
    ("simplify", simplify, Phase::Nest),
    ("map_threads", gpu::map_threads, Phase::Nest),
    ("partition", partition::partition_loops, Phase::Nest),
    ("drop_hints", drop_hints, Phase::Nest),
    ("unroll", unroll::unroll_loops, Phase::Nest),
    ("forward_stores", forward::forward_stores, Phase::Nest),
    ("spread_prefetches", overlap::spread_prefetches, Phase::Nest),
    ("saturate_limits", limits::saturate_limits, Phase::Nest),
    ("vectorize", vectorize::vectorize_and_flatten, Phase::Flat),
    ("place_allocations", placement::place_allocations, Phase::Flat),
    ("hoist", hoist::hoist_invariants, Phase::Flat),
    ("check_accesses", checked::check_accesses, Phase::Flat),
    ("profile", profile::add_probes, Phase::Flat),
    ("extract_kernels", gpu::extract_kernels, Phase::Flat),
    ("cheapen_arithmetic", arithmetic::cheapen_arithmetic, Phase::Flat),
];

/// What [`lower_observed`] calls each step, in order.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    [FIRST_STEP].into_iter().chain(PASSES.iter().map(|(name, ..)| *name))
}

/// The module's scalars and buffers are in the order of the plan's parameters, inputs and outputs.
pub fn lower(plan: &Plan, target: &Target) -> Result<Module> {
    lower_observed(plan, target, &mut |_, _| {})
}

/// Like [`lower`], showing `observe` the name of each pass and the body after it.
pub fn lower_observed(plan: &Plan, target: &Target, observe: &mut dyn FnMut(&str, &[Stmt])) -> Result<Module> {
    let (mut cx, mut body) = build_nest(plan, target)?;
    let mut finished = |cx: &Context, name: &str, body: &[Stmt], phase: Phase| {
        // A pass that was interrupted may have skipped statements.
        interrupt::check()?;
        observe(name, body);
        if cfg!(debug_assertions) { cx.verify(name, body, phase) } else { Ok(()) }
    };
    finished(&cx, FIRST_STEP, &body, Phase::Nest)?;
    for (name, pass, phase) in PASSES {
        pass(&mut cx, &mut body)?;
        finished(&cx, name, &body, *phase)?;
    }
    let module = Module { body, ..cx.module };
    if cfg!(debug_assertions) {
        module.verify()?;
    }
    Ok(module)
}

/// The module before any loop is transformed, and the Func of each buffer that is not an input.
pub fn outline(plan: &Plan, target: &Target) -> Result<(Module, FxHashMap<Symbol, FuncId>)> {
    let (mut cx, mut body) = build_nest(plan, target)?;
    simplify(&mut cx, &mut body)?;
    interrupt::check()?;
    let computed: Vec<_> = (0..plan.funcs.len()).filter(|func| !plan.funcs[*func].inlined).map(FuncId).collect();
    let owners = cx.computed.owners.into_iter().map(|(buffer, func)| (buffer, computed[func]));
    Ok((Module { body, ..cx.module }, owners.collect()))
}

fn build_nest(plan: &Plan, target: &Target) -> Result<(Context, Vec<Stmt>)> {
    let plan = &*nest::with_ring_buffers(plan);
    let mut cx = Context::new(target);
    let arguments = Arguments::declare(&mut cx, plan);
    let algorithm = prepare::prepare(&mut cx, plan, arguments)?;
    cx.origins = gpu::Origins::of(plan, &algorithm);
    cx.computed = profile::Computed::of(plan, &algorithm);
    let body = nest::build(&mut cx, plan, &algorithm)?;
    cx.origins.note_strides_read(&cx.module, &body);
    Ok((cx, body))
}

fn simplify(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    *body = cx.arith.simplify_body(std::mem::take(body));
    Ok(())
}

/// Removes the `Likely` marks, which hide terms from one another. Unrolling simplifies what this leaves.
fn drop_hints(_: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let mut strip = strip_hints(Traits::LIKELY);
    Stmt::map_exprs(body, |expr| strip.apply(expr));
    Ok(())
}

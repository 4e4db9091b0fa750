//! Lowering: from a checked plan to flat loops over vectors, which a back end can translate one for one.
//!
//! It has three steps. `prepare` restates each definition in the form that bounds inference needs, `nest` builds the
//! loop nest from those, and then each of `PASSES` rewrites that nest in turn. A pass depends on the IR and on the
//! `Context`, and on no other pass. An optimisation that gives up says so in [`Module::remarks`].
//!
//! `tests/snapshots` has the IR before and after each pass, for small pipelines.

#![allow(clippy::ptr_arg, reason = "all passes have one signature")]

// What the passes share.
mod conditions;
mod context;
mod exprs;
mod failure;
mod funcs;
mod lanes;
mod remarks;
mod switches;
mod walk;

// From the plan to a loop nest.
mod nest;
mod prepare;

// The passes.
mod arithmetic;
mod checked;
mod early_exit;
mod forward;
mod gpu;
mod hoist;
mod limits;
mod overlap;
mod partition;
mod placement;
mod profile;
mod ragged;
mod simplify;
mod tiles;
mod unroll;
mod vectorize;

use kallitype_ir::{Module, Phase, Result, Stmt, Symbol, Target, interrupt};
use kallitype_lang::plan::{FuncId, Plan};
use rustc_hash::FxHashMap;

pub use crate::arithmetic::cheapen_host_arithmetic;
use crate::context::Context;
pub use crate::prepare::{Reaches, limits_of, to_index};
pub use crate::switches::Switches;

/// A pass rewrites the module's body in place.
type Pass = fn(&mut Context, &mut Vec<Stmt>) -> Result<()>;

/// The name of the step that builds the loop nest.
const FIRST_STEP: &str = "build_nest";

/// The passes that follow the building of the loop nest, in order, each with the form that it leaves.
const PASSES: &[(&str, Pass, Phase)] = &[
    ("simplify", simplify::simplify, Phase::Nest),
    ("trim_ragged_loops", ragged::trim_ragged_loops, Phase::Nest),
    ("map_threads", gpu::map_threads, Phase::Nest),
    ("partition", partition::partition_loops, Phase::Nest),
    ("drop_hints", simplify::drop_hints, Phase::Nest),
    ("unroll", unroll::unroll_loops, Phase::Nest),
    ("multiply_tiles", tiles::multiply_tiles, Phase::Nest),
    ("unclamp_vectors", ragged::unclamp_vectors, Phase::Nest),
    ("forward_stores", forward::forward_stores, Phase::Nest),
    ("spread_prefetches", overlap::spread_prefetches, Phase::Nest),
    ("saturate_limits", limits::saturate_limits, Phase::Nest),
    ("vectorize", vectorize::vectorize_and_flatten, Phase::Flat),
    ("place_allocations", placement::place_allocations, Phase::Flat),
    ("exit_early", early_exit::exit_early, Phase::Flat),
    ("hoist", hoist::hoist_invariants, Phase::Flat),
    ("check_accesses", checked::check_accesses, Phase::Flat),
    ("profile", profile::add_probes, Phase::Flat),
    ("extract_kernels", gpu::extract_kernels, Phase::Flat),
    ("cheapen_arithmetic", arithmetic::cheapen_arithmetic, Phase::Flat),
];

/// The module's scalars and buffers are in the order of the plan's parameters, inputs and outputs.
pub fn lower(plan: &Plan, target: &Target) -> Result<Module> {
    lower_observed(plan, target, &mut |_, _| {})
}

/// Like [`lower`], showing `observe` the name of each pass and the body after it.
pub fn lower_observed(plan: &Plan, target: &Target, observe: &mut dyn FnMut(&str, &[Stmt])) -> Result<Module> {
    let mut finish_pass = |cx: &Context, name: &str, body: &[Stmt], phase: Phase| {
        // A pass that was interrupted may have skipped statements.
        interrupt::check()?;
        observe(name, body);
        if cfg!(debug_assertions) { cx.verify(name, body, phase) } else { Ok(()) }
    };

    let mut cx = Context::new(target);
    let mut body = build_nest(&mut cx, plan)?;
    finish_pass(&cx, FIRST_STEP, &body, Phase::Nest)?;
    for (name, pass, phase) in PASSES {
        pass(&mut cx, &mut body)?;
        finish_pass(&cx, name, &body, *phase)?;
    }

    let module = cx.into_module(body);
    if cfg!(debug_assertions) {
        module.verify()?;
    }
    Ok(module)
}

/// What [`lower_observed`] calls each step, in order.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    [FIRST_STEP].into_iter().chain(PASSES.iter().map(|(name, ..)| *name))
}

/// The module before any loop is transformed, and the Func of each buffer that is not an input.
pub fn outline(plan: &Plan, target: &Target) -> Result<(Module, FxHashMap<Symbol, FuncId>)> {
    let mut cx = Context::new(target);
    let mut body = build_nest(&mut cx, plan)?;
    simplify::simplify(&mut cx, &mut body)?;
    interrupt::check()?;
    let owners = cx.funcs.ids_by_buffer();
    Ok((cx.into_module(body), owners))
}

/// Lowers as far as giving each kernel its threads, by when any refusal of a kernel's schedule has come.
pub fn check_kernels(plan: &Plan, target: &Target) -> Result<()> {
    let mut cx = Context::new(target);
    let mut body = build_nest(&mut cx, plan)?;
    let last = PASSES.iter().position(|(name, ..)| *name == "map_threads").expect("there is such a pass");
    PASSES[..=last].iter().try_for_each(|(_, pass, _)| pass(&mut cx, &mut body))
}

fn build_nest(cx: &mut Context, plan: &Plan) -> Result<Vec<Stmt>> {
    for remark in &plan.remarks {
        cx.remarks.push(remark.clone());
    }
    let plan = gpu::with_outer_loops_in_grids(nest::with_ring_buffers(plan), &cx.module.target);
    let algorithm = prepare::prepare(cx, &plan)?;
    nest::build(cx, &plan, &algorithm)
}

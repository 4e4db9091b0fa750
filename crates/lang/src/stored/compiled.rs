//! Plans and lowered pipelines as bytes, for the compile cache. Only the build that wrote these reads them, so they
//! can change freely.

use kallitype_ir::{
    Allocation, Array, BufferArgument, Check, Dimension, ErrorKind, Expr, ExternParameter, Fault, GpuAxis, LoopKind,
    Memory, Module, Probe, Remark, RemarkKind, Request, Result, ScalarArgument, Service, ServiceId, Stmt, Symbol,
    Target, TraceEvent, TraceKind, Type,
};

use super::codec::{Reader, Stored, Writer, stored_as, stored_enums, stored_structs};
use super::envelope::damaged;
use super::record::Record;
use crate::plan::{
    AxisId, Blocks, Bound, Buffer, Definition, Domain, Func, FuncId, IterVar, Iteration, Level, Loop, Memoize, Node,
    Output, Param, Parameters, Plan, Prefetch, Skew, Split, Stage, StageId, StorageDim, Streaming, Trace, Warning,
    Window,
};
use crate::recurrence::{Case, Cone, Reach, Recurrence};

/// All of a plan, with its names and lines. Symbols are numbered by first use, so a program gives the same bytes in
/// every process.
pub fn plan_bytes(plan: &Plan) -> Vec<u8> {
    let mut writer = Writer::keeping_folders();
    plan.write(&mut writer);
    writer.finish()
}

/// What the caller of a module's host code needs of the module. It must have no kernels.
pub fn save_interface(module: &Module) -> Vec<u8> {
    let Module { target: _, scalars, buffers, queries, checks, body, kernels, services, remarks } = module;
    assert!(kernels.is_empty(), "kernels are compiled on demand, from their bodies");
    let mut allocations = Vec::new();
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Allocate(Allocation { buffer, .. }) = stmt {
            allocations.push((buffer.id(), buffer.name().to_owned()));
        }
    });
    let mut writer = Writer::keeping_folders();
    scalars.write(&mut writer);
    buffers.write(&mut writer);
    queries.write(&mut writer);
    checks.write(&mut writer);
    services.write(&mut writer);
    remarks.write(&mut writer);
    allocations.write(&mut writer);
    writer.finish()
}

/// The module that [`save_interface`] was given, but with a body that only names its allocations.
pub fn load_interface(bytes: &[u8], target: &Target) -> Result<Module> {
    let reader = &mut Reader { rest: bytes, symbols: Vec::new(), exprs: Vec::new() };
    while reader.rest.first() != Some(&Writer::END_OF_RECORDS) {
        match Record::read(reader)? {
            Record::Variable { label, .. } => reader.symbols.push(Symbol::unique(&label)),
            Record::Node { ty, op, strict, args } => reader.exprs.push(Expr::new(ty, op, args).with_strict(strict)),
            _ => return Err(damaged("it is not a lowered pipeline")),
        }
    }
    u8::read(reader)?;
    let allocation = |(id, name): (u64, String)| {
        let buffer = Symbol::with_id(id, &name);
        Stmt::Allocate(Allocation { buffer, ty: Type::BOOL, extents: Vec::new(), memory: Memory::Heap })
    };
    Ok(Module {
        target: target.clone(),
        scalars: Stored::read(reader)?,
        buffers: Stored::read(reader)?,
        queries: Stored::read(reader)?,
        checks: Stored::read(reader)?,
        services: Stored::read(reader)?,
        remarks: Stored::read(reader)?,
        body: Vec::read(reader)?.into_iter().map(allocation).collect(),
        kernels: Vec::new(),
    })
}

stored_structs! {
    Remark { kind, func, location, reason, advice }
    Plan {
        params, inputs, traced_inputs, is_traced, funcs, outputs, requirements, stages, root, warnings, remarks,
        parameters, lacks_expected_constants, iterations
    }
    Warning { message, location }
    Param { symbol, ty, min, max, expected, location }
    Buffer { symbol, ty, dims, constraints, expected, alignment, location }
    Output { func, buffers }
    Func {
        symbol, types, args, definitions, external, inlined, bounds, storage, memory, asynchronous, ring_buffer,
        memoize, trace, location, store_directive, recurrence, carried
    }
    Iteration { index, count, states, running, funcs }
    Recurrence { cases, distances, order, is_descending, reaches }
    Case { guard, values }
    Reach { limit, cone }
    Cone { drift, start }
    Blocks { dim, origin, size }
    Skew { inner, outer, factor }
    Window { dim, depth }
    Definition { site, values, iterators, predicate, location }
    IterVar { symbol, domain }
    Bound { min, extent, modulus, remainder, location }
    StorageDim { dim, alignment, bound, fold, location }
    Memoize { eviction_key }
    Trace { loads, stores, realizations, tags, file }
    Stage {
        func, definition, axes, splits, automatic_tails, output_tails, atomic, contended, prefetches, streaming,
        is_scan, skew, blocks, window
    }
    Streaming { stores, all_loads, sources }
    Prefetch { source, at, from, offset }
    Level { allocated, stored, computed, body }
    Loop { axes, kind, partition, align, location, inside }

    ScalarArgument { symbol, ty }
    BufferArgument { symbol, ty, is_output, dims, constraints, alignment, required, location }
    Dimension { min, extent, stride }
    Request { service, args, results }
    Check { condition, failure, args }
    Array { ty, rank, written }
    TraceEvent { kind, source, value, lanes, tag }
}

stored_enums! {
    Domain { 0 Pure(dim), 1 Reduction { min, extent } }
    Split { 0 Split { old, outer, inner, factor, tail, location }, 1 Fuse { inner, outer, fused } }
    Node {
        0 Loop(nest), 1 Point(stage), 2 External(func), 3 Branch { condition, then, otherwise },
        4 Fail { message, location }
    }
    LoopKind { 0 Serial, 1 Parallel, 2 Unrolled, 3 Vectorized, 4 GpuBlock(api, axis), 5 GpuThread(axis), 6 GpuLane }
    RemarkKind { 0 NotVectorized, 1 Gathered, 2 NotPartitioned, 3 NotSlid, 4 NotFolded, 5 NotParallel, 6 NotUnrolled, 7 NotFilledAhead }
    GpuAxis { 0 X, 1 Y, 2 Z }

    Service {
        0 Fail { kind, fault, message, types, location },
        1 Print { message, types, event }, 2 MirrorArgument { buffer, overwritten, on_host, fixed_strides },
        3 Mirror { label, ty, rank, on_host }, 4 DropMirror, 5 UseOnHost { write }, 6 Launch { forms },
        7 Recall { keys, inputs, arrays }, 8 Remember { arrays, evictable },
        9 Extern { function, label, parameters, query, device, location },
        20 Save { path, array }, 21 Profile(probe)
    }
    TraceKind {
        0 Load, 1 Store, 2 BeginRealization, 3 EndRealization, 4 Produce, 5 EndProduce, 6 Consume, 7 EndConsume,
        8 BeginPipeline, 9 EndPipeline, 10 Tag
    }
    Probe { 0 Mark { funcs }, 1 Step { func }, 2 Hold { func } }
    ExternParameter { 0 Scalar(ty), 1 Array(array) }
    Parameters { 0 Trusted, 1 Data }
    Fault {
        0 BoundsTooSmall, 1 OutOfBounds, 2 ParamTooSmall, 3 ParamTooLarge, 4 FoldTooSmall, 5 Requirement,
        6 NoSpecialization, 7 StorageTooSmall, 8 FactorNotPositive, 9 Overflow
    }
    ErrorKind {
        0 Algorithm, 1 Schedule, 2 Argument, 3 Target, 4 Limit, 5 Run, 6 Internal;
        else other => unreachable_kind(other)
    }
}

stored_as! {
    FuncId => usize, |id| id.0, |position| Some(FuncId(position));
    StageId => usize, |id| id.0, |position| Some(StageId(position));
    AxisId => usize, |id| id.0, |position| Some(AxisId(position));
    ServiceId => u32, |id| id.0, |position| Some(ServiceId(position));
}

fn unreachable_kind(kind: &ErrorKind) -> ErrorKind {
    unreachable!("{kind:?} has no number")
}

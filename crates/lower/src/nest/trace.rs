//! Tracing: lines in Halide's format, printed like any other.

use kallitype_ir::{
    Expr, ExprSet, Feature, Op, Result, Service, Stmt, Store, StoreMode, Symbol, TraceEvent, TraceKind, Traits, Type,
    deep, error,
};
use kallitype_lang::plan::{Level, Trace};

use super::arrays::mins_and_extents;
use super::builder::Builder;
use super::built::Built;
use super::tree::parts_of;
use crate::exprs::index_var;
use crate::failure::{printing, with_values_between};
use crate::prepare::SourceId;

impl Builder<'_> {
    /// What is traced of a Func or input, by its schedule or by the target.
    fn tracing(&self, source: SourceId) -> Trace {
        let mut trace = match self.plan.funcs.get(source) {
            Some(func) if func.inlined => return Trace::default(),
            Some(func) => func.trace.clone(),
            None => {
                let traced = self.plan.traced_inputs.iter().find(|(input, _)| input == self.name_of(source));
                traced.map(|(_, trace)| trace.clone()).unwrap_or_default()
            }
        };
        let target = &self.cx.module.target;
        trace.loads |= target.has(Feature::TraceLoads);
        trace.stores |= target.has(Feature::TraceStores) && source < self.plan.funcs.len();
        trace.realizations |= target.has(Feature::TraceRealizations) && source < self.plan.funcs.len();
        trace
    }

    fn name_of(&self, source: SourceId) -> &Symbol {
        &self.algorithm.sources[source].name
    }

    fn event(&self, kind: TraceKind, source: SourceId) -> TraceEvent {
        TraceEvent { kind, source: self.name_of(source).to_string(), value: None, lanes: 1, tag: None }
    }

    fn trace(&mut self, event: TraceEvent, shown: Vec<Expr>) -> Stmt {
        self.cx.request(printing(event, &shown), shown)
    }

    fn trace_event(&mut self, kind: TraceKind, source: SourceId, shown: Vec<Expr>) -> Stmt {
        self.trace(self.event(kind, source), shown)
    }

    fn trace_access(&mut self, kind: TraceKind, buffer: &Symbol, coordinates: &[Expr], value: &Expr) -> Stmt {
        let source = self.algorithm.owners[buffer];
        let index = self.algorithm.sources[source].buffers.iter().position(|other| other == buffer).unwrap_or(0);
        let event = TraceEvent { value: Some((index, value.ty())), ..self.event(kind, source) };
        let value = if value.ty().is_bool() { value.cast(Type::U8) } else { value.clone() };
        self.trace(event, [coordinates, &[value]].concat())
    }

    pub(super) fn trace_loads(&mut self, exprs: &[Expr]) -> Vec<Stmt> {
        let mut seen = ExprSet::default();
        let mut lines = Vec::new();
        if self.cx.module.target.has(Feature::TraceLoads)
            || !self.plan.traced_inputs.is_empty()
            || self.plan.funcs.iter().any(|func| func.trace.loads)
        {
            for expr in exprs.iter() {
                self.trace_loads_in(expr, &mut seen, &mut lines);
            }
        }
        lines
    }

    fn trace_loads_in(&mut self, expr: &Expr, seen: &mut ExprSet, lines: &mut Vec<Stmt>) {
        if expr.has(Traits::READ) && seen.insert(expr.clone()) {
            for arg in expr.args().iter() {
                deep(|| self.trace_loads_in(arg, seen, lines));
            }
            if let (Op::Element(buffer), coordinates) = expr.parts()
                && self.tracing(self.algorithm.owners[buffer]).loads
                && !expr.has(Traits::UNDEF)
            {
                lines.push(self.trace_access(TraceKind::Load, buffer, coordinates, expr));
            }
        }
    }

    /// The store, with its line if it is traced.
    pub(super) fn trace_store(&mut self, store: Store) -> Vec<Stmt> {
        if !self.tracing(self.algorithm.owners[&store.buffer]).stores {
            return vec![Stmt::Store(store)];
        }
        let old = Expr::new(store.value.ty(), Op::Element(store.buffer.clone()), store.index.clone());
        let value = match store.mode {
            StoreMode::Plain | StoreMode::Scan => store.value.clone(),
            StoreMode::Combine(combiner) | StoreMode::Atomic(combiner) => {
                Expr::binary(combiner.op(), &old, &store.value)
            }
        };
        vec![self.trace_access(TraceKind::Store, &store.buffer, &store.index, &value), Stmt::Store(store)]
    }

    pub(super) fn trace_level(&mut self, level: &Level, parts: &mut [Built]) -> Result<()> {
        let end = parts.len() - 1;
        for func in level.computed.iter().rev().map(|func| func.0) {
            let Some(region) = self.regions.get(&func).filter(|_| self.tracing(func).realizations) else { continue };
            let shown: Vec<_> = mins_and_extents(&region[0]).collect();
            let own = parts_of(func, level, self.plan);
            let (Some(&first), Some(&last)) = (own.first(), own.last()) else { continue };
            let [produce, produced, consume, consumed] =
                [TraceKind::Produce, TraceKind::EndProduce, TraceKind::Consume, TraceKind::EndConsume]
                    .map(|event| self.trace_event(event, func, shown.clone()));
            parts[first].body.insert(0, produce);
            parts[last].body.push(produced);
            if last < end {
                parts[last].body.push(consume);
                parts[end].body.push(consumed);
            }
        }
        let outputs = self.plan.outputs.iter().map(|output| &output.func).filter(|_| self.loops.is_empty());
        let mut realized: Vec<_> = level.stored.iter().chain(outputs).map(|func| func.0).collect();
        realized.retain(|func| self.tracing(*func).realizations);
        realized.sort_unstable();
        let after_checks = parts[0].body.len();
        for func in realized {
            let executed: Vec<_> = parts.iter().flat_map(|part| part.executed.iter().cloned()).collect();
            let Some(region) = self.touched(func, &executed)? else { continue };
            parts[0].body.insert(
                after_checks,
                self.trace_event(TraceKind::BeginRealization, func, mins_and_extents(&region).collect()),
            );
            parts[end].body.push(self.trace_event(
                TraceKind::EndRealization,
                func,
                mins_and_extents(&region).collect(),
            ));
        }
        Ok(())
    }

    pub(super) fn save_to_file(&mut self, func: SourceId, level: &Level, parts: &mut [Built]) -> Result<()> {
        let planned = &self.plan.funcs[func];
        let (Some(path), Some(regions)) = (planned.trace.file.clone(), self.regions.get(&func)) else { return Ok(()) };
        let mut args = Vec::new();
        let [array] = self.pass_arrays(func, &regions[0], false, &mut args)[..] else {
            let fault = "has several values, but debug_to_file writes one; use it on a Func that picks one out";
            return Err(error!(Schedule, "{} {fault}", planned.symbol).at(&planned.location));
        };
        if let Some(&last) = parts_of(func, level, self.plan).last() {
            parts[last].body.push(self.cx.request(Service::Save { path, array }, args));
        }
        Ok(())
    }

    /// With the feature `debug`, a pipeline prints its arguments when it starts, and a line when it has succeeded.
    pub(super) fn announce_pipeline(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let module = &self.cx.module;
        if !module.target.has(Feature::Debug) {
            return body;
        }
        let name = self.name_of(self.plan.outputs[0].func.0);
        let mut lines = vec![(vec![format!("Entering Pipeline {name}, for {}", module.target)], Vec::new())];
        for scalar in &module.scalars {
            let parts = vec![format!(" Input {} {}: ", scalar.ty, scalar.symbol), String::new()];
            lines.push((parts, vec![Expr::var(scalar.ty, &scalar.symbol)]));
        }
        for buffer in &module.buffers {
            let direction = if buffer.is_output { "Output" } else { "Input" };
            let shape = " (min {}, extent {})".repeat(buffer.dims.len());
            let mut parts: Vec<String> = shape.split("{}").map(String::from).collect();
            parts[0].insert_str(0, &format!(" {direction} Buffer {}: {}", buffer.symbol, buffer.ty));
            lines.push((parts, buffer.dims.iter().flat_map(|dim| [&dim.min, &dim.extent]).map(index_var).collect()));
        }
        let last_line = (vec![format!("Exiting Pipeline {name}")], Vec::new());
        let mut print = |(parts, shown): (Vec<String>, Vec<Expr>)| {
            let message = with_values_between(parts.iter().map(String::as_str));
            self.cx.request(Service::Print { message, types: shown.iter().map(Expr::ty).collect(), event: None }, shown)
        };
        let opening: Vec<Stmt> = lines.into_iter().map(&mut print).collect();
        [opening, body, vec![print(last_line)]].concat()
    }

    pub(super) fn trace_pipeline(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let funcs = self.plan.funcs.len();
        let sources = self.algorithm.sources.len();
        let mut traced: Vec<_> =
            (funcs..sources).chain(0..funcs).map(|source| (source, self.tracing(source))).collect();
        traced.retain(|(_, trace)| trace.loads || trace.stores || trace.realizations);
        if traced.is_empty() && !self.plan.is_traced && !self.cx.module.target.has(Feature::TracePipeline) {
            return body;
        }
        let output = self.plan.outputs[0].func.0;
        let mut lines = vec![self.trace_event(TraceKind::BeginPipeline, output, Vec::new())];
        for (source, trace) in traced {
            for tag in trace.tags {
                lines.push(self.trace(TraceEvent { tag: Some(tag), ..self.event(TraceKind::Tag, source) }, Vec::new()));
            }
        }
        lines.extend(body);
        lines.push(self.trace_event(TraceKind::EndPipeline, output, Vec::new()));
        lines
    }
}

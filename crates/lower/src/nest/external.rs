//! Extern stages, whose bounds are known only by asking them.
//!
//! The root asks each one about all that is needed of it, and so does each level that computes it or something that
//! it reads. An inner answer must lie within the next one out, which is what sizes the storage outside the loop.

use kallitype_arith::offset;
use kallitype_ir::{
    Array, DeviceApi, ErrorKind, Expr, ExternParameter, Fault, Feature, Interval, LoopKind, Op, Result, Service, Stmt,
    Type, error,
};
use kallitype_lang::plan::{External, ExternalArg, FuncId};

use super::arrays::mins_and_extents;
use super::builder::{Builder, Query};
use super::built::{Built, Executed};
use super::tree::is_hoisted;
use crate::context::Question;
use crate::exprs::{Region, empty_interval, encloses, index_var, interval_from, is_empty};
use crate::failure::Failure;
use crate::prepare::{Access, SourceId};

impl<'a> Builder<'a> {
    fn external(&self, func: SourceId) -> &'a External {
        self.plan.funcs[func].external.as_ref().expect("only extern Funcs are asked")
    }

    /// The service and arguments of a call or query, given the region of each buffer: the inputs, then the output.
    fn exchange(
        &mut self,
        func: SourceId,
        regions: &[Region],
        query: bool,
        device: Option<DeviceApi>,
    ) -> (Service, Vec<Expr>) {
        let planned = &self.plan.funcs[func];
        let definition = &self.algorithm.sources[func].definitions[0];
        let mut boxes = definition.accesses().zip(regions);
        let mut parameters = Vec::new();
        let mut args = Vec::new();
        for arg in self.external(func).args.iter().map(Some).chain([None]) {
            if let Some(ExternalArg::Scalar(scalar)) = arg {
                parameters.push(ExternParameter::Scalar(scalar.ty()));
                args.push(self.algorithm.arguments.translate(self.cx, scalar));
            } else if let Some((access, region)) = boxes.next() {
                let written = arg.is_none();
                let arrays = if query {
                    let types = self.algorithm.sources[access.source].types.clone();
                    args.extend(types.iter().flat_map(|_| mins_and_extents(region)));
                    types.into_iter().map(|ty| Array { ty, rank: region.len(), written }).collect()
                } else {
                    self.pass_arrays(access.source, region, written, &mut args)
                };
                parameters.extend(arrays.into_iter().map(ExternParameter::Array));
            }
        }
        let function = self.external(func).name.clone();
        let label = planned.symbol.to_string();
        (Service::Extern { function, label, parameters, query, device, location: planned.location.clone() }, args)
    }

    /// Asks what computing `wanted` touches, and gives the range of each iterator of the stand-in definition.
    pub(super) fn query(&mut self, func: SourceId, wanted: &Region, out: &mut Vec<Stmt>) -> Vec<Interval> {
        let definition = &self.algorithm.sources[func].definitions[0];
        // As in Halide, an input starts as its whole shape and a Func as nothing.
        let start = |access: &Access| match self.algorithm.sources[access.source].argument {
            Some(first) if access.source >= self.plan.funcs.len() => self.algorithm.arguments.whole_region(first),
            _ => vec![empty_interval(); access.rank()],
        };
        let regions: Vec<Region> = definition.reads.iter().map(start).chain([wanted.clone()]).collect();
        let (service, args) = self.exchange(func, &regions, true, None);
        let accesses = || definition.accesses();
        let values = |source: SourceId| self.algorithm.sources[source].buffers.len();
        let count: usize = accesses().map(|access| 2 * values(access.source) * access.rank()).sum();
        let Question { request, answers: results } = self.cx.question(service, args, &vec![Type::INDEX; count]);
        if self.loops.is_empty() {
            self.cx.module.queries.push(request.clone());
        }
        out.push(Stmt::Request(request));

        let mut intervals = results.chunks(2).map(|pair| interval_from(&pair[0], &pair[1]));
        let mut answers: Vec<Region> = Vec::new();
        for access in accesses() {
            let each = (0..values(access.source)).map(|_| intervals.by_ref().take(access.rank()).collect());
            answers.extend(each.reduce(|a, b| self.union(&a, &b)));
        }
        answers.rotate_right(1);
        answers[0] = self.union(&answers[0], wanted);
        let mut query = Query { func, depth: self.loops.len(), answer: answers.concat(), scope: Vec::new() };
        if let Some(outer) = self.queries.iter().rfind(|outer| outer.func == func).map(|outer| outer.answer.clone()) {
            self.keep_within(&mut query, &outer, out);
        }
        self.queries.push_mut(query).answer.clone()
    }

    fn keep_within(&mut self, query: &mut Query, outer: &[Interval], out: &mut Vec<Stmt>) {
        let func = &self.plan.funcs[query.func];
        // Storage that is made for this piece alone can be any size.
        let is_stored_outside = self.storage.get(&query.func).is_some_and(|storage| storage.depth < query.depth)
            || self.algorithm.sources[query.func].argument.is_some()
            || is_hoisted(FuncId(query.func), self.plan);
        let free = if is_stored_outside { 0 } else { self.algorithm.sources[query.func].rank };
        for (inner, outer) in query.answer.iter_mut().zip(outer).skip(free) {
            let arith = &mut self.cx.arith;
            let is_within = encloses(arith, outer, inner);
            let is_empty = is_empty(arith, inner);
            let condition = arith.binary(Op::Or, &is_within, &is_empty);
            let opening = format!("for one piece the extern Func {} touches ", func.symbol);
            let parts = [&opening, " to ", ", but for the whole only ", " to ", ". Compute it at the root"];
            let shown = [&inner.min, &inner.max, &outer.min, &outer.max];
            let failure = Failure::of_schedule(Fault::OutOfBounds, &parts, &shown, Some(&func.location));
            out.extend(self.cx.assertion(&condition, Failure { kind: ErrorKind::Run, ..failure }));
            // An empty answer is moved to where the scope says that it is.
            let before = offset(&outer.min, -1);
            for (end, least) in [(&mut inner.min, outer.min.clone()), (&mut inner.max, before)] {
                let symbol = self.cx.symbols.fresh("asked");
                let most = self.cx.arith.max(&outer.max, &least);
                out.push(Stmt::Let(symbol.clone(), self.cx.arith.select(&is_empty, &least, end)));
                *end = index_var(&symbol);
                query.scope.push((symbol, Interval { min: least, max: most }));
            }
        }
    }

    /// What such an answer depends on cannot be seen, so nothing may slide by it.
    pub(super) fn is_asking_in_a_loop(&self) -> bool {
        self.queries.last().is_some_and(|query| query.depth > 0)
    }

    /// Takes the answers given inside the level that is ending out of what it tells those outside.
    pub(super) fn close_queries(&mut self, mut built: Built) -> Built {
        while let Some(query) = self.queries.pop_if(|query| query.depth > 0 && query.depth == self.loops.len()) {
            self.widen(&mut built, &query.scope);
        }
        built
    }

    fn device_of(&self, func: SourceId) -> Result<Option<DeviceApi>> {
        let Some(asked) = self.external(func).device else { return Ok(None) };
        let name = &self.plan.funcs[func].symbol;
        let target = &self.cx.module.target;
        let lacking =
            |what: &str| error!(Schedule, "the extern Func {name} needs {what}, which the target {target} lacks");
        let api = asked.or(target.default_gpu_api()).ok_or_else(|| lacking("a GPU feature"))?;
        let feature = Feature::of_api(api);
        if !target.has_api(api) {
            return Err(lacking(&format!("the feature {feature}")));
        }
        if api.uses_wgsl() {
            return Err(error!(
                Schedule,
                "the extern Func {name} cannot be given buffers on {feature}; use cuda, opencl or the host"
            ));
        }
        Ok(Some(api))
    }

    pub(super) fn call_external(&mut self, func: SourceId) -> Result<Built> {
        let planned = &self.plan.funcs[func];
        let definition = &self.algorithm.sources[func].definitions[0];
        let on_gpu = self.loops.iter().any(|open| matches!(open.kind, LoopKind::GpuBlock(..)));
        if on_gpu {
            let error = error!(
                Schedule,
                "the extern Func {} cannot be called inside a GPU kernel; compute it outside the block loops",
                planned.symbol
            );
            return Err(error.at(&planned.location));
        }
        let device = self.device_of(func).map_err(|error| error.at(&planned.location))?;
        let Some(query) = self.queries.iter().rfind(|query| query.func == func) else { return Ok(Built::default()) };
        let ranges = query.answer.clone();
        let mut regions = Vec::<Region>::new();
        let mut rest = ranges.iter().cloned();
        for access in [&definition.writes].into_iter().chain(&definition.reads) {
            regions.push(rest.by_ref().take(access.rank()).collect());
        }
        regions.rotate_left(1);
        let (service, args) = self.exchange(func, &regions, false, device);
        let body = vec![self.cx.request(service, args)];
        let executed = vec![Executed::new(func, 0, ranges, definition.reads.len())];
        let built = Built { body, executed, hoisting: Vec::new() };
        Ok(self.only_if_needed(func, built))
    }
}

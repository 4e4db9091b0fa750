//! Extern stages, whose bounds are known only by asking them.
//!
//! The root asks each one about all that is needed of it, and so does each level that computes it or something that
//! it reads. An inner answer must lie within the next one out, which is what sizes the storage outside the loop.

use kallitype_arith::{add, offset};
use kallitype_ir::{
    Array, DeviceApi, ErrorKind, Expr, ExternParameter, Fault, Feature, Interval, Op, Result, Service, Stmt, Symbol,
    Type, error,
};
use kallitype_lang::plan::{External, ExternalArg};

use super::arrays::ranges;
use super::{Builder, Built, Executed, Region, index_var};
use crate::context::Failure;
use crate::prepare::{Definition, SourceId};

pub struct Query {
    func: SourceId,
    /// How many loops are open where it is made.
    depth: usize,
    /// The range of each root of the Func's stand-in definition.
    answer: Vec<Interval>,
    /// The variables of `answer`, each within the answer further out.
    scope: Vec<(Symbol, Interval)>,
}

pub(super) fn scope_of(definition: &Definition, ranges: &[Interval]) -> Vec<(Symbol, Interval)> {
    definition.roots.iter().map(|root| root.symbol.clone()).zip(ranges.iter().cloned()).collect()
}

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
        let (planned, definition) = (&self.plan.funcs[func], &self.algorithm.sources[func].definitions[0]);
        let mut boxes = definition.reads.iter().chain([&definition.writes]).zip(regions);
        let (mut parameters, mut args) = (Vec::new(), Vec::new());
        for arg in self.external(func).args.iter().map(Some).chain([None]) {
            if let Some(ExternalArg::Scalar(scalar)) = arg {
                parameters.push(ExternParameter::Scalar(scalar.ty()));
                args.push(self.algorithm.arguments.translate(self.cx, scalar));
            } else if let Some((access, region)) = boxes.next() {
                let written = arg.is_none();
                let arrays = if query {
                    let types = self.types_of(access.source);
                    args.extend(types.iter().flat_map(|_| ranges(region)));
                    types.into_iter().map(|ty| Array { ty, rank: region.len(), written }).collect()
                } else {
                    self.pass_arrays(access.source, region, written, &mut args)
                };
                parameters.extend(arrays.into_iter().map(ExternParameter::Array));
            }
        }
        let (function, label) = (self.external(func).name.clone(), planned.symbol.to_string());
        (Service::Extern { function, label, parameters, query, device, location: planned.location.clone() }, args)
    }

    /// Asks what computing `wanted` touches, and gives the range of each root of the stand-in definition.
    pub(super) fn query(&mut self, func: SourceId, wanted: &Region, out: &mut Vec<Stmt>) -> Vec<Interval> {
        let definition = &self.algorithm.sources[func].definitions[0];
        // As in Halide, an input starts as its whole shape and a Func as nothing.
        let start = |access: &crate::prepare::Access| match self.algorithm.sources[access.source].argument {
            Some(first) if access.source >= self.plan.funcs.len() => self.whole(first),
            _ => vec![Interval { min: Expr::index(0), max: Expr::index(-1) }; access.coordinates.len()],
        };
        let regions: Vec<Region> = definition.reads.iter().map(start).chain([wanted.clone()]).collect();
        let (service, args) = self.exchange(func, &regions, true, None);
        let accesses = || definition.reads.iter().chain([&definition.writes]);
        let values = |source: SourceId| self.algorithm.sources[source].buffers.len();
        let count: usize = accesses().map(|access| 2 * values(access.source) * access.coordinates.len()).sum();
        let (request, results) = self.cx.question(service, args, &vec![Type::INDEX; count]);
        self.cx.module.queries.extend(self.loops.is_empty().then(|| request.clone()));
        out.push(Stmt::Request(request));

        let mut intervals =
            results.chunks(2).map(|pair| Interval { min: pair[0].clone(), max: offset(&add(&pair[0], &pair[1]), -1) });
        let mut answers: Vec<Region> = Vec::new();
        for access in accesses() {
            let each = (0..values(access.source)).map(|_| intervals.by_ref().take(access.coordinates.len()).collect());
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
        for (inner, outer) in query.answer.iter_mut().zip(outer) {
            let arith = &mut self.cx.arith;
            let (low, high) = (arith.le(&outer.min, &inner.min), arith.le(&inner.max, &outer.max));
            let (is_within, is_empty) = (arith.and(&low, &high), arith.le(&offset(&inner.max, 1), &inner.min));
            let condition = arith.binary(Op::Or, &is_within, &is_empty);
            let opening = format!("for one piece the extern Func {} touches ", func.symbol);
            let parts = [&opening, " to ", ", but for the whole only ", " to ", ". Compute it at the root"];
            let shown = [&inner.min, &inner.max, &outer.min, &outer.max];
            let failure = Failure::of_schedule(Fault::OutOfBounds, &parts, &shown, Some(&func.location));
            out.extend(self.cx.assertion(&condition, Failure { kind: ErrorKind::Run, ..failure }));
            // An empty answer is moved to where the scope says that it is.
            let before = offset(&outer.min, -1);
            for (end, least) in [(&mut inner.min, outer.min.clone()), (&mut inner.max, before)] {
                let (symbol, most) = (self.cx.symbols.fresh("asked"), self.cx.arith.max(&outer.max, &least));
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
        let (name, target) = (&self.plan.funcs[func].symbol, &self.cx.module.target);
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
        let (planned, definition) = (&self.plan.funcs[func], &self.algorithm.sources[func].definitions[0]);
        let on_gpu = self.loops.iter().any(|open| matches!(open.kind, kallitype_ir::LoopKind::GpuBlock(..)));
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
        let (roots, mut regions) = (query.answer.clone(), Vec::<Region>::new());
        let mut rest = roots.iter().cloned();
        for access in [&definition.writes].into_iter().chain(&definition.reads) {
            regions.push(rest.by_ref().take(access.coordinates.len()).collect());
        }
        regions.rotate_left(1);
        let (service, args) = self.exchange(func, &regions, false, device);
        let (body, executed) = (vec![self.cx.request(service, args)], vec![Executed { func, definition: 0, roots }]);
        Ok(Built { body, executed, rising: Vec::new() })
    }
}

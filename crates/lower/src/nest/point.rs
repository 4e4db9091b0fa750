//! The statements that compute and store one point of a stage.

use kallitype_arith::strip_hints;
use kallitype_ir::{
    ErrorKind, Expr, ExprSet, Fault, Location, Op, Piece, Result, Rewriter, Service, Stmt, Store, StoreMode, Symbol,
    Traits, error,
};
use kallitype_lang::plan::{Split, StageId, Streaming};

use super::builder::Builder;
use super::built::{Built, Executed};
use crate::context::Context;
use crate::failure::Failure;
use crate::prepare::{Definition, UndefSplitter};
use crate::walk::elements_in;

impl Builder<'_> {
    pub(super) fn point(&mut self, id: StageId) -> Built {
        let Some(running) = self.running.remove(&id) else { return Built::default() };
        let stage = &self.plan.stages[id.0];
        let definition = self.definition_of(id);
        let bindings = self.iterator_values(definition, &running);
        // The parts of a fused axis must take the form that they have in the regions of producers, or storage that
        // covers both would seem larger.
        let is_fused = stage.splits.iter().any(|split| matches!(split, Split::Fuse { .. }));
        let values =
            if is_fused { running.simplified_iterators(&mut self.cx.arith) } else { running.iterators.clone() };
        let ranges = self.cx.arith.bounds_of_all(&values, &[]);
        let mut exprs = Vec::new();
        for each in definition.alternatives() {
            exprs.push(if definition.cases.is_empty() { &running.predicate } else { &each.predicate }.clone());
            exprs.extend(each.site.iter().chain(&each.values).cloned());
        }
        self.running.insert(id, running);
        let mut executed = Executed::new(stage.func.0, stage.definition, ranges, definition.reads.len());
        executed.case = definition.case.clone();
        self.drop_unneeded_loads(definition, &mut exprs, &mut executed);

        let mut exprs = self.cx.arith.substitute_all(&exprs, &bindings);
        let mut strip = strip_hints(Traits::PROMISE);
        for expr in exprs.iter_mut().filter(|expr| expr.has(Traits::PROMISE)) {
            *expr = self.cx.arith.simplify(&strip.apply(expr));
        }
        let size = exprs.len() / definition.alternatives().len();
        let mut body = Vec::new();
        for (position, case) in exprs.chunks_mut(size).enumerate().rev() {
            let (predicate, operands) = case.split_at_mut(1);
            let mut before = perform_effects(self.cx, predicate, self.location_of(id));
            before.extend(self.trace_loads(predicate));
            let then = self.compute_and_store(id, operands);
            let condition = match position {
                _ if definition.cases.is_empty() => predicate[0].clone(),
                _ if position + 1 == definition.cases.len() => Expr::bool(true),
                0 => Expr::unary(Op::Likely, &predicate[0]),
                _ => predicate[0].clone(),
            };
            before.push(Stmt::If { condition, then, otherwise: body });
            body = before;
        }
        Built { body, executed: vec![executed], hoisting: Vec::new() }
    }

    /// `operands` are the sites and then the values.
    fn compute_and_store(&mut self, id: StageId, operands: &mut [Expr]) -> Vec<Stmt> {
        let mut body = perform_effects(self.cx, operands, self.location_of(id));
        body.extend(self.trace_loads(operands));
        let (sites, values) = operands.split_at(self.definition_of(id).site.len());
        let mut stores = self.stores(id, sites, values);
        if stores.len() > 1 {
            let buffers = &self.algorithm.sources[self.plan.stages[id.0].func.0].buffers;
            read_before_writing(self.cx, buffers, &mut stores, &mut body);
        }
        body.extend(stores);
        body
    }

    /// Simplifies `exprs` for the case that is being built, and notes which of the definition's reads that removes.
    fn drop_unneeded_loads(&mut self, definition: &Definition, exprs: &mut [Expr], executed: &mut Executed) {
        if self.specializations == 0 || definition.reads.iter().all(|access| access.elements.is_empty()) {
            return;
        }
        let arith = &mut self.cx.arith;
        for expr in exprs.iter_mut() {
            *expr = arith.simplify(expr);
        }
        let loaded: ExprSet = elements_in(&*exprs).into_iter().collect();
        for (access, is_made) in definition.reads.iter().zip(&mut executed.loads) {
            if arith.simplify(&access.case).as_bool() == Some(false)
                && access.elements.iter().all(|element| !loaded.contains(&arith.simplify(element)))
            {
                *is_made = Expr::bool(false);
            }
        }
    }

    /// A hint about something that the stage does not load is surely a mistake.
    pub(super) fn check_streamed_sources(&self, id: StageId) -> Result<()> {
        let stage = &self.plan.stages[id.0];
        let reads = &self.definition_of(id).reads;
        let is_read = |name: &&Symbol| {
            reads
                .iter()
                .any(|access| access.source != stage.func.0 && self.algorithm.sources[access.source].name == **name)
        };
        let Some(unread) = stage.streaming.sources.iter().find(|name| !is_read(name)) else { return Ok(()) };
        let func = &self.plan.funcs[stage.func.0].symbol;
        let error = error!(
            Schedule,
            "{func} cannot stream its loads of {unread}; name an input that it reads, or another Func that is not inlined"
        );
        Err(error.at(self.location_of(id)))
    }

    fn streamed_buffers(&self, id: StageId) -> Vec<Symbol> {
        let stage = &self.plan.stages[id.0];
        let Streaming { stores, all_loads, sources } = &stage.streaming;
        let mut streamed = Vec::from_iter(stores.then_some(stage.func.0));
        for access in self.definition_of(id).reads.iter().filter(|access| access.source != stage.func.0) {
            if *all_loads || sources.contains(&self.algorithm.sources[access.source].name) {
                streamed.push(access.source);
            }
        }
        streamed.into_iter().flat_map(|source| self.algorithm.sources[source].buffers.iter().cloned()).collect()
    }

    /// A store for each value, under the condition that it is not `undef`.
    fn stores(&mut self, id: StageId, sites: &[Expr], values: &[Expr]) -> Vec<Stmt> {
        let stage = &self.plan.stages[id.0];
        let buffers = &self.algorithm.sources[stage.func.0].buffers;
        let rank = self.algorithm.sources[stage.func.0].rank;
        let mut stores = Vec::new();
        for (position, value) in values.iter().enumerate() {
            let site = &sites[position / buffers.len() * rank..][..rank];
            let mut splitter = UndefSplitter::new(&mut self.cx.arith);
            let Some(operands) = splitter.split_all(site.iter().chain([value])) else { continue };
            let mut index = operands.value;
            let Some(value) = index.pop() else { continue };
            let mode = match self.definition_of(id).combiners.get(position) {
                Some(combiner) if stage.contended => StoreMode::Atomic(*combiner),
                Some(combiner) => StoreMode::Combine(*combiner),
                None if stage.is_scan => StoreMode::Scan,
                None => StoreMode::Plain,
            };
            let store = Store {
                mode,
                streamed: self.streamed_buffers(id),
                ..Store::plain(&buffers[position % buffers.len()], index, value)
            };
            stores.push(Stmt::when(operands.is_defined, self.trace_store(store)));
        }
        stores
    }
}

/// Binds all that `stores` read of `buffers` to variables first, so that no store sees the effect of another.
fn read_before_writing(cx: &mut Context, buffers: &[Symbol], stores: &mut [Stmt], before: &mut Vec<Stmt>) {
    let bind = |expr: Expr| match expr.op() {
        Op::Element(buffer) if buffers.contains(buffer) => {
            let symbol = cx.symbols.fresh("old");
            let var = Expr::var(expr.ty(), &symbol);
            before.push(Stmt::Let(symbol, expr));
            var
        }
        _ => expr,
    };
    let mut rewriter = Rewriter::new(|expr| expr.has(Traits::READ), bind);
    Stmt::map_exprs(stores, |expr| rewriter.apply(expr));
}

/// Takes the prints and requirements out of `exprs`, as statements to run before them.
fn perform_effects(cx: &mut Context, exprs: &mut [Expr], location: &Location) -> Vec<Stmt> {
    let mut effects = Vec::new();
    let perform = |expr: Expr| match expr.parts() {
        (Op::Print(message), [condition, value, shown @ ..]) => {
            let types = shown.iter().map(Expr::ty).collect();
            let print = Service::Print { message: message.to_vec(), types, event: None };
            effects.push(Stmt::when(condition.clone(), vec![cx.request(print, shown.to_vec())]));
            value.clone()
        }
        (Op::Require(message), [condition, value, shown @ ..]) => {
            let message: Vec<Piece> = message.to_vec();
            let failure = Failure {
                kind: ErrorKind::Run,
                fault: Fault::Requirement,
                message,
                shown: shown.to_vec(),
                location: Some(location.clone()),
            };
            effects.extend(cx.assertion(condition, failure));
            value.clone()
        }
        _ => cx.arith.node(expr),
    };
    let mut rewriter = Rewriter::new(|expr| expr.has(Traits::EFFECT), perform);
    for expr in exprs.iter_mut() {
        *expr = rewriter.apply(expr);
    }
    drop(rewriter);
    effects
}

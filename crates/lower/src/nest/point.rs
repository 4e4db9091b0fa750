//! The statements that compute and store one point of a stage.

use kallitype_arith::strip_hints;
use kallitype_ir::{
    ErrorKind, Expr, Fault, Location, Op, Piece, Rewriter, Service, Stmt, Store, StoreMode, Symbol, Traits,
};
use kallitype_lang::plan::StageId;

use super::builder::Builder;
use super::built::{Built, Executed};
use crate::context::Context;
use crate::failure::Failure;
use crate::prepare::UndefSplitter;

impl Builder<'_> {
    pub(super) fn point(&mut self, id: StageId) -> Built {
        let Some(running) = self.running.remove(&id) else { return Built::default() };
        let stage = &self.plan.stages[id.0];
        let definition = self.definition_of(id);
        let bindings = self.iterator_values(definition, &running);
        let ranges = self.cx.arith.bounds_of_all(&running.iterators, &[]);
        let exprs = [std::slice::from_ref(&running.predicate), &definition.site, &definition.values].concat();
        self.running.insert(id, running);

        let mut exprs = self.cx.arith.substitute_all(&exprs, &bindings);
        let mut strip = strip_hints(Traits::PROMISE);
        for expr in exprs.iter_mut().filter(|expr| expr.has(Traits::PROMISE)) {
            *expr = self.cx.arith.simplify(&strip.apply(expr));
        }
        let (predicate, operands) = exprs.split_at_mut(1);
        let location = self.location_of(id);
        let mut body = perform_effects(self.cx, predicate, location);
        let mut then = perform_effects(self.cx, operands, location);
        body.extend(self.trace_loads(predicate));
        then.extend(self.trace_loads(operands));

        let (sites, values) = operands.split_at(definition.site.len());
        let mut stores = self.stores(id, sites, values);
        if stores.len() > 1 {
            read_before_writing(self.cx, &self.algorithm.sources[stage.func.0].buffers, &mut stores, &mut then);
        }
        then.extend(stores);
        body.push(Stmt::when(predicate[0].clone(), then));
        let executed = vec![Executed { func: stage.func.0, definition: stage.definition, ranges }];
        Built { body, executed, hoisting: Vec::new() }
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
                None => StoreMode::Plain,
            };
            let store = Store { mode, ..Store::plain(&buffers[position % buffers.len()], index, value) };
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
            let print = Service::Print { message: message.to_vec(), types: shown.iter().map(Expr::ty).collect() };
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

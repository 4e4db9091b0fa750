//! The statements that compute and store one point of a stage.

use kallitype_arith::strip_hints;
use kallitype_ir::{
    ErrorKind, Expr, Fault, Location, Op, Piece, Rewriter, Service, Stmt, Store, StoreMode, Symbol, Traits,
};
use kallitype_lang::plan::StageId;

use super::{Builder, Built, Executed};
use crate::context::{Context, Failure};
use crate::prepare::Defined;

impl Builder<'_> {
    pub(super) fn point(&mut self, id: StageId) -> Built {
        let stage = &self.plan.stages[id.0];
        let source = &self.algorithm.sources[stage.func.0];
        let definition = &source.definitions[stage.definition];
        let location = &self.plan.funcs[stage.func.0].definitions[stage.definition].location;
        let Some(running) = self.running.remove(&id) else { return Built::default() };
        let bindings = self.root_values(definition, &running);
        let roots = self.cx.arith.bounds_of_all(&running.roots, &[]);
        let exprs: Vec<Expr> =
            [&running.predicate].into_iter().chain(&definition.site).chain(&definition.values).cloned().collect();
        self.running.insert(id, running);

        let mut strip = strip_hints(Traits::PROMISE);
        let mut exprs = self.cx.arith.substitute_all(&exprs, &bindings);
        exprs
            .iter_mut()
            .filter(|expr| expr.has(Traits::PROMISE))
            .for_each(|expr| *expr = self.cx.arith.simplify(&strip.apply(expr)));
        let mut body = perform_effects(self.cx, &mut exprs[..1], location);
        let mut then = perform_effects(self.cx, &mut exprs[1..], location);
        body.extend(self.trace_loads(&exprs[..1]));
        then.extend(self.trace_loads(&exprs[1..]));
        let (site, values) = exprs[1..].split_at(definition.site.len());

        let mut stores = Vec::new();
        let (rank, width) = (site.len() / definition.stores, source.buffers.len());
        for (at, value) in values.iter().enumerate() {
            let operands = site[at / width * rank..][..rank].iter().chain([value]);
            let mut defined = Defined::new(&mut self.cx.arith);
            let Some((mut index, condition)) = defined.all(operands) else { continue };
            let Some(value) = index.pop() else { continue };
            let mode = match definition.combiners.get(at) {
                Some(combiner) if stage.contended => StoreMode::Atomic(*combiner),
                Some(combiner) => StoreMode::Combine(*combiner),
                None => StoreMode::Plain,
            };
            let store = Store { mode, ..Store::plain(&source.buffers[at % width], index, value) };
            stores.push(Stmt::when(condition, self.trace_store(store)));
        }
        if stores.len() > 1 {
            read_before_writing(self.cx, &source.buffers, &mut stores, &mut then);
        }
        then.extend(stores);
        body.push(Stmt::when(exprs[0].clone(), then));
        Built {
            body,
            executed: vec![Executed { func: stage.func.0, definition: stage.definition, roots }],
            rising: Vec::new(),
        }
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
    exprs.iter_mut().for_each(|expr| *expr = rewriter.apply(expr));
    drop(rewriter);
    effects
}

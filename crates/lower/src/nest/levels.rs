//! The walk over the plan's tree, which calls on the other files of this folder at each level and loop.

use kallitype_arith::offset;
use kallitype_ir::{ErrorKind, Expr, Fault, Loop, LoopRole, Op, Piece, Result, Stmt, deep, interrupt};
use kallitype_lang::plan::{self, Level, Node, StageId};

use super::builder::{Builder, NamedLoop};
use super::built::Built;
use super::specialize::unswitched;
use super::tree::produced_by;
use crate::exprs::{all_of, index_var};
use crate::failure::Failure;

impl Builder<'_> {
    /// Builds a level in *parts*: first its checks, and then one for each node.
    pub(super) fn level(&mut self, level: &Level) -> Result<Built> {
        self.open_storage(level);
        let mut parts = vec![Built::from_body(self.infer_regions(level)?)];
        if let Some(NamedLoop { held_back: Some(stage), var, .. }) = self.loops.last().cloned() {
            self.hold_back(stage, &var);
        }
        for node in &level.body {
            parts.push(deep(|| self.node(node))?);
        }
        let mut produced = Vec::new();
        if level.computed.iter().any(|func| self.plan.funcs[func.0].memoize.is_some()) {
            produced.extend(level.body.iter().map(|node| produced_by(level, node, self.plan)));
        }
        for func in &level.computed {
            self.memoize(func.0, level, &produced, &mut parts);
            self.save_to_file(func.0, level, &mut parts)?;
            self.mark_async(func.0, level, &mut parts)?;
            self.repeat_steps(*func, level, &mut parts);
        }
        self.trace_level(level, &mut parts)?;
        for func in &level.computed {
            self.regions.remove(&func.0);
            self.is_needed.remove(&func.0);
            self.cones.remove(&func.0);
            self.data_tests.remove(&func.0);
        }
        let built = self.close_storage(level, parts)?;
        Ok(self.close_queries(built))
    }

    pub(super) fn nodes(&mut self, nodes: &[Node]) -> Result<Built> {
        let mut built = Built::default();
        for node in nodes {
            built.append(deep(|| self.node(node))?);
        }
        Ok(built)
    }

    fn node(&mut self, node: &Node) -> Result<Built> {
        interrupt::check()?;
        match node {
            Node::Loop(nest) => {
                let members: Vec<StageId> = nest.axes.iter().map(|(stage, _)| *stage).collect();
                self.as_stages(&members, Some(nest), |this| this.build_loop(nest))
            }
            Node::Point(stage) => self.as_stages(&[*stage], None, |this| this.point_by_cases(*stage)),
            Node::External(func) => self.call_external(func.0),
            Node::Branch { condition, then, otherwise } => self.branch(condition, then, otherwise),
            Node::Fail { message, location } => {
                let message = vec![Piece::Text(message.clone())];
                let failure = Failure {
                    kind: ErrorKind::Run,
                    fault: Fault::NoSpecialization,
                    message,
                    shown: Vec::new(),
                    location: Some(location.clone()),
                };
                Ok(Built::from_body(self.cx.assertion(&Expr::bool(false), failure).into_iter().collect()))
            }
        }
    }

    /// Builds part of the nest of `members`, beginning those stages if this is their outermost loop.
    fn as_stages(
        &mut self,
        members: &[StageId],
        outermost: Option<&plan::Loop>,
        inside: impl FnOnce(&mut Self) -> Result<Built>,
    ) -> Result<Built> {
        let is_needed = |stage: &StageId| self.regions.contains_key(&self.plan.stages[stage.0].func.0);
        if !members.iter().any(is_needed) {
            return Ok(Built::default());
        }
        let beginning: Vec<StageId> =
            members.iter().copied().filter(|stage| is_needed(stage) && !self.running.contains_key(stage)).collect();
        let mut built = Built::from_body(self.begin_stages(&beginning, outermost)?);
        let contents = outermost.map_or(&[][..], |nest| &nest.inside.body);
        built.append(self.guarded(members, contents, inside)?);
        for stage in &beginning {
            self.running.remove(stage);
        }
        Ok(match (beginning.as_slice(), members) {
            ([stage], [_]) => self.only_if_useful(*stage, contents, built),
            _ => built,
        })
    }

    /// Wraps what `inside` builds in each guard of a lone stage that can be tested here and has not been yet.
    fn guarded(
        &mut self,
        members: &[StageId],
        contents: &[Node],
        inside: impl FnOnce(&mut Self) -> Result<Built>,
    ) -> Result<Built> {
        let ([stage], Some(running)) = (members, members.first().and_then(|stage| self.running.get(stage))) else {
            return inside(self);
        };
        let (ready, waiting) = running.guards_by_readiness(self.innermost_id());
        if ready.is_empty() || self.computes_into_outer_storage(contents) {
            return inside(self);
        }
        let condition = all_of(&mut self.cx.arith, &ready);
        let all_guards = self.running.get_mut(stage).map(|running| std::mem::replace(&mut running.guards, waiting));
        // The guard is not assumed here: that would drop the clamps that keep ranges tight outside it.
        let mut built = inside(self)?;
        if let Some((running, guards)) = self.running.get_mut(stage).zip(all_guards) {
            running.guards = guards;
        }
        built.body = vec![Stmt::when(Expr::unary(Op::Likely, &condition), built.body)];
        Ok(built)
    }

    fn build_loop(&mut self, nest: &plan::Loop) -> Result<Built> {
        let mut variables = self.variables[&std::ptr::from_ref(nest)].clone();
        let members: Vec<StageId> = nest.axes.iter().map(|(stage, _)| *stage).collect();
        self.loops.push(variables.clone());
        let early = self.early_iterations(nest, &variables)?;
        self.loops.pop();
        let begin = Expr::index(-early);
        variables.scope[0].1.min = begin.clone();
        variables.held_back = (early > 0).then(|| members[0]);

        let mark = self.cx.arith.mark();
        for (symbol, range) in &variables.scope {
            self.cx.arith.assume_loop(symbol, &range.min, &offset(&range.max, 1));
        }
        self.loops.push(variables.clone());
        let mut built = self.guarded(&members, &nest.inside.body, |this| {
            let mut built = this.level(&nest.inside)?;
            built.body.splice(0..0, this.prefetches(nest, &built.executed));
            built.body.extend(this.lookahead(nest, &built.executed));
            Ok(built)
        })?;
        let is_useful = self.useful_iterations(nest, &variables);
        if is_useful.as_bool() != Some(true) {
            built.body = vec![Stmt::when(is_useful, built.body)];
        }
        if self.loops.pop().is_some_and(|open| open.has_first_apart) {
            let condition = self.cx.arith.le(&index_var(&variables.var), &Expr::index(0));
            built.body = vec![Stmt::If { condition, then: built.body.clone(), otherwise: built.body }];
        }
        self.cx.arith.rewind(mark);

        if !variables.is_single() {
            self.widen(&mut built, &variables.scope);
        }
        let NamedLoop { kind, var, outer_var, end, bindings, .. } = variables;
        let body = bindings.into_iter().chain(built.body).collect();
        let whole = Loop {
            var,
            begin,
            end,
            kind,
            partition: nest.partition,
            role: LoopRole::Scheduled,
            outer_var: Some(outer_var),
            body,
        };
        built.body = vec![unswitched(whole, self.cx.arith.last_argument)];
        Ok(built)
    }
}

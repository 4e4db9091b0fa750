//! The directives that the kernels of all the rules have.

use kallitype_ir::{ErrorKind, Expr, Memory, Result, Target, Type};
use kallitype_lang::algorithm::{Func, Pipeline};
use kallitype_lang::plan::{Domain, Tail};
use kallitype_lang::schedule::{Directive, FuncSchedule, LoopLevel, LoopVar, Schedule, Schedules};

use super::formulas::{callees, is_cheap};
use super::fusion::Fusion;
use crate::analysis::{self, Graph, Node, NodeId, VarId, ceil_div};
use crate::machine::{Card, KIB, Machine};
use crate::options::Fragments;
use crate::user_schedule::UserSchedule;
use crate::writer::{StageWriter, Writer, int, loop_of};

pub const GUARD: Option<Tail> = Some(Tail::GuardWithIf);
/// The widest load of a CUDA thread.
pub const VECTOR_BYTES: i64 = 16;

/// Schedules the kernel that a Func is in, or restates it, and says whether it did.
pub type KernelRule = fn(&mut Kernel<'_>, &Graph, NodeId) -> Result<bool>;

/// What the rules work with.
pub struct Rules<'a> {
    pub pipeline: &'a Pipeline,
    pub machine: &'a Machine,
    pub target: &'a Target,
    pub analyse: &'a dyn Fn(&Schedule, &UserSchedule) -> Result<Graph>,
    pub fragments: Fragments,
}

/// A trial of one rule.
#[derive(Clone)]
pub struct Kernel<'a> {
    pub rules: &'a Rules<'a>,
    /// With the features of the card.
    pub target: &'a Target,
    pub user: UserSchedule,
    pub writer: Writer,
    /// They are set last, since a directive outdates one.
    pub reasons: Vec<(Func, String)>,
}

pub fn func_of(node: &Node) -> &Func {
    node.func().expect("a rule schedules only Funcs")
}

impl Kernel<'_> {
    /// The directives know best which forms they take, so a rule does not apply where one is refused.
    pub fn try_rule(&mut self, rule: KernelRule, graph: &Graph, id: NodeId) -> Result<bool> {
        match rule(self, graph, id) {
            Err(error) if error.kind == ErrorKind::Schedule => Ok(false),
            outcome => outcome,
        }
    }

    pub fn stage(&mut self, node: &Node, index: usize) -> StageWriter<'_> {
        self.writer.stage(func_of(node), index)
    }

    /// The most shared memory that a block can count on. A library may run on any card that its target allows.
    pub fn block_bytes(&self) -> f64 {
        let card = &self.rules.machine.card;
        match self.rules.target.cuda_capability().unwrap_or(card.capability) {
            ..80 => 48.0 * KIB,
            80..90 => card.shared_bytes.min(Card::TYPICAL.shared_bytes),
            _ => card.shared_bytes,
        }
    }

    /// Of a processor's vector.
    pub fn lanes_of(&self, ty: Type) -> i64 {
        self.rules.machine.vector_bytes / ty.bytes() as i64
    }

    /// Gives a reduction a pure Func that copies it, which can be its host. Says whether it had none.
    pub fn wrap(&mut self, node: &Node) -> Result<bool> {
        if self.directives_of(node).any(|directive| directive.consumers().is_some()) {
            return Ok(false);
        }
        self.writer.schedule.wrap(func_of(node), &[], self.writer.location.clone()).map(|_| true)
    }

    /// Whether a Func has a wrapper for some named consumers.
    pub fn has_wrapper_for_some(&self, node: &Node) -> bool {
        self.directives_of(node).any(|it| matches!(it, Directive::In { consumers, .. } if !consumers.is_empty()))
    }

    fn directives_of(&self, node: &Node) -> impl Iterator<Item = &Directive> {
        let own = self.writer.schedule.get(func_of(node).symbol());
        own.into_iter().flat_map(FuncSchedule::directives).map(|applied| &applied.directive)
    }

    /// Says that a Func has its schedule, and why.
    pub fn keep(&mut self, func: &Func, reason: String) {
        self.reasons.push((func.clone(), reason));
        self.writer.by_rule.push(func.symbol().clone());
        self.user.adopt(func.symbol(), analysis::Rule::Kept);
    }

    /// As [`Kernel::inline_formulas`], and keeps the others at the root, for a kernel that reads them many times.
    pub fn settle(&mut self, graph: &Graph, fusion: &Fusion) {
        for func in self.inline_formulas(graph, fusion) {
            self.user.adopt(func.symbol(), analysis::Rule::Root);
        }
    }

    /// Inlines the pure Funcs of a kernel, and of what it reads the cheap ones. Gives the others that have no schedule.
    pub fn inline_formulas<'g>(&mut self, graph: &'g Graph, fusion: &Fusion) -> Vec<&'g Func> {
        let mut others = Vec::new();
        let mut pending: Vec<NodeId> = fusion.inside.iter().copied().chain([fusion.host]).collect();
        while let Some(id) = pending.pop() {
            let node = &graph.nodes[id];
            if id != fusion.host && node.stages.len() == 1 {
                self.user.adopt(func_of(node).symbol(), analysis::Rule::Inline);
            }
            for callee in node.stages.iter().flat_map(|stage| callees(graph, stage)) {
                let Some(func) = graph.nodes[callee].func().filter(|_| !fusion.inside.contains(&callee)) else {
                    continue;
                };
                if is_cheap(graph, &self.user, callee) {
                    pending.push(callee);
                } else if self.user.is_free(func.symbol()) && !graph.nodes[callee].has_updates() {
                    others.push(func);
                }
            }
        }
        others
    }

    /// Gives a stage of a host a block for each tile of these `sides`, and gives the innermost block loop.
    /// They are innermost first.
    pub fn tile_host(&mut self, host: &Func, index: usize, sides: &[(LoopVar, i64)]) -> Result<LoopVar> {
        let mut stage = self.writer.stage(host, index);
        let mut within = Vec::new();
        for (var, side) in sides.iter().filter(|(_, side)| *side > 1) {
            within.push(stage.split(var, "i", *side, GUARD)?);
        }
        let tiles: Vec<LoopVar> = sides.iter().map(|(var, _)| var.clone()).collect();
        stage.reorder(&[&within, &tiles])?;
        let (apart, fused) = tiles.split_at(tiles.len().min(3) - 1);
        let blocks = [apart, &[stage.fuse(fused, "block")?]].concat();
        stage.apply(Directive::Gpu { blocks: blocks.clone(), threads: Vec::new(), api: None })?;
        Ok(blocks[0].clone())
    }

    pub fn at_root(&mut self, node: &Node) -> Result<()> {
        if node.is_output { Ok(()) } else { self.stage(node, 0).apply(Directive::ComputeAt(LoopLevel::Root)) }
    }

    pub fn as_fragment(&mut self, node: &Node, level: LoopLevel, slots: Option<i64>) -> Result<()> {
        let mut stage = self.stage(node, 0);
        stage.apply(Directive::ComputeAt(level))?;
        stage.apply(Directive::StoreIn(Memory::GpuFragment))?;
        slots.map_or(Ok(()), |slots| stage.apply(Directive::RingBuffer(int(slots))))
    }

    /// Puts so much of each reduction variable inside a product's tile, and the rest in one loop around it.
    pub fn split_depth(&mut self, node: &Node, depth: &[(VarId, i64)]) -> Result<()> {
        let update = &node.stages[1];
        let pure: Vec<LoopVar> = (0..node.rank()).map(|dim| node.var(dim)).collect();
        let steps: Vec<LoopVar> = depth.iter().map(|(var, _)| loop_of(update, *var)).collect();
        let mut stage = self.stage(node, 1);
        let mut within = Vec::new();
        for (var, (_, side)) in steps.iter().zip(depth).filter(|(_, (_, side))| *side > 1) {
            within.push(stage.split(var, "i", *side, GUARD)?);
        }
        stage.reorder(&[&within, &pure, &steps])?;
        stage.fuse(&steps, "step").map(drop)
    }

    /// Makes a product a fragment whose whole sum is one step, and has the code compiled for the length of that.
    pub fn in_one_step(
        &mut self,
        graph: &Graph,
        node: &Node,
        vars: &[VarId],
        level: LoopLevel,
        slots: i64,
    ) -> Result<()> {
        let multiple = if vars.len() == 1 { 16 } else { 1 };
        let mut depth = Vec::new();
        for var in vars {
            self.expect_length(graph, node, *var)?;
            depth.push((*var, ceil_div(node.stages[1].ranges[*var].extent, multiple) * multiple));
        }
        self.as_fragment(node, level, Some(slots))?;
        self.split_depth(node, &depth)
    }

    /// Has the code compiled for the typical value of `extent`, if that is the extent of an input or an output.
    pub fn expect(&mut self, graph: &Graph, extent: &Expr) -> Result<()> {
        let pipeline = self.rules.pipeline;
        let outputs = pipeline.outputs().iter().map(|it| (&pipeline.funcs()[it.func.0].func, &it.buffers[0]));
        let inputs = pipeline.arguments().inputs.iter().map(|entry| (entry.input.symbol(), &entry.buffer));
        let Some((first, _)) = outputs.clone().next() else { return Ok(()) };
        for (owner, buffer) in inputs.chain(outputs.map(|(func, buffer)| (func.symbol(), buffer))) {
            for (dim, shape) in
                buffer.dims.iter().enumerate().filter(|(_, shape)| extent.as_var() == Some(&shape.extent))
            {
                if graph.sizes.is_known(&shape.extent) {
                    let extent = Some(int(graph.sizes.get(&shape.extent).value as i64));
                    let directive = Directive::Expect {
                        buffer: owner.clone(),
                        dim: int(dim as i64),
                        min: None,
                        extent,
                        stride: None,
                    };
                    self.writer.stage(first, 0).apply(directive)?;
                }
            }
        }
        Ok(())
    }

    /// The same, for a dimension of a Func, if that is an output.
    pub fn expect_output_extent(&mut self, graph: &Graph, node: &Node, dim: usize) -> Result<()> {
        let pipeline = self.rules.pipeline;
        let own =
            pipeline.outputs().iter().find(|it| pipeline.funcs()[it.func.0].func.symbol() == func_of(node).symbol());
        own.map_or(Ok(()), |own| self.expect(graph, &Expr::var(Type::I32, &own.buffers[0].dims[dim].extent)))
    }

    /// Has the code compiled for an output that starts at zero along a dimension.
    pub fn expect_output_from_zero(&mut self, node: &Node, dim: usize) -> Result<()> {
        if !node.is_output {
            return Ok(());
        }
        let buffer = func_of(node).symbol().clone();
        let directive =
            Directive::Expect { buffer, dim: int(dim as i64), min: Some(int(0)), extent: None, stride: None };
        self.stage(node, 0).apply(directive)
    }

    /// The same, for the extent of one of a stage's reduction variables.
    pub fn expect_length(&mut self, graph: &Graph, node: &Node, var: VarId) -> Result<()> {
        match &node.stages[1].definition.iterators[var].domain {
            Domain::Reduction { extent, .. } => self.expect(graph, extent),
            Domain::Pure(_) => Ok(()),
        }
    }
}

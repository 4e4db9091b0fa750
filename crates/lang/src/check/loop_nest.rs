//! Prints a plan's loops as indented text, for `print_loop_nest`.

use kallitype_ir::{LoopKind, deep};

use crate::plan::{AxisId, Domain, Level, Loop, Node, Plan, Split, StageId};

impl Plan {
    /// Where each Func is stored, produced and consumed, and the loops around each definition.
    pub fn loop_nest(&self) -> String {
        let mut printer = Printer { plan: self, text: String::new() };
        printer.level(&self.root, 0);
        printer.text
    }
}

struct Printer<'a> {
    plan: &'a Plan,
    text: String,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, line: &str) {
        self.text.extend([&"  ".repeat(depth), line, "\n"]);
    }

    fn level(&mut self, level: &Level, mut depth: usize) {
        let plan = self.plan;
        let name = |func: usize| &plan.funcs[func].symbol;
        for func in level.stored.iter().filter(|func| !level.computed.contains(func)) {
            self.line(depth, &format!("store {}:", name(func.0)));
            depth += 1;
        }
        let mut rest = &level.body[..];
        while let Some(first) = rest.first() {
            let mut funcs = self.funcs(first);
            if !funcs.iter().all(|func| level.computed.iter().any(|computed| computed.0 == *func)) {
                break;
            }
            // A Func's stages follow one another, but for those of Funcs that share loops with them.
            let mut length = 1;
            while let Some(last) = rest[length..].iter().rposition(|n| self.funcs(n).iter().any(|f| funcs.contains(f)))
            {
                length += last + 1;
                funcs = rest[..length].iter().flat_map(|node| self.funcs(node)).collect();
            }
            funcs.sort_unstable();
            funcs.dedup();
            for (index, func) in funcs.iter().enumerate() {
                self.line(depth + index, &format!("produce {}:", name(*func)));
            }
            self.nodes(&rest[..length], depth + funcs.len());
            rest = &rest[length..];
            for func in funcs.iter().filter(|_| !rest.is_empty()) {
                self.line(depth, &format!("consume {}:", name(*func)));
                depth += 1;
            }
        }
        self.nodes(rest, depth);
    }

    /// The Funcs whose stage `node` is part of.
    fn funcs(&self, node: &Node) -> Vec<usize> {
        match node {
            Node::Loop(each) => each.axes.iter().map(|(stage, _)| self.plan.stages[stage.0].func.0).collect(),
            Node::Point(stage) => vec![self.plan.stages[stage.0].func.0],
            Node::External(func) => vec![func.0],
            Node::Branch { then, otherwise, .. } => {
                deep(|| then.iter().chain(otherwise).flat_map(|n| self.funcs(n)).collect())
            }
            Node::Fail { .. } => Vec::new(),
        }
    }

    fn nodes(&mut self, nodes: &[Node], depth: usize) {
        for node in nodes {
            deep(|| match node {
                Node::Loop(each) => self.plan_loop(each, depth),
                Node::Point(_) | Node::External(_) => {
                    let func = &self.plan.funcs[self.funcs(node)[0]].symbol;
                    self.line(depth, &format!("{func}(...) = ..."));
                }
                Node::Branch { condition, then, otherwise } => {
                    self.line(depth, &format!("if {condition}:"));
                    self.nodes(then, depth + 1);
                    self.line(depth, "else:");
                    self.nodes(otherwise, depth + 1);
                }
                Node::Fail { message, .. } => self.line(depth, &format!("fail {message:?}")),
            });
        }
    }

    fn plan_loop(&mut self, each: &Loop, depth: usize) {
        let (stage, axis) = each.axes[0];
        let (word, device) = match each.kind {
            LoopKind::Serial => ("for", String::new()),
            LoopKind::Parallel => ("parallel", String::new()),
            LoopKind::Unrolled => ("unrolled", String::new()),
            LoopKind::Vectorized => ("vectorized", String::new()),
            LoopKind::GpuBlock(api, _) => ("gpu_block", format!("<{api:?}>")),
            LoopKind::GpuThread(_) => ("gpu_thread", String::new()),
            LoopKind::GpuLane => ("gpu_lane", String::new()),
        };
        let label = &self.plan.stages[stage.0].axes[axis.0];
        let range = self.range(stage, axis);
        if each.kind == LoopKind::Serial && label == "outermost" && range == Some((0, 1)) {
            return self.level(&each.inside, depth);
        }
        let range = range.map(|(min, extent)| format!(" in [{min}, {}]", min + extent - 1)).unwrap_or_default();
        self.line(depth, &format!("{word} {label}{range}{device}:"));
        self.level(&each.inside, depth + 1);
    }

    /// The first value and the extent of an axis, where the schedule alone fixes them.
    fn range(&self, stage: StageId, axis: AxisId) -> Option<(i64, i64)> {
        let stage = &self.plan.stages[stage.0];
        let func = &self.plan.funcs[stage.func.0];
        let whole = |domain: &Domain| match domain {
            Domain::Pure(dim) => {
                func.bounds[*dim].min.as_ref()?.as_i64().zip(func.bounds[*dim].extent.as_ref()?.as_i64())
            }
            Domain::Reduction { min, extent } => min.as_i64().zip(extent.as_i64()),
        };
        let mut ranges: Vec<_> =
            func.definitions[stage.definition].iterators.iter().map(|each| whole(&each.domain)).collect();
        ranges.push(Some((0, 1)));
        ranges.resize(stage.axes.len(), None);
        for split in &stage.splits {
            match split {
                Split::Split { old, outer, inner, factor, .. } => {
                    let factor = factor.as_i64();
                    ranges[inner.0] = factor.map(|factor| (0, factor));
                    ranges[outer.0] = ranges[old.0].zip(factor).map(|((_, extent), by)| (0, (extent + by - 1) / by));
                }
                Split::Fuse { inner, outer, fused } => {
                    let extent = ranges[inner.0].zip(ranges[outer.0]).and_then(|(a, b)| i32::try_from(a.1 * b.1).ok());
                    ranges[fused.0] = extent.map(|extent| (0, extent.into()));
                }
            }
        }
        ranges[axis.0]
    }
}

//! How much of each Func is needed, and how much the schedule computes and stores.
//!
//! What is needed is what the plainest schedule computes: each Func once, at the root, with no splits. In both plans
//! each point is made to print which definition it belongs to, and the survey counts those prints.

use std::collections::BTreeMap;

use kallitype_arith::Simplifier;
use kallitype_engine::Outline;
use kallitype_ir::{Expr, ExprSet, LoopKind, Op, Partition, Piece, Result, Service, Symbol, Target, Traits, Type};
use kallitype_lang::plan::{self, AxisId, Bound, FuncId, Level, Node, Plan, Stage, StageId, StorageDim};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arguments::{Arguments, Origin};
use crate::survey::{Line, Survey, What};

#[derive(Clone, Default)]
pub struct FuncFigures {
    /// The box that is needed, if it has bounds.
    pub extents: Option<Vec<i64>>,
    /// Points, summed over the definitions.
    pub needed: f64,
    pub computed: f64,
    /// Its largest allocation, with all its values.
    pub bytes: f64,
}

pub struct Figures {
    pub outline: Outline,
    pub survey: Survey,
    /// In the plan's order.
    pub funcs: Vec<FuncFigures>,
    /// The Func and the definition that each print stands for.
    marks: FxHashMap<String, (usize, usize)>,
}

impl Figures {
    pub fn of(plan: &Plan, target: &Target, arguments: &Arguments) -> Result<Self> {
        let mut figures = Self::as_scheduled(plan, target, arguments)?;
        // A Func that is called at unbounded coordinates can only be inlined.
        let count_plain = |keeps_inlined| Self::count(plain(plan, keeps_inlined), target, arguments);
        let plain = count_plain(false).or_else(|_| count_plain(true))?;
        for (own, least) in figures.funcs.iter_mut().zip(plain.funcs) {
            (own.needed, own.extents) = (least.computed, least.extents);
        }
        Ok(figures)
    }

    /// What is computed and stored, without what is needed.
    pub fn as_scheduled(plan: &Plan, target: &Target, arguments: &Arguments) -> Result<Self> {
        let mut figures = Self::count(plan.clone(), target, arguments)?;
        // As in a call, tails are guarded if the output is smaller than a tile.
        let mut outputs = figures.outline.shapes.iter().zip(&arguments.shapes).skip(plan.inputs.len());
        if outputs.any(|(has, (asked, _))| has.iter().zip(asked).any(|(has, asked)| has.extent > asked.extent))
            && let Some(guarded) = plan.with_guarded_tails()
        {
            figures = Self::count(guarded, target, arguments)?;
        }
        figures.count_inlined(plan);
        Ok(figures)
    }

    /// Over the Funcs that are not inlined, the points computed for each that is needed.
    pub fn recomputation(&self) -> Option<f64> {
        let stored = self.outline.owners.values().collect::<FxHashSet<_>>().into_iter().map(|func| &self.funcs[func.0]);
        let (computed, needed) = stored.fold((0.0, 0.0), |(a, b), func| (a + func.computed, b + func.needed));
        (needed > 0.0).then(|| computed / needed)
    }

    /// The Func and the definition of which a line computes one point.
    pub fn point(&self, line: &Line) -> Option<(usize, usize)> {
        let What::Request(Service::Print { message, .. }) = &line.what else { return None };
        let [Piece::Text(text)] = &message[..] else { return None };
        self.marks.get(text).copied()
    }

    fn count(mut plan: Plan, target: &Target, arguments: &Arguments) -> Result<Self> {
        let mut marks = FxHashMap::default();
        for (id, func) in plan.funcs.iter_mut().enumerate().filter(|(_, func)| !func.inlined) {
            for (index, definition) in func.definitions.iter_mut().enumerate() {
                let text = format!("\0{id} {index}");
                let mark =
                    Expr::new(Type::BOOL, Op::Print([Piece::Text(text.clone())].into()), [true; 2].map(Expr::bool));
                definition.predicate =
                    Some(definition.predicate.iter().fold(mark, |a, b| Expr::binary(Op::And, &a, b)));
                marks.insert(text, (id, index));
            }
        }
        let scalars = arguments.scalars.iter().map(|(value, _)| *value).collect();
        let shapes = arguments.shapes.iter().map(|(dims, _)| dims.clone()).collect();
        let is_open = |index: usize| index >= plan.inputs.len() || arguments.shapes[index].1 == Origin::Assumed;
        let outline = Outline::of(&plan, target, scalars, shapes, is_open)?;
        let mut figures = Self { survey: Survey::of(&outline), outline, funcs: Vec::new(), marks };

        let (mut funcs, mut largest) = (vec![FuncFigures::default(); plan.funcs.len()], FxHashMap::<_, f64>::default());
        for line in figures.survey.lines.iter().filter(|line| line.runs > 0.0) {
            if let Some((func, _)) = figures.point(line) {
                funcs[func].computed += line.runs;
            } else if let What::Allocate { buffer, ty } = &line.what {
                let bytes = line.extents.iter().fold(ty.bytes() as f64, |bytes, extent| bytes * *extent as f64);
                largest.entry(buffer).and_modify(|most| *most = most.max(bytes)).or_insert(bytes);
                funcs[figures.outline.owners[buffer].0].extents = Some(line.extents.clone());
            }
        }
        largest.into_iter().for_each(|(buffer, bytes)| funcs[figures.outline.owners[buffer].0].bytes += bytes);
        for (buffer, dims) in figures.outline.module.buffers.iter().zip(&figures.outline.shapes) {
            if let Some(func) = figures.outline.owners.get(&buffer.symbol) {
                funcs[func.0].extents = Some(dims.iter().map(|dim| dim.extent.into()).collect());
            }
        }
        figures.funcs = funcs;
        Ok(figures)
    }

    /// An inlined Func is computed once for each distinct place that a point of its consumer calls it at.
    fn count_inlined(&mut self, plan: &Plan) {
        let inlined = plan.funcs.iter().enumerate().filter(|(_, func)| func.inlined);
        let inlined: FxHashMap<&Symbol, usize> = inlined.map(|(id, func)| (&func.symbol, id)).collect();
        let mut points = BTreeMap::<_, f64>::new();
        for line in &self.survey.lines {
            self.point(line).into_iter().for_each(|point| *points.entry(point).or_default() += line.runs);
        }
        let calls = |definition: &plan::Definition| {
            let (mut calls, mut seen) = (Vec::new(), ExprSet::default());
            for expr in definition.exprs() {
                expr.visit_unseen(&mut seen, |node| {
                    if let (Op::Call { callee, .. }, at) = node.parts() {
                        calls.extend(inlined.get(callee).map(|id| (*id, at.to_vec())));
                    }
                    node.has(Traits::READ)
                });
            }
            calls
        };
        let mut arith = Simplifier::new(false);
        for ((func, definition), runs) in points {
            let mut pending = BTreeMap::<usize, FxHashSet<Vec<Expr>>>::new();
            let own = calls(&plan.funcs[func].definitions[definition]);
            own.into_iter()
                .for_each(|(id, at)| _ = pending.entry(id).or_default().insert(arith.substitute_all(&at, &[])));
            while let Some((id, places)) = pending.pop_last() {
                self.funcs[id].computed += runs * places.len() as f64;
                for (callee, at) in calls(&plan.funcs[id].definitions[0]) {
                    for place in &places {
                        let values = plan.funcs[id].args.iter().cloned().zip(place.iter().cloned()).collect();
                        let moved = at.iter().map(|coordinate| arith.simplify(&coordinate.substitute(&values)));
                        pending.entry(callee).or_default().insert(moved.collect());
                    }
                }
            }
        }
    }
}

/// The same algorithm with each Func computed at the root, and nothing else scheduled.
fn plain(plan: &Plan, keeps_inlined: bool) -> Plan {
    let mut plain = Plan { stages: Vec::new(), root: Level::default(), ..plan.clone() };
    for (id, func) in plain.funcs.iter_mut().enumerate().filter(|(_, func)| !(keeps_inlined && func.inlined)) {
        // An alignment, even of one, keeps rows from being padded.
        let alignment = Some(Expr::int(Type::I32, 1));
        let storage = |dim| StorageDim { dim, alignment: alignment.clone(), bound: None, fold: None, location: None };
        (func.storage, func.bounds) = (0..func.args.len()).map(|dim| (storage(dim), Bound::default())).unzip();
        (func.inlined, func.asynchronous, func.memoize) = (false, false, None);
        plain.root.computed.push(FuncId(id));
        plain.root.body.extend(func.external.as_ref().map(|_| Node::External(FuncId(id))));
        for (definition, plan::Definition { roots, .. }) in func.definitions.iter().enumerate() {
            let stage = StageId(plain.stages.len());
            plain.stages.push(Stage {
                func: FuncId(id),
                definition,
                axes: vec![String::new(); roots.len() + 1],
                splits: Vec::new(),
                automatic_tails: Vec::new(),
                output_tails: Vec::new(),
                atomic: false,
                contended: false,
                prefetches: Vec::new(),
            });
            // The bounds of a reduction may mention the pure variables, so it goes inside them.
            let mut axes: Vec<usize> = (0..roots.len()).collect();
            axes.sort_by_key(|axis| matches!(roots[*axis].domain, plan::Domain::Pure(_)));
            plain.root.body.push(axes.into_iter().chain([roots.len()]).fold(Node::Point(stage), |inner, axis| {
                Node::Loop(plan::Loop {
                    axes: vec![(stage, AxisId(axis))],
                    kind: LoopKind::Serial,
                    partition: Partition::Never,
                    align: Default::default(),
                    location: None,
                    inside: Level { body: vec![inner], ..Level::default() },
                })
            }));
        }
    }
    let is_intermediate = |func: &FuncId| plan.outputs.iter().all(|output| output.func != *func);
    plain.root.stored = plain.root.computed.iter().copied().filter(is_intermediate).collect();
    plain.root.allocated = plain.root.stored.clone();
    plain
}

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

/// One definition of one Func, as positions in the plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DefinitionId {
    pub func: usize,
    /// Zero for the pure definition.
    pub index: usize,
}

/// A call of an inlined Func.
struct InlinedCall {
    func: usize,
    coordinates: Vec<Expr>,
}

pub struct Figures {
    pub outline: Outline,
    pub survey: Survey,
    /// In the plan's order.
    pub funcs: Vec<FuncFigures>,
    /// By the text that is printed for each of its points.
    marks: FxHashMap<String, DefinitionId>,
}

impl Figures {
    pub fn of(plan: &Plan, target: &Target, arguments: &Arguments) -> Result<Self> {
        let mut figures = Self::as_scheduled(plan, target, arguments)?;
        // A Func that is called at unbounded coordinates can only be inlined.
        let count_plain = |keeps_inlined| Self::count(plain(plan, keeps_inlined), target, arguments);
        let plain = count_plain(false).or_else(|_| count_plain(true))?;
        for (own, least) in figures.funcs.iter_mut().zip(plain.funcs) {
            own.needed = least.computed;
            own.extents = least.extents;
        }
        Ok(figures)
    }

    /// What is computed and stored, without what is needed.
    pub fn as_scheduled(plan: &Plan, target: &Target, arguments: &Arguments) -> Result<Self> {
        let mut figures = Self::count(plan.clone(), target, arguments)?;
        // As in a call, tails are guarded if the output is smaller than a tile.
        let mut outputs = figures.outline.shapes.iter().zip(&arguments.shapes).skip(plan.inputs.len());
        if outputs.any(|(has, asked)| has.iter().zip(&asked.dims).any(|(has, asked)| has.extent > asked.extent))
            && let Some(guarded) = plan.general()
        {
            figures = Self::count(guarded, target, arguments)?;
        }
        figures.count_inlined(plan);
        Ok(figures)
    }

    /// Over the Funcs that are not inlined, the points computed for each that is needed.
    pub fn recomputation(&self) -> Option<f64> {
        let stored: FxHashSet<&FuncId> = self.outline.owners.values().collect();
        let computed: f64 = stored.iter().map(|func| self.funcs[func.0].computed).sum();
        let needed: f64 = stored.iter().map(|func| self.funcs[func.0].needed).sum();
        (needed > 0.0).then(|| computed / needed)
    }

    /// The definition of which a line computes one point.
    pub fn point(&self, line: &Line) -> Option<DefinitionId> {
        let What::Request(Service::Print { message, .. }) = &line.what else { return None };
        let [Piece::Text(text)] = &message[..] else { return None };
        self.marks.get(text).copied()
    }

    fn count(mut plan: Plan, target: &Target, arguments: &Arguments) -> Result<Self> {
        let marks = mark_points(&mut plan);
        let scalars = arguments.scalars.iter().map(|scalar| scalar.value).collect();
        let shapes = arguments.shapes.iter().map(|shape| shape.dims.clone()).collect();
        let is_open = |index: usize| index >= plan.inputs.len() || arguments.shapes[index].origin == Origin::Assumed;
        let outline = Outline::of(&plan, target, scalars, shapes, is_open)?;
        let mut figures = Self { survey: Survey::of(&outline), outline, funcs: Vec::new(), marks };
        figures.funcs = figures.tally(plan.funcs.len());
        Ok(figures)
    }

    /// Adds up the survey's lines for each Func.
    fn tally(&self, func_count: usize) -> Vec<FuncFigures> {
        let owners = &self.outline.owners;
        let mut funcs = vec![FuncFigures::default(); func_count];
        let mut largest_bytes: FxHashMap<&Symbol, f64> = FxHashMap::default();
        for line in self.survey.lines.iter().filter(|line| line.runs > 0.0) {
            if let Some(definition) = self.point(line) {
                funcs[definition.func].computed += line.runs;
            } else if let What::Allocate { buffer, ty } = &line.what {
                let largest = largest_bytes.entry(buffer).or_default();
                *largest = largest.max(line.bytes_of(*ty));
                funcs[owners[buffer].0].extents = Some(line.extents.clone());
            }
        }
        for (buffer, bytes) in largest_bytes {
            funcs[owners[buffer].0].bytes += bytes;
        }
        for (buffer, dims) in self.outline.module.buffers.iter().zip(&self.outline.shapes) {
            if let Some(func) = owners.get(&buffer.symbol) {
                funcs[func.0].extents = Some(dims.iter().map(|dim| dim.extent.into()).collect());
            }
        }
        funcs
    }

    /// An inlined Func is computed once for each distinct place that a point of its consumer calls it at.
    fn count_inlined(&mut self, plan: &Plan) {
        let inlined = plan.funcs.iter().enumerate().filter(|(_, func)| func.inlined);
        let inlined: FxHashMap<&Symbol, usize> = inlined.map(|(id, func)| (&func.symbol, id)).collect();
        let mut points: BTreeMap<DefinitionId, f64> = BTreeMap::new();
        for line in &self.survey.lines {
            if let Some(definition) = self.point(line) {
                *points.entry(definition).or_default() += line.runs;
            }
        }
        let mut simplifier = Simplifier::new(false);
        for (definition, runs) in points {
            // The places that each Func is called at. Consumers come later in a plan, and so are taken first.
            let mut pending: BTreeMap<usize, FxHashSet<Vec<Expr>>> = BTreeMap::new();
            for call in inlined_calls(&plan.funcs[definition.func].definitions[definition.index], &inlined) {
                pending.entry(call.func).or_default().insert(simplifier.substitute_all(&call.coordinates, &[]));
            }
            while let Some((id, places)) = pending.pop_last() {
                let func = &plan.funcs[id];
                self.funcs[id].computed += runs * places.len() as f64;
                for call in inlined_calls(&func.definitions[0], &inlined) {
                    for place in &places {
                        let values = func.args.iter().cloned().zip(place.iter().cloned()).collect();
                        let moved = call.coordinates.iter().map(|at| simplifier.simplify(&at.substitute(&values)));
                        pending.entry(call.func).or_default().insert(moved.collect());
                    }
                }
            }
        }
    }
}

/// Makes each point of each Func that is not inlined print a text, and gives the definition that each text stands for.
fn mark_points(plan: &mut Plan) -> FxHashMap<String, DefinitionId> {
    let mut marks = FxHashMap::default();
    for (id, func) in plan.funcs.iter_mut().enumerate().filter(|(_, func)| !func.inlined) {
        for (index, definition) in func.definitions.iter_mut().enumerate() {
            let text = format!("\0{id} {index}");
            let print = Op::Print([Piece::Text(text.clone())].into());
            let marked = |value: &Expr| Expr::new(value.ty(), print.clone(), [Expr::bool(true), value.clone()]);
            // A recurrence is computed from its cases, whose guards stand in place of a predicate.
            for case in func.recurrence.iter_mut().flat_map(|recurrence| &mut recurrence.cases) {
                case.values[0] = marked(&case.values[0]);
            }
            let mark = marked(&Expr::bool(true));
            definition.predicate = Some(match &definition.predicate {
                Some(predicate) => Expr::binary(Op::And, &mark, predicate),
                None => mark,
            });
            marks.insert(text, DefinitionId { func: id, index });
        }
    }
    marks
}

/// `inlined` has the position in the plan of each inlined Func.
fn inlined_calls(definition: &plan::Definition, inlined: &FxHashMap<&Symbol, usize>) -> Vec<InlinedCall> {
    let mut calls = Vec::new();
    let mut seen = ExprSet::default();
    for expr in definition.exprs() {
        expr.visit_unseen(&mut seen, |node| {
            if let (Op::Call { callee, .. }, coordinates) = node.parts()
                && let Some(&func) = inlined.get(callee)
            {
                calls.push(InlinedCall { func, coordinates: coordinates.to_vec() });
            }
            node.has(Traits::READ)
        });
    }
    calls
}

/// The same algorithm with each Func computed at the root, and nothing else scheduled.
fn plain(plan: &Plan, keeps_inlined: bool) -> Plan {
    let mut plain = Plan { stages: Vec::new(), root: Level::default(), ..plan.clone() };
    for (id, func) in plain.funcs.iter_mut().enumerate() {
        if keeps_inlined && func.inlined {
            continue;
        }
        // An alignment, even of one, keeps rows from being padded.
        let alignment = Some(Expr::int(Type::I32, 1));
        let storage = |dim| StorageDim { dim, alignment: alignment.clone(), bound: None, fold: None, location: None };
        func.storage = (0..func.args.len()).map(storage).collect();
        func.bounds = vec![Bound::default(); func.args.len()];
        func.inlined = false;
        func.asynchronous = false;
        func.memoize = None;
        plain.root.computed.push(FuncId(id));
        if func.external.is_some() {
            plain.root.body.push(Node::External(FuncId(id)));
        }
        for (index, definition) in func.definitions.iter().enumerate() {
            plain.root.body.push(serial_nest(StageId(plain.stages.len()), definition));
            plain.stages.push(Stage {
                blocks: None,
                func: FuncId(id),
                definition: index,
                axes: vec![String::new(); definition.iterators.len() + 1],
                splits: Vec::new(),
                automatic_tails: Vec::new(),
                output_tails: Vec::new(),
                atomic: false,
                contended: false,
                prefetches: Vec::new(),
                streaming: Default::default(),
                is_scan: false,
                skew: None,
                window: None,
            });
        }
    }
    let is_intermediate = |func: &FuncId| plan.outputs.iter().all(|output| output.func != *func);
    plain.root.stored = plain.root.computed.iter().copied().filter(is_intermediate).collect();
    plain.root.allocated = plain.root.stored.clone();
    plain
}

/// A serial loop for each variable of a definition, inside its outermost axis.
fn serial_nest(stage: StageId, definition: &plan::Definition) -> Node {
    let outermost = definition.iterators.len();
    // The bounds of a reduction may mention the pure variables, so it goes inside them.
    let mut axes: Vec<usize> = (0..outermost).collect();
    axes.sort_by_key(|axis| matches!(definition.iterators[*axis].domain, plan::Domain::Pure(_)));
    axes.push(outermost);
    let mut nest = Node::Point(stage);
    for axis in axes {
        nest = Node::Loop(plan::Loop {
            axes: vec![(stage, AxisId(axis))],
            kind: LoopKind::Serial,
            partition: Partition::Never,
            align: Default::default(),
            location: None,
            inside: Level { body: vec![nest], ..Level::default() },
        });
    }
    nest
}

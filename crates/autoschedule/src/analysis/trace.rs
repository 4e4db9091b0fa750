//! Runs one block of a stage on abstract values, through its inlined callees, to count what is distinct in it.
//!
//! This is value numbering, as the compiler will do it, so the count shows what unrolling shares and inlining repeats:
//!
//! ```text
//! f(x) = sqrt(a(x))        inlined
//! g(x) = f(x) + f(x + 1)   unrolled by 4      has      5 loads, 5 square iterators and 4 additions, not 8, 8 and 4
//! ```

use kallitype_ir::{Expr, Op, Symbol, Traits, Type, deep};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::affine::Affine;
use super::graph::{Graph, NodeId, StageId};
use super::instruction_counts::{FEW_INSTRUCTIONS, FUSED_ADD, MUX_OPERAND, instructions, width_class};
use super::operations::Domain;
use super::span::Span;
use super::var_set::VarSet;
use super::work::{Access, Operations, Work};
use crate::hashing::{hash, mix};

/// A value that is used again before more than this many others are made stays in its register.
const REUSE_DISTANCE: usize = 8;

/// How one variable is unrolled in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unroll {
    /// From an unknown start, which is a multiple of `alignment`.
    Partly { copies: i64, alignment: i64 },
    /// Over all of the variable's range, which is known.
    Fully { min: i64, copies: i64 },
}

impl Unroll {
    pub const NONE: Self = Self::Partly { copies: 1, alignment: 1 };

    pub fn copies(self) -> i64 {
        let (Self::Partly { copies, .. } | Self::Fully { copies, .. }) = self;
        copies
    }

    fn alignment(self) -> i64 {
        if let Self::Partly { alignment, .. } = self { alignment } else { 1 }
    }
}

#[derive(Default)]
pub struct Trace {
    pub work: Work,
    /// What the last copy stores.
    pub stored_values: Vec<Affine>,
}

/// Traces one block of a stage. Gives `None` if that would visit more than `max_nodes` nodes of expressions.
pub fn trace(
    graph: &Graph,
    stage: StageId,
    unrolls: &[Unroll],
    is_inlined: &dyn Fn(NodeId) -> bool,
    max_nodes: usize,
) -> Option<Trace> {
    let mut tracer = Tracer {
        graph,
        stage,
        is_inlined,
        ranges: &graph.stage(stage).ranges,
        alignments: unrolls.iter().map(|unroll| unroll.alignment()).collect(),
        values: Vec::new(),
        by_content: FxHashMap::default(),
        visited: FxHashMap::default(),
        row_keys: Vec::new(),
        clock: 0,
        nodes_left: max_nodes,
        work: Work::default(),
    };
    let mut stored_values = Vec::new();
    for copy in 0..unrolls.iter().map(|unroll| unroll.copies()).product() {
        stored_values = tracer.point(copy, unrolls)?;
    }
    Some(Trace { work: tracer.finish(), stored_values })
}

/// A position in [`Tracer::values`].
type ValueId = usize;
type ValueIds = SmallVec<[ValueId; 4]>;

/// How a value depends on the loop variables.
#[derive(Clone, Copy, Default)]
struct Dependence {
    varies: VarSet,
    /// Those that it depends on other than through a division.
    undivided: VarSet,
    /// Those along which it follows no pattern.
    irregular: VarSet,
}

#[derive(Clone)]
struct AbstractValue {
    affine: Affine,
    dependence: Dependence,
    is_float_product: bool,
    /// The [`Tracer::clock`] when it was made or last used; `None` if it takes no vector register.
    last_use: Option<usize>,
    /// Whether it has been counted in [`Work::spill_stores`].
    may_spill: bool,
}

/// A definition with values for its variables.
struct Frame<'a> {
    key: u64,
    names: SmallVec<[&'a Symbol; 6]>,
    values: ValueIds,
}

struct Tracer<'a> {
    graph: &'a Graph,
    stage: StageId,
    is_inlined: &'a dyn Fn(NodeId) -> bool,
    ranges: &'a [Span],
    alignments: Vec<i64>,
    values: Vec<AbstractValue>,
    /// Each value, by a hash of how it is computed.
    by_content: FxHashMap<u64, ValueId>,
    /// The value of each expression in each frame, by a hash of the two.
    visited: FxHashMap<u64, ValueId>,
    /// For each load and dimension, what identifies the loads that differ from it only there.
    row_keys: Vec<SmallVec<[u64; 4]>>,
    /// How many vector values have been made.
    clock: usize,
    nodes_left: usize,
    work: Work,
}

impl Tracer<'_> {
    /// Traces one of the unrolled copies, and gives the values that it stores.
    fn point(&mut self, copy: i64, unrolls: &[Unroll]) -> Option<Vec<Affine>> {
        let definition = &self.graph.stage(self.stage).definition;
        let names = definition.iterators.iter().map(|variable| &variable.symbol).collect();
        let mut frame = Frame { key: mix(copy as u64, 7), names, values: ValueIds::new() };
        let mut rest = copy;
        for (var, unroll) in unrolls.iter().enumerate() {
            let offset = rest % unroll.copies();
            rest /= unroll.copies();
            frame.values.push(match unroll {
                Unroll::Fully { min, .. } => self.leaf(Affine::point((min + offset) as f64), VarSet::EMPTY),
                Unroll::Partly { .. } => self.leaf(Affine::var(var, offset), VarSet::only(var)),
            });
        }
        let site = self.values_of(&definition.site, &frame)?;
        self.values_of(definition.predicate.as_slice(), &frame)?;
        let mut stored = Vec::new();
        for (index, expr) in definition.values.iter().enumerate() {
            if *expr.op() == Op::Undef {
                continue;
            }
            let value = self.value_of(expr, &frame)?;
            stored.push(self.values[value].affine.clone());
            let is_new_store = self.by_content.insert(hash((index, &site)), 0).is_none();
            if is_new_store {
                self.work.stores.push(Access { is_store: true, ..self.load(self.stage.node, expr.ty(), &site) });
            }
        }
        Some(stored)
    }

    fn finish(mut self) -> Work {
        self.work.distinct_values = self.values.len();
        self.work.visited_nodes = self.visited.len();
        self.work.mean_live_values /= self.clock.max(1) as f64;
        let mut row_lengths = FxHashMap::<u64, u16>::default();
        for key in self.row_keys.iter().flatten() {
            let length = row_lengths.entry(*key).or_default();
            *length = length.saturating_add(1);
        }
        for (load, keys) in self.work.loads.iter_mut().zip(&self.row_keys) {
            load.neighbours = keys.iter().map(|key| row_lengths[key]).collect();
        }
        for load in &self.work.loads {
            let Some(read) = self.work.reads.iter_mut().find(|read| read.moves_with(load)) else {
                self.work.reads.push(load.clone());
                continue;
            };
            for (covered, coordinate) in read.coordinates.iter_mut().zip(&load.coordinates) {
                *covered = covered.union(coordinate, &[]);
            }
        }
        self.work
    }

    fn values_of(&mut self, exprs: &[Expr], frame: &Frame<'_>) -> Option<ValueIds> {
        exprs.iter().map(|expr| self.value_of(expr, frame)).collect()
    }

    fn value_of(&mut self, expr: &Expr, frame: &Frame<'_>) -> Option<ValueId> {
        match expr.op() {
            Op::Const(_) => {
                let value = expr.as_float().or(expr.as_int().map(|value| value as f64)).unwrap_or(0.0);
                return Some(self.leaf(Affine::point(value), VarSet::EMPTY));
            }
            Op::Var(symbol) => {
                if let Some(position) = frame.names.iter().position(|name| *name == symbol) {
                    return Some(frame.values[position]);
                }
                let typical = self.graph.sizes.get(symbol);
                return Some(self.leaf(Affine { tag: typical.tag, ..Affine::point(typical.value) }, VarSet::EMPTY));
            }
            _ => {}
        }
        let key = mix(frame.key, expr.fingerprint() as u64);
        if let Some(known) = self.visited.get(&key) {
            return Some(*known);
        }
        self.nodes_left = self.nodes_left.checked_sub(1)?;
        self.work.has_64_bit_types |= expr.ty().bits == 64;
        let id = deep(|| self.evaluate(expr, frame))?;
        self.visited.insert(key, id);
        Some(id)
    }

    /// Looks only at the operands that the compiler will keep.
    fn evaluate(&mut self, expr: &Expr, frame: &Frame<'_>) -> Option<ValueId> {
        match expr.parts() {
            (Op::Call { callee, value }, coordinates) => {
                let coordinates = self.values_of(coordinates, frame)?;
                return self.call(callee, *value, expr.ty(), coordinates);
            }
            (Op::Likely, [inner]) => return self.value_of(inner, frame),
            (Op::Select, [_, a, b]) if a == b => return self.value_of(a, frame),
            (Op::Select | Op::Mux, [selector, choices @ ..]) => {
                let selector = self.value_of(selector, frame)?;
                if let Some(known) = self.values[selector].affine.constant() {
                    let position = if *expr.op() == Op::Select { 1.0 - known } else { known };
                    let chosen = choices.get(position as usize).filter(|_| position >= 0.0).or(choices.last())?;
                    return self.value_of(chosen, frame);
                }
                let (likely, rare): (Vec<_>, Vec<_>) = choices.iter().partition(|each| *each.op() == Op::Likely);
                if let ([likely], [rare]) = (&likely[..], &rare[..])
                    && !rare.has(Traits::READ)
                {
                    return self.likely_side(likely, selector, frame);
                }
            }
            _ => {}
        }
        let operands = self.values_of(expr.args(), frame)?;
        Some(self.operation(expr, &operands))
    }

    /// The side of a `select` that partitioning leaves in the interior.
    fn likely_side(&mut self, likely: &Expr, selector: ValueId, frame: &Frame<'_>) -> Option<ValueId> {
        self.work.clamped |= self.values[selector].dependence.varies;
        let id = self.value_of(likely, frame)?;
        if self.values[id].affine.terms.is_empty() {
            return Some(id);
        }
        let mut wrapping = self.values[id].clone();
        wrapping.affine.wraps = true;
        Some(self.intern(hash((id, 0u8)), wrapping))
    }

    fn call(&mut self, callee: &Symbol, value: u32, ty: Type, at: ValueIds) -> Option<ValueId> {
        let mut source = self.graph.resolve_call(self.stage.node, callee);
        while (self.is_inlined)(source) {
            let node = &self.graph.nodes[source];
            let Some(original) = node.wrapped() else {
                let frame = Frame { key: hash((source, &at)), names: node.args.iter().collect(), values: at };
                return self.value_of(&node.stages[0].definition.values[value as usize], &frame);
            };
            source = original;
        }
        let key = hash((source, value, &at));
        if let Some(known) = self.by_content.get(&key) {
            return Some(*known);
        }
        let row_key =
            |dim: usize| hash((source, value, dim, &at[..dim], &at[dim + 1..], self.values[at[dim]].dependence.varies));
        self.row_keys.push((0..at.len()).map(row_key).collect());
        self.work.loads.push(self.load(source, ty, &at));

        let address = self.dependence(&at);
        let loaded = AbstractValue {
            affine: self.graph.nodes[source].values.get(value as usize).cloned().unwrap_or_else(|| Affine::any(ty)),
            dependence: Dependence { irregular: address.varies, ..address },
            is_float_product: false,
            last_use: Some(self.clock),
            may_spill: false,
        };
        Some(self.intern(key, loaded))
    }

    fn load(&self, source: NodeId, ty: Type, at: &[ValueId]) -> Access {
        let Dependence { varies, undivided, irregular } = self.dependence(at);
        Access {
            source,
            is_store: false,
            element_bytes: ty.bytes() as i64,
            coordinates: at.iter().map(|id| self.values[*id].affine.clone()).collect(),
            varies,
            divided: varies - undivided,
            irregular,
            neighbours: SmallVec::new(),
        }
    }

    fn operation(&mut self, expr: &Expr, operands: &[ValueId]) -> ValueId {
        let affine = {
            let affines: SmallVec<[&Affine; 3]> = operands.iter().map(|id| &self.values[*id].affine).collect();
            Domain { ranges: self.ranges, alignments: &self.alignments }.apply(expr, &affines)
        };
        if affine.constant().is_some() {
            return self.leaf(affine, VarSet::EMPTY);
        }
        let op = expr.op();
        let ty = expr.ty();
        let mut dependence = self.dependence(operands);
        let is_index = ty == Type::I32
            && !dependence.varies.intersects(dependence.irregular)
            && (!affine.vars().is_empty() || *op == Op::Mod);
        if !is_index {
            dependence.irregular = dependence.varies;
        } else if matches!(op, Op::Div | Op::Shr) && !affine.is_exact() {
            dependence.undivided = VarSet::EMPTY;
        }

        let is_exact_index = is_index && affine.is_exact();
        let key = if is_exact_index { exact_key(&affine) } else { hash((op, ty.bits, ty.code as u8, operands)) };
        if let Some(known) = self.by_content.get(&key) {
            return *known;
        }
        let is_uniform = dependence.varies.is_empty();
        let value = AbstractValue {
            affine,
            dependence,
            is_float_product: *op == Op::Mul && ty.is_float(),
            last_use: (!is_index && !is_uniform).then_some(self.clock),
            may_spill: false,
        };
        let id = self.intern(key, value);
        if !is_uniform {
            for operand in operands {
                self.note_use(*operand);
            }
            self.count_instructions(expr, operands, dependence, is_index);
        }
        id
    }

    fn count_instructions(&mut self, expr: &Expr, operands: &[ValueId], dependence: Dependence, is_index: bool) {
        let op = expr.op();
        if is_index && matches!(op, Op::Min | Op::Max) {
            self.work.clamped |= dependence.varies;
        }
        let by_constant = operands.last().is_some_and(|last| self.values[*last].dependence.varies.is_empty());
        let count = match op {
            Op::Add | Op::Sub if operands.iter().any(|id| self.values[*id].is_float_product) => FUSED_ADD,
            Op::Add | Op::Sub if is_index && by_constant => 0.0,
            Op::Mux => MUX_OPERAND * operands.len() as f64,
            _ => instructions(op, expr.ty(), by_constant),
        };
        let operations = self.operations_for(dependence);
        if expr.ty().is_float() {
            operations.floats += count;
            operations.functions += if count > FEW_INSTRUCTIONS { count } else { 0.0 };
        }
        if is_index {
            operations.indexing += count;
        } else {
            let widest = expr.args().iter().map(|arg| width_class(arg.ty())).fold(width_class(expr.ty()), usize::max);
            operations.by_width[widest] += count;
        }
    }

    fn operations_for(&mut self, Dependence { varies, undivided, .. }: Dependence) -> &mut Operations {
        let divided = varies - undivided;
        let all = &mut self.work.operations;
        let position =
            all.iter().position(|each| each.varies == varies && each.divided == divided).unwrap_or(all.len());
        if position == all.len() {
            all.push(Operations { varies, divided, ..Operations::default() });
        }
        &mut all[position]
    }

    /// Extends the time for which a value is live.
    fn note_use(&mut self, id: ValueId) {
        let value = &mut self.values[id];
        let Some(last_use) = value.last_use else { return };
        let distance = self.clock - last_use;
        value.last_use = Some(self.clock);
        self.work.mean_live_values += distance as f64;
        if distance > REUSE_DISTANCE {
            if !value.may_spill {
                value.may_spill = true;
                self.work.spill_stores += 1.0;
            }
            self.work.spill_loads += 1.0;
        }
    }

    fn dependence(&self, ids: &[ValueId]) -> Dependence {
        let mut all = Dependence::default();
        for id in ids {
            let each = self.values[*id].dependence;
            all.varies |= each.varies;
            all.undivided |= each.undivided;
            all.irregular |= each.irregular;
        }
        all
    }

    /// A constant or a variable, which costs nothing.
    fn leaf(&mut self, affine: Affine, varies: VarSet) -> ValueId {
        let key = exact_key(&affine);
        let dependence = Dependence { varies, undivided: varies, irregular: VarSet::EMPTY };
        self.intern(
            key,
            AbstractValue { affine, dependence, is_float_product: false, last_use: None, may_spill: false },
        )
    }

    /// The value that has this key, which is `value` if there was none.
    fn intern(&mut self, key: u64, value: AbstractValue) -> ValueId {
        let next = self.values.len();
        let id = *self.by_content.entry(key).or_insert(next);
        if id == next {
            self.clock += usize::from(value.last_use.is_some());
            self.values.push(value);
        }
        id
    }
}

/// Identifies a value with no slack, however it was written.
fn exact_key(affine: &Affine) -> u64 {
    let mut key = 5;
    for term in &affine.terms {
        key = mix(key ^ term.var as u64, term.coefficient.to_bits());
    }
    for part in [affine.low, affine.floor, affine.ceiling, affine.tag] {
        key = mix(key, part.to_bits());
    }
    key
}

//! Runs one block of a stage on abstract values, through its inlined callees, to count what is distinct in it.
//!
//! Equal values are found as the compiler finds them, so the count shows what unrolling shares and inlining repeats.

use kallitype_ir::{Expr, Op, Symbol, Traits, Type, deep};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::operations::Domain;
use super::work::{Operations, instructions};
use super::{Access, Form, Graph, Roots, Span, Work};
use crate::{hash, mix};

/// How one root is unrolled in the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Copies {
    /// This many, from a start that is a multiple of the second number.
    From(i64, i64),
    /// All of the root's range, which is known: its min and extent.
    Whole(i64, i64),
}

impl Copies {
    pub const ONE: Self = Self::From(1, 1);

    pub fn count(self) -> i64 {
        let (Self::From(count, _) | Self::Whole(_, count)) = self;
        count
    }
}

/// A value that is used again within this many others stays in its register.
const SOON: usize = 8;

type Id = usize;
type Ids = SmallVec<[Id; 4]>;

#[derive(Clone)]
struct Abstract {
    form: Form,
    varies: Roots,
    /// The roots that it depends on other than through a division.
    fine: Roots,
    irregular: Roots,
    is_product: bool,
    /// When it was last used, counted in values made; `None` if it takes no vector register.
    used: Option<usize>,
    has_waited: bool,
}

/// A definition with values for its variables.
struct Frame<'a> {
    key: u64,
    names: SmallVec<[&'a Symbol; 6]>,
    values: Ids,
}

struct Tracer<'a> {
    graph: &'a Graph,
    node: usize,
    is_inlined: &'a dyn Fn(usize) -> bool,
    roots: &'a [Span],
    multiples: Vec<i64>,
    values: Vec<Abstract>,
    by_content: FxHashMap<u64, Id>,
    visited: FxHashMap<u64, Id>,
    /// For each load and dimension, what identifies the loads that differ from it only there.
    rows: Vec<SmallVec<[u64; 4]>>,
    /// How many vector values have been made.
    clock: usize,
    limit: usize,
    work: Work,
}

/// The work of one block of a stage, and the forms of the values that it stores; `None` past `limit` steps.
pub fn trace(
    graph: &Graph,
    (node, stage): (usize, usize),
    copies: &[Copies],
    is_inlined: &dyn Fn(usize) -> bool,
    limit: usize,
) -> Option<(Work, Vec<Form>)> {
    let stage = &graph.nodes[node].stages[stage];
    let multiples =
        copies.iter().map(|each| if let Copies::From(_, multiple) = each { *multiple } else { 1 }).collect();
    let (values, by_content, visited, rows, work) = Default::default();
    let mut tracer = Tracer {
        graph,
        node,
        is_inlined,
        roots: &stage.roots,
        multiples,
        values,
        by_content,
        visited,
        rows,
        clock: 0,
        limit,
        work,
    };
    let mut stored = Vec::new();
    for copy in 0..copies.iter().map(|each| each.count()).product() {
        let mut rest = copy;
        let mut value = |(root, copies): (usize, &Copies)| {
            let offset = rest % copies.count();
            rest /= copies.count();
            match copies {
                Copies::Whole(min, _) => tracer.leaf(Form::point((min + offset) as f64), 0),
                Copies::From(..) => tracer.leaf(Form::root(root, offset), 1 << root),
            }
        };
        let values = copies.iter().enumerate().map(&mut value).collect();
        let names = stage.definition.roots.iter().map(|root| &root.symbol).collect();
        let frame = Frame { key: mix(copy as u64, 7), names, values };
        let site = tracer.all(&stage.definition.site, &frame)?;
        tracer.all(stage.definition.predicate.as_slice(), &frame)?;
        stored.clear();
        for (index, expr) in stage.definition.values.iter().enumerate().filter(|(_, expr)| *expr.op() != Op::Undef) {
            let value = tracer.value(expr, &frame)?;
            stored.push(tracer.values[value].form.clone());
            let store = tracer.access(node, expr.ty(), &site);
            if tracer.by_content.insert(hash((index, &site)), 0).is_none() {
                tracer.work.stores.push(store);
            }
        }
    }
    Some((tracer.finish(), stored))
}

impl Tracer<'_> {
    fn finish(mut self) -> Work {
        (self.work.size, self.work.steps) = (self.values.len(), self.visited.len());
        self.work.live /= self.clock.max(1) as f64;
        let mut lengths = FxHashMap::<u64, u16>::default();
        for row in self.rows.iter().flatten() {
            lengths.entry(*row).and_modify(|length| *length = length.saturating_add(1)).or_insert(1);
        }
        for (load, rows) in self.work.loads.iter_mut().zip(&self.rows) {
            load.siblings = rows.iter().map(|row| lengths[row]).collect();
        }
        for load in &self.work.loads {
            match self.work.reads.iter_mut().find(|read| read.moves_with(load)) {
                Some(read) => read.at.iter_mut().zip(&load.at).for_each(|(all, one)| *all = all.either(one, &[])),
                None => self.work.reads.push(load.clone()),
            }
        }
        self.work
    }

    fn intern(&mut self, key: u64, value: Abstract) -> (Id, bool) {
        let next = self.values.len();
        let id = *self.by_content.entry(key).or_insert(next);
        if id == next {
            self.clock += usize::from(value.used.is_some());
            self.values.push(value);
        }
        (id, id == next)
    }

    fn leaf(&mut self, form: Form, varies: Roots) -> Id {
        self.intern(
            exact_key(&form),
            Abstract { form, varies, fine: varies, irregular: 0, is_product: false, used: None, has_waited: false },
        )
        .0
    }

    fn all(&mut self, exprs: &[Expr], frame: &Frame<'_>) -> Option<Ids> {
        exprs.iter().map(|expr| self.value(expr, frame)).collect()
    }

    fn value(&mut self, expr: &Expr, frame: &Frame<'_>) -> Option<Id> {
        match expr.op() {
            Op::Const(_) => {
                let value = expr.as_float().or(expr.as_int().map(|value| value as f64)).unwrap_or(0.0);
                return Some(self.leaf(Form::point(value), 0));
            }
            Op::Var(symbol) => {
                let own = frame.names.iter().position(|name| *name == symbol).map(|place| frame.values[place]);
                return own.or_else(|| {
                    let (value, drift) = self.graph.sizes.get(symbol);
                    Some(self.leaf(Form { drift, ..Form::point(value) }, 0))
                });
            }
            _ => {}
        }
        let key = mix(frame.key, expr.fingerprint() as u64);
        if let Some(known) = self.visited.get(&key) {
            return Some(*known);
        }
        self.limit = self.limit.checked_sub(1)?;
        self.work.is_wide |= expr.ty().bits == 64;
        let id = deep(|| self.operation(expr, frame))?;
        self.visited.insert(key, id);
        Some(id)
    }

    fn operation(&mut self, expr: &Expr, frame: &Frame<'_>) -> Option<Id> {
        match expr.parts() {
            (Op::Call { callee, value }, coordinates) => {
                let at = self.all(coordinates, frame)?;
                return self.call(callee, *value, expr.ty(), at);
            }
            (Op::Likely, [inner]) => return self.value(inner, frame),
            (Op::Select, [_, a, b]) if a == b => return self.value(a, frame),
            (Op::Select | Op::Mux, [selector, choices @ ..]) => {
                let selector = self.value(selector, frame)?;
                if let Some(known) = self.values[selector].form.constant() {
                    let place = if *expr.op() == Op::Select { 1.0 - known } else { known };
                    let chosen = choices.get(place as usize).filter(|_| place >= 0.0).or(choices.last())?;
                    return self.value(chosen, frame);
                }
                let (usual, rare): (Vec<_>, Vec<_>) = choices.iter().partition(|each| *each.op() == Op::Likely);
                if let ([usual], [rare]) = (&usual[..], &rare[..])
                    && !rare.has(Traits::READ)
                {
                    return self.usual_side(usual, selector, frame);
                }
            }
            _ => {}
        }
        let args = self.all(expr.args(), frame)?;
        Some(self.apply(expr, &args))
    }

    /// The side of a `select` that partitioning leaves in the interior.
    fn usual_side(&mut self, usual: &Expr, selector: Id, frame: &Frame<'_>) -> Option<Id> {
        self.work.bordered |= self.values[selector].varies;
        let id = self.value(usual, frame)?;
        let mut value = self.values[id].clone();
        value.form.wraps = !value.form.terms.is_empty();
        Some(if value.form.wraps { self.intern(hash((id, 0u8)), value).0 } else { id })
    }

    fn call(&mut self, callee: &Symbol, value: u32, ty: Type, at: Ids) -> Option<Id> {
        let mut source = self.graph.called_by(self.node, callee);
        while (self.is_inlined)(source) {
            let node = &self.graph.nodes[source];
            let Some(original) = node.copies() else {
                let definition = &node.stages[0].definition;
                let frame = Frame { key: hash((source, &at)), names: node.args.iter().collect(), values: at };
                return self.value(&definition.values[value as usize], &frame);
            };
            source = original;
        }
        let access = self.access(source, ty, &at);
        let form = self.graph.nodes[source].values.get(value as usize).cloned().unwrap_or_else(|| Form::any(ty));
        let (varies, fine) = (access.varies, access.varies & !access.coarse);
        let loaded = Abstract {
            form,
            varies,
            fine,
            irregular: varies,
            is_product: false,
            used: Some(self.clock),
            has_waited: false,
        };
        let (id, is_new) = self.intern(hash((source, value, &at)), loaded);
        if is_new {
            let row = |dim: usize| hash((source, value, dim, &at[..dim], &at[dim + 1..], self.values[at[dim]].varies));
            self.rows.push((0..at.len()).map(row).collect());
            self.work.loads.push(access);
        }
        Some(id)
    }

    fn access(&self, source: usize, ty: Type, at: &[Id]) -> Access {
        let (varies, fine, irregular) = self.dependence(at);
        let at = at.iter().map(|id| self.values[*id].form.clone()).collect();
        Access {
            source,
            bytes: ty.bytes() as i64,
            at,
            varies,
            coarse: varies & !fine,
            irregular,
            siblings: SmallVec::new(),
        }
    }

    fn dependence(&self, ids: &[Id]) -> (Roots, Roots, Roots) {
        let values = ids.iter().map(|id| &self.values[*id]);
        values.fold((0, 0, 0), |all, each| (all.0 | each.varies, all.1 | each.fine, all.2 | each.irregular))
    }

    fn apply(&mut self, expr: &Expr, args: &[Id]) -> Id {
        let forms: SmallVec<[&Form; 3]> = args.iter().map(|arg| &self.values[*arg].form).collect();
        let form = Domain { roots: self.roots, multiples: &self.multiples }.apply(expr, &forms);
        drop(forms);
        let (op, ty) = (expr.op(), expr.ty());
        if form.constant().is_some() {
            return self.leaf(form, 0);
        }
        let (varies, mut fine, mut irregular) = self.dependence(args);
        let linear: Roots = form.terms.iter().fold(0, |all, (root, _)| all | 1 << root);
        let is_index = ty == Type::I32 && (varies & irregular) == 0 && (linear != 0 || *op == Op::Mod);
        if !is_index {
            irregular = varies;
        } else if matches!(op, Op::Div | Op::Shr) && !form.is_exact() {
            fine = 0;
        }
        let key = if is_index && form.is_exact() { exact_key(&form) } else { hash((op, ty.bits, ty.code as u8, args)) };
        let is_product = *op == Op::Mul && ty.is_float();
        let (id, is_new) = self.intern(
            key,
            Abstract {
                form,
                varies,
                fine,
                irregular,
                is_product,
                used: (!is_index && varies != 0).then_some(self.clock),
                has_waited: false,
            },
        );
        if !is_new || varies == 0 {
            return id;
        }
        args.iter().for_each(|arg| self.note_use(*arg));
        if is_index && matches!(op, Op::Min | Op::Max) {
            self.work.bordered |= varies;
        }
        let fuses = matches!(op, Op::Add | Op::Sub) && args.iter().any(|arg| self.values[*arg].is_product);
        let by_constant = args.last().is_some_and(|last| self.values[*last].varies == 0);
        let count = match op {
            _ if fuses => 0.1,
            Op::Mux => 1.5 * args.len() as f64,
            Op::Add | Op::Sub if is_index && by_constant => 0.0,
            _ => instructions(op, ty, by_constant),
        };
        let bytes = expr.args().iter().chain([expr]).map(|each| each.ty().bytes()).max().unwrap_or(4);
        let group = self.group(varies, varies & !fine);
        group.floats += if ty.is_float() { count } else { 0.0 };
        *(if is_index { &mut group.indexing } else { &mut group.by_width[bytes.ilog2().min(3) as usize] }) += count;
        id
    }

    fn note_use(&mut self, id: Id) {
        let value = &mut self.values[id];
        let Some(before) = value.used else { return };
        value.used = Some(self.clock);
        self.work.live += (self.clock - before) as f64;
        if self.clock - before > SOON {
            self.work.waiting.0 += f64::from(!std::mem::replace(&mut value.has_waited, true));
            self.work.waiting.1 += 1.0;
        }
    }

    fn group(&mut self, varies: Roots, coarse: Roots) -> &mut Operations {
        let groups = &mut self.work.operations;
        let place = groups.iter().position(|group| (group.varies, group.coarse) == (varies, coarse));
        let place = place.unwrap_or_else(|| {
            groups.push(Operations { varies, coarse, by_width: [0.0; 4], floats: 0.0, indexing: 0.0 });
            groups.len() - 1
        });
        &mut groups[place]
    }
}

/// Identifies a form with no slack, however it was written.
fn exact_key(form: &Form) -> u64 {
    let terms = form.terms.iter().fold(5, |key, (root, factor)| mix(key ^ u64::from(*root), factor.to_bits()));
    [form.low, form.floor, form.ceiling, form.drift].iter().fold(terms, |key, part| mix(key, part.to_bits()))
}

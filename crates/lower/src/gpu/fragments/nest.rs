//! Takes the body of a kernel apart into nests, and the serial loops and branches around them.

use kallitype_arith::{Direction, Simplifier, conjuncts, direction, strip_hints};
use kallitype_ir::{Allocation, Expr, Interval, Loop, Memory, Op, Result, Stmt, Store, Symbol, Traits, deep, error};
use rustc_hash::FxHashMap;

use super::skipping::trim;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{any_stmt, elements_in, is_let};

/// No tile has a longer side.
const MOST_ITERATIONS: i64 = 512;

#[derive(Clone)]
pub enum Item {
    Nest(Nest),
    /// The loop itself has no body.
    Loop(Loop, Vec<Item>),
    If {
        condition: Expr,
        then: Vec<Item>,
        otherwise: Vec<Item>,
    },
    Let(Symbol, Expr),
}

/// Loops around nothing but stores, which are made at once. The outermost loop moves them.
#[derive(Clone)]
pub struct Nest {
    /// Innermost first.
    pub counters: Vec<Counter>,
    pub conditions: Vec<Expr>,
    pub stores: Vec<Store>,
}

/// A loop from zero.
#[derive(Clone)]
pub struct Counter {
    pub var: Symbol,
    /// It depends on no other counter.
    pub extent: Expr,
    /// A bound on that.
    pub most: i64,
}

impl Item {
    /// `locals` gains the buffers that `body` allocates.
    pub fn parse(cx: &mut Context, body: Vec<Stmt>, locals: &mut Vec<Allocation>) -> Result<Vec<Self>> {
        let mut items = Vec::new();
        let mut rest = &body[..];
        while let [first, others @ ..] = rest {
            // A tuple's values are bound before any is stored.
            let bindings = rest.iter().take_while(|stmt| is_let(stmt)).count();
            let stores = rest[bindings..].iter().take_while(|stmt| matches!(stmt, Stmt::Store(_))).count();
            if bindings > 0 && stores > 1 {
                items.push(Self::Nest(Nest::of(cx, &rest[..bindings + stores])?));
                rest = &rest[bindings + stores..];
                continue;
            }
            rest = others;
            match first {
                Stmt::Allocate(allocation) => locals.push(checked(cx, allocation)?),
                Stmt::Free(_) => {}
                Stmt::Let(symbol, value) => items.push(Self::Let(symbol.clone(), value.clone())),
                Stmt::If { condition, then, otherwise } => {
                    let then = deep(|| Self::parse(cx, then.clone(), locals))?;
                    let otherwise = deep(|| Self::parse(cx, otherwise.clone(), locals))?;
                    items.push(Self::If { condition: condition.clone(), then, otherwise });
                }
                Stmt::For(serial) if !moves_its_stores(serial) => {
                    let mark = cx.arith.mark();
                    cx.arith.assume_loop(&serial.var, &serial.begin, &serial.end);
                    let outside = locals.len();
                    let inner = deep(|| Self::parse(cx, serial.body.clone(), locals))?;
                    cx.arith.rewind(mark);
                    let mut serial = Loop { body: Vec::new(), ..serial.clone() };
                    let mut lasting = Self::nests(&inner);
                    lasting.retain(|nest| locals[outside..].iter().all(|local| local.buffer != *nest.target()));
                    if let [only] = lasting[..] {
                        only.trim_loop(&mut cx.arith, &mut serial);
                    }
                    items.push(Self::Loop(serial, inner));
                }
                other => items.push(Self::Nest(Nest::of(cx, std::slice::from_ref(other))?)),
            }
        }
        Ok(items)
    }

    /// Whether it has a loop that seems to end later in each further block along the axis `id`.
    pub fn lengthens_along(&self, id: &Symbol) -> bool {
        match self {
            Self::Loop(Loop { begin, end, .. }, _) => {
                !begin.mentions(id) && matches!(direction(end, id), Direction::Rising | Direction::Unknown)
            }
            Self::If { then, .. } => then.iter().any(|item| item.lengthens_along(id)),
            _ => false,
        }
    }

    /// All the nests in `items`, in order.
    pub fn nests(items: &[Self]) -> Vec<&Nest> {
        let mut found = Vec::new();
        for item in items {
            match item {
                Self::Nest(nest) => found.push(nest),
                Self::Loop(_, body) => found.extend(Self::nests(body)),
                Self::If { then, otherwise, .. } => {
                    found.extend([then, otherwise].map(|side| Self::nests(side)).concat())
                }
                Self::Let(..) => {}
            }
        }
        found
    }
}

fn checked(cx: &Context, allocation: &Allocation) -> Result<Allocation> {
    let Allocation { buffer, memory, .. } = allocation;
    if memory.is_shared() || *memory == Memory::Heap {
        let error = error!(Schedule, "{buffer} is in a kernel with fragments, so it is one too; remove its store_in");
        return Err(cx.funcs.blame(buffer, error));
    }
    Ok(allocation.clone())
}

/// Whether the last store in a loop has the loop's variable in its coordinates.
fn moves_its_stores(serial: &Loop) -> bool {
    let mut moves = false;
    Stmt::visit_all(&serial.body, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            moves = store.index.iter().any(|at| at.mentions(&serial.var));
        }
    });
    moves && !any_stmt(&serial.body, |stmt| matches!(stmt, Stmt::Allocate(_)))
}

impl Nest {
    fn of(cx: &mut Context, body: &[Stmt]) -> Result<Self> {
        let mut nest = Self { counters: Vec::new(), conditions: Vec::new(), stores: Vec::new() };
        let mark = cx.arith.mark();
        let outcome = nest.descend(cx, body);
        cx.arith.rewind(mark);
        outcome.map_err(|why| {
            let buffer = super::super::buffers::main_buffer(body).expect("a nest stores");
            cx.funcs.blame(&buffer, error!(Schedule, "{buffer} is in a kernel with fragments, but {why}"))
        })?;
        Ok(nest)
    }

    fn descend(&mut self, cx: &mut Context, mut body: &[Stmt]) -> Result<(), String> {
        let mut plain = strip_hints(Traits::LIKELY | Traits::PROMISE);
        let mut bound = FxHashMap::default();
        while let [first, others @ ..] = body {
            let mut cleaned = |expr: &Expr| cx.arith.simplify(&plain.apply(&expr.substitute(&bound)));
            body = match first {
                Stmt::Let(symbol, value) => {
                    let value = cleaned(value);
                    bound.insert(symbol.clone(), value);
                    others
                }
                Stmt::Store(store) => {
                    let index = store.index.iter().map(&mut cleaned).collect();
                    self.stores.push(Store::plain(&store.buffer, index, cleaned(&store.value)));
                    others
                }
                Stmt::If { condition, then, otherwise } if self.is_alone(others) && otherwise.is_empty() => {
                    self.conditions.extend(conjuncts(&cleaned(condition)));
                    then
                }
                Stmt::For(inner) if self.is_alone(others) => {
                    let ends = [&inner.begin, &inner.end].map(cleaned);
                    self.add_counter(cx, &inner.var, ends)?;
                    &inner.body
                }
                _ => return Err("its loops do more than store; compute other Funcs outside those of its tile".into()),
            };
        }
        Ok(())
    }

    fn is_alone(&self, others: &[Stmt]) -> bool {
        others.is_empty() && self.stores.is_empty()
    }

    fn add_counter(&mut self, cx: &mut Context, var: &Symbol, [begin, end]: [Expr; 2]) -> Result<(), String> {
        let most = cx.arith.constant_max(&end).filter(|most| *most <= MOST_ITERATIONS);
        let most = most.filter(|_| cx.arith.proves_le(&Expr::index(0), &begin));
        let most = most.ok_or(format!("its loop {var} may have over {MOST_ITERATIONS} iterations; split it"))?;
        let mut extent = end;
        if begin.as_i64() != Some(0) {
            self.conditions.push(cx.arith.le(&begin, &index_var(var)));
        }
        if self.counters.iter().any(|outer| extent.mentions(&outer.var)) {
            self.conditions.extend(conjuncts(&cx.arith.binary(Op::Lt, &index_var(var), &extent)));
            extent = Expr::index(most);
        }
        cx.arith.assume_loop(var, &Expr::index(0), &Expr::index(most));
        self.counters.insert(0, Counter { var: var.clone(), extent, most });
        Ok(())
    }

    /// Drops the iterations of a loop around it in which it stores nothing.
    fn trim_loop(&self, arith: &mut Simplifier, serial: &mut Loop) {
        let mut scope = Vec::new();
        let mut tests = self.conditions.clone();
        for counter in self.counters.iter().rev() {
            scope.push((counter.var.clone(), Interval { min: Expr::index(0), max: Expr::index(counter.most - 1) }));
            tests.push(arith.le(&Expr::index(1), &counter.extent));
        }
        trim(arith, serial, &tests, &scope);
    }

    pub fn target(&self) -> &Symbol {
        &self.stores[0].buffer
    }

    pub fn counter(&self, var: &Symbol) -> Option<&Counter> {
        self.counters.iter().find(|counter| counter.var == *var)
    }

    pub fn varies(&self, expr: &Expr) -> bool {
        self.counters.iter().any(|counter| expr.mentions(&counter.var))
    }

    /// Whether a counter moves the stores.
    pub fn is_pure(&self, var: &Symbol) -> bool {
        self.stores[0].index.iter().any(|at| at.mentions(var))
    }

    /// The elements that it reads.
    pub fn reads(&self) -> Vec<Expr> {
        let stored = self.stores.iter().flat_map(|store| store.index.iter().chain([&store.value]));
        elements_in(stored.chain(&self.conditions))
    }

    /// If it has one store, which applies an operation to the old value and a term that does not read that: those.
    pub fn accumulation(&self) -> Option<(&Op, &Expr)> {
        let [Store { buffer, index, value, .. }] = &self.stores[..] else { return None };
        let old = Expr::new(value.ty(), Op::Element(buffer.clone()), index.iter().cloned());
        let term = match value.args() {
            [first, term] | [term, first] if *first == old => term,
            _ => return None,
        };
        let reads_old = |expr: &Expr| expr.any(|node| node.op().symbol() == Some(buffer));
        (!value.is_strict() && !self.conditions.iter().chain([term]).any(reads_old)).then_some((value.op(), term))
    }
}

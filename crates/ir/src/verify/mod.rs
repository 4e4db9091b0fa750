//! Checks that IR keeps the promises that passes and back ends rely on.
//!
//! In every phase:
//! - Each operation has the number, types and lanes of operands that [`Op`] gives it.
//! - Each variable and buffer is in scope, with the type it was bound with. None is bound inside its own scope.
//! - A buffer is read and written as the type of its elements, and only if it may be written.
//! - Each `Allocate` has one `Free`, later in the same list, and the buffer is not used after it.
//! - Loop bounds and extents are `INDEX` scalars, conditions are `bool` scalars, and requests take scalars.
//! - There is no `Call`.
//!
//! From [`Phase::Flat`] on:
//! - There is no `Element`, and a store or prefetch has one offset.
//! - There is no `Undef`, `Print` or `Require`.
//!
//! In [`Phase::Final`]:
//! - There is no `Likely`, `Promise`, `Linear` or combining store, and atomic stores are scalar.
//! - Loops are serial or, on the host, parallel.
//! - Memory is on the stack, with constant extents, or, on the host, on the heap.
//! - Barriers are only in kernels, and requests only outside them.
//!
//! In a [`Module`], also: services and kernels that are named exist, and conditions on arguments mention only slots.

#[cfg(test)]
mod tests;
mod types;

use rustc_hash::FxHashMap;

pub use types::is_well_typed;

use crate::{
    Allocation, Expr, ExprMap, Instruction, Kernel, Loop, LoopKind, Memory, Module, Op, Request, Result, Service,
    ServiceId, Stmt, Store, StoreMode, Symbol, Traits, Type, deep, error,
};

/// Three counts of blocks, three of threads, and the bytes of shared memory.
const LAUNCH_SIZES: usize = 7;

/// How far lowering has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Buffers are addressed by coordinates.
    Nest,
    /// Buffers are addressed by offsets.
    Flat,
    /// Ready for a back end.
    Final,
}

/// Checks a body for the host, in which `bound` is in scope. A `HANDLE` there can be used as any buffer.
pub fn verify(body: &[Stmt], phase: Phase, bound: &[(Symbol, Type)]) -> Result<()> {
    let mut verifier = Verifier::new(phase);
    verifier.bind_values(bound)?;
    verifier.body(body)
}

impl Kernel {
    /// Checks that the kernel is ready for a back end.
    pub fn verify(&self) -> Result<()> {
        let mut verifier = Verifier { in_kernel: true, ..Verifier::new(Phase::Final) };
        let ids = self.block_ids.iter().chain(&self.thread_ids).map(|id| (id, Type::INDEX));
        for (symbol, ty) in ids.chain(self.scalars.iter().map(|(symbol, ty)| (symbol, *ty))) {
            verifier.bind(symbol, Binding::value(ty))?;
        }
        for buffer in &self.buffers {
            verifier.bind(&buffer.symbol, Binding::buffer(buffer.ty, buffer.written))?;
        }
        for shared in &self.shared {
            verifier.expr(&shared.offset)?;
            verifier.expr(&shared.len)?;
            verifier.bind(&shared.symbol, Binding::buffer(shared.ty, true))?;
        }
        verifier.body(&self.body).map_err(|cause| error!(Internal, "kernel {}: {}", self.label, cause.message))
    }
}

impl Module {
    /// Checks that the module is ready for back ends.
    pub fn verify(&self) -> Result<()> {
        self.verify_at(Phase::Final)
    }

    pub fn verify_at(&self, phase: Phase) -> Result<()> {
        // The caller evaluates conditions on arguments, so they need not be in a form that back ends take.
        let mut caller = Verifier { module: Some(self), ..Verifier::new(Phase::Flat) };
        caller.bind_values(&self.slots())?;
        for query in &self.queries {
            caller.bind_values(&query.results)?;
        }
        for buffer in &self.buffers {
            caller.scope.insert(buffer.symbol.clone(), Binding::buffer(buffer.ty, buffer.is_output));
            let ranks_agree = buffer.required.as_ref().is_none_or(|region| region.len() == buffer.dims.len())
                && buffer.constraints.iter().all(|constraint| constraint.dim < buffer.dims.len());
            ensure(ranks_agree, || format!("a condition on {} names a dimension that it lacks", buffer.symbol))?;
            let required = buffer.required.iter().flatten().flat_map(|interval| [&interval.min, &interval.max]);
            for expr in required.chain(buffer.constraints.iter().map(|constraint| &constraint.value)) {
                caller.expr(expr)?;
            }
        }
        for check in &self.checks {
            ensure(check.condition.ty() == Type::BOOL, || format!("the check {} is not a bool", check.condition))?;
            for expr in check.args.iter().chain([&check.condition]) {
                caller.expr(expr)?;
            }
            caller.service(check.failure, &check.args)?;
        }
        for (answer, _) in self.queries.iter().flat_map(|query| &query.results) {
            caller.scope.remove(answer);
        }
        Verifier { phase, valid: ExprMap::default(), ..caller }.body(&self.body)?;
        if phase == Phase::Final {
            for kernel in &self.kernels {
                kernel.verify()?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Binding {
    ty: Type,
    /// For a buffer whose elements are known.
    element: Option<Type>,
    writable: bool,
}

impl Binding {
    fn value(ty: Type) -> Self {
        Self { ty, element: None, writable: true }
    }

    fn buffer(element: Type, writable: bool) -> Self {
        Self { ty: Type::HANDLE, element: Some(element), writable }
    }
}

struct Verifier<'a> {
    phase: Phase,
    in_kernel: bool,
    module: Option<&'a Module>,
    scope: FxHashMap<Symbol, Binding>,
    /// Nodes found valid in the present scope, each with the value that `frees` then had.
    valid: ExprMap<usize>,
    /// The keys of `valid`, oldest first.
    trail: Vec<Expr>,
    frees: usize,
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(error!(Internal, "{}", fault())) }
}

/// The start of some IR's text, for a message.
fn excerpt(ir: &impl ToString) -> String {
    ir.to_string().chars().take(300).collect::<String>().trim_end().to_owned()
}

impl Verifier<'_> {
    fn new(phase: Phase) -> Self {
        Self {
            phase,
            in_kernel: false,
            module: None,
            scope: FxHashMap::default(),
            valid: ExprMap::default(),
            trail: Vec::new(),
            frees: 0,
        }
    }

    fn bind(&mut self, symbol: &Symbol, binding: Binding) -> Result<()> {
        ensure(self.scope.insert(symbol.clone(), binding).is_none(), || format!("{symbol:?} is bound in its own scope"))
    }

    fn bind_values(&mut self, values: &[(Symbol, Type)]) -> Result<()> {
        for (symbol, ty) in values {
            self.bind(symbol, Binding::value(*ty))?;
        }
        Ok(())
    }

    fn binding(&self, symbol: &Symbol) -> Result<Binding> {
        self.scope.get(symbol).copied().ok_or_else(|| error!(Internal, "{symbol:?} is not in scope"))
    }

    fn access(&self, buffer: &Symbol, ty: Type) -> Result<Binding> {
        let binding = self.binding(buffer)?;
        let suits = binding.ty == Type::HANDLE && binding.element.is_none_or(|element| element == ty.element());
        ensure(suits, || format!("{buffer:?} is not a buffer of {}", ty.element())).map(|()| binding)
    }

    fn expr(&mut self, root: &Expr) -> Result<()> {
        let mut pending = vec![root];
        while let Some(expr) = pending.pop() {
            let may_be_freed = expr.has(Traits::READ) || expr.ty() == Type::HANDLE;
            if self.valid.get(expr).is_some_and(|frees| !may_be_freed || *frees == self.frees) {
                continue;
            }
            self.node(expr)?;
            self.valid.insert(expr.clone(), self.frees);
            self.trail.push(expr.clone());
            pending.extend(expr.args());
        }
        Ok(())
    }

    fn node(&self, expr: &Expr) -> Result<()> {
        ensure(is_well_typed(expr), || {
            let operands: Vec<_> = expr.args().iter().map(|arg| arg.ty().to_string()).collect();
            format!("{:?} cannot make {} from ({}): {}", expr.op(), expr.ty(), operands.join(", "), excerpt(expr))
        })?;
        let allowed = match expr.op() {
            Op::Call { .. } => false,
            Op::Element(_) | Op::Undef | Op::Print(_) | Op::Require(_) => self.phase == Phase::Nest,
            Op::Likely | Op::Promise | Op::Linear { .. } => self.phase < Phase::Final,
            _ => true,
        };
        ensure(allowed, || format!("{:?} is left in phase {:?}: {}", expr.op(), self.phase, excerpt(expr)))?;
        match expr.op() {
            Op::Var(symbol) => {
                let ty = self.binding(symbol)?.ty;
                ensure(ty == expr.ty(), || format!("{symbol:?} is bound as {ty} but used as {}", expr.ty()))
            }
            Op::Element(buffer) | Op::Load { buffer, .. } => self.access(buffer, expr.ty()).map(drop),
            _ => Ok(()),
        }
    }

    fn body(&mut self, body: &[Stmt]) -> Result<()> {
        let known = self.trail.len();
        let mut bound = Vec::new();
        let mut live = Vec::new();
        for stmt in body {
            self.stmt(stmt, &mut live).map_err(|cause| error!(Internal, "{}, in: {}", cause.message, excerpt(stmt)))?;
            match stmt {
                Stmt::Let(symbol, _) => bound.push(symbol),
                Stmt::Request(Request { results, .. }) | Stmt::Instruction(Instruction { results, .. }) => {
                    bound.extend(results.iter().map(|(symbol, _)| symbol))
                }
                Stmt::For(Loop { var, .. }) => self.bind(var, Binding::value(Type::INDEX))?,
                _ => {}
            }
            for inner in stmt.bodies() {
                deep(|| self.body(inner))?;
            }
            if let Stmt::For(Loop { var, .. }) = stmt {
                self.scope.remove(var);
            }
        }
        ensure(live.is_empty(), || format!("{live:?} is never freed"))?;
        for symbol in bound {
            self.scope.remove(symbol);
        }
        for expr in self.trail.drain(known..) {
            self.valid.remove(&expr);
        }
        Ok(())
    }

    /// Checks a statement, without those inside it. `live` lists what its list has allocated and not freed.
    fn stmt(&mut self, stmt: &Stmt, live: &mut Vec<Symbol>) -> Result<()> {
        for expr in stmt.exprs() {
            self.expr(expr)?;
        }
        let early = self.phase < Phase::Final;
        let all_indices = || stmt.exprs().iter().all(|expr| expr.ty() == Type::INDEX);
        match stmt {
            Stmt::Let(symbol, value) => self.bind(symbol, Binding::value(value.ty())),
            Stmt::For(Loop { kind, .. }) => {
                ensure(all_indices(), || "a loop bound is not an index".into())?;
                let runnable = *kind == LoopKind::Serial || *kind == LoopKind::Parallel && !self.in_kernel;
                ensure(early || runnable, || format!("a {kind:?} loop is left"))
            }
            Stmt::If { condition, .. } | Stmt::BreakUnless(condition) => {
                ensure(condition.ty() == Type::BOOL, || "a condition is not a bool".into())
            }
            Stmt::Store(store) => self.store(store),
            Stmt::Allocate(allocation @ Allocation { buffer, ty, memory, .. }) => {
                ensure(all_indices() && !ty.is_vector(), || {
                    "an extent is not an index, or elements are vectors".into()
                })?;
                let on_stack = *memory == Memory::Stack && allocation.constant_len().is_some();
                let on_heap = *memory == Memory::Heap && !self.in_kernel;
                ensure(early || on_stack || on_heap, || format!("this {memory:?} allocation cannot be made here"))?;
                live.push(buffer.clone());
                self.bind(buffer, Binding::buffer(*ty, true))
            }
            Stmt::Free(buffer) => {
                let position = live.iter().rposition(|each| each == buffer);
                live.remove(position.ok_or_else(|| error!(Internal, "{buffer:?} is not allocated in this list"))?);
                self.scope.remove(buffer);
                self.frees += 1;
                Ok(())
            }
            Stmt::Request(request) => {
                ensure(!self.in_kernel, || "a kernel makes a request".into())?;
                ensure(request.args.iter().all(|arg| !arg.ty().is_vector()), || "a request takes a vector".into())?;
                self.service(request.service, &request.args)?;
                self.bind_values(&request.results)
            }
            Stmt::Prefetch { buffer, ty, index } => self.access(buffer, *ty).and_then(|_| self.index(index, *ty)),
            Stmt::Instruction(instruction) => {
                let is_for_host = matches!(instruction.operation, crate::Operation::Tile(_));
                ensure(early || self.in_kernel != is_for_host, || "a matrix instruction is on the wrong side".into())?;
                self.bind_values(&instruction.results)
            }
            Stmt::Barrier | Stmt::AwaitCopies { .. } => {
                ensure(early || self.in_kernel, || "a wait is on the host".into())
            }
        }
    }

    fn index(&self, index: &[Expr], ty: Type) -> Result<()> {
        let suits = index.iter().all(|each| each.ty().is_index() && types::spreads(each.ty(), ty));
        ensure(suits && (self.phase == Phase::Nest || index.len() == 1), || format!("the index does not suit {ty}"))
    }

    fn store(&self, store: &Store) -> Result<()> {
        let ty = store.value.ty();
        ensure(self.access(&store.buffer, ty)?.writable, || format!("{:?} is read-only", store.buffer))?;
        self.index(&store.index, ty)?;
        let masked = store.mask.as_ref().is_none_or(|mask| types::is_mask(mask.ty(), ty));
        ensure(masked, || format!("the mask does not suit {ty}"))?;
        let ready = match store.mode {
            StoreMode::Plain => true,
            StoreMode::Scan | StoreMode::Combine(_) => false,
            StoreMode::Atomic(_) => !ty.is_vector(),
        };
        ensure(ready || self.phase < Phase::Final, || format!("a {:?} store of {ty} is left", store.mode))
    }

    fn service(&self, id: ServiceId, args: &[Expr]) -> Result<()> {
        let Some(module) = self.module else { return Ok(()) };
        let suits = match module.services.get(id.0 as usize) {
            None => false,
            Some(Service::Fail { types, .. } | Service::Print { types, .. }) => {
                args.iter().map(Expr::ty).eq(types.iter().copied())
            }
            Some(Service::Launch { forms }) => forms.iter().all(|form| {
                let kernel = module.kernels.get(*form);
                kernel.is_some_and(|kernel| {
                    let maps: usize =
                        module.kernels[forms[0]].tensor_maps.iter().map(|map| 1 + 2 * map.dims.len()).sum();
                    args.len() == forms.len() + LAUNCH_SIZES + kernel.buffers.len() + kernel.scalars.len() + maps
                })
            }),
            Some(_) => true,
        };
        ensure(suits, || format!("service {} does not exist, or takes other arguments", id.0))
    }
}

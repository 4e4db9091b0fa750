//! Gives each buffer that a device touches a mirror, and says before each stretch of host code which of them it uses.
//! The caller then copies only what is stale. A buffer that the host never touches gets no memory there.
//!
//! ```text
//! allocate f;  launch(f);  out[0] = f[0];  free f
//! ```
//!
//! becomes
//!
//! ```text
//! allocate f;  m = mirror(f);  launch(m);  use_on_host(m);  out[0] = f[0];  drop_mirror(m);  free f
//! ```

use kallitype_ir::{
    Allocation, DeviceApi, Expr, ExprSet, LoopKind, RemarkKind, Request, Service, Stmt, Symbol, Type, deep,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::uses::{Uses, add_own_uses, add_uses};
use crate::context::Context;
use crate::remarks::Explanation;
use crate::walk::{any_stmt, is_free_of, is_or_contains};

struct Keeper<'a> {
    cx: &'a mut Context,
    /// For each buffer that a device touches, the variable that holds its mirror, once that has been opened.
    mirrors: FxHashMap<Symbol, Symbol>,
}

/// What some code does on the host, and on each device.
#[derive(Default)]
struct Sides {
    host: Uses,
    devices: FxHashMap<DeviceApi, Uses>,
}

/// The buffers that a request touches, and the device on which it does, if not on the host.
#[derive(Default)]
struct Requested {
    device: Option<DeviceApi>,
    buffers: Uses,
}

pub fn keep_coherent(cx: &mut Context, body: &mut Vec<Stmt>) {
    let mut keeper = Keeper { cx, mirrors: FxHashMap::default() };
    let Sides { host, devices } = keeper.uses_by_side(body);
    for buffer in devices.into_values().flat_map(Uses::into_keys) {
        keeper.mirrors.insert(buffer.clone(), buffer);
    }
    let mut whole = Vec::new();
    for position in 0..keeper.cx.module.buffers.len() {
        whole.extend(keeper.open_argument(position, &host));
    }
    whole.extend(keeper.list(std::mem::take(body)));
    *body = whole;
}

impl Keeper<'_> {
    fn open_argument(&mut self, position: usize, host: &Uses) -> Option<Stmt> {
        let argument = &self.cx.module.buffers[position];
        let symbol = argument.symbol.clone();
        let on_host = host.contains_key(&symbol);
        // An argument with no mirror is brought to the host, so an input of which only the shape is used gets one too.
        if !argument.is_output && !on_host {
            self.mirrors.insert(symbol.clone(), symbol.clone());
        }
        let overwritten = self.cx.funcs.owner_of(&symbol).is_some_and(|func| func.writes_every_element);
        let is_used = |dim: &usize| self.cx.strides_used_as_values.contains(&argument.dims[*dim].stride);
        let fixed_strides = (0..argument.dims.len()).filter(is_used).collect();
        self.open(
            &symbol,
            Service::MirrorArgument { buffer: position, overwritten, on_host, fixed_strides },
            Vec::new(),
        )
    }

    /// The request that makes a buffer's mirror, if it is to have one.
    fn open(&mut self, buffer: &Symbol, service: Service, args: Vec<Expr>) -> Option<Stmt> {
        let mirror = self.mirrors.get_mut(buffer)?;
        *mirror = self.cx.symbols.fresh(&format!("{buffer}.mirror"));
        let results = vec![(mirror.clone(), Type::HANDLE)];
        Some(Stmt::Request(Request { service: self.cx.add_service(service), args, results }))
    }

    fn ask(&mut self, buffer: &Symbol, service: Service) -> Stmt {
        let mirror = Expr::var(Type::HANDLE, &self.mirrors[buffer]);
        self.cx.request(service, vec![mirror])
    }

    fn requested(&self, stmt: &Stmt) -> Requested {
        let Stmt::Request(request) = stmt else { return Requested::default() };
        let module = &self.cx.module;
        let service = self.cx.service_of(request);
        if let Service::Launch { forms } = service {
            let kernel = &module.kernels[forms[0]];
            let buffers = kernel.buffers.iter().map(|buffer| (buffer.symbol.clone(), buffer.written)).collect();
            return Requested { device: Some(kernel.api), buffers };
        }
        let handles = request.args.iter().filter(|arg| arg.ty() == Type::HANDLE).filter_map(Expr::as_var);
        let passed = handles.filter(|handle| module.scalars.iter().all(|scalar| scalar.symbol != **handle));
        let mut buffers = Uses::default();
        for (buffer, array) in passed.zip(service.arrays()) {
            *buffers.entry(buffer.clone()).or_default() |= array.written;
        }
        Requested { device: service.device(), buffers }
    }

    /// Adds what one statement does on the host.
    fn add_host_uses(&self, stmt: &Stmt, seen: &mut ExprSet, found: &mut Uses) {
        add_own_uses(stmt, seen, found);
        if let Requested { device: None, buffers } = self.requested(stmt) {
            add_uses(found, &buffers);
        }
    }

    fn uses_by_side(&self, body: &[Stmt]) -> Sides {
        let mut seen = ExprSet::default();
        let mut sides = Sides::default();
        Stmt::visit_all(body, &mut |stmt| {
            self.add_host_uses(stmt, &mut seen, &mut sides.host);
            if let Requested { device: Some(api), buffers } = self.requested(stmt) {
                add_uses(sides.devices.entry(api).or_default(), &buffers);
            }
        });
        sides
    }

    /// A buffer from outside `body` that is written in it and also moves between sides, as tasks must not do at once.
    fn moving_shared_buffer(&self, body: &[Stmt]) -> Option<Symbol> {
        let Sides { host, devices } = self.uses_by_side(body);
        let moves = |buffer: &&Symbol| {
            let writes: Vec<_> = devices.values().chain([&host]).filter_map(|side| side.get(*buffer)).collect();
            writes.len() > 1 && writes.contains(&&true) && !any_stmt(body, |stmt| is_free_of(stmt, buffer))
        };
        self.mirrors.keys().filter(moves).min_by_key(|buffer| buffer.id()).cloned()
    }

    fn list(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let sides: Vec<_> = body.iter().map(|stmt| self.uses_by_side(std::slice::from_ref(stmt))).collect();
        let on_host: FxHashSet<Symbol> = sides.iter().flat_map(|side| side.host.keys().cloned()).collect();
        // The buffers known to be current on the host, each with whether they are stale everywhere else.
        let mut current = Uses::default();
        let mut out = Vec::new();
        for (mut stmt, Sides { mut host, devices }) in body.into_iter().zip(sides) {
            // With devices inside it, a statement answers only for itself, and its lists for the rest. So does a
            // branch, since a side that is not taken must not cost a copy.
            let is_opened = !devices.is_empty() || matches!(stmt, Stmt::If { .. });
            if is_opened {
                host.clear();
                self.add_host_uses(&stmt, &mut ExprSet::default(), &mut host);
            }
            self.bring_to_host(&stmt, host, &mut current, &mut out);
            current.retain(|buffer, _| devices.values().all(|used| !used.contains_key(buffer)));
            match &stmt {
                Stmt::Allocate(allocation) if self.mirrors.contains_key(&allocation.buffer) => {
                    self.allocate(allocation, on_host.contains(&allocation.buffer), &mut out);
                }
                Stmt::Free(buffer) if self.mirrors.contains_key(buffer) => {
                    current.remove(buffer);
                    out.push(self.ask(buffer, Service::DropMirror));
                    if on_host.contains(buffer) {
                        out.push(stmt);
                    }
                }
                _ => {
                    if is_opened {
                        self.adapt_to_devices(&mut stmt);
                    }
                    out.push(stmt);
                }
            }
        }
        out
    }

    /// Asks for the buffers that `stmt` uses on the host, where they are not `current` there already.
    fn bring_to_host(&mut self, stmt: &Stmt, used: Uses, current: &mut Uses, out: &mut Vec<Stmt>) {
        let mut mirrored: Vec<_> = used.into_iter().filter(|(buffer, _)| self.mirrors.contains_key(buffer)).collect();
        mirrored.sort_by_key(|(buffer, _)| buffer.id());
        for (buffer, write) in mirrored {
            let is_own = is_or_contains(stmt, |inner| is_free_of(inner, &buffer));
            let is_ready = current.get(&buffer).is_some_and(|is_only_copy| *is_only_copy || !write);
            if !is_own && !is_ready {
                out.push(self.ask(&buffer, Service::UseOnHost { write }));
                current.insert(buffer, write);
            }
        }
    }

    fn allocate(&mut self, allocation: &Allocation, on_host: bool, out: &mut Vec<Stmt>) {
        let Allocation { buffer, ty, extents, .. } = allocation;
        let mut args = extents.clone();
        if on_host {
            out.push(Stmt::Allocate(allocation.clone()));
            args.insert(0, Expr::var(Type::HANDLE, buffer));
        }
        let service = Service::Mirror { label: buffer.name().to_owned(), ty: *ty, rank: extents.len(), on_host };
        out.extend(self.open(buffer, service, args));
    }

    /// Passes mirrors to a request, and keeps the lists inside any other statement coherent.
    fn adapt_to_devices(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::Request(request) => {
                for arg in &mut request.args {
                    if let Some(mirror) = arg.as_var().and_then(|buffer| self.mirrors.get(buffer)) {
                        *arg = Expr::var(Type::HANDLE, mirror);
                    }
                }
            }
            Stmt::For(nest)
                if nest.kind == LoopKind::Parallel
                    && let Some(buffer) = self.moving_shared_buffer(&nest.body) =>
            {
                let explanation = Explanation::new(
                    format!("each of its tasks would move all of {buffer} between the host and a device"),
                    format!("compute {buffer} and its consumers on the same side"),
                );
                self.cx.remarks.add_at_directive(RemarkKind::NotParallel, &nest.var, explanation);
                nest.kind = LoopKind::Serial;
            }
            _ => {}
        }
        for inner in stmt.bodies_mut() {
            *inner = deep(|| self.list(std::mem::take(inner)));
        }
    }
}

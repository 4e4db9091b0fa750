//! Gives each buffer that a device touches a mirror, and says before each stretch of host code which of them it uses.
//! The caller then copies only what is stale. A buffer that the host never touches gets no memory there.

use kallitype_ir::{
    Allocation, DeviceApi, Expr, ExprSet, LoopKind, RemarkKind, Request, Service, Stmt, Symbol, Type, deep,
};
use rustc_hash::FxHashMap;

use super::uses::{Uses, add_own_uses, add_uses};
use crate::context::Context;
use crate::remarks::Explanation;
use crate::walk::{any_stmt, is_free_of};

struct Keeper<'a> {
    cx: &'a mut Context,
    /// For each buffer that a device touches, the variable that holds its mirror, once that has been opened.
    mirrors: FxHashMap<Symbol, Symbol>,
}

pub fn keep_coherent(cx: &mut Context, body: &mut Vec<Stmt>) {
    let mut keeper = Keeper { cx, mirrors: FxHashMap::default() };
    let (host, devices) = keeper.uses_by_side(body);
    let touched = devices.into_values().flat_map(Uses::into_keys);
    // An argument with no mirror is brought to the host, so an input of which only the shape is used gets one too.
    let inputs = keeper.cx.module.buffers.iter().filter(|buffer| !buffer.is_output).map(|buffer| buffer.symbol.clone());
    let off_host = inputs.filter(|input| !host.contains_key(input));
    keeper.mirrors = touched.chain(off_host).map(|buffer| (buffer.clone(), buffer)).collect();
    let mut whole = Vec::new();
    for buffer in 0..keeper.cx.module.buffers.len() {
        let symbol = keeper.cx.module.buffers[buffer].symbol.clone();
        let overwritten = keeper.cx.funcs.owner_of(&symbol).is_some_and(|func| func.writes_every_element);
        let dims = &keeper.cx.module.buffers[buffer].dims;
        let is_read = |dim: &usize| keeper.cx.strides_used_as_values.contains(&dims[*dim].stride);
        let fixed_strides = (0..dims.len()).filter(is_read).collect();
        let service =
            Service::MirrorArgument { buffer, overwritten, on_host: host.contains_key(&symbol), fixed_strides };
        whole.extend(keeper.open(&symbol, service, Vec::new()));
    }
    whole.extend(keeper.list(std::mem::take(body)));
    *body = whole;
}

impl Keeper<'_> {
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

    /// The device on which a request works, if any, and the buffers that it touches.
    fn requested(&self, stmt: &Stmt) -> (Option<DeviceApi>, Vec<(Symbol, bool)>) {
        let (Stmt::Request(request), module) = (stmt, &self.cx.module) else { return Default::default() };
        let service = &module.services[request.service.0 as usize];
        if let Service::Launch { forms } = service {
            let kernel = &module.kernels[forms[0]];
            return (Some(kernel.api), kernel.buffers.iter().map(|it| (it.symbol.clone(), it.written)).collect());
        }
        let handles = request.args.iter().filter(|arg| arg.ty() == Type::HANDLE).filter_map(Expr::as_var);
        let buffers = handles.filter(|handle| module.scalars.iter().all(|scalar| scalar.symbol != **handle));
        (service.device(), buffers.cloned().zip(service.arrays().iter().map(|array| array.written)).collect())
    }

    /// Adds what one statement does on the host.
    fn add_host_uses(&self, stmt: &Stmt, seen: &mut ExprSet, found: &mut Uses) {
        add_own_uses(stmt, seen, found);
        if let (None, buffers) = self.requested(stmt) {
            add_uses(found, buffers);
        }
    }

    /// What `body` does on the host, and on each device.
    fn uses_by_side(&self, body: &[Stmt]) -> (Uses, FxHashMap<DeviceApi, Uses>) {
        let (mut seen, mut host, mut devices) = (ExprSet::default(), Uses::default(), FxHashMap::<_, Uses>::default());
        Stmt::visit_all(body, &mut |stmt| {
            self.add_host_uses(stmt, &mut seen, &mut host);
            if let (Some(api), buffers) = self.requested(stmt) {
                add_uses(devices.entry(api).or_default(), buffers);
            }
        });
        (host, devices)
    }

    /// A buffer from outside `body` that is written in it and also moves between sides, as tasks must not do at once.
    fn moving_shared_buffer(&self, body: &[Stmt]) -> Option<Symbol> {
        let (host, devices) = self.uses_by_side(body);
        let moves = |buffer: &&Symbol| {
            let writes: Vec<_> = devices.values().chain([&host]).filter_map(|side| side.get(*buffer)).collect();
            writes.len() > 1 && writes.contains(&&true) && !any_stmt(body, |stmt| is_free_of(stmt, buffer))
        };
        self.mirrors.keys().filter(moves).min_by_key(|buffer| buffer.id()).cloned()
    }

    fn list(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let sides: Vec<_> = body.iter().map(|stmt| self.uses_by_side(std::slice::from_ref(stmt))).collect();
        // The buffers known to be current on the host, each with whether they are stale everywhere else.
        let mut current = Uses::default();
        let mut out = Vec::new();
        let mut on_host = Uses::default();
        for (host, _) in sides.iter() {
            on_host.extend(host.clone());
        }
        for (mut stmt, (mut host, devices)) in body.into_iter().zip(sides) {
            if !devices.is_empty() {
                host.clear();
                self.add_host_uses(&stmt, &mut ExprSet::default(), &mut host);
            }
            let mut needed: Vec<_> = host.into_iter().filter(|(buffer, _)| self.mirrors.contains_key(buffer)).collect();
            needed.sort_by_key(|(buffer, _)| buffer.id());
            for (buffer, write) in needed {
                let is_own = Stmt::any(
                    std::slice::from_ref(&stmt),
                    &mut |stmt| matches!(stmt, Stmt::Free(own) if *own == buffer),
                );
                if !is_own && current.get(&buffer).is_none_or(|alone| write && !alone) {
                    out.push(self.ask(&buffer, Service::UseOnHost { write }));
                    current.insert(buffer, write);
                }
            }
            current.retain(|buffer, _| devices.values().all(|used| !used.contains_key(buffer)));
            let on_device = self.requested(&stmt).0.is_some();
            match &mut stmt {
                Stmt::Allocate(Allocation { buffer, ty, extents, .. }) if self.mirrors.contains_key(buffer) => {
                    let on_host = on_host.contains_key(buffer);
                    let service =
                        Service::Mirror { label: buffer.name().to_owned(), ty: *ty, rank: extents.len(), on_host };
                    let address = on_host.then(|| Expr::var(Type::HANDLE, buffer));
                    let mirror = self.open(buffer, service, address.into_iter().chain(extents.clone()).collect());
                    out.extend(on_host.then_some(stmt).into_iter().chain(mirror));
                    continue;
                }
                Stmt::Free(buffer) if self.mirrors.contains_key(buffer) => {
                    current.remove(buffer);
                    out.push(self.ask(buffer, Service::DropMirror));
                    if !on_host.contains_key(buffer) {
                        continue;
                    }
                }
                Stmt::Request(request) if on_device => {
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
            for inner in stmt.bodies_mut().filter(|_| !devices.is_empty()) {
                *inner = deep(|| self.list(std::mem::take(inner)));
            }
            out.push(stmt);
        }
        out
    }
}

//! A kernel cannot ask its caller for anything, so a check that fails in one leaves a note in a buffer, and skips
//! what it protects. The host reads the notes once the kernel is done.
//!
//! ```text
//! if bad { fail "{v}" }  rest
//! ```
//!
//! becomes
//!
//! ```text
//! if bad { notes[0] = 1;  notes[1] = v } else { rest }        and after the launch:    if notes[0] { fail "{notes[1]}" }
//! ```

use kallitype_ir::{
    Allocation, Expr, ExprSet, Memory, Op, Request, Result, Service, Stmt, Store, Symbol, Traits, Type, deep, error,
};
use rustc_hash::FxHashSet;

use super::buffers::freed_at;
use super::grid::ends_run;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{is_allocation_of, is_let, rename_buffer, visit_own_nodes};

/// Renames each later allocation of a buffer in a list that has a check, since skipping may put it inside an earlier one.
pub fn separate_allocations(cx: &mut Context, body: &mut [Stmt]) {
    let has_check = |stmt: &Stmt| stmt.bodies().any(|branch| fails(branch));
    let is_checked = body.iter().any(has_check);
    let mut seen = FxHashSet::default();
    for at in 0..body.len() {
        for inner in body[at].bodies_mut() {
            deep(|| separate_allocations(cx, inner));
        }
        let Stmt::Allocate(allocation) = &mut body[at] else { continue };
        if !is_checked || seen.insert(allocation.buffer.clone()) {
            continue;
        }
        let renamed = cx.symbols.fresh(allocation.buffer.name());
        let buffer = std::mem::replace(&mut allocation.buffer, renamed.clone());
        let end = freed_at(body, at, &buffer);
        rename_buffer(&mut body[at..end], &buffer, &renamed);
        body[end] = Stmt::Free(renamed);
    }
}

fn fails(branch: &[Stmt]) -> bool {
    matches!(branch.last(), Some(Stmt::Request(_)))
}

/// Moves what follows each check into the branch where it has passed.
pub fn skip_rest_on_failure(mut body: Vec<Stmt>) -> Vec<Stmt> {
    for at in (0..body.len()).rev() {
        let Stmt::If { condition, then, otherwise } = &body[at] else { continue };
        let fails_if_true = fails(then);
        if fails_if_true == fails(otherwise) {
            continue;
        }
        // What was read from memory may differ among threads, so may not decide whether they reach a barrier.
        let after_read = condition.has(Traits::READ) || body[..at].iter().any(is_let);
        let end =
            body[at + 1..].iter().position(|stmt| after_read && ends_run(stmt)).map_or(body.len(), |len| at + 1 + len);
        let allocated_before = |buffer: &Symbol| body[..at].iter().any(|stmt| is_allocation_of(stmt, buffer));
        let (frees, skipped): (Vec<_>, Vec<_>) = body[at + 1..end]
            .iter()
            .cloned()
            .partition(|stmt| matches!(stmt, Stmt::Free(buffer) if allocated_before(buffer)));
        body.splice(at + 1..end, frees);
        if let Stmt::If { then, otherwise, .. } = &mut body[at] {
            let passed = if fails_if_true { otherwise } else { then };
            passed.extend(skipped);
        }
    }
    body
}

/// Refuses what only the host can do.
pub fn refuse_host_work(cx: &Context, label: &str, body: &[Stmt]) -> Result<()> {
    let mut work = None;
    let mut seen = ExprSet::default();
    Stmt::visit_all(body, &mut |stmt| match stmt {
        Stmt::Request(request) => match cx.service_of(request) {
            Service::Fail { .. } => {}
            Service::Print { .. } => work = Some("print".to_owned()),
            Service::Save { .. } => work = Some("write a file for debug_to_file".to_owned()),
            _ => work = Some("trace, memoize, run asynchronously or call an extern stage".to_owned()),
        },
        _ => visit_own_nodes(stmt, &mut seen, |node| {
            if let Op::Extern(function) = node.op() {
                work = Some(format!("call the C function {}", function.name));
            }
            true
        }),
    });
    match work {
        Some(work) => {
            Err(error!(Schedule, "{label} runs on a GPU, which cannot {work}; compute that part on the host"))
        }
        None => Ok(()),
    }
}

/// The notes of one kernel: for each check a flag, and then the 32-bit words of the values that its message shows.
pub struct Notes {
    buffer: Symbol,
    len: i64,
    reports: Vec<Stmt>,
}

impl Notes {
    /// Replaces the requests of a kernel's body.
    pub fn take(cx: &mut Context, body: &mut [Stmt]) -> Self {
        let mut notes = Self { buffer: cx.symbols.fresh("failures"), len: 0, reports: Vec::new() };
        Stmt::edit_all(body, &mut |stmt| {
            if let Stmt::Request(request) = stmt {
                *stmt = Stmt::when(Expr::bool(true), notes.add(request));
            }
        });
        notes
    }

    fn add(&mut self, request: &Request) -> Vec<Stmt> {
        let mut stores = Vec::new();
        let mut pass = |word: Expr| {
            let index = Expr::index(self.len);
            self.len += 1;
            stores.push(Stmt::Store(Store::plain(&self.buffer, vec![index.clone()], word)));
            Expr::new(Type::U32, Op::Element(self.buffer.clone()), [index])
        };
        let failed = Expr::binary(Op::Ne, &pass(Expr::int(Type::U32, 1)), &Expr::int(Type::U32, 0));
        let carry = |value: &Expr| {
            let plain = if value.ty().is_index() { Type::int(value.ty().bits) } else { value.ty() };
            let unsigned = Type::uint(value.ty().bits);
            let bits = Expr::new(unsigned, Op::Reinterpret, [value.cast(plain)]);
            let mut back = pass(bits.cast(Type::U32)).cast(unsigned);
            if unsigned.bits == 64 {
                let half = Expr::int(unsigned, 32);
                let high = pass(Expr::binary(Op::Shr, &bits, &half).cast(Type::U32)).cast(unsigned);
                back = Expr::binary(Op::Or, &back, &Expr::binary(Op::Shl, &high, &half));
            }
            Expr::new(plain, Op::Reinterpret, [back]).cast(value.ty())
        };
        let args = request.args.iter().map(carry).collect();
        self.reports.push(Stmt::when(failed, vec![Stmt::Request(Request { args, ..request.clone() })]));
        stores
    }

    /// The launch, with the host's part before and after it.
    pub fn around(self, cx: &mut Context, launch: Vec<Stmt>) -> Vec<Stmt> {
        if self.reports.is_empty() {
            return launch;
        }
        let var = cx.symbols.fresh("word");
        let end = Expr::index(self.len);
        let clear = Stmt::Store(Store::plain(&self.buffer, vec![index_var(&var)], Expr::int(Type::U32, 0)));
        let before = [
            Stmt::Allocate(Allocation {
                buffer: self.buffer.clone(),
                ty: Type::U32,
                extents: vec![end.clone()],
                memory: Memory::Heap,
            }),
            Stmt::serial(&var, &Expr::index(0), &end, vec![clear]),
        ];
        before.into_iter().chain(launch).chain(self.reports).chain([Stmt::Free(self.buffer)]).collect()
    }
}

//! Moves scalar arithmetic out of the loops that it does not depend on, and spells linear forms as plain arithmetic.
//!
//! Every operation is total, so computing one early is always safe. Back ends then need no such pass, and bounds are
//! computed once on the host and not in every task and GPU thread.
//!
//! ```text
//! for y in 0..h { for x in 0..w { out[x + y * stride] = gain * 2 } }
//! ```
//!
//! becomes
//!
//! ```text
//! let t = gain * 2
//! for y in 0..h { let row = y * stride;  for x in 0..w { out[row + x] = t } }
//! ```

use kallitype_arith::Linear;
use kallitype_ir::{
    DeviceApi, Expr, ExprMap, Loop, LoopKind, Op, Result, Stmt, Symbol, Symbols, Traits, Type, deep, interrupt,
};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::walk::{map_own_exprs, variables_bound_by};

/// Each takes a register. A sum that is compared with more constants, as under an unrolled mask, is computed in the loop.
const MOST_HOISTED_BOUNDS: usize = 4;

pub fn hoist_invariants(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let mut hoister = Hoister {
        symbols: &mut cx.symbols,
        scopes: Vec::new(),
        binding_depths: FxHashMap::default(),
        least_depths: ExprMap::default(),
        is_in_shader: false,
    };
    *body = hoister.rebuild_list(std::mem::take(body), None);
    Ok(())
}

struct Hoister<'a> {
    symbols: &'a mut Symbols,
    /// The lists around the statement at hand, outermost first. A *depth* is a position here.
    scopes: Vec<Scope>,
    /// The depth at which each variable is bound. That of an argument is zero.
    binding_depths: FxHashMap<Symbol, usize>,
    /// The least depth at which all the variables of an expression are bound.
    least_depths: ExprMap<usize>,
    /// Whether the statement at hand is in a kernel that a driver compiles from source.
    is_in_shader: bool,
}

/// A list of statements that is being rebuilt.
#[derive(Default)]
struct Scope {
    statements: Vec<Stmt>,
    is_loop_body: bool,
    /// What expressions become when they are computed in this list.
    rewritten: ExprMap<Expr>,
    /// The variables that hold expressions for the loops inside this list.
    hoisted: ExprMap<Expr>,
    /// How many constants each sum has been compared with.
    comparisons: ExprMap<usize>,
    /// The keys of `least_depths` that lose their meaning when this list ends.
    expiring: Vec<Expr>,
}

impl Hoister<'_> {
    fn rebuild_list(&mut self, body: Vec<Stmt>, loop_var: Option<&Symbol>) -> Vec<Stmt> {
        let depth = self.scopes.len();
        self.scopes.push(Scope { is_loop_body: loop_var.is_some(), ..Scope::default() });
        if let Some(var) = loop_var {
            self.binding_depths.insert(var.clone(), depth);
        }
        for mut stmt in body {
            if interrupt::check().is_err() {
                break;
            }
            self.rebuild_statement(&mut stmt, depth);
            self.scopes[depth].statements.push(stmt);
        }
        let scope = self.scopes.pop().unwrap_or_default();
        for expr in &scope.expiring {
            self.least_depths.remove(expr);
        }
        scope.statements
    }

    fn rebuild_statement(&mut self, stmt: &mut Stmt, depth: usize) {
        map_own_exprs(stmt, |expr| self.hoist(expr, depth));
        let loop_var = if let Stmt::For(nest) = stmt { Some(nest.var.clone()) } else { None };
        let was_in_shader = self.is_in_shader;
        if let Stmt::For(Loop { kind: LoopKind::GpuBlock(api, _), .. }) = stmt {
            self.is_in_shader = *api != DeviceApi::Cuda;
        }
        for inner in stmt.bodies_mut() {
            *inner = deep(|| self.rebuild_list(std::mem::take(inner), loop_var.as_ref()));
        }
        self.is_in_shader = was_in_shader;
        for var in variables_bound_by(stmt) {
            self.binding_depths.insert(var.clone(), depth);
        }
        if let Stmt::Allocate(allocation) = stmt {
            self.binding_depths.insert(allocation.buffer.clone(), depth);
        }
    }

    /// `expr`, rewritten for use at `use_depth`.
    fn hoist(&mut self, expr: &Expr, use_depth: usize) -> Expr {
        if expr.args().is_empty() {
            return expr.clone();
        }
        if !expr.has(Traits::READ) {
            let least = self.least_depth(expr);
            if let Some(var) = self.scopes[least..=use_depth].iter().find_map(|scope| scope.hoisted.get(expr)) {
                return var.clone();
            }
        }
        let depth = if self.leaves_constant(expr) { use_depth } else { self.best_depth(expr, use_depth) };
        let value = self.compute_at(expr, depth);
        if depth == use_depth || value.args().is_empty() {
            return value;
        }
        let symbol = self.symbols.fresh("t");
        let var = Expr::var(expr.ty(), &symbol);
        self.scopes[depth].statements.push(Stmt::Let(symbol, value));
        self.scopes[depth].hoisted.insert(expr.clone(), var.clone());
        var
    }

    /// Offsets that differ by constants would each hold a register through the loop. With some hundreds of those,
    /// NVIDIA's compiler for Vulkan has mixed them up.
    fn leaves_constant(&self, expr: &Expr) -> bool {
        let is_sum = matches!(expr.op(), Op::Linear { .. });
        self.is_in_shader && is_sum && expr.ty() == Type::OFFSET && Linear::of(expr).constant != 0
    }

    fn least_depth(&mut self, expr: &Expr) -> usize {
        if let Some(symbol) = expr.as_var() {
            return self.binding_depths.get(symbol).copied().unwrap_or(0);
        }
        if expr.newest() == 0 {
            return 0;
        }
        if let Some(depth) = self.least_depths.get(expr) {
            return *depth;
        }
        let depth = deep(|| expr.args().iter().map(|arg| self.least_depth(arg)).max().unwrap_or(0));
        self.least_depths.insert(expr.clone(), depth);
        self.scopes[depth].expiring.push(expr.clone());
        depth
    }

    /// Where to compute `expr` for use at `use_depth`: just outside the loops that it does not depend on.
    fn best_depth(&mut self, expr: &Expr, use_depth: usize) -> usize {
        if expr.has(Traits::READ) || expr.ty().is_vector() {
            return use_depth;
        }
        (self.least_depth(expr)..use_depth).find(|depth| self.scopes[depth + 1].is_loop_body).unwrap_or(use_depth)
    }

    /// `expr` with its outermost operation at `depth`, and its operands hoisted further where they can be.
    fn compute_at(&mut self, expr: &Expr, depth: usize) -> Expr {
        if let Some(rewritten) = self.scopes[depth].rewritten.get(expr) {
            return rewritten.clone();
        }
        let rewritten = deep(|| match expr.parts() {
            (Op::Promise, [value, ..]) => self.hoist(value, depth),
            (Op::Linear { .. }, _) => self.spell_sum(&Linear::of(expr), expr.ty(), depth),
            // Gathers whose offsets differ only by a constant can share their loads, if that constant stays in sight.
            (Op::Broadcast, [offset]) if offset.ty() == Type::OFFSET && Linear::of(offset).constant != 0 => {
                expr.with_args([self.compute_at(offset, depth)])
            }
            (Op::Le | Op::Eq, [left, right]) if matches!(left.op(), Op::Linear { .. }) && right.is_const() => {
                // With all that is invariant on one side, only the comparison is left in the loop.
                let difference = Linear::difference(left, right);
                let (mut varying, mut invariant) = difference.split(|atom, _| self.stays_at(atom, depth));
                let terms = Linear { constant: 0, ..difference.clone() };
                let count = self.scopes[depth].comparisons.entry(terms.to_expr(left.ty())).or_default();
                *count += 1;
                if *count > MOST_HOISTED_BOUNDS {
                    (varying, invariant) = (terms, Linear { terms: Default::default(), ..difference });
                }
                let varying = self.hoist(&varying.to_expr(left.ty()), depth);
                let invariant = self.hoist(&invariant.times(-1).to_expr(left.ty()), depth);
                expr.with_args([varying, invariant])
            }
            (_, args) => expr.with_args(args.iter().map(|arg| self.hoist(arg, depth))),
        });
        self.scopes[depth].rewritten.insert(expr.clone(), rewritten.clone());
        rewritten
    }

    fn stays_at(&mut self, expr: &Expr, depth: usize) -> bool {
        self.best_depth(expr, depth) == depth
    }

    /// A linear form as sums and products, grouped so that its invariant terms are hoisted as one.
    fn spell_sum(&mut self, form: &Linear, ty: Type, depth: usize) -> Expr {
        // The constant goes last, where an address can absorb it and neighbouring taps share the rest.
        if form.constant != 0 {
            let terms = self.hoist(&Linear { constant: 0, ..form.clone() }.to_expr(ty), depth);
            return Expr::binary(Op::Add, &terms, &Expr::int(ty, form.constant));
        }
        let (mut spelt_here, mut hoisted) = form.split(|atom, _| self.stays_at(atom, depth));
        if spelt_here.terms.is_empty() {
            std::mem::swap(&mut spelt_here, &mut hoisted);
        }
        // With the positive terms first, the others are subtractions.
        spelt_here.terms.sort_by_key(|(_, coefficient)| *coefficient < 0);
        let mut sum = if hoisted.terms.is_empty() { None } else { Some(self.hoist(&hoisted.to_expr(ty), depth)) };
        for (atom, coefficient) in &spelt_here.terms {
            let atom = self.hoist(atom, depth);
            let times = |factor: i64| {
                if factor == 1 { atom.clone() } else { Expr::binary(Op::Mul, &atom, &Expr::int(ty, factor)) }
            };
            sum = Some(match sum {
                Some(sum) if *coefficient < 0 => Expr::binary(Op::Sub, &sum, &times(coefficient.saturating_neg())),
                Some(sum) => Expr::binary(Op::Add, &sum, &times(*coefficient)),
                None => times(*coefficient),
            });
        }
        sum.unwrap_or(Expr::int(ty, 0))
    }
}

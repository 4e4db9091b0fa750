//! Turns a kernel's block and thread loops into conditions on their ids, in such a way that every thread of a block
//! reaches every barrier and shuffle.
//!
//! ```text
//! gpu_thread t in 0..n { a;  barrier;  b }    becomes    if t < n { a }  barrier;  if t < n { b }
//! ```

use kallitype_arith::Simplifier;
use kallitype_ir::{DeviceApi, Expr, Interval, Loop, Op, Result, Stmt, Symbol, Traits, deep, error};

use super::grid::Grid;
use crate::exprs::{index_var, loop_range};
use crate::walk::{any_stmt, is_collective, is_gpu_loop, is_let, is_or_contains};

struct Guards<'a> {
    arith: &'a mut Simplifier,
    grid: &'a Grid,
    /// The variables that hold what was read from memory.
    loaded: Vec<Symbol>,
}

pub fn loops_to_guards(arith: &mut Simplifier, grid: &Grid, body: Vec<Stmt>) -> Result<Vec<Stmt>> {
    Guards { arith, grid, loaded: Vec::new() }.list(body)
}

fn has_collective(stmt: &Stmt) -> bool {
    is_or_contains(stmt, is_collective)
}

fn below(var: &Symbol, end: &Expr) -> Expr {
    Expr::binary(Op::Lt, &index_var(var), end)
}

impl Guards<'_> {
    fn list(&mut self, body: Vec<Stmt>) -> Result<Vec<Stmt>> {
        let mut out = Vec::new();
        for mut stmt in body {
            for inner in stmt.bodies_mut() {
                *inner = deep(|| self.list(std::mem::take(inner)))?;
            }
            let is_grid_loop = is_gpu_loop(&stmt);
            let waits = has_collective(&stmt);
            match stmt {
                Stmt::For(nest) if is_grid_loop => {
                    self.branch(below(&nest.var, &nest.end), nest.body, Vec::new(), waits, &mut out)?
                }
                Stmt::For(nest) if waits => out.push(self.run_in_lockstep(nest)?),
                Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise, waits, &mut out)?,
                Stmt::Let(ref symbol, _) => {
                    self.loaded.push(symbol.clone());
                    out.push(stmt);
                }
                other => out.push(other),
            }
        }
        Ok(out)
    }

    fn depends_on_thread(&self, expr: &Expr) -> bool {
        self.grid.threads.ids.iter().any(|id| expr.mentions(id))
    }

    fn depends_on_memory(&self, expr: &Expr) -> bool {
        expr.has(Traits::READ) || self.loaded.iter().any(|symbol| expr.mentions(symbol))
    }

    fn refusal<T>(&self) -> Result<T> {
        Err(error!(
            Schedule,
            "threads of {} must wait for one another in code that only some of them run, depending on data; compute \
             the stages that they share outside all thread loops",
            self.grid.label
        ))
    }

    fn branch(
        &mut self,
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
        waits: bool,
        out: &mut Vec<Stmt>,
    ) -> Result<()> {
        let is_uniform = || !self.depends_on_thread(&condition) && !self.depends_on_memory(&condition);
        // PoCL miscompiles some barriers in a branch, even one that the whole block takes.
        let binds = |body: &[Stmt]| any_stmt(body, is_let);
        let may_branch = || self.grid.api != DeviceApi::OpenCl || binds(&then) || binds(&otherwise);
        if !waits || is_uniform() && may_branch() {
            out.push(Stmt::If { condition, then, otherwise });
        } else if condition.has(Traits::READ) {
            return self.refusal();
        } else {
            out.extend(self.between_barriers(&condition, then)?);
            out.extend(self.between_barriers(&Expr::unary(Op::Not, &condition), otherwise)?);
        }
        Ok(())
    }

    /// Makes all of `body` but its barriers and shuffles depend on `condition`.
    fn between_barriers(&mut self, condition: &Expr, body: Vec<Stmt>) -> Result<Vec<Stmt>> {
        let mut out = Vec::new();
        for mut stmt in body {
            match (&mut stmt, out.last_mut()) {
                (Stmt::Let(..), _) => return self.refusal(),
                (Stmt::Allocate(_) | Stmt::Free(_), _) => out.push(stmt),
                (inner, _) if has_collective(inner) => {
                    for body in inner.bodies_mut() {
                        *body = deep(|| self.between_barriers(condition, std::mem::take(body)))?;
                    }
                    out.push(stmt);
                }
                (_, Some(Stmt::If { condition: last, then, .. })) if last == condition => then.push(stmt),
                _ => out.push(Stmt::when(condition.clone(), vec![stmt])),
            }
        }
        Ok(out)
    }

    /// Makes all threads run a loop for as long as any of them needs to.
    fn run_in_lockstep(&mut self, mut nest: Loop) -> Result<Stmt> {
        if self.depends_on_memory(&nest.begin) || self.depends_on_memory(&nest.end) {
            return self.refusal();
        }
        if self.depends_on_thread(&nest.begin) || self.depends_on_thread(&nest.end) {
            let started = Expr::unary(Op::Not, &below(&nest.var, &nest.begin));
            nest.body =
                self.between_barriers(&Expr::binary(Op::And, &started, &below(&nest.var, &nest.end)), nest.body)?;
            let threads = self.grid.threads.ids.iter().zip(&self.grid.threads.extents);
            let scope: Vec<_> = threads.map(|(id, end)| (id.clone(), loop_range(&Expr::index(0), end))).collect();
            let all = self.arith.widen(&Interval { min: nest.begin, max: nest.end }, &scope);
            nest.begin = all.min;
            nest.end = all.max;
        }
        Ok(Stmt::For(nest))
    }
}

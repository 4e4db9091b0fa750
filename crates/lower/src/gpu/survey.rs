//! Finds the greatest value of an extent by trying each block on the host, where interval analysis would lose too much.
//!
//! The two ends of a resampled tile move together, but through float rounding, so their difference cannot be
//! simplified. Bounding each end by itself would size every tile for the whole image.
//!
//! ```text
//! gpu_block b in 0..n { allocate f[int(s * (8 * b + 7)) - int(s * 8 * b) + 6] }
//! ```
//!
//! becomes
//!
//! ```text
//! for b in 0..n { most = max(most, int(s * (8 * b + 7)) - int(s * 8 * b) + 6) }
//! gpu_block b in 0..n { allocate f[most] }
//! ```

use kallitype_arith::{Direction, direction, offset};
use kallitype_ir::{Expr, Interval, Op, Stmt, Symbol, Type};

use super::buffers::{PrivateArray, with_allocations};
use crate::context::Context;
use crate::exprs::index_var;

/// The bounds that one kernel needs.
pub struct Survey {
    /// Variables for the results. They are made in advance, since the host's must be older than the kernel's.
    spare: Vec<Symbol>,
    /// Each extent that has been surveyed, with its result.
    done: Vec<(Expr, Symbol)>,
    /// What the host runs before the launch.
    pub body: Vec<Stmt>,
}

impl Survey {
    pub fn new(cx: &mut Context, kernel: &[Stmt]) -> Self {
        let mut count = 0;
        Stmt::visit_all(kernel, &mut |stmt| match stmt {
            Stmt::Allocate(allocation) => count += allocation.extents.len(),
            Stmt::For(_) => count += 1,
            _ => {}
        });
        Self { spare: (0..count).map(|_| cx.symbols.fresh("most")).collect(), done: Vec::new(), body: Vec::new() }
    }

    /// A bound on `extent` that the host can work out. `loops` are those around it, outermost first, and the first
    /// `shared_loops` of them are outside the threads. Trying each thread too would take as long as the kernel.
    pub fn upper_bound(
        &mut self,
        cx: &mut Context,
        extent: &Expr,
        loops: &[(Symbol, Interval)],
        shared_loops: usize,
    ) -> Expr {
        let mut bound = cx.arith.bounds(extent, &[]).max;
        let mut tried: Vec<(Symbol, Interval)> = Vec::new();
        for (depth, (var, range)) in loops.iter().enumerate().rev() {
            let scope = &loops[depth..=depth];
            for (_, inner) in &mut tried {
                *inner = cx.arith.widen(inner, scope);
            }
            if depth < shared_loops && direction(&bound, var) == Direction::Unknown {
                tried.push((var.clone(), range.clone()));
            } else {
                bound = cx.arith.bounds(&bound, scope).max;
            }
        }
        if tried.is_empty() { bound } else { index_var(&self.greatest(cx, bound, &tried)) }
    }

    /// A variable for the greatest of `value` over `loops`, which are innermost first.
    fn greatest(&mut self, cx: &mut Context, value: Expr, loops: &[(Symbol, Interval)]) -> Symbol {
        let ends = loops.iter().flat_map(|(_, range)| [range.min.clone(), range.max.clone()]);
        let key = Expr::new(Type::INDEX, Op::Bundle, ends.chain([value.clone()]));
        if let Some((_, result)) = self.done.iter().find(|(other, _)| *other == key) {
            return result.clone();
        }
        // Inner variables must be the newer.
        let mut counters: Vec<Symbol> = loops.iter().map(|(var, _)| cx.symbols.fresh(var.name())).collect();
        counters.reverse();
        let renamed: Vec<_> =
            loops.iter().zip(&counters).map(|((var, _), new)| (var.clone(), index_var(new))).collect();
        let value = cx.arith.substitute(&value, &renamed);
        let value = cx.arith.min(&value, &Expr::index(i32::MAX.into()));

        let most = PrivateArray::new(cx, "most", Type::I32, &[]);
        let mut trials = vec![most.write(Expr::binary(Op::Max, &most.read(), &value.cast(Type::I32)))];
        for ((_, range), counter) in loops.iter().zip(&counters) {
            trials = vec![Stmt::serial(counter, &range.min, &offset(&range.max, 1), trials)];
        }
        let result = self.spare.pop().expect("there is one for each extent");
        trials.insert(0, most.write(Expr::int(Type::I32, 0)));
        trials.push(Stmt::Let(result.clone(), most.read().cast(Type::INDEX)));
        self.body.extend(with_allocations(vec![most.allocation], trials));
        self.done.push((key, result.clone()));
        result
    }
}

//! Folds storage: keeps only the window of a Func that is live at once, in a circular buffer.
//!
//! A Func that slides down an image would otherwise leave a trail of dead rows, and fall out of the cache.
//!
//! ```text
//! allocate f[w, h + 2];  ... f[x, y + 2] ...    becomes    allocate f[w, 4];  ... f[x, (y + 2) % 4] ...
//! ```

use kallitype_ir::{Expr, Fault, Result, Stmt, Symbol};
use kallitype_lang::plan::StorageDim;

use super::builder::{Builder, Storage, Unfolded};
use super::built::{Built, Executed};
use crate::exprs::extent;
use crate::failure::Failure;
use crate::prepare::SourceId;
use crate::remarks::Explanation;
use crate::walk::{any_stmt, is_vector_loop};

/// A greater bound on a window comes from the range of a type, and could be more than the whole Func.
const LONGEST_FOLD: i64 = 1 << 14;

/// What one production of a Func keeps live.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Window {
    func: SourceId,
    production: usize,
    sliding_dim: Option<usize>,
}

impl Builder<'_> {
    /// Folds the Funcs of which one window is live throughout the level that is ending. That runs `bodies`.
    pub(super) fn fold_windows(&mut self, bodies: &[Vec<Stmt>], built: &mut Built) -> Result<()> {
        let mut windows = Vec::new();
        for (func, storage) in &self.storage {
            for (position, production) in storage.productions.iter().enumerate() {
                if production.window_depth == self.loops.len() && production.folds.is_none() {
                    let sliding_dim = production.slides.last().and_then(|slide| slide.dim);
                    windows.push(Window { func: *func, production: position, sliding_dim });
                }
            }
        }
        windows.sort_unstable();
        let any_slides = windows.iter().any(|window| window.sliding_dim.is_some());
        let has_vectors = any_slides && bodies.iter().any(|body| any_stmt(body, is_vector_loop));
        for window in windows {
            let folds = self.folds_for(&window, &built.executed, has_vectors, &mut built.body)?;
            if let Some(storage) = self.storage.get_mut(&window.func) {
                storage.productions[window.production].folds = Some(folds);
            }
        }
        Ok(())
    }

    /// For each dimension, a size of circular buffer that suits every place where the Func is computed.
    pub(super) fn common_folds(&mut self, func: SourceId, storage: &Storage) -> Vec<Option<Expr>> {
        let mut common = Vec::new();
        for dim in 0..self.plan.funcs[func].args.len() {
            let factors: Option<Vec<Expr>> =
                storage.productions.iter().map(|production| production.folds.as_ref()?[dim].clone()).collect();
            common.push(factors.and_then(|factors| factors.into_iter().reduce(|a, b| self.cx.arith.max(&a, &b))));
        }
        common
    }

    /// Chooses or checks the fold of each dimension, given all that runs while one window is live.
    fn folds_for(
        &mut self,
        window: &Window,
        executed: &[Executed],
        has_vectors: bool,
        checks: &mut Vec<Stmt>,
    ) -> Result<Vec<Option<Expr>>> {
        let Window { func, sliding_dim, production } = *window;
        let dims = &self.plan.funcs[func].storage;
        let mut folds = vec![None; dims.len()];
        let trail = self.storage[&func].productions[production].trail.clone();
        if sliding_dim.is_none() && trail.is_none() && dims.iter().all(|stored| stored.fold.is_none()) {
            return Ok(folds);
        }
        let Some(live) = self.touched(func, executed)? else { return Ok(folds) };
        for (position, stored) in dims.iter().enumerate() {
            let trail = trail.as_ref().filter(|(dim, _)| *dim == stored.dim).map(|(_, slices)| slices);
            let most_slices =
                trail.and_then(|slices| self.cx.arith.constant_max(slices)).filter(|most| *most <= LONGEST_FOLD);
            let needed = most_slices.map_or_else(|| extent(&live[stored.dim]), Expr::index);
            let factor = match &stored.fold {
                Some(asked) => Ok(self.checked_factor(func, stored, asked, &needed, checks)),
                None if (sliding_dim == Some(stored.dim) || most_slices.is_some()) && stored.bound.is_none() => {
                    self.automatic_factor(&self.plan.funcs[func].args[stored.dim], &needed, position == 0, has_vectors)
                }
                None => continue,
            };
            match (factor, self.storage.get_mut(&func)) {
                (Ok(factor), _) => folds[stored.dim] = Some(factor),
                (Err(explanation), Some(storage)) => storage.unfolded = Some(Unfolded { dim: stored.dim, explanation }),
                (Err(_), None) => {}
            }
        }
        Ok(folds)
    }

    /// The factor that `fold_storage` asks for, with a check that it has room for what is `needed`.
    fn checked_factor(
        &mut self,
        func: SourceId,
        stored: &StorageDim,
        asked: &Expr,
        needed: &Expr,
        checks: &mut Vec<Stmt>,
    ) -> Expr {
        let planned = &self.plan.funcs[func];
        let location = stored.location.as_ref();
        let what = format!("the fold_storage factor of {} of {}", planned.args[stored.dim], planned.symbol);
        let mut factor = self.positive(asked, &what, location, checks);
        // The first iteration fills the windows of a whole chain at once, which takes more room.
        let feeds_sliding_func = self.storage.iter().any(|(other, storage)| *other > func && storage.slides());
        if feeds_sliding_func && let Some(most) = self.cx.arith.constant_max(needed) {
            factor = self.cx.arith.max(&factor, &Expr::index(most));
        }
        let parts = [&format!("{what} is "), ", but ", " are needed at once. Use a larger factor"];
        let fits = self.cx.arith.le(needed, &factor);
        let failure = Failure::of_schedule(Fault::FoldTooSmall, &parts, &[&factor, needed], location);
        checks.extend(self.ensure(fits, failure));
        factor
    }

    /// The factor for the dimension `var`, which a Func slides along.
    fn automatic_factor(
        &mut self,
        var: &Symbol,
        needed: &Expr,
        is_innermost: bool,
        has_vectors: bool,
    ) -> Result<Expr, Explanation> {
        if is_innermost && has_vectors {
            return Err(Explanation::new(
                format!(
                    "it slides along {var}, its innermost dimension, where a fold would turn vector loads into gathers"
                ),
                "slide it along an outer dimension, or store it inside a split of that loop",
            ));
        }
        let Some(most) = self.cx.arith.constant_max(needed).filter(|most| (1..=LONGEST_FOLD).contains(most)) else {
            return Err(Explanation::new(
                format!("no constant bounds how much of {var} is needed at once"),
                format!("give fold_storage({var}, n) a size that is enough, or give the parameters ranges"),
            ));
        };
        // A power of two makes the remainder a mask. In an outer dimension that is not worth much memory.
        let power = (most as u64).next_power_of_two() as i64;
        Ok(Expr::index(if is_innermost || 3 * power <= 4 * most { power } else { most }))
    }
}

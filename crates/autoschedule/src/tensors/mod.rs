//! Schedules, by rule, the kernels of tensor programs on CUDA, before the search starts.
//!
//! - **Products**: any sum of products of two matrices, with the work on single elements that comes after it.
//! - **Attention**: a product, a softmax of its rows and another product, in one pass.
//! - **Rows**: reductions along a row and whatever uses them, with the threads of a block along each row.
//!
//! Each is found by its structure. A kernel belongs to its *host*, the last Func in it, which has the block loops.

mod attention;
mod formulas;
mod fusion;
mod kernel;
mod products;
mod rows;
mod tiles;

use kallitype_ir::{DeviceApi, ErrorKind, Feature, Result};

use self::kernel::Kernel;
pub use self::kernel::Rules;
use crate::analysis::{Graph, NodeId};
use crate::user_schedule::UserSchedule;
use crate::writer::Writer;

/// Schedules the kernel that a Func is in, or restates it, and says whether it did.
type Rule = fn(&mut Kernel<'_>, &Graph, NodeId) -> Result<bool>;

impl Rules<'_> {
    /// Returns whether it changed the schedule. What it schedules then counts as the `user`'s.
    pub fn schedule_one_kernel(&self, graph: &Graph, user: &mut UserSchedule, writer: &mut Writer) -> Result<bool> {
        let is_exact = self.target.has(Feature::StrictFloat) || writer.guards_all_tails;
        if self.target.default_gpu_api() != Some(DeviceApi::Cuda) || is_exact {
            return Ok(false);
        }
        let target = self.target.on_cuda_card(self.machine.card.capability);
        let with_fragments =
            [attention::schedule as Rule, products::schedule].into_iter().filter(|_| self.has_fragments);
        for rule in with_fragments.chain([rows::schedule as Rule]) {
            for id in (0..graph.nodes.len()).filter(|id| formulas::is_reduction(graph, user, *id)) {
                let mut kernel = Kernel { rules: self, target: &target, user: user.clone(), writer: writer.clone() };
                // The directives know best which forms they take. Any other is left to the search.
                match rule(&mut kernel, graph, id) {
                    Ok(true) => {
                        (*user, *writer) = (kernel.user, kernel.writer);
                        return Ok(true);
                    }
                    Err(error) if error.kind != ErrorKind::Schedule => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(false)
    }
}

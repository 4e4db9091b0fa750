//! Schedules, by rule, the kernels of tensor programs, before the search starts.
//!
//! - **Products**: any sum of products of two matrices, with the work on single elements that comes after it.
//! - **Attention**: a product, a softmax of its rows and another product, in one pass.
//! - **Streams**: any reduction of the rows of a product that is too large to store.
//! - **Copies**: a factor of a product, in a layout that is faster to fetch.
//! - **Rows**: reductions along a row and whatever uses them, with the threads of a block along each row.
//! - **Columns**: reductions down long columns, in strips.
//!
//! Those are for CUDA, and [`processor`] has the rules for the host. Each kernel is found by its structure, and belongs
//! to its *host*, the last Func in it, which has the outer loops.

mod attention;
mod chains;
mod columns;
mod contraction;
mod copies;
mod formulas;
mod fusion;
mod kernel;
mod processor;
mod products;
mod recompute;
mod rows;
mod streams;
mod tiles;

use kallitype_ir::{DeviceApi, Feature, Result};

pub use self::kernel::Rules;
use self::kernel::{Kernel, KernelRule};
use crate::analysis::Graph;
use crate::options::Fragments;
use crate::user_schedule::UserSchedule;
use crate::writer::Writer;

/// The rules for CUDA, in the order that they are tried.
const CHAINS: &[KernelRule] = &[attention::schedule, streams::schedule, recompute::clone_for_streams];
const PRODUCTS: &[KernelRule] = &[copies::schedule, products::schedule];
const REDUCTIONS: &[KernelRule] = &[rows::schedule, columns::schedule];

impl Rules<'_> {
    /// Returns whether it changed the schedule. What it schedules then counts as the `user`'s.
    pub fn schedule_one_kernel(&self, graph: &Graph, user: &mut UserSchedule, writer: &mut Writer) -> Result<bool> {
        let is_exact = self.target.has(Feature::StrictFloat) || writer.guards_all_tails;
        let rules: Vec<KernelRule> = match self.target.default_gpu_api() {
            _ if is_exact => Vec::new(),
            None => vec![recompute::clone_unless_chained, processor::chain::schedule, processor::product::schedule],
            Some(DeviceApi::Cuda) => match self.fragments {
                Fragments::Anywhere => [CHAINS, PRODUCTS, REDUCTIONS].concat(),
                Fragments::InProducts => [PRODUCTS, REDUCTIONS].concat(),
                Fragments::Nowhere => REDUCTIONS.to_vec(),
            },
            Some(_) => Vec::new(),
        };
        let target = self.target.on_cuda_card(self.machine.card.capability);
        for rule in rules {
            for id in (0..graph.nodes.len()).filter(|id| formulas::is_reduction(graph, user, *id)) {
                let mut kernel = Kernel {
                    rules: self,
                    target: &target,
                    user: user.clone(),
                    writer: writer.clone(),
                    reasons: Vec::new(),
                };
                if kernel.try_rule(rule, graph, id)? {
                    (*user, *writer) = (kernel.user, kernel.writer);
                    for (func, reason) in kernel.reasons {
                        writer.set_reason(&func, reason);
                    }
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

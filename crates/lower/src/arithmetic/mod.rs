//! Makes integer arithmetic cheaper, in ways that suit every back end.
//!
//! Image code widens bytes to 32 bits to be safe, and seldom needs more than 16.
//!
//! ```text
//! uint8(min((int32(a) * 7 + int32(b) * 7 + int32(c) * 7) / 16, 255))
//! ```
//!
//! becomes, for vectors of bytes,
//!
//! ```text
//! saturating_cast<uint8>((uint16(a) + uint16(b) + uint16(c)) * 7 / 16)
//! ```
//!
//! with half as many registers and a third of the multiplications. `narrow` chooses the widths, `dots` finds dot
//! products, `sums` shares the multiplications, and `clamps` spares a conversion from a float its checks. Only the last
//! applies to kernels, whose threads have 32-bit registers and add a product for nothing.
//!
//! Runs last, since nothing may simplify its results back, and it hides the form of addresses from analysis.

mod clamps;
mod dots;
mod narrow;
mod sums;
#[cfg(test)]
mod tests;
mod words;

use kallitype_arith::{DotProduct, Ranges};
use kallitype_ir::{Arch, DeviceApi, Expr, ExprMap, Feature, Op, Result, Stmt, Target, deep, interrupt};

use crate::context::Context;
use narrow::Narrower;

pub fn cheapen_arithmetic(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    cheapen_host_arithmetic(&cx.module.target, body);
    for kernel in &mut cx.module.kernels {
        Cheapener::new(None).list(&mut kernel.body);
        if kernel.api == DeviceApi::Cuda {
            words::compute_in_words(&mut kernel.body);
        }
    }
    Ok(())
}

/// The pass by itself, on a body that is otherwise ready for a back end.
pub fn cheapen_host_arithmetic(target: &Target, body: &mut [Stmt]) {
    let is_x86 = target.arch == Arch::X86;
    let register_bits = if is_x86 { 8 * target.vector_bytes() as u32 } else { USUAL_REGISTER_BITS };
    let mut dot_instructions = target.dot_instructions();
    dot_instructions.retain(|each| !(each.factors[0].is_float() && target.has(Feature::StrictFloat)));
    let vectors = VectorUnit {
        narrower: Narrower::new(register_bits, dot_instructions),
        has_dot_product: is_x86,
        has_multiply_add: target.arch == Arch::Arm,
    };
    Cheapener::new(Some(vectors)).list(body);
}

const USUAL_REGISTER_BITS: u32 = 128;

struct VectorUnit {
    narrower: Narrower,
    /// Whether one instruction adds two products of 16-bit values, which beats sharing multiplications.
    has_dot_product: bool,
    /// Whether one instruction multiplies integers and adds the product to a sum.
    has_multiply_add: bool,
}

struct Cheapener {
    /// Absent in a kernel.
    vectors: Option<VectorUnit>,
    ranges: Ranges,
    /// What the innermost list of statements has computed so far, and what that became.
    computed: ExprMap<Expr>,
    /// The same for the partial sums of dot products, which are never computed as such.
    partial_sums: ExprMap<Expr>,
}

impl Cheapener {
    fn new(vectors: Option<VectorUnit>) -> Self {
        Self { vectors, ranges: Ranges::default(), computed: ExprMap::default(), partial_sums: ExprMap::default() }
    }

    fn list(&mut self, body: &mut [Stmt]) {
        let outer = std::mem::take(&mut self.computed);
        for stmt in body {
            if interrupt::check().is_err() {
                break;
            }
            for expr in stmt.exprs_mut() {
                if let Some(vectors) = &mut self.vectors {
                    *expr = vectors.narrower.rewrite(expr);
                }
                *expr = self.rewrite(expr);
            }
            for inner in stmt.bodies_mut() {
                deep(|| self.list(inner));
            }
        }
        self.computed = outer;
    }

    /// Works from the root down, so that it meets each sum and each clamp whole.
    fn rewrite(&mut self, expr: &Expr) -> Expr {
        if expr.args().is_empty() {
            return expr.clone();
        }
        if let Some(done) = self.computed.get(expr) {
            // Handing back the same node spares its users from being built again.
            return if done == expr { expr } else { done }.clone();
        }
        let cheaper = deep(|| match expr.op() {
            Op::Add | Op::Sub if let Some(sum) = self.sum(expr) => sum,
            Op::Min | Op::Max if let Some(conversion) = clamps::before_conversion(expr) => self.rewrite(&conversion),
            _ => expr.with_args(expr.args().iter().map(|arg| self.rewrite(arg))),
        });
        self.computed.insert(expr.clone(), cheaper.clone());
        cheaper
    }

    /// Rewrites a sum of integer vectors, if there is a better way to it than term by term.
    fn sum(&mut self, sum: &Expr) -> Option<Expr> {
        let ty = sum.ty();
        let vectors = self.vectors.as_ref().filter(|_| ty.is_vector() && ty.is_integer() && !ty.is_bool())?;
        // What all lanes of an offset share goes into the address, and costs nothing there.
        if ty.is_index() && sum.args().iter().any(|arg| *arg.op() == Op::Broadcast) {
            return None;
        }
        let is_computed = |part: &Expr| self.computed.contains_key(part);
        if vectors.has_dot_product && DotProduct::of(sum, &mut self.ranges, is_computed).is_some() {
            return Some(self.rewrite_terms(sum));
        }
        let weighted = sums::WeightedSum::of(sum, !vectors.has_multiply_add, is_computed)?;
        weighted.factored(|term| self.rewrite(term))
    }

    /// Keeps the additions of a dot product as they are, for the back end to find.
    fn rewrite_terms(&mut self, sum: &Expr) -> Expr {
        if !matches!(sum.op(), Op::Add | Op::Sub) || self.computed.contains_key(sum) {
            return self.rewrite(sum);
        }
        if let Some(done) = self.partial_sums.get(sum) {
            return done.clone();
        }
        let rebuilt = deep(|| sum.with_args(sum.args().iter().map(|arg| self.rewrite_terms(arg))));
        self.partial_sums.insert(sum.clone(), rebuilt.clone());
        rebuilt
    }
}

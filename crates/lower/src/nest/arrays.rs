//! Boxes of buffers as the arguments of requests.
//!
//! Where a request is made, storage is not laid out yet. So a box starts as a read of its first element, which gets
//! addressed like any other; once the nest is whole, that read gives way to the buffer, an offset and strides.

use kallitype_ir::{Allocation, Array, Expr, Interval, Op, Result, Stmt, Symbol, Type, error};
use kallitype_lang::plan;

use super::builder::Builder;
use crate::exprs::{Region, buffer_read_by, extent, offset_constant, product};
use crate::prepare::SourceId;

/// The min and extent of each dimension.
pub fn mins_and_extents(region: &[Interval]) -> impl Iterator<Item = Expr> {
    region.iter().flat_map(|interval| [interval.min.clone(), extent(interval)])
}

impl Builder<'_> {
    /// Adds `region` of each value of `source` to `args`.
    pub(super) fn pass_arrays(
        &self,
        source: SourceId,
        region: &Region,
        written: bool,
        args: &mut Vec<Expr>,
    ) -> Vec<Array> {
        let source = &self.algorithm.sources[source];
        let mut arrays = Vec::new();
        for (buffer, ty) in source.buffers.iter().zip(&source.types) {
            args.push(Expr::new(*ty, Op::Element(buffer.clone()), region.iter().map(|interval| interval.min.clone())));
            args.extend(mins_and_extents(region));
            arrays.push(Array { ty: *ty, rank: region.len(), written });
        }
        arrays
    }

    /// Replaces the read that stands for each box by the buffer, an offset and strides.
    pub(super) fn describe_arrays(&mut self, body: &mut [Stmt]) -> Result<()> {
        if self.cx.module.services.iter().all(|service| service.arrays().is_empty()) {
            return Ok(());
        }
        let mut strides = self.cx.strides.clone();
        let mut folded = None;
        Stmt::edit_all(body, &mut |stmt| match stmt {
            Stmt::Allocate(Allocation { buffer, extents, .. }) => {
                let stride = |dim: usize| product(offset_constant(1), &extents[..dim]);
                strides.insert(buffer.clone(), (0..extents.len()).map(stride).collect());
            }
            Stmt::Request(request) if !self.cx.service_of(request).arrays().is_empty() => {
                for arg in std::mem::take(&mut request.args) {
                    match buffer_read_by(&arg) {
                        Some(buffer) => {
                            request.args.extend(self.describe(buffer, arg.args(), &strides[buffer]));
                            folded = self.func_if_folded(buffer, arg.args()).or(folded);
                        }
                        None => request.args.push(arg),
                    }
                }
            }
            _ => {}
        });
        let Some(func) = folded else { return Ok(()) };
        let location = func.storage.iter().find_map(|storage| storage.location.as_ref()).unwrap_or(&func.location);
        let uses = "memoized, extern, read by an extern Func or written to a file";
        Err(error!(Schedule, "{} is {uses}, so remove its fold_storage", func.symbol).at(location))
    }

    /// The arguments for a box that starts at `position`. That and `strides` are in the order of storage.
    fn describe(&self, buffer: &Symbol, position: &[Expr], strides: &[Expr]) -> Vec<Expr> {
        let mut start = offset_constant(0);
        for (at, stride) in position.iter().zip(strides) {
            start = Expr::binary(Op::Add, &start, &Expr::binary(Op::Mul, &at.cast(Type::OFFSET), stride));
        }
        let mut args = vec![Expr::var(Type::HANDLE, buffer), start];
        let source = self.algorithm.owners[buffer];
        if self.algorithm.sources[source].argument.is_some() {
            args.extend_from_slice(strides);
        } else {
            let mut by_dim: Vec<_> = self.plan.funcs[source].storage.iter().zip(strides).collect();
            by_dim.sort_by_key(|(storage, _)| storage.dim);
            args.extend(by_dim.into_iter().map(|(_, stride)| stride.clone()));
        }
        args
    }

    /// The Func of a buffer, if `fold_storage` has wrapped `position`. No strides can describe such a box.
    fn func_if_folded(&self, buffer: &Symbol, position: &[Expr]) -> Option<&plan::Func> {
        let source = self.algorithm.owners[buffer];
        if self.algorithm.sources[source].argument.is_some() {
            return None;
        }
        let func = &self.plan.funcs[source];
        let mut dims = func.storage.iter().zip(position);
        dims.any(|(storage, at)| storage.fold.is_some() && *at.op() == Op::Mod).then_some(func)
    }
}

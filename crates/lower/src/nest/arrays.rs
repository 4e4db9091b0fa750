//! Boxes of buffers as the arguments of requests.
//!
//! Where a request is made, storage is not laid out yet. So a box starts as a read of its first element, which gets
//! addressed like any other; once the nest is whole, that read gives way to the buffer, an offset and strides.

use kallitype_ir::{Array, Expr, Interval, Op, Result, Stmt, Symbol, Type, error};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use crate::exprs::{Region, buffer_read_by, extent, offset_constant};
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
        let pass = |(buffer, ty): (&Symbol, Type)| {
            args.push(Expr::new(ty, Op::Element(buffer.clone()), region.iter().map(|interval| interval.min.clone())));
            args.extend(mins_and_extents(region));
            Array { ty, rank: region.len(), written }
        };
        self.algorithm.sources[source]
            .buffers
            .iter()
            .zip(self.algorithm.sources[source].types.iter().copied())
            .map(pass)
            .collect()
    }

    pub(super) fn describe_arrays(&mut self, body: &mut [Stmt]) -> Result<()> {
        if self.cx.module.services.iter().all(|service| service.arrays().is_empty()) {
            return Ok(());
        }
        let (mut strides, mut folded): (FxHashMap<Symbol, Vec<Expr>>, _) = (self.cx.strides.clone(), None);
        Stmt::edit_all(body, &mut |stmt| match stmt {
            Stmt::Allocate(allocation) => {
                let mut stride = offset_constant(1);
                let step = |extent: &Expr| {
                    let next = Expr::binary(Op::Mul, &stride, &extent.cast(Type::OFFSET));
                    std::mem::replace(&mut stride, next)
                };
                strides.insert(allocation.buffer.clone(), allocation.extents.iter().map(step).collect());
            }
            Stmt::Request(request) if !self.cx.service_of(request).arrays().is_empty() => {
                for arg in std::mem::take(&mut request.args) {
                    let Some(buffer) = buffer_read_by(&arg) else {
                        request.args.push(arg);
                        continue;
                    };
                    let source = self.algorithm.owners[buffer];
                    let add = |sum: Expr, (at, stride): (&Expr, &Expr)| {
                        Expr::binary(Op::Add, &sum, &Expr::binary(Op::Mul, &at.cast(Type::OFFSET), stride))
                    };
                    let offset = arg.args().iter().zip(&strides[buffer]).fold(offset_constant(0), add);
                    request.args.extend([Expr::var(Type::HANDLE, buffer), offset]);
                    if self.algorithm.sources[source].argument.is_some() {
                        request.args.extend(strides[buffer].iter().cloned());
                        continue;
                    }
                    let func = &self.plan.funcs[source];
                    let mut by_dim: Vec<_> = func.storage.iter().zip(&strides[buffer]).collect();
                    by_dim.sort_by_key(|(storage, _)| storage.dim);
                    request.args.extend(by_dim.into_iter().map(|(_, stride)| stride.clone()));
                    if func
                        .storage
                        .iter()
                        .zip(arg.args())
                        .any(|(storage, at)| storage.fold.is_some() && *at.op() == Op::Mod)
                    {
                        folded = Some(func);
                    }
                }
            }
            _ => {}
        });
        folded.map_or(Ok(()), |func| {
            let location = func.storage.iter().find_map(|storage| storage.location.as_ref()).unwrap_or(&func.location);
            let name = &func.symbol;
            const USES: &str = "memoized, extern, read by an extern Func or written to a file";
            Err(error!(Schedule, "{name} is {USES}, so remove its fold_storage").at(location))
        })
    }
}

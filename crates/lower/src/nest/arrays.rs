//! Boxes of buffers as the arguments of requests.
//!
//! Where a request is made, storage is not laid out yet. So a box starts as a read of its first element, which gets
//! addressed like any other; once the nest is whole, that read gives way to the buffer, an offset and strides.

use kallitype_ir::{Array, Expr, Op, Result, Stmt, Symbol, Type, error};
use rustc_hash::FxHashMap;

use super::{Builder, Region, extent};
use crate::prepare::SourceId;

/// The min and extent of each dimension.
pub(super) fn ranges(region: &[kallitype_ir::Interval]) -> impl Iterator<Item = Expr> {
    region.iter().flat_map(|interval| [interval.min.clone(), extent(interval)])
}

/// The buffer of an argument that stands for a box.
pub(super) fn boxed(arg: &Expr) -> Option<&Symbol> {
    if let Op::Element(buffer) = arg.op() { Some(buffer) } else { None }
}

impl Builder<'_> {
    pub(super) fn types_of(&self, source: SourceId) -> Vec<Type> {
        match self.plan.funcs.get(source) {
            Some(func) => func.types.clone(),
            None => vec![self.plan.inputs[source - self.plan.funcs.len()].ty],
        }
    }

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
            args.extend(ranges(region));
            Array { ty, rank: region.len(), written }
        };
        self.algorithm.sources[source].buffers.iter().zip(self.types_of(source)).map(pass).collect()
    }

    pub(super) fn describe_arrays(&mut self, body: &mut [Stmt]) -> Result<()> {
        if self.cx.module.services.iter().all(|service| service.arrays().is_empty()) {
            return Ok(());
        }
        let (mut strides, mut folded): (FxHashMap<Symbol, Vec<Expr>>, _) = (self.cx.strides.clone(), None);
        Stmt::edit_all(body, &mut |stmt| match stmt {
            Stmt::Allocate(allocation) => {
                let mut stride = Expr::int(Type::OFFSET, 1);
                let step = |extent: &Expr| {
                    let next = Expr::binary(Op::Mul, &stride, &extent.cast(Type::OFFSET));
                    std::mem::replace(&mut stride, next)
                };
                strides.insert(allocation.buffer.clone(), allocation.extents.iter().map(step).collect());
            }
            Stmt::Request(request) if !self.cx.module.services[request.service.0 as usize].arrays().is_empty() => {
                for arg in std::mem::take(&mut request.args) {
                    let Some(buffer) = boxed(&arg) else {
                        request.args.push(arg);
                        continue;
                    };
                    let source = self.algorithm.owners[buffer];
                    let add = |sum: Expr, (at, stride): (&Expr, &Expr)| {
                        Expr::binary(Op::Add, &sum, &Expr::binary(Op::Mul, &at.cast(Type::OFFSET), stride))
                    };
                    let offset = arg.args().iter().zip(&strides[buffer]).fold(Expr::int(Type::OFFSET, 0), add);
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

//! Stages that a C function computes.

use std::ffi::c_void;

use kallitype_ir::Location;
use kallitype_lang::{algorithm as lang, plan};

use crate::error::Blame;
use crate::{Element, Expr, Func, Input, Result, Type, Var};

/// An argument of [`Func::external`]: a `&Func` or `&Input`, which is passed as a buffer, or an `Expr` of parameters.
#[derive(Clone, Debug)]
pub struct ExternArg(Result<plan::ExternalArg>);

impl From<&Func> for ExternArg {
    fn from(func: &Func) -> Self {
        Self(func.0.clone().map(|func| plan::ExternalArg::Buffer(func.owning_symbol())))
    }
}

impl<T: Element, const N: usize> From<&Input<T, N>> for ExternArg {
    fn from(input: &Input<T, N>) -> Self {
        Self(input.lang.clone().map(|input| plan::ExternalArg::Buffer(input.owning_symbol())))
    }
}

impl From<Expr> for ExternArg {
    fn from(scalar: Expr) -> Self {
        Self(scalar.ir().map(plan::ExternalArg::Scalar))
    }
}

impl Func {
    /// A Func that the C function named `function` computes, as an extern stage does in Halide.
    ///
    /// The function takes `args` and then a buffer for each of `types`, each buffer as a pointer to a [`RawBuffer`],
    /// and returns zero for success. It is first called with inputs whose `host` is null, and then sets their `dim`
    /// to the regions that it will read. It is found among those given to [`register_extern`], and then among the
    /// symbols that the process exports.
    ///
    /// # Safety
    /// The function has that signature, stays within its buffers, writes valid values to all of each output, and can
    /// be called from any thread.
    ///
    /// [`RawBuffer`]: crate::RawBuffer
    #[track_caller]
    pub unsafe fn external(
        function: &str,
        vars: impl IntoIterator<Item = Var>,
        types: impl IntoIterator<Item = Type>,
        args: impl IntoIterator<Item = ExternArg>,
    ) -> Self {
        let func = lang::Func::new(function, Location::caller());
        let location = Location::caller();
        let vars: Vec<_> = vars.into_iter().map(|var| var.0).collect();
        let types: Vec<_> = types.into_iter().map(|ty| ty.0).collect();
        let define = |args| {
            let external = plan::External { name: function.into(), args, device: None };
            func.define_extern(external, &types, &vars, location).blame()
        };
        Self(args.into_iter().map(|arg| arg.0).collect::<Result<_>>().and_then(define).map(|()| func))
    }
}

/// Makes a function known by `name` to the extern stages that are compiled from now on.
///
/// # Safety
/// It suits every [`Func::external`] with that name, and lives as long as they do.
pub unsafe fn register_extern(name: &str, function: *const c_void) {
    // SAFETY: passed on to the caller.
    unsafe { kallitype_engine::register_extern(name, function) }
}

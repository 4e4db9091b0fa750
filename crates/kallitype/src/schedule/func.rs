//! The directives for a Func as a whole that have a form of their own in Rust. `table` has the rest.

use kallitype_lang::schedule::{Directive, LoopLevel};

use super::Source;
use super::loops::{level, name, names};
use super::{Loop, Stage};
use crate::{Expr, Func, Loops, Var};

macro_rules! sited {
    ($($(#[$doc:meta])+ $method:ident, $in_stage:ident => $Directive:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $method(&mut self, consumer: &Func, var: impl Into<Loop>) -> &mut Self {
            self.give(|| Ok(Directive::$Directive(LoopLevel::at(consumer.0.clone()?.symbol(), name(var)?))))
        }

        #[doc = concat!("As [`", stringify!($method), "`](Self::", stringify!($method), "), in the loop of just one")]
        /// stage of the consumer: an update, or with `None` its pure definition.
        #[track_caller]
        pub fn $in_stage(&mut self, consumer: &Func, update: Option<usize>, var: impl Into<Loop>) -> &mut Self {
            self.give(|| level(consumer, update, var).map(Directive::$Directive))
        }
    )+};
}

/// Where the Func is computed and stored.
impl Stage<'_> {
    sited! {
        /// Computes, in each iteration of a consumer's loop, what that iteration needs.
        compute_at, compute_at_stage => ComputeAt;
        /// Keeps values for an iteration of a loop outside the one they are computed in, so that they are reused.
        store_at, store_at_stage => StoreAt;
        /// Allocates once in each iteration of an outer loop, without reusing values.
        hoist_storage, hoist_storage_at_stage => HoistStorage;
    }

    /// Lets the Func be computed while its consumers run. This is Halide's `async`.
    #[track_caller]
    pub fn asynchronous(&mut self) -> &mut Self {
        self.give(|| Ok(Directive::Async))
    }

    /// Keeps the values between runs, for as long as the parameters that they depend on are the same.
    #[track_caller]
    pub fn memoize(&mut self) -> &mut Self {
        self.give(|| Ok(Directive::Memoize { eviction_key: None }))
    }

    /// As [`memoize`](Self::memoize), with an integer key that [`evict_memoized`](crate::evict_memoized) takes.
    #[track_caller]
    pub fn memoize_with_key(&mut self, key: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::Memoize { eviction_key: Some(key.into().ir()?) }))
    }
}

/// The region that is computed.
impl Stage<'_> {
    /// Computes exactly these coordinates of a dimension. A run that needs others is refused.
    #[track_caller]
    pub fn bound(&mut self, var: Var, min: impl Into<Expr>, extent: impl Into<Expr>) -> &mut Self {
        let min = min.into().ir();
        let extent = extent.into().ir();
        self.give(|| Ok(Directive::Bound { var: name(var)?, min: Some(min?), extent: Some(extent?) }))
    }
}

/// The layout in memory.
impl Stage<'_> {
    /// Where the Func is an output, compiles for these constants in a dimension of an input or output. Other buffers
    /// run a second, general form of the code.
    #[track_caller]
    pub fn expect(
        &mut self,
        buffer: impl Into<Source>,
        dim: u8,
        min: Option<i32>,
        extent: Option<i32>,
        stride: Option<i32>,
    ) -> &mut Self {
        let int = |value: i32| kallitype_ir::Expr::int(kallitype_ir::Type::I32, value);
        let [min, extent, stride] = [min, extent, stride].map(|field| field.map(int));
        self.give(|| {
            Ok(Directive::Expect {
                buffer: buffer.into().0?.symbol().clone(),
                dim: int(dim.into()),
                min,
                extent,
                stride,
            })
        })
    }

    /// Puts dimensions in this order in memory, innermost first.
    #[track_caller]
    pub fn reorder_storage(&mut self, vars: impl Loops) -> &mut Self {
        self.give(|| names(vars).map(Directive::ReorderStorage))
    }

    /// Stores a dimension in a circular buffer of this extent, whichever way its consumers move along it.
    #[track_caller]
    pub fn fold_storage(&mut self, var: Var, extent: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::FoldStorage { var: name(var)?, extent: extent.into().ir()?, forward: true }))
    }
}

/// Tracing. The lines go to the [print handler](crate::set_print_handler).
impl Stage<'_> {
    /// Adds a line of text about the Func to the start of the trace.
    #[track_caller]
    pub fn trace_tag(&mut self, tag: &str) -> &mut Self {
        self.give(|| Ok(Directive::TraceTag(tag.into())))
    }
}

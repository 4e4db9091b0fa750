//! The directives for a Func as a whole: where it is computed, over what region, and how it is stored.

use kallitype_lang::schedule::{Directive, LoopLevel};

use super::loops::{level, name, names};
use super::{Loop, Memory, Stage};
use crate::{Expr, Func, Loops, Var};

macro_rules! plain {
    ($($(#[$doc:meta])+ $method:ident => $directive:expr;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $method(&mut self) -> &mut Self {
            self.give(|| Ok($directive))
        }
    )+};
}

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

    plain! {
        /// Computes all that is needed before any consumer starts.
        compute_root => Directive::ComputeAt(LoopLevel::Root);
        /// Computes each value where it is used. This is the default.
        compute_inline => Directive::ComputeAt(LoopLevel::Inlined);
        /// As [`store_at`](Self::store_at), outside all loops.
        store_root => Directive::StoreAt(LoopLevel::Root);
        /// As [`hoist_storage`](Self::hoist_storage), outside all loops.
        hoist_storage_root => Directive::HoistStorage(LoopLevel::Root);
        /// Lets the Func be computed while its consumers run. This is Halide's `async`.
        asynchronous => Directive::Async;
        /// Keeps the values between runs, for as long as the parameters that they depend on are the same.
        memoize => Directive::Memoize { eviction_key: None };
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
        let (min, extent) = (min.into().ir(), extent.into().ir());
        self.give(|| Ok(Directive::Bound { var: name(var)?, min: Some(min?), extent: Some(extent?) }))
    }

    /// As [`bound`](Self::bound), starting from the first coordinate that is needed.
    #[track_caller]
    pub fn bound_extent(&mut self, var: Var, extent: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::Bound { var: name(var)?, min: None, extent: Some(extent.into().ir()?) }))
    }

    /// Grows the region until its extent is a multiple of `modulus`, and its min is `remainder` past one.
    #[track_caller]
    pub fn align_bounds(&mut self, var: Var, modulus: impl Into<Expr>, remainder: impl Into<Expr>) -> &mut Self {
        let (modulus, remainder) = (modulus.into().ir(), remainder.into().ir());
        self.give(|| Ok(Directive::AlignBounds { var: name(var)?, modulus: modulus?, remainder: Some(remainder?) }))
    }

    /// Grows the region until its extent is a multiple of `modulus`.
    #[track_caller]
    pub fn align_extent(&mut self, var: Var, modulus: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::AlignBounds { var: name(var)?, modulus: modulus.into().ir()?, remainder: None }))
    }
}

/// The layout in memory.
impl Stage<'_> {
    /// Puts dimensions in this order in memory, innermost first.
    #[track_caller]
    pub fn reorder_storage(&mut self, vars: impl Loops) -> &mut Self {
        self.give(|| names(vars).map(Directive::ReorderStorage))
    }

    /// Pads a dimension to a multiple of `alignment` elements.
    #[track_caller]
    pub fn align_storage(&mut self, var: Var, alignment: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::AlignStorage { var: name(var)?, alignment: alignment.into().ir()? }))
    }

    /// Allocates exactly this extent of a dimension. A run that needs more is refused.
    #[track_caller]
    pub fn bound_storage(&mut self, var: Var, extent: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::BoundStorage { var: name(var)?, bound: extent.into().ir()? }))
    }

    /// Stores a dimension in a circular buffer of this extent, whichever way its consumers move along it.
    #[track_caller]
    pub fn fold_storage(&mut self, var: Var, extent: impl Into<Expr>) -> &mut Self {
        self.give(|| Ok(Directive::FoldStorage { var: name(var)?, extent: extent.into().ir()?, forward: true }))
    }

    /// Chooses the kind of memory.
    #[track_caller]
    pub fn store_in(&mut self, memory: Memory) -> &mut Self {
        self.give(|| Ok(Directive::StoreIn(memory.ir())))
    }

    /// Cycles through `count` copies of storage that is [hoisted](Self::hoist_storage).
    #[track_caller]
    pub fn ring_buffer(&mut self, count: impl Into<Expr>) -> &mut Self {
        self.give(|| count.into().ir().map(Directive::RingBuffer))
    }
}

/// Tracing. The lines go to the [print handler](crate::set_print_handler).
impl Stage<'_> {
    plain! {
        /// Prints a line for each read of the Func.
        trace_loads => Directive::TraceLoads;
        /// Prints a line for each write to the Func.
        trace_stores => Directive::TraceStores;
        /// Prints a line as each region of the Func is made, computed, used and dropped.
        trace_realizations => Directive::TraceRealizations;
    }

    /// Adds a line of text about the Func to the start of the trace.
    #[track_caller]
    pub fn trace_tag(&mut self, tag: &str) -> &mut Self {
        self.give(|| Ok(Directive::TraceTag(tag.into())))
    }

    /// Writes the Func's values to a file each time that they are computed. A name that ends in `.npy`, `.mat`, `.tif`
    /// or `.tiff` chooses that format, and any other ImageStack's.
    #[track_caller]
    pub fn debug_to_file(&mut self, path: &str) -> &mut Self {
        self.give(|| Ok(Directive::DebugToFile(path.into())))
    }
}

//! The table of directives. The enum, the saved format, the printer and each language's methods follow from it.
//!
//! A row is one variant of [`Directive`](super::Directive), and then the methods that give it:
//!
//! ```text
//! 26 Func Bound { var: LoopVar, min: Option<Expr>, extent: Option<Expr> } [
//!     everywhere fn bound_extent(var: Dimension, extent: Number) = { var, min: None, extent: Some(extent) };
//!     halide fn bound(var: Dimension, min: OptionalNumber, extent: OptionalNumber) = { var, min, extent };
//! ]
//! ```
//!
//! - `26` is its number in saved pipelines, which hold its fields in this order. Neither may ever change.
//! - `Func` is its [`Scope`](super::Scope).
//! - What follows `=` builds the variant from the method's parameters. Read as a pattern, it also takes the variant
//!   apart again, and a directive prints as the first method that matches.
//! - Each parameter has a kind, such as `Dimension`, for which each language has a type. It has Halide's name, and
//!   perhaps a default. Those after a `;` are options: last arguments in Halide, and part of the chain in Rust.
//! - The first word says who takes the method as it stands. `everywhere` is all languages. `halide` is those with
//!   Halide's spelling, where the Rust API has a form of its own. An `overloaded` one has several forms, which each
//!   language sorts out before it calls this one.
//!
//! Directives that return a new Func or stage have no methods here; see [`Schedules`](super::Schedules).
//!
//! To add a directive, add its row and run `crates/xtask/bindings.py`. Then check it and carry it out: in
//! `stage.rs` if it is about loops, and otherwise in `apply.rs` and `check/member.rs`.

/// Passes every row to the macro `$consumer`, after any tokens that are given for it.
#[macro_export]
macro_rules! directive_table {
    ($consumer:path $(, $first:tt)?) => { $consumer! { $($first)?
        0 Stage Split { cut: Cut, tail: Option<Tail> } [
            /// Makes the loop `old` into `outer` around `inner`, which has `factor` iterations. Either may reuse its name.
            everywhere fn split(old: Loop, outer: Loop, inner: Loop, factor: Number; tail: Tail)
                = { cut: Cut { old, outer, inner, factor }, tail };
        ]
        1 Stage Tile { cuts: Vec<Cut>, tail: Option<Tail> } [
            /// Splits each dimension, and puts all the inner loops inside all the outer ones.
            overloaded fn tile(cuts: Cuts; tail: Tail) = { cuts, tail };
        ]
        2 Stage Fuse { inner: LoopVar, outer: LoopVar, fused: LoopVar } [
            /// Makes two loops into one.
            everywhere fn fuse(inner: Loop, outer: Loop, fused: Loop) = { inner, outer, fused };
        ]
        3 Stage Reorder(vars: Vec<LoopVar>) [
            /// Puts loops in this order, innermost first. The others stay where they are.
            overloaded fn reorder(vars: Loops) = (vars);
        ]
        4 Stage Rename { old: LoopVar, new: LoopVar } [
            /// Gives a loop another name.
            everywhere fn rename(old_name: Loop, new_name: Loop) = { old: old_name, new: new_name };
        ]
        5 Stage Serial(var: LoopVar) [
            /// Runs the iterations of a loop one after another again.
            everywhere fn serial(var: Loop) = (var);
        ]
        /// With a factor, `var` names the outer loop afterwards, which is the parallel one.
        6 Stage Parallel { var: LoopVar, factor: Option<Expr>, tail: Option<Tail> } [
            /// Runs a loop on all threads, each task taking `task_size` iterations.
            halide fn parallel(var: Loop, task_size: OptionalNumber = None; tail: Tail) = { var, factor: task_size, tail };
        ]
        /// With a factor, `var` names the outer loop afterwards, and the inner one is vectorised.
        7 Stage Vectorize { var: LoopVar, factor: Option<Expr>, tail: Option<Tail> } [
            /// Makes a loop of constant extent into vector code, or with a `factor` first splits off such a loop.
            halide fn vectorize(var: Loop, factor: OptionalNumber = None; tail: Tail) = { var, factor, tail };
        ]
        /// With a factor, `var` names the outer loop afterwards, and the inner one is unrolled.
        8 Stage Unroll { var: LoopVar, factor: Option<Expr>, tail: Option<Tail> } [
            /// Writes out a loop of constant extent, or with a `factor` first splits off such a loop.
            halide fn unroll(var: Loop, factor: OptionalNumber = None; tail: Tail) = { var, factor, tail };
        ]
        9 Stage Gpu { blocks: Vec<LoopVar>, threads: Vec<LoopVar>, api: Option<DeviceApi> } [
            /// Runs the iterations of some loops as a GPU's blocks, and those of others as each block's threads.
            overloaded fn gpu(blocks: Loops, threads: Loops; device_api: Device) = { blocks, threads, api: device_api };
        ]
        10 Stage GpuLanes { var: LoopVar, api: Option<DeviceApi> } [
            /// Runs each iteration of a loop as a lane of a warp.
            everywhere fn gpu_lanes(thread_x: Loop; device_api: Device) = { var: thread_x, api: device_api };
        ]
        11 Stage GpuTile { cuts: Vec<Cut>, tail: Option<Tail>, api: Option<DeviceApi> } [
            /// As `tile`, with a GPU block for each tile and a thread for each point.
            overloaded fn gpu_tile(cuts: Cuts; tail: Tail, device_api: Device) = { cuts, tail, api: device_api };
        ]
        12 Stage GpuSingleThread { api: Option<DeviceApi> } [
            /// Runs the stage on one GPU thread, which spares copies between the GPU stages around it.
            everywhere fn gpu_single_thread(; device_api: Device) = { api: device_api };
        ]
        13 Stage Partition { var: LoopVar, policy: Partition } [
            /// Says whether a loop gets an interior with no clamps.
            everywhere fn partition(var: Loop, partition_policy: Partition) = { var, policy: partition_policy };
        ]
        14 Stage PartitionAll(policy: Partition) [
            /// Gives no loop of the stage an interior, which makes less code.
            halide fn never_partition_all() = (Partition::Never);
            /// Gives every loop of the stage an interior, if it can have one.
            halide fn always_partition_all() = (Partition::Always);
            /// As `partition`, for every loop of the stage.
            overloaded fn partition_all(policy: Partition) = (policy);
        ]
        /// `trusted` takes the user's word that the update is associative.
        15 Stage Atomic { trusted: bool } [
            /// Lets iterations that update one element run at once.
            halide fn atomic(override_associativity_test: Flag = false) = { trusted: override_associativity_test };
        ]
        16 Stage AllowRaceConditions [
            /// Lets reduction loops be parallel or vectorised where the compiler cannot show that to be safe.
            halide fn allow_race_conditions();
        ]
        17 Stage Prefetch { source: Symbol, at: LoopVar, from: LoopVar, offset: Expr } [
            /// In each iteration of `at`, fetches what will be read of `source` when `ahead` is `offset` further on.
            overloaded fn prefetch(source: Source, at: Loop, ahead: Loop, offset: Number)
                = { source, at, from: ahead, offset };
        ]
        /// Each of `align` applies to the loop that it names, or to all if it names none.
        18 Stage ComputeWith { level: LoopLevel, align: Vec<(Option<LoopVar>, LoopAlign)> } [
            /// Shares loops with another Func's stage, from the outermost down to `level`.
            overloaded fn compute_with(level: Level, align: Alignments) = { level, align };
        ]
        19 Stage Specialize(condition: Expr) []
        20 Stage SpecializeFail(message: String) [
            /// Makes a run fail with `message` if none of this stage's specialisations applies.
            everywhere fn specialize_fail(message: Text) = (message);
        ]
        21 Stage Rfactor { preserved: Vec<(LoopVar, LoopVar)>, intermediate: Symbol } []
        22 Stage Unscheduled [
            /// Says that this update is meant to have no directives, so that there is no warning about it.
            overloaded fn unscheduled();
        ]

        23 Func ComputeAt(level: LoopLevel) [
            /// Computes all that is needed before any consumer starts.
            everywhere fn compute_root() = (LoopLevel::Root);
            /// Computes each value where it is used. This is the default.
            everywhere fn compute_inline() = (LoopLevel::Inlined);
            /// Computes, in each iteration of a consumer's loop, what that iteration needs.
            overloaded fn compute_at(level: Level) = (level);
        ]
        24 Func StoreAt(level: LoopLevel) [
            /// As `store_at`, outside all loops.
            everywhere fn store_root() = (LoopLevel::Root);
            /// Keeps values for an iteration of a loop outside the one they are computed in, so that they are reused.
            overloaded fn store_at(level: Level) = (level);
        ]
        25 Func HoistStorage(level: LoopLevel) [
            /// As `hoist_storage`, outside all loops.
            everywhere fn hoist_storage_root() = (LoopLevel::Root);
            /// Allocates once in each iteration of an outer loop, without reusing values.
            overloaded fn hoist_storage(level: Level) = (level);
        ]
        26 Func Bound { var: LoopVar, min: Option<Expr>, extent: Option<Expr> } [
            /// As `bound`, starting from the first coordinate that is needed.
            everywhere fn bound_extent(var: Dimension, extent: Number) = { var, min: None, extent: Some(extent) };
            /// Computes exactly these coordinates of a dimension. A run that needs others is refused.
            halide fn bound(var: Dimension, min: OptionalNumber, extent: OptionalNumber) = { var, min, extent };
        ]
        27 Func AlignBounds { var: LoopVar, modulus: Expr, remainder: Option<Expr> } [
            /// Grows the region until its extent is a multiple of `modulus`.
            everywhere fn align_extent(var: Dimension, modulus: Number) = { var, modulus, remainder: None };
            /// Grows the region until its extent is a multiple of `modulus`, and its min is `remainder` past one.
            everywhere fn align_bounds(var: Dimension, modulus: Number, remainder: Number = 0)
                = { var, modulus, remainder: Some(remainder) };
        ]
        28 Func Estimate { var: LoopVar, min: Expr, extent: Expr } [
            /// Gives a typical range of a dimension, for the automatic scheduler. Any other still works.
            halide fn set_estimate(var: Dimension, min: Number, extent: Number) = { var, min, extent };
        ]
        29 Storage ReorderStorage(vars: Vec<LoopVar>) [
            /// Puts dimensions in this order in memory, innermost first.
            overloaded fn reorder_storage(dims: Loops) = (dims);
        ]
        30 Storage AlignStorage { var: LoopVar, alignment: Expr } [
            /// Pads a dimension to a multiple of `alignment` elements.
            everywhere fn align_storage(dim: Dimension, alignment: Number) = { var: dim, alignment };
        ]
        31 Storage BoundStorage { var: LoopVar, bound: Expr } [
            /// Allocates exactly this extent of a dimension. A run that needs more is refused.
            everywhere fn bound_storage(dim: Dimension, bound: Number) = { var: dim, bound };
        ]
        32 Storage FoldStorage { var: LoopVar, extent: Expr, forward: bool } [
            /// Stores a dimension in a circular buffer of this extent.
            halide fn fold_storage(dim: Dimension, extent: Number, fold_forward: Flag = true)
                = { var: dim, extent, forward: fold_forward };
        ]
        33 Storage StoreIn(memory: Memory) [
            /// Chooses the kind of memory.
            everywhere fn store_in(memory_type: Memory) = (memory_type);
        ]
        34 Storage Async [
            /// Lets the Func be computed while its consumers run.
            halide fn async_();
        ]
        35 Storage RingBuffer(extent: Expr) [
            /// Cycles through `extent` copies of storage that is hoisted.
            everywhere fn ring_buffer(extent: Number) = (extent);
        ]
        36 Func Memoize { eviction_key: Option<Expr> } [
            /// Keeps the values between runs, for as long as the parameters that they depend on are the same.
            overloaded fn memoize(eviction_key: OptionalNumber = None) = { eviction_key };
        ]
        37 Func TraceLoads [
            /// Prints a line for each read of the Func.
            everywhere fn trace_loads();
        ]
        38 Func TraceStores [
            /// Prints a line for each write to the Func.
            everywhere fn trace_stores();
        ]
        39 Func TraceRealizations [
            /// Prints a line as each region of the Func is made, computed, used and dropped.
            everywhere fn trace_realizations();
        ]
        40 Func TraceTag(tag: String) [
            /// Adds a line of text about the Func to the start of the trace.
            halide fn add_trace_tag(trace_tag: Text) = (trace_tag);
        ]
        /// With no consumers, the wrapper is for all.
        41 Func In { consumers: Vec<Symbol>, wrapper: Symbol } []
        42 Func CloneIn { consumers: Vec<Symbol>, clone: Symbol } []
        43 Func DebugToFile(path: String) [
            /// Writes the Func's values to a file each time that they are computed. A name that ends in `.npy`, `.mat`,
            /// `.tif` or `.tiff` chooses that format, and any other ImageStack's.
            everywhere fn debug_to_file(filename: Path) = (filename);
        ]

        44 Stage StreamStores [
            /// Sends the stage's stores past the caches, which suits values that will not be read soon.
            everywhere fn stream_stores();
        ]
        45 Stage StreamLoads(sources: Vec<Symbol>) [
            /// Hints that the stage reads each value of `sources` only once. With none listed, it means all that it reads.
            overloaded fn stream_loads(sources: Sources) = (sources);
        ]
        46 Func Expect { buffer: Symbol, dim: Expr, min: Option<Expr>, extent: Option<Expr>, stride: Option<Expr> } [
            /// Where the Func is an output, compiles for these constants in a dimension of an input or output. Other
            /// buffers run a second, general form of the code.
            overloaded fn expect(buffer: Source, dim: Number, min: OptionalNumber, extent: OptionalNumber, stride: OptionalNumber)
                = { buffer, dim, min, extent, stride };
        ]
        47 Func ExpectEstimates [
            /// Where the Func is an output, compiles for the estimate of each parameter that bounds a reduction or scales
            /// data into a coordinate. Other values run a second, general form of the code.
            everywhere fn expect_estimates();
        ]
        48 Stage Skew { inner: LoopVar, outer: LoopVar, factor: Expr } [
            /// Has the loop `outer` of a recurrence run over the diagonals `outer + factor * inner`, whose points can
            /// then be computed at once.
            everywhere fn skew(inner: Dimension, outer: Dimension, factor: Number = 1) = { inner, outer, factor };
        ]
        49 Func MergeUpdates [
            /// Makes the Func and its updates one recurrence, which has the loops of the first definition.
            everywhere fn merge_updates();
        ]
        50 Func TileSteps { var: LoopVar, count: Expr, steps: Symbol } []
        51 Func RecordSteps { history: Symbol } []
        52 Func SplitScan { cut: Cut, totals: Symbol, carry: Symbol } []
        /// `made` has the Func of all the results, and then that of the blocks of each reduction.
        53 Func FuseReductions { size: Expr, made: Vec<Symbol> } []
        /// `made` has the two factors, and then, beside a bias, the total of the other.
        54 Func PackFactors { packing: Packing, made: Vec<Symbol> } []
    }};
}

/// Passes every method of the table to the macro `$consumer`, in this form:
///
/// ```text
/// /// Its description.
/// everywhere Stage fn gpu_lanes(thread_x: Loop; device_api: Device) = [GpuLanes { var: thread_x, api: device_api }]
/// ```
#[macro_export]
macro_rules! directive_methods {
    ($consumer:ident) => {
        $crate::directive_table! { $crate::directive_methods, $consumer }
    };
    ($consumer:ident $(
        $(#[doc = $row_doc:literal])* $number:literal $scope:ident $variant:ident $({$($named:tt)*})? $(($($unnamed:tt)*))? [$(
            $(#[doc = $doc:literal])+
            $reach:ident fn $name:ident(
                $($parameter:ident: $kind:ident $(= $default:tt)?),* $(; $($option:ident: $option_kind:ident),+)?
            ) $(= $fields:tt)?;
        )*]
    )+) => {
        $consumer! {$($(
            $(#[doc = $doc])+
            $reach $scope fn $name($($parameter: $kind $(= $default)?),*; $($($option: $option_kind),+)?)
                = [$variant $($fields)?]
        )*)+}
    };
}

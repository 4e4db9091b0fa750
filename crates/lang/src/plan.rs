//! A checked algorithm and schedule, resolved into a tree of loops. This is all that lowering reads.
//!
//! Wrappers, clones and factored reductions are ordinary Funcs here. Expressions are those of the algorithm: their
//! calls name [`Func::symbol`] or an input's [`Buffer::symbol`], and their variables name a parameter, a field of a
//! buffer's shape (as `int32`), or an [`IterVar`] of the definition.

use kallitype_ir::{
    Constraint, Dimension, Expr, Field, Interval, Location, LoopKind, Memory, Op, Partition, Piece, Remark, Rewriter,
    Symbol, Traits, Type,
};

use crate::recurrence::Recurrence;

/// The most lanes that the vectorised loops around one point may have between them.
pub const MAX_LANES: i64 = 1024;
/// Those of an atomic update together, which may be a product of two of AMX's tiles.
pub const MAX_TILE_LANES: i64 = 16 * 16 * 64;
/// The most copies of one point that the unrolled loops of its stage may make between them.
pub const MAX_UNROLL: i64 = 8192;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// In an order that depends only on the structure of the pipeline, like every list here.
    pub params: Vec<Param>,
    pub inputs: Vec<Buffer>,
    pub traced_inputs: Vec<(Symbol, Trace)>,
    /// Whether the start and the end of a run are traced even if nothing else is.
    pub is_traced: bool,
    /// Producers before their consumers.
    pub funcs: Vec<Func>,
    pub outputs: Vec<Output>,
    pub requirements: Vec<Requirement>,
    /// One that is inside another comes first.
    pub iterations: Vec<Iteration>,
    pub stages: Vec<Stage>,
    pub root: Level,
    pub warnings: Vec<Warning>,
    /// What the checker has already given up on. Lowering adds its own.
    pub remarks: Vec<Remark>,
    pub parameters: Parameters,
    /// Whether the schedule was made for constants that this plan lacks. A loop that then has no constant extent runs
    /// serially, and storage that has no constant size is kept out of a GPU's shared memory.
    pub lacks_expected_constants: bool,
}

/// What lowering assumes of the parameters in a coordinate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameters {
    /// That they do not overflow it. Each call is checked for that.
    Trusted,
    /// Nothing: arithmetic on them wraps, as it does on data, and so gives slower code.
    Data,
}

/// A directive that is legal but does not do what it seems to.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub message: String,
    pub location: Location,
}

/// A position in [`Plan::funcs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(pub usize);

/// A position in [`Plan::stages`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StageId(pub usize);

/// A position in [`Stage::axes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AxisId(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub symbol: Symbol,
    pub ty: Type,
    pub min: Option<Expr>,
    pub max: Option<Expr>,
    /// The constant that it is compiled for. Only [`Plan::general`] takes another.
    pub expected: Option<Expr>,
    pub location: Location,
}

/// An input, or one value of an output.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub symbol: Symbol,
    pub ty: Type,
    pub dims: Vec<Dimension>,
    /// With `int32` values. The default, that the innermost stride is 1, is listed like any other.
    pub constraints: Vec<Constraint>,
    /// Further constraints, on other fields, that only the usual form of the code has.
    pub expected: Vec<Constraint>,
    /// In bytes; zero if none was asked for.
    pub alignment: u32,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub func: FuncId,
    /// One for each of the Func's values.
    pub buffers: Vec<Buffer>,
}

/// A condition on the arguments, checked before anything runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub condition: Expr,
    pub message: Vec<Piece>,
    pub shown: Vec<Expr>,
    pub location: Location,
}

/// Funcs that are computed again and again. Those of them that are at the root are next to one another there.
#[derive(Clone, Debug, PartialEq)]
pub struct Iteration {
    /// The `int32` variable that counts the steps.
    pub index: Symbol,
    pub count: Expr,
    /// Each Func that a step starts from, and the one of `funcs` whose values it takes afterwards. Both are at the root.
    pub states: Vec<(FuncId, FuncId)>,
    /// The position of a state that is one `bool`. Once it is false, no step changes any state.
    pub running: Option<usize>,
    pub funcs: Vec<FuncId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Func {
    pub symbol: Symbol,
    pub types: Vec<Type>,
    /// The pure variables, one for each dimension.
    pub args: Vec<Symbol>,
    /// The pure definition, then the updates. Empty for an extern Func.
    pub definitions: Vec<Definition>,
    pub external: Option<External>,
    /// If its only definition calls it.
    pub recurrence: Option<Recurrence>,
    /// For a state of an iteration, what is computed of it even if less is needed. A side may be empty.
    pub carried: Vec<Interval>,
    /// Whether calls are replaced by the definition. Such a Func is pure, and is nowhere in the tree.
    pub inlined: bool,
    /// One for each dimension.
    pub bounds: Vec<Bound>,
    /// Innermost first.
    pub storage: Vec<StorageDim>,
    pub memory: Memory,
    /// The line of its `store_at` or `store_root`, if it has one.
    pub store_directive: Option<Location>,
    pub asynchronous: bool,
    pub ring_buffer: Option<Expr>,
    pub memoize: Option<Memoize>,
    pub trace: Trace,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// The coordinates written. Where one is the bare variable `args[d]`, dimension `d` is pure in this definition.
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
    /// The variables that it loops over.
    pub iterators: Vec<IterVar>,
    /// Points where this is false are skipped.
    pub predicate: Option<Expr>,
    pub location: Location,
}

/// A Var or an RVar that a definition loops over, before any split.
#[derive(Clone, Debug, PartialEq)]
pub struct IterVar {
    pub symbol: Symbol,
    pub domain: Domain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    /// Whatever is needed of this dimension of the Func.
    Pure(usize),
    /// Mentions only parameters and shapes, or pure variables of this definition.
    Reduction { min: Expr, extent: Expr },
}

/// A Func computed by a C function with Halide's convention for extern stages.
#[derive(Clone, Debug, PartialEq)]
pub struct External {
    pub name: String,
    pub args: Vec<ExternalArg>,
    /// None on the host; `Some(None)` on the target's default GPU.
    pub device: Option<Option<kallitype_ir::DeviceApi>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExternalArg {
    Scalar(Expr),
    /// A Func that is not inlined, or an input.
    Buffer(Symbol),
}

/// What `bound`, `bound_extent`, `align_bounds` and `align_extent` say of the region computed in one dimension.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bound {
    pub min: Option<Expr>,
    pub extent: Option<Expr>,
    /// The extent is rounded up to a multiple of this.
    pub modulus: Option<Expr>,
    /// The min is rounded down to this, modulo `modulus`.
    pub remainder: Option<Expr>,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageDim {
    pub dim: usize,
    pub alignment: Option<Expr>,
    pub bound: Option<Expr>,
    pub fold: Option<Expr>,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Memoize {
    pub eviction_key: Option<Expr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub loads: bool,
    pub stores: bool,
    pub realizations: bool,
    pub tags: Vec<String>,
    /// Where `debug_to_file` writes the values. Such a Func is stored where it is computed.
    pub file: Option<String>,
}

/// One definition under one schedule. A definition has several where it is specialised.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub func: FuncId,
    /// A position in [`Func::definitions`].
    pub definition: usize,
    /// Labels of every axis there has been: first one for each of the definition's iterators, then the axis of extent
    /// one that is `Var::outermost`, then those that `splits` make.
    pub axes: Vec<String>,
    /// In the order they were applied.
    pub splits: Vec<Split>,
    /// The positions in `splits` of those whose tail the user left open, and that is not `GuardWithIf`.
    pub automatic_tails: Vec<usize>,
    /// The positions of those whose tail would be `RoundUp`, but is guarded because the Func is an output.
    pub output_tails: Vec<usize>,
    /// Whether iterations that update one element may run at once. Each value of the definition is then a
    /// [`Combiner`](kallitype_ir::Combiner) of its own old value and, second, a term that does not read the Func.
    pub atomic: bool,
    /// Whether such iterations are on different threads, and not only in different lanes.
    pub contended: bool,
    pub prefetches: Vec<Prefetch>,
    pub streaming: Streaming,
    /// Whether the innermost loop is a vector of consecutive steps, each of which reads what the one before stores.
    pub is_scan: bool,
    /// Only for a recurrence, like `blocks` and `window`.
    pub skew: Option<Skew>,
    pub blocks: Option<Blocks>,
    pub window: Option<Window>,
}

/// No call of a recurrence leaves its block. Blocks start every `size` steps along `dim` from `origin`, and the stage's
/// first split is at those.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocks {
    pub dim: usize,
    pub origin: Expr,
    pub size: i64,
}

/// The axis of the dimension `outer` runs over diagonals: its own coordinate plus `factor` times that of `inner`, each
/// counted in the direction that it is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skew {
    pub inner: usize,
    pub outer: usize,
    pub factor: i64,
}

/// Points are computed one slice of `dim` after another, and call only the last `depth` slices beside their own. If
/// `dim` is skewed, the slices are its diagonals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub dim: usize,
    pub depth: i64,
}

/// Which of a stage's accesses are to stay out of the caches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Streaming {
    pub stores: bool,
    /// Of everything but the Func itself.
    pub all_loads: bool,
    /// The Funcs and inputs that are named.
    pub sources: Vec<Symbol>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Split {
    Split { old: AxisId, outer: AxisId, inner: AxisId, factor: Expr, tail: Tail, location: Location },
    Fuse { inner: AxisId, outer: AxisId, fused: AxisId },
}

/// What a split does when its factor does not divide the extent. The automatic choice has been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tail {
    RoundUp,
    GuardWithIf,
    Predicate,
    PredicateLoads,
    PredicateStores,
    ShiftInwards,
    ShiftInwardsAndBlend,
    RoundUpAndBlend,
}

/// In each iteration of `at`, fetch what the stage will read of `source` when `from` is `offset` further on.
#[derive(Clone, Debug, PartialEq)]
pub struct Prefetch {
    pub source: Symbol,
    pub at: AxisId,
    pub from: AxisId,
    pub offset: Expr,
}

/// The top of the pipeline, or the inside of a loop.
///
/// A Func can be in several levels: in each branch of a specialisation, and, if it has updates but no site of its
/// own, in the innermost loop of each stage that calls it. Every call is inside a level that computes the Func.
/// Between a Func's hoisted, stored and computed levels are only serial and unrolled loops.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Level {
    /// Funcs whose memory is allocated here. Unless storage is hoisted, this equals `stored`.
    pub allocated: Vec<FuncId>,
    /// Funcs whose values live as long as this level. Outputs are in no such list.
    pub stored: Vec<FuncId>,
    /// Funcs whose stages are in `body`, in the order of [`Plan::funcs`].
    pub computed: Vec<FuncId>,
    /// The stages of `computed`, producers first, and then the rest of the stage or stages that own the loop.
    pub body: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Loop(Loop),
    /// Computes and stores one point. Each axis of the stage that was not split or fused away is a loop around it.
    Point(StageId),
    /// Computes all of an extern Func.
    External(FuncId),
    /// A specialisation. The condition mentions only parameters and shapes.
    Branch {
        condition: Expr,
        then: Vec<Node>,
        otherwise: Vec<Node>,
    },
    /// `specialize_fail`.
    Fail {
        message: String,
        location: Location,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// The axis that it runs over; one for each stage where `compute_with` shares the loop.
    pub axes: Vec<(StageId, AxisId)>,
    /// GPU kinds name a device that the target has, and nest as blocks, threads, lanes.
    pub kind: LoopKind,
    pub partition: Partition,
    /// How the stages that share it would like to be lined up. Any way gives the same result.
    pub align: LoopAlign,
    /// The directive that set `kind`, if any.
    pub location: Option<Location>,
    pub inside: Level,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum LoopAlign {
    #[default]
    Auto,
    AlignStart,
    AlignEnd,
    NoAlign,
}

impl Plan {
    /// The inputs, and then the buffers of each output.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.inputs.iter().chain(self.outputs.iter().flat_map(|output| &output.buffers))
    }

    /// For either Func of a state of an iteration, the other one.
    pub fn other_side_of(&self, func: FuncId) -> Option<FuncId> {
        let mut states = self.iterations.iter().flat_map(|iteration| &iteration.states);
        states.find_map(|&(before, after)| (func == before).then_some(after).or((func == after).then_some(before)))
    }

    pub fn has_expectations(&self) -> bool {
        self.buffers().any(|buffer| !buffer.expected.is_empty())
            || self.params.iter().any(|param| param.expected.is_some())
    }

    /// The same plan for buffers of any size and layout: it expects nothing, and every automatic tail is guarded.
    /// `None` if this is such a plan.
    pub fn general(&self) -> Option<Plan> {
        if self.stages.iter().all(|stage| stage.automatic_tails.is_empty()) && !self.has_expectations() {
            return None;
        }
        let mut plan = Plan { lacks_expected_constants: self.has_expectations(), ..self.clone() };
        for param in &mut plan.params {
            param.expected = None;
        }
        for buffer in plan.inputs.iter_mut().chain(plan.outputs.iter_mut().flat_map(|output| &mut output.buffers)) {
            buffer.expected.clear();
        }
        for stage in &mut plan.stages {
            for position in std::mem::take(&mut stage.automatic_tails) {
                if let Split::Split { tail, .. } = &mut stage.splits[position] {
                    *tail = Tail::GuardWithIf;
                }
            }
        }
        Some(plan)
    }

    /// For each buffer of each output, what a bounds query rounds its extents up to a multiple of, as Halide's does:
    /// the tiles of the updates whose tails were left open. Any other size works too, and ends in a guarded tile.
    pub fn output_tiles(&self) -> Vec<Vec<i32>> {
        let mut all = Vec::new();
        for Output { func: id, buffers } in &self.outputs {
            let func = &self.funcs[id.0];
            let mut tiles = vec![1; func.args.len()];
            for stage in self.stages.iter().filter(|stage| stage.func == *id) {
                stage.widen_tiles(&func.definitions[stage.definition].iterators, &mut tiles);
            }
            for (dim, tile) in tiles.iter_mut().enumerate() {
                if func.bounds[dim].extent.is_some() || buffers.iter().any(|buffer| buffer.has_fixed_extent(dim)) {
                    *tile = 1;
                }
            }
            all.extend(std::iter::repeat_n(tiles, buffers.len()));
        }
        all
    }
}

impl Buffer {
    /// Whether a constraint gives the extent, and does not just adjust it.
    fn has_fixed_extent(&self, dim: usize) -> bool {
        let mut constraints = self.constraints.iter().filter(|each| (each.dim, each.field) == (dim, Field::Extent));
        constraints.any(|each| !each.value.mentions(&self.dims[dim].extent))
    }
}

impl Stage {
    /// Raises the tile of each dimension to what the [`output_tails`](Self::output_tails) cover in one step.
    fn widen_tiles(&self, iterators: &[IterVar], tiles: &mut [i32]) {
        for (position, iterator) in iterators.iter().enumerate() {
            let Domain::Pure(dim) = iterator.domain else { continue };
            let mut axis = AxisId(position);
            let mut tile: i32 = 1;
            for split in self.output_tails.iter().map(|at| &self.splits[*at]) {
                if let Split::Split { old, outer, factor, .. } = split
                    && *old == axis
                    && let Some(wider) = factor.as_i64().and_then(|factor| tile.checked_mul(factor.try_into().ok()?))
                {
                    axis = *outer;
                    tile = wider;
                }
            }
            tiles[dim] = tiles[dim].max(tile);
        }
    }
}

impl Func {
    /// One with no definition yet, of which no directive has said anything.
    pub(crate) fn new(symbol: Symbol, types: Vec<Type>, args: Vec<Symbol>, location: &Location) -> Self {
        let storage = |dim| StorageDim { dim, alignment: None, bound: None, fold: None, location: None };
        Self {
            symbol,
            types,
            definitions: Vec::new(),
            external: None,
            recurrence: None,
            carried: Vec::new(),
            inlined: false,
            bounds: vec![Bound::default(); args.len()],
            storage: (0..args.len()).map(storage).collect(),
            args,
            memory: Default::default(),
            store_directive: None,
            asynchronous: false,
            ring_buffer: None,
            memoize: None,
            trace: Default::default(),
            location: location.clone(),
        }
    }
}

impl Definition {
    /// The definition that gives every point of a Func over `args` these values.
    pub fn pure(args: &[Symbol], values: Vec<Expr>, location: &Location) -> Self {
        let site = args.iter().map(|arg| Expr::var(Type::I32, arg)).collect();
        let iterators =
            args.iter().enumerate().map(|(dim, arg)| IterVar { symbol: arg.clone(), domain: Domain::Pure(dim) });
        Self { site, values, iterators: iterators.collect(), predicate: None, location: location.clone() }
    }

    /// A pure definition that stores zeros. The loops of an extern Func are scheduled as its loops are.
    pub(crate) fn placeholder(args: &[Symbol], types: &[Type], location: &Location) -> Self {
        Self::pure(args, types.iter().map(|ty| Expr::number(*ty, 0)).collect(), location)
    }

    /// Gives the loops of a pure definition the order of `dims`, innermost first.
    pub(crate) fn order_loops(&mut self, dims: &[usize]) {
        self.iterators.sort_by_key(|iterator| dims.iter().position(|dim| iterator.domain == Domain::Pure(*dim)));
    }

    /// What is evaluated at each point: the site, the values and the predicate.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.site.iter().chain(&self.values).chain(&self.predicate)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.site.iter_mut().chain(&mut self.values).chain(&mut self.predicate)
    }

    /// A call to each value of `func` at the site.
    pub fn old_values(&self, func: &Symbol) -> Vec<Expr> {
        let call = |(index, value): (usize, &Expr)| {
            Expr::new(value.ty(), Op::Call { callee: func.clone(), value: index as u32 }, self.site.iter().cloned())
        };
        self.values.iter().enumerate().map(call).collect()
    }

    /// Every expression in it, the bounds of its iterators included.
    pub fn all_exprs(&self) -> impl Iterator<Item = &Expr> {
        let bounds = self.iterators.iter().filter_map(|iterator| match &iterator.domain {
            Domain::Reduction { min, extent } => Some([min, extent]),
            Domain::Pure(_) => None,
        });
        self.exprs().chain(bounds.flatten())
    }

    /// The same definition with each expression replaced.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let mut definition = self.clone();
        for expr in definition.exprs_mut() {
            *expr = replace(expr);
        }
        for iterator in &mut definition.iterators {
            if let Domain::Reduction { min, extent } = &mut iterator.domain {
                *min = replace(min);
                *extent = replace(extent);
            }
        }
        definition
    }

    /// The site and values of each store that one point makes: several with `scatter`, and otherwise one. All are
    /// computed before any is made.
    pub fn stores(&self) -> Vec<(Vec<Expr>, Vec<Expr>)> {
        let has_bundle = |expr: &Expr| expr.has(Traits::BUNDLE);
        let mut count = 1;
        for expr in self.exprs().filter(|expr| has_bundle(expr)) {
            expr.any(|node| {
                count = node.args().len();
                *node.op() == Op::Bundle
            });
        }
        let store = |index: usize| {
            let pick = |node: Expr| if *node.op() == Op::Bundle { node.args()[index].clone() } else { node };
            let mut picker = Rewriter::new(has_bundle, pick);
            let mut pick_all = |exprs: &[Expr]| exprs.iter().map(|expr| picker.apply(expr)).collect();
            (pick_all(&self.site), pick_all(&self.values))
        };
        (0..count).map(store).collect()
    }
}

impl External {
    pub fn scalars(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().filter_map(|arg| match arg {
            ExternalArg::Scalar(expr) => Some(expr),
            ExternalArg::Buffer(_) => None,
        })
    }

    /// The Funcs and inputs among the arguments.
    pub fn buffers(&self) -> impl Iterator<Item = &Symbol> {
        self.args.iter().filter_map(|arg| match arg {
            ExternalArg::Buffer(symbol) => Some(symbol),
            ExternalArg::Scalar(_) => None,
        })
    }
}

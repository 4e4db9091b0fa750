//! What generated code asks of its caller. Describing such work in a table keeps it out of every back end.

use crate::{DeviceApi, ErrorKind, Location, Piece, Type};

/// A position in [`Module::services`](crate::Module::services).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ServiceId(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Service {
    /// Ends the pipeline with an error. The arguments are the values shown, of these `types`.
    Fail { kind: ErrorKind, fault: Fault, message: Vec<Piece>, types: Vec<Type>, location: Option<Location> },
    /// Prints a line. The arguments are the values shown, of these `types`. A line of a trace has an `event`, which a
    /// handler of traces gets in its place.
    Print { message: Vec<Piece>, types: Vec<Type>, event: Option<TraceEvent> },
    /// Gives a mirror of [`Module::buffers`](crate::Module::buffers)`[buffer]` as a `HANDLE`. A mirror knows which
    /// sides (the host, and each device) hold a buffer's newest values. The caller treats arguments without one as
    /// used on the host. With `overwritten`, the pipeline writes every element before it reads any, so the old
    /// values need no copying.
    ///
    /// Unless the host uses it too (`on_host`), the strides in its slots need be only those of its memory on devices.
    /// What the pipeline computes depends on the strides of the dimensions in `fixed_strides`, and on no others.
    MirrorArgument { buffer: usize, overwritten: bool, on_host: bool, fixed_strides: Vec<usize> },
    /// Gives a mirror of a dense intermediate that has no values yet. The arguments are its host address (only if
    /// `on_host`) and then `rank` extents. It takes memory on a device when first used there.
    Mirror { label: String, ty: Type, rank: usize, on_host: bool },
    /// Releases the mirror of an intermediate, which kernels already launched may still be using.
    DropMirror,
    /// Brings the newest values of a mirror to the host. With `write`, all other sides become stale.
    UseOnHost { write: bool },
    /// Starts one of several forms of a kernel, given as positions in [`Module::kernels`](crate::Module::kernels).
    /// They have the same parameters. The first is taken whose flag is set and whose buffers are aligned as it
    /// asks; the last always suits. Those after the first are rarely needed, so are best compiled on demand.
    ///
    /// The arguments are a `bool` flag for each form, three block counts and three thread counts (`INDEX`), the
    /// bytes of shared memory (`OFFSET`), a mirror for each of the kernel's buffers, and its scalars. For each
    /// tensor map there follow its first element's offset, and each dimension's extent and stride (`OFFSET`). Nothing
    /// happens if a count is not positive. Otherwise each buffer's newest values are brought to the device, and the
    /// other sides of those written become stale. Kernels and the host use the same strides for a buffer.
    Launch { forms: Vec<usize> },
    /// Looks for the values of a memoized Func, and copies them in if they are known. The arguments are `keys`
    /// scalars and then the arrays. Within a module, values are identified by those scalars, the arrays' coordinates and the contents
    /// of the [`Module::buffers`](crate::Module::buffers) in `inputs`. The results are whether they were found
    /// (`bool`), and their identity (two `uint64`).
    Recall { keys: usize, inputs: Vec<usize>, arrays: Vec<Array> },
    /// Keeps what a `Recall` did not find. The arguments are its identity, the arrays, and if `evictable` an
    /// eviction key.
    Remember { arrays: Vec<Array>, evictable: bool },
    /// Calls a C function of the process that follows Halide's convention for extern stages.
    ///
    /// In a `query` an array is passed as only the min and extent of each dimension, and the results are those
    /// (`INDEX`) as the function left them. With a `device`, which a query never has, the buffer of each array is a
    /// mirror, and the function gets its memory on that device.
    Extern {
        function: String,
        label: String,
        parameters: Vec<ExternParameter>,
        query: bool,
        device: Option<DeviceApi>,
        location: Location,
    },
    /// Writes an array to the file that `debug_to_file` named.
    Save { path: String, array: Array },
    /// Only with the target feature `profile`.
    Profile(Probe),
}

/// The arguments are its coordinates, and then for a load or a store the value; for a vector, each in every lane.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceEvent {
    pub kind: TraceKind,
    /// The name of a Func or an input.
    pub source: String,
    /// Which value of a tuple is loaded or stored, and the type of one lane.
    pub value: Option<(usize, Type)>,
    pub lanes: u16,
    pub tag: Option<String>,
}

impl TraceEvent {
    /// The value's index and whole type, as a handler is told them. With no value, the type has no bits and no lanes.
    pub fn reported_value(&self) -> (usize, Type) {
        match self.value {
            Some((index, ty)) => (index, ty.with_lanes(self.lanes)),
            None => (0, Type::HANDLE.with_bits(0).with_lanes(0)),
        }
    }
}

/// Numbered as Halide's events are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    Load,
    Store,
    BeginRealization,
    EndRealization,
    Produce,
    EndProduce,
    Consume,
    EndConsume,
    BeginPipeline,
    EndPipeline,
    Tag,
}

impl TraceKind {
    /// What its line starts with.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Load => "Load",
            Self::Store => "Store",
            Self::BeginRealization => "Begin realization",
            Self::EndRealization => "End realization",
            Self::Produce => "Produce",
            Self::EndProduce => "End produce",
            Self::Consume => "Consume",
            Self::EndConsume => "End consume",
            Self::BeginPipeline => "Begin pipeline",
            Self::EndPipeline => "End pipeline",
            Self::Tag => "Tag",
        }
    }

    /// Whether later events are inside it, until one that [ends](Self::ends) it.
    pub fn begins(self) -> bool {
        matches!(self, Self::BeginRealization | Self::Produce | Self::Consume | Self::BeginPipeline)
    }

    pub fn ends(self) -> bool {
        matches!(self, Self::EndRealization | Self::EndProduce | Self::EndConsume | Self::EndPipeline)
    }
}

/// What profiled code tells its caller. A `func` is a position in the list that [`Probe::Mark`] has.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// Gives the `HANDLE` of a `uint32`, where this thread is to keep the `func` that it is working on. The list has
    /// the name of each Func that is not inlined, and the most bytes that it takes of a stack.
    Mark { funcs: Vec<(String, u64)> },
    /// A statement at the root begins, whose purpose is to compute `func`.
    Step { func: usize },
    /// The argument is how many bytes (`OFFSET`) were allocated for `func`; negative if they are being freed.
    Hold { func: usize },
}

/// Why a pipeline fails, numbered as Halide's error codes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    BoundsTooSmall = -2,
    OutOfBounds = -4,
    /// A coordinate does not fit an `int32`.
    Overflow = -6,
    ParamTooSmall = -9,
    ParamTooLarge = -10,
    FoldTooSmall = -26,
    Requirement = -27,
    NoSpecialization = -31,
    StorageTooSmall = -45,
    FactorNotPositive = -46,
}

/// A box of a buffer. It is passed as the buffer (`HANDLE`), the `OFFSET` of the box's first element,
/// each dimension's stride, and then each dimension's min and extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array {
    pub ty: Type,
    pub rank: usize,
    pub written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExternParameter {
    Scalar(Type),
    Array(Array),
}

impl Service {
    /// The device on which it touches its [`Self::arrays`], if not on the host.
    pub fn device(&self) -> Option<DeviceApi> {
        if let Self::Extern { device, .. } = self { *device } else { None }
    }

    /// The arrays that the service touches, in the order of its arguments.
    pub fn arrays(&self) -> Vec<Array> {
        let array = |parameter: &ExternParameter| match parameter {
            ExternParameter::Array(array) => Some(*array),
            ExternParameter::Scalar(_) => None,
        };
        match self {
            Self::Recall { arrays, .. } | Self::Remember { arrays, .. } => arrays.clone(),
            Self::Extern { parameters, query: false, .. } => parameters.iter().filter_map(array).collect(),
            Self::Save { array, .. } => vec![*array],
            _ => Vec::new(),
        }
    }
}

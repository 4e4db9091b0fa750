//! What the threads of a CUDA kernel do together to multiply matrices, and what a processor with AMX does. A *word* is a
//! `uint32` that holds one element, or several narrow ones.

use std::fmt;

use crate::{Expr, MatrixInstruction, Symbol, TileInstruction, Type};

/// It binds `results` for the rest of its list, and is never moved. Unless it copies boxes or uses a mailbox, all the
/// threads of a warp group must reach it.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub operation: Operation,
    /// The arrays that it reads, which on a GPU are in shared memory. The first arguments are an offset into each.
    pub tiles: Vec<Symbol>,
    /// Scalars.
    pub args: Vec<Expr>,
    pub results: Vec<(Symbol, Type)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// From the words of the left factor, those of the right, and the sums, gives the new sums.
    Multiply { instruction: &'static MatrixInstruction, factors: [Type; 2] },
    /// The same for a warp group, with the last one or two factors in `tiles`. Given no sums, it starts from zero. The
    /// results may go only to the next of its kind until [`Operation::AwaitProducts`] has given them back.
    StartProduct { instruction: &'static MatrixInstruction, factors: [Type; 2], shared: Vec<SharedFactor> },
    /// Gives back its arguments, which a warp group's products may then use.
    OfferRegisters,
    /// Makes a group of the products that have been started.
    CommitProducts,
    /// Gives back its arguments once all but the last `pending` groups are done.
    AwaitProducts { pending: u32 },
    /// Lets warp groups see, after the next barrier, what this thread has put in shared memory.
    PublishTiles,
    /// Gives a word from each of four blocks of 8 rows by 16 bytes. Each lane has the offset of one row, and gets a
    /// quarter of row `lane / 4`, or of that column if 16-bit elements are `transposed`.
    LoadBlocks { element: Type, transposed: bool },
    /// Rounds two `float32` values to a 16-bit type, and gives the word that has the first in its low half.
    Pack(Type),
    /// Gives whether the buffers of a launch allow these maps. For each it takes a coordinate at which a box starts in
    /// the first dimension, and then the least and greatest coordinate of each dimension. Gone before back ends.
    DescribeBoxes(Vec<TensorMap>),
    /// Starts to copy a box into the first tile, and counts its bytes at a mailbox in the second. It takes the
    /// coordinates of its corner, from the least. One thread does it for all.
    CopyBox { map: Symbol, element: Type },
    /// Done to a *mailbox*: a `uint64` in shared memory at which copies report. It goes through phases, from zero.
    Mailbox(MailboxAction),
    /// The only kind that is for the host.
    Tile(TileOperation),
}

/// What is done with AMX's registers, which go by their numbers.
#[derive(Clone, Debug, PartialEq)]
pub enum TileOperation {
    /// Asks the system for them, and gives whether it grants them.
    Request,
    /// Gives the first registers these shapes, until they are released.
    Shape(Vec<TileShape>),
    /// After the offset, these take how many elements one row is from the next.
    Load(usize, Type),
    Store(usize, Type),
    Multiply {
        instruction: &'static TileInstruction,
        sum: usize,
        factors: [usize; 2],
    },
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TileShape {
    pub rows: u8,
    pub words: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MailboxAction {
    Open,
    /// Has this phase end once so many bytes have arrived.
    Expect {
        bytes: u32,
    },
    /// Waits until the phase has ended whose lowest bit is its argument.
    Await,
    /// Makes it ordinary memory again.
    Close,
}

/// Lets Hopper's copy engine fetch boxes of a buffer into tiles. It gives zeros for coordinates outside some bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorMap {
    pub symbol: Symbol,
    pub buffer: Symbol,
    pub ty: Type,
    /// All those of the buffer, in their order in a tile. The first fills a row of a panel.
    pub dims: Vec<BoxDimension>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoxDimension {
    /// Of the buffer.
    pub dim: usize,
    /// A box has so many elements along it, which are so far apart.
    pub count: u32,
    pub step: u32,
}

/// How a factor lies in shared memory: in panels whose rows have 32, 64 or 128 bytes. Within a row, the number of each
/// 16 bytes is XORed with the low bits of its offset in units of 128 bytes, which spreads a column over all banks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharedFactor {
    pub row_bytes: u32,
    pub panel_bytes: u32,
    /// Whether the depth runs down, and not along the rows.
    pub transposed: bool,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Multiply { factors: [left, right], .. } => write!(f, "multiply {left} by {right}"),
            Self::StartProduct { factors: [left, right], .. } => write!(f, "start multiplying {left} by {right}"),
            Self::OfferRegisters => write!(f, "offer registers"),
            Self::CommitProducts => write!(f, "commit products"),
            Self::AwaitProducts { pending } => write!(f, "await products, but for {pending} groups"),
            Self::PublishTiles => write!(f, "publish tiles"),
            Self::LoadBlocks { transposed: false, .. } => write!(f, "load blocks"),
            Self::LoadBlocks { transposed: true, .. } => write!(f, "load transposed blocks"),
            Self::Pack(ty) => write!(f, "pack {ty}"),
            Self::DescribeBoxes(_) => write!(f, "describe boxes"),
            Self::CopyBox { .. } => write!(f, "copy box"),
            Self::Mailbox(MailboxAction::Open) => write!(f, "open mailbox"),
            Self::Mailbox(MailboxAction::Expect { bytes }) => write!(f, "expect {bytes} bytes"),
            Self::Mailbox(MailboxAction::Await) => write!(f, "await mailbox"),
            Self::Mailbox(MailboxAction::Close) => write!(f, "close mailbox"),
            Self::Tile(TileOperation::Request) => write!(f, "request tiles"),
            Self::Tile(TileOperation::Shape(shapes)) => write!(f, "shape {} tiles", shapes.len()),
            Self::Tile(TileOperation::Load(register, _)) => write!(f, "load tile {register}"),
            Self::Tile(TileOperation::Store(register, _)) => write!(f, "store tile {register}"),
            Self::Tile(TileOperation::Multiply { sum, factors: [left, right], .. }) => {
                write!(f, "multiply tiles {left} and {right} into {sum}")
            }
            Self::Tile(TileOperation::Release) => write!(f, "release tiles"),
        }
    }
}

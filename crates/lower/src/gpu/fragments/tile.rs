//! A matrix in shared memory, laid out as [`SharedFactor`] says.

use kallitype_arith::{Linear, Simplifier, gcd};
use kallitype_ir::{Allocation, Expr, Memory, Op, SharedFactor, Symbol, Type};

use super::span::rounded_up;

/// What a lane loads or copies at once, and the swizzle keeps together.
pub const CHUNK_BYTES: i64 = 16;
/// One word in each bank.
const WIDEST_ROW_BYTES: i64 = 128;
/// After so many bytes the swizzle repeats, so each tile starts at a multiple.
const PERIOD_BYTES: i64 = 1024;

#[derive(Clone)]
pub struct Tile {
    pub buffer: Symbol,
    pub ty: Type,
    /// In elements, like all sizes here.
    pub width: i64,
    pub height: i64,
    /// How many copies there are.
    pub slots: i64,
}

impl Tile {
    pub fn allocation(&self, memory: Memory) -> Allocation {
        let extents = vec![Expr::index(self.slots * self.slot_len())];
        Allocation { buffer: self.buffer.clone(), ty: self.ty, extents, memory }
    }

    pub fn chunk_len(&self) -> i64 {
        CHUNK_BYTES / self.bytes()
    }

    pub fn description(&self, transposed: bool) -> SharedFactor {
        let row_bytes = (self.panel_width() * self.bytes()) as u32;
        SharedFactor { row_bytes, panel_bytes: row_bytes * self.height as u32, transposed }
    }

    pub fn read(&self, arith: &mut Simplifier, slot: &Expr, across: &Expr, down: &Expr) -> Expr {
        Expr::new(self.ty, Op::Element(self.buffer.clone()), [self.offset(arith, slot, across, down)])
    }

    pub fn offset(&self, arith: &mut Simplifier, slot: &Expr, across: &Expr, down: &Expr) -> Expr {
        let [panel_width, chunk_len] = [self.panel_width(), self.chunk_len()].map(Expr::index);
        let in_panel = arith.rem(across, &panel_width);
        let chunk = arith.div(&in_panel, &chunk_len);
        let line = arith.div(down, &Expr::index(WIDEST_ROW_BYTES / (self.panel_width() * self.bytes())));
        let twist = arith.rem(&line, &Expr::index(self.panel_width() / self.chunk_len()));
        let chunk =
            arith.simplify(&Expr::binary(Op::Xor, &chunk.cast(Type::I32), &twist.cast(Type::I32)).cast(Type::INDEX));
        let start = Linear::of(&self.start_of_row(arith, slot, across, down));
        start.plus(&chunk, self.chunk_len()).plus(&arith.rem(across, &chunk_len), 1).to_index()
    }

    /// Where an element would be with no swizzle, which is what a warp group wants to be told.
    pub fn plain_offset(&self, arith: &mut Simplifier, slot: &Expr, across: &Expr, down: &Expr) -> Expr {
        let in_panel = arith.rem(across, &Expr::index(self.panel_width()));
        kallitype_arith::add(&self.start_of_row(arith, slot, across, down), &in_panel)
    }

    fn start_of_row(&self, arith: &mut Simplifier, slot: &Expr, across: &Expr, down: &Expr) -> Expr {
        let width = self.panel_width();
        let panel = arith.div(across, &Expr::index(width));
        Linear::default().plus(slot, self.slot_len()).plus(&panel, width * self.height).plus(down, width).to_index()
    }

    fn bytes(&self) -> i64 {
        self.ty.bytes() as i64
    }

    pub fn panel_width(&self) -> i64 {
        gcd(self.width, WIDEST_ROW_BYTES / self.bytes())
    }

    fn slot_len(&self) -> i64 {
        rounded_up(self.width * self.height, PERIOD_BYTES / self.bytes())
    }
}

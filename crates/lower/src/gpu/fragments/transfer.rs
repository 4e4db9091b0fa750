//! Has all the threads of a block move a matrix into shared memory or out of it, 16 bytes at a time.
//!
//! The code has three forms. The first is for a tile that no edge cuts. The second tests each vector, and needs edges
//! that lie between vectors. The last tests each element, and is a loop. It also stores the rows that are not aligned.

use kallitype_arith::{Linear, add, conjuncts, offset, scale};
use kallitype_ir::{Expr, Loop, LoopKind, Op, Stmt, Store, Symbol, Type};

use super::block::Block;
use super::span::{Bindings, Span};
use super::tile::Tile;
use super::whole::throughout;
use crate::exprs::{all_of, index_var};

pub struct Transfer<'a> {
    pub tile: &'a Tile,
    pub slot: Expr,
    /// The tile's sides.
    pub across: &'a Span,
    pub down: &'a Span,
    /// Whether a vector goes down the tile, as it must if that is how global memory is laid out.
    pub runs_down: bool,
    /// An element is moved only if it is no junk, and these hold.
    pub conditions: Vec<Expr>,
    pub direction: Direction,
}

pub enum Direction {
    /// The value of each element. Those that are left out become zero.
    In(Expr),
    /// A buffer, and each element's coordinates in it.
    Out(Symbol, Vec<Expr>),
}

#[derive(Clone, Copy, PartialEq)]
enum Tests {
    None,
    EachVector,
    EachElement,
}

impl Transfer<'_> {
    /// The side that vectors run along, and the other.
    fn sides(&self) -> [&Span; 2] {
        if self.runs_down { [self.down, self.across] } else { [self.across, self.down] }
    }

    /// A cache merges a thread's single loads but not its stores, so neighbouring threads store neighbouring elements.
    fn lanes(&self, tests: Tests) -> i64 {
        match (&self.direction, tests) {
            (Direction::Out(..), Tests::EachElement) => 1,
            _ => self.sides()[0].run_length(self.tile.chunk_len()),
        }
    }

    fn vectors(&self, tests: Tests) -> i64 {
        self.across.size * self.down.size / self.lanes(tests)
    }
}

impl Block<'_> {
    pub fn transfer(&mut self, mut transfer: Transfer<'_>) -> Vec<Stmt> {
        let sides = [transfer.across, transfer.down];
        let is_aligned = self.has_aligned_rows(&transfer);
        let arith = &mut self.cx.arith;
        let limits = sides.iter().flat_map(|span| span.limits()).chain(transfer.conditions);
        transfer.conditions = limits.flat_map(|condition| conjuncts(&arith.simplify(&condition))).collect();
        let always: Vec<Expr> = transfer.conditions.iter().map(|it| throughout(arith, it, &sides)).collect();
        let is_whole = all_of(arith, always.iter().chain([&is_aligned]));
        let mut regular = Vec::new();
        for (condition, always) in transfer.conditions.iter().zip(&always) {
            regular.push(Expr::binary(Op::Or, always, &keeps_vectors_whole(&transfer, condition)));
        }
        let regular: Vec<Expr> = regular.iter().map(|test| arith.simplify(test)).collect();
        let is_regular = all_of(arith, regular.iter().chain([&is_aligned]));

        let mut body = Vec::new();
        for (test, tests) in
            [(Expr::bool(true), Tests::EachElement), (is_regular, Tests::EachVector), (is_whole, Tests::None)]
        {
            body = match test.as_bool() {
                Some(false) => body,
                Some(true) => self.move_all(&transfer, tests),
                None => vec![Stmt::If { condition: test, then: self.move_all(&transfer, tests), otherwise: body }],
            };
        }
        body
    }

    /// A test of the strides that a store crosses.
    fn has_aligned_rows(&mut self, transfer: &Transfer<'_>) -> Expr {
        let Direction::Out(buffer, index) = &transfer.direction else { return Expr::bool(true) };
        let arith = &mut self.cx.arith;
        let mut tests = Vec::new();
        for (stride, at) in self.cx.strides.get(buffer).into_iter().flatten().zip(index) {
            if transfer.down.moves(at) {
                let remainder = arith.rem(&stride.cast(Type::INDEX), &Expr::index(transfer.lanes(Tests::None)));
                tests.push(arith.simplify(&Expr::binary(Op::Eq, &remainder, &Expr::index(0))));
            }
        }
        all_of(arith, &tests)
    }

    fn move_all(&mut self, transfer: &Transfer<'_>, tests: Tests) -> Vec<Stmt> {
        let threads = self.layout.threads();
        let turns = (transfer.vectors(tests) + threads - 1) / threads;
        if tests != Tests::EachElement {
            return (0..turns).flat_map(|turn| self.move_vector(transfer, &Expr::index(turn), tests)).collect();
        }
        let turn = self.cx.symbols.fresh("turn");
        let [begin, end] = [0, turns].map(Expr::index);
        let mark = self.cx.arith.mark();
        self.cx.arith.assume_loop(&turn, &begin, &end);
        let body = self.move_vector(transfer, &index_var(&turn), tests);
        self.cx.arith.rewind(mark);
        vec![Stmt::serial(&turn, &begin, &end, body)]
    }

    /// Neighbouring threads take neighbouring vectors.
    fn move_vector(&mut self, transfer: &Transfer<'_>, turn: &Expr, tests: Tests) -> Vec<Stmt> {
        let lane = self.cx.symbols.fresh("lane");
        let arith = &mut self.cx.arith;
        let [along, other] = transfer.sides();
        let lanes = transfer.lanes(tests);
        let number = add(&self.layout.thread, &scale(turn, self.layout.threads()));
        let exists = arith.le(&number, &Expr::index(transfer.vectors(tests) - 1));
        let in_a_line = Expr::index(along.size / lanes);
        let start = scale(&arith.rem(&number, &in_a_line), lanes);
        let line = arith.div(&number, &in_a_line);

        let first: Bindings = [along.at(arith, &start), other.at(arith, &line)].concat();
        let mut each = first.clone();
        let step = if lanes > 1 { index_var(&lane) } else { Expr::index(0) };
        if lanes > 1 {
            each[0].1 = add(&each[0].1, &step);
        }
        let Transfer { tile, slot, .. } = transfer;
        let place = if transfer.runs_down {
            tile.offset(arith, slot, &line, &add(&start, &step))
        } else {
            add(&tile.offset(arith, slot, &start, &line), &step)
        };

        let mut at =
            |expr: &Expr, bindings: &Bindings| arith.simplify(&expr.substitute(&bindings.iter().cloned().collect()));
        let into_tile = |value: Expr| Stmt::Store(Store::plain(&tile.buffer, vec![place.clone()], value));
        let (moved, left_out) = match &transfer.direction {
            Direction::In(value) => (into_tile(at(value, &each)), Some(into_tile(Expr::number(tile.ty, 0)))),
            Direction::Out(buffer, index) => {
                let value = Expr::new(tile.ty, Op::Element(tile.buffer.clone()), [place.clone()]);
                (Stmt::Store(Store::plain(buffer, index.iter().map(|it| at(it, &each)).collect(), value)), None)
            }
        };
        let tested = if tests == Tests::EachVector { &first } else { &each };
        let conditions: Vec<Expr> = transfer.conditions.iter().map(|condition| at(condition, tested)).collect();
        let condition = all_of(arith, &conditions);
        let in_lanes = |stmt: Stmt| match lanes {
            1 => stmt,
            _ => Stmt::For(Loop::new(&lane, &Expr::index(0), &Expr::index(lanes), LoopKind::Vectorized, vec![stmt])),
        };
        let stmt = match tests {
            Tests::None => in_lanes(moved),
            Tests::EachVector => Stmt::If {
                condition,
                then: vec![in_lanes(moved)],
                otherwise: left_out.map(in_lanes).into_iter().collect(),
            },
            Tests::EachElement => {
                in_lanes(Stmt::If { condition, then: vec![moved], otherwise: Vec::from_iter(left_out) })
            }
        };
        if exists.as_bool() == Some(true) { vec![stmt] } else { vec![Stmt::when(exists, vec![stmt])] }
    }
}

/// A test, the same for all the tile, that `condition` holds for all the lanes of any vector or for none.
fn keeps_vectors_whole(transfer: &Transfer<'_>, condition: &Expr) -> Expr {
    let lanes = transfer.lanes(Tests::EachVector);
    let Some(counter) = transfer.sides()[0].counters().next().filter(|it| lanes > 1 && condition.mentions(&it.var))
    else {
        return Expr::bool(true);
    };
    let (Op::Le, [below, above]) = condition.parts() else { return Expr::bool(false) };
    if !below.ty().is_index() {
        return Expr::bool(false);
    }
    let var = index_var(&counter.var);
    let excess = Linear::difference(below, above);
    let slope = excess.coefficient(&var);
    let rest = excess.plus(&var, -slope).to_index();
    if slope.abs() != 1 || transfer.sides().iter().any(|span| span.moves(&rest)) {
        return Expr::bool(false);
    }
    // The first value of the variable that is on the other side from those below it.
    let edge = if slope == 1 { offset(&scale(&rest, -1), 1) } else { rest };
    Expr::binary(Op::Eq, &Expr::binary(Op::Mod, &edge, &Expr::index(lanes)), &Expr::index(0))
}

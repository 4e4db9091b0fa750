//! Products that follow one another while their sums stay in tile registers, and which register has what.

use kallitype_arith::Linear;
use kallitype_ir::{
    Expr, Instruction, Loop, Op, Operation, Stmt, Symbol, Target, TileInstruction, TileOperation, TileShape, Traits,
    Type,
};

use super::product::{Place, Product};

/// Each factor needs a register too.
const MOST_SUMS: usize = TileInstruction::REGISTERS - 2;

#[derive(Default)]
pub struct Run {
    parts: Vec<Part>,
}

/// Some products, and any loop around them, with no body.
struct Part {
    around: Option<Loop>,
    products: Vec<Product>,
}

/// The registers of one factor, and what each holds. They take turns.
struct Cache<'a> {
    first: usize,
    held: Vec<Option<&'a Place>>,
    next: usize,
}

impl Run {
    pub fn of(product: Product) -> Self {
        Self { parts: vec![Part { around: None, products: vec![product] }] }
    }

    pub fn in_loop(nest: &Loop, products: Vec<Product>) -> Option<Self> {
        let is_steady = |it: &Product| !it.sum.offset.mentions(&nest.var) && !it.sum.offset.has(Traits::READ);
        let is_possible = products.iter().all(is_steady) && can_share_registers(&products.iter().collect::<Vec<_>>());
        let around = Some(Loop { body: Vec::new(), ..nest.clone() });
        is_possible.then_some(Self { parts: vec![Part { around, products }] })
    }

    /// Gives `other` back if it cannot follow.
    pub fn append(&mut self, other: Self) -> Result<(), Box<Self>> {
        if !can_share_registers(&self.products().chain(other.products()).collect::<Vec<_>>()) {
            return Err(Box::new(other));
        }
        self.parts.extend(other.parts);
        Ok(())
    }

    fn products(&self) -> impl Iterator<Item = &Product> {
        self.parts.iter().flat_map(|part| &part.products)
    }

    fn first(&self) -> &Product {
        &self.parts[0].products[0]
    }

    pub fn buffer(&self) -> &Symbol {
        &self.first().sum.buffer
    }

    pub fn is_in(&self, target: &Target) -> bool {
        !self.parts.is_empty() && self.first().shape.instruction.is_in(target)
    }

    pub fn condition(&self) -> Expr {
        self.products().fold(Expr::bool(true), |all, it| Expr::binary(Op::And, &all, &it.condition))
    }

    pub fn in_vectors(&self) -> Vec<Stmt> {
        let body = |part: &Part| part.products.iter().map(|it| it.in_vectors.clone()).collect();
        self.parts.iter().flat_map(|part| part.enclose(body(part))).collect()
    }

    /// The first registers have the sums, and the two factors share the rest.
    pub fn in_tiles(&self) -> Vec<Stmt> {
        let shape = self.first().shape;
        let [sum_type, left_type, right_type] =
            [shape.instruction.sum, shape.instruction.factors[0], shape.instruction.factors[1]];
        let sums = distinct_sums(&self.products().collect::<Vec<_>>());
        let each = (TileInstruction::REGISTERS - sums.len()) / 2;
        let sizes = [
            (shape.rows, shape.columns, sums.len()),
            (shape.rows, shape.groups, each),
            (shape.groups, shape.columns, each),
        ];
        let shapes = sizes
            .iter()
            .flat_map(|(rows, words, count)| vec![TileShape { rows: *rows as u8, words: *words as u8 }; *count]);

        let mut out = vec![instruction(TileOperation::Shape(shapes.collect()), None, Vec::new())];
        let transfers = |operation: fn(usize, Type) -> TileOperation| {
            sums.iter()
                .enumerate()
                .map(move |(register, it)| instruction(operation(register, sum_type), Some(&it.sum), Vec::new()))
        };
        out.extend(transfers(TileOperation::Load));
        for part in &self.parts {
            let mut body = Vec::new();
            let [mut lefts, mut rights] =
                [sums.len(), sums.len() + each].map(|first| Cache { first, held: vec![None; each], next: 0 });
            for product in &part.products {
                let sum = sums.iter().position(|it| it.sum == product.sum).expect("each is listed");
                let factors = [
                    lefts.load(&product.left, left_type, &mut body),
                    rights.load(&product.right, right_type, &mut body),
                ];
                let operation = TileOperation::Multiply { instruction: shape.instruction, sum, factors };
                body.push(instruction(operation, None, Vec::new()));
            }
            out.extend(part.enclose(body));
        }
        out.extend(transfers(TileOperation::Store));
        out.push(instruction(TileOperation::Release, None, Vec::new()));
        out
    }
}

impl Part {
    fn enclose(&self, body: Vec<Stmt>) -> Vec<Stmt> {
        match &self.around {
            Some(around) => vec![Stmt::For(Loop { body, ..around.clone() })],
            None => body,
        }
    }
}

impl<'a> Cache<'a> {
    fn load(&mut self, place: &'a Place, ty: Type, out: &mut Vec<Stmt>) -> usize {
        if let Some(slot) = self.held.iter().position(|held| *held == Some(place)) {
            return self.first + slot;
        }
        let slot = self.next;
        self.next = (slot + 1) % self.held.len();
        self.held[slot] = Some(place);
        out.push(instruction(TileOperation::Load(self.first + slot, ty), Some(place), Vec::new()));
        self.first + slot
    }
}

/// The first product into each tile.
fn distinct_sums<'a>(products: &[&'a Product]) -> Vec<&'a Product> {
    let mut found: Vec<&Product> = Vec::new();
    for product in products {
        if found.iter().all(|other| other.sum != product.sum) {
            found.push(product);
        }
    }
    found
}

/// Whether they have one shape, and add to few tiles of one Func, none of which overlap.
fn can_share_registers(products: &[&Product]) -> bool {
    let Some(first) = products.first() else { return false };
    let sums = distinct_sums(products);
    let are_apart = |a: &Product, b: &Product| {
        let gap = |side: usize| Linear::difference(&a.corner[side], &b.corner[side]).as_constant().unwrap_or(0).abs();
        gap(0) >= first.shape.columns || gap(1) >= first.shape.rows
    };
    products.iter().all(|it| it.shape == first.shape && it.sum.buffer == first.sum.buffer)
        && sums.len() <= MOST_SUMS
        && sums.iter().enumerate().all(|(index, a)| sums[..index].iter().all(|b| are_apart(a, b)))
}

pub fn instruction(operation: TileOperation, place: Option<&Place>, results: Vec<(Symbol, Type)>) -> Stmt {
    Stmt::Instruction(Instruction {
        operation: Operation::Tile(operation),
        tiles: place.iter().map(|it| it.buffer.clone()).collect(),
        args: place.iter().flat_map(|it| [it.offset.clone(), it.row_stride.clone()]).collect(),
        results,
    })
}

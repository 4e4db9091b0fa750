//! Matches a nest of vectorised loops against the table of tile instructions.

use kallitype_arith::{Linear, add, matrix_factors_along, scale};
use kallitype_ir::{
    Combiner, Expr, Loop, LoopKind, Op, Stmt, Store, StoreMode, Symbol, TILE_INSTRUCTIONS, TileInstruction, Type,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Context;
use crate::exprs::{all_of, index_var, offset_constant};
use crate::walk::{constant_trip_count, map_own_exprs};

/// The loops of a product, innermost first: through a group, and over columns, groups and rows.
const WITHIN: usize = 0;
const COLUMN: usize = 1;
const GROUP: usize = 2;
const ROW: usize = 3;

pub struct Matcher<'a> {
    pub cx: &'a mut Context,
    /// Of each buffer so far.
    pub strides: FxHashMap<Symbol, Vec<Expr>>,
    /// The buffers in `AMXTile`, and those of them into which no product has been found to go.
    pub sums: FxHashSet<Symbol>,
    pub idle: Vec<Symbol>,
    /// The variable that says whether the system grants tiles, once it is used.
    pub granted: Option<Symbol>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub instruction: &'static TileInstruction,
    pub rows: i64,
    pub columns: i64,
    pub groups: i64,
}

/// Where a tile is in memory. The offset and the stride count elements.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub buffer: Symbol,
    pub offset: Expr,
    pub row_stride: Expr,
}

pub struct Product {
    pub shape: Shape,
    pub sum: Place,
    pub left: Place,
    pub right: Place,
    /// Where the first sum is, in the dimensions of the columns and of the rows.
    pub corner: [Expr; 2],
    /// That the other strides are those of tiles.
    pub condition: Expr,
    pub in_vectors: Stmt,
}

/// The offset of a read or a write where all four loops are at zero, and what a step of each adds.
struct Access {
    buffer: Symbol,
    offset: Expr,
    strides: [Expr; 4],
}

impl Matcher<'_> {
    pub(super) fn product(&mut self, stmt: &Stmt) -> Option<Product> {
        let mut loops: Vec<(&Loop, i64)> = Vec::new();
        let mut inner = stmt;
        while let Stmt::For(nest @ Loop { kind: LoopKind::Vectorized, body, .. }) = inner {
            let [only] = &body[..] else { return None };
            loops.insert(0, (nest, constant_trip_count(nest)?));
            inner = only;
        }
        let Stmt::Store(store @ Store { mode: StoreMode::Combine(Combiner::Add), mask: None, .. }) = inner else {
            return None;
        };
        if !self.sums.contains(&store.buffer) {
            return None;
        }
        let dim_of = |nest: &Loop| store.index.iter().position(|at| at.mentions(&nest.var));
        let (mut pure, depth): (Vec<_>, Vec<_>) = loops.into_iter().partition(|(nest, _)| dim_of(nest).is_some());
        pure.sort_by_key(|(nest, _)| dim_of(nest));
        let [(column, columns), (row, rows)] = pure[..] else { return None };
        let types = matrix_factors_along(&store.value, &column.var)?.map(|factor| factor.ty());
        let instruction = TILE_INSTRUCTIONS.iter().find(|it| it.factors == types && it.sum == store.value.ty())?;

        let group = instruction.group();
        let [row_var, group_var, column_var, within_var] =
            ["row", "group", "column", "within"].map(|name| self.cx.symbols.fresh(name));
        let vars = [within_var, column_var, group_var, row_var];
        let at = vars.each_ref().map(index_var);
        let mut values = vec![(column, at[COLUMN].clone()), (row, at[ROW].clone())];
        let groups = match depth[..] {
            [(only, steps)] if steps % group == 0 => {
                values.push((only, add(&scale(&at[GROUP], group), &at[WITHIN])));
                steps / group
            }
            [(inner, steps), (outer, groups)] if steps == group => {
                values.extend([(inner, at[WITHIN].clone()), (outer, at[GROUP].clone())]);
                groups
            }
            _ => return None,
        };
        if rows.max(columns).max(groups) > TileInstruction::SIDE {
            return None;
        }
        let values: Vec<_> = values.iter().map(|(nest, at)| (nest.var.clone(), add(&nest.begin, at))).collect();
        let extents = [group, columns, groups, rows].map(Expr::index);
        let mark = self.cx.arith.mark();
        for (var, extent) in vars.iter().zip(&extents).rev() {
            self.cx.arith.assume_loop(var, &Expr::index(0), extent);
        }
        let mut point = inner.clone();
        map_own_exprs(&mut point, |expr| self.cx.arith.substitute(expr, &values));
        self.cx.arith.rewind(mark);

        let mut in_vectors = point.clone();
        for (index, (var, extent)) in vars.iter().zip(&extents).enumerate() {
            let kind = if index <= COLUMN { LoopKind::Vectorized } else { LoopKind::Serial };
            in_vectors = Stmt::For(Loop::new(var, &Expr::index(0), extent, kind, vec![in_vectors]));
        }
        let Stmt::Store(store) = point else { return None };
        self.of_tiles(&store, &vars, Shape { instruction, rows, columns, groups }, in_vectors)
    }

    fn of_tiles(&mut self, store: &Store, vars: &[Symbol; 4], shape: Shape, in_vectors: Stmt) -> Option<Product> {
        let [left, right] = matrix_factors_along(&store.value, &vars[COLUMN])?.map(|factor| match factor.op() {
            Op::Element(buffer) if *buffer != store.buffer => self.access(buffer, factor.args(), vars),
            _ => None,
        });
        let [sum, left, right] = [self.access(&store.buffer, &store.index, vars)?, left?, right?];
        let group = shape.instruction.group();
        let mut wanted =
            vec![(&sum, COLUMN, 1), (&left, WITHIN, 1), (&right, WITHIN, 1), (&right, COLUMN, group), (&right, ROW, 0)];
        wanted.extend((shape.groups > 1).then_some((&left, GROUP, group)));
        let arith = &mut self.cx.arith;
        let mut has = |(access, along, stride): &(&Access, usize, i64)| {
            arith.binary(Op::Eq, &access.strides[*along], &offset_constant(*stride))
        };
        let conditions: Vec<Expr> = wanted.iter().map(&mut has).collect();
        let condition = Some(all_of(arith, &conditions)).filter(|all| all.as_bool() != Some(false))?;

        let start = |var: &Symbol| {
            let mut forms = store.index.iter().map(|at| Linear::of(at).plus(&index_var(var), -1).to_index());
            forms.find(|rest| !vars.iter().any(|var| rest.mentions(var)))
        };
        let corner = [start(&vars[COLUMN])?, start(&vars[ROW])?];
        let [sum, left, right] = [(sum, ROW), (left, ROW), (right, GROUP)].map(|(access, rows)| Place {
            row_stride: access.strides[rows].clone(),
            buffer: access.buffer,
            offset: access.offset,
        });
        Some(Product { shape, sum, left, right, corner, condition, in_vectors })
    }

    /// There is none unless each coordinate is linear in the `vars`.
    fn access(&mut self, buffer: &Symbol, coordinates: &[Expr], vars: &[Symbol; 4]) -> Option<Access> {
        let mut offset = Linear::default();
        let mut strides: [Linear; 4] = Default::default();
        for (coordinate, stride) in coordinates.iter().zip(self.strides.get(buffer)?) {
            let arith = &mut self.cx.arith;
            let stride = arith.simplify(stride);
            let mut rest = Linear::of(coordinate);
            for (var, total) in vars.iter().zip(&mut strides) {
                let step = rest.coefficient(&index_var(var));
                rest = rest.plus(&index_var(var), -step);
                *total = std::mem::take(total).plus(&stride, step);
            }
            let rest = Some(rest.to_index()).filter(|rest| !vars.iter().any(|var| rest.mentions(var)))?;
            let wide = arith.cast(&rest, Type::OFFSET);
            offset = offset.plus(&arith.mul(&wide, &stride), 1);
        }
        let strides = strides.map(|stride| stride.to_expr(Type::OFFSET));
        Some(Access { buffer: buffer.clone(), offset: offset.to_expr(Type::OFFSET), strides })
    }
}

//! One product with its factors packed, and the loops of its block and of its packing.

use kallitype_ir::{Expr, Op, Result, Symbol, Type};
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Packing, Schedules, SumOfProducts};

use super::sizes::Block;
use crate::analysis::{Graph, Node, Rule, ceil_div, ceil_power_of_two};
use crate::tensors::contraction::Product;
use crate::tensors::formulas::is_dense_along;
use crate::tensors::kernel::{GUARD, Kernel, func_of};
use crate::writer::{StageWriter, int, loop_of};

/// So many neighbours are packed together where a factor is turned, so that their loads are shared.
const TURNED_TOGETHER: i64 = 4;
/// With few sums in a block, its loop is unrolled to hide its own cost.
const UNROLLED_PRODUCTS: i64 = 24;

pub struct Packed {
    /// What has the sums of a block in registers: the sum itself, or the Func of its strips.
    func: Func,
    column: LoopVar,
    row: LoopVar,
    within: LoopVar,
    group: i64,
    /// The other reduction loops, innermost first, and their extents.
    depth: Vec<(LoopVar, i64)>,
    pub left: Factor,
    pub right: Factor,
}

pub struct Factor {
    func: Func,
    /// Whether it is a plain read, which can be multiplied where it lies as fast as from a copy.
    pub is_direct: bool,
    /// Whether its source is dense along the sum.
    is_deep: bool,
}

/// Which product to pack, and how it lies in a block.
pub struct Request<'a> {
    pub node: &'a Node,
    pub product: &'a Product,
    pub column: usize,
    pub row: usize,
    /// The factor that takes a bias if one must. The other is then summed by itself.
    pub biased: usize,
}

impl Packed {
    pub fn new(kernel: &mut Kernel<'_>, graph: &Graph, request: &Request<'_>) -> Result<Self> {
        let Request { node, product, .. } = *request;
        let update = &node.stages[1];
        let [column, row] = [request.column, request.row].map(|dim| node.var(dim));
        let (types, group) = best_instruction(kernel, request)?;
        let padded = |var: usize| ceil_div(update.ranges[var].extent, group) * group * 8 / update.ranges[var].extent;
        let grouped = product.depth.iter().copied().min_by_key(|var| padded(*var)).expect("it is a reduction");
        let others = product.depth.iter().filter(|var| **var != grouped);
        let mut depth = vec![(loop_of(update, grouped), ceil_div(update.ranges[grouped].extent, group))];
        depth.extend(others.map(|var| (loop_of(update, *var), update.ranges[*var].extent)));

        let within = kernel.writer.labelled_loop("g", true);
        let packing = Packing {
            column: column.clone(),
            depth: depth[0].0.clone(),
            within: within.clone(),
            group: int(group),
            left: types[0],
            right: types[1],
            multiple: int(1),
        };
        let location = kernel.writer.location.clone();
        let made = kernel.writer.schedule.pack_factors(func_of(node), packing, location)?;
        if let Some(total) = made.get(2) {
            kernel.user.adopt(total.symbol(), Rule::Root);
        }
        let is_unpadded = group == 1 || update.ranges[grouped].is_fixed && update.ranges[grouped].extent % group == 0;
        let grouped = &update.definition.iterators[grouped].symbol;
        let factor = |side: usize| {
            let value = product.factor_along(&column.symbol, side == 1);
            let is_deep = is_dense_along(graph, value, grouped);
            let is_plain = is_unpadded && value.ty() == types[side] && matches!(value.op(), Op::Call { .. });
            let slides = |at: &Expr| node.args.iter().any(|arg| at.mentions(arg)) && mentions_depth(node, product, at);
            let lies_well = match side {
                0 => is_deep,
                _ => group == 1 && is_dense_along(graph, value, &column.symbol) && value.args().iter().any(slides),
            };
            Factor { func: made[side].clone(), is_direct: is_plain && lies_well, is_deep }
        };
        let [left, right] = [0, 1].map(factor);
        Ok(Self { func: func_of(node).clone(), column, row, within, group, depth, left, right })
    }

    pub fn steps(&self) -> f64 {
        self.depth.iter().map(|(_, extent)| *extent as f64).product()
    }

    /// Into how many strips the sum has to be cut for a panel of each to fit in `bytes`.
    pub fn strips_for(&self, kernel: &Kernel<'_>, block: Block, bytes: f64) -> i64 {
        let panel_bytes = self.steps() * (block.vectors * kernel.rules.machine.vector_bytes) as f64;
        (panel_bytes / bytes).ceil() as i64
    }

    /// Gives the sum of each strip a Func of its own, which the old update then adds up. Gives its loop over strips.
    pub fn divide_into_strips(&mut self, kernel: &mut Kernel<'_>, strips: i64) -> Result<Option<LoopVar>> {
        let strip = kernel.writer.labelled_loop("strip", false);
        let mut update = kernel.writer.stage(&self.func, 1);
        if strips == 1 {
            self.func = update.rfactor(&[])?;
            return Ok(None);
        }
        let (var, extent) = self.depth.iter_mut().max_by_key(|(_, extent)| *extent).expect("it is a reduction");
        *extent = ceil_div(*extent, strips);
        let within = update.split(var, "s", *extent, GUARD)?;
        let outer = std::mem::replace(var, within);
        self.func = update.rfactor(&[(outer.clone(), strip)])?;
        Ok(Some(outer))
    }

    /// Computes the sums at `level`, which needs one block of them.
    pub fn in_registers(&self, kernel: &mut Kernel<'_>, block: Block, level: LoopLevel) -> Result<()> {
        let mut start = kernel.writer.stage(&self.func, 0);
        start.apply(Directive::ComputeAt(level))?;
        start.store_innermost(&[&self.column])?;
        let inner = block.write(&mut start, [&self.column, &self.row], [GUARD; 2])?;
        let outer = [self.column.clone(), self.row.clone()];
        start.reorder(&[&inner, &outer])?;

        let mut update = kernel.writer.stage(&self.func, 1);
        let mut inner = block.write(&mut update, [&self.column, &self.row], [GUARD; 2])?;
        inner.insert(0, self.within.clone());
        if self.group > 1 {
            update.apply(Directive::Atomic { trusted: false })?;
            update.vectorize(&self.within)?;
        }
        let steps: Vec<LoopVar> = self.depth.iter().map(|(var, _)| var.clone()).collect();
        let copies = UNROLLED_PRODUCTS / (block.rows * block.vectors);
        if copies > 1 {
            inner.push(update.split(&steps[0], "u", copies, GUARD)?);
            update.unroll(&inner[inner.len() - 1])?;
        }
        let pure: Vec<LoopVar> = self.func.args()?.into_iter().map(LoopVar::from).collect();
        update.reorder(&[&inner, &steps, &pure])?;
        let how = if self.group > 1 { format!(", {} products to an instruction", self.group) } else { String::new() };
        kernel.keep(
            &self.func,
            format!("in registers, {} rows by {} columns at a time{how}", block.rows, block.columns()),
        );
        Ok(())
    }

    /// Packs the left factor at `level`, with its storage at `hoisted`.
    pub fn pack_left(&self, kernel: &mut Kernel<'_>, lanes: i64, level: &Place) -> Result<()> {
        let Some((mut stage, args)) = self.left.place(kernel, level)? else { return Ok(()) };
        let [within, step] = [&args[0], &args[1]];
        if self.left.is_deep || !args.contains(&self.row) {
            let lanes = lanes.min(ceil_power_of_two(self.depth[0].1));
            let steps = stage.split(step, "v", lanes, Some(Tail::RoundUp))?;
            stage.vectorize(within)?;
            stage.vectorize(&steps)?;
        } else {
            stage.store_innermost(&[within, &self.row])?;
            let rows = stage.split(&self.row, "v", lanes, GUARD)?;
            stage.reorder(&[&[within.clone(), rows.clone(), self.row.clone(), step.clone()]])?;
            stage.vectorize(within)?;
            stage.vectorize(&rows)?;
        }
        level.run_in_parallel(&mut stage, &args)
    }

    pub fn pack_right(&self, kernel: &mut Kernel<'_>, block: Block, level: &Place) -> Result<()> {
        let Some((mut stage, args)) = self.right.place(kernel, level)? else { return Ok(()) };
        let [within, column, step] = [0, 1, 2].map(|dim| args[dim].clone());
        let lanes = stage.split(&column, "v", block.lanes, GUARD)?;
        stage.vectorize(&within)?;
        stage.vectorize(&lanes)?;
        if self.right.is_deep {
            let steps = stage.split(&step, "u", TURNED_TOGETHER, Some(Tail::RoundUp))?;
            stage.unroll(&steps)?;
            stage.reorder(&[&[within, lanes, steps, step, column]])?;
        }
        level.run_in_parallel(&mut stage, &args)
    }
}

/// Where a factor is packed, and the task that keeps its memory from one time to the next.
pub struct Place {
    pub level: LoopLevel,
    pub task: LoopLevel,
}

impl Place {
    pub const ROOT: Self = Self { level: LoopLevel::Root, task: LoopLevel::Root };

    fn run_in_parallel(&self, stage: &mut StageWriter<'_>, args: &[LoopVar]) -> Result<()> {
        let var = stage.outermost_of(args)?;
        if self.level == LoopLevel::Root { stage.parallel(&var) } else { Ok(()) }
    }
}

impl Factor {
    /// Gives its stage and its dimensions, unless it is inlined.
    fn place<'a>(&self, kernel: &'a mut Kernel<'_>, at: &Place) -> Result<Option<(StageWriter<'a>, Vec<LoopVar>)>> {
        if self.is_direct {
            kernel.user.adopt(self.func.symbol(), Rule::Inline);
            return Ok(None);
        }
        kernel.keep(&self.func, "a factor, packed in the order that its product reads it".into());
        let mut stage = kernel.writer.stage(&self.func, 0);
        stage.apply(Directive::ComputeAt(at.level.clone()))?;
        if at.task != at.level {
            stage.apply(Directive::HoistStorage(at.task.clone()))?;
        }
        Ok(Some((stage, self.func.args()?.into_iter().map(LoopVar::from).collect())))
    }
}

impl Block {
    /// Splits a block off the loops over columns and rows, and gives its loops, innermost first.
    pub fn write(
        &self,
        stage: &mut StageWriter<'_>,
        [column, row]: [&LoopVar; 2],
        tails: [Option<Tail>; 2],
    ) -> Result<Vec<LoopVar>> {
        let vectors = stage.split(column, "b", self.columns(), tails[0])?;
        let lanes = stage.split(&vectors, "v", self.lanes, None)?;
        let rows = stage.split(row, "b", self.rows, tails[1])?;
        stage.vectorize(&lanes)?;
        stage.unroll(&vectors)?;
        stage.unroll(&rows)?;
        Ok(vec![lanes, vectors, rows])
    }
}

fn mentions_depth(node: &Node, product: &Product, expr: &Expr) -> bool {
    let symbol = |var: &usize| -> &Symbol { &node.stages[1].definition.iterators[*var].symbol };
    product.depth.iter().any(|var| expr.mentions(symbol(var)))
}

/// The types to pack the factors in, and how many products an instruction takes. The last resort is plain arithmetic.
fn best_instruction(kernel: &Kernel<'_>, request: &Request<'_>) -> Result<([Type; 2], i64)> {
    let func = func_of(request.node);
    let body = kernel.writer.schedule.get(func.symbol()).cloned().unwrap_or_default().body(func)?;
    let sum = body.types[0];
    let product = SumOfProducts::of(func.symbol(), &body, &request.node.args[request.column]);
    let mut best = ([sum; 2], 1, false);
    for instruction in kernel.target.dot_instructions().into_iter().filter(|_| sum.bits == 32) {
        let [a, b] = instruction.factors;
        for types in [[a, b], [b, a]] {
            let biases = product.as_ref().and_then(|product| product.biases(types));
            let Some(biases) = biases.filter(|biases| biases[1 - request.biased] == 0) else { continue };
            let option = (types, i64::from(instruction.group), biases == [0, 0]);
            if (option.1, option.2) > (best.1, best.2) {
                best = option;
            }
        }
    }
    Ok((best.0, best.1))
}

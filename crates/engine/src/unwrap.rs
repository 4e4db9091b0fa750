//! Takes the wrapping out of reads of an array that is in chunks.
//!
//! At the right edge, a read that wraps around needs the left edge too, and so a box with all between them. It becomes
//! a straight read of a further input, which the caller gathers.
//!
//! ```text
//! image[(x + 1) % width]    becomes    unwrapped[x + 1], where unwrapped[i] is image[i % width]
//! ```

use kallitype_ir::{Expr, ExprMap, Op, Symbol, Tape, Traits, Type, deep};
use kallitype_lang::plan::Plan;

/// Each way of wrapping is gathered by itself, so a pipeline gets only this many.
const MOST_UNWRAPPED: usize = 64;

/// An input that was added to a plan.
pub(crate) struct Unwrapped {
    /// The position of the input that it is gathered from.
    pub input: usize,
    /// For each dimension that wraps, the coordinate in that input, from the parameters and then the new coordinate.
    pub tapes: Vec<Option<Tape>>,
    /// The same, as expressions.
    maps: Vec<Option<Expr>>,
    symbol: Symbol,
}

/// Gives the inputs that it adds, in order. `is_cut` says whether an input is in several chunks along a dimension.
pub(crate) fn unwrap_reads(plan: &mut Plan, is_cut: &dyn Fn(usize, usize) -> bool) -> Vec<Unwrapped> {
    let new_coordinate = Symbol::unique("unwrapped");
    let mut variables: Vec<_> = plan.params.iter().map(|param| (param.symbol.clone(), param.ty)).collect();
    variables.push((new_coordinate.clone(), Type::I32));
    let new_coordinate = Expr::var(Type::I32, &new_coordinate);
    let mut unwrapper =
        Unwrapper { plan, is_cut, new_coordinate, variables, rewritten: ExprMap::default(), added: Vec::new() };
    for func in 0..unwrapper.plan.funcs.len() {
        let mut definitions = unwrapper.plan.funcs[func].definitions.clone();
        for expr in definitions.iter_mut().flat_map(|definition| definition.exprs_mut()) {
            *expr = unwrapper.rewrite(expr);
        }
        unwrapper.plan.funcs[func].definitions = definitions;
    }
    unwrapper.added
}

struct Unwrapper<'a> {
    plan: &'a mut Plan,
    is_cut: &'a dyn Fn(usize, usize) -> bool,
    /// In a map, stands for the coordinate in the added input.
    new_coordinate: Expr,
    /// What a map may mention: the parameters, and then `new_coordinate`.
    variables: Vec<(Symbol, Type)>,
    rewritten: ExprMap<Expr>,
    added: Vec<Unwrapped>,
}

/// A coordinate that wraps, as a map applied to a `straight` coordinate.
struct Factored {
    straight: Expr,
    map: Expr,
    tape: Tape,
}

impl Unwrapper<'_> {
    fn rewrite(&mut self, expr: &Expr) -> Expr {
        if !expr.has(Traits::READ) {
            return expr.clone();
        }
        if let Some(known) = self.rewritten.get(expr) {
            return known.clone();
        }
        let node = deep(|| expr.with_args(expr.args().iter().map(|arg| self.rewrite(arg))));
        let result = deep(|| self.rewrite_call(&node)).unwrap_or(node);
        self.rewritten.insert(expr.clone(), result.clone());
        result
    }

    /// Nothing if it is no call, or stays as it is.
    fn rewrite_call(&mut self, call: &Expr) -> Option<Expr> {
        let (Op::Call { callee, value }, coordinates) = call.parts() else { return None };
        if !coordinates.iter().any(wraps) || self.added.len() == MOST_UNWRAPPED {
            return None;
        }
        if let Some(func) = self.plan.funcs.iter().find(|func| func.symbol == *callee && func.inlined) {
            let arguments = func.args.iter().cloned().zip(coordinates.iter().cloned()).collect();
            let inlined = func.definitions[0].values[*value as usize].substitute(&arguments);
            let rewritten = self.rewrite(&inlined);
            return (rewritten != inlined).then_some(rewritten);
        }
        let input = self.plan.inputs.iter().position(|input| input.symbol == *callee)?;
        let mut straight = coordinates.to_vec();
        let mut maps = vec![None; coordinates.len()];
        let mut tapes = vec![None; coordinates.len()];
        for (dim, coordinate) in coordinates.iter().enumerate() {
            if (self.is_cut)(input, dim)
                && wraps(coordinate)
                && let Some(factored) = self.factor(coordinates, dim)
            {
                straight[dim] = factored.straight;
                maps[dim] = Some(factored.map);
                tapes[dim] = Some(factored.tape);
            }
        }
        if maps.iter().all(Option::is_none) {
            return None;
        }
        let callee = self.gathered_input(input, maps, tapes);
        Some(Expr::new(call.ty(), Op::Call { callee, value: 0 }, straight))
    }

    /// Finds the outermost part through which alone one of a call's coordinates depends on the loops.
    fn factor(&self, coordinates: &[Expr], dim: usize) -> Option<Factored> {
        let is_loop = |node: &Expr| node.as_var().is_some_and(|var| self.variables.iter().all(|(own, _)| own != var));
        let is_in_other_dim =
            |var: &Expr| (0..coordinates.len()).any(|other| other != dim && coordinates[other].any(|node| node == var));
        // Were it sheared or scaled, the crop could be far larger than the chunk.
        let is_shift = |part: &Expr| {
            !part.any(|node| match node.op() {
                Op::Add | Op::Sub => false,
                Op::Var(_) => is_loop(node) && is_in_other_dim(node),
                _ => node.has(Traits::READ) || node.any(is_loop),
            })
        };
        let coordinate = &coordinates[dim];
        let mut found = None;
        coordinate.any(|part| {
            if part.ty() == Type::I32 && part.any(is_loop) && is_shift(part) {
                let map = coordinate.rewrite(|node| if node == *part { self.new_coordinate.clone() } else { node });
                // This fails if the map still mentions a loop.
                if let Ok(tape) = Tape::new(&self.variables, [&map]) {
                    found = Some(Factored { straight: part.clone(), map, tape });
                }
            }
            found.is_some()
        });
        found
    }

    /// The input that holds `input` gathered through `maps`, which is added if it is new.
    fn gathered_input(&mut self, input: usize, maps: Vec<Option<Expr>>, tapes: Vec<Option<Tape>>) -> Symbol {
        if let Some(known) = self.added.iter().find(|known| known.input == input && known.maps == maps) {
            return known.symbol.clone();
        }
        let mut buffer = self.plan.inputs[input].clone();
        for dim in &mut buffer.dims {
            for field in [&mut dim.min, &mut dim.extent, &mut dim.stride] {
                *field = Symbol::unique(field.name());
            }
        }
        let symbol = Symbol::unique(buffer.symbol.name());
        buffer.symbol = symbol.clone();
        self.plan.inputs.push(buffer);
        self.added.push(Unwrapped { input, tapes, maps, symbol: symbol.clone() });
        symbol
    }
}

fn wraps(coordinate: &Expr) -> bool {
    coordinate.any(|node| *node.op() == Op::Mod)
}

//! The typical value of each parameter and shape: from estimates, else from bound buffers, else by default.

use kallitype_ir::{Expr, Field, Symbol, Value};
use kallitype_lang::algorithm::{Pipeline, Shape};
use kallitype_lang::plan::Buffer;
use kallitype_lang::schedule::{Directive, Schedule};
use rustc_hash::FxHashMap;

use super::Span;
use super::span::drift;

/// The min and extent of each dimension of a buffer.
pub type Extents = Vec<(i64, i64)>;

type Guess = Vec<Option<(i64, i64)>>;

#[derive(Clone, Debug, Default)]
pub struct Sizes {
    /// The typical value and the drift of each variable.
    values: FxHashMap<Symbol, (f64, f64)>,
}

impl Sizes {
    /// `bound` has the extents of the buffers at hand, by the symbol of the input or of the output Func.
    pub fn new(pipeline: &Pipeline, schedule: &Schedule, bound: &FxHashMap<Symbol, Extents>) -> Self {
        let mut sizes = Self::default();
        for (param, _) in &pipeline.arguments().params {
            let (least, most) = param.range();
            let within = number(least, f64::NEG_INFINITY).max(4.0).min(number(most, f64::INFINITY));
            sizes.set(param.symbol(), number(param.estimate().or(param.value()), within));
        }
        let at_hand = |guess: &mut Guess, symbol: &Symbol| {
            let given = bound.get(symbol).into_iter().flatten();
            guess.iter_mut().zip(given).for_each(|(guess, given)| *guess = guess.or(Some(*given)));
        };
        let mut buffers: Vec<(&Buffer, Guess)> = Vec::new();
        for entry in &pipeline.arguments().inputs {
            let mut guess = entry.input.shape().estimates();
            at_hand(&mut guess, entry.input.symbol());
            sizes.set_shape(&entry.buffer, &guess);
            buffers.push((&entry.buffer, guess));
        }
        for output in pipeline.outputs() {
            let node = &pipeline.funcs()[output.func.0];
            let shape = node.func.output_shapes().ok().and_then(|shapes| shapes.first().map(Shape::estimates));
            let mut guess = shape.unwrap_or_else(|| vec![None; node.body.args.len()]);
            for applied in schedule.get(node.func.symbol()).map(|own| own.in_force()).unwrap_or_default() {
                if let Directive::Estimate { var, min, extent } = &applied.directive
                    && let Some(dim) = node.body.args.iter().position(|arg| *arg == var.symbol)
                {
                    guess[dim] = sizes.evaluate(min).zip(sizes.evaluate(extent)).or(guess[dim]);
                }
            }
            at_hand(&mut guess, node.func.symbol());
            buffers.extend(output.buffers.iter().map(|buffer| (buffer, guess.clone())));
        }
        for (buffer, guess) in &buffers {
            sizes.set_shape(buffer, &completed(guess, buffers.iter().map(|(_, other)| other)));
        }
        for (buffer, _) in &buffers {
            sizes.constrain(buffer);
        }
        sizes
    }

    fn set(&mut self, symbol: &Symbol, value: f64) {
        let count = self.values.len() as u64;
        self.values.entry(symbol.clone()).or_insert((value, drift(count))).0 = value;
    }

    fn set_shape(&mut self, buffer: &Buffer, guess: &Guess) {
        let mut stride = 1.0;
        for (dim, (min, extent)) in buffer.dims.iter().zip(guess).filter_map(|(dim, guess)| Some((dim, (*guess)?))) {
            for (symbol, value) in [(&dim.min, min as f64), (&dim.extent, extent.max(1) as f64), (&dim.stride, stride)]
            {
                self.set(symbol, value);
            }
            stride = (stride * extent.max(1) as f64).min(f64::from(i32::MAX));
        }
    }

    fn constrain(&mut self, buffer: &Buffer) {
        for constraint in &buffer.constraints {
            let symbol = buffer.dims[constraint.dim].field(constraint.field);
            if let Some(value) = constant(&constraint.value) {
                self.values.insert(symbol.clone(), (value as f64, 0.0));
            } else if let Some(value) = self.evaluate(&constraint.value).filter(|_| constraint.field != Field::Stride) {
                self.set(symbol, value as f64);
            }
        }
    }

    /// The typical value and the drift of a variable that is no root.
    pub fn get(&self, symbol: &Symbol) -> (f64, f64) {
        self.values.get(symbol).copied().unwrap_or((1.0, 0.731))
    }

    /// The typical value of an integer that depends only on the arguments.
    pub fn evaluate(&self, expr: &Expr) -> Option<i64> {
        let typical = |node: Expr| match node.as_var().and_then(|symbol| self.values.get(symbol)) {
            Some((value, _)) => Value::float(kallitype_ir::Type::F64, *value).cast(node.ty()).into(),
            None => node.fold().unwrap_or(node),
        };
        expr.rewrite(typical).as_i64()
    }

    /// The range with this min and extent.
    pub fn span(&self, min: &Expr, extent: &Expr) -> Span {
        let is_constant = |expr: &Expr| !expr.any(|node| self.is_uncertain(node));
        Span {
            min: self.evaluate(min).unwrap_or(0),
            extent: self.evaluate(extent).unwrap_or(16).max(1),
            is_fixed: is_constant(extent),
            drift: if is_constant(min) { 0.0 } else { min.as_var().map_or(1.618, |symbol| self.get(symbol).1) },
            pace: 0.0,
        }
    }

    fn is_uncertain(&self, node: &Expr) -> bool {
        node.op().symbol().is_some_and(|symbol| self.get(symbol).1 != 0.0)
    }
}

fn number(value: Option<Value>, otherwise: f64) -> f64 {
    value.map_or(otherwise, |value| if value.ty().is_float() { value.as_float() } else { value.as_int() as f64 })
}

fn constant(expr: &Expr) -> Option<i64> {
    expr.rewrite(|node| node.fold().unwrap_or(node)).as_i64()
}

/// `guess` with its gaps filled from the largest other buffer that can say, or else with those of an image.
fn completed<'a>(guess: &Guess, others: impl Iterator<Item = &'a Guess> + Clone) -> Guess {
    let size = |other: &Guess| other.iter().flatten().fold(1i64, |size, (_, extent)| size.saturating_mul(*extent));
    let fill = |(dim, own): (usize, &Option<(i64, i64)>)| {
        let able = others.clone().filter(|other| other.get(dim).is_some_and(Option::is_some));
        let likeliest = able.filter(|other| other.len() > 1 || guess.len() == 1).max_by_key(|other| size(other));
        let default = match (guess.len(), dim) {
            (1, _) => 1 << 20,
            (_, 0 | 1) => 1024,
            _ => 3,
        };
        own.or(likeliest.and_then(|other| other[dim])).or(Some((0, default)))
    };
    guess.iter().enumerate().map(fill).collect()
}

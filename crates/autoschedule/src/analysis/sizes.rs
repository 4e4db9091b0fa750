//! The typical value of each parameter and shape: from estimates, else from bound buffers, else by default.

use kallitype_ir::{Expr, Field, Result, Symbol, Type, Value};
use kallitype_lang::algorithm::{Node, Pipeline, Shape};
use kallitype_lang::check::{expected_estimates, with_expectations};
use kallitype_lang::plan::Buffer;
use kallitype_lang::schedule::{self, Directive, Schedule};
use rustc_hash::{FxHashMap, FxHashSet};

use super::span::{Span, random_tag};
use crate::options::Options;

/// What is assumed where nothing is known.
const DEFAULT_PARAMETER: f64 = 4.0;
const DEFAULT_VECTOR_LENGTH: i64 = 1 << 20;
const DEFAULT_IMAGE_SIDE: i64 = 1024;
const DEFAULT_CHANNELS: i64 = 3;
const DEFAULT_REDUCTION_EXTENT: i64 = 16;
/// Any tags but zero would do for these.
const UNKNOWN_VARIABLE: Typical = Typical { value: 1.0, tag: 0.731 };
const COMPUTED_MIN_TAG: f64 = 1.618;

/// The min and extent of each dimension of a buffer, where they are known.
type Estimates = Vec<Option<(i64, i64)>>;

#[derive(Clone, Debug, Default)]
pub struct Sizes {
    values: FxHashMap<Symbol, Typical>,
    /// The extents for which there is neither an estimate nor a buffer.
    guessed: FxHashSet<Symbol>,
    /// Whether something that counts as fixed is only expected, and so can be larger in the general form.
    pub has_expected_sizes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Typical {
    pub value: f64,
    /// As [`Span::tag`]: zero if the variable has this value in every run.
    pub tag: f64,
}

struct EstimatedBuffer<'a> {
    buffer: Buffer,
    estimates: Estimates,
    /// Those of the buffer at hand.
    strides: Option<&'a Vec<i64>>,
}

impl Sizes {
    pub fn new(pipeline: &Pipeline, schedule: &Schedule, options: &Options) -> Result<Self> {
        let mut sizes = Self::default();
        for (param, _) in &pipeline.arguments().params {
            let (least, most) = param.range();
            let at_hand = options.scalars.get(param.symbol()).copied();
            let default = number(least, f64::NEG_INFINITY).max(DEFAULT_PARAMETER).min(number(most, f64::INFINITY));
            sizes.set(param.symbol(), number(param.estimate().or(at_hand).or(param.value()), default));
        }
        for (symbol, value) in expected_estimates(pipeline, schedule) {
            sizes.values.insert(symbol, Typical { value: number(Some(value), 0.0), tag: 0.0 });
            sizes.has_expected_sizes = true;
        }
        let estimated = |owner: &Symbol, buffer: &Buffer, mut estimates: Estimates| {
            for (estimate, given) in estimates.iter_mut().zip(options.buffers.get(owner).into_iter().flatten()) {
                estimate.get_or_insert(*given);
            }
            let strides = options.strides.get(owner).filter(|strides| strides.len() == buffer.dims.len());
            with_expectations(pipeline, schedule, owner, buffer).map(|buffer| EstimatedBuffer {
                buffer,
                estimates,
                strides,
            })
        };
        let mut buffers = Vec::new();
        for entry in &pipeline.arguments().inputs {
            let input = estimated(entry.input.symbol(), &entry.buffer, entry.input.shape().estimates())?;
            // The estimates of outputs can be in terms of these.
            sizes.set_shape(&input, &input.estimates);
            buffers.push(input);
        }
        for output in pipeline.outputs() {
            let node = &pipeline.funcs()[output.func.0];
            for buffer in &output.buffers {
                buffers.push(estimated(node.func.symbol(), buffer, sizes.output_estimates(node, schedule))?);
            }
        }
        for each in &buffers {
            sizes.set_shape(each, &completed(&each.estimates, &buffers));
            let unknown = each.buffer.dims.iter().zip(&each.estimates).filter(|(_, estimate)| estimate.is_none());
            sizes.guessed.extend(unknown.map(|(dim, _)| dim.extent.clone()));
        }
        for each in &buffers {
            sizes.apply_constraints(&each.buffer);
        }
        Ok(sizes)
    }

    pub fn is_known(&self, extent: &Symbol) -> bool {
        !self.guessed.contains(extent)
    }

    pub fn known(&self) -> schedule::Typical {
        let known = self.values.iter().filter(|(symbol, _)| self.is_known(symbol));
        known.map(|(symbol, typical)| (symbol.clone(), typical.value)).collect()
    }

    /// What is typical of a parameter or a field of a shape.
    pub fn get(&self, symbol: &Symbol) -> Typical {
        self.values.get(symbol).copied().unwrap_or(UNKNOWN_VARIABLE)
    }

    /// The range with this min and extent.
    pub fn span(&self, min: &Expr, extent: &Expr) -> Span {
        let varies = |node: &Expr| node.op().symbol().is_some_and(|symbol| self.get(symbol).tag != 0.0);
        Span {
            min: self.evaluate(min).unwrap_or(0),
            extent: self.evaluate(extent).unwrap_or(DEFAULT_REDUCTION_EXTENT).max(1),
            is_fixed: !extent.any(varies),
            tag: if min.any(varies) {
                min.as_var().map_or(COMPUTED_MIN_TAG, |symbol| self.get(symbol).tag)
            } else {
                0.0
            },
            loop_tag: 0.0,
        }
    }

    /// The typical value of an integer that depends only on the arguments.
    fn evaluate(&self, expr: &Expr) -> Option<i64> {
        let typical = |node: Expr| match node.as_var().and_then(|symbol| self.values.get(symbol)) {
            Some(typical) => Value::float(Type::F64, typical.value).cast(node.ty()).into(),
            None => node.fold().unwrap_or(node),
        };
        expr.rewrite(typical).as_i64()
    }

    fn output_estimates(&self, output: &Node, schedule: &Schedule) -> Estimates {
        let of_shape = output.func.output_shapes().ok().and_then(|shapes| shapes.first().map(Shape::estimates));
        let mut estimates = of_shape.unwrap_or_else(|| vec![None; output.body.args.len()]);
        for applied in schedule.get(output.func.symbol()).map(|own| own.in_force()).unwrap_or_default() {
            if let Directive::Estimate { var, min, extent } = &applied.directive
                && let Some(dim) = output.body.args.iter().position(|arg| *arg == var.symbol)
                && let Some(range) = self.evaluate(min).zip(self.evaluate(extent))
            {
                estimates[dim] = Some(range);
            }
        }
        estimates
    }

    fn set(&mut self, symbol: &Symbol, value: f64) {
        let tag = random_tag(self.values.len() as u64);
        self.values.entry(symbol.clone()).or_insert(Typical { value, tag }).value = value;
    }

    fn set_shape(&mut self, each: &EstimatedBuffer, estimates: &Estimates) {
        let mut stride = 1.0;
        for (index, (dim, estimate)) in each.buffer.dims.iter().zip(estimates).enumerate() {
            let Some((min, extent)) = *estimate else { continue };
            let extent = extent.max(1) as f64;
            self.set(&dim.min, min as f64);
            self.set(&dim.extent, extent);
            self.set(&dim.stride, each.strides.map_or(stride, |strides| strides[index] as f64));
            stride = (stride * extent).min(f64::from(i32::MAX));
        }
    }

    fn apply_constraints(&mut self, buffer: &Buffer) {
        self.has_expected_sizes |= buffer.expected.iter().any(|each| each.field == Field::Extent);
        for constraint in buffer.constraints.iter().chain(&buffer.expected) {
            let symbol = buffer.dims[constraint.dim].field(constraint.field);
            if let Some(constant) = constraint.value.rewrite(|node| node.fold().unwrap_or(node)).as_i64() {
                self.values.insert(symbol.clone(), Typical { value: constant as f64, tag: 0.0 });
            } else if constraint.field != Field::Stride
                && let Some(value) = self.evaluate(&constraint.value)
            {
                self.set(symbol, value as f64);
            }
        }
    }
}

fn number(value: Option<Value>, otherwise: f64) -> f64 {
    value.map_or(otherwise, |value| if value.ty().is_float() { value.as_float() } else { value.as_int() as f64 })
}

/// `own` with its gaps filled from the largest of `buffers` that can say, or else with those of an image.
fn completed(own: &Estimates, buffers: &[EstimatedBuffer]) -> Estimates {
    let size = |other: &&Estimates| other.iter().flatten().fold(1i64, |size, (_, extent)| size.saturating_mul(*extent));
    let is_vector = own.len() == 1;
    let mut estimates = own.clone();
    for (dim, estimate) in estimates.iter_mut().enumerate() {
        let can_say =
            |other: &&Estimates| other.get(dim).is_some_and(Option::is_some) && (other.len() > 1 || is_vector);
        let largest = buffers.iter().map(|other| &other.estimates).filter(can_say).max_by_key(size);
        let default_extent = match dim {
            _ if is_vector => DEFAULT_VECTOR_LENGTH,
            0 | 1 => DEFAULT_IMAGE_SIDE,
            _ => DEFAULT_CHANNELS,
        };
        estimate.get_or_insert(largest.and_then(|other| other[dim]).unwrap_or((0, default_extent)));
    }
    estimates
}

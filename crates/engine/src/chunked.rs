//! A pipeline that computes one chunk of its output from crops of its inputs, as if all of each were in memory.
//!
//! The variables that held a buffer's min and extent become parameters with the whole's values, and the buffer gets
//! new ones that nothing mentions. So boundary conditions see the whole, and bounds inference finds the crop.
//! Reads that wrap around are the exception, which [`unwrap`](crate::unwrap) takes out.

use std::sync::Arc;

use kallitype_ir::{Constraint, Expr, Field, Op, Piece, Result, Symbol, Tape, Target, Type, Value, error};
use kallitype_lang::plan::{self, Bound, Param, Plan, Requirement};
use kallitype_runtime::{Buffer, Dim, Dims, View};

use crate::admit::check_count;
use crate::convert::{IntoCompilerError, element_type};
use crate::executable::Executable;
use crate::unwrap::unwrap_reads;

/// One dimension of an array that starts at zero.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub extent: i32,
    /// Whether it is in several chunks.
    pub is_cut: bool,
}

pub struct Chunked {
    executable: Executable,
    scalars: Vec<Value>,
    /// One for each input of the executable.
    sources: Vec<Source>,
}

enum Source {
    Whole(Arc<View>),
    /// Where a dimension has a map, the array's coordinate is computed from the scalars and then the crop's.
    Cropped {
        array: usize,
        maps: Vec<Option<Tape>>,
    },
}

/// Which dimension of each crop and result is innermost in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Innermost {
    First,
    Last,
}

/// What is given for an input of the plan.
pub enum Given {
    Whole(Arc<View>),
    /// The caller's number for the array, and its dimensions.
    Chunks(usize, Vec<Span>),
}

/// The box that a chunk needs of one of its crops.
pub struct Need {
    /// Identifies the crop to [`Chunked::wrapped`].
    pub crop: usize,
    pub array: usize,
    pub dims: Dims,
}

impl Chunked {
    /// `scalars` and `inputs` are in the plan's order. Machine code is made when it is first run.
    pub fn new(
        plan: &Plan,
        mut scalars: Vec<Value>,
        inputs: &[Given],
        output: &[Span],
        innermost: Innermost,
        target: &Target,
    ) -> Result<Self> {
        target.check_supported()?;
        let mut plan = plan.clone();
        for (buffer, given) in plan.inputs.iter_mut().zip(inputs) {
            if let Given::Chunks(_, spans) = given {
                require_expected(buffer, spans);
            }
        }
        for buffer in plan.outputs.iter_mut().flat_map(|each| &mut each.buffers) {
            require_expected(buffer, output);
        }
        // Guarded tails suit chunks of any size, and read no more than is needed.
        let mut plan = plan.general().unwrap_or(plan);
        let mut sources = Vec::new();
        let mut chunked_buffers = Vec::new();
        for (buffer, given) in plan.inputs.iter_mut().zip(inputs) {
            match given {
                Given::Whole(view) => sources.push(Source::Whole(view.clone())),
                Given::Chunks(array, spans) => {
                    sources.push(Source::Cropped { array: *array, maps: vec![None; spans.len()] });
                    chunked_buffers.push((buffer, &spans[..]));
                }
            }
        }
        for each in &mut plan.outputs {
            chunked_buffers.extend(each.buffers.iter_mut().map(|buffer| (buffer, output)));
            for (bound, span) in plan.funcs[each.func.0].bounds.iter_mut().zip(output) {
                if span.is_cut {
                    *bound = Bound::default();
                }
            }
        }
        for (buffer, spans) in chunked_buffers {
            let rank = buffer.dims.len();
            if rank != spans.len() {
                let given = spans.len();
                return Err(error!(Argument, "{} has {rank} dimensions, but its shape has {given}", buffer.symbol));
            }
            plan.requirements.extend(buffer.constraints.iter().filter_map(|each| requirement(buffer, each)));
            detach(buffer, spans, &mut plan.params, &mut scalars);
        }

        let is_cut = |input: usize, dim: usize| match inputs.get(input) {
            Some(Given::Chunks(_, spans)) => spans[dim].is_cut,
            _ => false,
        };
        for unwrapped in unwrap_reads(&mut plan, &is_cut) {
            let Given::Chunks(array, _) = inputs[unwrapped.input] else { unreachable!("only chunks are cut") };
            sources.push(Source::Cropped { array, maps: unwrapped.tapes });
        }
        for (buffer, source) in plan.inputs.iter_mut().zip(&sources) {
            if matches!(source, Source::Cropped { .. }) {
                make_dense(buffer, innermost);
            }
        }
        for buffer in plan.outputs.iter_mut().flat_map(|each| &mut each.buffers) {
            make_dense(buffer, innermost);
        }
        Ok(Self { executable: Executable::lower(&plan, target)?, scalars, sources })
    }

    /// What computing `region` of each output reads. Where the schedule computes more than the whole output needs, a
    /// box can reach past its array; any values will do there.
    pub fn needs(&self, region: &[Dim]) -> Result<Vec<Need>> {
        let mut views = Vec::new();
        for (position, buffer) in self.executable.module().buffers.iter().enumerate() {
            let unallocated = |dims: &[Dim]| Buffer::unallocated(element_type(buffer.ty), dims).lift();
            views.push(match self.sources.get(position) {
                Some(Source::Whole(view)) => view.clone(),
                Some(Source::Cropped { maps, .. }) => unallocated(&vec![Dim::default(); maps.len()])?.view(),
                None => unallocated(region)?.view(),
            });
        }
        let shapes = self.executable.infer_bounds(&self.scalars, &views)?;
        self.executable.check_shapes(&self.scalars, &views, &shapes)?;
        let mut needs = Vec::new();
        for (crop, (source, dims)) in self.sources.iter().zip(shapes).enumerate() {
            if let Source::Cropped { array, .. } = source {
                needs.push(Need { crop, array: *array, dims });
            }
        }
        Ok(needs)
    }

    /// How many dimensions a crop has.
    pub fn rank(&self, crop: usize) -> usize {
        self.executable.inputs().get(crop).map_or(0, |input| input.dims.len())
    }

    /// The array's coordinate for each of a crop's, in one dimension; nothing if they are the same.
    pub fn wrapped(&self, crop: usize, dim: usize, coordinates: std::ops::Range<i32>) -> Option<Vec<i32>> {
        let Source::Cropped { maps, .. } = self.sources.get(crop)? else { return None };
        let map = maps.get(dim)?.as_ref()?;
        let mut registers = Vec::new();
        let mut slots: Vec<u64> = self.scalars.iter().map(|value| value.to_slot()).chain([0]).collect();
        let wrap = |coordinate: i32| {
            slots[self.scalars.len()] = coordinate as u64;
            map.run(&slots, &mut registers).expect("only indices overflow");
            map.result(&registers, 0).as_int() as i32
        };
        Some(coordinates.map(wrap).collect())
    }

    /// Computes `region` of each output, given a dense array for each of its [`needs`](Self::needs).
    pub fn run(&self, region: &[Dim], crops: &[Arc<View>]) -> Result<Vec<Buffer>> {
        self.executable.target().check_runs_here()?;
        let needs = self.needs(region)?;
        check_count("crops", needs.len(), crops.len())?;
        let mut crops = needs.iter().zip(crops);
        let mut views = Vec::new();
        for source in &self.sources {
            if let Source::Whole(view) = source {
                views.push(view.clone());
            } else if let Some((need, crop)) = crops.next() {
                views.push(Arc::new(moved_to(crop, &need.dims)?));
            }
        }
        self.executable.realize_regions(&self.scalars, &views, &vec![region.into(); self.executable.outputs().len()])
    }
}

/// `crop`, with the mins of `dims`.
fn moved_to(crop: &View, dims: &[Dim]) -> Result<View> {
    let mut view = crop.clone();
    for (index, dim) in dims.iter().enumerate() {
        view = view.with_min(index, dim.min).lift()?;
    }
    Ok(view)
}

/// Makes a constraint of each expected min and extent that holds of every chunk.
fn require_expected(buffer: &mut plan::Buffer, spans: &[Span]) {
    for expected in &buffer.expected {
        let actual = match (expected.field, spans.get(expected.dim)) {
            (Field::Min, Some(Span { is_cut: false, .. })) => 0,
            (Field::Extent, Some(&Span { is_cut: false, extent })) => extent,
            _ => continue,
        };
        let is_constrained =
            buffer.constraints.iter().any(|each| each.dim == expected.dim && each.field == expected.field);
        if expected.value.as_i64() == Some(actual.into()) && !is_constrained {
            buffer.constraints.push(expected.clone());
        }
    }
}

/// A constraint on a min or extent, as a condition on the whole.
fn requirement(buffer: &plan::Buffer, Constraint { dim, field, value }: &Constraint) -> Option<Requirement> {
    if *field == Field::Stride {
        return None;
    }
    let name = field.name();
    let actual = Expr::var(Type::I32, buffer.dims[*dim].field(*field));
    Some(Requirement {
        condition: Expr::binary(Op::Eq, &actual, value),
        message: vec![
            Piece::Text(format!("the {name} of dimension {dim} of {} is ", buffer.symbol)),
            Piece::Value,
            Piece::Text(", but is constrained to ".into()),
            Piece::Value,
        ],
        shown: vec![actual, value.clone()],
        location: buffer.location.clone(),
    })
}

/// Makes `buffer` a crop. The variables that held its mins and extents are added to `params`, and their values
/// for the whole to `scalars`.
fn detach(buffer: &mut plan::Buffer, spans: &[Span], params: &mut Vec<Param>, scalars: &mut Vec<Value>) {
    let int = |value: i32| Expr::int(Type::I32, value);
    for (index, (dim, span)) in buffer.dims.iter_mut().zip(spans).enumerate() {
        for (field, symbol, value) in [(Field::Min, &mut dim.min, 0), (Field::Extent, &mut dim.extent, span.extent)] {
            // The compiler knows as much as it would of the whole, so it unrolls and rounds alike.
            let is_known = buffer.constraints.iter().any(|each| each.dim == index && each.field == field);
            let min = Some(int(if is_known { value } else { 0 }));
            let max = Some(int(if is_known { value } else { i32::MAX }));
            let symbol = std::mem::replace(symbol, Symbol::unique(symbol.name()));
            params.push(Param { symbol, ty: Type::I32, min, max, expected: None, location: buffer.location.clone() });
            scalars.push(Value::int(Type::I32, value));
        }
    }
    buffer.constraints.retain(|each| each.field != Field::Stride && !spans[each.dim].is_cut);
    buffer.alignment = 0;
}

/// Constrains the strides of a crop to leave no gaps.
fn make_dense(buffer: &mut plan::Buffer, innermost: Innermost) {
    let mut order: Vec<usize> = (0..buffer.dims.len()).collect();
    if innermost == Innermost::Last {
        order.reverse();
    }
    let mut stride = Expr::int(Type::I32, 1);
    for dim in order {
        let fixed = buffer.constraints.iter().find(|each| each.dim == dim && each.field == Field::Extent);
        let extent = fixed.map(|each| each.value.clone()).filter(|extent| extent.as_i64().is_some());
        buffer.constraints.push(Constraint { dim, field: Field::Stride, value: stride.clone() });
        // A bounds query puts free dimensions outside those before them, which in this order is dense.
        if extent.is_none() && innermost == Innermost::First {
            break;
        }
        let extent = extent.unwrap_or_else(|| Expr::var(Type::I32, &buffer.dims[dim].extent));
        let product = Expr::binary(Op::Mul, &stride, &extent);
        stride = product.fold().unwrap_or(product);
    }
}

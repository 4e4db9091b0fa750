//! A pipeline that computes one chunk of its output from crops of its inputs, as if all of each were in memory.
//!
//! The variables that held a buffer's min and extent become parameters with the whole's values, and the buffer gets
//! new ones that nothing mentions. So boundary conditions see the whole, and bounds inference finds the crop.
//!
//! A read that wraps around, such as `image[(x + 1) % width]`, would need opposite edges and so all between them. It
//! becomes `unwrapped[x + 1]`, a further input that the caller gathers.

use std::sync::Arc;

use kallitype_ir::{
    Constraint, Expr, ExprMap, Field, Op, Piece, Result, Symbol, Tape, Target, Traits, Type, Value, deep, error,
};
use kallitype_lang::plan::{self, Bound, Param, Plan, Requirement};
use kallitype_runtime::{Buffer, Dim, Dims, View};

use crate::{Executable, IntoCompilerError, element_type};

/// Each way of wrapping is gathered by itself, so a pipeline gets only this many.
const MOST_UNWRAPPED: usize = 64;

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
        target: &Target,
    ) -> Result<Self> {
        target.check_supported()?;
        // Guarded tails suit chunks of any size, and read no more than is needed.
        let mut plan = plan.with_guarded_tails().unwrap_or_else(|| plan.clone());
        let (mut sources, mut wholes) = (Vec::new(), Vec::new());
        for (buffer, given) in plan.inputs.iter_mut().zip(inputs) {
            sources.push(match given {
                Given::Whole(view) => Source::Whole(view.clone()),
                Given::Chunks(array, spans) => {
                    wholes.push((buffer, &spans[..]));
                    Source::Cropped { array: *array, maps: vec![None; spans.len()] }
                }
            });
        }
        for each in &mut plan.outputs {
            wholes.extend(each.buffers.iter_mut().map(|buffer| (buffer, output)));
            let bounds = plan.funcs[each.func.0].bounds.iter_mut().zip(output);
            bounds.filter(|(_, span)| span.is_cut).for_each(|(bound, _)| *bound = Bound::default());
        }
        for (buffer, spans) in wholes {
            if buffer.dims.len() != spans.len() {
                let (name, rank, given) = (&buffer.symbol, buffer.dims.len(), spans.len());
                return Err(error!(Argument, "{name} has {rank} dimensions, but its shape has {given}"));
            }
            plan.requirements.extend(buffer.constraints.iter().filter_map(|each| requirement(buffer, each)));
            for (param, value) in detach(buffer, spans) {
                plan.params.push(param);
                scalars.push(value);
            }
        }
        let mut unwrapper = Unwrapper { plan, inputs, sources, done: ExprMap::default(), known: Vec::new() };
        unwrapper.unwrap_all();
        Ok(Self { executable: Executable::lower(&unwrapper.plan, target)?, scalars, sources: unwrapper.sources })
    }

    /// What computing `region` of each output reads. Where the schedule computes more than the whole output needs, a
    /// box can reach past its array; any values will do there.
    pub fn needs(&self, region: &[Dim]) -> Result<Vec<Need>> {
        let module = self.executable.module();
        let view = |(position, buffer): (usize, &kallitype_ir::BufferArgument)| {
            let dims = match self.sources.get(position) {
                Some(Source::Whole(view)) => return Ok(view.clone()),
                Some(Source::Cropped { maps, .. }) => &vec![Dim::default(); maps.len()],
                None => region,
            };
            Ok(Buffer::unallocated(element_type(buffer.ty), dims).lift()?.view())
        };
        let views = module.buffers.iter().enumerate().map(view).collect::<Result<Vec<_>>>()?;
        let shapes = self.executable.infer_bounds(&self.scalars, &views)?;
        self.executable.check_shapes(&self.scalars, &views, &shapes)?;
        let need = |(crop, (source, dims)): (usize, (&Source, Dims))| match source {
            Source::Cropped { array, .. } => Some(Need { crop, array: *array, dims }),
            Source::Whole(_) => None,
        };
        Ok(self.sources.iter().zip(shapes).enumerate().filter_map(need).collect())
    }

    /// The array's coordinate for each of a crop's, in one dimension; nothing if they are the same.
    pub fn wrapped(&self, crop: usize, dim: usize, coordinates: std::ops::Range<i32>) -> Option<Vec<i32>> {
        let Source::Cropped { maps, .. } = self.sources.get(crop)? else { return None };
        let (map, mut registers) = (maps.get(dim)?.as_ref()?, Vec::new());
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
        crate::admit::check_count("crops", needs.len(), crops.len())?;
        let mut crops = needs.iter().zip(crops).map(|(need, crop)| {
            let mut dims = need.dims.iter().enumerate();
            dims.try_fold(View::clone(crop), |view, (index, dim)| view.with_min(index, dim.min)).lift().map(Arc::new)
        });
        let view = |source: &Source| match source {
            Source::Whole(view) => Some(Ok(view.clone())),
            Source::Cropped { .. } => crops.next(),
        };
        let views = self.sources.iter().filter_map(view).collect::<Result<Vec<_>>>()?;
        self.executable.realize_regions(&self.scalars, &views, &vec![region.into(); self.executable.outputs().len()])
    }
}

/// A constraint on a min or extent, as a condition on the whole.
fn requirement(buffer: &plan::Buffer, Constraint { dim, field, value }: &Constraint) -> Option<Requirement> {
    let actual = Expr::var(Type::I32, buffer.dims[*dim].field(*field));
    let what = format!("{field:?} of dimension {dim}").to_lowercase();
    let text = [format!("the {what} of {} is ", buffer.symbol), ", but is constrained to ".into()];
    (*field != Field::Stride).then(|| Requirement {
        condition: Expr::binary(Op::Eq, &actual, value),
        message: text.into_iter().flat_map(|text| [Piece::Text(text), Piece::Value]).collect(),
        shown: vec![actual, value.clone()],
        location: buffer.location.clone(),
    })
}

/// Makes `buffer` a dense crop. Gives the variables that held its mins and extents, with their values for the whole.
fn detach(buffer: &mut plan::Buffer, spans: &[Span]) -> Vec<(Param, Value)> {
    let mut params = Vec::new();
    for (index, (dim, span)) in buffer.dims.iter_mut().zip(spans).enumerate() {
        for (field, symbol, value) in [(Field::Min, &mut dim.min, 0), (Field::Extent, &mut dim.extent, span.extent)] {
            // The compiler knows as much as it would of the whole, so it unrolls and rounds alike.
            let is_known = buffer.constraints.iter().any(|each| (each.dim, each.field) == (index, field));
            let [min, max] =
                if is_known { [value; 2] } else { [0, i32::MAX] }.map(|end| Some(Expr::int(Type::I32, end)));
            let symbol = std::mem::replace(symbol, Symbol::unique(symbol.name()));
            let param = Param { symbol, ty: Type::I32, min, max, location: buffer.location.clone() };
            params.push((param, Value::int(Type::I32, value)));
        }
    }
    buffer.constraints.retain(|each| each.field != Field::Stride && !spans[each.dim].is_cut);
    let dense = Constraint { dim: 0, field: Field::Stride, value: Expr::int(Type::I32, 1) };
    buffer.constraints.extend((!spans.is_empty()).then_some(dense));
    buffer.alignment = 0;
    params
}

struct Unwrapper<'a> {
    plan: Plan,
    inputs: &'a [Given],
    sources: Vec<Source>,
    done: ExprMap<Expr>,
    /// The input and the maps of each input that was added.
    known: Vec<(usize, Vec<Option<Expr>>)>,
}

impl Unwrapper<'_> {
    fn unwrap_all(&mut self) {
        let hole = Expr::var(Type::I32, &Symbol::unique("unwrapped"));
        for func in 0..self.plan.funcs.len() {
            let mut definitions = self.plan.funcs[func].definitions.clone();
            definitions.iter_mut().flat_map(|each| each.exprs_mut()).for_each(|expr| *expr = self.unwrap(expr, &hole));
            self.plan.funcs[func].definitions = definitions;
        }
    }

    fn unwrap(&mut self, expr: &Expr, hole: &Expr) -> Expr {
        if !expr.has(Traits::READ) {
            return expr.clone();
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let node = deep(|| expr.with_args(expr.args().iter().map(|arg| self.unwrap(arg, hole))));
        let result = deep(|| self.unwrap_call(&node, hole)).unwrap_or(node);
        self.done.insert(expr.clone(), result.clone());
        result
    }

    fn unwrap_call(&mut self, call: &Expr, hole: &Expr) -> Option<Expr> {
        let (Op::Call { callee, value }, at) = call.parts() else { return None };
        let wraps = |coordinate: &Expr| coordinate.any(|node| *node.op() == Op::Mod);
        if !at.iter().any(wraps) || self.known.len() == MOST_UNWRAPPED {
            return None;
        }
        if let Some(func) = self.plan.funcs.iter().find(|func| func.symbol == *callee && func.inlined) {
            let coordinates = func.args.iter().cloned().zip(at.iter().cloned()).collect();
            let inlined = func.definitions[0].values[*value as usize].substitute(&coordinates);
            return Some(self.unwrap(&inlined, hole)).filter(|unwrapped| *unwrapped != inlined);
        }
        let input = self.plan.inputs.iter().position(|input| input.symbol == *callee)?;
        let Given::Chunks(array, spans) = self.inputs.get(input)? else { return None };
        let scalars = self.plan.params.iter().map(|param| (param.symbol.clone(), param.ty));
        let variables: Vec<_> = scalars.chain(hole.as_var().map(|hole| (hole.clone(), Type::I32))).collect();
        let is_loop = |node: &Expr| node.as_var().is_some_and(|var| variables.iter().all(|(known, _)| known != var));

        let (mut straight, mut maps, mut tapes) = (at.to_vec(), vec![None; at.len()], vec![None; at.len()]);
        for (dim, coordinate) in at.iter().enumerate().filter(|(dim, each)| spans[*dim].is_cut && wraps(each)) {
            // Were it sheared or scaled, the crop could be far larger than the chunk.
            let is_elsewhere =
                |var: &Expr| (0..at.len()).any(|other| other != dim && at[other].any(|node| node == var));
            let is_shift = |part: &Expr| {
                !part.any(|node| match node.op() {
                    Op::Add | Op::Sub => false,
                    Op::Var(_) => is_loop(node) && is_elsewhere(node),
                    _ => node.has(Traits::READ) || node.any(is_loop),
                })
            };
            // The outermost part through which alone the coordinate depends on the loops.
            coordinate.any(|part| {
                if part.ty() == Type::I32 && part.any(is_loop) && is_shift(part) {
                    let map = coordinate.rewrite(|node| if node == *part { hole.clone() } else { node });
                    if let Ok(tape) = Tape::new(&variables, [&map]) {
                        (straight[dim], maps[dim], tapes[dim]) = (part.clone(), Some(map), Some(tape));
                    }
                }
                maps[dim].is_some()
            });
        }
        maps.iter().flatten().next()?;
        let position = self.known.iter().position(|known| known.0 == input && known.1 == maps).unwrap_or_else(|| {
            let mut buffer = self.plan.inputs[input].clone();
            let fields = buffer.dims.iter_mut().flat_map(|dim| [&mut dim.min, &mut dim.extent, &mut dim.stride]);
            fields.chain([&mut buffer.symbol]).for_each(|symbol| *symbol = Symbol::unique(symbol.name()));
            self.plan.inputs.push(buffer);
            self.sources.push(Source::Cropped { array: *array, maps: tapes });
            self.known.push((input, maps));
            self.known.len() - 1
        });
        let callee = self.plan.inputs[self.inputs.len() + position].symbol.clone();
        Some(Expr::new(call.ty(), Op::Call { callee, value: 0 }, straight))
    }
}

//! Compiles and runs one case, and compares every output, and the memory around it, with the interpreter.

use std::sync::Arc;

use kallitype_engine::{IntoCompilerError, compile_lazily, element_type, lower};
use kallitype_interp::{Array, Interpreter};
use kallitype_ir::{
    BufferArgument, DeviceApi, ErrorKind, Field, Kernel, Result, Stmt, Symbol, Target, Type, Value, error,
};
use kallitype_lang::check::{Checked, check};
use kallitype_lang::plan::{Split, Tail};
use kallitype_runtime::{Buffer, View};

use crate::ahead::Ahead;
use crate::case::{Call, Case};
use crate::layout::Layout;
use crate::outcome::{Outcome, TOO_LARGE, Verdict};
use crate::subject::Subject;

/// The min and extent of each dimension.
type Region = Vec<(i32, i32)>;

/// What they hold.
const GUARD: i128 = 0x5d;
/// A run that needs a larger buffer is left out.
const MAX_ELEMENTS: i64 = 60_000;
/// So is a longer kernel, which a software driver can take minutes to compile.
const MAX_SHADER_OPERATIONS: usize = 1_500;
const MAX_OPENCL_OPERATIONS: usize = 20_000;

impl Case {
    /// Compiles it just in time, unless `ahead` says how else.
    pub fn try_on(&self, target: &Target, ahead: Option<&Ahead>) -> Result<Outcome> {
        let checked = check(&self.pipeline, &self.schedule, target)?;
        if let Some(limit) = target.gpu_apis().filter_map(max_operations).min()
            && lower(&checked.plan, target)?.kernels.iter().any(|kernel| scalar_operations(kernel) > limit)
        {
            return Err(error!(Limit, "{TOO_LARGE}"));
        }
        let subject: Box<dyn Subject> = match ahead {
            Some(ahead) => Box::new(ahead.build(&checked, target)?),
            None => Box::new(compile_lazily(&checked.plan, target)?),
        };
        let (inputs, outputs) = subject.module().buffers.split_at(checked.plan.inputs.len());
        let trial = Trial { case: self, checked, subject: &*subject, inputs, outputs };
        let mut outcomes: Vec<Outcome> =
            self.calls.iter().map(|call| trial.call(call).unwrap_or_else(Outcome::from)).collect();
        outcomes.sort_by_key(|outcome| (!outcome.is_failure(), outcome.verdict));
        Ok(outcomes.swap_remove(0))
    }
}

fn max_operations(api: DeviceApi) -> Option<usize> {
    match api {
        DeviceApi::Cuda => None,
        DeviceApi::OpenCl => Some(MAX_OPENCL_OPERATIONS),
        _ => Some(MAX_SHADER_OPERATIONS),
    }
}

fn scalar_operations(kernel: &Kernel) -> usize {
    let mut count = 0;
    Stmt::visit_all(&kernel.body, &mut |stmt| {
        let mut seen = Default::default();
        for expr in stmt.exprs() {
            expr.visit_unseen(&mut seen, |node| {
                count += usize::from(node.ty().lanes) * usize::from(!node.args().is_empty());
                true
            });
        }
    });
    count
}

struct Trial<'a> {
    case: &'a Case,
    checked: Checked,
    subject: &'a dyn Subject,
    inputs: &'a [BufferArgument],
    outputs: &'a [BufferArgument],
}

/// The region of each buffer of a run.
struct Regions {
    inputs: Vec<Region>,
    outputs: Vec<Region>,
}

/// A buffer in the middle of a larger one, which shows up stores that stray.
struct Framed {
    frame: Array,
    whole: Arc<View>,
    inner: Arc<View>,
}

impl Trial<'_> {
    fn call(&self, call: &Call) -> Result<Outcome> {
        let value = |symbol| call.params.iter().find(|(own, _)| own == symbol).map(|(_, value)| *value);
        let scalars: Option<Vec<Value>> = self.checked.plan.params.iter().map(|param| value(&param.symbol)).collect();
        let scalars = scalars.ok_or_else(|| error!(Internal, "a parameter has no value"))?;
        let asked: Vec<Region> = self.outputs.iter().map(|out| call.region[..out.dims.len()].to_vec()).collect();
        let Regions { inputs, outputs: grown } = self.query(call, &scalars, &asked)?;
        let large =
            |region: &Region| region.iter().map(|(_, extent)| i64::from(*extent)).product::<i64>() > MAX_ELEMENTS;
        if inputs.iter().chain(&grown).any(large) {
            return Err(error!(Limit, "{TOO_LARGE}"));
        }
        let outcome = match self.compare(call, &scalars, &inputs, &asked) {
            Err(error) if error.kind == ErrorKind::Argument && asked != grown => {
                self.compare(call, &scalars, &inputs, &grown)
            }
            outcome => outcome,
        };
        outcome.map_err(|error| match error.kind {
            ErrorKind::Argument if self.suits_any_size() => error!(Internal, "it asks for too much: {error}"),
            _ => error,
        })
    }

    /// Whether nothing in the schedule, or another output, makes a Func cover more than is needed.
    fn suits_any_size(&self) -> bool {
        let plan = &self.checked.plan;
        let guarded = plan.general();
        let mut splits = guarded.as_ref().unwrap_or(plan).stages.iter().flat_map(|stage| &stage.splits);
        plan.outputs.len() == 1
            && plan.funcs.iter().flat_map(|func| &func.bounds).all(|bound| bound.location.is_none())
            && !splits.any(|split| matches!(split, Split::Split { tail: Tail::RoundUp | Tail::ShiftInwards, .. }))
    }

    /// The regions of the inputs and outputs that a run over `asked` needs.
    fn query(&self, call: &Call, scalars: &[Value], asked: &[Region]) -> Result<Regions> {
        let open = |buffer: &BufferArgument, region: &Region| {
            Buffer::unallocated(element_type(buffer.ty), &Layout::Rows.dims(region)?).lift()
        };
        let mut views = Vec::new();
        for input in self.inputs {
            let buffer = match call.bounded.iter().find(|(symbol, _)| symbol.name() == input.symbol.name()) {
                Some((_, region)) => Buffer::with_dims(element_type(input.ty), &Layout::Rows.dims(region)?).lift()?,
                None => open(input, &vec![(0, 0); input.dims.len()])?,
            };
            views.push(buffer.view());
        }
        for (output, region) in self.outputs.iter().zip(asked) {
            views.push(open(output, region)?.view());
        }
        let shapes = self.subject.infer_bounds(scalars, &views)?;
        let mut inputs: Vec<Region> =
            shapes.iter().map(|dims| dims.iter().map(|dim| (dim.min, dim.extent)).collect()).collect();
        let outputs = inputs.split_off(self.inputs.len());
        Ok(Regions { inputs, outputs })
    }

    fn compare(&self, call: &Call, scalars: &[Value], inputs: &[Region], outputs: &[Region]) -> Result<Outcome> {
        let arguments = self.inputs.iter().chain(self.outputs);
        let mut buffers = Vec::new();
        for (index, (argument, region)) in arguments.zip(inputs.iter().chain(outputs)).enumerate() {
            let guard = Value::int(Type::I32, GUARD);
            let is_input = index < inputs.len();
            let dense = argument.constraints.iter().any(|constraint| constraint.field == Field::Stride);
            let layout = if dense { call.layout.dense() } else { call.layout };
            let value = |point: &[i32]| if is_input { sample(argument.ty, index, point) } else { guard };
            buffers.push(Framed::new(argument.ty, region, layout, value)?);
        }
        let views: Vec<_> = buffers.iter().map(|each| each.inner.clone()).collect();
        let frames: Vec<_> = buffers.iter().map(|each| each.whole.clone()).collect();
        self.subject.run(scalars, &views, &frames)?;

        let wanted = self.interpret(scalars, inputs, outputs)?;
        for ((argument, buffer), wanted) in self.outputs.iter().zip(&buffers[inputs.len()..]).zip(wanted) {
            for (point, before) in buffer.frame.points().zip(buffer.frame.values()) {
                let found = Value::from_slot(argument.ty, buffer.whole.get_bits(&point).lift()?);
                let wanted = wanted.get(&point).unwrap_or(*before);
                if !same(found, wanted) {
                    let name = &argument.symbol;
                    let region = &outputs[0];
                    let detail = format!("{name} at {point:?} is {found}, not {wanted}, in a run over {region:?}");
                    return Ok(Outcome { verdict: Verdict::Wrong, detail });
                }
            }
        }
        Ok(Outcome { verdict: Verdict::Right, detail: String::new() })
    }

    /// What the outputs should be.
    fn interpret(&self, scalars: &[Value], inputs: &[Region], outputs: &[Region]) -> Result<Vec<Array>> {
        let pipeline = self.case.pipeline.for_target(&self.subject.module().target);
        // The interpreter also evaluates operands that cannot matter, which compiled code need not ask for.
        let beyond = |symbol: &Symbol, point: &[i32]| {
            let index = self.checked.plan.inputs.iter().position(|input| input.symbol == *symbol)?;
            Some(sample(self.checked.plan.inputs[index].ty, index, point))
        };
        let mut interpreter = Interpreter::new(&pipeline).beyond(&beyond);
        for ((param, _), value) in self.checked.arguments.params.iter().zip(scalars) {
            interpreter = interpreter.param(param, *value);
        }
        for (index, (entry, region)) in self.checked.arguments.inputs.iter().zip(inputs).enumerate() {
            let ty = entry.input.ty();
            interpreter = interpreter.input(&entry.input, Array::from_fn(ty, region, |point| sample(ty, index, point)));
        }
        let results = self.outputs.iter().zip(outputs);
        let mut wanted: Vec<_> = results.map(|(buffer, region)| Array::zeros(buffer.ty, region)).collect();
        interpreter.realize_into(&mut wanted).map_err(|error| error!(Internal, "the interpreter failed: {error}"))?;
        Ok(wanted)
    }
}

fn same(a: Value, b: Value) -> bool {
    a == b || a.ty().is_float() && a.as_float().is_nan() && b.as_float().is_nan()
}

/// An element of input number `input`: any bits for an integer, and a small whole number for a float.
fn sample(ty: Type, input: usize, point: &[i32]) -> Value {
    let seed = point.iter().fold(input as u64, |seed, x| seed.wrapping_mul(1_000_003).wrapping_add(*x as u64));
    let mut random = fastrand::Rng::with_seed(seed);
    let small = ty.is_float() || random.bool();
    Value::int(Type::I64, if small { random.i64(0..100) } else { random.i64(..) }).cast(ty)
}

impl Framed {
    fn new(ty: Type, region: &Region, layout: Layout, value: impl Fn(&[i32]) -> Value) -> Result<Self> {
        let outer = layout.frame(region);
        let inside =
            |point: &[i32]| point.iter().zip(region).all(|(x, (min, extent))| (*min..min + extent).contains(x));
        let frame =
            Array::from_fn(ty, &outer, |point| if inside(point) { value(point) } else { Value::int(Type::I32, GUARD) });
        let whole = Buffer::with_dims(element_type(ty), &layout.dims(&outer)?).lift()?.view();
        for (point, value) in frame.points().zip(frame.values()) {
            whole.set_bits(&point, value.to_slot()).lift()?;
        }
        let mut inner = View::clone(&whole);
        for (dim, (min, extent)) in region.iter().enumerate() {
            inner = inner.cropped(dim, *min, *extent).lift()?;
        }
        Ok(Self { frame, whole, inner: Arc::new(inner) })
    }
}

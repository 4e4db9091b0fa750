//! Scheduling directives by name, given to the schedules that live in Funcs and inputs.

use kallitype_ir::{Expr, Memory, Partition, Symbol, error};
use kallitype_lang::ops::Operand;
use kallitype_lang::schedule::{
    self, Attached, Cut, Directive, LateLevel, LoopAlign, LoopVar, Producer, Schedules, StagePath, Tail,
};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::algorithm::Func;
use crate::argument::Input;
use crate::error::{Result, user_line};
use crate::expr::{Node, Term};
use crate::target::{api_named, member};

/// What a Func can read.
#[derive(FromPyObject)]
pub enum Source {
    Func(Func),
    Input(Input),
}

impl Source {
    pub fn owning_symbol(&self) -> Symbol {
        match self {
            Self::Func(func) => func.0.owning_symbol(),
            Self::Input(input) => input.0.owning_symbol(),
        }
    }
}

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct LoopLevel(schedule::LoopLevel);

/// A part of a directive, read from the form that Python gives it in.
trait Part: Sized {
    fn read(object: &Bound<'_, PyAny>) -> Result<Self>;
}

macro_rules! parts {
    ($($part:ty: |$given:pat_param, $form:ty| $convert:expr;)*) => {$(
        impl Part for $part {
            fn read(object: &Bound<'_, PyAny>) -> Result<Self> {
                let $given = object.extract::<$form>().map_err(PyErr::from)?;
                Ok($convert)
            }
        }
    )*};
}

// Python's enumerations number their members in these orders.
parts! {
    bool: |flag, bool| flag;
    String: |text, String| text;
    // Halide takes `width / 2` as a factor, though Python makes it a float.
    Expr: |term, Term| match term.0 {
        Operand::Float(number) if number.fract() == 0.0 => Operand::Int(number as i128).expr(),
        _ => term.expr()?,
    };
    Symbol: |source, Source| source.owning_symbol().with_owner(None);
    schedule::LoopLevel: |level, LoopLevel| level.0;
    kallitype_ir::DeviceApi: |name, String| api_named(&name)?;
    LoopVar: |(node, reduction), (Bound<'_, Node>, bool)| LoopVar {
        symbol: node.get().symbol()?.with_owner(None),
        reduction,
    };
    Cut: |[old, outer, inner, factor], [Bound<'_, PyAny>; 4]| Cut {
        old: Part::read(&old)?,
        outer: Part::read(&outer)?,
        inner: Part::read(&inner)?,
        factor: Part::read(&factor)?,
    };
    Partition: |number, usize| member(&[Partition::Auto, Partition::Never, Partition::Always], number)?;
    LoopAlign: |number, usize| {
        member(&[LoopAlign::AlignStart, LoopAlign::AlignEnd, LoopAlign::NoAlign, LoopAlign::Auto], number)?
    };
    Memory: |number, usize| {
        member(&[Memory::Auto, Memory::Heap, Memory::Stack, Memory::Register, Memory::GpuShared], number)?
    };
    Tail: |number, usize| {
        use Tail::*;
        #[rustfmt::skip]
        let all = [
            RoundUp, GuardWithIf, Predicate, PredicateLoads, PredicateStores, ShiftInwards, ShiftInwardsAndBlend,
            RoundUpAndBlend,
        ];
        member(&all, number)?
    };
}

impl<T: Part> Part for Option<T> {
    fn read(object: &Bound<'_, PyAny>) -> Result<Self> {
        if object.is_none() { Ok(None) } else { T::read(object).map(Some) }
    }
}

impl<T: Part> Part for Vec<T> {
    fn read(object: &Bound<'_, PyAny>) -> Result<Self> {
        object.try_iter()?.map(|each| T::read(&each?)).collect()
    }
}

impl<A: Part, B: Part> Part for (A, B) {
    fn read(object: &Bound<'_, PyAny>) -> Result<Self> {
        Ok((A::read(&object.get_item(0)?)?, B::read(&object.get_item(1)?)?))
    }
}

/// The directive of this name, whose fields are `parts` in the order listed.
fn directive(name: &str, parts: &Bound<'_, PyTuple>) -> Result<Directive> {
    let mut indices = 0..;
    macro_rules! directives {
        ($($variant:ident { $($field:tt),* })*) => {
            match name {
                $(stringify!($variant) => Directive::$variant {
                    $($field: Part::read(&parts.get_item(indices.next().unwrap_or(0))?)?),*
                },)*
                _ => return Err(error!(Schedule, "{name} is not a directive").into()),
            }
        };
    }
    Ok(directives! {
        Split { cut, tail } Tile { cuts, tail } Fuse { inner, outer, fused } Reorder { 0 } Rename { old, new }
        Serial { 0 } Parallel { var, factor, tail } Vectorize { var, factor, tail } Unroll { var, factor, tail }
        Gpu { blocks, threads, api } GpuLanes { var, api } GpuTile { cuts, tail, api } GpuSingleThread { api }
        Partition { var, policy } PartitionAll { 0 } Atomic { trusted } AllowRaceConditions {}
        Prefetch { source, at, from, offset } ComputeWith { level, align } SpecializeFail { 0 } Unscheduled {}
        ComputeAt { 0 } StoreAt { 0 } HoistStorage { 0 } Bound { var, min, extent }
        AlignBounds { var, modulus, remainder } Estimate { var, min, extent } ReorderStorage { 0 }
        AlignStorage { var, alignment } BoundStorage { var, bound } FoldStorage { var, extent, forward } StoreIn { 0 }
        Async {} RingBuffer { 0 } Memoize { eviction_key } TraceLoads {} TraceStores {} TraceRealizations {}
        TraceTag { 0 } DebugToFile { 0 }
    })
}

/// One definition of a Func, or a specialisation of it.
#[pyclass(frozen)]
pub struct Stage {
    #[pyo3(get)]
    func: Func,
    path: StagePath,
}

#[pymethods]
impl Stage {
    #[new]
    fn new(func: Func, definition: usize) -> Result<Self> {
        if definition > 0 {
            func.0.definition(definition)?;
        }
        Ok(Self { func, path: StagePath { definition, branches: Vec::new() } })
    }

    #[getter]
    fn definition(&self) -> usize {
        self.path.definition
    }

    #[getter]
    fn name(&self) -> String {
        schedule::stage_name(self.func.0.symbol(), self.path.definition)
    }

    /// The names of the loops, innermost first.
    fn loops(&self) -> Result<Vec<String>> {
        let loops = self.func.0.schedule().loops(&self.func.0, &self.path)?;
        Ok(loops.iter().map(|var| var.symbol.to_string()).collect())
    }

    #[pyo3(signature = (name, *parts))]
    fn direct(&self, py: Python<'_>, name: &str, parts: &Bound<'_, PyTuple>) -> Result<()> {
        Ok(Attached.apply(&self.func.0, &self.path, directive(name, parts)?, user_line(py))?)
    }

    fn specialize(&self, py: Python<'_>, condition: Term) -> Result<Self> {
        let path = Attached.specialize(&self.func.0, &self.path, condition.expr()?, user_line(py))?;
        Ok(Self { func: self.func.clone(), path })
    }

    fn rfactor(&self, py: Python<'_>, preserved: &Bound<'_, PyAny>) -> Result<Func> {
        Ok(Func(Attached.rfactor(&self.func.0, &self.path, &Vec::read(preserved)?, user_line(py))?))
    }
}

#[pyfunction]
pub fn wrap(py: Python<'_>, source: Source, consumers: &Bound<'_, PyAny>) -> Result<Func> {
    let producer = match source {
        Source::Func(func) => Producer::Func(func.0),
        Source::Input(input) => Producer::Input(input.0),
    };
    Ok(Func(Attached.wrap(producer, &Vec::read(consumers)?, user_line(py))?))
}

#[pyfunction]
pub fn clone_in(py: Python<'_>, func: &Func, consumers: &Bound<'_, PyAny>) -> Result<Func> {
    Ok(Func(Attached.clone_in(&func.0, &Vec::read(consumers)?, user_line(py))?))
}

#[pyfunction]
pub fn trace_input(py: Python<'_>, input: &Input) {
    Attached.trace_input(&input.0, user_line(py));
}

#[pymethods]
impl LoopLevel {
    #[staticmethod]
    fn inlined() -> Self {
        Self(schedule::LoopLevel::Inlined)
    }

    #[staticmethod]
    fn root() -> Self {
        Self(schedule::LoopLevel::Root)
    }

    #[staticmethod]
    fn at(func: &Func, var: &Bound<'_, PyAny>, definition: Option<usize>) -> Result<Self> {
        Ok(Self(schedule::LoopLevel::At { func: func.0.symbol().clone(), var: Part::read(var)?, definition }))
    }

    /// A level that has no place until it is `set`.
    #[staticmethod]
    fn late() -> Self {
        Self(schedule::LoopLevel::Late(LateLevel::default()))
    }

    fn set(&self, place: &Self) {
        if let schedule::LoopLevel::Late(cell) = &self.0 {
            cell.set(&place.0);
        }
    }

    #[getter]
    fn definition(&self) -> Result<Option<usize>> {
        Ok(if let schedule::LoopLevel::At { definition, .. } = self.0.settled()? { definition } else { None })
    }
}

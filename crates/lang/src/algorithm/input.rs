//! Input buffers: those given when the pipeline runs, and those that the algorithm names directly.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use kallitype_ir::{Expr, Location, Op, Result, Symbol, Type};

use super::body::Body;
use super::coordinates::coordinates;
use super::family::{Binding, Family, InputData};
use super::func::Func;
use super::limits::check_rank;
use super::shape::Shape;
use super::shape_data::ShapeData;
use super::var::Var;
use crate::ops::check_type;
use crate::schedule::FuncSchedule;
use crate::watch::{Watched, lock};

#[derive(Clone)]
pub struct Input(Arc<Family>);

/// Lets a buffer remember the input that stands for it, without the two keeping each other alive.
#[derive(Clone, Default)]
pub struct WeakInput(Weak<Family>);

impl Input {
    /// Halide's `ImageParam`.
    pub fn new(name: &str, ty: Type, rank: usize, location: Location) -> Result<Self> {
        Self::build(name, ty, rank, None, location)
    }

    /// A particular buffer that the algorithm reads, which is so not an argument that callers pass.
    pub fn embedded(name: &str, ty: Type, rank: usize, buffer: Binding, location: Location) -> Result<Self> {
        Self::build(name, ty, rank, Some(buffer), location)
    }

    fn build(name: &str, ty: Type, rank: usize, binding: Option<Binding>, location: Location) -> Result<Self> {
        check_rank(name, rank).and(check_type(ty)).map_err(|error| error.at(&location))?;
        let shape = ShapeData::new(name, ty, rank, location);
        let data = InputData {
            shape,
            embedded: binding.is_some(),
            binding: Mutex::new(binding),
            schedule: Watched::default(),
        };
        Ok(Self(Arc::new(Family { input: Some(data), members: Mutex::default() })))
    }

    /// The input that is called by a symbol in an expression, or whose shape it is a field of.
    pub fn of(symbol: &Symbol) -> Option<Self> {
        Family::of_input(symbol).map(Self)
    }

    fn data(&self) -> &InputData {
        self.0.input.as_ref().expect("an input is the origin of its family")
    }

    /// With no owner.
    pub fn symbol(&self) -> &Symbol {
        &self.data().shape.symbol
    }

    /// The symbol, keeping the input alive, as an argument of an extern Func needs it.
    pub fn owning_symbol(&self) -> Symbol {
        self.symbol().with_owner(Some(self.0.clone()))
    }

    pub fn name(&self) -> &str {
        self.symbol().name()
    }

    pub fn ty(&self) -> Type {
        self.data().shape.ty
    }

    pub fn rank(&self) -> usize {
        self.data().shape.rank()
    }

    pub fn location(&self) -> &Location {
        &self.data().shape.location
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.data().shape.clone(), self.0.clone())
    }

    pub fn is_embedded(&self) -> bool {
        self.data().embedded
    }

    pub fn binding(&self) -> Option<Binding> {
        lock(&self.data().binding).clone()
    }

    pub fn bind(&self, buffer: Option<Binding>) {
        // The old buffer may run foreign code as it goes, so the lock is released first.
        let old = std::mem::replace(&mut *lock(&self.data().binding), buffer);
        drop(old);
    }

    /// Reads an element. The coordinates may include the placeholder.
    pub fn call(&self, args: &[Expr]) -> Result<Expr> {
        let args = coordinates(self.name(), self.rank(), args)?;
        Ok(Expr::new(self.ty(), Op::Call { callee: self.owning_symbol(), value: 0 }, args))
    }

    /// A new Func that reads the input, over the implicit variables.
    pub fn to_func(&self, location: Location) -> Result<Func> {
        let placeholder = [Var::placeholder().expr()];
        let func = Func::new(&format!("{}_im", self.name()), location.clone());
        func.define(&placeholder, &[self.call(&placeholder)?], location)?;
        Ok(func)
    }

    /// As [`Func::add_member`].
    pub fn add_member(&self, symbol: &Symbol, body: Body, location: Location) -> Func {
        Func::derived(&self.0, symbol, body, location)
    }

    /// As [`Func::member`].
    pub fn member(&self, id: u64) -> Option<Func> {
        Func::in_family(&self.0, id)
    }

    /// As [`Func::schedule`].
    pub fn schedule(&self) -> impl Deref<Target = FuncSchedule> {
        self.data().schedule.read()
    }

    pub(crate) fn edit_schedule(&self) -> MutexGuard<'_, FuncSchedule> {
        self.data().schedule.edit()
    }

    pub fn downgrade(&self) -> WeakInput {
        WeakInput(Arc::downgrade(&self.0))
    }
}

impl Func {
    /// The input that this Func's family is derived from, if it is not derived from a Func.
    pub fn origin_input(&self) -> Option<Input> {
        self.family.input.is_some().then(|| Input(self.family.clone()))
    }
}

impl WeakInput {
    pub fn upgrade(&self) -> Option<Input> {
        self.0.upgrade().map(Input)
    }
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.symbol().fmt(f)
    }
}

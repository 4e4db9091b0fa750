//! The handle to a Func: asking about it, calling it, and deriving others from it.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use kallitype_ir::{Expr, Location, Op, Result, Symbol, Type, error};

use super::body::Body;
use super::coordinates::coordinates;
use super::domain::{RDom, RVar};
use super::family::{Family, Member, State};
use super::limits::check_rank;
use super::shape::Shape;
use super::shape_data::{OutputField, ShapeData};
use super::symbols::{disown, map_symbols, owner_of};
use super::untyped;
use super::var::Var;
use super::weak::WeakFunc;
use crate::ops::check_type;
use crate::plan::Definition;
use crate::schedule::FuncSchedule;
use crate::watch::lock;

/// A function over a grid of integers. Clones of the handle are the same Func.
#[derive(Clone)]
pub struct Func {
    pub(super) family: Arc<Family>,
    pub(super) member: Arc<Member>,
}

impl Func {
    /// A Func with no definition yet.
    pub fn new(name: &str, location: Location) -> Self {
        Self::join(&Arc::default(), Member::new(Symbol::unique(name), location))
    }

    /// A Func whose definition must have these types or this rank.
    pub fn declare(name: &str, types: Option<Vec<Type>>, rank: Option<usize>, location: Location) -> Result<Self> {
        check_rank(name, rank.unwrap_or(0)).map_err(|error| error.at(&location))?;
        for ty in types.iter().flatten() {
            check_type(*ty).map_err(|error| error.at(&location))?;
        }
        let declared_types = types.filter(|types| !types.is_empty());
        let member = Member { declared_types, declared_rank: rank, ..Member::new(Symbol::unique(name), location) };
        Ok(Self::join(&Arc::default(), member))
    }

    fn join(family: &Arc<Family>, member: Member) -> Self {
        let member = Arc::new(member);
        lock(&family.members).push(member.clone());
        Self { family: family.clone(), member }
    }

    /// The Func that a call in an expression names. Calls within a family need [`Func::member`] instead.
    pub fn of(symbol: &Symbol) -> Option<Self> {
        Self::in_family(&owner_of(symbol)?, symbol.id())
    }

    pub(super) fn in_family(family: &Arc<Family>, id: u64) -> Option<Self> {
        Some(Self { member: family.member(id)?, family: family.clone() })
    }

    /// The Func of this one's family that has this id.
    pub fn member(&self, id: u64) -> Option<Self> {
        Self::in_family(&self.family, id)
    }

    /// All Funcs of this one's family, in the order they were made.
    pub fn members(&self) -> Vec<Self> {
        lock(&self.family.members)
            .iter()
            .map(|member| Self { family: self.family.clone(), member: member.clone() })
            .collect()
    }

    /// Adds a wrapper, clone or factored reduction to this Func's family. `body` is taken on trust, and calls the
    /// new Func by `symbol`, which comes from [`Symbol::unique`]. The Funcs that it calls can no longer change.
    pub fn add_member(&self, symbol: &Symbol, body: Body, location: Location) -> Self {
        Self::derived(&self.family, symbol, body, location)
    }

    pub(super) fn derived(family: &Arc<Family>, symbol: &Symbol, body: Body, location: Location) -> Self {
        let body = body.map(|expr| disown(expr, |symbol| family.owns(symbol) || RDom::of(symbol).is_some()));
        for callee in body.callees() {
            if let Some(callee) = Self::in_family(family, callee.id()) {
                callee.freeze();
            }
        }
        let state = Mutex::new(State { body: Some(Arc::new(body)), frozen: true });
        Self::join(family, Member { state, ..Member::new(symbol.with_owner(None), location) })
    }

    pub(crate) fn downgrade(&self) -> WeakFunc {
        WeakFunc(Arc::<Member>::downgrade(&self.member))
    }

    /// The schedule that a front end with mutable handles keeps for this Func.
    pub fn schedule(&self) -> impl Deref<Target = FuncSchedule> {
        self.member.schedule.read()
    }

    pub(crate) fn edit_schedule(&self) -> MutexGuard<'_, FuncSchedule> {
        self.member.schedule.edit()
    }

    pub fn id(&self) -> u64 {
        self.member.symbol.id()
    }

    /// With no owner.
    pub fn symbol(&self) -> &Symbol {
        &self.member.symbol
    }

    /// The symbol, keeping the Func alive, as an argument of an extern Func needs it.
    pub fn owning_symbol(&self) -> Symbol {
        self.symbol().with_owner(Some(self.family.clone()))
    }

    pub fn name(&self) -> &str {
        self.member.symbol.name()
    }

    pub fn location(&self) -> &Location {
        &self.member.location
    }

    pub fn is_defined(&self) -> bool {
        lock(&self.member.state).body.is_some()
    }

    /// The definitions so far.
    pub fn body(&self) -> Result<Arc<Body>> {
        let undefined = || error!(Algorithm, "{} has no definition yet; define it before using it", self.name());
        lock(&self.member.state).body.clone().ok_or_else(undefined)
    }

    /// As defined, or else as declared.
    pub fn types(&self) -> Result<Vec<Type>> {
        self.body().map(|body| body.types.clone()).or_else(|error| self.member.declared_types.clone().ok_or(error))
    }

    /// As defined, or else as declared.
    pub fn rank(&self) -> Result<usize> {
        self.body().map(|body| body.args.len()).or_else(|error| self.member.declared_rank.ok_or(error))
    }

    pub fn args(&self) -> Result<Vec<Var>> {
        Ok(self.body()?.args.iter().map(Var::from_symbol).collect())
    }

    /// A definition whose expressions may be used in other definitions, and its reduction variables. The pure
    /// definition is number zero.
    pub fn definition(&self, index: usize) -> Result<(Definition, Vec<RVar>)> {
        let body = self.body()?;
        let name = self.name();
        if body.external.is_some() {
            return Err(error!(Algorithm, "{name} is extern, so it has no definitions to look at"));
        }
        let Some(definition) = body.definitions.get(index) else {
            let updates = body.definitions.len() - 1;
            return Err(error!(Algorithm, "{name} has {updates} updates, so it has no update {}", index - 1));
        };
        let definition = definition.map(|expr| map_symbols(expr, |symbol| self.family.adopt(symbol)));
        let Some(domain) = RDom::from_iterators(&definition.iterators, definition.predicate.clone()) else {
            return Ok((definition, Vec::new()));
        };
        Ok((definition.map(|expr| map_symbols(expr, |symbol| domain.adopt(symbol))), domain.vars()))
    }

    /// Refuses any further definition.
    pub fn freeze(&self) {
        lock(&self.member.state).frozen = true;
    }

    /// Each of the Func's values at one point. The coordinates may include the placeholder. Until the Func is defined
    /// its types must be declared, and only its own definition can use the call.
    pub fn call(&self, args: &[Expr]) -> Result<Vec<Expr>> {
        let types = self.types()?;
        let args = coordinates(self.name(), self.rank().unwrap_or(args.len()), args)?;
        let callee = self.owning_symbol();
        let call = |(ty, value): (&Type, u32)| Expr::new(*ty, Op::Call { callee: callee.clone(), value }, args.clone());
        Ok(types.iter().zip(0..).map(call).collect())
    }

    /// For the first definition of a Func whose types are not declared: its only value at one point, or one of several.
    pub fn untyped_call(&self, args: &[Expr], value: Option<usize>) -> Result<Expr> {
        Ok(untyped::call(self.owning_symbol(), value, coordinates(self.name(), args.len(), args)?))
    }

    /// The value at one point of a Func that has only one.
    pub fn call_one(&self, args: &[Expr]) -> Result<Expr> {
        match <[Expr; 1]>::try_from(self.call(args)?) {
            Ok([value]) => Ok(value),
            Err(values) => Err(error!(
                Algorithm,
                "{} has {} values at each point; pick one by its index",
                self.name(),
                values.len()
            )),
        }
    }

    /// The buffers that hold the Func's values when it is an output.
    pub fn output_shapes(&self) -> Result<Vec<Shape>> {
        let types = self.types()?;
        let rank = self.rank()?;
        let shape = |(index, ty): (usize, &Type)| {
            let name = if types.len() == 1 { self.name().into() } else { format!("{}.{index}", self.name()) };
            ShapeData::new(&name, *ty, rank, self.location().clone())
        };
        let shapes = self.member.outputs.get_or_init(|| types.iter().enumerate().map(shape).collect());
        Ok(shapes.iter().map(|data| Shape::new(data.clone(), Arc::new(OutputField))).collect())
    }
}

impl PartialEq for Func {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Func {}

impl std::fmt::Debug for Func {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.symbol().fmt(f)
    }
}

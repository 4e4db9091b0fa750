//! The handle to a Func: asking about it, calling it, and deriving others from it.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use kallitype_ir::{Expr, Location, Op, Result, Symbol, Type, error};

use super::family::{Family, Member, State};
use super::shape::{OutputField, ShapeData};
use super::{Input, RDom, RVar, Shape, Var, WeakFunc, check_rank, disown, lock, map_symbols, owner_of};
use crate::ops;
use crate::plan::{Definition, Domain, External, ExternalArg};
use crate::schedule::FuncSchedule;
use crate::watch::Watched;

/// A function over a grid of integers. Clones of the handle are the same Func.
#[derive(Clone)]
pub struct Func {
    pub(super) family: Arc<Family>,
    pub(super) member: Arc<Member>,
}

/// What a defined Func computes. Its loop variables, and calls within its family, have no owners.
#[derive(Clone, Debug)]
pub struct Body {
    /// The pure variables, one for each dimension.
    pub args: Vec<Symbol>,
    pub types: Vec<Type>,
    /// The pure definition, then the updates. The roots of each are in the default loop order, innermost first.
    pub definitions: Vec<Definition>,
    pub external: Option<External>,
}

impl Body {
    /// Every expression in it.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let scalars = self.external.iter().flat_map(|external| &external.args).filter_map(|arg| match arg {
            ExternalArg::Scalar(expr) => Some(expr),
            ExternalArg::Buffer(_) => None,
        });
        self.definitions.iter().flat_map(Definition::all_exprs).chain(scalars)
    }

    /// The Funcs and inputs that it reads, itself included, each once and in the order of first use.
    pub fn callees(&self) -> Vec<Symbol> {
        let (mut seen, mut callees) = (Default::default(), Vec::new());
        for expr in self.exprs() {
            expr.visit_unseen(&mut seen, |node| {
                if let Op::Call { callee, .. } = node.op() {
                    callees.push(callee.clone());
                }
                node.has(kallitype_ir::Traits::READ)
            });
        }
        callees.extend(self.external.iter().flat_map(|external| &external.args).filter_map(|arg| match arg {
            ExternalArg::Buffer(symbol) => Some(symbol.clone()),
            ExternalArg::Scalar(_) => None,
        }));
        let mut listed = rustc_hash::FxHashSet::default();
        callees.retain(|callee| listed.insert(callee.id()));
        callees
    }

    /// The same body with each expression replaced.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let mut body = self.clone();
        body.definitions = self.definitions.iter().map(|definition| definition.map(&mut replace)).collect();
        for arg in body.external.iter_mut().flat_map(|external| &mut external.args) {
            if let ExternalArg::Scalar(expr) = arg {
                *expr = replace(expr);
            }
        }
        body
    }
}

impl Func {
    /// A Func with no definition yet.
    pub fn new(name: &str, location: Location) -> Self {
        Self::join(&Arc::default(), Member::new(Symbol::unique(name), location))
    }

    /// A Func whose definition must have these types or this rank.
    pub fn declare(name: &str, types: Option<Vec<Type>>, rank: Option<usize>, location: Location) -> Result<Self> {
        check_rank(name, rank.unwrap_or(0))
            .and_then(|()| types.iter().flatten().try_for_each(|ty| ops::check_type(*ty)))
            .map_err(|error| error.at(&location))?;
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

    /// The input that this Func's family is derived from, if it is not derived from a Func.
    pub fn origin_input(&self) -> Option<Input> {
        Input::origin_of(self.family.clone())
    }

    /// Adds a wrapper, clone or factored reduction to this Func's family. `body` is taken on trust, and calls the
    /// new Func by `symbol`, which comes from [`Symbol::unique`]. The Funcs that it calls can no longer change.
    pub fn add_member(&self, symbol: &Symbol, body: Body, location: Location) -> Self {
        Self::derived(&self.family, symbol, body, location)
    }

    pub(super) fn derived(family: &Arc<Family>, symbol: &Symbol, body: Body, location: Location) -> Self {
        let body = body.map(|expr| disown(expr, |symbol| family.owns(symbol) || RDom::of(symbol).is_some()));
        for callee in body.callees() {
            Self::in_family(family, callee.id()).inspect(|func| func.freeze());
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
        let missing = || match (index, &body.external) {
            (_, Some(_)) => error!(Algorithm, "{} is extern, so it has no definitions to look at", self.name()),
            _ => error!(
                Algorithm,
                "{} has {} updates, so it has no update {}",
                self.name(),
                body.definitions.len() - 1,
                index - 1
            ),
        };
        let definition = body.definitions.get(index).ok_or_else(missing)?;
        let definition = definition.map(|expr| map_symbols(expr, |symbol| self.family.adopt(symbol)));
        let Some(domain) = RDom::from_roots(&definition.roots, definition.predicate.clone()) else {
            return Ok((definition, Vec::new()));
        };
        Ok((definition.map(|expr| map_symbols(expr, |symbol| domain.adopt(symbol))), domain.vars()))
    }

    /// Refuses any further definition.
    pub fn freeze(&self) {
        lock(&self.member.state).frozen = true;
    }

    /// Each of the Func's values at one point. The coordinates may include the placeholder.
    pub fn call(&self, args: &[Expr]) -> Result<Vec<Expr>> {
        let body = self.body()?;
        let args = coordinates(self.name(), body.args.len(), args)?;
        let callee = self.owning_symbol();
        let call = |(ty, value): (&Type, u32)| Expr::new(*ty, Op::Call { callee: callee.clone(), value }, args.clone());
        Ok(body.types.iter().zip(0..).map(call).collect())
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
        let (types, rank) = (self.types()?, self.rank()?);
        let shape = |(index, ty): (usize, &Type)| {
            let name = if types.len() == 1 { self.name().into() } else { format!("{}.{index}", self.name()) };
            ShapeData::new(&name, *ty, rank, self.location().clone())
        };
        let shapes = self.member.outputs.get_or_init(|| types.iter().enumerate().map(shape).collect());
        Ok(shapes.iter().map(|data| Shape::new(data.clone(), Arc::new(OutputField))).collect())
    }
}

impl Member {
    fn new(symbol: Symbol, location: Location) -> Self {
        let (state, outputs, schedule) = (Mutex::default(), OnceLock::new(), Watched::default());
        Self { symbol, location, declared_types: None, declared_rank: None, state, outputs, schedule }
    }
}

/// Replaces the placeholder, if `args` has it, by the first `count` implicit variables.
pub(super) fn expand_placeholder(name: &str, args: &[Expr], count: usize) -> Result<Vec<Expr>> {
    let placeholder = Var::placeholder().id();
    let is_placeholder = |arg: &Expr| arg.as_var().is_some_and(|symbol| symbol.id() == placeholder);
    let mut args = args.to_vec();
    if let Some(position) = args.iter().position(is_placeholder) {
        args.splice(position..=position, Var::implicits(count).iter().map(|var| var.expr()));
    }
    if args.iter().any(is_placeholder) {
        return Err(error!(Algorithm, "the coordinates of {name} can have only one placeholder _"));
    }
    Ok(args)
}

/// The `int32` coordinates that `args` stands for, in something of this rank.
pub(super) fn coordinates(name: &str, rank: usize, args: &[Expr]) -> Result<Vec<Expr>> {
    let args = expand_placeholder(name, args, (rank + 1).saturating_sub(args.len()).min(rank))?;
    if args.len() != rank {
        return Err(error!(Algorithm, "{name} has {rank} dimensions, but is given {} coordinates", args.len()));
    }
    let narrow = |(dim, arg): (usize, &Expr)| match arg.ty() {
        ty if ty == Type::I32 || ty.is_integer() && ty.bits < 32 => Ok(ops::convert(arg, Type::I32)),
        ty => Err(error!(Algorithm, "coordinate {dim} of {name} is a {ty}, which may not fit in int32; cast it")),
    };
    args.iter().enumerate().map(narrow).collect()
}

impl Definition {
    /// Every expression in it, the bounds of its roots included.
    pub fn all_exprs(&self) -> impl Iterator<Item = &Expr> {
        let bounds = self.roots.iter().filter_map(|root| match &root.domain {
            Domain::Reduction { min, extent } => Some([min, extent]),
            Domain::Pure(_) => None,
        });
        self.exprs().chain(bounds.flatten())
    }

    /// The same definition with each expression replaced.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let mut definition = self.clone();
        let bounds = definition.roots.iter_mut().filter_map(|root| match &mut root.domain {
            Domain::Reduction { min, extent } => Some([min, extent]),
            Domain::Pure(_) => None,
        });
        for expr in definition
            .site
            .iter_mut()
            .chain(&mut definition.values)
            .chain(&mut definition.predicate)
            .chain(bounds.flatten())
        {
            *expr = replace(expr);
        }
        definition
    }

    /// The site and values of each store that one point makes: several with `scatter`, and otherwise one. All are
    /// computed before any is made.
    pub fn stores(&self) -> Vec<(Vec<Expr>, Vec<Expr>)> {
        let has_bundle = |expr: &Expr| expr.has(kallitype_ir::Traits::BUNDLE);
        let mut count = 1;
        for expr in self.exprs().filter(|expr| has_bundle(expr)) {
            expr.any(|node| {
                count = node.args().len();
                *node.op() == Op::Bundle
            });
        }
        let store = |index: usize| {
            let pick = |node: Expr| if *node.op() == Op::Bundle { node.args()[index].clone() } else { node };
            let mut picker = kallitype_ir::Rewriter::new(has_bundle, pick);
            let mut pick_all = |exprs: &[Expr]| exprs.iter().map(|expr| picker.apply(expr)).collect();
            (pick_all(&self.site), pick_all(&self.values))
        };
        (0..count).map(store).collect()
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

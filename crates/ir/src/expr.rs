//! Expressions: an immutable graph whose nodes are identified by content.
//!
//! Each node carries a 128-bit fingerprint of its structure, so equality and hashing take constant time and a
//! memoised walk meets equal subexpressions once, with no table shared between threads. There is no `let`: sharing
//! is in the graph. The constructors here neither coerce nor simplify.

use std::hash::{Hash, Hasher};
use std::ops::BitOr;
use std::sync::Arc;

use siphasher::sip128::{Hasher128, SipHasher13};
use smallvec::SmallVec;

use crate::{Op, Symbol, Type, Value, deep};

#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    fingerprint: u128,
    newest: u64,
    height: u32,
    ty: Type,
    traits: Traits,
    strict: bool,
    op: Op,
    args: SmallVec<[Expr; 3]>,
}

/// What occurs anywhere inside an expression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits(u8);

impl Traits {
    /// `Call`, `Element`, `Load` or `InThread`.
    pub const READ: Self = Self(1);
    /// `Print` or `Require`.
    pub const EFFECT: Self = Self(2);
    pub const UNDEF: Self = Self(4);
    pub const LIKELY: Self = Self(8);
    pub const PROMISE: Self = Self(16);
    pub const BUNDLE: Self = Self(32);
    /// `InThread`.
    pub const WARP: Self = Self(64);

    fn of(op: &Op) -> Self {
        match op {
            Op::Call { .. } | Op::Element(_) | Op::Load { .. } => Self::READ,
            Op::Extern(function) if function.call_site.is_some() => Self::READ,
            Op::InThread => Self::READ | Self::WARP,
            Op::Print(_) | Op::Require(_) => Self::EFFECT,
            Op::Undef => Self::UNDEF,
            Op::Likely => Self::LIKELY,
            Op::Promise => Self::PROMISE,
            Op::Bundle => Self::BUNDLE,
            _ => Self::default(),
        }
    }
}

impl BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Expr {
    pub fn new(ty: Type, op: Op, args: impl IntoIterator<Item = Expr>) -> Self {
        Self::build(ty, op, args.into_iter().collect(), false)
    }

    fn build(ty: Type, op: Op, args: SmallVec<[Expr; 3]>, strict: bool) -> Self {
        let mut hasher = SipHasher13::new();
        hasher
            .write_u64(ty.code as u64 | u64::from(ty.bits) << 8 | u64::from(ty.lanes) << 16 | u64::from(strict) << 32);
        op.hash(&mut hasher);
        let mut traits = Traits::of(&op);
        let mut newest = if let Op::Var(symbol) = &op { symbol.id() } else { 0 };
        let mut height = 0;
        for arg in &args {
            height = height.max(arg.0.height + 1);
            hasher.write_u64(arg.0.fingerprint as u64);
            hasher.write_u64((arg.0.fingerprint >> 64) as u64);
            traits = traits | arg.0.traits;
            newest = newest.max(arg.0.newest);
        }
        Self(Arc::new(Node { fingerprint: hasher.finish128().as_u128(), newest, height, ty, traits, strict, op, args }))
    }

    /// An integer constant, wrapped to fit.
    pub fn int(ty: Type, value: impl Into<i128>) -> Self {
        debug_assert!(!ty.is_float() && !ty.is_vector());
        Self::new(ty, Op::Const(ty.wrap(value.into()) as u64), [])
    }

    /// A float constant, rounded to fit.
    pub fn float(ty: Type, value: f64) -> Self {
        debug_assert!(ty.is_float() && !ty.is_vector());
        Value::float(ty, value).into()
    }

    /// A whole number of any type; in every lane, if the type is a vector.
    pub fn number(ty: Type, value: i64) -> Self {
        let element = ty.element();
        let scalar = if ty.is_float() { Self::float(element, value as f64) } else { Self::int(element, value) };
        scalar.broadcast(ty.lanes)
    }

    pub fn bool(value: bool) -> Self {
        Self::int(Type::BOOL, value)
    }

    pub fn index(value: i64) -> Self {
        Self::int(Type::INDEX, value)
    }

    pub fn var(ty: Type, symbol: &Symbol) -> Self {
        Self::new(ty, Op::Var(symbol.clone()), [])
    }

    /// Applies an operation to two operands; a comparison gives `bool`, and any other the type of `a`.
    pub fn binary(op: Op, a: &Expr, b: &Expr) -> Self {
        let compares = matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
        let ty = if compares { Type::BOOL.with_lanes(a.ty().lanes) } else { a.ty() };
        Self::new(ty, op, [a.clone(), b.clone()])
    }

    /// Applies an operation that keeps the type.
    pub fn unary(op: Op, a: &Expr) -> Self {
        Self::new(a.ty(), op, [a.clone()])
    }

    pub fn select(condition: &Expr, if_true: &Expr, if_false: &Expr) -> Self {
        Self::new(if_true.ty(), Op::Select, [condition.clone(), if_true.clone(), if_false.clone()])
    }

    /// Converts each lane to the element type of `ty`.
    pub fn cast(&self, ty: Type) -> Self {
        let ty = ty.with_lanes(self.ty().lanes);
        if ty == self.ty() { self.clone() } else { Self::new(ty, Op::Cast, [self.clone()]) }
    }

    /// This scalar in each of `lanes` lanes.
    pub fn broadcast(&self, lanes: u16) -> Self {
        if lanes == 1 { self.clone() } else { Self::new(self.ty().with_lanes(lanes), Op::Broadcast, [self.clone()]) }
    }

    /// The same operation on other operands.
    pub fn with_args(&self, args: impl IntoIterator<Item = Expr>) -> Self {
        let args: SmallVec<[Expr; 3]> = args.into_iter().collect();
        let unchanged = args.len() == self.args().len() && args.iter().zip(self.args()).all(|(a, b)| a.is(b));
        if unchanged { self.clone() } else { Self::build(self.ty(), self.op().clone(), args, self.0.strict) }
    }

    /// The same node, marked (or not) as one that must round exactly as written.
    pub fn with_strict(&self, strict: bool) -> Self {
        if strict == self.0.strict {
            return self.clone();
        }
        Self::build(self.ty(), self.op().clone(), self.0.args.clone(), strict)
    }

    pub fn ty(&self) -> Type {
        self.0.ty
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn args(&self) -> &[Expr] {
        &self.0.args
    }

    /// The operation and its operands, for matching: `(Op::Add, [a, b]) => ..`.
    pub fn parts(&self) -> (&Op, &[Expr]) {
        (self.op(), self.args())
    }

    /// Whether this float operation may be neither fused nor reassociated.
    pub fn is_strict(&self) -> bool {
        self.0.strict
    }

    pub fn fingerprint(&self) -> u128 {
        self.0.fingerprint
    }

    /// The greatest id of any variable inside, or zero. Lowering numbers inner variables after outer ones, so this
    /// tells at once which loops an expression is invariant in.
    pub fn newest(&self) -> u64 {
        self.0.newest
    }

    /// The length of the longest path to a leaf.
    pub fn height(&self) -> u32 {
        self.0.height
    }

    /// Whether any of `traits` occurs inside.
    pub fn has(&self, traits: Traits) -> bool {
        self.0.traits.0 & traits.0 != 0
    }

    /// Whether the two are one allocation, which unlike `==` also tells apart symbols with different owners.
    pub fn is(&self, other: &Expr) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The value of an integer or `bool` constant.
    pub fn as_int(&self) -> Option<i128> {
        match self.op() {
            Op::Const(bits) if self.ty().is_signed() => Some(i128::from(*bits as i64)),
            Op::Const(bits) if self.ty().is_integer() => Some(i128::from(*bits)),
            _ => None,
        }
    }

    /// The value of an integer constant, or of one that is in every lane.
    pub fn as_uniform_int(&self) -> Option<i128> {
        self.unbroadcast().as_int()
    }

    /// The scalar that a `Broadcast` has in every lane; any other expression as it is.
    pub fn unbroadcast(&self) -> &Expr {
        if let (Op::Broadcast, [scalar]) = self.parts() { scalar } else { self }
    }

    /// The value of a constant.
    pub fn as_value(&self) -> Option<Value> {
        if let Op::Const(bits) = self.op() { Some(Value::from_const(self.ty(), *bits)) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_int()?.try_into().ok()
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.as_int().filter(|_| self.ty().is_bool()).map(|value| value != 0)
    }

    pub fn as_float(&self) -> Option<f64> {
        match self.op() {
            Op::Const(bits) if self.ty().is_float() => Some(f64::from_bits(*bits)),
            _ => None,
        }
    }

    pub fn as_var(&self) -> Option<&Symbol> {
        if let Op::Var(symbol) = self.op() { Some(symbol) } else { None }
    }

    pub fn is_const(&self) -> bool {
        matches!(self.op(), Op::Const(_))
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        Expr::new(value.ty(), Op::Const(value.to_const()), [])
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if !self.args.is_empty() || self.op.symbol().is_some_and(|symbol| symbol.owner().is_some()) {
            let parts = (std::mem::take(&mut self.args), std::mem::replace(&mut self.op, Op::Undef));
            deep(|| drop(parts));
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.0.fingerprint == other.0.fingerprint
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.fingerprint as u64);
    }
}

//! Facts about the target, which an algorithm can use before there is one.

use std::sync::Arc;

use kallitype_ir::{Arch, Expr, Feature, Os, Rewriter, Symbol, Target, Type, Value};

use crate::algorithm::owner_of;

/// The name of the parameter that is handed to the error handler, the allocator and so on.
pub const USER_CONTEXT: &str = "__user_context";

/// Whether a variable is the user context on a target that has none, where it is null and no argument.
pub fn is_absent_context(symbol: &Symbol, ty: Type, target: &Target) -> bool {
    ty == Type::HANDLE && symbol.name() == USER_CONTEXT && !target.has(Feature::UserContext)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetQuery {
    ArchIs(Arch),
    OsIs(Os),
    HasFeature(Feature),
    Bits,
    NaturalVectorSize(Type),
}

impl TargetQuery {
    /// A `bool` or `int32` that becomes a constant when the pipeline is compiled.
    pub fn expr(self) -> Expr {
        let (ty, label) = match self {
            Self::ArchIs(arch) => (Type::BOOL, format!("target_arch_is({})", arch.name())),
            Self::OsIs(os) => (Type::BOOL, format!("target_os_is({})", os.name())),
            Self::HasFeature(feature) => (Type::BOOL, format!("target_has_feature({})", feature.name())),
            Self::Bits => (Type::I32, "target_bits()".into()),
            Self::NaturalVectorSize(ty) => (Type::I32, format!("target_natural_vector_size({ty})")),
        };
        Expr::var(ty, &Symbol::unique(&label).with_owner(Some(Arc::new(self))))
    }

    /// The question that a variable in an expression stands for.
    pub fn of(symbol: &Symbol) -> Option<Self> {
        owner_of(symbol).map(|query| *query)
    }

    fn answer(self, target: &Target) -> Expr {
        match self {
            Self::ArchIs(arch) => Expr::bool(target.arch == arch),
            Self::OsIs(os) => Expr::bool(target.os == os),
            Self::HasFeature(feature) => Expr::bool(target.has(feature)),
            Self::Bits => Expr::int(Type::I32, target.bits),
            Self::NaturalVectorSize(ty) => Expr::int(Type::I32, target.natural_vector_size(ty) as u64),
        }
    }
}

/// `expr` as it is on `target`; see [`Pipeline::for_target`](crate::algorithm::Pipeline::for_target).
pub fn resolve_target(expr: &Expr, target: &Target) -> Expr {
    let answer = |node: Expr| match node.as_var() {
        Some(symbol) if is_absent_context(symbol, node.ty(), target) => Value::zero(node.ty()).into(),
        symbol => symbol.and_then(TargetQuery::of).map_or(node, |query| query.answer(target)),
    };
    let resolved = Rewriter::new(|node| node.newest() > 0, answer).apply(expr);
    if target.has(Feature::StrictFloat) { super::strict_float(resolved) } else { resolved }
}

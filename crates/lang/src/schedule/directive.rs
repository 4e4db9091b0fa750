//! Everything that a schedule can say, as plain data. The variants are the rows of [the table](super::table).

use kallitype_ir::{DeviceApi, Expr, Location, Memory, Partition, Symbol, Type};

use super::level::{LoopLevel, LoopVar};
use crate::plan::{LoopAlign, Tail};

macro_rules! define_directives {
    ($(
        $(#[doc = $doc:literal])* $number:literal $scope:ident $variant:ident
        $({ $($field:ident: $field_type:ty),+ })? $(($only:ident: $only_type:ty))? [$($methods:tt)*]
    )+) => {
        /// A `tail` of `None` is chosen automatically, and an `api` of `None` is the target's default.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Directive {
            $($(#[doc = $doc])* $variant $({ $($field: $field_type),+ })? $(($only_type))?,)+
        }

        impl Directive {
            pub fn scope(&self) -> Scope {
                match self {
                    $(Self::$variant { .. } => Scope::$scope,)+
                }
            }

            pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
                let mut found = Vec::new();
                match self {
                    $(Self::$variant $({ $($field),+ })? $(($only))? => {
                        $($($field.collect_exprs(&mut found);)+)?
                        $($only.collect_exprs(&mut found);)?
                    })+
                }
                found
            }
        }
    };
}

crate::directive_table!(define_directives);

/// What a directive is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The loops of one definition, or of one specialisation of it.
    Stage,
    /// How the Func's memory is laid out or managed.
    Storage,
    /// Anything else about the Func as a whole.
    Func,
}

impl Directive {
    pub fn is_for_stage(&self) -> bool {
        self.scope() == Scope::Stage
    }

    pub fn is_for_storage(&self) -> bool {
        self.scope() == Scope::Storage
    }

    /// The Funcs that it made.
    pub fn derived(&self) -> Vec<&Symbol> {
        match self {
            Self::In { wrapper: made, .. }
            | Self::CloneIn { clone: made, .. }
            | Self::TileSteps { steps: made, .. }
            | Self::RecordSteps { history: made }
            | Self::Rfactor { intermediate: made, .. } => vec![made],
            Self::SplitScan { totals, carry, .. } => vec![totals, carry],
            Self::FuseReductions { made, .. } | Self::PackFactors { made, .. } => made.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// If it made a wrapper or clone, the Funcs that are to call that.
    pub fn consumers(&self) -> Option<&[Symbol]> {
        match self {
            Self::In { consumers, .. } | Self::CloneIn { consumers, .. } => Some(consumers),
            _ => None,
        }
    }

    /// The same directive with the place that its level names now, which fails if that was never set.
    pub fn settled(&self) -> kallitype_ir::Result<Self> {
        let mut settled = self.clone();
        if let Self::ComputeAt(level)
        | Self::StoreAt(level)
        | Self::HoistStorage(level)
        | Self::ComputeWith { level, .. } = &mut settled
        {
            *level = level.settled()?;
        }
        Ok(settled)
    }
}

/// One dimension of a split or a tile. `outer` or `inner` may take over the name `old`.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    pub old: LoopVar,
    pub outer: LoopVar,
    pub inner: LoopVar,
    pub factor: Expr,
}

/// The arguments of `pack_factors`.
#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    /// The right factor is what varies along this dimension.
    pub column: LoopVar,
    /// The reduction variable that is taken in groups. Afterwards it counts those, and `within` runs through one.
    pub depth: LoopVar,
    pub within: LoopVar,
    pub group: Expr,
    /// What the factors are stored as.
    pub left: Type,
    pub right: Type,
    /// The count of groups is padded to a multiple of this.
    pub multiple: Expr,
}

/// A definition (0 is the pure one), or a specialisation of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StagePath {
    pub definition: usize,
    /// Which specialisation, at each depth.
    pub branches: Vec<usize>,
}

impl StagePath {
    pub const PURE: Self = Self { definition: 0, branches: Vec::new() };

    pub fn update(index: usize) -> Self {
        Self { definition: index.saturating_add(1), branches: Vec::new() }
    }
}

/// A directive as the user gave it. Where it was written does not count in a comparison.
#[derive(Clone, Debug)]
pub struct Applied {
    pub stage: StagePath,
    pub directive: Directive,
    pub location: Location,
}

impl PartialEq for Applied {
    fn eq(&self, other: &Self) -> bool {
        self.stage == other.stage && self.directive == other.directive
    }
}

/// The type of a field of a directive. Most hold no expression.
trait Field {
    fn collect_exprs<'a>(&'a mut self, _found: &mut Vec<&'a mut Expr>) {}
}

impl Field for Expr {
    fn collect_exprs<'a>(&'a mut self, found: &mut Vec<&'a mut Expr>) {
        found.push(self);
    }
}

impl Field for Cut {
    fn collect_exprs<'a>(&'a mut self, found: &mut Vec<&'a mut Expr>) {
        found.push(&mut self.factor);
    }
}

impl Field for Packing {
    fn collect_exprs<'a>(&'a mut self, found: &mut Vec<&'a mut Expr>) {
        found.extend([&mut self.group, &mut self.multiple]);
    }
}

impl<T: Field> Field for Option<T> {
    fn collect_exprs<'a>(&'a mut self, found: &mut Vec<&'a mut Expr>) {
        if let Some(field) = self {
            field.collect_exprs(found);
        }
    }
}

impl<T: Field> Field for Vec<T> {
    fn collect_exprs<'a>(&'a mut self, found: &mut Vec<&'a mut Expr>) {
        for field in self {
            field.collect_exprs(found);
        }
    }
}

impl Field for bool {}
impl Field for String {}
impl Field for Symbol {}
impl Field for LoopVar {}
impl Field for LoopLevel {}
impl Field for Tail {}
impl Field for DeviceApi {}
impl Field for Memory {}
impl Field for Partition {}
impl Field for (LoopVar, LoopVar) {}
impl Field for (Option<LoopVar>, LoopAlign) {}

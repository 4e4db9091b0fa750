//! The format itself. Saved files rely on these numbers and on the order of fields: add to them, and change none.

use std::sync::Arc;

use kallitype_ir::{
    Arch, CFunction, Code, Constraint, DeviceApi, Feature, Field, FixedOp, Interval, MathFn, Memory, Op, Os, Partition,
    Piece, Result, Type, Value,
};

use super::codec::{Reader, Stored, Writer, stored_as, stored_enums, stored_structs};
use super::envelope::damaged;
use super::record::{Contents, Record};
use crate::algorithm::{Iteration, State};
use crate::ops::TargetQuery;
use crate::plan::{External, ExternalArg, LoopAlign, Requirement, Tail};
use crate::schedule::{Applied, Cut, Directive, LoopLevel, LoopVar, Packing, StagePath};

stored_enums! {
    Record {
        0 Variable { label, named }, 1 Query(query), 2 Param { name, ty, range, estimate, value, location },
        3 Input { name, ty, rank, contents, location }, 4 Func { name, types, rank, location }, 5 Derived { name },
        6 Output { func }, 7 Domain { name, ranges }, 8 Node { ty, op, strict, args }, 9 Restrict { domain, condition },
        10 Define { func, domain, site, values, location }, 11 DefineExtern { func, external, args, location },
        12 Layout { buffer, constraints, alignment, estimates }, 13 Schedule { of, applied },
        14 Pipeline { outputs, requirements }, 15 StepIndex, 16 EndIteration { func, iteration }
    }
    Code { 0 Int, 1 UInt, 2 Float, 3 BFloat, 4 Handle, 5 Index }
    Op {
        0 Const(bits), 1 Var(symbol), 2 Cast, 3 Reinterpret, 4 Add, 5 Sub, 6 Mul, 7 Div, 8 Mod, 9 Min, 10 Max, 11 Neg,
        12 Abs, 13 AbsDiff, 14 Eq, 15 Ne, 16 Lt, 17 Le, 18 And, 19 Or, 20 Xor, 21 Not, 22 Shl, 23 Shr, 24 PopCount,
        25 LeadingZeros, 26 TrailingZeros, 27 Select, 28 Mux, 29 Math(function), 30 Fixed(op), 31 Extern(function),
        32 Call { callee, value }, 33 Undef, 34 Bundle, 35 Print(message), 36 Require(message), 37 Likely, 38 Promise,
        39 Linear { coefficients, constant }, 40 Minimum, 41 Maximum;
        else lowered => not_in_algorithms(lowered)
    }
    MathFn {
        0 Sqrt, 1 Floor, 2 Ceil, 3 Round, 4 Trunc, 5 Exp, 6 Log, 7 Pow, 8 Sin, 9 Cos, 10 Tan, 11 Asin, 12 Acos, 13 Atan,
        14 Atan2, 15 Sinh, 16 Cosh, 17 Tanh, 18 Asinh, 19 Acosh, 20 Atanh, 21 Erf, 22 FastExp, 23 FastLog, 24 FastPow,
        25 FastSin, 26 FastCos, 27 FastInverse, 28 FastInverseSqrt, 29 IsNan, 30 IsInf, 31 IsFinite, 32 Fma
    }
    FixedOp {
        0 SaturatingCast, 1 SaturatingAdd, 2 SaturatingSub, 3 HalvingAdd, 4 HalvingSub, 5 RoundingHalvingAdd,
        6 RoundingShiftRight, 7 MulShiftRight, 8 RoundingMulShiftRight
    }
    Piece { 0 Text(text), 1 Value }
    TargetQuery { 0 ArchIs(arch), 1 OsIs(os), 2 HasFeature(feature), 3 Bits, 4 NaturalVectorSize(ty) }
    Field { 0 Min, 1 Extent, 2 Stride }
    ExternalArg { 0 Scalar(expr), 1 Buffer(symbol) }
    DeviceApi { 0 Cuda, 1 OpenCl, 2 Vulkan, 3 Metal, 4 D3d12, 5 WebGpu, 6 OpenGl }
    Memory { 0 Auto, 1 Heap, 2 Stack, 3 Register, 4 GpuShared, 5 GpuSharedAsync, 6 GpuFragment, 7 AmxTile }
    Partition { 0 Auto, 1 Never, 2 Always }
    LoopAlign { 0 Auto, 1 AlignStart, 2 AlignEnd, 3 NoAlign }
    Tail {
        0 RoundUp, 1 GuardWithIf, 2 Predicate, 3 PredicateLoads, 4 PredicateStores, 5 ShiftInwards,
        6 ShiftInwardsAndBlend, 7 RoundUpAndBlend
    }
    LoopLevel {
        0 Inlined, 1 Root, 2 At { func, var, definition };
        else LoopLevel::Late(cell) => cell.get().unwrap_or_default()
    }
}

macro_rules! stored_directives {
    ($(
        $(#[doc = $doc:literal])* $number:literal $scope:ident $variant:ident
        $({ $($field:ident: $field_type:ty),+ })? $(($only:ident: $only_type:ty))? [$($methods:tt)*]
    )+) => {
        stored_enums! { Directive { $($number $variant $(($only))? $({ $($field),+ })?),+ } }
    };
}

// The directives have their numbers in the table.
crate::directive_table!(stored_directives);

stored_structs! {
    Contents { region, bytes }
    Iteration { index, count, states, running }
    State { before, after, region }
    Interval { min, max }
    Constraint { dim, field, value }
    External { name, args, device }
    Requirement { condition, message, shown, location }
    LoopVar { symbol, reduction }
    Cut { old, outer, inner, factor }
    Packing { column, depth, within, group, left, right, multiple }
    StagePath { definition, branches }
    Applied { stage, directive, location }
}

stored_as! {
    Type => (Code, u8), |ty| parts_of(*ty), |(code, bits)| Some(Type::scalar(code, bits)).filter(|ty| ty.exists());
    Box<[i64]> => Vec<i64>, |numbers| numbers.to_vec(), |numbers| Some(numbers.into());
    Value => (Type, u64), |value| (value.ty(), value.to_slot()), |(ty, slot)| Some(Value::from_slot(ty, slot));
    Arc<[Piece]> => Vec<Piece>, |pieces| pieces.to_vec(), |pieces| Some(pieces.into());
    Arch => String, |arch| arch.name().into(), |name| Arch::from_name(&name);
    Os => String, |os| os.name().into(), |name| Os::from_name(&name);
    Feature => String, |feature| feature.name().into(), |name| Feature::from_name(&name);
}

fn parts_of(ty: Type) -> (Code, u8) {
    assert!(!ty.is_vector(), "the lanes of {ty} would be lost");
    (ty.code, ty.bits)
}

fn not_in_algorithms(op: &Op) -> Op {
    unreachable!("only the body of a lowered pipeline has {op:?}")
}

/// Its name, which holds no zero byte. The site of a call that is not pure follows one.
impl Stored for Arc<CFunction> {
    fn write(&self, writer: &mut Writer) {
        let site = self.call_site.map(|site| format!("\0{site}")).unwrap_or_default();
        (self.name.clone() + &site).write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let text = String::read(reader)?;
        let Some((name, site)) = text.split_once('\0') else { return Ok(CFunction::pure(text)) };
        let site = site.parse().map_err(|_| damaged("it has an impossible call"))?;
        Ok(Arc::new(CFunction { name: name.into(), call_site: Some(site) }))
    }
}

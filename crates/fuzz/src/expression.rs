//! Random expressions and coordinates.
//!
//! Results are compared exactly. So a float operation is either strict, or works on small whole numbers, which no
//! fusing or reassociation can change.

use kallitype_ir::{Expr, Location, MathFn, Op, Result, Traits, Type};
use kallitype_lang::algorithm::{Func, Input, Param, RDom, Var};
use kallitype_lang::ops::{self, Operand, Reduction};

use crate::choices::Source;

/// What a definition can read.
pub(crate) struct World {
    pub types: Vec<Type>,
    /// Whether the target rounds strict float operations as the interpreter does.
    pub exact_floats: bool,
    /// Inputs that are given just the region that is read.
    pub inputs: Vec<Input>,
    pub funcs: Vec<Func>,
    /// An `int32` from 1 to 4.
    pub count: Param,
    pub switch: Param,
    pub names: usize,
}

/// Where an expression is.
pub(crate) struct Scope<'a> {
    pub world: &'a mut World,
    /// The loop variables, in the order of the dimensions that they usually index.
    pub vars: Vec<Expr>,
    /// Reduction variables, which are usually added to the others.
    pub offsets: Vec<Expr>,
    /// How many more calls it may make. Inlining multiplies them.
    pub calls: usize,
}

pub(crate) fn int(value: i32) -> Expr {
    Expr::int(Type::I32, value)
}

/// The variables of every Func, so that Funcs can share loops.
pub(crate) fn vars(rank: usize) -> Vec<Expr> {
    ["x", "y", "z"][..rank].iter().map(|name| Var::named(name).expr()).collect()
}

impl World {
    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn domain(&mut self, source: &mut Source, rank: usize) -> Result<RDom> {
        let mut range = |dim: usize| {
            let extent = match source.weighted(&[12, 3, 1]) {
                0 => int(source.pick(if dim == 0 { &[2, 1, 3, 4, 5, 7, 8, 11, 19] } else { &[2, 1, 3, 4] })),
                1 => ops::add(&self.count, source.between(0..=3))?,
                _ => ops::sub(&self.count, 2)?,
            };
            Ok((int(source.offset(2)), extent))
        };
        let ranges: Vec<_> = (0..rank).map(&mut range).collect::<Result<_>>()?;
        RDom::new(&self.name("r"), &ranges)
    }
}

/// The kinds of expression. Here and below, the simplest comes first.
#[derive(Clone, Copy)]
enum ValueForm {
    Leaf,
    Operation,
    Select,
    Cast,
    Mux,
    Reduction,
}

/// The kinds of coordinate.
#[derive(Clone, Copy)]
enum CoordinateForm {
    Shifted,
    Strided,
    Divided,
    Constant,
    Reversed,
    Clamped,
    Periodic,
    Mirrored,
    Diagonal,
    WithParameter,
    Selected,
    FromData,
    DisplacedByData,
    Overflowing,
    Resampled,
}

/// The kinds of operation on integers.
#[derive(Clone, Copy)]
enum IntegerForm {
    Add,
    Plain,
    ByConstant,
    Divide,
    FixedPoint,
    Shift,
    Widening,
    Unary,
    ScaledProduct,
    Lerp,
}

impl Scope<'_> {
    pub fn value(&mut self, source: &mut Source, ty: Type, depth: usize) -> Result<Expr> {
        source.part(|source| {
            let inner = u32::from(depth > 0);
            let depth = depth.saturating_sub(1);
            let value = match source.pick_weighted(&[
                (4, ValueForm::Leaf),
                (14 * inner, ValueForm::Operation),
                (3 * inner, ValueForm::Select),
                (2 * inner, ValueForm::Cast),
                (inner, ValueForm::Mux),
                (inner, ValueForm::Reduction),
            ]) {
                ValueForm::Leaf => self.leaf(source, ty)?,
                ValueForm::Operation if ty.is_bool() => self.test(source, depth)?,
                ValueForm::Operation if ty.is_float() => self.float(source, ty, depth)?,
                ValueForm::Operation => self.integer(source, ty, depth)?,
                ValueForm::Select => {
                    let [a, b] = self.pair(source, ty, depth)?;
                    Expr::select(&source.part(|source| self.test(source, 0))?, &a, &b)
                }
                ValueForm::Cast => {
                    let from = source.pick(&self.world.types);
                    let value = self.value(source, from, depth)?;
                    if source.chance(30) && !ty.is_bool() && !from.is_bool() {
                        ops::saturating_cast(ty, value)?
                    } else {
                        value
                    }
                }
                ValueForm::Mux => {
                    let choices = self.pair(source, ty, depth)?.into_iter().chain([self.value(source, ty, 0)?]);
                    let choices: Vec<Operand> = choices.map(Operand::from).collect();
                    let selector = if source.chance(30) { self.world.count.expr() } else { self.var(source, 0) };
                    ops::mux(ops::modulo(selector, 3)?, &choices)?
                }
                ValueForm::Reduction => source.part(|source| self.reduction(source))?,
            };
            Ok(self.convert(&value, ty))
        })
    }

    /// On a target with inexact floats, every float stays a small whole number.
    fn convert(&self, value: &Expr, ty: Type) -> Expr {
        let narrows = ty.is_float() && !value.ty().is_float() && !self.world.exact_floats;
        let value = if narrows { ops::convert(value, Type::U8) } else { value.clone() };
        let converted = ops::convert(&value, ty);
        converted.with_strict(converted.is_strict() || *converted.op() == Op::Cast && ty.is_float())
    }

    fn pair(&mut self, source: &mut Source, ty: Type, depth: usize) -> Result<[Expr; 2]> {
        Ok([self.value(source, ty, depth)?, self.value(source, ty, depth)?])
    }

    /// A whole number from 0 to 7.
    pub fn small(&mut self, source: &mut Source, ty: Type) -> Result<Expr> {
        Ok(ops::convert(&ops::and(self.value(source, Type::U8, 1)?, 7)?, ty))
    }

    fn leaf(&mut self, source: &mut Source, ty: Type) -> Result<Expr> {
        if self.calls > 0 && !source.chance(15) {
            return self.call(source);
        }
        match source.weighted(&[4, 4, 1, 1]) {
            0 => {
                let mut sum = int(source.offset(9));
                for (var, scale) in self.vars.iter().chain(&self.offsets).zip([1, 7, 29, 3, 11, 5].into_iter().cycle())
                {
                    sum = ops::add(ops::mul(var, scale)?, sum)?;
                }
                Ok(sum)
            }
            1 => Ok(Self::constant(source, ty)),
            2 => Ok(self.world.count.expr()),
            _ => Ok(self.var(source, 0)),
        }
    }

    fn constant(source: &mut Source, ty: Type) -> Expr {
        if ty.is_float() {
            return Expr::number(ty, source.between(1..=9).into());
        }
        let (least, greatest) = ty.range();
        Expr::int(ty, source.pick(&[1, 2, 3, 7, 16, 100, 255, -1, -3, 0, greatest, least, 1000, 0x1234_5679]))
    }

    pub fn call(&mut self, source: &mut Source) -> Result<Expr> {
        self.calls = self.calls.saturating_sub(1);
        let funcs = self.world.funcs.clone();
        let inputs = self.world.inputs.clone();
        // The newest Func comes first, and twice, so that chains grow long.
        let choice = source.below(funcs.len() + inputs.len() + 1).saturating_sub(1);
        match funcs.iter().rev().nth(choice) {
            Some(func) => self.call_func(source, func),
            None => {
                let Some(input) = inputs.get(choice - funcs.len()) else { return Ok(self.var(source, 0)) };
                input.call(&self.coordinates(source, input.rank())?)
            }
        }
    }

    pub fn call_func(&mut self, source: &mut Source, func: &Func) -> Result<Expr> {
        let values = func.call(&self.coordinates(source, func.rank()?)?)?;
        Ok(source.pick(&values))
    }

    fn coordinates(&mut self, source: &mut Source, rank: usize) -> Result<Vec<Expr>> {
        (0..rank).map(|dim| source.part(|source| self.coordinate(source, dim))).collect()
    }

    /// Usually the variable of dimension `dim`.
    fn var(&self, source: &mut Source, dim: usize) -> Expr {
        let all: Vec<_> = self.vars.iter().chain(&self.offsets).cloned().collect();
        match self.vars.get(dim).filter(|_| !source.chance(10)) {
            Some(var) => var.clone(),
            None if all.is_empty() => int(0),
            None => source.pick(&all),
        }
    }

    fn coordinate(&mut self, source: &mut Source, dim: usize) -> Result<Expr> {
        let form = source.pick_weighted(&[
            (50, CoordinateForm::Shifted),
            (6, CoordinateForm::Strided),
            (7, CoordinateForm::Divided),
            (3, CoordinateForm::Constant),
            (3, CoordinateForm::Reversed),
            (5, CoordinateForm::Clamped),
            (2, CoordinateForm::Periodic),
            (1, CoordinateForm::Mirrored),
            (2, CoordinateForm::Diagonal),
            (2, CoordinateForm::WithParameter),
            (2, CoordinateForm::Selected),
            (3, CoordinateForm::FromData),
            (1, CoordinateForm::DisplacedByData),
            (2, CoordinateForm::Overflowing),
            (2, CoordinateForm::Resampled),
        ]);
        let mut at = self.var(source, dim);
        if let Some(offset) = self.offsets.get(dim).filter(|_| !source.chance(25)) {
            at = ops::add(at, offset)?;
        }
        let shift = source.offset(2);
        let shifted = |at: Expr| if shift == 0 { Ok(at) } else { ops::add(at, shift) };
        match form {
            CoordinateForm::Shifted => shifted(at),
            CoordinateForm::Strided => shifted(ops::mul(at, source.pick(&[2, 3]))?),
            CoordinateForm::Divided => ops::add(ops::div(shifted(at)?, source.pick(&[2, 3, 4, -2]))?, source.offset(1)),
            CoordinateForm::Constant => Ok(int(shift)),
            CoordinateForm::Reversed => ops::sub(shift, at),
            CoordinateForm::Clamped => {
                let at = if source.chance(50) { ops::likely(shifted(at)?) } else { shifted(at)? };
                ops::clamp(at, source.offset(2), source.between(2..=12))
            }
            CoordinateForm::Periodic => ops::modulo(shifted(at)?, source.between(2..=5)),
            CoordinateForm::Diagonal => ops::add(at, self.var(source, dim + 1)),
            CoordinateForm::WithParameter => {
                source.pick(&[ops::add, ops::div, ops::mul, ops::min, ops::max])(at, self.world.count.expr())
            }
            CoordinateForm::Selected => {
                ops::select(source.part(|source| self.test(source, 0))?, shifted(at.clone())?, ops::add(at, 1)?)
            }
            CoordinateForm::FromData if source.chance(20) => {
                let ty = source.pick(&[Type::U8, Type::I8]);
                Ok(ops::convert(&self.value(source, ty, 0)?, Type::I32))
            }
            CoordinateForm::FromData => self.bin(source),
            CoordinateForm::Mirrored => {
                let period =
                    if source.chance(50) { int(source.pick(&[6, 20])) } else { ops::mul(&self.world.count, 4)? };
                let phase = ops::modulo(shifted(at)?, &period)?;
                ops::min(&phase, ops::sub(ops::sub(period, source.between(0..=1))?, &phase)?)
            }
            CoordinateForm::DisplacedByData => ops::add(at, self.bin(source)?),
            CoordinateForm::Overflowing => self.thrown_far(source, at),
            CoordinateForm::Resampled => shifted(self.resampled(source, at)?),
        }
    }

    /// A coordinate that overflows on the way, and is then brought back.
    fn thrown_far(&mut self, source: &mut Source, at: Expr) -> Result<Expr> {
        let ty = source.pick(&[Type::I32, Type::F32]);
        let offset = ops::convert(&self.value(source, ty, 1)?, Type::I32);
        // The compiler may assume that arithmetic on loop variables and parameters alone does not overflow.
        let offset = if offset.has(Traits::READ) { offset } else { ops::modulo(offset, 7)? };
        let far = ops::add(ops::mul(offset, source.pick(&[1, 2, -1]))?, at)?;
        if source.chance(30) { ops::modulo(far, 5) } else { ops::clamp(far, source.offset(2), source.between(2..=12)) }
    }

    /// A coordinate that a float scales.
    fn resampled(&mut self, source: &mut Source, at: Expr) -> Result<Expr> {
        let count = ops::convert(&self.world.count.expr(), Type::F32);
        let scaled = if source.chance(50) { ops::div(at, count)? } else { ops::mul(at, source.pick(&[0.3, 1.5]))? };
        let rounded = ops::convert(&ops::strict_float(ops::math(MathFn::Floor, scaled)?), Type::I32);
        if source.chance(30) { ops::clamp(ops::add(rounded, 1)?, 0, 9) } else { Ok(rounded) }
    }

    /// A small coordinate that depends on data.
    pub fn bin(&mut self, source: &mut Source) -> Result<Expr> {
        let last = source.pick(&[3, 1, 7]);
        match source.weighted(&[4, 4, 4, 4, u32::from(self.world.exact_floats)]) {
            0 => ops::clamp(self.value(source, Type::I32, 0)?, 0, last),
            1 => ops::modulo(ops::convert(&self.value(source, Type::I16, 1)?, Type::I32), last + 1),
            2 => Ok(ops::convert(&ops::shr(self.value(source, Type::U8, 1)?, 6)?, Type::I32)),
            3 => Ok(ops::convert(&ops::min(self.value(source, Type::U8, 0)?, last)?, Type::I32)),
            _ => {
                let turned = ops::modulo(self.value(source, Type::F32, 1)?, f64::from(last))?;
                Ok(ops::convert(&ops::strict_float(turned), Type::I32))
            }
        }
    }

    pub fn test(&mut self, source: &mut Source, depth: usize) -> Result<Expr> {
        let compare = source.pick(&[ops::lt, ops::le, ops::eq, ops::ne, ops::gt]);
        match source.weighted(&[4, 2, 4, 2, 2, 1, 2 * u32::from(depth > 0)]) {
            0 => compare(self.var(source, usize::MAX), int(source.between(0..=6))),
            1 => compare(ops::modulo(self.var(source, usize::MAX), source.between(2..=3))?, int(1)),
            2 => {
                let ty = source.pick(&self.world.types);
                let [a, b] = self.pair(source, if ty.is_bool() { Type::I32 } else { ty }, depth)?;
                compare(a, b)
            }
            3 => Ok(self.world.switch.expr()),
            4 => compare(self.world.count.expr(), int(source.between(1..=4))),
            5 => compare(self.var(source, usize::MAX), ops::add(self.var(source, usize::MAX), source.offset(2))?),
            _ => {
                let [a, b] = self.pair(source, Type::BOOL, depth)?;
                let joined = source.pick(&[ops::and, ops::or, ops::xor])(a, b)?;
                if source.chance(30) { ops::not(joined) } else { Ok(joined) }
            }
        }
    }

    /// The result need not have the type `ty`.
    fn integer(&mut self, source: &mut Source, ty: Type, depth: usize) -> Result<Expr> {
        type Binary = fn(Expr, Expr) -> Result<Expr>;
        let plain: [Binary; 9] =
            [ops::add, ops::sub, ops::xor, ops::mul, ops::min, ops::max, ops::and, ops::or, ops::absd];
        let fixed: [Binary; 5] =
            [ops::saturating_add, ops::saturating_sub, ops::halving_add, ops::halving_sub, ops::rounding_halving_add];
        let widening: [Binary; 3] = [ops::widening_mul, ops::widening_add, ops::widening_sub];
        let shifts: [Binary; 4] = [ops::shr, ops::shl, ops::rounding_shift_right, ops::rounding_shift_left];
        let unary: [fn(Expr) -> Result<Expr>; 5] =
            [ops::abs, ops::not, ops::popcount, ops::count_leading_zeros, ops::count_trailing_zeros];
        let can_widen = self.world.types.iter().any(|wide| wide.is_integer() && wide.bits > ty.bits);
        let form = source.pick_weighted(&[
            (12, IntegerForm::Add),
            (10, IntegerForm::Plain),
            (3, IntegerForm::ByConstant),
            (1, IntegerForm::Divide),
            (3, IntegerForm::FixedPoint),
            (2, IntegerForm::Shift),
            (2 * u32::from(can_widen), IntegerForm::Widening),
            (1, IntegerForm::Unary),
            (u32::from(can_widen || ty.bits == 64), IntegerForm::ScaledProduct),
            (u32::from(can_widen), IntegerForm::Lerp),
        ]);
        let a = self.value(source, ty, depth)?;
        let mut other = |source: &mut Source| self.value(source, ty, depth);
        let amount = |source: &mut Source| source.between(0..=i32::from(ty.bits));
        match form {
            IntegerForm::Add => ops::add(a, other(source)?),
            IntegerForm::Plain => source.pick(&plain)(a, other(source)?),
            IntegerForm::ByConstant => source.pick(&[ops::div, ops::modulo, ops::mul])(a, Self::constant(source, ty)),
            IntegerForm::Divide => source.pick(&[ops::div, ops::modulo])(a, other(source)?),
            IntegerForm::FixedPoint => source.pick(&fixed)(a, other(source)?),
            IntegerForm::Shift if source.chance(25) => {
                source.pick(&shifts)(a, ops::modulo(other(source)?, Expr::int(ty, 70))?)
            }
            IntegerForm::Shift => source.pick(&shifts)(a, Expr::int(ty, amount(source))),
            IntegerForm::Widening => {
                let wide = source.pick(&widening)(a, other(source)?)?;
                let scaled = source.pick(&[ops::shr, ops::rounding_shift_right])(wide, amount(source))?;
                if source.chance(50) { ops::saturating_cast(ty, scaled) } else { Ok(scaled) }
            }
            IntegerForm::Unary => source.pick(&unary)(a),
            IntegerForm::ScaledProduct => {
                let scale = source.pick(&[ops::mul_shift_right, ops::rounding_mul_shift_right]);
                scale(a, other(source)?, i32::from(ty.bits) - source.between(0..=3))
            }
            IntegerForm::Lerp => ops::lerp(a, other(source)?, self.value(source, Type::U8, 0)?),
        }
    }

    fn float(&mut self, source: &mut Source, ty: Type, depth: usize) -> Result<Expr> {
        let exact = u32::from(self.world.exact_floats);
        let rounded = match source.weighted(&[3, 2, 8 * exact, 2 * exact, exact, 2 * exact]) {
            0 => return ops::add(ops::mul(self.small(source, ty)?, self.small(source, ty)?)?, self.small(source, ty)?),
            1 => {
                let [a, b] = self.pair(source, ty, depth)?;
                Expr::binary(source.pick(&[Op::Min, Op::Max]), &a, &b)
            }
            2 => {
                let [a, b] = self.pair(source, ty, depth)?;
                Expr::binary(source.pick(&[Op::Add, Op::Sub, Op::Mul, Op::Div]), &a, &b)
            }
            3 => {
                let awkward = [f64::NAN, -0.0, 0.0, f64::INFINITY, -1e10].map(|value| Expr::float(ty, value));
                let choices = awkward.into_iter().chain([self.value(source, ty, depth)?]).map(Operand::from);
                return ops::mux(self.small(source, Type::I32)?, &choices.collect::<Vec<_>>());
            }
            4 => {
                let [a, b] = self.pair(source, ty, depth)?;
                ops::fma(a, b, self.value(source, ty, 0)?)?
            }
            _ => {
                let [floor, round, sqrt, trunc] =
                    [MathFn::Floor, MathFn::Round, MathFn::Sqrt, MathFn::Trunc].map(Op::Math);
                Expr::unary(
                    source.pick(&[Op::Abs, Op::Neg, floor, round, sqrt, trunc]),
                    &self.value(source, ty, depth)?,
                )
            }
        };
        Ok(rounded.with_strict(true))
    }

    /// `sum`, `argmin` and the like.
    fn reduction(&mut self, source: &mut Source) -> Result<Expr> {
        let kinds =
            [Reduction::Sum, Reduction::Maximum, Reduction::Argmin, Reduction::SaturatingSum, Reduction::Product];
        let kind = source.pick(&kinds);
        let ty = source.pick(&self.world.types);
        let keeps_a_term = matches!(kind, Reduction::Maximum | Reduction::Argmin);
        let is_exact = if ty.is_float() { keeps_a_term && self.world.exact_floats } else { !ty.is_bool() };
        let ty = if is_exact { ty } else { Type::I32 };
        let domain = self.world.domain(source, 1)?;
        let outer = std::mem::replace(&mut self.offsets, vec![domain.only_var()?.expr()]);
        let term = self.value(source, ty, 1);
        self.offsets = outer;
        let func = Func::new(&self.world.name(kind.name()), Location::caller());
        Ok(source.pick(&ops::reduce(kind, Some(&domain), term?, &func, Location::caller())?))
    }
}

//! What operators and conversions do. Constant integers and addresses are folded, so that they can initialise data.

use super::expressions::int;
use super::types::{Integer, Layout, Type};
use super::{Operand, Parsed, Parser, Value};

fn wrap(number: i128, Integer { bits, signed }: Integer) -> Operand {
    let spare = 128 - bits;
    Operand::Number(if signed { number << spare >> spare } else { ((number as u128) << spare >> spare) as i128 })
}

struct Meaning {
    /// What the operator gives for two constants.
    fold: fn(i128, i128) -> i128,
    on_signed: &'static str,
    on_unsigned: &'static str,
    on_floats: &'static str,
}

fn meaning(operator: &str) -> Option<Meaning> {
    let row = |fold, [on_signed, on_unsigned, on_floats]: [&'static str; 3]| Meaning {
        fold,
        on_signed,
        on_unsigned,
        on_floats,
    };
    Some(match operator {
        "+" => row(|a, b| a + b, ["add", "add", "fadd"]),
        "-" => row(|a, b| a - b, ["sub", "sub", "fsub"]),
        "*" => row(i128::wrapping_mul, ["mul", "mul", "fmul"]),
        "/" => row(|a, b| a / b, ["sdiv", "udiv", "fdiv"]),
        "%" => row(|a, b| a % b, ["srem", "urem", ""]),
        "&" => row(|a, b| a & b, ["and", "and", ""]),
        "|" => row(|a, b| a | b, ["or", "or", ""]),
        "^" => row(|a, b| a ^ b, ["xor", "xor", ""]),
        "<<" => row(|a, b| a << b, ["shl", "shl", ""]),
        ">>" => row(|a, b| a >> b, ["ashr", "lshr", ""]),
        "==" => row(|a, b| (a == b).into(), ["icmp eq", "icmp eq", "fcmp oeq"]),
        "!=" => row(|a, b| (a != b).into(), ["icmp ne", "icmp ne", "fcmp une"]),
        "<" => row(|a, b| (a < b).into(), ["icmp slt", "icmp ult", "fcmp olt"]),
        "<=" => row(|a, b| (a <= b).into(), ["icmp sle", "icmp ule", "fcmp ole"]),
        ">" => row(|a, b| (a > b).into(), ["icmp sgt", "icmp ugt", "fcmp ogt"]),
        ">=" => row(|a, b| (a >= b).into(), ["icmp sge", "icmp uge", "fcmp oge"]),
        _ => return None,
    })
}

impl Value {
    pub(super) fn float(bits: u32, value: f64) -> Self {
        let rounded = if bits == 32 { f64::from(value as f32) } else { value };
        Self::new(Type::Float(bits), Operand::Constant(format!("0x{:016X}", rounded.to_bits())))
    }
}

impl Parser<'_> {
    /// The value in a place. An array or function gives its address, and a record stays where it is.
    pub(super) fn read(&mut self, value: Value) -> Value {
        match &value.ty {
            _ if !value.is_place => value,
            Type::Record(_) => value,
            Type::Array(element, _) => Value::new(Type::Pointer(element.clone()), value.operand),
            Type::Function(_) => Value::new(value.ty.pointer(), value.operand),
            ty => {
                let alignment = self.layout(ty).alignment;
                self.compute(ty.clone(), format_args!("load {ty}, {value}, align {alignment}"))
            }
        }
    }

    pub(super) fn store(&mut self, place: &Value, value: Value) -> Parsed<Value> {
        let value = self.convert(value, &place.ty)?;
        let Layout { size, alignment } = self.layout(&place.ty);
        if !place.is_place {
            return Err("an assignment to what is no place".into());
        } else if value.is_place {
            self.declare_intrinsic("void @llvm.memcpy.p0.p0.i32(ptr, ptr, i32, i1)");
            let [to, from] = [place, &value].map(|side| format!("ptr align {alignment} {}", side.bare()));
            self.effect(format_args!("call void @llvm.memcpy.p0.p0.i32({to}, {from}, i32 {size}, i1 false)"));
        } else {
            self.effect(format_args!("store {value}, {place}, align {alignment}"));
        }
        Ok(value)
    }

    /// The place `bytes` after an address.
    pub(super) fn part(&mut self, whole: &Value, ty: Type, bytes: i128) -> Value {
        let address = match &whole.operand {
            operand if bytes == 0 => operand.clone(),
            Operand::Number(address) => Operand::Number(address + bytes),
            Operand::Constant(_) => Operand::Constant(format!("getelementptr (i8, {whole}, i64 {bytes})")),
            Operand::Register(_) => {
                self.compute(Type::Void, format_args!("getelementptr i8, {whole}, i64 {bytes}")).operand
            }
        };
        Value::place(ty, address)
    }

    pub(super) fn promoted(&mut self, value: Value) -> Parsed<Value> {
        let value = self.read(value);
        let ty = self.common_type(&value.ty, &value.ty);
        self.convert(value, &ty)
    }

    pub(super) fn common_type(&self, a: &Type, b: &Type) -> Type {
        if let (Some(a), Some(b)) = (a.integer(), b.integer()) {
            // What is narrower than an `int` is promoted to one, and of equal widths the unsigned wins.
            let bits = a.bits.max(b.bits).max(32);
            let is_unsigned = |integer: Integer| integer.bits == bits && !integer.signed;
            return Type::Int { bits, signed: !is_unsigned(a) && !is_unsigned(b) };
        }
        match (a, b) {
            (Type::Float(a), Type::Float(b)) => Type::Float(*a.max(b)),
            (Type::Pointer(to), Type::Pointer(_)) if **to == Type::Void => b.clone(),
            _ if a.integer().is_some() => b.clone(),
            _ => a.clone(),
        }
    }

    pub(super) fn convert(&mut self, value: Value, to: &Type) -> Parsed<Value> {
        if *to == Type::Void {
            return Ok(Value::new(Type::Void, Operand::Number(0)));
        }
        let value = self.read(value);
        let from_integer = value.ty.integer();
        let to_integer = to.integer();
        let instruction = match (&value.ty, to, &value.operand) {
            (from, ..) if from == to => return Ok(value),
            (_, Type::Bool, _) => return self.binary("!=", value, int(0)),
            (_, &Type::Int { bits, signed }, &Operand::Number(number)) => {
                return Ok(Value::new(to.clone(), wrap(number, Integer { bits, signed })));
            }
            (_, &Type::Float(bits), &Operand::Number(number)) => return Ok(Value::float(bits, number as f64)),
            (Type::Pointer(_), Type::Pointer(_), _) | (_, Type::Pointer(_), Operand::Number(_)) => {
                return Ok(Value::new(to.clone(), value.operand));
            }
            (Type::Pointer(_), Type::Int { .. }, _) => "ptrtoint",
            (Type::Int { .. }, Type::Pointer(_), _) => "inttoptr",
            (Type::Float(from), Type::Float(to), _) if to > from => "fpext",
            (Type::Float(_), Type::Float(_), _) => "fptrunc",
            (Type::Float(_), Type::Int { signed: true, .. }, _) => "fptosi",
            (Type::Float(_), Type::Int { .. }, _) => "fptoui",
            (Type::Int { signed: true, .. }, Type::Float(_), _) => "sitofp",
            (Type::Int { .. } | Type::Bool, Type::Float(_), _) => "uitofp",
            _ => match from_integer.zip(to_integer).ok_or(format!("a conversion from {:?} to {to:?}", value.ty))? {
                (from, to) if from.bits > to.bits => "trunc",
                (from, to) if from.bits == to.bits => "bitcast",
                (from, _) if from.signed => "sext",
                _ => "zext",
            },
        };
        Ok(self.compute(to.clone(), format_args!("{instruction} {value} to {to}")))
    }

    pub(super) fn binary(&mut self, operator: &str, a: Value, b: Value) -> Parsed<Value> {
        let a = self.read(a);
        let b = self.read(b);
        match (operator, &a.ty, &b.ty) {
            ("-", Type::Pointer(element), Type::Pointer(_)) => {
                let size = self.layout(element).size;
                let word = self.word(true);
                let a = self.convert(a, &word)?;
                let b = self.convert(b, &word)?;
                return self.binary("-", a, b).and_then(|bytes| self.binary("/", bytes, int(size.into())));
            }
            ("+", _, Type::Pointer(_)) => return self.binary("+", b, a),
            ("+" | "-", Type::Pointer(element), _) => {
                let size = i128::from(self.layout(element).size);
                let count = self.convert(b, &self.word(true))?;
                let address = match self.binary("*", count, int(if operator == "+" { size } else { -size }))? {
                    Value { operand: Operand::Number(bytes), .. } => self.part(&a, Type::Void, bytes),
                    bytes => self.compute(Type::Void, format_args!("getelementptr i8, {a}, {bytes}")),
                };
                return Ok(Value::new(a.ty, address.operand));
            }
            _ => {}
        }
        let Meaning { fold, on_signed, on_unsigned, on_floats } =
            meaning(operator).ok_or(format!("the operator `{operator}`"))?;
        let ty = self.common_type(&a.ty, if matches!(operator, "<<" | ">>") { &a.ty } else { &b.ty });
        let a = self.convert(a, &ty)?;
        let b = self.convert(b, &ty)?;
        let compares = on_signed.contains("cmp");
        if let (Operand::Number(a), Operand::Number(b), Some(integer)) = (&a.operand, &b.operand, ty.integer()) {
            return Ok(Value::new(if compares { Type::Bool } else { ty }, wrap(fold(*a, *b), integer)));
        }
        let instruction = match ty {
            Type::Int { signed: true, .. } => on_signed,
            Type::Float(_) => on_floats,
            _ => on_unsigned,
        };
        let result = self.compute(ty, format_args!("{instruction} {a}, {}", b.bare()));
        Ok(if compares { self.compute(Type::Bool, format_args!("zext i1 {} to i8", result.operand)) } else { result })
    }
}

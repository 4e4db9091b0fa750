//! Operations on floats.

use kallitype_ir::{Expr, MathFn, Op, Type};

use super::Emitter;
use super::builder::RARELY;
use super::value::Value;
use crate::machine::Family;

impl Emitter<'_> {
    pub(super) fn float_operation(&mut self, expr: &Expr) -> Value {
        if let Some(widened) = expr.expand_half() {
            return self.expr(&widened);
        }
        let exact = expr.is_strict() || self.machine.strict_float || self.in_maths;
        let flags = if exact { "" } else { " reassoc nsz contract" };
        match expr.parts() {
            (Op::Math(function), args) => self.math(expr, *function, args, exact),
            (Op::Add, [product, addend]) if self.in_maths && self.machine.has_fma && *product.op() == Op::Mul => {
                let [a, b, c] = [&product.args()[0], &product.args()[1], addend].map(|operand| self.expr(operand));
                self.code.overloaded("fma", &[&a, &b, &c])
            }
            (Op::Mod, args) => {
                // An approximate quotient could fall on the wrong side of a whole number.
                let operands = self.operands(args);
                let remainder = expr.with_args(operands).with_strict(true);
                self.expanded(&remainder)
            }
            (Op::Neg, [a]) => {
                let a = self.expr(a);
                self.code.pure(a.ty, format!("fneg {a}"))
            }
            (Op::Abs, [a]) => {
                let a = self.expr(a);
                self.code.overloaded("fabs", &[&a])
            }
            (op @ (Op::Min | Op::Max), [a, b]) => {
                let is_number = self.machine.is_gpu() && !exact && !self.ranges.of_float(b).may_be_nan;
                let a = self.expr(a);
                let b = self.expr(b);
                if is_number {
                    return self.code.overloaded(if *op == Op::Min { "minnum" } else { "maxnum" }, &[&a, &b]);
                }
                let first_wins = self.code.compare(if *op == Op::Min { "olt" } else { "ogt" }, &a, &b);
                self.code.select(&first_wins, &a, &b)
            }
            (op @ (Op::Minimum | Op::Maximum), [a, b]) if matches!(self.machine.family, Family::Arm | Family::Ptx) => {
                let operands = [&self.expr(a), &self.expr(b)];
                self.code.overloaded(if *op == Op::Minimum { "minimum" } else { "maximum" }, &operands)
            }
            (op @ (Op::Minimum | Op::Maximum), [a, b]) if self.machine.float_bits == 512 => {
                let [a, b] = [a, b].map(|operand| self.expr(operand));
                self.extremum_under_a_mask(*op == Op::Maximum, &a, &b)
            }
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) => {
                let a = self.expr(a);
                let b = self.expr(b);
                match op {
                    Op::Add => self.code.binary(&format!("fadd{flags}"), &a, &b),
                    Op::Sub => self.code.binary(&format!("fsub{flags}"), &a, &b),
                    Op::Mul => self.code.binary(&format!("fmul{flags}"), &a, &b),
                    Op::Div if self.machine.is_gpu() && !exact && a.ty.bits == 32 => {
                        self.code.lanewise(&[&a, &b], |code, lane| code.intrinsic(lane[0].ty, "nvvm.div.full", lane))
                    }
                    Op::Div => self.code.binary(&format!("fdiv{flags}"), &a, &b),
                    Op::Eq => self.code.compare("oeq", &a, &b),
                    Op::Ne => self.code.compare("une", &a, &b),
                    Op::Lt => self.code.compare("olt", &a, &b),
                    _ => self.code.compare("ole", &a, &b),
                }
            }
            _ => self.expanded(expr),
        }
    }

    /// Three instructions of AVX-512, of which two wait for `running`. A NaN in it stays, since the test is then false.
    fn extremum_under_a_mask(&mut self, is_maximum: bool, running: &Value, term: &Value) -> Value {
        let code = &mut self.code;
        let wins = code.compare(if is_maximum { "ogt" } else { "olt" }, term, running);
        let extreme = code.select(&wins, term, running);
        let is_number = code.compare("ord", term, term);
        let extreme = code.select(&is_number, &extreme, term);
        // Between two zeros the test is false too, so the term's sign is applied by itself.
        let word = term.ty.ints(term.ty.bits);
        let [extreme, term_bits] = [&extreme, term].map(|value| code.convert("bitcast", value, word));
        let sign = i64::MIN >> (64 - word.bits);
        let (keep, apply, mask) = if is_maximum { ("or", "and", !sign) } else { ("and", "or", sign) };
        let sign_of_term = code.with_int(keep, &term_bits, mask);
        let signed = code.binary(apply, &extreme, &sign_of_term);
        code.convert("bitcast", &signed, term.ty)
    }

    /// Variables that stand for the values of `args`.
    fn operands(&mut self, args: &[Expr]) -> Vec<Expr> {
        let stand_in = |arg: &Expr| {
            if arg.unbroadcast().is_const() {
                return arg.clone();
            }
            let value = self.expr(arg);
            self.operand(value, arg.ty())
        };
        args.iter().map(stand_in).collect()
    }

    /// `intrinsic` raises two to a power.
    fn exp_of_the_card(&mut self, argument: &Expr, intrinsic: &str) -> Value {
        let (argument, scale) = match argument.parts() {
            (Op::Mul, [argument, scale]) if let Some(scale) = scale.as_float() => (argument, scale),
            _ => (argument, 1.0),
        };
        let to_base_2 = Expr::float(Type::F32, scale * std::f64::consts::LOG2_E).broadcast(argument.ty().lanes);
        let power = self.expr(&Expr::binary(Op::Mul, argument, &to_base_2));
        self.code.lanewise(&[&power], |code, lane| code.intrinsic(lane[0].ty, intrinsic, lane))
    }

    fn math(&mut self, expr: &Expr, function: MathFn, args: &[Expr], exact: bool) -> Value {
        let x = self.expr(&args[0]);
        let approximates = self.machine.is_gpu() && x.ty.bits == 32 && !self.machine.strict_float;
        let is_coarse = approximates && !exact && self.rounds_coarsely;
        let infinity = Value::float(x.ty, f64::INFINITY);
        let on_gpu = |this: &mut Self, name: &str| {
            this.code.lanewise(&[&x], |code, lane| code.intrinsic(x.ty.element(), name, lane))
        };
        match function {
            MathFn::Sqrt if approximates && !exact => on_gpu(self, "nvvm.sqrt.approx.f"),
            MathFn::FastExp if approximates => self.exp_of_the_card(&args[0], "nvvm.ex2.approx.ftz.f"),
            MathFn::Exp if is_coarse => self.exp_of_the_card(&args[0], "nvvm.ex2.approx.f"),
            MathFn::Erf if is_coarse => {
                let expansion = self.operands(args)[0].erf_by_fast_exp();
                let outer = std::mem::replace(&mut self.in_maths, true);
                let value = self.expr(&expansion);
                self.in_maths = outer;
                value
            }
            MathFn::FastInverseSqrt if approximates => on_gpu(self, "nvvm.rsqrt.approx.f"),
            MathFn::FastInverse if approximates => on_gpu(self, "nvvm.rcp.approx.ftz.f"),
            // The expansion loses up to five bits at extreme powers, which defeats the purpose of a `float64`.
            MathFn::Pow if x.ty.bits == 64 && !self.machine.is_gpu() => self.call_extern("pow", expr.ty(), args),
            MathFn::Sqrt => self.code.overloaded("sqrt", &[&x]),
            MathFn::Fma => {
                let [b, c] = [&args[1], &args[2]].map(|operand| self.expr(operand));
                self.code.overloaded("fma", &[&x, &b, &c])
            }
            MathFn::Floor => self.code.overloaded("floor", &[&x]),
            MathFn::Ceil => self.code.overloaded("ceil", &[&x]),
            MathFn::Round => self.code.overloaded("rint", &[&x]),
            MathFn::Trunc => self.code.overloaded("trunc", &[&x]),
            MathFn::IsNan => self.code.compare("uno", &x, &x),
            MathFn::IsInf | MathFn::IsFinite => {
                let size = self.code.overloaded("fabs", &[&x]);
                self.code.compare(if function == MathFn::IsInf { "oeq" } else { "olt" }, &size, &infinity)
            }
            _ => {
                let call = expr.with_args(self.operands(args));
                let outer = std::mem::replace(&mut self.in_maths, true);
                let value = self.transcendental(&call);
                self.in_maths = outer;
                value
            }
        }
    }

    fn transcendental(&mut self, call: &Expr) -> Value {
        let Some(expansion) = call.expand_math() else { return self.expanded(call) };
        let usual = self.expr(&expansion.usual);
        let Some((condition, rare)) = expansion.rare else { return usual };
        let needed = self.expr(&condition);
        let slow = self.reading_arm(|this| {
            let rare = this.expr(&rare);
            vec![this.code.select(&needed, &rare, &usual)]
        });

        let any = self.code.reduce("or", &needed);
        let quick = self.code.empty_arm(vec![usual]);
        self.code.branch(&any, RARELY, slow, quick).remove(0)
    }
}

//! Bounds the values of Funcs, for the coordinates that are read from them.
//!
//! ```text
//! bin[x] = clamp(level[x], 0, 255);  out[x] = table[bin[x]]
//! ```
//!
//! reads `table[clamp(bin[x], 0, 255)]`. The clamp tells bounds analysis, and keeps the read in range where a rounded-up
//! loop finds memory that was never written.

use kallitype_arith::{Magnitude, Simplifier};
use kallitype_ir::{Expr, ExprMap, Interval, Op, Rewriter, Symbol, Traits, deep};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Values {
    /// The value of each pure Func that has a buffer.
    definitions: FxHashMap<Symbol, Expr>,
    pure: Vec<Symbol>,
    bounds: FxHashMap<Symbol, Option<Interval>>,
    clamped: ExprMap<Expr>,
}

impl Values {
    pub fn define(&mut self, buffers: &[Symbol], values: &[Expr], pure: &[Symbol]) {
        self.definitions.extend(buffers.iter().cloned().zip(values.iter().cloned()));
        self.pure = pure.to_vec();
    }

    /// `coordinate`, with each value that it reads from a Func clamped to what that Func can hold.
    pub fn clamp_reads(&mut self, arith: &mut Simplifier, coordinate: &Expr) -> Expr {
        if !coordinate.has(Traits::READ) || coordinate.ty().is_index() {
            return coordinate.clone();
        }
        if let Some(done) = self.clamped.get(coordinate) {
            return done.clone();
        }
        let clamped = deep(|| match coordinate.op() {
            Op::Element(buffer) => self.clamp_read(arith, buffer, coordinate),
            _ if is_clamped_data(arith, coordinate) => coordinate.clone(),
            _ => {
                let args: Vec<Expr> = coordinate.args().iter().map(|arg| self.clamp_reads(arith, arg)).collect();
                arith.node(coordinate.with_args(args))
            }
        });
        self.clamped.insert(coordinate.clone(), clamped.clone());
        clamped
    }

    fn clamp_read(&mut self, arith: &mut Simplifier, buffer: &Symbol, read: &Expr) -> Expr {
        if !self.bounds.contains_key(buffer) {
            let bounds = self.definitions.get(buffer).cloned().and_then(|value| self.bound_value(arith, &value));
            self.bounds.insert(buffer.clone(), bounds);
        }
        let Some(Interval { min, max }) = &self.bounds[buffer] else { return read.clone() };
        if read.ty().is_float() {
            // In this order a NaN passes through.
            return Expr::binary(Op::Max, min, &Expr::binary(Op::Min, max, read));
        }
        let capped = arith.min(read, max);
        arith.max(&capped, min)
    }

    fn bound_value(&mut self, arith: &mut Simplifier, value: &Expr) -> Option<Interval> {
        if value.has(Traits::UNDEF) || !(value.ty().is_integer() || value.ty().is_float()) || value.ty().is_bool() {
            return None;
        }
        let anywhere = Interval { min: Expr::index(i32::MIN.into()), max: Expr::index(i32::MAX.into()) };
        let scope: Vec<_> = self.pure.iter().map(|symbol| (symbol.clone(), anywhere.clone())).collect();
        let restate = |expr: Expr| match expr.parts() {
            (Op::Element(buffer), _) => self.clamp_read(arith, buffer, &expr),
            // Arithmetic on the extremes of `anywhere` overflows, as that on real coordinates does not.
            (Op::Cast, [index]) if index.ty().is_index() && !expr.ty().is_index() => {
                let capped = Expr::binary(Op::Min, index, &anywhere.max.cast(index.ty()));
                expr.with_args([Expr::binary(Op::Max, &capped, &anywhere.min.cast(index.ty()))])
            }
            _ => expr,
        };
        let mut clamped = Rewriter::new(|expr| !expr.ty().is_index(), restate);
        let value = clamped.apply(value);
        drop(clamped);
        let bounds = arith.bounds(&value, &scope);
        let is_near_zero = arith.magnitude(&bounds.min).is_moderate() && arith.magnitude(&bounds.max).is_moderate();
        let ends = bounds.min.as_int().zip(bounds.max.as_int());
        let is_narrow = ends.is_some_and(|(min, max)| Magnitude::of(max - min).is_moderate());
        (is_near_zero || is_narrow).then_some(bounds)
    }
}

/// Whether a value comes from memory alone and is explicitly limited to a constant range. It then needs no help
/// to be bounded, and can be shared with the definition's values as it is.
pub fn is_clamped_data(arith: &mut Simplifier, expr: &Expr) -> bool {
    let against_constant = |expr: &Expr, op: Op| *expr.op() == op && expr.args()[1].is_const();
    let is_limited = match expr.parts() {
        (Op::Max, [inner, _]) => against_constant(expr, Op::Max) && against_constant(inner, Op::Min),
        (Op::Min | Op::Mod | Op::And, _) if expr.ty().is_integer() => {
            let range = arith.range(expr);
            range.high - range.low < 1 << 24
        }
        _ => false,
    };
    let mut varies = false;
    if is_limited {
        expr.visit(|part| {
            varies |= part.as_var().is_some() && part.newest() > arith.last_argument;
            !matches!(part.op(), Op::Element(_))
        });
    }
    is_limited && !varies && expr.has(Traits::READ)
}

//! Does the arithmetic of narrow integers in whole words. A CUDA register holds a word, and the assembler would clear its
//! upper bits after every operation, though few need that.
//!
//! ```text
//! a * 3u16 + b    becomes    uint16(uint32(a) * 3 + uint32(b))
//! ```

use kallitype_arith::Ranges;
use kallitype_ir::{Expr, Op, Rewriter, Stmt, Type};

pub fn compute_in_words(body: &mut [Stmt]) {
    let mut ranges = Ranges::default();
    let mut rewriter = Rewriter::new(|_| true, |expr| in_words(&mut ranges, expr));
    Stmt::map_exprs(body, |expr| rewriter.apply(expr));
}

fn in_words(ranges: &mut Ranges, expr: Expr) -> Expr {
    let ty = expr.ty();
    let [a, b] = match expr.parts() {
        _ if !ty.is_integer() || !matches!(ty.bits, 8 | 16) => return expr,
        (Op::Add | Op::Sub | Op::Mul, [a, b]) => [a, b].map(|operand| widened(operand, Type::U32, |_| true)),
        (Op::Min | Op::Max, [a, b]) => {
            [a, b].map(|operand| widened(operand, Type::I32, |wide| ranges.of(wide).fits(ty)))
        }
        _ => return expr,
    };
    Expr::binary(expr.op().clone(), &a, &b).cast(ty)
}

/// `narrow` as a word. If it was cut from a word that `will_do`, it is that.
fn widened(narrow: &Expr, word: Type, will_do: impl FnOnce(&Expr) -> bool) -> Expr {
    let source = match narrow.parts() {
        (Op::Cast, [wide]) if wide.ty().is_integer() && wide.ty().bits == 32 && will_do(wide) => wide,
        _ => narrow,
    };
    let wide = source.cast(word);
    wide.fold().unwrap_or(wide)
}

//! Restates `undef`, which skips a store, as a store of the old value.
//!
//! ```text
//! f(x) = select(x < 0, undef, a(x))      becomes      f(x) = select(x < 0, f(x), select(x < 0, 0, a(x)))
//! ```

use kallitype_ir::{Expr, ExprMap, Op, Traits, Type};

use crate::index::post_order;

/// `value`, or `old` where it is undefined.
pub fn without_undef(value: &Expr, old: &Expr) -> Expr {
    // For each node, the condition that it is undefined.
    let mut conditions = ExprMap::<Expr>::default();
    for node in post_order([value], |node| node.has(Traits::UNDEF)) {
        let is_undefined = |arg: &Expr| conditions.get(arg).cloned().unwrap_or(Expr::bool(false));
        let condition = match node.parts() {
            (Op::Undef, _) => Expr::bool(true),
            (op @ (Op::Select | Op::Mux), [selector, choices @ ..]) => {
                let operands = [selector.clone()].into_iter().chain(choices.iter().map(is_undefined));
                Expr::binary(Op::Or, &is_undefined(selector), &Expr::new(Type::BOOL, op.clone(), operands))
            }
            (_, args) => {
                let mut any = Expr::bool(false);
                for arg in args {
                    any = Expr::binary(Op::Or, &any, &is_undefined(arg));
                }
                any
            }
        };
        conditions.insert(node, condition);
    }
    let Some(is_skipped) = conditions.get(value) else { return value.clone() };
    let zero_for_undef = |node: Expr| if *node.op() == Op::Undef { Expr::number(node.ty(), 0) } else { node };
    Expr::select(is_skipped, old, value).rewrite(zero_for_undef)
}

//! Small expressions written as Halide writes them, since programs and doctests compare that text.

use kallitype_ir::{Expr, Op, Type};

/// This notation repeats what is shared, so an expression with more parts is left to the compiler's printer.
const MOST_PARTS: usize = 200;

pub fn text(expr: &Expr) -> String {
    written(expr, true, &mut { MOST_PARTS }).unwrap_or_else(|| expr.to_string())
}

fn constant(expr: &Expr) -> Option<String> {
    let ty = expr.ty();
    let value = expr.as_value()?;
    Some(match ty {
        Type::I32 => value.as_int().to_string(),
        Type::F64 => format!("{:.6}", value.as_float()),
        Type::F32 => format!("{:.6}f", value.as_float()),
        _ if ty.is_float() => format!("{:.6}h", value.as_float()),
        _ => format!("({}){}", type_name(ty), value.as_int()),
    })
}

fn type_name(ty: Type) -> String {
    if ty.is_bool() { "uint1".into() } else { ty.to_string() }
}

/// The symbol of an operator, and whether its operands are written the other way round.
fn infix(expr: &Expr) -> Option<(&'static str, bool)> {
    // `x > 0` is stored as `0 < x`, and Python reads `0 < x` as `x > 0`.
    let turned = matches!(expr.args(), [a, b] if a.is_const() && !b.is_const());
    Some(match expr.op() {
        Op::Add => (" + ", false),
        Op::Sub => (" - ", false),
        Op::Mul => ("*", false),
        Op::Div => ("/", false),
        Op::Mod => (" % ", false),
        Op::Eq => (" == ", false),
        Op::Ne => (" != ", false),
        Op::Lt => (if turned { " > " } else { " < " }, turned),
        Op::Le => (if turned { " >= " } else { " <= " }, turned),
        Op::And if expr.ty().is_bool() => (" && ", false),
        Op::Or if expr.ty().is_bool() => (" || ", false),
        _ => return None,
    })
}

/// `enclosed` puts an operator in parentheses, which it lacks as the argument of a call.
fn written(expr: &Expr, enclosed: bool, room: &mut usize) -> Option<String> {
    *room = room.checked_sub(1)?;
    let ty = expr.ty();
    let operator = infix(expr);
    let mut args: Vec<_> =
        expr.args().iter().map(|arg| written(arg, operator.is_some(), room)).collect::<Option<_>>()?;
    if let Some((symbol, turned)) = operator {
        args.rotate_left(turned.into());
        return Some(if enclosed { format!("({})", args.join(symbol)) } else { args.join(symbol) });
    }
    let typed = |name: &str| if ty == Type::I32 { name.into() } else { format!("({}){name}", type_name(ty)) };
    let function = match expr.op() {
        Op::Const(_) => return constant(expr),
        Op::Var(symbol) => return Some(typed(symbol.name())),
        Op::Cast => type_name(ty),
        op @ (Op::Min | Op::Max | Op::Select) => format!("{op:?}").to_lowercase(),
        Op::Minimum => "min".into(),
        Op::Maximum => "max".into(),
        op @ (Op::Abs | Op::Mux | Op::Likely | Op::Undef) => typed(&format!("{op:?}").to_lowercase()),
        op @ (Op::And | Op::Or | Op::Xor | Op::Not) => typed(&format!("bitwise_{op:?}").to_lowercase()),
        Op::Shl => typed("shift_left"),
        Op::Shr => typed("shift_right"),
        Op::Math(function) => typed(&format!("{function:?}_f{}", expr.args()[0].ty().bits).to_lowercase()),
        Op::Call { callee, value: 0 } => typed(callee.name()),
        _ => return None,
    };
    Some(format!("{function}({})", args.join(", ")))
}

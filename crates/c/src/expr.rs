//! Expressions, and the language's operations.

use kallitype_front::enums::NameMangling;
use kallitype_front::operation::{self, Operation, Values};
use kallitype_front::{evaluate, names, notation};
use kallitype_ir::{Expr, Result, Type, Value};
use kallitype_lang::algorithm::Var;
use kallitype_lang::ops::{self, Operand, Shown};

use crate::abi::{List, records};
use crate::export::functions;
use crate::object::Object;
use crate::records::{Term, from_records};

records! {
    /// An argument of a choice among tuples. A tuple may have one element.
    struct RawValues as "kallitype_values" {
        operands: List<*const Object<Term>>,
        is_tuple: bool,
    }
}

from_records! {
    Values: RawValues { operands: Vec<Operand>, is_tuple: bool } => Ok(Values { operands, is_tuple });
}

functions!(
    fn kallitype_constant(_: Program, value: Value) -> Expr {
        value.into()
    }

    /// A whole number that takes the type of what it meets.
    fn kallitype_literal(_: Program, number: i64) -> Term {
        Term::Operand(number.into())
    }

    /// A word of a message.
    fn kallitype_word(_: Program, text: String) -> Term {
        Term::Text(text)
    }

    /// Two with the same name are the same, and one with none is unlike any other.
    fn kallitype_var(_: Program, name: String) -> Var {
        names::var(&name)
    }

    fn kallitype_implicit_var(_: Program, index: usize) -> Result<Var> {
        Var::implicit(index)
    }

    fn kallitype_placeholder_var(_: Program) -> Var {
        Var::placeholder()
    }

    fn kallitype_outermost_var(_: Program) -> Var {
        Var::outermost()
    }

    fn kallitype_var_name(_: Program, var: Expr) -> String {
        var.as_var().map(|symbol| symbol.name().to_owned()).unwrap_or_default()
    }

    /// Which implicit variable it is, or -1.
    fn kallitype_var_implicit_index(_: Program, var: Var) -> Option<usize> {
        var.implicit_index()
    }

    fn kallitype_expr_type(_: Program, expr: Term) -> Type {
        if let Term::Operand(operand) = expr { operand.expr().ty() } else { Type::HANDLE }
    }

    /// That of a constant, or of what folds to one.
    fn kallitype_expr_value(_: Program, expr: Expr) -> Option<Value> {
        expr.rewrite(|node| node.fold().unwrap_or(node)).as_value()
    }

    fn kallitype_expr_text(_: Program, expr: Term) -> String {
        match expr {
            Term::Operand(operand) => notation::text(&operand.expr()),
            Term::Text(text) => text,
        }
    }

    /// Whether the two have the same structure.
    fn kallitype_exprs_are_equal(_: Program, a: Expr, b: Expr) -> bool {
        a == b
    }

    fn kallitype_apply(caller: Program, operation: Operation, operands: Vec<Operand>) -> Result<Expr> {
        operation.apply(operands, caller)
    }

    fn kallitype_select_tuples(caller: Program, arguments: Vec<Values>) -> Result<Vec<Expr>> {
        operation::select_tuples(&arguments, caller)
    }

    fn kallitype_mux_tuples(caller: Program, arguments: Vec<Values>) -> Result<Vec<Expr>> {
        operation::mux_tuples(&arguments, caller)
    }

    fn kallitype_cast(_: Program, ty: Type, value: Operand) -> Result<Expr> {
        ops::cast(ty, value)
    }

    fn kallitype_saturating_cast(_: Program, ty: Type, value: Operand) -> Result<Expr> {
        ops::saturating_cast(ty, value)
    }

    fn kallitype_reinterpret(_: Program, ty: Type, value: Operand) -> Result<Expr> {
        ops::reinterpret(ty, value)
    }

    fn kallitype_extract_bits(_: Program, ty: Type, value: Operand, lowest: Operand) -> Result<Expr> {
        ops::extract_bits(ty, value, lowest)
    }

    fn kallitype_undef(_: Program, ty: Type) -> Result<Expr> {
        ops::undef(ty)
    }

    /// The value is the first of the `words` that is not text.
    fn kallitype_print_when(_: Program, condition: Operand, words: Vec<Shown>) -> Result<Expr> {
        ops::print_words_when(condition, &words)
    }

    fn kallitype_require(_: Program, condition: Operand, value: Operand, words: Vec<Shown>) -> Result<Expr> {
        ops::require(condition, value, &words)
    }

    fn kallitype_call_extern(
        _: Program,
        ty: Type,
        name: String,
        arguments: Vec<Operand>,
        is_pure: bool,
        mangling: NameMangling,
    ) -> Result<Expr> {
        let parameters: Vec<_> = arguments.iter().map(|argument| Some(argument.expr())).collect();
        let name = mangling.symbol(name, ty, &parameters);
        if is_pure { ops::call_extern(ty, &name, &arguments) } else { ops::call_impure_extern(ty, &name, &arguments) }
    }

    /// Compiles and runs expressions that have no variables.
    fn kallitype_evaluate(caller: Program, values: Vec<Operand>, may_use_gpu: bool) -> Result<Vec<Option<Value>>> {
        Ok(evaluate(&values, may_use_gpu, caller)?.into_iter().map(Some).collect())
    }
);
